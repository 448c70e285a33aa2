/* A Gradient node computes `y` again, with its own inputs in place of the tensors that `xs` and
 * `zs` name, and the gradient pass differentiates that. */
#include "formats/onnx/gradient.h"

#include <string.h>

#include "formats/onnx/outline.h"
#include "graph/gradient.h"
#include "infer/infer.h"
#include "ops/differentiate.h"
#include "ops/support.h"

static int64_t count_of(const tz_node *node, const char *list) {
    const tz_attr *names = tz_attr_find(node, list);
    return names ? names->count : 0;
}

static tazza_status gradient_infer(tz_infer *cx) {
    const int64_t xs = count_of(cx->node, "xs"), zs = count_of(cx->node, "zs");
    if (cx->in_count != xs + zs || cx->out_count > xs)
        return tz_infer_fail(cx, TAZZA_BAD_MODEL,
                             "has %d inputs and %d outputs, but xs names %lld tensors and zs %lld",
                             cx->in_count, cx->out_count, (long long)xs, (long long)zs);
    for (int i = 0; i < cx->out_count; i++) cx->out[i] = tz_fact_broaden(cx->arena, cx->in[i]);
    return TAZZA_OK;
}

const tz_op tz_onnx_gradient = {
    .name = "ai.onnx.preview.training.Gradient",
    .schema = "(Inputs...: value) -> (Outputs?...: value)",
    .attributes = "xs: strings, zs?: strings, y: string",
    .flags = TZ_OP_ANY_RANK,
    .infer = gradient_infer,
};

typedef struct replay {
    tz_builder *b;
    const tz_table *values;
    tz_table copies; /* by the id of the original */
} replay;

static tz_value *named(const replay *r, tazza_string name) {
    tz_value *value = tz_value_resolve(tz_table_get(r->values, name.data, name.size));
    if (!value) tz_builder_fail(r->b, TAZZA_BAD_MODEL, "there is no tensor \"%s\"", name.data);
    return value;
}

/* NULL if it is yet to be computed. */
static tz_value *copy_of(const replay *r, tz_value *value) {
    tz_value *copy = tz_table_get(&r->copies, &value->id, sizeof value->id);
    return copy || value->producer ? copy : value;
}

static void repeat_node(replay *r, const tz_node *node) {
    tz_builder *b = r->b;
    if (node->op == &tz_onnx_gradient)
        tz_builder_fail(b, TAZZA_BAD_MODEL, "y depends on this Gradient, or on a later one");
    if (b->graph->value_count > TZ_ONNX_MAX_INLINED)
        tz_builder_fail(b, TAZZA_UNSUPPORTED, "gradients make the graph too large");
    tz_node *copy =
        tz_node_create(b->arena, b->graph, node->op, NULL, node->input_count, node->output_count);
    copy->capture_count = node->capture_count;
    for (int i = 0; i < node->input_count; i++)
        if (node->inputs[i]) copy->inputs[i] = copy_of(r, tz_value_resolve(node->inputs[i]));
    for (size_t i = 0; i < node->attrs.count; i++) {
        tz_attr attr = node->attrs.items[i];
        if (attr.type == TZ_ATTR_GRAPH) attr.graph = tz_graph_clone(b->arena, attr.graph);
        tz_attr_set(b->arena, copy, attr);
    }
    for (int i = 0; i < node->output_count; i++) {
        tz_value *output = node->outputs[i];
        if (!output)
            copy->outputs[i] = NULL;
        else if (!copy_of(r, output))
            tz_table_put(&r->copies, &output->id, sizeof output->id, copy->outputs[i]);
    }
    tz_emit_node(b, copy);
}

static tz_value *repeat(replay *r, tz_value *y) {
    TZ_LIST(tz_value *) pending = {0};
    TZ_PUSH(r->copies.arena, pending, y);
    while (pending.count && !r->b->status) {
        const size_t before = pending.count;
        tz_value *value = pending.items[before - 1];
        const tz_node *node = copy_of(r, value) ? NULL : value->producer;
        for (int i = 0; node && i < node->input_count; i++) {
            tz_value *input = tz_value_resolve(node->inputs[i]);
            if (input && !copy_of(r, input)) TZ_PUSH(r->copies.arena, pending, input);
        }
        if (pending.count > before) continue;
        if (node) repeat_node(r, node);
        pending.count--;
    }
    return copy_of(r, y);
}

static void differentiate(replay *r, const tz_node *node) {
    tz_builder *b = r->b;
    const tz_attr *xs = tz_attr_find(node, "xs"), *zs = tz_attr_find(node, "zs");
    tz_value **wrt = TZ_NEW(r->copies.arena, tz_value *, node->input_count);
    tz_value **gradients = TZ_NEW(r->copies.arena, tz_value *, node->input_count);
    int count = 0;
    for (int i = 0; i < node->input_count; i++) {
        const tz_value *old = named(r, i < xs->count ? xs->strings[i] : zs->strings[i - xs->count]);
        /* Each gets a value of its own, since one tensor may be given twice. */
        tz_value *own = tz_emit(b, TZ_IN(node->inputs[i]), "Identity");
        if (old) tz_table_put(&r->copies, &old->id, sizeof old->id, own);
        if (tz_output(node, i)) wrt[count++] = own;
    }
    tz_value *y = named(r, tz_attr_find(node, "y")->s);
    if (y) y = repeat(r, y);
    if (b->status || tz_differentiate(b, &y, NULL, 1, wrt, count, gradients)) return;
    for (int i = 0, k = 0; i < node->output_count; i++) {
        if (!node->outputs[i]) continue;
        tz_replace(node->outputs[i], gradients[k] ? tz_emit(b, TZ_IN(gradients[k]), "Identity")
                                                  : tz_emit_zeros(b, wrt[k]));
        k++;
    }
}

static bool expand(tz_builder *b, tz_node *node, void *values) {
    if (node->op != &tz_onnx_gradient) return false;
    /* The pass walks all the nodes of a graph, so the earlier ones are set aside. */
    tz_graph *graph = b->graph, earlier = *graph;
    memset(&graph->nodes, 0, sizeof graph->nodes);
    tz_arena *scratch = tz_arena_child(b->arena);
    differentiate(&(replay){b, values, .copies.arena = scratch}, node);
    tz_arena_release(scratch);
    for (size_t n = 0; n < graph->nodes.count; n++)
        TZ_PUSH(b->arena, earlier.nodes, graph->nodes.items[n]);
    graph->nodes = earlier.nodes;
    return true;
}

tazza_status tz_onnx_expand_gradients(tz_arena *arena, tz_graph **graph, const tz_table *values,
                                      tazza_error *err) {
    bool any = false;
    for (size_t n = 0; n < (*graph)->nodes.count; n++)
        any |= (*graph)->nodes.items[n]->op == &tz_onnx_gradient;
    if (!any) return TAZZA_OK;
    tz_interpreter *interpreter = tz_interpreter_create(arena, err);
    tz_infer_inputs(interpreter, *graph, TZ_SYMBOLS_DISTINCT);
    TZ_TRY(tz_infer_graph(interpreter, *graph));
    tz_builder b = tz_builder_make(interpreter, *graph);
    TZ_TRY(tz_rewrite(&b, expand, (void *)values, NULL));
    *graph = tz_graph_clone(arena, *graph); /* without the facts */
    return TAZZA_OK;
}
