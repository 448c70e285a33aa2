/* A heap of places in an array of scores, best first, since few of them are usually needed. */
#ifndef TZ_OPS_IMAGE_CANDIDATES_H
#define TZ_OPS_IMAGE_CANDIDATES_H

#include <stdint.h>

typedef struct tz_candidates {
    const float *scores;
    int64_t count, *heap;
} tz_candidates;

/* Makes a heap of the `count` places that the caller has listed. */
void tz_candidates_order(const tz_candidates *c);
/* Removes and returns the place of the best score; of equal ones, the first. */
int64_t tz_candidates_take(tz_candidates *c);

#endif
