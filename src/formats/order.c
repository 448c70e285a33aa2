#include "formats/order.h"

enum { WAITING, OPEN, PLACED };

typedef struct visit {
    tz_node *node;
    struct visit *reader; /* that waits for this one; these links are the search's stack */
    int state, next_input;
} visit;

tazza_status tz_order_nodes(tz_arena *scratch, tz_graph *graph, tazza_error *err) {
    visit *visits = TZ_NEW(scratch, visit, graph->nodes.count);
    visit **producers = TZ_NEW(scratch, visit *, graph->value_count);
    for (size_t i = 0; i < graph->nodes.count; i++) {
        tz_node *node = visits[i].node = graph->nodes.items[i];
        for (int k = 0; k < node->output_count; k++)
            if (node->outputs[k]) producers[node->outputs[k]->id] = &visits[i];
    }
    size_t placed = 0;
    for (size_t i = 0; i < graph->nodes.count; i++) {
        for (visit *v = &visits[i]; v && v->state != PLACED;) {
            v->state = OPEN;
            if (v->next_input == v->node->input_count) {
                v->state = PLACED;
                graph->nodes.items[placed++] = v->node;
                v = v->reader;
                continue;
            }
            const tz_value *input = v->node->inputs[v->next_input++];
            visit *producer = input ? producers[input->id] : NULL;
            if (!producer || producer->state == PLACED) continue;
            if (producer->state == OPEN && !input->name)
                return tz_node_fail(
                    err, TAZZA_BAD_MODEL, v->node,
                    "the graph has a cycle: input %d, from %s, depends on this node",
                    v->next_input - 1, tz_show_node(producer->node).text);
            if (producer->state == OPEN)
                return tz_node_fail(err, TAZZA_BAD_MODEL, v->node,
                                    "the graph has a cycle: input \"%s\" depends on this node",
                                    input->name);
            producer->reader = v;
            v = producer;
        }
    }
    return TAZZA_OK;
}
