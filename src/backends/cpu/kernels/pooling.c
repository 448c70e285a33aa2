/* Pooling, of floats and of bytes. */
#include <float.h>

#include "backends/cpu/kernels/sweep.h"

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
                result /= (float)tz_max(count, 1); /* a window may lie wholly in the padding */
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
