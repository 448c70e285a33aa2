/* The bits of float16 and bfloat16, to and from float32. Nothing here branches, so a loop over them
 * becomes vector code. They round to the nearest even. */
#ifndef TZ_TENSOR_HALVES_H
#define TZ_TENSOR_HALVES_H

#include <string.h>

#include "tensor/dtype.h"

static inline bool tz_is_half(tazza_dtype t) { return t == TAZZA_FLOAT16 || t == TAZZA_BFLOAT16; }

static inline float tz_float_of_bits(uint32_t bits) {
    float x = 0;
    memcpy(&x, &bits, sizeof x);
    return x;
}

static inline uint32_t tz_bits_of_float(float x) {
    uint32_t bits = 0;
    memcpy(&bits, &x, sizeof bits);
    return bits;
}

static inline uint32_t tz_choose_bits(bool condition, uint32_t yes, uint32_t no) {
    return no ^ ((yes ^ no) & -(uint32_t)condition);
}

enum { TZ_FLOAT16_REBIAS = (127 - 15) << 23 };

static inline float tz_from_float16(uint16_t code) {
    const int32_t size = code & 0x7fff;
    const uint32_t finite = ((uint32_t)size << 13) + TZ_FLOAT16_REBIAS;
    const uint32_t normal = finite + tz_choose_bits(size >= 0x7c00, TZ_FLOAT16_REBIAS, 0);
    const uint32_t subnormal = tz_bits_of_float((float)size * 0x1p-24F);
    return tz_float_of_bits(tz_choose_bits(size < 0x400, subnormal, normal) |
                            (uint32_t)(code & 0x8000) << 16);
}

static inline uint16_t tz_to_float16(float x) {
    const uint32_t bits = tz_bits_of_float(x), size = bits & INT32_MAX;
    const uint32_t normal = (size - TZ_FLOAT16_REBIAS + 0xfff + (size >> 13 & 1)) >> 13;
    /* The last place of one half is that of the subnormals. */
    const uint32_t subnormal = tz_bits_of_float(tz_float_of_bits(size) + 0.5F) & 0x7ff;
    uint32_t code = tz_choose_bits((int32_t)size < 0x38800000, subnormal, normal);
    code = tz_choose_bits((int32_t)size >= 0x47800000, 0x7c00, code);
    return (uint16_t)(tz_choose_bits((int32_t)size > 0x7f800000, 0x7e00, code) |
                      (bits >> 16 & 0x8000));
}

static inline float tz_from_bfloat16(uint16_t code) {
    return tz_float_of_bits((uint32_t)code << 16);
}

static inline uint16_t tz_to_bfloat16(float x) {
    const uint32_t bits = tz_bits_of_float(x), rounded = bits + 0x7fff + (bits >> 16 & 1);
    const bool is_nan = (int32_t)(bits & INT32_MAX) > 0x7f800000;
    return (uint16_t)(tz_choose_bits(is_nan, bits | 0x400000, rounded) >> 16);
}

#endif
