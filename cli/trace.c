/* A timeline of runs and steps, as the "complete events" of Chrome's Trace Event Format. */
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

#include "base/clock.h"
#include "files.h"
#include "profile.h"
#include "text.h"

typedef struct event {
    tazza_span span;    /* with texts of its own, and no output */
    const char *output; /* its type and shape */
} event;

/* Spans are only copied during the runs, so that the timeline hardly shows its own making. */
typedef struct recording {
    tz_arena *arena;
    TZ_LIST(event) events;
} recording;

static void record(void *context, const tazza_span *span) {
    recording *r = context;
    event kept = {*span, span->output ? tz_strdup(r->arena, tz_show_data(span->output).text) : ""};
    kept.span.name = tz_strdup(r->arena, span->name);
    kept.span.op = tz_strdup(r->arena, span->op);
    kept.span.kernel = tz_format(r->arena, "%s:%s", span->backend, span->kernel);
    kept.span.output = NULL;
    TZ_PUSH(r->arena, r->events, kept);
}

/* Of two events that start together, viewers take the first for the outer one. */
static int outer_first(const void *first, const void *second) {
    const tazza_span *a = first, *b = second;
    if (a->start != b->start) return a->start < b->start ? -1 : 1;
    return (int)a->kind - (int)b->kind;
}

static void add_event(tz_text *to, const event *e, double origin) {
    const tazza_span *span = &e->span;
    const bool is_run = span->kind == TAZZA_SPAN_RUN;
    /* Both ends are rounded, to nanoseconds, so that events on a thread still nest. */
    const double start = round((span->start - origin) * 1e9),
                 end = round((span->start + span->seconds - origin) * 1e9);
    cli_add_json_string(to, "{\"name\": ", is_run ? "run" : span->op);
    tz_text_add(to,
                ", \"cat\": \"%s\", \"ph\": \"X\", \"pid\": 1, \"tid\": 1, \"ts\": %.3f, "
                "\"dur\": %.3f, \"args\": {",
                is_run ? "run" : "step", start / 1e3, (end - start) / 1e3);
    if (!is_run) {
        cli_add_json_string(to, "\"node\": ", span->name);
        tz_text_add(to, ", \"position\": %d", span->position);
        cli_add_json_string(to, ", \"kernel\": ", span->kernel);
        cli_add_json_string(to, ", \"output\": ", e->output);
        tz_text_add(to, ", \"multiply_adds\": %" PRId64, span->multiply_adds);
    }
    tz_text_add(to, "}}");
}

tazza_status cli_trace(tz_arena *arena, const cli_runner *runner, size_t runs, const char *path,
                       tazza_error *err) {
    recording r = {.arena = arena};
    const double origin = tz_seconds();
    TZ_TRY(cli_observe(runner, runs, record, &r, err));
    if (r.events.count) qsort(r.events.items, r.events.count, sizeof(event), outer_first);
    tz_text text = {.arena = arena};
    tz_text_add(&text, "{\"traceEvents\": [");
    for (size_t i = 0; i < r.events.count; i++) {
        tz_text_add(&text, "%s\n", i ? "," : "");
        add_event(&text, &r.events.items[i], origin);
    }
    tz_text_add(&text, "\n]}\n");
    return cli_write_file(arena, path, (tazza_string){text.data, text.size}, err);
}
