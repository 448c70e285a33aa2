/* Shorthand for translations that are mostly arithmetic. */
#ifndef TZ_FORMATS_CAFFE2_FORMULA_H
#define TZ_FORMATS_CAFFE2_FORMULA_H

#include "formats/caffe2/context.h"

static inline tz_value *tz_c2_unary(tz_c2_context *c, const char *op, tz_value *x) {
    return tz_emit(c->b, TZ_IN(x), "%s", op);
}
static inline tz_value *tz_c2_binary(tz_c2_context *c, const char *op, tz_value *x, tz_value *y) {
    return tz_emit(c->b, TZ_IN(x, y), "%s", op);
}
/* `x` and a number of its type. Adding 0, or multiplying by 1, emits nothing. */
tz_value *tz_c2_with(tz_c2_context *c, const char *op, tz_value *x, double number);
/* x * x_weight + y * y_weight */
tz_value *tz_c2_blend(tz_c2_context *c, tz_value *x, double x_weight, tz_value *y, double y_weight);
tz_value *tz_c2_where(tz_c2_context *c, tz_value *condition, tz_value *yes, tz_value *no);

/* The product of the sizes of axes [begin, end), as 1-D int64. */
tz_value *tz_c2_count(tz_c2_context *c, tz_value *x, int begin, int end);
/* Joins 1-D values, such as sizes. */
tz_value *tz_c2_join(tz_c2_context *c, tz_inputs parts);
/* An input in a given shape, for the operators that only count its elements. */
tz_value *tz_c2_input_as(tz_c2_context *c, int input, tz_value *shape);
/* `indices` as int64, once each is known to be from 0 to size - 1. `what` names one of them. */
tz_value *tz_c2_indices(tz_c2_context *c, tz_value *indices, tz_value *size, const char *what);

#endif
