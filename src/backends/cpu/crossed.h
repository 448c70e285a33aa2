/* Products with a third fewer multiplications, for cores that add in units of their own.
 *
 * Winograd's identity  a0 b0 + a1 b1 = (a0 + b1)(a1 + b0) - a0 a1 - b0 b1  trades a multiplication
 * for two additions, since the last two terms belong to a row of A and a column of B alone. Two
 * thirds of each sum are crossed so, and the rest is plain, which keeps every unit busy.
 *
 * Adding an a to a b is accurate only if they are of a size. So B is divided by a factor for each
 * row and a scale for each column, and each row of A is multiplied by the factors and then divided
 * by its own scale. The error is then within about twice that of a plain sum. */
#ifndef TZ_BACKENDS_CPU_CROSSED_H
#define TZ_BACKENDS_CPU_CROSSED_H

#include "backends/cpu/pack.h"

/* B's rows are cut into pieces, each of which is a crossed product of its own. */
typedef struct tz_crossing {
    int64_t piece, pieces, width;
    const float *factors, *scales;
    const float
        *products; /* the sums of b0 b1: `width` of them for each piece; or NULL for plain sums */
} tz_crossing;

/* Rescales a packed B in place; or returns NULL and leaves it, where crossing would be slower or
 * less accurate. A has at most `rows`. With `parts` above 1, B is that many matrices, one above the
 * other, and each is a piece. */
const tz_crossing *tz_cross(tz_arena *arena, const tz_host *host, float *packed, int64_t depth,
                            int64_t columns, int64_t rows, int64_t parts);

/* Of a tensor whose last axis is a row. */
int64_t tz_rows_at_most(const tz_fact *fact);

/* A crossed row of A is followed by its sum of a0 a1 and its scale. */
static inline int64_t tz_crossed_pitch(const tz_crossing *c) {
    return tz_round_up(c->piece + 2, TZ_ALIGNMENT / sizeof(float));
}

static inline void tz_aim_crossed_tile(const tz_crossing *c, int64_t piece, int64_t column,
                                       tz_tile *tile) {
    tile->column_products = c->products ? c->products + piece * c->width + column : NULL;
    tile->column_scales = c->scales + column;
}

#endif
