#include "backends/cpu/gemm_rows.h"

#include <string.h>

void tz_cross_block(const tz_gemm *g, const float *a, int64_t first, int64_t count, int64_t b_row,
                    float *to) {
    enum { TOGETHER = 8 };
    const int64_t depth = tz_min(g->crossing->piece, g->tap_count * g->depth - b_row),
                  pitch = tz_crossed_pitch(g->crossing), first_tap = b_row / g->depth,
                  skip = b_row % g->depth;
    tz_row_walk rows;
    tz_seek_row(g, a, first, &rows);
    for (int64_t left = count; left > 0; left -= TOGETHER, to += TOGETHER * pitch) {
        const float *from[TOGETHER];
        for (int64_t i = 0; i < tz_min(left, TOGETHER); i++) {
            const float *row = tz_take_rows(g, &rows, 1);
            from[i] = row + g->taps[first_tap] + skip;
            if (skip + depth <= g->depth) continue;
            from[i] = to + i * pitch;
            for (int64_t done = 0, tap = first_tap, at = skip; done < depth; tap++, at = 0) {
                const int64_t run = tz_min(g->depth - at, depth - done);
                memcpy(to + i * pitch + done, row + g->taps[tap] + at, (size_t)run * sizeof(float));
                done += run;
            }
        }
        g->kernels->cross_rows(tz_min(left, TOGETHER), depth, from, g->crossing->factors + b_row,
                               to, pitch);
    }
}
