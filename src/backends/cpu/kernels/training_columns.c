/* Sums and scales for each column of a matrix, as batch normalisation needs them. */
#include "backends/cpu/kernels/training_table.h"

TZ_INLINE void sum_rows(const int rows, int64_t columns, const float *x, const float *centre,
                        const float *other, float *sums) {
    TZ_EACH_VECTOR(columns) {
        const tz_vf middle = tz_vload_upto(centre + i, left);
        tz_vf plain = tz_vsplat(0), products = tz_vsplat(0);
        TZ_UNROLL for (int row = 0; row < rows; row++) {
            const tz_vf d = tz_vload_upto(x + row * columns + i, left) - middle;
            const tz_vf u = other ? tz_vload_upto(other + row * columns + i, left) : d;
            plain += u;
            products = tz_vfma(u, d, products);
        }
        tz_vstore_upto(sums + i, left, tz_vload_upto(sums + i, left) + plain);
        tz_vstore_upto(sums + columns + i, left,
                       tz_vload_upto(sums + columns + i, left) + products);
    }
}

void TZ_ISA(tz_sum_columns)(int64_t rows, int64_t columns, const float *x, const float *centre,
                            const float *other, float *sums) {
    enum { TOGETHER = 4 };
    int64_t at = 0;
    for (; rows >= TOGETHER; rows -= TOGETHER, at += TOGETHER * columns)
        sum_rows(TOGETHER, columns, x + at, centre, other ? other + at : NULL, sums);
    for (; rows > 0; rows--, at += columns)
        sum_rows(1, columns, x + at, centre, other ? other + at : NULL, sums);
}

void TZ_ISA(tz_scale_columns)(const tz_scaling *scaling, int64_t rows, const float *x,
                              const float *other, float *out, const tz_finish *given) {
    const tz_scaling s = *scaling;
    const tz_finish finish = *given;
    for (int64_t row = 0, at = 0; row < rows; row++, at += s.columns) {
        TZ_EACH_VECTOR(s.columns) {
            tz_vf v = tz_vfma(tz_vload_upto(x + at + i, left) - tz_vload_upto(s.centre + i, left),
                              tz_vload_upto(s.scale + i, left), tz_vload_upto(s.shift + i, left));
            if (other)
                v = tz_vfma(tz_vload_upto(other + at + i, left),
                            tz_vload_upto(s.other_scale + i, left), v);
            tz_vstore_upto(out + at + i, left, tz_vfinish(&finish, v, row, i, left));
        }
    }
}
