#include "ops/image/candidates.h"

#include <stdbool.h>

static bool is_better(const tz_candidates *c, int64_t a, int64_t b) {
    return c->scores[a] > c->scores[b] || (c->scores[a] == c->scores[b] && a < b);
}

static void sift_down(const tz_candidates *c, int64_t at) {
    const int64_t moving = c->heap[at];
    for (int64_t child = 2 * at + 1; child < c->count; at = child, child = 2 * at + 1) {
        child += child + 1 < c->count && is_better(c, c->heap[child + 1], c->heap[child]);
        if (!is_better(c, c->heap[child], moving)) break;
        c->heap[at] = c->heap[child];
    }
    c->heap[at] = moving;
}

void tz_candidates_order(const tz_candidates *c) {
    for (int64_t i = c->count / 2 - 1; i >= 0; i--) sift_down(c, i);
}

int64_t tz_candidates_take(tz_candidates *c) {
    const int64_t best = c->heap[0];
    c->heap[0] = c->heap[--c->count];
    sift_down(c, 0);
    return best;
}
