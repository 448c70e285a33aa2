/* The gradient of a subgraph runs that subgraph again, and then goes back through it. */
#include <string.h>

#include "ops/control/body.h"
#include "ops/control/nest.h"

static tz_value **new_values(const tz_grad *g, size_t count) {
    return TZ_NEW(g->b->arena, tz_value *, count);
}

/* The gradients of `arguments` where `wanted`, and else NULL. `seeds` has one entry for each output
 * of the graph, which is NULL for one that does not count. */
static tz_value **pull_back(tz_grad *g, const tz_graph *graph, tz_value *const *arguments,
                            const bool *wanted, tz_value *const *seeds) {
    const size_t count = graph->inputs.count;
    tz_value **results = new_values(g, graph->outputs.count),
             **given = new_values(g, graph->outputs.count);
    tz_value **wrt = new_values(g, count), **found = new_values(g, count),
             **all = new_values(g, count);
    int seeded = 0, asked = 0;
    tz_emit_graph(g->b, graph, arguments, results);
    for (size_t i = 0; i < graph->outputs.count; i++)
        if (seeds[i]) results[seeded] = results[i], given[seeded++] = seeds[i];
    for (size_t i = 0; i < count; i++)
        if (wanted[i]) wrt[asked++] = arguments[i];
    g->differentiate(g, g->b, results, given, seeded, wrt, asked, found);
    for (size_t i = 0; i < count; i++)
        if (wanted[i]) all[i] = *found++;
    return all;
}

static tz_value *or_zeros(tz_grad *g, tz_value *d, tz_value *x) {
    return d ? tz_reshaped(g, d, x) : tz_zeros_like(g, x);
}

static bool wants_only_tensors(tz_grad *g) {
    for (int i = 0; i < g->node->input_count; i++)
        if (g->wanted[i] && !tz_is_continuous(g->in[i])) {
            g->refuse(g, "of what is not a tensor of floats");
            return false;
        }
    return true;
}

/* Whether anything in the graph draws random numbers. With `key`, each that does is given a seed
 * if it has none, so that a copy which runs as often draws the same. */
static bool draws(tz_arena *arena, const tz_graph *graph, uint64_t *key) {
    bool any = false;
    for (size_t n = 0; n < graph->nodes.count; n++) {
        tz_node *node = graph->nodes.items[n];
        const tz_graph *inner;
        for (int i = 0; (inner = tz_node_subgraph(node, i)); i++) any |= draws(arena, inner, key);
        const bool is_dropout = node->op == &tz_op_dropout || node->op == &tz_op_training_dropout;
        const tz_value *training = is_dropout ? tz_input(node, 2) : NULL;
        if (!(node->op->flags & TZ_OP_RANDOM) ||
            (is_dropout &&
             (!training || (training->fact && tz_dim_is(tz_fact_element(training->fact, 0), 0)))))
            continue;
        any = true;
        if (!key || tz_attr_find(node, "seed") || !strstr(node->op->attributes, "seed?")) continue;
        *key = tz_hash(*key, &n, sizeof n);
        const int64_t seed = (int64_t)(*key >> 40); /* which a float holds too */
        tz_attr_set(arena, node,
                    is_dropout ? (tz_attr){"seed", TZ_ATTR_INT, .i = seed}
                               : (tz_attr){"seed", TZ_ATTR_FLOAT, .f = (double)seed});
    }
    return any;
}

/* ---- If ---- */

static tz_attr emit_branch(tz_grad *g, const char *name, bool side) {
    const tz_graph *branch = tz_attr_graph(g->node, name);
    const int count = g->node->capture_count;
    const bool *wanted = g->wanted + 1;
    tz_nest nest = tz_nest_start(g);
    tz_value **arguments = new_values(g, (size_t)count), **gradients = new_values(g, (size_t)count);
    tz_value **seeds = new_values(g, branch->outputs.count);
    for (int i = 0; i < count; i++) arguments[i] = tz_nest_capture(&nest, g->in[1 + i]);
    for (int i = 0; i < g->node->output_count; i++) seeds[i] = tz_nest_capture(&nest, g->dout[i]);
    if (!branch->failure && !tz_dim_is(tz_only_element(g->in[0]->fact), !side)) {
        draws(g->b->arena, branch, &(uint64_t){2 * (uint64_t)g->b->graph->value_count + side});
        gradients = pull_back(nest.g, branch, arguments, wanted, seeds);
    }
    for (int i = 0; i < count; i++)
        if (wanted[i]) tz_nest_next(&nest, or_zeros(nest.g, gradients[i], arguments[i]));
    return tz_nest_finish(&nest, name);
}

void tz_if_gradient(tz_grad *g) {
    if (!wants_only_tensors(g)) return;
    tz_builder *b = g->b;
    const tz_node *forward = g->node;
    const tz_attr branches[] = {emit_branch(g, "else_branch", false),
                                emit_branch(g, "then_branch", true)};
    const int captures = (int)branches[0].graph->inputs.count;
    tz_node *node = tz_node_create(b->arena, b->graph, &tz_op_if, NULL, 1 + captures,
                                   (int)branches[0].graph->outputs.count);
    tz_value **next = node->inputs;
    for (int i = 0; i < forward->input_count; i++) *next++ = g->in[i];
    for (int i = 0; i < forward->output_count; i++)
        if (g->dout[i]) *next++ = g->dout[i];
    node->capture_count = captures;
    for (int side = 0; side < 2; side++) tz_attr_set(b->arena, node, branches[side]);
    tz_emit_node(b, node);
    next = node->outputs;
    for (int i = 1; i < forward->input_count; i++)
        if (g->wanted[i]) tz_grad_add(g, i, tz_reshaped(g, *next++, g->in[i]));
}

/* ---- Loop and Scan ---- */

/* Ranges of the body's inputs: what a Loop counts with, the states, what is scanned, the captures.
 */
typedef struct loop {
    tz_graph *body;
    int states, scanned, captures, end;
    int results; /* the body's outputs before its states */
    int outputs; /* of the node, before it was given more */
} loop;

static loop loop_of(const tz_node *node) {
    tz_graph *body = tz_attr_graph(node, "body");
    const bool counts = node->op == &tz_op_loop;
    const int end = (int)body->inputs.count, captures = end - node->capture_count;
    return (loop){body,
                  2 * counts,
                  captures - (int)tz_attr_int(node, "num_scan_inputs"),
                  captures,
                  end,
                  counts,
                  node->output_count};
}

/* A Loop may leave off its first two inputs if it carries nothing. */
static int node_input(const tz_grad *g, const loop *l, int input) {
    return input - l->end + g->node->input_count;
}

static int64_t setting(const tz_node *node, const char *name, int index) {
    int64_t count = 0;
    const int64_t *values = tz_attr_ints(node, name, &count);
    return index < count ? values[index] : 0;
}

static void add_default_settings(tz_arena *arena, tz_node *node, const char *name, int added) {
    int64_t count = 0;
    const int64_t *old = tz_attr_ints(node, name, &count);
    if (!count) return;
    int64_t *values =
        memcpy(TZ_NEW(arena, int64_t, count + added), old, (size_t)count * sizeof *old);
    tz_attr_set(arena, node, (tz_attr){name, TZ_ATTR_INTS, count + added, .ints = values});
}

/* Has the forward node stack what each trip starts from. */
static tz_value **record_trips(tz_grad *g, const loop *l) {
    tz_arena *arena = g->b->arena;
    tz_node *node = g->node;
    node->output_count += l->scanned;
    node->outputs = memcpy((void *)new_values(g, (size_t)node->output_count), (void *)node->outputs,
                           (size_t)l->outputs * sizeof(tz_value *));
    for (int i = 0; i < l->scanned; i++) {
        TZ_PUSH(arena, l->body->outputs, (tz_port){.value = l->body->inputs.items[i].value});
        node->outputs[l->outputs + i] = tz_value_create(arena, g->b->graph, NULL);
        node->outputs[l->outputs + i]->producer = node;
    }
    add_default_settings(arena, node, "scan_output_axes", l->scanned);
    add_default_settings(arena, node, "scan_output_directions", l->scanned);
    tz_grad_reinfer(g, l->outputs);
    return node->outputs + l->outputs;
}

static bool can_reverse(tz_grad *g, const loop *l) {
    const char *how = l->body->failure                    ? "with a body that cannot run"
                      : draws(g->b->arena, l->body, NULL) ? "with random numbers in its body"
                                                          : NULL;
    for (int i = l->states; i < l->scanned; i++)
        if (g->in[i]->fact->kind != TZ_FACT_TENSOR) how = "that carries what is not a tensor";
    if (how) g->refuse(g, how);
    return !how && wants_only_tensors(g);
}

/* The input of the backward body for one of the forward body's. */
static tz_value *pass_in(tz_nest *nest, const loop *l, tz_value *const *record, int i) {
    const tz_grad *g = nest->outer;
    if (i < l->scanned) return tz_nest_scan(nest, record[i], 0, true);
    if (i >= l->captures) return tz_nest_capture(nest, g->in[node_input(g, l, i)]);
    return tz_nest_scan(nest, g->in[i], setting(g->node, "scan_input_axes", i - l->scanned),
                        !setting(g->node, "scan_input_directions", i - l->scanned));
}

/* The trips run backwards, and carry the gradients of the states and the sums for the captures. */
void tz_loop_gradient(tz_grad *g) {
    const loop l = loop_of(g->node);
    if (!can_reverse(g, &l)) return;
    const int carried = l.scanned - l.states;
    for (int i = 0; i < carried; i++) tz_grad_output(g, i);
    tz_value **record = record_trips(g, &l), **arguments = new_values(g, (size_t)l.end);
    tz_value **seeds = new_values(g, l.body->outputs.count), **sums = new_values(g, (size_t)l.end);
    bool *wanted = TZ_NEW(g->b->arena, bool, l.end);
    tz_nest nest = tz_nest_start(g);
    for (int i = 0; i < l.end; i++) {
        arguments[i] = pass_in(&nest, &l, record, i);
        if (i < l.states) continue;
        const int state = i - l.states, input = node_input(g, &l, i);
        wanted[i] = i < l.scanned ? tz_is_continuous(g->in[input]) : g->wanted[input];
        if (wanted[i] && i < l.scanned)
            seeds[l.results + state] =
                tz_nest_carry(&nest, or_zeros(g, g->dout[state], g->out[state]));
        if (wanted[i] && i >= l.captures)
            sums[i] = tz_nest_carry(&nest, tz_zeros_like(g, g->in[input]));
    }
    for (int i = carried; i < l.outputs; i++)
        seeds[l.results + i] =
            tz_nest_scan(&nest, g->dout[i], setting(g->node, "scan_output_axes", i - carried),
                         !setting(g->node, "scan_output_directions", i - carried));

    tz_value **gradients = pull_back(nest.g, l.body, arguments, wanted, seeds);
    int *places = TZ_NEW(g->b->arena, int, l.end);
    for (int i = 0; i < l.end; i++) {
        if (!wanted[i]) continue;
        tz_value *d = or_zeros(nest.g, gradients[i], arguments[i]);
        if (i < l.scanned || i >= l.captures)
            places[i] = tz_nest_next(&nest, tz_emit_sum(nest.g->b, sums[i], d));
        else
            places[i] = (int)nest.states.count +
                        tz_nest_stack(&nest, d, setting(g->node, "scan_input_axes", i - l.scanned),
                                      !setting(g->node, "scan_input_directions", i - l.scanned));
    }
    tz_value **results = tz_nest_emit_scan(&nest);
    for (int i = 0; i < l.end; i++) {
        const int input = node_input(g, &l, i);
        if (wanted[i]) tz_grad_add(g, input, tz_reshaped(g, results[places[i]], g->in[input]));
    }
}
