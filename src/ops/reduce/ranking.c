/* Finding the greatest or least elements along an axis. */
#include <math.h>
#include <string.h>

#include "ops/derivatives.h"
#include "ops/reduce/lines.h"

#define SIGN_BIT (UINT64_C(1) << 63)

/* Keys that order as the elements of a line do, or with `flip` the other way. */
static void load_keys(const tz_data *x, tz_lines lines, int64_t start, bool flip, uint64_t nan_key,
                      uint64_t *keys) {
    uint64_t flipped = flip ? UINT64_MAX : 0;
    if (!tz_is_float(x->dtype)) {
        if (tz_is_signed(x->dtype)) flipped ^= SIGN_BIT;
        tz_load_integers(x, start, lines.step, lines.length, (int64_t *)keys);
        for (int64_t i = 0; i < lines.length; i++) keys[i] ^= flipped;
        return;
    }
    for (int64_t done = 0; done < lines.length; done += TZ_CHUNK) {
        double values[TZ_CHUNK];
        int64_t count = tz_min(TZ_CHUNK, lines.length - done);
        tz_load_reals(x, start + done * lines.step, lines.step, count, values);
        for (int64_t i = 0; i < count; i++) {
            uint64_t bits;
            memcpy(&bits, &values[i], sizeof bits);
            bits = bits & SIGN_BIT ? -bits : bits | SIGN_BIT; /* both zeros get one key */
            keys[done + i] = isnan(values[i]) ? nan_key : bits ^ flipped;
        }
    }
}

static int axis_of(const tz_call *call) {
    return tz_axis(tz_attr_int(call->node, "axis"), call->in[0]->rank);
}

/* ---- ArgMax and ArgMin ---- */

static tazza_status arg_infer(tz_infer *cx) {
    const tz_fact *x = cx->in[0];
    bool keep = tz_attr_int(cx->node, "keepdims");
    tz_dim dims[TZ_MAX_RANK];
    int reduced, rank = 0;
    TZ_TRY(tz_infer_axis(cx, tz_attr_int(cx->node, "axis"), x->rank, &reduced));
    for (int axis = 0; axis < x->rank; axis++)
        if (keep || axis != reduced) dims[rank++] = axis == reduced ? tz_dim_of(1) : x->dims[axis];
    TZ_TRY(tz_infer_tensor(cx, 0, TAZZA_INT64, rank, dims));
    if (tz_dim_is(x->dims[reduced], 0) && tz_fact_count(cx->out[0]) > 0)
        return tz_infer_fail(cx, TAZZA_BAD_SHAPE, "axis %d of %s has no element to choose", reduced,
                             tz_show(x).text);
    return TAZZA_OK;
}

static tazza_status find_extremes(const tz_call *call, bool least) {
    tz_lines lines = tz_lines_of(call->in[0], axis_of(call));
    bool last = tz_attr_int(call->node, "select_last_index");

    uint64_t *keys = TZ_NEW(call->scratch, uint64_t, lines.length);
    for (int64_t line = 0; line < lines.count; line++) {
        load_keys(call->in[0], lines, tz_line_start(lines, line), least, UINT64_MAX, keys);
        int64_t best = 0;
        for (int64_t i = 1; i < lines.length; i++)
            if (keys[i] > keys[best] || (last && keys[i] == keys[best])) best = i;
        ((int64_t *)call->out[0]->data)[line] = best;
    }
    return TAZZA_OK;
}

static tazza_status arg_max_reference(const tz_call *call) { return find_extremes(call, false); }
static tazza_status arg_min_reference(const tz_call *call) { return find_extremes(call, true); }

static const char arg_schema[] = "(data: T) -> (reduced: int64); T: number";
static const char arg_attributes[] = "axis: int = 0, keepdims: int = 1, select_last_index: int = 0";

const tz_op tz_op_arg_max = {
    .name = "ArgMax",
    .schema = arg_schema,
    .attributes = arg_attributes,
    .doc = "The index of the greatest element along an axis; of equal ones, the first or the last. "
           "NaN wins.",
    .infer = arg_infer,
    .reference = arg_max_reference,
};

const tz_op tz_op_arg_min = {
    .name = "ArgMin",
    .schema = arg_schema,
    .attributes = arg_attributes,
    .doc = "The index of the least element along an axis; of equal ones, the first or the last. "
           "NaN wins.",
    .infer = arg_infer,
    .reference = arg_min_reference,
};

/* ---- TopK ---- */

static tazza_status top_k_infer(tz_infer *cx) {
    const tz_fact *x = cx->in[0];
    int axis;
    TZ_TRY(tz_infer_single(cx, 1));
    TZ_TRY(tz_infer_axis(cx, tz_attr_int(cx->node, "axis"), x->rank, &axis));
    tz_dim k = tz_fact_element(cx->in[1], 0), dims[TZ_MAX_RANK];
    if (tz_dim_at_most(cx->arena, k, tz_dim_of(-1)) ||
        tz_dim_at_most(cx->arena, tz_dim_add(cx->arena, x->dims[axis], tz_dim_of(1)), k))
        return tz_infer_fail(cx, TAZZA_BAD_SHAPE, "cannot take %s elements along axis %d of %s",
                             tz_show_dim(k).text, axis, tz_show(x).text);
    for (int i = 0; i < x->rank; i++) dims[i] = i == axis ? k : x->dims[i];
    TZ_TRY(tz_infer_tensor(cx, 0, x->dtype, x->rank, dims));
    return tz_infer_tensor(cx, 1, TAZZA_INT64, x->rank, dims);
}

typedef struct candidate {
    uint64_t key;
    int64_t index;
} candidate;

static bool ranks_below(candidate a, candidate b) {
    return (a.key < b.key) | ((a.key == b.key) & (a.index > b.index));
}

/* Puts one at `slot`, or further down, in a heap whose root ranks lowest. */
static void sift_down(candidate *heap, int64_t size, int64_t slot, candidate added) {
    for (int64_t child = 2 * slot + 1; child < size; slot = child, child = 2 * slot + 1) {
        if (child + 1 < size) child += ranks_below(heap[child + 1], heap[child]);
        if (!ranks_below(heap[child], added)) break;
        heap[slot] = heap[child];
    }
    heap[slot] = added;
}

enum { RUN = 16 }; /* elements that are passed over together */

static bool may_beat(const float *run, float worst, bool largest) {
    const float sign = largest ? 1 : -1;
    int beaten = 0;
    for (int i = 0; i < RUN; i++) beaten |= !(run[i] * sign <= worst * sign);
    return beaten;
}

/* The k best of the line at `start`, from the best down. */
static void select_best(const tz_data *x, tz_lines lines, int64_t start, bool largest, int64_t k,
                        candidate *best) {
    const float *floats =
        x->dtype == TAZZA_FLOAT32 && lines.step == 1 ? tz_element(x, start) : NULL;
    for (int64_t done = 0; done < lines.length; done += RUN) {
        const tz_lines run = {1, tz_min(RUN, lines.length - done), lines.step};
        if (floats && done >= k && run.length == RUN &&
            !may_beat(floats + done, floats[best->index], largest))
            continue;
        uint64_t keys[RUN];
        load_keys(x, run, start + done * lines.step, !largest, largest ? UINT64_MAX : 0, keys);
        for (int64_t i = 0, index = done; i < run.length; i++, index++)
            if (index < k)
                sift_down(best, k, k - 1 - index, (candidate){keys[i], index});
            else if (keys[i] > best->key)
                sift_down(best, k, 0, (candidate){keys[i], index});
    }
    for (int64_t size = k - 1; size > 0; size--) {
        const candidate moved = best[size];
        best[size] = best[0];
        sift_down(best, size, 0, moved);
    }
}

static tazza_status top_k_reference(const tz_call *call) {
    const tz_data *x = call->in[0], *values = call->out[0], *indices = call->out[1];
    bool largest = tz_attr_int(call->node, "largest");
    tz_lines from = tz_lines_of(x, axis_of(call));
    tz_lines to = tz_lines_of(values ? values : indices, axis_of(call));
    candidate *best = TZ_NEW(call->scratch, candidate, to.length);
    size_t size = tazza_dtype_size(x->dtype);
    for (int64_t line = 0; line < from.count; line++) {
        int64_t source = tz_line_start(from, line), at = tz_line_start(to, line);
        select_best(x, from, source, largest, to.length, best);
        for (int64_t i = 0; i < to.length; i++, at += to.step) {
            if (values)
                memcpy(tz_element(values, at), tz_element(x, source + best[i].index * from.step),
                       size);
            if (indices) ((int64_t *)indices->data)[at] = best[i].index;
        }
    }
    return TAZZA_OK;
}

TZ_SLOPE(top_k, tz_emit_with(g->b, &tz_op_scatter_elements,
                             TZ_IN(tz_zeros_like(g, x), tz_grad_output(g, 1), dy), g->node, "axis"))

const tz_op tz_op_top_k = {
    .name = "TopK",
    .schema = "(X: T, K: int64) -> (Values: T, Indices: int64); T: number",
    .attributes = "axis: int = -1, largest: int = 1, sorted: int = 1",
    .doc = "The K greatest or least elements along an axis, and their indices, always in order. Of "
           "equal ones the first comes first, and NaN is greater than any number.",
    .shape_inputs = TZ_INPUT(1),
    .infer = top_k_infer,
    .reference = top_k_reference,
    .gradient = TZ_GRADIENT(top_k_gradient),
};
