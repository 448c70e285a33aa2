/* Where the greatest or least element of each row is. */
#include "backends/cpu/kernels/integer_vector.h"
#include "backends/cpu/kernels/table.h"

TZ_INLINE tz_vf greater(tz_vf a, tz_vf b) { return tz_vselect((tz_vi)a > (tz_vi)b, a, b); }
TZ_INLINE int32_t greatest(tz_vi v) { return ((tz_vi)tz_vfold((tz_vf)v, greater))[0]; }

/* Integers that order as the floats do, or with `flip` all ones the other way. Both zeros are
 * alike, and NaN is above all. */
TZ_INLINE tz_vi keys_of(tz_vf x, int32_t flip) {
    const tz_vi bits = (tz_vi)x, size = bits & INT32_MAX, sign = (bits >> 31) ^ flip;
    return (tz_vi)tz_vselect(size > 0x7F800000, (tz_vf)tz_vsplat_int(INT32_MAX),
                             (tz_vf)((size ^ sign) - sign));
}

static int64_t first_greatest_float(const float *x, int64_t length, int32_t flip) {
    static const int32_t lanes[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    const tz_vi lane = tz_vload_int(lanes), lowest = tz_vsplat_int(INT32_MIN);
    tz_vi best = lowest, place = lane;
    for (int64_t i = 0, left = length; left > 0; i += TZ_LANES, left -= TZ_LANES) {
        const tz_vi keys =
            (tz_vi)tz_vpad((tz_vf)keys_of(tz_vload_upto(x + i, left), flip), left, (tz_vf)lowest);
        place = (tz_vi)tz_vselect(keys > best, (tz_vf)(lane + (int32_t)i), (tz_vf)place);
        best = (tz_vi)greater((tz_vf)keys, (tz_vf)best);
    }
    return ~greatest((tz_vi)tz_vselect(best == greatest(best), (tz_vf)~place, (tz_vf)lowest));
}

/* The fixed length of the inner loops is what makes them vector code; the last block steps back. */
TZ_INLINE int64_t first_greatest_byte(const uint8_t *x, int64_t length, uint8_t flip) {
    enum { BLOCK = 16 };
    uint8_t tops[BLOCK] = {0}, top = 0;
    for (int64_t at = 0; length >= BLOCK && at < length; at += BLOCK) {
        const uint8_t *block = x + tz_min(at, length - BLOCK);
        for (int i = 0; i < BLOCK; i++) {
            const uint8_t key = block[i] ^ flip;
            tops[i] = key > tops[i] ? key : tops[i];
        }
    }
    for (int i = 0; i < BLOCK; i++) top = tops[i] > top ? tops[i] : top;
    for (int64_t i = 0; length < BLOCK && i < length; i++) top = (uint8_t)tz_max(top, x[i] ^ flip);
    return (const uint8_t *)memchr(x, top ^ flip, (size_t)length) - x;
}

void TZ_ISA(tz_find_extremes)(tazza_dtype dtype, bool least, int64_t rows, int64_t length,
                              const void *x, int64_t *places) {
    const uint8_t flip = (dtype == TAZZA_INT8 ? 128 : 0) ^ (least ? UINT8_MAX : 0);
    for (int64_t row = 0; row < rows; row++)
        places[row] = dtype == TAZZA_FLOAT32
                          ? first_greatest_float((const float *)x + row * length, length, -least)
                          : first_greatest_byte((const uint8_t *)x + row * length, length, flip);
}
