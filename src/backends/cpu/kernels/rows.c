/* Kernels that combine a whole row: softmax, normalisation and reductions. */
#include "backends/cpu/kernels/table.h"

/* Sums run this far before they are added to the total, which keeps rounding errors small. */
enum { RUN = 128 };

#define EACH_VECTOR(count) \
    for (int64_t i = 0, left = (count); left > 0; i += TZ_LANES, left -= TZ_LANES)

typedef tz_vf combiner(tz_vf, tz_vf);

TZ_INLINE tz_vf identity(tz_vf v, tz_vf centre) { return (void)centre, v; }
TZ_INLINE tz_vf deviation(tz_vf v, tz_vf centre) { return v - centre; }
TZ_INLINE tz_vf squared_deviation(tz_vf v, tz_vf centre) { return (v - centre) * (v - centre); }
TZ_INLINE tz_vf relative_exp(tz_vf v, tz_vf most) { return tz_vexp_negative(v - most); }

/* Combines term(x[i], parameter) over a row, into every lane. Stores the terms unless `y` is NULL.
 */
TZ_INLINE tz_vf fold_row(int64_t count, const float *x, combiner *term, tz_vf parameter,
                         combiner *combine, float neutral, float *y) {
    tz_vf total = tz_vsplat(neutral);
    int64_t i = 0;
    while (i + TZ_LANES * 2L <= count) {
        tz_vf parts[2] = {tz_vsplat(neutral), tz_vsplat(neutral)};
        for (int n = 0; n < RUN && i + TZ_LANES * 2L <= count; n++) {
            TZ_UNROLL for (int part = 0; part < 2; part++, i += TZ_LANES) {
                tz_vf v = term(tz_vload(x + i), parameter);
                if (y) tz_vstore(y + i, v);
                parts[part] = combine(parts[part], v);
            }
        }
        total = combine(total, combine(parts[0], parts[1]));
    }
    for (; i < count; i += TZ_LANES) {
        tz_vf v = term(tz_vload_upto(x + i, count - i), parameter);
        if (y) tz_vstore_upto(y + i, count - i, v);
        total = combine(total, tz_vpad(v, count - i, tz_vsplat(neutral)));
    }
    return tz_vfold(total, combine);
}

static tz_vf greatest(int64_t count, const float *x) {
    return fold_row(count, x, identity, tz_vsplat(0), tz_vmax, -INFINITY, NULL);
}

void TZ_ISA(tz_softmax)(int64_t count, const float *x, float scale, const float *bias, float *y) {
    if (bias || scale != 1) {
        EACH_VECTOR(count) {
            tz_vf v = tz_vload_upto(x + i, left) * scale;
            tz_vstore_upto(y + i, left, bias ? v + tz_vload_upto(bias + i, left) : v);
        }
        x = y;
    }
    tz_vf factor = 1 / fold_row(count, x, relative_exp, greatest(count, x), tz_vadd, 0, y);
    EACH_VECTOR(count) tz_vstore_upto(y + i, left, tz_vload_upto(y + i, left) * factor);
}

/* Each stage goes through all rows, so that the end of one overlaps the start of the next. */
void TZ_ISA(tz_exponentiate)(int64_t rows, int64_t count, float *x, int64_t pitch, float scale,
                             const float *const *biases, float *factors) {
    for (int64_t row = 0; row < rows; row++) {
        float *line = x + row * pitch;
        const float *bias = biases[row];
        tz_vf most = tz_vsplat(-INFINITY);
        EACH_VECTOR(count) {
            tz_vf v = tz_vload(line + i) * scale;
            if (bias) v += tz_vload_upto(bias + i, left);
            v = tz_vpad(v, left, tz_vsplat(-INFINITY));
            tz_vstore(line + i, v);
            most = tz_vmax(v, most);
        }
        factors[row] = tz_vfold(most, tz_vmax)[0];
    }
    const int64_t padded = tz_round_up(count, TZ_LANES);
    for (int64_t row = 0; row < rows; row++, x += pitch)
        factors[row] =
            1 / fold_row(padded, x, relative_exp, tz_vsplat(factors[row]), tz_vadd, 0, x)[0];
}

void TZ_ISA(tz_scale_rows)(int64_t rows, int64_t count, float *x, int64_t pitch,
                           const float *factors) {
    for (int64_t row = 0; row < rows; row++, x += pitch)
        EACH_VECTOR(count) tz_vstore_upto(x + i, left, tz_vload_upto(x + i, left) * factors[row]);
}

TZ_INLINE tz_vf at_peak(tz_vf v, tz_vf most) {
    return tz_vselect(v == most, tz_vsplat(1), tz_vsplat(0));
}
TZ_INLINE tz_vf exp_below_peak(tz_vf v, tz_vf most) {
    return tz_vselect(v == most, v - most, relative_exp(v, most));
}

/* The peak's 1 stays out of the sum, where it would swallow the small terms. */
void TZ_ISA(tz_log_softmax)(int64_t count, const float *x, float *y) {
    tz_vf most = greatest(count, x);
    float ties = fold_row(count, x, at_peak, most, tz_vadd, 0, NULL)[0] - 1;
    float log_sum = log1pf(ties + fold_row(count, x, exp_below_peak, most, tz_vadd, 0, NULL)[0]);
    EACH_VECTOR(count) tz_vstore_upto(y + i, left, tz_vload_upto(x + i, left) - most - log_sum);
}

void TZ_ISA(tz_normalize)(int64_t count, const float *x, bool centres, float epsilon,
                          const float *scale, const float *shift, float *y) {
    /* Summing distances from the first element makes the mean of a constant row exact. */
    tz_vf mean = tz_vsplat(0), first = tz_vsplat(x[0]);
    if (centres)
        mean = first + fold_row(count, x, deviation, first, tz_vadd, 0, NULL) / (float)count;
    float variance =
        fold_row(count, x, squared_deviation, mean, tz_vadd, 0, NULL)[0] / (float)count;
    float factor = 1 / sqrtf(variance + epsilon);
    EACH_VECTOR(count) {
        tz_vf v = (tz_vload_upto(x + i, left) - mean) * factor;
        tz_vstore_upto(y + i, left,
                       tz_vfma(v, tz_vload_upto(scale + i, left),
                               shift ? tz_vload_upto(shift + i, left) : tz_vsplat(0)));
    }
}

TZ_INLINE tz_vf multiply(tz_vf a, tz_vf b) { return a * b; }

/* The extremes give NaN if either side is. */
#define COMBINE(reduction, a, b)                                              \
    ((reduction) == TZ_REDUCE_SUM       ? (a) + (b)                           \
     : (reduction) == TZ_REDUCE_PRODUCT ? (a) * (b)                           \
     : (reduction) == TZ_REDUCE_MAX     ? ((b) > (a) || isnan(b) ? (b) : (a)) \
                                        : ((b) < (a) || isnan(b) ? (b) : (a)))

TZ_INLINE void fold_short_rows(const tz_reduction reduction, int64_t rows, const int64_t columns,
                               const float *x, double *totals) {
    for (int64_t row = 0; row < rows; row++) {
        float part = x[row * columns];
        for (int64_t i = 1; i < columns; i++) part = COMBINE(reduction, part, x[row * columns + i]);
        totals[row] = COMBINE(reduction, totals[row], part);
    }
}

/* Sums down the columns, as for the gradient of a bias, in groups of rows that fill whole vectors.
 */
static void sum_narrow_rows(int64_t groups, int64_t columns, const float *x, double *totals) {
    for (int64_t v = 0, column = 0; v < columns; v++) {
        double sums[TZ_LANES] = {0};
        for (int64_t group = 0; group < groups; group++)
            for (int i = 0; i < TZ_LANES; i++) sums[i] += x[(group * columns + v) * TZ_LANES + i];
        for (int i = 0; i < TZ_LANES; i++, column = column + 1 < columns ? column + 1 : 0)
            totals[column] += sums[i];
    }
}

TZ_INLINE void reduce(const tz_reduction reduction, int64_t rows, int64_t columns, const float *x,
                      bool folds_rows, bool folds_columns, double *totals, combiner *combine,
                      float neutral) {
    if (folds_rows == folds_columns) columns *= rows, rows = 1;
    if (!folds_columns) {
        if (TZ_KEEPS_TRAINING && reduction == TZ_REDUCE_SUM && columns < 32 &&
            rows >= 4L * TZ_LANES) {
            sum_narrow_rows(rows / TZ_LANES, columns, x, totals);
            x += rows / TZ_LANES * TZ_LANES * columns, rows %= TZ_LANES;
        }
        for (int64_t row = 0; row < rows; row++, x += columns)
            for (int64_t i = 0; i < columns; i++) totals[i] = COMBINE(reduction, totals[i], x[i]);
    } else if (columns >= TZ_LANES) {
        for (int64_t row = 0; row < rows; row++, x += columns) {
            const float part =
                fold_row(columns, x, identity, tz_vsplat(0), combine, neutral, NULL)[0];
            totals[row] = COMBINE(reduction, totals[row], part);
        }
    } else if (reduction == TZ_REDUCE_SUM && columns == 2) {
        fold_short_rows(reduction, rows, 2, x,
                        totals); /* a constant length vectorises across rows */
    } else if (reduction == TZ_REDUCE_SUM && columns == 3) {
        fold_short_rows(reduction, rows, 3, x, totals);
    } else if (reduction == TZ_REDUCE_SUM && columns == 4) {
        fold_short_rows(reduction, rows, 4, x, totals);
    } else {
        fold_short_rows(reduction, rows, columns, x, totals);
    }
}

void TZ_ISA(tz_reduce)(tz_reduction reduction, int64_t rows, int64_t columns, const float *x,
                       bool folds_rows, bool folds_columns, double *totals) {
#define REDUCE(kind, combine, neutral)                                                       \
    case kind:                                                                               \
        reduce(kind, rows, columns, x, folds_rows, folds_columns, totals, combine, neutral); \
        break
    switch (reduction) {
        REDUCE(TZ_REDUCE_SUM, tz_vadd, 0);
        REDUCE(TZ_REDUCE_PRODUCT, multiply, 1);
        REDUCE(TZ_REDUCE_MAX, tz_vmaximum, -INFINITY);
        REDUCE(TZ_REDUCE_MIN, tz_vminimum, INFINITY);
    }
}

void TZ_ISA(tz_widen_range)(int64_t count, const float *x, float *range) {
    tz_vf low = tz_vsplat(range[0]), high = tz_vsplat(range[1]);
    for (int64_t i = 0; i < count; i += TZ_LANES) {
        const tz_vf v = tz_vpad(tz_vload_upto(x + i, count - i), count - i, low);
        low = tz_vmin(v, low);
        high = tz_vmax(v, high);
    }
    range[0] = tz_vfold(low, tz_vmin)[0];
    range[1] = tz_vfold(high, tz_vmax)[0];
}
