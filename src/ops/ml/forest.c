/* The one evaluator of decision trees. It trusts no index in its tables. */
#include "ops/ml/forest.h"

#include <math.h>
#include <string.h>

#include "ops/math/elementwise.h"

enum { X, ROOTS, BRANCHES, THRESHOLDS, LEAF_STARTS, TARGETS, WEIGHTS };

static tazza_status forest_infer(tz_infer *cx) {
    for (int i = X; i <= WEIGHTS; i++) {
        int rank = i == X || i == BRANCHES ? 2 : 1;
        TZ_TRY(tz_infer_rank(cx, i, rank, rank));
    }
    tz_dim width = tz_dim_of(4), branches = cx->in[BRANCHES]->dims[0];
    tz_dim votes = cx->in[TARGETS]->dims[0];
    if (!tz_unify(cx, &width, cx->in[BRANCHES]->dims[1]) ||
        !tz_unify(cx, &branches, cx->in[THRESHOLDS]->dims[0]) ||
        !tz_unify(cx, &votes, cx->in[WEIGHTS]->dims[0]))
        return tz_infer_fail(cx, TAZZA_BAD_SHAPE, "the sizes of its tables do not agree");
    int64_t features = tz_attr_int(cx->node, "features");
    const tz_fact *x = cx->in[X];
    if (tz_dim_is_const(x->dims[1]) && x->dims[1].value < features)
        return tz_infer_fail(cx, TAZZA_BAD_SHAPE, "the trees read %lld features, but X is %s",
                             (long long)features, tz_show(x).text);
    tz_dim dims[] = {x->dims[0], tz_dim_of(tz_attr_int(cx->node, "n_targets"))};
    return tz_infer_tensor(cx, 0, TAZZA_FLOAT64, 2, dims);
}

/* The leaf that a sample reaches, or -1 if the tables are wrong. */
static int64_t find_leaf(const tz_call *call, const double *sample, int32_t at) {
    const tz_branch *branches = call->in[BRANCHES]->data;
    const double *thresholds = call->in[THRESHOLDS]->data;
    int64_t count = call->in[THRESHOLDS]->count, features = call->in[X]->dims[1];
    for (int64_t depth = 0; at >= 0; depth++) {
        if (at >= count || depth >= count) return -1;
        const tz_branch *branch = &branches[at];
        if (branch->feature < 0 || branch->feature >= features) return -1;
        double x = sample[branch->feature], limit = thresholds[at];
        int outcome = (x < limit) * TZ_BELOW | (x == limit) * TZ_AT | (x > limit) * TZ_ABOVE |
                      (isnan(x) != 0) * TZ_MISSING;
        at = branch->outcomes & outcome ? branch->yes : branch->no;
    }
    return ~at < call->in[LEAF_STARTS]->count - 1 ? ~at : -1;
}

static bool add_votes(const tz_call *call, tz_aggregate how, int64_t leaf, double *scores,
                      bool *scored) {
    const int32_t *starts = call->in[LEAF_STARTS]->data, *targets = call->in[TARGETS]->data;
    const double *weights = call->in[WEIGHTS]->data;
    if (starts[leaf] < 0 || starts[leaf + 1] > call->in[TARGETS]->count) return false;
    for (int32_t i = starts[leaf]; i < starts[leaf + 1]; i++) {
        int32_t target = targets[i];
        if (target < 0 || target >= call->out[0]->dims[1]) return false;
        if (how == TZ_SUM || how == TZ_AVERAGE || !scored[target])
            scores[target] += weights[i];
        else
            scores[target] = (how == TZ_LEAST ? fmin : fmax)(scores[target], weights[i]);
        scored[target] = true;
    }
    return true;
}

/* Samples go through each tree a few at a time, so that the tree stays in the cache. */
enum { BATCH = 64 };

static tazza_status forest_reference(const tz_call *call) {
    const tz_data *x = call->in[X], *y = call->out[0], *roots = call->in[ROOTS];
    tz_aggregate how = (tz_aggregate)tz_attr_int(call->node, "aggregate_function");
    int64_t samples = x->dims[0], features = x->dims[1], targets = y->dims[1];
    double *rows = TZ_NEW(call->scratch, double, tz_min(BATCH, samples) * features);
    bool *scored = TZ_NEW(call->scratch, bool, y->count);
    double *scores = memset(y->data, 0, tz_bytes(y));
    for (int64_t first = 0; first < samples; first += BATCH) {
        int64_t count = tz_min(BATCH, samples - first);
        tz_load_reals(x, first * features, 1, count * features, rows);
        for (int64_t tree = 0; tree < roots->count; tree++)
            for (int64_t i = 0, at = first * targets; i < count; i++, at += targets) {
                int64_t leaf = find_leaf(call, rows + i * features, ((int32_t *)roots->data)[tree]);
                if (leaf < 0 || !add_votes(call, how, leaf, scores + at, scored + at))
                    return tz_call_fail(call, TAZZA_BAD_MODEL,
                                        "tree %lld has a cycle or an index out of range",
                                        (long long)tree);
            }
    }
    if (how == TZ_AVERAGE && roots->count)
        for (int64_t i = 0; i < y->count; i++) scores[i] /= (double)roots->count;
    return TAZZA_OK;
}

const tz_op tz_op_forest = {
    .name = "tazza.Forest",
    .schema = "(X: number, roots: int32, branches: int32, thresholds: float64, leaf_starts: int32, "
              "targets: int32, weights: float64) -> (Y: float64)",
    .attributes = "n_targets: int, features: int = 0, aggregate_function: int = 1 (0|1|2|3)",
    .doc = "Walks each row of X down every tree, and aggregates the weights of the leaves for each "
           "target. The tree ensembles of ai.onnx.ml become this, with their attributes as tables. "
           "X must have at least `features` columns.",
    .infer = forest_infer,
    .reference = forest_reference,
};
