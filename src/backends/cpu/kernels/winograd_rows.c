/* The transforms of Winograd's method along one axis, by interpolation at 0, 1, -1, 2, -2, 1/2,
 * -1/2 and infinity. These eight points give 9 - r outputs of a filter of r taps. */
#include "backends/cpu/kernels/table.h"

TZ_INLINE tz_vf plus(tz_vf sum, float factor, tz_vf v) {
    return tz_vfma(tz_vsplat(factor), v, sum);
}

/* There is at least one whole vector of channels, so the last one can step back. */
void TZ_ISA(tz_row_input)(int64_t channels, const float *const *pixels, float *points,
                          int64_t step) {
    for (int64_t next = 0; next < channels; next += TZ_LANES) {
        const int64_t c = tz_min(next, channels - TZ_LANES);
        tz_vf d[TZ_ROW_POINTS];
        TZ_UNROLL for (int i = 0; i < TZ_ROW_POINTS; i++) d[i] =
            pixels[i] ? tz_vload(pixels[i] + c) : tz_vsplat(0);
        const tz_vf even[] = {plus(d[2] + d[6], -4.25F, d[4]),
                              plus(plus(d[6], 0.25F, d[2]), -1.25F, d[4]),
                              plus(plus(d[6], 4, d[2]), -5, d[4])};
        const tz_vf odd[] = {plus(d[1] + d[5], -4.25F, d[3]),
                             plus(plus(d[1] * 0.5F, -2.5F, d[3]), 2, d[5]),
                             plus(plus(d[1] * 2, -2.5F, d[3]), 0.5F, d[5])};
        tz_vstore(points + c, plus(d[6] - d[0], 5.25F, d[2] - d[4]));
        TZ_UNROLL for (int64_t i = 0; i < 3; i++) {
            tz_vstore(points + (2 * i + 1) * step + c, even[i] + odd[i]);
            tz_vstore(points + (2 * i + 2) * step + c, even[i] - odd[i]);
        }
        tz_vstore(points + 7 * step + c, plus(d[7] - d[1], 5.25F, d[3] - d[5]));
    }
}

void TZ_ISA(tz_row_output)(const float *points, int64_t step, int64_t channels, int outputs,
                           int written, int64_t dilation, int64_t pitch, float *out,
                           const tz_finish *given) {
    const tz_finish finish = *given;
    for (int64_t c = 0, left = channels; left > 0; c += TZ_LANES, left -= TZ_LANES) {
        tz_vf m[TZ_ROW_POINTS];
        TZ_UNROLL for (int i = 0; i < TZ_ROW_POINTS; i++) m[i] = tz_vload(points + i * step + c);
        const tz_vf even[] = {m[1] + m[2], m[3] + m[4], m[5] + m[6]};
        const tz_vf odd[] = {m[1] - m[2], m[3] - m[4], m[5] - m[6]};
        TZ_UNROLL for (int i = 0; i < TZ_ROW_POINTS - 2; i++) {
            if (i >= written) break;
            const tz_vf *v = i % 2 ? odd : even;
            tz_vf y = plus(plus(v[0], (float)(1 << i), v[1]), 1 / (float)(1 << i), v[2]);
            if (i == 0) y += m[0];
            if (i == outputs - 1) y += m[7];
            tz_vstore_upto(out + i * dilation * pitch + c, left,
                           tz_vfinish(&finish, y, i * dilation, c, left));
        }
    }
}
