/* A buffer ends with its root, the root's type and the root's width. Offsets point backwards. A map
 * points at its values, which are preceded by an offset to its keys, their width and the count, and
 * followed by a type byte for each. */
#include "formats/tflite/flexbuffer.h"

#include <math.h>
#include <string.h>

#include "formats/tflite/flatbuffer.h"

enum {
    FLEX_INT = 1,
    FLEX_UINT = 2,
    FLEX_FLOAT = 3,
    FLEX_INDIRECT_INT = 6,
    FLEX_INDIRECT_FLOAT = 8,
    FLEX_MAP = 9,
    FLEX_BOOL = 26,
};

static double load(tz_flat *file, int64_t at, int64_t width, int type) {
    static const tazza_dtype types[][9] = {
        [FLEX_INT] = {[1] = TAZZA_INT8, TAZZA_INT16, [4] = TAZZA_INT32, [8] = TAZZA_INT64},
        [FLEX_UINT] = {[1] = TAZZA_UINT8, TAZZA_UINT16, [4] = TAZZA_UINT32, [8] = TAZZA_UINT64},
        [FLEX_FLOAT] = {[4] = TAZZA_FLOAT32, [8] = TAZZA_FLOAT64},
    };
    const tazza_string bytes = tz_flat_range(file, at, width);
    const tazza_dtype dtype = bytes.size < TZ_COUNT(*types) ? types[type][bytes.size] : 0;
    file->damaged |= !dtype;
    return dtype ? tz_load_f64(dtype, bytes.data, 0) : 0;
}

/* An offset, a count or a width. */
static int64_t load_size(tz_flat *file, int64_t at, int64_t width) {
    return (int64_t)fmin(load(file, at, width, FLEX_UINT), UINT32_MAX);
}

static int64_t follow(tz_flat *file, int64_t at, int64_t width) {
    return at - load_size(file, at, width);
}

static double number_at(tz_flat *file, int64_t at, int64_t width, int64_t packed_type) {
    const int type = (int)(packed_type >> 2);
    if (type >= FLEX_INDIRECT_INT && type <= FLEX_INDIRECT_FLOAT)
        return load(file, follow(file, at, width), 1 << (packed_type & 3),
                    type - FLEX_INDIRECT_INT + FLEX_INT);
    if (type == FLEX_BOOL) return load(file, at, width, FLEX_UINT);
    return type >= FLEX_INT && type <= FLEX_FLOAT ? load(file, at, width, type) : NAN;
}

double tz_flex_number(tazza_string map, const char *key) {
    tz_flat *file = &(tz_flat){.bytes = map.data, .size = (int64_t)map.size};
    const int64_t root_width = load_size(file, file->size - 1, 1);
    const int64_t root_type = load_size(file, file->size - 2, 1);
    if (root_type >> 2 != FLEX_MAP) return NAN;
    const int64_t values = follow(file, file->size - 2 - root_width, root_width);
    const int64_t width = 1 << (root_type & 3), count = load_size(file, values - width, width);
    const int64_t keys = follow(file, values - 3 * width, width);
    const int64_t key_width = load_size(file, values - 2 * width, width);
    const int64_t size = (int64_t)strlen(key) + 1;
    for (int64_t i = 0; i < count && !file->damaged; i++) {
        const int64_t name = follow(file, keys + i * key_width, key_width);
        if (name < 0 || name > file->size - size || memcmp(map.data + name, key, (size_t)size) != 0)
            continue;
        const int64_t type = load_size(file, values + count * width + i, 1);
        const double number = number_at(file, values + i * width, width, type);
        return file->damaged ? NAN : number;
    }
    return NAN;
}
