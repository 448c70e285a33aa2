/* From a TFLite file to a document: the chosen subgraph, its ports, and what the file says of
 * itself. */
#include <inttypes.h>
#include <string.h>

#include "formats/tflite/reader.h"
#include "formats/tflite/tflite.h"

enum { FREE_BUDGET = 256 << 20, BUDGET_PER_BYTE = 256, LONGEST_NOTE = 256, MAX_LISTED = 1024 };

bool tz_is_tflite_model(tazza_string file) {
    return file.size >= 8 && !memcmp(file.data + 4, "TFL3", 4);
}

/* ---- Signatures ---- */

/* Their keys, with commas between; and the one that was asked for, if it is among them. */
static const char *list_signatures(tz_tfl_reader *r, tz_flat_table *chosen) {
    const tz_flat_list signatures = tz_flat_children(r->model, MODEL_SIGNATURES);
    tz_text keys = {.arena = r->arena};
    for (int64_t i = 0; i < tz_min(signatures.count, MAX_LISTED); i++) {
        const tz_flat_table signature = tz_flat_item(signatures, i);
        const char *key = tz_tfl_text(r, tz_flat_string(signature, SIGNATURE_KEY));
        tz_text_add(&keys, "%s%s", i ? "," : "", key);
        if (r->source->signature && !strcmp(key, r->source->signature)) *chosen = signature;
    }
    return keys.data ? keys.data : "";
}

/* What a signature calls each of the scope's tensors; NULL where it does not name one. */
static const char **read_aliases(tz_tfl_scope *s, tz_flat_table signature, int slot) {
    tz_tfl_reader *r = s->frame->reader;
    const char **names = TZ_NEW(r->scratch, const char *, s->sources.count);
    const tz_flat_list aliases = tz_flat_children(signature, slot);
    for (int64_t i = 0; i < aliases.count && r->budget > 0; i++) {
        const tz_flat_table alias = tz_flat_item(aliases, i);
        const int64_t index = tz_flat_int(alias, ALIAS_TENSOR, TAZZA_UINT32, 0);
        if (index < s->sources.count)
            names[index] = tz_tfl_text(r, tz_flat_string(alias, ALIAS_NAME));
    }
    return names;
}

/* ---- Ports ---- */

static tazza_status make_port(tz_tfl_scope *s, int64_t index, const char **aliases, tz_table *taken,
                              tz_port *port) {
    tz_tfl_reader *r = s->frame->reader;
    const tz_tfl_tensor *t = tz_tfl_tensor_at(s, index);
    TZ_TRY(s->frame->b.status);
    if (!t->dtype)
        return tz_fail(r->err, TAZZA_UNSUPPORTED, "the resource \"%s\" is an input or output",
                       t->name);
    const char *name = aliases[index] && *aliases[index] ? aliases[index] : t->name;
    while (tz_table_get(taken, name, strlen(name)))
        name = tz_format(r->arena, "%s_%zu", name, taken->count);
    tz_table_put(taken, name, strlen(name), s);
    *port = (tz_port){.name = name, .value = t->value};
    if (t->scales.count == 1) port->scale = t->scale, port->zero_point = t->zero;
    return TAZZA_OK;
}

static tazza_status read_inputs(tz_tfl_scope *s, tz_flat_table signature, tz_table *taken) {
    tz_tfl_reader *r = s->frame->reader;
    tz_graph *graph = s->frame->b.graph;
    const char **aliases = read_aliases(s, signature, SIGNATURE_INPUTS);
    for (int64_t i = 0; i < s->inputs.count; i++) {
        const int64_t index = tz_get_i64(&s->inputs, i);
        tz_port port = {0};
        TZ_TRY(make_port(s, index, aliases, taken, &port));
        tz_tfl_tensor *t = s->tensors[index];
        port.declared = t->declared;
        port.value = t->value = tz_value_create(r->arena, graph, port.name);
        t->variable = NULL;
        TZ_PUSH(r->arena, graph->inputs, port);
    }
    tz_infer_inputs(r->interpreter, graph, TZ_SYMBOLS_DISTINCT);
    return TAZZA_OK;
}

static tazza_status read_graph(tz_tfl_reader *r, tz_flat_table signature, tz_graph **out) {
    const int64_t index = tz_flat_int(signature, SIGNATURE_SUBGRAPH, TAZZA_UINT32, 0);
    TZ_TRY(tz_tfl_survey(r, index));
    tz_tfl_frame *frame = tz_tfl_frame_create(r, NULL);
    tz_tfl_scope *s = tz_tfl_scope_open(frame, index);
    tz_graph *graph = *out = frame->b.graph;
    graph->name = tz_tfl_text(r, tz_flat_string(s->subgraph, SUBGRAPH_NAME));
    tz_table taken = {.arena = r->scratch};
    TZ_TRY(read_inputs(s, signature, &taken));
    if (!tz_tfl_scope_run(s)) return frame->b.status;
    const char **aliases = read_aliases(s, signature, SIGNATURE_OUTPUTS);
    for (int64_t i = 0; i < s->outputs.count; i++) {
        tz_port port = {0};
        TZ_TRY(make_port(s, tz_get_i64(&s->outputs, i), aliases, &taken, &port));
        TZ_PUSH(r->arena, graph->outputs, port);
    }
    tz_tfl_add_variables(frame);
    if (!graph->outputs.count) return tz_fail(r->err, TAZZA_BAD_MODEL, "the graph has no outputs");
    tz_graph_sweep(graph);
    return frame->b.status;
}

/* ---- The file ---- */

/* Most entries are FlatBuffers of their own, which are left out. */
static void read_metadata(tz_tfl_reader *r, tz_document *out) {
    const tz_flat_list entries = tz_flat_children(r->model, MODEL_METADATA);
    for (int64_t i = 0; i < tz_min(entries.count, MAX_LISTED); i++) {
        const tz_flat_table entry = tz_flat_item(entries, i);
        const tazza_string bytes =
            tz_tfl_buffer(r, tz_flat_int(entry, METADATA_BUFFER, TAZZA_UINT32, 0));
        bool is_text = bytes.size && bytes.size <= LONGEST_NOTE && bytes.data[0];
        for (size_t at = 0; is_text && at < bytes.size; at++)
            is_text = !bytes.data[at] || (bytes.data[at] >= ' ' && (!at || bytes.data[at - 1]));
        const char *key = tz_tfl_text(r, tz_flat_string(entry, METADATA_NAME));
        for (size_t k = 0; k < out->metadata.count; k++)
            is_text &= strcmp(key, out->metadata.items[k].key) != 0;
        if (is_text) TZ_PUSH(r->arena, out->metadata, (tz_entry){key, tz_tfl_text(r, bytes)});
    }
}

static tazza_status read_model(tz_tfl_reader *r, tz_document *out) {
    const int64_t version = tz_flat_int(r->model, MODEL_VERSION, TAZZA_UINT32, 0);
    if (version != SCHEMA_VERSION)
        return tz_fail(r->err, TAZZA_UNSUPPORTED,
                       "the TFLite schema's version is %" PRId64 "; expected %d", version,
                       SCHEMA_VERSION);
    tz_flat_table signature = {.file = &r->file};
    const char *keys = list_signatures(r, &signature);
    if (r->source->signature && !signature.at)
        return tz_fail(r->err, TAZZA_BAD_ARGUMENT, "the model has no signature \"%s\"; it has %s",
                       r->source->signature, *keys ? keys : "none");
    TZ_TRY(read_graph(r, signature, &out->graph));
    const tz_entry properties[] = {
        {"format", "tflite"},
        {"description", tz_tfl_text(r, tz_flat_string(r->model, MODEL_DESCRIPTION))},
        {"graph_name", out->graph->name},
        {"signatures", keys},
    };
    for (size_t i = 0; i < TZ_COUNT(properties); i++)
        TZ_PUSH(r->arena, out->properties, properties[i]);
    read_metadata(r, out);
    return TAZZA_OK;
}

tazza_status tz_read_tflite(tz_arena *arena, const tz_source *source, tz_document *out,
                            tazza_error *err) {
    tz_arena *scratch = tz_arena_child(arena);
    tz_tfl_reader r = {.arena = arena,
                       .scratch = scratch,
                       .source = source,
                       .file = {source->bytes, .size = (int64_t)source->size},
                       .interpreter = tz_interpreter_create(arena, err),
                       .err = err,
                       .budget = FREE_BUDGET + BUDGET_PER_BYTE * (int64_t)source->size,
                       .variables.arena = scratch,
                       .tables.arena = scratch};
    r.model = tz_flat_root(&r.file);
    const tazza_status status = read_model(&r, out);
    tz_arena_release(scratch);
    /* Whatever else went wrong follows from this. */
    if (r.file.damaged)
        return tz_fail(err, TAZZA_BAD_MODEL,
                       "this TFLite file is cut short or damaged: it refers to data that its %zu "
                       "bytes do not hold",
                       source->size);
    return status;
}
