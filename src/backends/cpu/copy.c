/* Copying between any two layouts: what is left of Transpose, Slice, Split, Expand and Concat where
 * a plan cannot make do with a view. */
#include <stdlib.h>
#include <string.h>

#include "backends/cpu/workloads.h"

enum { STRIP = 256, LONG_STRIP = 16 * STRIP }; /* elements of an axis that are moved at a time */
enum { TO, FROM };

/* The last two axes make a plane, and the others are walked. Strides are in bytes. */
typedef struct copy_plan {
    int rank;
    int64_t dims[TZ_MAX_RANK + 1], strides[2][TZ_MAX_RANK + 1];
    int64_t counts[TZ_MAX_RANK + 1]; /* of strips along each axis */
    int64_t strip[2];
    size_t size; /* of what is moved as one */
    bool turns;  /* the plane is contiguous one way in the source and the other way in the target */
    /* Where several short axes make the plane's columns: the place of each in the source. */
    int64_t *offsets;
} copy_plan;

/* In the order of the target's memory. */
static int merged_axes(const tz_call *call, int64_t *dims, int64_t (*strides)[TZ_MAX_RANK]) {
    const tz_data *to = call->out[0];
    int64_t own[2][TZ_MAX_RANK];
    tz_byte_strides(to, to->rank, own[TO]);
    tz_byte_strides(call->in[0], to->rank, own[FROM]);
    for (int axis = 0; axis < to->rank; axis++) {
        int position = 0;
        for (int other = 0; other < to->rank; other++) {
            const int64_t excess = llabs(own[TO][other]) - llabs(own[TO][axis]);
            position += excess > 0 || (excess == 0 && other < axis);
        }
        dims[position] = to->dims[axis];
        for (int side = TO; side <= FROM; side++) strides[side][position] = own[side][axis];
    }
    return tz_merge_axes(to->rank, dims, 2, strides);
}

/* Joins the last axes, if they would make a tiny plane and are dense in the target. Returns the
 * axis that they become. */
static int join_short_axes(tz_arena *arena, copy_plan *c, int last, int64_t *dims,
                           int64_t (*strides)[TZ_MAX_RANK]) {
    const int64_t size = (int64_t)c->size;
    if (last < 2 || dims[last] * size >= TZ_ALIGNMENT || (size != 4 && size != 8) ||
        strides[TO][last] != size || (strides[FROM][last - 1] == size && dims[last - 1] >= 32))
        return last;
    int first = last;
    int64_t count = dims[last];
    while (first > 1 && count * dims[first - 1] <= STRIP && strides[TO][first - 1] == count * size)
        count *= dims[--first];
    if (first == last) return last;
    int64_t index[TZ_MAX_RANK] = {0};
    c->offsets = TZ_NEW(arena, int64_t, count);
    for (int64_t i = 0; i < count; i++, tz_next_index(last + 1 - first, dims + first, index))
        c->offsets[i] = tz_offset(last + 1 - first, index, strides[FROM] + first);
    dims[first] = count, strides[TO][first] = size, strides[FROM][first] = 0;
    return first;
}

static void plan(tz_step *step, tz_arena *arena) {
    int64_t size = (int64_t)tazza_dtype_size(step->call.out[0]->dtype), dims[TZ_MAX_RANK],
            strides[2][TZ_MAX_RANK];
    int last = merged_axes(&step->call, dims, strides) - 1;
    if (last > 0 && strides[TO][last] == size && strides[FROM][last] == size &&
        dims[last] * size <= 16)
        size *= dims[last--];
    copy_plan *c = TZ_NEW(arena, copy_plan, 1);
    c->size = (size_t)size;
    last = join_short_axes(arena, c, last, dims, strides);
    int across = last - 1;
    for (int axis = 0; axis < last && strides[FROM][last] != size; axis++)
        if (strides[FROM][axis] == size) across = axis;
    c->turns = across >= 0 && strides[FROM][across] == size && strides[TO][last] == size &&
               strides[FROM][last] != size;
    c->strip[1] = tz_min(dims[last], c->turns ? STRIP : LONG_STRIP);
    c->strip[0] = tz_max(LONG_STRIP / c->strip[1], c->turns ? STRIP / 4 : 1);
    for (int position = 0; position <= last + 1; position++) {
        if (position == across) continue;
        const int axis = position < last ? position : position == last ? across : last;
        c->dims[c->rank] = axis < 0 ? 1 : dims[axis];
        c->counts[c->rank] =
            tz_ceil_div(c->dims[c->rank], position < last ? 1 : c->strip[position - last]);
        for (int side = TO; side <= FROM && axis >= 0; side++)
            c->strides[side][c->rank] = strides[side][axis];
        c->rank++;
    }
    step->sizes = c;
}

/* Each copy doubles what is filled. */
static void repeat(int64_t count, int64_t size, char *to, const char *element) {
    memcpy(to, element, (size_t)size);
    for (int64_t done = size; done < count * size; done *= 2)
        memcpy(to + done, to, (size_t)tz_min(done, count * size - done));
}

/* Makes pixels of four planes of bytes. The inner loop becomes vector code. */
static void interleave_bytes(int64_t pixels, char *restrict to, const char *restrict from,
                             int64_t step) {
    enum { PLANES = 4, TOGETHER = 16 };
    int64_t x = 0;
    for (; x + TOGETHER <= pixels; x += TOGETHER) {
        char lines[PLANES][TOGETHER], mixed[PLANES * TOGETHER];
        for (int p = 0; p < PLANES; p++) memcpy(lines[p], from + p * step + x, TOGETHER);
        for (int i = 0; i < TOGETHER; i++)
            _Pragma("GCC unroll 4") for (int p = 0; p < PLANES; p++) mixed[i * PLANES + p] =
                lines[p][i];
        memcpy(to + x * PLANES, mixed, sizeof mixed);
    }
    for (int p = 0; p < PLANES; p++)
        tz_copy_row(pixels - x, 1, to + x * PLANES + p, PLANES, from + p * step + x, 1);
}

static inline void gather_rows(const copy_plan *c, int64_t rows, char *restrict to,
                               const char *from, const int64_t size) {
    const int plane = c->rank - 2;
    for (; rows > 0; rows--, to += c->strides[TO][plane], from += c->strides[FROM][plane])
        for (int64_t i = 0; i < c->dims[plane + 1]; i++)
            memcpy(to + i * size, from + c->offsets[i], (size_t)size);
}

static void copy_strips(const void *argument, int64_t begin, int64_t end, int thread) {
    (void)thread;
    const tz_step *step = argument;
    const copy_plan *c = step->sizes;
    const int plane = c->rank - 2;
    const int64_t *to_steps = c->strides[TO] + plane, *from_steps = c->strides[FROM] + plane;
    const bool turns_floats = c->turns && c->size == 4 && (from_steps[1] | to_steps[0]) % 4 == 0;
    int64_t index[TZ_MAX_RANK + 1] = {0};
    if (begin) tz_unravel(c->rank, c->counts, begin, index);
    for (int64_t item = begin; item < end; item++, tz_next_index(c->rank, c->counts, index)) {
        const int64_t row = index[plane] * c->strip[0], column = index[plane + 1] * c->strip[1];
        const int64_t rows = tz_min(c->strip[0], c->dims[plane] - row),
                      columns = tz_min(c->strip[1], c->dims[plane + 1] - column);
        char *to = (char *)step->call.out[0]->data + tz_offset(plane, index, c->strides[TO]) +
                   row * to_steps[0] + column * to_steps[1];
        const char *from = (const char *)step->call.in[0]->data +
                           tz_offset(plane, index, c->strides[FROM]) + row * from_steps[0] +
                           column * from_steps[1];
        if (c->offsets && c->size == 4)
            gather_rows(c, rows, to, from, 4);
        else if (c->offsets)
            gather_rows(c, rows, to, from, 8);
        else if (turns_floats)
            tz_kernels_of(step)->transpose(columns, rows, (const float *)from, from_steps[1] / 4,
                                           (float *)to, to_steps[0] / 4);
        else if (c->turns && c->size == 1 && columns == 4 && to_steps[0] == 4)
            interleave_bytes(rows, to, from, from_steps[1]);
        else if (!from_steps[1] && to_steps[1] == (int64_t)c->size && columns >= STRIP)
            for (int64_t i = 0; i < rows; i++)
                repeat(columns, to_steps[1], to + i * to_steps[0], from + i * from_steps[0]);
        else if (columns < 8 && rows > columns)
            for (int64_t i = 0; i < columns; i++)
                tz_copy_row(rows, c->size, to + i * to_steps[1], to_steps[0],
                            from + i * from_steps[1], from_steps[0]);
        else
            for (int64_t i = 0; i < rows; i++)
                tz_copy_row(columns, c->size, to + i * to_steps[0], to_steps[1],
                            from + i * from_steps[0], from_steps[1]);
    }
}

static tazza_status run(const tz_step *step) {
    if (tz_is_in_place(step)) return TAZZA_OK;
    const copy_plan *c = step->sizes;
    const int64_t items = tz_dims_product(c->counts, 0, c->rank);
    tz_split(step->host, items, step->call.in[0]->count / items / 2 + 20, copy_strips, step);
    return TAZZA_OK;
}

const tz_kernel tz_cpu_copy = {"copy", plan, run};
