/* From a MindIR file to a document. Each tensor or number in a tuple or list is a port of its own,
 * and the document says how they nest. */
#include <string.h>

#include "formats/mindir/fields.h"
#include "formats/mindir/mindir.h"
#include "formats/mindir/reader.h"

enum { FREE_BUDGET = 4 << 20, BUDGET_PER_NODE = 256 };

/* ---- Recognising ---- */

/* The magic numbers of AES-GCM, AES-CBC and SM4-CBC follow each other. */
static bool is_encrypted(tazza_string file) {
    return file.size >= 4 && !memcmp(file.data + 1, "\x5e\x3a\x7f", 3) &&
           (uint8_t)file.data[0] >= 0xd8 && (uint8_t)file.data[0] <= 0xda;
}

tazza_status tz_mir_refuse_encrypted(tazza_string file, tazza_error *err) {
    if (!is_encrypted(file)) return TAZZA_OK;
    return tz_fail(err, TAZZA_UNSUPPORTED,
                   "MindSpore encrypted this file; save it again without enc_key");
}

bool tz_is_mindir_model(tazza_string file) {
    static const char producer[] = "MindSpore";
    tz_decoder decoder = {.file = file};
    tz_field f = tz_fields(&decoder, file);
    if (!tz_next_field(&f) || f.number != MODEL_IR_VERSION || f.wire != TZ_WIRE_BYTES)
        return is_encrypted(file);
    const char *version = f.bytes.data;
    const bool is_versioned = (f.bytes.size == 3 || f.bytes.size == 5) && version[1] == '.' &&
                              version[0] >= '0' && version[0] <= '9';
    if (!tz_next_field(&f)) return is_versioned;
    if (f.number != MODEL_PRODUCER) return is_versioned && f.number >= MODEL_RELEASE;
    return f.bytes.size >= strlen(producer) && !memcmp(f.bytes.data, producer, strlen(producer));
}

/* ---- Ports ---- */

typedef TZ_LIST(const tz_fact *) forms;

static const tz_fact *named(tz_arena *arena, const tz_fact *form, const char *name) {
    tz_fact *copy = tz_fact_copy(arena, form);
    copy->name = tz_strdup(arena, name);
    return copy;
}

static const tz_fact *tuple_of(tz_arena *arena, forms items) {
    return tz_fact_container(arena, TZ_FACT_TUPLE, (int64_t)items.count, items.items);
}

/* How a term nests (see tz_nesting); NULL unless each leaf is a named value of the main graph. */
static const tz_fact *form_of(tz_mir_reader *r, const tz_mir_term *t, int depth) {
    tz_arena *arena = r->b.arena;
    if (t->kind == TZ_MIR_NONE) return &tz_fact_none;
    if (tz_mir_is_leaf(t) && t->frame == r->frame && t->value->name)
        return named(
            arena, t->kind == TZ_MIR_SCALAR ? tz_fact_scalar(arena, t->fact->dtype) : &tz_fact_any,
            t->value->name);
    if (!tz_mir_has_items(t) || !tz_mir_descend(r, depth)) return NULL;
    const tz_fact **items = TZ_NEW(r->scratch, const tz_fact *, t->count);
    for (int i = 0; i < t->count; i++)
        if (!(items[i] = form_of(r, t->items[i], depth + 1))) return NULL;
    return tz_fact_container(arena, t->kind == TZ_MIR_LIST ? TZ_FACT_LIST : TZ_FACT_TUPLE, t->count,
                             items);
}

static const tz_fact *as_tensor(tz_arena *arena, const tz_fact *fact) {
    return fact->kind == TZ_FACT_SCALAR ? tz_fact_tensor(arena, fact->dtype, 0, NULL) : fact;
}

static tz_mir_term *add_input(tz_mir_reader *r, const char *name, const tz_fact *declared) {
    tz_arena *arena = r->b.arena;
    const bool is_list = declared->kind == TZ_FACT_LIST;
    const bool has_items = is_list || declared->kind == TZ_FACT_TUPLE;
    if (declared->kind == TZ_FACT_NONE) return tz_mir_make(r, TZ_MIR_NONE, 0);
    if (has_items && declared->length != TZ_UNKNOWN) {
        tz_mir_term *t =
            tz_mir_make(r, is_list ? TZ_MIR_LIST : TZ_MIR_TUPLE, (int)declared->length);
        for (int i = 0; i < t->count; i++)
            t->items[i] = add_input(r, tz_format(r->scratch, "%s.%d", name, i), declared->items[i]);
        return t;
    }
    const tz_fact *each = has_items ? declared->items[0] : declared;
    const tz_fact *fact = as_tensor(arena, each);
    if (fact->kind != TZ_FACT_TENSOR || !fact->dtype)
        r->b.status =
            tz_fail(r->b.err, TAZZA_UNSUPPORTED,
                    "input \"%s\" is not made of tensors or numbers of a known type", name);
    if (has_items) fact = tz_fact_list(arena, fact->dtype, TZ_UNKNOWN, &fact);
    tz_value *value = tz_value_create(arena, r->b.graph, tz_mir_unique_name(r, name));
    value->fact = fact;
    TZ_PUSH(arena, r->b.graph->inputs,
            (tz_port){.name = value->name, .value = value, .declared = fact});
    const bool is_scalar = each->kind == TZ_FACT_SCALAR;
    tz_mir_term *t = tz_mir_leaf(r,
                                 has_items   ? TZ_MIR_SEQUENCE
                                 : is_scalar ? TZ_MIR_SCALAR
                                             : TZ_MIR_TENSOR,
                                 value);
    t->holds_scalars = has_items && is_scalar;
    return t;
}

/* A value that is an input, a constant or another output already passes through Identity. */
static tz_value *add_output(tz_mir_reader *r, const char *name, tz_mir_term *t, bool is_variable) {
    tz_value *value = tz_mir_value(r, t);
    const tz_value *key = value;
    if (!value->producer || tz_table_get(&r->frame->imported, &key, sizeof key))
        key = value = tz_emit(&r->b, TZ_IN(value), "Identity");
    tz_table_put(&r->frame->imported, &key, sizeof key, value);
    value->name = tz_mir_unique_name(r, name);
    TZ_PUSH(r->b.arena, r->b.graph->outputs,
            (tz_port){.name = value->name, .value = value, .is_variable = is_variable});
    return value;
}

/* The same term, with the ports' values as its leaves. */
static tz_mir_term *add_outputs(tz_mir_reader *r, const char *name, tz_mir_term *t, int depth) {
    if (t->kind == TZ_MIR_NONE || !tz_mir_descend(r, depth)) return t;
    if (!tz_mir_is_leaf(t) && !tz_mir_has_items(t)) {
        r->b.status = tz_fail(r->b.err, TAZZA_UNSUPPORTED, "\"%s\" is %s, which a run cannot give",
                              name, tz_mir_kind_name(t));
        return t;
    }
    tz_mir_term *made = tz_mir_make(r, t->kind, t->count);
    for (int i = 0; i < t->count; i++)
        made->items[i] =
            add_outputs(r, tz_format(r->scratch, "%s.%d", name, i), t->items[i], depth + 1);
    if (!tz_mir_is_leaf(t)) return made;
    made->value = add_output(r, name, t, false);
    made->fact = made->value->fact;
    made->frame = r->frame;
    return made;
}

/* ---- The graph ---- */

static void take_symbols(tz_mir_term *input) {
    if (input->value) input->fact = input->value->fact;
    for (int i = 0; i < input->count; i++) take_symbols(input->items[i]);
}

static tz_mir_term *read_inputs(tz_mir_reader *r, forms *ports) {
    tz_arena *arena = r->b.arena;
    tz_graph *graph = r->b.graph;
    const tz_mir_function *entry = r->program->functions.items[0];
    tz_mir_term *arguments = tz_mir_make(r, TZ_MIR_TUPLE, (int)entry->inputs.count);
    for (int i = 0; i < arguments->count; i++)
        arguments->items[i] =
            add_input(r, entry->inputs.items[i].name, entry->inputs.items[i].declared);
    for (size_t i = 0; i < r->program->parameters.count; i++)
        tz_mir_label(r, r->program->parameters.items[i].term);
    r->frame->state = tz_mir_make(r, TZ_MIR_STATE, 0);
    for (size_t i = 0; i < r->variables.count; i++) {
        tz_mir_term *parameter = r->variables.items[i];
        tz_value *value = tz_value_create(arena, graph, tz_mir_label(r, parameter));
        value->fact = tz_fact_of(arena, parameter->data, false);
        TZ_PUSH(arena, graph->inputs,
                (tz_port){value->name, value, value->fact, parameter->data, .is_variable = true});
        tz_mir_add_cell(r, parameter, tz_mir_leaf(r, TZ_MIR_TENSOR, value));
    }
    tz_infer_inputs(r->b.interpreter, graph, TZ_SYMBOLS_DISTINCT);
    take_symbols(arguments);
    for (int i = 0; i < arguments->count && !r->b.status; i++) {
        const tz_fact *form = form_of(r, arguments->items[i], 0);
        if (form)
            TZ_PUSH(r->scratch, *ports,
                    form->name ? form : named(arena, form, entry->inputs.items[i].name));
    }
    return arguments;
}

/* The items of a tuple or list are the model's outputs. */
static void read_outputs(tz_mir_reader *r, tz_mir_term *result, forms *ports) {
    const bool several = tz_mir_has_items(result);
    r->b.origin = (tz_origin){.op = "Return"};
    if (result->kind == TZ_MIR_NEVER && result->text && !r->b.status)
        r->b.status = tz_fail(r->b.err, TAZZA_BAD_MODEL, "every run would raise %s", result->text);
    for (int i = 0; i < (several ? result->count : 1); i++) {
        const char *name = several ? tz_format(r->scratch, "output_%d", i) : "output";
        const tz_fact *form =
            form_of(r, add_outputs(r, name, several ? result->items[i] : result, 0), 0);
        if (form) TZ_PUSH(r->scratch, *ports, form->name ? form : named(r->b.arena, form, name));
    }
    if (!r->b.status && !r->b.graph->outputs.count && !r->variables.count)
        r->b.status = tz_fail(r->b.err, TAZZA_BAD_MODEL, "the graph returns no tensor or number");
    for (size_t i = 0; i < r->variables.count; i++)
        add_output(r, tz_format(r->scratch, "%s.next", r->variables.items[i]->text),
                   r->variables.items[i], true);
    tz_graph_group_variables(r->b.arena, r->b.graph);
}

static tazza_status read_graph(tz_mir_reader *r, tz_document *out) {
    tz_arena *arena = r->b.arena;
    tz_mir_function *entry = r->program->functions.items[0];
    forms inputs = {0}, outputs = {0}, values = {0};
    r->frame = NULL;
    r->collections.count = 0;
    r->names = r->labels = (tz_table){.arena = r->scratch};
    while (r->cells.count) r->cells.items[--r->cells.count].target->cell = 0;
    tz_mir_enter(r, tz_mir_frame_create(r, entry->name, NULL));
    const tz_mir_term *arguments = read_inputs(r, &inputs);
    tz_mir_term *callee = tz_mir_make(r, TZ_MIR_FUNCTION, 0);
    callee->function = entry;
    r->b.origin = (tz_origin){entry->name, "call", 0};
    read_outputs(r, tz_mir_apply(r, callee, arguments, &tz_fact_any, NULL), &outputs);
    for (size_t i = 0; i < r->collections.count; i++) {
        const tz_mir_named collection = r->collections.items[i];
        const tz_fact *form = form_of(r, collection.term, 0);
        if (form) TZ_PUSH(r->scratch, values, named(arena, form, collection.name));
    }
    TZ_TRY(r->b.status);
    tz_graph_sweep(out->graph = r->b.graph);
    const tz_nesting nesting = {tuple_of(arena, inputs), tuple_of(arena, outputs),
                                tuple_of(arena, values)};
    out->nesting = tz_arena_copy(arena, &nesting, 1, sizeof nesting);
    return TAZZA_OK;
}

static tazza_status read_model(tz_mir_program *p, tz_document *out) {
    tazza_error *err = p->decoder.err;
    TZ_TRY(tz_mir_refuse_encrypted(p->decoder.file, err));
    TZ_TRY(tz_mir_decode(p, out));
    TZ_TRY(tz_mir_survey(p));
    TZ_TRY(tz_mir_load_parameters(p));
    tz_mir_reader r = {p, p->scratch, tz_builder_make(tz_interpreter_create(p->arena, err), NULL),
                       .budget = FREE_BUDGET + BUDGET_PER_NODE * (int64_t)p->node_count};
    /* A parameter is taken as a constant until it is seen to be written. Then it all starts over.
     */
    for (;;) {
        const size_t known = r.variables.count;
        const tazza_status status = read_graph(&r, out);
        if (r.variables.count == known) return status;
        r.b.status = TAZZA_OK;
    }
}

tazza_status tz_read_mindir(tz_arena *arena, const tz_source *source, tz_document *out,
                            tazza_error *err) {
    tz_arena *scratch = tz_arena_child(arena);
    tz_mir_program p = {arena,
                        scratch,
                        source,
                        .decoder = {.file = {source->bytes, source->size}, .err = err},
                        .symbols.arena = scratch,
                        .weight_files.arena = scratch};
    const tazza_status status = read_model(&p, out);
    tz_arena_release(scratch);
    return status;
}
