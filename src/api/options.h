#ifndef TZ_API_OPTIONS_H
#define TZ_API_OPTIONS_H

#include "base/status.h"

/* Copies a caller's struct, which starts with its size, into this release's of `known` bytes. */
tazza_status tz_copy_known_fields(const void *given, const char *type, size_t least, void *out,
                                  size_t known, tazza_error *err);
/* Checks the caller's options, which may be NULL or from another release, and fills the defaults.
 * `threads` stays 0 where the machine is to decide. Then guards `create(argument)`, during which
 * `out->allocator` keeps the memory limit. `kin` is the allocator of what it is made from, or NULL.
 */
tazza_status tz_create_with_options(const tazza_options *given, const tazza_allocator *kin,
                                    tazza_options *out, tazza_status (*create)(void *argument),
                                    void *argument, tazza_error *err);
/* From resolved options, sets the host, back ends and size of plan cache, in the session's arena.
 */
tazza_status tz_session_configure(tazza_session *session, const tazza_options *options,
                                  tazza_error *err);

#endif
