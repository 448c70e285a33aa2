/* The loop around the tile, for products whose operands the caller keeps in cache. */
#include "backends/cpu/training/training.h"

void tz_multiply_panel(const tz_kernels *kernels, const tz_panel_product *p) {
    static const int64_t one_tap[] = {0};
    const int64_t tiles = tz_ceil_div(p->rows, TZ_TILE_ROWS), height = p->rows / tiles,
                  taller = p->rows % tiles;
    tz_tile tile = {.taps = p->a_columns ? p->a_columns : one_tap,
                    .tap_count = p->a_columns ? p->depth : 1,
                    .depth = p->a_columns ? 1 : p->depth,
                    .b = p->b,
                    .b_step = p->b_step,
                    .c = p->c,
                    .c_step = p->c_step,
                    .columns = (int)p->columns,
                    .accumulates = p->accumulates,
                    .fetches_results = true,
                    .ahead = (const char *)(p->next_b ? p->next_b : p->b)};
    if (p->next_b) tile.ahead_step = tz_ceil_div(p->b_step * (int64_t)sizeof(float), tiles);
    const float *a = p->a;
    for (int64_t t = 0; t < tiles; t++) {
        tile.rows = (int)(height + (t < taller));
        for (int i = 0; i < tile.rows; i++, a += p->a_step) tile.a[i] = a;
        kernels->tile(&tile);
        tile.c += tile.rows * p->c_step;
        tile.ahead += tile.ahead_step * p->depth;
    }
}
