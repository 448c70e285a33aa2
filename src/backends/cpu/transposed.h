/* ConvTranspose, as an ordinary convolution that gives each phase of the stride channels of its
 * own, and a copy that interleaves those. */
#ifndef TZ_BACKENDS_CPU_TRANSPOSED_H
#define TZ_BACKENDS_CPU_TRANSPOSED_H

#include "backends/cpu/layout.h"

/* That copy, with channels last. It also crops each axis by `before` and `after`. */
extern const tz_op tz_cpu_interleave;

bool tz_has_phases(const tz_node *node);
tz_value *tz_lower_transposed(tz_lowering *l, const tz_node *node);
tz_preparer tz_prepare_interleave;

#endif
