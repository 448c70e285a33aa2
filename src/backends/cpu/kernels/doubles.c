/* Products in float64. Each sum runs in the order of the depth, whatever the blocks are. */
#include "backends/cpu/doubles.h"

#include "backends/cpu/kernels/vector.h"

enum { LANES = TZ_LANES / 2, DEPTH = 128 };

typedef double vector __attribute__((vector_size(sizeof(tz_vf))));

TZ_INLINE vector multiply_add(double a, vector b, vector c) {
#if defined(TZ_TARGET_avx512)
    return _mm512_fmadd_pd(_mm512_set1_pd(a), b, c);
#elif defined(TZ_TARGET_avx2)
    return _mm256_fmadd_pd(_mm256_set1_pd(a), b, c);
#elif defined(TZ_TARGET_neon)
    return vfmaq_n_f64(c, b, a);
#else
    return a * b + c;
#endif
}

/* These two move a whole vector, or what is `left` of a row. */
TZ_INLINE vector load(const double *from, int64_t left) {
    return (vector)tz_vload_upto((const float *)from, 2 * tz_max(left, 0));
}

TZ_INLINE void store(double *to, int64_t left, vector v) {
    tz_vstore_upto((float *)to, 2 * tz_max(left, 0), (tz_vf)v);
}

#define EACH_ROW TZ_UNROLL for (int i = 0; i < TZ_TILE_ROWS; i++)
#define EACH_VECTOR TZ_UNROLL for (int64_t j = 0; j < vectors; j++)

/* Rows past the last repeat it. */
TZ_INLINE void tile(const tz_double_block *t, int64_t row, int64_t first, int64_t depth,
                    const vector *panel, const int vectors) {
    vector sums[TZ_TILE_ROWS][TZ_TILE_VECTORS];
    const double *a[TZ_TILE_ROWS];
    EACH_ROW {
        const int64_t at = tz_min(row + i, t->rows - 1);
        a[i] = t->a + at * t->depth + first;
        EACH_VECTOR sums[i][j] =
            first ? load(t->c + at * t->step + j * LANES, t->columns - j * LANES) : (vector){0};
    }
    for (int64_t k = 0; k < depth; k++, panel += vectors) {
        EACH_ROW EACH_VECTOR sums[i][j] = multiply_add(a[i][k], panel[j], sums[i][j]);
    }
    EACH_ROW {
        if (row + i >= t->rows) break;
        EACH_VECTOR store(t->c + (row + i) * t->step + j * LANES, t->columns - j * LANES,
                          sums[i][j]);
    }
}

TZ_INLINE void multiply_panel(const tz_double_block *t, const int vectors) {
    vector panel[DEPTH * TZ_TILE_VECTORS];
    for (int64_t first = 0; !first || first < t->depth; first += DEPTH) {
        const int64_t depth = tz_min(DEPTH, t->depth - first);
        for (int64_t k = 0; k < depth; k++) {
            EACH_VECTOR panel[k * vectors + j] =
                load(t->b + (first + k) * t->step + j * LANES, t->columns - j * LANES);
        }
        for (int64_t row = 0; row < t->rows; row += TZ_TILE_ROWS)
            tile(t, row, first, depth, panel, vectors);
    }
}

void TZ_ISA(tz_multiply_doubles)(const tz_double_block *block) {
    enum { WIDTH = TZ_TILE_VECTORS * LANES };
    for (tz_double_block t = *block; t.columns > 0; t.columns -= WIDTH, t.b += WIDTH, t.c += WIDTH)
        if (t.columns <= LANES)
            multiply_panel(&t, 1);
        else
            multiply_panel(&t, TZ_TILE_VECTORS);
}
