/* Pad, and Resize to the nearest element: each index of the result, on each axis, stands for one of
 * the input or for a constant. A plan holds those as tables, with the last one joined into runs. */
#include <string.h>

#include "backends/cpu/workloads.h"
#include "ops/image/resample.h"
#include "ops/shape/pad.h"

/* In bytes. A negative `from` is the constant. */
typedef struct span {
    int64_t from, to, size;
} span;

typedef struct remap {
    int rank; /* of the axes that are walked */
    const int64_t *sources[TZ_MAX_RANK];
    int64_t strides[TZ_MAX_RANK];
    TZ_LIST(span) spans;
    int64_t row; /* its bytes */
} remap;

static bool is_unchanged(const int64_t *sources, int64_t from, int64_t to) {
    for (int64_t i = 0; i < to; i++)
        if (sources[i] != i) return false;
    return from == to;
}

static void plan(tz_step *step, tz_arena *arena) {
    const tz_data *x = step->call.in[0], *y = step->call.out[0];
    remap *r = TZ_NEW(arena, remap, 1);
    for (int axis = 0; axis < x->rank; axis++) {
        r->sources[axis] =
            (step->call.node->op == &tz_op_pad ? tz_pad_sources
                                               : tz_nearest_sources)(arena, &step->call, axis);
        if (!is_unchanged(r->sources[axis], x->dims[axis], y->dims[axis])) r->rank = axis;
    }
    const int64_t size = (int64_t)tazza_dtype_size(x->dtype),
                  block = tz_dims_product(y->dims, r->rank + 1, y->rank) * size;
    tz_dense_strides(x->rank, x->dims, size, r->strides);
    for (int64_t i = 0; i < y->dims[r->rank]; i++) {
        const int64_t source = r->sources[r->rank][i], from = source < 0 ? -1 : source * block;
        span *last = r->spans.count ? &r->spans.items[r->spans.count - 1] : NULL;
        if (last &&
            (from < 0 ? last->from < 0 : last->from >= 0 && from == last->from + last->size))
            last->size += block;
        else
            TZ_PUSH(arena, r->spans, (span){from, i * block, block});
    }
    r->row = y->dims[r->rank] * block;
    step->sizes = r;
}

/* Short runs are the usual ones, and a call to memcpy costs more than they do. */
static inline void copy(char *to, const char *from, int64_t size) {
    enum { PIECE = 32 };
    if (size == sizeof(float)) {
        memcpy(to, from, sizeof(float));
    } else if (size >= PIECE && size <= 8L * PIECE) {
        for (int64_t i = 0; i < size - PIECE; i += PIECE) memcpy(to + i, from + i, PIECE);
        memcpy(to + size - PIECE, from + size - PIECE, PIECE);
    } else {
        memcpy(to, from, (size_t)size);
    }
}

static void remap_rows(const void *argument, int64_t begin, int64_t end, int thread) {
    (void)thread;
    const tz_step *step = argument;
    const remap *r = step->sizes;
    const tz_data *y = step->call.out[0],
                  *given = step->call.node->op == &tz_op_pad ? step->call.in[2] : NULL;
    const size_t size = tazza_dtype_size(y->dtype);
    char constants[256] = {0};
    if (given && given->count)
        tz_fill(constants, given->data, size, (int64_t)(sizeof constants / size));
    int64_t index[TZ_MAX_RANK];
    tz_unravel(r->rank, y->dims, begin, index);
    char *to = (char *)y->data + begin * r->row;
    for (int64_t row = begin; row < end;
         row++, to += r->row, tz_next_index(r->rank, y->dims, index)) {
        int64_t from = 0;
        for (int axis = 0; axis < r->rank && from >= 0; axis++)
            from = r->sources[axis][index[axis]] < 0
                       ? -1
                       : from + r->sources[axis][index[axis]] * r->strides[axis];
        for (const span *s = r->spans.items; s < r->spans.items + r->spans.count; s++) {
            if (from >= 0 && s->from >= 0)
                copy(to + s->to, (const char *)step->call.in[0]->data + from + s->from, s->size);
            else
                for (int64_t i = 0; i < s->size; i += sizeof constants)
                    copy(to + s->to + i, constants, tz_min(s->size - i, sizeof constants));
        }
    }
}

static tazza_status run(const tz_step *step) {
    const remap *r = step->sizes;
    tz_split(step->host, tz_dims_product(step->call.out[0]->dims, 0, r->rank),
             r->row / 16 + 10 * (int64_t)r->spans.count, remap_rows, step);
    return TAZZA_OK;
}

tz_workload tz_prepare_remap(tz_arena *arena, const tz_host *host, const tz_node *node) {
    (void)arena, (void)host, (void)node;
    static const tz_kernel kernel = {"remap", plan, run};
    return (tz_workload){.kernel = &kernel};
}
