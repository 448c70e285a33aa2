/* Attention from its pieces, found by walking back from the product with the values. Everything
 * between the two products must have no other reader, or it would be computed twice. */
#include <math.h>

#include "passes/rules.h"

enum { MAX_STEPS = 4 };

typedef struct attention {
    const tz_node *product; /* of the queries and the keys */
    tz_value *bias, *mask;
    bool mask_hides; /* true where a score is dropped, rather than kept */
    double scale, fill;
} attention;

/* The Softmax behind `weights`, which may have been through Where(IsNaN(p), 0, p). */
static const tz_node *match_softmax(const tz_value *weights, bool *nan_to_zero) {
    const tz_node *where = tz_solely_made_by(weights, &tz_op_where);
    *nan_to_zero = where != NULL;
    if (!where) return tz_solely_made_by(weights, &tz_op_softmax);
    const tz_node *test = tz_solely_made_by(where->inputs[0], &tz_op_is_nan);
    const tz_value *p = where->inputs[2];
    return test && test->inputs[0] == p && p->uses == 2 && tz_is_scalar(where->inputs[1], 0)
               ? tz_made_by(p, &tz_op_softmax)
               : NULL;
}

/* Matches Where(keep, Q @ K * scale, fill), in which the Where and the scale are optional. */
static bool match_scores(const tz_value *scores, attention *a) {
    const tz_node *where = tz_solely_made_by(scores, &tz_op_where);
    if (where) {
        a->mask = where->inputs[0];
        a->mask_hides = tz_match_scalar(where->inputs[1], &a->fill);
        if (!a->mask_hides && !tz_match_scalar(where->inputs[2], &a->fill)) return false;
        scores = where->inputs[a->mask_hides ? 2 : 1];
    }
    for (int step = 0; step < MAX_STEPS && scores && scores->uses == 1; step++) {
        a->product = tz_made_by(scores, &tz_op_matmul);
        if (a->product) return true;
        scores = tz_match_scaled(scores, &a->scale);
    }
    return false;
}

static bool match_logits(const tz_value *logits, attention *a) {
    const tz_node *sum = tz_solely_made_by(logits, &tz_op_add);
    for (int side = 0; side < (sum ? 2 : 1); side++) {
        *a = (attention){.bias = sum ? sum->inputs[!side] : NULL, .scale = 1};
        if (match_scores(sum ? sum->inputs[side] : logits, a)) return true;
    }
    return false;
}

/* Looks through Transposes and, unless `scale` is NULL, through scalar factors. */
static tz_value *unwrap(tz_value *x, int64_t *perm, double *scale) {
    int rank = tz_rank_of(x);
    for (int axis = 0; axis < rank; axis++) perm[axis] = axis;
    for (int step = 0; step < MAX_STEPS; step++) {
        const tz_node *transpose = tz_made_by(x, &tz_op_transpose);
        int64_t first[TZ_MAX_RANK];
        tz_value *inner = scale ? tz_match_scaled(x, scale) : NULL;
        if (tz_match_perm(transpose, first)) {
            tz_prepend_perm(rank, first, perm);
            inner = transpose->inputs[0];
        }
        if (!inner) break;
        x = inner;
    }
    return x;
}

static bool fits_scores(const tz_value *value, int rank) {
    return !value || (tz_rank_of(value) != TZ_UNKNOWN && tz_rank_of(value) <= rank);
}

static bool recognise(tz_builder *b, const tz_node *node) {
    bool nan_to_zero;
    const tz_node *softmax = match_softmax(node->inputs[0], &nan_to_zero);
    int rank = tz_rank_of(node->inputs[0]);
    attention a;
    if (!softmax || (rank != 3 && rank != 4) || !match_logits(softmax->inputs[0], &a)) return false;
    int64_t axis = tz_attr_int(softmax, "axis");
    if ((axis != -1 && axis != rank - 1) || !fits_scores(a.bias, rank) ||
        !fits_scores(a.mask, rank))
        return false;
    tz_value *inputs[] = {a.product->inputs[0], a.product->inputs[1], node->inputs[1], a.bias,
                          a.mask};
    int64_t perms[3][TZ_MAX_RANK];
    for (int i = 0; i < 3; i++) {
        if (tz_rank_of(inputs[i]) != rank) return false;
        inputs[i] = unwrap(inputs[i], perms[i], i < 2 ? &a.scale : NULL);
    }
    if (!isnormal((float)a.scale)) return false;

    if (a.mask_hides) inputs[4] = tz_emit(b, TZ_IN(a.mask), "Not");
    tz_node *attend = tz_node_create(b->arena, b->graph, &tz_op_attend, inputs,
                                     a.mask   ? 5
                                     : a.bias ? 4
                                              : 3,
                                     1);
    tz_attr_set(b->arena, attend, (tz_attr){"scale", TZ_ATTR_FLOAT, 0, {.f = a.scale}});
    tz_attr_set(b->arena, attend, (tz_attr){"fill", TZ_ATTR_FLOAT, 0, {.f = a.fill}});
    tz_attr_set(b->arena, attend, (tz_attr){"nan_to_zero", TZ_ATTR_INT, 0, {.i = nan_to_zero}});
    static const char *const names[] = {"q_perm", "k_perm", "v_perm"};
    for (int i = 0; i < 3; i++)
        if (!tz_is_identity_perm(rank, perms[i]))
            tz_set_ints(b->arena, attend, names[i], perms[i], rank);
    b->origin = softmax->origin;
    tz_emit_node(b, attend);
    return tz_become(node, attend->outputs[0]);
}

static bool absorb_transpose(tz_builder *b, const tz_node *node) {
    tz_node *attend = tz_solely_made_by(node->inputs[0], &tz_op_attend);
    int64_t perm[TZ_MAX_RANK];
    if (!attend || tz_attr_find(attend, "y_perm") || !tz_match_perm(node, perm)) return false;
    tz_set_ints(b->arena, attend, "y_perm", perm, tz_rank_of(node->inputs[0]));
    return tz_absorb(attend, node);
}

bool tz_recognise_attention(tz_builder *b, tz_node *node, void *argument) {
    (void)argument;
    if (node->op == &tz_op_transpose) return absorb_transpose(b, node);
    return node->op == &tz_op_matmul && recognise(b, node);
}
