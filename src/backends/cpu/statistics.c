/* Normalisations over space or over neighbouring channels, written out for the fuser, in whichever
 * layout their input has. */
#include "backends/cpu/layout.h"

enum { MOST_NEIGHBOURS = 15 };

bool tz_has_statistics(const tz_node *node) {
    const tz_fact *x = node->inputs[0]->fact;
    if (x->dtype != TAZZA_FLOAT32 || x->rank < 3) return false;
    if (node->op == &tz_op_lrn) return tz_attr_int(node, "size") <= MOST_NEIGHBOURS;
    const int64_t channels = tz_fact_count(node->inputs[1]->fact);
    return channels > 0 && channels % tz_max(tz_attr_int(node, "num_groups"), 1) == 0;
}

typedef struct image {
    tz_builder *b;
    tz_value *x;
    int rank, channel_axis;
} image;

static tz_value *apply(const image *m, const char *op, tz_value *a, tz_value *b) {
    return tz_emit(m->b, TZ_IN(a, b), "%s", op);
}

static tz_value *number(const image *m, double value) {
    return tz_emit_scalar(m->b, TAZZA_FLOAT32, value);
}

/* A value for each channel, of one image or of each, shaped to broadcast over the images. */
static tz_value *along_channels(const image *m, tz_value *values, int64_t channels) {
    int64_t dims[TZ_MAX_RANK] = {-1};
    for (int axis = 1; axis < m->rank; axis++) dims[axis] = axis == m->channel_axis ? channels : 1;
    return apply(m, "Reshape", values, tz_emit_ints(m->b, dims, m->rank));
}

/* For each channel, the mean of its group. */
static tz_value *group_means(const image *m, tz_value *values, int64_t channels, int64_t groups) {
    int64_t axes[TZ_MAX_RANK], count = 0;
    for (int axis = 1; axis < m->rank; axis++)
        if (axis != m->channel_axis) axes[count++] = axis;
    tz_value *means = apply(m, "ReduceMean", values, tz_emit_ints(m->b, axes, count));
    if (groups == channels) return means;
    means = apply(m, "Reshape", means, TZ_INTS(m->b, -1, channels / groups));
    means = apply(m, "ReduceMean", means, TZ_INTS(m->b, 1));
    return along_channels(m, apply(m, "Expand", means, TZ_INTS(m->b, 1, channels / groups)),
                          channels);
}

static tz_value *normalize_groups(const image *m, const tz_node *node) {
    const int64_t channels = tz_fact_count(node->inputs[1]->fact);
    const int64_t groups =
        node->op == &tz_op_group_normalization ? tz_attr_int(node, "num_groups") : channels;
    tz_value *mean = group_means(m, m->x, channels, groups), *centred = apply(m, "Sub", m->x, mean);
    tz_value *variance = group_means(m, apply(m, "Mul", centred, centred), channels, groups);
    variance = apply(m, "Add", variance, number(m, tz_attr_float(node, "epsilon")));
    tz_value *factor = apply(m, "Div", along_channels(m, node->inputs[1], channels),
                             tz_emit(m->b, TZ_IN(variance), "Sqrt"));
    /* Subtracting again is quicker than keeping the differences. */
    return apply(m, "Add", apply(m, "Mul", apply(m, "Sub", m->x, mean), factor),
                 along_channels(m, node->inputs[2], channels));
}

static tz_value *normalize_locally(const image *m, const tz_node *node) {
    tz_builder *b = m->b;
    const int64_t size = tz_attr_int(node, "size");
    tz_value *axis = TZ_INTS(b, m->channel_axis), *sum = NULL;
    tz_value *squares = tz_emit(
        b, TZ_IN(apply(m, "Mul", m->x, m->x), TZ_INTS(b, (size - 1) / 2, size / 2), NULL, axis),
        "Pad");
    for (int64_t i = 0; i < size; i++) {
        tz_value *part = tz_emit(b,
                                 TZ_IN(squares, TZ_INTS(b, i),
                                       TZ_INTS(b, i + 1 < size ? i + 1 - size : INT64_MAX), axis),
                                 "Slice");
        sum = sum ? apply(m, "Add", sum, part) : part;
    }
    sum = apply(m, "Mul", sum, number(m, tz_attr_float(node, "alpha") / (double)size));
    sum = apply(m, "Add", sum, number(m, tz_attr_float(node, "bias")));
    const double beta = tz_attr_float(node, "beta");
    if (beta != 0.75) return apply(m, "Div", m->x, apply(m, "Pow", sum, number(m, beta)));
    tz_value *root = tz_emit(b, TZ_IN(sum), "Sqrt");
    return apply(m, "Div", m->x, apply(m, "Mul", root, tz_emit(b, TZ_IN(root), "Sqrt")));
}

tz_value *tz_lower_statistics(tz_lowering *l, const tz_node *node) {
    const int rank = node->inputs[0]->fact->rank;
    const int axis = tz_was_channels_last(node->inputs[0], rank) ? rank - 1 : 1;
    const image m = {l->b,
                     axis == 1 ? node->inputs[0]
                               : tz_permute(l, node->inputs[0], tz_order_moving(rank, 1, axis)),
                     rank, axis};
    tz_value *y = node->op == &tz_op_lrn ? normalize_locally(&m, node) : normalize_groups(&m, node);
    return tz_permute(l, y, tz_order_moving(rank, axis, 1));
}
