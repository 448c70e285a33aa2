/* GridSample's gradient is that of the look-ups and weights which it comes to. */
#include "ops/derivatives.h"
#include "ops/image/grid.h"

enum { MOST_TAPS = 64 };

/* For each point, as [N, 1, points]: a pixel of the plane, and what it counts for. */
typedef struct tap {
    tz_value *offset, *weight;
} tap;

static tz_value *emit_position(tz_grad *g, tz_value *coordinate, tz_value *length) {
    tz_value *share = tz_with(g, "Mul", tz_with(g, "Add", coordinate, 1), 0.5);
    if (tz_attr_int(g->node, "align_corners"))
        return tz_mul(g, share, tz_with(g, "Sub", length, 1));
    return tz_with(g, "Sub", tz_mul(g, share, length), 0.5);
}

/* Of tap `i` of `width`, for a point that lies `fraction` past a pixel. */
static tz_value *emit_weight(tz_grad *g, tz_value *fraction, int i, int width) {
    if (width == 1) return tz_scalar_like(g, fraction, 1);
    if (width == 2) return i ? fraction : tz_one_minus(g, fraction);
    static const double inner[] = {1.25, -2.25, 0, 1}, outer[] = {-0.75, 1.5, -0.75, 0};
    const double *terms = i == 1 || i == 2 ? inner : outer;
    tz_value *x = i < 2 ? fraction : tz_one_minus(g, fraction);
    tz_value *sum = tz_scalar_like(g, x, terms[0]);
    for (int k = 1; k < 4; k++) sum = tz_with(g, "Add", tz_mul(g, sum, x), terms[k]);
    return sum;
}

static tap emit_padded(tz_grad *g, tz_value *index, tz_value *weight, tz_value *length) {
    tz_value *last = tz_with(g, "Sub", length, 1);
    if (tz_attr_is(g->node, "padding_mode", "reflection")) {
        const bool corners = tz_attr_int(g->node, "align_corners");
        tz_value *period = tz_with(g, "Max", tz_with(g, "Mul", corners ? last : length, 2), 1);
        tz_value *phase = tz_binary(g, "Mod", index, period);
        index = tz_binary(g, "Min", phase, tz_sub(g, tz_with(g, "Sub", period, !corners), phase));
    }
    tz_value *inside = tz_binary(g, "Min", tz_with(g, "Max", index, 0), last);
    if (!tz_attr_is(g->node, "padding_mode", "border"))
        weight = tz_where(g, tz_binary(g, "Equal", inside, index), weight, NULL);
    return (tap){inside, weight};
}

/* Multiplies the `count` taps of the outer axes by those of one more. */
static void add_axis(tz_grad *g, tap *taps, int count, int width, tz_value *x, tz_value *length) {
    tz_value *below = tz_unary(g, width == 1 ? "Round" : "Floor", x),
             *fraction = tz_sub(g, x, below);
    tz_value *near = tz_with(g, "Min", tz_with(g, "Max", below, -0x1p50), 0x1p50);
    for (int i = width - 1; i >= 0; i--) {
        tz_value *index = tz_with(g, "Add", tz_emit_as(g->b, near, TAZZA_INT64), i - (width == 4));
        const tap own = emit_padded(g, index, emit_weight(g, fraction, i, width), length);
        for (int t = 0; t < count; t++)
            taps[i * count + t] =
                !taps[t].offset ? own
                                : (tap){tz_add(g, tz_mul(g, taps[t].offset, length), own.offset),
                                        tz_mul(g, taps[t].weight, own.weight)};
    }
}

tz_value *tz_emit_interpolated(tz_grad *g, tz_value *x, tz_value *const *positions, int width) {
    tz_builder *b = g->b;
    const int axes = x->fact->rank - 2;
    tap taps[MOST_TAPS] = {0};
    int count = 1;
    if (b->status) return NULL;
    for (int axis = 0; axis < axes; axis++, count *= width) {
        if (count * width > MOST_TAPS) {
            g->refuse(g, "with over 64 pixels for a point");
            return NULL;
        }
        add_axis(g, taps, count, width, positions[axis], g->size(g, x, 2 + axis));
    }
    tz_value *leading = tz_sizes_of(g, x, tz_axes_between(0, 2)), *sum = NULL;
    tz_value *planes = tz_emit_reshape(b, x, TZ_IN(leading, tz_size_between(g, x, 2, axes + 2)));
    tz_value *shape = tz_binary(g, "Concat axis=0", leading, g->size(g, positions[0], 2));
    for (int t = 0; t < count; t++) {
        tz_value *pixels = tz_binary(g, "GatherElements axis=2", planes,
                                     tz_binary(g, "Expand", taps[t].offset, shape));
        sum = tz_emit_sum(b, sum, tz_mul(g, pixels, tz_emit_as(b, taps[t].weight, x->fact->dtype)));
    }
    return sum;
}

void tz_grid_sample_gradient(tz_grad *g) {
    tz_builder *b = g->b;
    tz_value *x = g->in[0], *grid = tz_emit_widened(b, g->in[1]), *positions[TZ_MAX_RANK] = {0};
    const int axes = x->fact->rank - 2;
    tz_value *points = tz_size_between(g, g->out[0], 2, axes + 2);
    grid =
        tz_emit_reshape(b, grid, TZ_IN(g->size(g, x, 0), TZ_INTS(b, 1), points, TZ_INTS(b, axes)));
    for (int axis = 0; axis < axes; axis++) {
        tz_value *coordinate =
            tz_binary(g, "Gather axis=3", grid, tz_emit_scalar(b, TAZZA_INT64, axes - 1 - axis));
        positions[axis] =
            emit_position(g, coordinate, tz_emit_as(b, g->size(g, x, 2 + axis), grid->fact->dtype));
    }
    tz_value *samples = tz_emit_interpolated(g, x, positions, tz_grid_width(g->node));
    if (samples) g->add(g, samples, tz_reshaped(g, g->dout[0], samples));
}

/* The grid of the identity holds the coordinates that theta multiplies. */
void tz_affine_grid_gradient(tz_grad *g) {
    tz_builder *b = g->b;
    const int64_t axes = g->out[0]->fact->rank - 2;
    tz_data *identity =
        tz_tensor_create(b->arena, g->in[0]->fact->dtype, 3, (int64_t[]){1, axes, axes + 1});
    for (int64_t i = 0; i < axes; i++) tz_set_f64(identity, i * (axes + 2), 1);
    tz_value *plain = tz_grad_again(g, TZ_IN(tz_emit_constant(b, identity), g->in[1]));
    tz_value *rows = tz_emit(b,
                             TZ_IN(tz_unary(g, "Flatten axis=-1", plain), TZ_INTS(b, 0, 0, 0, 1),
                                   tz_scalar_like(g, g->in[0], 1)),
                             "Pad");
    tz_value *d = tz_emit_reshape(
        b, g->dout[0], TZ_IN(g->size(g, g->in[0], 0), g->size(g, rows, 0), TZ_INTS(b, axes)));
    tz_grad_add(g, 0, tz_binary(g, "MatMul", tz_unary(g, "Transpose perm=[0,2,1]", d), rows));
}
