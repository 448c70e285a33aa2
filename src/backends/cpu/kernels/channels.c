/* The two passes of squeeze-and-excite over channels-last pixels: their sum, and their gates. */
#include "backends/cpu/kernels/table.h"

enum { CHAINS = 4, MOST_TERMS = 256 /* of a partial sum, so that long ones stay accurate */ };

TZ_INLINE tz_vf sum_down(int64_t rows, const float *x, int64_t pitch, int64_t left) {
    tz_vf sums[CHAINS] = {0};
    int64_t row = 0;
    for (; row + CHAINS <= rows; row += CHAINS)
        TZ_UNROLL for (int i = 0; i < CHAINS; i++) sums[i] +=
            tz_vload_upto(x + (row + i) * pitch, left);
    for (; row < rows; row++) sums[0] += tz_vload_upto(x + row * pitch, left);
    return (sums[0] + sums[1]) + (sums[2] + sums[3]);
}

void TZ_ISA(tz_sum_rows)(int64_t rows, int64_t columns, const float *x, float divisor,
                         float *sums) {
    for (int64_t c = 0, left = columns; left > 0; c += TZ_LANES, left -= TZ_LANES) {
        tz_vf sum = {0};
        for (int64_t row = 0; row < rows; row += MOST_TERMS)
            sum += sum_down(tz_min(rows - row, MOST_TERMS), x + row * columns + c, columns, left);
        tz_vstore_upto(sums + c, left, sum / divisor);
    }
}

void TZ_ISA(tz_gate_rows)(const tz_row_copy *copy) {
    const tz_row_copy c = *copy;
    const int64_t whole = c.depth & -TZ_LANES, left = c.depth - whole;
    const tz_vf last = tz_vload_first(c.gates + whole, left);
    for (int64_t row = 0; row < c.count; row++) {
        const float *from = c.from + row * c.from_step + c.taps[0];
        float *to = c.to + row * c.to_step;
        for (int64_t k = 0; k < whole; k += TZ_LANES)
            tz_vstore(to + k, tz_vload(from + k) * tz_vload(c.gates + k));
        if (left) tz_vstore_first(to + whole, left, tz_vload_first(from + whole, left) * last);
    }
}
