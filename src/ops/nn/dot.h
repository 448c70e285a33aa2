#ifndef TZ_OPS_NN_DOT_H
#define TZ_OPS_NN_DOT_H

#include <stdint.h>

/* Four sums, so that one addition need not wait for the last. */
static inline double tz_dot_f64(const double *a, const double *b, int64_t count) {
    double sums[4] = {0};
    int64_t i = 0;
    for (; i + 4 <= count; i += 4)
        for (int j = 0; j < 4; j++) sums[j] += a[i + j] * b[i + j];
    for (; i < count; i++) sums[0] += a[i] * b[i];
    return sums[0] + sums[1] + sums[2] + sums[3];
}

#endif
