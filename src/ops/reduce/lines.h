/* A tensor seen as lines along one axis. */
#ifndef TZ_OPS_REDUCE_LINES_H
#define TZ_OPS_REDUCE_LINES_H

#include "ops/math/elementwise.h"

typedef struct tz_lines {
    int64_t count, length;
    int64_t step; /* between the elements of a line */
} tz_lines;

static inline tz_lines tz_lines_of(const tz_data *t, int axis) {
    int64_t step = tz_dims_product(t->dims, axis + 1, t->rank);
    return (tz_lines){tz_dims_product(t->dims, 0, axis) * step, t->dims[axis], step};
}

static inline int64_t tz_line_start(tz_lines lines, int64_t line) {
    return line / lines.step * lines.length * lines.step + line % lines.step;
}

#endif
