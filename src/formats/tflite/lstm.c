/* The LSTMs. They may clip, normalise, project, look into the cell, and couple two of the gates.
 *
 * In integers, gates have 12 fractional bits before their activation and 15 after it, and the cell
 * has a power of two as its scale. Between nodes, all of these are int32. */
#include <math.h>

#include "formats/tflite/recurrence.h"
#include "formats/tflite/translations.h"
#include "ops/quant/fixed.h"

enum { INPUT, FORGET, CANDIDATE, OUTPUT, GATES, HIDDEN = GATES };
/* Among the operands of one direction. */
enum {
    WEIGHTS = 0,
    RECURRENT = 4,
    PEEPHOLES = 8,
    BIASES = 11,
    PROJECTION = 15,
    PROJECTION_BIAS,
    OPERANDS
};
enum { ACTIVATION, CELL_CLIP, PROJECTION_CLIP };
enum { GATE_WHOLE = 3 };

typedef struct gate {
    const tz_tfl_tensor *peephole, *norm;
    tz_value *peephole_weights, *norm_weights, *norm_bias;
    float scale;
} gate;

typedef struct lstm {
    tz_tfl_cell cell;
    tz_tfl_tensor **in;
    bool coded, diagonal;
    int first; /* FORGET where the input gate is its complement */
    int64_t size;
    gate gates[GATES];
    tz_value *recurrent, *recurrent_factors, *projection, *projection_bias;
    tz_tfl_tensor hidden; /* what is projected */
    int cell_bits;        /* of its fraction */
} lstm;

static float clip_of(const lstm *l, int slot) { return tz_flat_float(l->cell.node->options, slot); }

static tz_value *clipped(tz_builder *b, tz_value *x, double limit) {
    return limit > 0 ? tz_tfl_clip(b, x, -limit, limit) : x;
}

static void split_gates(tz_builder *b, const lstm *l, tz_value *all, tz_value **gates) {
    const int count = GATES - l->first;
    tz_value **parts = tz_emit_many(b, count, TZ_IN(all), "Split axis=1 num_outputs=%d", count);
    for (int i = 0; i < count; i++) gates[l->first + i] = parts[i];
}

/* ---- In floats ---- */

static tz_value *real_gate(tz_builder *b, lstm *l, int index, tz_value *x, tz_value *cell) {
    const gate *g = &l->gates[index];
    if (g->peephole)
        x = APPLY(b, "Add", x,
                  APPLY(b, "Mul", cell, tz_tfl_captured(&l->cell, g->peephole_weights)));
    if (g->norm)
        x = APPLY(b, "LayerNormalization epsilon=1e-8", x,
                  tz_tfl_captured(&l->cell, g->norm_weights),
                  tz_tfl_captured(&l->cell, g->norm_bias));
    return index == CANDIDATE ? x : APPLY(b, "Sigmoid", x);
}

static void real_step(tz_builder *b, tz_tfl_cell *cell, tz_value *drive, tz_value **state) {
    lstm *l = (lstm *)cell;
    const int activation = tz_tfl_byte(cell->node, ACTIVATION);
    tz_value *h = state[0], *c = state[1], *weights = tz_tfl_captured(cell, l->recurrent),
             *g[GATES] = {0};
    h = l->diagonal ? APPLY(b, "Mul", APPLY(b, "Tile", h, TZ_INTS(b, 1, GATES - l->first)), weights)
                    : APPLY(b, "MatMul", h, weights);
    split_gates(b, l, APPLY(b, "Add", h, drive), g);
    for (int i = l->first; i < OUTPUT; i++) g[i] = real_gate(b, l, i, g[i], c);
    if (l->first) g[INPUT] = APPLY(b, "Sub", tz_emit_scalar(b, TAZZA_FLOAT32, 1), g[FORGET]);
    tz_value *fresh =
        APPLY(b, "Mul", g[INPUT], tz_tfl_activate(b, g[CANDIDATE], cell->states[1], activation));
    state[1] = c =
        clipped(b, APPLY(b, "Add", APPLY(b, "Mul", g[FORGET], c), fresh), clip_of(l, CELL_CLIP));
    tz_value *open = real_gate(b, l, OUTPUT, g[OUTPUT], c);
    state[0] = h = APPLY(b, "Mul", open, tz_tfl_activate(b, c, cell->states[1], activation));
    if (!l->projection) return;
    h = APPLY(b, "MatMul", h, tz_tfl_captured(cell, l->projection));
    if (l->projection_bias) h = APPLY(b, "Add", h, tz_tfl_captured(cell, l->projection_bias));
    state[0] = clipped(b, h, clip_of(l, PROJECTION_CLIP));
}

/* ---- In integers ---- */

static tz_value *saturated(tz_builder *b, tz_value *x) {
    return tz_tfl_clip(b, x, INT16_MIN, INT16_MAX);
}

/* Both functions are odd about their middle, so half of a table gives the rest. */
static tz_value *squashed(tz_builder *b, const lstm *l, tz_value *x, bool is_tanh, int whole) {
    tz_tfl_reader *r = l->cell.node->scope->frame->reader;
    const int key = 2 * whole + is_tanh;
    tz_data *table = tz_table_get(&r->tables, &key, sizeof key);
    if (!table) {
        tz_table_put(&r->tables, &key, sizeof key,
                     table = tz_tfl_new_table(l->cell.node, TAZZA_INT16, 1 << 16));
        int16_t *y = table->data;
        for (int i = 0; i >= INT16_MIN; i--) {
            const int64_t below = (is_tanh ? tz_fixed_tanh : tz_fixed_sigmoid)(16, i, whole);
            y[-i] = (int16_t)(is_tanh ? -below : INT16_MAX - below);
            y[(uint16_t)i] = (int16_t)below;
        }
    }
    return tz_emit_as(b, tz_tfl_look_up(b, x, table), TAZZA_INT32);
}

/* The mean has 10 fractional bits, and so has the normalised value. */
static tz_value *normalised(tz_builder *b, lstm *l, const gate *g, tz_value *x) {
    tz_value *wide = tz_emit_as(b, x, TAZZA_INT64), *axes = TZ_INTS(b, 1);
    tz_value *mean = tz_tfl_with(
        b, "Div", tz_tfl_with(b, "Mul", APPLY(b, "ReduceSum", wide, axes), 1024), (double)l->size);
    tz_value *spread =
        tz_tfl_with(b, "Mul", APPLY(b, "ReduceSum", APPLY(b, "Mul", wide, wide), axes),
                    floor(0x1p20 / (double)l->size));
    spread = tz_emit_as(
        b, tz_tfl_with(b, "Div", APPLY(b, "Sub", spread, APPLY(b, "Mul", mean, mean)), 0x1p20),
        TAZZA_INT32);
    tz_value *least = tz_emit_scalar(b, TAZZA_INT32, fmaxf(1, 10000 * g->norm->scale));
    spread = APPLY(b, "Where", tz_tfl_with(b, "Less", spread, 1), least, spread);
    tz_value **root = tz_emit_many(b, 2, TZ_IN(spread), "tazza.InverseRoot");
    x = APPLY(b, "Sub", tz_tfl_with(b, "Mul", x, 1024), tz_emit_as(b, mean, TAZZA_INT32));
    x = APPLY(b, "Mul", APPLY(b, "tazza.RescaleBy", x, root[0], root[1]),
              tz_tfl_captured(&l->cell, g->norm_weights));
    x = tz_tfl_shift(b, APPLY(b, "Add", x, tz_tfl_captured(&l->cell, g->norm_bias)), 10);
    return saturated(b, tz_tfl_rescale(b, x, ldexp(g->norm->scale, 12)));
}

static tz_value *coded_gate(tz_builder *b, lstm *l, int index, tz_value *x, tz_value *cell) {
    const gate *g = &l->gates[index];
    if (g->peephole) {
        tz_value *seen = APPLY(b, "Mul", cell, tz_tfl_captured(&l->cell, g->peephole_weights));
        seen = tz_tfl_rescale(b, seen, ldexpf(g->peephole->scale / g->scale, -l->cell_bits));
        x = saturated(b, APPLY(b, "Add", x, seen));
    }
    return squashed(b, l, g->norm ? normalised(b, l, g, x) : x, index == CANDIDATE, GATE_WHOLE);
}

static tz_value *sums_of(tz_builder *b, tz_value *x, const tz_tfl_tensor *like, tz_value *weights) {
    return APPLY(b, "MatMulInteger", x, weights, tz_emit_scalar(b, like->dtype, like->zero));
}

static tz_value *coded_output(tz_builder *b, lstm *l, tz_value *product) {
    const tz_tfl_tensor *h = l->cell.states[0];
    const tz_tfl_bounds unbounded = {-INFINITY, INFINITY};
    tz_value *y = tz_tfl_rescale(b, product, (float)(0x1p-30 / l->hidden.scale));
    y = tz_tfl_encode(b, y, &l->hidden, unbounded);
    if (!l->projection) return y;
    y = sums_of(b, y, &l->hidden, tz_tfl_captured(&l->cell, l->projection));
    if (l->projection_bias) y = APPLY(b, "Add", y, tz_tfl_captured(&l->cell, l->projection_bias));
    y = tz_tfl_encode(b,
                      tz_tfl_rescale(b, y, l->in[PROJECTION]->scale * l->hidden.scale / h->scale),
                      h, unbounded);
    return clipped(b, y, truncf(fminf(clip_of(l, PROJECTION_CLIP) / h->scale, INT8_MAX)));
}

static void coded_step(tz_builder *b, tz_tfl_cell *cell, tz_value *drive, tz_value **state) {
    lstm *l = (lstm *)cell;
    tz_value *c = tz_emit_as(b, state[1], TAZZA_INT32), *g[GATES] = {0};
    tz_value *sums = sums_of(b, state[0], cell->states[0], tz_tfl_captured(cell, l->recurrent));
    sums = APPLY(b, "tazza.Rescale", sums, tz_tfl_captured(cell, l->recurrent_factors));
    split_gates(b, l, saturated(b, APPLY(b, "Add", sums, drive)), g);
    for (int i = l->first; i < OUTPUT; i++) g[i] = coded_gate(b, l, i, g[i], c);
    if (l->first) g[INPUT] = APPLY(b, "Sub", tz_emit_scalar(b, TAZZA_INT32, INT16_MAX), g[FORGET]);
    tz_value *fresh = tz_tfl_shift(b, APPLY(b, "Mul", g[INPUT], g[CANDIDATE]), 30 - l->cell_bits);
    c = APPLY(b, "Add", tz_tfl_shift(b, APPLY(b, "Mul", g[FORGET], c), 15), fresh);
    const float limit = truncf(fminf(clip_of(l, CELL_CLIP) / cell->states[1]->scale, INT16_MAX));
    c = limit > 0 && clip_of(l, CELL_CLIP) > 0 ? clipped(b, c, limit) : saturated(b, c);
    state[1] = tz_emit_as(b, c, TAZZA_INT16);
    tz_value *open = coded_gate(b, l, OUTPUT, g[OUTPUT], c);
    state[0] =
        coded_output(b, l, APPLY(b, "Mul", open, squashed(b, l, c, true, 15 - l->cell_bits)));
}

/* The scales of the gates and of the hidden value are those of five tensors that hold nothing. */
static bool read_scales(tz_builder *b, lstm *l) {
    const tz_tfl_node *n = l->cell.node;
    const tz_data listed = tz_flat_array(n->source, OPERATOR_INTERMEDIATES, TAZZA_INT32);
    const tz_tfl_tensor *c = l->cell.states[1];
    if (listed.count != HIDDEN + 1 || n->in[0]->dtype != TAZZA_INT8 || c->dtype != TAZZA_INT16 ||
        l->diagonal) {
        tz_builder_fail(
            b, TAZZA_UNSUPPORTED,
            "an integer LSTM must have int8 inputs, an int16 cell and five intermediates");
        return false;
    }
    for (int i = 0; i < GATES; i++)
        l->gates[i].scale =
            l->gates[i].norm ? tz_tfl_tensor_at(n->scope, tz_get_i64(&listed, i))->scale : 0x1p-12F;
    l->hidden = *tz_tfl_tensor_at(n->scope, tz_get_i64(&listed, HIDDEN));
    l->hidden.dtype = TAZZA_INT8;
    const float bits = -roundf(log2f(c->scale));
    if (!(bits >= 9 && bits <= 15) || !l->hidden.scale)
        tz_builder_fail(b, TAZZA_BAD_MODEL, "its cell has scale %g, and its hidden value %g",
                        c->scale, l->hidden.scale);
    else
        l->cell_bits = (int)bits;
    return !b->status;
}

/* ---- Weights ---- */

static tz_value *operand(tz_builder *b, const lstm *l, const tz_tfl_tensor *t) {
    if (!t || !l->coded) return tz_tfl_weights(b, t);
    return t->dtype == TAZZA_INT8 ? t->value : tz_emit_as(b, t->value, TAZZA_INT32);
}

/* The gates' vectors or matrices side by side. */
static tz_value *joined(tz_builder *b, const lstm *l, tz_tfl_tensor **tensors, int rank) {
    tz_value *parts[GATES] = {0};
    for (int i = l->first; i < GATES; i++) {
        if (!tensors[i] || tz_tfl_rank(tensors[i]) != rank ||
            tz_tfl_size(tensors[i]->value, 0) != l->size)
            return REFUSE(b, TAZZA_BAD_SHAPE, "each gate needs weights and a bias for %d cells",
                          (int)l->size);
        parts[i] = operand(b, l, tensors[i]);
    }
    tz_value *all = tz_emit(b, (tz_inputs){parts + l->first, GATES - l->first}, "Concat axis=0");
    return rank == 2 ? TRANSPOSE(b, all, 1, 0) : all;
}

static tz_value *factors_of(tz_builder *b, const lstm *l, tz_tfl_tensor **weights, float scale) {
    if (b->status) return tz_tfl_placeholder(b);
    tz_data *each = tz_tfl_new_table(l->cell.node, TAZZA_FLOAT64, GATES - l->first);
    for (int i = l->first; i < GATES; i++)
        tz_set_f64(each, i - l->first, weights[i]->scale * scale / l->gates[i].scale);
    tz_value *column = APPLY(b, "Unsqueeze", tz_emit_constant(b, each), TZ_INTS(b, 1));
    return APPLY(b, "Reshape", APPLY(b, "Expand", column, TZ_INTS(b, l->size)), TZ_INTS(b, -1));
}

/* `norms` is NULL, or the four gates' coefficients. */
static bool read_weights(tz_builder *b, lstm *l, tz_tfl_tensor **norms) {
    tz_tfl_tensor **in = l->in;
    if (!in[WEIGHTS + FORGET] || !l->cell.states[0] || !l->cell.states[1]) {
        tz_builder_fail(b, TAZZA_BAD_MODEL, "its weights or its state are missing");
        return false;
    }
    l->first = !in[WEIGHTS + INPUT];
    l->size = tz_tfl_size(in[WEIGHTS + FORGET]->value, 0);
    if (l->size < 1) tz_builder_fail(b, TAZZA_BAD_SHAPE, "its weights give no number of cells");
    for (int i = l->first; i < GATES; i++) {
        gate *g = &l->gates[i];
        g->peephole = i == CANDIDATE ? NULL : in[PEEPHOLES + tz_min(i, CANDIDATE)];
        g->norm = norms && norms[FORGET] ? norms[i] : NULL;
        g->peephole_weights = operand(b, l, g->peephole);
        g->norm_weights = operand(b, l, g->norm);
        g->norm_bias = g->norm ? operand(b, l, in[BIASES + i]) : NULL;
    }
    l->recurrent = joined(b, l, in + RECURRENT, l->diagonal ? 1 : 2);
    if (in[PROJECTION]) l->projection = TRANSPOSE(b, operand(b, l, in[PROJECTION]), 1, 0);
    l->projection_bias = operand(b, l, in[PROJECTION_BIAS]);
    return !b->status && (!l->coded || read_scales(b, l));
}

static tz_value *drives_of(tz_builder *b, lstm *l, const tz_tfl_tensor *x) {
    tz_value *weights = joined(b, l, l->in + WEIGHTS, 2), *bias = joined(b, l, l->in + BIASES, 1);
    tz_value *sums =
        l->coded ? sums_of(b, x->value, x, weights) : APPLY(b, "MatMul", x->value, weights);
    if (!l->gates[FORGET].norm) sums = APPLY(b, "Add", sums, bias);
    l->cell.step = l->coded ? coded_step : real_step;
    if (!l->coded) return sums;
    l->recurrent_factors = factors_of(b, l, l->in + RECURRENT, l->cell.states[0]->scale);
    return saturated(b,
                     APPLY(b, "tazza.Rescale", sums, factors_of(b, l, l->in + WEIGHTS, x->scale)));
}

/* ---- Operators ---- */

static tz_value *one_way(tz_builder *b, tz_tfl_node *n, bool time_major, bool diagonal) {
    tz_tfl_tensor **states = n->in + 1 + OPERANDS;
    lstm l = {{n, {states[0], states[1]}, .time_major = time_major},
              n->in + 1,
              tz_tfl_is_coded(n->in[0]),
              .diagonal = diagonal};
    if (!read_weights(b, &l, states + 2)) return NULL;
    return tz_tfl_recur(b, &l.cell, drives_of(b, &l, n->in[0]));
}

tz_value *tz_tfl_lstm(tz_builder *b, tz_tfl_node *n) {
    enum { IS_BASIC = 3 };
    if (tz_tfl_byte(n, IS_BASIC))
        return REFUSE(b, TAZZA_UNSUPPORTED, "the BASIC kernel is not supported");
    return tz_tfl_has_rank(b, n, 0, 2, 3) ? one_way(b, n, true, false) : NULL;
}

tz_value *tz_tfl_sequence_lstm(tz_builder *b, tz_tfl_node *n) {
    enum { TIME_MAJOR = 3, IS_DIAGONAL = 5 };
    if (!tz_tfl_has_rank(b, n, 0, 3, 3)) return NULL;
    return one_way(b, n, tz_tfl_byte(n, TIME_MAJOR), tz_tfl_byte(n, IS_DIAGONAL));
}

/* A second input feeds both directions through weights of its own, or else the backward one. */
tz_value *tz_tfl_bidirectional_lstm(tz_builder *b, tz_tfl_node *n) {
    enum { STATES = 1 + 2 * OPERANDS, SECOND = STATES + 4, TIME_MAJOR = 4 };
    if (!tz_tfl_has_rank(b, n, 0, 3, 3) || !tz_tfl_has_rank(b, n, SECOND, 3, 3)) return NULL;
    const tz_tfl_tensor *second = n->in[SECOND];
    tz_value *results[2];
    for (int side = 0; side < 2; side++) {
        tz_tfl_tensor **states = n->in + STATES + 2 * side,
                      **extra = n->in + SECOND + 1 + GATES * side;
        lstm l = {{n, {states[0], states[1]}, .backwards = side},
                  .in = n->in + 1 + OPERANDS * side};
        l.cell.time_major = tz_flat_int(n->options, TIME_MAJOR, TAZZA_UINT8, 1);
        if (!read_weights(b, &l, NULL)) return NULL;
        tz_value *drives = drives_of(b, &l, side && second && !extra[FORGET] ? second : n->in[0]);
        if (second && extra[FORGET])
            drives =
                APPLY(b, "Add", drives, APPLY(b, "MatMul", second->value, joined(b, &l, extra, 2)));
        results[side] = tz_tfl_recur(b, &l.cell, drives);
    }
    return tz_tfl_both_ways(b, n, results[0], results[1]);
}
