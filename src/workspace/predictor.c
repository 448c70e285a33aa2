/* A net as one session, which is compiled when the types of its inputs are known. */
#include <string.h>

#include "runtime/call/ports.h"
#include "runtime/call/value.h"
#include "runtime/turn.h"
#include "workspace/devices.h"
#include "workspace/net.h"
#include "workspace/registry.h"

struct tazza_predictor {
    tz_arena *arena;
    tazza_workspace *workspace;
    const tz_c2_net *def;
    tz_c2_names sources; /* what the net reads before it writes it */
    tazza_blob **blobs;  /* for each of those; NULL where the workspace had none */
    atomic_bool unfused; /* it cannot be one graph, and so runs as a net */
    tazza_session like;  /* the engine's model, with the back end of the net's device first */
    tz_cache *forms;
    tz_turn compiling; /* also guards what follows */
    uint64_t last_types;
};

/* ---- Creating ---- */

static void note_source(tazza_predictor *p, tz_table *known, const char *name) {
    if (tz_table_get(known, name, strlen(name))) return;
    tz_table_put(known, name, strlen(name), p);
    TZ_PUSH(p->arena, p->sources, name);
}

/* A predictor is given a model, and a model has no say over files. */
static bool uses_files(const tz_c2_op *op) {
    static const char *const types[] = {"Save", "Checkpoint", "Load", "CreateDB"};
    for (size_t i = 0; i < TZ_COUNT(types); i++)
        if (!strcmp(op->type, types[i])) return true;
    const tz_c2_arg *to_file = tz_c2_find_arg(&op->args, "to_file");
    return to_file && (!to_file->has_i || to_file->i);
}

/* A body may not run, so what it writes still counts as read afterwards. */
static tazza_status survey(tazza_predictor *p, tz_table *known, const tz_c2_net *def, bool is_body,
                           tazza_error *err) {
    for (size_t n = 0; n < def->ops.count; n++) {
        const tz_c2_op *op = &def->ops.items[n];
        const tz_c2_schema *schema = tz_schema_named(op->type);
        if (!schema)
            return tz_fail(err, TAZZA_UNSUPPORTED,
                           "operator %zu, %s: there is no operator of this type", n, op->type);
        TZ_TRY(tz_blame(err, tz_c2_schema_check(schema, op, err), "operator %zu, %s", n, op->type));
        if (uses_files(op))
            return tz_fail(err, TAZZA_UNSUPPORTED,
                           "operator %zu, %s: a predictor uses no file; if you trust the net, run "
                           "it in a workspace",
                           n, op->type);
        if (!schema->translate || (op->engine && tz_has_engines(op->type))) p->unfused = true;
        for (size_t i = 0; i < op->inputs.count; i++) note_source(p, known, op->inputs.items[i]);
        for (size_t i = 0; i < op->args.count; i++)
            if (op->args.items[i].n) TZ_TRY(survey(p, known, op->args.items[i].n, true, err));
        for (size_t i = 0; i < op->outputs.count && !is_body; i++)
            tz_table_put(known, op->outputs.items[i], strlen(op->outputs.items[i]), p);
    }
    return TAZZA_OK;
}

/* Operators on different devices make no one graph. */
static tazza_status choose_device(tazza_predictor *p, tazza_error *err) {
    tz_engine *engine = p->workspace->engine;
    const tz_backend *first = NULL;
    for (size_t n = 0; n < p->def->ops.count; n++) {
        const tz_c2_op *op = &p->def->ops.items[n];
        const tz_backend *backend = NULL;
        TZ_TRY(tz_blame(
            err, tz_device_backend(engine, op->device ? op->device : p->def->device, &backend, err),
            "operator %zu, %s", n, op->type));
        if (!n) first = backend;
        if (backend != first) p->unfused = true;
    }
    p->like.host = engine->model.host;
    p->like.plan_cache_size = engine->model.plan_cache_size;
    p->like.backends = tz_backends_after(engine, first);
    return TAZZA_OK;
}

static tazza_status make(tz_making *m) {
    tz_c2_net *def = NULL;
    TZ_TRY(tz_read_net_def(m->arena, m->definition, &def, m->err));
    TZ_TRY(tz_net_check_ports(m->arena, def, m->err));
    tazza_predictor *p = m->made = TZ_NEW(m->arena, tazza_predictor, 1);
    p->arena = m->arena;
    p->workspace = m->workspace;
    p->def = def;
    p->forms = tz_cache_create(m->arena, 1);
    tz_table known = {.arena = m->arena};
    TZ_TRY(survey(p, &known, def, false, m->err));
    TZ_TRY(choose_device(p, m->err));
    for (size_t i = 0; i < def->external_outputs.count; i++)
        note_source(p, &known, def->external_outputs.items[i]);
    p->blobs = TZ_NEW(m->arena, tazza_blob *, p->sources.count);
    for (size_t i = 0; i < p->sources.count; i++)
        p->blobs[i] = tazza_workspace_find(m->workspace, p->sources.items[i]);
    return TAZZA_OK;
}

tazza_status tazza_predictor_create(tazza_workspace *workspace, const void *definition, size_t size,
                                    tazza_predictor **out, tazza_error *err) {
    if (!out) return tz_fail(err, TAZZA_BAD_ARGUMENT, "out is NULL");
    tazza_status status;
    *out = tz_make_handle(workspace, definition, size, make, &status, err);
    return status;
}

void tazza_predictor_free(tazza_predictor *predictor) {
    if (predictor) tz_handle_free(predictor->arena);
}

const char *tazza_predictor_input(const tazza_predictor *predictor, size_t index) {
    const tz_c2_names *names = &predictor->def->external_inputs;
    return index < names->count ? names->items[index] : NULL;
}

const char *tazza_predictor_output(const tazza_predictor *predictor, size_t index) {
    const tz_c2_names *names = &predictor->def->external_outputs;
    return index < names->count ? names->items[index] : NULL;
}

/* ---- Running as one graph ---- */

typedef struct run {
    tazza_predictor *predictor;
    const char *const *names;
    tazza_value *const *inputs;
    size_t input_count;
    tazza_value **outputs;
    size_t output_count;
    tazza_error *err;
    tz_arena *arena;
    tz_text key; /* the inputs' names and types and the weights' stamps, and then the sizes */
    size_t types_size;
    tz_compiled *form;
    tazza_value **made; /* outputs that a failure must free */
} run;

static bool is_fed(const run *r, const char *name) {
    for (size_t i = 0; i < r->input_count; i++)
        if (!strcmp(r->names[i], name)) return true;
    return false;
}

static void make_key(run *r) {
    const tazza_predictor *p = r->predictor;
    uint64_t weights = 0;
    for (size_t i = 0; i < p->sources.count; i++)
        if (p->blobs[i] && !is_fed(r, p->sources.items[i]))
            weights = tz_hash(weights, &(uint64_t){tz_blob_stamp(p->blobs[i])}, sizeof(uint64_t));
    const uint64_t head[] = {weights, r->input_count};
    tz_text_add_bytes(&r->key, head, sizeof head);
    for (size_t i = 0; i < r->input_count; i++) {
        const int type[] = {(int)r->inputs[i]->dtype, r->inputs[i]->rank};
        tz_text_add_bytes(&r->key, r->names[i], strlen(r->names[i]) + 1);
        tz_text_add_bytes(&r->key, type, sizeof type);
    }
    r->types_size = r->key.size;
    for (size_t i = 0; i < r->input_count; i++)
        tz_text_add_bytes(&r->key, r->inputs[i]->dims,
                          (size_t)r->inputs[i]->rank * sizeof(int64_t));
}

static tazza_string key_of(const run *r, bool any_size) {
    return (tazza_string){r->key.data, any_size ? r->types_size : r->key.size};
}

static tz_compiled *find_form(const run *r) {
    tz_compiled *exact = tz_cache_find(r->predictor->forms, key_of(r, false));
    return exact ? exact : tz_cache_find(r->predictor->forms, key_of(r, true));
}

static void describe(tazza_session *session, const tz_graph *graph) {
    session->inputs = tz_ports_describe(&session->arena, graph, false);
    session->outputs = tz_ports_describe(&session->arena, graph, true);
}

static tz_recipe recipe_of(const run *r) {
    const tazza_predictor *p = r->predictor;
    tz_operand *operands = TZ_NEW(r->arena, tz_operand, r->input_count + p->sources.count);
    size_t count = 0;
    for (; count < r->input_count; count++)
        operands[count] = (tz_operand){r->names[count], .tensor = r->inputs[count]};
    for (size_t i = 0; i < p->sources.count; i++) {
        const tazza_blob *blob = p->blobs[i];
        if (blob && tz_blob_is_tensor(blob) && !is_fed(r, p->sources.items[i]))
            operands[count++] = (tz_operand){p->sources.items[i], &blob->tensor, blob->int8, true};
    }
    return (tz_recipe){.like = &p->like,
                       .allocator = tz_engine_allocator(p->workspace->engine),
                       .ops = p->def->ops.items,
                       .op_count = p->def->ops.count,
                       .device = p->def->device,
                       .operands = operands,
                       .operand_count = count,
                       .outputs = p->def->external_outputs.items,
                       .output_count = p->def->external_outputs.count,
                       .describe = describe};
}

/* The first form is for exact sizes. If others come, the second is for any. */
static tazza_status compile(run *r, tz_recipe *recipe) {
    tazza_predictor *p = r->predictor;
    const uint64_t types = tz_hash(0, r->key.data, r->types_size);
    tazza_status status = TAZZA_UNSUPPORTED;
    for (int any_size = p->last_types == types; status && any_size >= 0; any_size--) {
        recipe->any_size = any_size;
        recipe->key = key_of(r, any_size);
        status = tz_compile_recipe(recipe, &r->form, r->err);
    }
    if (status == TAZZA_UNSUPPORTED) p->unfused = true;
    if (status) return p->unfused ? TAZZA_OK : status;
    p->last_types = types;
    tz_cache_add(p->forms, r->form);
    return TAZZA_OK;
}

static tazza_status choose_form(run *r) {
    make_key(r);
    if ((r->form = find_form(r))) return TAZZA_OK;
    tz_recipe recipe = recipe_of(r);
    TZ_TRY(tz_turn_take(&r->predictor->compiling, NULL, "a predictor", r->err));
    tazza_status status = (r->form = find_form(r)) ? TAZZA_OK : compile(r, &recipe);
    tz_turn_end(&r->predictor->compiling);
    return status;
}

/* ---- Running as a net ---- */

static bool is_source(const tazza_predictor *p, const char *name) {
    for (size_t i = 0; i < p->sources.count; i++)
        if (p->blobs[i] && !strcmp(p->sources.items[i], name)) return true;
    return false;
}

/* The child hides what the net writes, so that runs leave each other alone. */
static tazza_status feed_child(const run *r, tazza_workspace *child) {
    const tazza_predictor *p = r->predictor;
    tazza_blob *blob;
    for (size_t i = 0; i < r->input_count; i++) {
        TZ_TRY(tz_workspace_bind(child, r->names[i], NULL, &blob, r->err));
        TZ_TRY(tazza_blob_set(blob, r->inputs[i], r->err));
    }
    for (size_t n = 0; n < p->def->ops.count; n++) {
        const tz_c2_names *outputs = &p->def->ops.items[n].outputs;
        for (size_t i = 0; i < outputs->count; i++) {
            const tazza_blob *outer = tazza_workspace_find(child, outputs->items[i]);
            TZ_TRY(tz_workspace_bind(child, outputs->items[i], NULL, &blob, r->err));
            if (!outer || outer == blob || !tz_blob_is_tensor(outer) || !is_source(p, blob->name))
                continue;
            tz_blob_assign(blob, &outer->tensor);
            tz_blob_quantize(blob, outer->int8);
        }
    }
    return TAZZA_OK;
}

static tazza_status fetch(const run *r, tazza_workspace *child, size_t index) {
    const char *name = r->predictor->def->external_outputs.items[index];
    const tazza_value *result = tazza_blob_tensor(tazza_workspace_find(child, name));
    if (!result) return tz_fail(r->err, TAZZA_BAD_TYPE, "output \"%s\" is no tensor", name);
    if (!r->outputs[index])
        r->outputs[index] = r->made[index] = tz_value_new(&r->predictor->arena->allocator);
    tazza_value *value = r->outputs[index];
    bool fits = value->dtype == result->dtype && value->dtype != TAZZA_STRING &&
                tz_same_shape(value, result);
    if (!value->owner || value->device || (value->owner->wrapped && !fits))
        return tz_fail(r->err, TAZZA_BAD_ARGUMENT, "output \"%s\" is %s, and cannot go to this %s",
                       name, tz_show_data(result).text, tz_show_data(value).text);
    tz_value_assign(value, result);
    return TAZZA_OK;
}

static tazza_status run_as_net(run *r) {
    tazza_workspace *parent = r->predictor->workspace, *child = NULL;
    tazza_net *net = NULL;
    TZ_TRY(tz_workspace_nest(r->arena, parent->engine, parent, &child, r->err));
    TZ_TRY(feed_child(r, child));
    TZ_TRY(tz_net_open(r->arena, child, r->predictor->def, TZ_USED_ONCE, &net, r->err));
    TZ_TRY(tz_net_run(net, NULL, r->err));
    r->made = TZ_NEW(r->arena, tazza_value *, r->output_count);
    for (size_t i = 0; i < r->output_count; i++) TZ_TRY(fetch(r, child, i));
    return TAZZA_OK;
}

static tazza_status check_call(run *r) {
    const tz_c2_net *def = r->predictor->def;
    if ((!r->names && r->input_count > def->external_inputs.count) ||
        r->output_count > def->external_outputs.count)
        return tz_fail(r->err, TAZZA_BAD_ARGUMENT,
                       "found %zu inputs and %zu outputs; the net declares %zu and %zu",
                       r->input_count, r->output_count, def->external_inputs.count,
                       def->external_outputs.count);
    if (!r->names) r->names = def->external_inputs.items;
    for (size_t i = 0; i < r->input_count; i++)
        if (!r->names[i] || !r->inputs[i] || r->inputs[i]->kind != TAZZA_TENSOR)
            return tz_fail(r->err, TAZZA_BAD_ARGUMENT, "input %zu needs a name and a tensor", i);
    return TAZZA_OK;
}

static tazza_status perform(void *argument) {
    run *r = argument;
    TZ_TRY(check_call(r));
    if (!r->predictor->unfused) TZ_TRY(choose_form(r));
    if (!r->form) return run_as_net(r);
    return tazza_session_run(&r->form->session, r->inputs, r->input_count, r->outputs,
                             r->output_count, r->err);
}

tazza_status tazza_predictor_run(tazza_predictor *predictor, const char *const *names,
                                 tazza_value *const *inputs, size_t input_count,
                                 tazza_value **outputs, size_t output_count, tazza_error *err) {
    if (!predictor || (input_count && !inputs) || (output_count && !outputs))
        return tz_fail(err, TAZZA_BAD_ARGUMENT,
                       "the predictor, its inputs or its outputs are NULL");
    _Alignas(TZ_ALIGNMENT) char room[2048];
    tz_arena arena = tz_arena_over(room, sizeof room);
    arena.allocator = predictor->arena->allocator;
    tazza_error ignored;
    run r = {predictor,
             names,
             inputs,
             input_count,
             outputs,
             output_count,
             err ? err : &ignored,
             &arena,
             .key.arena = &arena};
    tazza_status status = tz_guard(perform, &r, err);
    for (size_t i = 0; status && r.made && i < output_count; i++) {
        if (r.made[i]) outputs[i] = NULL;
        tazza_value_free(r.made[i]);
    }
    tz_compiled_drop(r.form);
    tz_arena_release(&arena);
    return status;
}
