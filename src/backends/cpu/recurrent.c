/* RNN, GRU and LSTM. The inputs of all steps are multiplied first, as one ordinary product, which
 * leaves only the product with the hidden state in the loop. */
#include "backends/cpu/recurrent.h"

#include <string.h>

#include "backends/cpu/pack.h"
#include "backends/cpu/training/training.h"
#include "ops/nn/recurrent.h"
#include "ops/support.h"

enum { IN_X, IN_W, IN_R, IN_BIAS, IN_LENGTHS, IN_HIDDEN, IN_CELL, IN_PEEPHOLES };
enum { OUT_GATES = 3 };
enum { MOST_ROWS = 4 * TZ_TILE_ROWS, SHARED_FLOATS = 1 << 16 };

static int64_t gates_of(tz_cell cell) {
    return cell == TZ_CELL_LSTM ? 4 : cell == TZ_CELL_GRU ? 3 : 1;
}

static tz_cell cell_of(const tz_op *op) {
    return op == &tz_op_lstm ? TZ_CELL_LSTM : op == &tz_op_gru ? TZ_CELL_GRU : TZ_CELL_RNN;
}

static bool has_usual_activations(const tz_node *node) {
    const tz_attr *names = tz_attr_find(node, "activations");
    const int64_t each = node->op == &tz_op_lstm ? 3 : node->op == &tz_op_gru ? 2 : 1;
    for (int64_t i = 0; names && i < names->count; i++)
        if (strcmp(names->strings[i].data, each > 1 && i % each == 0 ? "Sigmoid" : "Tanh") != 0)
            return false;
    return true;
}

static bool is_constant(const tz_value *weights) {
    return !TZ_KEEPS_TRAINING || !weights || weights->constant;
}

static bool is_usual_weight(const tz_value *w) {
    return TZ_KEEPS_TRAINING ? tz_fact_count(w->fact) > 0 : w->constant && w->constant->count;
}

bool tz_is_usual_recurrence(const tz_node *node) {
    for (int i = IN_W; i <= IN_BIAS; i++)
        if (tz_input(node, i) && !is_usual_weight(node->inputs[i])) return false;
    const tz_data *peepholes =
        tz_input(node, IN_PEEPHOLES) ? node->inputs[IN_PEEPHOLES]->constant : NULL;
    for (int64_t i = 0; peepholes && i < peepholes->count; i++)
        if (tz_get_f64(peepholes, i) != 0) return false;
    return node->inputs[IN_X]->fact->dtype == TAZZA_FLOAT32 &&
           (peepholes || !tz_input(node, IN_PEEPHOLES)) && !tz_attr_find(node, "clip") &&
           !tz_attr_int(node, "input_forget") && has_usual_activations(node);
}

/* Both biases, but for the one that a GRU's reset gate may scale. */
static tz_value *input_bias(tz_builder *b, tz_value *given, tz_cell cell) {
    if (!is_constant(given)) {
        tz_value **halves = tz_emit_many(b, 2, TZ_IN(given), "Split axis=1 num_outputs=2");
        tz_value *second = halves[1];
        if (cell == TZ_CELL_GRU) {
            const int64_t size = given->fact->dims[1].value / 6;
            second = tz_emit(b, TZ_IN(second, TZ_INTS(b, 0, 0, 0, -size)), "Pad");
            second = tz_emit(b, TZ_IN(second, TZ_INTS(b, 0, 0, 0, size)), "Pad");
        }
        return tz_emit(b, TZ_IN(tz_emit(b, TZ_IN(halves[0], second), "Add"), TZ_INTS(b, -1)),
                       "Reshape");
    }
    const tz_data *bias = given->constant;
    const int64_t rows = bias->dims[1] / 2, count = bias->count / 2;
    tz_data *sum = tz_tensor_create(b->arena, TAZZA_FLOAT32, 1, &count);
    for (int64_t i = 0; i < count; i++) {
        const int64_t at = i / rows * rows + i;
        const bool is_apart = cell == TZ_CELL_GRU && i % rows >= rows / 3 * 2;
        tz_set_f64(sum, i, tz_get_f64(bias, at) + (is_apart ? 0 : tz_get_f64(bias, at + rows)));
    }
    return tz_emit_constant(b, sum);
}

static tz_value *as_matrix(tz_builder *b, tz_value *given) {
    if (!is_constant(given)) return tz_emit(b, TZ_IN(given), "Flatten axis=2");
    tz_data *w = tz_arena_copy(b->arena, given->constant, 1, sizeof *w);
    w->rank = 2, w->dims[0] *= w->dims[1], w->dims[1] = w->dims[2];
    return tz_emit_constant(b, w);
}

void tz_lower_recurrence(tz_lowering *l, const tz_node *node) {
    tz_builder *b = l->b;
    const tz_cell cell = cell_of(node->op);
    const tz_attr transposed = {.name = "transB", .type = TZ_ATTR_INT, .i = 1};
    tz_value *x =
        tz_emit_like(l, &tz_cpu_matmul, NULL,
                     TZ_IN(node->inputs[IN_X], as_matrix(b, node->inputs[IN_W])), 1, &transposed)
            ->outputs[0];
    if (tz_input(node, IN_BIAS))
        x = tz_emit(b, TZ_IN(x, input_bias(b, node->inputs[IN_BIAS], cell)), "Add");
    tz_value *inputs[IN_PEEPHOLES] = {x};
    for (int i = IN_R; i < IN_PEEPHOLES; i++) inputs[i] = tz_input(node, i);
    const tz_attr kind = {.name = "cell", .type = TZ_ATTR_INT, .i = cell};
    const tz_node *loop = tz_emit_like(
        l, &tz_cpu_recurrent, node, (tz_inputs){inputs, IN_PEEPHOLES}, node->output_count, &kind);
    for (int i = 0; i < node->output_count; i++) tz_replace(node->outputs[i], loop->outputs[i]);
}

static tz_value *kept_gates(tz_builder *b, tz_node *loop) {
    if (tz_output(loop, OUT_GATES)) return loop->outputs[OUT_GATES];
    tz_value **outputs = TZ_NEW(b->arena, tz_value *, OUT_GATES + 1);
    memcpy(outputs, loop->outputs, (size_t)loop->output_count * sizeof(tz_value *));
    tz_value *gates = outputs[OUT_GATES] = tz_value_create(b->arena, b->graph, NULL);
    gates->producer = loop;
    gates->fact = loop->inputs[IN_X]->fact;
    loop->outputs = outputs;
    loop->output_count = OUT_GATES + 1;
    return gates;
}

void tz_lower_recalled_gates(tz_lowering *l, const tz_node *node) {
    tz_node *loop = node->inputs[1]->producer;
    tz_value *gates = node->inputs[0];
    if (loop && loop->op == &tz_cpu_recurrent && tz_attr_int(loop, "cell") != TZ_CELL_GRU) {
        gates = kept_gates(l->b, loop);
        if (tz_attr_is(loop, "direction", "bidirectional"))
            gates = tz_emit_many(l->b, 2, TZ_IN(gates),
                                 "Split axis=2 num_outputs=2")[tz_attr_int(node, "direction")];
        if (tz_attr_int(loop, "layout"))
            gates = tz_emit(l->b, TZ_IN(gates), "Transpose perm=[1,0,2]");
    }
    tz_replace(node->outputs[0], gates);
}

static tazza_status recurrent_infer(tz_infer *cx) {
    const tz_fact *r = cx->in[IN_R];
    const tz_dim dims[] = {r->dims[0], r->dims[1], tz_dim_mul(cx->arena, r->dims[0], r->dims[1])};
    if (TZ_KEEPS_TRAINING && cx->out_count > OUT_GATES)
        TZ_TRY(tz_infer_like(cx, OUT_GATES, cx->in[IN_X]));
    return tz_recurrent_infer(cx, (tz_cell)tz_attr_int(cx->node, "cell"),
                              tz_fact_tensor(cx->arena, TAZZA_FLOAT32, 3, dims), r);
}

static tz_dim multiply_adds(tz_arena *arena, const tz_node *node) {
    return tz_dim_mul(arena, tz_dim_product(arena, node->inputs[IN_X]->fact->dims, 2),
                      tz_dim_product(arena, node->inputs[IN_R]->fact->dims, 3));
}

const tz_op tz_cpu_recurrent = {.name = "cpu.Recurrent",
                                .schema =
                                    "(gates: T, W?: T, R: T, B?: T, lengths?: int32, h?: T, "
                                    "c?: T) -> (Y?: T, Y_h?: T, Y_c?: T, sums?: T); T: float32",
                                .flags = TZ_OP_ANY_RANK,
                                .infer = recurrent_infer,
                                .multiply_adds = multiply_adds};

/* ---- The loop ---- */

/* The gates whose product takes the hidden state come first; a GRU's candidate may come later. */
typedef struct layer {
    const tz_kernels *kernels;
    tz_cell_stage stage;
    int64_t size, directions, columns[2];
    const float *weights[2], *bias; /* for each direction */
    bool batch_first, reverses;
} layer;

/* A task takes one direction of some sequences. */
typedef struct blocks {
    int64_t count, thread_scratch;
} blocks;

static void plan(tz_step *step, tz_arena *arena) {
    const layer *l = step->state;
    const int64_t batch = step->call.in[IN_X]->dims[!l->batch_first],
                  threads = tz_pool_size(step->host->pool);
    const int64_t weights = l->size * (l->columns[0] + l->columns[1]);
    blocks *b = TZ_NEW(arena, blocks, 1);
    b->count = tz_max(tz_ceil_div(batch, MOST_ROWS), 1);
    /* Large weights are shared out by columns instead, so that each thread reads only its part. */
    if (weights < SHARED_FLOATS || batch >= threads * TZ_TILE_ROWS)
        b->count = tz_max(b->count, tz_min(batch, tz_ceil_div(threads, l->directions)));
    b->thread_scratch = tz_round_up(
        tz_ceil_div(batch, b->count) * (2 * l->size + l->columns[0] + l->columns[1]), TZ_ALIGNMENT);
    tz_reserve_floats(step, b->thread_scratch, threads);
    step->sizes = b;
}

typedef struct product {
    const layer *layer;
    const float *a, *b;
    float *c;
    int64_t rows, columns;
} product;

static void multiply_panels(const void *argument, int64_t begin, int64_t end, int thread) {
    static const int64_t one_tap[] = {0};
    (void)thread;
    const product *p = argument;
    const layer *l = p->layer;
    tz_tile tile = {
        .taps = one_tap, .tap_count = 1, .depth = l->size, .c_step = l->columns[0] + l->columns[1]};
    for (int64_t column = begin * l->kernels->panel; begin++ < end; column += l->kernels->panel) {
        tile.columns = (int)tz_min(l->kernels->panel, p->columns - column);
        tile.b = p->b + column * l->size;
        tile.ahead = (const char *)tile.b;
        tile.b_step = tz_packed_width(l->kernels, tile.columns);
        for (int64_t row = 0; row < p->rows; row += TZ_TILE_ROWS) {
            tile.rows = (int)tz_min(TZ_TILE_ROWS, p->rows - row);
            for (int i = 0; i < tile.rows; i++) tile.a[i] = p->a + (row + i) * l->size;
            tile.c = p->c + row * tile.c_step + column;
            l->kernels->tile(&tile);
        }
    }
}

typedef struct sequences {
    const tz_step *step;
    const layer *layer;
    int64_t direction, first, rows, steps, batch;
    float *hidden, *other, *memory;
} sequences;

static void multiply(const sequences *q, int part) {
    const layer *l = q->layer;
    const product p = {l,
                       part ? q->other : q->hidden,
                       l->weights[part] +
                           q->direction * l->size * tz_packed_width(l->kernels, l->columns[part]),
                       q->memory + part * l->columns[0],
                       q->rows,
                       l->columns[part]};
    const int64_t cycles = l->size * l->kernels->panel * tz_max(q->rows, 4) / l->kernels->lanes;
    tz_split(q->step->host, tz_ceil_div(p.columns, l->kernels->panel), cycles, multiply_panels, &p);
}

static int64_t length_of(const sequences *q, int64_t row) {
    const tz_data *lengths = q->step->call.in[IN_LENGTHS];
    return lengths ? ((const int32_t *)lengths->data)[q->first + row] : q->steps;
}

static void advance(const sequences *q, tz_cell_stage stage, int64_t done) {
    const layer *l = q->layer;
    const tz_call *call = &q->step->call;
    const int64_t columns = l->columns[0] + l->columns[1];
    for (int64_t row = 0; row < q->rows; row++) {
        const int64_t length = length_of(q, row), b = q->first + row;
        if (done >= length) continue;
        const int64_t t = q->direction || l->reverses ? length - 1 - done : done;
        const int64_t item =
            (l->batch_first ? b * q->steps + t : t * q->batch + b) * l->directions + q->direction;
        const int64_t to =
            l->batch_first ? item : (t * l->directions + q->direction) * q->batch + b;
        if (TZ_KEEPS_TRAINING && call->out[OUT_GATES]) {
            float *sums = memcpy(tz_element(call->out[OUT_GATES], item * columns),
                                 q->memory + row * columns, (size_t)columns * sizeof(float));
            tz_training_kernels_of(q->step)->accumulate(
                columns, tz_element(call->in[IN_X], item * columns), sums);
        }
        l->kernels->cell(
            &(tz_cell_step){stage, l->size, (const float *)call->in[IN_X]->data + item * columns,
                            q->memory + row * columns, l->bias + q->direction * l->size,
                            q->hidden + row * l->size, q->other + row * l->size,
                            call->out[0] ? (float *)call->out[0]->data + to * l->size : NULL});
    }
}

/* A sequence whose length is given as zero ends in zeros, as in the reference. */
static void move_state(const sequences *q, float *state, const tz_data *tensor, bool loads) {
    const layer *l = q->layer;
    const size_t bytes = (size_t)l->size * sizeof(float);
    for (int64_t row = 0; row < q->rows; row++, state += l->size) {
        const int64_t b = q->first + row;
        if (loads ? !tensor : q->step->call.in[IN_LENGTHS] && !length_of(q, row))
            memset(state, 0, bytes);
        if (!tensor) continue;
        float *there = (float *)tensor->data + (l->batch_first ? b * l->directions + q->direction
                                                               : q->direction * q->batch + b) *
                                                   l->size;
        memcpy(loads ? state : there, loads ? there : state, bytes);
    }
}

static void run_sequences(const void *argument, int64_t task, int thread) {
    const tz_step *step = argument;
    const layer *l = step->state;
    const blocks *b = step->sizes;
    const tz_call *call = &step->call;
    sequences q = {step, l, task / b->count, .steps = call->in[IN_X]->dims[l->batch_first],
                   .batch = call->in[IN_X]->dims[!l->batch_first]};
    q.first = q.batch * (task % b->count) / b->count;
    q.rows = q.batch * (task % b->count + 1) / b->count - q.first;
    q.hidden = (float *)step->scratch + thread * b->thread_scratch;
    q.other = q.hidden + q.rows * l->size;
    q.memory = q.other + q.rows * l->size;
    move_state(&q, q.hidden, call->in[IN_HIDDEN], true);
    move_state(&q, q.other, call->in[IN_CELL], true);
    for (int64_t done = 0; done < q.steps; done++) {
        multiply(&q, 0);
        if (l->columns[1]) {
            advance(&q, TZ_GRU_RESET, done);
            multiply(&q, 1);
        }
        advance(&q, l->stage, done);
    }
    move_state(&q, q.hidden, call->out[1], false);
    move_state(&q, q.other, call->out[2], false);
}

static tazza_status run(const tz_step *step) {
    const layer *l = step->state;
    const tz_data *x = step->call.in[IN_X], *lengths = step->call.in[IN_LENGTHS],
                  *y = step->call.out[0];
    TZ_TRY(tz_check_sequence_lengths(&step->call, x->dims[l->batch_first]));
    if (lengths && y) memset(y->data, 0, tz_bytes(y));
    const tz_data *sums = TZ_KEEPS_TRAINING ? step->call.out[OUT_GATES] : NULL;
    if (lengths && sums) memset(sums->data, 0, tz_bytes(sums));
    const int64_t tasks = l->directions * ((const blocks *)step->sizes)->count;
    const bool is_long = tz_task_count(step->host, (double)x->count * (double)l->size / 8) > 1;
    for (int64_t task = 0; task < tasks && (tasks == 1 || !is_long); task++)
        run_sequences(step, task, 0);
    if (tasks > 1 && is_long) tz_parallel(step->host->pool, tasks, run_sequences, step);
    return TAZZA_OK;
}

static int64_t packed_size(const layer *l, int part) {
    return l->directions * l->size * tz_packed_width(l->kernels, l->columns[part]);
}

/* `room` is for both parts of the weights, and then the bias. */
static void pack_layer(const tz_host *host, layer *l, const tz_data *r, const tz_data *bias,
                       float *room) {
    const int64_t size = l->size, rows = l->columns[0] + l->columns[1];
    for (int part = 0; part < 2 && l->columns[part]; room += packed_size(l, part++)) {
        const tz_matrix first = {(const float *)r->data + part * l->columns[0] * size, size,
                                 l->columns[part], 1, size};
        tz_pack(host, l->kernels, &first, 1, l->directions, rows * size, room);
        l->weights[part] = room;
    }
    for (int64_t i = 0; i < l->directions * size; i++)
        room[i] = bias ? (float)tz_get_f64(bias, (i / size + 1) * 2 * rows - size + i % size) : 0;
    l->bias = room;
}

static int64_t layer_size(const layer *l) {
    return packed_size(l, 0) + packed_size(l, 1) + l->directions * l->size;
}

/* Weights that change are packed for each run, at the start of the scratch. */
static void plan_changing(tz_step *step, tz_arena *arena) {
    tz_reserve_floats(step, layer_size(step->state), 1);
    plan(step, arena);
}

static tazza_status run_changing(const tz_step *step) {
    layer l = *(const layer *)step->state;
    pack_layer(step->host, &l, step->call.in[IN_R], step->call.in[IN_BIAS], step->scratch);
    tz_step own = *step;
    own.state = &l;
    own.scratch =
        (float *)step->scratch + tz_round_up(layer_size(&l), TZ_ALIGNMENT / sizeof(float));
    return run(&own);
}

tz_workload tz_prepare_recurrent(tz_arena *arena, const tz_host *host, const tz_node *node) {
    static const tz_kernel kernel = {"recurrent", plan, run},
                           changing = {"recurrent", plan_changing, run_changing};
    const tz_cell cell = (tz_cell)tz_attr_int(node, "cell");
    const tz_value *r = node->inputs[IN_R];
    const int64_t size = r->fact->dims[2].value, directions = r->fact->dims[0].value,
                  rows = gates_of(cell) * size;
    layer *l = TZ_NEW(arena, layer, 1);
    *l = (layer){tz_kernels_for(host->isa),
                 cell == TZ_CELL_LSTM                       ? TZ_LSTM_STEP
                 : cell == TZ_CELL_RNN                      ? TZ_RNN_STEP
                 : tz_attr_int(node, "linear_before_reset") ? TZ_GRU_LINEAR_STEP
                                                            : TZ_GRU_STEP,
                 size,
                 directions,
                 .batch_first = tz_attr_int(node, "layout") != 0,
                 .reverses = tz_attr_is(node, "direction", "reverse")};
    l->columns[1] = l->stage == TZ_GRU_STEP ? size : 0;
    l->columns[0] = rows - l->columns[1];
    const tz_value *bias = node->inputs[IN_BIAS];
    if (!is_constant(r) || !is_constant(bias))
        return (tz_workload){.kernel = &changing, .state = l};
    pack_layer(host, l, r->constant, bias ? bias->constant : NULL,
               tz_weights_create(arena, layer_size(l)));
    return (tz_workload){.kernel = &kernel, .state = l, .packed_inputs = TZ_INPUT(IN_R)};
}
