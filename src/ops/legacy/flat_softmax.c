/* Before opset 13, Softmax and its relatives worked on all the axes from `axis` on, as one. */
#include "ops/derivatives.h"
#include "ops/support.h"

static tazza_status flat_infer(tz_infer *cx) {
    int axis = 0;
    TZ_TRY(tz_infer_axis(cx, tz_attr_int(cx->node, "axis"), cx->in[0]->rank, &axis));
    return tz_infer_same(cx);
}

/* True if no later axis has more than one element. */
static bool is_last(const tz_fact *x, int64_t axis) {
    if (x->kind != TZ_FACT_TENSOR || axis >= x->rank || axis < -x->rank) return false;
    for (int i = tz_axis(axis, x->rank) + 1; i < x->rank; i++)
        if (!tz_dim_is(x->dims[i], 1)) return false;
    return true;
}

static void flat_expand(tz_builder *b, const tz_node *node) {
    const char *plain = node->op->name + sizeof "tazza.Flat" - 1;
    long long axis = tz_attr_int(node, "axis");
    tz_value *x = node->inputs[0], *y = NULL;
    if (x->fact->rank != TZ_UNKNOWN && is_last(x->fact, axis)) {
        y = tz_emit(b, TZ_IN(x), "%s axis=%lld", plain, axis);
    } else {
        y = tz_emit(b, TZ_IN(tz_emit(b, TZ_IN(x), "Flatten axis=%lld", axis)), "%s", plain);
        y = tz_emit(b, TZ_IN(y, tz_emit(b, TZ_IN(x), "Shape")), "Reshape allowzero=1");
    }
    tz_replace(node->outputs[0], y);
}

#define FLAT_OP(plain, its_gradient)                                                        \
    {                                                                                       \
        .name = "tazza.Flat" plain, .schema = "(input: T) -> (output: T); T: float",        \
        .attributes = "axis: int = 1",                                                      \
        .doc = plain " as it was before opset 13: over all the axes from `axis` on, taken " \
                     "as one.",                                                             \
        .infer = flat_infer, .expand = flat_expand, .gradient = TZ_GRADIENT(its_gradient),  \
    }

const tz_op tz_op_flat_softmax = FLAT_OP("Softmax", tz_gradient_of_expansion);
const tz_op tz_op_flat_log_softmax = FLAT_OP("LogSoftmax", tz_gradient_of_expansion);
const tz_op tz_op_flat_hardmax = FLAT_OP("Hardmax", tz_zero_gradient);
