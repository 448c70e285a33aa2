/* Reducing blocks of any type but float32, in loops that the compiler vectorises. */
#include "backends/cpu/kernels/table.h"
#include "tensor/dtype.h"

enum { WAYS = 32 }; /* totals that one long row is spread over */

/* Integers wrap. The extremes of floats give NaN if either side is. */
TZ_INLINE int64_t combine_int64_t(tz_reduction reduction, int64_t a, int64_t b) {
    switch (reduction) {
    case TZ_REDUCE_SUM: return (int64_t)((uint64_t)a + (uint64_t)b);
    case TZ_REDUCE_PRODUCT: return (int64_t)((uint64_t)a * (uint64_t)b);
    case TZ_REDUCE_MAX: return a > b ? a : b;
    default: return a < b ? a : b;
    }
}

TZ_INLINE double combine_double(tz_reduction reduction, double a, double b) {
    if (reduction == TZ_REDUCE_SUM) return a + b;
    if (reduction == TZ_REDUCE_PRODUCT) return a * b;
    const bool takes = (reduction == TZ_REDUCE_MAX ? b > a : b < a) | (isnan(b) != 0);
    return takes ? b : a;
}

/* Of bytes, only the extremes are taken. */
TZ_INLINE uint8_t combine_uint8_t(tz_reduction reduction, uint8_t a, uint8_t b) {
    return (reduction == TZ_REDUCE_MAX ? a > b : a < b) ? a : b;
}

typedef struct folding {
    int64_t rows, columns;
    bool folds_columns; /* else the rows */
} folding;

// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are types
#define DEFINE_FOLD(T, Total)                                                              \
    TZ_INLINE T fold_row_##T(tz_reduction reduction, int64_t count, const T *x) {          \
        T total = x[0], ways[WAYS];                                                        \
        int64_t i = 1;                                                                     \
        if (count >= 2L * WAYS) {                                                          \
            memcpy(ways, x, sizeof ways);                                                  \
            for (i = WAYS; i + WAYS <= count; i += WAYS)                                   \
                for (int j = 0; j < WAYS; j++)                                             \
                    ways[j] = combine_##T(reduction, ways[j], x[i + j]);                   \
            total = ways[0];                                                               \
            for (int j = 1; j < WAYS; j++) total = combine_##T(reduction, total, ways[j]); \
        }                                                                                  \
        for (; i < count; i++) total = combine_##T(reduction, total, x[i]);                \
        return total;                                                                      \
    }                                                                                      \
    TZ_INLINE void fold_##T(tz_reduction reduction, folding f, const T *restrict x,        \
                            Total *restrict totals) {                                      \
        for (int64_t row = 0; row < f.rows; row++, x += f.columns) {                       \
            if (f.folds_columns)                                                           \
                totals[row] = combine_##Total(reduction, totals[row],                      \
                                              fold_row_##T(reduction, f.columns, x));      \
            else                                                                           \
                for (int64_t i = 0; i < f.columns; i++)                                    \
                    totals[i] = combine_##Total(reduction, totals[i], x[i]);               \
        }                                                                                  \
    }
// NOLINTEND(bugprone-macro-parentheses)

// NOLINTBEGIN(clang-analyzer-core.*): it misses that rows * columns elements are set
DEFINE_FOLD(double, double)
DEFINE_FOLD(int64_t, int64_t)
// NOLINTEND(clang-analyzer-core.*)
DEFINE_FOLD(uint8_t, int64_t)

static void fold_wide(tz_reduction reduction, folding f, bool real, const void *x, void *totals) {
#define CASE(kind)                            \
    case kind:                                \
        if (real)                             \
            fold_double(kind, f, x, totals);  \
        else                                  \
            fold_int64_t(kind, f, x, totals); \
        break
    switch (reduction) {
        CASE(TZ_REDUCE_SUM);
        CASE(TZ_REDUCE_PRODUCT);
        CASE(TZ_REDUCE_MAX);
        CASE(TZ_REDUCE_MIN);
    }
}

void TZ_ISA(tz_fold)(tz_reduction reduction, int64_t rows, int64_t columns, const tz_operand *block,
                     bool folds_rows, bool folds_columns, void *totals) {
    if (folds_rows == folds_columns) columns *= rows, rows = 1;
    const folding f = {rows, columns, folds_columns};
    const tazza_dtype dtype = block->dtype;
    const bool real = tz_is_float(dtype), bytes = dtype == TAZZA_BOOL || dtype == TAZZA_UINT8;
    if (block->size == sizeof(int64_t)) {
        fold_wide(reduction, f, real, block->data, totals);
    } else if (bytes && reduction == TZ_REDUCE_MAX) {
        fold_uint8_t(TZ_REDUCE_MAX, f, (const uint8_t *)block->data, totals);
    } else if (bytes && reduction == TZ_REDUCE_MIN) {
        fold_uint8_t(TZ_REDUCE_MIN, f, (const uint8_t *)block->data, totals);
    } else {
        union {
            double reals[TZ_REDUCED_BLOCK];
            int64_t integers[TZ_REDUCED_BLOCK];
        } wide;
        const int64_t count = rows * columns;
        if (real)
            for (int64_t i = 0; i < count; i++) wide.reals[i] = tz_load_f64(dtype, block->data, i);
        else if (dtype == TAZZA_INT32)
            for (int64_t i = 0; i < count; i++)
                wide.integers[i] = ((const int32_t *)block->data)[i];
        else
            for (int64_t i = 0; i < count; i++)
                wide.integers[i] = tz_load_i64(dtype, block->data, i);
        fold_wide(reduction, f, real, &wide, totals);
    }
}
