/* The lengths of vectors, as fused reductions. They are summed in float64, where no square of a
 * float32 overflows or vanishes. */
#include "backends/cpu/layout.h"
#include "ops/math/elementwise.h"

bool tz_has_lengths(const tz_node *node) {
    const tz_fact *x = node->inputs[0]->fact;
    return x->kind == TZ_FACT_TENSOR && x->dtype == TAZZA_FLOAT32 && x->rank > 0 &&
           (node->op == &tz_op_lp_normalization ||
            tz_reduced_axes(node, tz_input(node, 1), x->rank));
}

/* Emits one node, before the Transposes that feed it if it can. */
static tz_value *sunk(tz_lowering *l, tz_value *y) {
    if (y->producer) tz_sink_transposes(l, y->producer);
    return tz_value_resolve(y);
}

tz_value *tz_lower_lengths(tz_lowering *l, const tz_node *node) {
    tz_builder *b = l->b;
    const bool divides = node->op == &tz_op_lp_normalization;
    const bool squares = divides ? tz_attr_int(node, "p") == 2 : node->op != &tz_op_reduce_l1;
    tz_value *x = node->inputs[0], *y = sunk(l, tz_emit_as(b, x, TAZZA_FLOAT64));
    y = sunk(l, squares ? tz_emit(b, TZ_IN(y, y), "Mul") : tz_emit(b, TZ_IN(y), "Abs"));
    tz_value *axes = divides ? TZ_INTS(b, tz_attr_int(node, "axis")) : tz_input(node, 1);
    y = sunk(l, tz_emit(b, TZ_IN(y, axes), "ReduceSum keepdims=%d",
                        divides || tz_attr_int(node, "keepdims")));
    if (squares && node->op != &tz_op_reduce_sum_square) y = sunk(l, tz_emit(b, TZ_IN(y), "Sqrt"));
    if (!divides) return sunk(l, tz_emit_as(b, y, TAZZA_FLOAT32));
    tz_value *zero = tz_emit_scalar(b, TAZZA_FLOAT64, 0),
             *one = tz_emit_scalar(b, TAZZA_FLOAT64, 1);
    y = tz_emit(b, TZ_IN(tz_emit(b, TZ_IN(y, zero), "Equal"), one, y), "Where");
    y = tz_emit(b, TZ_IN(tz_emit_as(b, x, TAZZA_FLOAT64), tz_emit(b, TZ_IN(one, y), "Div")), "Mul");
    return tz_emit_as(b, y, TAZZA_FLOAT32);
}
