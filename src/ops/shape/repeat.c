/* Expand and Tile. */
#include "ops/derivatives.h"
#include "ops/shape/common.h"

static tazza_status expand_infer(tz_infer *cx) {
    const tz_fact *x = cx->in[0];
    tz_sizes target;
    TZ_TRY(tz_infer_sizes(cx, 1, TZ_MAX_RANK, &target));
    if (target.count == TZ_UNKNOWN) return tz_infer_open(cx, TZ_UNKNOWN);
    tz_dim dims[TZ_MAX_RANK];
    int rank = x->rank;
    tz_copy_dims(dims, x);
    if (tz_broadcast(cx, &rank, dims, target.count, target.at))
        return tz_infer_tensor(cx, 0, x->dtype, rank, dims);
    return tz_infer_fail(
        cx, TAZZA_BAD_SHAPE, "cannot broadcast %s with %s", tz_show(x).text,
        tz_show(tz_fact_tensor(cx->arena, x->dtype, target.count, target.at)).text);
}

static void expand_places(const tz_call *call, tz_place *place) {
    tz_byte_strides(call->in[0], call->out[0]->rank, place->strides);
}

static void expand_gradient(tz_grad *g) { tz_grad_sum(g, 0, g->dout[0]); }

const tz_op tz_op_expand = {
    .name = "Expand",
    .schema = "(input: T, shape: int64) -> (output: T); T: any",
    .doc = "Broadcasts the input with a shape. A 1 in that shape keeps the input's size.",
    .shape_inputs = TZ_INPUT(1),
    .moved_inputs = TZ_INPUT(0),
    .infer = expand_infer,
    .reference = tz_reference_places,
    .places = expand_places,
    .gradient = TZ_GRADIENT(expand_gradient),
};

static tazza_status tile_infer(tz_infer *cx) {
    const tz_fact *x = cx->in[0];
    tz_sizes repeats;
    TZ_TRY(tz_infer_length(cx, 1, "repeats", x->rank));
    TZ_TRY(tz_infer_sizes(cx, 1, TZ_MAX_RANK, &repeats));
    tz_dim dims[TZ_MAX_RANK];
    for (int i = 0; i < x->rank; i++) {
        if (tz_dim_is_const(repeats.at[i]) && repeats.at[i].value < 0)
            return tz_infer_fail(cx, TAZZA_BAD_SHAPE, "cannot repeat axis %d %" PRId64 " times", i,
                                 repeats.at[i].value);
        dims[i] = tz_dim_mul(cx->arena, x->dims[i], repeats.at[i]);
    }
    return tz_infer_tensor(cx, 0, x->dtype, x->rank, dims);
}

/* Puts the input in the result's corner, then repeats that along each axis, from the last. */
static tazza_status tile_reference(const tz_call *call) {
    const tz_data *x = call->in[0], *y = call->out[0];
    const size_t size = tazza_dtype_size(x->dtype);
    int64_t strides[TZ_MAX_RANK];
    tz_dense_strides(y->rank, y->dims, (int64_t)size, strides);
    tz_copy_strided(x->rank, x->dims, size, y->data, strides, x->data, NULL);
    for (int axis = x->rank - 1; axis >= 0; axis--) {
        const int64_t copies = y->dims[axis] / x->dims[axis] - 1;
        const size_t block = (size_t)(x->dims[axis] * strides[axis]);
        int64_t index[TZ_MAX_RANK] = {0};
        for (bool more = copies > 0; more; more = tz_next_index(axis, x->dims, index)) {
            char *first = (char *)y->data + tz_offset(axis, index, strides);
            tz_fill(first + block, first, block, copies);
        }
    }
    return TAZZA_OK;
}

/* Sums the copies along one axis after another. */
static void tile_gradient(tz_grad *g) {
    tz_builder *b = g->b;
    tz_value *x = g->in[0], *d = g->dout[0];
    for (int axis = 0; axis < x->fact->rank; axis++) {
        if (tz_dim_is(tz_fact_element(g->in[1]->fact, axis), 1)) continue;
        tz_value *before = tz_size_between(g, x, 0, axis);
        tz_value *after = tz_size_between(g, g->out[0], axis + 1, x->fact->rank);
        tz_value *copies = tz_entry_of(g, g->in[1], axis);
        d = tz_emit_reshape(b, d, TZ_IN(before, copies, g->size(g, x, axis), after));
        d = tz_reduce(g, "ReduceSum", d, 1U << 1);
    }
    tz_grad_add(g, 0, tz_reshaped(g, d, x));
}

const tz_op tz_op_tile = {
    .name = "Tile",
    .schema = "(input: T, repeats: int64) -> (output: T); T: any",
    .doc = "Lays copies of the input side by side, repeats[i] of them along axis i.",
    .shape_inputs = TZ_INPUT(1),
    .moved_inputs = TZ_INPUT(0),
    .infer = tile_infer,
    .reference = tile_reference,
    .gradient = TZ_GRADIENT(tile_gradient),
};
