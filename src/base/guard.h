/* The boundary between the caller and the library's work, which all happens under a guard. */
#ifndef TZ_BASE_GUARD_H
#define TZ_BASE_GUARD_H

#include "base/status.h"

/* Returns `body(argument)`, or the status with which it was abandoned. The body runs in the C
 * locale and the default floating-point mode; the thread then gets its own back. */
tazza_status tz_guard(tazza_status (*body)(void *argument), void *argument, tazza_error *err);
/* Unwinds to the innermost guard, which fails with this. It is safe wherever allocating is. */
_Noreturn void tz_abandon(tazza_status status, const char *format, ...) TZ_PRINTF(2, 3);

#endif
