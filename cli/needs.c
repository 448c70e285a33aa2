/* tazza needs: the build options that keep what some models use, and no more. */
#include <limits.h>
#include <string.h>

#include "cli.h"
#include "graph/census.h"
#include "ops/ops.h"
#include "passes/widen.h"

#define QUOTED(name) #name,
static const char *const op_names[] = {TZ_ALL_OPS(QUOTED)};

typedef TZ_LIST(const char *) names;

typedef struct needs {
    tz_census census;
    bool ops[TZ_COUNT(op_names)];
    bool has_halves;
    tz_arena *arena;
    names formats, tflite;
} needs;

static void note_op(tz_census *census, const tz_op *op) {
    for (size_t i = 0; i < TZ_COUNT(op_names); i++) ((needs *)census)->ops[i] |= tz_op_at(i) == op;
}

static void note_program(tz_census *census, const tz_graph *graph,
                         const struct tz_program *program) {
    ((needs *)census)->has_halves |= !graph->failure && tz_has_halves(graph);
    const tz_graph *inner;
    for (size_t n = 0; !graph->failure && n < graph->nodes.count; n++)
        for (int g = 0; (inner = tz_node_subgraph(graph->nodes.items[n], g)); g++)
            note_program(census, inner, program);
}

static void add_name(tz_arena *arena, names *list, const char *name) {
    for (size_t i = 0; i < list->count; i++)
        if (!strcmp(list->items[i], name)) return;
    TZ_PUSH(arena, *list, tz_strdup(arena, name));
}

static void note_tflite(tz_census *census, const char *name) {
    needs *found = (needs *)census;
    add_name(found->arena, &found->tflite, name);
}

/* An empty option would keep everything. */
static void print_option(const char *option, names list, char end) {
    printf("-DTAZZA_%s=%s", option, list.count ? "" : "none");
    for (size_t i = 0; i < list.count; i++) printf("%s%s", i ? "," : "", list.items[i]);
    putchar(end);
}

static void stop_census(void *unused) {
    (void)unused;
    tz_census_start(NULL);
}

/* Readers, compositions, passes and back ends each bring in operators, so it has to be tried. */
static tazza_status try_model(cli_call *call, tz_arena *arena, const char *path, needs *found) {
    tazza_model *model;
    TZ_TRY(cli_load_model(call, arena, path, &model));
    add_name(call->arena, &found->formats, tazza_model_property(model, "format"));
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
    *found = (needs){
        .census = {.note = note_op, .note_tflite = note_tflite, .note_program = note_program},
        .arena = call->arena};
    tz_arena_defer(call->arena, stop_census, NULL);
    tz_census_start(&found->census);
    tz_arena *arena = tz_arena_child(call->arena);
    for (size_t i = 0; i < call->operands.count; i++) {
        TZ_TRY(try_model(call, arena, call->operands.items[i], found));
        tz_arena_release(arena);
    }
    names ops = {0};
    for (size_t i = 0; i < TZ_COUNT(op_names); i++)
        if (found->ops[i]) TZ_PUSH(call->arena, ops, op_names[i]);
    if (found->has_halves) TZ_PUSH(call->arena, ops, "float16");
    print_option("FORMATS", found->formats, ' ');
    if (found->tflite.count) print_option("TFLITE_OPERATORS", found->tflite, ' ');
    print_option("OPERATORS", ops, '\n');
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
