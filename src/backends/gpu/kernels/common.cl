/* What every kernel may use, in either dialect. */
#define POINTER(type, n) ((GLOBAL type *)(buffer##n + sizes.offsets[n]))

/* Division of numbers below 2^31, by multiplying. */
typedef struct {
    u32 size, magic, shift;
} divisor;

FUNCTION u32 quot(u32 n, divisor d) { return (MUL_HIGH(n, d.magic) + n) >> d.shift; }
FUNCTION u32 rest(u32 n, divisor d) { return n - quot(n, d) * d.size; }

FUNCTION float from_bf16(u16 bits) { return AS_FLOAT((u32)bits << 16); }

FUNCTION u16 to_bf16(float x) {
    const u32 bits = FLOAT_BITS(x);
    return (u16)(x != x ? bits >> 16 | 0x40 : (bits + 0x7FFF + (bits >> 16 & 1)) >> 16);
}

#define ROUND_F16(x) from_f16(to_f16((float)(x)))
#define ROUND_BF16(x) from_bf16(to_bf16((float)(x)))
#define TRUTH(x) ((x) != 0)

#define TWO_TO_63 9223372036854775808.0f
#define HIGH_BIT ((u64)1 << 63)
#define TO_I64(x) \
    (x != x ? 0 : x >= TWO_TO_63 ? (i64)(HIGH_BIT - 1) : x <= -TWO_TO_63 ? (i64)HIGH_BIT : (i64)x)
#define TO_U64(x) (x >= 2 * TWO_TO_63 ? ~(u64)0 : x >= TWO_TO_63 ? (u64)x : (u64)TO_I64(x))

/* NaN wins the last two. */
#define SUM(a, b) ((a) + (b))
#define PRODUCT(a, b) ((a) * (b))
#define LEAST(a, b) ((a) < (b) || (a) != (a) ? (a) : (b))
#define MOST(a, b) ((a) > (b) || (a) != (a) ? (a) : (b))
/* A remainder with the sign of the divisor. */
#define FLOORED(r, d) ((r) != 0 && ((r) < 0) != ((d) < 0) ? (r) + (d) : (r))

/* Leaves word of bad data for the host, unless an earlier kernel has. */
FUNCTION i32 report(GLOBAL i64 *fault, u32 suspect, i64 index, i64 size) {
    if (!fault[0]) {
        fault[1] = index;
        fault[2] = size;
        fault[0] = suspect;
    }
    return 0;
}
