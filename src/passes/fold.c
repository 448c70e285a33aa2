/* Replacing what is known before a run with constants. */
#include <math.h>

#include "infer/infer.h"
#include "passes/rules.h"

enum {
    /* A result may be this large whatever it is made from, or this many times its inputs. */
    FREE_BYTES = 4 << 20,
    GROWTH = 8,
    /* All results together may be this large, plus this many times the model's own constants. */
    FREE_TOTAL_BYTES = 64 << 20,
    TOTAL_GROWTH = 24,
    LARGE_BYTES = 64 << 10,
    MAX_WORK = 1 << 27, /* a fraction of a second on a reference kernel */
    WORK_PER_BYTE = 8,  /* as which it counts towards the total */
};

static int64_t constant_bytes(tz_graph *graph) {
    int64_t bytes = 0;
    tz_graph_count_uses(graph);
    for (size_t n = 0; n < graph->nodes.count; n++) {
        const tz_node *node = graph->nodes.items[n];
        for (int i = 0; i < node->input_count; i++) {
            const tz_data *data = tz_constant_of(node->inputs[i]);
            if (data) bytes += (int64_t)tz_bytes(data) / node->inputs[i]->uses;
        }
        tz_graph *inner;
        for (int g = 0; (inner = tz_node_subgraph(node, g)); g++) bytes += constant_bytes(inner);
    }
    return bytes;
}

int64_t tz_constant_budget(tz_graph *graph) {
    return FREE_TOTAL_BYTES + TOTAL_GROWTH * constant_bytes(graph);
}

void tz_prepare_fold(tz_pass *pass, const tz_graph *graph) {
    pass->known_values = graph->value_count;
    pass->right_factor_uses = TZ_NEW(pass->scratch, int, graph->value_count);
    for (size_t n = 0; n < graph->nodes.count; n++)
        if (graph->nodes.items[n]->op == &tz_op_matmul)
            pass->right_factor_uses[graph->nodes.items[n]->inputs[1]->id]++;
}

/* ---- What inference knows ---- */

static const tz_data *known_value(tz_arena *arena, const tz_fact *fact) {
    if (fact->kind != TZ_FACT_TENSOR) return NULL;
    if (fact->value) return fact->value;
    int64_t dims[TZ_MAX_RANK], count = fact->elements ? tz_fact_count(fact) : TZ_UNKNOWN;
    for (int64_t i = 0; i < count; i++)
        if (!tz_dim_is_const(fact->elements[i])) return NULL;
    if (count == TZ_UNKNOWN || !tz_fact_is_static(fact, dims)) return NULL;
    tz_data *data = tz_tensor_create(arena, fact->dtype, fact->rank, dims);
    for (int64_t i = 0; i < count; i++) tz_set_i64(data, i, fact->elements[i].value);
    return data;
}

/* True if that leaves no output to compute. */
static bool replace_known(tz_builder *b, const tz_node *node) {
    bool all = true;
    for (int i = 0; i < node->output_count; i++) {
        tz_value *output = node->outputs[i];
        if (!output || !output->uses) continue;
        const tz_data *data = known_value(b->arena, output->fact);
        if (data) tz_replace(output, tz_emit_constant(b, data));
        all &= data != NULL;
    }
    return all;
}

/* ---- What is worth computing ---- */

static bool is_large(const tz_value *value) {
    return value && tz_bytes(value->constant) >= LARGE_BYTES;
}

/* A back end transposes a matrix as it packs it, and tied embeddings are too large to copy. */
static bool is_transposed_factor(const tz_pass *pass, const tz_node *node) {
    const tz_value *result = node->outputs[0];
    return node->op == &tz_op_transpose && is_large(node->inputs[0]) &&
           node->inputs[0]->constant->rank == 2 && result->id < pass->known_values &&
           pass->right_factor_uses[result->id] == result->uses;
}

/* Quantised weights that no product took as they are become floats here. */
static bool is_quantised_weight(const tz_node *node) {
    return node->op == &tz_op_dequantize_linear && is_large(node->inputs[0]);
}

/* Multiply-adds, or for a pool the elements that its windows cover. */
static double work_of(tz_arena *arena, const tz_node *node, const tz_fact *result) {
    if (!node->op->multiply_adds) {
        const tz_attr *window = tz_attr_find(node, "kernel_shape");
        double covered = window && result ? (double)tz_fact_count(result) : 0;
        for (int64_t i = 0; window && i < window->count; i++) covered *= (double)window->ints[i];
        return covered;
    }
    for (int i = 0; i < node->output_count; i++)
        if (node->outputs[i] && tz_rank_of(node->outputs[i]) == TZ_UNKNOWN) return INFINITY;
    const tz_dim work = node->op->multiply_adds(arena, node);
    return tz_dim_is_const(work) ? (double)work.value : INFINITY;
}

/* Their size cannot be told from their shape. */
static bool gives_strings(const tz_node *node) {
    for (int i = 0; i < node->output_count; i++)
        if (node->outputs[i] && node->outputs[i]->fact->dtype == TAZZA_STRING) return true;
    return false;
}

/* The shapes of the results, from the inputs as they are now; NULL if they are refused. */
static const tz_fact **result_facts(tz_arena *arena, const tz_node *node) {
    const tz_fact **in = TZ_NEW(arena, const tz_fact *, node->input_count + TZ_MIN_SLOTS);
    const tz_fact **out = TZ_NEW(arena, const tz_fact *, node->output_count + TZ_MIN_SLOTS);
    for (int i = 0; i < node->input_count; i++)
        in[i] = node->inputs[i] ? node->inputs[i]->fact : NULL;
    tazza_error ignored;
    return tz_infer_static(arena, node, in, out, &ignored) ? NULL : out;
}

static int64_t result_bytes(const tz_node *node, const tz_fact *const *facts) {
    int64_t bytes = 0;
    for (int i = 0; i < node->output_count && bytes < TZ_MAX_BYTES; i++)
        if (node->outputs[i])
            bytes += tz_fact_count(facts[i]) * (int64_t)tazza_dtype_size(facts[i]->dtype);
    return bytes;
}

/* ---- Computing it ---- */

static bool fold_view(tz_builder *b, const tz_node *node, const tz_fact *result) {
    tz_data *view = tz_arena_copy(b->arena, node->inputs[0]->constant, 1, sizeof *view);
    view->rank = result->rank;
    view->dtype = result->dtype;
    return tz_fact_is_static(result, view->dims) && tz_become(node, tz_emit_constant(b, view));
}

static bool evaluate(tz_builder *b, const tz_pass *pass, const tz_node *node) {
    const tz_data **in = TZ_NEW(pass->scratch, const tz_data *, node->input_count);
    const tz_data **out = TZ_NEW(pass->scratch, const tz_data *, node->output_count);
    for (int i = 0; i < node->input_count; i++) in[i] = tz_constant_of(node->inputs[i]);
    tazza_error ignored; /* the run meets it again, if it gets that far */
    if (tz_evaluate(b->arena, node, in, out, &ignored)) return false;
    for (int i = 0; i < node->output_count; i++)
        if (node->outputs[i]) tz_replace(node->outputs[i], tz_emit_constant(b, out[i]));
    return true;
}

static bool fold_constants(tz_builder *b, const tz_pass *pass, const tz_node *node) {
    int64_t given = 0;
    for (int i = 0; i < node->input_count; i++) {
        if (!node->inputs[i]) continue;
        if (!tz_constant_of(node->inputs[i])) return false;
        given = tz_min(given + (int64_t)tz_bytes(node->inputs[i]->constant), TZ_MAX_BYTES);
    }
    for (int i = 0; i < node->output_count; i++)
        if (node->outputs[i] && node->outputs[i]->fact->kind != TZ_FACT_TENSOR) return false;
    if (tz_node_subgraph(node, 0) || is_transposed_factor(pass, node)) return false;

    /* Only a run tells how much a dynamic operator gives: at most an index for each axis. */
    if (node->op->flags & TZ_OP_DYNAMIC)
        return given < LARGE_BYTES && !gives_strings(node) &&
               tz_spend(pass, given * TZ_MAX_RANK * 8) && evaluate(b, pass, node);
    const tz_fact **facts = result_facts(pass->scratch, node);
    if (!facts) return false;
    if (node->op->flags & TZ_OP_VIEW) return fold_view(b, node, facts[0]);
    if (gives_strings(node)) return false;
    int64_t bytes = result_bytes(node, facts);
    if (is_quantised_weight(node)) return tz_spend(pass, bytes) && evaluate(b, pass, node);
    const double work = work_of(pass->scratch, node, facts[0]);
    return bytes <= tz_max(FREE_BYTES, GROWTH * given) && work >= 0 && work <= MAX_WORK &&
           tz_spend(pass, bytes + (int64_t)work / WORK_PER_BYTE) && evaluate(b, pass, node);
}

bool tz_fold(tz_builder *b, tz_node *node, void *argument) {
    if (tz_node_has_flag(node, TZ_OP_RANDOM | TZ_OP_EFFECT)) return false;
    return replace_known(b, node) || fold_constants(b, argument, node);
}
