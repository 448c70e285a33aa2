/* Maths functions that inline into loops. The polynomials are minimax fits on the stated ranges. */
#ifndef TZ_BACKENDS_CPU_KERNELS_VECTOR_MATH_H
#define TZ_BACKENDS_CPU_KERNELS_VECTOR_MATH_H

#include "backends/cpu/kernels/vector.h"

/* ln 2 in two parts; the first is short, so that its multiples are exact. */
#define TZ_LN2_HIGH 0.693145751953125F
#define TZ_LN2_LOW 1.42860682e-6F

TZ_INLINE tz_vf tz_horner(tz_vf x, const float *coefficients, int count) {
    tz_vf sum = tz_vsplat(coefficients[0]);
    TZ_UNROLL for (int i = 1; i < count; i++) sum = tz_vfma(sum, x, tz_vsplat(coefficients[i]));
    return sum;
}

/* The highest power comes first. */
#define TZ_POLYNOMIAL(x, ...) \
    tz_horner(x, (const float[]){__VA_ARGS__}, TZ_COUNT(((const float[]){__VA_ARGS__})))

TZ_INLINE tz_vf tz_vabs(tz_vf x) { return (tz_vf)((tz_vi)x & INT32_MAX); }
TZ_INLINE tz_vf tz_vsign_of(tz_vf positive, tz_vf x) {
    return (tz_vf)((tz_vi)positive | ((tz_vi)x & INT32_MIN));
}
TZ_INLINE tz_vi tz_vis_nan(tz_vf x) { return ((tz_vi)x & INT32_MAX) > 0x7f800000; }
TZ_INLINE tz_vf tz_vtruth(tz_vi mask) { return (tz_vf)(mask & (tz_vi)tz_vsplat(1)); }

/* These two give NaN if either side is. */
TZ_INLINE tz_vf tz_vmaximum(tz_vf a, tz_vf b) {
    return tz_vselect(tz_vis_nan(a), a, tz_vmax(a, b));
}
TZ_INLINE tz_vf tz_vminimum(tz_vf a, tz_vf b) {
    return tz_vselect(tz_vis_nan(a), a, tz_vmin(a, b));
}

/* To the nearest even. From 2^23 on, floats have no fraction. */
TZ_INLINE tz_vf tz_vround(tz_vf x) {
    tz_vf size = tz_vabs(x);
    return tz_vselect(size < 0x1p23F, tz_vsign_of(size + 0x1p23F - 0x1p23F, x), x);
}

TZ_INLINE tz_vf tz_vfloor(tz_vf x) {
    tz_vf nearest = tz_vround(x);
    return nearest - tz_vtruth(nearest > x);
}

/* For |r| up to ln(2) / 2. */
TZ_INLINE tz_vf tz_vexp_near_zero(tz_vf r) {
    return TZ_POLYNOMIAL(r, 1.381455767e-3F, 8.368735773e-3F, 4.166838990e-2F, 1.666652048e-1F,
                         4.999999344e-1F, 1, 1);
}

/* Adding this leaves a float's exponent field for the nearest whole number in the low bits. */
#define TZ_ROUNDER (0x1.8p23F + 127)

/* exp(x) is the result times 2 to the n, where `*rounded` is n + TZ_ROUNDER. */
TZ_INLINE tz_vf tz_vexp_parts(tz_vf x, tz_vf *rounded) {
    *rounded = tz_vfma(x, tz_vsplat(1.44269504F), tz_vsplat(TZ_ROUNDER));
    tz_vf n = *rounded - TZ_ROUNDER;
    return tz_vexp_near_zero(
        tz_vfma(n, tz_vsplat(-TZ_LN2_LOW), tz_vfma(n, tz_vsplat(-TZ_LN2_HIGH), x)));
}

TZ_INLINE tz_vf tz_vfrom_exponent(tz_vi field) { return (tz_vf)((tz_vu)field << 23); }

/* For x from -87 to 88, where the result is a normal number. */
TZ_INLINE tz_vf tz_vexp_normal(tz_vf x) {
    tz_vf rounded, fraction = tz_vexp_parts(x, &rounded);
    return fraction * tz_vfrom_exponent((tz_vi)rounded);
}

/* x times 2 to the n. Two steps reach both the subnormals and infinity. */
TZ_INLINE tz_vf tz_vscale(tz_vf x, tz_vi n) {
    return x * tz_vfrom_exponent((n >> 1) + 127) * tz_vfrom_exponent(n - (n >> 1) + 127);
}

TZ_INLINE tz_vf tz_vexp(tz_vf x) {
    tz_vf rounded, fraction = tz_vexp_parts(tz_vclamp(x, tz_vsplat(-105), tz_vsplat(89)), &rounded);
    return tz_vscale(fraction, ((tz_vi)rounded & INT32_MAX) - (tz_vi)tz_vsplat(TZ_ROUNDER));
}

/* For x <= 0. What would be subnormal, and so slow to use, is 0. */
TZ_INLINE tz_vf tz_vexp_negative(tz_vf x) {
    return (tz_vf)((tz_vi)tz_vexp_normal(tz_vmax(tz_vsplat(-87), x)) & ~(x < -87));
}

/* x is 1 plus the result, times 2 to the `*n`; the first factor is within sqrt(2) of 1. */
TZ_INLINE tz_vf tz_vlog_parts(tz_vf x, tz_vf *n) {
    const int32_t root_of_half = 0x3f3504f3;
    tz_vi subnormal = x < 0x1p-126F;
    tz_vi bits = (tz_vi)tz_vabs(tz_vselect(subnormal, x * 0x1p23F, x)) - root_of_half;
    *n = __builtin_convertvector((bits >> 23) - (subnormal & 23), tz_vf);
    return (tz_vf)((bits & 0x7fffff) + root_of_half) - 1;
}

TZ_INLINE tz_vf tz_vlog(tz_vf x) {
    tz_vf n, f = tz_vlog_parts(x, &n);
    /* log(1 + f) = 2 atanh(s) = f - s f + s^3 P(s^2), for |s| below 0.172. */
    tz_vf s = f / (f + 2), z = s * s;
    tz_vf rest = s * (z * TZ_POLYNOMIAL(z, 2.987215703e-1F, 3.997752687e-1F, 6.666677649e-1F) - f);
    tz_vf y = tz_vfma(n, tz_vsplat(TZ_LN2_HIGH), tz_vfma(n, tz_vsplat(TZ_LN2_LOW), rest) + f);
    tz_vf special = tz_vselect(x == 0, tz_vsplat(-INFINITY), tz_vselect(x > 0, x, tz_vsplat(NAN)));
    return tz_vselect((x > 0) & (x < INFINITY), y, special);
}

/* 2^n exp(r) - 1, halved on the way, since 2^n alone may overflow. The series is Taylor's. */
TZ_INLINE tz_vf tz_vexpm1(tz_vf x) {
    const tz_vf within = tz_vclamp(x, tz_vsplat(-20), tz_vsplat(89));
    tz_vf rounded = tz_vfma(within, tz_vsplat(1.44269504F), tz_vsplat(TZ_ROUNDER));
    tz_vf n = rounded - TZ_ROUNDER, half = tz_vfrom_exponent(((tz_vi)rounded & INT32_MAX) - 1);
    tz_vf r = tz_vfma(n, tz_vsplat(-TZ_LN2_LOW), tz_vfma(n, tz_vsplat(-TZ_LN2_HIGH), within));
    tz_vf series = TZ_POLYNOMIAL(r, 1.0F / 40320, 1.0F / 5040, 1.0F / 720, 1.0F / 120, 1.0F / 24,
                                 1.0F / 6, 0.5F);
    tz_vf y = 2 * tz_vfma(half, tz_vfma(r * r, series, r), half - 0.5F);
    return tz_vselect(tz_vabs(x) < 0x1p-25F, x, y);
}

/* The logarithm of the rounded sum, and its slope times what the rounding lost. */
TZ_INLINE tz_vf tz_vlog1p(tz_vf x) {
    tz_vf sum = 1 + x, lost = (x - (sum - 1)) / sum;
    lost = tz_vselect((sum > 0) & (sum < 0x1p24F), lost, tz_vsplat(0));
    return tz_vselect(x == 0, x, tz_vlog(sum) + lost);
}

/* max(x, 0) + log(1 + e), by the series of 2 atanh(s), where s is at most a third. */
TZ_INLINE tz_vf tz_vsoftplus(tz_vf x) {
    tz_vf e = tz_vexp_negative(-tz_vabs(x));
    tz_vf counted = tz_vselect(e < 0x1p-30F, tz_vsplat(0), e); /* whose cube would be subnormal */
    tz_vf s = counted / (2 + counted), z = s * s;
    tz_vf series =
        TZ_POLYNOMIAL(z, 2.0F / 15, 2.0F / 13, 2.0F / 11, 2.0F / 9, 2.0F / 7, 2.0F / 5, 2.0F / 3);
    return tz_vmax(tz_vsplat(0), x) + tz_vfma(s, tz_vfma(z, series, -e), e);
}

/* Taylor's series about the nearest of the angles 0, pi / 4 and pi / 2. */
TZ_INLINE tz_vf tz_vatan(tz_vf x) {
    const tz_vf size = tz_vabs(x), one = tz_vsplat(1);
    const tz_vi steep = size > 2, level = size < 0.5F;
    tz_vf t = tz_vselect(steep, -one, tz_vselect(level, size, size - 1)) /
              tz_vselect(steep, size, tz_vselect(level, one, size + 1));
    tz_vf z = t * t, eighths = tz_vtruth(steep) + tz_vtruth(~level);
    tz_vf series = TZ_POLYNOMIAL(z, 1.0F / 21, -1.0F / 19, 1.0F / 17, -1.0F / 15, 1.0F / 13,
                                 -1.0F / 11, 1.0F / 9, -1.0F / 7, 1.0F / 5, -1.0F / 3);
    const float low_part = (float)(M_PI_4 - (float)M_PI_4);
    tz_vf rest = tz_vfma(t * z, series, eighths * low_part) + t;
    return tz_vsign_of(tz_vfma(eighths, tz_vsplat((float)M_PI_4), rest), x);
}

TZ_INLINE tz_vf tz_vsigmoid(tz_vf x) {
    tz_vf e = tz_vexp_negative(-tz_vabs(x));
    return tz_vselect(x < 0, e, tz_vsplat(1)) / (1 + e);
}

TZ_INLINE tz_vf tz_vtanh(tz_vf x) {
    tz_vf size = tz_vabs(x), z = x * x, e = tz_vexp_negative(-2 * size);
    tz_vf series = TZ_POLYNOMIAL(z, -5.717036561e-3F, 2.065057900e-2F, -5.374349526e-2F,
                                 1.333149125e-1F, -3.333328392e-1F);
    return tz_vsign_of(
        tz_vselect(size < 0.625F, tz_vfma(series * z, size, size), 1 - 2 * e / (1 + e)), x);
}

TZ_INLINE tz_vf tz_verf(tz_vf x) {
    tz_vf size = tz_vmin(tz_vsplat(4), tz_vabs(x));
    tz_vf below_one =
        size * TZ_POLYNOMIAL(size * size, 7.889119517e-5F, -8.020841276e-4F, 5.189535339e-3F,
                             -2.685444459e-2F, 1.128360018e-1F, -3.761262714e-1F, 1.128379166F);
    tz_vf log_erfc =
        TZ_POLYNOMIAL(size, 1.855748932e-4F, -2.939615735e-3F, 2.180535115e-2F, -1.030374355e-1F,
                      -6.382256024e-1F, -1.127040080F, -3.537089289e-4F);
    return tz_vsign_of(tz_vselect(size < 1, below_one, 1 - tz_vexp_normal(log_erfc)), x);
}

/* log P(X > x) in the normal distribution, from 0 to 6. */
TZ_INLINE tz_vf tz_vlog_tail(tz_vf x) {
    return TZ_POLYNOMIAL(x, -1.773137070e-8F, 2.183869333e-5F, -5.153701052e-4F, 5.519824478e-3F,
                         -3.686735531e-2F, -3.181271641e-1F, -7.979073927e-1F, -6.931467386e-1F);
}

/* max(x, 0) - |x| P(X > |x|) */
TZ_INLINE tz_vf tz_vgelu(tz_vf x) {
    tz_vf size = tz_vmin(tz_vsplat(6), tz_vabs(x));
    tz_vf log_tail = tz_vlog_tail(size);
    tz_vf beyond = tz_vmin(x, tz_vsplat(0)) * 0; /* NaN at minus infinity, as in the definition */
    return tz_vfma(tz_vselect(size < 6, -size, beyond), tz_vexp_normal(log_tail),
                   tz_vmax(tz_vsplat(0), x));
}

/* 1 + tanh(u) is 2 sigmoid(2u). */
TZ_INLINE tz_vf tz_vgelu_tanh(tz_vf x) {
    const float slope = 2 * 0.7978845608F;
    return x * tz_vsigmoid(x * tz_vfma(x * x, tz_vsplat(slope * 0.044715F), tz_vsplat(slope)));
}

/* The slopes at x and -x add up to 1. */
TZ_INLINE tz_vf tz_vgelu_slope(tz_vf x) {
    tz_vf size = tz_vmin(tz_vsplat(6), tz_vabs(x));
    tz_vf bell = tz_vexp_normal(tz_vfma(size * size, tz_vsplat(-0.5F), tz_vsplat(-0.9189385332F)));
    tz_vf below =
        tz_vselect(size < 6, tz_vfma(-size, bell, tz_vexp_normal(tz_vlog_tail(size))), x * 0);
    return tz_vselect(x < 0, below, 1 - below);
}

TZ_INLINE tz_vf tz_vgelu_tanh_slope(tz_vf x) {
    tz_vf linear = x * (2 * 0.7978845608F), cubic = x * x * linear * 0.044715F;
    tz_vf gate = tz_vsigmoid(linear + cubic);
    return tz_vfma(gate * (1 - gate), tz_vfma(cubic, tz_vsplat(3), linear), gate);
}

/* ---- Functions that reduce their argument in double precision ---- */

typedef double tz_vd __attribute__((vector_size(8 * TZ_LANES)));
#define TZ_WIDEN(v) __builtin_convertvector(v, tz_vd)
#define TZ_NARROW(v) __builtin_convertvector(v, tz_vf)

TZ_INLINE bool tz_vall(tz_vi mask) {
    uint64_t words[TZ_LANES / 2], all = UINT64_MAX;
    memcpy(words, &mask, sizeof words);
    TZ_UNROLL for (int i = 0; i < TZ_LANES / 2; i++) all &= words[i];
    return all == UINT64_MAX;
}

/* sin(x + quarter_turns * pi / 2). Huge arguments, which are rare, go to libm. */
TZ_INLINE tz_vf tz_vsine(tz_vf x, int quarter_turns) {
    const tz_vi usual = tz_vabs(x) < 0x1p20F;
    tz_vd wide = TZ_WIDEN(tz_vselect(usual, x, tz_vsplat(0))),
          turns = wide * M_2_PI + 0x1.8p52 - 0x1.8p52;
    /* pi / 2 in two parts; multiples of the first are exact. */
    tz_vf r = TZ_NARROW(wide - turns * 0x1.921fb544p0 - turns * 0x1.0b4611a626331p-34), z = r * r;
    tz_vi quadrant = __builtin_convertvector(turns, tz_vi) + quarter_turns;
    tz_vf sine =
        tz_vfma(r * z, TZ_POLYNOMIAL(z, -1.951721454e-4F, 8.332177540e-3F, -1.666665493e-1F), r);
    tz_vf cosine = TZ_POLYNOMIAL(z, 2.439034386e-5F, -1.388676268e-3F, 4.166662329e-2F, -0.5F, 1);
    tz_vf y = tz_vselect((quadrant & 1) != 0, cosine, tz_vselect(x == 0, x, sine));
    y = tz_vselect((quadrant & 2) != 0, -y, y);
    for (int i = 0; !tz_vall(usual) && i < TZ_LANES; i++)
        if (!usual[i]) y[i] = quarter_turns ? cosf(x[i]) : sinf(x[i]);
    return y;
}

/* exp(y log |x|), with the sign that x and y call for. Infinities and NaN go to libm. */
TZ_INLINE tz_vf tz_vpow(tz_vf x, tz_vf y) {
    const tz_vi usual = (tz_vabs(x) < INFINITY) & (tz_vabs(y) < INFINITY);
    tz_vf n, f = tz_vlog_parts(tz_vabs(x), &n);
    tz_vd s = TZ_WIDEN(f) / (TZ_WIDEN(f) + 2), z = s * s, series = z * (2.0 / 13) + 2.0 / 11;
    TZ_UNROLL for (int odd = 9; odd > 0; odd -= 2) series = series * z + 2.0 / odd;
    tz_vd power = TZ_WIDEN(y) * (TZ_WIDEN(n) + s * series * M_LOG2E);
    tz_vf whole = tz_vround(tz_vmin(tz_vmax(TZ_NARROW(power), tz_vsplat(-200)), tz_vsplat(200)));
    tz_vf rest =
        tz_vclamp(TZ_NARROW((power - TZ_WIDEN(whole)) * M_LN2), tz_vsplat(-1), tz_vsplat(1));
    tz_vf size = tz_vscale(tz_vexp_near_zero(rest), __builtin_convertvector(whole, tz_vi));
    size =
        tz_vselect((x == 0) & (y != 0), tz_vselect(y > 0, tz_vsplat(0), tz_vsplat(INFINITY)), size);
    tz_vi is_whole = tz_vround(y) == y, is_odd = is_whole & (tz_vround(y / 2) * 2 != y);
    tz_vf result = tz_vselect((x < 0) & ~is_whole, tz_vsplat(NAN),
                              tz_vselect(is_odd, tz_vsign_of(size, x), size));
    for (int i = 0; !tz_vall(usual) && i < TZ_LANES; i++)
        if (!usual[i]) result[i] = powf(x[i], y[i]);
    return result;
}

#endif
