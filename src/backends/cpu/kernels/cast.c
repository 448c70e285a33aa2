/* The casts of elementwise programs. */
#include "backends/cpu/kernels/instructions.h"
#include "tensor/halves.h"

static const tz_opcode opcode = TZ_CAST;

#if defined(TZ_TARGET_avx512)
#define LOAD_FLOAT16(at) _mm512_cvtph_ps(_mm256_loadu_si256((const void *)(at)))
#define STORE_FLOAT16(at, v) \
    _mm256_storeu_si256((void *)(at), _mm512_cvtps_ph(v, _MM_FROUND_TO_NEAREST_INT))
#elif defined(TZ_TARGET_avx2)
#define LOAD_FLOAT16(at) _mm256_cvtph_ps(_mm_loadu_si128((const void *)(at)))
#define STORE_FLOAT16(at, v) \
    _mm_storeu_si128((void *)(at), _mm256_cvtps_ph(v, _MM_FROUND_TO_NEAREST_INT))
#elif defined(TZ_TARGET_neon)
#define LOAD_FLOAT16(at) vcvt_f32_f16(vreinterpret_f16_u16(vld1_u16(at)))
#define STORE_FLOAT16(at, v) vst1_u16(at, vreinterpret_u16_f16(vcvt_f16_f32(v)))
#endif

static void widen(tazza_dtype dtype, tz_sources s, int64_t count, void *to) {
    switch (dtype) {
    case TAZZA_BFLOAT16: CHUNKS(uint16_t, uint16_t, float, tz_from_bfloat16(a[j]));
#ifdef LOAD_FLOAT16
    default: VECTORS(LOAD_FLOAT16((const uint16_t *)s.a.data + (i & s.a.mask)));
#else
    default: CHUNKS(uint16_t, uint16_t, float, tz_from_float16(a[j]));
#endif
    }
}

static void narrow(tazza_dtype dtype, tz_sources s, int64_t count, void *to) {
    switch (dtype) {
    case TAZZA_BFLOAT16: CHUNKS(float, float, uint16_t, tz_to_bfloat16(a[j]));
#ifdef STORE_FLOAT16
    default:
        for (int64_t i = 0; i < count; i += TZ_LANES) STORE_FLOAT16((uint16_t *)to + i, A);
#else
    default: CHUNKS(float, float, uint16_t, tz_to_float16(a[j]));
#endif
    }
}

/* True is any bit but a float's sign. */
static void to_truths(tazza_dtype dtype, tz_sources s, int64_t count, void *to) {
    const int is_float = tz_is_float(dtype);
#define TEST(T) CHUNKS(T, T, uint8_t, (a[j] & (T)((T)UINT64_MAX >> is_float)) != 0)
    switch (tazza_dtype_size(dtype)) {
    case 1: TEST(uint8_t);
    case 2: TEST(uint16_t);
    case 4: TEST(uint32_t);
    default: TEST(uint64_t);
    }
}

static void from_truths(const tz_instruction *cast, tz_sources s, int64_t count, void *to) {
    const uint64_t one = cast->one;
#define SPREAD(T) CHUNKS(uint8_t, uint8_t, T, (T)one & -(T)(a[j] != 0))
    switch (tazza_dtype_size(cast->type)) {
    case 1: SPREAD(uint8_t);
    case 2: SPREAD(uint16_t);
    case 4: SPREAD(uint32_t);
    default: SPREAD(uint64_t);
    }
}

/* Vector code truncates only what fits in int32. */
static void truncate_floats(tazza_dtype dtype, tz_sources s, int64_t count, void *to) {
    const float *x = s.a.data;
    int32_t fits = 1;
    for (int64_t i = 0; i < count; i += TZ_CHUNK_SIZE)
        for (int j = 0; j < TZ_CHUNK_SIZE; j++) fits &= fabsf(x[(i & s.a.mask) + j]) < 0x1p31F;
#define TRUNCATE(target, T) \
    case TAZZA_##target: CHUNKS(float, float, T, (int32_t)a[j]);
    switch (fits ? dtype : TAZZA_UNDEFINED) {
        TZ_TRUNCATIONS(TRUNCATE)
    default:
        for (int64_t i = 0; i < count; i++) tz_store_f64(dtype, to, i, x[i & s.a.mask]);
    }
}

static void convert(const tz_instruction *cast, tz_sources s, int64_t count, void *to) {
#define CAST(source, S, target, T) \
    case TAZZA_##source *TZ_DTYPE_COUNT + TAZZA_##target: CHUNKS(S, S, T, a[j]);
    switch (cast->source_type * TZ_DTYPE_COUNT + cast->type) {
        TZ_CASTS(CAST)
    default: truncate_floats(cast->type, s, count, to);
    }
}

void TZ_ISA(tz_cast)(const tz_instruction *instruction, tz_register x, int64_t count, void *to) {
    const tz_sources s = {x, x, x};
    if (instruction->source_type == TAZZA_BOOL)
        from_truths(instruction, s, count, to);
    else if (instruction->type == TAZZA_BOOL)
        to_truths(instruction->source_type, s, count, to);
    else if (TZ_WITH(float16) && tz_is_half(instruction->source_type))
        widen(instruction->source_type, s, count, to);
    else if (TZ_WITH(float16) && tz_is_half(instruction->type))
        narrow(instruction->type, s, count, to);
    else
        convert(instruction, s, count, to);
}
