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

/* Walks a pointer down the rows. Without the barrier GCC keeps each row's offset, on the stack. */
#define EACH_SUM_AT(line, step, statement)                \
    TZ_UNROLL for (int i = 0; i < rows; i++) {            \
        __asm__("" : "+r"(line));                         \
        TZ_UNROLL for (int j = 0; j < vectors; j++) {     \
            const int64_t column = (int64_t)j * TZ_LANES; \
            statement;                                    \
        }                                                 \
        if (i + 1 < rows) (line) += (step);               \
    }

/* Vector `j` of a row of `columns`. Only the last can be partial, and masks need no branch. */
TZ_INLINE tz_vf load_part(const float *from, int columns, const int j, const int vectors) {
    if (j + 1 < vectors) return tz_vload(from);
#ifdef TZ_TARGET_avx512
    return tz_vload_first(from, columns - j * TZ_LANES);
#else
    return tz_vload_upto(from, columns - j * TZ_LANES);
#endif
}

TZ_INLINE void store_part(float *to, int columns, const int j, const int vectors, tz_vf v) {
    if (j + 1 < vectors) {
        tz_vstore(to, v);
        return;
    }
#ifdef TZ_TARGET_avx512
    tz_vstore_first(to, columns - j * TZ_LANES, v);
#else
    tz_vstore_upto(to, columns - j * TZ_LANES, v);
#endif
}

/* The halves of tz_vclamp. */
#ifdef TZ_TARGET_neon
TZ_INLINE tz_vf at_least(tz_vf v, tz_vf low) { return vmaxq_f32(low, v); }
TZ_INLINE tz_vf at_most(tz_vf v, tz_vf high) { return vminq_f32(high, v); }
#else
TZ_INLINE tz_vf at_least(tz_vf v, tz_vf low) { return tz_vmax(low, v); }
TZ_INLINE tz_vf at_most(tz_vf v, tz_vf high) { return tz_vmin(high, v); }
#endif

/* What the end of the tile will touch arrives while it multiplies. */
TZ_INLINE void fetch_results(const tz_tile *t, int64_t row, const int rows, const int vectors) {
    for (int n = -1; t->fetches_results && n < tz_operand_count(&t->finish); n++) {
        const int64_t step = n < 0 ? t->c_step : t->finish.addend_steps[n];
        if (!step) continue;
        const float *line = (n < 0 ? t->c : t->finish.addends[n]) + row * step;
        EACH_SUM_AT(line, step, if (column % 16 == 0) __builtin_prefetch(line + column))
    }
}

/* Starts from the first addend if that is a bias, and returns how many addends it took. */
TZ_INLINE int start_sums(const tz_tile *t, tz_vf (*sums)[TZ_TILE_VECTORS], const int rows,
                         const int vectors) {
    const bool has_bias = t->finish.addend_count && !t->finish.addend_steps[0];
    tz_vf bias[TZ_TILE_VECTORS] = {0};
    TZ_UNROLL for (int j = 0; j < vectors; j++) if (has_bias) bias[j] =
        load_part(t->finish.addends[0] + (int64_t)j * TZ_LANES, t->columns, j, vectors);
    EACH_SUM(sums[i][j] = bias[j])
    return has_bias;
}

/* With the addends from `first` on. */
TZ_INLINE void end_sums(const tz_tile *t, int64_t row, int first, tz_vf (*sums)[TZ_TILE_VECTORS],
                        const int rows, const int vectors) {
    const tz_finish *finish = &t->finish;
    const int columns = t->columns;
    const int64_t c_step = t->c_step;
    float *c = t->c + row * c_step;
    for (int n = first - t->accumulates; n < finish->addend_count; n++) {
        const int64_t step = n < first ? c_step : finish->addend_steps[n];
        const float *line = n < first ? c : finish->addends[n] + row * step;
        EACH_SUM_AT(line, step, sums[i][j] += load_part(line + column, columns, j, vectors))
    }
    if (finish->clamps) { /* these take the multiplier's turns, so Relu gets only the first */
        const tz_vf low = tz_vsplat(finish->low), high = tz_vsplat(finish->high);
        EACH_SUM(sums[i][j] = at_least(sums[i][j], low))
        if (finish->high < INFINITY) EACH_SUM(sums[i][j] = at_most(sums[i][j], high))
    }
    EACH_SUM_AT(c, c_step, store_part(c + column, columns, j, vectors, sums[i][j]))
}

TZ_INLINE void store_sums(const tz_tile *t, int64_t row, tz_vf (*sums)[TZ_TILE_VECTORS],
                          const int rows, const int vectors) {
    end_sums(t, row, 0, sums, rows, vectors);
}

#endif
