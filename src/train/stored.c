#include "train/stored.h"

#include <string.h>

#include "base/table.h"
#include "ops/ops.h"

static bool holds_floats(const tz_data *data) {
    return data && data->kind == TAZZA_TENSOR && data->count && tz_is_float(data->dtype) &&
           tazza_dtype_size(data->dtype) > 1;
}

bool tz_is_uniform(const tz_data *tensor) {
    const size_t size = tazza_dtype_size(tensor->dtype);
    return !memcmp(tensor->data, (const char *)tensor->data + size, tz_bytes(tensor) - size);
}

bool tz_is_from_pytorch(const tz_document *document) {
    return !strcmp(tz_document_property(document, "producer_name"), "pytorch");
}

void tz_copy_floats(const tz_data *to, const tz_data *from) {
    if (to->dtype == from->dtype) memcpy(to->data, from->data, tz_bytes(from));
    for (int64_t i = 0; to->dtype != from->dtype && i < from->count; i++)
        tz_set_f64(to, i, tz_get_f64(from, i));
    tz_storage_evict(from->storage, from->data, tz_bytes(from));
}

tz_stored_list tz_list_stored(tz_arena *arena, tz_graph *graph) {
    const tz_data ***places = TZ_NEW(arena, const tz_data **, graph->value_count);
    bool *listed = TZ_NEW(arena, bool, graph->value_count);
    for (size_t i = 0; i < tz_plain_inputs(graph); i++)
        places[graph->inputs.items[i].value->id] = &graph->inputs.items[i].fallback;
    tz_stored_list list = {0};
    for (size_t n = 0; n <= graph->nodes.count; n++) {
        const tz_node *node = n < graph->nodes.count ? graph->nodes.items[n] : NULL;
        for (size_t i = 0; i < (node ? (size_t)node->input_count : graph->outputs.count); i++) {
            tz_value *value = node ? node->inputs[i] : graph->outputs.items[i].value;
            if (!value || listed[value->id]) continue;
            const tz_data **place = places[value->id] ? places[value->id] : &value->constant;
            if (holds_floats(*place)) TZ_PUSH(arena, list, (tz_stored){value, .data = place});
            listed[value->id] = true;
        }
    }
    return list;
}

tz_table tz_index_stored(tz_arena *arena, const tz_stored_list *stored) {
    tz_table by_name = {.arena = arena};
    for (size_t i = 0; i < stored->count; i++) {
        const char *name = stored->items[i].value->name;
        if (name) tz_table_put(&by_name, name, strlen(name), &stored->items[i]);
    }
    return by_name;
}

/* ---- Out of subgraphs ---- */

/* The node's inputs have room for one more. */
static void capture(tz_arena *arena, tz_node *node, tz_value *outer, const tz_graph *reader,
                    tz_value *inner) {
    tz_graph *graph;
    for (int g = 0; (graph = tz_node_subgraph(node, g)); g++) {
        tz_value *input = graph == reader ? inner : tz_value_create(arena, graph, outer->name);
        TZ_PUSH(arena, graph->inputs, (tz_port){.name = outer->name, .value = input});
    }
    node->inputs[node->input_count++] = outer;
    node->capture_count++;
    inner->constant = NULL;
    inner->fact = NULL;
}

static tz_value **twin_of(tz_table *twins, const tz_data *data) {
    const uintptr_t key = (uintptr_t)data;
    tz_value **twin = tz_table_get(twins, &key, sizeof key);
    if (!twin) tz_table_put(twins, &key, sizeof key, twin = TZ_NEW(twins->arena, tz_value *, 1));
    return twin;
}

/* Readers repeat a constant in each graph that reads it, so those with the same data are one. */
static void hoist(tz_arena *arena, tz_graph *graph) {
    tz_table twins = {.arena = arena};
    const tz_stored_list own = tz_list_stored(arena, graph);
    for (size_t i = 0; i < own.count; i++)
        *twin_of(&twins, *own.items[i].data) = own.items[i].value;
    for (size_t n = 0; n < graph->nodes.count; n++) {
        tz_node *node = graph->nodes.items[n];
        tz_graph *inner;
        for (int g = 0; (inner = tz_node_subgraph(node, g)); g++) {
            hoist(arena, inner);
            const tz_stored_list found = tz_list_stored(arena, inner);
            tz_value **inputs = TZ_NEW(arena, tz_value *, (size_t)node->input_count + found.count);
            for (int i = 0; i < node->input_count; i++) inputs[i] = node->inputs[i];
            node->inputs = inputs;
            for (size_t i = 0; i < found.count; i++) {
                tz_value *value = found.items[i].value;
                if (!value->constant || !value->constant->rank) continue;
                tz_value **outer = twin_of(&twins, value->constant);
                if (!*outer) {
                    *outer = tz_constant_create(arena, graph, value->name, value->constant);
                    (*outer)->is_literal = value->is_literal;
                }
                capture(arena, node, *outer, inner, value);
            }
        }
    }
}

/* ---- Weights that an exporter merged ---- */

static bool is_normalization(const tz_op *op) {
    return op == &tz_op_batch_normalization || op == &tz_op_layer_normalization ||
           op == &tz_op_rms_normalization || op == &tz_op_group_normalization ||
           op == &tz_op_instance_normalization;
}

/* PyTorch stores equal weights once, and those of a new model are often equal. Its old exporter
 * leaves an Identity with the name of each; the new one leaves only the sign that a normalisation
 * shares its ones or zeros. Trained as one, they would stay equal. */
static void untie(tz_arena *arena, tz_graph *graph) {
    const tz_data **data = TZ_NEW(arena, const tz_data *, graph->value_count);
    int *readers = TZ_NEW(arena, int, graph->value_count);
    bool *merged = TZ_NEW(arena, bool, graph->value_count);
    const tz_stored_list stored = tz_list_stored(arena, graph);
    for (size_t i = 0; i < stored.count; i++)
        if (!stored.items[i].value->is_literal)
            data[stored.items[i].value->id] = *stored.items[i].data;
    size_t kept = 0;
    for (size_t n = 0; n < graph->nodes.count; n++) {
        tz_node *node = graph->nodes.items[n];
        tz_value *copy = node->op == &tz_op_identity ? node->outputs[0] : NULL;
        if (copy && copy->name && data[node->inputs[0]->id]) {
            copy->producer = NULL;
            copy->constant = data[node->inputs[0]->id];
            copy->fact = tz_fact_of(arena, copy->constant, true);
            continue;
        }
        graph->nodes.items[kept++] = node;
        for (int i = 1; is_normalization(node->op) && i < node->input_count; i++) {
            const tz_value *input = node->inputs[i];
            if (input && data[input->id]) merged[input->id] = tz_is_uniform(data[input->id]);
        }
    }
    graph->nodes.count = kept;
    for (size_t n = 0; n < kept; n++) {
        const tz_node *node = graph->nodes.items[n];
        for (int i = 0; i < node->input_count; i++) {
            const tz_value *input = node->inputs[i];
            if (input && merged[input->id] && readers[input->id]++)
                node->inputs[i] = tz_constant_create(arena, graph, input->name, data[input->id]);
        }
    }
}

/* ---- Names ---- */

static void name_uniquely(tz_arena *arena, const tz_stored_list *stored) {
    tz_table owners = {.arena = arena}, namesakes = {.arena = arena};
    for (size_t i = stored->count; i-- > 0;) {
        tz_value *value = stored->items[i].value;
        if (value->name) tz_table_put(&owners, value->name, strlen(value->name), value);
    }
    for (size_t i = 0; i < stored->count; i++) {
        tz_value *value = stored->items[i].value;
        const char *stem = value->name ? value->name : "constant", *name = value->name;
        int *count = tz_table_get(&namesakes, stem, strlen(stem));
        if (!count) tz_table_put(&namesakes, stem, strlen(stem), count = TZ_NEW(arena, int, 1));
        if (name && tz_table_get(&owners, name, strlen(name)) == value) continue;
        do name = tz_format(arena, "%s_%d", stem, ++*count);
        while (tz_table_get(&owners, name, strlen(name)));
        tz_table_put(&owners, name, strlen(name), value);
        value->name = name;
    }
}

tz_stored_list tz_survey_stored(tz_arena *arena, const tz_document *document) {
    hoist(arena, document->graph);
    if (tz_is_from_pytorch(document)) untie(arena, document->graph);
    const tz_stored_list stored = tz_list_stored(arena, document->graph);
    tz_find_roles(arena, document, &stored);
    name_uniquely(arena, &stored);
    tz_graph_count_uses(document->graph);
    return stored;
}
