/* Convolution whose groups are narrower than a vector. Each member of a group is spread over the
 * group's lanes in turn. */
#include "backends/cpu/kernels/sweep.h"

enum { PIXELS = TZ_TILE_VECTORS == 4 ? 7 : 6 }; /* as many as the registers hold */

#define EACH_PIXEL TZ_UNROLL for (int p = 0; p < PIXELS; p++)

TZ_INLINE void add_tap(const tz_sweep *s, int members, const float *line, int64_t column,
                       const float *weights, tz_vf *sums) {
    const int64_t step = s->stride[1];
    tz_vf v[PIXELS];
    if (column >= 0 && column + (PIXELS - 1) * step < s->input[1])
        EACH_PIXEL v[p] = tz_vload(line + (column + p * step) * s->channels);
    else
        EACH_PIXEL v[p] = (uint64_t)(column + p * step) < (uint64_t)s->input[1]
                              ? tz_vload(line + (column + p * step) * s->channels)
                              : tz_vsplat(0);
    tz_vi order = tz_vlane_numbers() & -members;
    for (int member = 0; member < members; member++, order += 1, weights += s->channels) {
        const tz_vf w = tz_vheld(tz_vload(weights));
        EACH_PIXEL sums[p] = tz_vfma(tz_vpermute(v[p], order), w, sums[p]);
    }
}

void TZ_ISA(tz_grouped)(const tz_sweep *s, int members, const float *image, const float *weights,
                        int64_t row, float *out, int64_t pitch, const tz_finish *finish) {
    const tz_interval rows = taps_inside(s, 0, row);
    for (int64_t next = 0; next < s->channels; next += TZ_LANES) {
        const int64_t c = tz_min(next, s->channels - TZ_LANES); /* the last vector steps back */
        for (int64_t x = 0; x < s->output[1]; x += PIXELS) {
            tz_vf sums[PIXELS];
            EACH_PIXEL sums[p] = tz_vsplat(0);
            for (int64_t y = rows.begin; y < rows.end; y++)
                for (int64_t k = 0; k < s->kernel[1]; k++)
                    add_tap(s, members, input_row(s, image, row, y) + c,
                            origin(s, 1, x) + k * s->dilation[1],
                            weights + (y * s->kernel[1] + k) * members * s->channels + c, sums);
            EACH_PIXEL if (x + p < s->output[1]) tz_vstore(
                out + (x + p) * pitch + c, tz_vfinish(finish, sums[p], x + p, c, TZ_LANES));
        }
    }
}
