#include "profile.h"

#include <stdlib.h>
#include <string.h>

#include "base/table.h"
#include "runtime/plan.h"
#include "text.h"

/* ---- Measuring ---- */

/* A step's time is the median of its means over so many batches of runs, so that one interruption
 * does not look like a slow step. */
enum { BATCHES = 5 };

typedef struct tally {
    cli_measure measure;
    double seconds[BATCHES];
} tally;

typedef struct ledger {
    tz_arena *arena;
    tz_table steps, plans;
    cli_profile profile;
    int64_t lasting_bytes; /* of the plans so far */
    size_t batch, batch_runs;
} ledger;

static void count_lasting(ledger *l, const tz_plan *plan) {
    const uintptr_t key = (uintptr_t)plan;
    if (tz_table_get(&l->plans, &key, sizeof key)) return;
    tz_table_put(&l->plans, &key, sizeof key, l);
    for (size_t i = 0; i < plan->lasting.count; i++)
        l->lasting_bytes += (int64_t)tz_bytes(&plan->lasting.items[i]->tensor);
}

static cli_measure *first_measure(const ledger *l, const tazza_span *span) {
    tz_arena *arena = l->arena;
    const bool shared_name = !strcmp(span->kernel, "reference"); /* each operator has its own */
    const tz_node node = {.origin = {*span->name ? span->name : NULL, span->op, span->position}};
    cli_measure *step = &TZ_NEW(arena, tally, 1)->measure;
    step->node = span->id;
    step->kernel = tz_format(arena, "%s:%s", span->backend, shared_name ? span->op : span->kernel);
    step->description = cli_printable(arena, tz_show_node(&node).text);
    step->output = span->output ? tz_strdup(arena, tz_show_data(span->output).text) : NULL;
    step->lasting_bytes = l->lasting_bytes;
    return step;
}

static void record_step(void *context, const tazza_span *span) {
    if (span->kind != TAZZA_SPAN_STEP) return;
    ledger *l = context;
    const tz_observed_step *observed = (const tz_observed_step *)span;
    const uintptr_t key[] = {(uintptr_t)span->id, (uintptr_t)observed->planned->kernel};
    cli_measure *step = tz_table_get(&l->steps, key, sizeof key);
    if (!step) {
        count_lasting(l, observed->plan);
        tz_table_put(&l->steps, key, sizeof key, step = first_measure(l, span));
        TZ_PUSH(l->arena, l->profile, step);
    }
    ((tally *)step)->seconds[l->batch] += span->seconds / (double)l->batch_runs;
    step->multiply_adds += (double)span->multiply_adds;
    step->calls++;
    step->temporary_bytes = tz_max(step->temporary_bytes, observed->planned->live_bytes);
}

tazza_status cli_observe(const cli_runner *runner, size_t runs,
                         void (*record)(void *context, const tazza_span *span), void *context,
                         tazza_error *err) {
    const tazza_observer observer = {.stop = record, .context = context};
    tazza_status status = tazza_session_attach(runner->session, &observer, err);
    for (size_t i = 0; i < runs && !status; i++) status = cli_run(runner, err);
    tazza_session_detach(runner->session, &observer);
    return status;
}

static int ascending(const void *first, const void *second) {
    const double a = *(const double *)first, b = *(const double *)second;
    return (a > b) - (a < b);
}

double cli_median(double *times, size_t count) {
    qsort(times, count, sizeof *times, ascending);
    return (times[(count - 1) / 2] + times[count / 2]) / 2;
}

tazza_status cli_measure_steps(tz_arena *arena, const cli_runner *runner, size_t runs,
                               cli_profile *out, tazza_error *err) {
    ledger l = {arena, .steps.arena = arena, .plans.arena = arena};
    const size_t batches = runs < BATCHES ? runs : BATCHES;
    for (; l.batch < batches; l.batch++) {
        l.batch_runs = runs / batches + (l.batch < runs % batches);
        TZ_TRY(cli_observe(runner, l.batch_runs, record_step, &l, err));
    }
    for (size_t i = 0; i < l.profile.count; i++) {
        cli_measure *step = l.profile.items[i];
        step->seconds = cli_median(((tally *)step)->seconds, batches);
        step->multiply_adds /= (double)runs;
        step->calls /= (double)runs;
    }
    *out = l.profile;
    return TAZZA_OK;
}

/* ---- Printing ---- */

typedef struct total {
    const char *kernel;
    double seconds, multiply_adds;
    size_t steps;
} total;

static total with_step(total sum, const cli_measure *step) {
    return (total){step->kernel, sum.seconds + step->seconds,
                   sum.multiply_adds + step->multiply_adds, sum.steps + 1};
}

static int slowest_first(const void *first, const void *second) {
    const total *a = first, *b = second;
    if (a->seconds != b->seconds) return a->seconds < b->seconds ? 1 : -1;
    return strcmp(a->kernel, b->kernel);
}

static void print_figures(size_t number, total part, total all) {
    printf("%5zu %10.3f %6.1f%%", number, part.seconds * 1e3,
           all.seconds > 0 ? 100 * part.seconds / all.seconds : 0);
    if (part.multiply_adds > 0 && part.seconds > 0)
        printf(" %8.1f", 2e-9 * part.multiply_adds / part.seconds);
    else
        printf(" %8s", "-");
}

void cli_print_profile(tz_arena *arena, const cli_profile *profile) {
    tz_table by_name = {.arena = arena};
    total all = {0}, *kernels = TZ_NEW(arena, total, profile->count);
    int width = sizeof "kernel";
    for (size_t i = 0; i < profile->count; i++) {
        const cli_measure *step = profile->items[i];
        const size_t size = strlen(step->kernel);
        total *kernel = tz_table_get(&by_name, step->kernel, size);
        if (!kernel) tz_table_put(&by_name, step->kernel, size, kernel = &kernels[by_name.count]);
        *kernel = with_step(*kernel, step);
        all = with_step(all, step);
        width = (int)tz_max(width, (int64_t)size);
    }

    printf("\n step         ms   share  GFLOP/s  %-*s  node\n", width, "kernel");
    for (size_t i = 0; i < profile->count; i++) {
        const cli_measure *step = profile->items[i];
        print_figures(i, with_step((total){0}, step), all);
        printf("  %-*s  %s%s%s\n", width, step->kernel, step->description,
               step->output ? " -> " : "", step->output ? step->output : "");
    }
    qsort(kernels, by_name.count, sizeof *kernels, slowest_first);
    puts("\nsteps         ms   share  GFLOP/s  kernel");
    for (size_t i = 0; i < by_name.count; i++) {
        print_figures(kernels[i].steps, kernels[i], all);
        printf("  %s\n", kernels[i].kernel);
    }
    print_figures(all.steps, all, all);
    puts("  all");
}
