#include "backends/ref/ref.h"

#include "ops/ops.h"
#include "tensor/strides.h"

static bool supports(const tz_node *node) { return node->op->reference != NULL; }

static tazza_status run(const tz_step *step) { return step->call.node->op->reference(&step->call); }

static tz_workload prepare(tz_arena *arena, const tz_host *host, const tz_node *node) {
    (void)arena, (void)host;
    static const tz_kernel kernel = {"reference", NULL, run};
    /* So that a table of embeddings can stay mapped wherever it lies in its file. */
    return (tz_workload){.kernel = &kernel,
                         .unaligned_inputs = node->op == &tz_op_gather ? TZ_INPUT(0) : 0};
}

static tazza_status run_copy(const tz_step *step) {
    if (!tz_is_in_place(step)) tz_copy_tensor(step->call.out[0], step->call.in[0]);
    return TAZZA_OK;
}

static const tz_kernel copy = {"copy", NULL, run_copy};

const tz_backend tz_backend_ref = {
    .name = "ref", .copy = &copy, .supports = supports, .prepare = prepare};
