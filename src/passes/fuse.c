#include "passes/fuse.h"

static tazza_status fused_infer(tz_infer *cx) {
    const tz_graph *body = tz_attr_graph(cx->node, "body");
    const tz_fact **facts = TZ_NEW(cx->arena, const tz_fact *, body->value_count);
    for (int i = 0; i < cx->in_count; i++) facts[body->inputs.items[i].value->id] = cx->in[i];
    for (size_t n = 0; n < body->nodes.count; n++) {
        const tz_node *node = body->nodes.items[n];
        const tz_fact *in[TZ_MIN_SLOTS] = {0};
        for (int i = 0; i < node->input_count; i++)
            in[i] = node->inputs[i] ? facts[node->inputs[i]->id] : NULL;
        tz_infer inner = *cx;
        inner.node = node;
        inner.in = in;
        inner.in_count = node->input_count;
        TZ_TRY(node->op->infer(&inner));
        facts[node->outputs[0]->id] = cx->out[0];
    }
    return TAZZA_OK;
}

const tz_op tz_op_fused = {
    .name = "tazza.Fused",
    .schema = "(inputs...: value) -> (output: value)",
    .attributes = "body: graph",
    .doc = "Elementwise operators, perhaps after a product or convolution, run in one pass.",
    .infer = fused_infer,
};

enum { NEAR = 4 }; /* nodes */

typedef struct group {
    TZ_LIST(tz_node *) members; /* last to first, without the anchor */
    tz_node *root, *anchor;
    bool closed; /* by its root, a reduction */
} group;

/* A producer that is certainly broadcast would be computed again for each repeat. */
static bool is_smaller(const tz_fact *part, const tz_fact *whole) {
    if (part->rank == TZ_UNKNOWN || whole->rank == TZ_UNKNOWN) return false;
    for (int axis = 1; axis <= whole->rank; axis++)
        if ((axis > part->rank || tz_dim_is(tz_dim_at(part, -axis), 1)) &&
            !tz_dim_is(tz_dim_at(whole, -axis), 1))
            return true;
    return false;
}

/* Whether it could be in the epilogue of an anchor, with only such nodes in between. */
static bool follows_anchor(const tz_node *node, tz_fusion_role (*role_of)(const tz_node *node),
                           int distance) {
    for (int i = 0; distance > 0 && i < node->input_count; i++) {
        const tz_value *input = node->inputs[i];
        if (!input || !input->producer || input->uses > 1 ||
            is_smaller(input->fact, node->outputs[0]->fact))
            continue;
        const tz_fusion_role role = role_of(input->producer);
        if (role == TZ_FUSE_ANCHOR ||
            (role == TZ_FUSE_ELEMENTWISE && follows_anchor(input->producer, role_of, distance - 1)))
            return true;
    }
    return false;
}

static bool admits(const group *g, const tz_node *node, tz_fusion_role role, int most_nodes) {
    if (!g->members.count || (int)g->members.count + (g->anchor != NULL) >= most_nodes)
        return false;
    if (role == TZ_FUSE_CLOSING || (role == TZ_FUSE_ANCHOR && (g->anchor || g->closed)))
        return false;
    const tz_node *root = g->root;
    return !is_smaller(node->outputs[0]->fact,
                       (g->closed ? root->inputs[0] : root->outputs[0])->fact);
}

typedef struct body_maker {
    tz_arena *arena;
    tz_graph *body;
    TZ_LIST(tz_value *) inputs;
    tz_value **inner; /* by outer id; cleared after each group */
} body_maker;

static tz_value *add_input(body_maker *m, tz_value *outer) {
    tz_value *input = tz_value_create(m->arena, m->body, NULL);
    input->fact = outer->fact;
    TZ_PUSH(m->arena, m->body->inputs, (tz_port){.value = input});
    TZ_PUSH(m->arena, m->inputs, outer);
    return input;
}

static void add_member(body_maker *m, const tz_node *node, bool is_anchor) {
    tz_node *copy = tz_node_create(m->arena, m->body, node->op, node->inputs, node->input_count, 1);
    copy->origin = node->origin;
    copy->attrs = node->attrs;
    for (int i = 0; i < node->input_count; i++) {
        tz_value *outer = node->inputs[i];
        if (!outer) continue;
        if (!is_anchor && !m->inner[outer->id]) m->inner[outer->id] = add_input(m, outer);
        copy->inputs[i] = is_anchor ? add_input(m, outer) : m->inner[outer->id];
    }
    copy->outputs[0]->fact = node->outputs[0]->fact;
    m->inner[node->outputs[0]->id] = copy->outputs[0];
    TZ_PUSH(m->arena, m->body->nodes, copy);
}

/* The root becomes the fused node in place, which leaves the other members dead. */
static void merge(tz_arena *arena, const group *g, tz_value **inner) {
    tz_node *root = g->root;
    body_maker m = {arena, tz_graph_create(arena, "fused"), .inner = inner};
    if (g->anchor) add_member(&m, g->anchor, true);
    for (size_t i = g->members.count; i-- > 0;) add_member(&m, g->members.items[i], false);

    TZ_PUSH(arena, m.body->outputs, (tz_port){.value = inner[root->outputs[0]->id]});
    tz_graph_count_uses(m.body);
    for (size_t i = 0; i < m.inputs.count; i++) inner[m.inputs.items[i]->id] = NULL;
    for (size_t i = 0; i < g->members.count; i++) inner[g->members.items[i]->outputs[0]->id] = NULL;
    if (g->anchor) inner[g->anchor->outputs[0]->id] = NULL;
    *root = (tz_node){.op = &tz_op_fused,
                      .origin = m.body->nodes.items[0]->origin,
                      .inputs = m.inputs.items,
                      .input_count = (int)m.inputs.count,
                      .outputs = root->outputs,
                      .output_count = 1};
    tz_attr_set(arena, root, (tz_attr){.name = "body", .type = TZ_ATTR_GRAPH, .graph = m.body});
}

/* Walks backwards, so that a node's readers are placed before it is. It joins their group if they
 * are all in the same one, since then nothing else needs its result. */
void tz_fuse(tz_builder *b, tz_fusion_role (*role_of)(const tz_node *node), int most_nodes) {
    tz_graph *graph = b->graph;
    group outside = {0}, **readers = TZ_NEW(b->arena, group *, graph->value_count);
    TZ_LIST(group *) groups = {0};
    for (size_t i = 0; i < graph->outputs.count; i++)
        readers[graph->outputs.items[i].value->id] = &outside;
    for (size_t n = graph->nodes.count; n-- > 0;) {
        tz_node *node = graph->nodes.items[n];
        tz_fusion_role role = role_of(node);
        group *home = role ? readers[node->outputs[0]->id] : &outside;
        /* Where two branches meet, each keeps its own bias, which it can add in registers. */
        if (role && home && home->anchor && follows_anchor(node, role_of, NEAR)) home = NULL;
        if (role && !(home && admits(home, node, role, most_nodes))) {
            home = TZ_NEW(b->arena, group, 1);
            home->root = node;
            home->closed = role == TZ_FUSE_CLOSING;
            TZ_PUSH(b->arena, groups, home);
        }
        if (role == TZ_FUSE_ANCHOR)
            home->anchor = node;
        else if (role)
            TZ_PUSH(b->arena, home->members, node);
        for (int i = 0; i < node->input_count; i++) {
            if (!node->inputs[i]) continue;
            group **reader = &readers[node->inputs[i]->id];
            *reader = role != TZ_FUSE_ANCHOR && (!*reader || *reader == home) ? home : &outside;
        }
    }
    tz_value **inner = TZ_NEW(b->arena, tz_value *, graph->value_count);
    for (size_t i = 0; i < groups.count; i++) merge(b->arena, groups.items[i], inner);
    tz_graph_sweep(graph);
}
