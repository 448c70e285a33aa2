/* The order of the passes. */
#include "passes/passes.h"

#include "passes/rules.h"
#include "passes/widen.h"

static bool is_composition(const tz_op *op) { return op->expand && !op->reference; }

static bool expand(tz_builder *b, tz_node *node, void *argument) {
    (void)argument;
    if (!is_composition(node->op)) return false;
    node->op->expand(b, node);
    return true;
}

static bool has_composition(const tz_graph *graph) {
    for (size_t n = 0; n < graph->nodes.count; n++)
        if (is_composition(graph->nodes.items[n]->op)) return true;
    return false;
}

/* A composition may be made of others, so it takes a walk for each level. */
static tazza_status expand_all(tz_builder *b) {
    for (int level = 0; level < TZ_MAX_NESTING; level++) {
        TZ_TRY(tz_rewrite(b, expand, NULL, NULL));
        if (!has_composition(b->graph)) return TAZZA_OK;
    }
    return tz_fail(b->err, TAZZA_UNSUPPORTED, "operators are composed over %d levels deep",
                   TZ_MAX_NESTING);
}

/* Softmax is recognised this early because attention is recognised by it. */
static bool declutter(tz_builder *b, tz_node *node, void *pass) {
    return tz_fold(b, node, pass) || (TZ_WITH(if) && tz_inline_if(b, node, pass)) ||
           tz_drop_identity(b, node, pass) || tz_simplify_reshape(b, node, pass) ||
           (TZ_WITH(pad) && tz_absorb_pad(b, node, pass)) ||
           (TZ_WITH(exp) && tz_recognise_softmax(b, node, pass)) ||
           tz_merge_duplicate(b, node, pass);
}

static bool recognise(tz_builder *b, tz_node *node, void *pass) {
    const bool has_norms = TZ_WITH(layer_normalization) || TZ_WITH(rms_normalization);
    return (TZ_WITH(gelu) && tz_recognise_gelu(b, node, pass)) ||
           (TZ_WITH(hard_swish) && tz_recognise_hard_swish(b, node, pass)) ||
           (has_norms && tz_recognise_norm(b, node, pass)) ||
           (TZ_WITH(attend) && tz_recognise_attention(b, node, pass)) ||
           (TZ_WITH(quantize_linear) && tz_recognise_requantization(b, node, pass));
}

enum { DECODES = TZ_WITH(dequantize_linear) | TZ_WITH(dequantize_n_bits) };

static bool decodes(const tz_op *op) {
    return op == &tz_op_dequantize_linear || op == &tz_op_dequantize_n_bits;
}

/* Comes first, since folding would turn the weights into floats. */
static bool keep_integers(tz_builder *b, tz_node *node, void *pass) {
    return (!decodes(node->op) && tz_fold(b, node, pass)) || tz_drop_identity(b, node, pass) ||
           (DECODES && (tz_recognise_integer_product(b, node, pass) ||
                        tz_recognise_coded_product(b, node, pass)));
}

/* GELU is known by its constants, which are only as near as their type lets them be. */
static bool settle_halves(tz_builder *b, tz_node *node, void *pass) {
    return (!decodes(node->op) && tz_fold(b, node, pass)) || tz_drop_identity(b, node, pass) ||
           (TZ_WITH(gelu) && tz_recognise_gelu(b, node, pass));
}

static bool dequantizes(const tz_graph *graph) {
    for (size_t n = 0; DECODES && n < graph->nodes.count; n++)
        if (decodes(graph->nodes.items[n]->op)) return true;
    return false;
}

static bool keep(tz_builder *b, tz_node *node, void *pass) {
    (void)b, (void)node, (void)pass;
    return false;
}

static tazza_status walk(tz_builder *b, tz_rule *rule, tz_pass *pass) {
    tz_arena *scratch = tz_arena_child(b->arena);
    *pass = (tz_pass){pass->budget, scratch, .seen.arena = scratch, .key.arena = scratch};
    if (rule == declutter || rule == keep_integers || rule == settle_halves)
        tz_prepare_fold(pass, b->graph);
    tazza_status status = tz_rewrite(b, rule, pass, NULL);
    tz_arena_release(scratch);
    return status;
}

enum { WIDENS = TZ_WITH(cpu) & TZ_WITH(cast) & TZ_WITH(float16) };

static tazza_status expand_and_widen(tz_builder *b, int64_t *budget, tz_widening *widening) {
    const int first_expanded = b->graph->value_count;
    TZ_TRY(expand_all(b));
    if (!WIDENS || !widening->halves || !tz_has_halves(b->graph)) return TAZZA_OK;
    if (budget) TZ_TRY(walk(b, settle_halves, &(tz_pass){.budget = budget}));
    return tz_widen(b, widening, first_expanded);
}

/* `budget` is NULL unless the graph is to be optimised. */
static tazza_status simplify(tz_interpreter *interpreter, tz_graph *graph, int64_t *budget,
                             tz_widening *widening) {
    tz_builder b = tz_builder_make(interpreter, graph);
    if (graph->failure) return tz_rewrite(&b, keep, NULL, NULL); /* settles its captures */
    TZ_TRY(expand_and_widen(&b, budget, widening));
    tz_pass pass = {.budget = budget};
    if (budget && dequantizes(graph)) TZ_TRY(walk(&b, keep_integers, &pass));
    pass.inlined = true;
    for (int level = 0; budget && pass.inlined && level < TZ_MAX_NESTING; level++) {
        TZ_TRY(walk(&b, declutter, &pass));
        if (pass.inlined) TZ_TRY(expand_and_widen(&b, budget, widening));
    }
    for (size_t n = 0; n < graph->nodes.count; n++) {
        tz_node *node = graph->nodes.items[n];
        if (budget) tz_push_constants(b.arena, node);
        tz_graph *inner;
        for (int g = 0; (inner = tz_node_subgraph(node, g)); g++)
            TZ_TRY(simplify(interpreter, inner, budget, widening));
        if (budget) tz_drop_unused_captures(node);
    }
    if (!budget) return TAZZA_OK;
    tz_graph_sweep(graph);
    TZ_TRY(walk(&b, recognise, &pass));
    if (TZ_WITH(conv) || TZ_WITH(gemm) || TZ_WITH(matmul) || TZ_WITH(conv_transpose) ||
        TZ_WITH(batch_normalization))
        TZ_TRY(walk(&b, tz_fold_affine, &pass));
    TZ_TRY(walk(&b, declutter, &pass));
    return pass.inlined ? simplify(interpreter, graph, NULL, widening) : TAZZA_OK;
}

tazza_status tz_simplify(tz_interpreter *interpreter, tz_graph *graph, bool optimize,
                         tz_halves halves) {
    int64_t budget = optimize ? tz_constant_budget(graph) : 0;
    tz_widening widening = {halves, {.arena = tz_builder_make(interpreter, graph).arena}};
    return simplify(interpreter, graph, optimize ? &budget : NULL, &widening);
}
