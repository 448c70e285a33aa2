#include "runtime/diagnosis.h"

typedef void visitor(tz_arena *arena, tz_value *constant);

/* A constant is visited once for each use. */
static void visit_constants(tz_arena *arena, const tz_graph *graph, visitor *visit) {
    for (size_t i = 0; i < graph->outputs.count; i++)
        if (graph->outputs.items[i].value->constant) visit(arena, graph->outputs.items[i].value);
    for (size_t n = 0; n < graph->nodes.count; n++) {
        const tz_node *node = graph->nodes.items[n];
        for (int i = 0; i < node->input_count; i++)
            if (node->inputs[i] && node->inputs[i]->constant) visit(arena, node->inputs[i]);
        for (size_t i = 0; i < node->attrs.count; i++)
            if (node->attrs.items[i].type == TZ_ATTR_GRAPH)
                visit_constants(arena, node->attrs.items[i].graph, visit);
    }
}

static void keep_if_small(tz_arena *arena, tz_value *value) {
    const tz_data *data = value->constant;
    tz_data kept = data->count <= TZ_MAX_ELEMENTS && data->data
                       ? tz_data_copy(arena, data)
                       : tz_tensor_view(data->dtype, data->rank, data->dims, NULL);
    value->constant = tz_arena_copy(arena, &kept, 1, sizeof kept);
    value->fact = NULL;
}

const tz_graph *tz_outline_create(tz_arena *arena, const tz_graph *graph) {
    tz_graph *outline = tz_graph_clone(arena, graph);
    visit_constants(arena, outline, keep_if_small);
    for (size_t i = 0; i < outline->inputs.count; i++) outline->inputs.items[i].fallback = NULL;
    return outline;
}

static void forget_if_dropped(tz_arena *arena, tz_value *value) {
    if (value->constant->data) return;
    value->fact = tz_fact_of(arena, value->constant, false);
    value->constant = NULL;
}

bool tz_diagnose(const tz_graph *outline, tz_frame *frame, tazza_error *err) {
    tz_arena *arena = tz_arena_child(tz_frame_memory(frame));
    tz_graph *graph = tz_graph_clone(arena, outline);
    visit_constants(arena, graph, forget_if_dropped);
    for (size_t i = 0; i < graph->inputs.count; i++)
        graph->inputs.items[i].declared = tz_fact_of(arena, tz_frame_input(frame, i), false);
    tazza_error found;
    tz_interpreter *interpreter = tz_interpreter_create(arena, &found);
    tz_infer_inputs(interpreter, graph, TZ_SYMBOLS_DISTINCT);
    if (tz_infer_graph(interpreter, graph) != TAZZA_BAD_SHAPE) return false;
    *err = found;
    return true;
}
