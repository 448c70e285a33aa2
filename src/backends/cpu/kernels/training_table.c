#include "backends/cpu/kernels/training_table.h"

#define ENTRY(name) .name = TZ_ISA(tz_##name),

const tz_training_kernels TZ_ISA(tz_training_kernels) = {TZ_TRAINING_KERNEL_NAMES(ENTRY)};
