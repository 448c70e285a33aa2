/* Windows that keep channels apart: depthwise convolution and pooling, vectorised over channels. */
#include <float.h>

#include "backends/cpu/kernels/table.h"
#include "ops/nn/window.h"

enum { PIXELS = 7 }; /* with a row of up to 7 weights, their sums fill 16 registers */

static inline int64_t origin(const tz_sweep *s, int axis, int64_t output) {
    return output * s->stride[axis] - s->pad_begin[axis];
}

/* The taps that fall on the image. */
static inline tz_interval taps_inside(const tz_sweep *s, int axis, int64_t output) {
    int64_t first = origin(s, axis, output);
    if (s->dilation[axis] > 1)
        return tz_interval_inside(first, s->dilation[axis], s->kernel[axis], s->input[axis]);
    int64_t begin = tz_max(-first, 0);
    return (tz_interval){begin, tz_max(begin, tz_min(s->kernel[axis], s->input[axis] - first))};
}

static inline const float *input_row(const tz_sweep *s, const float *image, int64_t row,
                                     int64_t tap) {
    return image + (origin(s, 0, row) + tap * s->dilation[0]) * s->input[1] * s->channels;
}

/* Up to PIXELS outputs of a row, and the input columns that they read. */
typedef struct group {
    const float *line, *weights; /* for the first row of taps that is on the image */
    int64_t first;               /* the offset in a line of the first column, which may be off it */
    int64_t lines, line_step, channels;
    unsigned inside; /* a bit for each column */
    int64_t pixel, pixels, pitch;
    float *out;
} group;

/* Each input is loaded once for all the taps that read it. `whole` spares the checks of bounds. */
TZ_INLINE void depthwise_group(const group g, const tz_finish *finish, const int width,
                               const int stride, const bool whole) {
    const int span = (PIXELS - 1) * stride + width;
    const bool has_bias = finish->addend_count && !finish->addend_steps[0];
    const float *bias = has_bias ? finish->addends[0] : NULL;
    const bool is_usual = finish->addend_count == has_bias;
    const tz_vf low = tz_vsplat(finish->clamps ? finish->low : -INFINITY);
    const tz_vf high = tz_vsplat(finish->clamps ? finish->high : INFINITY);
    for (int64_t next = 0; next < g.channels; next += TZ_LANES) {
        const int64_t c = tz_min(next, g.channels - TZ_LANES); /* the last vector steps back */
        tz_vf sums[PIXELS], w[7];
        const tz_vf start = bias && is_usual ? tz_vload(bias + c) : tz_vsplat(0);
        TZ_UNROLL for (int p = 0; p < PIXELS; p++) sums[p] = start;
        const float *weights = g.weights + c;
        for (int64_t y = 0; y < g.lines; y++) {
            TZ_UNROLL for (int k = 0; k < width; k++, weights += g.channels) w[k] =
                tz_vload(weights);
            int64_t at = y * g.line_step + g.first + c;
            TZ_UNROLL for (int j = 0; j < span; j++, at += g.channels) {
                if (!whole && !(g.inside >> j & 1)) continue;
                __asm__("" : "+r"(at)); /* or GCC keeps every column's offset, on the stack */
                const tz_vf v = tz_vheld(tz_vload(g.line + at));
                TZ_UNROLL for (int p = 0; p < PIXELS; p++) {
                    const int k = j - p * stride;
                    if (k >= 0 && k < width) sums[p] = tz_vfma(v, w[k], sums[p]);
                }
            }
        }
        float *out = g.out + c;
        TZ_UNROLL for (int p = 0; p < PIXELS; p++, out += g.pitch) {
            if (!whole && p >= g.pixels) break;
            tz_vstore(out, is_usual ? tz_vclamp(sums[p], low, high) : sums[p]);
        }
        for (int64_t p = 0; !is_usual && p < g.pixels; p++) {
            out = g.out + p * g.pitch + c;
            tz_vstore(out, tz_vfinish(finish, tz_vload(out), g.pixel + p, c, TZ_LANES));
        }
    }
}

TZ_INLINE void depthwise_pixels(const tz_sweep *s, const float *image, const float *weights,
                                int64_t row, float *out, int64_t pitch, const tz_finish *finish,
                                const int width, const int stride) {
    const int span = (PIXELS - 1) * stride + width;
    const tz_interval rows = taps_inside(s, 0, row);
    group g = {.lines = rows.end - rows.begin, .channels = s->channels, .pitch = pitch};
    g.line = g.lines ? input_row(s, image, row, rows.begin) : image;
    g.weights = weights + (g.lines ? rows.begin * width * s->channels : 0);
    g.line_step = g.lines > 1 ? s->dilation[0] * s->input[1] * s->channels : 0;
    for (; g.pixel < s->output[1]; g.pixel += PIXELS) {
        const int64_t first = origin(s, 1, g.pixel);
        g.first = first * s->channels;
        g.pixels = tz_min(s->output[1] - g.pixel, PIXELS);
        g.out = out + g.pixel * pitch;
        if (first >= 0 && first + span <= s->input[1] && g.pixels == PIXELS) {
            depthwise_group(g, finish, width, stride, true);
            continue;
        }
        g.inside = first <= -span || first >= s->input[1] ? 0 : ~0U << (first < 0 ? -first : 0);
        if (g.inside && first + span > s->input[1]) g.inside &= (1U << (s->input[1] - first)) - 1;
        depthwise_group(g, finish, width, stride, false);
    }
}

/* A window three wide slides along a row with its weights in registers. */
typedef struct slider {
    const float *column; /* in the first of its lines */
    int64_t line_step, channels;
    tz_vf weights[3][3];
    tz_vf sums[3]; /* of the outputs for which the next column is tap 0, 1 and 2 */
} slider;

/* Adds the next column to the sums of the taps that are bits of `taps`. */
TZ_INLINE void add_column(slider *w, const int lines, const unsigned taps, bool inside) {
    TZ_UNROLL for (int y = 0; y < lines; y++) {
        if (!inside) break;
        const tz_vf v = tz_vheld(tz_vload(w->column + y * w->line_step));
        TZ_UNROLL for (int k = 0; k < 3; k++) if (taps >> k & 1) w->sums[k] =
            tz_vfma(v, w->weights[y][k], w->sums[k]);
    }
    if (inside) w->column += w->channels;
}

/* Finishes an output. `left` columns of the image are still to come. */
TZ_INLINE tz_vf slide(slider *w, tz_vf bias, const int lines, const int stride, int64_t left) {
    if (stride == 2) {
        w->sums[1] = w->sums[0];
        add_column(w, lines, 2, left-- > 0);
    }
    w->sums[2] = w->sums[1];
    w->sums[1] = w->sums[0];
    w->sums[0] = bias;
    add_column(w, lines, stride == 1 ? 7 : 5, left > 0);
    return w->sums[2];
}

TZ_INLINE void depthwise_slides(const tz_sweep *s, const float *line, const float *weights,
                                float *out, int64_t pitch, const tz_finish *finish, const int lines,
                                const int stride) {
    const int64_t channels = s->channels, pad = s->pad_begin[1], pixels = s->output[1],
                  left = s->input[1] + pad - (3 - stride), whole = tz_min(left / stride, pixels);
    const tz_vf low = tz_vsplat(finish->clamps ? finish->low : -INFINITY);
    const tz_vf high = tz_vsplat(finish->clamps ? finish->high : INFINITY);
    const float *biases = finish->addend_count ? finish->addends[0] : NULL;
    slider w = {.line_step = lines > 1 ? s->dilation[0] * s->input[1] * channels : 0,
                .channels = channels};
    for (int64_t next = 0; next < channels; next += TZ_LANES) {
        const int64_t c = tz_min(next, channels - TZ_LANES);
        const tz_vf bias = biases ? tz_vload(biases + c) : tz_vsplat(0);
        TZ_UNROLL for (int i = 0; i < 3 * lines; i++) w.weights[i / 3][i % 3] =
            tz_vload(weights + i * channels + c);
        w.column = line + c;
        w.sums[0] = bias;
        add_column(&w, lines, 1, pad == 0);
        if (stride == 1) {
            w.sums[1] = w.sums[0];
            w.sums[0] = bias;
            add_column(&w, lines, 3, true);
        }
        float *to = out + c;
        for (int64_t x = 0; x < whole; x++, to += pitch)
            tz_vstore(to, tz_vclamp(slide(&w, bias, lines, stride, stride), low, high));
        for (int64_t x = whole; x < pixels; x++, to += pitch)
            tz_vstore(to, tz_vclamp(slide(&w, bias, lines, stride, left - x * stride), low, high));
    }
}

static bool try_slides(const tz_sweep *s, const float *image, const float *weights, int64_t row,
                       float *out, int64_t pitch, const tz_finish *finish) {
    const tz_interval rows = taps_inside(s, 0, row);
    if (s->kernel[1] != 3 || s->pad_begin[1] > 1 || s->input[1] < 2 ||
        finish->addend_count > !finish->addend_steps[0])
        return false;
    TZ_UNROLL for (int shape = 0; shape < 4; shape++) {
        const int lines = 2 + shape % 2, stride = 1 + shape / 2;
        if (rows.end - rows.begin != lines || s->stride[1] != stride) continue;
        depthwise_slides(s, input_row(s, image, row, rows.begin),
                         weights + rows.begin * 3 * s->channels, out, pitch, finish, lines, stride);
        return true;
    }
    return false;
}

static void depthwise_any(const tz_sweep *s, const float *image, const float *weights, int64_t row,
                          float *out, int64_t pitch, const tz_finish *finish) {
    const int64_t channels = s->channels;
    const tz_interval rows = taps_inside(s, 0, row);
    for (int64_t x = 0; x < s->output[1]; x++) {
        const tz_interval columns = taps_inside(s, 1, x);
        for (int64_t c = 0, left = channels; left > 0; c += TZ_LANES, left -= TZ_LANES) {
            tz_vf sum = tz_vsplat(0);
            for (int64_t y = rows.begin; y < rows.end; y++) {
                const float *line = input_row(s, image, row, y) + c,
                            *w = weights + y * s->kernel[1] * channels + c;
                for (int64_t k = columns.begin; k < columns.end; k++)
                    sum =
                        tz_vfma(tz_vload_upto(
                                    line + (origin(s, 1, x) + k * s->dilation[1]) * channels, left),
                                tz_vload_upto(w + k * channels, left), sum);
            }
            tz_vstore_upto(out + x * pitch + c, left, tz_vfinish(finish, sum, x, c, left));
        }
    }
}

void TZ_ISA(tz_depthwise)(const tz_sweep *s, const float *image, const float *weights, int64_t row,
                          float *out, int64_t pitch, const tz_finish *finish) {
    const bool usual = s->channels >= TZ_LANES && s->dilation[1] == 1;
    if (usual && try_slides(s, image, weights, row, out, pitch, finish)) return;
#define TRY_SHAPE(width, step)                                                     \
    if (usual && s->kernel[1] == (width) && s->stride[1] == (step)) {              \
        depthwise_pixels(s, image, weights, row, out, pitch, finish, width, step); \
        return;                                                                    \
    }
    TRY_SHAPE(3, 1)
    TRY_SHAPE(3, 2)
    TRY_SHAPE(5, 1)
    TRY_SHAPE(5, 2)
    TRY_SHAPE(7, 1)
    depthwise_any(s, image, weights, row, out, pitch, finish);
}

static int64_t taps_in_padded(const tz_sweep *s, int axis, int64_t output) {
    int64_t padded = s->pad_begin[axis] + s->input[axis] + s->pad_end[axis];
    return tz_interval_inside(output * s->stride[axis], s->dilation[axis], s->kernel[axis], padded)
        .end;
}

/* The greatest in square windows that lie inside the image, from pixel `x` on. Returns the pixel
 * that it stopped at. */
TZ_INLINE int64_t pool_squares(const tz_sweep *s, const float *line, int64_t x, float *out,
                               const int side) {
    const int64_t channels = s->channels, pitch = s->input[1] * channels;
    for (; x < s->output[1] && origin(s, 1, x) + side <= s->input[1]; x++) {
        for (int64_t next = 0; next < channels; next += TZ_LANES) {
            const int64_t c = tz_min(next, channels - TZ_LANES);
            const float *corner = line + origin(s, 1, x) * channels + c;
            tz_vf most = tz_vsplat(-INFINITY);
            TZ_UNROLL for (int i = 0; i < side * side; i++) most =
                tz_vmax(tz_vload(corner + i / side * pitch + i % side * channels), most);
            tz_vstore(out + x * channels + c,
                      tz_vselect(most == -INFINITY, tz_vload(corner), most));
        }
    }
    return x;
}

void TZ_ISA(tz_pool)(const tz_sweep *s, tz_pooling pooling, const float *image, int64_t row,
                     float *out) {
    const int64_t channels = s->channels, step = s->dilation[1] * channels;
    const tz_interval rows = taps_inside(s, 0, row);
    const int64_t side = s->kernel[1];
    const bool has_squares = pooling == TZ_POOL_MAX && channels >= TZ_LANES &&
                             rows.end - rows.begin == side && (side == 2 || side == 3) &&
                             s->dilation[0] == 1 && s->dilation[1] == 1;
    for (int64_t x = 0; x < s->output[1]; x++) {
        if (has_squares && origin(s, 1, x) >= 0) {
            const float *line = input_row(s, image, row, rows.begin);
            x = side == 2 ? pool_squares(s, line, x, out, 2) : pool_squares(s, line, x, out, 3);
            if (x == s->output[1]) break;
        }
        const tz_interval columns = taps_inside(s, 1, x);
        const int64_t width = columns.end - columns.begin;
        const int64_t first = origin(s, 1, x) * channels + columns.begin * step;
        const int64_t count = pooling == TZ_POOL_MEAN_WITH_PADDING
                                  ? taps_in_padded(s, 0, row) * taps_in_padded(s, 1, x)
                                  : (rows.end - rows.begin) * width;
        for (int64_t c = 0, left = channels; left > 0; c += TZ_LANES, left -= TZ_LANES) {
            tz_vf result = tz_vsplat(pooling == TZ_POOL_MAX ? -INFINITY : 0);
            for (int64_t y = rows.begin; y < rows.end; y++) {
                const float *line = input_row(s, image, row, y) + c;
                for (int64_t k = 0; k < width; k++) {
                    tz_vf v = tz_vload_upto(line + first + k * step, left);
                    result = pooling == TZ_POOL_MAX ? tz_vmax(v, result) : result + v;
                }
            }
            if (pooling != TZ_POOL_MAX) {
                result /= (float)count;
            } else if (count) { /* NaN never wins, unless there is nothing else */
                tz_vf any = tz_vload_upto(input_row(s, image, row, rows.begin) + first + c, left);
                result = tz_vselect(result == -INFINITY, any, result);
            } else {
                result = tz_vsplat(-FLT_MAX);
            }
            tz_vstore_upto(out + x * channels + c, left, result);
        }
    }
}

/* The fixed `count` is what makes the inner loop vector code; the last block steps back. */
TZ_INLINE void pool_byte_blocks(const tz_sweep *s, uint8_t flip, const uint8_t *image, int64_t row,
                                uint8_t *out, const int count) {
    const int64_t channels = s->channels;
    const tz_interval rows = taps_inside(s, 0, row);
    for (int64_t x = 0; x < s->output[1]; x++, out += channels) {
        const tz_interval columns = taps_inside(s, 1, x);
        for (int64_t next = 0; next < channels; next += count) {
            const int64_t c = tz_min(next, channels - count);
            uint8_t tops[sizeof(tz_vf)] = {0};
            for (int64_t y = rows.begin; y < rows.end; y++) {
                const int64_t first =
                    (origin(s, 0, row) + y * s->dilation[0]) * s->input[1] + origin(s, 1, x);
                for (int64_t k = columns.begin; k < columns.end; k++) {
                    const uint8_t *pixel = image + (first + k * s->dilation[1]) * channels + c;
                    for (int i = 0; i < count; i++) {
                        const uint8_t key = pixel[i] ^ flip;
                        tops[i] = key > tops[i] ? key : tops[i];
                    }
                }
            }
            for (int i = 0; i < count; i++) out[c + i] = tops[i] ^ flip;
        }
    }
}

void TZ_ISA(tz_pool_bytes)(const tz_sweep *s, uint8_t flip, const uint8_t *image, int64_t row,
                           uint8_t *out) {
    if (s->channels >= (int64_t)sizeof(tz_vf))
        pool_byte_blocks(s, flip, image, row, out, sizeof(tz_vf));
    else if (s->channels >= 16)
        pool_byte_blocks(s, flip, image, row, out, 16);
    else if (s->channels >= 8)
        pool_byte_blocks(s, flip, image, row, out, 8);
    else
        pool_byte_blocks(s, flip, image, row, out, 1);
}
