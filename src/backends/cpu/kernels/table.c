#include "backends/cpu/kernels/table.h"

#define ENTRY(name, kept) .name = TZ_WHEN(kept, TZ_ISA(tz_##name)),

const tz_kernels TZ_ISA(tz_kernels) = {.lanes = TZ_LANES,
                                       .panel = TZ_LANES * TZ_TILE_VECTORS,
                                       TZ_KERNEL_NAMES(ENTRY) TZ_AVX512_KERNEL_NAMES(ENTRY)};
