/* Back-propagation through time. The forward node keeps its own kernel and leaves every hidden
 * state, so the gates of all steps come from one product, and so do the weights' gradients. Only
 * the states' gradients need a loop, whose body is the differentiated cell. */
#include "ops/control/nest.h"
#include "ops/nn/activation.h"
#include "ops/nn/gradients.h"

enum { X, W, R, BIAS, LENGTHS, HIDDEN, CELL, PEEPHOLES };
enum { MAX_ACTIVATIONS = 6 };

/* What a cell reads. Outside a loop, all but `inner` have an entry for each step. */
typedef struct operands {
    tz_value *gates;     /* before their activations */
    tz_value *recurrent; /* a GRU's R h, which its gates do not hold yet */
    tz_value *hidden, *cell;
    tz_value *inner; /* the peepholes, or the rows of R that come after a GRU's reset gate */
} operands;

/* One direction of a layer, with the steps first. */
typedef struct layer {
    const tz_gate_activation *activations;
    int direction, directions;
    bool batch_first, reverse;
    tz_value *x, *lengths;  /* the latter as [batch, 1], or NULL */
    tz_value *times, *live; /* [steps, 1, 1] and [steps, batch, 1]; NULL without lengths */
    tz_value *recurrence;   /* the rows of R that multiply the hidden state itself */
    tz_value *gates;        /* what the loops read for those of the operands */
} layer;

/* ---- One step ---- */

static tz_value **emit_parts(tz_grad *g, tz_value *x, int axis, int count) {
    return tz_emit_many(g->b, count, TZ_IN(x), "Split axis=%d num_outputs=%d", axis, count);
}

static tz_value *activate(tz_grad *g, const layer *l, int which, tz_value *x) {
    const tz_attr *clip = tz_attr_find(g->node, "clip");
    if (clip)
        x = tz_emit(g->b, TZ_IN(x, tz_scalar_like(g, x, -clip->f), tz_scalar_like(g, x, clip->f)),
                    "Clip");
    return tz_gate_emit(g->b, &l->activations[which], x);
}

static tz_value *gru_step(tz_grad *g, const layer *l, const operands *o) {
    tz_value **given = emit_parts(g, o->gates, -1, 3);
    tz_value **recurrent = emit_parts(g, o->recurrent, -1, o->inner ? 2 : 3);
    tz_value *update = activate(g, l, 0, tz_add(g, given[0], recurrent[0]));
    tz_value *reset = activate(g, l, 0, tz_add(g, given[1], recurrent[1]));
    tz_value *memory = o->inner
                           ? tz_binary(g, "Gemm transB=1", tz_mul(g, reset, o->hidden), o->inner)
                           : tz_mul(g, reset, recurrent[2]);
    tz_value *candidate = activate(g, l, 1, tz_add(g, given[2], memory));
    return tz_add(g, candidate, tz_mul(g, update, tz_sub(g, o->hidden, candidate)));
}

static tz_value *lstm_gate(tz_grad *g, const layer *l, tz_value *given, tz_value *peephole,
                           tz_value *cell) {
    return activate(g, l, 0, peephole ? tz_add(g, given, tz_mul(g, peephole, cell)) : given);
}

static tz_value *lstm_step(tz_grad *g, const layer *l, const operands *o, tz_value **cell) {
    tz_value **given = emit_parts(g, o->gates, -1, 4), *none[3] = {0};
    tz_value **peepholes = o->inner ? emit_parts(g, o->inner, 0, 3) : none;
    tz_value *input = lstm_gate(g, l, given[0], peepholes[0], o->cell);
    tz_value *forget = tz_attr_int(g->node, "input_forget")
                           ? tz_one_minus(g, input)
                           : lstm_gate(g, l, given[2], peepholes[2], o->cell);
    *cell = tz_add(g, tz_mul(g, forget, o->cell), tz_mul(g, input, activate(g, l, 1, given[3])));
    return tz_mul(g, lstm_gate(g, l, given[1], peepholes[1], *cell),
                  tz_gate_emit(g->b, &l->activations[2], *cell));
}

/* Gives the next hidden state, and the next cell if there is one. */
static void emit_step(tz_grad *g, const layer *l, const operands *o, tz_value **next) {
    next[0] = o->cell        ? lstm_step(g, l, o, &next[1])
              : o->recurrent ? gru_step(g, l, o)
                             : activate(g, l, 0, o->gates);
}

/* A sequence that has ended keeps its state. NULL `otherwise` is zero. */
static tz_value *if_live(tz_grad *g, tz_value *live, tz_value *x, tz_value *otherwise) {
    return live && x ? tz_where(g, live, x, otherwise) : x;
}

/* ---- What every step read ---- */

static tz_value *own_part(tz_grad *g, const layer *l, tz_value *x, int axis) {
    if (!x) return NULL;
    if (l->directions == 2) x = emit_parts(g, x, axis, 2)[l->direction];
    return tz_binary(g, "Squeeze", x, TZ_INTS(g->b, axis));
}

static tz_value *steps_first(tz_grad *g, const layer *l, tz_value *x) {
    return x && l->batch_first ? tz_unary(g, "Transpose perm=[1,0,2]", x) : x;
}

static tz_value *own_sequence(tz_grad *g, const layer *l, tz_value *y) {
    return steps_first(g, l, own_part(g, l, y, 1 + l->batch_first));
}

static tz_value *own_state(tz_grad *g, const layer *l, tz_value *states) {
    if (states) return own_part(g, l, states, l->batch_first);
    tz_value *shape = tz_binary(g, "Concat axis=0", g->size(g, l->x, 1), g->size(g, g->in[R], 2));
    return tz_binary(g, "Expand", tz_scalar_like(g, l->x, 0), shape);
}

/* Gradients come to these through the loop, so none may come through the products. */
static tz_value *emit_earlier_hidden(tz_grad *g, const layer *l, tz_value *initial) {
    tz_builder *b = g->b;
    tz_value *y = own_sequence(g, l, tz_grad_output(g, 0));
    tz_value *first = tz_binary(g, "Unsqueeze", initial, TZ_INTS(b, 0));
    tz_value *all = tz_emit(b, l->reverse ? TZ_IN(y, first) : TZ_IN(first, y), "Concat axis=0");
    all = tz_emit_slice(b, all, 0, TZ_INTS(b, l->reverse), TZ_INTS(b, l->reverse ? INT64_MAX : -1));
    if (l->reverse && l->lengths)
        all = tz_where(g, tz_binary(g, "Less", tz_with(g, "Add", l->times, 1), l->lengths), all,
                       first);
    return tz_unary(g, "tazza.StopGradient", all);
}

static tz_value *emit_earlier_cells(tz_grad *outer, const layer *l, const operands *all,
                                    tz_value *initial) {
    tz_nest nest = tz_nest_start(outer);
    const operands o = {.gates = tz_nest_scan(&nest, l->gates, 0, l->reverse),
                        .cell = tz_nest_carry(&nest, initial),
                        .inner = tz_nest_capture(&nest, all->inner)};
    tz_value *live = tz_nest_scan(&nest, l->live, 0, l->reverse), *next[2] = {0};
    emit_step(nest.g, l, &o, next);
    tz_nest_next(&nest, if_live(nest.g, live, next[1], o.cell));
    tz_nest_stack(&nest, o.cell, 0, l->reverse);
    return tz_nest_emit_scan(&nest)[1];
}

static tz_value *emit_linear(tz_grad *g, tz_value *x, tz_value *weights, tz_value *bias) {
    return tz_emit_sum(g->b, tz_binary(g, "MatMul", x, tz_unary(g, "Transpose", weights)), bias);
}

static operands emit_operands(tz_grad *g, layer *l, tz_value *const *initial) {
    tz_builder *b = g->b;
    const bool is_gru = g->node->op == &tz_op_gru;
    operands o = {.hidden = emit_earlier_hidden(g, l, initial[0]),
                  .inner = own_part(g, l, g->in[PEEPHOLES], 0)};
    tz_value *none[2] = {0};
    tz_value **bias = g->in[BIAS] ? emit_parts(g, own_part(g, l, g->in[BIAS], 0), 0, 2) : none;
    l->recurrence = own_part(g, l, g->in[R], 0);
    if (is_gru && !tz_attr_int(g->node, "linear_before_reset")) {
        tz_value **rows = emit_parts(g, l->recurrence, 0, 3);
        l->recurrence = tz_binary(g, "Concat axis=0", rows[0], rows[1]);
        o.inner = rows[2];
    }
    const bool apart = is_gru && !o.inner; /* the reset gate scales the second bias */
    tz_value *early = apart ? bias[0] : tz_emit_sum(b, bias[0], bias[1]);
    o.gates = emit_linear(g, l->x, own_part(g, l, g->in[W], 0), early);
    tz_value *recurrent = emit_linear(g, o.hidden, l->recurrence, apart ? bias[1] : NULL);
    if (is_gru)
        o.recurrent = recurrent;
    else
        o.gates = tz_add(g, o.gates, tz_reshaped(g, recurrent, o.gates));
    l->gates = is_gru ? o.gates
                      : tz_emit(b, TZ_IN(o.gates, tz_grad_output(g, 0)),
                                "tazza.RecallGates direction=%d", l->direction);
    if (initial[1]) o.cell = emit_earlier_cells(g, l, &o, initial[1]);
    return o;
}

/* ---- Back through the steps ---- */

/* A sequence of no length ends in zeros, whatever it began with. */
static tz_value *final_gradient(tz_grad *g, const layer *l, int output) {
    tz_value *d = own_state(g, l, g->dout[output]);
    return l->lengths ? tz_where(g, tz_with(g, "Greater", l->lengths, 0), d, NULL) : d;
}

/* The gradients of those operands that are not NULL; NULL for one that the step does not read. */
static operands differentiate_step(tz_grad *g, const layer *l, const operands *o,
                                   tz_value *const *seeds) {
    tz_value *next[2], *wrt[] = {o->gates, o->recurrent, o->hidden, o->cell, o->inner};
    tz_value *d[TZ_COUNT(wrt)];
    emit_step(g, l, o, next);
    for (size_t i = 0; i < TZ_COUNT(wrt); i++)
        if (!wrt[i]) wrt[i] = tz_scalar_like(g, o->gates, 0);
    g->differentiate(g, g->b, next, seeds, o->cell ? 2 : 1, wrt, TZ_COUNT(wrt), d);
    return (operands){d[0], d[1], d[2], d[3], d[4]};
}

static void go_back(tz_grad *outer, const layer *l, const operands *all, tz_value *const *initial) {
    const bool backwards = !l->reverse;
    tz_nest nest = tz_nest_start(outer);
    tz_grad *g = nest.g;
    const operands o = {tz_nest_scan(&nest, l->gates, 0, backwards),
                        tz_nest_scan(&nest, all->recurrent, 0, backwards),
                        tz_nest_scan(&nest, all->recurrent ? all->hidden : NULL, 0, backwards),
                        tz_nest_scan(&nest, all->cell, 0, backwards),
                        tz_nest_capture(&nest, all->inner)};
    tz_value *dhidden = tz_nest_carry(&nest, final_gradient(outer, l, 1));
    tz_value *dcell = tz_nest_carry(&nest, o.cell ? final_gradient(outer, l, 2) : NULL);
    tz_value *dinner = tz_nest_carry(&nest, o.inner ? tz_zeros_like(outer, all->inner) : NULL);
    tz_value *dy = tz_nest_scan(&nest, own_sequence(outer, l, outer->dout[0]), 0, backwards);
    tz_value *live = tz_nest_scan(&nest, l->live, 0, backwards);

    tz_value *seeds[] = {if_live(g, live, tz_emit_sum(g->b, dhidden, dy), NULL),
                         if_live(g, live, dcell, NULL)};
    const operands d = differentiate_step(g, l, &o, seeds);
    if (g->b->status) {
        tz_nest_finish(&nest, "body");
        return;
    }
    tz_value *through = tz_binary(g, "MatMul", d.recurrent ? d.recurrent : d.gates,
                                  tz_nest_capture(&nest, l->recurrence));
    tz_nest_next(&nest, if_live(g, live, tz_emit_sum(g->b, through, d.hidden), dhidden));
    tz_nest_next(&nest, if_live(g, live, d.cell, dcell));
    tz_nest_next(&nest, tz_emit_sum(g->b, dinner, d.inner));
    tz_nest_stack(&nest, d.gates, 0, backwards);
    tz_nest_stack(&nest, d.recurrent, 0, backwards);

    tz_value **results = tz_nest_emit_scan(&nest);
    tz_value *const receivers[] = {initial[0], initial[1], all->inner, all->gates, all->recurrent};
    for (size_t i = 0; i < TZ_COUNT(receivers); i++)
        if (receivers[i])
            outer->add(outer, receivers[i], tz_reshaped(outer, *results++, receivers[i]));
}

void tz_recurrent_gradient(tz_grad *g) {
    tz_builder *b = g->b;
    const tz_op *op = g->node->op;
    const int each = op == &tz_op_lstm ? 3 : op == &tz_op_gru ? 2 : 1;
    layer l = {.directions = tz_attr_is(g->node, "direction", "bidirectional") ? 2 : 1,
               .batch_first = tz_attr_int(g->node, "layout")};
    tz_gate_activation activations[MAX_ACTIVATIONS];
    for (int i = 0; i < MAX_ACTIVATIONS; i++)
        activations[i] = tz_gate_default(each > 1 && i % each == 0);
    const tz_attr *named = tz_attr_find(g->node, "activations");
    if (named && named->count) tz_gate_activations(g->node, each * l.directions, activations);

    l.x = steps_first(g, &l, g->in[X]);
    if (g->in[LENGTHS]) {
        l.lengths =
            tz_binary(g, "Unsqueeze", tz_emit_as(b, g->in[LENGTHS], TAZZA_INT64), TZ_INTS(b, 1));
        l.times =
            tz_binary(g, "Unsqueeze", tz_emit_count_to(b, g->size(g, l.x, 0)), TZ_INTS(b, 1, 2));
        l.live = tz_binary(g, "Less", l.times, l.lengths);
        l.x = tz_where(g, l.live, l.x, NULL); /* padding may hold anything */
    }
    for (; l.direction < l.directions; l.direction++) {
        l.activations = activations + (ptrdiff_t)l.direction * each;
        l.reverse = l.direction || tz_attr_is(g->node, "direction", "reverse");
        tz_value *initial[] = {own_state(g, &l, g->in[HIDDEN]),
                               op == &tz_op_lstm ? own_state(g, &l, g->in[CELL]) : NULL};
        const operands all = emit_operands(g, &l, initial);
        go_back(g, &l, &all, initial);
    }
}
