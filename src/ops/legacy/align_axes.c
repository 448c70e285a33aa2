/* Before opset 7, and in Caffe2, an operand is broadcast from a stated axis, not from the last. */
#include "ops/derivatives.h"
#include "ops/support.h"

/* How many axes of size 1 follow, when a rank is only known in a run. */
static tz_value *count_missing(tz_builder *b, tz_value *shape, tz_value *like, long long axis) {
    tz_value *span = tz_emit(b, TZ_IN(tz_emit(b, TZ_IN(like), "Shape start=%lld", axis)), "Shape");
    tz_value *missing = tz_emit(b, TZ_IN(span, tz_emit(b, TZ_IN(shape), "Shape")), "Sub");
    return tz_emit(b, TZ_IN(missing, TZ_INTS(b, 0)), "Max");
}

static bool has_rank(const tz_fact *fact) {
    return fact->kind == TZ_FACT_TENSOR && fact->rank != TZ_UNKNOWN;
}

static void align_axes_expand(tz_builder *b, const tz_node *node) {
    tz_value *x = node->inputs[0], *like = node->inputs[1];
    long long axis = tz_attr_int(node, "axis");
    if (has_rank(x->fact) && has_rank(like->fact)) {
        int rank = like->fact->rank, count = 0;
        if (axis < -rank || axis > rank) {
            tz_builder_fail(b, TAZZA_BAD_SHAPE, "axis %lld is out of range for %s", axis,
                            tz_show(like->fact).text);
            return;
        }
        int64_t axes[TZ_MAX_RANK];
        for (int i = x->fact->rank; i < rank - tz_axis(axis, rank); i++) axes[count++] = i;
        if (count) x = tz_emit(b, TZ_IN(x, tz_emit_ints(b, axes, count)), "Unsqueeze");
    } else {
        tz_value *shape = tz_emit(b, TZ_IN(x), "Shape");
        tz_value *ones =
            tz_emit(b, TZ_IN(TZ_INTS(b, 1), count_missing(b, shape, like, axis)), "Expand");
        shape = tz_emit(b, TZ_IN(shape, ones), "Concat axis=0");
        x = tz_emit(b, TZ_IN(x, shape), "Reshape allowzero=1");
    }
    tz_replace(node->outputs[0], x);
}

const tz_op tz_op_align_axes = {
    .name = "tazza.AlignAxes",
    .schema = "(X: T, like: any) -> (Y: T); T: any",
    .attributes = "axis: int",
    .doc = "Adds axes of size 1 to the end of X, so that when it is broadcast against `like`, its "
           "first axis meets axis `axis`.",
    .flags = TZ_OP_ANY_RANK,
    .expand = align_axes_expand,
    .gradient = TZ_GRADIENT(tz_gradient_of_expansion),
};
