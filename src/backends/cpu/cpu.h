/* The tuned back end, for float32. */
#ifndef TZ_BACKENDS_CPU_H
#define TZ_BACKENDS_CPU_H

#include "runtime/backend.h"

extern const tz_backend tz_backend_cpu;

#endif
