#include "backends/cpu/gemm_rows.h"

#include <string.h>

void tz_gemm_copy_rows(tz_gemm *g, tz_arena *arena) {
    static const int64_t one_tap[] = {0};
    enum { LINE = TZ_ALIGNMENT / sizeof(float), SETS = 256 };
    if (!g->pairing.depth && (!g->gated_rows || g->crossing)) return;
    g->source = tz_arena_copy(arena, g, 1, sizeof *g);
    if (g->pairing.depth) g->depth = g->pairing.depth;
    g->taps = one_tap;
    g->tap_count = g->grid_rank = 1;
    g->grid[0] = g->rows;
    /* A tile's rows must not all fall into the same few sets of the cache. */
    g->grid_strides[0] = g->depth % SETS ? g->depth : g->depth + LINE;
}

/* Gives the kernel runs of rows that are evenly spaced and have the same gates. */
static void copy_runs(const tz_gemm *g, tz_row_range range, tz_row_copy copy,
                      void (*kernel)(const tz_row_copy *)) {
    const int last = g->grid_rank - 1;
    tz_row_walk rows;
    tz_seek_row(g, range.a, range.first, &rows);
    copy.from_step = g->grid_strides[last];
    copy.taps = g->taps;
    copy.tap_count = g->tap_count;
    for (int64_t row = range.first, end = row + range.count; row < end; row += copy.count) {
        copy.count = tz_min(end - row, g->grid[last] - rows.index[last]);
        if (range.gates) {
            copy.count = tz_min(copy.count, g->gated_rows - row % g->gated_rows);
            copy.gates = range.gates + row / g->gated_rows * g->depth;
        }
        copy.from = tz_take_rows(g, &rows, copy.count);
        kernel(&copy);
        copy.to += copy.count * copy.to_step;
    }
}

void tz_copy_block(const tz_gemm *g, tz_row_range range, float *to) {
    const tz_row_copy copy = {
        .depth = g->source->depth, .to = to, .to_step = g->grid_strides[0], .pairs = g->depth};
    copy_runs(g->source, range, copy,
              g->pairing.depth ? g->kernels->pair_rows : g->kernels->gate_rows);
}

void tz_cross_block(const tz_gemm *g, tz_row_range range, int64_t b_row, float *to) {
    enum { TOGETHER = 8 };
    const int64_t depth = tz_min(g->crossing->piece, g->tap_count * g->depth - b_row),
                  pitch = tz_crossed_pitch(g->crossing), first_tap = b_row / g->depth,
                  skip = b_row % g->depth;
    tz_row_walk rows;
    tz_seek_row(g, range.a, range.first, &rows);
    for (int64_t left = range.count; left > 0; left -= TOGETHER, to += TOGETHER * pitch) {
        if (range.gates)
            copy_runs(g,
                      (tz_row_range){range.a + skip, range.gates + skip,
                                     range.first + range.count - left, tz_min(left, TOGETHER)},
                      (tz_row_copy){.depth = depth, .to = to, .to_step = pitch},
                      g->kernels->gate_rows);
        const float *from[TOGETHER];
        for (int64_t i = 0; i < tz_min(left, TOGETHER); i++) {
            const float *row = tz_take_rows(g, &rows, 1);
            from[i] = range.gates ? to + i * pitch : row + g->taps[first_tap] + skip;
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
