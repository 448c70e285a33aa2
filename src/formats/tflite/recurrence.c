/* The loop over time, and the cells that are simpler than an LSTM. */
#include "formats/tflite/recurrence.h"

#include <math.h>

#include "formats/tflite/translations.h"

/* Up to this many steps are written out, which spares each the cost of a call. */
enum { MAX_UNROLLED = 32 };

static tz_value *add_input(tz_builder *b, const tz_fact *fact) {
    tz_value *input = tz_value_create(b->arena, b->graph, NULL);
    input->fact = fact;
    TZ_PUSH(b->arena, b->graph->inputs, (tz_port){.value = input});
    return input;
}

tz_value *tz_tfl_captured(tz_tfl_cell *cell, tz_value *outer) {
    if (!cell->body || !outer) return outer;
    TZ_PUSH(cell->body->arena, cell->captures, outer);
    return add_input(cell->body, outer->fact);
}

static tz_value *scan(tz_builder *b, tz_tfl_cell *cell, tz_value *drives, int count,
                      tz_value **state) {
    tz_builder *body = cell->body =
        &tz_tfl_frame_create(cell->node->scope->frame->reader, "step")->b;
    body->origin = b->origin;
    const int time = !cell->time_major;
    const tz_fact *all = drives->fact;
    tz_value *inner[2] = {0};
    for (int i = 0; i < count; i++) {
        inner[i] = add_input(body, tz_fact_broaden(b->arena, state[i]->fact));
        TZ_PUSH(b->arena, cell->captures, state[i]);
    }
    TZ_PUSH(b->arena, cell->captures, drives);
    const tz_dim dims[] = {all->dims[!time], all->dims[2]};
    cell->step(body, cell, add_input(body, tz_fact_tensor(b->arena, all->dtype, 2, dims)), inner);
    for (int i = 0; i <= count; i++)
        TZ_PUSH(b->arena, body->graph->outputs, (tz_port){.value = inner[i % count]});
    b->status = body->status;

    tz_node *node = tz_node_create(b->arena, b->graph, b->find_op("Scan"), cell->captures.items,
                                   (int)cell->captures.count, count + 1);
    static const int64_t flags[] = {0, 1};
    const tz_attr attrs[] = {
        {"body", TZ_ATTR_GRAPH, 0, {.graph = body->graph}},
        {"num_scan_inputs", TZ_ATTR_INT, 0, {.i = 1}},
        {"scan_input_axes", TZ_ATTR_INTS, 1, {.ints = &flags[time]}},
        {"scan_output_axes", TZ_ATTR_INTS, 1, {.ints = &flags[time]}},
        {"scan_input_directions", TZ_ATTR_INTS, 1, {.ints = &flags[cell->backwards]}},
        {"scan_output_directions", TZ_ATTR_INTS, 1, {.ints = &flags[cell->backwards]}},
    };
    for (size_t i = 0; i < TZ_COUNT(attrs); i++) tz_attr_set(b->arena, node, attrs[i]);
    node->capture_count = node->input_count - count - 1;
    tz_emit_node(b, node);
    for (int i = 0; i < count; i++) state[i] = node->outputs[i];
    return node->outputs[count];
}

static tz_value *unroll(tz_builder *b, tz_tfl_cell *cell, tz_value *drives, int steps,
                        tz_value **state) {
    const int time = !cell->time_major;
    tz_value *outputs[MAX_UNROLLED];
    tz_tfl_spend(cell->node->scope->frame->reader, steps << 13);
    for (int i = 0; i < steps; i++) {
        const int t = cell->backwards ? steps - 1 - i : i;
        cell->step(b, cell,
                   APPLY(b, "Squeeze", tz_tfl_range(b, drives, time, t, t + 1), TZ_INTS(b, time)),
                   state);
        outputs[t] = APPLY(b, "Unsqueeze", state[0], TZ_INTS(b, time));
    }
    return tz_emit(b, (tz_inputs){outputs, steps}, "Concat axis=%d", time);
}

static bool is_state(tz_builder *b, const tz_tfl_tensor *t) {
    if (!t || !t->variable) tz_builder_fail(b, TAZZA_BAD_MODEL, "its state must be a variable");
    return t && !b->status;
}

static void store(tz_builder *b, const tz_tfl_node *n, const tz_tfl_tensor *t, tz_value *value) {
    tz_tfl_assign(n->scope->frame, t->variable, t,
                  APPLY(b, "Reshape", value, APPLY(b, "Shape", t->value)));
}

tz_value *tz_tfl_recur(tz_builder *b, tz_tfl_cell *cell, tz_value *drives) {
    const int count = cell->states[1] ? 2 : 1, rank = drives->fact->rank;
    const int batch_axis = rank == 3 && cell->time_major;
    tz_value *state[2] = {0}, *outputs = NULL;
    tz_value *shape = APPLY(b, "Concat axis=0", tz_tfl_shape(b, drives, batch_axis, batch_axis + 1),
                            TZ_INTS(b, -1));
    for (int i = 0; i < count; i++) {
        if (!is_state(b, cell->states[i])) return drives;
        tz_value *held = cell->states[i]->value;
        state[i] = held->fact->rank == 2 ? held : APPLY(b, "Reshape", held, shape);
    }
    if (b->status) return drives;
    const int64_t steps = tz_tfl_size(drives, !cell->time_major);
    if (rank == 2)
        cell->step(b, cell, drives, state);
    else
        outputs = steps >= 1 && steps <= MAX_UNROLLED ? unroll(b, cell, drives, (int)steps, state)
                                                      : scan(b, cell, drives, count, state);
    for (int i = 0; i < count && !b->status; i++) store(b, cell->node, cell->states[i], state[i]);
    return outputs ? outputs : state[0];
}

tz_value *tz_tfl_both_ways(tz_builder *b, tz_tfl_node *n, tz_value *forwards, tz_value *backwards) {
    n->results[1] = backwards;
    return n->out_count > 1 ? forwards : APPLY(b, "Concat axis=-1", forwards, backwards);
}

/* ---- RNN ---- */

typedef struct rnn {
    tz_tfl_cell cell;
    tz_value *weights;
    int activation;
} rnn;

static tz_value *transposed(tz_builder *b, const tz_tfl_tensor *w) {
    return TRANSPOSE(b, tz_tfl_weights(b, w), 1, 0);
}

static void rnn_step(tz_builder *b, tz_tfl_cell *cell, tz_value *drive, tz_value **state) {
    const rnn *r = (const rnn *)cell;
    tz_value *y =
        APPLY(b, "Add", APPLY(b, "MatMul", state[0], tz_tfl_captured(cell, r->weights)), drive);
    state[0] = tz_tfl_activate(b, y, cell->states[0], r->activation);
}

/* `in` has the weights, the recurrent weights, the bias and the state. */
static tz_value *run_rnn(tz_builder *b, rnn r, const tz_tfl_tensor *x, tz_tfl_tensor **in,
                         tz_value *extra) {
    tz_value *drives =
        APPLY(b, "Add", APPLY(b, "MatMul", x->value, transposed(b, in[0])), in[2]->value);
    r.weights = transposed(b, in[1]);
    r.cell.states[0] = in[3];
    r.cell.step = rnn_step;
    if (extra) drives = APPLY(b, "Add", drives, extra);
    if (drives->fact->rank != tz_tfl_rank(x))
        return REFUSE(b, TAZZA_BAD_SHAPE, "its bias has too many axes");
    return tz_tfl_recur(b, &r.cell, drives);
}

tz_value *tz_tfl_rnn(tz_builder *b, tz_tfl_node *n) {
    if (!tz_tfl_has_rank(b, n, 0, 2, 2)) return NULL;
    return run_rnn(b, (rnn){.cell.node = n, .activation = tz_tfl_byte(n, 0)}, n->in[0], n->in + 1,
                   NULL);
}

static rnn sequence_rnn(tz_tfl_node *n) {
    return (rnn){{.node = n, .time_major = tz_tfl_byte(n, 0)}, .activation = tz_tfl_byte(n, 1)};
}

tz_value *tz_tfl_sequence_rnn(tz_builder *b, tz_tfl_node *n) {
    return tz_tfl_has_rank(b, n, 0, 3, 3) ? run_rnn(b, sequence_rnn(n), n->in[0], n->in + 1, NULL)
                                          : NULL;
}

/* A second input feeds both directions through weights of its own, or else the backward one. */
tz_value *tz_tfl_bidirectional_rnn(tz_builder *b, tz_tfl_node *n) {
    enum { SECOND = 9, SECOND_WEIGHTS };
    if (!tz_tfl_has_rank(b, n, 0, 3, 3) || !tz_tfl_has_rank(b, n, SECOND, 3, 3)) return NULL;
    const tz_tfl_tensor *second = n->in[SECOND];
    tz_value *results[2];
    for (int side = 0; side < 2; side++) {
        const tz_tfl_tensor *w = n->in[SECOND_WEIGHTS + side];
        rnn r = sequence_rnn(n);
        r.cell.backwards = side;
        results[side] =
            run_rnn(b, r, side && second && !w ? second : n->in[0], n->in + 1 + 4 * side,
                    second && w ? APPLY(b, "MatMul", second->value, transposed(b, w)) : NULL);
    }
    return tz_tfl_both_ways(b, n, results[0], results[1]);
}

/* ---- SVDF: each filter is a feature, weighted over the steps that it remembers ---- */

tz_value *tz_tfl_svdf(tz_builder *b, tz_tfl_node *n) {
    enum { RANK, ACTIVATION };
    const tz_tfl_tensor *x = n->in[0], *features = n->in[1], *times = n->in[2], *state = n->in[4],
                        *y = n->out[0];
    for (int i = 0; i < 3; i++) tz_tfl_has_rank(b, n, i, 2, 2);
    const bool coded = tz_tfl_is_coded(x);
    if (!is_state(b, state) || (coded && !tz_tfl_all_coded(b, n, 3))) return NULL;
    const tz_tfl_bounds unbounded = {-INFINITY, INFINITY};
    tz_value *newest =
        coded ? APPLY(b, "MatMulInteger", x->value, TRANSPOSE(b, features->value, 1, 0),
                      tz_emit_scalar(b, x->dtype, x->zero))
              : APPLY(b, "MatMul", x->value, transposed(b, features));
    if (coded)
        newest =
            tz_tfl_encode(b, tz_tfl_rescale(b, newest, x->scale * features->scale / state->scale),
                          state, unbounded);
    tz_value *memory =
        APPLY(b, "Reshape", state->value,
              APPLY(b, "Concat axis=0", TZ_INTS(b, -1), APPLY(b, "Shape", times->value)));
    memory = APPLY(b, "Concat axis=2", tz_tfl_range(b, memory, 2, 1, INT64_MAX),
                   APPLY(b, "Unsqueeze", newest, TZ_INTS(b, 2)));
    if (!b->status) store(b, n, state, memory);

    tz_tfl_tensor remembered = *state;
    remembered.value = memory;
    tz_value *sums = coded
                         ? APPLY(b, "Mul", tz_tfl_centred(b, &remembered), tz_tfl_centred(b, times))
                         : APPLY(b, "Mul", memory, tz_tfl_weights(b, times));
    sums = APPLY(b, "ReduceSum keepdims=0", sums, TZ_INTS(b, 2));
    sums = APPLY(b, "Reshape", sums, TZ_INTS(b, 0, -1, tz_tfl_int(n, RANK, 0)));
    sums = APPLY(b, "ReduceSum keepdims=0", sums, TZ_INTS(b, 2));
    if (n->in[3]) sums = APPLY(b, "Add", sums, n->in[3]->value);
    if (!coded) return tz_tfl_activate(b, sums, y, tz_tfl_byte(n, ACTIVATION));
    return tz_tfl_encode(b, tz_tfl_rescale(b, sums, state->scale * times->scale / y->scale), y,
                         unbounded);
}
