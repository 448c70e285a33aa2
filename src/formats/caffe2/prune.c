/* A branch or loop gives every blob that it writes, since any may be read later. Those that are not
 * would have to be kept in memory, and could not be fused away. */
#include "formats/caffe2/scope.h"
#include "ops/ops.h"

enum { ROUNDS = 4, FIRST_CARRIED = 2 };

#define REMOVE(items, count, index)                                            \
    for (size_t at = (size_t)(index), end = (size_t)--(count); at < end; at++) \
    (items)[at] = (items)[at + 1]

static bool prune_if(tz_node *node) {
    int before = node->output_count;
    /* ONNX wants an output, even of an If that is there only for its checks. */
    for (int i = before; i-- > 0 && node->output_count > 1;) {
        if (node->outputs[i]->uses) continue;
        REMOVE(node->outputs, node->output_count, i);
        for (int side = 0; side < 2; side++) {
            tz_graph *branch = tz_node_subgraph(node, side);
            REMOVE(branch->outputs.items, branch->outputs.count, i);
        }
    }
    return node->output_count < before;
}

static bool prune_loop(tz_node *node) {
    tz_graph *body = tz_node_subgraph(node, 0);
    int before = node->output_count;
    for (int i = before; i-- > 0 && node->output_count > 1;) {
        if (node->outputs[i]->uses || body->inputs.items[FIRST_CARRIED + i].value->uses) continue;
        REMOVE(node->outputs, node->output_count, i);
        REMOVE(node->inputs, node->input_count, FIRST_CARRIED + i);
        REMOVE(body->inputs.items, body->inputs.count, FIRST_CARRIED + i);
        REMOVE(body->outputs.items, body->outputs.count, 1 + i);
    }
    return node->output_count < before;
}

static bool prune_once(tz_graph *graph) {
    bool changed = false;
    tz_graph_sweep(graph);
    for (size_t n = 0; n < graph->nodes.count; n++) {
        tz_node *node = graph->nodes.items[n];
        if (node->op == &tz_op_if) changed |= prune_if(node);
        tz_graph *inner;
        for (int g = 0; (inner = tz_node_subgraph(node, g)); g++) changed |= prune_once(inner);
        if (node->op == &tz_op_loop && !node->inputs[0]) changed |= prune_loop(node);
    }
    return changed;
}

void tz_c2_prune(tz_graph *graph) {
    for (int round = 0; round < ROUNDS && prune_once(graph);) round++;
}
