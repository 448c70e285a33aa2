/* The gradient of attention, a head at a time. The weights are computed again, for some queries at
 * once, so that they never leave the cache. */
#include <math.h>
#include <string.h>

#include "backends/cpu/training/panel.h"

enum { Q, K, V, BIAS, KEEP, DY, DQ, DK, DV, OPERANDS };
enum { CHUNK = 16 * TZ_TILE_ROWS, FLOAT = sizeof(float) };

/* What a thread holds: packed factors, copies of rows, and results. Those of K and V have a column
 * for each key. */
typedef enum room {
    KEYS,
    KEYS_TURNED,
    VALUES_TURNED,
    QUERIES,
    SLOPES,
    WEIGHTS,
    OF_WEIGHTS,
    OF_QUERIES,
    OF_KEYS,
    OF_VALUES,
    ROOMS
} room;

typedef struct attention {
    float scale, fill;
    bool nan_to_zero;
    /* Each operand as [batch, heads, rows, columns]; 0 where it is broadcast. */
    int64_t strides[OPERANDS][4];
    bool adds[OPERANDS]; /* to a result, whose input was broadcast */
    int64_t batch, heads, queries, depth, keys, width;
    int64_t pitch; /* of rows with a column for each key */
    int64_t tasks, cycles;
    int64_t rooms[ROOMS + 1];
} attention;

static void plan_operand(const tz_call *call, int operand, int64_t *dims, int64_t *strides) {
    static const char *const perms[] = {"q_perm", "k_perm", "v_perm", "", "", "y_perm"};
    const tz_data *t = operand < DQ ? call->in[operand] : call->out[operand - DQ];
    for (int axis = 0; axis < 4; axis++) dims[axis] = 1;
    if (!t) return;
    tz_order order = tz_order_of(call->node, perms[operand % DQ], t->rank);
    if (operand == DY) order = tz_order_inverse(order);
    int64_t own[TZ_MAX_RANK];
    tz_byte_strides(t, t->rank, own);
    for (int axis = 0, to = 4 - t->rank; axis < t->rank; axis++, to++) {
        dims[to] = t->dims[order.axes[axis]];
        strides[to] = own[order.axes[axis]] / (int64_t)tazza_dtype_size(t->dtype);
    }
}

static void plan_rooms(tz_step *step, attention *a) {
    const int64_t keys = tz_round_up(a->keys, TZ_SKEW), depth = tz_round_up(a->depth, TZ_SKEW);
    a->pitch = keys | TZ_SKEW;
    const int64_t sizes[ROOMS] = {a->depth * keys,    a->keys * depth,  a->width * keys,
                                  CHUNK * a->depth,   CHUNK * a->width, CHUNK * a->pitch,
                                  CHUNK * a->pitch,   CHUNK * a->depth, a->depth * a->pitch,
                                  a->width * a->pitch};
    for (int i = 0; i < ROOMS; i++) a->rooms[i + 1] = a->rooms[i] + sizes[i] + TZ_SKEW;
    tz_reserve_floats(step, a->rooms[ROOMS], tz_pool_size(step->host->pool));
}

static void plan(tz_step *step, tz_arena *arena) {
    const tz_call *call = &step->call;
    attention *a = TZ_NEW(arena, attention, 1);
    int64_t dims[OPERANDS][4];
    for (int i = 0; i < OPERANDS; i++) plan_operand(call, i, dims[i], a->strides[i]);
    a->scale = (float)tz_attr_float(call->node, "scale");
    a->fill = (float)tz_attr_float(call->node, "fill");
    a->nan_to_zero = tz_attr_int(call->node, "nan_to_zero");
    a->batch = dims[DY][0], a->heads = dims[DY][1], a->queries = dims[DY][2];
    a->width = dims[DY][3], a->depth = dims[Q][3], a->keys = dims[V][2];
    const bool is_empty = !call->in[DY]->count || !a->keys;
    const int64_t sizes[] = {a->queries * a->depth, a->depth * a->keys, a->keys * a->width};
    /* Heads that share an operand belong to one task. */
    a->tasks = is_empty ? 0 : a->batch * a->heads;
    for (int i = Q; i <= V; i++) {
        a->adds[DQ + i] = is_empty || call->in[i]->count != a->batch * a->heads * sizes[i];
        if (dims[i][1] != a->heads) a->tasks = tz_min(a->tasks, a->batch);
        if (dims[i][0] != a->batch) a->tasks = tz_min(a->tasks, 1);
    }
    a->cycles = (int64_t)fmin((double)a->queries * (double)(sizes[K] + sizes[V]) / 8, 1e9);
    plan_rooms(step, a);
    step->sizes = a;
}

typedef struct head {
    const tz_step *step;
    const attention *plan;
    const tz_kernels *kernels;
    float *rooms[ROOMS];
    int64_t index[3]; /* of a query */
} head;

/* From the head's present query on, unless it is K or V. */
static tz_matrix matrix_of(const head *h, int operand, int64_t rows, int64_t columns) {
    const tz_call *call = &h->step->call;
    const tz_data *t = operand < DQ ? call->in[operand] : call->out[operand - DQ];
    const int64_t *strides = h->plan->strides[operand];
    const int axes = operand % DQ == K || operand % DQ == V ? 2 : 3;
    return (tz_matrix){t ? (const float *)t->data + tz_offset(axes, h->index, strides) : NULL, rows,
                       columns, strides[2], strides[3]};
}

static tz_matrix turned(tz_matrix m) {
    return (tz_matrix){m.data, m.columns, m.rows, m.column_step, m.row_step};
}

static void pack(const head *h, tz_matrix m, room to) {
    const int64_t columns = m.columns, panel = h->kernels->panel;
    for (int64_t column = 0; column < columns; column += panel, m.data += panel * m.column_step) {
        m.columns = tz_min(panel, columns - column);
        tz_pack_panel(h->kernels, &m, h->rooms[to] + column * m.rows);
    }
}

static void load(const head *h, tz_matrix m, room to) {
    tz_copy_strided(2, (int64_t[]){m.rows, m.columns}, FLOAT, h->rooms[to], NULL, m.data,
                    (int64_t[]){m.row_step * FLOAT, m.column_step * FLOAT});
}

static void store(const head *h, room source, int64_t pitch, tz_matrix m, bool adds) {
    const float *from = h->rooms[source];
    float *to = (float *)m.data;
    for (int64_t i = 0; to && adds && i < m.rows; i++)
        for (int64_t j = 0; j < m.columns; j++)
            to[i * m.row_step + j * m.column_step] += from[i * pitch + j];
    if (!to || adds) return;
    if (m.row_step == 1)
        h->kernels->transpose(m.rows, m.columns, from, pitch, to, m.column_step);
    else
        tz_copy_strided(2, (int64_t[]){m.rows, m.columns}, FLOAT, to,
                        (int64_t[]){m.row_step * FLOAT, m.column_step * FLOAT}, from,
                        (int64_t[]){pitch * FLOAT, FLOAT});
}

/* Over all panels of B, which is packed unless it has a `b_step`. */
static void multiply(const head *h, room a, room b, room c, tz_panel_product p) {
    const int64_t columns = p.columns, panel = h->kernels->panel, pitch = p.b_step;
    p.a = h->rooms[a];
    for (int64_t column = 0; column < columns; column += panel) {
        p.columns = tz_min(panel, columns - column);
        p.b = h->rooms[b] + (pitch ? column : column * p.depth);
        p.b_step = pitch ? pitch : tz_packed_width(h->kernels, p.columns);
        p.c = h->rooms[c] + column;
        tz_multiply_panel(h->step, &p);
    }
}

/* Turns the query's products into its weights, and the weights' slopes into the products'. */
static void pass_softmax(const head *h, float *weights, float *slopes) {
    const attention *a = h->plan;
    const tz_data *mask = h->step->call.in[KEEP];
    const uint8_t *keep =
        mask ? (const uint8_t *)mask->data + tz_offset(3, h->index, a->strides[KEEP]) : NULL;
    const tz_matrix bias = matrix_of(h, BIAS, 1, a->keys);
    const bool is_plain = !keep && (!bias.data || bias.column_step == 1);
    for (int64_t key = 0; !is_plain && key < a->keys; key++)
        weights[key] =
            (!keep || keep[key * a->strides[KEEP][3]] ? weights[key] * a->scale : a->fill) +
            (bias.data ? bias.data[key * bias.column_step] : 0);
    h->kernels->softmax(a->keys, weights, is_plain ? a->scale : 1, is_plain ? bias.data : NULL,
                        weights);
    if (isnan(weights[0])) {
        memset(slopes, 0, (size_t)a->keys * FLOAT);
        if (a->nan_to_zero) memset(weights, 0, (size_t)a->keys * FLOAT);
        return;
    }
    tz_training_kernels_of(h->step)->softmax_back(a->keys, weights, a->scale, slopes);
    for (int64_t key = 0; keep && key < a->keys; key++)
        slopes[key] = keep[key * a->strides[KEEP][3]] ? slopes[key] : 0;
}

static void pass_queries(head *h, tz_interval queries) {
    const attention *a = h->plan;
    const int64_t rows = queries.end - queries.begin, keys = a->keys, pitch = a->pitch;
    h->index[2] = queries.begin;
    const tz_matrix result = matrix_of(h, DQ, rows, a->depth);
    load(h, matrix_of(h, Q, rows, a->depth), QUERIES);
    load(h, matrix_of(h, DY, rows, a->width), SLOPES);
    multiply(h, QUERIES, KEYS, WEIGHTS,
             (tz_panel_product){rows, keys, a->depth, .a_step = a->depth, .c_step = pitch});
    multiply(h, SLOPES, VALUES_TURNED, OF_WEIGHTS,
             (tz_panel_product){rows, keys, a->width, .a_step = a->width, .c_step = pitch});
    for (int64_t at = 0; at < rows * pitch; at += pitch, h->index[2]++)
        pass_softmax(h, h->rooms[WEIGHTS] + at, h->rooms[OF_WEIGHTS] + at);
    multiply(h, OF_WEIGHTS, KEYS_TURNED, OF_QUERIES,
             (tz_panel_product){rows, a->depth, keys, .a_step = pitch, .c_step = a->depth});
    store(h, OF_QUERIES, a->depth, result, a->adds[DQ]);
    tz_panel_product across = {a->depth,
                               keys,
                               rows,
                               .a_step = 1,
                               .b_step = pitch,
                               .c_step = pitch,
                               .a_pitch = a->depth,
                               .accumulates = queries.begin > 0};
    if (a->depth) multiply(h, QUERIES, OF_WEIGHTS, OF_KEYS, across);
    across.rows = across.a_pitch = a->width;
    multiply(h, SLOPES, WEIGHTS, OF_VALUES, across);
}

static void run_heads(const void *argument, int64_t begin, int64_t end, int thread) {
    const tz_step *step = argument;
    const attention *a = step->sizes;
    const int64_t each = a->batch * a->heads / a->tasks, chunks = tz_ceil_div(a->queries, CHUNK);
    head h = {step, a, .kernels = tz_kernels_of(step)};
    for (int i = 0; i < ROOMS; i++)
        h.rooms[i] = tz_scratch_at(step, thread * a->rooms[ROOMS] + a->rooms[i]);
    for (int64_t n = begin * each; n < end * each; n++) {
        h.index[0] = n / a->heads, h.index[1] = n % a->heads;
        pack(&h, matrix_of(&h, K, a->depth, a->keys), KEYS);
        pack(&h, turned(matrix_of(&h, K, a->depth, a->keys)), KEYS_TURNED);
        pack(&h, turned(matrix_of(&h, V, a->keys, a->width)), VALUES_TURNED);
        for (int64_t i = 0; i < chunks; i++) pass_queries(&h, tz_part_of(a->queries, chunks, i));
        store(&h, OF_KEYS, a->pitch, matrix_of(&h, DK, a->depth, a->keys), a->adds[DK]);
        store(&h, OF_VALUES, a->pitch, turned(matrix_of(&h, DV, a->keys, a->width)), a->adds[DV]);
    }
}

static tazza_status run(const tz_step *step) {
    const attention *a = step->sizes;
    for (int i = 0; i < 3; i++)
        if (step->call.out[i] && a->adds[DQ + i])
            memset(step->call.out[i]->data, 0, tz_bytes(step->call.out[i]));
    if (a->tasks)
        tz_split(step->host, a->tasks, a->cycles * (a->batch * a->heads / a->tasks), run_heads,
                 step);
    return TAZZA_OK;
}

tz_workload tz_prepare_attention_gradient(tz_arena *arena, const tz_host *host,
                                          const tz_node *node) {
    (void)arena, (void)host, (void)node;
    static const tz_kernel kernel = {"attention_gradient", plan, run};
    return (tz_workload){.kernel = &kernel, .strided_inputs = TZ_ALL_INPUTS};
}
