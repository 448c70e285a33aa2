/* If, While and Do, whose bodies are nets on a workspace. */
#include <inttypes.h>
#include <string.h>

#include "workspace/net.h"
#include "workspace/registry.h"

/* An absent one is NULL. */
static tazza_status open_body(tazza_operator *op, tazza_workspace *workspace, const char *name,
                              bool required, tz_usage usage, tazza_net **out, tazza_error *err) {
    const tz_c2_arg *arg = tz_c2_find_arg(&op->def->args, name);
    if (!arg && !required) return TAZZA_OK;
    if (!arg || !arg->n) return tz_fail(err, TAZZA_BAD_MODEL, "it needs a net as \"%s\"", name);
    return tz_net_open(op->arena, workspace, arg->n, usage, out, err);
}

static tz_usage inherited_usage(const tazza_operator *op) {
    return op->usage == TZ_USED_ONCE ? TZ_USED_ONCE : TZ_USED_OFTEN;
}

/* ---- If and While ---- */

typedef struct bodies {
    tazza_net *first, *second;
} bodies;

static tazza_status open_bodies(tazza_operator *op, const char *first, const char *second,
                                tz_usage usage, void **state, tazza_error *err) {
    bodies *b = *state = TZ_NEW(op->arena, bodies, 1);
    op->exclusive = true;
    TZ_TRY(open_body(op, op->workspace, first, true, usage, &b->first, err));
    return open_body(op, op->workspace, second, false, usage, &b->second, err);
}

static tazza_status read_condition(const tazza_operator *op, bool *out, tazza_error *err) {
    const tz_data *condition;
    TZ_TRY(tz_input_tensor(op, 0, &condition, err));
    *out = condition->dtype == TAZZA_BOOL && condition->count == 1 && tz_get_i64(condition, 0);
    if (condition->dtype == TAZZA_BOOL && condition->count == 1) return TAZZA_OK;
    return tz_fail(err, condition->dtype == TAZZA_BOOL ? TAZZA_BAD_SHAPE : TAZZA_BAD_TYPE,
                   "the condition is %s; expected one bool", tz_show_data(condition).text);
}

static tazza_status create_if(tazza_operator *op, void **state, tazza_error *err) {
    return open_bodies(op, "then_net", "else_net", inherited_usage(op), state, err);
}

static tazza_status run_if(tazza_operator *op, void *state, tazza_error *err) {
    const bodies *branches = state;
    bool condition;
    TZ_TRY(read_condition(op, &condition, err));
    tazza_net *taken = condition ? branches->first : branches->second;
    return taken ? tz_net_run(taken, op->stop, err) : TAZZA_OK;
}

static tazza_status create_while(tazza_operator *op, void **state, tazza_error *err) {
    return open_bodies(op, "loop_net", "cond_net", TZ_USED_OFTEN, state, err);
}

static tazza_status run_while(tazza_operator *op, void *state, tazza_error *err) {
    tazza_net *body = ((bodies *)state)->first, *test = ((bodies *)state)->second;
    for (bool going;;) {
        if (test) TZ_TRY(tz_net_run(test, op->stop, err));
        TZ_TRY(read_condition(op, &going, err));
        if (!going) return TAZZA_OK;
        if (tz_should_stop(op->stop)) return tz_fail_cancelled(err);
        TZ_TRY(tz_net_run(body, op->stop, err));
    }
}

const tazza_operator_type tz_if_kernel = {.name = "If", .create = create_if, .run = run_if};
const tazza_operator_type tz_while_kernel = {
    .name = "While", .create = create_while, .run = run_while};

/* ---- Scopes ---- */

static void release_scope(void *workspace) { tazza_workspace_free(workspace); }

/* Each Do has an inner workspace of its own. Once it has run, its scope holds that too, for the Do
 * that computes its gradient. */
static const tazza_object_type new_scope_type = {.name = "scope"};
static const tazza_object_type scope_type = {"scope", release_scope};

static void enter_scope(tazza_blob *scope, tazza_workspace *inner) {
    if (tazza_blob_object(scope, &scope_type) == inner) return;
    inner->holders++;
    tazza_blob_set_object(scope, &scope_type, inner);
}

static tazza_status create_scope(tazza_operator *op, void *state, tazza_error *err) {
    (void)state, (void)err;
    tazza_blob_set_object(op->info.outputs[0], &new_scope_type, (void *)&new_scope_type);
    return TAZZA_OK;
}

typedef struct enclosure {
    tazza_workspace *inner;
    tazza_net *body;
    bool is_gradient;
    TZ_LIST(tazza_blob *) saved; /* which stand for those of these names in the forward Do */
    tz_table saved_by_name;
} enclosure;

/* The blobs that can be bound are the inputs and then the outputs, without the scope. */
static tazza_blob *outer_blob(const tazza_operator_info *info, size_t index) {
    const size_t inputs = info->input_count - 1;
    return index < inputs ? info->inputs[index] : info->outputs[index - inputs];
}

static tazza_status bind_blobs(tazza_operator *op, tazza_workspace *inner, tazza_error *err) {
    const tazza_string *names = NULL;
    const int64_t *indices = NULL;
    size_t count = 0, index_count = 0;
    TZ_TRY(tazza_argument_strings(op, "inner_blobs", &names, &count, err));
    TZ_TRY(tazza_argument_ints(op, "outer_blobs_idx", &indices, &index_count, err));
    if (count != index_count)
        return tz_fail(err, TAZZA_BAD_MODEL, "it has %zu inner_blobs, but %zu outer_blobs_idx",
                       count, index_count);
    const size_t outer_count = op->info.input_count + op->info.output_count - 2;
    tz_table bound = {.arena = op->arena};
    for (size_t i = 0; i < count; i++) {
        if (indices[i] < 0 || (size_t)indices[i] >= outer_count)
            return tz_fail(err, TAZZA_BAD_MODEL,
                           "outer_blobs_idx holds %" PRId64 ", but there are %zu outer blobs",
                           indices[i], outer_count);
        tazza_blob *blob = outer_blob(&op->info, (size_t)indices[i]);
        const bool inner_repeats = tazza_workspace_find(inner, names[i].data);
        if (inner_repeats || tz_table_get(&bound, (void *)&blob, sizeof(tazza_blob *)))
            return tz_fail(err, TAZZA_BAD_MODEL, "\"%s\" is bound twice",
                           inner_repeats ? names[i].data : blob->name);
        tz_table_put(&bound, (void *)&blob, sizeof(tazza_blob *), blob);
        TZ_TRY(tz_workspace_bind(inner, names[i].data, blob, NULL, err));
    }
    for (size_t i = 0; i < outer_count; i++) {
        tazza_blob *blob = outer_blob(&op->info, i);
        if (!tz_table_get(&bound, (void *)&blob, sizeof(tazza_blob *)))
            return tz_fail(err, TAZZA_BAD_MODEL, "\"%s\" is bound to no inner blob", blob->name);
    }
    return TAZZA_OK;
}

static tazza_status create_do(tazza_operator *op, void **state, tazza_error *err) {
    const tazza_operator_info *info = &op->info;
    if (!info->input_count || !info->output_count ||
        info->inputs[info->input_count - 1] != info->outputs[info->output_count - 1])
        return tz_fail(err, TAZZA_BAD_MODEL, "its last input and last output must be one scope");
    enclosure *e = *state = TZ_NEW(op->arena, enclosure, 1);
    e->saved_by_name.arena = op->arena;
    e->is_gradient = tz_c2_find_arg(&op->def->args, "saved_fwd_blobs");
    TZ_TRY(tz_workspace_nest(op->arena, op->workspace->engine, NULL, &e->inner, err));
    TZ_TRY(bind_blobs(op, e->inner, err));
    const tazza_string *names = NULL;
    size_t count = 0;
    TZ_TRY(tazza_argument_strings(op, "saved_fwd_blobs", &names, &count, err));
    for (size_t i = 0; i < count; i++) {
        if (tazza_workspace_find(e->inner, names[i].data)) continue;
        tazza_blob *blob = NULL;
        TZ_TRY(tazza_workspace_add(e->inner, names[i].data, &blob, err));
        TZ_PUSH(op->arena, e->saved, blob);
        tz_table_put(&e->saved_by_name, blob->name, strlen(blob->name), blob);
    }
    op->writes_inputs = true;
    return open_body(op, e->inner, "net", true, inherited_usage(op), &e->body, err);
}

/* A blob that is still empty belongs to a branch that was not taken. */
static tazza_status borrow_saved(const enclosure *e, const tazza_blob *scope, tazza_error *err) {
    tazza_workspace *forward = tazza_blob_object(scope, &scope_type);
    if (!forward)
        return tz_fail(err, TAZZA_BAD_ARGUMENT, "no Do has run in the scope \"%s\"", scope->name);
    for (size_t i = 0; i < forward->own.count; i++) {
        const tazza_blob *source = forward->own.items[i];
        tazza_blob *blob = tz_table_get(&e->saved_by_name, source->name, strlen(source->name));
        if (blob && tz_blob_is_tensor(source)) tz_blob_alias(blob, source);
        if (blob && source->type == &scope_type) enter_scope(blob, source->object);
    }
    return TAZZA_OK;
}

static tazza_status run_do(tazza_operator *op, void *state, tazza_error *err) {
    const enclosure *e = state;
    tazza_blob *scope = op->info.outputs[op->info.output_count - 1];
    if (e->is_gradient)
        TZ_TRY(borrow_saved(e, scope, err));
    else
        enter_scope(scope, e->inner);
    tazza_status status = tz_net_run(e->body, op->stop, err);
    for (size_t i = 0; i < e->saved.count; i++) tz_blob_clear(e->saved.items[i]);
    return status;
}

const tazza_operator_type tz_create_scope_kernel = {.name = "CreateScope", .run = create_scope};
const tazza_operator_type tz_do_kernel = {.name = "Do", .create = create_do, .run = run_do};
