/* Making sessions and asking about them. */
#include "runtime/session.h"

#include <string.h>
#include <strings.h>

#include "api/backends.h"
#include "api/model.h"
#include "api/options.h"
#include "backends/plugin/plugin.h"
#include "graph/intermediates.h"
#include "runtime/call/defaults.h"
#include "runtime/call/nesting.h"
#include "runtime/call/state.h"
#include "runtime/call/variants.h"

typedef struct creation {
    const tazza_model *model;
    tazza_options options;
    tazza_session *session;
    tazza_error *err;
} creation;

tazza_status tz_session_configure(tazza_session *session, const tazza_options *options,
                                  tazza_error *err) {
    tz_host *host = &session->host;
    session->plan_cache_size = options->plan_cache_size;
    host->optimize = !options->skip_optimization;
    host->map_weights = options->map_weights != 0;
    if (TZ_WITH(cpu) || TZ_WITH(plugins)) { /* `ref` uses none of this */
        if (TZ_WITH(cpu)) TZ_TRY(tz_choose_isa(&host->isa, err));
        host->bfloat16 = !strcasecmp(options->precision, "bf16") && tz_has_bfloat16(host->isa);
        host->l2_size = tz_l2_size();
        host->pool =
            tz_pool_create(&session->arena, options->threads ? options->threads : tz_usable_cpus());
    }
    return tz_choose_backends(&session->arena, options, host, &session->backends, err);
}

/* A Caffe2 net's device option puts its back end before the default ones, if that is installed. */
static tazza_status follow_device_option(creation *c) {
    const char *wanted = tz_document_property(&c->model->document, "backend");
    if (c->options.backends || !*wanted) return TAZZA_OK;
    tz_arena *arena = &c->session->arena;
    const tazza_backend *table = NULL;
    TZ_TRY(tz_plugin_load(arena, tz_strndup(arena, wanted, strcspn(wanted, ":")), &table, c->err));
    if (table)
        c->options.backends = tz_format(arena, "%s,%sref", wanted, TZ_WITH(cpu) ? "cpu," : "");
    return TAZZA_OK;
}

static tazza_status create(void *argument) {
    creation *c = argument;
    const tazza_options *options = &c->options;
    tazza_session *session = c->session = tz_allocate(options->allocator, sizeof *session);
    *session = (tazza_session){.arena = tz_arena_make(options->allocator)};
    if (TZ_WITH(plugins) && TZ_WITH(format_caffe2)) TZ_TRY(follow_device_option(c));
    TZ_TRY(tz_session_configure(session, options, c->err));
    session->backends.placements = TZ_NEW(&session->arena, tz_placements, 1);
    session->backends.placements->arena = &session->arena;
    tz_arena *scratch = tz_arena_child(&session->arena);
    tz_graph *own = c->model->document.graph;
    if (TZ_WITH(training) && c->model->is_built && (options->weights || options->weights_bytes))
        TZ_TRY(tz_model_copy_graph(scratch, c->model, options, &own, c->err));
    const tz_graph *graph = own;
    TZ_TRY(tz_blame(c->err, tz_expose(scratch, graph, options->extra_outputs, &graph, c->err), "%s",
                    c->model->label));
    session->inputs = tz_ports_describe(&session->arena, graph, false);
    session->outputs = tz_ports_describe(&session->arena, graph, true);
    if (TZ_WITH(format_mindir))
        session->nest = tz_nest_create(&session->arena, c->model->document.nesting, graph,
                                       session->inputs, session->outputs);
    TZ_TRY(tz_blame(c->err, tz_session_compile(session, graph, c->err), "%s", c->model->label));
    const tz_template *origin = c->model->document.origin;
    if (TZ_WITH(format_onnx) && !origin) TZ_TRY(tz_freeze_defaults(session, graph, c->err));
    if (TZ_WITH(format_caffe2) && origin) tz_variants_open(session, origin, options->extra_outputs);
    tz_arena_release(scratch);
    return tz_state_create(session, options->share_state, c->err);
}

tazza_status tazza_session_create(const tazza_model *model, const tazza_options *options,
                                  tazza_session **out, tazza_error *err) {
    if (out) *out = NULL;
    if (!model || !out)
        return tz_fail(err, TAZZA_BAD_ARGUMENT, "%s is NULL", model ? "out" : "the model");
    tazza_error ignored;
    creation c = {.model = model, .err = err ? err : &ignored};
    tazza_status status =
        tz_create_with_options(options, &model->arena.allocator, &c.options, create, &c, err);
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
    if (session) tz_session_free_in(session, session, sizeof *session);
}

const tazza_port *tazza_session_input(const tazza_session *session, size_t index) {
    return index < tz_port_count(session, TZ_INPUTS) ? &tz_ports_of(session, TZ_INPUTS)[index]
                                                     : NULL;
}

const tazza_port *tazza_session_output(const tazza_session *session, size_t index) {
    return index < tz_port_count(session, TZ_OUTPUTS) ? &tz_ports_of(session, TZ_OUTPUTS)[index]
                                                      : NULL;
}

const char *tazza_session_placement(const tazza_session *session, size_t index, size_t *steps) {
    if (index >= (size_t)session->backends.count) return NULL;
    if (steps)
        *steps = tz_program_steps(tz_session_for(session, NULL, 0)->program,
                                  session->backends.items[index]);
    return session->backends.items[index]->name;
}

const tazza_placement *tazza_session_node(const tazza_session *session, size_t index) {
    const tz_placements *placements = tz_session_for(session, NULL, 0)->backends.placements;
    return index < placements->list.count ? &placements->list.items[index] : NULL;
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
    if (!session) return tz_fail(err, TAZZA_BAD_ARGUMENT, "the session is NULL");
    return find_port(tz_ports_of(session, TZ_INPUTS), tz_port_count(session, TZ_INPUTS), "input",
                     name, index, err);
}

tazza_status tazza_session_find_output(const tazza_session *session, const char *name,
                                       size_t *index, tazza_error *err) {
    if (!session) return tz_fail(err, TAZZA_BAD_ARGUMENT, "the session is NULL");
    const tazza_status status =
        find_port(tz_ports_of(session, TZ_OUTPUTS), tz_port_count(session, TZ_OUTPUTS), "output",
                  name, index, err);
    if (status && name && index && tz_is_intermediate(session->outline, name))
        tz_explain(err, ". To have that tensor, name it among the session's extra_outputs");
    return status;
}
