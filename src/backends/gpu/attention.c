/* tazza.Attend as two products around a softmax, for as many queries at a time as memory allows. */
#include <math.h>

#include "backends/gpu/expression.h"
#include "backends/gpu/lines.h"
#include "backends/gpu/operators.h"
#include "backends/gpu/product.h"

enum { Q, K, V, BIAS, KEEP };
enum { MOST_SCORE_BYTES = 256 << 20 };

/* A tensor as [batch, heads, rows, columns], with a stride of 0 along each axis of size 1. */
typedef struct view {
    const tz_gpu_tensor *tensor;
    int64_t dims[4], strides[4];
} view;

static view view_of(const tz_gpu_node *node, const tz_gpu_tensor *tensor, const char *perm_name) {
    const tazza_backend_attribute *perm = tazza_backend_find(node, perm_name);
    const bool inverse = tensor == node->outputs[0];
    view v = {tensor, .dims = {1, 1, 1, 1}};
    int64_t strides[4];
    tz_gpu_broadcast_strides(tensor, tensor->rank, strides);
    for (int axis = 0; axis < tensor->rank; axis++) {
        const int other = perm && perm->count ? (int)perm->ints[axis] : axis;
        const int to = 4 - tensor->rank + (inverse ? other : axis), from = inverse ? axis : other;
        v.dims[to] = tensor->dims[from];
        v.strides[to] = strides[from];
    }
    return v;
}

/* Of the queries from `first` on, for each of the result's heads. */
static tz_gpu_matrices matrices_of(const view *v, const view *y, int64_t first) {
    tz_gpu_matrices x = {v->tensor, .row_stride = v->strides[2], .column_stride = v->strides[3]};
    x.starts.base = first * v->strides[2];
    for (int axis = 0; axis < 2; axis++)
        tz_gpu_add_axis(&x.starts, y->dims[axis], v->strides[axis]);
    return x;
}

typedef struct attention {
    const tz_gpu_node *node;
    view y;
    tz_gpu_matrices scores;
    int64_t first, queries, keys;
} attention;

/* Defines `name(line, j)`. */
static void define_mask(tz_gpu_writer *w, const attention *a, const char *name, int input) {
    const view v = view_of(a->node, a->node->inputs[input], "");
    tz_gpu_matrices mask = matrices_of(&v, &a->y, a->first);
    tz_gpu_add_axis(&mask.starts, a->queries, mask.row_stride);
    tz_gpu_define_load(w, TZ_GPU_TEXT(w, "%s_AT", name), v.tensor);
    const char *start = tz_gpu_offset(w, &mask.starts, "line", 2);
    TZ_GPU_DEFINE(w, "%s(line, j) %s_AT(%s + (j) * %s)", name, name, start,
                  tz_gpu_word(w, mask.column_stride));
}

/* Turns the scores into weights in place. Each step rounds as the separate operators would, since
 * models rely on a mask to swallow a score whole. */
static void weigh(tz_gpu_planner *p, const attention *a) {
    const tz_gpu_node *node = a->node;
    const tz_gpu_tensor *scores = a->scores.tensor;
    const char *round = tz_gpu_type_of(node->inputs[Q]->dtype)->round;
    tz_gpu_writer *w = tz_gpu_write(p);
    tz_gpu_set_real(w, scores->dtype);
    tz_gpu_define_load(w, "SCORE", scores);
    tz_gpu_define_store(w, scores, scores);
    const char *score = TZ_GPU_TEXT(w, "SCORE(AT(line, j)) * %s",
                                    tz_gpu_number(w, scores->dtype, tz_gpu_float(node, "scale")));
    if (tz_gpu_input(node, KEEP)) {
        define_mask(w, a, "KEEP", KEEP);
        score = TZ_GPU_TEXT(w, "KEEP(line, j) ? %s : %s", score,
                            tz_gpu_number(w, scores->dtype, tz_gpu_float(node, "fill")));
    }
    if (tz_gpu_input(node, BIAS)) define_mask(w, a, "BIAS", BIAS);
    TZ_GPU_DEFINE(w, "AT(line, j) ((line) * extent + (j))");
    TZ_GPU_DEFINE(w, "READ(to, line, j) { to = %s(%s); %s }", round, score,
                  tz_gpu_input(node, BIAS) ? TZ_GPU_TEXT(w, "to = %s(to + BIAS(line, j));", round)
                                           : "");
    TZ_GPU_DEFINE(w, "COMBINE MOST\n#define IDENTITY %s",
                  tz_gpu_number(w, scores->dtype, -INFINITY));
    tz_gpu_size(w, "nan_to_zero", tz_gpu_int(node, "nan_to_zero") != 0);
    TZ_GPU_DEFINE(w, "WEIGHT(x, sum) (nan_to_zero && sum != sum ? (real)0 : exp(x) / (sum))");
    tz_gpu_launch_teams(w, tz_gpu_source_peak, a->y.dims[0] * a->y.dims[1] * a->queries, a->keys,
                        true);
}

void tz_gpu_plan_attention(tz_gpu_planner *p, const tz_gpu_node *node) {
    const view q = view_of(node, node->inputs[Q], "q_perm");
    const view k = view_of(node, node->inputs[K], "k_perm");
    const view v = view_of(node, node->inputs[V], "v_perm");
    attention a = {node, view_of(node, node->outputs[0], "y_perm"), .keys = v.dims[2]};
    const tazza_dtype dtype = tz_gpu_summed(q.tensor->dtype);
    const int64_t heads = a.y.dims[0] * a.y.dims[1], all = a.y.dims[2];
    const int64_t room = tz_min(MOST_SCORE_BYTES, (int64_t)p->limits->buffer_size);
    const int64_t query_size = heads * tz_max(a.keys, 1) * (int64_t)tazza_dtype_size(dtype);
    const int64_t most = tz_min(tz_max(room / query_size, 1), all);
    const tz_gpu_tensor *scores =
        tz_gpu_house(p, tz_gpu_new_tensor(p, dtype, 3, (int64_t[]){heads, most, a.keys}));
    for (; a.first < all; a.first += most) {
        a.queries = tz_min(most, all - a.first);
        a.scores = (tz_gpu_matrices){scores, .row_stride = a.keys, .column_stride = 1};
        tz_gpu_add_axis(&a.scores.starts, heads, a.queries * a.keys);
        tz_gpu_multiply(p, &(tz_gpu_multiplication){matrices_of(&q, &a.y, a.first),
                                                    matrices_of(&k, &a.y, 0), a.scores, a.queries,
                                                    a.keys, q.dims[3]});
        weigh(p, &a);
        tz_gpu_multiply(p, &(tz_gpu_multiplication){a.scores, matrices_of(&v, &a.y, 0),
                                                    matrices_of(&a.y, &a.y, a.first), a.queries,
                                                    a.y.dims[3], a.keys});
    }
}
