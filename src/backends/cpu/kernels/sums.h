/* What the micro-kernels of products share: a tile of sums in registers. */
#ifndef TZ_BACKENDS_CPU_KERNELS_SUMS_H
#define TZ_BACKENDS_CPU_KERNELS_SUMS_H

#include "backends/cpu/kernels/table.h"

#define EACH_SUM(statement)                                                                \
    TZ_UNROLL for (int i = 0; i < rows; i++) TZ_UNROLL for (int j = 0; j < vectors; j++) { \
        const int64_t column = (int64_t)j * TZ_LANES;                                      \
        (void)column;                                                                      \
        statement;                                                                         \
    }

#define EACH_OF_SIX(X, vectors) \
    X(1, vectors) X(2, vectors) X(3, vectors) X(4, vectors) X(5, vectors) X(6, vectors)
#if TZ_TILE_VECTORS == 4
#define EACH_TILE(X) EACH_OF_SIX(X, 1) EACH_OF_SIX(X, 2) EACH_OF_SIX(X, 3) EACH_OF_SIX(X, 4)
#else
#define EACH_TILE(X) EACH_OF_SIX(X, 1) EACH_OF_SIX(X, 2)
#endif

/* What the end of the tile will touch arrives while it multiplies. */
TZ_INLINE void fetch_results(const tz_tile *t, int64_t row, const int rows, const int vectors) {
    for (int n = -1; t->fetches_results && n < tz_operand_count(&t->finish); n++) {
        const float *lines = n < 0 ? t->c : t->finish.addends[n];
        const int64_t step = n < 0 ? t->c_step : t->finish.addend_steps[n];
        if (step)
            EACH_SUM(if (column % 16 == 0) __builtin_prefetch(lines + (row + i) * step + column))
    }
}

TZ_INLINE void store_sums(const tz_tile *t, int64_t row, tz_vf (*sums)[TZ_TILE_VECTORS],
                          const int rows, const int vectors) {
    /* Only a row's last vector can be partial. */
    int64_t left[TZ_TILE_VECTORS];
    TZ_UNROLL for (int j = 0; j < vectors; j++) left[j] =
        j + 1 < vectors ? TZ_LANES : t->columns - j * TZ_LANES;
    float *c = t->c;
    const int64_t c_step = t->c_step;
    const tz_finish *finish = &t->finish;
    for (int n = t->accumulates ? -1 : 0; n < finish->addend_count; n++) {
        const float *addend = n < 0 ? c : finish->addends[n];
        const int64_t step = n < 0 ? c_step : finish->addend_steps[n];
        EACH_SUM(sums[i][j] += tz_vload_upto(addend + (row + i) * step + column, left[j]))
    }
    if (finish->clamps)
        EACH_SUM(sums[i][j] =
                     tz_vclamp(sums[i][j], tz_vsplat(finish->low), tz_vsplat(finish->high)))
    EACH_SUM(tz_vstore_upto(c + (row + i) * c_step + column, left[j], sums[i][j]))
}

#endif
