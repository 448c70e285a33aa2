/* Operators that change a few rows of a table. */
#ifndef TZ_OPS_SEGMENT_UPDATE_H
#define TZ_OPS_SEGMENT_UPDATE_H

#include "ops/ops.h"

/* Whether each output may be given the memory of the input at its position, and is then not copied.
 * Such a kernel refuses a run before it writes anything. */
static inline bool tz_updates_rows(const tz_op *op) {
    return op == &tz_op_update_rows || op == &tz_op_blend_rows;
}

#endif
