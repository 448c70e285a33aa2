#include "ops/nn/recurrent.h"

#include "ops/nn/activation.h"
#include "ops/nn/dot.h"
#include "ops/nn/expect.h"
#include "ops/nn/gradients.h"

#include <math.h>
#include <string.h>

enum { IN_X, IN_W, IN_R, IN_BIAS, IN_LENGTHS, IN_HIDDEN, IN_CELL, IN_PEEPHOLES };
enum { MAX_ACTIVATIONS = 6 };

/* One direction of a layer. */
typedef struct layer {
    int64_t hidden;
    const double *input_weights, *recurrence_weights, *input_bias, *recurrence_bias, *peepholes;
    const tz_gate_activation *activations;
    double clip;
    bool input_forget, linear_before_reset;
} layer;

/* One step of one sequence. */
typedef struct step {
    double *gates;          /* the input's share of each gate */
    const double *previous; /* the hidden state before the step */
    double *hidden, *cell;
} step;

static double activate(const layer *l, int which, double x) {
    if (fabs(x) > l->clip) x = copysign(l->clip, x);
    return tz_gate_apply(&l->activations[which], x);
}

static double recur(const layer *l, int64_t row, const double *state) {
    return tz_dot_f64(l->recurrence_weights + row * l->hidden, state, l->hidden) +
           l->recurrence_bias[row];
}

static double gate_input(const layer *l, const step *s, int64_t row) {
    return s->gates[row] + recur(l, row, s->previous);
}

static void rnn_step(const layer *l, const step *s) {
    for (int64_t i = 0; i < l->hidden; i++) s->hidden[i] = activate(l, 0, gate_input(l, s, i));
}

static void gru_step(const layer *l, const step *s) {
    int64_t n = l->hidden;
    double *reset = s->gates + n;
    for (int64_t i = 0; i < 2 * n; i++) s->gates[i] = activate(l, 0, gate_input(l, s, i));
    for (int64_t i = 0; !l->linear_before_reset && i < n; i++) reset[i] *= s->previous[i];
    for (int64_t i = 0; i < n; i++) {
        int64_t row = 2 * n + i;
        double memory =
            l->linear_before_reset ? reset[i] * recur(l, row, s->previous) : recur(l, row, reset);
        double update = s->gates[i], candidate = activate(l, 1, s->gates[row] + memory);
        s->hidden[i] = (1 - update) * candidate + update * s->previous[i];
    }
}

/* The input, output and forget gates, in the order of the weights, may look at the cell. */
static double lstm_gate(const layer *l, const step *s, int gate, int64_t i) {
    int64_t row = gate * l->hidden + i;
    return activate(l, 0, gate_input(l, s, row) + l->peepholes[row] * s->cell[i]);
}

static void lstm_step(const layer *l, const step *s) {
    for (int64_t i = 0; i < l->hidden; i++) {
        double input = lstm_gate(l, s, 0, i);
        double forget = l->input_forget ? 1 - input : lstm_gate(l, s, 2, i);
        double candidate = activate(l, 1, gate_input(l, s, 3 * l->hidden + i));
        s->cell[i] = forget * s->cell[i] + input * candidate;
        s->hidden[i] = lstm_gate(l, s, 1, i) * tz_gate_apply(&l->activations[2], s->cell[i]);
    }
}

static const struct {
    int64_t gates;
    int activations;
    void (*advance)(const layer *l, const step *s);
} cells[] = {
    [TZ_CELL_RNN] = {1, 1, rnn_step},
    [TZ_CELL_GRU] = {3, 2, gru_step},
    [TZ_CELL_LSTM] = {4, 3, lstm_step},
};

static int count_directions(const tz_node *node) {
    return tz_attr_is(node, "direction", "bidirectional") ? 2 : 1;
}

static int64_t count_activations(const tz_node *node) {
    const tz_attr *names = tz_attr_find(node, "activations");
    return names ? names->count : 0;
}

static tazza_status check_attributes(tz_infer *cx, tz_cell cell) {
    const tz_attr *clip = tz_attr_find(cx->node, "clip");
    if (clip && !(clip->f > 0)) return tz_infer_fail(cx, TAZZA_BAD_MODEL, "clip must be positive");
    int each = cells[cell].activations, needed = each * count_directions(cx->node);
    int64_t count = count_activations(cx->node);
    if (!count) return TAZZA_OK;
    if (count != needed && count != 2 * (int64_t)each)
        return tz_infer_fail(cx, TAZZA_BAD_MODEL, "it has %lld activations, expected %d",
                             (long long)count, needed);
    tz_gate_activation activations[MAX_ACTIVATIONS];
    const char *unknown = tz_gate_activations(cx->node, needed, activations);
    if (!unknown) return TAZZA_OK;
    return tz_infer_fail(cx, TAZZA_UNSUPPORTED, "the activation \"%s\" is not known", unknown);
}

/* Also gives the hidden size. `width` is the size of one input. */
static tazza_status check_weights(tz_infer *cx, tz_cell cell, const tz_fact *w, const tz_fact *r,
                                  tz_dim width, tz_dim *hidden) {
    *hidden = r->rank == 3 ? r->dims[2] : tz_dim_unknown();
    if (tz_attr_find(cx->node, "hidden_size")) {
        *hidden = tz_dim_of(0);
        TZ_TRY(tz_expect_count(cx, "hidden_size", 1, &hidden->value));
    }
    tz_arena *arena = cx->arena;
    tz_dim directions = tz_dim_of(count_directions(cx->node));
    tz_dim rows = tz_dim_mul(arena, *hidden, tz_dim_of(cells[cell].gates));
    TZ_TRY(tz_expect_shape(cx, r, "R", 3, (tz_dim[]){directions, rows, *hidden}));
    TZ_TRY(tz_expect_shape(cx, w, "W", 3, (tz_dim[]){directions, rows, width}));
    TZ_TRY(tz_expect_shape(cx, cx->in[IN_BIAS], "B", 2,
                           (tz_dim[]){directions, tz_dim_add(arena, rows, rows)}));
    return tz_expect_shape(cx, cx->in[IN_PEEPHOLES], "P", 2,
                           (tz_dim[]){directions, tz_dim_mul(arena, *hidden, tz_dim_of(3))});
}

tazza_status tz_recurrent_infer(tz_infer *cx, tz_cell cell, const tz_fact *input_weights,
                                const tz_fact *recurrence_weights) {
    int batch_first = (int)tz_attr_int(cx->node, "layout");
    tz_dim x[] = {tz_dim_unknown(), tz_dim_unknown(), tz_dim_unknown()}, state[3];
    TZ_TRY(check_attributes(cx, cell));
    TZ_TRY(tz_expect_shape(cx, cx->in[IN_X], "X", 3, x));
    TZ_TRY(check_weights(cx, cell, input_weights, recurrence_weights, x[2], &state[2]));
    state[batch_first] = tz_dim_of(count_directions(cx->node));
    state[!batch_first] = x[!batch_first];
    TZ_TRY(tz_expect_shape(cx, cx->in[IN_LENGTHS], "sequence_lens", 1, &state[!batch_first]));
    TZ_TRY(tz_expect_shape(cx, cx->in[IN_HIDDEN], "initial_h", 3, state));
    TZ_TRY(tz_expect_shape(cx, cx->in[IN_CELL], "initial_c", 3, state));

    tazza_dtype dtype = cx->in[IN_X]->dtype;
    tz_dim y[] = {state[0], state[0], state[1], state[2]};
    y[batch_first] = x[batch_first];
    TZ_TRY(tz_infer_tensor(cx, 0, dtype, 4, y));
    TZ_TRY(tz_infer_tensor(cx, 1, dtype, 3, state));
    return tz_infer_tensor(cx, 2, dtype, 3, state);
}

/* The sequences of one call. Their states lie as [directions, batch, hidden]. */
typedef struct sequences {
    int64_t steps, batch, width, directions;
    bool batch_first;
    const int64_t *lengths;
    const double *x;
    double *y, *hidden, *cell, *previous, *gates;
} sequences;

static void run_direction(const sequences *q, tz_cell cell, const layer *l, int64_t direction,
                          bool reverse, const tz_recurrent_weights *weights) {
    int64_t n = l->hidden, size = q->batch * n;
    double *hidden = q->hidden + direction * size, *memory = q->cell + direction * size;
    for (int64_t done = 0; done < q->steps; done++) {
        memcpy(q->previous, hidden, (size_t)size * sizeof(double));
        if (weights->round) weights->round(q->previous, size);
        for (int64_t b = 0; b < q->batch; b++) {
            int64_t length = q->lengths ? q->lengths[b] : q->steps;
            if (done >= length) continue;
            int64_t t = reverse ? length - 1 - done : done;
            int64_t item = q->batch_first ? b * q->steps + t : t * q->batch + b;
            for (int64_t row = 0; row < cells[cell].gates * n; row++)
                q->gates[row] = l->input_bias[row] + tz_dot_f64(l->input_weights + row * q->width,
                                                                q->x + item * q->width, q->width);
            cells[cell].advance(
                l, &(step){q->gates, q->previous + b * n, hidden + b * n, memory + b * n});
            int64_t to = q->batch_first ? item * q->directions + direction
                                        : (t * q->directions + direction) * q->batch + b;
            if (q->y) memcpy(q->y + to * n, hidden + b * n, (size_t)n * sizeof(double));
        }
    }
}

/* Where element i of the states lies in a tensor of the node's layout. */
static int64_t state_index(const sequences *q, int64_t hidden, int64_t i) {
    int64_t row = i / hidden;
    if (!q->batch_first) return i;
    return (row % q->batch * q->directions + row / q->batch) * hidden + i % hidden;
}

static double *load_state(const tz_call *call, const sequences *q, int64_t hidden, int input) {
    int64_t count = q->directions * q->batch * hidden;
    double *state = TZ_NEW(call->scratch, double, count);
    for (int64_t i = 0; call->in[input] && i < count; i++)
        state[i] = tz_get_f64(call->in[input], state_index(q, hidden, i));
    return state;
}

/* A sequence whose length is given as zero ends in zeros, as in ONNX Runtime. */
static void store_state(const tz_data *output, const sequences *q, int64_t hidden,
                        const double *state) {
    for (int64_t i = 0; output && i < output->count; i++) {
        bool absent = q->lengths && !q->lengths[i / hidden % q->batch];
        tz_set_f64(output, state_index(q, hidden, i), absent ? 0 : state[i]);
    }
}

static const double *widen_or_zeros(const tz_call *call, int input, int64_t count) {
    return call->in[input] ? tz_widen_f64(call->scratch, call->in[input])
                           : TZ_NEW(call->scratch, double, count);
}

static void run_directions(const tz_call *call, tz_cell cell, const tz_recurrent_weights *weights,
                           const sequences *q) {
    const tz_node *node = call->node;
    int64_t n = weights->hidden, rows = cells[cell].gates * n;
    int each = cells[cell].activations;
    tz_gate_activation activations[MAX_ACTIVATIONS];
    for (int i = 0; i < MAX_ACTIVATIONS; i++)
        activations[i] = tz_gate_default(cell != TZ_CELL_RNN && i % each == 0);
    if (count_activations(node)) tz_gate_activations(node, each * (int)q->directions, activations);
    const double *bias = widen_or_zeros(call, IN_BIAS, q->directions * 2 * rows);
    const double *peepholes = widen_or_zeros(call, IN_PEEPHOLES, q->directions * 3 * n);
    for (int64_t d = 0; d < q->directions; d++) {
        layer l = {
            .hidden = n,
            .input_weights = weights->input + d * rows * q->width,
            .recurrence_weights = weights->recurrence + d * rows * n,
            .input_bias = bias + 2 * d * rows,
            .recurrence_bias = bias + (2 * d + 1) * rows,
            .peepholes = peepholes + d * 3 * n,
            .activations = activations + d * each,
            .clip = tz_attr_find(node, "clip") ? tz_attr_float(node, "clip") : INFINITY,
            .input_forget = tz_attr_int(node, "input_forget"),
            .linear_before_reset = tz_attr_int(node, "linear_before_reset"),
        };
        run_direction(q, cell, &l, d, d || tz_attr_is(node, "direction", "reverse"), weights);
    }
}

tazza_status tz_check_sequence_lengths(const tz_call *call, int64_t steps) {
    const tz_data *lengths = call->in[IN_LENGTHS];
    for (int64_t b = 0; lengths && b < lengths->count; b++)
        if (tz_get_i64(lengths, b) < 0 || tz_get_i64(lengths, b) > steps)
            return tz_call_fail(call, TAZZA_BAD_DATA,
                                "sequence_lens holds %lld, expected 0 to %lld",
                                (long long)tz_get_i64(lengths, b), (long long)steps);
    return TAZZA_OK;
}

tazza_status tz_recurrent_run(const tz_call *call, tz_cell cell,
                              const tz_recurrent_weights *weights) {
    const tz_data *x = call->in[IN_X], *lengths = call->in[IN_LENGTHS], *y = call->out[0];
    int64_t n = weights->hidden;
    bool batch_first = tz_attr_int(call->node, "layout");
    double *values = tz_widen_f64(call->scratch, x);
    if (weights->round) weights->round(values, x->count);
    sequences q = {
        .steps = x->dims[batch_first],
        .batch = x->dims[!batch_first],
        .width = x->dims[2],
        .directions = count_directions(call->node),
        .batch_first = batch_first,
        .lengths = lengths ? tz_widen_i64(call->scratch, lengths) : NULL,
        .x = values,
        .y = y ? TZ_NEW(call->scratch, double, y->count) : NULL,
        .previous = TZ_NEW(call->scratch, double, x->dims[!batch_first] * n),
        .gates = TZ_NEW(call->scratch, double, cells[cell].gates *n),
    };
    TZ_TRY(tz_check_sequence_lengths(call, q.steps));
    q.hidden = load_state(call, &q, n, IN_HIDDEN);
    q.cell = load_state(call, &q, n, IN_CELL);
    run_directions(call, cell, weights, &q);
    if (y) tz_narrow_f64(y, q.y);
    store_state(call->out[1], &q, n, q.hidden);
    store_state(call->out[2], &q, n, q.cell);
    return TAZZA_OK;
}

tz_dim tz_recurrent_multiply_adds(tz_arena *arena, const tz_node *node) {
    tz_dim weights = tz_dim_add(arena, tz_dim_product(arena, node->inputs[IN_W]->fact->dims, 3),
                                tz_dim_product(arena, node->inputs[IN_R]->fact->dims, 3));
    return tz_dim_mul(arena, tz_dim_product(arena, node->inputs[IN_X]->fact->dims, 2), weights);
}

static tz_cell cell_of(const tz_node *node) {
    if (node->op == &tz_op_lstm) return TZ_CELL_LSTM;
    return node->op == &tz_op_gru ? TZ_CELL_GRU : TZ_CELL_RNN;
}

static tazza_status recurrent_infer(tz_infer *cx) {
    return tz_recurrent_infer(cx, cell_of(cx->node), cx->in[IN_W], cx->in[IN_R]);
}

static tazza_status recurrent_reference(const tz_call *call) {
    tz_recurrent_weights weights = {
        .hidden = call->in[IN_R]->dims[2],
        .input = tz_widen_f64(call->scratch, call->in[IN_W]),
        .recurrence = tz_widen_f64(call->scratch, call->in[IN_R]),
    };
    return tz_recurrent_run(call, cell_of(call->node), &weights);
}

#define INPUTS "(X: T, W: T, R: T, B?: T, sequence_lens?: int32, initial_h?: T"
#define ATTRIBUTES TZ_RECURRENT_ATTRIBUTES ", layout: int = 0 (0|1)"

const tz_op tz_op_rnn = {
    .name = "RNN",
    .schema = INPUTS ") -> (Y?: T, Y_h?: T); T: float",
    .attributes = ATTRIBUTES,
    .doc =
        "Runs h = f(W x + R h + b) over X [steps, batch, size]. W and R hold a matrix for each "
        "direction, and B the biases of both. Y [steps, directions, batch, hidden] holds every "
        "h, with zeros past sequence_lens, and Y_h the last. layout=1 puts the batch first. "
        "clip bounds the input of f, which is Tanh unless `activations` names Relu, Sigmoid, "
        "Affine, LeakyRelu, ThresholdedRelu, ScaledTanh, HardSigmoid, Elu, Softsign or Softplus.",
    .flags = TZ_OP_ANY_RANK,
    .infer = recurrent_infer,
    .reference = recurrent_reference,
    .multiply_adds = tz_recurrent_multiply_adds,
    .gradient = TZ_GRADIENT(tz_recurrent_gradient),
};

const tz_op tz_op_gru = {
    .name = "GRU",
    .schema = INPUTS ") -> (Y?: T, Y_h?: T); T: float",
    .attributes = ATTRIBUTES ", linear_before_reset: int = 0",
    .doc = "A gated recurrent unit, laid out as RNN is. The weights stack the update gate, the "
           "reset gate and the candidate, and the activations default to Sigmoid and Tanh. With "
           "linear_before_reset the reset gate scales R h + b, and otherwise h.",
    .flags = TZ_OP_ANY_RANK,
    .infer = recurrent_infer,
    .reference = recurrent_reference,
    .multiply_adds = tz_recurrent_multiply_adds,
    .gradient = TZ_GRADIENT(tz_recurrent_gradient),
};

const tz_op tz_op_lstm = {
    .name = "LSTM",
    .schema = INPUTS ", initial_c?: T, P?: T) -> (Y?: T, Y_h?: T, Y_c?: T); T: float",
    .attributes = ATTRIBUTES ", input_forget: int = 0",
    .doc = "A long short-term memory, laid out as RNN is. The weights stack the input, output and "
           "forget gates and the candidate, P holds the gates' peepholes, and the activations "
           "default to Sigmoid, Tanh and Tanh. input_forget makes the forget gate 1 - input gate.",
    .flags = TZ_OP_ANY_RANK,
    .infer = recurrent_infer,
    .reference = recurrent_reference,
    .multiply_adds = tz_recurrent_multiply_adds,
    .gradient = TZ_GRADIENT(tz_recurrent_gradient),
};
