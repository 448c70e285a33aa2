#include "report.h"

#include <inttypes.h>
#include <string.h>

#include "files.h"
#include "graph/census.h"
#include "graphs.h"
#include "page.h"
#include "profile.h"
#include "runtime/call/defaults.h"
#include "runtime/call/variants.h"
#include "text.h"

/* ---- Listening to the session's making ---- */

/* A session may compile several programs, of which a run takes one. */
typedef struct compilation {
    const tz_program *program;
    tz_text steps, replacements;
} compilation;

typedef struct listener {
    tz_census census;
    tz_arena *arena;
    const tz_graph *model;
    tz_text replacements; /* since the last program */
    TZ_LIST(compilation) compilations;
    tz_table step_ids;
} listener;

/* [source, the source whose node makes its result now], or "constant" or "input" for the second. */
static void note_replacement(tz_census *census, const tz_value *old, const tz_value *with) {
    tz_text *to = &((listener *)census)->replacements;
    const tz_node *before = old->producer, *after = with->producer;
    if (!before || (after && after->origin.position == before->origin.position)) return;
    tz_text_add(to, "%s[%d,", to->size ? "," : "", before->origin.position);
    if (after)
        tz_text_add(to, "%d]", after->origin.position);
    else
        tz_text_add(to, "\"%s\"]", with->constant ? "constant" : "input");
}

static void note_program(tz_census *census, const tz_graph *graph, const tz_program *program) {
    listener *l = (listener *)census;
    compilation made = {program, {.arena = l->arena}, l->replacements};
    cli_add_program_json(&made.steps, l->model, graph, program, &l->step_ids);
    TZ_PUSH(l->arena, l->compilations, made);
    l->replacements = (tz_text){.arena = l->arena};
}

static tazza_status compile(cli_call *call, const tazza_model *model, listener *l,
                            cli_runner **out) {
    *l = (listener){.census = {.note_replacement = note_replacement, .note_program = note_program},
                    .arena = call->arena,
                    .model = model->document.graph,
                    .replacements.arena = call->arena,
                    .step_ids.arena = call->arena};
    tz_census_start(&l->census);
    const tazza_status status = cli_make_runner(call, call->arena, model, out);
    tz_census_start(NULL);
    return status;
}

/* ---- The data ---- */

static void add_summary(tz_text *to, const tazza_model *model, const tazza_analysis *analysis) {
    static const char *const keys[] = {"format", "producer_name", "producer_version"};
    cli_add_json_string(to, "\"tazza\":", tazza_version());
    cli_add_json_string(to, ",\"path\":", model->label);
    for (size_t i = 0; i < TZ_COUNT(keys); i++)
        cli_add_json_string(to, tz_format(to->arena, ",\"%s\":", keys[i]),
                            tazza_model_property(model, keys[i]));
    tz_text_add(to, ",\"parameters\":%" PRId64 ",\"parameter_bytes\":%" PRId64,
                analysis->parameters, analysis->parameter_bytes);
    cli_add_json_dim(to, ",\"multiply_adds\":", analysis->multiply_adds);
    cli_add_json_dim(to, ",\"peak_bytes\":", analysis->peak_bytes);
}

static void add_session(tz_text *to, const cli_runner *runner, const listener *l) {
    const tazza_session *session =
        tz_session_for(runner->session, runner->inputs, runner->input_count);
    const compilation *made = l->compilations.items;
    while (made->program != session->program) made++;
    tz_text_add(to, ",\n\"program\":%s,\n\"replacements\":[%s],\n\"refusals\":[", made->steps.data,
                made->replacements.size ? made->replacements.data : "");
    const tz_placements *placements = session->backends.placements;
    for (size_t i = 0, count = 0; i < placements->list.count; i++) {
        const tazza_placement *node = &placements->list.items[i];
        if (!node->reason) continue;
        cli_add_json_string(to, count++ ? ",\n{\"op\":" : "{\"op\":", node->op);
        cli_add_json_string(to, ",\"name\":", node->name ? node->name : node->output);
        cli_add_json_string(to, ",\"reason\":", node->reason);
        tz_text_add(to, "}");
    }
    tz_text_add(to, "]");
}

static void add_inputs(tz_text *to, const cli_runner *runner) {
    for (size_t i = 0, count = 0; i < runner->input_count; i++) {
        if (!runner->inputs[i]) continue;
        cli_add_json_string(to, count++ ? ",[" : "[",
                            tazza_session_input(runner->session, i)->name);
        cli_add_json_string(to, ",", tz_show_data(runner->inputs[i]).text);
        tz_text_add(to, "]");
    }
}

static tazza_status add_timing(tz_text *to, const cli_runner *runner, const cli_timing *timing,
                               const tz_table *step_ids, tazza_error *err) {
    cli_profile profile;
    TZ_TRY(cli_run(runner, err));
    TZ_TRY(cli_measure_steps(to->arena, runner, timing->runs, &profile, err));
    tz_text_add(to,
                ",\n\"timing\":{\"threads\":%d,\"runs\":%zu,\"load\":%g,\"first\":%g,"
                "\"median\":%g,\"minimum\":%g,\"inputs\":[",
                timing->threads, timing->runs, timing->load, timing->first, timing->median,
                timing->minimum);
    add_inputs(to, runner);
    tz_text_add(to, "],\"measures\":[");
    for (size_t i = 0; i < profile.count; i++) {
        const cli_measure *m = profile.items[i];
        const uintptr_t address = (uintptr_t)m->node;
        const int *id = tz_table_get(step_ids, &address, sizeof address);
        tz_text_add(to,
                    "%s\n{\"step\":%d,\"seconds\":%g,\"calls\":%g,\"multiply_adds\":%.15g,"
                    "\"temporary_bytes\":%" PRId64 ",\"lasting_bytes\":%" PRId64,
                    i ? "," : "", *id, m->seconds, m->calls, m->multiply_adds, m->temporary_bytes,
                    m->lasting_bytes);
        cli_add_json_string(to, ",\"kernel\":", m->kernel);
        cli_add_json_string(to, ",\"output\":", m->output);
        tz_text_add(to, "}");
    }
    tz_text_add(to, "]}");
    return TAZZA_OK;
}

/* A Caffe2 net has a graph for each set of types and ranks, and the page is about one of them. */
static tazza_status settle_graph(cli_call *call, tazza_model *model, const cli_runner *timed) {
    const tz_template *origin = model->document.origin;
    model->document.origin = NULL;
    if (!timed || !origin || origin->settled) return TAZZA_OK;
    TZ_TRY(tz_variant_graph(call->arena, timed->session, timed->inputs, timed->input_count,
                            &model->document.graph, call->err));
    return tz_model_infer(call->arena, model->document.graph, call->err);
}

static tazza_status add_data(tz_text *to, cli_call *call, tazza_model *model,
                             const cli_timing *timing) {
    const tazza_analysis *analysis;
    TZ_TRY(settle_graph(call, model, timing ? timing->runner : NULL));
    TZ_TRY(cli_analyze(call, model, &analysis));
    add_summary(to, model, analysis);
    cli_number_sources(call->arena, model->document.graph);
    tz_text_add(to, ",\n\"model\":");
    cli_add_model_json(to, model->document.graph);

    listener *l = TZ_NEW(call->arena, listener, 1);
    cli_runner *runner = NULL;
    const tazza_status status = compile(call, model, l, &runner);
    /* The graph of a model that cannot run is still worth a look. */
    if (status && !timing && !call->wrong_usage) {
        cli_note("%s; the page shows no steps", call->err->message);
        cli_add_json_string(to, ",\n\"failure\":", call->err->message);
        return TAZZA_OK;
    }
    TZ_TRY(status);
    for (size_t i = 0; timing && i < runner->input_count; i++)
        runner->inputs[i] = timing->runner->inputs[i];
    add_session(to, runner, l);
    return timing ? add_timing(to, runner, timing, &l->step_ids, call->err) : TAZZA_OK;
}

/* ---- The page ---- */

/* Copies the frame up to its next slot, and returns what follows that. */
static const char *add_frame(tz_text *to, const char *frame, const char *slot) {
    const char *end = strstr(frame, slot);
    tz_text_add_bytes(to, frame, (size_t)(end - frame));
    return end + strlen(slot);
}

tazza_status cli_write_report(cli_call *call, tazza_model *model, const cli_timing *timing,
                              const char *path) {
#define ADDRESS(name) cli_page_##name,
    static const char *const scripts[] = {CLI_PAGE_SCRIPTS(ADDRESS)};
    tz_text page = {.arena = call->arena};
    const char *frame = add_frame(&page, cli_page_index, "/* style */");
    tz_text_add(&page, "%s", cli_page_style);
    frame = add_frame(&page, frame, "/* data */");
    TZ_TRY(add_data(&page, call, model, timing));
    frame = add_frame(&page, frame, "/* scripts */");
    for (size_t i = 0; i < TZ_COUNT(scripts); i++) tz_text_add(&page, "\n%s", scripts[i]);
    tz_text_add(&page, "%s", frame);
    return cli_write_file(call->arena, path, (tazza_string){page.data, page.size}, call->err);
}
