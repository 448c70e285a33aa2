/* Operators that combine the elements along axes. */
#include <math.h>

#include "formats/tflite/translations.h"
#include "ops/quant/fixed.h"

enum { KEEPS_AXES };

static const tz_tfl_bounds unbounded = {-INFINITY, INFINITY};

/* TFLite allows any axis of a scalar. */
static tz_value *axes_of(tz_builder *b, const tz_tfl_node *n) {
    tz_value *given = tz_tfl_indices(b, n->in[1]->value);
    const int rank = tz_tfl_rank(n->in[0]);
    return rank ? tz_tfl_distinct_axes(b, given, rank) : tz_emit_ints(b, NULL, 0);
}

static tz_value *reduce(tz_builder *b, const tz_tfl_node *n, const char *op, tz_value *x) {
    tz_value *axes = axes_of(b, n);
    if (!tz_fact_count(axes->fact)) return x;
    return tz_emit(b, TZ_IN(x, axes), "%s keepdims=%d", op, tz_tfl_byte(n, KEEPS_AXES) != 0);
}

/* Floats hold small integers exactly, and have the faster kernels. */
tz_value *tz_tfl_reduce(tz_builder *b, tz_tfl_node *n) {
    const tz_tfl_tensor *x = n->in[0];
    if (!tz_tfl_is_coded(x)) return reduce(b, n, n->op->spelling, x->value);
    tz_value *y = reduce(b, n, n->op->spelling, tz_emit_as(b, x->value, TAZZA_FLOAT32));
    if (tz_fact_count(x->value->fact) < 1) /* no floats give an infinity */
        y = tz_tfl_clip(b, y, tz_dtype_lowest(x->dtype), tz_dtype_highest(x->dtype));
    return tz_emit_as(b, y, x->dtype);
}

/* How many elements make each result. */
static tz_value *count_of(tz_builder *b, const tz_tfl_node *n) {
    tz_value *shape = APPLY(b, "Shape", n->in[0]->value);
    return APPLY(b, "ReduceProd keepdims=0", APPLY(b, "Gather", shape, axes_of(b, n)));
}

static tz_value *sum_centred(tz_builder *b, const tz_tfl_node *n) {
    const tz_tfl_tensor *x = n->in[0];
    const tz_data *count = count_of(b, n)->constant;
    if (!count || ldexp(tz_get_f64(count, 0), tz_dtype(x->dtype)->bits) > 0x1p24)
        return reduce(b, n, "ReduceSum", tz_tfl_centred(b, x));
    tz_value *sum = reduce(b, n, "ReduceSum", tz_emit_as(b, x->value, TAZZA_FLOAT32));
    return tz_tfl_with(b, "Sub", tz_emit_as(b, sum, TAZZA_INT32), tz_get_f64(count, 0) * x->zero);
}

tz_value *tz_tfl_product(tz_builder *b, tz_tfl_node *n) {
    if (!tz_tfl_is_coded(n->in[0])) return tz_tfl_reduce(b, n);
    return tz_tfl_quantize(b, reduce(b, n, n->op->spelling, tz_tfl_real(b, n->in[0])), n->out[0]);
}

tz_value *tz_tfl_sum(tz_builder *b, tz_tfl_node *n) {
    if (!tz_tfl_is_coded(n->in[0])) return tz_tfl_reduce(b, n);
    if (!tz_tfl_all_coded(b, n, 1)) return NULL;
    tz_value *y = sum_centred(b, n);
    y = tz_tfl_rescale(b, y, (double)n->in[0]->scale / n->out[0]->scale);
    return tz_tfl_encode(b, y, n->out[0], unbounded);
}

/* The factor's mantissa is divided by the count, after gaining as many bits as that takes away. */
static tz_value *divide_sum(tz_builder *b, tz_value *sum, tz_value *count, tz_fixed factor) {
    int64_t powers[32];
    for (int i = 0; i < 32; i++) powers[i] = (int64_t)1 << i;
    const int most = (int)tz_min(31, 31 + factor.exponent);
    tz_value *reached = APPLY(b, "GreaterOrEqual", count, tz_emit_ints(b, powers + 1, most));
    tz_value *gain = APPLY(b, "ReduceSum keepdims=0", tz_emit_as(b, reached, TAZZA_INT64));
    tz_value *mantissa = APPLY(b, "Gather", tz_emit_ints(b, powers, most + 1), gain);
    mantissa = APPLY(b, "Div", tz_tfl_with(b, "Mul", mantissa, factor.mantissa), count);
    tz_value *exponent = tz_tfl_with(b, "Add", APPLY(b, "Neg", gain), factor.exponent);
    return APPLY(b, "tazza.RescaleBy", sum, tz_tfl_settle(b, tz_emit_as(b, mantissa, TAZZA_INT32)),
                 tz_tfl_settle(b, tz_emit_as(b, exponent, TAZZA_INT32)));
}

tz_value *tz_tfl_mean(tz_builder *b, tz_tfl_node *n) {
    const tz_tfl_tensor *x = n->in[0];
    if (tz_is_float(x->dtype)) return tz_tfl_reduce(b, n);
    tz_value *count = tz_tfl_with(b, "Max", count_of(b, n), 1);
    if (!tz_tfl_is_coded(x)) {
        tz_value *sum = reduce(b, n, "ReduceSum", tz_emit_as(b, x->value, TAZZA_INT64));
        return tz_emit_as(b, APPLY(b, "Div", sum, count), x->dtype);
    }
    if (!tz_tfl_all_coded(b, n, 1)) return NULL;
    tz_value *y =
        divide_sum(b, sum_centred(b, n), count, tz_fixed_of((double)x->scale / n->out[0]->scale));
    return tz_tfl_encode(b, y, n->out[0], unbounded);
}

/* ---- Ranks and running sums ---- */

tz_value *tz_tfl_arg_extreme(tz_builder *b, tz_tfl_node *n) {
    int64_t axis = 0;
    if (!tz_tfl_has_ints(b, n, 1, &axis, 1, NULL)) return NULL;
    tz_value *x = n->in[0]->value;
    if (n->in[0]->dtype == TAZZA_BOOL) x = tz_emit_as(b, x, TAZZA_UINT8);
    x = tz_emit(b, TZ_IN(x), "%s axis=%d keepdims=0", n->op->spelling, (int)axis);
    return tz_emit_as(b, x, n->out[0]->dtype);
}

tz_value *tz_tfl_top_k(tz_builder *b, tz_tfl_node *n) {
    tz_value **y =
        tz_emit_many(b, 2, TZ_IN(n->in[0]->value, tz_tfl_indices(b, n->in[1]->value)), "TopK");
    n->results[1] = tz_emit_as(b, y[1], n->out[1]->dtype);
    return y[0];
}

tz_value *tz_tfl_cumsum(tz_builder *b, tz_tfl_node *n) {
    const bool coded = tz_tfl_is_coded(n->in[0]);
    tz_value *y =
        tz_emit(b, TZ_IN(coded ? tz_tfl_real(b, n->in[0]) : n->in[0]->value, n->in[1]->value),
                "CumSum exclusive=%d reverse=%d", tz_tfl_byte(n, 0) != 0, tz_tfl_byte(n, 1) != 0);
    return tz_tfl_quantize(b, y, n->out[0]);
}

/* ---- Normalising ---- */

tz_value *tz_tfl_softmax(tz_builder *b, tz_tfl_node *n) {
    const tz_tfl_tensor *x = n->in[0];
    const float beta = tz_flat_float(n->options, 0);
    if (!tz_tfl_is_coded(x)) return APPLY(b, "Softmax", tz_emit_scaled(b, x->value, beta));
    return tz_emit(b, TZ_IN(x->value), "tazza.FixedSoftmax scale=%a to=%d", (double)beta * x->scale,
                   n->out[0]->dtype);
}

tz_value *tz_tfl_log_softmax(tz_builder *b, tz_tfl_node *n) {
    const tz_tfl_tensor *x = n->in[0];
    if (!tz_tfl_is_coded(x) || x->dtype == TAZZA_INT16) return tz_tfl_on_reals(b, n);
    return tz_emit(b, TZ_IN(x->value), "tazza.FixedSoftmax scale=%a log=1", x->scale);
}

tz_value *tz_tfl_l2_normalize(tz_builder *b, tz_tfl_node *n) {
    const tz_tfl_tensor *t = n->in[0];
    const bool bytes = tz_tfl_is_coded(t) && t->dtype != TAZZA_INT16;
    tz_value *x = bytes ? tz_tfl_centred(b, t) : tz_tfl_real(b, t);
    tz_value *squares = APPLY(b, "ReduceSum", APPLY(b, "Mul", x, x), TZ_INTS(b, -1));
    if (!bytes) {
        x = APPLY(b, "Div", x, tz_tfl_with(b, "Max", APPLY(b, "Sqrt", squares), 1e-6));
        return tz_tfl_quantize(b, x, n->out[0]);
    }
    if (!tz_tfl_all_coded(b, n, 1)) return NULL;
    /* The result has steps of 1/128. The reference widens int8 by the exponent, and uint8 itself.
     */
    tz_value **root = tz_emit_many(b, 2, TZ_IN(squares), "tazza.InverseRoot");
    x = t->dtype == TAZZA_INT8
            ? APPLY(b, "tazza.RescaleBy", x, root[0], tz_tfl_with(b, "Add", root[1], 7))
            : APPLY(b, "tazza.RescaleBy", tz_tfl_with(b, "Mul", x, 128), root[0], root[1]);
    return tz_tfl_encode(b, x, n->out[0], unbounded);
}

tz_value *tz_tfl_local_response(tz_builder *b, tz_tfl_node *n) {
    enum { RADIUS, BIAS, ALPHA, BETA };
    if (!tz_tfl_has_rank(b, n, 0, 4, 4)) return NULL;
    const int size = 2 * (int)tz_max(tz_min(tz_tfl_int(n, RADIUS, 0), 1 << 20), -1) + 1;
    tz_value *y =
        tz_emit(b, TZ_IN(tz_tfl_move_axis(b, n->in[0]->value, 3, 1)),
                "LRN size=%d bias=%a alpha=%a beta=%a", size, tz_flat_float(n->options, BIAS),
                (double)tz_flat_float(n->options, ALPHA) * size, tz_flat_float(n->options, BETA));
    return tz_tfl_move_axis(b, y, 1, 3);
}
