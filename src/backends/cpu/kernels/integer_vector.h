/* What differs between instruction sets in integer arithmetic.
 *
 * tz_vdot adds to each lane the products of the TZ_WORD elements that it holds of `a` and of `b`.
 * `a` is from tz_vload_word.
 * tz_vdot_low does so for the low 16 bits alone, where the high ones are zero in `b`.
 * tz_vmul_high gives (a * b + addend) >> shift from 64 bits, for a shift of 31 or 32. */
#ifndef TZ_BACKENDS_CPU_KERNELS_INTEGER_VECTOR_H
#define TZ_BACKENDS_CPU_KERNELS_INTEGER_VECTOR_H

#include "backends/cpu/kernels/vector.h"

#if defined(TZ_TARGET_vnni) || defined(TZ_TARGET_neondot)
#define TZ_WORD 4
#else
#define TZ_WORD 2
#endif

#ifdef TZ_TARGET_neon
typedef uint8x8_t tz_vlane_bytes; /* its shortest register */
#else
typedef uint8_t tz_vlane_bytes __attribute__((vector_size(TZ_LANES)));
#endif

TZ_INLINE tz_vi tz_vsplat_int(int32_t x) { return x - (tz_vi){0}; }
TZ_INLINE tz_vi tz_vload_int(const void *from) { return (tz_vi)tz_vload(from); }
TZ_INLINE tz_vi tz_vadd_int(tz_vi a, tz_vi b) { return (tz_vi)((tz_vu)a + (tz_vu)b); }

TZ_INLINE tz_vi tz_vload_word(const char *from) {
    typedef int32_t __attribute__((aligned(1), may_alias)) word;
#ifdef TZ_TARGET_neon
    tz_vi v; /* It multiplies by one lane. GCC 12 would spend instructions on the others. */
    __asm__("ldr %s0, %1" : "=w"(v) : "m"(*(const word *)from));
    return v;
#else
    return tz_vsplat_int(*(const word *)from);
#endif
}

#if defined(TZ_TARGET_avx512)

TZ_INLINE tz_vi tz_vdot_low(tz_vi sums, tz_vi a, tz_vi b) {
#ifdef TZ_TARGET_vnni
    __asm__("vpdpwssd %2, %1, %0" : "+v"(sums) : "v"(a), "v"(b));
    return sums;
#else
    return tz_vadd_int(sums, (tz_vi)_mm512_madd_epi16((__m512i)a, (__m512i)b));
#endif
}
TZ_INLINE tz_vi tz_vdot(tz_vi sums, tz_vi a, tz_vi b) {
#ifdef TZ_TARGET_vnni
    /* With the intrinsics, GCC 12 copies each sum to another register and back. */
    __asm__("vpdpbusd %2, %1, %0" : "+v"(sums) : "v"(a), "v"(b));
    return sums;
#else
    return tz_vdot_low(sums, a, b);
#endif
}
TZ_INLINE tz_vi tz_vmul_high(tz_vi a, tz_vi b, int64_t addend, const int shift) {
    const __m512i x = (__m512i)a, y = (__m512i)b, plus = _mm512_set1_epi64(addend);
    const __m512i even = _mm512_add_epi64(_mm512_mul_epi32(x, y), plus);
    const __m512i odd = _mm512_add_epi64(
        _mm512_mul_epi32(_mm512_srli_epi64(x, 32), _mm512_srli_epi64(y, 32)), plus);
    if (shift == 32) return (tz_vi)_mm512_mask_shuffle_epi32(odd, 0x5555, even, _MM_PERM_DDBB);
    return (tz_vi)_mm512_mask_blend_epi32(0x5555, _mm512_add_epi64(odd, odd),
                                          _mm512_srli_epi64(even, 31));
}
TZ_INLINE tz_vi tz_vclamp_int(tz_vi v, tz_vi low, tz_vi high) {
    return (tz_vi)_mm512_min_epi32(_mm512_max_epi32((__m512i)v, (__m512i)low), (__m512i)high);
}
TZ_INLINE tz_vi tz_vload_bytes(const char *from) {
    return (tz_vi)_mm512_cvtepu8_epi32(_mm_loadu_si128((const void *)from));
}
TZ_INLINE tz_vlane_bytes tz_vlow_bytes(tz_vi v) {
    return (tz_vlane_bytes)_mm512_cvtepi32_epi8((__m512i)v);
}

#elif defined(TZ_TARGET_avx2)

TZ_INLINE tz_vi tz_vdot(tz_vi sums, tz_vi a, tz_vi b) {
    sums = tz_vadd_int(sums, (tz_vi)_mm256_madd_epi16((__m256i)a, (__m256i)b));
    __asm__("" : "+x"(sums)); /* or GCC multiplies far ahead, and runs out of registers */
    return sums;
}
TZ_INLINE tz_vi tz_vdot_low(tz_vi sums, tz_vi a, tz_vi b) { return tz_vdot(sums, a, b); }
TZ_INLINE tz_vi tz_vmul_high(tz_vi a, tz_vi b, int64_t addend, const int shift) {
    const __m256i x = (__m256i)a, y = (__m256i)b, plus = _mm256_set1_epi64x(addend);
    const __m256i even = _mm256_add_epi64(_mm256_mul_epi32(x, y), plus);
    const __m256i odd = _mm256_add_epi64(
        _mm256_mul_epi32(_mm256_srli_epi64(x, 32), _mm256_srli_epi64(y, 32)), plus);
    return (tz_vi)_mm256_blend_epi32(shift == 32 ? odd : _mm256_add_epi64(odd, odd),
                                     _mm256_srli_epi64(even, shift), 0x55);
}
TZ_INLINE tz_vi tz_vclamp_int(tz_vi v, tz_vi low, tz_vi high) {
    return (tz_vi)_mm256_min_epi32(_mm256_max_epi32((__m256i)v, (__m256i)low), (__m256i)high);
}
TZ_INLINE tz_vi tz_vload_bytes(const char *from) {
    return (tz_vi)_mm256_cvtepu8_epi32(_mm_loadl_epi64((const void *)from));
}
TZ_INLINE tz_vlane_bytes tz_vlow_bytes(tz_vi v) {
    const __m256i halves = _mm256_shuffle_epi8((__m256i)v, _mm256_set1_epi32(0x0C080400));
    return (tz_vlane_bytes)_mm_cvtsi128_si64(
        _mm_unpacklo_epi32(_mm256_castsi256_si128(halves), _mm256_extracti128_si256(halves, 1)));
}

#else

TZ_INLINE tz_vi tz_vlow_half(tz_vi v) { return (tz_vi)((tz_vu)v << 16) >> 16; }

TZ_INLINE tz_vi tz_vdot(tz_vi sums, tz_vi a, tz_vi b) {
#if defined(TZ_TARGET_neondot)
    return vdotq_laneq_s32(sums, (int8x16_t)b, (int8x16_t)a, 0);
#elif defined(TZ_TARGET_neon)
    /* The rows of a tile share this sorting of the halves of `b`. */
    const uint8x16_t order = {0, 1, 4, 5, 8, 9, 12, 13, 2, 3, 6, 7, 10, 11, 14, 15};
    const int16x8_t x = (int16x8_t)a, y = (int16x8_t)vqtbl1q_s8((int8x16_t)b, order);
    return vmlal_high_laneq_s16(vmlal_laneq_s16(sums, vget_low_s16(y), x, 0), y, x, 1);
#else
    return tz_vadd_int(sums, tz_vlow_half(a) * tz_vlow_half(b) + (a >> 16) * (b >> 16));
#endif
}
TZ_INLINE tz_vi tz_vdot_low(tz_vi sums, tz_vi a, tz_vi b) {
    return tz_vadd_int(sums, a * tz_vlow_half(b));
}
TZ_INLINE tz_vi tz_vmul_high(tz_vi a, tz_vi b, int64_t addend, const int shift) {
#ifdef TZ_TARGET_neon
    const int64x2_t low = vmlal_s32(vdupq_n_s64(addend), vget_low_s32(a), vget_low_s32(b));
    const int64x2_t high = vmlal_high_s32(vdupq_n_s64(addend), a, b);
    return shift == 32 ? vuzp2q_s32((int32x4_t)low, (int32x4_t)high)
                       : vshrn_high_n_s64(vshrn_n_s64(low, 31), high, 31);
#else
    tz_vi v;
    for (int i = 0; i < TZ_LANES; i++) v[i] = (int32_t)(((int64_t)a[i] * b[i] + addend) >> shift);
    return v;
#endif
}
TZ_INLINE tz_vi tz_vclamp_int(tz_vi v, tz_vi low, tz_vi high) {
#ifdef TZ_TARGET_neon
    return vminq_s32(vmaxq_s32(v, low), high);
#else
    v = (tz_vi)tz_vselect(v < low, (tz_vf)low, (tz_vf)v);
    return (tz_vi)tz_vselect(v > high, (tz_vf)high, (tz_vf)v);
#endif
}
#ifdef TZ_TARGET_neon
TZ_INLINE int16x4_t tz_vload_bytes_as_halves(const char *from) {
    uint32_t word = 0;
    memcpy(&word, from, sizeof word);
    return vget_low_s16((int16x8_t)vmovl_u8(vcreate_u8(word)));
}
#endif
TZ_INLINE tz_vi tz_vload_bytes(const char *from) {
#ifdef TZ_TARGET_neon
    return vmovl_s16(tz_vload_bytes_as_halves(from));
#else
    return (tz_vi){(uint8_t)from[0], (uint8_t)from[1], (uint8_t)from[2], (uint8_t)from[3]};
#endif
}
TZ_INLINE tz_vlane_bytes tz_vlow_bytes(tz_vi v) {
#ifdef TZ_TARGET_neon
    return vqtbl1_u8((uint8x16_t)v, (uint8x8_t){0, 4, 8, 12});
#else
    return __builtin_convertvector(v, tz_vlane_bytes);
#endif
}

#endif

/* The low byte of the nearest whole number, for one below 2^22. This sum's last bit is worth one.
 */
TZ_INLINE tz_vlane_bytes tz_vround_to_bytes(tz_vf v) {
    return tz_vlow_bytes((tz_vi)(v + 0x1.8p23F));
}

/* tz_vdot_low of an unsigned byte for each lane. */
TZ_INLINE tz_vi tz_vdot_bytes(tz_vi sums, const char *from, tz_vi b) {
#ifdef TZ_TARGET_neon
    return vmlal_s16(sums, tz_vload_bytes_as_halves(from), vmovn_s32(b));
#else
    return tz_vdot_low(sums, tz_vload_bytes(from), b);
#endif
}

/* A byte for each lane, or what is `left` of a row. */
TZ_INLINE void tz_vstore_bytes(char *to, int64_t left, tz_vlane_bytes v) {
    if (left >= TZ_LANES) {
        memcpy(to, &v, TZ_LANES);
        return;
    }
#ifdef TZ_TARGET_avx512
    _mm_mask_storeu_epi8(to, (__mmask16)((1U << left) - 1), (__m128i)v);
#elif defined(TZ_TARGET_neon)
    TZ_UNROLL for (int i = 0; i < TZ_LANES - 1; i++) if (i < left) to[i] = (char)v[i];
#else
    for (int i = 0; i < left; i++) to[i] = (char)v[i];
#endif
}

#endif
