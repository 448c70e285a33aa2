/* Choosing the weights, holding them, and putting them back into the graph. */
#include "train/training.h"

#include <string.h>

#include "graph/keep.h"
#include "graph/schema.h"
#include "ops/nn/compose.h"
#include "train/modes.h"
#include "train/update.h"

/* ---- Choosing ---- */

/* Brackets are plain, unlike in fnmatch, since names have them. */
static bool matches(const char *pattern, const char *name) {
    const char *star = NULL, *retry = NULL;
    while (*name) {
        if (*pattern == '*') {
            star = ++pattern;
            retry = name;
        } else if (*pattern == '?' || *pattern == *name) {
            pattern++, name++;
        } else if (star) {
            pattern = star;
            name = ++retry;
        } else {
            return false;
        }
    }
    return !pattern[strspn(pattern, "*")];
}

static void list_weights(const tz_stored_list *stored, tazza_error *err) {
    enum { SHOWN = 12 };
    size_t count = 0;
    for (size_t i = 0; i < stored->count; i++)
        if (stored->items[i].role == TZ_ROLE_WEIGHT && count++ < SHOWN)
            tz_explain(err, "%s \"%s\"", count > 1 ? "," : "; the weights are",
                       stored->items[i].value->name);
    if (count > SHOWN) tz_explain(err, " and %zu more", count - SHOWN);
}

static tazza_status mark(const tz_stored_list *stored, const char *const *patterns, bool trains,
                         bool *trained, tazza_error *err) {
    for (; patterns && *patterns; patterns++) {
        bool found = false;
        for (size_t i = 0; i < stored->count; i++) {
            const char *name = stored->items[i].value->name;
            if (strcmp(*patterns, name) != 0 &&
                !(stored->items[i].role == TZ_ROLE_WEIGHT && matches(*patterns, name)))
                continue;
            trained[i] = trains;
            found = true;
        }
        if (found) continue;
        tz_fail(err, TAZZA_BAD_ARGUMENT, "%s: \"%s\" matches no weight",
                trains ? "train" : "freeze", *patterns);
        list_weights(stored, err);
        return TAZZA_BAD_ARGUMENT;
    }
    return TAZZA_OK;
}

/* ---- Holding ---- */

typedef enum treatment { TRAINED, AVERAGED, FROZEN, CONSTANT } treatment;

static treatment treatment_of(tz_role role, bool is_trained) {
    return is_trained                  ? TRAINED
           : role == TZ_ROLE_STATISTIC ? AVERAGED
           : role == TZ_ROLE_WEIGHT    ? FROZEN
                                       : CONSTANT;
}

static size_t room_for(const tz_data *data) {
    return (size_t)tz_round_up((int64_t)tz_bytes(data), TZ_ALIGNMENT);
}

static void add_weight(tz_training *t, const tz_stored *stored, bool is_written) {
    const tz_data *given = *stored->data;
    const tz_data held = tz_tensor_view(is_written ? tz_working_type(given->dtype) : given->dtype,
                                        given->rank, given->dims, NULL);
    t->weights[t->weight_count++] =
        (tz_weight){tz_strdup(t->arena, stored->value->name),
                    tz_arena_copy(t->arena, &held, 1, sizeof held), .dtype = given->dtype};
}

/* `order` has the stored tensor of each weight. */
static void fill_weights(tz_training *t, const tz_stored *const *order) {
    size_t size = 0;
    for (size_t i = 0; i < t->weight_count; i++) size += room_for(t->weights[i].data);
    char *next = t->trained.data = tz_storage_create(t->arena, size)->data;
    for (size_t i = 0; i < t->weight_count; i++) {
        tz_data *data = t->weights[i].data;
        data->data = next;
        next += room_for(data);
        if (i < t->trained_count) t->trained.capacity += room_for(data);
        tz_copy_floats(data, *order[i]->data);
        *order[i]->data = data;
    }
}

static void hold(tz_training *t, tz_arena *scratch, const tz_stored_list *stored,
                 const bool *trained) {
    const tz_stored **order = TZ_NEW(scratch, const tz_stored *, stored->count);
    t->weights = TZ_NEW(t->arena, tz_weight, stored->count);
    for (treatment turn = TRAINED; turn <= CONSTANT; turn++) {
        for (size_t i = 0; i < stored->count; i++) {
            const tz_stored *s = &stored->items[i];
            if (treatment_of(s->role, trained[i]) != turn) continue;
            if (turn == CONSTANT && s->role == TZ_ROLE_LITERAL)
                TZ_PUSH(t->arena, t->literals, tz_strdup(t->arena, s->value->name));
            if (turn == CONSTANT) continue;
            order[t->weight_count] = s;
            add_weight(t, s, turn != FROZEN);
        }
        if (turn == TRAINED) t->trained_count = t->weight_count;
        if (turn == AVERAGED) t->written_count = t->weight_count;
    }
    fill_weights(t, order);
    tz_table kept = {.arena = t->arena};
    for (size_t i = 0; i < t->weight_count; i++) tz_note_kept(&kept, t->weights[i].data);
    tz_keep_constants(&kept, t->document.graph);
    t->document.graph = tz_graph_clone(t->arena, t->document.graph);
}

tazza_status tz_training_open(tz_training *t, const tazza_train_options *how, tazza_error *err) {
    tz_arena *scratch = tz_arena_child(t->arena);
    const tz_stored_list stored = tz_survey_stored(scratch, &t->document);
    bool *trained = TZ_NEW(scratch, bool, stored.count), has_weights = false;
    for (size_t i = 0; i < stored.count; i++) {
        trained[i] = !how->train && stored.items[i].role == TZ_ROLE_WEIGHT;
        has_weights |= stored.items[i].role == TZ_ROLE_WEIGHT;
    }
    TZ_TRY(mark(&stored, how->train, true, trained, err));
    TZ_TRY(mark(&stored, how->freeze, false, trained, err));
    hold(t, scratch, &stored, trained);
    tz_arena_release(scratch);
    if (!t->trained_count)
        return has_weights
                   ? tz_fail(err, TAZZA_BAD_ARGUMENT, "no weight is left to train")
                   : tz_fail(err, TAZZA_BAD_MODEL,
                             "the model has no float weights to train; quantised ones cannot be");

    const tz_graph *graph = t->document.graph;
    t->declared = TZ_NEW(t->arena, const tz_fact *, graph->inputs.count);
    for (size_t i = 0; i < tz_plain_inputs(graph) && !graph->inputs.items[i].fallback; i++)
        t->declared[t->input_count++] = graph->inputs.items[i].declared;
    t->resumed = tz_arena_child(t->arena);
    return tz_update_open(t, err);
}

/* ---- Graphs ---- */

static tz_table index_stored(tz_arena *arena, tz_graph *graph) {
    const tz_stored_list stored = tz_list_stored(arena, graph);
    return tz_index_stored(arena, &stored);
}

static const tz_stored *find_stored(const tz_table *by_name, const char *name) {
    return tz_table_get(by_name, name, strlen(name));
}

/* Has a node at the start of the graph compute what was a constant. */
static tz_node *compute_first(tz_arena *arena, tz_graph *graph, const tz_op *op, tz_value *input,
                              tz_value *value) {
    tz_node *node = tz_node_create(arena, graph, op, &input, input != NULL, 1);
    *(node->outputs[0] = value) =
        (tz_value){.name = value->name, .producer = node, .id = value->id};
    TZ_PUSH(arena, graph->nodes, node);
    return node;
}

/* Moves the nodes from `first` on to the start. */
static void rotate_nodes(tz_arena *arena, tz_graph *graph, size_t first) {
    const size_t count = graph->nodes.count;
    tz_node *const *old = tz_arena_copy(arena, graph->nodes.items, count, sizeof(tz_node *));
    for (size_t n = 0; n < count; n++) graph->nodes.items[n] = old[(n + first) % count];
}

tz_graph *tz_graph_on_weights(tz_arena *arena, const tz_training *t) {
    tz_graph *graph = tz_graph_clone(arena, t->document.graph);
    const tz_table by_name = index_stored(arena, graph);
    for (size_t i = 0; i < graph->inputs.count; i++) {
        tz_port *port = &graph->inputs.items[i];
        if (i >= t->input_count && (port->value->constant = port->fallback))
            port->value->fact = tz_fact_of(arena, port->fallback, true);
    }
    graph->inputs.count = t->input_count;
    graph->outputs.count = tz_plain_outputs(graph);
    graph->variable_count = 0;
    const size_t first = graph->nodes.count;
    for (size_t i = 0; i < t->weight_count; i++) {
        const tz_weight *weight = &t->weights[i];
        tz_value *value = find_stored(&by_name, weight->name)->value, *input = value;
        *value = (tz_value){.name = value->name, .id = value->id};
        if (weight->dtype != weight->data->dtype) {
            input = tz_value_create(arena, graph, NULL);
            tz_node *node = compute_first(arena, graph, &tz_op_cast, input, value);
            tz_attr_set(arena, node, (tz_attr){"to", TZ_ATTR_INT, .i = weight->dtype});
            (void)tz_node_check(arena, node, NULL); /* adds the other attributes */
        }
        TZ_PUSH(arena, graph->inputs,
                (tz_port){weight->name, input, .declared = tz_fact_of(arena, weight->data, false)});
    }
    rotate_nodes(arena, graph, first);
    return graph;
}

static tazza_status literal_infer(tz_infer *cx) {
    cx->out[0] = tz_fact_of(cx->arena, tz_attr_tensor(cx->node, "value"), true);
    return TAZZA_OK;
}

/* Written as nodes, literals are not taken for weights when the saved model is trained. */
static const tz_op literal = {.name = "Constant",
                              .schema = "() -> (output: float)",
                              .attributes = "value: tensor",
                              .infer = literal_infer};

tazza_status tz_graph_to_save(tz_arena *arena, const tz_training *t, tz_graph **out,
                              tazza_error *err) {
    tz_graph *graph = *out = tz_graph_clone(arena, t->document.graph);
    const tz_table by_name = index_stored(arena, graph);
    for (size_t i = 0; i < t->written_count; i++) {
        const tz_weight *weight = &t->weights[i];
        if (weight->dtype == weight->data->dtype) continue;
        const tz_stored *stored = find_stored(&by_name, weight->name);
        *stored->data =
            tz_tensor_create(arena, weight->dtype, weight->data->rank, weight->data->dims);
        tz_copy_floats(*stored->data, weight->data);
        stored->value->fact = tz_fact_of(arena, *stored->data, true);
    }
    const size_t first = graph->nodes.count;
    for (size_t i = 0; i < t->literals.count; i++) {
        tz_value *value = find_stored(&by_name, t->literals.items[i])->value;
        const tz_attr attr = {"value", TZ_ATTR_TENSOR, .tensor = value->constant};
        if (attr.tensor)
            tz_attr_set(arena, compute_first(arena, graph, &literal, NULL, value), attr);
    }
    rotate_nodes(arena, graph, first);
    return tz_set_inference_mode(arena, graph, err);
}
