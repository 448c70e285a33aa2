/* The values that callers hold: a tz_data, and what owns its memory. */
#ifndef TZ_RUNTIME_CALL_VALUE_H
#define TZ_RUNTIME_CALL_VALUE_H

#include "tensor/data.h"

typedef struct tz_owner {
    tz_buffer elements; /* of a tensor that the library made */
    tz_arena items;     /* of a container, or of strings; it also has the allocator */
    bool wrapped;       /* the memory is the caller's */
    bool strided;       /* and is not dense, aligned and in C order */
    int64_t strides[TZ_MAX_RANK];
    tazza_value **leaves; /* that the items of a nested output point into */
    size_t leaf_count;
    struct tz_site_memory *on_site; /* of a tensor of tazza/device.h; or NULL */
} tz_owner;

/* A tensor without elements, from a caller's type and shape, which it checks. */
tazza_status tz_header_make(tazza_dtype dtype, int rank, const int64_t *dims, tz_data *out,
                            tazza_error *err);
/* A new value, which is none until it is assigned. */
tazza_value *tz_value_new(const tazza_allocator *allocator);
/* Gives a value that the library made this type and shape, and returns room for the elements. */
void *tz_value_reshape(tazza_value *value, const tz_data *shape);
/* Copies `from`, which must not overlap it, into a value. A wrapped one must have its shape. */
void tz_value_assign(tazza_value *value, const tz_data *from);

/* At least so many values that belong to this one, and are freed with it. */
tazza_value **tz_value_leaves(tazza_value *value, size_t count);

/* The value as the engine needs it: itself, or a dense and aligned copy in `arena`. */
tz_data tz_value_dense(tz_arena *arena, const tazza_value *value);
/* Whether writing one could change the other. */
bool tz_values_overlap(const tazza_value *a, const tazza_value *b);

#endif
