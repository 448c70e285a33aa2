#include "ops/nn/gradients.h"

enum { X, W, BIAS };

static void bias_gradient(tz_grad *g) {
    const uint32_t places = tz_axes_between(0, g->out[0]->fact->rank) & ~(1U << 1);
    tz_grad_add(g, BIAS,
                tz_binary(g, "ReduceSum keepdims=0", g->dout[0], tz_emit_axes(g->b, places)));
}

static tz_value *emit_window(tz_grad *g, const tz_op *op, tz_inputs inputs, const tz_node *like) {
    return tz_emit_with(g->b, op, inputs, like, "auto_pad dilations group pads strides");
}

void tz_conv_gradient(tz_grad *g) {
    tz_value *x = g->in[X], *w = g->in[W], *dy = g->dout[0];
    bias_gradient(g);
    tz_grad_add(g, W,
                emit_window(g, &tz_op_conv_grad_weight, TZ_IN(dy, x, tz_shape_of(g, w)), g->node));
    tz_grad_add(g, X,
                emit_window(g, &tz_op_conv_grad_input, TZ_IN(dy, w, tz_shape_of(g, x)), g->node));
}

/* ---- ConvTranspose, whose gradient is the convolution that it transposes ---- */

static double listed(const tz_node *node, const char *name, int index, int64_t fallback) {
    int64_t count = 0;
    const int64_t *items = tz_attr_ints(node, name, &count);
    return (double)(count ? items[index] : fallback);
}

/* From the first to the last of `count` points that lie `step` apart. */
static tz_value *emit_distance(tz_grad *g, tz_value *count, double step) {
    return tz_with(g, "Mul", tz_with(g, "Sub", count, 1), step);
}

/* What the result lacks, at each end of a spatial axis, of all that the windows cover. It is
 * negative where the result goes on past them. */
static void emit_cuts(tz_grad *g, int axis, tz_value **begin, tz_value **end) {
    const tz_node *node = g->node;
    const bool upper = tz_attr_is(node, "auto_pad", "SAME_UPPER");
    tz_value *reach = tz_add(
        g, emit_distance(g, g->size(g, g->in[X], axis + 2), listed(node, "strides", axis, 1)),
        emit_distance(g, g->size(g, g->in[W], axis + 2), listed(node, "dilations", axis, 1)));
    tz_value *both = tz_sub(g, tz_with(g, "Add", reach, 1), g->size(g, g->out[0], axis + 2));
    int64_t stated = 0;
    tz_attr_ints(node, "output_shape", &stated);
    if (stated || upper || tz_attr_is(node, "auto_pad", "SAME_LOWER")) {
        tz_value *total = tz_with(g, "Add", both, listed(node, "output_padding", axis, 0));
        *begin = tz_with(g, "Div", tz_with(g, "Add", tz_with(g, "Max", total, 0), !upper), 2);
    } else {
        const bool valid = tz_attr_is(node, "auto_pad", "VALID");
        *begin = TZ_INTS(g->b, valid ? 0 : (int64_t)listed(node, "pads", axis, 0));
    }
    *end = tz_sub(g, both, *begin);
}

void tz_conv_transpose_gradient(tz_grad *g) {
    tz_builder *b = g->b;
    tz_value *x = g->in[X], *w = g->in[W], *dy = g->dout[0], *cuts[2 * TZ_MAX_RANK];
    const int rank = x->fact->rank - 2;
    bias_gradient(g);
    for (int axis = 0; axis < rank; axis++) emit_cuts(g, axis, &cuts[axis], &cuts[rank + axis]);

    int64_t *pads = TZ_NEW(b->arena, int64_t, 2 * rank);
    bool plain = true;
    for (int i = 0; i < 2 * rank; i++) {
        const tz_dim cut = tz_fact_element(cuts[i]->fact, 0);
        plain &= tz_dim_is_const(cut) && cut.value >= 0;
        pads[i] = cut.value;
    }
    tz_node window = {0};
    for (size_t i = 0; i < g->node->attrs.count; i++)
        tz_attr_set(b->arena, &window, g->node->attrs.items[i]);
    tz_attr_remove(&window, "auto_pad");
    tz_attr_remove(&window, "pads");
    if (plain) {
        tz_attr_set(b->arena, &window,
                    (tz_attr){"pads", TZ_ATTR_INTS, 2 * (int64_t)rank, .ints = pads});
    } else {
        tz_value *all = tz_emit(b, (tz_inputs){cuts, 2 * rank}, "Concat axis=0");
        dy = tz_emit(b, TZ_IN(dy, all, NULL, tz_emit_axes(b, tz_axes_between(2, rank + 2))), "Pad");
    }
    tz_grad_add(g, W,
                emit_window(g, &tz_op_conv_grad_weight, TZ_IN(x, dy, tz_shape_of(g, w)), &window));
    tz_grad_add(g, X, emit_window(g, &tz_op_conv, TZ_IN(dy, w), &window));
}
