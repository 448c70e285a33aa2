/* F(4x4, 3x3) interpolates at 0, A, -A, B, -B and infinity. These points lose less precision than
 * the customary 1 and 2, and are exact in binary. */
#ifndef TZ_BACKENDS_CPU_KERNELS_WINOGRAD_H
#define TZ_BACKENDS_CPU_KERNELS_WINOGRAD_H

#include "backends/cpu/kernels/table.h"

#define A 0.625F
#define B 1.5F

TZ_INLINE tz_vf plus(tz_vf sum, float factor, tz_vf v) {
    return tz_vfma(tz_vsplat(factor), v, sum);
}

#endif
