/* Refusing, in a run, numbers that another operator would take or misread. */
#ifndef TZ_OPS_SEGMENT_CHECK_H
#define TZ_OPS_SEGMENT_CHECK_H

#include "ops/support.h"

/* `x`, once its elements are known to lie from `low` to `high`, which may be NULL. `what` names one
 * of them in the message, and is borrowed. */
tz_value *tz_emit_checked(tz_builder *b, tz_value *x, tz_value *low, tz_value *high,
                          const char *what);

/* Refuses an index outside the first axis of a table. */
tazza_status tz_check_row(const tz_call *call, const tz_data *table, int64_t index);

#endif
