/* Products in bfloat16. Two neighbours along the depth make a pair as large as a float, so that the
 * loops around the tile treat the operands as floats of half the depth. B is rounded as it is
 * packed, and A a block of rows at a time, just before they are multiplied. */
#ifndef TZ_BACKENDS_CPU_BFLOAT16_H
#define TZ_BACKENDS_CPU_BFLOAT16_H

#include "backends/cpu/pack.h"

typedef struct tz_pairing {
    int64_t depth; /* in pairs, the last of which may be zeros; 0 for a product in float32 */
    bool suits_amx;
} tz_pairing;

/* For sums of this many terms. */
tz_pairing tz_choose_pairing(const tz_host *host, int64_t terms);

/* As tz_pack, into new memory where each matrix has `pairing.depth` rows. */
const float *tz_pack_pairs(tz_arena *arena, const tz_host *host, tz_pairing pairing,
                           const tz_matrix *first, int64_t taps, int64_t count, int64_t step);

#endif
