/* Nodes that change nothing. */
#include "passes/rules.h"

static bool all_elements(const tz_value *value, int64_t least, int64_t most) {
    const tz_data *data = tz_constant_of(value);
    for (int64_t i = 0; data && i < data->count; i++)
        if (tz_get_i64(data, i) < least || tz_get_i64(data, i) > most) return false;
    return data != NULL;
}

static bool is_idle_cast(const tz_node *node) {
    tazza_dtype dtype = node->inputs[0]->fact->dtype;
    bool may_saturate = tz_is_float(dtype) && tz_dtype(dtype)->bits <= 8;
    return dtype && dtype == node->outputs[0]->fact->dtype && !may_saturate;
}

/* Inference takes sizes that only a run knows to be valid, so the run must still check them. */
static bool are_sizes_known(const tz_fact *shape) {
    const int64_t count = tz_fact_count(shape);
    for (int64_t i = 0; i < count; i++)
        if (tz_dim_depends_on_data(tz_fact_element(shape, i))) return false;
    return count != TZ_UNKNOWN;
}

/* Whether the first output is certainly the first input. */
static bool is_idle(const tz_node *node) {
    const tz_op *op = node->op;
    if (op == &tz_op_identity) return true;
    if (op == &tz_op_concat) return node->input_count == 1;
    if (op == &tz_op_cast) return is_idle_cast(node);
    if (op == &tz_op_pad) return all_elements(node->inputs[1], 0, 0);
    if (op == &tz_op_expand && !are_sizes_known(node->inputs[1]->fact)) return false;
    bool forwards =
        op == &tz_op_slice && (!tz_input(node, 4) || all_elements(node->inputs[4], 1, INT64_MAX));
    if (!forwards && !(op->flags & TZ_OP_VIEW) && op != &tz_op_expand && op != &tz_op_tile)
        return false;
    return tz_same_dims(node->inputs[0], node->outputs[0]) &&
           node->inputs[0]->fact->dtype == node->outputs[0]->fact->dtype;
}

/* A Where that always chooses the same side, which nothing else enlarges. */
static bool drop_choice(const tz_node *node) {
    for (int truth = 0; truth < 2; truth++) {
        tz_value *chosen = node->inputs[truth ? 1 : 2];
        if (all_elements(node->inputs[0], truth, truth) && tz_same_dims(chosen, node->outputs[0]))
            return tz_become(node, chosen);
    }
    return false;
}

/* Two in a row become one, which may be none. */
static bool drop_transpose(tz_builder *b, tz_node *node) {
    int64_t perm[TZ_MAX_RANK], first[TZ_MAX_RANK];
    if (!tz_match_perm(node, perm)) return false;
    int rank = tz_rank_of(node->inputs[0]);
    const tz_node *before = tz_made_by(node->inputs[0], &tz_op_transpose);
    if (tz_match_perm(before, first)) {
        tz_prepend_perm(rank, first, perm);
        node->inputs[0] = before->inputs[0];
        tz_set_ints(b->arena, node, "perm", perm, rank);
    }
    return tz_is_identity_perm(rank, perm) && tz_become(node, node->inputs[0]);
}

bool tz_drop_identity(tz_builder *b, tz_node *node, void *argument) {
    (void)argument;
    if (node->op == &tz_op_transpose) return drop_transpose(b, node);
    if (node->op == &tz_op_where) return drop_choice(node);
    if (is_idle(node)) return tz_become(node, node->inputs[0]);
    double factor = 1;
    tz_value *scaled = tz_match_scaled(tz_output(node, 0), &factor);
    return scaled && factor == 1 && tz_become(node, scaled);
}
