/* Products as dot products along the depth, for when B's columns are contiguous and either they or
 * the rows of A are too few to fill a tile. */
#include "backends/cpu/kernels/table.h"

enum { PANEL = TZ_LANES * TZ_TILE_VECTORS };

#define EACH_SUM(statement)                                                                \
    TZ_UNROLL for (int i = 0; i < rows; i++) TZ_UNROLL for (int j = 0; j < columns; j++) { \
        statement;                                                                         \
    }

TZ_INLINE void dot(const tz_tile *t, const float *const *a, const float *b, float *out,
                   const int rows, const int columns) {
    tz_vf sums[TZ_TILE_ROWS][TZ_TILE_VECTORS];
    const int64_t whole = t->depth & -TZ_LANES, left = t->depth - whole, step = t->b_step;
    EACH_SUM(sums[i][j] = tz_vsplat(0))
    for (int64_t tap = 0; tap < t->tap_count; tap++, b += left) {
        int64_t k = t->taps[tap];
        for (const int64_t end = k + whole; k < end; k += TZ_LANES, b += TZ_LANES) {
            EACH_SUM(sums[i][j] = tz_vfma(tz_vload(a[i] + k), tz_vload(b + j * step), sums[i][j]))
            /* Columns are too short for the hardware to get ahead of them. */
            if (columns > 1) EACH_SUM(if (!i) __builtin_prefetch(b + (columns + j) * step, 0, 2))
        }
        if (left)
            EACH_SUM(sums[i][j] = tz_vfma(tz_vload_first(a[i] + k, left),
                                          tz_vload_first(b + j * step, left), sums[i][j]))
    }
    EACH_SUM(out[i * PANEL + j] = tz_vfold(sums[i][j], tz_vadd)[0])
}

static void dot_rows(const tz_tile *t, const float *const *a, float *out, bool all_rows) {
    int64_t j = 0;
    for (; j + TZ_TILE_VECTORS <= t->columns; j += TZ_TILE_VECTORS)
        if (all_rows)
            dot(t, a, t->b + j * t->b_step, out + j, TZ_TILE_ROWS, TZ_TILE_VECTORS);
        else
            dot(t, a, t->b + j * t->b_step, out + j, 1, TZ_TILE_VECTORS);
    for (; j < t->columns; j++)
        if (all_rows)
            dot(t, a, t->b + j * t->b_step, out + j, TZ_TILE_ROWS, 1);
        else
            dot(t, a, t->b + j * t->b_step, out + j, 1, 1);
}

void TZ_ISA(tz_dots)(const tz_tile *t) {
    float sums[TZ_TILE_ROWS * PANEL];
    if (t->rows > TZ_TILE_ROWS / 2) {
        const float *a[TZ_TILE_ROWS];
        for (int i = 0; i < TZ_TILE_ROWS; i++) a[i] = t->a[i < t->rows ? i : 0];
        dot_rows(t, a, sums, true);
    } else {
        for (int64_t i = 0; i < t->rows; i++) dot_rows(t, t->a + i, sums + i * PANEL, false);
    }
    for (int64_t i = 0; i < t->rows; i++) {
        for (int64_t j = 0, left = t->columns; left > 0; j += TZ_LANES, left -= TZ_LANES) {
            float *c = t->c + i * t->c_step + j;
            tz_vf v = tz_vload_upto(sums + i * PANEL + j, left);
            if (t->accumulates) v += tz_vload_upto(c, left);
            tz_vstore_upto(c, left, tz_vfinish(&t->finish, v, i, j, left));
        }
    }
}
