#include "infer/cost.h"

#include "infer/interpreter.h"
#include "ops/ops.h"

/* ---- Multiply-adds ---- */

static bool all_ranked(tz_value *const *values, int count) {
    for (int i = 0; i < count; i++)
        if (values[i] && (!values[i]->fact || values[i]->fact->rank == TZ_UNKNOWN)) return false;
    return true;
}

static tz_dim graph_work(tz_interpreter *it, const tz_graph *graph) {
    tz_dim total = tz_dim_of(0);
    for (size_t n = 0; !graph->failure && n < graph->nodes.count; n++)
        total = tz_dim_add(it->arena, total, tz_multiply_adds(it, graph->nodes.items[n]));
    return total;
}

static tz_dim subgraph_work(tz_interpreter *it, const tz_node *node) {
    tz_dim most = tz_dim_of(0);
    if (node->op == &tz_op_if) {
        tz_dim condition = tz_fact_element(node->inputs[0]->fact, 0);
        const char *taken = condition.value ? "then_branch" : "else_branch";
        if (tz_dim_is_const(condition)) return graph_work(it, tz_attr_graph(node, taken));
    }
    const tz_graph *subgraph;
    for (int g = 0; (subgraph = tz_node_subgraph(node, g)); g++)
        most = tz_dim_max(it->arena, most, graph_work(it, subgraph));
    return node->op == &tz_op_if || tz_dim_is(most, 0) ? most : tz_dim_unknown();
}

tz_dim tz_multiply_adds(tz_interpreter *it, const tz_node *node) {
    const tz_op *op = node->op;
    if (tz_node_subgraph(node, 0)) return subgraph_work(it, node);
    if (!op->multiply_adds && (!op->expand || op->reference)) return tz_dim_of(0);
    bool ranked = all_ranked(node->inputs, node->input_count) &&
                  all_ranked(node->outputs, node->output_count);
    if (op->multiply_adds) return ranked ? op->multiply_adds(it->arena, node) : tz_dim_unknown();
    tz_graph *expansion = NULL;
    return tz_infer_expansion(it, node, &expansion) ? tz_dim_unknown() : graph_work(it, expansion);
}

/* ---- Memory ---- */

static tz_dim bytes_of(tz_arena *arena, const tz_fact *fact) {
    tz_dim total = tz_dim_of(0);
    if (fact->kind == TZ_FACT_TENSOR && fact->rank != TZ_UNKNOWN)
        return tz_dim_mul(arena, tz_dim_product(arena, fact->dims, fact->rank),
                          tz_dim_of((int64_t)tazza_dtype_size(fact->dtype)));
    if (fact->kind == TZ_FACT_TENSOR || fact->kind == TZ_FACT_ANY || fact->length == TZ_UNKNOWN)
        return tz_dim_unknown();
    for (int64_t i = 0; i < tz_fact_item_count(fact); i++)
        total = tz_dim_add(arena, total, bytes_of(arena, fact->items[i]));
    return total;
}

enum { MAX_PEAKS = 32 };

typedef struct block {
    tz_dim bytes;
    int64_t readers; /* that have yet to run */
} block;

typedef struct ledger {
    tz_arena *arena;
    block **blocks; /* by a value's id; NULL for a stored one */
    tz_dim live;
    tz_dim peaks[MAX_PEAKS]; /* each is the greatest for some sizes, as far as can be told */
    int peak_count;
    bool lost;
    tz_table seen; /* the hashes of earlier totals */
} ledger;

static void assign_blocks(ledger *l, const tz_graph *graph) {
    for (size_t n = 0; n < graph->nodes.count; n++) {
        const tz_node *node = graph->nodes.items[n];
        for (int i = 0; i < node->input_count; i++)
            if (node->inputs[i] && l->blocks[node->inputs[i]->id])
                l->blocks[node->inputs[i]->id]->readers++;
        for (int i = 0; i < node->output_count; i++) {
            if (!node->outputs[i]) continue;
            const tz_value *viewed = node->op->flags & TZ_OP_VIEW ? node->inputs[0] : NULL;
            l->blocks[node->outputs[i]->id] =
                viewed ? l->blocks[viewed->id] : TZ_NEW(l->arena, block, 1);
        }
    }
    for (size_t i = 0; i < graph->outputs.count; i++) {
        block *output = l->blocks[graph->outputs.items[i].value->id];
        if (output) output->readers++;
    }
}

static void take(ledger *l, const tz_value *value) {
    block *b = l->blocks[value->id];
    b->bytes = bytes_of(l->arena, value->fact);
    l->live = tz_dim_add(l->arena, l->live, b->bytes);
}

static void let_go(ledger *l, const tz_value *value, int reads) {
    block *b = value ? l->blocks[value->id] : NULL;
    if (!b || (b->readers -= reads)) return;
    l->live = tz_dim_sub(l->arena, l->live, b->bytes);
    b->bytes = tz_dim_of(0);
}

static void note_total(ledger *l) {
    uint64_t hash = tz_dim_hash(l->live);
    if (l->live.expr && tz_table_get(&l->seen, &hash, sizeof hash)) return;
    if (l->live.expr) tz_table_put(&l->seen, &hash, sizeof hash, l);
    for (int i = 0; i < l->peak_count; i++)
        if (tz_dim_at_most_unless_empty(l->arena, l->live, l->peaks[i])) return;
    int kept = 0;
    for (int i = 0; i < l->peak_count; i++)
        if (!tz_dim_at_most_unless_empty(l->arena, l->peaks[i], l->live))
            l->peaks[kept++] = l->peaks[i];
    l->peak_count = kept;
    l->lost |= kept == MAX_PEAKS || tz_dim_depends_on_data(l->live);
    if (!l->lost) l->peaks[l->peak_count++] = l->live;
}

tz_dim tz_peak_bytes(tz_arena *arena, const tz_graph *graph, tz_dim *each) {
    ledger l = {arena, TZ_NEW(arena, block *, graph->value_count), .seen = {.arena = arena}};
    for (size_t i = 0; i < graph->inputs.count; i++) {
        const tz_port *port = &graph->inputs.items[i];
        if (port->fallback) continue;
        l.blocks[port->value->id] = TZ_NEW(arena, block, 1);
        l.blocks[port->value->id]->readers = 1; /* the caller keeps it */
        take(&l, port->value);
    }
    assign_blocks(&l, graph);
    note_total(&l);
    for (size_t n = 0; n < graph->nodes.count && (each || !l.lost); n++) {
        const tz_node *node = graph->nodes.items[n];
        for (int i = 0; i < node->output_count; i++)
            if (node->outputs[i] && !(node->op->flags & TZ_OP_VIEW)) take(&l, node->outputs[i]);
        if (each) each[n] = l.live;
        if (!l.lost) note_total(&l);
        for (int i = 0; i < node->input_count; i++) let_go(&l, node->inputs[i], 1);
        for (int i = 0; i < node->output_count; i++) let_go(&l, node->outputs[i], 0);
    }
    tz_dim peak = l.lost ? tz_dim_unknown() : l.peaks[0];
    for (int i = 1; i < l.peak_count; i++) peak = tz_dim_max(arena, peak, l.peaks[i]);
    return peak;
}
