/* The forward operator's inputs, where Caffe2 does not hand them to its gradient; and the forward
 * operators that cannot just run again. */
#include <float.h>
#include <math.h>

#include "formats/caffe2/gradient/rule.h"
#include "formats/caffe2/ops/window.h"

static tz_value *zeros(tz_c2_backward *g, tz_value *shape) {
    return tz_c2_fill(g->c, shape, tz_c2_type(g->dy[0]), 0);
}

/* ---- Values, from the output ---- */

/* A division in place has overwritten it. */
void tz_c2_restore_dividend(tz_c2_backward *g) {
    if (!g->x[0] || g->x[0] == g->y[0]) g->x[0] = tz_c2_binary(g->c, "Mul", g->y[0], g->x[1]);
}

void tz_c2_restore_logarithm(tz_c2_backward *g) { g->x[0] = tz_c2_unary(g->c, "Log", g->y[0]); }

void tz_c2_restore_rsqrt(tz_c2_backward *g) {
    tz_value *root = tz_c2_unary(g->c, "Reciprocal", g->y[0]);
    g->x[0] = tz_c2_binary(g->c, "Mul", root, root);
}

void tz_c2_restore_softplus(tz_c2_backward *g) {
    tz_c2_context *c = g->c;
    g->x[0] = tz_c2_unary(c, "Log", tz_c2_with(c, "Sub", tz_c2_unary(c, "Exp", g->y[0]), 1));
}

/* An output that lies on a limit counts as clipped. */
void tz_c2_restore_clipped(tz_c2_backward *g) {
    tz_c2_context *c = g->c;
    tz_value *y = g->y[0];
    tz_value *inside =
        tz_c2_binary(c, "And", tz_c2_with(c, "Greater", y, tz_c2_float(c, "min", -FLT_MAX)),
                     tz_c2_with(c, "Less", y, tz_c2_float(c, "max", FLT_MAX)));
    g->x[0] = tz_c2_where(c, inside, y, tz_c2_scalar(c, y, INFINITY));
}

/* ---- Shapes, from the output's gradient ---- */

static void restore_bias(tz_c2_backward *g, int axis) {
    if (g->x_count > 2) g->x[2] = zeros(g, tz_c2_size(g->c, g->dy[0], axis));
}

void tz_c2_restore_channel_bias(tz_c2_backward *g) {
    restore_bias(g, tz_c2_is_nhwc(g->c) ? -1 : 1);
}

void tz_c2_restore_feature_bias(tz_c2_backward *g) { restore_bias(g, -1); }

void tz_c2_restore_unpadded(tz_c2_backward *g) {
    tz_c2_context *c = g->c;
    const tz_c2_window w = tz_c2_window_read(c);
    int64_t added[4] = {0};
    for (int i = 0; i < 4; i++) added[2 - tz_c2_is_nhwc(c) + i % 2] += w.pads[i];
    tz_value *padded = tz_c2_unary(c, "Shape", g->dy[0]);
    g->x[0] = zeros(g, tz_c2_binary(c, "Sub", padded, tz_emit_ints(c->b, added, 4)));
}

/* Older nets give the shape in place of the input. */
void tz_c2_restore_from_shape(tz_c2_backward *g) {
    if (tz_c2_type(g->x[0]) == TAZZA_INT64 && tz_c2_rank(g->x[0]) == 1) g->x[0] = zeros(g, g->x[0]);
}

/* Tiling one element gives the factor of each axis. */
void tz_c2_restore_tile(tz_c2_backward *g) {
    tz_c2_context *c = g->c, probe = *c;
    tz_value *ones = tz_c2_fill(c, TZ_INTS(c->b, tz_c2_rank(g->dy[0])), TAZZA_INT64, 1);
    tz_value *in[TZ_MIN_SLOTS] = {zeros(g, ones), g->x[1], g->x[2]}, *tiled = NULL;
    probe.in = in;
    probe.out = &tiled;
    tz_c2_schema_find("Tile")->translate(&probe);
    tz_value *factors = tz_c2_with(c, "Max", tz_c2_unary(c, "Shape", tiled), 1);
    g->x[0] = zeros(g, tz_c2_binary(c, "Div", tz_c2_unary(c, "Shape", g->dy[0]), factors));
}

void tz_c2_restore_target_shape(tz_c2_backward *g) {
    g->x[1] = tz_c2_unary(g->c, "Shape", g->dy[0]);
}

/* BatchGatherGradient serves Gather too, which then states its axis. */
void tz_c2_restore_batch_axis(tz_c2_backward *g) {
    TZ_PUSH(g->c->b->arena, g->op.args, (tz_c2_arg){.name = "axis", .has_i = true, .i = 1});
}

/* A row for each element of input 1. */
void tz_c2_restore_row_for_each(tz_c2_backward *g) {
    tz_c2_context *c = g->c;
    tz_value *row = tz_c2_sizes(c, g->dy[0], 1, tz_c2_rank(g->dy[0]));
    g->x[0] = zeros(g, tz_c2_join(c, TZ_IN(tz_c2_size(c, g->x[1], 0), row)));
}

/* A row for each that the lengths count. */
void tz_c2_restore_segments(tz_c2_backward *g) {
    tz_value *ids = tz_c2_unary(g->c, "tazza.SegmentIds", g->x[g->x_count - 1]);
    g->x[0] = tz_c2_binary(g->c, "Gather", g->dy[0], ids);
}

/* The indices are the last input, and the data, if it is given, is the whole table. */
void tz_c2_restore_picked_rows(tz_c2_backward *g) {
    tz_c2_context *c = g->c;
    tz_value *indices = c->in[c->in_count - 1];
    tz_value *row = tz_c2_sizes(c, g->dy[0], 1, tz_c2_rank(g->dy[0]));
    g->x[0] = g->x[0] ? tz_c2_cast(c, tz_c2_binary(c, "Gather", g->x[0], indices), TAZZA_FLOAT32)
                      : zeros(g, tz_c2_join(c, TZ_IN(tz_c2_size(c, indices, 0), row)));
}

/* ---- Choices that the forward operator made ---- */

static tz_value *kept(tz_c2_context *c, tz_value *condition, tz_value *x) {
    return tz_c2_where(c, condition, x, tz_c2_scalar(c, x, 0));
}

tz_value *tz_c2_replay_dropout(tz_c2_backward *g) {
    tz_c2_context *c = g->c;
    if (!g->y[1]) return g->x[0];
    return kept(c, g->y[1], tz_c2_with(c, "Mul", g->x[0], 1 / (1 - tz_c2_float(c, "ratio", 0.5F))));
}

/* Places past the end of a short axis have the index -1. */
tz_value *tz_c2_replay_top_k(tz_c2_backward *g) {
    tz_c2_context *c = g->c;
    tz_value *picked = tz_emit(c->b, TZ_IN(g->x[0], g->y[1]), "GatherElements axis=%d",
                               (int)tz_c2_int(c, "axis", -1));
    return kept(c, tz_c2_with(c, "GreaterOrEqual", g->y[1], 0), picked);
}
