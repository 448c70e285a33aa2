/* Runs of rows, given by their lengths. */
#include <math.h>

#include "ops/derivatives.h"
#include "ops/nn/compose.h"
#include "ops/nn/expect.h"
#include "ops/segment/check.h"
#include "ops/shape/common.h"

static tazza_status add_lengths(const tz_call *call, const tz_data *lengths, int64_t *total) {
    *total = 0;
    for (int64_t i = 0; i < lengths->count; i++) {
        const int64_t length = tz_get_i64(lengths, i);
        if (length < 0 || __builtin_add_overflow(*total, length, total))
            return tz_call_fail(call, TAZZA_BAD_DATA, "segment %" PRId64 " has length %" PRId64, i,
                                length);
    }
    return TAZZA_OK;
}

/* ---- SegmentIds ---- */

static tazza_status ids_infer(tz_infer *cx) {
    TZ_TRY(tz_infer_rank(cx, 0, 1, 1));
    TZ_TRY(tz_infer_tensor(cx, 0, TAZZA_INT64, 1, NULL));
    return tz_infer_tensor(cx, 1, TAZZA_INT64, 1, NULL);
}

static tazza_status ids_reference(const tz_call *call) {
    const tz_data *lengths = call->in[0];
    int64_t total = 0;
    TZ_TRY(tz_call_check(call));
    TZ_TRY(add_lengths(call, lengths, &total));
    int64_t *id = tz_call_output(call, 0, TAZZA_INT64, 1, &total)->data;
    int64_t *position = tz_call_output(call, 1, TAZZA_INT64, 1, &total)->data;
    for (int64_t segment = 0; segment < lengths->count; segment++)
        for (int64_t i = 0, length = tz_get_i64(lengths, segment); i < length; i++)
            *id++ = segment, *position++ = i;
    return TAZZA_OK;
}

/* An element's id is the number of segments that have ended by then. */
static void ids_expand(tz_builder *b, const tz_node *node) {
    tz_value *zero = tz_emit_scalar(b, TAZZA_INT64, 0), *one = TZ_INTS(b, 1);
    tz_value *lengths = tz_emit_as(b, node->inputs[0], TAZZA_INT64);
    tz_value *ends = tz_emit(b, TZ_IN(lengths, zero), "CumSum");
    tz_value *total = tz_emit(b, TZ_IN(lengths), "ReduceSum");
    tz_value *blank = tz_emit(b, TZ_IN(zero, tz_emit_sum(b, total, one)), "Expand");
    tz_value *ones = tz_emit(b, TZ_IN(one, tz_emit(b, TZ_IN(ends), "Shape")), "Expand");
    tz_value *endings = tz_emit(b, TZ_IN(blank, ends, ones), "ScatterElements reduction=add");
    tz_value *ended = tz_emit(b, TZ_IN(endings, zero), "CumSum");
    tz_value *ids = tz_emit_slice(b, ended, 0, TZ_INTS(b, 0), total);
    tz_value *starts = tz_emit(b, TZ_IN(tz_emit(b, TZ_IN(ends, lengths), "Sub"), ids), "Gather");
    tz_replace(node->outputs[0], ids);
    tz_replace(tz_output(node, 1), tz_emit(b, TZ_IN(tz_emit_count_to(b, total), starts), "Sub"));
}

const tz_op tz_op_segment_ids = {
    .name = "tazza.SegmentIds",
    .schema = "(lengths: index) -> (ids: int64, positions?: int64)",
    .doc = "For each element of consecutive segments of these lengths, the number of its segment "
           "and its position there: [2,0,1] gives [0,0,2] and [0,1,0].",
    .flags = TZ_OP_DYNAMIC | TZ_OP_ANY_RANK,
    .infer = ids_infer,
    .reference = ids_reference,
    .expand = ids_expand,
};

/* ---- ReduceSegments ---- */

enum { DATA, LENGTHS, INDICES, WEIGHTS };
enum { BLOCK = 4, GROUP = 4, LOOK_AHEAD = 16, PREFETCHED = 1024 };

static tazza_status reduce_infer(tz_infer *cx) {
    const tz_fact *data = cx->in[DATA];
    TZ_TRY(tz_infer_rank(cx, DATA, 1, TZ_MAX_RANK));
    tz_dim dims[TZ_MAX_RANK], rows = cx->in[INDICES] ? tz_dim_unknown() : data->dims[0];
    tz_copy_dims(dims, data);
    dims[0] = tz_dim_unknown();
    TZ_TRY(tz_expect_shape(cx, cx->in[LENGTHS], "lengths", 1, dims));
    TZ_TRY(tz_expect_shape(cx, cx->in[INDICES], "indices", 1, &rows));
    TZ_TRY(tz_expect_shape(cx, cx->in[WEIGHTS], "weights", 1, &rows));
    return tz_infer_tensor(cx, 0, TAZZA_FLOAT32, data->rank, dims);
}

/* Rows in the order that they are read. */
typedef struct rows {
    const tz_data *data;
    const int64_t *indices; /* or NULL */
    const float *weights;   /* or NULL */
    int64_t count, width, pitch;
    float *widened; /* room for GROUP rows */
} rows;

static inline const float *row_at(const rows *r, int64_t i) {
    const int64_t row = r->indices ? r->indices[i] : i;
    if (r->indices && i + LOOK_AHEAD < r->count) {
        const char *later = (const char *)r->data->data + r->indices[i + LOOK_AHEAD] * r->pitch;
        for (int64_t at = 0; at < tz_min(r->pitch, PREFETCHED); at += TZ_ALIGNMENT)
            __builtin_prefetch(later + at);
    }
    if (r->data->dtype == TAZZA_FLOAT32) return (const float *)r->data->data + row * r->width;
    float *widened = r->widened + i % GROUP * r->width;
    for (int64_t k = 0; k < r->width; k++)
        widened[k] = (float)tz_get_f64(r->data, row * r->width + k);
    return widened;
}

/* Adds `count` rows, a constant, in one pass. The blocks have a fixed size so that they become
 * vector code. */
static inline __attribute__((always_inline)) void add_rows(const rows *r, int64_t first, int count,
                                                           float *restrict sums) {
    const float *row[GROUP];
    float weight[GROUP];
    for (int n = 0; n < count; n++) {
        row[n] = row_at(r, first + n);
        weight[n] = r->weights ? r->weights[first + n] : 1;
    }
    int64_t k = 0;
    for (; k + BLOCK <= r->width; k += BLOCK) {
        float block[BLOCK];
        memcpy(block, sums + k, sizeof block);
#pragma GCC unroll 4
        for (int n = 0; n < count; n++)
            for (int j = 0; j < BLOCK; j++) block[j] += weight[n] * row[n][k + j];
        memcpy(sums + k, block, sizeof block);
    }
    for (; k < r->width; k++)
        for (int n = 0; n < count; n++) sums[k] += weight[n] * row[n][k];
}

static void raise_to_row(const rows *r, int64_t i, float *most) {
    const float *row = row_at(r, i), weight = r->weights ? r->weights[i] : 1;
    for (int64_t k = 0; k < r->width; k++)
        if (weight * row[k] > most[k] || isnan(row[k])) most[k] = weight * row[k];
}

static tazza_status find_rows(const tz_call *call, rows *r) {
    const tz_data *data = call->in[DATA], *indices = call->in[INDICES];
    const int64_t width = tz_dims_product(data->dims, 1, data->rank);
    *r = (rows){.data = data,
                .indices = indices ? tz_widen_i64(call->scratch, indices) : NULL,
                .weights = call->in[WEIGHTS] ? call->in[WEIGHTS]->data : NULL,
                .count = indices ? indices->count : data->dims[0],
                .width = width,
                .pitch = (int64_t)tz_bytes_from(data, 1),
                .widened = TZ_NEW(call->scratch, float, GROUP *width)};
    for (int64_t i = 0; indices && i < r->count; i++)
        if ((uint64_t)r->indices[i] >= (uint64_t)data->dims[0])
            return tz_check_row(call, data, r->indices[i]);
    int64_t total = 0;
    TZ_TRY(add_lengths(call, call->in[LENGTHS], &total));
    if (total == r->count) return TAZZA_OK;
    return tz_call_fail(call, TAZZA_BAD_DATA,
                        "the lengths add up to %" PRId64 ", but there are %" PRId64 " %s", total,
                        r->count, indices ? "indices" : "rows");
}

static tazza_status reduce_reference(const tz_call *call) {
    rows r;
    TZ_TRY(find_rows(call, &r));
    const bool maximum = tz_attr_is(call->node, "reduction", "max");
    const bool mean = tz_attr_is(call->node, "reduction", "mean");
    float *y = memset(call->out[0]->data, 0, tz_bytes(call->out[0]));
    for (int64_t segment = 0, i = 0; segment < call->in[LENGTHS]->count; segment++, y += r.width) {
        const int64_t length = tz_get_i64(call->in[LENGTHS], segment);
        const int64_t end = i + length, added = maximum ? i + (length > 0) : end;
        for (; i + GROUP <= added; i += GROUP) add_rows(&r, i, GROUP, y);
        for (; i < added; i++) add_rows(&r, i, 1, y);
        for (; i < end; i++) raise_to_row(&r, i, y);
        for (int64_t k = 0; mean && length > 1 && k < r.width; k++) y[k] /= (float)length;
    }
    return TAZZA_OK;
}

static tz_value *per_row(tz_builder *b, tz_value *values, tz_value *like) {
    return tz_emit(b, TZ_IN(tz_emit_as(b, values, TAZZA_FLOAT32), like), "tazza.AlignAxes axis=0");
}

static void reduce_expand(tz_builder *b, const tz_node *node) {
    const bool maximum = tz_attr_is(node, "reduction", "max");
    tz_value *x = node->inputs[DATA], *lengths = node->inputs[LENGTHS];
    if (tz_input(node, INDICES)) x = tz_emit(b, TZ_IN(x, node->inputs[INDICES]), "Gather");
    x = tz_emit_as(b, x, TAZZA_FLOAT32);
    if (tz_input(node, WEIGHTS))
        x = tz_emit(b, TZ_IN(x, per_row(b, node->inputs[WEIGHTS], x)), "Mul");
    tz_value *row = tz_emit(b, TZ_IN(x), "Shape start=1");
    tz_value *shape = tz_emit(b, TZ_IN(tz_emit_size(b, lengths, 0), row), "Concat axis=0");
    tz_value *start = tz_emit_scalar(b, TAZZA_FLOAT32, maximum ? -INFINITY : 0);
    tz_value *ids = tz_emit(b, TZ_IN(lengths), "tazza.SegmentIds");
    tz_value *y = tz_emit(b,
                          TZ_IN(tz_emit(b, TZ_IN(start, shape), "Expand"),
                                tz_emit(b, TZ_IN(ids, TZ_INTS(b, 1)), "Unsqueeze"), x),
                          "ScatterND reduction=%s", maximum ? "max" TZ_ALL_TIES : "add");
    tz_value *counts = per_row(b, lengths, x), *zero = tz_emit_scalar(b, TAZZA_FLOAT32, 0);
    if (tz_attr_is(node, "reduction", "mean")) y = tz_emit(b, TZ_IN(y, counts), "Div");
    if (!tz_attr_is(node, "reduction", "sum"))
        y = tz_emit(b, TZ_IN(tz_emit(b, TZ_IN(counts, zero), "Greater"), y, zero), "Where");
    tz_replace(node->outputs[0], y);
}

const tz_op tz_op_reduce_segments = {
    .name = "tazza.ReduceSegments",
    .schema = "(data: float32|float16, lengths: index, indices?: index, weights?: float32) -> "
              "(Y: float32)",
    .attributes = "reduction: string = sum (sum|mean|max)",
    .doc = "Takes the rows of data, or those that the indices pick, multiplies each by its weight, "
           "and reduces consecutive segments of the given lengths to a row each. An empty segment "
           "gives zeros. The lengths must add up to the number of rows taken.",
    .infer = reduce_infer,
    .reference = reduce_reference,
    .expand = reduce_expand,
    .gradient = TZ_GRADIENT(tz_gradient_of_expansion),
};
