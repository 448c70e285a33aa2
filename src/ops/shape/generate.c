/* Tensors made from a description: ConstantOfShape, Range, EyeLike and OneHot. */
#include <math.h>

#include "ops/derivatives.h"
#include "ops/shape/common.h"

static tazza_status constant_of_shape_infer(tz_infer *cx) {
    const tz_data *value = tz_attr_tensor(cx->node, "value");
    if (value && value->count != 1)
        return tz_infer_fail(cx, TAZZA_BAD_MODEL, "value is %s, expected one element",
                             tz_show_data(value).text);
    tz_sizes shape;
    TZ_TRY(tz_infer_sizes(cx, 0, TZ_MAX_RANK, &shape));
    return tz_infer_tensor(cx, 0, value ? value->dtype : TAZZA_FLOAT32, shape.count, shape.at);
}

static tazza_status constant_of_shape_reference(const tz_call *call) {
    const tz_data *value = tz_attr_tensor(call->node, "value"), *y = call->out[0];
    const float zero = 0;
    tz_fill(y->data, value ? value->data : &zero, tazza_dtype_size(y->dtype), y->count);
    return TAZZA_OK;
}

const tz_op tz_op_constant_of_shape = {
    .name = "ConstantOfShape",
    .schema = "(input: int64) -> (output: any)",
    .attributes = "value?: tensor",
    .doc = "A tensor of the given shape, filled with the one element of value, or with float32 "
           "zeros.",
    .flags = TZ_OP_ANY_RANK,
    .shape_inputs = TZ_INPUT(0),
    .infer = constant_of_shape_infer,
    .reference = constant_of_shape_reference,
};

/* ---- Range ---- */

enum { START, LIMIT, DELTA };

static tazza_status float_range_length(tz_infer *cx, tz_dim *length) {
    const double start = tz_get_f64(cx->in[START]->value, 0);
    const double limit = tz_get_f64(cx->in[LIMIT]->value, 0);
    const double delta = tz_get_f64(cx->in[DELTA]->value, 0);
    const double count = ceil((limit - start) / delta);
    if (delta == 0 || !(count <= (double)TZ_MAX_BYTES))
        return tz_infer_fail(cx, TAZZA_BAD_SHAPE,
                             "the range has no end: delta is 0 or too small, or a bound is not "
                             "finite");
    *length = tz_dim_of(count > 0 ? (int64_t)count : 0);
    return TAZZA_OK;
}

/* An argument as an integer. Exporters write a range of floats over a size with a Cast, which is
 * exact for as long as the range's own elements are distinct. */
static tz_dim whole_number(const tz_infer *cx, int input) {
    const tz_fact *fact = cx->in[input];
    if (tz_is_integer(fact->dtype)) return tz_fact_element(fact, 0);
    if (fact->value) {
        double value = tz_get_f64(fact->value, 0);
        bool whole = value == floor(value) && fabs(value) <= (double)TZ_MAX_BYTES;
        return whole ? tz_dim_of((int64_t)value) : tz_dim_unknown();
    }
    const tz_node *cast = cx->node->inputs[input]->producer;
    if (!cast || strcmp(cast->op->name, "Cast") != 0 || tazza_dtype_size(fact->dtype) < 4)
        return tz_dim_unknown();
    const tz_fact *source = cast->inputs[0]->fact;
    return source && tz_is_integer(source->dtype) ? tz_fact_element(source, 0) : tz_dim_unknown();
}

static tazza_status range_infer(tz_infer *cx) {
    tz_arena *arena = cx->arena;
    const tazza_dtype dtype = cx->in[START]->dtype;
    for (int i = START; i <= DELTA; i++) TZ_TRY(tz_infer_single(cx, i));
    tz_dim length = tz_dim_unknown();
    if (tz_is_float(dtype) && cx->in[START]->value && cx->in[LIMIT]->value &&
        cx->in[DELTA]->value) {
        TZ_TRY(float_range_length(cx, &length));
        return tz_infer_tensor(cx, 0, dtype, 1, &length);
    }
    const tz_dim start = whole_number(cx, START), delta = whole_number(cx, DELTA);
    if (tz_dim_is(delta, 0)) return tz_infer_fail(cx, TAZZA_BAD_SHAPE, "delta is 0");
    length = tz_dim_ceil_div(arena, tz_dim_sub(arena, whole_number(cx, LIMIT), start), delta);
    length = tz_dim_max(arena, length, tz_dim_of(0));

    tz_fact *fact = tz_fact_tensor(arena, dtype, 1, &length);
    if (tz_is_integer(dtype) && !tz_dim_is_const(start) && tz_dim_is_const(length) &&
        length.value <= TZ_MAX_ELEMENTS) {
        tz_dim *elements = TZ_NEW(arena, tz_dim, length.value);
        for (int i = 0; i < length.value; i++)
            elements[i] = i ? tz_dim_add(arena, elements[i - 1], delta) : start;
        fact->elements = elements;
    }
    cx->out[0] = fact;
    return TAZZA_OK;
}

static tazza_status range_reference(const tz_call *call) {
    const tz_data *y = call->out[0];
    if (tz_is_float(y->dtype)) {
        const double start = tz_get_f64(call->in[START], 0), delta = tz_get_f64(call->in[DELTA], 0);
        for (int64_t i = 0; i < y->count; i++) tz_set_f64(y, i, start + (double)i * delta);
        return TAZZA_OK;
    }
    const uint64_t start = (uint64_t)tz_get_i64(call->in[START], 0);
    const uint64_t delta = (uint64_t)tz_get_i64(call->in[DELTA], 0);
    uint64_t *words = y->data;
    for (uint64_t i = 0, count = (uint64_t)y->count, wide = y->dtype == TAZZA_INT64; i < count; i++)
        if (wide)
            words[i] = start + i * delta;
        else
            tz_set_i64(y, (int64_t)i, (int64_t)(start + i * delta));
    return TAZZA_OK;
}

const tz_op tz_op_range = {
    .name = "Range",
    .schema = "(start: T, limit: T, delta: T) -> (output: T); T: float|int16|int32|int64",
    .attributes = "stash_type: int = 1",
    .doc = "The numbers start + i * delta that come before limit. Each is rounded once, from "
           "float64, whatever stash_type asks for.",
    .flags = TZ_OP_ANY_RANK,
    .shape_inputs = TZ_INPUT(START) | TZ_INPUT(LIMIT) | TZ_INPUT(DELTA),
    .infer = range_infer,
    .reference = range_reference,
};

/* ---- EyeLike ---- */

static tazza_status eye_like_infer(tz_infer *cx) {
    const tz_fact *x = cx->in[0];
    const tz_attr *asked = tz_attr_find(cx->node, "dtype");
    tazza_dtype dtype = x->dtype;
    if (asked) {
        dtype = asked->i > 0 && asked->i < TZ_DTYPE_COUNT ? (tazza_dtype)asked->i : TAZZA_UNDEFINED;
        if (!tz_is_float(dtype) && !tz_is_integer(dtype) && dtype != TAZZA_BOOL)
            return tz_infer_fail(cx, TAZZA_BAD_TYPE,
                                 "dtype is %" PRId64 ", expected a type of numbers or bool",
                                 asked->i);
    }
    TZ_TRY(tz_infer_rank(cx, 0, 2, 2));
    return tz_infer_tensor(cx, 0, dtype, 2, x->rank == 2 ? x->dims : NULL);
}

static tazza_status eye_like_reference(const tz_call *call) {
    const tz_data *y = call->out[0];
    const int64_t k = tz_attr_int(call->node, "k"), columns = y->dims[1];
    memset(y->data, 0, tz_bytes(y));
    for (int64_t row = 0; row < y->dims[0]; row++)
        if (k >= -row && k < columns - row) tz_set_f64(y, row * columns + row + k, 1);
    return TAZZA_OK;
}

const tz_op tz_op_eye_like = {
    .name = "EyeLike",
    .schema = "(input: number|bool) -> (output: number|bool)",
    .attributes = "dtype?: int, k: int = 0",
    .doc = "A matrix of the input's shape, with ones on the diagonal k places above the main one "
           "and zeros elsewhere. Its type is dtype, or the input's.",
    .flags = TZ_OP_ANY_RANK,
    .infer = eye_like_infer,
    .reference = eye_like_reference,
    .gradient = TZ_GRADIENT(tz_zero_gradient),
};

/* ---- OneHot ---- */

static tazza_status one_hot_infer(tz_infer *cx) {
    const tz_fact *indices = cx->in[0], *depth = cx->in[1];
    const int rank = indices->rank + 1;
    int axis;
    TZ_TRY(tz_infer_axis(cx, tz_attr_int(cx->node, "axis"), rank, &axis));
    TZ_TRY(tz_infer_single(cx, 1));
    TZ_TRY(tz_infer_length(cx, 2, "values", 2));
    tz_dim dims[TZ_MAX_RANK + 1];
    for (int i = 0; i < indices->rank; i++) dims[i + (i >= axis)] = indices->dims[i];
    dims[axis] = depth->value ? tz_dim_of(tz_get_i64(depth->value, 0)) : tz_fact_element(depth, 0);
    return tz_infer_tensor(cx, 0, cx->in[2]->dtype, rank, dims);
}

static tazza_status one_hot_reference(const tz_call *call) {
    const tz_data *indices = call->in[0], *values = call->in[2], *y = call->out[0];
    const int axis = tz_axis(tz_attr_int(call->node, "axis"), y->rank);
    const int64_t depth = y->dims[axis], inner = tz_dims_product(y->dims, axis + 1, y->rank);
    const size_t size = tazza_dtype_size(y->dtype);
    tz_fill(y->data, values->data, size, y->count);
    for (int64_t i = 0; i < indices->count; i++) {
        int64_t hot = tz_get_i64(indices, i);
        if (hot < 0 && !tz_is_unsigned(indices->dtype)) hot += depth;
        if (hot < 0 || hot >= depth) continue;
        tz_move(tz_element(y, (i / inner * depth + hot) * inner + i % inner), tz_element(values, 1),
                size);
    }
    return TAZZA_OK;
}

static void one_hot_gradient(tz_grad *g) { tz_gradient_of_move(g, TZ_INPUT(2)); }

const tz_op tz_op_one_hot = {
    .name = "OneHot",
    .schema = "(indices: number, depth: number, values: T) -> (output: T); T: any",
    .attributes = "axis: int = -1",
    .doc = "Adds an axis of size depth, which holds values[1] at each index and values[0] "
           "elsewhere. A negative index counts from the back, and one out of range marks nothing.",
    .shape_inputs = TZ_INPUT(1),
    .infer = one_hot_infer,
    .reference = one_hot_reference,
    .gradient = TZ_GRADIENT(one_hot_gradient),
};
