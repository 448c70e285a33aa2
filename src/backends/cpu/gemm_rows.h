/* Reading the rows of a product's A. */
#ifndef TZ_BACKENDS_CPU_GEMM_ROWS_H
#define TZ_BACKENDS_CPU_GEMM_ROWS_H

#include "backends/cpu/gemm.h"

typedef struct tz_row_walk {
    const float *start, *at;
    int64_t index[TZ_MAX_RANK];
} tz_row_walk;

static inline void tz_seek_row(const tz_gemm *g, const float *a, int64_t row, tz_row_walk *c) {
    tz_unravel(g->grid_rank, g->grid, row, c->index);
    c->start = a;
    c->at = a + tz_offset(g->grid_rank, c->index, g->grid_strides);
}

/* Moves on by rows that lie along the grid's last axis, and returns the first. */
static inline const float *tz_take_rows(const tz_gemm *g, tz_row_walk *c, int64_t count) {
    const int last = g->grid_rank - 1;
    const float *row = c->at;
    c->at += count * g->grid_strides[last];
    if ((c->index[last] += count) < g->grid[last]) return row;
    c->index[last] = 0;
    tz_next_index(last, g->grid, c->index);
    c->at = c->start + tz_offset(last, c->index, g->grid_strides);
    return row;
}

/* These take the rows of A from `first` on. `gates` are those of the first row of all, or NULL. */
typedef struct tz_row_range {
    const float *a, *gates;
    int64_t first, count;
} tz_row_range;

/* Makes the dense rows of a product that has a `source`. */
void tz_copy_block(const tz_gemm *g, tz_row_range range, float *to);
/* Makes the crossed rows that meet the piece of B from `b_row` on. */
void tz_cross_block(const tz_gemm *g, tz_row_range range, int64_t b_row, float *to);

#endif
