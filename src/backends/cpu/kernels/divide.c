/* Integer quotients, and remainders. A quotient in double precision truncates to the right whole
 * number, if the operands have 32 bits or are floats less than 2^24 times apart. */
#include "backends/cpu/kernels/instructions.h"

typedef uint64_t longs __attribute__((vector_size(8 * TZ_LANES)));

/* Clears the lanes of `fits` whose element does not lie in int32. */
TZ_INLINE tz_vi load(const tz_register *x, int64_t i, tz_vi *fits, const bool is_long) {
    if (!is_long) return (tz_vi)tz_vload((const float *)x->data + (i & x->mask));
    longs wide;
    memcpy(&wide, (const int64_t *)x->data + (i & x->mask), sizeof wide);
    const tz_vi low = __builtin_convertvector(wide, tz_vi),
                high = __builtin_convertvector(wide >> 32, tz_vi);
    *fits &= high == low >> 31;
    return low;
}

TZ_INLINE bool on_integers(tz_division division, tz_register x, tz_register y, int64_t count,
                           void *to, const bool is_long) {
    tz_vi all_fit = ~(tz_vi){0};
    for (int64_t i = 0; i < count; i += TZ_LANES) {
        tz_vi fits = ~(tz_vi){0};
        const tz_vi a = load(&x, i, &fits, is_long), given = load(&y, i, &fits, is_long);
        fits &= (given != 0) & (a != INT32_MIN);
        all_fit &= fits | ~tz_vfirst(count - i);
        const tz_vi b = (given & fits) | (2 & ~fits);
        tz_vi result = __builtin_convertvector(TZ_WIDEN(a) / TZ_WIDEN(b), tz_vi);
        if (division != TZ_QUOTIENT) result = a - result * b;
        if (division == TZ_MODULO) result += b & (result != 0) & ((result ^ b) >> 31);
        if (is_long) {
            const longs wide = __builtin_convertvector(result, longs);
            memcpy((int64_t *)to + i, &wide, sizeof wide);
        } else {
            tz_vstore((float *)to + i, (tz_vf)result);
        }
    }
    return tz_vall(all_fit);
}

static bool on_floats(tz_division division, tz_sources s, int64_t count, float *to) {
    tz_vi all_fit = ~(tz_vi){0};
    for (int64_t i = 0; i < count; i += TZ_LANES) {
        const tz_vi fits = (tz_vabs(A) * 0x1p-24F < tz_vabs(B)) & (tz_vabs(B) < INFINITY);
        all_fit &= fits | ~tz_vfirst(count - i);
        const tz_vf a = tz_vselect(fits, A, tz_vsplat(0)), b = tz_vselect(fits, B, tz_vsplat(1));
        const tz_vi times = __builtin_convertvector(TZ_WIDEN(a) / TZ_WIDEN(b), tz_vi);
        tz_vf rest = TZ_NARROW(TZ_WIDEN(a) - TZ_WIDEN(times) * TZ_WIDEN(b));
        if (division == TZ_MODULO)
            rest = tz_vselect((rest != 0) & (((tz_vi)a ^ (tz_vi)b) >> 31), rest + b, rest);
        tz_vstore(to + i, tz_vsign_of(tz_vabs(rest), division == TZ_MODULO ? b : a));
    }
    return tz_vall(all_fit);
}

bool TZ_ISA(tz_divide)(const tz_instruction *instruction, const tz_register *registers,
                       int64_t count, void *to) {
    const tz_register x = registers[instruction->from[0]], y = registers[instruction->from[1]];
    const tz_division division = instruction->division;
    if (instruction->type == TAZZA_FLOAT32)
        return on_floats(division, (tz_sources){x, y, y}, count, to);
    return instruction->type == TAZZA_INT64 ? on_integers(division, x, y, count, to, true)
                                            : on_integers(division, x, y, count, to, false);
}
