/* From a graph to an ONNX file. */
#include <stdlib.h>
#include <string.h>

#include "formats/formats.h"
#include "formats/onnx/encode.h"
#include "formats/onnx/opset.h"
#include "formats/onnx/substitutes.h"
#include "formats/signature.h"
#include "infer/infer.h"

/* ---- Making the graph one that ONNX can spell ---- */

static bool is_ours(const tz_node *node) { return !strncmp(node->op->name, "tazza.", 6); }

/* Forms that runtimes take, and that today's checker does not. */
static void conform(tz_builder *b, tz_node *node) {
    /* Resize once had to have scales, and they were left empty beside sizes. */
    for (int i = 2; i <= 3 && !strcmp(node->op->name, "Resize"); i++)
        if (tz_input(node, 2) && tz_input(node, 3) && !tz_fact_count(node->inputs[i]->fact))
            node->inputs[i] = NULL;
    if (TZ_WITH(training)) tz_attr_remove(node, "ties");
    /* PyTorch leaves the last axis off a real signal. */
    if (!strcmp(node->op->name, "STFT") && node->inputs[0]->fact->rank == 2)
        node->inputs[0] = tz_emit(b, TZ_IN(node->inputs[0], TZ_INTS(b, 2)), "Unsqueeze");
}

/* The nodes whose substitutes round differently. */
typedef struct losses {
    const tz_node *first;
    int count;
} losses;

static bool spell_out(tz_builder *b, tz_node *node, void *argument) {
    losses *lost = argument;
    const tz_fidelity fidelity = tz_substitute(b, node);
    if (fidelity == TZ_ROUNDS_DIFFERENTLY && !lost->count++) lost->first = node;
    if (fidelity != TZ_NO_SUBSTITUTE) return true;
    if (is_ours(node) && node->op->expand) {
        node->op->expand(b, node);
        return true;
    }
    if (is_ours(node) && !node->output_count) return true; /* a check, which changes no result */
    if (is_ours(node)) tz_builder_fail(b, TAZZA_UNSUPPORTED, "ONNX has no such operator");
    conform(b, node);
    /* An upgrade could not know a type that is known by now. */
    bool upgraded = !strcmp(node->op->name, "CastLike") && strcmp(node->origin.op, "CastLike") != 0;
    const tz_data *number = upgraded ? node->inputs[0]->constant : NULL;
    tazza_dtype dtype = number && !number->rank ? node->inputs[1]->fact->dtype : TAZZA_UNDEFINED;
    if (!number || !tz_is_float(dtype)) return false;
    tz_replace(node->outputs[0], tz_emit_scalar(b, dtype, tz_get_f64(number, 0)));
    return true;
}

/* For a subgraph that inference gave up on, or never entered. */
static tazza_status know_nothing(tz_builder *b, tz_node *node) {
    (void)b;
    for (int i = 0; i < node->input_count + node->output_count; i++) {
        tz_value *v =
            i < node->input_count ? node->inputs[i] : node->outputs[i - node->input_count];
        if (v && !v->constant) v->fact = &tz_fact_any;
    }
    return TAZZA_OK;
}

/* An output is a value of its name, and that of a subgraph is also computed there, once. */
static void separate_outputs(tz_builder *b, bool is_main) {
    tz_graph *graph = b->graph;
    bool *returned = TZ_NEW(b->arena, bool, graph->value_count);
    for (size_t i = 0; i < graph->outputs.count; i++) {
        tz_port *port = &graph->outputs.items[i];
        tz_value *value = port->value;
        if (is_main && !value->name) value->name = port->name;
        bool fits =
            is_main ? !strcmp(value->name, port->name) : value->producer && !returned[value->id];
        returned[value->id] = true;
        if (fits) continue;
        b->origin = (tz_origin){.op = "Identity"};
        port->value = tz_emit(b, TZ_IN(value), "Identity");
        port->value->name = is_main ? port->name : NULL;
    }
}

static tazza_status prepare(tz_interpreter *interpreter, tz_graph *graph, bool is_main,
                            bool inferred, losses *lost) {
    tz_builder b = tz_builder_make(interpreter, graph);
    inferred &= !graph->failure;
    for (size_t i = 0; i < graph->nodes.count; i++) {
        const tz_node *node = graph->nodes.items[i];
        for (int k = 0; k < node->output_count; k++)
            inferred &= !node->outputs[k] || node->outputs[k]->fact;
    }
    if (!inferred) b.infer = know_nothing;
    for (size_t i = 0; !inferred && i < graph->nodes.count; i++)
        know_nothing(&b, graph->nodes.items[i]);
    for (bool changed = true; changed;) {
        changed = false;
        TZ_TRY(tz_rewrite(&b, spell_out, lost, &changed));
    }
    separate_outputs(&b, is_main);
    for (size_t i = 0; i < graph->nodes.count; i++) {
        tz_graph *subgraph = NULL;
        for (int k = 0; (subgraph = tz_node_subgraph(graph->nodes.items[i], k)); k++)
            TZ_TRY(prepare(interpreter, subgraph, false, inferred, lost));
    }
    return b.status;
}

/* ---- Names ---- */

typedef struct writer {
    tz_arena *arena;
    tz_encoder e;
    tz_opsets opsets;
    tz_onnx_weights *weights; /* or NULL */
    size_t made_up;           /* how many names */
} writer;

/* A name may not repeat one of an outer graph. */
typedef struct scope {
    const struct scope *outer;
    tz_table taken;
    const char **names; /* by the id of a value */
} scope;

static bool is_taken(const scope *s, const char *name) {
    while (s && !tz_table_get(&s->taken, name, strlen(name))) s = s->outer;
    return s;
}

static const char *claim(writer *w, scope *s, const char *wanted) {
    const char *name = wanted ? wanted : "";
    while (!*name || is_taken(s, name))
        name = tz_format(w->arena, "%s_%zu", wanted ? wanted : "tazza", ++w->made_up);
    tz_table_put(&s->taken, name, strlen(name), s);
    return name;
}

static void put_initializer(writer *w, const tz_data *data, const char *name) {
    tz_mark tensor = tz_put_begin(&w->e, GRAPH_INITIALIZER);
    tz_onnx_put_tensor(&w->e, data, name, w->weights);
    tz_put_end(&w->e, tensor);
}

/* Names a value when it is first met, which is also when a constant is written. */
static void meet(writer *w, scope *s, const tz_value *value) {
    if (!value || s->names[value->id]) return;
    s->names[value->id] = claim(w, s, value->name);
    if (value->constant) put_initializer(w, value->constant, s->names[value->id]);
}

static void name_values(writer *w, scope *s, const tz_graph *graph) {
    for (size_t i = 0; i < graph->inputs.count; i++) meet(w, s, graph->inputs.items[i].value);
    for (size_t i = 0; i < graph->outputs.count; i++) meet(w, s, graph->outputs.items[i].value);
    for (size_t i = 0; i < graph->nodes.count; i++) {
        const tz_node *node = graph->nodes.items[i];
        for (int k = 0; k < node->input_count; k++) meet(w, s, node->inputs[k]);
        for (int k = 0; k < node->output_count; k++) meet(w, s, node->outputs[k]);
    }
}

/* ---- Graphs ---- */

static void put_graph(writer *w, const tz_graph *graph, const tz_graph *typed, const tz_node *owner,
                      const scope *outer);

static void put_names(writer *w, const scope *s, int field, tz_value *const *values, int count) {
    for (int i = 0; i < count; i++)
        tz_put_text(&w->e, field, values[i] ? s->names[values[i]->id] : "");
}

static void put_node(writer *w, scope *s, scope *node_names, const tz_node *node) {
    tz_encoder *e = &w->e;
    int inputs = node->input_count - node->capture_count, outputs = node->output_count;
    while (inputs && !node->inputs[inputs - 1] && !tz_node_subgraph(node, 0)) inputs--;
    while (outputs > 1 && !node->outputs[outputs - 1] && !tz_node_subgraph(node, 0)) outputs--;
    put_names(w, s, NODE_INPUT, node->inputs, inputs);
    put_names(w, s, NODE_OUTPUT, node->outputs, outputs);
    /* In training, ONNX wants all three. */
    for (; outputs < 3 && tz_attr_int(node, "training_mode"); outputs++)
        tz_put_text(e, NODE_OUTPUT, claim(w, s, NULL));
    if (node->origin.name) tz_put_text(e, NODE_NAME, claim(w, node_names, node->origin.name));
    const char *name = node->op->name, *dot = strrchr(name, '.');
    tz_put_text(e, NODE_OP_TYPE, dot ? dot + 1 : name);
    if (dot) tz_put_bytes(e, NODE_DOMAIN, name, (size_t)(dot - name));
    for (size_t i = 0; i < node->attrs.count; i++) {
        const tz_attr *attr = &node->attrs.items[i];
        if (!tz_attr_is_needed(&w->opsets, node, attr)) continue;
        tz_mark mark = tz_put_begin(e, NODE_ATTRIBUTE);
        tz_onnx_put_attr(e, attr);
        if (attr->type == TZ_ATTR_GRAPH) {
            tz_mark body = tz_put_begin(e, ATTR_GRAPH);
            put_graph(w, attr->graph, attr->graph, node, s);
            tz_put_end(e, body);
        }
        tz_put_end(e, mark);
    }
}

static void put_ports(writer *w, const scope *s, int field, const tz_port *ports, size_t count,
                      const tz_fact *const *facts) {
    for (size_t i = 0; i < count; i++) {
        const char *name = s->names[ports[i].value->id];
        tz_mark port = tz_put_begin(&w->e, field);
        tz_put_text(&w->e, PORT_NAME, name);
        tz_onnx_put_type(&w->e, PORT_TYPE, facts[i]);
        tz_put_end(&w->e, port);
        if (ports[i].fallback) put_initializer(w, ports[i].fallback, name);
    }
}

/* `typed` is the graph that has the ports' types. `owner` and `outer` are NULL for the main one. */
static void put_graph(writer *w, const tz_graph *graph, const tz_graph *typed, const tz_node *owner,
                      const scope *outer) {
    scope s = {.outer = outer,
               .taken.arena = w->arena,
               .names = TZ_NEW(w->arena, const char *, graph->value_count)};
    scope node_names = {.taken.arena = w->arena};
    size_t inputs = graph->inputs.count;
    for (int i = 1; owner && i <= owner->capture_count; i++)
        s.names[graph->inputs.items[--inputs].value->id] =
            outer->names[owner->inputs[owner->input_count - i]->id];
    tz_put_text(&w->e, GRAPH_NAME, graph->name && *graph->name ? graph->name : "graph");
    name_values(w, &s, graph);
    put_ports(w, &s, GRAPH_INPUT, graph->inputs.items, inputs,
              tz_signature(w->arena, typed, false));
    put_ports(w, &s, GRAPH_OUTPUT, graph->outputs.items, graph->outputs.count,
              tz_signature(w->arena, typed, true));
    for (size_t i = 0; i < graph->nodes.count; i++) {
        tz_mark node = tz_put_begin(&w->e, GRAPH_NODE);
        put_node(w, &s, &node_names, graph->nodes.items[i]);
        tz_put_end(&w->e, node);
    }
}

/* ---- Models ---- */

static void put_opset(writer *w, const char *domain, int version) {
    tz_mark opset = tz_put_begin(&w->e, MODEL_OPSET);
    tz_put_text(&w->e, OPSET_DOMAIN, domain);
    tz_put_int(&w->e, OPSET_VERSION, version);
    tz_put_end(&w->e, opset);
}

static void put_property(writer *w, int field, const tz_document *document, const char *key) {
    const char *text = tz_document_property(document, key);
    if (*text && field == MODEL_VERSION)
        tz_put_int(&w->e, field, strtoll(text, NULL, 10));
    else if (*text)
        tz_put_text(&w->e, field, text);
}

static void put_model(writer *w, const tz_document *document, const tz_graph *graph) {
    w->e = (tz_encoder){.bytes.arena = w->arena};
    w->made_up = 0;
    tz_put_int(&w->e, MODEL_IR_VERSION, tz_ir_version(&w->opsets));
    put_property(w, MODEL_PRODUCER_NAME, document, "producer_name");
    put_property(w, MODEL_PRODUCER_VERSION, document, "producer_version");
    put_property(w, MODEL_DOMAIN, document, "domain");
    put_property(w, MODEL_VERSION, document, "version");
    put_property(w, MODEL_DOC, document, "description");
    tz_mark mark = tz_put_begin(&w->e, MODEL_GRAPH);
    put_graph(w, graph, document->graph, NULL, NULL);
    put_property(w, GRAPH_DOC, document, "graph_description");
    tz_put_end(&w->e, mark);
    put_opset(w, "", w->opsets.standard);
    if (w->opsets.ml) put_opset(w, "ai.onnx.ml", w->opsets.ml);
    for (size_t i = 0; i < w->opsets.others.count; i++) put_opset(w, w->opsets.others.items[i], 1);
    for (size_t i = 0; i < document->metadata.count; i++)
        tz_onnx_put_entry(&w->e, MODEL_METADATA, document->metadata.items[i].key,
                          document->metadata.items[i].value);
}

/* Protobuf stops at 2 GiB, and its parsers a little before that. */
static bool is_too_large(const writer *w) { return tz_encoded_size(&w->e) > INT32_MAX - (1 << 20); }

static void warn(const tz_graph *graph, const losses *lost, tazza_error *err) {
    tz_fail(err, TAZZA_OK, "%s", "");
    if (lost->count)
        tz_explain(err, "ONNX cannot keep the rounding of %s", tz_show_node(lost->first).text);
    if (lost->count > 1) tz_explain(err, " and %d more", lost->count - 1);
    if (lost->count)
        tz_explain(err, ", so integer results may differ slightly%s",
                   graph->variable_count ? "; " : "");
    if (graph->variable_count)
        tz_explain(err, "ONNX has no variables, so feed each output NAME.next to the input NAME of "
                        "the next run");
}

tazza_status tz_write_onnx(tz_arena *arena, const tz_document *document, const char *path,
                           tazza_error *err) {
    tz_graph *graph = tz_graph_clone(arena, document->graph);
    tz_interpreter *interpreter = tz_interpreter_create(arena, err);
    tz_infer_inputs(interpreter, graph, TZ_SYMBOLS_DISTINCT);
    TZ_TRY(tz_infer_graph(interpreter, graph));
    losses lost = {0};
    TZ_TRY(prepare(interpreter, graph, true, true, &lost));

    tz_file *file = NULL;
    TZ_TRY(tz_file_create(arena, path, &file, err));
    writer w = {.arena = arena, .opsets = tz_choose_opsets(arena, graph)};
    tz_onnx_weights weights = {0};
    put_model(&w, document, graph);
    if (is_too_large(&w)) {
        const char *data_path = tz_format(arena, "%s.data", path), *slash = strrchr(data_path, '/');
        weights.location = slash ? slash + 1 : data_path;
        TZ_TRY(tz_file_create(arena, data_path, &weights.file, err));
        w.weights = &weights;
        put_model(&w, document, graph);
    }
    if (is_too_large(&w))
        return tz_fail(err, TAZZA_UNSUPPORTED,
                       "even without its weights the model takes %zu bytes, and ONNX allows 2 GiB",
                       tz_encoded_size(&w.e));
    tz_encoder_write(&w.e, file);
    if (weights.file) {
        TZ_TRY(tz_file_flush(file, err));
        TZ_TRY(tz_file_commit(weights.file, err));
    }
    TZ_TRY(tz_file_commit(file, err));
    warn(graph, &lost, err);
    return TAZZA_OK;
}
