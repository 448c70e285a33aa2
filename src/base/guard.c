#include "base/guard.h"

#include <assert.h>
#include <fenv.h>
#include <locale.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>

typedef struct guard {
    jmp_buf landing;
    tazza_error *err;
    volatile tazza_status status;
} guard;

static _Thread_local guard *innermost;

static tazza_status attempt(tazza_status (*body)(void *argument), void *argument,
                            tazza_error *err) {
    guard here, *outer = innermost;
    here.err = err;
    innermost = &here;
    if (!setjmp(here.landing)) here.status = body(argument);
    innermost = outer;
    return here.status;
}

_Noreturn void tz_abandon(tazza_status status, const char *format, ...) {
    assert(innermost && "every public function works under tz_guard");
    tz_label reason;
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(reason.text, sizeof reason.text, format, arguments);
    va_end(arguments);
    innermost->status = tz_fail(innermost->err, status, "%s", reason.text);
    longjmp(innermost->landing, 1);
}

/* Rounding to nearest, with subnormal numbers and no traps. fegetenv takes as long as a small run.
 */
static bool has_default_float_mode(void) {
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

/* The C library hands out one constant object for it, so nothing is allocated or freed. */
static locale_t plain_locale(void) {
    static _Atomic(locale_t) plain;
    if (!plain) plain = newlocale(LC_ALL_MASK, "C", (locale_t)0);
    return plain;
}

tazza_status tz_guard(tazza_status (*body)(void *argument), void *argument, tazza_error *err) {
    fenv_t callers_mode;
    const bool switches = !has_default_float_mode() && !fegetenv(&callers_mode);
    if (switches) (void)fesetenv(FE_DFL_ENV);
    const locale_t callers_locale = uselocale(plain_locale());
    const tazza_status status = attempt(body, argument, err);
    uselocale(callers_locale);
    if (switches) (void)fesetenv(&callers_mode);
    return status;
}
