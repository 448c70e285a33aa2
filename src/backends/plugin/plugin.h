/* Back ends of the public interface, made into those of the runtime. */
#ifndef TZ_BACKENDS_PLUGIN_PLUGIN_H
#define TZ_BACKENDS_PLUGIN_PLUGIN_H

#include "runtime/device.h"

/* Loads the shared library at a path, or that of the back end with a name. It is never unloaded,
 * since few drivers survive that. `*out` is NULL if the name has no library. */
tazza_status tz_plugin_load(tz_arena *scratch, const char *name, const tazza_backend **out,
                            tazza_error *err);

/* The same for any library of ours, and any symbol in it. */
tazza_status tz_plugin_find(tz_arena *scratch, const char *name, const char *symbol,
                            const void **out, tazza_error *err);

/* Whether the table is whole, and of a version that this library knows. */
tazza_status tz_plugin_check(const tazza_backend *table, tazza_error *err);

/* Opens a checked back end for one session. It is closed with `arena`, and if its device is
 * missing it refuses every node for that reason. The texts are copied. */
tazza_status tz_plugin_open(tz_arena *arena, const tazza_backend *table, const tz_host *host,
                            const char *argument, const char *precision, const tz_backend **out,
                            tazza_error *err);

/* Fails with TAZZA_UNSUPPORTED, and says why, if such a back end found no device. */
tazza_status tz_plugin_require(const tz_backend *backend, tazza_error *err);

#endif
