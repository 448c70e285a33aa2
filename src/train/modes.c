#include "train/modes.h"

#include "ops/nn/compose.h"

static void set_training_mode(tz_arena *arena, tz_node *node, bool on) {
    tz_attr_set(arena, node, (tz_attr){"training_mode", TZ_ATTR_INT, .i = on});
}

static bool leave_training(tz_builder *b, tz_node *node, void *unused) {
    (void)unused;
    tz_graph *inner;
    for (int g = 0; !b->status && (inner = tz_node_subgraph(node, g)); g++)
        b->status = tz_set_inference_mode(b->arena, inner, b->err);
    if (node->op == &tz_op_dropout && node->input_count > 2) node->input_count = 2;
    if (node->op != &tz_op_batch_normalization) return false;
    set_training_mode(b->arena, node, false);
    for (; node->output_count > 1; node->output_count--)
        tz_replace(node->outputs[node->output_count - 1],
                   tz_emit(b, TZ_IN(node->inputs[node->output_count + 1]), "Identity"));
    return false;
}

tazza_status tz_set_inference_mode(tz_arena *arena, tz_graph *graph, tazza_error *err) {
    tz_builder b = {.arena = arena, .graph = graph, .err = err, .find_op = tz_op_find};
    return tz_rewrite(&b, leave_training, NULL, NULL);
}

/* A seed only sets the operators apart. The trainer's own is part of their counts of runs. */
static void seed_random(tz_arena *arena, tz_graph *graph, bool drops, int64_t *seeded) {
    for (size_t n = 0; n < graph->nodes.count; n++) {
        tz_node *node = graph->nodes.items[n];
        tz_graph *inner;
        for (int g = 0; (inner = tz_node_subgraph(node, g)); g++)
            seed_random(arena, inner, drops, seeded);
        if (!(node->op->flags & TZ_OP_RANDOM)) continue;
        const int64_t seed = ++*seeded;
        if (!tz_attr_find(node, "seed"))
            tz_attr_set(arena, node,
                        node->op == &tz_op_dropout
                            ? (tz_attr){"seed", TZ_ATTR_INT, .i = seed}
                            : (tz_attr){"seed", TZ_ATTR_FLOAT, .f = (double)seed});
        if (!drops || node->op != &tz_op_dropout) continue;
        tz_value *on =
            tz_constant_create(arena, graph, NULL, tz_tensor_scalar(arena, TAZZA_BOOL, 1));
        tz_value *const inputs[] = {node->inputs[0], tz_input(node, 1), on};
        node->inputs = tz_arena_copy(arena, inputs, 3, sizeof(tz_value *));
        node->input_count = 3;
    }
}

/* By the id of a value: one more than the position of the weight that it is; else 0. */
static const size_t *index_weights(tz_arena *arena, const tz_training *t, const tz_graph *graph) {
    size_t *positions = TZ_NEW(arena, size_t, graph->value_count);
    for (size_t i = 0; i < t->weight_count; i++)
        positions[graph->inputs.items[t->input_count + i].value->id] = i + 1;
    return positions;
}

/* The weight that a value is, but for its type and shape; or SIZE_MAX. */
static size_t weight_behind(const size_t *positions, const tz_value *value) {
    while (value->producer &&
           (value->producer->op->flags & TZ_OP_VIEW || value->producer->op == &tz_op_cast))
        value = value->producer->inputs[0];
    return positions[value->id] - 1;
}

void tz_set_step_mode(tz_arena *arena, const tz_training *t, tz_graph *graph) {
    const size_t *positions = index_weights(arena, t, graph);
    for (size_t n = 0; t->settings.how.training_mode && n < graph->nodes.count; n++) {
        tz_node *node = graph->nodes.items[n];
        for (int i = 1; node->op == &tz_op_batch_normalization && i <= 2; i++) {
            const size_t index = weight_behind(positions, node->inputs[i]);
            const bool is_frozen = index >= t->written_count && index != SIZE_MAX;
            if (!is_frozen) set_training_mode(arena, node, true);
        }
    }
    seed_random(arena, graph, t->settings.how.training_mode, &(int64_t){0});
}

static void add_running_outputs(tz_builder *b, tz_node *node) {
    tz_value **outputs = TZ_NEW(b->arena, tz_value *, 3);
    for (int i = 0; i < 3; i++) {
        outputs[i] = tz_output(node, i);
        if (!outputs[i]) (outputs[i] = tz_value_create(b->arena, b->graph, NULL))->producer = node;
    }
    node->outputs = outputs;
    node->output_count = 3;
    if (!b->status) b->status = b->infer(b, node);
}

/* n / (n - 1), for the n elements of a channel. */
static tz_value *emit_correction(tz_builder *b, const tz_node *node, tazza_dtype dtype) {
    tz_value *all = tz_emit(b, TZ_IN(node->inputs[0]), "Size"), *one = tz_emit_scalar(b, dtype, 1);
    tz_value *channels = tz_emit(b, TZ_IN(node->inputs[1]), "Size");
    tz_value *count = tz_emit_as(b, tz_emit(b, TZ_IN(all, channels), "Div"), dtype);
    tz_value *freedom = tz_emit(b, TZ_IN(tz_emit(b, TZ_IN(count, one), "Sub"), one), "Max");
    return tz_emit(b, TZ_IN(count, freedom), "Div");
}

/* ONNX's operator blends in the batch's own variance. As in PyTorch, an estimate of the data's is
 * kept instead, and a layer that is used twice is updated twice: `latest` is NULL the first time.
 */
static tz_value *emit_next(tz_builder *b, const tz_node *node, int output, tazza_dtype dtype,
                           tz_value *latest) {
    tz_value *old = tz_emit_as(b, node->inputs[output + 2], dtype);
    tz_value *blend = tz_emit_as(b, node->outputs[output], dtype);
    if (output == 1 && !latest) return blend;
    const double momentum = tz_attr_float(node, "momentum");
    tz_value *news = tz_emit(b, TZ_IN(blend, tz_emit_scaled(b, old, momentum)), "Sub");
    if (output == 2) news = tz_emit(b, TZ_IN(news, emit_correction(b, node, dtype)), "Mul");
    return tz_emit_sum(b, tz_emit_scaled(b, latest ? latest : old, momentum), news);
}

void tz_emit_statistics(tz_builder *b, const tz_training *t, tz_value **results) {
    const size_t *positions = index_weights(b->arena, t, b->graph);
    for (size_t n = 0, count = b->graph->nodes.count; n < count; n++) {
        tz_node *node = b->graph->nodes.items[n];
        if (node->op != &tz_op_batch_normalization || !tz_attr_int(node, "training_mode")) continue;
        b->origin = node->origin;
        add_running_outputs(b, node);
        for (int output = 1; output <= 2 && !b->status; output++) {
            const size_t i = weight_behind(positions, node->inputs[output + 2]);
            if (i >= t->trained_count && i < t->written_count)
                results[i] = emit_next(b, node, output, t->weights[i].data->dtype, results[i]);
        }
    }
}
