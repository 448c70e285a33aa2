/* Convolution with one filter for each channel. */
#include "backends/cpu/kernels/sweep.h"

enum { PIXELS = 7 }; /* with a row of up to 7 weights, their sums fill 16 registers */

/* Up to PIXELS outputs of a row, and the input columns that they read. */
typedef struct group {
    const float *line, *weights; /* for the first row of taps that is on the image */
    int64_t first;               /* the offset in a line of the first column, which may be off it */
    int64_t lines, line_step, channels;
    int64_t dilation; /* its outputs are as far apart as its taps */
    unsigned inside;  /* a bit for each column */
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
            TZ_UNROLL for (int j = 0; j < span; j++, at += g.dilation * g.channels) {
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
        TZ_UNROLL for (int p = 0; p < PIXELS; p++, out += g.dilation * g.pitch) {
            if (!whole && p >= g.pixels) break;
            tz_vstore(out, is_usual ? tz_vclamp(sums[p], low, high) : sums[p]);
        }
        for (int64_t p = 0; !is_usual && p < g.pixels; p++) {
            out = g.out + p * g.dilation * g.pitch + c;
            tz_vstore(out,
                      tz_vfinish(finish, tz_vload(out), g.pixel + p * g.dilation, c, TZ_LANES));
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
    g.dilation = stride == 1 ? s->dilation[1] : 1;
    for (int64_t phase = 0; phase < tz_min(g.dilation, s->output[1]); phase++) {
        for (g.pixel = phase; g.pixel < s->output[1]; g.pixel += PIXELS * g.dilation) {
            int64_t first = origin(s, 1, g.pixel), end = s->input[1] - first,
                    left = s->output[1] - g.pixel;
            g.first = first * s->channels;
            g.out = out + g.pixel * pitch;
            if (g.dilation > 1) { /* count in the columns of this phase */
                const tz_interval inside = tz_interval_inside(first, g.dilation, span, s->input[1]);
                first = -inside.begin, end = inside.end, left = tz_ceil_div(left, g.dilation);
            }
            g.pixels = tz_min(left, PIXELS);
            if (first >= 0 && end >= span && g.pixels == PIXELS) {
                depthwise_group(g, finish, width, stride, true);
                continue;
            }
            g.inside = first <= -span || end <= 0 ? 0 : ~0U << (first < 0 ? -first : 0);
            if (g.inside && end < span) g.inside &= (1U << end) - 1;
            depthwise_group(g, finish, width, stride, false);
        }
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

/* Rows that have the same taps on the image. */
typedef struct band {
    const float *line, *weights; /* for the first of those */
    int64_t rows, pitch;         /* in bytes */
    char *out;
    bool rounds;
} band;

TZ_INLINE void store(char *to, tz_vf v, bool rounds) {
#ifdef TZ_TARGET_avx512
    if (rounds) {
        __m256i halves;
        __asm__("vcvtneps2bf16 %1, %0" : "=v"(halves) : "v"(v));
        memcpy(to, &halves, sizeof halves);
        return;
    }
#endif
    (void)rounds;
    memcpy(to, &v, sizeof v);
}

/* A vector of channels goes down all the rows, so that its columns stay in the first-level cache.
 */
TZ_INLINE void depthwise_slides(const tz_sweep *s, const band b, const tz_finish *finish,
                                const int lines, const int stride) {
    const int64_t channels = s->channels, pad = s->pad_begin[1], pixels = s->output[1],
                  left = s->input[1] + pad - (3 - stride), whole = tz_min(left / stride, pixels),
                  row_step = b.rows > 1 ? s->stride[0] * s->input[1] * channels : 0;
    const tz_vf low = tz_vsplat(finish->clamps ? finish->low : -INFINITY);
    const tz_vf high = tz_vsplat(finish->clamps ? finish->high : INFINITY);
    const float *biases = finish->addend_count ? finish->addends[0] : NULL;
    slider w = {.line_step = s->dilation[0] * s->input[1] * channels, .channels = channels};
    for (int64_t next = 0; next < channels; next += TZ_LANES) {
        const int64_t c = tz_min(next, channels - TZ_LANES);
        const tz_vf bias = biases ? tz_vload(biases + c) : tz_vsplat(0);
        TZ_UNROLL for (int i = 0; i < 3 * lines; i++) w.weights[i / 3][i % 3] =
            tz_vload(b.weights + i * channels + c);
        char *to = b.out + c * (b.rounds ? 2 : 4);
        for (int64_t y = 0; y < b.rows; y++) {
            w.column = b.line + y * row_step + c;
            w.sums[0] = bias;
            add_column(&w, lines, 1, pad == 0);
            if (stride == 1) {
                w.sums[1] = w.sums[0];
                w.sums[0] = bias;
                add_column(&w, lines, 3, true);
            }
            for (int64_t x = whole; x > 0; x--, to += b.pitch)
                store(to, tz_vclamp(slide(&w, bias, lines, stride, stride), low, high), b.rounds);
            for (int64_t x = whole; x < pixels; x++, to += b.pitch)
                store(to, tz_vclamp(slide(&w, bias, lines, stride, left - x * stride), low, high),
                      b.rounds);
        }
    }
}

/* Each is a function of its own, or its loop would keep counters and steps on the stack. */
#define DEFINE_SLIDES(lines, stride)                                 \
    static __attribute__((noinline)) void slides_##lines##_##stride( \
        const tz_sweep *s, const band *b, const tz_finish *finish) { \
        depthwise_slides(s, *b, finish, lines, stride);              \
    }
DEFINE_SLIDES(2, 1)
DEFINE_SLIDES(2, 2)
DEFINE_SLIDES(3, 1)
DEFINE_SLIDES(3, 2)

int64_t TZ_ISA(tz_depthwise_band)(const tz_sweep *s, const float *image, const float *weights,
                                  int64_t row, int64_t most, void *out, int64_t pitch,
                                  const tz_finish *finish, bool rounds) {
    const tz_interval taps = taps_inside(s, 0, row);
    const int64_t lines = taps.end - taps.begin;
    if (s->channels < TZ_LANES || lines < 2 || lines > 3 || !tz_can_slide(s, finish)) return 0;
    band b = {input_row(s, image, row, taps.begin),
              weights + taps.begin * 3 * s->channels,
              1,
              pitch * (rounds ? 2 : 4),
              out,
              rounds};
    for (; b.rows < most; b.rows++) {
        const tz_interval next = taps_inside(s, 0, row + b.rows);
        if (next.begin != taps.begin || next.end != taps.end) break;
    }
    if (s->stride[1] == 1)
        (lines == 2 ? slides_2_1 : slides_3_1)(s, &b, finish);
    else
        (lines == 2 ? slides_2_2 : slides_3_2)(s, &b, finish);
    return b.rows;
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
    const bool usual = s->channels >= TZ_LANES && (s->dilation[1] == 1 || s->stride[1] == 1);
    if (TZ_ISA(tz_depthwise_band)(s, image, weights, row, 1, out, pitch, finish, false)) return;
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
