/* The values of ONNX's test data: TensorProto, SequenceProto, MapProto and OptionalProto. */
#include <inttypes.h>
#include <string.h>

#include "formats/identify.h"
#include "formats/onnx/decode.h"
#include "formats/tensors/tensors.h"

/* A sequence and an optional share their field numbers, which also say what an item is. */
enum {
    VALUE_NAME = 1,
    VALUE_TYPE,
    ITEM_TENSOR,
    ITEM_SPARSE,
    ITEM_SEQUENCE,
    ITEM_MAP,
    ITEM_OPTIONAL
};
enum { MAP_KEY_TYPE = 2, MAP_KEYS, MAP_STRING_KEYS, MAP_VALUES };

static tazza_status read_value(tz_onnx_file *file, tazza_string message, uint32_t what, int depth,
                               tz_data *out, const char **name);

static tazza_status read_sequence(tz_onnx_file *file, tazza_string message, int depth,
                                  tz_data *out) {
    TZ_LIST(tz_data) items = {0};
    for (tz_field f = tz_fields(&file->decoder, message); tz_next_field(&f);) {
        if (f.number < ITEM_TENSOR || f.number > ITEM_OPTIONAL) continue;
        tz_data item = {0};
        const char *name = NULL;
        TZ_TRY(read_value(file, tz_field_bytes(&f), f.number, depth + 1, &item, &name));
        if (items.count && item.kind == TAZZA_TENSOR && items.items->kind == TAZZA_TENSOR &&
            item.dtype != items.items->dtype)
            return tz_fail(file->err, TAZZA_BAD_MODEL, "a sequence holds both %s and %s",
                           tz_show_data(items.items).text, tz_show_data(&item).text);
        TZ_PUSH(file->scratch, items, item);
    }
    bool tensors = items.count && items.items->kind == TAZZA_TENSOR;
    *out = tz_container(file->arena, TAZZA_LIST, tensors ? items.items->dtype : TAZZA_UNDEFINED,
                        (int64_t)items.count);
    for (size_t i = 0; i < items.count; i++) tz_items(out)[i] = items.items[i];
    return file->decoder.status;
}

/* A map's values are one tensor here. */
static tazza_status join_values(tz_onnx_file *file, const tz_data *list, tz_data *out) {
    *out =
        *tz_tensor_create(file->arena, list->dtype ? list->dtype : TAZZA_FLOAT32, 1, &list->count);
    for (int64_t i = 0; i < list->count; i++) {
        const tz_data *item = &tz_items(list)[i];
        if (item->kind != TAZZA_TENSOR || item->count != 1 || item->dtype != out->dtype)
            return tz_fail(file->err, TAZZA_UNSUPPORTED,
                           "the values of a map must be single elements, but one is %s",
                           tz_show_data(item).text);
        memcpy(tz_element(out, i), item->data, tz_bytes(item));
    }
    return TAZZA_OK;
}

static tazza_status read_map(tz_onnx_file *file, tazza_string message, int depth, tz_data *out) {
    TZ_LIST(int64_t) numbers = {0};
    TZ_LIST(tazza_string) strings = {0};
    int64_t key_type = 0;
    tz_data values = {0};
    for (tz_field f = tz_fields(&file->decoder, message); tz_next_field(&f);) {
        if (f.number == MAP_KEY_TYPE) key_type = tz_field_int(&f);
        if (f.number == MAP_VALUES) TZ_TRY(read_sequence(file, tz_field_bytes(&f), depth, &values));
        if (f.number == MAP_STRING_KEYS) TZ_PUSH(file->scratch, strings, tz_field_bytes(&f));
        for (uint64_t key; f.number == MAP_KEYS && tz_next_number(&f, TZ_WIRE_VARINT, &key);)
            TZ_PUSH(file->scratch, numbers, (int64_t)key);
    }
    TZ_TRY(file->decoder.status);
    tazza_dtype dtype = key_type > 0 && key_type < TZ_DTYPE_COUNT ? (tazza_dtype)key_type : 0;
    if (dtype != TAZZA_STRING && !tz_is_integer(dtype))
        return tz_fail(file->err, TAZZA_BAD_MODEL, "the keys of a map must be integers or strings");
    int64_t count = (int64_t)(dtype == TAZZA_STRING ? strings.count : numbers.count);
    if (count != values.count)
        return tz_fail(file->err, TAZZA_BAD_MODEL,
                       "a map has %" PRId64 " keys and %" PRId64 " values", count, values.count);
    const tz_data *keys = tz_tensor_create(file->arena, dtype, 1, &count);
    for (int64_t i = 0; i < count; i++) {
        if (dtype == TAZZA_STRING) {
            tazza_string key = strings.items[i];
            tz_strings(keys)[i] =
                (tazza_string){tz_strndup(file->arena, key.data, key.size), key.size};
        } else {
            tz_set_i64(keys, i, numbers.items[i]);
        }
    }
    *out = tz_container(file->arena, TAZZA_MAP, TAZZA_UNDEFINED, 2);
    tz_items(out)[0] = *keys;
    return join_values(file, &values, &tz_items(out)[1]);
}

static tazza_status read_value(tz_onnx_file *file, tazza_string message, uint32_t what, int depth,
                               tz_data *out, const char **name) {
    if (depth > TZ_MAX_NESTING)
        return tz_fail(file->err, TAZZA_UNSUPPORTED, "the value is nested more than %d deep",
                       TZ_MAX_NESTING);
    if (what == ITEM_TENSOR || what == ITEM_SPARSE) {
        tz_data *tensor = NULL;
        TZ_TRY((what == ITEM_TENSOR ? tz_onnx_tensor : tz_onnx_sparse_tensor)(file, message,
                                                                              &tensor, name));
        *out = *tensor;
        return TAZZA_OK;
    }
    for (tz_field f = tz_fields(&file->decoder, message); tz_next_field(&f);)
        if (f.number == VALUE_NAME) *name = tz_field_text(&f, file->scratch);
    if (what == ITEM_MAP) return read_map(file, message, depth, out);
    TZ_TRY(read_sequence(file, message, depth, out));
    if (what == ITEM_OPTIONAL)
        *out =
            out->count ? *tz_items(out) : tz_container(file->arena, TAZZA_NONE, TAZZA_UNDEFINED, 0);
    return TAZZA_OK;
}

/* Whether the fields are those of an OptionalProto around `item`, rather than the item's own. */
static bool is_wrapped(tazza_string message, uint32_t item) {
    tazza_error ignored; /* reading meets the fault again */
    tz_decoder decoder = {.file = message, .err = &ignored};
    for (tz_field f = tz_fields(&decoder, message); tz_next_field(&f);)
        if (f.number != VALUE_TYPE &&
            (f.wire != TZ_WIRE_BYTES || (f.number != VALUE_NAME && f.number != item)))
            return false;
    return true;
}

tazza_status tz_read_onnx_value(tz_arena *arena, const void *bytes, size_t size, tazza_kind kind,
                                bool optional, tz_data *out, const char **name, tazza_error *err) {
    tazza_string message = {bytes, size};
    uint32_t what = kind == TAZZA_LIST ? ITEM_SEQUENCE : kind == TAZZA_MAP ? ITEM_MAP : ITEM_TENSOR;
    if (kind == TAZZA_NONE || (optional && is_wrapped(message, what))) what = ITEM_OPTIONAL;
    if (!size && what == ITEM_TENSOR) return tz_fail(err, TAZZA_BAD_MODEL, "the file is empty");
    TZ_TRY(tz_refuse_lfs_pointer(message, err));
    tz_onnx_file file = tz_onnx_open(arena, message, NULL, err);
    const char *own_name = "";
    tazza_status status = read_value(&file, message, what, 0, out, &own_name);
    if (name) *name = tz_strdup(arena, own_name);
    tz_arena_release(file.scratch);
    return status;
}
