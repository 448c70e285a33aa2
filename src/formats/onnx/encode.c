#include "formats/onnx/encode.h"

#include "formats/signature.h"

enum { EXTERNAL_FROM = 1024, EXTERNAL_ALIGNMENT = 4096 };

void tz_onnx_put_entry(tz_encoder *e, int field, const char *key, const char *value) {
    tz_mark entry = tz_put_begin(e, field);
    tz_put_text(e, ENTRY_KEY, key);
    tz_put_text(e, ENTRY_VALUE, value);
    tz_put_end(e, entry);
}

static tazza_string raw_bytes(tz_arena *arena, const tz_data *tensor) {
    int bits = tensor->dtype == TAZZA_BOOL ? 8 : tz_dtype(tensor->dtype)->bits;
    if (bits >= 8) return (tazza_string){tensor->data, tz_bytes(tensor)};
    int64_t size = tz_ceil_div(tensor->count * bits, 8);
    uint8_t *packed = TZ_NEW(arena, uint8_t, size + 1);
    for (int64_t i = 0, at = 0; i < tensor->count; i++, at += bits) {
        unsigned element = (((const uint8_t *)tensor->data)[i] & ((1U << bits) - 1)) << at % 8;
        packed[at / 8] |= (uint8_t)element;
        packed[at / 8 + 1] |= (uint8_t)(element >> 8);
    }
    return (tazza_string){(const char *)packed, (size_t)size};
}

static void put_external(tz_encoder *e, tazza_string raw, tz_onnx_weights *weights) {
    tz_arena *arena = e->bytes.arena;
    size_t offset = (size_t)tz_round_up((int64_t)weights->size, EXTERNAL_ALIGNMENT);
    char padding[EXTERNAL_ALIGNMENT] = {0};
    tz_file_write(weights->file, padding, offset - weights->size);
    tz_file_write(weights->file, raw.data, raw.size);
    weights->size = offset + raw.size;
    tz_onnx_put_entry(e, TENSOR_EXTERNAL, "location", weights->location);
    tz_onnx_put_entry(e, TENSOR_EXTERNAL, "offset", tz_format(arena, "%zu", offset));
    tz_onnx_put_entry(e, TENSOR_EXTERNAL, "length", tz_format(arena, "%zu", raw.size));
    tz_put_int(e, TENSOR_LOCATION, 1);
}

void tz_onnx_put_tensor(tz_encoder *e, const tz_data *tensor, const char *name,
                        tz_onnx_weights *weights) {
    for (int i = 0; i < tensor->rank; i++) tz_put_int(e, TENSOR_DIMS, tensor->dims[i]);
    tz_put_int(e, TENSOR_DTYPE, tensor->dtype);
    if (name) tz_put_text(e, TENSOR_NAME, name);
    if (tensor->dtype == TAZZA_STRING) {
        for (int64_t i = 0; i < tensor->count; i++)
            tz_put_bytes(e, TENSOR_STRINGS, tz_strings(tensor)[i].data, tz_strings(tensor)[i].size);
        return;
    }
    tazza_string raw = raw_bytes(e->bytes.arena, tensor);
    if (weights && raw.size >= EXTERNAL_FROM)
        put_external(e, raw, weights);
    else
        tz_put_bytes(e, TENSOR_RAW, raw.data, raw.size);
}

static void put_tensor_type(tz_encoder *e, const tz_fact *fact) {
    tz_put_int(e, TYPE_ELEMENT, fact->dtype);
    if (fact->kind == TZ_FACT_SCALAR || fact->rank == TZ_UNKNOWN) return;
    tz_mark shape = tz_put_begin(e, TYPE_SHAPE);
    for (int i = 0; i < fact->rank; i++) {
        const char *name = tz_signature_name(e->bytes.arena, fact->dims[i]);
        tz_mark dim = tz_put_begin(e, SHAPE_DIM);
        if (name) tz_put_text(e, DIM_NAME, name);
        if (tz_dim_is_const(fact->dims[i])) tz_put_int(e, DIM_VALUE, fact->dims[i].value);
        tz_put_end(e, dim);
    }
    tz_put_end(e, shape);
}

void tz_onnx_put_type(tz_encoder *e, int field, const tz_fact *fact) {
    bool tensor = fact->kind == TZ_FACT_TENSOR || fact->kind == TZ_FACT_SCALAR;
    int kind = tensor && fact->dtype            ? TYPE_TENSOR
               : fact->kind == TZ_FACT_LIST     ? TYPE_SEQUENCE
               : fact->kind == TZ_FACT_MAP      ? TYPE_MAP
               : fact->kind == TZ_FACT_OPTIONAL ? TYPE_OPTIONAL
                                                : 0;
    if (!kind) return;
    tz_mark type = tz_put_begin(e, field), body = tz_put_begin(e, kind);
    if (kind == TYPE_TENSOR) {
        put_tensor_type(e, fact);
    } else if (kind == TYPE_MAP) {
        tz_put_int(e, TYPE_MAP_KEY, fact->items[0]->dtype);
        tz_onnx_put_type(e, TYPE_MAP_VALUE, fact->items[1]);
    } else {
        tz_onnx_put_type(e, TYPE_ELEMENT, fact->items[0]);
    }
    tz_put_end(e, body);
    tz_put_end(e, type);
}

void tz_onnx_put_attr(tz_encoder *e, const tz_attr *attr) {
    static const unsigned char fields[] = {
        [TZ_ATTR_INT] = ATTR_INT,         [TZ_ATTR_FLOAT] = ATTR_FLOAT,
        [TZ_ATTR_STRING] = ATTR_STRING,   [TZ_ATTR_TENSOR] = ATTR_TENSOR,
        [TZ_ATTR_GRAPH] = ATTR_GRAPH,     [TZ_ATTR_TYPE] = ATTR_TYPE,
        [TZ_ATTR_INTS] = ATTR_INTS,       [TZ_ATTR_FLOATS] = ATTR_FLOATS,
        [TZ_ATTR_STRINGS] = ATTR_STRINGS,
    };
    int field = fields[attr->type], kind = 1;
    while (tz_onnx_attr_field(kind) != field) kind++;
    tz_put_text(e, ATTR_NAME, attr->name);
    tz_put_int(e, ATTR_KIND, kind);
    if (field == ATTR_INT) tz_put_int(e, field, attr->i);
    if (field == ATTR_FLOAT) tz_put_float(e, field, (float)attr->f);
    if (field == ATTR_STRING) tz_put_bytes(e, field, attr->s.data, attr->s.size);
    if (field == ATTR_TYPE) tz_onnx_put_type(e, field, attr->fact);
    if (field == ATTR_TENSOR) {
        tz_mark tensor = tz_put_begin(e, field);
        tz_onnx_put_tensor(e, attr->tensor, NULL, NULL);
        tz_put_end(e, tensor);
    }
    for (int64_t i = 0; i < attr->count; i++) {
        if (field == ATTR_INTS) tz_put_int(e, field, attr->ints[i]);
        if (field == ATTR_FLOATS) tz_put_float(e, field, attr->floats[i]);
        if (field == ATTR_STRINGS)
            tz_put_bytes(e, field, attr->strings[i].data, attr->strings[i].size);
    }
}
