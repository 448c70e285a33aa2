#include "workspace/operator.h"

#include <string.h>
#include <strings.h>

#include "base/clock.h"
#include "runtime/stream.h"
#include "workspace/devices.h"
#include "workspace/registry.h"

/* ---- Reports ---- */

static void list_names(tazza_error *to, const tz_c2_names *names) {
    enum { MOST = 12 };
    tz_explain(to, "(");
    for (size_t i = 0; i < names->count && i <= MOST; i++)
        tz_explain(to, "%s%.100s", i ? ", " : "", i < MOST ? names->items[i] : "...");
    tz_explain(to, ")");
}

/* `operator 2 "name", Add(x, y) -> (z): ` goes before the reason. */
static tazza_status report(const tazza_operator *op, tazza_status status, tazza_error *err) {
    if (!status || !op->workspace) return status;
    op->workspace->failed_position = op->info.position;
    tazza_error label;
    tz_fail(&label, status, "operator");
    if (op->info.position >= 0) tz_explain(&label, " %d", op->info.position);
    if (*op->info.name) tz_explain(&label, " \"%.100s\"", op->info.name);
    tz_explain(&label, "%s %.100s", op->info.position >= 0 || *op->info.name ? "," : "",
               op->info.type);
    list_names(&label, &op->def->inputs);
    tz_explain(&label, " -> ");
    list_names(&label, &op->def->outputs);
    return tz_blame(err, status, "%s", label.message);
}

static tazza_status refuse_input(const tazza_operator *op, size_t index, const char *expected,
                                 tazza_error *err) {
    const tazza_blob *blob = op->info.inputs[index];
    return tz_fail(err, TAZZA_BAD_TYPE, "\"%s\" holds %s%s; expected a %s",
                   op->def->inputs.items[index], blob->kind == TAZZA_BLOB_EMPTY ? "" : "the type ",
                   tazza_blob_type_name(blob), expected);
}

tazza_status tz_input_tensor(const tazza_operator *op, size_t index, const tz_data **out,
                             tazza_error *err) {
    const tazza_blob *blob = op->info.inputs[index];
    *out = &blob->tensor;
    return tz_blob_is_tensor(blob) ? TAZZA_OK : refuse_input(op, index, "tensor", err);
}

tazza_status tz_input_object(const tazza_operator *op, size_t index, const tazza_object_type *type,
                             void **out, tazza_error *err) {
    *out = tazza_blob_object(op->info.inputs[index], type);
    return *out ? TAZZA_OK : refuse_input(op, index, type->name, err);
}

/* ---- Creating ---- */

static void close_operator(void *argument) {
    tazza_operator *op = argument;
    if (op->kernel && op->kernel->destroy) op->kernel->destroy(op->state);
    tz_prerequisites_free(op->after);
    tazza_event_free(op->event);
}

void tz_operator_prepare(tazza_operator *op) {
    const tz_c2_op *def = op->def;
    const tz_c2_device *device = op->device = def->device ? def->device : op->device;
    tazza_operator_info *info = &op->info;
    info->type = def->type;
    info->name = def->name ? def->name : "";
    info->engine = "";
    info->definition = def->encoded;
    info->input_count = def->inputs.count;
    info->output_count = def->outputs.count;
    info->device_type = device ? device->type : 0;
    info->device_id = device ? device->id : 0;
    info->random_seed = device && device->has_random_seed ? (int64_t)device->random_seed : -1;
    tz_arena_defer(op->arena, close_operator, op);
}

static tazza_status find_blobs(tazza_operator *op, tazza_error *err) {
    const tz_c2_op *def = op->def;
    tazza_blob **blobs = TZ_NEW(op->arena, tazza_blob *, def->inputs.count + def->outputs.count);
    op->info.inputs = blobs;
    op->info.outputs = blobs + def->inputs.count;
    for (size_t i = 0; i < def->inputs.count; i++)
        if (!(*blobs++ = tazza_workspace_find(op->workspace, def->inputs.items[i])))
            return tz_fail(err, TAZZA_BAD_ARGUMENT, "there is no blob \"%s\"",
                           def->inputs.items[i]);
    for (size_t i = 0; i < def->outputs.count; i++)
        TZ_TRY(tazza_workspace_add(op->workspace, def->outputs.items[i], blobs++, err));
    return TAZZA_OK;
}

/* A caller's kernel need not explain itself. */
static tazza_status complete_error(tazza_status status, tazza_error *err) {
    if (status && !err->message[0]) return tz_fail(err, status, "its kernel failed");
    return err->status = status;
}

tazza_status tz_operator_adopt(tazza_operator *op, const tazza_operator_type *kernel,
                               tazza_error *err) {
    op->info.engine = kernel->engine ? kernel->engine : op->backend ? op->backend->name : "";
    op->info.asynchronous = kernel->asynchronous;
    op->info.context = kernel->context;
    op->info.workspace = op->workspace;
    if (!op->event && (op->usage == TZ_HELD || tz_is_registered(kernel)))
        TZ_TRY(tazza_event_create(&op->event, err));
    err->message[0] = 0;
    if (kernel->create) TZ_TRY(complete_error(kernel->create(op, &op->state, err), err));
    op->kernel = kernel;
    return TAZZA_OK;
}

static const tz_backend *backend_named(const tz_backends *backends, const char *name) {
    for (int i = 0; i < backends->count; i++)
        if (!strcasecmp(backends->items[i]->name, name)) return backends->items[i];
    return NULL;
}

static tazza_status choose_kernel(tazza_operator *op, const tz_c2_schema *schema,
                                  tazza_error *err) {
    const tazza_operator_type *usual = tz_default_kernel(schema);
    for (const char *at = op->def->engine; at && *(at += strspn(at, ", "));) {
        const char *engine = tz_strndup(op->arena, at, strcspn(at, ", "));
        at += strlen(engine);
        const tazza_operator_type *kernel = tz_registered_kernel(schema->name, engine);
        if (!kernel && usual == &tz_compiled_kernel)
            op->backend = backend_named(&op->workspace->engine->model.backends, engine);
        if (op->backend) break;
        tazza_status status = kernel ? tz_operator_adopt(op, kernel, err) : TAZZA_UNSUPPORTED;
        if (status != TAZZA_UNSUPPORTED) return status;
    }
    if (usual == &tz_compiled_kernel && !op->backend) {
        TZ_TRY(tz_device_backend(op->workspace->engine, op->device, &op->backend, err));
        op->is_on_device = op->backend;
    }
    if (usual) return tz_operator_adopt(op, usual, err);
    return tz_fail(err, TAZZA_UNSUPPORTED,
                   "it has no default kernel, and none of the engine \"%s\"",
                   op->def->engine ? op->def->engine : "");
}

static tazza_status open_unreported(tazza_operator *op, tazza_error *err) {
    const tz_c2_schema *schema = tz_schema_named(op->def->type);
    if (!schema) return tz_fail(err, TAZZA_UNSUPPORTED, "there is no operator of this type");
    TZ_TRY(tz_c2_schema_check(schema, op->def, err));
    TZ_TRY(find_blobs(op, err));
    return choose_kernel(op, schema, err);
}

tazza_status tz_operator_open(tazza_operator *op, tazza_error *err) {
    tz_operator_prepare(op);
    return report(op, open_unreported(op, err), err);
}

/* ---- Running ---- */

static bool is_observed(const tazza_operator *op) {
    return op->observers.count || (op->net_observers && op->net_observers->count);
}

static void start_span(tazza_operator *op) {
    const tazza_operator_info *info = &op->info;
    op->span = (tazza_span){.kind = TAZZA_SPAN_STEP,
                            .id = op,
                            .name = info->name,
                            .op = info->type,
                            .position = info->position,
                            .backend = info->engine,
                            .kernel = info->type,
                            .start = tz_seconds()};
    if (op->net_observers) tz_observers_start(op->net_observers, &op->span);
    tz_observers_start(&op->observers, &op->span);
}

static void stop_span(tazza_operator *op, tazza_status status) {
    op->span.seconds = tz_seconds() - op->span.start;
    op->span.status = status;
    if (!status && op->info.output_count) op->span.output = tazza_blob_tensor(op->info.outputs[0]);
    tz_observers_stop(&op->observers, &op->span);
    if (op->net_observers) tz_observers_stop(op->net_observers, &op->span);
}

typedef struct invocation {
    tazza_operator *op;
    tazza_error *err;
} invocation;

static tazza_status invoke(void *argument) {
    const invocation *i = argument;
    return i->op->kernel->run(i->op, i->op->state, i->err);
}

static tazza_status work(void *context, tazza_event *event, tazza_error *err) {
    tazza_operator *op = context;
    if (event) op->stop = event;
    if (op->after) TZ_TRY(tz_prerequisites_await(op->after, op->stop, err));
    op->started = true;
    if (is_observed(op)) start_span(op);
    err->message[0] = 0;
    TZ_TRY(complete_error(tz_guard(invoke, &(invocation){op, err}, err), err));
    op->lingering = op->info.asynchronous;
    return TAZZA_OK;
}

static void conclude(void *context, tazza_error *outcome) {
    tazza_operator *op = context;
    const bool cancelled = outcome->status && op->event && op->event->cancelled;
    if (op->lingering && cancelled && op->kernel->cancel) op->kernel->cancel(op, op->state);
    if (op->started) {
        report(op, outcome->status, outcome);
        if (is_observed(op)) stop_span(op, outcome->status);
    }
    tz_prerequisites_free(op->after);
    op->after = NULL;
    op->started = op->lingering = false;
}

static tz_duty duty_of(tazza_operator *op, const tazza_event *stop) {
    return (tz_duty){stop, op->info.asynchronous, conclude, op};
}

static tazza_status refuse_pending(const tazza_operator *op, tazza_error *err) {
    return report(op, tz_fail(err, TAZZA_BAD_ARGUMENT, "its last run is still pending"), err);
}

tazza_status tz_operator_begin(tazza_operator *op, const tazza_event *stop, tazza_error *err) {
    const tz_duty duty = duty_of(op, stop);
    if (op->event) return tz_event_begin(op->event, &duty) ? TAZZA_OK : refuse_pending(op, err);
    op->stop = stop;
    return TAZZA_OK;
}

tazza_status tz_operator_perform(tazza_operator *op, tazza_error *err) {
    if (op->event) return tz_event_perform(op->event, work, op, &(tz_waiter){.err = err});
    err->status = tz_is_cancelled(op->stop) ? tz_fail_cancelled(err) : work(op, NULL, err);
    conclude(op, err);
    return err->status;
}

void tz_operator_launch(tazza_operator *op, tz_waiter *outcome) {
    tz_event_launch(op->event, work, op, outcome);
}

void tz_operator_skip(tazza_operator *op, const tazza_error *reason) {
    if (op->event)
        tz_event_end(op->event, reason->status, reason);
    else
        conclude(op, &(tazza_error){0});
}

/* ---- The public handle ---- */

static tazza_status make(tz_making *m, tz_usage usage) {
    tz_c2_op *def = NULL;
    TZ_TRY(tz_read_op_def(m->arena, m->definition, &def, m->err));
    tazza_operator *op = m->made = TZ_NEW(m->arena, tazza_operator, 1);
    op->arena = m->arena;
    op->workspace = m->workspace;
    op->def = def;
    op->usage = usage;
    op->info.position = -1;
    return tz_operator_open(op, m->err);
}

static tazza_status make_held(tz_making *m) { return make(m, TZ_HELD); }

static tazza_status make_and_run(tz_making *m) {
    TZ_TRY(make(m, TZ_USED_ONCE));
    return tazza_operator_run(m->made, m->err);
}

tazza_status tazza_workspace_run_operator(tazza_workspace *workspace, const void *definition,
                                          size_t size, tazza_error *err) {
    return tz_make_for_once(workspace, definition, size, make_and_run, err);
}

tazza_status tazza_operator_create(tazza_workspace *workspace, const void *definition, size_t size,
                                   tazza_operator **out, tazza_error *err) {
    if (!out) return tz_fail(err, TAZZA_BAD_ARGUMENT, "out is NULL");
    tazza_status status;
    *out = tz_make_handle(workspace, definition, size, make_held, &status, err);
    return status;
}

void tazza_operator_free(tazza_operator *op) {
    if (!op || op->info.position >= 0) return; /* it is a net's */
    tz_event_outwait(op->event);
    tz_handle_free(op->arena);
}

static tazza_status check_handle(const tazza_operator *op, tazza_error *err) {
    return op ? TAZZA_OK : tz_fail(err, TAZZA_BAD_ARGUMENT, "the operator is NULL");
}

static tazza_status check_at_rest(const tazza_operator *op, tazza_error *err) {
    TZ_TRY(check_handle(op, err));
    return tazza_event_query(op->event) == TAZZA_EVENT_PENDING ? refuse_pending(op, err) : TAZZA_OK;
}

tazza_status tazza_operator_run(tazza_operator *op, tazza_error *err) {
    tazza_error ignored;
    TZ_TRY(check_handle(op, err));
    TZ_TRY(tz_operator_begin(op, NULL, err));
    return tz_operator_perform(op, err ? err : &ignored);
}

tazza_status tazza_operator_run_async(tazza_operator *op, tazza_stream *stream, tazza_error *err) {
    TZ_TRY(check_at_rest(op, err));
    if (!op->event)
        return report(op, tz_fail(err, TAZZA_BAD_ARGUMENT, "its event is disabled"), err);
    const tz_duty duty = duty_of(op, NULL);
    return tz_stream_queue(stream, op->event, &duty, work, err);
}

tazza_event *tazza_operator_event(tazza_operator *op) { return op ? op->event : NULL; }

tazza_status tazza_operator_enable_event(tazza_operator *op, bool enable, tazza_error *err) {
    TZ_TRY(check_at_rest(op, err));
    if (enable) return op->event ? TAZZA_OK : tazza_event_create(&op->event, err);
    if (op->info.asynchronous)
        return report(op, tz_fail(err, TAZZA_BAD_ARGUMENT, "its asynchronous part needs its event"),
                      err);
    tazza_event_free(op->event);
    op->event = NULL;
    return TAZZA_OK;
}

tazza_status tazza_operator_after(tazza_operator *op, tazza_event *const *events, size_t count,
                                  tazza_error *err) {
    TZ_TRY(check_at_rest(op, err));
    if (count && !events) return tz_fail(err, TAZZA_BAD_ARGUMENT, "the events are NULL");
    for (size_t i = 0; i < count; i++)
        if (events[i] && events[i] == op->event)
            return report(op, tz_fail(err, TAZZA_BAD_ARGUMENT, "it cannot wait for itself"), err);
    for (size_t i = 0; i < count; i++)
        if (events[i]) TZ_TRY(tz_prerequisite_add(&op->after, events[i], err));
    return TAZZA_OK;
}

tazza_status tazza_operator_attach(tazza_operator *op, const tazza_observer *observer,
                                   tazza_error *err) {
    TZ_TRY(check_at_rest(op, err));
    return tz_observers_attach(op->arena, &op->observers, observer, err);
}

bool tazza_operator_detach(tazza_operator *op, const tazza_observer *observer) {
    return !check_at_rest(op, NULL) && tz_observers_detach(&op->observers, observer);
}

const tazza_operator_info *tazza_operator_describe(const tazza_operator *op) {
    return op ? &op->info : NULL;
}
