/* The gradient of an activation reads a tensor that the forward pass left in memory long ago. So an
 * epilogue has it prefetched, and for Relu and Clip does without the interpreter. */
#include <math.h>

#include "backends/cpu/training/training.h"
#include "passes/match.h"

static tz_value *outer_value(const tz_node *fused, const tz_value *inner) {
    const int input = tz_fused_input(fused, inner);
    return input < 0 ? NULL : fused->inputs[input];
}

/* Matches Where(y > bound, sum, 0), or the same with <, as the two nodes from `next` on. */
static bool match_gate(const tz_node *fused, size_t next, tz_epilogue *e) {
    const tz_graph *body = tz_attr_graph(fused, "body");
    if (next + 2 > body->nodes.count) return false;
    const tz_value *sum = body->nodes.items[next - 1]->outputs[0];
    const tz_node *test = body->nodes.items[next], *where = body->nodes.items[next + 1];
    float *side = test->op == &tz_op_greater ? &e->head.low : &e->head.high;
    double bound = 0, zero = 1;
    if ((test->op != &tz_op_greater && test->op != &tz_op_less) || where->op != &tz_op_where ||
        where->inputs[0] != test->outputs[0] || where->inputs[1] != sum || sum->uses > 1 ||
        test->outputs[0]->uses > 1 || test->inputs[0]->fact->dtype != TAZZA_FLOAT32 ||
        !tz_match_scalar(outer_value(fused, test->inputs[1]), &bound) ||
        !tz_match_scalar(outer_value(fused, where->inputs[2]), &zero) || zero != 0 ||
        signbit(zero) || isnan(bound) || !isnan(*side))
        return false;
    const int y = tz_fused_input(fused, test->inputs[0]);
    int *extra = &e->addend_inputs[e->head.addend_count];
    if (y < 0 || (e->gates && y != *extra)) return false;
    *extra = y;
    *side = (float)bound;
    return e->head.has_extra = e->gates = true;
}

size_t tz_extend_head(const tz_node *fused, size_t next, tz_epilogue *e) {
    const tz_node *anchor = tz_anchor(fused);
    const bool may_be_backward = tz_is_training_anchor(anchor) ||
                                 (anchor->op == &tz_cpu_matmul && !fused->inputs[1]->constant);
    if (!may_be_backward || e->head.clamps || e->head.addend_count == TZ_MAX_ADDENDS) return next;
    e->head.low = e->head.high = NAN;
    while (match_gate(fused, next, e)) next += 2;
    const tz_graph *body = tz_attr_graph(fused, "body");
    for (size_t n = next; n < body->nodes.count && !e->head.has_extra; n++) {
        const tz_node *node = body->nodes.items[n];
        for (int i = 0; i < node->input_count; i++) {
            const tz_value *x = outer_value(fused, node->inputs[i]);
            if (!x || x->fact->dtype != TAZZA_FLOAT32 || !tz_same_dims(x, anchor->outputs[0]))
                continue;
            e->addend_inputs[e->head.addend_count] = tz_fused_input(fused, node->inputs[i]);
            e->head.has_extra = true;
        }
    }
    return next;
}

void tz_gate_block(const tz_epilogue_plan *plan, const tz_step *step, int64_t row, int64_t column,
                   int64_t rows, int64_t columns) {
    const int extra = plan->head.addend_count;
    const int64_t pitch = plan->head.addend_steps[extra];
    const float *y = step->call.in[plan->epilogue->addend_inputs[extra]]->data;
    const bool is_flat = columns == pitch && columns == plan->pitch;
    tz_training_kernels_of(step)->gate(
        is_flat ? 1 : rows, is_flat ? rows * columns : columns, plan->head.low, plan->head.high,
        y + row * pitch + column, pitch,
        tz_epilogue_target(plan, step) + row * plan->pitch + column, plan->pitch);
}

bool tz_repeat_gate(tz_builder *b, tz_node *node, void *lowering) {
    (void)b;
    for (int side = 0; node->op == &tz_op_mul && side < 2; side++) {
        tz_value *x = node->inputs[!side];
        const tz_node *gate = node->inputs[side]->producer;
        if (!gate || (gate->op != &tz_op_sigmoid && gate->op != &tz_op_hard_sigmoid) ||
            gate->inputs[0] != x || node->inputs[side]->uses < 2 || x->uses < 3 ||
            (node->backend && node->backend != &tz_backend_cpu))
            continue;
        node->inputs[side] = tz_emit_like(lowering, gate->op, gate, TZ_IN(x), 1, NULL)->outputs[0];
    }
    return false;
}
