/* Compress, NonZero and Unique: selections whose size only the data settles. */
#include <math.h>

#include "ops/derivatives.h"
#include "ops/shape/common.h"

/* Input 0 as `length` slices along its optional "axis", or as its elements if there is none. */
typedef struct slices {
    tz_data tensor; /* flattened, in that case */
    int axis;
    int64_t outer, length, inner;
} slices;

static tazza_status slices_of(const tz_call *call, slices *out) {
    const tz_data *x = call->in[0];
    const tz_attr *axis = tz_attr_find(call->node, "axis");
    out->tensor = axis ? *x : tz_tensor_view(x->dtype, 1, &x->count, x->data);
    out->axis = axis ? tz_axis(axis->i, x->rank) : 0;
    if (axis && (axis->i < -x->rank || axis->i >= x->rank))
        return tz_call_fail(call, TAZZA_BAD_SHAPE, "axis %" PRId64 " is out of range for %s",
                            axis->i, tz_show_data(x).text);
    out->outer = tz_dims_product(out->tensor.dims, 0, out->axis);
    out->length = out->tensor.dims[out->axis];
    out->inner = tz_dims_product(out->tensor.dims, out->axis + 1, out->tensor.rank);
    return TAZZA_OK;
}

/* Makes output 0 of the chosen slices. */
static void take_slices(const tz_call *call, const slices *s, const int64_t *chosen,
                        int64_t count) {
    tz_data shape = s->tensor;
    shape.dims[s->axis] = count;
    const tz_data *y = tz_call_output(call, 0, shape.dtype, shape.rank, shape.dims);
    const size_t run = tz_bytes_from(&shape, s->axis + 1);
    const char *from = s->tensor.data;
    char *to = y->data;
    for (int64_t o = 0; y->count && o < s->outer; o++)
        for (int64_t i = 0; i < count; i++, to += run)
            tz_move(to, from + (size_t)(o * s->length + chosen[i]) * run, run);
}

/* Gives output 0 the shape of `count` slices, and `*length` how many there are to choose from. */
static tazza_status infer_slices(tz_infer *cx, tz_dim count, tz_dim *length) {
    const tz_fact *x = cx->in[0];
    const tz_attr *asked = tz_attr_find(cx->node, "axis");
    *length = tz_dim_unknown();
    if (!asked) {
        if (x->rank != TZ_UNKNOWN) *length = tz_dim_product(cx->arena, x->dims, x->rank);
        return tz_infer_tensor(cx, 0, x->dtype, 1, &count);
    }
    if (x->rank == TZ_UNKNOWN) return tz_infer_open(cx, TZ_UNKNOWN);
    int axis;
    TZ_TRY(tz_infer_axis(cx, asked->i, x->rank, &axis));
    tz_dim dims[TZ_MAX_RANK];
    tz_copy_dims(dims, x);
    *length = dims[axis];
    dims[axis] = count;
    return tz_infer_tensor(cx, 0, x->dtype, x->rank, dims);
}

static bool is_nonzero(const tz_data *x, int64_t i) {
    switch (x->dtype) {
    case TAZZA_BOOL: return ((const uint8_t *)x->data)[i];
    case TAZZA_STRING: return tz_strings(x)[i].size;
    case TAZZA_COMPLEX64:
    case TAZZA_COMPLEX128: {
        const tazza_dtype part = x->dtype == TAZZA_COMPLEX64 ? TAZZA_FLOAT32 : TAZZA_FLOAT64;
        return tz_load_f64(part, x->data, 2 * i) != 0 || tz_load_f64(part, x->data, 2 * i + 1) != 0;
    }
    default: return tz_get_f64(x, i) != 0;
    }
}

static int64_t *find_nonzero(tz_arena *arena, const tz_data *x, int64_t *count) {
    int64_t *found = tz_arena_take(arena, (size_t)x->count, sizeof *found);
    *count = 0;
    for (int64_t i = 0; i < x->count; i++)
        if (is_nonzero(x, i)) found[(*count)++] = i;
    return found;
}

static tz_dim count_nonzero(const tz_fact *x) {
    if (!x->value) return tz_fact_count(x) == 0 ? tz_dim_of(0) : tz_dim_unknown();
    int64_t count = 0;
    for (int64_t i = 0; i < x->value->count; i++) count += is_nonzero(x->value, i);
    return tz_dim_of(count);
}

static tazza_status compress_infer(tz_infer *cx) {
    TZ_TRY(tz_infer_rank(cx, 1, 1, 1));
    tz_dim length;
    return infer_slices(cx, count_nonzero(cx->in[1]), &length);
}

static tazza_status compress_reference(const tz_call *call) {
    slices s;
    TZ_TRY(slices_of(call, &s));
    int64_t count;
    const int64_t *chosen = find_nonzero(call->scratch, call->in[1], &count);
    if (count && chosen[count - 1] >= s.length)
        return tz_call_fail(call, TAZZA_BAD_DATA,
                            "the condition chooses slice %" PRId64 ", but there are only %" PRId64,
                            chosen[count - 1], s.length);
    take_slices(call, &s, chosen, count);
    return TAZZA_OK;
}

static void compress_gradient(tz_grad *g) { tz_gradient_of_move(g, TZ_INPUT(0)); }

const tz_op tz_op_compress = {
    .name = "Compress",
    .schema = "(input: T, condition: bool) -> (output: T); T: any",
    .attributes = "axis?: int",
    .doc = "The slices along axis, or else the elements, for which the condition holds. Those past "
           "the condition's end are dropped.",
    .flags = TZ_OP_DYNAMIC | TZ_OP_ANY_RANK,
    .infer = compress_infer,
    .reference = compress_reference,
    .gradient = TZ_GRADIENT(compress_gradient),
};

static tazza_status non_zero_infer(tz_infer *cx) {
    const tz_fact *x = cx->in[0];
    const tz_dim dims[] = {x->rank == TZ_UNKNOWN ? tz_dim_unknown() : tz_dim_of(x->rank),
                           count_nonzero(x)};
    return tz_infer_tensor(cx, 0, TAZZA_INT64, 2, dims);
}

static tazza_status non_zero_reference(const tz_call *call) {
    const tz_data *x = call->in[0];
    int64_t count;
    const int64_t *found = find_nonzero(call->scratch, x, &count);
    int64_t *y = tz_call_output(call, 0, TAZZA_INT64, 2, (const int64_t[]){x->rank, count})->data;
    for (int64_t i = 0; i < count; i++) {
        int64_t rest = found[i];
        for (int axis = x->rank - 1; axis >= 0; axis--) {
            y[axis * count + i] = rest % x->dims[axis];
            rest /= x->dims[axis];
        }
    }
    return TAZZA_OK;
}

const tz_op tz_op_non_zero = {
    .name = "NonZero",
    .schema = "(X: any) -> (Y: int64)",
    .doc = "The positions of the elements that are not zero, in C order: a row for each axis, and "
           "a column for each element.",
    .flags = TZ_OP_DYNAMIC | TZ_OP_ANY_RANK,
    .infer = non_zero_infer,
    .reference = non_zero_reference,
};

/* ---- Unique ---- */

#define ORDER(a, b) (((a) > (b)) - ((a) < (b)))

/* NaNs come last, and equal each other. */
static int compare_floats(tazza_dtype dtype, const void *array, int64_t i, int64_t j) {
    const double a = tz_load_f64(dtype, array, i), b = tz_load_f64(dtype, array, j);
    return isnan(a) || isnan(b) ? !isnan(b) - !isnan(a) : ORDER(a, b);
}

static int compare_elements(const tz_data *x, int64_t i, int64_t j) {
    switch (tz_dtype(x->dtype)->class_) {
    case TZ_CLASS_FLOAT: return compare_floats(x->dtype, x->data, i, j);
    case TZ_CLASS_SIGNED: return ORDER(tz_get_i64(x, i), tz_get_i64(x, j));
    case TZ_CLASS_STRING: {
        const tazza_string a = tz_strings(x)[i], b = tz_strings(x)[j];
        const size_t shared = a.size < b.size ? a.size : b.size;
        const int order = shared ? memcmp(a.data, b.data, shared) : 0;
        return order ? order : ORDER(a.size, b.size);
    }
    case TZ_CLASS_COMPLEX: {
        const tazza_dtype part = x->dtype == TAZZA_COMPLEX64 ? TAZZA_FLOAT32 : TAZZA_FLOAT64;
        const int order = compare_floats(part, x->data, 2 * i, 2 * j);
        return order ? order : compare_floats(part, x->data, 2 * i + 1, 2 * j + 1);
    }
    default: return ORDER((uint64_t)tz_get_i64(x, i), (uint64_t)tz_get_i64(x, j));
    }
}

static int compare_slices(const slices *s, int64_t a, int64_t b) {
    for (int64_t o = 0; s->inner && o < s->outer; o++) {
        for (int64_t i = 0; i < s->inner; i++) {
            const int order = compare_elements(&s->tensor, (o * s->length + a) * s->inner + i,
                                               (o * s->length + b) * s->inner + i);
            if (order) return order;
        }
    }
    return 0;
}

/* A merge sort, since qsort is not stable and may call malloc. */
static int64_t *sorted_order(tz_arena *arena, const slices *s) {
    const int64_t n = s->length;
    int64_t *from = TZ_NEW(arena, int64_t, n), *to = TZ_NEW(arena, int64_t, n);
    for (int64_t i = 0; i < n; i++) from[i] = i;
    for (int64_t width = 1; width < n; width *= 2) {
        for (int64_t begin = 0; begin < n; begin += 2 * width) {
            const int64_t middle = tz_min(begin + width, n), end = tz_min(middle + width, n);
            for (int64_t i = begin, left = begin, right = middle; i < end; i++) {
                const bool take_left =
                    right == end ||
                    (left < middle && compare_slices(s, from[left], from[right]) <= 0);
                to[i] = from[take_left ? left++ : right++];
            }
        }
        int64_t *merged = to;
        to = from;
        from = merged;
    }
    return from;
}

static tazza_status unique_infer(tz_infer *cx) {
    tz_dim length;
    TZ_TRY(infer_slices(cx, tz_dim_unknown(), &length));
    for (int i = 1; i <= 3; i++)
        TZ_TRY(tz_infer_tensor(cx, i, TAZZA_INT64, 1, i == 2 ? &length : NULL));
    return TAZZA_OK;
}

static tazza_status unique_reference(const tz_call *call) {
    slices s;
    TZ_TRY(slices_of(call, &s));
    const int64_t *order = sorted_order(call->scratch, &s);
    int64_t *first_equal = TZ_NEW(call->scratch, int64_t, s.length), count = 0;
    for (int64_t i = 0; i < s.length; i++) {
        const bool repeated = i && compare_slices(&s, order[i - 1], order[i]) == 0;
        first_equal[order[i]] = repeated ? first_equal[order[i - 1]] : order[i];
        count += !repeated;
    }

    int64_t *firsts = tz_call_output(call, 1, TAZZA_INT64, 1, &count)->data;
    int64_t *inverse = tz_call_output(call, 2, TAZZA_INT64, 1, &s.length)->data;
    int64_t *counts = tz_call_output(call, 3, TAZZA_INT64, 1, &count)->data;
    const bool sorted = tz_attr_int(call->node, "sorted");
    /* Either order meets the first of each kind before the others. */
    for (int64_t i = 0, found = 0; i < s.length; i++) {
        const int64_t slice = sorted ? order[i] : i;
        if (first_equal[slice] == slice) {
            firsts[found] = slice;
            inverse[slice] = found++;
        }
        inverse[slice] = inverse[first_equal[slice]];
        counts[inverse[slice]]++;
    }
    take_slices(call, &s, firsts, count);
    return TAZZA_OK;
}

const tz_op tz_op_unique = {
    .name = "Unique",
    .schema = "(X: T) -> (Y: T, indices?: int64, inverse_indices?: int64, counts?: int64); T: any",
    .attributes = "axis?: int, sorted: int = 1",
    .doc = "The distinct slices along axis, or else elements, sorted or in order of appearance; "
           "where each first appears; which of them each of the input's is; and how often each "
           "appears.",
    .flags = TZ_OP_DYNAMIC | TZ_OP_ANY_RANK,
    .infer = unique_infer,
    .reference = unique_reference,
};
