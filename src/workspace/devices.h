/* The back ends that Caffe2's device options select. */
#ifndef TZ_WORKSPACE_DEVICES_H
#define TZ_WORKSPACE_DEVICES_H

#include "workspace/engine.h"

/* Opens it on first use. `*out` is NULL for the CPU, and for a missing device if the workspace was
 * given a list of back ends to fall back on. `device` may be NULL. Needs no guard. */
tazza_status tz_device_backend(tz_engine *engine, const tz_c2_device *device,
                               const tz_backend **out, tazza_error *err);
/* The workspace's back ends, after `first` unless that is NULL. */
tz_backends tz_backends_after(const tz_engine *engine, const tz_backend *first);

#endif
