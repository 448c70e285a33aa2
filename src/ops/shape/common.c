#include "ops/shape/common.h"

tazza_status tz_infer_sizes(tz_infer *cx, int input, int most, tz_sizes *out) {
    const tz_fact *list = cx->in[input];
    out->count = TZ_UNKNOWN;
    TZ_TRY(tz_infer_rank(cx, input, 0, 1));
    int64_t count = list ? tz_fact_count(list) : TZ_UNKNOWN;
    if (count > most)
        return tz_infer_fail(cx, TAZZA_UNSUPPORTED,
                             "input %d has %" PRId64 " entries, but a tensor has at most %d axes",
                             input, count, TZ_MAX_RANK);
    out->count = (int)count;
    const tz_dim unknown = tz_dim_unknown();
    for (int i = 0; i < most; i++) out->at[i] = i < count ? tz_fact_element(list, i) : unknown;
    return TAZZA_OK;
}

tazza_status tz_infer_length(tz_infer *cx, int input, const char *name, int64_t expected) {
    TZ_TRY(tz_infer_rank(cx, input, 0, 1));
    int64_t count = cx->in[input] ? tz_fact_count(cx->in[input]) : TZ_UNKNOWN;
    if (count == TZ_UNKNOWN || count == expected) return TAZZA_OK;
    return tz_infer_fail(cx, TAZZA_BAD_SHAPE, "%s has %" PRId64 " entries, expected %" PRId64, name,
                         count, expected);
}

static tz_axes every_axis(int rank) {
    tz_axes axes = {.count = rank};
    for (int i = 0; i < rank; i++) axes.at[i] = i;
    return axes;
}

static tazza_status check_axes(tz_infer *cx, const int64_t *axes, int64_t count, int rank,
                               tz_axes *out) {
    bool seen[TZ_MAX_RANK] = {0};
    out->count = 0;
    for (int64_t i = 0; i < count; i++) {
        int axis;
        TZ_TRY(tz_infer_axis(cx, axes[i], rank, &axis));
        if (seen[axis]) return tz_infer_fail(cx, TAZZA_BAD_SHAPE, "axis %d is listed twice", axis);
        seen[axis] = true;
        out->at[out->count++] = axis;
    }
    return TAZZA_OK;
}

tazza_status tz_infer_axes_attr(tz_infer *cx, const char *name, int rank, tz_axes *out) {
    int64_t count;
    const int64_t *axes = tz_attr_ints(cx->node, name, &count);
    *out = every_axis(rank);
    return count ? check_axes(cx, axes, count, rank, out) : TAZZA_OK;
}

tazza_status tz_infer_axes_input(tz_infer *cx, int input, int rank, tz_axes *out) {
    *out = every_axis(rank);
    if (!cx->in[input]) return TAZZA_OK;
    tz_sizes list;
    TZ_TRY(tz_infer_sizes(cx, input, TZ_MAX_RANK, &list));
    out->count = TZ_UNKNOWN;
    if (list.count == TZ_UNKNOWN) return TAZZA_OK;
    int64_t axes[TZ_MAX_RANK];
    for (int i = 0; i < list.count; i++) {
        if (!tz_dim_is_const(list.at[i])) return TAZZA_OK;
        axes[i] = list.at[i].value;
    }
    return check_axes(cx, axes, list.count, rank, out);
}

tz_axes tz_axes_of_attr(const tz_node *node, const char *name, int rank) {
    int64_t count;
    const int64_t *listed = tz_attr_ints(node, name, &count);
    if (!count) return every_axis(rank);
    tz_axes axes = {.count = (int)count};
    for (int i = 0; i < axes.count; i++) axes.at[i] = tz_axis(listed[i], rank);
    return axes;
}

tz_axes tz_axes_of_input(const tz_data *input, int rank) {
    if (!input) return every_axis(rank);
    tz_axes axes = {.count = (int)input->count};
    for (int i = 0; i < axes.count; i++) axes.at[i] = tz_axis(tz_get_i64(input, i), rank);
    return axes;
}

void tz_copy_dims(tz_dim *to, const tz_fact *from) {
    for (int i = 0; i < from->rank; i++) to[i] = from->dims[i];
}

tazza_status tz_infer_open(tz_infer *cx, int rank) {
    return tz_infer_tensor(cx, 0, cx->in[0]->dtype, rank, NULL);
}

void tz_fill(void *to, const void *element, size_t size, int64_t count) {
    if (count <= 0) return;
    tz_move(to, element, size);
    /* Doubles what is written, until the source would leave the cache. */
    size_t total = (size_t)count * size, run = size;
    for (size_t done = size; done < total;) {
        size_t now = run < total - done ? run : total - done;
        memcpy((char *)to + done, to, now);
        done += now;
        if (done <= 8192) run = done;
    }
}
