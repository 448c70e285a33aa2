/* Random numbers for one run of one node. */
#ifndef TZ_OPS_RANDOM_GENERATOR_H
#define TZ_OPS_RANDOM_GENERATOR_H

#include "graph/op.h"

enum { TZ_TWISTER_SIZE = 624 };

/* MT19937, started afresh for each run, so that a session holds no state but a count. */
typedef struct tz_generator {
    uint32_t state[TZ_TWISTER_SIZE];
    int next;
} tz_generator;

/* From the node's `seed` and the number of its earlier runs; without a seed, from the system's
 * entropy. On the first run a whole seed gives the uniform numbers of NumPy's RandomState(seed),
 * which is what ONNX's reference uses. */
tz_generator *tz_generator_start(const tz_call *call);
/* In [0, 1). */
double tz_uniform(tz_generator *generator);

#endif
