/* Replacing values, and the one walk that every pass makes. */
#include "base/interrupt.h"
#include "graph/builder.h"
#include "graph/census.h"

/* Larger when more of a tensor's shape is open. */
static int vagueness(const tz_fact *fact) {
    if (fact->kind == TZ_FACT_ANY) return TZ_MAX_RANK + 2;
    if (fact->kind != TZ_FACT_TENSOR) return 0;
    if (fact->rank == TZ_UNKNOWN) return TZ_MAX_RANK + 1;
    int open = 0;
    for (int axis = 0; axis < fact->rank; axis++) open += tz_dim_is_unknown(fact->dims[axis]);
    return open;
}

void tz_replace(tz_value *old, tz_value *with) {
    with = tz_value_resolve(with);
    if (!old || !with || old == with) return;
    tz_census_note_replacement(old, with);
    old->replacement = with;
    with->uses += old->uses;
    if (!with->name) with->name = old->name;
    if (with->producer && with->fact && old->fact && old->fact->kind == TZ_FACT_TENSOR &&
        vagueness(old->fact) < vagueness(with->fact))
        with->fact = old->fact;
}

static void check_replaced(tz_builder *b, const tz_node *node) {
    for (int i = 0; i < node->output_count; i++) {
        const tz_value *output = node->outputs[i];
        if (output && output->uses > 0 && !output->replacement && output->producer == node)
            tz_builder_fail(b, TAZZA_UNSUPPORTED, "output %d is not supported", i);
    }
}

/* `before` has room for the node's inputs. */
static bool visit(tz_builder *b, tz_node *node, tz_rule *rule, void *argument, tz_value **before) {
    tz_heed_interrupt();
    int count = node->input_count;
    for (int i = 0; i < count; i++) before[i] = node->inputs[i] = tz_value_resolve(node->inputs[i]);
    if (!b->status) b->origin = node->origin;
    bool replaced = !b->status && rule(b, node, argument) && !b->status;
    if (replaced) {
        check_replaced(b, node);
    } else {
        TZ_PUSH(b->arena, b->graph->nodes, node);
        for (int i = 0; i < node->input_count; i++) /* the rule may have edited them */
            if (node->inputs[i]) node->inputs[i]->uses++;
    }
    for (int i = 0; i < count; i++)
        if (before[i]) before[i]->uses--;
    return replaced;
}

tazza_status tz_rewrite(tz_builder *b, tz_rule *rule, void *argument, bool *changed) {
    tz_graph *graph = b->graph;
    tz_graph_count_uses(graph);
    tz_arena *scratch = tz_arena_child(b->arena);
    size_t count = graph->nodes.count;
    tz_node **nodes = tz_arena_copy(scratch, graph->nodes.items, count, sizeof(tz_node *));
    int64_t most_inputs = 0;
    for (size_t n = 0; n < count; n++) most_inputs = tz_max(most_inputs, nodes[n]->input_count);
    tz_value **before = TZ_NEW(scratch, tz_value *, most_inputs);

    graph->nodes.count = 0;
    for (size_t n = 0; n < count; n++)
        if (visit(b, nodes[n], rule, argument, before) && changed) *changed = true;
    for (size_t i = 0; i < graph->outputs.count; i++)
        graph->outputs.items[i].value = tz_value_resolve(graph->outputs.items[i].value);
    tz_arena_release(scratch);
    tz_graph_sweep(graph);
    return b->status;
}
