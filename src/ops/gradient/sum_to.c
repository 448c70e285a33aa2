/* Undoing a broadcast whose axes only a run knows. Nearly always there turn out to be none. */
#include "ops/derivatives.h"
#include "ops/shape/common.h"

static tazza_status sum_to_infer(tz_infer *cx) {
    const tz_fact *x = cx->in[0];
    tz_sizes target;
    TZ_TRY(tz_infer_sizes(cx, 1, TZ_MAX_RANK, &target));
    if (target.count == TZ_UNKNOWN) return tz_infer_open(cx, TZ_UNKNOWN);
    TZ_TRY(tz_infer_tensor(cx, 0, x->dtype, target.count, target.at));
    if (tz_broadcasts_to(cx, cx->out[0], x->rank, x->dims)) return TAZZA_OK;
    return tz_infer_fail(cx, TAZZA_BAD_SHAPE, "%s does not broadcast to %s",
                         tz_show(cx->out[0]).text, tz_show(x).text);
}

static tazza_status sum_to_reference(const tz_call *call) {
    const tz_data *x = call->in[0], *y = call->out[0];
    if (x->count == y->count) return tz_reference_copy(call);
    double *sums = TZ_NEW(call->scratch, double, y->count), chunk[TZ_CHUNK];
    for (tz_walk w = x->count ? tz_walk_start(x, &y, 1) : (tz_walk){0}; w.count; tz_walk_next(&w)) {
        tz_load_reals(x, w.position, 1, w.count, chunk);
        for (int64_t i = 0; i < w.count; i++) sums[w.at[0] + i * w.step[0]] += chunk[i];
    }
    tz_narrow_f64(y, sums);
    return TAZZA_OK;
}

/* Sums the axes for which the shape has a 1, or nothing. */
static void sum_to_expand(tz_builder *b, const tz_node *node) {
    tz_value *x = node->inputs[0], *shape = node->inputs[1], *one = TZ_INTS(b, 1);
    tz_value *rank = tz_emit(b, TZ_IN(tz_emit(b, TZ_IN(x), "Shape")), "Shape");
    tz_value *extra = tz_emit(b, TZ_IN(rank, tz_emit(b, TZ_IN(shape), "Shape")), "Sub");
    tz_value *full =
        tz_emit(b, TZ_IN(tz_emit(b, TZ_IN(one, extra), "Expand"), shape), "Concat axis=0");
    tz_value *summed = tz_emit(b, TZ_IN(full, one), "Equal");
    tz_value *axes = tz_emit(b, TZ_IN(tz_emit_count_to(b, rank), summed), "Compress");
    tz_value *sums = tz_emit(b, TZ_IN(x, axes), "ReduceSum noop_with_empty_axes=1");
    tz_replace(node->outputs[0], tz_emit(b, TZ_IN(sums, shape), "Reshape allowzero=1"));
}

static void sum_to_gradient(tz_grad *g) { tz_grad_add(g, 0, tz_spread(g, g->dout[0], g->in[0])); }

const tz_op tz_op_sum_to = {
    .name = "tazza.SumTo",
    .schema = "(X: T, shape: int64) -> (Y: T); T: float",
    .doc = "The gradient of Expand: sums X along the axes on which `shape` would be broadcast to "
           "it, and gives the result that shape.",
    .flags = TZ_OP_ANY_RANK,
    .shape_inputs = TZ_INPUT(1),
    .infer = sum_to_infer,
    .reference = sum_to_reference,
    .expand = sum_to_expand,
    .gradient = TZ_GRADIENT(sum_to_gradient),
};
