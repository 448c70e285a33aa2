/* The gradient of a filter passes through Winograd's transforms backwards. */
#include "backends/cpu/kernels/training_table.h"
#include "backends/cpu/kernels/winograd.h"

/* Evaluates a cubic at the six points. */
TZ_INLINE void slope_line(const tz_vf *d, tz_vf *out) {
    const tz_vf even_a = plus(d[0], A * A, d[2]), odd_a = plus(d[1], A * A, d[3]);
    const tz_vf even_b = plus(d[0], B * B, d[2]), odd_b = plus(d[1], B * B, d[3]);
    out[0] = d[0];
    out[1] = plus(even_a, A, odd_a);
    out[2] = plus(even_a, -A, odd_a);
    out[3] = plus(even_b, B, odd_b);
    out[4] = plus(even_b, -B, odd_b);
    out[5] = d[3];
}

TZ_INLINE void tap_line(const tz_vf *m, tz_vf *out) {
    const float at_a = 1 / (2 * A * A * (A * A - B * B)), at_b = 1 / (2 * B * B * (B * B - A * A));
    const tz_vf even_a = m[1] + m[2], even_b = m[3] + m[4];
    out[0] = plus(plus(m[0] * (1 / (A * A * B * B)), at_a, even_a), at_b, even_b);
    out[1] = plus((m[1] - m[2]) * (A * at_a), B * at_b, m[3] - m[4]);
    out[2] = plus(plus(m[5], A * A * at_a, even_a), B * B * at_b, even_b);
}

/* Each point is written in whole vectors. */
void TZ_ISA(tz_winograd_slopes)(const float *slopes, int64_t channels, const int64_t pixels[2],
                                int64_t width, int64_t pitch, float *points, int64_t step) {
    const int64_t rows = pixels[0], columns = pixels[1];
    TZ_EACH_VECTOR(channels) {
        tz_vf half[6][4], line[4], out[6];
        TZ_UNROLL for (int y = 0; y < 4; y++) {
            TZ_UNROLL for (int x = 0; x < 4; x++) line[x] =
                y < rows && x < columns ? tz_vload_upto(slopes + (y * width + x) * pitch + i, left)
                                        : tz_vsplat(0);
            slope_line(line, out);
            TZ_UNROLL for (int x = 0; x < 6; x++) half[x][y] = out[x];
        }
        for (int x = 0; x < 6; x++) {
            slope_line(half[x], out);
            TZ_UNROLL for (int y = 0; y < 6; y++)
                tz_vstore(points + (y * 6 + x) * step + i, out[y]);
        }
    }
}

void TZ_ISA(tz_winograd_taps)(const float *points, int64_t step, int64_t channels, float *taps,
                              int64_t pitch) {
    TZ_EACH_VECTOR(channels) {
        tz_vf half[3][6], line[6], out[3];
        for (int x = 0; x < 6; x++) {
            TZ_UNROLL for (int y = 0; y < 6; y++) line[y] =
                tz_vload(points + (y * 6 + x) * step + i);
            tap_line(line, out);
            TZ_UNROLL for (int y = 0; y < 3; y++) half[y][x] = out[y];
        }
        for (int y = 0; y < 3; y++) {
            tap_line(half[y], out);
            TZ_UNROLL for (int x = 0; x < 3; x++)
                tz_vstore_upto(taps + (y * 3 + x) * pitch + i, left, out[x]);
        }
    }
}
