/* The header of a .npy file, for those who read its elements a part at a time. */
#ifndef TZ_FORMATS_TENSORS_NPY_H
#define TZ_FORMATS_TENSORS_NPY_H

#include "tensor/data.h"

typedef struct tz_npy_header {
    tazza_dtype dtype;
    bool swapped, fortran, unicode;
    size_t size; /* of an element in the file */
    int rank;
    int64_t dims[TZ_MAX_RANK], count;
} tz_npy_header;

/* `file` is the first of `whole_size` bytes, and `*h` is zero. `*start` gets the offset of the
 * elements, all of which are there. */
tazza_status tz_read_npy_header(tz_arena *arena, tazza_string file, size_t whole_size,
                                tz_npy_header *h, size_t *start, tazza_error *err);
/* Reverses each word of `unit` bytes. */
void tz_swap_bytes(char *bytes, size_t size, size_t unit);

#endif
