/* Resizing pictures, and moving their pixels into channels or into the batch. */
#include "formats/tflite/translations.h"

tz_value *tz_tfl_resize_bilinear(tz_builder *b, tz_tfl_node *n) {
    const bool corners = tz_tfl_byte(n, 2), halves = tz_tfl_byte(n, 3);
    if (!tz_tfl_has_rank(b, n, 0, 4, 4)) return NULL;
    tz_value *x = n->in[0]->value, *sizes = tz_tfl_indices(b, n->in[1]->value);
    if (!tz_is_float(n->in[0]->dtype))
        return tz_emit(b, TZ_IN(x, sizes), "tazza.Bilinear align_corners=%d half_pixel=%d", corners,
                       halves);
    return tz_emit(b, TZ_IN(x, NULL, NULL, sizes),
                   "Resize mode=linear axes=[1,2] coordinate_transformation_mode=%s",
                   corners  ? "align_corners"
                   : halves ? "half_pixel"
                            : "asymmetric");
}

/* Which pixel is nearest depends on rounding to float32, so the positions are spelt out. */
tz_value *tz_tfl_resize_nearest(tz_builder *b, tz_tfl_node *n) {
    const bool corners = tz_tfl_byte(n, 0), halves = tz_tfl_byte(n, 1);
    if (!tz_tfl_has_rank(b, n, 0, 4, 4)) return NULL;
    tz_value *x = n->in[0]->value, *sizes = tz_tfl_indices(b, n->in[1]->value);
    for (int axis = 2; axis >= 1; axis--) {
        tz_value *count = APPLY(b, "Gather", sizes, tz_emit_scalar(b, TAZZA_INT64, axis - 1));
        tz_value *from = tz_emit_as(b, tz_tfl_length(b, x, axis), TAZZA_FLOAT32);
        tz_value *to = tz_emit_as(b, count, TAZZA_FLOAT32), *last = tz_tfl_with(b, "Sub", from, 1);
        tz_value *step = APPLY(b, "Div", from, to);
        if (corners)
            step = APPLY(b, "Where", tz_tfl_with(b, "Greater", to, 1),
                         APPLY(b, "Div", last, tz_tfl_with(b, "Sub", to, 1)), step);
        tz_value *at = tz_emit_as(b, tz_tfl_count_to(b, count), TAZZA_FLOAT32);
        at = APPLY(b, "Mul", halves ? tz_tfl_with(b, "Add", at, 0.5) : at, step);
        at = APPLY(b, "Min", corners ? tz_tfl_nudge(b, at) : at, last);
        x = tz_emit(b, TZ_IN(x, tz_tfl_settle(b, tz_emit_as(b, at, TAZZA_INT64))), "Gather axis=%d",
                    axis);
    }
    return x;
}

/* ---- Blocks ---- */

/* The sizes of `x` times `above`, over `below`. */
static tz_value *scaled_shape(tz_builder *b, tz_value *x, tz_value *above, tz_value *below) {
    return APPLY(b, "Div", APPLY(b, "Mul", APPLY(b, "Shape", x), above), below);
}

static tz_value *reshaped(tz_builder *b, tz_value *x, tz_value *shape) {
    return APPLY(b, "Reshape", x, shape);
}

static bool read_block(tz_builder *b, const tz_tfl_node *n, int64_t *block) {
    *block = tz_tfl_int(n, 0, 0);
    if (*block < 1) tz_builder_fail(b, TAZZA_BAD_MODEL, "its block size is %d", (int)*block);
    return tz_tfl_has_rank(b, n, 0, 4, 4);
}

tz_value *tz_tfl_depth_to_space(tz_builder *b, tz_tfl_node *n) {
    int64_t k = 0;
    if (!read_block(b, n, &k)) return NULL;
    tz_value *x = n->in[0]->value;
    tz_value *shape = scaled_shape(b, x, TZ_INTS(b, 1, k, k, 1), TZ_INTS(b, 1, 1, 1, k * k));
    x = reshaped(b, x, TZ_INTS(b, 0, 0, 0, k, -1));
    return reshaped(b, TRANSPOSE(b, x, 0, 1, 3, 2, 4), shape);
}

tz_value *tz_tfl_space_to_depth(tz_builder *b, tz_tfl_node *n) {
    int64_t k = 0;
    if (!read_block(b, n, &k)) return NULL;
    tz_value *x = n->in[0]->value;
    tz_value *shape = scaled_shape(b, x, TZ_INTS(b, 1, 1, 1, k * k), TZ_INTS(b, 1, k, k, 1));
    x = reshaped(b, x,
                 APPLY(b, "Concat axis=0", tz_tfl_range(b, shape, 0, 0, 2), TZ_INTS(b, k),
                       tz_tfl_range(b, shape, 0, 2, 3), TZ_INTS(b, -1)));
    return reshaped(b, TRANSPOSE(b, x, 0, 1, 3, 2, 4), shape);
}

/* Blocks over the axes from 1 up, and the order that leads from [N, (rows, block)..., rest] to
 * [blocks..., N, rows..., rest]. */
typedef struct blocks {
    int count, rank;
    int64_t sizes[TZ_MAX_RANK], order[2 * TZ_MAX_RANK];
    tz_value *batch_factor, *space_factor, *axes;
} blocks;

static bool read_blocks(tz_builder *b, const tz_tfl_node *n, blocks *k) {
    k->rank = tz_tfl_rank(n->in[0]);
    if (!tz_tfl_has_rank(b, n, 0, 2, TZ_MAX_RANK / 2) ||
        !tz_tfl_has_ints(b, n, 1, k->sizes, k->rank - 1, &k->count))
        return false;
    int64_t batch[TZ_MAX_RANK] = {1}, space[TZ_MAX_RANK] = {1}, axes[TZ_MAX_RANK];
    for (int axis = 1; axis < k->rank; axis++) {
        batch[axis] = 1;
        space[axis] = axis <= k->count ? k->sizes[axis - 1] : 1;
        axes[axis - 1] = axis;
        if (space[axis] < 1 || (batch[0] *= space[axis]) > INT32_MAX) {
            tz_builder_fail(b, TAZZA_BAD_MODEL, "its block shape is not valid");
            return false;
        }
    }
    for (int i = 0; i < k->rank + k->count; i++)
        k->order[i] = i < k->count        ? 2 + 2 * i
                      : i == k->count     ? 0
                      : i <= 2 * k->count ? 2 * (i - k->count) - 1
                                          : i;
    k->batch_factor = tz_emit_ints(b, batch, k->rank);
    k->space_factor = tz_emit_ints(b, space, k->rank);
    k->axes = tz_emit_ints(b, axes, k->count);
    return true;
}

/* `shape` is [N, rows..., rest], and the result [blocks..., N, rows..., rest]. */
static tz_value *blocks_first(tz_builder *b, const blocks *k, tz_value *shape) {
    return APPLY(b, "Concat axis=0", tz_emit_ints(b, k->sizes, k->count), shape);
}

static void invert(const blocks *k, int64_t *inverse) {
    for (int i = 0; i < k->rank + k->count; i++) inverse[k->order[i]] = i;
}

tz_value *tz_tfl_space_to_batch(tz_builder *b, tz_tfl_node *n) {
    blocks k = {0};
    int64_t inverse[TZ_MAX_RANK];
    if (!read_blocks(b, n, &k)) return NULL;
    invert(&k, inverse);
    tz_value *x = APPLY(b, "Pad", n->in[0]->value, tz_tfl_pads(b, n->in[2]->value),
                        tz_emit_scalar(b, n->out[0]->dtype, n->out[0]->zero), k.axes);
    tz_value *rows = APPLY(b, "Div", APPLY(b, "Shape", x), k.space_factor);
    x = reshaped(
        b, x,
        APPLY(b, "Gather", blocks_first(b, &k, rows), tz_emit_ints(b, inverse, k.rank + k.count)));
    return reshaped(b, tz_tfl_transpose(b, x, k.order, k.rank + k.count),
                    APPLY(b, "Mul", rows, k.batch_factor));
}

tz_value *tz_tfl_batch_to_space(tz_builder *b, tz_tfl_node *n) {
    blocks k = {0};
    int64_t inverse[TZ_MAX_RANK];
    if (!read_blocks(b, n, &k)) return NULL;
    invert(&k, inverse);
    tz_value *x = n->in[0]->value, *rows = APPLY(b, "Div", APPLY(b, "Shape", x), k.batch_factor);
    x = tz_tfl_transpose(b, reshaped(b, x, blocks_first(b, &k, rows)), inverse, k.rank + k.count);
    tz_value *shape = APPLY(b, "Mul", rows, k.space_factor),
             *crops = tz_tfl_pads(b, n->in[2]->value);
    tz_value *ends = APPLY(b, "Sub", tz_tfl_range(b, shape, 0, 1, 1 + k.count),
                           tz_tfl_range(b, crops, 0, k.count, INT64_MAX));
    return APPLY(b, "Slice", reshaped(b, x, shape), tz_tfl_range(b, crops, 0, 0, k.count), ends,
                 k.axes);
}
