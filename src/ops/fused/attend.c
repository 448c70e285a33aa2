/* Attention as one operator, so that a back end need never hold all of its scores. */
#include "ops/support.h"

#include <math.h>

#include "ops/derivatives.h"
#include "ops/nn/expect.h"

enum { Q, K, V, BIAS, KEEP, DY };

static const char *const perm_names[] = {"q_perm", "k_perm", "v_perm"};

/* False unless the attribute is absent, which is the identity, or a permutation of `rank` axes. */
static bool read_perm(const tz_node *node, const char *name, int rank, int *perm) {
    int64_t count;
    const int64_t *given = tz_attr_ints(node, name, &count);
    if (count && count != rank) return false;
    unsigned seen = 0;
    for (int axis = 0; axis < rank; axis++) {
        int64_t from = count ? given[axis] : axis;
        if (from < 0 || from >= rank || seen >> from & 1) return false;
        seen |= 1U << from;
        perm[axis] = (int)from;
    }
    return true;
}

static tazza_status permute(tz_infer *cx, const char *name, int rank, const tz_dim *dims,
                            tz_dim *permuted) {
    int perm[4];
    if (!read_perm(cx->node, name, rank, perm))
        return tz_infer_fail(cx, TAZZA_BAD_MODEL, "%s is not a permutation of %d axes", name, rank);
    for (int axis = 0; axis < rank; axis++) permuted[axis] = dims[perm[axis]];
    return TAZZA_OK;
}

static tazza_status refuse_product(tz_infer *cx, int rank, const tz_dim *a, const tz_dim *b) {
    tazza_dtype dtype = cx->in[Q]->dtype;
    return tz_infer_fail(cx, TAZZA_BAD_SHAPE, "cannot multiply %s by %s",
                         tz_show(tz_fact_tensor(cx->arena, dtype, rank, a)).text,
                         tz_show(tz_fact_tensor(cx->arena, dtype, rank, b)).text);
}

/* Makes `a` the shape of a @ b. */
static tazza_status multiply(tz_infer *cx, int rank, tz_dim *a, const tz_dim *b) {
    tz_dim product[TZ_MAX_RANK], inner = a[rank - 1];
    int leading = rank - 2;
    for (int axis = 0; axis < rank; axis++) product[axis] = a[axis];
    if (!tz_unify(cx, &inner, b[rank - 2]) || !tz_broadcast(cx, &leading, product, rank - 2, b))
        return refuse_product(cx, rank, a, b);
    product[rank - 1] = b[rank - 1];
    for (int axis = 0; axis < rank; axis++) a[axis] = product[axis];
    return TAZZA_OK;
}

static tazza_status attend_infer(tz_infer *cx) {
    TZ_TRY(tz_infer_rank(cx, Q, 3, 4));
    int rank = cx->in[Q]->rank;
    tz_dim dims[3][TZ_MAX_RANK], y[4];
    for (int i = Q; i <= V; i++) {
        TZ_TRY(tz_infer_rank(cx, i, rank, rank));
        TZ_TRY(permute(cx, perm_names[i], rank, cx->in[i]->dims, dims[i]));
    }
    tz_dim *scores = dims[Q];
    TZ_TRY(multiply(cx, rank, scores, dims[K]));
    for (int i = KEEP; i >= BIAS; i--) {
        if (!cx->in[i]) continue;
        TZ_TRY(tz_infer_rank(cx, i, 0, rank));
        const tz_fact *before = tz_fact_tensor(cx->arena, cx->in[Q]->dtype, rank, scores);
        if (!tz_broadcast(cx, &rank, scores, cx->in[i]->rank, cx->in[i]->dims))
            return tz_infer_fail(cx, TAZZA_BAD_SHAPE, "cannot broadcast the scores %s with %s",
                                 tz_show(before).text, tz_show(cx->in[i]).text);
    }
    TZ_TRY(multiply(cx, rank, scores, dims[V]));
    TZ_TRY(permute(cx, "y_perm", rank, scores, y));
    return tz_infer_tensor(cx, 0, cx->in[Q]->dtype, rank, y);
}

/* A tensor as [batch, heads, rows, columns], with a stride of 0 along each axis of size 1. */
typedef struct view {
    double *values;
    int64_t dims[4], strides[4];
} view;

static view view_of(const tz_call *call, const tz_data *tensor, const char *perm_name,
                    bool inverse) {
    view v = {.dims = {1, 1, 1, 1}};
    if (!tensor) return v;
    int rank = tensor->rank, perm[4] = {0, 1, 2, 3};
    int64_t strides[4];
    if (perm_name) read_perm(call->node, perm_name, rank, perm);
    tz_broadcast_strides(tensor, rank, 1, strides);
    for (int axis = 0; axis < rank; axis++) {
        int to = 4 - rank + (inverse ? perm[axis] : axis), from = inverse ? axis : perm[axis];
        v.dims[to] = tensor->dims[from];
        v.strides[to] = strides[from];
    }
    v.values = inverse ? TZ_NEW(call->scratch, double, tensor->count)
                       : tz_widen_f64(call->scratch, tensor);
    return v;
}

static double *row_at(const view *v, const int64_t *index, int axes) {
    return v->values ? v->values + tz_offset(axes, index, v->strides) : NULL;
}

/* A mask of -1e9 swallows a float32 score whole, and two of the lowest float make an infinity.
 * Models rely on both, so each step rounds as the separate operators would. */
static double rounded(tazza_dtype dtype, double x) {
    double element;
    tz_store_f64(dtype, &element, 0, x);
    return tz_load_f64(dtype, &element, 0);
}

static void softmax(double *row, int64_t count, bool nan_to_zero) {
    double most = -INFINITY, sum = 0;
    for (int64_t i = 0; i < count; i++) most = fmax(most, row[i]);
    for (int64_t i = 0; i < count; i++) sum += row[i] = exp(row[i] - most);
    for (int64_t i = 0; i < count; i++) row[i] = nan_to_zero && isnan(sum) ? 0 : row[i] / sum;
}

typedef struct attention {
    view in[DY];
    tazza_dtype dtype;
    double scale, fill;
    bool nan_to_zero;
    int64_t depth, keys;
    double *weights; /* of one query */
} attention;

static attention attention_of(const tz_call *call) {
    attention a = {.dtype = call->in[Q]->dtype,
                   .scale = tz_attr_float(call->node, "scale"),
                   .nan_to_zero = tz_attr_int(call->node, "nan_to_zero")};
    for (int i = Q; i <= KEEP; i++)
        a.in[i] = view_of(call, call->in[i], i <= V ? perm_names[i] : NULL, false);
    a.fill = rounded(a.dtype, tz_attr_float(call->node, "fill"));
    a.depth = a.in[Q].dims[3], a.keys = a.in[V].dims[2];
    a.weights = TZ_NEW(call->scratch, double, a.keys);
    return a;
}

static void weigh(const attention *a, const int64_t *index) {
    const view *in = a->in;
    const double *q = row_at(&in[Q], index, 3), *k = row_at(&in[K], index, 2);
    const double *bias = row_at(&in[BIAS], index, 3), *keep = row_at(&in[KEEP], index, 3);
    for (int64_t key = 0; key < a->keys; key++) {
        double score = 0;
        for (int64_t d = 0; d < a->depth; d++)
            score += q[d * in[Q].strides[3]] * k[d * in[K].strides[2] + key * in[K].strides[3]];
        score = !keep || keep[key * in[KEEP].strides[3]] ? rounded(a->dtype, score * a->scale)
                                                         : a->fill;
        a->weights[key] = bias ? rounded(a->dtype, score + bias[key * in[BIAS].strides[3]]) : score;
    }
    softmax(a->weights, a->keys, a->nan_to_zero);
}

static tazza_status attend_reference(const tz_call *call) {
    const attention a = attention_of(call);
    const view y = view_of(call, call->out[0], "y_perm", true), *values = &a.in[V];
    int64_t index[3] = {0};
    do {
        weigh(&a, index);
        const double *v = row_at(values, index, 2);
        double *out = row_at(&y, index, 3);
        for (int64_t key = 0; key < a.keys; key++)
            for (int64_t d = 0; d < y.dims[3]; d++)
                out[d * y.strides[3]] +=
                    a.weights[key] * v[key * values->strides[2] + d * values->strides[3]];
    } while (tz_next_index(3, y.dims, index));
    tz_narrow_f64(call->out[0], y.values);
    return TAZZA_OK;
}

static tz_dim permuted_dim(const tz_node *node, int input, int from_end) {
    const tz_fact *fact = node->inputs[input]->fact;
    int perm[4] = {0};
    read_perm(node, perm_names[input], fact->rank, perm);
    return fact->dims[perm[fact->rank - from_end]];
}

static tz_dim attend_multiply_adds(tz_arena *arena, const tz_node *node) {
    const tz_fact *y = node->outputs[0]->fact;
    int perm[4] = {0};
    read_perm(node, "y_perm", y->rank, perm);
    tz_dim scores = permuted_dim(node, V, 2);
    for (int axis = 0; axis < y->rank; axis++)
        if (perm[axis] != y->rank - 1) scores = tz_dim_mul(arena, scores, y->dims[axis]);
    tz_dim depths = tz_dim_add(arena, permuted_dim(node, Q, 1), permuted_dim(node, V, 1));
    return tz_dim_mul(arena, scores, depths);
}

/* ---- Gradients ---- */

static tazza_status attend_grad_infer(tz_infer *cx) {
    TZ_TRY(attend_infer(cx));
    tz_dim dims[4];
    for (int axis = 0; axis < cx->out[0]->rank; axis++) dims[axis] = cx->out[0]->dims[axis];
    TZ_TRY(tz_expect_shape(cx, cx->in[DY], "dy", cx->out[0]->rank, dims));
    for (int i = Q; i <= V; i++) TZ_TRY(tz_infer_like(cx, i, cx->in[i]));
    return TAZZA_OK;
}

/* Adds one query's share to the gradients `of` Q, K and V. `slopes` has room for each key. */
static void pass_query(const attention *a, const view *dy, const int64_t *index, const view *of,
                       double *slopes) {
    const view *in = a->in;
    const double *given = row_at(dy, index, 3), *keep = row_at(&in[KEEP], index, 3);
    double mean = 0;
    for (int64_t key = 0; key < a->keys; key++) {
        slopes[key] = 0;
        for (int64_t d = 0; d < dy->dims[3]; d++) {
            const int64_t at = key * in[V].strides[2] + d * in[V].strides[3];
            slopes[key] += given[d * dy->strides[3]] * row_at(&in[V], index, 2)[at];
            row_at(&of[V], index, 2)[at] += given[d * dy->strides[3]] * a->weights[key];
        }
        mean += slopes[key] * a->weights[key];
    }
    for (int64_t key = 0; key < a->keys; key++) {
        if (isnan(a->weights[key]) || (keep && !keep[key * in[KEEP].strides[3]])) continue;
        const double slope = a->weights[key] * (slopes[key] - mean) * a->scale;
        for (int64_t d = 0; d < a->depth; d++) {
            const int64_t in_q = d * in[Q].strides[3];
            const int64_t in_k = d * in[K].strides[2] + key * in[K].strides[3];
            row_at(&of[Q], index, 3)[in_q] += slope * row_at(&in[K], index, 2)[in_k];
            row_at(&of[K], index, 2)[in_k] += slope * row_at(&in[Q], index, 3)[in_q];
        }
    }
}

static tazza_status attend_grad_reference(const tz_call *call) {
    const attention a = attention_of(call);
    view dy = view_of(call, call->in[DY], "y_perm", true), of[] = {a.in[Q], a.in[K], a.in[V]};
    dy.values = tz_widen_f64(call->scratch, call->in[DY]);
    for (int i = Q; i <= V; i++) of[i].values = TZ_NEW(call->scratch, double, call->in[i]->count);
    double *slopes = TZ_NEW(call->scratch, double, a.keys);
    int64_t index[3] = {0};
    for (bool more = call->in[DY]->count; more; more = tz_next_index(3, dy.dims, index)) {
        weigh(&a, index);
        pass_query(&a, &dy, index, of, slopes);
    }
    for (int i = Q; i <= V; i++)
        if (call->out[i]) tz_narrow_f64(call->out[i], of[i].values);
    return TAZZA_OK;
}

static tz_value *emit_permuted(tz_grad *g, tz_value *x, const char *name) {
    int perm[4] = {0};
    tz_label order = {0};
    const int rank = g->out[0]->fact->rank;
    read_perm(g->node, name, rank, perm);
    for (int axis = 0; axis < rank; axis++)
        tz_label_add(&order, "%s%d", axis ? "," : "", perm[axis]);
    return tz_emit(g->b, TZ_IN(x), "Transpose perm=[%s]", order.text);
}

/* A bias that is learnt needs the gradient of every score, and so the separate operators. */
static void written_out_gradient(tz_grad *g) {
    tz_value *in[3];
    for (int i = Q; i <= V; i++) in[i] = emit_permuted(g, g->in[i], perm_names[i]);
    tz_value *x =
        tz_emit_scaled(g->b, tz_binary(g, "MatMul", in[Q], in[K]), tz_attr_float(g->node, "scale"));
    if (g->in[KEEP])
        x = tz_where(g, g->in[KEEP], x, tz_scalar_like(g, x, tz_attr_float(g->node, "fill")));
    x = tz_unary(g, "Softmax", tz_emit_sum(g->b, x, g->in[BIAS]));
    if (tz_attr_int(g->node, "nan_to_zero")) x = tz_where(g, tz_unary(g, "IsNaN", x), NULL, x);
    tz_grad_as(g, emit_permuted(g, tz_binary(g, "MatMul", x, in[V]), "y_perm"));
}

static void attend_gradient(tz_grad *g) {
    if (g->wanted[BIAS]) {
        written_out_gradient(g);
        return;
    }
    tz_value *const in[] = {g->in[Q], g->in[K], g->in[V], g->in[BIAS], g->in[KEEP], g->dout[0]};
    tz_node *node = tz_node_create(g->b->arena, g->b->graph, &tz_op_attend_grad, in, DY + 1, 3);
    for (size_t i = 0; i < g->node->attrs.count; i++)
        tz_attr_set(g->b->arena, node, g->node->attrs.items[i]);
    tz_emit_node(g->b, node);
    for (int i = Q; i <= V; i++) tz_grad_add(g, i, node->outputs[i]);
}

static const char attributes[] =
    "scale: float = 1, fill: float = 0, nan_to_zero: int = 0, q_perm?: ints, k_perm?: ints, "
    "v_perm?: ints, y_perm?: ints";

const tz_op tz_op_attend = {
    .name = "tazza.Attend",
    .schema = "(q: T, k: T, v: T, bias?: T, keep?: bool) -> (y: T); T: float",
    .attributes = attributes,
    .doc =
        "Softmax(Where(keep, Q @ K * scale, fill) + bias) @ V, transposed by y_perm. Q, K and V "
        "are the inputs, all of rank 3 or all of rank 4, transposed by their perms, so that K is "
        "[..., depth, keys]. Leading axes, bias and keep broadcast as they would in the separate "
        "operators. With nan_to_zero, weights that are NaN count as 0. Sessions put this in "
        "place of attention that is written out.",
    .infer = attend_infer,
    .reference = attend_reference,
    .multiply_adds = attend_multiply_adds,
    .gradient = TZ_GRADIENT(attend_gradient),
};

const tz_op tz_op_attend_grad = {
    .name = "tazza.AttendGrad",
    .schema = "(q: T, k: T, v: T, bias?: T, keep?: bool, dy: T) -> (dq?: T, dk?: T, dv?: T); "
              "T: float",
    .attributes = attributes,
    .doc = "The gradients of the first three inputs of tazza.Attend, given that of its result. "
           "The weights are computed again.",
    .infer = attend_grad_infer,
    .reference = attend_grad_reference,
};
