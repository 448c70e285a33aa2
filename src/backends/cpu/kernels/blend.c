#include "backends/cpu/kernels/table.h"

enum { VECTORS = 4 };

/* `vectors` whole vectors of channels from `channel` on; or with none, the rest. */
TZ_INLINE void blend_channels(const tz_blend *b, int64_t channel, int vectors, float *out) {
    const int64_t left = vectors ? TZ_LANES : b->channels - channel;
    const int count = vectors ? vectors : 1;
    tz_vf sums[VECTORS] = {0};
    for (int64_t y = 0; y < b->size[0]; y++) {
        const float *pixel = b->pixels + y * b->pitch + channel;
        for (int64_t x = 0; x < b->size[1]; x++, pixel += b->channels) {
            const float weight = b->weights[0][y] * b->weights[1][x];
            if (weight == 0) continue; /* between samples */
            TZ_UNROLL for (int v = 0; v < count; v++) sums[v] =
                tz_vfma(tz_vsplat(weight), tz_vload_upto(pixel + v * TZ_LANES, left), sums[v]);
        }
    }
    TZ_UNROLL for (int v = 0; v < count; v++)
        tz_vstore_upto(out + channel + v * TZ_LANES, left, sums[v]);
}

void TZ_ISA(tz_blend)(const tz_blend *blend, float *out) {
    int64_t channel = 0;
    for (; channel + VECTORS * TZ_LANES <= blend->channels; channel += VECTORS * TZ_LANES)
        blend_channels(blend, channel, VECTORS, out);
    for (; channel < blend->channels; channel += TZ_LANES) blend_channels(blend, channel, 0, out);
}
