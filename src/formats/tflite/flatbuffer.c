#include "formats/tflite/flatbuffer.h"

enum { OFFSET_SIZE = 4, SLOT_SIZE = 2, SLOTS_HEADER = 4 };

tazza_string tz_flat_range(tz_flat *file, int64_t at, int64_t size) {
    if (at >= 0 && size >= 0 && at <= file->size && size <= file->size - at)
        return (tazza_string){file->bytes + at, (size_t)size};
    file->damaged = true;
    return (tazza_string){file->bytes, 0};
}

static int64_t load(tz_flat *file, int64_t at, tazza_dtype dtype) {
    const tazza_string bytes = tz_flat_range(file, at, (int64_t)tazza_dtype_size(dtype));
    return bytes.size ? tz_load_i64(dtype, bytes.data, 0) : 0;
}

static int64_t follow(tz_flat *file, int64_t at) { return at + load(file, at, TAZZA_UINT32); }

static tz_flat_table table_at(tz_flat *file, int64_t at) {
    const int64_t header = at - load(file, at, TAZZA_INT32);
    const int64_t size = load(file, header, TAZZA_UINT16);
    if (size < SLOTS_HEADER || !tz_flat_range(file, header, size).size) {
        file->damaged = true;
        return (tz_flat_table){.file = file};
    }
    return (tz_flat_table){file, at, header + SLOTS_HEADER, (size - SLOTS_HEADER) / SLOT_SIZE};
}

/* 0 if the field is absent. */
static int64_t field_at(tz_flat_table table, int slot) {
    if (slot >= table.slot_count) return 0;
    const int64_t offset = load(table.file, table.slots + SLOT_SIZE * slot, TAZZA_UINT16);
    return offset ? table.at + offset : 0;
}

static tazza_string vector_of(tz_flat_table table, int slot, size_t item_size) {
    const int64_t field = field_at(table, slot);
    if (!field) return (tazza_string){table.file->bytes, 0};
    const int64_t at = follow(table.file, field), count = load(table.file, at, TAZZA_UINT32);
    return tz_flat_range(table.file, at + OFFSET_SIZE, count * (int64_t)item_size);
}

tz_flat_table tz_flat_root(tz_flat *file) { return table_at(file, follow(file, 0)); }

int64_t tz_flat_int(tz_flat_table table, int slot, tazza_dtype dtype, int64_t fallback) {
    const int64_t at = field_at(table, slot);
    return at ? load(table.file, at, dtype) : fallback;
}

float tz_flat_float(tz_flat_table table, int slot) {
    const uint32_t bits = (uint32_t)tz_flat_int(table, slot, TAZZA_UINT32, 0);
    return (float)tz_load_f64(TAZZA_FLOAT32, &bits, 0);
}

tazza_string tz_flat_string(tz_flat_table table, int slot) { return vector_of(table, slot, 1); }

tz_data tz_flat_array(tz_flat_table table, int slot, tazza_dtype dtype) {
    const tazza_string bytes = vector_of(table, slot, tazza_dtype_size(dtype));
    const int64_t count = (int64_t)(bytes.size / tazza_dtype_size(dtype));
    return tz_tensor_view(dtype, 1, &count, (void *)bytes.data);
}

tz_flat_table tz_flat_child(tz_flat_table table, int slot) {
    const int64_t at = field_at(table, slot);
    return at ? table_at(table.file, follow(table.file, at)) : (tz_flat_table){.file = table.file};
}

tz_flat_list tz_flat_children(tz_flat_table table, int slot) {
    const tazza_string bytes = vector_of(table, slot, OFFSET_SIZE);
    return (tz_flat_list){table.file, bytes.data - table.file->bytes,
                          (int64_t)bytes.size / OFFSET_SIZE};
}

tz_flat_table tz_flat_item(tz_flat_list list, int64_t index) {
    if (index >= 0 && index < list.count)
        return table_at(list.file, follow(list.file, list.at + OFFSET_SIZE * index));
    list.file->damaged = true;
    return (tz_flat_table){.file = list.file};
}
