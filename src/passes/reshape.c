/* Reshapes that need no shape to be computed. */
#include "passes/rules.h"

/* Gives the node a constant target that means the same for every size, 0 included. */
static void spell_target(tz_builder *b, tz_node *node) {
    const tz_fact *x = node->inputs[0]->fact, *target = node->inputs[1]->fact;
    int64_t rank = tz_fact_count(target), spelt[TZ_MAX_RANK];
    if (node->inputs[1]->constant || rank == TZ_UNKNOWN || rank > TZ_MAX_RANK) return;
    bool allow_zero = tz_attr_int(node, "allowzero"), guessed = false, copies = false;
    int open = 0;
    for (int axis = 0; axis < rank; axis++) {
        tz_dim size = tz_fact_element(target, axis);
        if (tz_dim_is(size, 0) && allow_zero) return;
        if (tz_dim_is_const(size)) {
            spelt[axis] = size.value;
        } else if (axis < tz_rank_of(node->inputs[0]) && tz_dim_equal(size, x->dims[axis])) {
            spelt[axis] = 0;
        } else {
            spelt[axis] = -1;
            guessed = true;
        }
        copies |= spelt[axis] == 0;
        open += spelt[axis] == -1;
    }
    /* Next to a copied size that turns out to be 0, a -1 could stand for anything. */
    if (open > 1 || (guessed && copies)) return;
    node->inputs[1] = tz_emit_ints(b, spelt, rank);
    tz_attr_set(b->arena, node, (tz_attr){.name = "allowzero", .type = TZ_ATTR_INT});
}

/* Whether a Reshape gives `size` on an axis, or at least asks for it. */
static bool asks_for(const tz_node *reshape, int axis, tz_dim size) {
    return tz_dim_equal(reshape->outputs[0]->fact->dims[axis], size) ||
           tz_dim_equal(tz_fact_element(reshape->inputs[1]->fact, axis), size);
}

/* PyTorch transposes a stack of matrices by flattening its leading axes and restoring them.
 *
 * A 0 in a target copies an axis. For the first axis that gives 0 again, and for the last too, or
 * an error; so only the axes between need care. */
static bool unwrap_transpose(tz_builder *b, const tz_node *node) {
    const tz_node *transpose = tz_made_by(node->inputs[0], &tz_op_transpose);
    int64_t perm[TZ_MAX_RANK];
    if (tz_rank_of(node->inputs[0]) != 3 || !tz_match_perm(transpose, perm) || perm[0] != 0 ||
        perm[1] != 2)
        return false;
    const tz_node *flatten = tz_made_by(transpose->inputs[0], &tz_op_reshape);
    int rank = tz_rank_of(node->outputs[0]);
    if (!flatten || rank < 3 || tz_rank_of(flatten->inputs[0]) != rank) return false;
    const tz_fact *x = flatten->inputs[0]->fact;
    if (!asks_for(flatten, 1, x->dims[rank - 2]) || !asks_for(flatten, 2, x->dims[rank - 1]))
        return false;
    for (int axis = 0; axis < rank; axis++) {
        perm[axis] = axis < rank - 2 ? axis : 2 * rank - 3 - axis;
        const tz_dim size = x->dims[perm[axis]];
        if (!asks_for(node, axis, size)) return false;
        if (axis && axis < rank - 1 && !tz_dim_at_most(b->arena, tz_dim_of(1), size) &&
            !tz_dim_equal(node->outputs[0]->fact->dims[axis], size))
            return false;
    }
    tz_node *direct = tz_node_create(b->arena, b->graph, &tz_op_transpose, flatten->inputs, 1, 1);
    tz_set_ints(b->arena, direct, "perm", perm, rank);
    tz_emit_node(b, direct);
    return tz_become(node, direct->outputs[0]);
}

bool tz_simplify_reshape(tz_builder *b, tz_node *node, void *argument) {
    (void)argument;
    if (node->op != &tz_op_reshape) return false;
    if (unwrap_transpose(b, node)) return true;
    spell_target(b, node);
    return false;
}
