#include "ops/image/grid.h"
#include "ops/nn/gradients.h"

enum { X, W, BIAS };

static void bias_gradient(tz_grad *g, int input) {
    const uint32_t places = tz_axes_between(0, g->out[0]->fact->rank) & ~(1U << 1);
    tz_grad_add(g, input,
                tz_binary(g, "ReduceSum keepdims=0", g->dout[0], tz_emit_axes(g->b, places)));
}

static tz_value *emit_window(tz_grad *g, const tz_op *op, tz_inputs inputs, const tz_node *like) {
    return tz_emit_with(g->b, op, inputs, like, "auto_pad dilations group pads strides");
}

void tz_conv_gradient(tz_grad *g) {
    tz_value *x = g->in[X], *w = g->in[W], *dy = g->dout[0];
    bias_gradient(g, BIAS);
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

static bool is_pad(const tz_value *cut, int64_t *pad) {
    const tz_dim known = tz_fact_element(cut->fact, 0);
    *pad = known.value;
    return tz_dim_is_const(known) && known.value >= 0;
}

void tz_conv_transpose_gradient(tz_grad *g) {
    tz_builder *b = g->b;
    tz_value *x = g->in[X], *w = g->in[W], *dy = g->dout[0], *cuts[2 * TZ_MAX_RANK];
    const int rank = x->fact->rank - 2;
    bias_gradient(g, BIAS);

    int64_t *pads = TZ_NEW(b->arena, int64_t, 2 * rank);
    bool plain = true;
    for (int axis = 0; axis < rank; axis++) {
        emit_cuts(g, axis, &cuts[axis], &cuts[rank + axis]);
        plain = plain && is_pad(cuts[axis], &pads[axis]) &&
                is_pad(cuts[rank + axis], &pads[rank + axis]);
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

/* ---- DeformConv, which multiplies the weights by samples of the input ---- */

enum { OFFSETS = 2, DEFORM_BIAS, MASK };

/* For each place among the spatial axes of `x`, in C order, its index along one, times `step`. */
static tz_value *emit_indices(tz_grad *g, tz_value *x, int axis, double step) {
    const int rank = x->fact->rank;
    tz_value *places = tz_emit_count_to(g->b, tz_size_between(g, x, 2, rank));
    tz_value *rows = tz_div(g, places, tz_size_between(g, x, 3 + axis, rank));
    return tz_with(g, "Mul", tz_binary(g, "Mod", rows, g->size(g, x, 2 + axis)), step);
}

/* Where each tap of each output would read without its offset, as [taps, outputs]. */
static tz_value *emit_plain_positions(tz_grad *g, int axis) {
    tz_value *taps = emit_indices(g, g->in[W], axis, listed(g->node, "dilations", axis, 1));
    tz_value *starts = emit_indices(g, g->out[0], axis, listed(g->node, "strides", axis, 1));
    return tz_add(g, tz_binary(g, "Unsqueeze", taps, TZ_INTS(g->b, 1)),
                  tz_with(g, "Sub", starts, listed(g->node, "pads", axis, 0)));
}

void tz_deform_conv_gradient(tz_grad *g) {
    tz_builder *b = g->b;
    tz_value *x = g->in[X], *w = g->in[W], *positions[TZ_MAX_RANK] = {0}, *one = TZ_INTS(b, 1);
    const int rank = x->fact->rank;
    tz_value *shares = TZ_INTS(b, tz_attr_int(g->node, "offset_group"));
    tz_value *images = tz_mul(g, g->size(g, x, 0), shares), *taps = tz_size_between(g, w, 2, rank);
    tz_value *outputs = tz_size_between(g, g->out[0], 2, rank), *points = tz_mul(g, taps, outputs);
    tz_value *offsets = tz_emit_reshape(b, tz_emit_widened(b, g->in[OFFSETS]),
                                        TZ_IN(images, taps, TZ_INTS(b, rank - 2), outputs));
    for (int axis = 0; axis < rank - 2; axis++) {
        tz_value *own =
            tz_binary(g, "Gather axis=2", offsets, tz_emit_scalar(b, TAZZA_INT64, axis));
        own = tz_add(g, own, tz_emit_as(b, emit_plain_positions(g, axis), own->fact->dtype));
        positions[axis] = tz_emit_reshape(b, own, TZ_IN(images, one, points));
    }
    bias_gradient(g, DEFORM_BIAS);
    tz_value *planes = tz_emit_reshape(b, x,
                                       TZ_IN(images, tz_div(g, g->size(g, x, 1), shares),
                                             tz_sizes_of(g, x, tz_axes_between(2, rank))));
    tz_value *samples = tz_emit_interpolated(g, planes, positions, 2);
    if (!samples) return;
    if (g->in[MASK])
        samples = tz_mul(g, samples, tz_emit_reshape(b, g->in[MASK], TZ_IN(images, one, points)));

    tz_value *groups = TZ_INTS(b, tz_attr_int(g->node, "group")),
             *depth = tz_size_between(g, w, 1, rank);
    tz_value *y =
        tz_binary(g, "MatMul",
                  tz_emit_reshape(b, w, TZ_IN(groups, tz_div(g, g->size(g, w, 0), groups), depth)),
                  tz_emit_reshape(b, samples, TZ_IN(g->size(g, x, 0), groups, depth, outputs)));
    tz_grad_as(g, tz_reshaped(g, y, g->out[0]));
}
