#include "formats/tflite/emit.h"

#include <inttypes.h>
#include <math.h>

tazza_string tz_tfl_custom_options(const tz_tfl_node *n) {
    const int64_t offset = tz_flat_int(n->source, OPERATOR_LARGE_OPTIONS_OFFSET, TAZZA_UINT64, 0);
    if (offset == 0 || offset == 1) return tz_flat_string(n->source, OPERATOR_CUSTOM_OPTIONS);
    return tz_flat_range(n->source.file, offset,
                         tz_flat_int(n->source, OPERATOR_LARGE_OPTIONS_SIZE, TAZZA_UINT64, 0));
}

/* ---- Nodes ---- */

tz_value *tz_tfl_settle(tz_builder *b, tz_value *value) {
    return !value->constant && value->fact->value ? tz_emit_constant(b, value->fact->value) : value;
}

tz_value *tz_tfl_placeholder(tz_builder *b) {
    tz_value *value = tz_value_create(b->arena, b->graph, NULL);
    value->fact = &tz_fact_any;
    return value;
}

bool tz_tfl_has_rank(tz_builder *b, const tz_tfl_node *n, int input, int least, int most) {
    const tz_tfl_tensor *t = n->in[input];
    if (t && (tz_tfl_rank(t) < least || tz_tfl_rank(t) > most))
        tz_builder_fail(b, TAZZA_BAD_SHAPE, "input %d is %s; expected a rank of %s%d", input,
                        tz_show(t->value->fact).text,
                        least == most            ? ""
                        : tz_tfl_rank(t) < least ? "at least "
                                                 : "at most ",
                        tz_tfl_rank(t) < least ? least : most);
    return !b->status;
}

bool tz_tfl_has_ints(tz_builder *b, const tz_tfl_node *n, int input, int64_t *values, int capacity,
                     int *count) {
    const tz_data *data = n->in[input]->value->fact->value;
    if (!data)
        tz_builder_fail(b, TAZZA_UNSUPPORTED, "input %d must be known before a run", input);
    else if (!tz_is_integer(data->dtype) || data->count > capacity ||
             (!count && data->count < capacity))
        tz_builder_fail(b, TAZZA_BAD_SHAPE, "input %d is %s; expected %s%d integers", input,
                        tz_show_data(data).text, count ? "at most " : "", capacity);
    if (!data || b->status) return false;
    for (int64_t i = 0; i < data->count; i++)
        values[i] = tz_max(tz_min(tz_get_i64(data, i), INT32_MAX), INT32_MIN);
    if (count) *count = (int)data->count;
    return true;
}

bool tz_tfl_has_axis(tz_builder *b, int64_t *axis, int rank) {
    if (*axis < -rank || *axis >= rank)
        tz_builder_fail(b, TAZZA_BAD_SHAPE, "axis %" PRId64 " is not among %d axes", *axis, rank);
    else if (*axis < 0)
        *axis += rank;
    return !b->status;
}

tz_value *tz_tfl_with(tz_builder *b, const char *spelling, tz_value *x, double number) {
    return APPLY(b, spelling, x, tz_emit_scalar(b, x->fact->dtype, number));
}

tz_value *tz_tfl_clip(tz_builder *b, tz_value *x, double low, double high) {
    const tazza_dtype dtype = x->fact->dtype;
    return APPLY(b, "Clip", x, isinf(low) ? NULL : tz_emit_scalar(b, dtype, low),
                 isinf(high) ? NULL : tz_emit_scalar(b, dtype, high));
}

/* With a whole half, the float just below 0.5 would be rounded up to 1 by the sum. */
tz_value *tz_tfl_nudge(tz_builder *b, tz_value *x) {
    return APPLY(b, "Add", x, tz_tfl_clip(b, x, -0x1.fffffep-2, 0x1.fffffep-2));
}

tz_value *tz_tfl_transpose(tz_builder *b, tz_value *x, const int64_t *perm, int rank) {
    tz_node *node = tz_node_create(b->arena, b->graph, b->find_op("Transpose"), &x, 1, 1);
    const int64_t *kept = tz_arena_copy(b->arena, perm, (size_t)rank, sizeof *perm);
    tz_attr_set(b->arena, node, (tz_attr){"perm", TZ_ATTR_INTS, rank, {.ints = kept}});
    tz_emit_node(b, node);
    return node->outputs[0];
}

tz_value *tz_tfl_move_axis(tz_builder *b, tz_value *x, int from, int to) {
    const int rank = x->fact->rank;
    if (b->status || from == to) return x;
    int64_t perm[TZ_MAX_RANK];
    for (int axis = 0, source = 0; axis < rank; axis++) {
        source += source == from;
        perm[axis] = axis == to ? from : source++;
    }
    return tz_tfl_transpose(b, x, perm, (int)tz_max(rank, 0));
}

tz_value *tz_tfl_range(tz_builder *b, tz_value *x, int axis, int64_t begin, int64_t end) {
    return APPLY(b, "Slice", x, TZ_INTS(b, begin), TZ_INTS(b, end), TZ_INTS(b, axis));
}

tz_value *tz_tfl_indices(tz_builder *b, tz_value *x) {
    x = tz_tfl_settle(b, tz_emit_as(b, x, TAZZA_INT64));
    return x->fact->rank == 1 ? x : APPLY(b, "Reshape", x, TZ_INTS(b, -1));
}

tz_value *tz_tfl_distinct_axes(tz_builder *b, tz_value *given, int rank) {
    if (!given->constant) return given;
    int64_t axes[TZ_MAX_RANK], count = 0;
    unsigned listed = 0;
    for (int64_t i = 0; i < given->constant->count; i++) {
        int64_t axis = tz_get_i64(given->constant, i);
        if (tz_tfl_has_axis(b, &axis, rank)) listed |= 1U << axis;
    }
    for (int axis = 0; axis < rank; axis++)
        if (listed >> axis & 1) axes[count++] = axis;
    return tz_emit_ints(b, axes, count);
}

tz_value *tz_tfl_shape(tz_builder *b, tz_value *x, int begin, int end) {
    return tz_tfl_settle(b, tz_emit(b, TZ_IN(x), "Shape start=%d end=%d", begin, end));
}

tz_value *tz_tfl_length(tz_builder *b, tz_value *x, int axis) {
    return APPLY(b, "Gather", APPLY(b, "Shape", x), tz_emit_scalar(b, TAZZA_INT64, axis));
}

tz_value *tz_tfl_count_to(tz_builder *b, tz_value *end) {
    return APPLY(b, "Range", tz_emit_scalar(b, TAZZA_INT64, 0), end,
                 tz_emit_scalar(b, TAZZA_INT64, 1));
}

tz_value *tz_tfl_pads(tz_builder *b, tz_value *pairs) {
    pairs = APPLY(b, "Reshape", tz_tfl_indices(b, pairs), TZ_INTS(b, -1, 2));
    return APPLY(b, "Reshape", TRANSPOSE(b, pairs, 1, 0), TZ_INTS(b, -1));
}

/* ---- Quantised numbers ---- */

bool tz_tfl_all_coded(tz_builder *b, const tz_tfl_node *n, int inputs) {
    for (int i = 0; i <= inputs; i++) {
        const tz_tfl_tensor *t = i < inputs ? n->in[i] : n->out[0];
        if (!tz_tfl_is_coded(t))
            tz_builder_fail(b, TAZZA_BAD_TYPE, "it is quantised, but \"%s\" is %s%s", t->name,
                            tz_dtype(t->dtype)->name, t->scale ? "" : " with no scale");
    }
    return !b->status;
}

tz_tfl_bounds tz_tfl_activation_bounds(tz_builder *b, int activation) {
    static const tz_tfl_bounds bounds[] = {{-INFINITY, INFINITY}, {0, INFINITY}, {-1, 1}, {0, 6}};
    if (activation < ACTIVATION_TANH) return bounds[activation];
    tz_builder_fail(b, TAZZA_UNSUPPORTED, "fused activation %d is not supported", activation);
    return bounds[ACTIVATION_NONE];
}

tz_tfl_bounds tz_tfl_code_bounds(const tz_tfl_tensor *t, tz_tfl_bounds real) {
    const double lowest = tz_dtype_lowest(t->dtype), highest = tz_dtype_highest(t->dtype);
    const double low = (double)t->zero + roundf((float)real.low / t->scale);
    const double high = (double)t->zero + roundf((float)real.high / t->scale);
    return (tz_tfl_bounds){fmin(fmax(low, lowest), highest), fmin(fmax(high, lowest), highest)};
}

tz_value *tz_tfl_activate(tz_builder *b, tz_value *x, const tz_tfl_tensor *t, int activation) {
    if (activation == ACTIVATION_NONE) return x;
    if (activation == ACTIVATION_RELU && tz_is_float(t->dtype)) return APPLY(b, "Relu", x);
    if (activation == ACTIVATION_TANH && tz_is_float(t->dtype)) return APPLY(b, "Tanh", x);
    tz_tfl_bounds bounds = tz_tfl_activation_bounds(b, activation);
    if (tz_tfl_is_coded(t)) bounds = tz_tfl_code_bounds(t, bounds);
    return tz_tfl_clip(b, x, bounds.low, bounds.high);
}

tz_value *tz_tfl_centred(tz_builder *b, const tz_tfl_tensor *t) {
    tz_value *x = tz_emit_as(b, t->value, TAZZA_INT32);
    return t->zero ? tz_tfl_with(b, "Sub", x, t->zero) : x;
}

tz_value *tz_tfl_rescale(tz_builder *b, tz_value *x, double factor) {
    return APPLY(b, "tazza.Rescale", x, tz_emit_scalar(b, TAZZA_FLOAT64, factor));
}

/* Doubled, it passes the first of the two roundings unchanged. */
tz_value *tz_tfl_shift(tz_builder *b, tz_value *x, int bits) {
    return bits ? tz_tfl_rescale(b, tz_tfl_with(b, "Mul", x, 2), ldexp(1, -bits - 1)) : x;
}

tz_value *tz_tfl_encode(tz_builder *b, tz_value *x, const tz_tfl_tensor *t, tz_tfl_bounds real) {
    const tz_tfl_bounds codes = tz_tfl_code_bounds(t, real);
    if (t->zero) x = tz_tfl_with(b, "Add", x, t->zero);
    return tz_emit_as(b, tz_tfl_clip(b, x, codes.low, codes.high), t->dtype);
}

/* The standard spelling, which lets a product keep its weights in 8 bits. */
static tz_value *dequantize_linear(tz_builder *b, const tz_tfl_tensor *t) {
    const int64_t count = t->scales.count;
    tz_data *scales = tz_tensor_create(b->arena, TAZZA_FLOAT32, count > 1, &count);
    tz_data *zeros = tz_tensor_create(b->arena, t->dtype, count > 1, &count);
    for (int64_t i = 0; i < count; i++) {
        tz_set_f64(scales, i, tz_get_f64(&t->scales, i));
        tz_set_i64(zeros, i, t->zeros.count > 1 ? tz_get_i64(&t->zeros, i) : t->zero);
    }
    return tz_emit(b, TZ_IN(t->value, tz_emit_constant(b, scales), tz_emit_constant(b, zeros)),
                   "DequantizeLinear axis=%d", t->axis);
}

tz_value *tz_tfl_real(tz_builder *b, const tz_tfl_tensor *t) {
    if (!t) return NULL;
    if (t->scale && (t->scales.count > 1 || t->value->constant)) return dequantize_linear(b, t);
    tz_value *x = tz_emit_as(b, t->value, TAZZA_FLOAT32);
    if (!t->scale) return x;
    return tz_tfl_with(b, "Mul", t->zero ? tz_tfl_with(b, "Sub", x, t->zero) : x, t->scale);
}

/* Old converters declared such weights as uint8, though they stored int8. */
tz_value *tz_tfl_weights(tz_builder *b, const tz_tfl_tensor *t) {
    if (!t || t->dtype != TAZZA_UINT8 || t->zero || !t->value->constant) return tz_tfl_real(b, t);
    tz_tfl_tensor mended = *t;
    tz_data *codes = tz_arena_copy(b->arena, t->value->constant, 1, sizeof *codes);
    mended.dtype = codes->dtype = TAZZA_INT8;
    mended.value = tz_emit_constant(b, codes);
    return tz_tfl_real(b, &mended);
}

tz_value *tz_tfl_quantize(tz_builder *b, tz_value *x, const tz_tfl_tensor *t) {
    if (!t->scale) return tz_emit_as(b, x, t->dtype);
    if (t->scales.count > 1)
        return REFUSE(b, TAZZA_UNSUPPORTED, "the result \"%s\" has several scales", t->name);
    x = tz_tfl_clip(b, tz_tfl_with(b, "Div", x, t->scale), tz_dtype_lowest(t->dtype) - t->zero,
                    fmin(tz_dtype_highest(t->dtype) - t->zero, 0x1.fffffep30));
    x = tz_emit_as(b, tz_tfl_nudge(b, x), TAZZA_INT32);
    return tz_emit_as(b, t->zero ? tz_tfl_with(b, "Add", x, t->zero) : x, t->dtype);
}

tz_data *tz_tfl_new_table(const tz_tfl_node *n, tazza_dtype dtype, int64_t count) {
    tz_tfl_reader *r = n->scope->frame->reader;
    tz_tfl_spend(r, 2 * count);
    return tz_tensor_create(r->arena, dtype, 1, &count);
}

tz_value *tz_tfl_look_up(tz_builder *b, tz_value *x, const tz_data *table) {
    /* A negative index counts from the end, which is where its unsigned value points. */
    if (table->count > UINT8_MAX + 1)
        return APPLY(b, "Gather", tz_emit_constant(b, table), tz_emit_as(b, x, TAZZA_INT32));
    tz_node *node = tz_node_create(b->arena, b->graph, b->find_op("tazza.ByteTable"), &x, 1, 1);
    tz_attr_set(b->arena, node, (tz_attr){"table", TZ_ATTR_TENSOR, 0, {.tensor = table}});
    tz_emit_node(b, node);
    return node->outputs[0];
}
