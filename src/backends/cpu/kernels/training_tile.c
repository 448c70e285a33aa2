/* The tile for an A that is transposed, as in the gradient of any weight. */
#include "backends/cpu/kernels/sums.h"
#include "backends/cpu/kernels/training_table.h"

TZ_INLINE void multiply(const tz_tile *t, int64_t a_pitch, const int rows, const int vectors) {
    tz_vf sums[TZ_TILE_ROWS][TZ_TILE_VECTORS];
    EACH_SUM(sums[i][j] = tz_vsplat(0))
    fetch_results(t, 0, rows, vectors);
    const float *a = t->a[0], *b = t->b;
    for (int64_t k = t->depth, b_step = t->b_step; k > 0; k--, a += a_pitch, b += b_step)
        EACH_SUM(sums[i][j] = tz_vfma(tz_vsplat(a[i]), tz_vload(b + column), sums[i][j]))
    store_sums(t, 0, sums, rows, vectors);
}

#define DEFINE(rows, vectors)                                                  \
    static void across_##rows##x##vectors(const tz_tile *t, int64_t a_pitch) { \
        multiply(t, a_pitch, rows, vectors);                                   \
    }
#define ENTRY(rows, vectors) across_##rows##x##vectors,

EACH_TILE(DEFINE)

void TZ_ISA(tz_tile_across)(const tz_tile *tile, int64_t a_pitch) {
    static void (*const shapes[])(const tz_tile *, int64_t) = {EACH_TILE(ENTRY)};
    shapes[(tile->columns - 1) / TZ_LANES * TZ_TILE_ROWS + tile->rows - 1](tile, a_pitch);
}
