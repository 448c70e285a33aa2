#include "backends/cpu/amx.h"

#include <stdlib.h>

#include "backends/cpu/amx_instructions.h"

#if TZ_HAS_TILES

/* Four tiles of sums, named by their halves of the rows and the columns, use each of the other four
 * twice for each load. All have the same shape, so that no edge needs another configuration. */
enum { UPPER_LEFT, UPPER_RIGHT, LOWER_LEFT, LOWER_RIGHT, UPPER, LOWER, LEFT, RIGHT };
enum { SIDE = 16, LINE = SIDE * sizeof(float), PANEL = 4 * SIDE };

bool tz_amx_acquire(void) {
    static _Atomic int answer; /* 0 until it is known */
    const char *cap = getenv("TAZZA_ISA");
    if (cap && *cap) return false;
    if (!answer) answer = tz_request_tiles() ? 1 : -1;
    return answer > 0;
}

void tz_amx_enter(tz_amx_configuration *before) {
    static const tz_amx_configuration squares = {
        .palette = 1,
        .row_bytes = {LINE, LINE, LINE, LINE, LINE, LINE, LINE, LINE},
        .rows = {SIDE, SIDE, SIDE, SIDE, SIDE, SIDE, SIDE, SIDE}};
    TZ_SAVE_TILES(before);
    TZ_CONFIGURE_TILES(&squares);
}

/* Released tiles cost nothing at a context switch, and let the core sleep deeply. */
void tz_amx_leave(const tz_amx_configuration *before) {
    if (before->palette)
        TZ_CONFIGURE_TILES(before);
    else
        TZ_RELEASE_TILES();
}

/* Up to 32 columns. Each load comes just before its first use, since tiles are not renamed. */
static inline __attribute__((always_inline)) void multiply(const tz_tile *t, int64_t a_step,
                                                           int64_t column, float *sums,
                                                           const bool tall, const bool wide) {
    const int64_t size = sizeof(float), depth = t->depth, b_step = t->b_step,
                  fetched = column ? 0 : t->ahead_step * TZ_AMX_DEPTH;
    const float *a = t->a[0], *b = t->b + column;
    const char *ahead = t->ahead;
    TZ_ZERO_TILE(UPPER_LEFT);
    if (wide) TZ_ZERO_TILE(UPPER_RIGHT);
    if (tall) TZ_ZERO_TILE(LOWER_LEFT);
    if (tall && wide) TZ_ZERO_TILE(LOWER_RIGHT);
    for (int64_t k = 0; k < depth; k += TZ_AMX_DEPTH, ahead += fetched) {
        TZ_LOAD_TILE(UPPER, a + k, a_step * size);
        TZ_LOAD_TILE(LEFT, b + k * b_step, b_step * size);
        TZ_MULTIPLY_TILES(UPPER_LEFT, UPPER, LEFT);
        if (wide) TZ_LOAD_TILE(RIGHT, b + k * b_step + SIDE, b_step * size);
        if (wide) TZ_MULTIPLY_TILES(UPPER_RIGHT, UPPER, RIGHT);
        if (tall) TZ_LOAD_TILE(LOWER, a + SIDE * a_step + k, a_step * size);
        if (tall) TZ_MULTIPLY_TILES(LOWER_LEFT, LOWER, LEFT);
        if (tall && wide) TZ_MULTIPLY_TILES(LOWER_RIGHT, LOWER, RIGHT);
        for (int64_t i = 0; i < fetched; i += LINE) __builtin_prefetch(ahead + i, 0, 2);
    }
    float *upper = sums + column, *lower = upper + (int64_t)SIDE * PANEL;
    TZ_STORE_TILE(UPPER_LEFT, upper, PANEL * size);
    if (wide) TZ_STORE_TILE(UPPER_RIGHT, upper + SIDE, PANEL * size);
    if (tall) TZ_STORE_TILE(LOWER_LEFT, lower, PANEL * size);
    if (tall && wide) TZ_STORE_TILE(LOWER_RIGHT, lower + SIDE, PANEL * size);
}

void tz_amx_tile(const tz_kernels *kernels, const tz_tile *tile, int64_t a_step) {
    alignas(LINE) float sums[TZ_AMX_ROWS * PANEL];
    for (int64_t column = 0; column < tile->columns; column += 2L * SIDE) {
        const bool tall = tile->rows > SIDE, wide = tile->columns - column > SIDE;
        if (tall && wide)
            multiply(tile, a_step, column, sums, true, true);
        else
            multiply(tile, a_step, column, sums, tall, wide);
    }
    kernels->finish_tile(tile, sums);
}

#else

bool tz_amx_acquire(void) { return false; }
void tz_amx_enter(tz_amx_configuration *before) { (void)before; }
void tz_amx_leave(const tz_amx_configuration *before) { (void)before; }
void tz_amx_tile(const tz_kernels *kernels, const tz_tile *tile, int64_t a_step) {
    (void)kernels, (void)tile, (void)a_step;
}

#endif
