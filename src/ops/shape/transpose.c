/* Transpose, and the operators that are one between two reshapes. */
#include "ops/derivatives.h"
#include "ops/shape/common.h"

static tz_axes permutation(const tz_node *node, int rank) {
    int64_t count;
    tz_attr_ints(node, "perm", &count);
    tz_axes perm = tz_axes_of_attr(node, "perm", rank);
    for (int i = 0; !count && i < rank; i++) perm.at[i] = rank - 1 - i;
    return perm;
}

static tazza_status transpose_infer(tz_infer *cx) {
    const tz_fact *x = cx->in[0];
    int64_t count;
    tz_attr_ints(cx->node, "perm", &count);
    if (x->rank == TZ_UNKNOWN) return tz_infer_open(cx, count ? (int)count : TZ_UNKNOWN);
    if (count && count != x->rank)
        return tz_infer_fail(cx, TAZZA_BAD_SHAPE, "perm lists %" PRId64 " axes, but %s has %d",
                             count, tz_show(x).text, x->rank);
    tz_axes perm;
    TZ_TRY(tz_infer_axes_attr(cx, "perm", x->rank, &perm));
    perm = permutation(cx->node, x->rank);
    tz_dim dims[TZ_MAX_RANK];
    for (int i = 0; i < x->rank; i++) dims[i] = x->dims[perm.at[i]];
    return tz_infer_tensor(cx, 0, x->dtype, x->rank, dims);
}

static void transpose_places(const tz_call *call, tz_place *place) {
    const tz_data *x = call->in[0];
    const tz_axes perm = permutation(call->node, x->rank);
    int64_t strides[TZ_MAX_RANK];
    tz_byte_strides(x, x->rank, strides);
    for (int i = 0; i < x->rank; i++) place->strides[i] = strides[perm.at[i]];
}

static void transpose_gradient(tz_grad *g) {
    const int rank = g->in[0]->fact->rank;
    const tz_axes perm = permutation(g->node, rank);
    int inverse[TZ_MAX_RANK] = {0};
    tz_label order = {0};
    for (int i = 0; i < rank; i++) inverse[perm.at[i]] = i;
    for (int i = 0; i < rank; i++) tz_label_add(&order, "%s%d", i ? "," : "", inverse[i]);
    tz_grad_add(g, 0, tz_emit(g->b, TZ_IN(g->dout[0]), "Transpose perm=[%s]", order.text));
}

const tz_op tz_op_transpose = {
    .name = "Transpose",
    .schema = "(data: T) -> (transposed: T); T: any",
    .attributes = "perm?: ints",
    .doc = "Axis i of the result is axis perm[i] of the input. Without perm, reverses the axes.",
    .flags = TZ_OP_ANY_RANK,
    .moved_inputs = TZ_INPUT(0),
    .infer = transpose_infer,
    .reference = tz_reference_places,
    .places = transpose_places,
    .gradient = TZ_GRADIENT(transpose_gradient),
};

/* ---- DepthToSpace and SpaceToDepth ---- */

static tazza_status blocks_infer(tz_infer *cx) {
    const tz_fact *x = cx->in[0];
    const int64_t block = tz_attr_int(cx->node, "blocksize");
    if (block < 1 || block > INT32_MAX)
        return tz_infer_fail(cx, TAZZA_BAD_MODEL,
                             "blocksize is %" PRId64 ", expected 1 to 2147483647", block);
    TZ_TRY(tz_infer_rank(cx, 0, 4, 4));
    if (x->rank == TZ_UNKNOWN) return tz_infer_open(cx, 4);
    const bool to_space = cx->node->op == &tz_op_depth_to_space;
    tz_dim dims[4] = {x->dims[0]};
    for (int i = 1; i < 4; i++) {
        const tz_dim factor = tz_dim_of(i == 1 ? block * block : block);
        const bool shrinks = (i == 1) == to_space;
        dims[i] = (shrinks ? tz_dim_floor_div : tz_dim_mul)(cx->arena, x->dims[i], factor);
        if (shrinks &&
            tz_dim_conflicts(cx->arena, tz_dim_mul(cx->arena, dims[i], factor), x->dims[i]))
            return tz_infer_fail(cx, TAZZA_BAD_SHAPE, "axis %d of %s is not a multiple of %" PRId64,
                                 i, tz_show(x).text, factor.value);
    }
    return tz_infer_tensor(cx, 0, x->dtype, 4, dims);
}

static tz_value *size_of(tz_builder *b, tz_value *x, int axis) {
    return tz_emit(b, TZ_IN(x), "Shape start=%d end=%d", axis, axis + 1);
}

static tz_value *reshape_to(tz_builder *b, tz_value *x, tz_inputs sizes) {
    return tz_emit(b, TZ_IN(x, tz_emit(b, sizes, "Concat axis=0")), "Reshape allowzero=1");
}

static void depth_to_space_expand(tz_builder *b, const tz_node *node) {
    tz_value *x = node->inputs[0], *k = TZ_INTS(b, tz_attr_int(node, "blocksize"));
    tz_value *n = size_of(b, x, 0), *h = size_of(b, x, 2), *w = size_of(b, x, 3);
    tz_value *area = tz_emit(b, TZ_IN(k, k), "Mul");
    tz_value *c = tz_emit(b, TZ_IN(size_of(b, x, 1), area), "Div");
    if (tz_attr_is(node, "mode", "DCR")) {
        x = reshape_to(b, x, TZ_IN(n, k, k, c, h, w));
        x = tz_emit(b, TZ_IN(x), "Transpose perm=[0,3,4,1,5,2]");
    } else {
        x = reshape_to(b, x, TZ_IN(n, c, k, k, h, w));
        x = tz_emit(b, TZ_IN(x), "Transpose perm=[0,1,4,2,5,3]");
    }
    h = tz_emit(b, TZ_IN(h, k), "Mul");
    w = tz_emit(b, TZ_IN(w, k), "Mul");
    tz_replace(node->outputs[0], reshape_to(b, x, TZ_IN(n, c, h, w)));
}

const tz_op tz_op_depth_to_space = {
    .name = "DepthToSpace",
    .schema = "(input: T) -> (output: T); T: any",
    .attributes = "blocksize: int, mode: string = DCR (DCR|CRD)",
    .doc = "Spreads the channels of [N,C,H,W] over square blocks of pixels. The place in a block "
           "is the slow part of the channel's number in mode DCR, and the fast part in CRD.",
    .flags = TZ_OP_ANY_RANK,
    .infer = blocks_infer,
    .expand = depth_to_space_expand,
    .gradient = TZ_GRADIENT(tz_gradient_of_expansion),
};

static void space_to_depth_expand(tz_builder *b, const tz_node *node) {
    tz_value *x = node->inputs[0], *k = TZ_INTS(b, tz_attr_int(node, "blocksize"));
    tz_value *n = size_of(b, x, 0), *c = size_of(b, x, 1);
    tz_value *h = tz_emit(b, TZ_IN(size_of(b, x, 2), k), "Div");
    tz_value *w = tz_emit(b, TZ_IN(size_of(b, x, 3), k), "Div");
    x = reshape_to(b, x, TZ_IN(n, c, h, k, w, k));
    x = tz_emit(b, TZ_IN(x), "Transpose perm=[%s]",
                tz_attr_is(node, "mode", "DCR") ? "0,3,5,1,2,4" : "0,1,3,5,2,4");
    c = tz_emit(b, TZ_IN(c, tz_emit(b, TZ_IN(k, k), "Mul")), "Mul");
    tz_replace(node->outputs[0], reshape_to(b, x, TZ_IN(n, c, h, w)));
}

const tz_op tz_op_space_to_depth = {
    .name = "SpaceToDepth",
    .schema = "(input: T) -> (output: T); T: any",
    .attributes = "blocksize: int, mode: string = DCR (DCR|CRD)",
    .doc = "Stacks square blocks of the pixels of [N,C,H,W] as channels: the inverse of "
           "DepthToSpace in the same mode.",
    .flags = TZ_OP_ANY_RANK,
    .infer = blocks_infer,
    .expand = space_to_depth_expand,
    .gradient = TZ_GRADIENT(tz_gradient_of_expansion),
};
