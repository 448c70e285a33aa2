#include "runtime/region.h"

#include "infer/infer.h"
#include "passes/fuse.h"

tazza_status tz_infer_body(tz_arena *arena, const tz_graph *body, const tz_fact *const *in,
                           const tz_fact ***facts, tazza_error *err) {
    const tz_fact **known = *facts = TZ_NEW(arena, const tz_fact *, body->value_count);
    for (size_t i = 0; i < body->inputs.count; i++) known[body->inputs.items[i].value->id] = in[i];
    for (size_t n = 0; n < body->nodes.count; n++) {
        const tz_node *node = body->nodes.items[n];
        const tz_fact **read = TZ_NEW(arena, const tz_fact *, node->input_count + TZ_MIN_SLOTS);
        const tz_fact **made = TZ_NEW(arena, const tz_fact *, node->output_count + TZ_MIN_SLOTS);
        for (int i = 0; i < node->input_count; i++)
            if (node->inputs[i]) read[i] = known[node->inputs[i]->id];
        TZ_TRY(tz_infer_static(arena, node, read, made, err));
        for (int i = 0; i < node->output_count; i++)
            if (node->outputs[i]) known[node->outputs[i]->id] = made[i];
    }
    return TAZZA_OK;
}

static tazza_status region_infer(tz_infer *cx) {
    const tz_graph *body = tz_attr_graph(cx->node, "body");
    const tz_fact **facts = NULL;
    TZ_TRY(tz_infer_body(cx->arena, body, cx->in, &facts, cx->err));
    for (int i = 0; i < cx->out_count; i++) cx->out[i] = facts[body->outputs.items[i].value->id];
    return TAZZA_OK;
}

const tz_op tz_op_region = {
    .name = "tazza.Subgraph",
    .schema = "(inputs?...: value) -> (outputs...: value)",
    .attributes = "body: graph, shape_inputs: int",
    .doc = "Nodes that one back end has claimed as a whole.",
    .infer = region_infer,
};

bool tz_decides_shape(const tz_node *node, int input) {
    if (TZ_WITH(conv_grad_input) && node->op == &tz_op_fused) {
        const tz_graph *body = tz_attr_graph(node, "body");
        const tz_node *first = body->nodes.items[0];
        return tz_input(first, input) == body->inputs.items[input].value &&
               tz_decides_shape(first, input);
    }
    return node->op == &tz_op_region ? input < tz_attr_int(node, "shape_inputs")
                                     : tz_mask_has(node->op->shape_inputs, input);
}

/* ---- Finding regions ---- */

typedef TZ_LIST(tz_node *) node_list;

/* Stages run in turn. The odd ones hold the back end's nodes, and the even ones all others. */
typedef struct stager {
    tz_arena *arena, *scratch;
    TZ_LIST(node_list) stages;
    size_t *made_in;  /* by value id; 0 for what no node makes */
    bool *leaves;     /* by value id: it is read outside its stage */
    tz_value **inner; /* by value id: what stands for it in the body being made */
} stager;

static size_t earliest_stage(const stager *s, const tz_node *node, bool ours, size_t stage) {
    for (int i = 0; i < node->input_count; i++) {
        if (!node->inputs[i]) continue;
        /* A plan is cut where a shape waits for a value, and a region cannot be. */
        const size_t ready = s->made_in[node->inputs[i]->id] + (ours && tz_decides_shape(node, i));
        if (ready > stage) stage = ready;
    }
    return stage + (stage % 2 != ours);
}

static void sort_into_stages(stager *s, const tz_graph *graph, const tz_backend *backend) {
    size_t last_effect = 0;
    for (size_t n = 0; n < graph->nodes.count; n++) {
        tz_node *node = graph->nodes.items[n];
        const bool has_effect = tz_node_has_flag(node, TZ_OP_EFFECT);
        const size_t stage =
            earliest_stage(s, node, node->backend == backend, has_effect ? last_effect : 0);
        if (has_effect) last_effect = stage;
        while (s->stages.count <= stage) TZ_PUSH(s->scratch, s->stages, (node_list){0});
        TZ_PUSH(s->scratch, s->stages.items[stage], node);
        for (int i = 0; i < node->input_count; i++)
            if (node->inputs[i] && s->made_in[node->inputs[i]->id] != stage)
                s->leaves[node->inputs[i]->id] = true;
        for (int i = 0; i < node->output_count; i++)
            if (node->outputs[i]) s->made_in[node->outputs[i]->id] = stage;
    }
    for (size_t i = 0; i < graph->outputs.count; i++)
        s->leaves[graph->outputs.items[i].value->id] = true;
}

/* ---- Making one ---- */

typedef TZ_LIST(tz_value *) value_list;

static void add_inputs(const stager *s, size_t stage, bool for_shapes, tz_graph *body,
                       value_list *inputs) {
    const node_list *members = &s->stages.items[stage];
    for (size_t n = 0; n < members->count; n++) {
        const tz_node *node = members->items[n];
        for (int i = 0; i < node->input_count; i++) {
            tz_value *outer = node->inputs[i];
            if (!outer || s->made_in[outer->id] == stage || s->inner[outer->id] ||
                (for_shapes && !tz_decides_shape(node, i)))
                continue;
            tz_value *input = s->inner[outer->id] = tz_value_create(s->arena, body, NULL);
            input->fact = outer->fact;
            TZ_PUSH(s->arena, body->inputs, (tz_port){.value = input});
            TZ_PUSH(s->arena, *inputs, outer);
        }
    }
}

static void add_member(const stager *s, const tz_node *node, tz_graph *body, value_list *outputs) {
    tz_node *copy =
        tz_node_create(s->arena, body, node->op, NULL, node->input_count, node->output_count);
    copy->origin = node->origin;
    copy->attrs = node->attrs;
    for (int i = 0; i < node->input_count; i++)
        if (node->inputs[i]) copy->inputs[i] = s->inner[node->inputs[i]->id];
    for (int i = 0; i < node->output_count; i++) {
        tz_value *outer = node->outputs[i];
        if (!outer) copy->outputs[i] = NULL;
        if (!outer) continue;
        copy->outputs[i]->fact = outer->fact;
        s->inner[outer->id] = copy->outputs[i];
        if (!s->leaves[outer->id]) continue;
        TZ_PUSH(s->arena, body->outputs, (tz_port){.value = copy->outputs[i]});
        TZ_PUSH(s->arena, *outputs, outer);
    }
    TZ_PUSH(s->arena, body->nodes, copy);
}

/* The graph is not changed. */
static tz_node *make_region(const stager *s, size_t stage) {
    const node_list *members = &s->stages.items[stage];
    tz_graph *body = tz_graph_create(s->arena, "region");
    value_list inputs = {0}, outputs = {0};
    add_inputs(s, stage, true, body, &inputs);
    const int64_t shape_inputs = (int64_t)inputs.count;
    add_inputs(s, stage, false, body, &inputs);
    for (size_t n = 0; n < members->count; n++) add_member(s, members->items[n], body, &outputs);
    for (size_t i = 0; i < inputs.count; i++) s->inner[inputs.items[i]->id] = NULL;
    for (size_t i = 0; i < outputs.count; i++) s->inner[outputs.items[i]->id] = NULL;

    tz_node *region = TZ_NEW(s->arena, tz_node, 1);
    *region = (tz_node){.op = &tz_op_region,
                        .origin = members->items[0]->origin,
                        .inputs = inputs.items,
                        .outputs = outputs.items,
                        .input_count = (int)inputs.count,
                        .output_count = (int)outputs.count,
                        .backend = members->items[0]->backend};
    tz_attr_set(s->arena, region, (tz_attr){.name = "body", .type = TZ_ATTR_GRAPH, .graph = body});
    tz_attr_set(s->arena, region, (tz_attr){.name = "shape_inputs", .i = shape_inputs});
    return region;
}

void tz_claim_regions(tz_builder *b, const tz_backend *backend, tz_claimer *claims,
                      void *argument) {
    tz_graph *graph = b->graph;
    tz_arena *scratch = tz_arena_child(b->arena);
    stager s = {.arena = b->arena,
                .scratch = scratch,
                .made_in = TZ_NEW(scratch, size_t, graph->value_count),
                .leaves = TZ_NEW(scratch, bool, graph->value_count),
                .inner = TZ_NEW(scratch, tz_value *, graph->value_count)};
    sort_into_stages(&s, graph, backend);
    graph->nodes.count = 0;
    for (size_t stage = 0; stage < s.stages.count; stage++) {
        node_list nodes = s.stages.items[stage];
        tz_node *region = stage % 2 && nodes.count ? make_region(&s, stage) : NULL;
        if (region && claims(region, argument)) {
            for (int i = 0; i < region->output_count; i++) region->outputs[i]->producer = region;
            nodes = (node_list){&region, 1, 1};
        }
        for (size_t n = 0; n < nodes.count; n++) TZ_PUSH(b->arena, graph->nodes, nodes.items[n]);
    }
    tz_graph_count_uses(graph);
    tz_arena_release(scratch);
}
