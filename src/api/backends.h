/* From the caller's list of back ends to those of a session. */
#ifndef TZ_API_BACKENDS_H
#define TZ_API_BACKENDS_H

#include "runtime/partition.h"

/* Those that are not built in are opened, and last as long as `arena`. */
tazza_status tz_choose_backends(tz_arena *arena, const tazza_options *options, const tz_host *host,
                                tz_backends *out, tazza_error *err);

#endif
