/* Running a net's independent operators at once. */
#ifndef TZ_WORKSPACE_SCHEDULER_H
#define TZ_WORKSPACE_SCHEDULER_H

#include "workspace/operator.h"

typedef struct tz_scheduler tz_scheduler;

/* Two operators keep their order if one writes a blob that the other reads or writes. */
tz_scheduler *tz_scheduler_create(tz_arena *arena, tazza_operator *ops, size_t count,
                                  int64_t workers);
/* The operators have begun, under the net's pending event `run`. The first failure interrupts that,
 * and is returned once every operator has ended or been skipped. */
tazza_status tz_scheduler_run(tz_scheduler *s, tazza_event *run, tazza_error *err);

#endif
