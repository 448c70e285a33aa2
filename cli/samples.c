#include "samples.h"

#include <string.h>

enum { MOST_ROWS = 8 }; /* of a batch in one run */

static bool is_sample(const char *name) {
    static const char *const suffixes[] = {".npy", ".npz", ".pb", ".jpg", ".jpeg", ".png"};
    for (size_t i = 0; i < TZ_COUNT(suffixes); i++)
        if (cli_has_suffix(name, suffixes[i])) return true;
    return false;
}

static tazza_status add_folder(cli_call *call, const char *folder, cli_names *files) {
    cli_names names = {0};
    const size_t before = files->count;
    TZ_TRY(cli_list(call->arena, folder, "*", &names, call->err));
    for (size_t i = 0; i < names.count; i++)
        if (is_sample(names.items[i]))
            TZ_PUSH(call->arena, *files, cli_join(call->arena, folder, names.items[i]));
    if (files->count > before) return TAZZA_OK;
    return tz_fail(call->err, TAZZA_BAD_FILE,
                   "%s: the folder has no .npy, .npz, .pb, .jpg or .png file", folder);
}

tazza_status cli_find_samples(cli_call *call, const cli_runner *runner, const cli_names *operands,
                              cli_samples *out) {
    *out = (cli_samples){
        .feeder = {.call = call, .model_path = call->operands.items[0], .runner = runner},
        .is_seeded = !operands->count,
    };
    for (size_t i = 0; i < operands->count; i++) {
        const char *operand = operands->items[i];
        if (cli_is_folder(operand))
            TZ_TRY(add_folder(call, operand, &out->files));
        else if (cli_is_named(runner, operand))
            TZ_PUSH(call->arena, out->named, operand);
        else
            TZ_PUSH(call->arena, out->files, operand);
    }
    return TAZZA_OK;
}

/* An open first axis may be time, so it takes a name or an image's rank to make it a batch. */
static int64_t rows_in_run(const tazza_port *port) {
    if (port->dims[0] >= 0) return port->dims[0];
    const char *name = port->dim_names[0] ? port->dim_names[0] : "";
    return strcasestr(name, "batch") || port->rank >= 4 ? MOST_ROWS : 0;
}

/* How many rows go in each run, if the inputs hold several batches of `*total` rows; else 0. */
static int64_t find_step(const cli_runner *runner, int64_t *total) {
    int64_t step = 0;
    for (size_t i = 0; i < runner->input_count; i++) {
        const tazza_port *port = tazza_session_input(runner->session, i);
        const tz_data *x = runner->inputs[i];
        if (!x) continue;
        if (x->kind != TAZZA_TENSOR || x->strides || port->rank < 1 || x->rank != port->rank)
            return 0;
        const int64_t rows = rows_in_run(port);
        if (!rows || x->dims[0] <= rows || (port->dims[0] >= 0 && x->dims[0] % rows) ||
            (step && (rows != step || x->dims[0] != *total)))
            return 0;
        step = rows, *total = x->dims[0];
    }
    return step;
}

static tazza_status visit_rows(tz_arena *arena, const cli_runner *runner, size_t files,
                               tazza_status (*visit)(void *context), void *context) {
    int64_t total = 0;
    const int64_t step = find_step(runner, &total);
    if (!step) return visit(context);
    tz_data *whole = TZ_NEW(arena, tz_data, runner->input_count);
    for (size_t i = 0; i < runner->input_count; i++)
        if (runner->inputs[i]) whole[i] = *runner->inputs[i];
    for (int64_t row = 0; row < total; row += step) {
        if (files == 1) cli_show_progress((size_t)row, (size_t)total);
        for (size_t i = 0; i < runner->input_count; i++) {
            tz_data *x = runner->inputs[i];
            if (!x) continue;
            x->dims[0] = tz_min(step, total - row);
            x->count = whole[i].count / total * x->dims[0];
            x->data = tz_element(&whole[i], whole[i].count / total * row);
        }
        TZ_TRY(visit(context));
    }
    return TAZZA_OK;
}

tazza_status cli_each_sample(cli_samples *samples, tazza_status (*visit)(void *context),
                             void *context) {
    cli_call *call = samples->feeder.call;
    const cli_runner *runner = samples->feeder.runner;
    tz_arena *arena = tz_arena_child(call->arena);
    if (samples->is_seeded) {
        TZ_TRY(cli_invent_inputs(arena, runner, &(cli_shapes){0}, call->err));
        return visit(context);
    }
    const size_t files = samples->files.count, total = files ? files : 1;
    for (size_t i = 0; i < total; i++) {
        cli_names operands = {0};
        for (size_t k = 0; k < samples->named.count; k++)
            TZ_PUSH(arena, operands, samples->named.items[k]);
        if (files) TZ_PUSH(arena, operands, samples->files.items[i]);
        cli_show_progress(i, total);
        TZ_TRY(cli_feed(&samples->feeder, arena, operands.items, operands.count));
        tazza_status status = cli_require_inputs(arena, runner, call->err);
        if (status) tz_explain(call->err, "; a .npz can hold all the inputs of one sample");
        if (!status) status = visit_rows(arena, runner, total, visit, context);
        TZ_TRY(tz_blame(call->err, status, "%s", files ? samples->files.items[i] : "--calibrate"));
        tz_arena_reset(arena);
    }
    cli_hide_progress();
    return TAZZA_OK;
}

tazza_status cli_run_sample(const cli_samples *samples, const cli_runner *runner) {
    const cli_runner *fed = samples->feeder.runner;
    tazza_error *err = samples->feeder.call->err;
    for (size_t i = 0, index; runner != fed && i < runner->input_count; i++) {
        const char *name = tazza_session_input(runner->session, i)->name;
        TZ_TRY(tazza_session_find_input(fed->session, name, &index, err));
        runner->inputs[i] = fed->inputs[index];
    }
    TZ_TRY(tazza_session_reset(runner->session, err));
    return cli_run(runner, err);
}
