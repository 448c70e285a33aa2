/* All that touches AMX itself. tests/c/test_amx.c puts a model in its place. Tiles are given by
 * number, and steps are in bytes. */
#ifndef TZ_BACKENDS_CPU_AMX_INSTRUCTIONS_H
#define TZ_BACKENDS_CPU_AMX_INSTRUCTIONS_H

#include "backends/cpu/amx.h"

/* A toolchain that has this header also assembles the instructions. */
#if defined(__x86_64__) && TZ_WITH(isa_vnni) && \
    __has_include(<amxbf16intrin.h>) + __has_include(<amxintrin.h>)
#include <cpuid.h>
#include <sys/syscall.h>
#include <unistd.h>

#define TZ_HAS_TILES 1

#define TZ_SAVE_TILES(to) __asm__ volatile("sttilecfg %0" : "=m"(*(to)))
#define TZ_CONFIGURE_TILES(from) __asm__ volatile("ldtilecfg %0" : : "m"(*(from)))
#define TZ_RELEASE_TILES() __asm__ volatile("tilerelease")
#define TZ_ZERO_TILE(tile) __asm__ volatile("tilezero %%tmm%c0" : : "i"(tile))
#define TZ_LOAD_TILE(tile, from, step)                            \
    __asm__ volatile("tileloadd (%1,%2,1), %%tmm%c0"              \
                     :                                            \
                     : "i"(tile), "r"(from), "r"((int64_t)(step)) \
                     : "memory")
#define TZ_STORE_TILE(tile, to, step)                           \
    __asm__ volatile("tilestored %%tmm%c0, (%1,%2,1)"           \
                     :                                          \
                     : "i"(tile), "r"(to), "r"((int64_t)(step)) \
                     : "memory")
#define TZ_MULTIPLY_TILES(sums, a, b) \
    __asm__ volatile("tdpbf16ps %%tmm%c2, %%tmm%c1, %%tmm%c0" : : "i"(sums), "i"(a), "i"(b))

/* Linux refuses if it is too old, or if a thread's signal stack is too small for the tiles. */
static inline bool tz_request_tiles(void) {
    enum { BF16 = 1 << 22, TILE = 1 << 24, CONFIGURATION = 17, DATA = 18, REQUEST = 0x1023 };
    unsigned a = 0, b = 0, c = 0, d = 0;
    if (!__get_cpuid_count(7, 0, &a, &b, &c, &d) || !(d & BF16) || !(d & TILE)) return false;
    __asm__ volatile("xgetbv" : "=a"(a), "=d"(d) : "c"(0));
    return a >> CONFIGURATION & 1 && a >> DATA & 1 &&
           !syscall(SYS_arch_prctl, (long)REQUEST, (long)DATA);
}
#else
#define TZ_HAS_TILES 0
#endif

#endif
