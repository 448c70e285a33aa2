/* Commands that wait, so that a list which comes again can be replayed as one. */
#ifndef TZ_BACKENDS_GPU_BACKLOG_H
#define TZ_BACKENDS_GPU_BACKLOG_H

#include "backends/gpu/stream.h"

/* Hands one command to the driver. */
tazza_status tz_gpu_issue(const tz_gpu_stream *stream, const tz_gpu_command *command,
                          tazza_error *err);
/* Keeps a copy for the next flush. Needs a guard. */
void tz_gpu_hold(tz_gpu_stream *stream, const tz_gpu_command *command);
tazza_status tz_gpu_flush(tz_gpu_stream *stream, tazza_error *err);

#endif
