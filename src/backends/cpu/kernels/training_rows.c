/* Gradients, a row at a time. */
#include "backends/cpu/kernels/training_table.h"

TZ_INLINE float total_of(tz_vf v) { return tz_vfold(v, tz_vadd)[0]; }

/* Zero past the row's end. */
TZ_INLINE tz_vf distances(const float *x, int64_t left, float centre) {
    return tz_vpad(tz_vload_upto(x, left) - centre, left, tz_vsplat(0));
}

void TZ_ISA(tz_normalize_back)(int64_t count, const float *dy, const float *x, bool centres,
                               float epsilon, const float *scale, float *dx, float *sums) {
    const float share = 1 / (float)count;
    tz_vf offsets = tz_vsplat(0), squares = offsets, slopes = offsets, products = offsets;
    if (centres) TZ_EACH_VECTOR(count) offsets += distances(x + i, left, x[0]);
    const float mean = centres ? x[0] + total_of(offsets) * share : 0;
    TZ_EACH_VECTOR(count) {
        const tz_vf d = distances(x + i, left, mean);
        const tz_vf slope = tz_vload_upto(dy + i, left) * tz_vload_upto(scale + i, left);
        squares = tz_vfma(d, d, squares);
        products = tz_vfma(slope, d, products);
        slopes += slope;
    }
    const float inverse = 1 / sqrtf(total_of(squares) * share + epsilon);
    const float of_mean = centres ? total_of(slopes) * share : 0;
    const tz_vf of_deviation = tz_vsplat(-total_of(products) * share * inverse);
    TZ_EACH_VECTOR(count) {
        const tz_vf normal = (tz_vload_upto(x + i, left) - mean) * inverse;
        const tz_vf given = tz_vload_upto(dy + i, left);
        const tz_vf slope = given * tz_vload_upto(scale + i, left) - of_mean;
        tz_vstore_upto(dx + i, left, tz_vfma(normal, of_deviation, slope) * inverse);
        tz_vstore_upto(sums + i, left, tz_vfma(given, normal, tz_vload_upto(sums + i, left)));
        tz_vstore_upto(sums + count + i, left, given + tz_vload_upto(sums + count + i, left));
    }
}

void TZ_ISA(tz_softmax_back)(int64_t count, const float *y, float scale, float *slopes) {
    tz_vf products = tz_vsplat(0);
    TZ_EACH_VECTOR(count) {
        products = tz_vfma(tz_vload_upto(y + i, left), tz_vload_upto(slopes + i, left), products);
    }
    const float mean = total_of(products);
    TZ_EACH_VECTOR(count) {
        const tz_vf excess = tz_vload_upto(slopes + i, left) - mean;
        tz_vstore_upto(slopes + i, left, tz_vload_upto(y + i, left) * scale * excess);
    }
}

void TZ_ISA(tz_finish_rows)(const tz_finish *given, int64_t rows, int64_t columns, float *sums,
                            int64_t step) {
    const tz_finish finish = *given;
    if (!finish.addend_count && !finish.clamps) return;
    for (int64_t row = 0; row < rows; row++, sums += step) {
        TZ_EACH_VECTOR(columns) {
            tz_vstore_upto(sums + i, left,
                           tz_vfinish(&finish, tz_vload_upto(sums + i, left), row, i, left));
        }
    }
}

void TZ_ISA(tz_gate)(int64_t rows, int64_t columns, float low, float high, const float *y,
                     int64_t y_step, float *slopes, int64_t step) {
    for (; rows > 0; rows--, y += y_step, slopes += step) {
        TZ_EACH_VECTOR(columns) {
            const tz_vf value = tz_vload_upto(y + i, left);
            tz_vf slope = tz_vload_upto(slopes + i, left);
            if (!isnan(low)) slope = tz_vselect(value > low, slope, tz_vsplat(0));
            if (!isnan(high)) slope = tz_vselect(value < high, slope, tz_vsplat(0));
            tz_vstore_upto(slopes + i, left, slope);
        }
    }
}
