/* Tree ensembles: two spellings of trees, both turned into the tables of tazza.Forest. */
#include <math.h>
#include <string.h>

#include "base/table.h"
#include "ops/ml/common.h"
#include "ops/ml/forest.h"

enum { MAX_ENTRIES = 1 << 29 }; /* of any one table, so that indices fit in int32 */

typedef struct forest {
    tz_builder *b;
    const tz_node *node;
    tz_data *roots, *branches, *thresholds, *leaf_starts, *targets, *weights;
    int64_t features, target_count;
} forest;

/* The tests in the order of TreeEnsemble's numbers, and after them its test of membership. */
static const struct {
    const char *name;
    int outcomes;
} modes[] = {
    {"BRANCH_LEQ", TZ_BELOW | TZ_AT},
    {"BRANCH_LT", TZ_BELOW},
    {"BRANCH_GTE", TZ_ABOVE | TZ_AT},
    {"BRANCH_GT", TZ_ABOVE},
    {"BRANCH_EQ", TZ_AT},
    {"BRANCH_NEQ", TZ_BELOW | TZ_ABOVE | TZ_MISSING},
};
enum { MODE_EQUAL = 4, MODE_MEMBER = TZ_COUNT(modes) };

static int32_t *ints_of(const tz_data *table) { return table->data; }

static bool make_tables(forest *f, int64_t roots, int64_t branches, int64_t leaves, int64_t votes) {
    if (tz_max(tz_max(roots, branches), tz_max(leaves, votes)) > MAX_ENTRIES)
        tz_builder_fail(f->b, TAZZA_UNSUPPORTED, "it has more than %d nodes or weights",
                        MAX_ENTRIES);
    if (f->b->status) return false;
    tz_arena *arena = f->b->arena;
    f->roots = tz_tensor_create(arena, TAZZA_INT32, 1, &roots);
    f->branches = tz_tensor_create(arena, TAZZA_INT32, 2, (int64_t[]){branches, 4});
    f->thresholds = tz_tensor_create(arena, TAZZA_FLOAT64, 1, &branches);
    f->leaf_starts = tz_tensor_create(arena, TAZZA_INT32, 1, (int64_t[]){leaves + 1});
    f->targets = tz_tensor_create(arena, TAZZA_INT32, 1, &votes);
    f->weights = tz_tensor_create(arena, TAZZA_FLOAT64, 1, &votes);
    return true;
}

/* An attribute that holds `count` numbers; or, if it is `optional`, none. */
static tz_data column(const forest *f, const char *name, int64_t count, bool optional) {
    tz_data vector = tz_attr_either(f->node, name, tz_format(f->b->arena, "%s_as_tensor", name));
    tazza_dtype dtype = vector.dtype;
    if (!tz_is_float(dtype) && !tz_is_integer(dtype))
        tz_builder_fail(f->b, TAZZA_BAD_TYPE, "%s holds %s", name, tazza_dtype_name(dtype));
    if (vector.count || !optional) tz_require_length(f->b, &vector, name, count);
    return vector;
}

static int32_t checked(const forest *f, const char *what, int64_t index, int64_t limit) {
    if (index >= 0 && index < limit) return (int32_t)index;
    tz_builder_fail(f->b, TAZZA_BAD_MODEL, "%s %lld is outside [0, %lld)", what, (long long)index,
                    (long long)limit);
    return 0;
}

/* The columns that both spellings have, with an entry for each node. */
typedef struct tests {
    tz_data features, missing, yes, no;
} tests;

static tests tests_of(const forest *f, int64_t count) {
    tests t;
    t.features = column(f, "nodes_featureids", count, false);
    t.missing = column(f, "nodes_missing_value_tracks_true", count, true);
    t.yes = column(f, "nodes_truenodeids", count, false);
    t.no = column(f, "nodes_falsenodeids", count, false);
    return t;
}

/* The branch of node i, without its children. */
static tz_branch make_test(forest *f, const tests *t, int64_t i, int mode) {
    tz_branch branch = {checked(f, "feature", tz_get_i64(&t->features, i), INT32_MAX),
                        modes[mode].outcomes, 0, 0};
    if (t->missing.count && tz_get_i64(&t->missing, i)) branch.outcomes |= TZ_MISSING;
    f->features = tz_max(f->features, branch.feature + 1);
    return branch;
}

static void set_branch(const forest *f, int64_t at, tz_branch branch, double threshold) {
    ((tz_branch *)f->branches->data)[at] = branch;
    tz_set_f64(f->thresholds, at, threshold);
}

static tz_value *emit_forest(const forest *f, int64_t aggregate) {
    tz_builder *b = f->b;
    const tz_data *tables[] = {f->roots,       f->branches, f->thresholds,
                               f->leaf_starts, f->targets,  f->weights};
    tz_value *in[1 + TZ_COUNT(tables)] = {tz_emit_samples(b, f->node->inputs[0])};
    for (size_t i = 0; i < TZ_COUNT(tables); i++) in[1 + i] = tz_emit_constant(b, tables[i]);
    return tz_emit(b, (tz_inputs){in, TZ_COUNT(in)},
                   "tazza.Forest n_targets=%lld features=%lld aggregate_function=%lld",
                   (long long)f->target_count, (long long)f->features, (long long)aggregate);
}

/* ---- TreeEnsemble ---- */

/* A test of membership is a chain of tests of equality. Its first link takes the node's place, and
 * that of member k lies at `spare` + k. Returns where the next node's members start. */
static int64_t chain_members(const forest *f, int64_t at, tz_branch branch, const tz_data *members,
                             int64_t k, int64_t spare) {
    for (;; k++) {
        if (k >= members->count) {
            tz_builder_fail(f->b, TAZZA_BAD_MODEL, "membership_values has too few sets");
            return k;
        }
        double member = tz_get_f64(members, k);
        bool last = isnan(member) || k + 1 == members->count || isnan(tz_get_f64(members, k + 1));
        tz_branch link = branch;
        if (!last) link.no = (int32_t)(spare + k + 1);
        set_branch(f, at, link, member);
        if (last) return isnan(member) ? k + 1 : k + 2;
        at = link.no;
    }
}

static int32_t child_at(const forest *f, const tz_data *ids, const tz_data *is_leaf, int64_t i) {
    if (tz_get_i64(is_leaf, i)) return ~checked(f, "leaf", tz_get_i64(ids, i), f->targets->count);
    return checked(f, "node", tz_get_i64(ids, i), ids->count);
}

static void read_ensemble(forest *f) {
    const tz_node *node = f->node;
    tz_data roots = tz_attr_vector(node, "tree_roots"),
            ids = tz_attr_vector(node, "leaf_targetids");
    int64_t count = tz_attr_vector(node, "nodes_modes").count, next_member = 0;
    tz_data members =
        column(f, "membership_values", tz_attr_vector(node, "membership_values").count, true);
    tests t = tests_of(f, count);
    tz_data kinds = column(f, "nodes_modes", count, false);
    tz_data splits = column(f, "nodes_splits", count, false);
    tz_data yes_leaf = column(f, "nodes_trueleafs", count, false);
    tz_data no_leaf = column(f, "nodes_falseleafs", count, false);
    tz_data weights = column(f, "leaf_weights", ids.count, false);
    if (!make_tables(f, roots.count, count + members.count, ids.count, ids.count)) return;
    for (int64_t i = 0; i < roots.count; i++)
        ints_of(f->roots)[i] = checked(f, "root", tz_get_i64(&roots, i), count);
    for (int64_t i = 0; i < ids.count; i++) {
        ints_of(f->leaf_starts)[i + 1] = (int32_t)(i + 1);
        ints_of(f->targets)[i] = checked(f, "target", tz_get_i64(&ids, i), f->target_count);
        tz_set_f64(f->weights, i, tz_get_f64(&weights, i));
    }
    for (int64_t i = 0; i < count; i++) {
        int mode = checked(f, "mode", tz_get_i64(&kinds, i), MODE_MEMBER + 1);
        tz_branch branch = make_test(f, &t, i, mode == MODE_MEMBER ? MODE_EQUAL : mode);
        branch.yes = child_at(f, &t.yes, &yes_leaf, i);
        branch.no = child_at(f, &t.no, &no_leaf, i);
        if (mode == MODE_MEMBER)
            next_member = chain_members(f, i, branch, &members, next_member, count);
        else
            set_branch(f, i, branch, tz_get_f64(&splits, i));
    }
}

/* n_targets, or if it is absent as many as the named indices need. */
static int64_t count_targets(const tz_node *node, const char *name) {
    if (tz_attr_find(node, "n_targets")) return tz_attr_int(node, "n_targets");
    int64_t count, last = 0;
    const int64_t *ids = tz_attr_ints(node, name, &count);
    for (int64_t i = 0; i < count; i++) last = tz_max(last, ids[i]);
    return tz_min(last, MAX_ENTRIES) + 1;
}

static void ensemble_expand(tz_builder *b, const tz_node *node) {
    forest f = {.b = b, .node = node, .target_count = count_targets(node, "leaf_targetids")};
    read_ensemble(&f);
    if (b->status) return;
    tz_value *scores = emit_forest(&f, tz_attr_int(node, "aggregate_function"));
    scores = tz_emit_transform(b, scores, (tz_transform)tz_attr_int(node, "post_transform"));
    tz_replace(node->outputs[0], tz_emit_as(b, scores, node->inputs[0]->fact->dtype));
}

const tz_op tz_op_tree_ensemble = {
    .name = "ai.onnx.ml.TreeEnsemble",
    .schema = "(X: T) -> (Y: T); T: float",
    .attributes = "aggregate_function: int = 1 (0|1|2|3), post_transform: int = 0 (0|1|2|3|4), "
                  "n_targets?: int, tree_roots: ints, nodes_featureids: ints, nodes_modes: tensor, "
                  "nodes_splits: tensor, nodes_truenodeids: ints, nodes_trueleafs: ints, "
                  "nodes_falsenodeids: ints, nodes_falseleafs: ints, "
                  "nodes_missing_value_tracks_true?: ints, nodes_hitrates?: tensor, "
                  "membership_values?: tensor, leaf_targetids: ints, leaf_weights: tensor",
    .doc = "Scores each row of X with decision trees. aggregate_function takes the mean (0), sum, "
           "least or greatest (3) of the leaves' weights for each target. post_transform is none "
           "(0), softmax, logistic, softmax of the scores that are not zero, or probit (4).",
    .flags = TZ_OP_ANY_RANK,
    .expand = ensemble_expand,
};

/* ---- The older operators, where a node is named by its tree and its own number ---- */

typedef struct directory {
    tz_table table;
    const tazza_string *modes; /* the table points into these, one for each node */
} directory;

static bool is_named(tazza_string s, const char *name) {
    return s.size == strlen(name) && !memcmp(s.data, name, s.size);
}

static int32_t find_node(const forest *f, const directory *d, int64_t tree, int64_t id) {
    const tazza_string *entry = tz_table_get(&d->table, (int64_t[]){tree, id}, 2 * sizeof id);
    if (entry) return (int32_t)(entry - d->modes);
    tz_builder_fail(f->b, TAZZA_BAD_MODEL, "tree %lld has no node %lld", (long long)tree,
                    (long long)id);
    return 0;
}

/* Every node gets the branch and the leaf of its own position, and uses one of them. */
static int32_t link_to(const directory *d, int32_t at) {
    return is_named(d->modes[at], "LEAF") ? ~at : at;
}

static int mode_named(const forest *f, tazza_string name) {
    for (int mode = 0; mode < MODE_MEMBER; mode++)
        if (is_named(name, modes[mode].name)) return mode;
    tz_builder_fail(f->b, TAZZA_BAD_MODEL, "\"%.40s\" is not a mode of a node", name.data);
    return 0;
}

static void read_votes(const forest *f, const directory *d, const char *prefix) {
    tz_arena *arena = f->b->arena;
    int64_t count = f->targets->count;
    tz_data trees = column(f, tz_format(arena, "%s_treeids", prefix), count, false);
    tz_data nodes = column(f, tz_format(arena, "%s_nodeids", prefix), count, false);
    tz_data ids = column(f, tz_format(arena, "%s_ids", prefix), count, false);
    tz_data weights = column(f, tz_format(arena, "%s_weights", prefix), count, false);
    int32_t *starts = ints_of(f->leaf_starts), *leaves = TZ_NEW(d->table.arena, int32_t, count);
    for (int64_t i = 0; i < count && !f->b->status; i++) {
        leaves[i] = find_node(f, d, tz_get_i64(&trees, i), tz_get_i64(&nodes, i));
        starts[leaves[i]]++;
    }
    /* A counting sort: each entry becomes its leaf's end, and falls back to its start. */
    for (int64_t leaf = 1; leaf < f->leaf_starts->count; leaf++) starts[leaf] += starts[leaf - 1];
    for (int64_t i = count - 1; i >= 0 && !f->b->status; i--) {
        int32_t at = --starts[leaves[i]];
        ints_of(f->targets)[at] = checked(f, prefix, tz_get_i64(&ids, i), f->target_count);
        tz_set_f64(f->weights, at, tz_get_f64(&weights, i));
    }
}

static void read_numbered(forest *f, tz_arena *scratch, const char *prefix) {
    tz_data kinds = tz_attr_vector(f->node, "nodes_modes");
    int64_t count = kinds.count;
    tests t = tests_of(f, count);
    tz_data trees = column(f, "nodes_treeids", count, false);
    tz_data ids = column(f, "nodes_nodeids", count, false);
    tz_data splits = column(f, "nodes_values", count, false);
    directory d = {{.arena = scratch}, kinds.data};
    TZ_LIST(int32_t) roots = {0};
    for (int64_t i = 0; i < count && !f->b->status; i++) {
        int64_t key[] = {tz_get_i64(&trees, i), tz_get_i64(&ids, i)};
        void *entry = tz_element(&kinds, i);
        if (tz_table_get(&d.table, key, sizeof key))
            tz_builder_fail(f->b, TAZZA_BAD_MODEL, "tree %lld has node %lld twice",
                            (long long)key[0], (long long)key[1]);
        tz_table_put(&d.table, key, sizeof key, entry);
        if (tz_table_get(&d.table, key, sizeof *key)) continue;
        tz_table_put(&d.table, key, sizeof *key, entry); /* a tree's first node is its root */
        TZ_PUSH(scratch, roots, link_to(&d, (int32_t)i));
    }
    int64_t votes = tz_attr_vector(f->node, tz_format(scratch, "%s_ids", prefix)).count;
    if (!make_tables(f, (int64_t)roots.count, count, count, votes)) return;
    for (size_t i = 0; i < roots.count; i++) ints_of(f->roots)[i] = roots.items[i];
    for (int64_t i = 0; i < count; i++) {
        if (is_named(d.modes[i], "LEAF")) continue;
        int64_t tree = tz_get_i64(&trees, i);
        tz_branch branch = make_test(f, &t, i, mode_named(f, d.modes[i]));
        branch.yes = link_to(&d, find_node(f, &d, tree, tz_get_i64(&t.yes, i)));
        branch.no = link_to(&d, find_node(f, &d, tree, tz_get_i64(&t.no, i)));
        set_branch(f, i, branch, tz_get_f64(&splits, i));
    }
    read_votes(f, &d, prefix);
}

/* The scores in float32, with their base values; NULL on failure. */
static tz_value *emit_scores(forest *f, const char *prefix, tz_aggregate aggregate) {
    tz_builder *b = f->b;
    tz_arena *scratch = tz_arena_child(b->arena);
    read_numbered(f, scratch, prefix);
    tz_arena_release(scratch);
    tz_data base = tz_attr_either(f->node, "base_values", "base_values_as_tensor");
    if (base.count > 1) tz_require_length(b, &base, "base_values", f->target_count);
    if (b->status) return NULL;
    tz_value *scores = emit_forest(f, aggregate);
    if (base.count)
        scores = tz_emit(b, TZ_IN(scores, tz_emit_vector(b, base, TAZZA_FLOAT64)), "Add");
    return tz_emit_as(b, scores, TAZZA_FLOAT32);
}

#define NUMBERED_ATTRIBUTES(prefix)                                                            \
    TZ_POST_TRANSFORM_ATTRIBUTE                                                                \
    ", base_values?: floats, base_values_as_tensor?: tensor, nodes_treeids?: ints, "           \
    "nodes_nodeids?: ints, nodes_featureids?: ints, nodes_modes?: strings, nodes_values?: "    \
    "floats, nodes_values_as_tensor?: tensor, nodes_truenodeids?: ints, nodes_falsenodeids?: " \
    "ints, nodes_missing_value_tracks_true?: ints, nodes_hitrates?: floats, "                  \
    "nodes_hitrates_as_tensor?: tensor, " prefix "_treeids?: ints, " prefix                    \
    "_nodeids?: ints, " prefix "_ids?: ints, " prefix "_weights?: floats, " prefix             \
    "_weights_as_tensor?: tensor"

static void regressor_expand(tz_builder *b, const tz_node *node) {
    static const char *const names[] = {"AVERAGE", "SUM", "MIN", "MAX"};
    tz_aggregate aggregate = TZ_SUM;
    for (size_t i = 0; i < TZ_COUNT(names); i++)
        if (tz_attr_is(node, "aggregate_function", names[i])) aggregate = (tz_aggregate)i;
    forest f = {.b = b, .node = node, .target_count = count_targets(node, "target_ids")};
    tz_value *scores = emit_scores(&f, "target", aggregate);
    if (scores) tz_replace(node->outputs[0], tz_emit_transform(b, scores, tz_transform_of(node)));
}

const tz_op tz_op_tree_ensemble_regressor = {
    .name = "ai.onnx.ml.TreeEnsembleRegressor",
    .schema = "(X: " TZ_ML_NUMBERS ") -> (Y: float32)",
    .attributes = "aggregate_function: string = SUM (AVERAGE|SUM|MIN|MAX), n_targets?: "
                  "int, " NUMBERED_ATTRIBUTES("target"),
    .doc =
        "Scores each row of X with decision trees: aggregates the weights of the leaves for each "
        "target, adds base_values and applies post_transform.",
    .flags = TZ_OP_ANY_RANK,
    .expand = regressor_expand,
};

static bool has_negative(const tz_data *vector) {
    for (int64_t i = 0; i < vector->count; i++)
        if (tz_get_f64(vector, i) < 0) return true;
    return false;
}

/* The class that all leaves vote for, or -1. */
static int64_t only_class(const tz_node *node) {
    int64_t count;
    const int64_t *ids = tz_attr_ints(node, "class_ids", &count);
    for (int64_t i = 1; i < count; i++)
        if (ids[i] != ids[0]) return -1;
    return count ? ids[0] : -1;
}

static void classifier_expand(tz_builder *b, const tz_node *node) {
    tz_data labels = tz_attr_either(node, "classlabels_strings", "classlabels_int64s");
    int64_t only = labels.count == 2 ? only_class(node) : -1;
    /* Exporters write a binary model as one score, under class 0, which speaks for class 1. */
    bool single =
        only == 0 && tz_attr_either(node, "base_values", "base_values_as_tensor").count < 2;
    forest f = {.b = b, .node = node, .target_count = single ? 1 : labels.count};
    tz_value *scores = emit_scores(&f, "class", TZ_SUM), *chosen;
    if (!scores) return;
    bool probability = !has_negative(f.weights);
    if (only < 0) {
        chosen = tz_emit_best_class(b, scores);
    } else {
        tz_value *score = tz_emit(b, TZ_IN(scores, TZ_INTS(b, only)), "Gather axis=1");
        chosen = tz_emit_above(b, score, probability ? 0.5 : 0);
    }
    scores = single ? tz_emit_two_classes(b, scores, probability, tz_transform_of(node))
                    : tz_emit_transform(b, scores, tz_transform_of(node));
    tz_finish_classifier(b, node, labels, chosen, scores);
}

const tz_op tz_op_tree_ensemble_classifier = {
    .name = "ai.onnx.ml.TreeEnsembleClassifier",
    .schema = "(X: " TZ_ML_NUMBERS ") -> (Y: int64|string, Z: float32)",
    .attributes =
        "classlabels_int64s?: ints, classlabels_strings?: strings, " NUMBERED_ATTRIBUTES("class"),
    .doc = "The label and the class scores of each row of X, from decision trees. If there are two "
           "classes and the leaves vote for only one, the sum is the score of the second: a "
           "probability if no weight is negative, and else a margin.",
    .flags = TZ_OP_ANY_RANK,
    .expand = classifier_expand,
};
