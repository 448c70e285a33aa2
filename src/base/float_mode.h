/* The default floating-point mode: rounding to nearest, with subnormal numbers and no traps.
 * tz_guard sets it, so this is for arithmetic outside one. */
#ifndef TZ_BASE_FLOAT_MODE_H
#define TZ_BASE_FLOAT_MODE_H

#include <fenv.h>
#include <stdbool.h>

typedef struct tz_float_mode {
    bool is_unusual;
    fenv_t environment; /* if so */
} tz_float_mode;

void tz_float_mode_reset(tz_float_mode *callers);
void tz_float_mode_restore(const tz_float_mode *callers);

#endif
