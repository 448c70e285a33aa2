/* What a model needs, gives and costs. */
#include <string.h>

#include "api/abstract.h"
#include "api/pins.h"
#include "infer/cost.h"

/* Larger stored tensors are listed without their values, so that no weight is copied. */
enum { MAX_LISTED_ELEMENTS = 256 };

typedef struct owned_analysis {
    tazza_analysis analysis;
    tz_arena arena;
} owned_analysis;

typedef TZ_LIST(const tazza_analysis_value *) value_list;

typedef struct analyst {
    const tazza_model *model;
    const tazza_input_shape *shapes;
    size_t shape_count;
    tazza_error *err;
    tz_arena own, scratch;
    owned_analysis *made;
    tazza_analysis_value **records; /* by a value's id */
    const tz_data **defaults;       /* likewise */
    value_list values;
    tz_table counted; /* stored tensors, by the address of their elements */
} analyst;

static const tazza_analysis_value *record_of(analyst *a, const tz_value *value, bool listed) {
    if (!value) return NULL;
    if (a->records[value->id]) return a->records[value->id];
    const tz_fact *fact = value->fact;
    if (fact->value && fact->value->count > MAX_LISTED_ELEMENTS)
        fact = tz_fact_broaden(&a->scratch, fact);
    tazza_analysis_value *record = a->records[value->id] = TZ_NEW(&a->own, tazza_analysis_value, 1);
    *record =
        (tazza_analysis_value){tz_strdup(&a->own, value->name), tz_abstract_view(&a->own, fact),
                               .stored = value->constant || a->defaults[value->id]};
    if (listed && record->name) TZ_PUSH(&a->own, a->values, record);
    return record;
}

static const tazza_analysis_value *port_record(analyst *a, const tz_port *port, bool listed) {
    const tazza_analysis_value *record = record_of(a, port->value, listed);
    const bool is_named = record->name && !strcmp(record->name, port->name);
    if (is_named && !port->scale) return record;
    tazza_analysis_value *alias = tz_arena_copy(&a->own, record, 1, sizeof *record);
    alias->name = tz_strdup(&a->own, port->name);
    alias->scale = port->scale;
    alias->zero_point = port->zero_point;
    if (listed && !is_named) TZ_PUSH(&a->own, a->values, alias);
    return alias;
}

static const tazza_analysis_value *const *records_of(analyst *a, tz_value *const *values,
                                                     int count) {
    const tazza_analysis_value **records = TZ_NEW(&a->own, const tazza_analysis_value *, count);
    for (int i = 0; i < count; i++) records[i] = record_of(a, values[i], true);
    return records;
}

static void count_stored(analyst *a, const tz_data *data) {
    if (!data || data->kind != TAZZA_TENSOR || !data->rank || data->dtype == TAZZA_INT64 ||
        data->dtype == TAZZA_BOOL || data->dtype == TAZZA_STRING)
        return;
    uintptr_t key[] = {(uintptr_t)data->data, (uintptr_t)data->count};
    if (tz_table_get(&a->counted, key, sizeof key)) return;
    tz_table_put(&a->counted, key, sizeof key, a);
    a->made->analysis.parameters += data->count;
    a->made->analysis.parameter_bytes += tz_ceil_div(data->count * tz_dtype(data->dtype)->bits, 8);
}

static void count_constants(analyst *a, const tz_node *node) {
    for (int i = 0; i < node->input_count; i++)
        if (node->inputs[i]) count_stored(a, node->inputs[i]->constant);
    const tz_graph *subgraph;
    for (int g = 0; (subgraph = tz_node_subgraph(node, g)); g++)
        for (size_t n = 0; n < subgraph->nodes.count; n++)
            count_constants(a, subgraph->nodes.items[n]);
}

static const tazza_analysis_node *node_record(analyst *a, const tz_node *node, tz_dim work) {
    tazza_analysis_node *record = TZ_NEW(&a->own, tazza_analysis_node, 1);
    int64_t before = a->made->analysis.parameters;
    count_constants(a, node);
    for (int i = 0; i < node->input_count; i++)
        if (node->inputs[i]) count_stored(a, a->defaults[node->inputs[i]->id]);
    record->name = tz_strdup(&a->own, node->origin.name);
    record->op = node->op->name;
    record->inputs = records_of(a, node->inputs, node->input_count);
    record->outputs = records_of(a, node->outputs, node->output_count);
    record->input_count = (size_t)node->input_count;
    record->output_count = (size_t)node->output_count;
    record->parameters = a->made->analysis.parameters - before;
    record->multiply_adds = tz_dim_view(&a->own, work);
    return record;
}

/* ---- Tuples and lists ---- */

/* NULL if a leaf is not in the graph, since nothing needs it. */
static const tazza_analysis_value *group(analyst *a, const tz_table *leaves, const tz_fact *form,
                                         const char *name) {
    const bool has_items = form->kind == TZ_FACT_TUPLE || form->kind == TZ_FACT_LIST;
    tazza_analysis_value record = {tz_strdup(&a->own, name), .stored = false};
    const tz_fact *fact = &tz_fact_none;
    if (has_items) {
        const tazza_analysis_value **items =
            TZ_NEW(&a->own, const tazza_analysis_value *, form->length + 1);
        const tz_fact **facts = TZ_NEW(&a->scratch, const tz_fact *, form->length);
        for (int i = 0; i < form->length; i++) {
            items[i] = group(a, leaves, form->items[i], tz_format(&a->scratch, "%s.%d", name, i));
            if (!items[i]) return NULL;
            facts[i] = items[i]->abstract->fact;
        }
        fact = tz_fact_container(&a->scratch, form->kind, form->length, facts);
        record.items = items;
    } else if (form->kind != TZ_FACT_NONE) {
        return tz_table_get(leaves, form->name, strlen(form->name));
    }
    record.abstract = tz_abstract_view(&a->own, fact);
    return tz_arena_copy(&a->own, &record, 1, sizeof record);
}

static void index_records(tz_table *leaves, value_list records) {
    for (size_t i = 0; i < records.count; i++)
        tz_table_put(leaves, records.items[i]->name, strlen(records.items[i]->name),
                     (void *)records.items[i]);
}

static void add_groups(analyst *a, const tz_table *leaves, const tz_fact *forms, value_list *list) {
    for (int64_t i = 0; i < forms->length; i++) {
        const tazza_analysis_value *record =
            group(a, leaves, forms->items[i], forms->items[i]->name);
        if (record) TZ_PUSH(&a->own, *list, record);
    }
}

static void apply_nesting(analyst *a, const tz_nesting *nesting, value_list *inputs,
                          value_list *outputs) {
    tz_table leaves = {.arena = &a->scratch};
    index_records(&leaves, a->values);
    index_records(&leaves, *inputs);
    index_records(&leaves, *outputs);
    inputs->count = outputs->count = 0;
    add_groups(a, &leaves, nesting->inputs, inputs);
    add_groups(a, &leaves, nesting->outputs, outputs);
    add_groups(a, &leaves, nesting->others, &a->values);
}

/* ---- The graph ---- */

static void list_graph(analyst *a, const tz_graph *graph, tz_interpreter *interpreter) {
    tazza_analysis *analysis = &a->made->analysis;
    value_list inputs = {0}, outputs = {0};
    for (size_t i = 0; i < graph->inputs.count; i++) {
        const tz_port *port = &graph->inputs.items[i];
        a->defaults[port->value->id] = port->fallback;
        const tazza_analysis_value *record = port_record(a, port, port->fallback);
        if (!port->fallback) TZ_PUSH(&a->own, inputs, record);
    }
    const tazza_analysis_node **nodes =
        TZ_NEW(&a->own, const tazza_analysis_node *, graph->nodes.count);
    tz_dim total = tz_dim_of(0);
    for (size_t n = 0; n < graph->nodes.count; n++) {
        tz_dim work = tz_multiply_adds(interpreter, graph->nodes.items[n]);
        nodes[n] = node_record(a, graph->nodes.items[n], work);
        total = tz_dim_add(&a->scratch, total, work);
    }
    for (size_t i = 0; i < tz_plain_outputs(graph); i++)
        TZ_PUSH(&a->own, outputs, port_record(a, &graph->outputs.items[i], true));
    if (a->model->document.nesting) apply_nesting(a, a->model->document.nesting, &inputs, &outputs);
    analysis->inputs = inputs.items;
    analysis->outputs = outputs.items;
    analysis->values = a->values.items;
    analysis->nodes = nodes;
    analysis->input_count = inputs.count;
    analysis->output_count = outputs.count;
    analysis->value_count = a->values.count;
    analysis->node_count = graph->nodes.count;
    analysis->multiply_adds = tz_dim_view(&a->own, total);
    analysis->peak_bytes = tz_dim_view(&a->own, tz_peak_bytes(&a->scratch, graph, NULL));
}

static tazza_status analyze(void *argument) {
    analyst *a = argument;
    tz_graph *graph = NULL;
    TZ_TRY(tz_model_pin(&a->scratch, a->model, a->shapes, a->shape_count, &graph, a->err));
    tz_interpreter *interpreter = tz_interpreter_create(&a->scratch, a->err);
    if (a->shape_count) {
        tz_infer_inputs(interpreter, graph, TZ_SYMBOLS_DECLARED);
        TZ_TRY(tz_infer_graph(interpreter, graph));
    }
    a->made = TZ_NEW(&a->own, owned_analysis, 1);
    a->records = TZ_NEW(&a->scratch, tazza_analysis_value *, graph->value_count);
    a->defaults = TZ_NEW(&a->scratch, const tz_data *, graph->value_count);
    a->counted.arena = &a->scratch;
    list_graph(a, graph, interpreter);
    return TAZZA_OK;
}

tazza_status tazza_model_analyze(const tazza_model *model, const tazza_input_shape *shapes,
                                 size_t shape_count, tazza_analysis **out, tazza_error *err) {
    if (out) *out = NULL;
    if (!model || !out) return tz_fail(err, TAZZA_BAD_ARGUMENT, "model and out must not be NULL");
    tz_arena empty = tz_arena_make(&model->arena.allocator);
    analyst a = {model, shapes, shape_count, err, .own = empty, .scratch = empty};
    tazza_status status = tz_guard(analyze, &a, err);
    tz_arena_release(&a.scratch);
    if (status) {
        tz_arena_release(&a.own);
        return status;
    }
    a.made->arena = a.own;
    *out = &a.made->analysis;
    return TAZZA_OK;
}

void tazza_analysis_free(tazza_analysis *analysis) {
    if (!analysis) return;
    tz_arena arena = ((owned_analysis *)analysis)->arena;
    tz_arena_release(&arena);
}
