/* The loop around the tile, for products whose blocks the caller arranges. */
#ifndef TZ_BACKENDS_CPU_TRAINING_PANEL_H
#define TZ_BACKENDS_CPU_TRAINING_PANEL_H

#include "backends/cpu/pack.h"
#include "backends/cpu/training/training.h"

/* Rows of floats to bring into the second-level cache, a few lines before each tile. */
typedef struct tz_fetch {
    const float *row;
    int64_t column, length, pitch;
    int64_t lines, rate; /* that are left, and for each tile */
} tz_fetch;

typedef struct tz_fetches {
    int count;
    tz_fetch all[TZ_MAX_ADDENDS + 4];
} tz_fetches;

/* Fetching is only a hint, so the rows may reach past their tensor. */
void tz_plan_fetch(tz_fetches *fetches, const float *first, int64_t rows, int64_t length,
                   int64_t pitch);
/* Has those that were planned since the last call arrive during so many tiles. */
void tz_spread_fetches(tz_fetches *fetches, int64_t tiles);

/* C = A B, or C += A B, on this thread, where B is one panel. Steps are in floats. */
typedef struct tz_panel_product {
    int64_t rows, columns, depth;
    const float *a, *b;
    float *c;
    int64_t a_step, b_step, c_step;
    int64_t a_pitch; /* from column to column, if A is transposed, with a step of 1; else 0 */
    bool accumulates;
    const float *next_b; /* a contiguous panel to prefetch, or NULL */
    tz_fetches *fetches; /* or NULL */
} tz_panel_product;

void tz_multiply_panel(const tz_step *step, const tz_panel_product *p);

#endif
