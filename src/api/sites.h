/* The GPUs that the process has opened for tensors. */
#ifndef TZ_API_SITES_H
#define TZ_API_SITES_H

#include "runtime/call/site.h"

/* Opens it on first use. Needs no guard. */
tazza_status tz_site_named(const char *name, tz_site **out, tazza_error *err);

#endif
