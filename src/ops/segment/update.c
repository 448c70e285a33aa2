/* Optimisers on some rows of a table. A row that is named twice takes two steps, one after the
 * other, which no gather and scatter can spell. */
#include <math.h>

#include "ops/nn/expect.h"
#include "ops/segment/check.h"
#include "ops/shape/common.h"

enum { BLOCK = 8, LOOK_AHEAD = 8, PREFETCHED = 512 };

static tz_dim count_from(tz_infer *cx, const tz_fact *x, int axis) {
    return tz_dim_product(cx->arena, x->dims + axis, x->rank - axis);
}

static tazza_status expect_count(tz_infer *cx, int input, const char *what, tz_dim count) {
    const tz_fact *x = cx->in[input];
    if (x && tz_unify(cx, &count, count_from(cx, x, 0))) return TAZZA_OK;
    return tz_infer_fail(cx, TAZZA_BAD_SHAPE, "%s is %s; expected %s elements, for the table %s",
                         what, x ? tz_show(x).text : "missing", tz_show_dim(count).text,
                         tz_show(cx->in[0]).text);
}

static tz_dim count_picked(tz_infer *cx, int indices) {
    return tz_dim_mul(cx->arena, count_from(cx, cx->in[indices], 0), count_from(cx, cx->in[0], 1));
}

static tazza_status find_rows(const tz_call *call, int input, const int64_t **rows) {
    *rows = tz_widen_i64(call->scratch, call->in[input]);
    for (int64_t i = 0; i < call->in[input]->count; i++)
        TZ_TRY(tz_check_row(call, call->in[0], (*rows)[i]));
    return TAZZA_OK;
}

/* The output at this position, holding the input there. */
static void *take_over(const tz_call *call, int position) {
    const tz_data *from = call->in[position];
    if (!from) return NULL;
    void *to = call->out[position] ? call->out[position]->data
                                   : tz_arena_take(call->scratch, tz_bytes(from), 1);
    return to == from->data ? to : memcpy(to, from->data, tz_bytes(from));
}

static void prefetch(const void *row, size_t size) {
    for (size_t at = 0; at < size && at < PREFETCHED; at += TZ_ALIGNMENT)
        __builtin_prefetch((const char *)row + at, 1);
}

/* ---- UpdateRows ---- */

enum { TABLE, FIRST, SECOND, INDICES, GRADIENT, RATE };

typedef struct settings {
    float rate, epsilon, decay, second_decay, weight_decay, l1;
    bool nesterov;
} settings;

/* One row of each: the table, its two states, and the gradient. */
#define ROW                                                                             \
    settings s, int64_t width, float *restrict w, float *restrict a, float *restrict b, \
        const float *restrict g

/* The blocks have a fixed size so that they become vector code. */
#define FOR_EACH_COLUMN(...)                                          \
    for (int64_t first = 0; first + BLOCK <= width; first += BLOCK) { \
        for (int64_t k = first, j = 0; j < BLOCK; j++, k++) {         \
            __VA_ARGS__                                               \
        }                                                             \
    }                                                                 \
    for (int64_t k = width - width % BLOCK; k < width; k++) {         \
        __VA_ARGS__                                                   \
    }

static float mean_square(int64_t width, const float *g, const float *w, float weight_decay) {
    float sums[BLOCK] = {0}, sum = 0;
    int64_t k = 0;
    for (; k + BLOCK <= width; k += BLOCK)
        for (int j = 0; j < BLOCK; j++) {
            const float decayed = g[k + j] + weight_decay * w[k + j];
            sums[j] += decayed * decayed;
        }
    for (; k < width; k++) sum += (g[k] + weight_decay * w[k]) * (g[k] + weight_decay * w[k]);
    for (int j = 0; j < BLOCK; j++) sum += sums[j];
    return sum / (float)width;
}

/* The step goes to `b`. */
static void momentum(ROW) {
    const float of_velocity = s.nesterov ? s.decay : 1, of_gradient = s.nesterov ? s.rate : 0;
    FOR_EACH_COLUMN({
        a[k] = s.decay * a[k] + s.rate * g[k];
        b[k] = of_velocity * a[k] + of_gradient * g[k];
        w[k] -= b[k];
    })
}

static void adagrad(ROW) {
    (void)b;
    FOR_EACH_COLUMN({
        const float decayed = g[k] + s.weight_decay * w[k];
        a[k] += decayed * decayed;
        w[k] += s.rate * decayed / (sqrtf(a[k]) + s.epsilon);
    })
}

static void row_adagrad(ROW) {
    (void)b;
    *a += mean_square(width, g, w, s.weight_decay);
    const float rate = s.rate / (sqrtf(*a) + s.epsilon);
    FOR_EACH_COLUMN({ w[k] += rate * (g[k] + s.weight_decay * w[k]); })
}

static void adam(ROW) {
    FOR_EACH_COLUMN({
        a[k] = s.decay * a[k] + (1 - s.decay) * g[k];
        b[k] = s.second_decay * b[k] + (1 - s.second_decay) * g[k] * g[k];
        w[k] += s.rate * a[k] / (sqrtf(b[k]) + s.epsilon);
    })
}

static void row_adam(ROW) {
    *b = s.second_decay * *b + (1 - s.second_decay) * mean_square(width, g, w, 0);
    const float rate = s.rate / (sqrtf(*b) + s.epsilon);
    FOR_EACH_COLUMN({
        a[k] = s.decay * a[k] + (1 - s.decay) * g[k];
        w[k] += rate * a[k];
    })
}

static void adadelta(ROW) {
    FOR_EACH_COLUMN({
        a[k] = s.decay * a[k] + (1 - s.decay) * g[k] * g[k];
        const float step = sqrtf(b[k] + s.epsilon) / sqrtf(a[k] + s.epsilon) * g[k];
        b[k] = s.decay * b[k] + (1 - s.decay) * step * step;
        w[k] += s.rate * step;
    })
}

static void ftrl(ROW) {
    (void)b;
    for (int64_t k = 0; k < width; k++, a += 2) {
        const float squares = a[0] + g[k] * g[k], root = sqrtf(squares);
        const float z = a[1] + g[k] - (root - sqrtf(a[0])) / s.rate * w[k];
        a[0] = squares;
        a[1] = z;
        w[k] = fabsf(z) <= s.l1
                   ? 0
                   : (copysignf(s.l1, z) - z) / ((s.epsilon + root) / s.rate + s.weight_decay);
    }
}

/* The size of a state: so many numbers for each element of the table, or one for each row. */
enum { PER_ROW = -1 };

typedef struct rule {
    const char *name;
    void (*update)(ROW);
    int sizes[2];
} rule;

static const rule *rule_of(const tz_node *node) {
    static const rule rules[] = {
        {"momentum", momentum, {1, 0}},
        {"adagrad", adagrad, {1, 0}},
        {"row_adagrad", row_adagrad, {PER_ROW, 0}},
        {"adam", adam, {1, 1}},
        {"row_adam", row_adam, {1, PER_ROW}},
        {"adadelta", adadelta, {1, 1}},
        {"ftrl", ftrl, {2, 0}},
    };
    const rule *found = rules;
    while (!tz_attr_is(node, "rule", found->name)) found++;
    return found;
}

static tazza_status update_infer(tz_infer *cx) {
    const rule *r = rule_of(cx->node);
    const tz_fact *table = cx->in[TABLE];
    const bool sparse = cx->in[INDICES];
    TZ_TRY(tz_infer_rank(cx, TABLE, sparse || r->sizes[0] < 0 || r->sizes[1] < 0, TZ_MAX_RANK));
    TZ_TRY(tz_infer_single(cx, RATE));
    const tz_dim all = count_from(cx, table, 0);
    TZ_TRY(expect_count(cx, GRADIENT, "the gradient", sparse ? count_picked(cx, INDICES) : all));
    for (int i = 0; i < 2 && r->sizes[i]; i++) {
        const tz_dim count = r->sizes[i] == PER_ROW
                                 ? table->dims[0]
                                 : tz_dim_mul(cx->arena, all, tz_dim_of(r->sizes[i]));
        TZ_TRY(expect_count(cx, FIRST + i, i ? "the second state" : "the first state", count));
    }
    if (cx->in[SECOND] && !r->sizes[1])
        return tz_infer_fail(cx, TAZZA_BAD_MODEL, "%s has no second state", r->name);
    if (tz_output(cx->node, SECOND) && !r->sizes[1] && r->update != momentum)
        return tz_infer_fail(cx, TAZZA_BAD_MODEL, "%s has no third output", r->name);
    TZ_TRY(tz_infer_like(cx, TABLE, table));
    TZ_TRY(tz_infer_like(cx, FIRST, cx->in[FIRST]));
    return tz_infer_like(cx, SECOND, cx->in[r->sizes[1] ? SECOND : GRADIENT]);
}

static settings settings_of(const tz_call *call) {
    const tz_node *node = call->node;
    return (settings){.rate = (float)tz_get_f64(call->in[RATE], 0),
                      .epsilon = (float)tz_attr_float(node, "epsilon"),
                      .decay = (float)tz_attr_float(node, "decay"),
                      .second_decay = (float)tz_attr_float(node, "second_decay"),
                      .weight_decay = (float)tz_attr_float(node, "weight_decay"),
                      .l1 = (float)tz_attr_float(node, "l1"),
                      .nesterov = tz_attr_int(node, "nesterov")};
}

static tazza_status update_reference(const tz_call *call) {
    const rule *r = rule_of(call->node);
    const settings s = settings_of(call);
    const tz_data *table = call->in[TABLE];
    const bool whole = !call->in[INDICES] && r->sizes[0] >= 0 && r->sizes[1] >= 0;
    const int64_t width = tz_dims_product(table->dims, !whole, table->rank);
    const int64_t count = width ? call->in[GRADIENT]->count / width : 0, *rows = NULL;
    if (call->in[INDICES]) TZ_TRY(find_rows(call, INDICES, &rows));
    float *unwanted = r->update == momentum ? TZ_NEW(call->scratch, float, width) : NULL;
    float *steps = call->out[SECOND] ? call->out[SECOND]->data : NULL, *state[3];
    int64_t pitch[3] = {width};
    for (int i = TABLE; i <= SECOND; i++) {
        state[i] = take_over(call, i);
        if (i) pitch[i] = r->sizes[i - 1] == PER_ROW ? 1 : r->sizes[i - 1] * width;
    }
    for (int64_t n = 0; n < count; n++) {
        const int64_t row = rows ? rows[n] : n;
        for (int i = TABLE; rows && n + LOOK_AHEAD < count && i <= SECOND && pitch[i]; i++)
            prefetch(state[i] + rows[n + LOOK_AHEAD] * pitch[i], (size_t)pitch[i] * sizeof(float));
        float *last = pitch[SECOND] ? state[SECOND] + row * pitch[SECOND]
                      : steps       ? steps + n * width
                                    : unwanted;
        r->update(s, width, state[TABLE] + row * width, state[FIRST] + row * pitch[FIRST], last,
                  (const float *)call->in[GRADIENT]->data + n * width);
    }
    return TAZZA_OK;
}

const tz_op tz_op_update_rows = {
    .name = "tazza.UpdateRows",
    .schema = "(W: T, first: T, second?: T, indices?: index, gradient: T, rate: T) -> (new_W: T, "
              "new_first?: T, new_second?: T); T: float32",
    .attributes = "rule: string (momentum|adagrad|row_adagrad|adam|row_adam|adadelta|ftrl), "
                  "epsilon: float = 1e-5, decay: float = 0, second_decay: float = 0, "
                  "weight_decay: float = 0, l1: float = 0, nesterov: int = 0 (0|1)",
    .doc = "One step of an optimiser on the row of each index in turn, or on all of W. The rules "
           "and their states are those of Caffe2's SparseMomentumSGDUpdate, whose third output "
           "is its steps, SparseAdagrad, RowWiseSparseAdagrad, SparseAdam and RowWiseSparseAdam, "
           "whose "
           "correction is part of the rate, Adadelta, and Ftrl, with alpha as the rate, beta as "
           "epsilon and lambda2 as weight_decay.",
    .infer = update_infer,
    .reference = update_reference,
};

/* ---- BlendRows ---- */

enum { KEPT = 1, PLACES, ROWS, WEIGHT };

static tazza_status blend_infer(tz_infer *cx) {
    TZ_TRY(tz_infer_rank(cx, TABLE, 1, TZ_MAX_RANK));
    TZ_TRY(tz_infer_single(cx, KEPT));
    TZ_TRY(tz_infer_single(cx, WEIGHT));
    TZ_TRY(expect_count(cx, ROWS, "what is added", count_picked(cx, PLACES)));
    return tz_infer_same(cx);
}

static void add_row(int64_t width, float *restrict w, const float *restrict added, float weight) {
    FOR_EACH_COLUMN({ w[k] += weight * added[k]; })
}

static tazza_status blend_reference(const tz_call *call) {
    const tz_data *added = call->in[ROWS];
    tz_data *y = call->out[0];
    const int64_t width = tz_dims_product(y->dims, 1, y->rank), *rows = NULL;
    const int64_t count = call->in[PLACES]->count;
    const double kept = tz_get_f64(call->in[KEPT], 0), weight = tz_get_f64(call->in[WEIGHT], 0);
    TZ_TRY(find_rows(call, PLACES, &rows));
    float *table = take_over(call, TABLE);
    for (int64_t n = 0; kept != 1 && n < count; n++)
        for (int64_t at = rows[n] * width; at < (rows[n] + 1) * width; at++)
            tz_set_f64(y, at, kept * tz_get_f64(y, at));
    for (int64_t n = 0; y->dtype == TAZZA_FLOAT32 && n < count; n++) {
        if (n + LOOK_AHEAD < count)
            prefetch(table + rows[n + LOOK_AHEAD] * width, (size_t)width * sizeof(float));
        add_row(width, table + rows[n] * width, (const float *)added->data + n * width,
                (float)weight);
    }
    for (int64_t i = 0; y->dtype == TAZZA_FLOAT64 && i < added->count; i++)
        ((double *)y->data)[rows[i / width] * width + i % width] += weight * tz_get_f64(added, i);
    return TAZZA_OK;
}

static void blend_expand(tz_builder *b, const tz_node *node) {
    tz_value *const *in = node->inputs, *scalar = tz_emit_ints(b, NULL, 0);
    tz_value *places = tz_emit(b, TZ_IN(in[PLACES], TZ_INTS(b, -1, 1)), "Reshape");
    places = tz_emit(b, TZ_IN(places), "Cast to=%d", TAZZA_INT64);
    tz_value *shape = tz_emit(b,
                              TZ_IN(tz_emit(b, TZ_IN(places), "Shape end=1"),
                                    tz_emit(b, TZ_IN(in[TABLE]), "Shape start=1")),
                              "Concat axis=0");
    tz_value *kept =
        tz_emit(b, TZ_IN(tz_emit(b, TZ_IN(in[KEPT], scalar), "Reshape"), shape), "Expand");
    tz_value *added = tz_emit(b,
                              TZ_IN(tz_emit(b, TZ_IN(in[ROWS], shape), "Reshape allowzero=1"),
                                    tz_emit(b, TZ_IN(in[WEIGHT], scalar), "Reshape")),
                              "Mul");
    tz_value *y = tz_emit(b, TZ_IN(in[TABLE], places, kept), "ScatterND reduction=mul");
    tz_replace(node->outputs[0], tz_emit(b, TZ_IN(y, places, added), "ScatterND reduction=add"));
}

const tz_op tz_op_blend_rows = {
    .name = "tazza.BlendRows",
    .schema = "(W: T, kept: T, indices: index, rows: T, weight: T) -> (Y: T); T: float32|float64",
    .doc = "Multiplies the row of W that each index names by kept; then adds to each the row of "
           "`rows` at the position of its index, times weight.",
    .infer = blend_infer,
    .reference = blend_reference,
    .expand = blend_expand,
};
