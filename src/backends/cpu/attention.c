/* Attention, a head at a time. Only a few rows of scores exist at once, and they stay in cache. */
#include <math.h>
#include <string.h>

#include "backends/cpu/pack.h"

enum { Q, K, V, BIAS, KEEP, Y, OPERANDS };
enum { CHUNK = 4 * TZ_TILE_ROWS }; /* queries whose scores are held at once */

typedef struct attention {
    float scale, fill;
    bool nan_to_zero;
    /* Each operand as [batch, heads, rows, columns]; 0 where it is broadcast. */
    int64_t strides[OPERANDS][4];
    int64_t batch, heads, queries, depth, keys, width;
    int64_t cycles; /* of a task */
    int64_t parts;  /* tasks for each head */
    int64_t scratch, thread_scratch;
} attention;

static void view(const tz_node *node, const char *perm_name, const tz_data *t, bool inverse,
                 int64_t *dims, int64_t *strides) {
    int64_t count = 0, own[TZ_MAX_RANK];
    const int64_t *perm = perm_name ? tz_attr_ints(node, perm_name, &count) : NULL;
    for (int axis = 0; axis < 4; axis++) dims[axis] = 1;
    if (t) tz_byte_strides(t, t->rank, own);
    for (int axis = 0; t && axis < t->rank; axis++) {
        const int64_t other = count ? perm[axis] : axis,
                      to = 4 - t->rank + (inverse ? other : axis), from = inverse ? axis : other;
        dims[to] = t->dims[from];
        strides[to] = own[from] / (int64_t)tazza_dtype_size(t->dtype);
    }
}

static void plan(tz_step *step, tz_arena *arena) {
    static const char *const perms[OPERANDS] = {"q_perm", "k_perm", "v_perm", [Y] = "y_perm"};
    const tz_call *call = &step->call;
    const tz_kernels *kernels = tz_kernels_of(step);
    attention *a = TZ_NEW(arena, attention, 1);
    int64_t dims[OPERANDS][4];
    for (int i = 0; i < OPERANDS; i++)
        view(call->node, perms[i], i == Y ? call->out[0] : call->in[i], i == Y, dims[i],
             a->strides[i]);
    a->scale = (float)tz_attr_float(call->node, "scale");
    a->fill = (float)tz_attr_float(call->node, "fill");
    a->nan_to_zero = tz_attr_int(call->node, "nan_to_zero") != 0;
    a->batch = dims[Y][0], a->heads = dims[Y][1], a->queries = dims[Y][2], a->width = dims[Y][3];
    a->depth = dims[Q][3], a->keys = dims[V][2];
    const int64_t heads = a->batch * a->heads, padded_keys = tz_round_up(a->keys, 16);
    const double cycles = (double)heads * (double)(a->queries + 8) * (double)a->keys *
                          (double)(a->depth + a->width) / kernels->lanes;
    const int64_t threads = tz_pool_size(step->host->pool),
                  tasks = tz_min(tz_task_count(step->host, cycles), 2 * threads);
    a->parts = tz_min(tz_ceil_div(tasks, heads), tz_ceil_div(a->queries, CHUNK));
    a->cycles = (int64_t)fmin(cycles / (double)(heads * a->parts), 1e9);
    a->thread_scratch = padded_keys * (a->depth + tz_round_up(a->width, 16) + CHUNK) + 16;
    a->scratch = tz_reserve_floats(step, a->thread_scratch, threads);
    step->sizes = a;
}

/* The right side of a product: packed, or in place if it is to be read only once. */
typedef struct factor {
    tz_matrix matrix;
    const float *packed;
    bool by_dots;
} factor;

static factor make_factor(const tz_kernels *kernels, tz_matrix m, int64_t queries, float *room) {
    if (queries <= TZ_TILE_ROWS / 2 && m.row_step == 1 && m.rows >= kernels->lanes)
        return (factor){m, NULL, .by_dots = true};
    if (queries <= TZ_TILE_ROWS && m.column_step == 1 && m.columns % kernels->lanes == 0)
        return (factor){.matrix = m};
    for (int64_t column = 0; column < m.columns; column += kernels->panel) {
        const tz_matrix panel = {m.data + column * m.column_step, m.rows,
                                 tz_min(kernels->panel, m.columns - column), m.row_step,
                                 m.column_step};
        tz_pack_panel(kernels, &panel, room + column * m.rows);
    }
    return (factor){m, .packed = room};
}

static void multiply(const tz_kernels *kernels, int64_t rows, const float *a, int64_t a_step,
                     const factor *b, float *c, int64_t c_step) {
    static const int64_t one_tap[] = {0};
    const tz_matrix *m = &b->matrix;
    tz_tile tile = {.taps = one_tap,
                    .tap_count = 1,
                    .depth = m->rows,
                    .c_step = c_step,
                    .ahead = (const char *)a};
    for (int64_t column = 0; column < m->columns; column += kernels->panel) {
        tile.columns = (int)tz_min(kernels->panel, m->columns - column);
        tile.b = b->packed ? b->packed + column * m->rows : m->data + column * m->column_step;
        tile.b_step = b->packed    ? tz_packed_width(kernels, tile.columns)
                      : b->by_dots ? m->column_step
                                   : m->row_step;
        const int64_t whole = b->by_dots ? 0 : rows / TZ_TILE_ROWS;
        tile.a[0] = a;
        tile.c = c + column;
        if (whole) kernels->tile_run(&tile, whole, a_step);
        for (int64_t row = whole * TZ_TILE_ROWS; row < rows; row += TZ_TILE_ROWS) {
            tile.rows = (int)tz_min(TZ_TILE_ROWS, rows - row);
            for (int i = 0; i < tile.rows; i++) tile.a[i] = a + (row + i) * a_step;
            tile.c = c + row * c_step + column;
            (b->by_dots ? kernels->dots : kernels->tile)(&tile);
        }
    }
}

/* Turns the products of queries, from `index` on, into their weights but for a factor each. */
static void weigh(const tz_step *step, int64_t *index, int64_t rows, float *scores, int64_t pitch,
                  float *factors) {
    const attention *a = step->sizes;
    const tz_data *const *in = step->call.in;
    const bool by_elements = in[KEEP] || (in[BIAS] && a->strides[BIAS][3] != 1);
    const float *biases[CHUNK];
    for (int64_t row = 0; row < rows; row++, index[2]++) {
        const float *bias =
            in[BIAS] ? (const float *)in[BIAS]->data + tz_offset(3, index, a->strides[BIAS]) : NULL;
        biases[row] = by_elements ? NULL : bias;
        if (!by_elements) continue;
        const uint8_t *keep =
            in[KEEP] ? (const uint8_t *)in[KEEP]->data + tz_offset(3, index, a->strides[KEEP])
                     : NULL;
        float *line = scores + row * pitch;
        for (int64_t key = 0; key < a->keys; key++) {
            const float score =
                !keep || keep[key * a->strides[KEEP][3]] ? line[key] * a->scale : a->fill;
            line[key] = bias ? score + bias[key * a->strides[BIAS][3]] : score;
        }
    }
    tz_kernels_of(step)->exponentiate(rows, a->keys, scores, pitch, by_elements ? 1 : a->scale,
                                      biases, factors);
    for (int64_t row = 0; row < rows; row++) {
        if (a->keys && !(a->nan_to_zero && isnan(factors[row]))) continue;
        memset(scores + row * pitch, 0, (size_t)a->keys * sizeof *scores);
        factors[row] = 1;
    }
}

static void attend(const void *argument, int64_t begin, int64_t end, int thread) {
    const tz_step *step = argument;
    const attention *a = step->sizes;
    const tz_kernels *kernels = tz_kernels_of(step);
    const int64_t padded_keys = tz_round_up(a->keys, 16), chunks = tz_ceil_div(a->queries, CHUNK);
    float *scores = (float *)step->scratch + a->scratch + thread * a->thread_scratch;
    float *k_room = scores + CHUNK * padded_keys, *v_room = k_room + a->depth * padded_keys;
    for (int64_t task = begin; task < end; task++) {
        const int64_t head = task / a->parts, part = task % a->parts;
        int64_t index[3] = {head / a->heads, head % a->heads, 0};
        const float *at[V + 1];
        for (int i = Q; i <= V; i++)
            at[i] = (const float *)step->call.in[i]->data + tz_offset(2, index, a->strides[i]);
        float *y = (float *)step->call.out[0]->data + tz_offset(2, index, a->strides[Y]);
        const factor k = make_factor(
            kernels, (tz_matrix){at[K], a->depth, a->keys, a->strides[K][2], a->strides[K][3]},
            a->queries, k_room);
        const factor v = make_factor(
            kernels, (tz_matrix){at[V], a->keys, a->width, a->strides[V][2], a->strides[V][3]},
            a->queries, v_room);
        for (int64_t chunk = chunks * part / a->parts; chunk < chunks * (part + 1) / a->parts;
             chunk++) {
            const int64_t first = chunk * CHUNK, rows = tz_min(CHUNK, a->queries - first);
            multiply(kernels, rows, at[Q] + first * a->strides[Q][2], a->strides[Q][2], &k, scores,
                     padded_keys);
            float factors[CHUNK], *results = y + first * a->strides[Y][2];
            index[2] = first;
            weigh(step, index, rows, scores, padded_keys, factors);
            multiply(kernels, rows, scores, padded_keys, &v, results, a->strides[Y][2]);
            kernels->scale_rows(rows, a->width, results, a->strides[Y][2], factors);
        }
    }
}

static tazza_status run(const tz_step *step) {
    const attention *a = step->sizes;
    tz_split(step->host, a->batch * a->heads * a->parts, a->cycles, attend, step);
    return TAZZA_OK;
}

tz_workload tz_prepare_attention(tz_arena *arena, const tz_host *host, const tz_node *node) {
    (void)arena, (void)host, (void)node;
    static const tz_kernel kernel = {"attention", plan, run};
    return (tz_workload){
        .kernel = &kernel, .strided_inputs = ~TZ_INPUT(Q), .row_inputs = TZ_INPUT(Q)};
}
