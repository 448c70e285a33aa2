/* The part of tz_simplify whose result is still plain ONNX, and keeps quantised weights small. */
#include <string.h>

#include "passes/quantizer/parts.h"
#include "passes/rules.h"

/* Some exporters list all weights as inputs with a default. Those of layers become constants, and
 * those that nothing reads go. */
static void freeze_weights(tz_builder *b) {
    tz_graph *graph = b->graph;
    bool *is_weight = TZ_NEW(b->arena, bool, graph->value_count);
    for (size_t n = 0; n < graph->nodes.count; n++) {
        const tz_node *node = graph->nodes.items[n];
        const tz_op *op = node->op;
        if (op == &tz_op_gather || op == &tz_op_transpose) is_weight[node->inputs[0]->id] = true;
        if (op != &tz_op_conv && op != &tz_op_gemm && op != &tz_op_matmul &&
            op != &tz_op_batch_normalization)
            continue;
        for (int i = 1; i < node->input_count; i++)
            if (node->inputs[i]) is_weight[node->inputs[i]->id] = true;
    }
    tz_graph_count_uses(graph);
    size_t kept = 0;
    for (size_t i = 0; i < graph->inputs.count; i++) {
        const tz_port port = graph->inputs.items[i];
        if (port.fallback && !port.is_variable &&
            (!port.value->uses ||
             (is_weight[port.value->id] && port.fallback->dtype == TAZZA_FLOAT32)))
            tz_replace(port.value, tz_emit_constant(b, port.fallback));
        else
            graph->inputs.items[kept++] = port;
    }
    graph->inputs.count = kept;
}

static bool expand_own(tz_builder *b, tz_node *node, void *argument) {
    (void)argument;
    if (!node->op->expand || strncmp(node->op->name, "tazza.", 6) != 0) return false;
    node->op->expand(b, node);
    return true;
}

static bool tidy(tz_builder *b, tz_node *node, void *pass) {
    if (!node->op->reference || node->op == &tz_op_dequantize_linear) return false;
    return tz_drop_identity(b, node, pass) || tz_fold(b, node, pass) ||
           tz_simplify_reshape(b, node, pass) || tz_absorb_pad(b, node, pass) ||
           tz_fold_affine(b, node, pass);
}

tazza_status tz_tidy_layers(tz_builder *b) {
    freeze_weights(b);
    b->graph = tz_graph_clone(b->arena, b->graph); /* which settles the replacements */
    tz_infer_inputs(b->interpreter, b->graph, TZ_SYMBOLS_DISTINCT);
    TZ_TRY(tz_infer_graph(b->interpreter, b->graph));
    for (bool changed = true; changed;) {
        changed = false;
        TZ_TRY(tz_rewrite(b, expand_own, NULL, &changed));
    }
    int64_t budget = tz_constant_budget(b->graph);
    /* The second walk finds the uses exact, where the first one dropped readers. */
    for (int walk = 0; walk < 2; walk++) {
        tz_arena *scratch = tz_arena_child(b->arena);
        tz_pass pass = {&budget, scratch, .seen.arena = scratch, .key.arena = scratch};
        tz_prepare_fold(&pass, b->graph);
        TZ_TRY(tz_rewrite(b, tidy, &pass, NULL));
        tz_arena_release(scratch);
    }
    return TAZZA_OK;
}
