#include "graph/keep.h"

static void note(tz_table *kept, const tz_data *given, const tz_data *copy) {
    const uintptr_t key = (uintptr_t)given;
    tz_table_put(kept, &key, sizeof key, (void *)copy);
}

void tz_note_kept(tz_table *kept, const tz_data *data) { note(kept, data, data); }

static const tz_data *keep(tz_table *kept, const tz_data *given) {
    const uintptr_t key = (uintptr_t)given;
    const tz_data *copy = tz_table_get(kept, &key, sizeof key);
    if (copy || !given) return copy;
    copy = tz_data_keep(kept->arena, given, false);
    tz_storage_evict(given->storage, given->data, tz_bytes(given));
    note(kept, given, copy);
    tz_note_kept(kept, copy);
    return copy;
}

static void keep_value(tz_table *kept, tz_value *value) {
    const tz_data *copy = value ? keep(kept, value->constant) : NULL;
    if (!copy || copy == value->constant) return;
    value->constant = copy;
    value->fact = tz_fact_of(kept->arena, copy, true);
}

void tz_keep_constants(tz_table *kept, tz_graph *graph) {
    for (size_t i = 0; i < graph->inputs.count; i++)
        graph->inputs.items[i].fallback = keep(kept, graph->inputs.items[i].fallback);
    for (size_t i = 0; i < graph->outputs.count; i++)
        keep_value(kept, graph->outputs.items[i].value);
    for (size_t n = 0; n < graph->nodes.count; n++) {
        const tz_node *node = graph->nodes.items[n];
        for (int i = 0; i < node->input_count; i++) keep_value(kept, node->inputs[i]);
        tz_graph *inner;
        for (int g = 0; (inner = tz_node_subgraph(node, g)); g++) tz_keep_constants(kept, inner);
    }
}
