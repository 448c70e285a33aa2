/* tazza needs: the build options that keep what some models use, and no more. */
#include <limits.h>
#include <string.h>

#include "cli.h"
#include "graph/census.h"
#include "ops/ops.h"

#define QUOTED(name) #name,
static const char *const op_names[] = {TZ_ALL_OPS(QUOTED)};

typedef struct needs {
    tz_census census;
    bool ops[TZ_COUNT(op_names)];
    TZ_LIST(const char *) formats;
} needs;

static void note_op(tz_census *census, const tz_op *op) {
    for (size_t i = 0; i < TZ_COUNT(op_names); i++) ((needs *)census)->ops[i] |= tz_op_at(i) == op;
}

static void note_format(tz_arena *arena, needs *found, const char *format) {
    for (size_t i = 0; i < found->formats.count; i++)
        if (!strcmp(found->formats.items[i], format)) return;
    TZ_PUSH(arena, found->formats, tz_strdup(arena, format));
}

static void stop_census(void *unused) {
    (void)unused;
    tz_census_start(NULL);
}

/* Readers, compositions, passes and back ends each bring in operators, so it has to be tried. */
static tazza_status try_model(cli_call *call, tz_arena *arena, const char *path, needs *found) {
    tazza_model *model;
    TZ_TRY(cli_load_model(call, arena, path, &model));
    note_format(call->arena, found, tazza_model_property(model, "format"));
    tazza_options options = call->options;
    for (options.skip_optimization = 0; options.skip_optimization < 2;
         options.skip_optimization++) {
        tazza_session *session;
        TZ_TRY(tazza_session_create(model, &options, &session, call->err));
        tazza_session_free(session);
    }
    return TAZZA_OK;
}

static tazza_status print_needs(cli_call *call) {
    needs *found = TZ_NEW(call->arena, needs, 1);
    found->census.note = note_op;
    tz_arena_defer(call->arena, stop_census, NULL);
    tz_census_start(&found->census);
    tz_arena *arena = tz_arena_child(call->arena);
    for (size_t i = 0; i < call->operands.count; i++) {
        TZ_TRY(try_model(call, arena, call->operands.items[i], found));
        tz_arena_release(arena);
    }
    fputs("-DTAZZA_FORMATS=", stdout);
    for (size_t i = 0; i < found->formats.count; i++)
        printf("%s%s", i ? "," : "", found->formats.items[i]);
    fputs(" -DTAZZA_OPERATORS=", stdout);
    size_t count = 0;
    for (size_t i = 0; i < TZ_COUNT(op_names); i++)
        if (found->ops[i]) printf("%s%s", count++ ? "," : "", op_names[i]);
    puts(count ? "" : "none");
    return TAZZA_OK;
}

const cli_command cli_needs_command = {
    .name = "needs",
    .usage = "MODEL...",
    .summary = "Print the CMake options of a small build that runs these models.",
    .details =
        "The operators are the models' own, and those that reading, optimising and the back\n"
        "ends turn them into.\n",
    .examples = "tazza needs model.tflite\n"
                "cmake -S . -B build-small $(tazza needs first.onnx second.onnx)\n",
    .min_operands = 1,
    .max_operands = INT_MAX,
    .reads_model = true,
    .main = print_needs,
};
