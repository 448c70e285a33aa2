/* NumPy's broadcasting and promotion, for the builders that share them. */
#ifndef TZ_EXPR_ELEMENTWISE_H
#define TZ_EXPR_ELEMENTWISE_H

#include "expr/node.h"

enum { TZ_LAZY_MAX_OPERANDS = 8 }; /* of a caller's function */

/* Broadcasts the shape in `*rank` and `dims` with another, in place. False if they cannot be. */
bool tz_lazy_broadcast(int *rank, int64_t *dims, int other_rank, const int64_t *other);
/* A node in the shape that its inputs broadcast to. */
tazza_expr *tz_lazy_elementwise(tz_lazy_operator op, tz_operands inputs);

/* Whether vector code reaches this type only through int32, which holds all of its values. */
static inline bool tz_lazy_is_narrow(tazza_dtype dtype) {
    return dtype == TAZZA_UINT8 || dtype == TAZZA_INT8 || dtype == TAZZA_INT16;
}

/* NumPy's result_type. */
tazza_dtype tz_lazy_promote(tz_operands operands);
/* `x` in that type, which may be `x` itself. */
tazza_expr *tz_lazy_as(const tazza_expr *x, tazza_dtype dtype);
/* The same elements, but never a view that an assignment could write through. */
tazza_expr *tz_lazy_value(tazza_expr *x);

#endif
