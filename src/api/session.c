/* Making sessions and asking about them. */
#include "runtime/session.h"

#include <string.h>
#include <strings.h>

#include "api/model.h"
#include "api/options.h"
#include "backends/cpu/cpu.h"
#include "backends/ref/ref.h"

/* In the default order of preference. */
static const tz_backend *const built_in[] = {&tz_backend_cpu, &tz_backend_ref};

static void add_backend(tz_backends *list, const tz_backend *backend) {
    for (int i = 0; i < list->count; i++)
        if (list->items[i] == backend) return;
    if (backend) list->items[list->count++] = backend;
}

static tazza_status choose_backends(const char *names, tz_backends *list, tazza_error *err) {
    static const char separators[] = ", ";
    if (!names) {
        for (size_t i = 0; i < TZ_COUNT(built_in); i++) add_backend(list, built_in[i]);
        return TAZZA_OK;
    }
    for (const char *at = names + strspn(names, separators); *at; at += strspn(at, separators)) {
        size_t size = strcspn(at, separators), i = 0;
        while (i < TZ_COUNT(built_in) &&
               (strncasecmp(at, built_in[i]->name, size) != 0 || built_in[i]->name[size]))
            i++;
        if (i == TZ_COUNT(built_in)) {
            tz_fail(err, TAZZA_BAD_ARGUMENT, "there is no back end \"%.*s\"; expected one of",
                    (int)size, at);
            for (i = 0; i < TZ_COUNT(built_in); i++)
                tz_explain(err, "%s %s", i ? "," : "", built_in[i]->name);
            return TAZZA_BAD_ARGUMENT;
        }
        add_backend(list, built_in[i]);
        at += size;
    }
    for (int i = 0; i < list->count; i++) add_backend(list, list->items[i]->fallback);
    return list->count ? TAZZA_OK
                       : tz_fail(err, TAZZA_BAD_ARGUMENT, "the list of back ends is empty");
}

typedef struct creation {
    const tazza_model *model;
    tazza_options options;
    tazza_session *session;
    tazza_error *err;
} creation;

static tazza_status create(void *argument) {
    creation *c = argument;
    const tazza_options *options = &c->options;
    tazza_session *session = c->session = tz_allocate(options->allocator, sizeof *session);
    *session = (tazza_session){
        .arena = tz_arena_make(options->allocator),
        .host = {.optimize = !options->skip_optimization, .map_weights = options->map_weights != 0},
        .plan_cache_size = options->plan_cache_size,
    };
    TZ_TRY(choose_backends(options->backends, &session->backends, c->err));
    TZ_TRY(tz_choose_isa(&session->host.isa, c->err));
    session->host.l2_size = tz_l2_size();
    session->host.pool =
        tz_pool_create(&session->arena, options->threads ? options->threads : tz_usable_cpus());
    const tz_graph *graph = c->model->document.graph;
    session->inputs = tz_ports_describe(&session->arena, graph, false);
    session->outputs = tz_ports_describe(&session->arena, graph, true);
    return tz_blame(c->err, tz_session_compile(session, graph, c->err), "%s", c->model->label);
}

tazza_status tazza_session_create(const tazza_model *model, const tazza_options *options,
                                  tazza_session **out, tazza_error *err) {
    if (out) *out = NULL;
    if (!model || !out)
        return tz_fail(err, TAZZA_BAD_ARGUMENT, "%s is NULL", model ? "out" : "the model");
    tazza_error ignored;
    creation c = {.model = model, .err = err ? err : &ignored};
    TZ_TRY(tz_options_resolve(options, &c.options, err));
    tazza_status status = tz_guard(create, &c, err);
    if (status)
        tazza_session_free(c.session);
    else
        *out = c.session;
    return status;
}

tazza_status tazza_session_open(const char *path, const tazza_options *options, tazza_session **out,
                                tazza_error *err) {
    if (out) *out = NULL;
    tazza_model *model = NULL;
    TZ_TRY(tazza_model_load(path, options, &model, err));
    tazza_status status = tazza_session_create(model, options, out, err);
    tazza_model_free(model);
    return status;
}

void tazza_session_free(tazza_session *session) {
    if (!session) return;
    tazza_allocator allocator = session->arena.allocator;
    tz_arena_release(&session->arena);
    tz_release(&allocator, session, sizeof *session);
}

const tazza_port *tazza_session_input(const tazza_session *session, size_t index) {
    return index < session->program->graph->inputs.count ? &session->inputs[index] : NULL;
}

const tazza_port *tazza_session_output(const tazza_session *session, size_t index) {
    return index < session->program->graph->outputs.count ? &session->outputs[index] : NULL;
}

const char *tazza_session_placement(const tazza_session *session, size_t index, size_t *steps) {
    if (index >= (size_t)session->backends.count) return NULL;
    if (steps) *steps = tz_program_steps(session->program, session->backends.items[index]);
    return session->backends.items[index]->name;
}

static tazza_status find_port(const tazza_port *ports, size_t count, const char *side,
                              const char *name, size_t *index, tazza_error *err) {
    if (!name || !index)
        return tz_fail(err, TAZZA_BAD_ARGUMENT, "%s is NULL", name ? "index" : "the name");
    for (*index = 0; *index < count; ++*index)
        if (!strcmp(ports[*index].name, name)) return TAZZA_OK;
    tz_fail(err, TAZZA_BAD_ARGUMENT, "the model has no %s \"%s\"; %s", side, name,
            count ? "expected" : "it has none");
    for (size_t i = 0; i < count; i++)
        tz_explain(err, "%s \"%s\"", i == 0 ? "" : i + 1 < count ? "," : " or", ports[i].name);
    return TAZZA_BAD_ARGUMENT;
}

tazza_status tazza_session_find_input(const tazza_session *session, const char *name, size_t *index,
                                      tazza_error *err) {
    return find_port(session->inputs, session->program->graph->inputs.count, "input", name, index,
                     err);
}

tazza_status tazza_session_find_output(const tazza_session *session, const char *name,
                                       size_t *index, tazza_error *err) {
    return find_port(session->outputs, session->program->graph->outputs.count, "output", name,
                     index, err);
}
