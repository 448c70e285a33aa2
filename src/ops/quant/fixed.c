#include "ops/quant/fixed.h"

#include <math.h>

#include "base/status.h"

static int64_t saturate(int bits, int64_t x) {
    const int64_t limit = (int64_t)1 << (bits - 1);
    return tz_max(tz_min(x, limit - 1), -limit);
}

/* x * 2^shift, for a shift of either sign. */
static int64_t scale(int bits, int64_t x, int shift) {
    return shift > 0 ? saturate(bits, x * ((int64_t)1 << shift)) : tz_shift_rounding(x, -shift);
}

/* Rounded to 32 bits first. */
static int64_t constant(int bits, int whole, double value) {
    const double scaled = value * (double)((int64_t)1 << (31 - whole));
    return saturate(bits,
                    tz_shift_rounding((int64_t)(scaled + (scaled < 0 ? -0.5 : 0.5)), 32 - bits));
}

int64_t tz_fixed_multiply(int bits, int64_t a, int64_t b) {
    return saturate(bits, (a * b + ((int64_t)1 << (bits - 2))) >> (bits - 1));
}

#define TIMES(a, b) tz_fixed_multiply(bits, a, b)

/* Taylor's series around -1/8, for x in [-1/4, 0). */
static int64_t exp_near_zero(int bits, int64_t x) {
    const int64_t centre = constant(bits, 0, 0.88249690258459540);
    x += constant(bits, 0, 0.125);
    const int64_t square = TIMES(x, x), quartic = scale(bits, TIMES(square, square), -2);
    const int64_t tail = TIMES(quartic + TIMES(square, x), constant(bits, 0, 1. / 3)) + square;
    return saturate(bits, centre + TIMES(centre, x + scale(bits, tail, -1)));
}

int64_t tz_fixed_exp(int bits, int64_t x, int whole) {
    /* Of -1/4, -1/2, -1 and so on. */
    static const double powers[] = {
        0.77880078307140487,  0.60653065971263342,   0.36787944117144233,  0.13533528323661270,
        0.018315638888734179, 3.3546262790251185e-4, 1.1253517471925912e-7};
    const int fraction = bits - 1 - whole;
    if (!x) return constant(bits, 0, 1);
    if (x < -((int64_t)32 << fraction)) return 0;
    const int64_t quarter = (int64_t)1 << (fraction - 2), near = (x & (quarter - 1)) - quarter;
    int64_t y = exp_near_zero(bits, scale(bits, near, whole));
    for (int i = 0; i < (int)TZ_COUNT(powers) && i - 2 < whole; i++)
        if ((near - x) & (quarter << i)) y = TIMES(y, constant(bits, 0, powers[i]));
    return y;
}

/* 2 / (1 + x) for x in [0, 1], by Newton's method, with two integer bits. */
static int64_t twice_inverse(int bits, int64_t x) {
    const int64_t half = tz_shift_rounding(x + constant(bits, 0, 1), 1);
    int64_t y = constant(bits, 2, 48. / 17) + TIMES(half, constant(bits, 2, -32. / 17));
    for (int step = 0; step < 3; step++)
        y += scale(bits, TIMES(y, constant(bits, 2, 1) - TIMES(half, y)), 2);
    return y;
}

static int64_t inverse_of_one_plus(int bits, int64_t x) {
    return scale(bits, twice_inverse(bits, x), 1);
}

int64_t tz_fixed_sigmoid(int bits, int64_t x, int whole) {
    if (!x) return constant(bits, 0, 0.5);
    const int64_t y = inverse_of_one_plus(bits, tz_fixed_exp(bits, tz_min(x, -x), whole));
    return x > 0 ? y : constant(bits, 0, 1) - y;
}

int64_t tz_fixed_tanh(int bits, int64_t x, int whole) {
    const int64_t inverse = twice_inverse(bits, tz_fixed_exp(bits, tz_min(x, -x), whole + 1));
    const int64_t y = scale(bits, inverse - constant(bits, 2, 1), 2);
    return x > 0 ? y : x < 0 ? -y : 0;
}

static int leading_zeros(int64_t x) { return __builtin_clz((uint32_t)x | 1); }

tz_fixed tz_fixed_reciprocal(int64_t x, int whole) {
    const int zeros = leading_zeros(x);
    return (tz_fixed){(int32_t)inverse_of_one_plus(32, (x << zeros) & INT32_MAX), zeros - whole};
}

/* Newton's method, with three integer bits, once the square is between 2^27 and 2^29. */
tz_fixed tz_fixed_inverse_root(int32_t x) {
    const int bits = 32;
    if (x <= 1) return (tz_fixed){INT32_MAX, 0};
    int exponent = -11;
    for (; x >= 1 << 29; x /= 4) exponent--;
    for (; x < 1 << 27; x *= 4) exponent++;
    const int64_t half = scale(bits, x >> 1, -1);
    int64_t y = constant(bits, 3, 1);
    for (int step = 0; step < 5; step++) {
        const int64_t cube = scale(bits, TIMES(TIMES(y, y), y), 6);
        y = scale(bits, TIMES(constant(bits, 3, 1.5), y) - TIMES(half, cube), 3);
    }
    y = TIMES(y, constant(bits, 0, M_SQRT1_2));
    return exponent > 0 ? (tz_fixed){(int32_t)(y << exponent), 0}
                        : (tz_fixed){(int32_t)y, exponent};
}

/* x is a power of sqrt(2) times some r near 2^(-1/4), whose logarithm is a rational function. */
int64_t tz_fixed_log(int64_t x, int whole, int result_whole) {
    const int bits = 32, sum_whole = result_whole + 1;
    const double root = sqrt(M_SQRT2);
    const int64_t root_half = constant(bits, 0, M_SQRT1_2), centre = constant(bits, 0, 1 / root);
    const int64_t quarter = constant(bits, sum_whole, 0.25);
    const int zeros = leading_zeros(x), room = leading_zeros(TIMES(x, root_half)) - 1;
    const int64_t r =
        tz_min(scale(bits, TIMES(scale(bits, x, zeros - 1), root_half), 1), scale(bits, x, room));
    const int64_t power = tz_max(scale(bits, whole - zeros, 31 - sum_whole) + quarter,
                                 scale(bits, whole - room, 31 - sum_whole) - quarter);
    const int64_t p = tz_shift_rounding(r + centre, 1), q = 2 * (r - centre), square = TIMES(q, q);
    const int64_t above = TIMES(q, r) + TIMES(TIMES(q, square), constant(bits, 0, 11 * root / 240));
    const int64_t series =
        constant(bits, 0, 2 / root - root) + q + TIMES(constant(bits, 0, root / 20), square);
    const int64_t below = TIMES(p, series) + TIMES(constant(bits, 0, root / 4), q);
    const int64_t rest = TIMES(scale(bits, above, -sum_whole), inverse_of_one_plus(bits, below));
    return scale(bits, TIMES(power, constant(bits, 0, M_LN2)) + rest, 1);
}

/* ---- Curves ---- */

static double held(const tz_curve *c, double x) { return c->in_float32 ? (float)x : x; }

static double span(const tz_curve *c, double step, int zero) {
    return held(c, held(c, step * (INT16_MAX - zero)) - held(c, step * (INT16_MIN - zero)));
}

/* A point is moved by half of the error that the line to the next one has at its middle. */
static int point_at(tz_curve *c, int i) {
    if (c->known[i]) return c->points[i];
    const int last = (int)TZ_COUNT(c->points) - 1;
    const double first = held(c, c->input_scale * (INT16_MIN - c->input_zero));
    const double step = span(c, c->input_scale, c->input_zero) / last;
    const double gain = held(c, 65536 / span(c, c->output_scale, c->output_zero));
    const double here = i == last ? held(c, c->input_scale * (INT16_MAX - c->input_zero))
                                  : held(c, first + held(c, i * step));
    double y[] = {here, held(c, here + step / 2), held(c, first + held(c, (i + 1) * step))};
    for (size_t k = 0; k < TZ_COUNT(y); k++)
        y[k] = held(c, held(c, c->function(y[k], c->context)) * gain);
    double point = round(y[0]);
    if (i < last) point -= round((round(held(c, y[2] + point) / 2) - round(y[1])) / 2);
    c->known[i] = true;
    return c->points[i] = (int16_t)fmin(fmax(point, INT16_MIN), INT16_MAX);
}

int tz_curve_at(tz_curve *curve, int x) {
    const int i = (x - INT16_MIN) >> 7, base = point_at(curve, i);
    const int slope = (int16_t)(point_at(curve, i + 1) - base);
    return (int16_t)(base + ((slope * (x & 127) + 64) >> 7));
}
