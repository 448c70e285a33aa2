/* All that differs between instruction sets. Arithmetic and comparisons are the compiler's own
 * vector operators; a comparison gives a tz_vi of 0 and -1. */
#ifndef TZ_BACKENDS_CPU_KERNELS_VECTOR_H
#define TZ_BACKENDS_CPU_KERNELS_VECTOR_H

#include <math.h>
#include <string.h>

#include "backends/cpu/kernels.h"

/* The build defines TZ_TARGET as the set's name, and TZ_TARGET_<name>. With vnni it also defines
 * TZ_TARGET_avx512, and with neondot TZ_TARGET_neon. */
#define TZ_SUFFIXED(name, target) name##_##target
#define TZ_EXPANDED(name, target) TZ_SUFFIXED(name, target)
#define TZ_ISA(name) TZ_EXPANDED(name, TZ_TARGET)

/* A tile of sums takes 24 of 32 registers, or 12 of 16. */
#if defined(TZ_TARGET_avx512)
#define TZ_LANES 16
#define TZ_TILE_VECTORS 4
#elif defined(TZ_TARGET_avx2)
#define TZ_LANES 8
#define TZ_TILE_VECTORS 2
#elif defined(TZ_TARGET_neon)
#define TZ_LANES 4
#define TZ_TILE_VECTORS 4
#else
#define TZ_LANES 4
#define TZ_TILE_VECTORS 2
#endif

#define TZ_INLINE static inline __attribute__((always_inline))
/* Without it, arrays of accumulators stay in memory at -O2. Given a count, clang would unroll by
 * that much before inlining tells it how short the loop is. */
#ifdef __clang__
#define TZ_UNROLL _Pragma("clang loop unroll(full)")
#else
#define TZ_UNROLL _Pragma("GCC unroll 32")
#endif

typedef float tz_vf __attribute__((vector_size(4 * TZ_LANES)));
typedef int32_t tz_vi __attribute__((vector_size(4 * TZ_LANES)));
typedef uint32_t tz_vu __attribute__((vector_size(4 * TZ_LANES)));

TZ_INLINE tz_vf tz_vsplat(float x) { return x - (tz_vf){0}; }

TZ_INLINE tz_vf tz_vload(const float *from) {
    tz_vf v;
    memcpy(&v, (const void *)from, sizeof v);
    return v;
}

TZ_INLINE void tz_vstore(float *to, tz_vf v) { memcpy((void *)to, &v, sizeof v); }

/* Keeps a loaded vector in a register, where GCC would load it again for each use. */
TZ_INLINE tz_vf tz_vheld(tz_vf v) {
#if defined(TZ_TARGET_avx512) || defined(TZ_TARGET_avx2)
    __asm__("" : "+v"(v));
#endif
    return v;
}

TZ_INLINE tz_vf tz_vselect(tz_vi mask, tz_vf yes, tz_vf no) {
    return (tz_vf)((mask & (tz_vi)yes) | (~mask & (tz_vi)no));
}

TZ_INLINE tz_vi tz_vlane_numbers(void) {
    static const int32_t lanes[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    tz_vi numbers;
    memcpy(&numbers, lanes, sizeof numbers);
    return numbers;
}

/* -1 in the first `count` lanes. */
TZ_INLINE tz_vi tz_vfirst(int64_t count) { return tz_vlane_numbers() < (int32_t)count; }

/* In each set below: tz_vmax and tz_vmin give `b` if either is NaN; the "first" loads and stores
 * touch only `count` elements, which is below TZ_LANES, and load zeros after them; tz_vzip
 * interleaves two vectors into two. */
#if defined(TZ_TARGET_avx512)
#include <immintrin.h>

TZ_INLINE tz_vf tz_vfma(tz_vf a, tz_vf b, tz_vf c) { return _mm512_fmadd_ps(a, b, c); }
TZ_INLINE tz_vf tz_vmax(tz_vf a, tz_vf b) { return _mm512_max_ps(a, b); }
TZ_INLINE tz_vf tz_vmin(tz_vf a, tz_vf b) { return _mm512_min_ps(a, b); }
TZ_INLINE tz_vf tz_vsqrt(tz_vf a) { return _mm512_sqrt_ps(a); }
TZ_INLINE tz_vf tz_vload_first(const float *from, int64_t count) {
    return _mm512_maskz_loadu_ps((__mmask16)((1U << count) - 1), from);
}
TZ_INLINE void tz_vstore_first(float *to, int64_t count, tz_vf v) {
    _mm512_mask_storeu_ps(to, (__mmask16)((1U << count) - 1), v);
}
TZ_INLINE void tz_vzip(tz_vf a, tz_vf b, tz_vf *low, tz_vf *high) {
    const tz_vi order = {0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23};
    *low = _mm512_permutex2var_ps(a, (__m512i)order, b);
    *high = _mm512_permutex2var_ps(a, (__m512i)(order + 8), b);
}

#elif defined(TZ_TARGET_avx2)
#include <immintrin.h>

TZ_INLINE tz_vf tz_vfma(tz_vf a, tz_vf b, tz_vf c) { return _mm256_fmadd_ps(a, b, c); }
TZ_INLINE tz_vf tz_vmax(tz_vf a, tz_vf b) { return _mm256_max_ps(a, b); }
TZ_INLINE tz_vf tz_vmin(tz_vf a, tz_vf b) { return _mm256_min_ps(a, b); }
TZ_INLINE tz_vf tz_vsqrt(tz_vf a) { return _mm256_sqrt_ps(a); }
TZ_INLINE tz_vf tz_vload_first(const float *from, int64_t count) {
    return _mm256_maskload_ps(from, (__m256i)tz_vfirst(count));
}
/* In pieces: AMD's masked store takes dozens of cycles. */
TZ_INLINE void tz_vstore_first(float *to, int64_t count, tz_vf v) {
    __m128 rest = _mm256_castps256_ps128(v);
    if (count & 4) _mm_storeu_ps(to, rest), rest = _mm256_extractf128_ps(v, 1), to += 4;
    if (count & 2) _mm_storeu_si64(to, (__m128i)rest), rest = _mm_movehl_ps(rest, rest), to += 2;
    if (count & 1) _mm_storeu_si32(to, (__m128i)rest);
}
TZ_INLINE void tz_vzip(tz_vf a, tz_vf b, tz_vf *low, tz_vf *high) {
    tz_vf lows = _mm256_unpacklo_ps(a, b), highs = _mm256_unpackhi_ps(a, b);
    *low = _mm256_permute2f128_ps(lows, highs, 0x20);
    *high = _mm256_permute2f128_ps(lows, highs, 0x31);
}

#elif defined(TZ_TARGET_neon)
#include <arm_neon.h>

TZ_INLINE tz_vf tz_vfma(tz_vf a, tz_vf b, tz_vf c) { return vfmaq_f32(c, a, b); }
TZ_INLINE tz_vf tz_vmax(tz_vf a, tz_vf b) { return vbslq_f32(vcgtq_f32(a, b), a, b); }
TZ_INLINE tz_vf tz_vmin(tz_vf a, tz_vf b) { return vbslq_f32(vcltq_f32(a, b), a, b); }
TZ_INLINE tz_vf tz_vsqrt(tz_vf a) { return vsqrtq_f32(a); }
/* Lane by lane: a call to memcpy would spill every register. */
TZ_INLINE tz_vf tz_vload_first(const float *from, int64_t count) {
    float32x4_t v = vdupq_n_f32(0);
    if (count > 0) v = vld1q_lane_f32(from, v, 0);
    if (count > 1) v = vld1q_lane_f32(from + 1, v, 1);
    return count > 2 ? vld1q_lane_f32(from + 2, v, 2) : v;
}
TZ_INLINE void tz_vstore_first(float *to, int64_t count, tz_vf v) {
    if (count > 0) vst1q_lane_f32(to, v, 0);
    if (count > 1) vst1q_lane_f32(to + 1, v, 1);
    if (count > 2) vst1q_lane_f32(to + 2, v, 2);
}
TZ_INLINE void tz_vzip(tz_vf a, tz_vf b, tz_vf *low, tz_vf *high) {
    *low = vzip1q_f32(a, b);
    *high = vzip2q_f32(a, b);
}

#else

TZ_INLINE tz_vf tz_vfma(tz_vf a, tz_vf b, tz_vf c) { return a * b + c; }
TZ_INLINE tz_vf tz_vmax(tz_vf a, tz_vf b) { return tz_vselect(a > b, a, b); }
TZ_INLINE tz_vf tz_vmin(tz_vf a, tz_vf b) { return tz_vselect(a < b, a, b); }
TZ_INLINE tz_vf tz_vsqrt(tz_vf a) {
    return (tz_vf){sqrtf(a[0]), sqrtf(a[1]), sqrtf(a[2]), sqrtf(a[3])};
}
static inline tz_vf tz_vload_first(const float *from, int64_t count) {
    tz_vf v = {0};
    memcpy(&v, (const void *)from, (size_t)count * sizeof(float));
    return v;
}
static inline void tz_vstore_first(float *to, int64_t count, tz_vf v) {
    memcpy((void *)to, &v, (size_t)count * sizeof(float));
}
TZ_INLINE void tz_vzip(tz_vf a, tz_vf b, tz_vf *low, tz_vf *high) {
    *low = (tz_vf){a[0], b[0], a[1], b[1]};
    *high = (tz_vf){a[2], b[2], a[3], b[3]};
}

#endif

/* Lane i of the result is lane order[i] of `v`. */
TZ_INLINE tz_vf tz_vpermute(tz_vf v, tz_vi order) {
#if defined(TZ_TARGET_avx512)
    return _mm512_permutexvar_ps((__m512i)order, v);
#elif defined(TZ_TARGET_avx2)
    return _mm256_permutevar8x32_ps(v, (__m256i)order);
#elif defined(TZ_TARGET_neon)
    return (tz_vf)vqtbl1q_u8((uint8x16_t)v, (uint8x16_t)(order * 0x04040404 + 0x03020100));
#else
    return (tz_vf){v[order[0]], v[order[1]], v[order[2]], v[order[3]]};
#endif
}

/* A whole vector, or what is `left` of a row. */
TZ_INLINE tz_vf tz_vload_upto(const float *from, int64_t left) {
    return left >= TZ_LANES ? tz_vload(from) : tz_vload_first(from, left);
}

TZ_INLINE void tz_vstore_upto(float *to, int64_t left, tz_vf v) {
    if (left >= TZ_LANES)
        tz_vstore(to, v);
    else
        tz_vstore_first(to, left, v);
}

/* The same, with `other` in the lanes past the end. */
TZ_INLINE tz_vf tz_vpad(tz_vf v, int64_t left, tz_vf other) {
    return left >= TZ_LANES ? v : tz_vselect(tz_vfirst(left), v, other);
}

TZ_INLINE tz_vf tz_vadd(tz_vf a, tz_vf b) { return a + b; }

/* Combines all lanes, and leaves the result in each. */
TZ_INLINE tz_vf tz_vfold(tz_vf v, tz_vf (*combine)(tz_vf, tz_vf)) {
    TZ_UNROLL for (int width = TZ_LANES; width > 1; width /= 2) {
        tz_vf low, high;
        tz_vzip(v, v, &low, &high);
        v = combine(low, high);
    }
    return v;
}

/* NaN stays. */
TZ_INLINE tz_vf tz_vclamp(tz_vf v, tz_vf low, tz_vf high) {
#ifdef TZ_TARGET_neon
    return vminq_f32(high, vmaxq_f32(low, v));
#else
    return tz_vmin(high, tz_vmax(low, v));
#endif
}

#endif
