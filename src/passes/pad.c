/* Zeros padded before a convolution become its own padding. Pools differ: their padding never wins
 * a maximum, and may not count in an average. */
#include <math.h>

#include "passes/rules.h"

/* What a Pad with `zero` adds before each axis, and then after each. */
static bool read_pads(const tz_node *pad, double zero, int rank, int64_t *pads) {
    const tz_data *sizes = tz_constant_of(pad->inputs[1]), *axes = tz_constant_of(tz_input(pad, 3));
    if (!sizes || (tz_input(pad, 3) && !axes) || !tz_attr_is(pad, "mode", "constant") ||
        (tz_input(pad, 2) ? !tz_is_scalar(pad->inputs[2], zero) : zero != 0))
        return false;
    int64_t count = axes ? axes->count : rank;
    if (sizes->count != 2 * count) return false;
    unsigned seen = 0;
    for (int64_t i = 0; i < count; i++) {
        int64_t axis = axes ? tz_get_i64(axes, i) : i;
        if (axis < 0) axis += rank;
        if (axis < 0 || axis >= rank || seen >> axis & 1) return false;
        seen |= 1U << axis;
        pads[axis] = tz_get_i64(sizes, i);
        pads[rank + axis] = tz_get_i64(sizes, count + i);
    }
    return true;
}

/* What the convolution pads with; NaN if that is not known. */
static double zero_of(const tz_node *conv) {
    const tz_value *zero = conv->op == &tz_op_conv_integer ? tz_input(conv, 2) : NULL;
    if (!zero) return 0;
    return zero->constant && zero->constant->count == 1 ? tz_get_f64(zero->constant, 0) : NAN;
}

bool tz_absorb_pad(tz_builder *b, tz_node *node, void *argument) {
    (void)argument;
    if (node->op != &tz_op_conv && node->op != &tz_op_conv_integer) return false;
    /* A model whose channels are last pads before it transposes. */
    const tz_node *transpose = tz_made_by(node->inputs[0], &tz_op_transpose);
    const tz_node *pad = tz_made_by((transpose ? transpose : node)->inputs[0], &tz_op_pad);
    int64_t perm[TZ_MAX_RANK];
    if (transpose && !tz_match_perm(transpose, perm)) return false;
    int rank = tz_rank_of(node->inputs[0]), spatial = rank - 2;
    int64_t added[2 * TZ_MAX_RANK] = {0}, total[2 * TZ_MAX_RANK], count;
    const int64_t *own = tz_attr_ints(node, "pads", &count);
    bool explicit =
        tz_attr_is(node, "auto_pad", "NOTSET") || (tz_attr_is(node, "auto_pad", "VALID") && !count);
    if (!pad || spatial < 1 || !explicit || (count && count != 2 * (int64_t)spatial) ||
        !read_pads(pad, zero_of(node), rank, added))
        return false;
    for (int i = 0, to = 0; i < 2 * rank; i++) {
        const int64_t more = added[transpose ? i / rank * rank + perm[i % rank] : i];
        if (more < 0 || more > INT16_MAX || (i % rank < 2 && more)) return false;
        if (i % rank < 2) continue;
        if (__builtin_add_overflow(more, count ? own[to] : 0, &total[to])) return false;
        to++;
    }
    node->inputs[0] = pad->inputs[0];
    if (transpose) {
        tz_node *earlier = tz_node_create(b->arena, b->graph, transpose->op, pad->inputs, 1, 1);
        tz_set_ints(b->arena, earlier, "perm", perm, rank);
        tz_emit_node(b, earlier);
        node->inputs[0] = earlier->outputs[0];
    }
    tz_set_ints(b->arena, node, "pads", total, 2 * (int64_t)spatial);
    tz_attr_set(b->arena, node, (tz_attr){"auto_pad", TZ_ATTR_STRING, 0, {.s = {"NOTSET", 6}}});
    return false;
}
