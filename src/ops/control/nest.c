#include "ops/control/nest.h"

static tz_value *own_size(tz_grad *g, tz_value *x, int axis) { return tz_emit_size(g->b, x, axis); }

tz_nest tz_nest_start(tz_grad *outer) {
    tz_arena *arena = outer->b->arena;
    tz_grad *g = tz_arena_copy(arena, outer, 1, sizeof *g);
    g->b = tz_arena_copy(arena, outer->b, 1, sizeof *g->b);
    g->b->graph = tz_graph_create(arena, "gradient");
    g->add = NULL;
    g->add_part = NULL;
    g->take = NULL;
    g->size = own_size;
    return (tz_nest){outer, g, .states = {0}};
}

static tz_value *add_input(tz_nest *nest, tz_nested_list *list, tz_nested input,
                           const tz_fact *fact) {
    tz_builder *b = nest->g->b;
    input.inner = tz_value_create(b->arena, b->graph, NULL);
    input.inner->fact = fact;
    TZ_PUSH(b->arena, b->graph->inputs, (tz_port){.value = input.inner});
    TZ_PUSH(b->arena, *list, input);
    return input.inner;
}

tz_value *tz_nest_carry(tz_nest *nest, tz_value *initial) {
    if (!initial) return NULL;
    return add_input(nest, &nest->states, (tz_nested){.outer = initial},
                     tz_fact_broaden(nest->g->b->arena, initial->fact));
}

tz_value *tz_nest_scan(tz_nest *nest, tz_value *whole, int64_t axis, bool backwards) {
    if (!whole) return NULL;
    const tz_fact *all = whole->fact;
    tz_dim dims[TZ_MAX_RANK];
    const int rank = all->rank > 0 ? all->rank - 1 : TZ_UNKNOWN;
    for (int i = 0; i < rank; i++) dims[i] = all->dims[i + (i >= tz_axis(axis, all->rank))];
    return add_input(nest, &nest->scanned, (tz_nested){whole, NULL, axis, backwards},
                     tz_fact_tensor(nest->g->b->arena, all->dtype, rank, dims));
}

tz_value *tz_nest_capture(tz_nest *nest, tz_value *outer) {
    if (!outer) return NULL;
    return add_input(nest, &nest->captures, (tz_nested){.outer = outer}, outer->fact);
}

int tz_nest_next(tz_nest *nest, tz_value *next) {
    if (next) TZ_PUSH(nest->g->b->arena, nest->nexts, (tz_nested){.inner = next});
    return (int)nest->nexts.count - 1;
}

int tz_nest_stack(tz_nest *nest, tz_value *entry, int64_t axis, bool backwards) {
    if (entry) TZ_PUSH(nest->g->b->arena, nest->stacks, (tz_nested){NULL, entry, axis, backwards});
    return (int)nest->stacks.count - 1;
}

tz_attr tz_nest_finish(tz_nest *nest, const char *attribute) {
    const tz_builder *b = nest->g->b;
    const tz_nested_list *lists[] = {&nest->states, &nest->scanned, &nest->captures, &nest->nexts,
                                     &nest->stacks};
    b->graph->inputs.count = 0;
    for (size_t k = 0; k < TZ_COUNT(lists); k++)
        for (size_t i = 0; i < lists[k]->count; i++) {
            const tz_port port = {.value = lists[k]->items[i].inner};
            if (lists[k]->items[i].outer)
                TZ_PUSH(b->arena, b->graph->inputs, port);
            else
                TZ_PUSH(b->arena, b->graph->outputs, port);
        }
    tz_graph_sweep(b->graph);
    if (!nest->outer->b->status) nest->outer->b->status = b->status;
    return (tz_attr){attribute, TZ_ATTR_GRAPH, .graph = b->graph};
}

static void set_order(tz_arena *arena, tz_node *node, const tz_nested_list *list, const char *axes,
                      const char *directions) {
    const int64_t count = (int64_t)list->count;
    int64_t *numbers = TZ_NEW(arena, int64_t, 2 * count);
    for (int64_t i = 0; i < count; i++) {
        numbers[i] = list->items[i].axis;
        numbers[count + i] = list->items[i].backwards;
    }
    if (!count) return;
    tz_attr_set(arena, node, (tz_attr){axes, TZ_ATTR_INTS, count, .ints = numbers});
    tz_attr_set(arena, node, (tz_attr){directions, TZ_ATTR_INTS, count, .ints = numbers + count});
}

tz_value **tz_nest_emit_scan(tz_nest *nest) {
    tz_builder *b = nest->outer->b;
    const tz_attr body = tz_nest_finish(nest, "body");
    const tz_nested_list *lists[] = {&nest->states, &nest->scanned, &nest->captures};
    tz_node *node = tz_node_create(b->arena, b->graph, &tz_op_scan, NULL,
                                   (int)body.graph->inputs.count, (int)body.graph->outputs.count);
    for (size_t k = 0, next = 0; k < TZ_COUNT(lists); k++)
        for (size_t i = 0; i < lists[k]->count; i++)
            node->inputs[next++] = lists[k]->items[i].outer;
    node->capture_count = (int)nest->captures.count;
    tz_attr_set(b->arena, node, body);
    tz_attr_set(b->arena, node,
                (tz_attr){"num_scan_inputs", TZ_ATTR_INT, .i = (int64_t)nest->scanned.count});
    set_order(b->arena, node, &nest->scanned, "scan_input_axes", "scan_input_directions");
    set_order(b->arena, node, &nest->stacks, "scan_output_axes", "scan_output_directions");
    tz_emit_node(b, node);
    return node->outputs;
}
