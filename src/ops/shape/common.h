/* What the operators that take lists of sizes or axes, and move elements, share. */
#ifndef TZ_OPS_SHAPE_COMMON_H
#define TZ_OPS_SHAPE_COMMON_H

#include <inttypes.h>
#include <string.h>

#include "ops/support.h"

/* An input that lists integers, up to two for each axis. */
typedef struct tz_sizes {
    int count; /* or TZ_UNKNOWN */
    tz_dim at[2 * TZ_MAX_RANK];
} tz_sizes;

/* Distinct axes, counted from the front. */
typedef struct tz_axes {
    int count; /* TZ_UNKNOWN unless every one is known */
    int at[TZ_MAX_RANK];
} tz_axes;

/* Reads a list of at most `most` entries. Past its end, or if it is absent, they are unknown. */
tazza_status tz_infer_sizes(tz_infer *cx, int input, int most, tz_sizes *out);
/* Refuses a list whose length is known and is not `expected`. */
tazza_status tz_infer_length(tz_infer *cx, int input, const char *name, int64_t expected);

/* Each gives every axis of `rank`, in order, if the attribute or input is absent. */
tazza_status tz_infer_axes_attr(tz_infer *cx, const char *name, int rank, tz_axes *out);
tazza_status tz_infer_axes_input(tz_infer *cx, int input, int rank, tz_axes *out);
/* The same in a kernel, once inference has checked them. */
tz_axes tz_axes_of_attr(const tz_node *node, const char *name, int rank);
tz_axes tz_axes_of_input(const tz_data *input, int rank);

/* Copies the dimensions of a fact of known rank. */
void tz_copy_dims(tz_dim *to, const tz_fact *from);
/* Output 0 is input 0's type, in a shape of which at most the rank is known. */
tazza_status tz_infer_open(tz_infer *cx, int rank);

/* Writes `count` copies of an element. */
void tz_fill(void *to, const void *element, size_t size, int64_t count);

/* A memcpy that is not a call for the sizes of single elements. */
static inline void tz_move(void *to, const void *from, size_t size) {
    switch (size) {
    case 1: memcpy(to, from, 1); break;
    case 2: memcpy(to, from, 2); break;
    case 4: memcpy(to, from, 4); break;
    case 8: memcpy(to, from, 8); break;
    default: memcpy(to, from, size);
    }
}

/* The bytes of all the axes from `axis` on. */
static inline size_t tz_bytes_from(const tz_data *t, int axis) {
    return (size_t)tz_dims_product(t->dims, axis, t->rank) * tazza_dtype_size(t->dtype);
}

#endif
