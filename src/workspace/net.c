#include "workspace/net.h"

#include <string.h>

#include "runtime/stream.h"
#include "workspace/scheduler.h"

/* ---- Creating ---- */

static void note_names(tz_table *known, const tz_c2_names *names) {
    for (size_t i = 0; i < names->count; i++)
        tz_table_put(known, names->items[i], strlen(names->items[i]), known);
}

static const char *first_unknown(const tz_table *known, const tz_c2_names *names) {
    for (size_t i = 0; i < names->count; i++)
        if (!tz_table_get(known, names->items[i], strlen(names->items[i]))) return names->items[i];
    return NULL;
}

tazza_status tz_net_check_ports(tz_arena *arena, const tz_c2_net *def, tazza_error *err) {
    if (!def->external_inputs.count && !def->external_outputs.count) return TAZZA_OK;
    tz_table known = {.arena = tz_arena_child(arena)};
    note_names(&known, &def->external_inputs);
    for (size_t i = 0; i < def->ops.count; i++) {
        const tz_c2_op *op = &def->ops.items[i];
        const char *input = def->external_inputs.count ? first_unknown(&known, &op->inputs) : NULL;
        if (input)
            return tz_fail(err, TAZZA_BAD_MODEL,
                           "operator %zu, %s, reads \"%s\", which is neither an external input nor "
                           "the output of an earlier operator",
                           i, op->type, input);
        note_names(&known, &op->outputs);
    }
    const char *output = first_unknown(&known, &def->external_outputs);
    tz_arena_release(known.arena);
    if (!output) return TAZZA_OK;
    return tz_fail(err, TAZZA_BAD_MODEL, "no operator writes the external output \"%s\"", output);
}

static bool is_parallel(const char *type) {
    static const char *const types[] = {"dag",           "async_scheduling", "async_dag",
                                        "async_polling", "prof_dag",         "parallel"};
    for (size_t i = 0; type && i < TZ_COUNT(types); i++)
        if (!strcmp(type, types[i])) return true;
    return false;
}

static tazza_status report(const tazza_net *net, tazza_status status, tazza_error *err) {
    return *net->name ? tz_blame(err, status, "net \"%.100s\"", net->name) : status;
}

static void close_net(void *argument) {
    tazza_net *net = argument;
    tazza_event_free(net->event);
    tz_monitor_close(&net->monitor);
}

static tazza_status open_operators(tazza_net *net, tazza_workspace *workspace, const tz_c2_net *def,
                                   tz_usage usage, tazza_error *err) {
    TZ_TRY(tz_net_check_ports(net->arena, def, err));
    for (size_t i = 0; i < net->count; i++) {
        net->ops[i] = (tazza_operator){.arena = net->arena,
                                       .workspace = workspace,
                                       .def = &def->ops.items[i],
                                       .device = def->device,
                                       .net_observers = &net->observers,
                                       .usage = usage,
                                       .info.position = (int)i};
        TZ_TRY(tz_operator_open(&net->ops[i], err));
    }
    if (!is_parallel(def->type) || net->count < 2) return TAZZA_OK;
    int64_t workers = def->num_workers;
    if (workers < 1) workers = tz_max(tz_pool_size(workspace->engine->model.host.pool), 2);
    net->scheduler = tz_scheduler_create(net->arena, net->ops, net->count, workers);
    return TAZZA_OK;
}

tazza_status tz_net_open(tz_arena *arena, tazza_workspace *workspace, const tz_c2_net *def,
                         tz_usage usage, tazza_net **out, tazza_error *err) {
    tazza_net *net = *out = TZ_NEW(arena, tazza_net, 1);
    net->arena = arena;
    net->name = def->name ? def->name : "";
    net->ops = TZ_NEW(arena, tazza_operator, def->ops.count);
    net->count = def->ops.count;
    tz_arena_defer(arena, close_net, net);
    tz_monitor_open(&net->monitor);
    TZ_TRY(tazza_event_create(&net->event, err));
    return report(net, open_operators(net, workspace, def, usage, err), err);
}

/* ---- Running ---- */

typedef struct run {
    tazza_net *net;
    tazza_error *err;
} run;

/* Every operator's event is pending from the start, so that a failure reaches those that wait for a
 * later one. */
static tazza_status run_operators(void *argument) {
    const run *r = argument;
    tazza_net *net = r->net;
    tazza_status status = TAZZA_OK;
    size_t begun = 0, next = 0;
    while (begun < net->count &&
           !(status = tz_operator_begin(&net->ops[begun], net->event, r->err)))
        begun++;
    if (!status && net->scheduler) return tz_scheduler_run(net->scheduler, net->event, r->err);
    while (!status && next < begun) status = tz_operator_perform(&net->ops[next++], r->err);
    while (next < begun) tz_operator_skip(&net->ops[next++], r->err);
    return status;
}

static tazza_status work(void *context, tazza_event *event, tazza_error *err) {
    (void)event;
    tazza_net *net = context;
    run r = {net, err};
    tazza_status status =
        net->observers.count
            ? tz_observe(&net->observers, tz_span_of_run(net, net->name), run_operators, &r, err)
            : run_operators(&r);
    return report(net, status, err);
}

tazza_status tz_net_run(tazza_net *net, const tazza_event *stop, tazza_error *err) {
    if (!tz_event_begin(net->event, &(tz_duty){.parent = stop}))
        return report(net, tz_fail(err, TAZZA_BAD_ARGUMENT, "the net is running already"), err);
    return tz_event_perform(net->event, work, net, &(tz_waiter){.err = err});
}

/* ---- The public handle ---- */

static tazza_status make(tz_making *m, tz_usage usage) {
    tz_c2_net *def = NULL;
    tazza_net *net = NULL;
    TZ_TRY(tz_read_net_def(m->arena, m->definition, &def, m->err));
    TZ_TRY(tz_net_open(m->arena, m->workspace, def, usage, &net, m->err));
    m->made = net;
    return usage == TZ_USED_ONCE ? tz_net_run(net, NULL, m->err) : TAZZA_OK;
}

static tazza_status make_held(tz_making *m) { return make(m, TZ_HELD); }
static tazza_status make_and_run(tz_making *m) { return make(m, TZ_USED_ONCE); }

tazza_status tazza_workspace_run_net(tazza_workspace *workspace, const void *definition,
                                     size_t size, tazza_error *err) {
    return tz_make_for_once(workspace, definition, size, make_and_run, err);
}

tazza_status tazza_net_create(tazza_workspace *workspace, const void *definition, size_t size,
                              tazza_net **out, tazza_error *err) {
    if (!out) return tz_fail(err, TAZZA_BAD_ARGUMENT, "out is NULL");
    tazza_status status;
    *out = tz_make_handle(workspace, definition, size, make_held, &status, err);
    return status;
}

void tazza_net_free(tazza_net *net) {
    if (!net) return;
    tz_enter(&net->monitor);
    while (net->queued && !tz_monitor_is_forked(&net->monitor)) tz_await(&net->monitor);
    tz_leave(&net->monitor);
    tz_event_outwait(net->event);
    for (size_t i = 0; i < net->count; i++) tz_event_outwait(net->ops[i].event);
    tz_handle_free(net->arena);
}

static tazza_status check_handle(const tazza_net *net, tazza_error *err) {
    return net ? TAZZA_OK : tz_fail(err, TAZZA_BAD_ARGUMENT, "the net is NULL");
}

tazza_status tazza_net_run(tazza_net *net, tazza_error *err) {
    TZ_TRY(check_handle(net, err));
    return tz_net_run(net, NULL, err);
}

static void count_queued(tazza_net *net, int change) {
    tz_enter(&net->monitor);
    net->queued += (size_t)change;
    tz_announce(&net->monitor);
    tz_leave(&net->monitor);
}

static tazza_status run_queued(void *net, tazza_event *event, tazza_error *err) {
    return tz_net_run(net, event, err);
}

static void conclude_queued(void *net, tazza_error *outcome) {
    (void)outcome;
    count_queued(net, -1);
}

tazza_status tazza_net_run_async(tazza_net *net, tazza_stream *stream, tazza_event **event,
                                 tazza_error *err) {
    if (event) *event = NULL;
    TZ_TRY(check_handle(net, err));
    count_queued(net, 1);
    const tz_duty duty = {.conclude = conclude_queued, .context = net};
    tazza_status status = tz_stream_submit(stream, &duty, run_queued, NULL, event, err);
    if (status) count_queued(net, -1);
    return status;
}

void tazza_net_cancel(tazza_net *net) {
    if (net) tz_event_interrupt(net->event);
}

const char *tazza_net_name(const tazza_net *net) { return net ? net->name : NULL; }

tazza_operator *tazza_net_operator(tazza_net *net, size_t position) {
    return net && position < net->count ? &net->ops[position] : NULL;
}

static tazza_status check_at_rest(tazza_net *net, tazza_error *err) {
    TZ_TRY(check_handle(net, err));
    tz_enter(&net->monitor);
    bool busy = net->queued || tazza_event_query(net->event) == TAZZA_EVENT_PENDING;
    tz_leave(&net->monitor);
    return busy ? report(net, tz_fail(err, TAZZA_BAD_ARGUMENT, "the net is running"), err)
                : TAZZA_OK;
}

tazza_status tazza_net_attach(tazza_net *net, const tazza_observer *observer, tazza_error *err) {
    TZ_TRY(check_at_rest(net, err));
    return tz_observers_attach(net->arena, &net->observers, observer, err);
}

bool tazza_net_detach(tazza_net *net, const tazza_observer *observer) {
    return !check_at_rest(net, NULL) && tz_observers_detach(&net->observers, observer);
}
