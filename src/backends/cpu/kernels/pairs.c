/* Rounding floats to pairs of bfloat16, with the first of each in the low half. */
#include "backends/cpu/kernels/table.h"

#ifdef TZ_TARGET_avx512

/* The numbers of `low` and then of `high`. */
TZ_INLINE tz_vf round_both(tz_vf low, tz_vf high) {
    tz_vf both;
    __asm__("vcvtne2ps2bf16 %1, %2, %0" : "=v"(both) : "v"(low), "v"(high));
    return both;
}

void TZ_ISA(tz_pair_along)(int64_t rows, int64_t columns, const float *from, float *to) {
    if (columns % 2 == 0) columns *= rows, rows = 1;
    for (; rows > 0; rows--, from += columns, to += (columns + 1) / 2) {
        for (int64_t i = 0, left = columns; left > 0; i += TZ_LANES, left -= 2L * TZ_LANES) {
            const tz_vf high = left > TZ_LANES
                                   ? tz_vload_upto(from + 2 * i + TZ_LANES, left - TZ_LANES)
                                   : tz_vsplat(0);
            tz_vstore_upto(to + i, (left + 1) / 2,
                           round_both(tz_vload_upto(from + 2 * i, left), high));
        }
    }
}

void TZ_ISA(tz_pair_across)(int64_t count, const float *first, const float *second, float *to) {
    for (int64_t i = 0, left = count; left > 0; i += TZ_LANES, left -= TZ_LANES) {
        tz_vf low, high;
        tz_vzip(tz_vload_upto(first + i, left),
                second ? tz_vload_upto(second + i, left) : tz_vsplat(0), &low, &high);
        tz_vstore_upto(to + i, left, round_both(low, high));
    }
}

#endif
