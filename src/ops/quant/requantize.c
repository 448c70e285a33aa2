#include "ops/quant/requantize.h"

tz_value *tz_emit_centred(tz_builder *b, tz_value *x, tz_value *zero_point, tazza_dtype dtype) {
    x = tz_emit_as(b, x, dtype);
    return zero_point ? tz_emit(b, TZ_IN(x, tz_emit_as(b, zero_point, dtype)), "Sub") : x;
}

static tz_value *in_float32(tz_builder *b, const char *op, tz_value *x, tz_value *y) {
    x = tz_emit_as(b, x, TAZZA_FLOAT32);
    return tz_emit(b, TZ_IN(x, tz_emit_as(b, y, TAZZA_FLOAT32)), "%s", op);
}

tz_value *tz_emit_requantized(tz_builder *b, tz_value *sums, tz_value *left_scale,
                              tz_value *right_scale, tz_value *result_scale, tz_value *zero_point) {
    tazza_dtype dtype = zero_point->fact->dtype;
    tz_value *scale =
        in_float32(b, "Div", in_float32(b, "Mul", left_scale, right_scale), result_scale);
    tz_value *y = in_float32(b, "Mul", sums, scale);
    if (!tz_is_integer(dtype)) return tz_emit_as(b, in_float32(b, "Add", y, zero_point), dtype);
    y = in_float32(b, "Add", tz_emit(b, TZ_IN(y), "Round"), zero_point);
    tz_value *low = tz_emit_scalar(b, TAZZA_FLOAT32, tz_dtype_lowest(dtype));
    tz_value *high = tz_emit_scalar(b, TAZZA_FLOAT32, tz_dtype_highest(dtype));
    return tz_emit_as(b, tz_emit(b, TZ_IN(y, low, high), "Clip"), dtype);
}

tz_value *tz_emit_parameter(tz_builder *b, tz_value *parameter, int trailing) {
    if (!parameter || parameter->fact->rank != 1) return parameter;
    int64_t shape[TZ_MAX_RANK + 1] = {-1};
    for (int axis = 1; axis <= trailing; axis++) shape[axis] = 1;
    int rank = tz_fact_count(parameter->fact) == 1 ? 0 : 1 + trailing;
    return tz_emit(b, TZ_IN(parameter, tz_emit_ints(b, shape, rank)), "Reshape");
}
