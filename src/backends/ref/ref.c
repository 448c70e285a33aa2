#include "backends/ref/ref.h"

static bool supports(const tz_node *node) { return node->op->reference != NULL; }

static tazza_status run(const tz_step *step) { return step->call.node->op->reference(&step->call); }

static tz_workload prepare(tz_arena *arena, const tz_host *host, const tz_node *node) {
    (void)arena, (void)host, (void)node;
    static const tz_kernel kernel = {"reference", NULL, run};
    return (tz_workload){.kernel = &kernel};
}

const tz_backend tz_backend_ref = {.name = "ref", .supports = supports, .prepare = prepare};
