#include "backends/cpu/bfloat16.h"

typedef struct pairing {
    const tz_kernels *kernels;
    const float *from;
    float *to;
    int64_t depth, inner;
} pairing;

static void pair_vectors(const void *argument, int64_t begin, int64_t end, int thread) {
    (void)thread;
    const pairing *p = argument;
    p->kernels->pair_along(end - begin, p->depth, p->from + begin * p->depth,
                           p->to + begin * tz_ceil_div(p->depth, 2));
}

static void pair_rows(const void *argument, int64_t begin, int64_t end, int thread) {
    (void)thread;
    const pairing *p = argument;
    for (int64_t row = begin, pairs = tz_ceil_div(p->depth, 2); row < end; row++) {
        const float *first = p->from + (row / pairs * p->depth + row % pairs * 2) * p->inner;
        p->kernels->pair_across(p->inner, first,
                                row % pairs * 2 + 1 < p->depth ? first + p->inner : NULL,
                                p->to + row * p->inner);
    }
}

tz_data tz_pair_weights(tz_arena *arena, const tz_host *host, const tz_data *weights, int axis) {
    tz_data paired = tz_paired_shape(weights, axis);
    paired.data = tz_arena_take(arena, (size_t)paired.count, sizeof(float));
    const pairing p = {tz_kernels_for(host->isa), weights->data, paired.data, weights->dims[axis],
                       tz_dims_product(weights->dims, axis + 1, weights->rank)};
    if (p.inner == 1)
        tz_split(host, weights->count / p.depth, p.depth / 2, pair_vectors, &p);
    else
        tz_split(host, paired.count / p.inner, p.inner, pair_rows, &p);
    return paired;
}
