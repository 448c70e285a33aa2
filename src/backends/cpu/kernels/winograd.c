/* The transforms of F(4x4, 3x3). */
#include "backends/cpu/kernels/winograd.h"

TZ_INLINE void filter_line(tz_vf g0, tz_vf g1, tz_vf g2, tz_vf *out) {
    const float at_a = 1 / (2 * A * A * (A * A - B * B)), at_b = 1 / (2 * B * B * (B * B - A * A));
    const tz_vf even_a = plus(g0, A * A, g2), even_b = plus(g0, B * B, g2);
    out[0] = g0 / (A * A * B * B);
    out[1] = plus(even_a, A, g1) * at_a;
    out[2] = plus(even_a, -A, g1) * at_a;
    out[3] = plus(even_b, B, g1) * at_b;
    out[4] = plus(even_b, -B, g1) * at_b;
    out[5] = g2;
}

TZ_INLINE void input_line(const tz_vf *d, tz_vf *out) {
    const tz_vf even_a = plus(d[4], -B * B, d[2]), odd_a = plus(d[3], -B * B, d[1]);
    const tz_vf even_b = plus(d[4], -A * A, d[2]), odd_b = plus(d[3], -A * A, d[1]);
    out[0] = plus(plus(d[4], -(A * A + B * B), d[2]), A * A * B * B, d[0]);
    out[1] = plus(even_a, A, odd_a);
    out[2] = plus(even_a, -A, odd_a);
    out[3] = plus(even_b, B, odd_b);
    out[4] = plus(even_b, -B, odd_b);
    out[5] = plus(plus(d[5], -(A * A + B * B), d[3]), A * A * B * B, d[1]);
}

TZ_INLINE void output_line(const tz_vf *m, tz_vf *out) {
    const tz_vf even_a = m[1] + m[2], odd_a = m[1] - m[2], even_b = m[3] + m[4],
                odd_b = m[3] - m[4];
    out[0] = m[0] + even_a + even_b;
    out[1] = plus(odd_a * A, B, odd_b);
    out[2] = plus(even_a * (A * A), B * B, even_b);
    out[3] = plus(plus(m[5], A * A * A, odd_a), B * B * B, odd_b);
}

void TZ_ISA(tz_winograd_filter)(const float *filter, int64_t width, float *points, int64_t step) {
    for (int64_t c = 0; c < width; c += TZ_LANES) {
        tz_vf half[3][6], line[6];
        for (int y = 0; y < 3; y++) {
            const float *row = filter + width * 3 * y + c;
            filter_line(tz_vload(row), tz_vload(row + width), tz_vload(row + 2 * width), half[y]);
        }
        for (int x = 0; x < 6; x++) {
            filter_line(half[0][x], half[1][x], half[2][x], line);
            TZ_UNROLL for (int y = 0; y < 6; y++)
                tz_vstore(points + (y * 6 + x) * step + c, line[y]);
        }
    }
}

/* There is at least one whole vector of channels, so the last one can step back. */
void TZ_ISA(tz_winograd_input)(const tz_sweep *s, const float *image, int64_t top, int64_t left,
                               float *points, int64_t step) {
    const int64_t channels = s->channels;
    unsigned inside = 0;
    for (int x = 0; x < 6; x++) inside |= (unsigned)(left + x >= 0 && left + x < s->input[1]) << x;
    for (int64_t next = 0; next < channels; next += TZ_LANES) {
        const int64_t c = tz_min(next, channels - TZ_LANES);
        tz_vf half[6][6], line[6], out[6];
        for (int y = 0; y < 6; y++) {
            const unsigned read = top + y >= 0 && top + y < s->input[0] ? inside : 0;
            const int64_t at = ((top + y) * s->input[1] + left) * channels + c;
            TZ_UNROLL for (int x = 0; x < 6; x++) line[x] =
                read >> x & 1 ? tz_vload(image + (at + x * channels)) : tz_vsplat(0);
            input_line(line, out);
            TZ_UNROLL for (int x = 0; x < 6; x++) half[x][y] = out[x];
        }
        for (int x = 0; x < 6; x++) {
            input_line(half[x], out);
            TZ_UNROLL for (int y = 0; y < 6; y++)
                tz_vstore(points + (y * 6 + x) * step + c, out[y]);
        }
    }
}

void TZ_ISA(tz_winograd_output)(const float *points, int64_t step, int64_t channels,
                                const int64_t pixels[2], int64_t width, int64_t pitch, float *out,
                                const tz_finish *given) {
    const tz_finish finish = *given;
    for (int64_t c = 0, left = channels; left > 0; c += TZ_LANES, left -= TZ_LANES) {
        tz_vf half[4][6], line[6], result[4];
        for (int x = 0; x < 6; x++) {
            TZ_UNROLL for (int y = 0; y < 6; y++) line[y] =
                tz_vload(points + (y * 6 + x) * step + c);
            output_line(line, result);
            TZ_UNROLL for (int y = 0; y < 4; y++) half[y][x] = result[y];
        }
        for (int64_t y = 0; y < pixels[0]; y++) {
            output_line(half[y], result);
            TZ_UNROLL for (int x = 0; x < 4; x++) if (x < pixels[1])
                tz_vstore_upto(out + (y * width + x) * pitch + c, left,
                               tz_vfinish(&finish, result[x], y * width + x, c, left));
        }
    }
}
