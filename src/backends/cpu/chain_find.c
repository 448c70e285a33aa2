/* Which layers become chains, and which take the gates of squeeze-and-excite. */
#include "backends/cpu/conv.h"
#include "backends/cpu/layout.h"

/* ---- Gates ---- */

/* Whether it has one factor for each channel of each image of `x`, or of all alike. */
static bool is_gate(const tz_fact *gate, const tz_fact *x, int64_t channels) {
    const int last = x->rank - 1;
    bool suits = x->rank >= 3 && gate->rank == x->rank && tz_dim_is(gate->dims[last], channels) &&
                 tz_dim_is(x->dims[last], channels) &&
                 (tz_dim_is(gate->dims[0], 1) || tz_dim_equal(gate->dims[0], x->dims[0]));
    for (int axis = 1; suits && axis < last; axis++) suits = tz_dim_is(gate->dims[axis], 1);
    return suits;
}

bool tz_absorb_gates(tz_builder *b, tz_node *node, void *lowering) {
    (void)b;
    if (node->op != &tz_cpu_conv) return false;
    const tz_node *product = node->inputs[0]->producer;
    const tz_data *w = node->inputs[1]->constant;
    if (!product || product->op != &tz_op_mul || node->inputs[0]->uses != 1 ||
        (product->backend && product->backend != &tz_backend_cpu) || !w || !w->count ||
        w->count != w->dims[0] * w->dims[1] || tz_attr_int(node, "group") != 1 ||
        !tz_has_no_padding(node))
        return false;
    for (int i = 0; i < 2; i++) {
        tz_value *gate = product->inputs[i], *x = product->inputs[1 - i];
        if (gate->constant || !is_gate(gate->fact, x->fact, w->dims[1])) continue;
        tz_replace(node->outputs[0], tz_emit_like(lowering, &tz_cpu_conv, node,
                                                  TZ_IN(x, node->inputs[1], gate), 1, NULL)
                                         ->outputs[0]);
        return true;
    }
    return false;
}

/* ---- Chains ---- */

typedef enum kind { NO_STAGE, POINTWISE, DEPTHWISE, STEM, DENSE, POOL } kind;

/* A node's place in a chain, by the id of its result. */
typedef struct link {
    kind kind;
    tz_node *node, *means;
    struct link *before, *after;
} link;

static bool is_float_image(const tz_value *value) {
    return value && value->fact->dtype == TAZZA_FLOAT32 && value->fact->rank == 4;
}

static const tz_data *weights_of(const tz_node *stage) {
    return stage->op == &tz_op_fused ? stage->inputs[1]->constant : NULL;
}

static kind kind_of(const tz_node *node) {
    enum { FEW_CHANNELS = 8 };
    if (!node->output_count || !is_float_image(node->outputs[0])) return NO_STAGE;
    if (node->op == &tz_cpu_max_pool || node->op == &tz_cpu_average_pool) return POOL;
    if (node->op != &tz_op_fused || tz_anchor(node)->op != &tz_cpu_conv ||
        node->input_count > TZ_MOST_STAGE_INPUTS)
        return NO_STAGE;
    const tz_data *w = weights_of(node);
    if (!w || w->rank != 4 || !w->count) return NO_STAGE;
    const int64_t groups = tz_attr_int(tz_anchor(node), "group");
    if (groups > 1) return groups == w->dims[0] && w->dims[1] == 1 ? DEPTHWISE : NO_STAGE;
    return w->dims[2] * w->dims[3] == 1 ? POINTWISE : w->dims[1] <= FEW_CHANNELS ? STEM : DENSE;
}

/* Between two products, either the image is a narrow one or the arithmetic hides its traffic. */
static bool may_follow(kind first, kind second) {
    if (!first || first == POOL) return false;
    return second == POOL || (second == DEPTHWISE && first != DENSE) ||
           (second == POINTWISE && (first == DEPTHWISE || first == STEM));
}

/* Whether only the next stage reads it, and it might be worth keeping in one core's cache. */
static bool is_worth_sparing(const tz_value *image, const tz_host *host) {
    const int64_t count = tz_fact_count(image->fact);
    return image->uses == 1 && (count < 0 || count * (int64_t)sizeof(float) > host->l2_size / 16);
}

/* Whether the weights of both parts stay in the cache beside the bands. A second depthwise stage
 * would have all before it computed again at the start of each task. */
static bool fit_together(const link *first, const link *second, const tz_host *host) {
    int64_t count = 0, depthwise = 0, bytes = 0;
    for (int side = 0; side < 2; side++) {
        for (const link *l = side ? second : first; l; l = side ? l->after : l->before) {
            count++;
            depthwise += l->kind == DEPTHWISE;
            bytes += weights_of(l->node) ? (int64_t)tz_bytes(weights_of(l->node)) : 0;
        }
    }
    return count <= TZ_MOST_STAGES && depthwise <= 1 && bytes <= host->l2_size / 2;
}

static bool is_mean_of_pixels(const tz_node *node) {
    if (!TZ_KEEPS_MEANS || node->op != &tz_op_fused || node->input_count != 2) return false;
    const tz_node *first = tz_anchor(node);
    return first->op == &tz_op_reduce_mean &&
           tz_reduced_axes(first, node->inputs[1], 4) == (1U << 1 | 1U << 2);
}

/* The last stage becomes the chain in place, which leaves the others dead. */
static void join(tz_builder *b, const link *first) {
    tz_arena *arena = b->arena;
    tz_graph *body = tz_graph_create(arena, "chain");
    TZ_LIST(tz_value *) inputs = {0};
    tz_value *image = NULL;
    const link *last = first;
    for (const link *l = first; l; last = l, l = l->after) {
        const tz_node *stage = l->node;
        tz_node *copy =
            tz_node_create(arena, body, stage->op, stage->inputs, stage->input_count, 1);
        copy->origin = stage->origin;
        copy->attrs = stage->attrs;
        for (int i = image != NULL; i < copy->input_count; i++) {
            TZ_PUSH(arena, inputs, copy->inputs[i]);
            copy->inputs[i] = tz_value_create(arena, body, NULL);
            TZ_PUSH(arena, body->inputs, (tz_port){.value = copy->inputs[i]});
        }
        if (image) copy->inputs[0] = image;
        image = copy->outputs[0];
        TZ_PUSH(arena, body->nodes, copy);
    }
    TZ_PUSH(arena, body->outputs, (tz_port){.value = image});
    tz_node *chain = last->node, *means = last->means;
    tz_value *outputs[] = {chain->outputs[0], means ? means->outputs[0] : NULL};
    *chain = (tz_node){.op = &tz_cpu_chain,
                       .origin = first->node->origin,
                       .inputs = inputs.items,
                       .input_count = (int)inputs.count,
                       .outputs = tz_arena_copy(arena, (void *)outputs, 2, sizeof(tz_value *)),
                       .output_count = means ? 2 : 1};
    tz_attr_set(arena, chain, (tz_attr){.name = "body", .type = TZ_ATTR_GRAPH, .graph = body});
    if (!means) return;
    tz_attr_set(arena, chain,
                (tz_attr){.name = "means", .type = TZ_ATTR_INT, .i = outputs[1]->fact->rank});
    outputs[1]->producer = chain;
    means->outputs[0] = NULL;
}

static void link_stages(const tz_graph *graph, link *links, const tz_host *host,
                        bool at_depthwise) {
    for (size_t n = 0; n < graph->nodes.count; n++) {
        const tz_node *node = graph->nodes.items[n];
        if (!kind_of(node)) continue;
        link *first = &links[node->inputs[0]->id], *second = &links[node->outputs[0]->id];
        if (at_depthwise == (first->kind == DEPTHWISE || second->kind == DEPTHWISE) &&
            may_follow(first->kind, second->kind) && is_worth_sparing(node->inputs[0], host) &&
            fit_together(first, second, host))
            first->after = second, second->before = first;
    }
}

void tz_find_chains(tz_builder *b, const tz_host *host) {
    const tz_graph *graph = b->graph;
    link *links = TZ_NEW(b->arena, link, graph->value_count);
    for (size_t n = 0; n < graph->nodes.count; n++) {
        tz_node *node = graph->nodes.items[n];
        if (kind_of(node)) links[node->outputs[0]->id] = (link){kind_of(node), .node = node};
        if (is_mean_of_pixels(node) && links[node->inputs[0]->id].kind == DEPTHWISE)
            links[node->inputs[0]->id].means = node;
    }
    /* The images on both sides of a depthwise layer are the wide ones, so they come first. */
    link_stages(graph, links, host, true);
    link_stages(graph, links, host, false);
    for (int id = 0; id < graph->value_count; id++)
        if (!links[id].before && (links[id].after || links[id].means)) join(b, &links[id]);
    tz_graph_sweep(b->graph);
}

/* ---- The operator ---- */

tazza_status tz_infer_stages(const tz_infer *cx, const tz_fact **images) {
    const tz_graph *body = tz_attr_graph(cx->node, "body");
    for (size_t s = 0, next = 0; s < body->nodes.count; s++) {
        const tz_node *stage = body->nodes.items[s];
        const tz_fact *in[TZ_MIN_SLOTS] = {0}, *out[TZ_MIN_SLOTS] = {0};
        for (int i = 0; i < stage->input_count; i++)
            in[i] = s && !i ? images[s - 1] : cx->in[next++];
        tz_infer inner = *cx;
        inner.node = stage;
        inner.in = in;
        inner.out = out;
        inner.in_count = stage->input_count;
        inner.out_count = 1;
        TZ_TRY(stage->op->infer(&inner));
        images[s] = out[0];
    }
    return TAZZA_OK;
}

static tazza_status chain_infer(tz_infer *cx) {
    const tz_fact *images[TZ_MOST_STAGES];
    TZ_TRY(tz_infer_stages(cx, images));
    cx->out[0] = images[tz_attr_graph(cx->node, "body")->nodes.count - 1];
    if (cx->node->output_count == 1) return TAZZA_OK;
    const int rank = (int)tz_attr_int(cx->node, "means");
    tz_dim dims[] = {tz_dim_at(cx->out[0], 0), tz_dim_of(1), tz_dim_of(1), tz_dim_of(1)};
    dims[rank - 1] = tz_dim_at(cx->out[0], 3);
    cx->out[1] = tz_fact_tensor(cx->arena, TAZZA_FLOAT32, rank, dims);
    return TAZZA_OK;
}

/* Each stage uses its weights once for each pixel that it gives. */
static tz_dim multiply_adds(tz_arena *arena, const tz_node *node) {
    const tz_graph *body = tz_attr_graph(node, "body");
    const tz_fact **in = TZ_NEW(arena, const tz_fact *, node->input_count), *images[TZ_MOST_STAGES];
    for (int s = 0; s < TZ_MOST_STAGES; s++) images[s] = &tz_fact_any;
    for (int i = 0; i < node->input_count; i++) in[i] = node->inputs[i]->fact;
    tazza_error err;
    if (tz_infer_stages(&(tz_infer){arena, node, .in = in, .err = &err}, images))
        return tz_dim_unknown();
    tz_dim sum = tz_dim_of(0);
    for (size_t s = 0; s < body->nodes.count; s++) {
        const tz_node *stage = body->nodes.items[s];
        if (stage->op != &tz_op_fused) continue;
        const tz_fact *w = in[tz_fused_input(node, stage->inputs[1])];
        sum = tz_dim_add(arena, sum,
                         tz_dim_mul(arena, tz_dim_product(arena, images[s]->dims, 3),
                                    tz_dim_product(arena, w->dims, 4)));
    }
    return sum;
}

const tz_op tz_cpu_chain = {.name = "cpu.Chain",
                            .schema = "(inputs...: value) -> (outputs...: value)",
                            .infer = chain_infer,
                            .multiply_adds = multiply_adds};
