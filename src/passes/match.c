#include "passes/match.h"

tz_node *tz_made_by(const tz_value *value, const tz_op *op) {
    tz_node *node = value ? value->producer : NULL;
    return node && node->op == op && node->outputs[0] == value ? node : NULL;
}

tz_node *tz_solely_made_by(const tz_value *value, const tz_op *op) {
    return value && value->uses == 1 ? tz_made_by(value, op) : NULL;
}

tz_value *tz_other_input(const tz_node *node, const tz_value *known) {
    if (!node) return NULL;
    return node->inputs[0] == known   ? node->inputs[1]
           : node->inputs[1] == known ? node->inputs[0]
                                      : NULL;
}

const tz_data *tz_step_back(tz_value **value, const tz_op *op) {
    const tz_node *node = tz_solely_made_by(*value, op);
    if (!node || node->input_count != 2) return NULL;
    const int side = node->inputs[0]->constant && op->flags & TZ_OP_COMMUTATIVE ? 0 : 1;
    const tz_data *constant = tz_constant_of(node->inputs[side]);
    if (constant) *value = node->inputs[!side];
    return constant;
}

bool tz_uses_later_outputs(const tz_node *node) {
    for (int i = 1; i < node->output_count; i++)
        if (node->outputs[i] && node->outputs[i]->uses) return true;
    return false;
}

int tz_rank_of(const tz_value *value) {
    return value && value->fact->kind == TZ_FACT_TENSOR ? value->fact->rank : TZ_UNKNOWN;
}

bool tz_same_dims(const tz_value *a, const tz_value *b) {
    int rank = tz_rank_of(a);
    bool same = rank != TZ_UNKNOWN && rank == tz_rank_of(b);
    for (int axis = 0; same && axis < rank; axis++)
        same = tz_dim_equal(a->fact->dims[axis], b->fact->dims[axis]);
    return same;
}

const tz_data *tz_constant_of(const tz_value *value) {
    const tz_data *data = value ? value->constant : NULL;
    return data && data->kind == TAZZA_TENSOR ? data : NULL;
}

bool tz_match_scalar(const tz_value *value, double *out) {
    const tz_data *data = tz_constant_of(value);
    if (!data || data->count != 1 || !tz_is_float(data->dtype)) return false;
    *out = tz_get_f64(data, 0);
    return true;
}

bool tz_is_scalar(const tz_value *value, double expected) {
    const tz_data *data = tz_constant_of(value);
    return data && data->count == 1 &&
           (tz_is_float(data->dtype) || tz_is_integer(data->dtype) || data->dtype == TAZZA_BOOL) &&
           tz_get_f64(data, 0) == expected;
}

tz_value *tz_match_scaled(const tz_value *value, double *factor) {
    const tz_node *product = tz_made_by(value, &tz_op_mul);
    const tz_node *node = product ? product : tz_made_by(value, &tz_op_div);
    if (!node || tz_rank_of(value) == TZ_UNKNOWN) return NULL;
    for (int side = 0; side < (product ? 2 : 1); side++) {
        double scalar;
        tz_value *x = node->inputs[side];
        if (!tz_match_scalar(node->inputs[!side], &scalar) || tz_rank_of(x) != tz_rank_of(value))
            continue;
        *factor = product ? *factor * scalar : *factor / scalar;
        return x;
    }
    return NULL;
}

bool tz_match_perm(const tz_node *transpose, int64_t *perm) {
    int rank = transpose ? tz_rank_of(transpose->inputs[0]) : TZ_UNKNOWN;
    if (rank == TZ_UNKNOWN) return false;
    int64_t count;
    const int64_t *given = tz_attr_ints(transpose, "perm", &count);
    if (count && count != rank) return false;
    for (int axis = 0; axis < rank; axis++) {
        perm[axis] = !count ? rank - 1 - axis : given[axis] < 0 ? given[axis] + rank : given[axis];
        if (perm[axis] < 0 || perm[axis] >= rank) return false;
    }
    return true;
}

const tz_value *tz_match_product(const tz_node *node, bool *transposed) {
    const bool is_gemm = node->op == &tz_op_gemm;
    if (node->op != &tz_op_conv && node->op != &tz_op_matmul && !is_gemm) return NULL;
    if (is_gemm && (tz_attr_int(node, "transA") || tz_attr_float(node, "alpha") != 1 ||
                    tz_attr_float(node, "beta") != 1 || tz_rank_of(node->inputs[0]) != 2))
        return NULL;
    const tz_node *transpose = tz_made_by(node->inputs[1], &tz_op_transpose);
    int64_t perm[TZ_MAX_RANK];
    *transposed = tz_attr_int(node, "transB") != 0;
    if (tz_rank_of(node->inputs[1]) != 2 || !tz_match_perm(transpose, perm)) return node->inputs[1];
    *transposed ^= !tz_is_identity_perm(tz_rank_of(transpose->inputs[0]), perm);
    return transpose->inputs[0];
}

void tz_prepend_perm(int rank, const int64_t *first, int64_t *perm) {
    for (int axis = 0; axis < rank; axis++) perm[axis] = first[perm[axis]];
}

bool tz_is_identity_perm(int rank, const int64_t *perm) {
    for (int axis = 0; axis < rank; axis++)
        if (perm[axis] != axis) return false;
    return true;
}

void tz_set_ints(tz_arena *arena, tz_node *node, const char *name, const int64_t *values,
                 int64_t count) {
    const int64_t *copy = tz_arena_copy(arena, values, (size_t)count, sizeof *values);
    tz_attr_set(arena, node, (tz_attr){name, TZ_ATTR_INTS, count, {.ints = copy}});
}

void tz_set_input(tz_arena *arena, tz_node *node, int input, tz_value *value) {
    if (input >= node->input_count) {
        tz_value **inputs = TZ_NEW(arena, tz_value *, input + 1);
        for (int i = 0; i < node->input_count; i++) inputs[i] = node->inputs[i];
        node->inputs = inputs;
        node->input_count = input + 1;
    }
    node->inputs[input] = value;
    value->uses++;
}

bool tz_absorb(tz_node *producer, const tz_node *node) {
    tz_value *result = producer->outputs[0];
    result->name = node->outputs[0]->name;
    result->fact = node->outputs[0]->fact;
    return tz_become(node, result);
}

bool tz_become(const tz_node *node, tz_value *value) {
    tz_replace(node->outputs[0], value);
    return true;
}
