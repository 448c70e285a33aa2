#include "profile.h"

#include <stdlib.h>
#include <string.h>

#include "base/table.h"
#include "graph/graph.h"

/* A step, or all the steps of one kernel. */
typedef struct entry {
    const char *kernel, *description;
    double seconds, multiply_adds;
    size_t steps;
} entry;

typedef struct ledger {
    tz_table by_key;
    TZ_LIST(entry *) entries; /* in order of first appearance */
} ledger;

static entry *find_entry(ledger *l, const void *key, size_t size) {
    entry *e = tz_table_get(&l->by_key, key, size);
    if (e) return e;
    e = TZ_NEW(l->by_key.arena, entry, 1);
    tz_table_put(&l->by_key, key, size, e);
    TZ_PUSH(l->by_key.arena, l->entries, e);
    return e;
}

static void record_step(void *context, const tazza_span *span) {
    if (span->kind != TAZZA_SPAN_STEP) return;
    ledger *steps = context;
    tz_arena *arena = steps->by_key.arena;
    entry *step = find_entry(steps, (const void *)&span->id, sizeof span->id);
    step->seconds += span->seconds;
    step->multiply_adds += (double)span->multiply_adds;
    if (step->kernel) return;
    bool shared_name = !strcmp(span->kernel, "reference"); /* each operator has its own */
    step->kernel = tz_format(arena, "%s:%s", span->backend, shared_name ? span->op : span->kernel);
    const tz_node node = {.origin = {*span->name ? span->name : NULL, span->op, span->position}};
    step->description =
        tz_format(arena, "%s%s%s", tz_show_node(&node).text, span->output ? " -> " : "",
                  span->output ? tz_show_data(span->output).text : "");
}

static int slowest_first(const void *first, const void *second) {
    const entry *a = *(const entry *const *)first, *b = *(const entry *const *)second;
    if (a->seconds != b->seconds) return a->seconds < b->seconds ? 1 : -1;
    return strcmp(a->kernel, b->kernel);
}

static void print_figures(size_t number, const entry *e, const entry *all, size_t runs) {
    printf("%5zu %10.3f %6.1f%%", number, e->seconds * 1e3 / (double)runs,
           all->seconds > 0 ? 100 * e->seconds / all->seconds : 0);
    if (e->multiply_adds > 0 && e->seconds > 0)
        printf(" %8.1f", 2e-9 * e->multiply_adds / e->seconds);
    else
        printf(" %8s", "-");
}

static void add_step(entry *sum, const entry *step) {
    sum->seconds += step->seconds;
    sum->multiply_adds += step->multiply_adds;
    sum->steps++;
}

static void print_tables(tz_arena *arena, const ledger *steps, size_t runs) {
    ledger kernels = {.by_key = {.arena = arena}};
    entry all = {0};
    int width = sizeof "kernel";
    for (size_t i = 0; i < steps->entries.count; i++) {
        const entry *step = steps->entries.items[i];
        entry *kernel = find_entry(&kernels, step->kernel, strlen(step->kernel));
        kernel->kernel = step->kernel;
        add_step(kernel, step);
        add_step(&all, step);
        width = (int)tz_max(width, (int64_t)strlen(step->kernel));
    }

    printf("\n step         ms   share  GFLOP/s  %-*s  node\n", width, "kernel");
    for (size_t i = 0; i < steps->entries.count; i++) {
        const entry *step = steps->entries.items[i];
        print_figures(i, step, &all, runs);
        printf("  %-*s  %s\n", width, step->kernel, step->description);
    }
    if (kernels.entries.count)
        qsort((void *)kernels.entries.items, kernels.entries.count, sizeof(entry *), slowest_first);
    puts("\nsteps         ms   share  GFLOP/s  kernel");
    for (size_t i = 0; i < kernels.entries.count; i++) {
        const entry *kernel = kernels.entries.items[i];
        print_figures(kernel->steps, kernel, &all, runs);
        printf("  %s\n", kernel->kernel);
    }
    print_figures(all.steps, &all, &all, runs);
    puts("  all");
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

tazza_status cli_profile(tz_arena *arena, const cli_runner *runner, size_t runs, tazza_error *err) {
    ledger steps = {.by_key = {.arena = arena}};
    TZ_TRY(cli_observe(runner, runs, record_step, &steps, err));
    print_tables(arena, &steps, runs);
    return TAZZA_OK;
}
