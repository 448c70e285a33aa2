/* Element types, as kernels spell them. */
#ifndef TZ_BACKENDS_GPU_TYPES_H
#define TZ_BACKENDS_GPU_TYPES_H

#include "tensor/dtype.h"

typedef struct tz_gpu_type {
    const char *stored, *value; /* in memory, and in a variable */
    /* Macros of common.cl, or "": from stored to value, back, and to the nearest value. */
    const char *load, *store, *round;
    const char *wrapping; /* of an integer: a type in which its arithmetic cannot overflow */
} tz_gpu_type;

/* NULL if kernels cannot compute in it. */
const tz_gpu_type *tz_gpu_type_of(tazza_dtype dtype);
/* The type in which sums are kept. */
tazza_dtype tz_gpu_summed(tazza_dtype dtype);
/* The unsigned type of this many bytes, for kernels that only move elements; or NULL. */
const char *tz_gpu_bits(size_t size);

#endif
