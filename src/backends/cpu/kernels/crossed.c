/* Crossed products; see ../crossed.h. Element k of a piece's first third is crossed with element k
 * of its second. */
#include "backends/cpu/kernels/sums.h"

#ifdef TZ_TARGET_avx512

#define EACH_VECTOR TZ_UNROLL for (int j = 0; j < vectors; j++)
#define EACH_ROW TZ_UNROLL for (int i = 0; i < rows; i++)

/* The tile needs every register, and the compiler would spill some to reorder these. */
TZ_INLINE void add_crossed(tz_vf *sum, tz_vf a0, tz_vf a1, tz_vf b0, tz_vf b1) {
    tz_vf left, right;
    __asm__ volatile("vaddps %3, %6, %1\n\tvaddps %4, %5, %2\n\tvfmadd231ps %1, %2, %0"
                     : "+v"(*sum), "=&v"(left), "=&v"(right)
                     : "v"(a0), "v"(a1), "v"(b0), "v"(b1));
}

TZ_INLINE void add_plain(tz_vf *sum, tz_vf a, tz_vf b) {
    __asm__ volatile("vfmadd231ps %1, %2, %0" : "+v"(*sum) : "v"(a), "v"(b));
}

TZ_INLINE void multiply(const tz_tile *t, const int rows, const int vectors) {
    tz_vf sums[TZ_TILE_ROWS][TZ_TILE_VECTORS], b0[TZ_TILE_VECTORS], b1[TZ_TILE_VECTORS];
    const int64_t depth = t->depth, width = (int64_t)vectors * TZ_LANES;
    float products = 0;
    EACH_ROW products += t->a[i][depth];
    const int64_t third = isnan(products) || !t->column_products ? 0 : depth / 3;
    EACH_SUM(sums[i][j] = tz_vsplat(0))
    if (third) EACH_SUM(sums[i][j] = tz_vload(t->column_products + column) + t->a[i][depth])
    fetch_results(t, 0, rows, vectors);
    const float *b = t->b;
    const char *ahead = t->ahead;
    const int64_t ahead_step = 3 * t->ahead_step;
    const float *a[TZ_CROSSED_ROWS];
    EACH_ROW a[i] = t->a[i];
    for (const float *end = b + third * width; b < end; b += width, ahead += ahead_step) {
        __builtin_prefetch(ahead, 0, 2);
        if (ahead_step > 64) {
            __builtin_prefetch(ahead + 64, 0, 2);
            __builtin_prefetch(ahead + 128, 0, 2);
        }
        EACH_VECTOR b0[j] = tz_vload(b + j * TZ_LANES);
        EACH_VECTOR b1[j] = tz_vload(b + third * width + j * TZ_LANES);
        EACH_ROW { /* named, or clang loads them again after each asm */
            const tz_vf a0 = tz_vsplat(*a[i]), a1 = tz_vsplat(a[i][third]);
            EACH_VECTOR add_crossed(&sums[i][j], a0, a1, b0[j], b1[j]);
        }
        EACH_VECTOR b0[j] = tz_vload(b + 2 * third * width + j * TZ_LANES);
        EACH_ROW {
            const tz_vf a2 = tz_vsplat(a[i][2 * third]);
            EACH_VECTOR add_plain(&sums[i][j], a2, b0[j]);
        }
        EACH_ROW a[i]++;
    }
    for (int64_t k = 3 * third; k < depth; k++)
        EACH_SUM(add_plain(&sums[i][j], tz_vsplat(t->a[i][k]), tz_vload(t->b + k * width + column)))
    EACH_SUM(sums[i][j] = sums[i][j] * tz_vload(t->column_scales + column) * t->a[i][depth + 1])
    store_sums(t, 0, sums, rows, vectors);
}

#define EACH_HEIGHT(X, vectors) \
    X(1, vectors) X(2, vectors) X(3, vectors) X(4, vectors) X(5, vectors)
#define EACH_SHAPE(X) EACH_HEIGHT(X, 1) EACH_HEIGHT(X, 2) EACH_HEIGHT(X, 3) EACH_HEIGHT(X, 4)
#define DEFINE(rows, vectors) \
    static void crossed_##rows##x##vectors(const tz_tile *t) { multiply(t, rows, vectors); }
#define ENTRY(rows, vectors) crossed_##rows##x##vectors,

EACH_SHAPE(DEFINE)

void TZ_ISA(tz_crossed_tile)(const tz_tile *tile) {
    static void (*const shapes[])(const tz_tile *) = {EACH_SHAPE(ENTRY)};
    shapes[(tile->columns - 1) / TZ_LANES * TZ_CROSSED_ROWS + tile->rows - 1](tile);
}

TZ_INLINE tz_vf scaled(const float *from, const float *factors, int64_t k, int64_t left) {
    return tz_vload_upto(from + k, left) * tz_vload_upto(factors + k, left);
}

/* The sums of a row's squares, and of its a0 a1. */
TZ_INLINE void measure_row(int64_t depth, const float *from, const float *factors, float *sums) {
    const int64_t third = depth / 3;
    tz_vf first = {0}, second = {0}, products = {0};
    for (int64_t k = 0; k < third; k += TZ_LANES) {
        const tz_vf a0 = scaled(from, factors, k, third - k),
                    a1 = scaled(from, factors, third + k, third - k);
        first = tz_vfma(a0, a0, first);
        second = tz_vfma(a1, a1, second);
        products = tz_vfma(a0, a1, products);
    }
    sums[0] = _mm512_reduce_add_ps(first + second);
    sums[1] = _mm512_reduce_add_ps(products);
}

/* Only the two thirds that are crossed decide a row's scale. Where those are zero, huge or not
 * finite, NaN in place of the sum of a0 a1 has the row's tile multiplied plainly. */
void TZ_ISA(tz_cross_rows)(int64_t rows, int64_t depth, const float *const *from,
                           const float *factors, float *to, int64_t to_step) {
    const int64_t crossed = depth / 3 * 2;
    for (int64_t first = 0; first < rows; first += TZ_LANES) {
        const int64_t count = tz_min(rows - first, TZ_LANES);
        float squares[TZ_LANES] = {0}, products[TZ_LANES] = {0}, sums[2];
        for (int64_t i = 0; i < count; i++) {
            measure_row(depth, from[first + i], factors, sums);
            squares[i] = sums[0], products[i] = sums[1];
        }
        const tz_vf mean = tz_vload(squares) / (float)crossed;
        const tz_vi usual = (mean > 1e-24F) & (mean < 1e24F);
        const tz_vf scales = tz_vselect(usual, tz_vsqrt(mean), tz_vsplat(1)), inverses = 1 / scales;
        const tz_vf less =
            tz_vselect(usual, -tz_vload(products) * inverses * inverses, tz_vsplat(NAN));
        for (int64_t i = 0; i < count; i++, to += to_step) {
            const float *row = from[first + i];
            const tz_vf inverse = tz_vsplat(inverses[i]);
            for (int64_t k = 0; k < depth; k += TZ_LANES)
                tz_vstore(to + k, scaled(row, factors, k, depth - k) * inverse);
            to[depth] = less[i];
            to[depth + 1] = scales[i];
        }
    }
}

/* A column of zeros has the scale 0, so that its results are exact. */
TZ_INLINE tz_vf inverse_of(tz_vf scale) { return tz_vselect(scale > 0, 1 / scale, tz_vsplat(0)); }

#define EACH_IN_WIDTH \
    TZ_UNROLL for (int64_t j = 0; j < TZ_TILE_VECTORS; j++) if (j * TZ_LANES < width)

float TZ_ISA(tz_measure_panel)(int64_t depth, int64_t width, const float *panel, float *scales,
                               float *squares) {
    tz_vf sums[TZ_TILE_VECTORS] = {0}, sizes[TZ_TILE_VECTORS] = {0},
          inverses[TZ_TILE_VECTORS] = {0};
    for (const float *row = panel; row < panel + depth * width; row += width) EACH_IN_WIDTH {
            const tz_vf b = tz_vload(row + j * TZ_LANES);
            sums[j] = tz_vfma(b, b, sums[j]);
            sizes[j] += _mm512_abs_ps(b);
        }
    tz_vf size = {0};
    EACH_IN_WIDTH {
        const tz_vf root = tz_vmax(tz_vsplat(1e-15F), tz_vsqrt(sums[j] / (float)depth));
        const tz_vf scale = tz_vselect(sizes[j] > 0, root, tz_vsplat(0));
        tz_vstore(scales + j * TZ_LANES, scale);
        inverses[j] = inverse_of(scale);
        size += sizes[j] * inverses[j] + root * 0; /* NaN if a square overflowed */
    }
    for (int64_t k = 0; k < depth; k++) {
        tz_vf sum = {0};
        EACH_IN_WIDTH {
            const tz_vf b = tz_vload(panel + k * width + j * TZ_LANES) * inverses[j];
            sum = tz_vfma(b, b, sum);
        }
        squares[k] += _mm512_reduce_add_ps(sum);
    }
    return _mm512_reduce_add_ps(size);
}

void TZ_ISA(tz_cross_piece)(int64_t depth, int64_t width, float *piece,
                            const float *inverse_factors, const float *scales, float *products) {
    tz_vf inverses[TZ_TILE_VECTORS] = {0}, sums[TZ_TILE_VECTORS] = {0};
    const int64_t third = depth / 3;
    EACH_IN_WIDTH inverses[j] = inverse_of(tz_vload(scales + j * TZ_LANES));
    for (int64_t k = 0; k < depth; k++) EACH_IN_WIDTH {
            float *at = piece + k * width + j * TZ_LANES;
            const tz_vf b = tz_vload(at) * inverses[j] * inverse_factors[k];
            tz_vstore(at, b);
            if (k >= third && k < 2 * third)
                sums[j] = tz_vfma(b, tz_vload(at - third * width), sums[j]);
        }
    EACH_IN_WIDTH tz_vstore(products + j * TZ_LANES, -sums[j]);
}

#endif
