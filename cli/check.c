/* tazza check: cases in ONNX's test-data layout, or in folders of arrays. */
#include <ctype.h>
#include <limits.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "compare.h"
#include "files.h"
#include "formats/tensors/tensors.h"

static const double default_tolerance = 1e-4;

static tazza_status read_tolerance(tz_arena *arena, const char *folder, double *out,
                                   tazza_error *err) {
    const char *path = cli_join(arena, folder, "tolerance");
    *out = default_tolerance;
    if (!cli_exists(path)) return TAZZA_OK;
    char *text, *end;
    TZ_TRY(cli_read_text(arena, path, &text, err));
    *out = strtod(text, &end);
    if (end != text && !end[strspn(end, " \t\r\n")] && isfinite(*out) && *out >= 0) return TAZZA_OK;
    return tz_fail(err, TAZZA_BAD_FILE, "%s: expected one number such as 1e-3, found \"%.*s\"",
                   path, (int)tz_min((int64_t)strcspn(text, "\r\n"), 40), text);
}

static tazza_status find_model(tz_arena *arena, const char *folder, const char **out,
                               tazza_error *err) {
    static const char *const usual[] = {"model.onnx", "model.tflite", "model.mindir",
                                        "predict_net.pb", "net.pb"};
    for (size_t i = 0; i < TZ_COUNT(usual); i++)
        if (cli_exists(*out = cli_join(arena, folder, usual[i]))) return TAZZA_OK;
    cli_names models;
    TZ_TRY(cli_list(arena, folder, "*.onnx", &models, err));
    if (models.count != 1)
        return tz_fail(err, TAZZA_BAD_FILE,
                       "%s holds no model.onnx, model.tflite, model.mindir or predict_net.pb, and "
                       "%zu other .onnx files",
                       folder, models.count);
    *out = cli_join(arena, folder, models.items[0]);
    return TAZZA_OK;
}

/* Where a data set keeps its outputs and its inputs: FOLDER/PREFIX, a number, and the suffix. */
typedef struct layout {
    const char *folders[2], *prefixes[2], *suffix;
} layout;

static const layout protobufs = {{"", ""}, {"output_", "input_"}, ".pb"};
static const layout arrays = {{"out/", "in/"}, {"", ""}, ".npy"};

/* "gpu_0/x" for gpu_0%2Fx.npy */
static const char *port_name(tz_arena *arena, const char *file) {
    tz_text name = {.arena = arena};
    tz_text_add_bytes(&name, "", 0);
    for (const char *at = file, *end = strrchr(file, '.'); at < end; at++) {
        bool escaped =
            *at == '%' && isxdigit((unsigned char)at[1]) && isxdigit((unsigned char)at[2]);
        tz_text_add(&name, "%c", escaped ? (int)strtol((char[]){at[1], at[2], 0}, NULL, 16) : *at);
        at += escaped ? 2 : 0;
    }
    return name.data;
}

/* Reads into `count` values, which stay NULL where there is no file. */
static tazza_status read_values(tz_arena *arena, const char *folder, const layout *form,
                                const cli_runner *runner, bool inputs, tz_data **values,
                                tazza_error *err) {
    const char *prefix = form->prefixes[inputs];
    const char *role = inputs ? "input" : "output";
    size_t count = inputs ? runner->input_count : runner->output_count;
    cli_names names = {0};
    if (form == &arrays) folder = cli_join(arena, folder, form->folders[inputs]);
    if (count || cli_exists(folder))
        TZ_TRY(cli_list(arena, folder,
                        form == &arrays ? "[!.]*.npy" : tz_format(arena, "%s[0-9]*", prefix),
                        &names, err));
    for (size_t i = 0; i < count; i++) values[i] = NULL;
    for (size_t i = 0; i < names.count; i++) {
        const char *path = cli_join(arena, folder, names.items[i]);
        char *end;
        size_t index = strtoul(names.items[i] + strlen(prefix), &end, 10);
        bool numbered = !strcmp(end, form->suffix);
        if (!numbered && form != &arrays) continue;
        if (!numbered)
            TZ_TRY(tz_blame(err,
                            (inputs ? tazza_session_find_input : tazza_session_find_output)(
                                runner->session, port_name(arena, names.items[i]), &index, err),
                            "%s", path));
        if (index >= count)
            return tz_fail(err, TAZZA_BAD_DATA, "%s: the model has only %zu %s%s", path, count,
                           role, cli_plural(count));
        const tazza_port *port =
            (inputs ? tazza_session_input : tazza_session_output)(runner->session, index);
        tz_storage *file;
        TZ_TRY(tz_storage_open(arena, path, &file, err));
        values[index] = TZ_NEW(arena, tz_data, 1);
        tazza_status status = form == &arrays
                                  ? tz_read_npy(arena, file->data, file->size, values[index], err)
                                  : tz_read_onnx_value(arena, file->data, file->size, port->kind,
                                                       port->optional, values[index], NULL, err);
        TZ_TRY(tz_blame(err, status, "%s", path));
    }
    return TAZZA_OK;
}

static tazza_status check_data_set(tz_arena *arena, const char *folder, const layout *form,
                                   const cli_runner *runner, cli_comparison *comparison,
                                   tazza_error *err) {
    tz_data **expected = TZ_NEW(arena, tz_data *, runner->output_count);
    TZ_TRY(read_values(arena, folder, form, runner, true, runner->inputs, err));
    TZ_TRY(read_values(arena, folder, form, runner, false, expected, err));
    if (runner->output_count == 0)
        return tz_fail(err, TAZZA_BAD_DATA, "%s: the model has no output to compare", folder);
    for (size_t i = 0; i < runner->output_count; i++)
        if (!expected[i])
            return tz_fail(err, TAZZA_BAD_FILE,
                           "%s: nothing to compare output \"%s\" with: %s%s%zu%s is missing",
                           folder, tazza_session_output(runner->session, i)->name, form->folders[0],
                           form->prefixes[0], i, form->suffix);
    TZ_TRY(tz_blame(err, cli_run(runner, err), "%s", folder));
    for (size_t i = 0; i < runner->output_count; i++)
        TZ_TRY(tz_blame(err, cli_compare(comparison, runner->outputs[i], expected[i], err),
                        "%s: output %zu \"%s\"", folder, i,
                        tazza_session_output(runner->session, i)->name));
    return TAZZA_OK;
}

static tazza_status check_case(cli_call *call, tz_arena *arena, const char *folder) {
    tazza_error *err = call->err;
    const char *model;
    cli_names sets;
    cli_comparison comparison = {0};
    TZ_TRY(find_model(arena, folder, &model, err));
    TZ_TRY(cli_list(arena, folder, "test_data_set_*", &sets, err));
    const bool has_arrays = !sets.count && cli_exists(cli_join(arena, folder, "out"));
    if (has_arrays) TZ_PUSH(arena, sets, NULL);
    comparison.loose_integers = has_arrays && cli_exists(cli_join(arena, folder, "tolerance"));
    if (sets.count == 0)
        return tz_fail(err, TAZZA_BAD_FILE,
                       "%s: nothing to compare: there is no test_data_set_0, and no folder out",
                       folder);
    TZ_TRY(read_tolerance(arena, folder, &comparison.tolerance, err));

    cli_runner *runner;
    const char *init = cli_join(arena, folder, "init_net.pb"),
               *given = cli_value(call, "--weights");
    call->options.weights = given || !cli_exists(init) ? given : init;
    TZ_TRY(cli_open_runner(call, arena, model, &runner));
    tz_arena *data = tz_arena_child(arena);
    for (size_t i = 0; i < sets.count; i++) {
        tz_arena_reset(data);
        TZ_TRY(check_data_set(data, has_arrays ? folder : cli_join(data, folder, sets.items[i]),
                              has_arrays ? &arrays : &protobufs, runner, &comparison, err));
    }
    printf("ok    %s  (%zu data set%s, largest error %.2g, tolerance %g)\n", folder, sets.count,
           cli_plural(sets.count), comparison.worst, comparison.tolerance);
    return TAZZA_OK;
}

static tazza_status check(cli_call *call) {
    tz_arena *arena = tz_arena_child(call->arena);
    size_t passed = 0;
    for (size_t i = 0; i < call->operands.count; i++) {
        const char *folder = call->operands.items[i];
        tazza_status status = check_case(call, arena, folder);
        tz_arena_release(arena);
        if (call->wrong_usage) return status;
        passed += !status;
        if (status) printf("FAIL  %s\n", folder);
        if (status) cli_report(call->err);
        fflush(stdout);
    }
    printf("%zu of %zu passed\n", passed, call->operands.count);
    call->err->message[0] = '\0';
    return passed == call->operands.count ? TAZZA_OK : TAZZA_BAD_DATA;
}

const cli_command cli_check_command = {
    .name = "check",
    .usage = "CASE_DIR...",
    .summary = "Run test cases, and compare their results with the expected ones.",
    .details =
        "A case holds model.onnx and folders test_data_set_N, each with input_N.pb and\n"
        "output_N.pb. Types, shapes, integers and strings must match exactly. A float may be off\n"
        "by 1e-4 of its output's largest finite value, or by the number in the case's file\n"
        "`tolerance`. Or a case holds model.tflite, in/N.npy and out/N.npy; its `tolerance` then\n"
        "covers integers too. So may model.mindir, or predict_net.pb with init_net.pb; an array\n"
        "may be named after its input or output.\n",
    .examples = "tazza check cases/mnist\n"
                "tazza check cases/* --backends ref\n",
    .min_operands = 1,
    .max_operands = INT_MAX,
    .reads_model = true,
    .main = check,
};
