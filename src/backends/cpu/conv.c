/* Choosing a convolution's algorithm, and what those share. */
#include "backends/cpu/conv.h"

tz_window tz_conv_plan(tz_step *step, tz_arena *arena, tz_epilogue_plan *epilogue) {
    const tz_conv *conv = step->state;
    const tz_data *x = step->call.in[0], *w = step->call.in[1];
    const tz_window window =
        tz_window_resolve(tz_anchor(step->call.node), x->rank - 2, x->dims + 1, w->dims + 2);
    int64_t dims[TZ_MAX_RANK] = {x->dims[0]};
    for (int axis = 0; axis < window.rank; axis++) dims[axis + 1] = window.output[axis];
    dims[x->rank - 1] = w->dims[0];
    const tz_data result = tz_tensor_view(TAZZA_FLOAT32, x->rank, dims, NULL);
    *epilogue = tz_epilogue_make_plan(arena, &conv->epilogue, step, &result, w->dims[0]);
    return window;
}

static bool are_all(const tz_node *conv, const char *name, int64_t expected) {
    int64_t count = 0;
    const int64_t *values = tz_attr_ints(conv, name, &count);
    while (count > 0 && values[count - 1] == expected) count--;
    return count == 0;
}

bool tz_is_all_ones(const tz_node *conv, const char *name) { return are_all(conv, name, 1); }
bool tz_has_no_padding(const tz_node *conv) { return are_all(conv, "pads", 0); }

/* ---- Choosing for each plan, where the image's size is open and two copies of the weights are
 * cheap ---- */

enum { CHEAP_BYTES = 1 << 20 };

/* The state is two, the first of which has `pays`. The step keeps the one that is chosen. */
static void plan_either(tz_step *step, tz_arena *arena) {
    const tz_conv *both = step->state;
    const tz_data *out = step->call.out[0], *w = step->call.in[1];
    const bool pays = out->rank != w->rank || both->pays(both, tz_anchor(step->call.node),
                                                         tz_fact_of(arena, out, false), w);
    step->state = &both[!pays];
    both[!pays].kernel->plan(step, arena);
}

static tazza_status run_either(const tz_step *step) {
    return ((const tz_conv *)step->state)->kernel->run(step);
}

static bool has_open_size(const tz_fact *image) {
    bool open = false;
    for (int axis = 1; axis + 1 < image->rank; axis++) open |= !tz_dim_is_const(image->dims[axis]);
    return open;
}

static void add_direct(tz_arena *arena, const tz_host *host, const tz_node *node,
                       tz_workload *workload) {
    static const tz_kernel kernel = {"conv_or_winograd", plan_either, run_either};
    const tz_conv *first = workload->state;
    tz_conv *both = TZ_NEW(arena, tz_conv, 2);
    both[0] = *first;
    both[1] = (tz_conv){
        .epilogue = first->epilogue, .groups = first->groups, .in_chain = first->in_chain};
    both[1].kernel = tz_choose_direct(arena, host, node, &both[1]);
    workload->kernel = &kernel;
    workload->state = both;
}

static tz_workload prepare(tz_arena *arena, const tz_host *host, const tz_node *node,
                           bool in_chain) {
    tz_conv *conv = TZ_NEW(arena, tz_conv, 1);
    conv->in_chain = in_chain;
    conv->epilogue = tz_epilogue_prepare(arena, node);
    conv->groups = tz_attr_int(tz_anchor(node), "group");
    const tz_kernel *kernel = tz_choose_depthwise(arena, host, node, conv);
    if (!kernel) kernel = tz_choose_winograd(arena, host, node, conv);
    if (!kernel) kernel = tz_choose_winograd_rows(arena, host, node, conv);
    if (!kernel) kernel = tz_choose_direct(arena, host, node, conv);
    conv->kernel = kernel;
    tz_workload workload = {.kernel = kernel,
                            .state = conv,
                            .packed_inputs = conv->weights ? TZ_INPUT(1) : 0,
                            .row_inputs = ~(TZ_INPUT(tz_anchor(node)->input_count) - 1),
                            .strided_output = true};
    if (conv->pays && has_open_size(tz_anchor(node)->outputs[0]->fact) &&
        tz_bytes(node->inputs[1]->constant) <= CHEAP_BYTES)
        add_direct(arena, host, node, &workload);
    return workload;
}

tz_workload tz_prepare_conv(tz_arena *arena, const tz_host *host, const tz_node *node) {
    return prepare(arena, host, node, false);
}

tz_workload tz_prepare_stage(tz_arena *arena, const tz_host *host, const tz_node *node) {
    return prepare(arena, host, node, true);
}
