#include "ops/differentiate.h"

#include <string.h>

#include "ops/derivatives.h"

/* An operator without a gradient, and the nodes at which that mattered. */
typedef struct obstacle {
    const char *what;
    tz_origin first;
    int count;
} obstacle;

typedef TZ_LIST(obstacle) obstacles;

typedef struct entry {
    bool varies;  /* with what the gradients are taken with respect to */
    bool follows; /* is computed from those floats, if only in steps */
    tz_value *gradient;
    TZ_LIST(tz_part) parts; /* of the gradient, which are yet to be added to it */
} entry;

typedef struct visit {
    tz_node *node;
    bool is_forward; /* rather than computed again on the way back */
} visit;

typedef struct size_source {
    tz_value *tensor, *size;
    int axis;
} size_source;

typedef struct tz_tape {
    tz_builder *b;          /* its graph holds only the backward nodes meanwhile */
    TZ_LIST(entry) entries; /* by a value's id */
    TZ_LIST(visit) waiting; /* the next is last */
    TZ_LIST(tz_node *) passed;
    tz_table sizes; /* from the hash of a dimension to its size_source */
    obstacles *obstacles;
    int first_new_id; /* of the values that the present gradient has made */
    bool goes_through_new;
} tape;

static entry *entry_of(tape *t, const tz_value *x) {
    while (t->entries.count <= (size_t)x->id) TZ_PUSH(t->b->arena, t->entries, (entry){0});
    return &t->entries.items[x->id];
}

static bool varies(tape *t, const tz_value *x) { return x && entry_of(t, x)->varies; }

static bool is_stopper(const tz_op *op) { return op->gradient == tz_zero_gradient; }

/* ---- What varies ---- */

static bool may_hold_floats(const tz_fact *fact) {
    return fact->kind != TZ_FACT_NEVER && (!fact->dtype || tz_is_float(fact->dtype));
}

static bool holds_codes(const tz_fact *fact) {
    return tz_is_integer(fact->dtype) && fact->dtype != TAZZA_INT64;
}

/* Indices and truths are constants to a gradient. Quantised numbers vary, so that the operators
 * which compute on them are named: a silent cut there would leave all before it untrained. */
static void await(tape *t, tz_node *node, bool is_forward) {
    bool any = false, follows = false, from_codes = false;
    for (int i = 0; i < node->input_count; i++) {
        tz_value *input = node->inputs[i] = tz_value_resolve(node->inputs[i]);
        any |= varies(t, input);
        follows |= input && entry_of(t, input)->follows;
        from_codes |= varies(t, input) && holds_codes(input->fact);
    }
    follows = (follows || any) && node->op != &tz_op_stop_gradient;
    for (int i = 0; follows && i < node->output_count; i++) {
        if (!node->outputs[i]) continue;
        const tz_fact *fact = node->outputs[i]->fact;
        entry *e = entry_of(t, node->outputs[i]);
        e->follows = may_hold_floats(fact);
        e->varies |= e->follows
                         ? any && !is_stopper(node->op)
                         : holds_codes(fact) && (from_codes || tz_dtype(fact->dtype)->bits <= 16);
    }
    TZ_PUSH(t->b->arena, t->waiting, (visit){node, is_forward});
}

/* ---- What gradients are given ---- */

static void add(tz_grad *g, tz_value *x, tz_value *d) {
    tape *t = g->tape;
    t->goes_through_new |= x->id >= t->first_new_id;
    if (x->id < t->first_new_id && !varies(t, x)) return;
    if (!tz_is_continuous(x)) {
        entry_of(t, x)->gradient = x; /* see pass_over */
        return;
    }
    d = tz_emit_as(g->b, d, x->fact->dtype);
    if (d->producer && !g->b->status && d->fact->rank == TZ_UNKNOWN)
        d->fact = tz_fact_broaden(g->b->arena, x->fact);
    d = tz_emit_sum(g->b, entry_of(t, x)->gradient, d);
    entry_of(t, x)->gradient = d;
}

static void add_part(tz_grad *g, tz_value *x, tz_part part) {
    entry *e = entry_of(g->tape, x);
    TZ_PUSH(g->b->arena, e->parts, part);
}

static tz_value *gradient_of(tz_grad *g, tz_value *x) {
    entry *e = entry_of(g->tape, x);
    const size_t count = e->parts.count;
    e->parts.count = 0;
    if (count) add(g, x, tz_joined(g, e->parts.items, count, x));
    return entry_of(g->tape, x)->gradient;
}

static tz_value *take(tz_grad *g, tz_value *x) {
    tz_value *so_far = entry_of(g->tape, x)->gradient;
    entry_of(g->tape, x)->gradient = NULL;
    return so_far;
}

static void note_sizes(tape *t, tz_value *x) {
    for (int axis = 0; x && x->fact->kind == TZ_FACT_TENSOR && axis < x->fact->rank; axis++) {
        const uint64_t key = tz_dim_hash(x->fact->dims[axis]);
        if (tz_dim_is_const(x->fact->dims[axis]) || tz_table_get(&t->sizes, &key, sizeof key))
            continue;
        tz_table_put(
            &t->sizes, &key, sizeof key,
            tz_arena_copy(t->b->arena, &(size_source){x, NULL, axis}, 1, sizeof(size_source)));
    }
}

static tz_value *size(tz_grad *g, tz_value *x, int axis) {
    const tz_dim wanted = tz_known_size(x, axis);
    const uint64_t key = tz_dim_hash(wanted);
    size_source *source = tz_table_get(&g->tape->sizes, &key, sizeof key);
    if (!source || !tz_dim_equal(source->tensor->fact->dims[source->axis], wanted))
        return tz_emit_size(g->b, x, axis);
    if (!source->size)
        source->size = tz_emit(g->b, TZ_IN(source->tensor), "Shape start=%d end=%d", source->axis,
                               source->axis + 1);
    return source->size;
}

/* The inputs stand in for their own gradients, so that the walk goes on to any other obstacles.
 * Until there is one, only integers may: then it ends where floats were cast to them. */
static void pass_over(tz_grad *g) {
    for (int i = 0; i < g->node->input_count; i++)
        if (g->wanted[i] && (g->tape->obstacles->count || holds_codes(g->in[i]->fact)))
            entry_of(g->tape, g->in[i])->gradient = g->in[i];
}

static void refuse(tz_grad *g, const char *how) {
    const char *what = tz_format(g->b->arena, "%s%s%s", g->node->op->name, *how ? " " : "", how);
    obstacles *all = g->tape->obstacles;
    size_t i = 0;
    while (i < all->count && strcmp(all->items[i].what, what) != 0) i++;
    if (i == all->count) TZ_PUSH(g->b->arena, *all, (obstacle){.what = what});
    all->items[i].first = g->node->origin;
    all->items[i].count++;
    pass_over(g);
}

static void differentiate(obstacles *found, tz_builder *b, tz_value *const *outputs,
                          tz_value *const *seeds, int output_count, tz_value *const *wrt, int count,
                          tz_value **gradients);

static void differentiate_inner(tz_grad *g, tz_builder *inner, tz_value *const *outputs,
                                tz_value *const *seeds, int output_count, tz_value *const *wrt,
                                int count, tz_value **gradients) {
    differentiate(g->tape->obstacles, inner, outputs, seeds, output_count, wrt, count, gradients);
}

static tz_grad start_grad(tape *t) {
    t->first_new_id = t->b->graph->value_count;
    t->goes_through_new = false;
    return (tz_grad){.b = t->b,
                     .add = add,
                     .add_part = add_part,
                     .take = take,
                     .size = size,
                     .refuse = refuse,
                     .differentiate = differentiate_inner,
                     .tape = t};
}

/* ---- The way back ---- */

/* A composition gives way to its parts, so that those which are random draw only once. Each output
 * stays, as the Identity of what now computes it. */
static void expand_in_place(tape *t, const tz_node *node) {
    tz_builder *b = t->b;
    const size_t mark = b->graph->nodes.count;
    b->origin = node->origin;
    tz_value **results = tz_emit_expansion(b, node);
    for (int i = 0; !b->status && i < node->output_count; i++) {
        if (!results[i]) continue;
        tz_node *link = tz_emit(b, TZ_IN(results[i]), "Identity")->producer;
        if (!link) break;
        link->outputs[0] = node->outputs[i];
        link->outputs[0]->producer = link;
    }
    for (size_t n = mark; n < b->graph->nodes.count; n++) await(t, b->graph->nodes.items[n], true);
    b->graph->nodes.count = mark;
}

static bool has_ranks(const tz_node *node) {
    if (node->op->flags & (TZ_OP_ELEMENTWISE | TZ_OP_VIEW | TZ_OP_DYNAMIC)) return true;
    for (int i = 0; i < node->input_count + node->output_count; i++) {
        const tz_value *x =
            i < node->input_count ? node->inputs[i] : node->outputs[i - node->input_count];
        if (x && (x->fact->kind != TZ_FACT_TENSOR || x->fact->rank == TZ_UNKNOWN)) return false;
    }
    return true;
}

static void apply_gradient(tz_grad *g) {
    tape *t = g->tape;
    const tz_op *op = g->node->op;
    tz_gradient *gradient = op->gradient || !op->expand ? op->gradient : tz_gradient_of_expansion;
    bool continuous = true, coded = false;
    for (int i = 0; i < g->node->output_count; i++) {
        continuous &= !g->dout[i] || tz_is_continuous(g->out[i]);
        coded |= g->dout[i] && holds_codes(g->out[i]->fact);
    }
    const size_t mark = g->b->graph->nodes.count;
    if (!gradient)
        refuse(g, "");
    else if (!continuous && (coded || t->obstacles->count))
        pass_over(g);
    else if (!continuous)
        refuse(g, "of what is not known to be a tensor of floats");
    else if (!has_ranks(g->node))
        refuse(g, "of a tensor of unknown rank");
    else
        gradient(g);
    for (size_t n = mark; t->goes_through_new && n < g->b->graph->nodes.count; n++)
        await(t, g->b->graph->nodes.items[n], false);
}

static bool is_reached(tape *t, const tz_value *x) {
    return x && (entry_of(t, x)->gradient || entry_of(t, x)->parts.count);
}

static bool is_on_the_way(tape *t, const tz_node *node) {
    bool reached = false, wanted = false;
    for (int i = 0; i < node->output_count; i++) reached |= is_reached(t, node->outputs[i]);
    for (int i = 0; i < node->input_count; i++) wanted |= varies(t, node->inputs[i]);
    return reached && wanted && !is_stopper(node->op);
}

static void step_back(tape *t, visit v) {
    tz_arena *arena = t->b->arena;
    tz_node *node = v.node;
    const tz_op *op = node->op;
    const bool matters = !t->b->status && is_on_the_way(t, node);
    if (matters && v.is_forward && !op->reference &&
        (!op->gradient || op->gradient == tz_gradient_of_expansion)) {
        expand_in_place(t, node);
        return;
    }
    if (v.is_forward) TZ_PUSH(arena, t->passed, node);
    if (!matters) return;

    tz_grad g = start_grad(t);
    bool *wanted = TZ_NEW(arena, bool, node->input_count + TZ_MIN_SLOTS);
    t->b->origin = node->origin;
    if (v.is_forward) t->b->origin.op = tz_format(arena, "%sGradient", node->origin.op);
    g.node = node;
    g.wanted = wanted;
    g.in = TZ_NEW(arena, tz_value *, node->input_count + TZ_MIN_SLOTS);
    g.out = TZ_NEW(arena, tz_value *, node->output_count + TZ_MIN_SLOTS);
    g.dout = TZ_NEW(arena, tz_value *, node->output_count + TZ_MIN_SLOTS);
    for (int i = 0; i < node->input_count; i++) wanted[i] = varies(t, g.in[i] = node->inputs[i]);
    for (int i = 0; i < node->output_count; i++)
        if ((g.out[i] = node->outputs[i])) g.dout[i] = gradient_of(&g, g.out[i]);
    apply_gradient(&g);
}

static void sow(tape *t, tz_value *output, tz_value *seed) {
    tz_grad g = start_grad(t);
    if (!varies(t, output) || !tz_is_continuous(output)) return;
    if (!seed) seed = tz_scalar_like(&g, output, 1);
    add(&g, output, seed->fact->rank ? tz_reshaped(&g, seed, output) : tz_spread(&g, seed, output));
}

/* Gradients compute more than is wanted where that is simpler. */
static void drop_unneeded(tape *t, tz_value *const *gradients, int count) {
    tz_graph *graph = t->b->graph;
    bool *needed = TZ_NEW(t->b->arena, bool, graph->value_count);
    for (int i = 0; i < count; i++)
        if (gradients[i]) needed[gradients[i]->id] = true;
    for (size_t n = graph->nodes.count; n-- > 0;) {
        const tz_node *node = graph->nodes.items[n];
        bool kept = false;
        for (int i = 0; i < node->output_count; i++)
            kept |= node->outputs[i] && needed[node->outputs[i]->id];
        for (int i = 0; kept && i < node->input_count; i++)
            if (node->inputs[i]) needed[node->inputs[i]->id] = true;
        if (!kept) graph->nodes.items[n] = NULL;
    }
}

/* The forward nodes that were passed, and then the backward ones. */
static void join_halves(tape *t) {
    tz_graph *graph = t->b->graph;
    const tz_graph backward = *graph;
    memset(&graph->nodes, 0, sizeof graph->nodes);
    for (size_t n = t->passed.count; n-- > 0;)
        TZ_PUSH(t->b->arena, graph->nodes, t->passed.items[n]);
    for (size_t n = 0; n < backward.nodes.count; n++) {
        tz_node *node = backward.nodes.items[n];
        if (!node) continue;
        /* It has done its work, and would make a second derivative wrong. */
        if (node->op == &tz_op_stop_gradient) node->op = &tz_op_identity;
        TZ_PUSH(t->b->arena, graph->nodes, node);
    }
}

static void differentiate(obstacles *found, tz_builder *b, tz_value *const *outputs,
                          tz_value *const *seeds, int output_count, tz_value *const *wrt, int count,
                          tz_value **gradients) {
    for (int i = 0; i < count; i++) gradients[i] = NULL;
    if (b->status) return;
    tz_graph *graph = b->graph;
    tape t = {.b = b, .sizes.arena = b->arena, .obstacles = found};
    for (int i = 0; i < count; i++) entry_of(&t, tz_value_resolve(wrt[i]))->varies = true;
    for (size_t i = 0; i < graph->inputs.count; i++) note_sizes(&t, graph->inputs.items[i].value);
    for (size_t n = 0; n < graph->nodes.count; n++) {
        tz_node *node = graph->nodes.items[n];
        await(&t, node, true);
        for (int i = 0; i < node->output_count; i++) note_sizes(&t, node->outputs[i]);
    }
    graph->nodes.count = 0;

    const tz_origin origin = b->origin;
    b->differentiating = true;
    for (int i = 0; i < output_count; i++)
        sow(&t, tz_value_resolve(outputs[i]), seeds ? tz_value_resolve(seeds[i]) : NULL);
    while (t.waiting.count) step_back(&t, t.waiting.items[--t.waiting.count]);
    tz_grad g = start_grad(&t);
    for (int i = 0; i < count; i++) gradients[i] = gradient_of(&g, tz_value_resolve(wrt[i]));
    b->differentiating = false;
    b->origin = origin;
    drop_unneeded(&t, gradients, count);
    join_halves(&t);
}

/* ---- The entry ---- */

static tazza_status report(const obstacles *all, tazza_error *err) {
    tz_fail(err, TAZZA_UNSUPPORTED, "%zu operator%s no gradient:", all->count,
            all->count > 1 ? "s have" : " has");
    for (size_t i = all->count; i-- > 0;) {
        const obstacle *o = &all->items[i];
        tz_explain(err, " %s (at %s", o->what, tz_show_node(&(tz_node){.origin = o->first}).text);
        if (o->count > 1) tz_explain(err, " and %d more", o->count - 1);
        tz_explain(err, ")%s", i ? "," : "");
    }
    return TAZZA_UNSUPPORTED;
}

static tazza_status check_continuous(tz_value *const *values, int count, const char *role,
                                     tazza_error *err) {
    for (int i = 0; i < count; i++) {
        const tz_value *x = tz_value_resolve(values[i]);
        if (tz_is_continuous(x)) continue;
        return tz_fail(err, TAZZA_BAD_TYPE,
                       "cannot differentiate %s\"%s\", which is %s; expected floats", role,
                       x->name ? x->name : "?", tz_show(x->fact).text);
    }
    return TAZZA_OK;
}

tazza_status tz_differentiate(tz_builder *b, tz_value *const *outputs, tz_value *const *seeds,
                              int output_count, tz_value *const *wrt, int count,
                              tz_value **gradients) {
    obstacles found = {0};
    if (!b->status) b->status = check_continuous(outputs, output_count, "", b->err);
    if (!b->status) b->status = check_continuous(wrt, count, "with respect to ", b->err);
    differentiate(&found, b, outputs, seeds, output_count, wrt, count, gradients);
    if (found.count) b->status = report(&found, b->err);
    return b->status;
}
