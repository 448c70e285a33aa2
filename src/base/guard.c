#include "base/guard.h"

#include <assert.h>
#include <locale.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>

#include "base/float_mode.h"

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

/* The C library hands out one constant object for it, so nothing is allocated or freed. */
static locale_t plain_locale(void) {
    static _Atomic(locale_t) plain;
    if (!plain) plain = newlocale(LC_ALL_MASK, "C", (locale_t)0);
    return plain;
}

tazza_status tz_guard(tazza_status (*body)(void *argument), void *argument, tazza_error *err) {
    tz_float_mode callers_mode;
    tz_float_mode_reset(&callers_mode);
    const locale_t callers_locale = uselocale(plain_locale());
    const tazza_status status = attempt(body, argument, err);
    uselocale(callers_locale);
    tz_float_mode_restore(&callers_mode);
    return status;
}
