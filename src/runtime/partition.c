#include "runtime/partition.h"

/* Larger results of shapes, such as masks, are cheaper to compute in each run than to keep in each
 * plan. */
enum { MAX_PLANNED_ELEMENTS = 256 };

const tz_backend tz_planner = {.name = "plan"};

typedef struct value_role {
    bool from_shapes, decides_shape, planned;
} value_role;

static bool follows_from_shapes(const tz_node *node, const value_role *roles) {
    if (node->op->flags & TZ_OP_SHAPE_ONLY) return true;
    if (node->op->flags & (TZ_OP_DYNAMIC | TZ_OP_RANDOM | TZ_OP_EFFECT)) return false;
    for (int i = 0; i < node->input_count; i++) {
        const tz_value *input = node->inputs[i];
        if (input && !input->constant && !roles[input->id].from_shapes) return false;
    }
    return true;
}

static bool decides_a_shape(const tz_node *node, const value_role *roles) {
    for (int i = 0; i < node->output_count; i++) {
        const tz_value *output = node->outputs[i];
        if (output && roles[output->id].from_shapes && roles[output->id].decides_shape) return true;
    }
    return false;
}

static bool is_small(const tz_value *value) {
    int64_t count = value ? tz_fact_count(value->fact) : 0;
    return count >= 0 && count <= MAX_PLANNED_ELEMENTS;
}

static bool is_small_sequel(const tz_node *node, const value_role *roles) {
    bool small = true, sequel = false;
    for (int i = 0; i < node->input_count; i++) {
        const tz_value *input = node->inputs[i];
        if (!input) continue;
        sequel |= roles[input->id].planned;
        small &= (input->constant || roles[input->id].planned) && is_small(input);
    }
    for (int i = 0; i < node->output_count; i++) small &= is_small(node->outputs[i]);
    return small && sequel && follows_from_shapes(node, roles);
}

static void mark_planned(tz_arena *arena, tz_graph *graph) {
    value_role *roles = TZ_NEW(arena, value_role, graph->value_count);
    for (size_t n = 0; n < graph->nodes.count; n++) {
        const tz_node *node = graph->nodes.items[n];
        bool from_shapes = follows_from_shapes(node, roles);
        for (int i = 0; i < node->output_count; i++)
            if (node->outputs[i]) roles[node->outputs[i]->id].from_shapes = from_shapes;
    }
    for (size_t n = graph->nodes.count; n-- > 0;) {
        const tz_node *node = graph->nodes.items[n];
        if (node->op->flags & (TZ_OP_SHAPE_ONLY | TZ_OP_DYNAMIC)) continue;
        uint32_t needed = decides_a_shape(node, roles) ? TZ_ALL_INPUTS : node->op->shape_inputs;
        for (int i = 0; i < node->input_count; i++)
            if (node->inputs[i] && tz_mask_has(needed, i))
                roles[node->inputs[i]->id].decides_shape = true;
    }
    for (size_t n = 0; n < graph->nodes.count; n++) {
        tz_node *node = graph->nodes.items[n];
        bool planned = node->op->flags & TZ_OP_SHAPE_ONLY || decides_a_shape(node, roles) ||
                       is_small_sequel(node, roles);
        node->backend = planned ? &tz_planner : NULL;
        for (int i = 0; i < node->output_count; i++)
            if (node->outputs[i]) roles[node->outputs[i]->id].planned = planned;
    }
}

static tazza_status assign(tz_graph *graph, const tz_backends *backends, tazza_error *err) {
    for (size_t n = 0; n < graph->nodes.count; n++) {
        tz_node *node = graph->nodes.items[n];
        for (int i = 0; i < backends->count && !node->backend; i++)
            if (backends->items[i]->supports(node)) node->backend = backends->items[i];
        if (!node->backend)
            return tz_node_fail(err, TAZZA_UNSUPPORTED, node, "no listed back end runs it");
    }
    return TAZZA_OK;
}

tazza_status tz_partition(tz_interpreter *interpreter, tz_graph *graph, const tz_backends *backends,
                          const tz_host *host) {
    if (graph->failure) return TAZZA_OK;
    for (size_t n = 0; n < graph->nodes.count; n++) {
        const tz_node *node = graph->nodes.items[n];
        for (size_t i = 0; i < node->attrs.count; i++)
            if (node->attrs.items[i].type == TZ_ATTR_GRAPH)
                TZ_TRY(tz_partition(interpreter, node->attrs.items[i].graph, backends, host));
    }
    tz_builder b = tz_builder_make(interpreter, graph);
    mark_planned(b.arena, graph);
    TZ_TRY(assign(graph, backends, b.err));
    for (int i = 0; i < backends->count; i++) {
        if (!backends->items[i]->lower) continue;
        TZ_TRY(backends->items[i]->lower(&b, host));
        TZ_TRY(assign(graph, backends, b.err));
    }
    return TAZZA_OK;
}
