/* tazza bench */
#include <limits.h>
#include <stdlib.h>
#include <time.h>

#include "base/machine.h"
#include "inputs.h"
#include "profile.h"

enum { FEWEST_RUNS = 3, MOST_RUNS = 100000, BUDGET_MS = 1000, TRACED_RUNS = 10 };

typedef TZ_LIST(double) timings;

static double milliseconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec * 1e3 + (double)now.tv_nsec * 1e-6;
}

static tazza_status time_run(const cli_runner *runner, double *out, tazza_error *err) {
    double start = milliseconds();
    tazza_status status = cli_run(runner, err);
    *out = milliseconds() - start;
    return status;
}

static int ascending(const void *first, const void *second) {
    double a = *(const double *)first, b = *(const double *)second;
    return (a > b) - (a < b);
}

/* Sorted. No `runs` means as many as fit the budget. */
static tazza_status time_runs(cli_call *call, const cli_runner *runner, size_t runs, timings *out) {
    double spent = 0;
    bool more = true;
    while (more) {
        double time;
        TZ_TRY(time_run(runner, &time, call->err));
        TZ_PUSH(call->arena, *out, time);
        spent += time;
        more = runs ? out->count < runs
                    : out->count < FEWEST_RUNS || (spent < BUDGET_MS && out->count < MOST_RUNS);
    }
    qsort(out->items, out->count, sizeof *out->items, ascending);
    return TAZZA_OK;
}

static void print_setup(const cli_call *call, const cli_runner *runner) {
    for (size_t i = 0; i < runner->input_count; i++)
        if (runner->inputs[i])
            printf("input      %s: %s\n", tazza_session_input(runner->session, i)->name,
                   tz_show_data(runner->inputs[i]).text);
    printf("threads    %d\n", call->options.threads ? call->options.threads : tz_usable_cpus());
    size_t steps;
    const char *backend;
    fputs("steps      ", stdout);
    for (size_t i = 0; (backend = tazza_session_placement(runner->session, i, &steps)); i++)
        printf("%s%zu on %s", i ? ", " : "", steps, backend);
    putchar('\n');
    fflush(stdout);
}

static tazza_status bench(cli_call *call) {
    cli_shapes shapes;
    int runs = 0;
    TZ_TRY(cli_parse_shapes(call, &shapes));
    TZ_TRY(cli_integer(call, "--runs", 1, INT_MAX, &runs));

    const char *path = call->operands.items[0];
    cli_runner *runner;
    double start = milliseconds();
    TZ_TRY(cli_open_runner(call, call->arena, path, &runner));
    double load = milliseconds() - start, first;

    cli_feeder feeder = {.call = call, .model_path = path, .runner = runner};
    TZ_TRY(cli_feed(&feeder, call->arena, call->operands.items + 1, call->operands.count - 1));
    TZ_TRY(cli_invent_inputs(call->arena, runner, &shapes, call->err));
    print_setup(call, runner);
    tazza_status status = time_run(runner, &first, call->err);
    if (status == TAZZA_BAD_DATA)
        tz_explain(call->err, "; where made-up values do not suit an input, give NAME=FILE");
    TZ_TRY(status);

    timings times = {0};
    TZ_TRY(time_runs(call, runner, (size_t)runs, &times));
    double median = (times.items[(times.count - 1) / 2] + times.items[times.count / 2]) / 2;
    printf("load       %.3f ms\n"
           "first run  %.3f ms\n"
           "median     %.3f ms of %zu run%s\n"
           "minimum    %.3f ms\n",
           load, first, median, times.count, cli_plural(times.count), times.items[0]);
    if (cli_value(call, "--profile"))
        TZ_TRY(cli_profile(call->arena, runner, times.count, call->err));
    const char *trace = cli_value(call, "--trace");
    size_t traced = (size_t)tz_min((int64_t)times.count, runs ? runs : TRACED_RUNS);
    return trace ? cli_trace(call->arena, runner, traced, trace, call->err) : TAZZA_OK;
}

static const cli_flag flags[] = {
    {"--shape", "NAME=SHAPE", "an input's shape, or a symbol's size; may be repeated", 0},
    {"--runs", "N", "how many runs to time (default: a second's worth, at least 3)", 0},
    {"--profile", NULL, "also print the time and GFLOP/s of each step and kernel", 0},
    {"--trace", "FILE", "also write a timeline of some runs, which Perfetto opens", 0},
    {0},
};

const cli_command cli_bench_command = {
    .name = "bench",
    .usage = "MODEL [FILE | NAME=FILE]... [--shape NAME=SHAPE]... [--profile] [--trace FILE]",
    .summary = "Time a model.",
    .details = "Inputs without a file get seeded values. Open dimensions are 1 unless --shape\n"
               "sets them.\n",
    .examples = "tazza bench model.onnx --threads 1\n"
                "tazza bench model.onnx --shape pixel_values=8x3x224x224 --profile\n"
                "tazza bench model.onnx --shape batch=1 --shape length=128\n",
    .flags = flags,
    .min_operands = 1,
    .max_operands = INT_MAX,
    .reads_model = true,
    .main = bench,
};
