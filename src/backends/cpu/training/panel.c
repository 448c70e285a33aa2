#include "backends/cpu/training/panel.h"

enum { LINE = TZ_ALIGNMENT / sizeof(float) };

void tz_plan_fetch(tz_fetches *fetches, const float *first, int64_t rows, int64_t length,
                   int64_t pitch) {
    fetches->all[fetches->count++] =
        (tz_fetch){first, 0, length, pitch, .lines = rows * tz_ceil_div(length, LINE)};
}

void tz_spread_fetches(tz_fetches *fetches, int64_t tiles) {
    for (tz_fetch *f = fetches->all; f < fetches->all + fetches->count; f++)
        if (!f->rate) f->rate = tz_ceil_div(f->lines, tz_max(tiles, 1));
}

static void fetch_some(tz_fetch *fetch) {
    tz_fetch f = *fetch;
    for (const int64_t rest = tz_max(f.lines - f.rate, 0); f.lines > rest; f.lines--) {
        __builtin_prefetch(f.row + f.column, 0, 2);
        if ((f.column += LINE) >= f.length) f.column = 0, f.row += f.pitch;
    }
    *fetch = f;
}

void tz_multiply_panel(const tz_step *step, const tz_panel_product *p) {
    static const int64_t one_tap[] = {0};
    const tz_kernels *kernels = tz_kernels_of(step);
    const tz_training_kernels *training = tz_training_kernels_of(step);
    const int64_t tiles = tz_ceil_div(p->rows, TZ_TILE_ROWS), height = p->rows / tiles,
                  taller = p->rows % tiles;
    tz_tile tile = {.taps = one_tap,
                    .tap_count = 1,
                    .depth = p->depth,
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
        for (int i = 0; p->fetches && i < p->fetches->count; i++) fetch_some(&p->fetches->all[i]);
        if (p->a_pitch)
            training->tile_across(&tile, p->a_pitch);
        else
            kernels->tile(&tile);
        tile.c += tile.rows * p->c_step;
        tile.ahead += tile.ahead_step * p->depth;
    }
}
