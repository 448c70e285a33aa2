/* Reading a FlatBuffer that nobody vouches for.
 *
 * No call fails. What lies outside the file reads as absent, and marks the file as damaged, so a
 * reader checks once, when it is done. */
#ifndef TZ_FORMATS_TFLITE_FLATBUFFER_H
#define TZ_FORMATS_TFLITE_FLATBUFFER_H

#include "tensor/data.h"

typedef struct tz_flat {
    const char *bytes;
    int64_t size;
    bool damaged;
} tz_flat;

/* An absent table has `at` 0, and every field of it is absent. */
typedef struct tz_flat_table {
    tz_flat *file;
    int64_t at, slots, slot_count;
} tz_flat_table;

/* A vector of tables. */
typedef struct tz_flat_list {
    tz_flat *file;
    int64_t at, count;
} tz_flat_list;

tz_flat_table tz_flat_root(tz_flat *file);
/* `size` bytes at an offset in the file; none if they do not fit in it. */
tazza_string tz_flat_range(tz_flat *file, int64_t at, int64_t size);

int64_t tz_flat_int(tz_flat_table table, int slot, tazza_dtype dtype, int64_t fallback);
float tz_flat_float(tz_flat_table table, int slot);
tazza_string tz_flat_string(tz_flat_table table, int slot);
/* A vector of numbers, as a view that may be unaligned. */
tz_data tz_flat_array(tz_flat_table table, int slot, tazza_dtype dtype);
tz_flat_table tz_flat_child(tz_flat_table table, int slot);
tz_flat_list tz_flat_children(tz_flat_table table, int slot);
/* An index outside the list counts as damage. */
tz_flat_table tz_flat_item(tz_flat_list list, int64_t index);

#endif
