/* A timeline of runs and steps, in the JSON of Chrome's trace events. */
#include <string.h>

#include "base/clock.h"
#include "base/file.h"
#include "json.h"
#include "profile.h"

/* Spans are only copied during the runs, so that the timeline does not show its own making. */
typedef struct recording {
    tz_arena *arena;
    TZ_LIST(tazza_span) spans;
} recording;

static void record(void *context, const tazza_span *span) {
    recording *r = context;
    tazza_span kept = *span;
    kept.name = tz_strdup(r->arena, span->name);
    kept.op = tz_strdup(r->arena, span->op);
    kept.kernel = tz_format(r->arena, "%s:%s", span->backend, span->kernel);
    if (span->output) kept.output = tz_arena_copy(r->arena, span->output, 1, sizeof(tz_data));
    TZ_PUSH(r->arena, r->spans, kept);
}

static json_t *event_of(const tazza_span *span, double origin) {
    bool is_run = span->kind == TAZZA_SPAN_RUN;
    json_t *details = is_run ? json_object()
                             : json_pack("{ss si ss ss sI}", "node", span->name, "position",
                                         span->position, "kernel", span->kernel, "output",
                                         span->output ? tz_show_data(span->output).text : "",
                                         "multiply_adds", (json_int_t)span->multiply_adds);
    return json_pack("{ss ss ss si si sf sf so}", "name", is_run ? "run" : span->op, "cat",
                     is_run ? "run" : "step", "ph", "X", "pid", 1, "tid", 1, "ts",
                     (span->start - origin) * 1e6, "dur", span->seconds * 1e6, "args", details);
}

static int write_piece(const char *bytes, size_t size, void *file) {
    tz_file_write(file, bytes, size);
    return 0;
}

static void write_text(tz_file *file, const char *text) { tz_file_write(file, text, strlen(text)); }

tazza_status cli_trace(tz_arena *arena, const cli_runner *runner, size_t runs, const char *path,
                       tazza_error *err) {
    tz_file *file;
    TZ_TRY(tz_file_create(arena, path, &file, err));
    recording r = {.arena = arena};
    const double origin = tz_seconds();
    TZ_TRY(cli_observe(runner, runs, record, &r, err));
    write_text(file, "{\"traceEvents\": [");
    for (size_t i = 0; i < r.spans.count; i++) {
        write_text(file, i ? ",\n" : "\n");
        json_t *event = event_of(&r.spans.items[i], origin);
        int failed = json_dump_callback(event, write_piece, file, JSON_REAL_PRECISION(12));
        json_decref(event);
        if (failed)
            return tz_fail(err, TAZZA_BAD_FILE, "%s: cannot write event %zu as JSON", path, i);
    }
    write_text(file, "\n]}\n");
    return tz_file_commit(file, err);
}
