/* Scaling integers by a real factor without floating point, as small processors do. */
#ifndef TZ_OPS_QUANT_RESCALE_H
#define TZ_OPS_QUANT_RESCALE_H

#include <stdint.h>

/* The number mantissa * 2^(exponent - 31), with an exponent from -31 to 30. */
typedef struct tz_fixed {
    int32_t mantissa, exponent;
} tz_fixed;

/* The nearest one. A factor that is too small or NaN gives zero, and one too large saturates. */
tz_fixed tz_fixed_of(double factor);

/* Rounds the product with the mantissa, ties up, and then the shift, ties away from zero. */
static inline int32_t tz_rescale_twice(int32_t x, tz_fixed factor) {
    if (factor.exponent > 0) x = (int32_t)((uint32_t)x << factor.exponent);
    const int64_t high = ((int64_t)x * factor.mantissa + (1 << 30)) >> 31;
    if (factor.exponent >= 0) return (int32_t)high;
    const int64_t half = (int64_t)1 << (-factor.exponent - 1);
    return (int32_t)((high + half - (high < 0)) >> -factor.exponent);
}

#endif
