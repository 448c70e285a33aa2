/* Bilinear resizing of quantised pictures, with each step rounded as on small processors. */
#include "ops/quant/bilinear.h"

#include <math.h>
#include <string.h>

#include "ops/math/elementwise.h"
#include "ops/shape/common.h"

enum { ONE = 1 << 10, LANES = 4, BLOCK = 16 };

typedef float lanes __attribute__((vector_size(LANES * sizeof(float)), aligned(4), may_alias));

const tz_neighbours *tz_bilinear_neighbours(tz_arena *arena, const tz_call *call, int axis) {
    const int64_t in = call->in[0]->dims[axis], out = call->out[0]->dims[axis];
    const int corners = out > 1 && tz_attr_int(call->node, "align_corners");
    const bool halves = tz_attr_int(call->node, "half_pixel") != 0;
    const float step = (float)(in - corners) / (float)(out - corners);
    const int64_t fixed_step = (ONE * (in - corners) + (out - corners) / 2) / (out - corners);
    tz_neighbours *taps = TZ_NEW(arena, tz_neighbours, out);
    for (int64_t i = 0; i < out; i++) {
        const float real = halves ? ((float)i + 0.5F) * step - 0.5F : (float)i * step;
        const int64_t fixed = i * fixed_step + (halves ? fixed_step / 2 - ONE / 2 : 0);
        const bool in_floats = call->in[0]->dtype == TAZZA_UINT8;
        const int64_t low = in_floats ? (int64_t)floorf(real) : fixed / ONE;
        const int64_t high = in_floats ? (int64_t)ceilf(real) : (fixed + ONE - 1) / ONE;
        taps[i].low = tz_max(tz_min(low, in - 1), 0);
        taps[i].high = tz_max(tz_min(high, in - 1), 0);
        taps[i].share = real - (float)taps[i].low;
        taps[i].parts = fixed - ONE * taps[i].low;
    }
    return taps;
}

typedef struct picture {
    int64_t width, new_width, channels;
    const tz_neighbours *columns;
    void *upper, *lower, *result; /* rows, with room for a vector past their end */
    int64_t held[2]; /* where the input rows start that `upper` and `lower` were stretched from */
} picture;

/* The four products are rounded one by one, so rows cannot be blended first. */
static void blend_floats(const picture *p, const tz_data *x, int64_t top, int64_t bottom,
                         tz_neighbours row, uint8_t *restrict y) {
    const uint8_t *codes = x->data;
    const int64_t channels = p->channels, count = p->new_width * channels;
    float *upper = p->upper, *lower = p->lower, *result = p->result;
    for (int64_t i = 0; i < p->width * channels; i++) {
        upper[i] = (float)codes[top + i] * (1 - row.share);
        lower[i] = (float)codes[bottom + i] * row.share;
    }
    for (int64_t column = 0; column < p->new_width; column++) {
        const tz_neighbours t = p->columns[column];
        const float right = t.share, left = 1 - right;
        for (int64_t c = 0, a = t.low * channels, b = t.high * channels; c < channels; c += LANES)
            *(lanes *)&result[column * channels + c] =
                *(lanes *)&upper[a + c] * left + *(lanes *)&lower[a + c] * left +
                *(lanes *)&upper[b + c] * right + *(lanes *)&lower[b + c] * right + 0.5F;
    }
    int64_t i = 0;
    for (; i + BLOCK <= count; i += BLOCK)
        for (int k = 0; k < BLOCK; k++) y[i + k] = (uint8_t)(int32_t)result[i + k];
    for (; i < count; i++) y[i] = (uint8_t)(int32_t)result[i];
}

/* Integers are exact in any order, so each input row is stretched once, and rows are then blended
 * in blocks of a fixed length, which makes vector code. */
static void stretch_bytes(const picture *p, const int8_t *row, int32_t *to) {
    for (int64_t column = 0; column < p->new_width; column++) {
        const tz_neighbours t = p->columns[column];
        const int8_t *left = row + t.low * p->channels, *right = row + t.high * p->channels;
        for (int64_t c = 0; c < p->channels; c++)
            *to++ = left[c] * ONE + (right[c] - left[c]) * (int32_t)t.parts;
    }
}

static void blend_block(const int32_t *restrict upper, const int32_t *restrict lower, int32_t parts,
                        int8_t *restrict y) {
    for (int i = 0; i < BLOCK; i++) {
        const int32_t sum = upper[i] * ONE + (lower[i] - upper[i]) * parts;
        y[i] = (int8_t)((sum + ONE * ONE / 2 - (sum < 0)) >> 20);
    }
}

static void blend_bytes(picture *p, const tz_data *x, int64_t top, int64_t bottom,
                        tz_neighbours row, int8_t *y) {
    if (top == p->held[1] && top != p->held[0]) {
        void *spare = p->upper;
        p->upper = p->lower, p->lower = spare;
        p->held[1] = p->held[0], p->held[0] = top;
    }
    if (top != p->held[0]) stretch_bytes(p, tz_element(x, p->held[0] = top), p->upper);
    if (bottom != p->held[1]) stretch_bytes(p, tz_element(x, p->held[1] = bottom), p->lower);
    const int64_t count = p->new_width * p->channels;
    for (int64_t i = 0; i < count; i += BLOCK)
        blend_block((int32_t *)p->upper + i, (int32_t *)p->lower + i, (int32_t)row.parts,
                    (int8_t *)p->result + i);
    memcpy(y, p->result, (size_t)count);
}

static void blend_words(const picture *p, const tz_data *x, int64_t top, int64_t bottom,
                        tz_neighbours row, const tz_data *y, int64_t at) {
    const int64_t channels = p->channels, count = p->width * channels;
    int64_t *upper = p->upper, *lower = p->lower, *result = p->result;
    tz_load_integers(x, top, 1, count, upper);
    tz_load_integers(x, bottom, 1, count, lower);
    for (int64_t i = 0; i < count; i++)
        upper[i] = upper[i] * ONE + (lower[i] - upper[i]) * row.parts;
    for (int64_t column = 0; column < p->new_width; column++) {
        const tz_neighbours t = p->columns[column];
        const int64_t *left = upper + t.low * channels, *right = upper + t.high * channels;
        for (int64_t c = 0; c < channels; c++) {
            const int64_t sum = left[c] * ONE + (right[c] - left[c]) * t.parts;
            *result++ = (sum + ONE * ONE / 2 - (sum < 0)) >> 20;
        }
    }
    tz_store_integers(y, at, p->new_width * channels, p->result);
}

static tazza_status bilinear_reference(const tz_call *call) {
    const tz_data *x = call->in[0], *y = call->out[0];
    const int64_t channels = x->dims[3], from = x->dims[2] * channels, to = y->dims[2] * channels;
    const tz_neighbours *rows = tz_bilinear_neighbours(call->scratch, call, 1);
    const int64_t room = tz_max(from, to) + BLOCK;
    picture p = {x->dims[2],
                 y->dims[2],
                 channels,
                 tz_bilinear_neighbours(call->scratch, call, 2),
                 TZ_NEW(call->scratch, int64_t, room),
                 TZ_NEW(call->scratch, int64_t, room),
                 TZ_NEW(call->scratch, int64_t, room),
                 {-1, -1}};
    for (int64_t i = 0; i < y->dims[0] * y->dims[1]; i++) {
        const tz_neighbours row = rows[i % y->dims[1]];
        const int64_t first = i / y->dims[1] * x->dims[1];
        const int64_t top = (first + row.low) * from, bottom = (first + row.high) * from;
        if (x->dtype == TAZZA_UINT8)
            blend_floats(&p, x, top, bottom, row, tz_element(y, i * to));
        else if (x->dtype == TAZZA_INT8)
            blend_bytes(&p, x, top, bottom, row, tz_element(y, i * to));
        else
            blend_words(&p, x, top, bottom, row, y, i * to);
    }
    return TAZZA_OK;
}

static tazza_status bilinear_infer(tz_infer *cx) {
    const tz_fact *x = cx->in[0];
    tz_sizes sizes;
    TZ_TRY(tz_infer_rank(cx, 0, 4, 4));
    TZ_TRY(tz_infer_length(cx, 1, "sizes", 2));
    TZ_TRY(tz_infer_sizes(cx, 1, 2, &sizes));
    if (tz_dim_is(x->dims[1], 0) || tz_dim_is(x->dims[2], 0))
        return tz_infer_fail(cx, TAZZA_BAD_SHAPE, "cannot resize the empty %s", tz_show(x).text);
    const bool known = sizes.count == 2;
    return tz_infer_tensor(cx, 0, x->dtype, 4,
                           (const tz_dim[]){x->dims[0], known ? sizes.at[0] : tz_dim_unknown(),
                                            known ? sizes.at[1] : tz_dim_unknown(), x->dims[3]});
}

const tz_op tz_op_bilinear = {
    .name = "tazza.Bilinear",
    .schema = "(X: T, sizes: int64) -> (Y: T); T: int8|uint8|int16",
    .attributes = "align_corners: int = 0 (0|1), half_pixel: int = 0 (0|1)",
    .doc = "Resizes [N,H,W,C] to two sizes. uint8 is interpolated in float32. Signed types use "
           "positions with 10 fractional bits, and round once, with ties away from zero.",
    .shape_inputs = TZ_INPUT(1),
    .infer = bilinear_infer,
    .reference = bilinear_reference,
};
