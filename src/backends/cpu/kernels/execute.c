/* The instructions of elementwise programs. */
#include "backends/cpu/kernels/instructions.h"
#include "backends/cpu/kernels/integer_vector.h"

/* Integers wrap, so their arithmetic is done in the unsigned type. */
#define COMMON_CASES(T, U)                                      \
    case TZ_ADD: CHUNKS(U, U, U, a[j] + b[j]);                  \
    case TZ_SUB: CHUNKS(U, U, U, a[j] - b[j]);                  \
    case TZ_MUL: CHUNKS(U, U, U, a[j] * b[j]);                  \
    case TZ_NEG: CHUNKS(U, U, U, -a[j]);                        \
    case TZ_EQUAL: CHUNKS(T, T, uint8_t, a[j] == b[j]);         \
    case TZ_LESS: CHUNKS(T, T, uint8_t, a[j] < b[j]);           \
    case TZ_LESS_OR_EQUAL: CHUNKS(T, T, uint8_t, a[j] <= b[j]); \
    case TZ_GREATER: CHUNKS(T, T, uint8_t, a[j] > b[j]);        \
    case TZ_GREATER_OR_EQUAL:                                   \
        CHUNKS(T, T, uint8_t, a[j] >= b[j])

#define DEFINE_INTEGER(name, T, U)                                              \
    static void name(tz_opcode opcode, tz_sources s, int64_t count, void *to) { \
        switch (opcode) {                                                       \
            COMMON_CASES(T, U);                                                 \
        case TZ_MIN: CHUNKS(T, T, T, a[j] < b[j] ? a[j] : b[j]);                \
        case TZ_MAX: CHUNKS(T, T, T, a[j] > b[j] ? a[j] : b[j]);                \
        case TZ_ABS: CHUNKS(T, T, U, a[j] < 0 ? -(U)a[j] : (U)a[j]);            \
        default: break;                                                         \
        }                                                                       \
    }

DEFINE_INTEGER(on_int32, int32_t, uint32_t)
DEFINE_INTEGER(on_int64, int64_t, uint64_t)

/* Without a branch, which would keep the loop from being vectorised. */
#define OR_NAN(condition) ((condition) | (isnan(a[j]) != 0))

static void on_float64(tz_opcode opcode, tz_sources s, int64_t count, void *to) {
    switch (opcode) {
        COMMON_CASES(double, double);
    case TZ_MIN: CHUNKS(double, double, double, OR_NAN(a[j] < b[j]) ? a[j] : b[j]);
    case TZ_MAX: CHUNKS(double, double, double, OR_NAN(a[j] > b[j]) ? a[j] : b[j]);
    case TZ_ABS: CHUNKS(double, double, double, fabs(a[j]));
    case TZ_DIV: CHUNKS(double, double, double, a[j] / b[j]);
    case TZ_SQRT: CHUNKS(double, double, double, sqrt(a[j]));
    default: break;
    }
}

static void on_bool(tz_opcode opcode, tz_sources s, int64_t count, void *to) {
    switch (opcode) {
    case TZ_AND: CHUNKS(uint8_t, uint8_t, uint8_t, (a[j] != 0) & (b[j] != 0));
    case TZ_OR: CHUNKS(uint8_t, uint8_t, uint8_t, (a[j] | b[j]) != 0);
    case TZ_XOR: CHUNKS(uint8_t, uint8_t, uint8_t, (a[j] != 0) ^ (b[j] != 0));
    case TZ_NOT: CHUNKS(uint8_t, uint8_t, uint8_t, a[j] == 0);
    default: break;
    }
}

static void on_bits(tz_opcode opcode, size_t size, tz_sources s, int64_t count, void *to) {
    /* A chunk of one repeated element is as good a chunk of bytes. */
    count *= (int64_t)size;
    switch (opcode) {
    case TZ_BIT_AND: CHUNKS(uint8_t, uint8_t, uint8_t, a[j] & b[j]);
    case TZ_BIT_OR: CHUNKS(uint8_t, uint8_t, uint8_t, a[j] | b[j]);
    case TZ_BIT_XOR: CHUNKS(uint8_t, uint8_t, uint8_t, a[j] ^ b[j]);
    default: CHUNKS(uint8_t, uint8_t, uint8_t, ~a[j]);
    }
}

static void choose(size_t size, tz_sources s, int64_t count, void *to) {
    const tz_opcode opcode = TZ_WHERE;
#define BLEND(T) CHUNKS(uint8_t, T, T, c[j] ^ ((b[j] ^ c[j]) & -(T)(a[j] != 0)))
    switch (size) {
    case 1: BLEND(uint8_t);
    case 2: BLEND(uint16_t);
    case 4: BLEND(uint32_t);
    default: BLEND(uint64_t);
    }
}

TZ_INLINE void rescale_all(const tz_rescaling *r, tz_register x, int64_t count, char *to,
                           const bool from_bytes, const bool to_bytes) {
    const tz_fixed factor = r->factor;
    const int32_t flip = x.dtype == TAZZA_INT8 ? 128 : 0,
                  right = (int32_t)tz_max(-factor.exponent, 0);
    const uint32_t less = (uint32_t)r->less + (uint32_t)flip,
                   times = (uint32_t)r->times << tz_max(factor.exponent, 0);
    const int32_t dropped = (int32_t)((1U << right) - 1);
    const tz_vi zero = tz_vsplat_int(r->zero), low = tz_vsplat_int(r->low),
                high = tz_vsplat_int(r->high);
    for (int64_t i = 0; i < count; i += TZ_LANES) {
        tz_vi v = from_bytes ? tz_vload_bytes((const char *)x.data + (i & x.mask)) ^ flip
                             : tz_vload_int((const int32_t *)x.data + (i & x.mask));
        if (from_bytes || less || times != 1) v = (tz_vi)(((tz_vu)v - less) * times);
        v = factor.mantissa == 1 << 30
                ? (v >> 1) + (v & 1)
                : tz_vmul_high(v, tz_vsplat_int(factor.mantissa), 1 << 30, 31);
        /* Adding a half could overflow, so what is shifted out is compared with it instead. */
        if (right) v = (v >> right) - ((v & dropped) > (dropped >> 1) - (v >> 31));
        if (to_bytes)
            tz_vstore_bytes(to + i, TZ_LANES,
                            tz_vlow_bytes(tz_vclamp_int(tz_vadd_int(v, zero), low, high)));
        else
            tz_vstore((float *)to + i, (tz_vf)v);
    }
}

static void rescale(const tz_instruction *instruction, tz_register x, int64_t count, char *to) {
    const bool to_bytes = instruction->type != TAZZA_INT32;
    if (x.dtype == TAZZA_INT32)
        rescale_all(&instruction->rescaling, x, count, to, false, to_bytes);
    else
        rescale_all(&instruction->rescaling, x, count, to, true, to_bytes);
}

static void clip_integers(const tz_instruction *instruction, tz_sources s, int64_t count,
                          float *to) {
    const tz_vi low = tz_vsplat_int(instruction->low), high = tz_vsplat_int(instruction->high);
    for (int64_t i = 0; i < count; i += TZ_LANES)
        tz_vstore(to + i, (tz_vf)tz_vclamp_int((tz_vi)A, low, high));
}

static void clip_longs(tz_sources s, int64_t count, int64_t *to) {
    const int64_t low = s.b.dtype ? *(const int64_t *)s.b.data : INT64_MIN,
                  high = s.c.dtype ? *(const int64_t *)s.c.data : INT64_MAX;
    for (int64_t i = 0; i < count; i += TZ_CHUNK_SIZE) {
        const int64_t *x = (const int64_t *)s.a.data + (i & s.a.mask);
        INDEPENDENT for (int j = 0; j < TZ_CHUNK_SIZE; j++) to[i + j] =
            tz_min(tz_max(x[j], low), high);
    }
}

TZ_INLINE tz_vf parameter(tz_register source, int64_t i, float constant) {
    return source.dtype ? tz_vload((const float *)source.data + (i & source.mask))
                        : tz_vsplat(constant);
}

/* How many elements in a row share the vectors of their scales and zeros. */
TZ_INLINE int64_t sharers(tz_sources s, int64_t count) {
    return s.b.mask | s.c.mask ? TZ_LANES : count;
}

static void quantize(const tz_instruction *instruction, tz_sources s, int64_t count, char *to) {
    const float lowest = instruction->type == TAZZA_INT8 ? INT8_MIN : 0;
    for (int64_t i = 0; i < count;) {
        const tz_vf scale = parameter(s.b, i, instruction->alpha),
                    zero = parameter(s.c, i, instruction->beta);
        const tz_vf low = lowest - zero, high = low + UINT8_MAX;
        const tz_vlane_bytes offset = tz_vround_to_bytes(zero);
        for (const int64_t end = i + sharers(s, count); i < end; i += TZ_LANES) {
            const tz_vf steps = tz_vmin(tz_vmax(A / scale, low), high); /* NaN becomes the lowest */
            tz_vstore_bytes(to + i, TZ_LANES, tz_vround_to_bytes(steps) + offset);
        }
    }
}

static void dequantize(const tz_instruction *instruction, tz_sources s, int64_t count, float *to) {
    const int32_t flip = s.a.dtype == TAZZA_INT8 ? 128 : 0;
    for (int64_t i = 0; i < count;) {
        const tz_vf scale = parameter(s.b, i, instruction->alpha);
        const tz_vi zero =
            __builtin_convertvector(parameter(s.c, i, instruction->beta), tz_vi) + flip;
        for (const int64_t end = i + sharers(s, count); i < end; i += TZ_LANES) {
            const tz_vi codes = tz_vload_bytes((const char *)s.a.data + (i & s.a.mask)) ^ flip;
            tz_vstore(to + i, __builtin_convertvector(codes - zero, tz_vf) * scale);
        }
    }
}

/* The usual constant exponents are as exact, and much quicker, by other means. */
static void power(tz_sources s, int64_t count, void *to) {
    const tz_opcode opcode = TZ_POW;
    const float exponent = s.b.mask ? 0 : *(const float *)s.b.data;
    switch (exponent == 2 ? 2 : exponent == 3 ? 3 : 0) {
    case 2: VECTORS((A) * (A));
    case 3: VECTORS((A) * (A) * (A));
    default: VECTORS(tz_vpow(A, B));
    }
}

static void on_float32(const tz_instruction *instruction, tz_sources s, int64_t count, void *to) {
    const tz_vf alpha = tz_vsplat(instruction->alpha), beta = tz_vsplat(instruction->beta);
    const tz_vf zero = tz_vsplat(0), one = tz_vsplat(1);
    const tz_opcode opcode = instruction->opcode;
    switch (opcode) {
        COMMON_CASES(float, float);
    case TZ_IS_NAN: CHUNKS(float, float, uint8_t, isnan(a[j]) != 0);
    case TZ_DIV: VECTORS(A / B);
    case TZ_MIN: VECTORS(tz_vminimum(A, B));
    case TZ_MAX: VECTORS(tz_vmaximum(A, B));
    case TZ_CLIP: VECTORS(tz_vclamp(A, alpha, beta));
    case TZ_ABS: VECTORS(tz_vabs(A));
    case TZ_SQRT: VECTORS(tz_vsqrt(A));
    case TZ_RECIPROCAL: VECTORS(one / A);
    case TZ_EXP: VECTORS(tz_vexp(A));
    case TZ_LOG: VECTORS(tz_vlog(A));
    case TZ_TANH: VECTORS(tz_vtanh(A));
    case TZ_ERF: VECTORS(tz_verf(A));
    case TZ_SIGMOID: VECTORS(tz_vsigmoid(A));
    case TZ_SWISH: VECTORS(tz_vsigmoid(A) * (A));
    case TZ_LEAKY_RELU: VECTORS(tz_vselect(A < zero, (A)*alpha, A));
    case TZ_PRELU: VECTORS(tz_vselect(A < zero, (B) * (A), A));
    case TZ_HARD_SIGMOID: VECTORS(tz_vclamp(tz_vfma(A, alpha, beta), zero, one));
    case TZ_HARD_SWISH: VECTORS(tz_vclamp(tz_vfma(A, alpha, beta), zero, one) * A);
    case TZ_GELU: VECTORS(tz_vgelu(A));
    case TZ_GELU_TANH: VECTORS(tz_vgelu_tanh(A));
    case TZ_GELU_SLOPE: VECTORS(tz_vgelu_slope(A));
    case TZ_GELU_TANH_SLOPE: VECTORS(tz_vgelu_tanh_slope(A));
    case TZ_FLOOR: VECTORS(tz_vfloor(A));
    case TZ_CEIL: VECTORS(-tz_vfloor(-A));
    case TZ_ROUND: VECTORS(tz_vround(A));
    case TZ_SIN: VECTORS(tz_vsine(A, 0));
    case TZ_COS: VECTORS(tz_vsine(A, 1));
    case TZ_TAN: VECTORS(tz_vsine(A, 0) / tz_vsine(A, 1));
    case TZ_ATAN: VECTORS(tz_vatan(A));
    case TZ_EXPM1: VECTORS(tz_vexpm1(A));
    case TZ_LOG1P: VECTORS(tz_vlog1p(A));
    case TZ_ELU: VECTORS(tz_vselect(A < zero, tz_vexpm1(A) * alpha, A));
    case TZ_SELU: VECTORS(tz_vselect(A < zero, tz_vexpm1(A) * alpha, A) * beta);
    case TZ_CELU: VECTORS(tz_vselect(A < zero, tz_vexpm1(A / alpha) * alpha, A));
    case TZ_SOFTPLUS: VECTORS(tz_vsoftplus(A));
    case TZ_SOFTSIGN: VECTORS(A / (one + tz_vabs(A)));
    case TZ_SIGN: VECTORS(tz_vselect(tz_vis_nan(A), A, tz_vtruth(A > zero) - tz_vtruth(A < zero)));
    case TZ_THRESHOLDED_RELU: VECTORS(tz_vselect(A > alpha, A, zero));
    case TZ_IS_INF: CHUNKS(float, float, uint8_t, (a[j] == alpha[0]) | (a[j] == beta[0]));
    case TZ_POW: power(s, count, to); break;
    default: break;
    }
}

void TZ_ISA(tz_execute)(const tz_instruction *instruction, const tz_register *registers,
                        int64_t count, void *to) {
    const tz_sources s = {registers[instruction->from[0]], registers[instruction->from[1]],
                          registers[instruction->from[2]]};
    const tz_opcode opcode = instruction->opcode;
    if (opcode == TZ_WHERE)
        choose(tazza_dtype_size(instruction->type), s, count, to);
    else if (opcode >= TZ_BIT_AND && opcode <= TZ_BIT_NOT)
        on_bits(opcode, tazza_dtype_size(instruction->type), s, count, to);
    else if (TZ_WITH(cast) && opcode == TZ_CAST)
        TZ_ISA(tz_cast)(instruction, s.a, count, to);
    else if (opcode == TZ_QUANTIZE)
        quantize(instruction, s, count, to);
    else if (opcode == TZ_DEQUANTIZE)
        dequantize(instruction, s, count, to);
    else if (TZ_WITH(rescale) && opcode == TZ_RESCALE)
        rescale(instruction, s.a, count, to);
    else if (TZ_WITH(clip) && opcode == TZ_CLIP_INTEGER && instruction->type == TAZZA_INT64)
        clip_longs(s, count, to);
    else if (opcode == TZ_CLIP_INTEGER)
        clip_integers(instruction, s, count, to);
    else if (instruction->source_type == TAZZA_FLOAT32)
        on_float32(instruction, s, count, to);
    else if (instruction->source_type == TAZZA_FLOAT64)
        on_float64(opcode, s, count, to);
    else if (instruction->source_type == TAZZA_BOOL)
        on_bool(opcode, s, count, to);
    else
        (instruction->source_type == TAZZA_INT32 ? on_int32 : on_int64)(opcode, s, count, to);
}
