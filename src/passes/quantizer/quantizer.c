/* The order of the quantiser's steps, and the two that need no ranges: tables and dynamic products.
 */
#include <string.h>

#include "passes/quantizer/parts.h"

/* A narrower table is likely to hold coordinates or the like, and its scales would eat the gain. */
enum { LEAST_TABLE_WIDTH = 16, LEAST_TABLE_SIZE = 1024 };

static void tally(tz_quantizer *q, const tz_node *node, const char *reason) {
    for (size_t i = 0; i < q->tallies.count; i++) {
        tz_tally *tally = &q->tallies.items[i];
        if (tally->op != node->op->name ||
            strcmp(tally->reason ? tally->reason : "", reason ? reason : "") != 0)
            continue;
        tally->count++;
        return;
    }
    TZ_PUSH(q->b.arena, q->tallies, (tz_tally){node->op->name, reason, 1});
}

static bool is_product(const tz_node *node) {
    return node->op == &tz_op_conv || node->op == &tz_op_gemm || node->op == &tz_op_matmul;
}

static void survey(tz_quantizer *q, const tz_graph *graph, bool is_main) {
    for (size_t n = 0; n < graph->nodes.count; n++) {
        const tz_node *node = graph->nodes.items[n];
        const char *name = node->op->name;
        tz_layer layer;
        if (strstr(name, "Integer") || strstr(name, "QLinear") || strstr(name, "NBits"))
            tally(q, node, "already quantised");
        else if (is_product(node))
            tally(q, node, is_main ? tz_read_layer(node, q->mode, &layer) : "in a subgraph");
        else if (node->op->multiply_adds)
            tally(q, node, "no 8-bit form");
        const tz_graph *inner;
        for (int g = 0; (inner = tz_node_subgraph(node, g)); g++) survey(q, inner, false);
    }
}

/* Only the rows that are looked up become floats again. */
static bool quantize_table(tz_builder *b, tz_node *node, void *quantizer) {
    const tz_data *table = node->op == &tz_op_gather ? tz_constant_of(node->inputs[0]) : NULL;
    if (!table || table->dtype != TAZZA_FLOAT32 || table->rank != 2 ||
        tz_attr_int(node, "axis") % 2 || table->dims[1] < LEAST_TABLE_WIDTH ||
        table->count < LEAST_TABLE_SIZE || !tz_all_finite(table))
        return false;
    tally(quantizer, node, NULL);
    const tz_layer layer = {node->inputs[0], 0, table->dims[0]};
    const tz_coded_weights w = tz_code_weights(quantizer, &layer, NULL, false);
    tz_value *rows = tz_emit(b, TZ_IN(w.codes, node->inputs[1]), "Gather");
    tz_value *scales = tz_emit(b, TZ_IN(w.scales, node->inputs[1]), "Gather");
    rows = tz_emit(b, TZ_IN(rows), "Cast to=%d", TAZZA_FLOAT32);
    scales = tz_emit(b, TZ_IN(scales, TZ_INTS(b, -1)), "Unsqueeze");
    return tz_become(node, tz_emit(b, TZ_IN(rows, scales), "Mul"));
}

static bool quantize_dynamically(tz_builder *b, tz_node *node, void *quantizer) {
    tz_quantizer *q = quantizer;
    tz_layer layer;
    if (!is_product(node) || tz_read_layer(node, q->mode, &layer)) return false;
    const int *id = &node->inputs[0]->id;
    tz_value **x = (tz_value **)tz_table_get(&q->activations, id, sizeof *id);
    if (!x) x = tz_emit_many(b, 3, TZ_IN(node->inputs[0]), "DynamicQuantizeLinear");
    tz_table_put(&q->activations, id, sizeof *id, (void *)x);
    const tz_coded_weights w = tz_code_weights(q, &layer, NULL, true);
    tz_value *y = tz_emit(b, TZ_IN(x[0], w.codes, x[2], w.zeros), "MatMulInteger");
    tz_value *factors = tz_emit(b, TZ_IN(x[1], w.scales), "Mul");
    y = tz_emit(b, TZ_IN(tz_emit(b, TZ_IN(y), "Cast to=%d", TAZZA_FLOAT32), factors), "Mul");
    return tz_become(node, tz_input(node, 2) ? tz_emit(b, TZ_IN(y, node->inputs[2]), "Add") : y);
}

static tazza_status require_work(const tz_quantizer *q, tazza_error *err) {
    for (size_t i = 0; i < q->tallies.count; i++)
        if (!q->tallies.items[i].reason) return TAZZA_OK;
    tz_fail(err, TAZZA_UNSUPPORTED, "there is nothing to quantise%s",
            q->tallies.count ? "" : ": the model has no Conv, Gemm, MatMul or embedding table");
    for (size_t i = 0; i < q->tallies.count; i++) {
        const tz_tally *tally = &q->tallies.items[i];
        tz_explain(err, "%s %zu %s (%s)", i ? "," : ":", tally->count, tally->op, tally->reason);
    }
    return TAZZA_UNSUPPORTED;
}

tazza_status tz_quantizer_create(tz_arena *arena, const tz_graph *graph, tz_quantization mode,
                                 tz_quantizer **out, tazza_error *err) {
    tz_quantizer *q = *out = TZ_NEW(arena, tz_quantizer, 1);
    *q = (tz_quantizer){
        .mode = mode,
        .b = tz_builder_make(tz_interpreter_create(arena, err), tz_graph_clone(arena, graph)),
        .weights.arena = arena,
        .activations.arena = arena,
    };
    TZ_TRY(tz_tidy_layers(&q->b));
    survey(q, q->b.graph, true);
    TZ_TRY(tz_rewrite(&q->b, quantize_table, q, NULL));
    TZ_TRY(require_work(q, err));
    if (mode == TZ_QUANTIZE_STATIC) tz_plan_static(q);
    return TAZZA_OK;
}

tazza_status tz_quantizer_finish(tz_quantizer *q, tz_graph **out) {
    TZ_TRY(q->mode == TZ_QUANTIZE_STATIC ? tz_apply_static(q)
                                         : tz_rewrite(&q->b, quantize_dynamically, q, NULL));
    *out = tz_graph_clone(q->b.arena, q->b.graph);
    return TAZZA_OK;
}
