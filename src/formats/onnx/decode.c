/* Types and attribute values. */
#include "formats/onnx/decode.h"

#include <inttypes.h>
#include <string.h>

tz_onnx_file tz_onnx_open(tz_arena *arena, tazza_string bytes, const tz_source *source,
                          tazza_error *err) {
    tz_arena *scratch = tz_arena_child(arena);
    return (tz_onnx_file){.arena = arena,
                          .scratch = scratch,
                          .err = err,
                          .decoder = {.file = bytes, .err = err},
                          .source = source,
                          .weights = {.arena = scratch}};
}

tz_entry tz_onnx_entry(tz_onnx_file *file, tazza_string message, tz_arena *arena) {
    tz_entry entry = {"", ""};
    for (tz_field f = tz_fields(&file->decoder, message); tz_next_field(&f);) {
        if (f.number == ENTRY_KEY) entry.key = tz_field_text(&f, arena);
        if (f.number == ENTRY_VALUE) entry.value = tz_field_text(&f, arena);
    }
    return entry;
}

/* ---- Types ---- */

/* The last field of a number; one of number 0, and empty, if there is none. */
static tz_field find_field(tz_onnx_file *file, tazza_string message, uint32_t number,
                           tz_wire wire) {
    tz_field found = {.decoder = &file->decoder, .wire = wire, .bytes = {"\0\0\0", 0}};
    for (tz_field f = tz_fields(&file->decoder, message); tz_next_field(&f);)
        if (f.number == number) found = f;
    return found;
}

static tazza_string find_bytes(tz_onnx_file *file, tazza_string message, uint32_t number) {
    tz_field field = find_field(file, message, number, TZ_WIRE_BYTES);
    return tz_field_bytes(&field);
}

static tazza_status read_dtype(tz_onnx_file *file, tazza_string message, tazza_dtype *out) {
    tz_field field = find_field(file, message, TYPE_ELEMENT, TZ_WIRE_VARINT);
    int64_t number = tz_field_int(&field);
    TZ_TRY(file->decoder.status);
    if (number <= 0) return tz_fail(file->err, TAZZA_BAD_MODEL, "it has no element type");
    if (number >= TZ_DTYPE_COUNT)
        return tz_fail(file->err, TAZZA_UNSUPPORTED, "element type %" PRId64 " is not known",
                       number);
    *out = (tazza_dtype)number;
    return TAZZA_OK;
}

/* Exporters also spell "any size" as -1. A name such as "?" is kept, since programs look for it;
 * see tz_declared_name. */
static tz_dim read_dim(tz_onnx_file *file, tazza_string message) {
    tz_dim dim = tz_dim_unknown();
    for (tz_field f = tz_fields(&file->decoder, message); tz_next_field(&f);) {
        if (f.number == DIM_VALUE && tz_field_int(&f) >= 0) dim = tz_dim_of(tz_field_int(&f));
        if (f.number != DIM_NAME) continue;
        const char *name = tz_field_text(&f, file->scratch);
        if (*name) dim = tz_dim_symbol(file->arena, name);
    }
    return dim;
}

static tazza_status read_tensor_type(tz_onnx_file *file, tazza_string message,
                                     const tz_fact **out) {
    tazza_dtype dtype = TAZZA_UNDEFINED;
    TZ_TRY(read_dtype(file, message, &dtype));
    tz_field shape = find_field(file, message, TYPE_SHAPE, TZ_WIRE_BYTES);
    tz_dim dims[TZ_MAX_RANK];
    int rank = 0;
    for (tz_field f = tz_fields(&file->decoder, tz_field_bytes(&shape)); tz_next_field(&f);) {
        if (f.number != SHAPE_DIM) continue;
        if (rank == TZ_MAX_RANK)
            return tz_fail(file->err, TAZZA_UNSUPPORTED, "its rank is above the limit of %d",
                           TZ_MAX_RANK);
        dims[rank++] = read_dim(file, tz_field_bytes(&f));
    }
    *out = shape.number ? tz_fact_tensor(file->arena, dtype, rank, dims)
                        : tz_fact_tensor(file->arena, dtype, TZ_UNKNOWN, NULL);
    return file->decoder.status;
}

static tazza_status read_type(tz_onnx_file *file, tazza_string message, int depth,
                              const tz_fact **out) {
    if (depth > TZ_MAX_NESTING)
        return tz_fail(file->err, TAZZA_UNSUPPORTED, "its type is nested more than %d deep",
                       TZ_MAX_NESTING);
    tz_arena *arena = file->arena;
    const tz_fact *item = &tz_fact_any;
    tazza_dtype key = TAZZA_UNDEFINED;
    for (tz_field f = tz_fields(&file->decoder, message); tz_next_field(&f);) {
        tazza_string body = f.wire == TZ_WIRE_BYTES ? f.bytes : (tazza_string){0};
        switch (f.number) {
        case TYPE_TENSOR:
        case TYPE_SPARSE_TENSOR: return read_tensor_type(file, body, out);
        case TYPE_SEQUENCE:
        case TYPE_OPTIONAL:
            TZ_TRY(read_type(file, find_bytes(file, body, TYPE_ELEMENT), depth + 1, &item));
            *out = f.number == TYPE_OPTIONAL ? tz_fact_optional(arena, item)
                                             : tz_fact_list(arena, item->dtype, TZ_UNKNOWN, &item);
            return TAZZA_OK;
        case TYPE_MAP:
            TZ_TRY(read_dtype(file, body, &key));
            TZ_TRY(read_type(file, find_bytes(file, body, TYPE_MAP_VALUE), depth + 1, &item));
            if (item->kind == TZ_FACT_TENSOR) item = tz_fact_scalar(arena, item->dtype);
            *out = tz_fact_map(arena, tz_fact_scalar(arena, key), item);
            return TAZZA_OK;
        case TYPE_OPAQUE:
            return tz_fail(file->err, TAZZA_UNSUPPORTED, "opaque types are not supported");
        default: break;
        }
    }
    TZ_TRY(file->decoder.status);
    return tz_fail(file->err, TAZZA_BAD_MODEL, "it has no type");
}

tazza_status tz_onnx_type(tz_onnx_file *file, tazza_string message, const tz_fact **out) {
    return read_type(file, message, 0, out);
}

/* ---- Attribute values ---- */

static tazza_string copy_string(tz_onnx_file *file, tazza_string s) {
    return (tazza_string){tz_strndup(file->arena, s.data, s.size), s.size};
}

/* The items of a repeated field of numbers or strings, each of `size` bytes. */
static void *read_list(tz_onnx_file *file, tazza_string message, uint32_t number, tz_wire wire,
                       size_t size, int64_t *count) {
    *count = 0;
    for (tz_field f = tz_fields(&file->decoder, message); tz_next_field(&f);)
        if (f.number == number) *count += wire == TZ_WIRE_BYTES ? 1 : tz_field_count(&f, wire);
    char *items = tz_arena_zeros(file->arena, (size_t)*count, size), *next = items;
    for (tz_field f = tz_fields(&file->decoder, message); tz_next_field(&f);) {
        if (f.number != number) continue;
        if (wire == TZ_WIRE_BYTES) {
            tazza_string s = copy_string(file, tz_field_bytes(&f));
            next = mempcpy(next, &s, size);
            continue;
        }
        for (uint64_t bits; tz_next_number(&f, wire, &bits);) next = mempcpy(next, &bits, size);
    }
    return items;
}

tazza_status tz_onnx_attr_value(tz_onnx_file *file, tazza_string message, int field, tz_attr *out) {
    uint32_t number = (uint32_t)field;
    tz_field single;
    tz_data *tensor = NULL;
    const char *name = NULL;
    switch (field) {
    case ATTR_INT:
        single = find_field(file, message, number, TZ_WIRE_VARINT);
        out->type = TZ_ATTR_INT;
        out->i = tz_field_int(&single);
        break;
    case ATTR_FLOAT:
        single = find_field(file, message, number, TZ_WIRE_FIXED32);
        out->type = TZ_ATTR_FLOAT;
        out->f = tz_field_float(&single);
        break;
    case ATTR_STRING:
        out->type = TZ_ATTR_STRING;
        out->s = copy_string(file, find_bytes(file, message, number));
        break;
    case ATTR_TENSOR:
    case ATTR_SPARSE_TENSOR:
        TZ_TRY((field == ATTR_TENSOR ? tz_onnx_tensor : tz_onnx_sparse_tensor)(
            file, find_bytes(file, message, number), &tensor, &name));
        out->type = TZ_ATTR_TENSOR;
        out->tensor = tensor;
        break;
    case ATTR_TYPE:
        out->type = TZ_ATTR_TYPE;
        return tz_onnx_type(file, find_bytes(file, message, number), &out->fact);
    case ATTR_INTS:
        out->type = TZ_ATTR_INTS;
        out->ints = read_list(file, message, number, TZ_WIRE_VARINT, sizeof(int64_t), &out->count);
        break;
    case ATTR_FLOATS:
        out->type = TZ_ATTR_FLOATS;
        out->floats = read_list(file, message, number, TZ_WIRE_FIXED32, sizeof(float), &out->count);
        break;
    case ATTR_STRINGS:
        out->type = TZ_ATTR_STRINGS;
        out->strings =
            read_list(file, message, number, TZ_WIRE_BYTES, sizeof(tazza_string), &out->count);
        break;
    case 0: return tz_fail(file->err, TAZZA_BAD_MODEL, "it has neither a type nor a value");
    default:
        return tz_fail(file->err, TAZZA_UNSUPPORTED,
                       "lists of tensors, graphs or types are not supported");
    }
    return file->decoder.status;
}
