/* Transpose and Concat, for elements of any type. */
#include <string.h>

#include "backends/cpu/workloads.h"

enum { STRIP = 256 }; /* elements of a long axis that are moved at a time */

/* Two axes make a plane, and the others are walked. Strides are in bytes. */
typedef struct transposition {
    int rank;
    int64_t dims[TZ_MAX_RANK + 1], strides[2][TZ_MAX_RANK + 1]; /* to and from; the plane is last */
    int64_t counts[TZ_MAX_RANK + 1];                            /* of strips along each axis */
    bool turns; /* the plane's rows are contiguous in the source, and 4 bytes wide */
} transposition;

static void plan_transpose(tz_step *step, tz_arena *arena) {
    const tz_data *x = step->call.in[0], *y = step->call.out[0];
    const int64_t size = (int64_t)tazza_dtype_size(x->dtype);
    int64_t count = 0, dims[TZ_MAX_RANK], source[TZ_MAX_RANK], strides[2][TZ_MAX_RANK];
    const int64_t *perm = tz_attr_ints(step->call.node, "perm", &count);
    tz_dense_strides(x->rank, x->dims, size, source);
    tz_dense_strides(y->rank, y->dims, size, strides[0]);
    for (int axis = 0; axis < x->rank; axis++) {
        dims[axis] = y->dims[axis];
        strides[1][axis] = source[count ? (perm[axis] + x->rank) % x->rank : x->rank - 1 - axis];
    }
    const int last = tz_merge_axes(x->rank, dims, 2, strides) - 1;
    int across = last - 1;
    for (int axis = 0; axis < last; axis++)
        if (strides[1][axis] == size) across = axis;
    transposition *t = TZ_NEW(arena, transposition, 1);
    t->turns = size == sizeof(float) && across >= 0 && strides[1][across] == size;
    for (int position = 0; position <= last + 1; position++) {
        if (position == across) continue;
        const int axis = position < last ? position : position == last ? across : last;
        t->dims[t->rank] = axis < 0 ? 1 : dims[axis];
        t->counts[t->rank] =
            position < last
                ? dims[axis]
                : tz_ceil_div(t->dims[t->rank], t->turns || position == last ? STRIP : STRIP * 16);
        for (int side = 0; side < 2 && axis >= 0; side++)
            t->strides[side][t->rank] = strides[side][axis];
        t->rank++;
    }
    step->sizes = t;
}

static void transpose_strips(const void *argument, int64_t begin, int64_t end, int thread) {
    (void)thread;
    const tz_step *step = argument;
    const transposition *t = step->sizes;
    const size_t size = tazza_dtype_size(step->call.in[0]->dtype);
    const int plane = t->rank - 2;
    const int64_t *to_steps = t->strides[0] + plane, *from_steps = t->strides[1] + plane,
                  width = t->turns ? STRIP : STRIP * 16;
    int64_t index[TZ_MAX_RANK + 1] = {0};
    tz_unravel(t->rank, t->counts, begin, index);
    for (int64_t item = begin; item < end; item++, tz_next_index(t->rank, t->counts, index)) {
        const int64_t row = index[plane] * STRIP, column = index[plane + 1] * width;
        const int64_t rows = tz_min(STRIP, t->dims[plane] - row),
                      columns = tz_min(width, t->dims[plane + 1] - column);
        char *to = (char *)step->call.out[0]->data + tz_offset(plane, index, t->strides[0]) +
                   row * to_steps[0] + column * to_steps[1];
        const char *from = (const char *)step->call.in[0]->data +
                           tz_offset(plane, index, t->strides[1]) + row * from_steps[0] +
                           column * from_steps[1];
        if (t->turns)
            tz_kernels_of(step)->transpose(columns, rows, (const float *)from, from_steps[1] / 4,
                                           (float *)to, to_steps[0] / 4);
        else
            for (int64_t i = 0; i < rows; i++)
                tz_copy_row(columns, size, to + i * to_steps[0], to_steps[1],
                            from + i * from_steps[0], from_steps[1]);
    }
}

static tazza_status run_transpose(const tz_step *step) {
    const transposition *t = step->sizes;
    const int64_t items = tz_dims_product(t->counts, 0, t->rank);
    tz_split(step->host, items, step->call.in[0]->count / items / 2 + 20, transpose_strips, step);
    return TAZZA_OK;
}

tz_workload tz_prepare_transpose(tz_arena *arena, const tz_host *host, const tz_node *node) {
    (void)arena, (void)host, (void)node;
    static const tz_kernel kernel = {"transpose", plan_transpose, run_transpose};
    return (tz_workload){.kernel = &kernel};
}

/* The bytes that each input adds to a row of the output, then those of the whole row. */
static void plan_concat(tz_step *step, tz_arena *arena) {
    const tz_call *call = &step->call;
    const tz_data *y = call->out[0];
    const int64_t rows =
        tz_dims_product(y->dims, 0, (int)((tz_attr_int(call->node, "axis") + y->rank) % y->rank));
    int64_t *widths = TZ_NEW(arena, int64_t, call->in_count + 1);
    for (int i = 0; i <= call->in_count; i++)
        widths[i] = (int64_t)tz_bytes(i < call->in_count ? call->in[i] : y) / rows;
    step->sizes = widths;
}

/* An item is a cache line of the output, so that one long row is shared between threads too. */
static void concat_lines(const void *argument, int64_t begin, int64_t end, int thread) {
    (void)thread;
    const tz_step *step = argument;
    const tz_call *call = &step->call;
    const int64_t *widths = step->sizes, width = widths[call->in_count];
    const int64_t first = begin * TZ_ALIGNMENT,
                  last = tz_min(end * TZ_ALIGNMENT, (int64_t)tz_bytes(call->out[0]));
    for (int64_t row = first / width, at = row * width; at < last; row++) {
        for (int i = 0; i < call->in_count; at += widths[i++]) {
            const int64_t from = tz_max(at, first), to = tz_min(at + widths[i], last);
            if (from < to)
                memcpy((char *)call->out[0]->data + from,
                       (const char *)call->in[i]->data + row * widths[i] + (from - at),
                       (size_t)(to - from));
        }
    }
}

static tazza_status run_concat(const tz_step *step) {
    tz_split(step->host, tz_ceil_div((int64_t)tz_bytes(step->call.out[0]), TZ_ALIGNMENT), 8,
             concat_lines, step);
    return TAZZA_OK;
}

tz_workload tz_prepare_concat(tz_arena *arena, const tz_host *host, const tz_node *node) {
    (void)arena, (void)host, (void)node;
    static const tz_kernel kernel = {"concat", plan_concat, run_concat};
    return (tz_workload){.kernel = &kernel};
}
