/* The optimisers' inner loops, which kernels/update.c has for each instruction set. They have a
 * table of their own, so that a program that does not train does not link them. */
#ifndef TZ_BACKENDS_CPU_UPDATE_H
#define TZ_BACKENDS_CPU_UPDATE_H

#include "base/machine.h"

typedef enum tz_update_kind {
    TZ_UPDATE_PLAIN,
    TZ_UPDATE_MOMENTUM,
    TZ_UPDATE_NESTEROV,
    TZ_UPDATE_ADAGRAD,
    TZ_UPDATE_ADAM,
} tz_update_kind;

/* One step. The gradient counts as clamp(gradient * scale, -limit, limit) + decay * weight. */
typedef struct tz_update {
    tz_update_kind kind;
    double scale, limit, decay;
    double kept; /* the share of each weight that AdamW leaves */
    double rate;
    double betas[2]; /* the first is also the momentum */
    double boost;    /* of the root of Adam's second moment, which starts too low */
    double epsilon;
} tz_update;

/* For elements of one type. */
typedef struct tz_update_kernels {
    double (*sum_squares)(int64_t count, const void *values);
    /* sums = values * share, or sums += values * share */
    void (*add)(int64_t count, const void *values, double share, bool starts, void *sums);
    /* Moments that the kind does not use may be NULL. */
    void (*update)(const tz_update *how, int64_t count, const void *gradients, void *weights,
                   void *const moments[2]);
} tz_update_kernels;

/* Of float32 or float64. */
static inline const tz_update_kernels *tz_update_kernels_for(tz_isa isa, tazza_dtype dtype) {
#define TZ_IF_CHOSEN(NAME, name, floats)                          \
    extern const tz_update_kernels tz_update_kernels_##floats[2]; \
    if (isa == TZ_ISA_##NAME) return &tz_update_kernels_##floats[dtype == TAZZA_FLOAT64];
    TZ_ISAS(TZ_IF_CHOSEN)
#undef TZ_IF_CHOSEN
    __builtin_unreachable();
}

#endif
