/* MatMul in float64. A small build leaves it to `ref`. */
#ifndef TZ_BACKENDS_CPU_DOUBLES_H
#define TZ_BACKENDS_CPU_DOUBLES_H

#include "backends/cpu/workloads.h"

enum { TZ_KEEPS_DOUBLES = TZ_WITH(training) };

/* C = A B for some rows and columns. The rows of A are dense, and those of B and C `step` apart. */
typedef struct tz_double_block {
    const double *a, *b;
    double *c;
    int64_t rows, depth, columns, step;
} tz_double_block;

typedef void tz_double_kernel(const tz_double_block *block);
#define TZ_DECLARE_DOUBLES(NAME, name, floats) tz_double_kernel tz_multiply_doubles_##floats;
TZ_ISAS(TZ_DECLARE_DOUBLES)

static inline bool tz_is_double_product(const tz_node *node) {
    const tz_fact *a = node->inputs[0]->fact, *b = node->inputs[1]->fact;
    return TZ_KEEPS_DOUBLES && a->dtype == TAZZA_FLOAT64 && b->dtype == TAZZA_FLOAT64;
}

tz_preparer tz_prepare_doubles;

#endif
