#include "base/float_mode.h"

#include <stdint.h>

/* fegetenv takes as long as a small run. */
static bool is_default(void) {
#if defined(__x86_64__)
    enum { SSE_FLAGS = 0x3F, SSE_DEFAULT = 0x1F80, X87_MODE = 0x0F3F, X87_DEFAULT = 0x033F };
    uint16_t x87 = 0; /* strtod and printf round by this one */
    __asm__ volatile("fnstcw %0" : "=m"(x87));
    return (__builtin_ia32_stmxcsr() & ~SSE_FLAGS) == SSE_DEFAULT &&
           (x87 & X87_MODE) == X87_DEFAULT;
#elif defined(__aarch64__)
    uint64_t control = 0;
    __asm__ volatile("mrs %0, fpcr" : "=r"(control));
    return !control;
#else
    return false;
#endif
}

void tz_float_mode_reset(tz_float_mode *callers) {
    callers->is_unusual = !is_default() && !fegetenv(&callers->environment);
    if (callers->is_unusual) (void)fesetenv(FE_DFL_ENV);
}

void tz_float_mode_restore(const tz_float_mode *callers) {
    if (callers->is_unusual) (void)fesetenv(&callers->environment);
}
