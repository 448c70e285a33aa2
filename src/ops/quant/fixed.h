/* Functions of fixed-point numbers, with the roundings that quantised models are trained to expect.
 *
 * A number of `bits` (16 or 32) has a sign, `whole` integer bits and a fraction. Unless it is said
 * otherwise it has no integer bits, and so lies in [-1, 1). */
#ifndef TZ_OPS_QUANT_FIXED_H
#define TZ_OPS_QUANT_FIXED_H

#include <stdbool.h>

#include "ops/quant/rescale.h"

/* x / 2^shift, with ties away from zero. */
static inline int64_t tz_shift_rounding(int64_t x, int shift) {
    return shift > 0 ? (x + ((int64_t)1 << (shift - 1)) - (x < 0)) >> shift : x;
}

/* The product, whose integer bits are those of `a` and `b` together. */
int64_t tz_fixed_multiply(int bits, int64_t a, int64_t b);
/* For x <= 0. */
int64_t tz_fixed_exp(int bits, int64_t x, int whole);
int64_t tz_fixed_sigmoid(int bits, int64_t x, int whole);
int64_t tz_fixed_tanh(int bits, int64_t x, int whole);

/* These take 32 bits. 1 / x for x > 0; its exponent may be outside the usual range. */
tz_fixed tz_fixed_reciprocal(int64_t x, int whole);
/* 1 / sqrt(x) of a whole number, or 1 below 1. */
tz_fixed tz_fixed_inverse_root(int32_t x);
/* For x >= 1. */
int64_t tz_fixed_log(int64_t x, int whole, int result_whole);

/* A function of 16 bits, as 513 points with straight lines between. */
typedef struct tz_curve {
    double (*function)(double x, const void *context);
    const void *context;
    double input_scale, output_scale;
    int input_zero, output_zero;
    bool in_float32; /* the precision in which the points are found */
    int16_t points[513];
    bool known[513]; /* points are found as they are needed */
} tz_curve;

int tz_curve_at(tz_curve *curve, int x);

#endif
