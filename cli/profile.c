#include "profile.h"

#include <stdlib.h>
#include <string.h>

#include "base/table.h"
#include "runtime/observer.h"

/* A step, or all the steps of one kernel. */
typedef struct entry {
    const char *kernel, *description;
    double seconds;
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

static void record(void *context, const tz_call *call, const char *backend, const char *kernel,
                   double seconds) {
    ledger *steps = context;
    tz_arena *arena = steps->by_key.arena;
    uintptr_t key = (uintptr_t)call->node;
    entry *step = find_entry(steps, &key, sizeof key);
    step->seconds += seconds;
    if (step->kernel) return;
    const tz_data *result = call->out_count > 0 ? call->out[0] : NULL;
    if (!strcmp(kernel, "reference")) kernel = call->node->op->name; /* each has its own */
    step->kernel = tz_format(arena, "%s:%s", backend, kernel);
    step->description = tz_format(arena, "%s%s%s", tz_show_node(call->node).text,
                                  result ? " -> " : "", result ? tz_show_data(result).text : "");
}

static int slowest_first(const void *first, const void *second) {
    const entry *a = *(const entry *const *)first, *b = *(const entry *const *)second;
    if (a->seconds != b->seconds) return a->seconds < b->seconds ? 1 : -1;
    return strcmp(a->kernel, b->kernel);
}

static void print_tables(tz_arena *arena, const ledger *steps, size_t runs) {
    ledger kernels = {.by_key = {.arena = arena}};
    double total = 0, to_milliseconds = 1e3 / (double)runs;
    int width = sizeof "kernel";
    for (size_t i = 0; i < steps->entries.count; i++) {
        const entry *step = steps->entries.items[i];
        entry *kernel = find_entry(&kernels, step->kernel, strlen(step->kernel));
        kernel->kernel = step->kernel;
        kernel->seconds += step->seconds;
        kernel->steps++;
        total += step->seconds;
        width = (int)tz_max(width, (int64_t)strlen(step->kernel));
    }
    double to_percent = total > 0 ? 100 / total : 0;

    printf("\n step         ms   share  %-*s  node\n", width, "kernel");
    for (size_t i = 0; i < steps->entries.count; i++) {
        const entry *step = steps->entries.items[i];
        printf("%5zu %10.3f %6.1f%%  %-*s  %s\n", i, step->seconds * to_milliseconds,
               step->seconds * to_percent, width, step->kernel, step->description);
    }
    if (kernels.entries.count)
        qsort((void *)kernels.entries.items, kernels.entries.count, sizeof(entry *), slowest_first);
    puts("\nsteps         ms   share  kernel");
    for (size_t i = 0; i < kernels.entries.count; i++) {
        const entry *kernel = kernels.entries.items[i];
        printf("%5zu %10.3f %6.1f%%  %s\n", kernel->steps, kernel->seconds * to_milliseconds,
               kernel->seconds * to_percent, kernel->kernel);
    }
    printf("%5zu %10.3f %6.1f%%  all\n", steps->entries.count, total * to_milliseconds,
           total * to_percent);
}

tazza_status cli_profile(tz_arena *arena, const cli_runner *runner, size_t runs, tazza_error *err) {
    ledger steps = {.by_key = {.arena = arena}};
    const tz_observer observer = {.step = record, .context = &steps};
    tazza_status status = TAZZA_OK;
    tz_session_observe(runner->session, &observer);
    for (size_t i = 0; i < runs && !status; i++) status = cli_run(runner, err);
    tz_session_observe(runner->session, NULL);
    if (!status) print_tables(arena, &steps, runs);
    return status;
}
