/* What the files of elementwise instructions share. */
#ifndef TZ_BACKENDS_CPU_KERNELS_INSTRUCTIONS_H
#define TZ_BACKENDS_CPU_KERNELS_INSTRUCTIONS_H

#include "backends/cpu/kernels/table.h"

typedef struct tz_sources {
    tz_register a, b, c;
} tz_sources;

/* A result may lie on an operand, but only element for element. */
#ifdef __clang__
#define INDEPENDENT _Pragma("clang loop vectorize(assume_safety)")
#else
#define INDEPENDENT _Pragma("GCC ivdep")
#endif

/* A loop of fixed length over elements that do not depend on each other, which the compiler
 * vectorises in any type. `result` reads a[j], b[j] and c[j]. */
#define CHUNKS(first_type, other_type, result_type, result)                             \
    for (int64_t i = 0; tz_keeps_opcode(opcode) && i < count; i += TZ_CHUNK_SIZE) {     \
        const first_type *a = (const first_type *)s.a.data + (i & s.a.mask);            \
        const other_type *b = (const other_type *)s.b.data + (i & s.b.mask);            \
        const other_type *c = (const other_type *)s.c.data + (i & s.c.mask);            \
        (void)a, (void)b, (void)c;                                                      \
        INDEPENDENT for (int j = 0; j < TZ_CHUNK_SIZE; j++)((result_type *)to)[i + j] = \
            (result_type)(result);                                                      \
    }                                                                                   \
    break

/* The same on floats, a vector at a time. */
#define A tz_vload((const float *)s.a.data + (i & s.a.mask))
#define B tz_vload((const float *)s.b.data + (i & s.b.mask))
#define VECTORS(result)                                                      \
    for (int64_t i = 0; tz_keeps_opcode(opcode) && i < count; i += TZ_LANES) \
        tz_vstore((float *)to + i, result);                                  \
    break

void TZ_ISA(tz_cast)(const tz_instruction *instruction, tz_register x, int64_t count, void *to);
/* Integer division and remainders, on the first `count` elements of whole chunks. False if they are
 * not all in the range that vector code can take, as a zero divisor is not. */
bool TZ_ISA(tz_divide)(const tz_instruction *instruction, const tz_register *registers,
                       int64_t count, void *to);

#endif
