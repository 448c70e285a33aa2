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
    FLEX_STRING = 5,
    FLEX_INDIRECT_INT = 6,
    FLEX_INDIRECT_FLOAT = 8,
    FLEX_MAP = 9,
    FLEX_VECTOR = 10,
    FLEX_INTS = 11,
    FLEX_FLOATS = 13,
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

/* Where a value or its offset lies, in `width` bytes. The low bits of `type` give the width of what
 * an offset leads to. */
typedef struct place {
    int64_t at, width, type;
} place;

static int type_of(place p) { return (int)(p.type >> 2); }

/* The first item of a vector, string or map. Its type is that of a number stored out of line. */
static place enter(tz_flat *file, place p) {
    return (place){follow(file, p.at, p.width), 1 << (p.type & 3),
                   (type_of(p) - FLEX_INDIRECT_INT + FLEX_INT) * 4};
}

static int64_t count_before(tz_flat *file, place first) {
    return load_size(file, first.at - first.width, first.width);
}

/* In a vector or map, whose items' types follow them. */
static place item_of(tz_flat *file, place first, int64_t index) {
    const int64_t types = first.at + count_before(file, first) * first.width;
    return (place){first.at + index * first.width, first.width, load_size(file, types + index, 1)};
}

/* Of type 0 if there is none. */
static place find(tz_flat *file, const char *key) {
    const int64_t root_width = load_size(file, file->size - 1, 1);
    const place root = {file->size - 2 - root_width, root_width,
                        load_size(file, file->size - 2, 1)};
    if (type_of(root) != FLEX_MAP) return (place){0};
    const place first = enter(file, root);
    const int64_t keys = follow(file, first.at - 3 * first.width, first.width);
    const int64_t key_width = load_size(file, first.at - 2 * first.width, first.width);
    const int64_t size = (int64_t)strlen(key) + 1, count = count_before(file, first);
    for (int64_t i = 0; i < count && !file->damaged; i++) {
        const int64_t name = follow(file, keys + i * key_width, key_width);
        if (name >= 0 && name <= file->size - size &&
            !memcmp(file->bytes + name, key, (size_t)size))
            return item_of(file, first, i);
    }
    return (place){0};
}

static double number_at(tz_flat *file, place p) {
    if (type_of(p) >= FLEX_INDIRECT_INT && type_of(p) <= FLEX_INDIRECT_FLOAT) p = enter(file, p);
    const int type = type_of(p) == FLEX_BOOL ? FLEX_UINT : type_of(p);
    const double number =
        type >= FLEX_INT && type <= FLEX_FLOAT ? load(file, p.at, p.width, type) : NAN;
    return file->damaged ? NAN : number;
}

double tz_flex_number(tazza_string map, const char *key) {
    tz_flat file = {.bytes = map.data, .size = (int64_t)map.size};
    return number_at(&file, find(&file, key));
}

double tz_flex_item(tazza_string map, const char *key, int index) {
    tz_flat file = {.bytes = map.data, .size = (int64_t)map.size};
    const place vector = find(&file, key), first = enter(&file, vector);
    if (type_of(vector) < FLEX_VECTOR || type_of(vector) > FLEX_FLOATS ||
        index >= count_before(&file, first))
        return NAN;
    if (type_of(vector) == FLEX_VECTOR) return number_at(&file, item_of(&file, first, index));
    const int type = type_of(vector) - FLEX_INTS + FLEX_INT;
    return number_at(&file, (place){first.at + index * first.width, first.width, type * 4});
}

bool tz_flex_is(tazza_string map, const char *key, const char *text) {
    tz_flat file = {.bytes = map.data, .size = (int64_t)map.size};
    const place string = find(&file, key), first = enter(&file, string);
    const tazza_string found = tz_flat_range(&file, first.at, count_before(&file, first));
    return type_of(string) == FLEX_STRING && found.size == strlen(text) &&
           !memcmp(found.data, text, found.size);
}
