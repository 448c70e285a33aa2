#include "workspace/overwrite.h"

#include <string.h>

#include "ops/segment/update.h"
#include "passes/fuse.h"

static bool only_renames(const tz_node *node) {
    return node->op->flags & TZ_OP_VIEW || node->op == &tz_op_identity;
}

/* The value in whose memory this one lies. */
static const tz_value *owner(const tz_value *value) {
    while (value && value->producer && only_renames(value->producer))
        value = value->producer->inputs[0];
    return value;
}

static bool is_elementwise(const tz_node *node) {
    if (node->op != &tz_op_fused) return node->op->flags & TZ_OP_ELEMENTWISE;
    const tz_graph *body = tz_node_subgraph(node, 0);
    for (size_t n = 0; n < body->nodes.count; n++)
        if (!is_elementwise(body->nodes.items[n])) return false;
    return true;
}

/* Whether the maker of `result` reads each element of this input before it writes its place. */
static bool reads_in_step(const tz_value *result, int input) {
    const tz_node *node = result->producer;
    return tz_updates_rows(node->op) ? input < 3 && tz_output(node, input) == result
                                     : is_elementwise(node);
}

static const tz_value *input_named(const tz_graph *graph, const char *name) {
    for (size_t i = graph->inputs.count; i-- > 0;)
        if (!strcmp(graph->inputs.items[i].name, name)) return graph->inputs.items[i].value;
    return NULL;
}

bool tz_may_overwrite(const tz_program *program, size_t output) {
    const tz_graph *graph = program->graph;
    const tz_value *old = input_named(graph, graph->outputs.items[output].name);
    const tz_value *result = owner(graph->outputs.items[output].value);
    if (!old || !result->producer || program->segments.count > 1) return false;
    for (size_t i = 0; i < graph->outputs.count; i++)
        if (owner(graph->outputs.items[i].value) == old) return false;
    bool written = false;
    for (const tz_job *job = program->jobs; job < program->jobs + graph->nodes.count; job++) {
        const tz_node *node = job->node;
        if (only_renames(node) || job->backend == &tz_planner) continue;
        /* Without a kernel it may be a view that is read later, or a join that is written sooner.
         */
        if (!job->workload.kernel || job->backend->device) return false;
        for (int i = 0; i < node->input_count; i++)
            if (owner(node->inputs[i]) == old &&
                (written || (node == result->producer && !reads_in_step(result, i))))
                return false;
        written |= node == result->producer;
    }
    return true;
}
