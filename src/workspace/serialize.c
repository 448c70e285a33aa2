#include "workspace/serialize.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "formats/protobuf.h"
#include "workspace/database.h"
#include "workspace/sharing.h"

// clang-format off
enum {
    BLOB_NAME = 1, BLOB_TYPE = 2, BLOB_TENSOR = 3, BLOB_CONTENT = 4, BLOB_QTENSOR = 5,
    TENSOR_DIMS = 1, TENSOR_TYPE = 2, TENSOR_FLOATS = 3, TENSOR_INT32S = 4, TENSOR_BYTES = 5,
    TENSOR_STRINGS = 6, TENSOR_NAME = 7, TENSOR_DOUBLES = 9, TENSOR_INT64S = 10,
    TENSOR_SEGMENT = 11, TENSOR_BFLOAT16S = 13, TENSOR_FORMAT = 15,
    SEGMENT_BEGIN = 1, SEGMENT_END = 2,
    QTENSOR_DIMS = 1, QTENSOR_PRECISION = 2, QTENSOR_SCALE = 3, QTENSOR_BIAS = 4,
    QTENSOR_SIGNED = 5, QTENSOR_DATA = 6, QTENSOR_NAME = 7, QTENSOR_TYPE = 8,
    READER_NAME = 1, READER_SOURCE = 2, READER_TYPE = 3,
};
// clang-format on

static const char tensor_type[] = "Tensor", int8_type[] = "Int8TensorCPU",
                  bytes_type[] = "std::string", mutex_type[] = "std::unique_ptr<std::mutex>",
                  reader_type[] = "DBReader";

static uint32_t usual_field(tazza_dtype dtype) {
    switch (dtype) {
    case TAZZA_FLOAT32: return TENSOR_FLOATS;
    case TAZZA_FLOAT64: return TENSOR_DOUBLES;
    case TAZZA_INT64: return TENSOR_INT64S;
    case TAZZA_STRING: return TENSOR_STRINGS;
    default: return TENSOR_INT32S;
    }
}

/* A float16 is stored as the integer with its bits. */
static tazza_dtype as_integer(tazza_dtype dtype) {
    return dtype == TAZZA_FLOAT16 ? TAZZA_UINT16 : dtype;
}

/* ---- Writing ---- */

static void put_integers(tz_encoder *e, int field, const tz_data *t, int64_t begin, int64_t end) {
    const tz_mark mark = tz_put_begin(e, field);
    for (int64_t i = begin; i < end; i++)
        tz_put_varint(e, (uint64_t)tz_load_i64(as_integer(t->dtype), t->data, i));
    tz_put_end(e, mark);
}

static void put_tensor(tz_encoder *e, const tz_data *t, const char *name, int64_t begin,
                       int64_t end) {
    const int field = (int)usual_field(t->dtype);
    for (int axis = 0; axis < t->rank; axis++) tz_put_int(e, TENSOR_DIMS, t->dims[axis]);
    tz_put_int(e, TENSOR_TYPE, tz_c2_dtype_number(t->dtype));
    if (field == TENSOR_STRINGS)
        for (int64_t i = begin; i < end; i++)
            tz_put_bytes(e, field, tz_strings(t)[i].data, tz_strings(t)[i].size);
    else if (field == TENSOR_FLOATS || field == TENSOR_DOUBLES)
        tz_put_bytes(e, field, tz_element(t, begin),
                     (size_t)(end - begin) * tazza_dtype_size(t->dtype));
    else
        put_integers(e, field, t, begin, end);
    tz_put_text(e, TENSOR_NAME, name);
    const tz_mark segment = tz_put_begin(e, TENSOR_SEGMENT);
    tz_put_int(e, SEGMENT_BEGIN, begin);
    tz_put_int(e, SEGMENT_END, end);
    tz_put_end(e, segment);
}

static void put_int8(tz_encoder *e, const tazza_blob *blob, const char *name) {
    const tz_data *t = &blob->tensor;
    for (int axis = 0; axis < t->rank; axis++) tz_put_int(e, QTENSOR_DIMS, t->dims[axis]);
    tz_put_int(e, QTENSOR_PRECISION, 8);
    tz_put_double(e, QTENSOR_SCALE, blob->int8.scale);
    tz_put_double(e, QTENSOR_BIAS, blob->int8.zero_point);
    tz_put_int(e, QTENSOR_SIGNED, false);
    put_integers(e, QTENSOR_DATA, t, 0, t->count);
    tz_put_text(e, QTENSOR_NAME, name);
    tz_put_int(e, QTENSOR_TYPE, tz_c2_dtype_number(t->dtype));
}

static void put_reader(tz_encoder *e, const tz_reader *reader, const char *name) {
    tz_put_text(e, READER_NAME, name);
    tz_put_text(e, READER_SOURCE, reader->path);
    tz_put_text(e, READER_TYPE, reader->type);
}

static const char *type_of(const tazza_blob *blob) {
    if (tz_blob_is_tensor(blob) && tz_c2_dtype_number(blob->tensor.dtype))
        return blob->int8.present ? int8_type : tensor_type;
    if (blob->kind == TAZZA_BLOB_BYTES) return bytes_type;
    if (blob->type == &tz_mutex_type) return mutex_type;
    return blob->type == &tz_reader_type ? reader_type : NULL;
}

tazza_status tz_blob_encode(tz_encoder *e, const tazza_blob *blob, const char *name, int64_t begin,
                            int64_t end, tazza_error *err) {
    const char *type = type_of(blob);
    if (!type)
        return tz_fail(err, TAZZA_BAD_TYPE, "\"%s\" holds %s, which cannot be saved", blob->name,
                       tz_blob_is_tensor(blob) ? tazza_dtype_name(blob->tensor.dtype)
                                               : tazza_blob_type_name(blob));
    tz_put_text(e, BLOB_NAME, name);
    tz_put_text(e, BLOB_TYPE, type);
    if (type == bytes_type) {
        const tazza_string *bytes = tz_strings(&blob->tensor);
        tz_put_bytes(e, BLOB_CONTENT, bytes->data, bytes->size);
        return TAZZA_OK;
    }
    const tz_mark mark = tz_put_begin(e, type == tensor_type ? BLOB_TENSOR
                                         : type == int8_type ? BLOB_QTENSOR
                                                             : BLOB_CONTENT);
    if (type == tensor_type) put_tensor(e, &blob->tensor, name, begin, end);
    if (type == int8_type) put_int8(e, blob, name);
    if (type == reader_type) put_reader(e, blob->object, name);
    tz_put_end(e, mark);
    return TAZZA_OK;
}

/* ---- Reading tensors ---- */

static void read_dims(tz_field *f, tz_data *shape) {
    for (uint64_t size; tz_next_number(f, TZ_WIRE_VARINT, &size); shape->rank++)
        if (shape->rank < TZ_MAX_RANK) shape->dims[shape->rank] = (int64_t)size;
}

static tazza_status check_shape(tz_data *shape, int64_t type, tazza_error *err) {
    shape->dtype = tz_c2_dtype(type);
    if (!shape->dtype)
        return tz_fail(err, TAZZA_UNSUPPORTED, "a tensor has the data type %" PRId64, type);
    if (shape->rank > TZ_MAX_RANK)
        return tz_fail(err, TAZZA_UNSUPPORTED, "a tensor has rank %d; the most is %d", shape->rank,
                       TZ_MAX_RANK);
    if (tz_count_elements(shape->rank, shape->dims, &shape->count)) return TAZZA_OK;
    return tz_fail(err, TAZZA_BAD_MODEL, "%s has a negative size, or is too large",
                   tz_show_data(shape).text);
}

/* Bytes for each element in a field that is copied whole; 0 for one of strings or varints. */
static size_t width_of(const tz_stored *s) {
    if (s->field == TENSOR_BFLOAT16S) return 2;
    bool copied =
        s->field == TENSOR_FLOATS || s->field == TENSOR_DOUBLES || s->field == TENSOR_BYTES;
    return copied ? tazza_dtype_size(s->shape.dtype) : 0;
}

static tazza_status check_elements(tz_decoder *decoder, const tz_stored *s) {
    const size_t width = width_of(s);
    int64_t count = 0;
    for (tz_field f = tz_fields(decoder, s->message); tz_next_field(&f);) {
        if (f.number != s->field) continue;
        if (s->field == TENSOR_FLOATS || s->field == TENSOR_DOUBLES)
            count += tz_field_count(&f, width == sizeof(float) ? TZ_WIRE_FIXED32 : TZ_WIRE_FIXED64);
        else if (width)
            count += (int64_t)(tz_field_bytes(&f).size / width);
        else if (s->shape.dtype == TAZZA_STRING)
            count += tz_field_bytes(&f).data != NULL;
        else
            for (uint64_t bits; tz_next_number(&f, TZ_WIRE_VARINT, &bits);) count++;
    }
    TZ_TRY(decoder->status);
    if (s->begin >= 0 && s->begin <= s->end && s->end <= s->shape.count &&
        count == s->end - s->begin)
        return TAZZA_OK;
    return tz_fail(decoder->err, TAZZA_BAD_MODEL,
                   "%s is stored with %" PRId64 " elements for the range %" PRId64 " to %" PRId64,
                   tz_show_data(&s->shape).text, count, s->begin, s->end);
}

tazza_status tz_stored_open(tazza_string message, tz_stored *out, tazza_error *err) {
    enum { FLOAT = 1, BYTE = 3, UINT8 = 6, FORMAT_BFLOAT16 = 1 };
    tz_decoder decoder = {.file = message, .err = err};
    *out = (tz_stored){.message = message};
    int64_t type = FLOAT, format = 0;
    bool has_segment = false, has_bytes = false;
    for (tz_field f = tz_fields(&decoder, message); tz_next_field(&f);) {
        if (f.number == TENSOR_DIMS) read_dims(&f, &out->shape);
        if (f.number == TENSOR_TYPE) type = tz_field_int(&f);
        if (f.number == TENSOR_FORMAT) format = tz_field_int(&f);
        has_bytes |= f.number == TENSOR_BYTES;
        if (f.number != TENSOR_SEGMENT) continue;
        has_segment = true;
        for (tz_field g = tz_fields(&decoder, tz_field_bytes(&f)); tz_next_field(&g);)
            if (g.number == SEGMENT_BEGIN || g.number == SEGMENT_END)
                *(g.number == SEGMENT_BEGIN ? &out->begin : &out->end) = tz_field_int(&g);
    }
    TZ_TRY(decoder.status);
    TZ_TRY(check_shape(&out->shape, type == BYTE ? UINT8 : type, err));
    if (format && (format != FORMAT_BFLOAT16 || type != FLOAT))
        return tz_fail(err, TAZZA_UNSUPPORTED, "a tensor has the data format %" PRId64, format);
    if (!has_segment) out->end = out->shape.count;
    out->field = format ? TENSOR_BFLOAT16S : usual_field(out->shape.dtype);
    if (has_bytes && out->field == TENSOR_INT32S) out->field = TENSOR_BYTES;
    return check_elements(&decoder, out);
}

static int64_t read_fixed(const tz_stored *s, tazza_string bytes, const tz_data *whole,
                          int64_t at) {
    const size_t width = width_of(s), count = bytes.size / width;
    if (s->field == TENSOR_BFLOAT16S) {
        for (size_t i = 0; i < count; i++) {
            const char wide[sizeof(float)] = {0, 0, bytes.data[2 * i], bytes.data[2 * i + 1]};
            memcpy(tz_element(whole, at + (int64_t)i), wide, sizeof wide);
        }
    } else if (whole->dtype == TAZZA_BOOL) {
        for (size_t i = 0; i < count; i++) tz_set_i64(whole, at + (int64_t)i, bytes.data[i] != 0);
    } else if (count) {
        memcpy(tz_element(whole, at), bytes.data, count * width);
    }
    return (int64_t)count;
}

void tz_stored_read(const tz_stored *stored, const tz_data *whole, int64_t first) {
    tz_decoder decoder = {.file = stored->message};
    int64_t at = first + stored->begin;
    for (tz_field f = tz_fields(&decoder, stored->message); tz_next_field(&f);) {
        if (f.number != stored->field) continue;
        if (width_of(stored))
            at += read_fixed(stored, f.bytes, whole, at);
        else if (whole->dtype == TAZZA_STRING)
            tz_strings(whole)[at++] = f.bytes;
        else
            for (uint64_t bits; tz_next_number(&f, TZ_WIRE_VARINT, &bits);)
                tz_store_i64(as_integer(whole->dtype), whole->data, at++, (int64_t)bits);
    }
}

tz_data tz_blob_to_fill(tz_arena *scratch, tazza_blob *blob, const tz_data *shape) {
    tz_data room = *shape;
    room.data = shape->dtype == TAZZA_STRING ? TZ_NEW(scratch, tazza_string, shape->count)
                                             : tz_blob_reshape(blob, shape);
    return room;
}

void tz_blob_filled(tazza_blob *blob, const tz_data *filled) {
    if (filled->dtype == TAZZA_STRING) tz_blob_assign(blob, filled);
}

/* ---- Reading blobs ---- */

typedef struct envelope {
    tazza_string type, tensor, content, qtensor;
} envelope;

static tazza_status open_envelope(tazza_string message, envelope *out, tazza_error *err) {
    tz_decoder decoder = {.file = message, .err = err};
    *out = (envelope){{"", 0}, {"", 0}, {"", 0}, {"", 0}};
    for (tz_field f = tz_fields(&decoder, message); tz_next_field(&f);) {
        if (f.number == BLOB_TYPE) out->type = tz_field_bytes(&f);
        if (f.number == BLOB_TENSOR) out->tensor = tz_field_bytes(&f);
        if (f.number == BLOB_CONTENT) out->content = tz_field_bytes(&f);
        if (f.number == BLOB_QTENSOR) out->qtensor = tz_field_bytes(&f);
    }
    return tz_blame(err, decoder.status, "not a BlobProto");
}

static bool has_type(const envelope *e, const char *type) {
    return e->type.size == strlen(type) && !memcmp(e->type.data, type, e->type.size);
}

static int by_range(const void *first, const void *second) {
    const tz_stored *a = first, *b = second;
    if (a->begin != b->begin) return a->begin < b->begin ? -1 : 1;
    return (a->end > b->end) - (a->end < b->end);
}

static tazza_status decode_tensor(tz_arena *scratch, tazza_blob *blob, const tazza_string *chunks,
                                  size_t count, tazza_error *err) {
    tz_stored *parts = TZ_NEW(scratch, tz_stored, count);
    for (size_t i = 0; i < count; i++) {
        envelope e;
        TZ_TRY(open_envelope(chunks[i], &e, err));
        TZ_TRY(tz_stored_open(e.tensor, &parts[i], err));
        const tz_data *shape = &parts[i].shape;
        if (shape->dtype != parts->shape.dtype || !tz_same_shape(shape, &parts->shape))
            return tz_fail(err, TAZZA_BAD_MODEL, "it has chunks of %s and of %s",
                           tz_show_data(&parts->shape).text, tz_show_data(shape).text);
    }
    qsort(parts, count, sizeof *parts, by_range);
    int64_t reached = 0;
    size_t joined = 0;
    while (joined < count && parts[joined].begin == reached) reached = parts[joined++].end;
    if (joined < count || reached != parts->shape.count)
        return tz_fail(err, TAZZA_BAD_MODEL, "the chunks of %s %s at element %" PRId64,
                       tz_show_data(&parts->shape).text,
                       joined < count && parts[joined].begin < reached ? "overlap" : "leave a gap",
                       reached);
    const tz_data whole = tz_blob_to_fill(scratch, blob, &parts->shape);
    for (size_t i = 0; i < count; i++) tz_stored_read(&parts[i], &whole, 0);
    tz_blob_filled(blob, &whole);
    return TAZZA_OK;
}

static double double_of(const tz_field *f) {
    double value = 0;
    if (f->wire == TZ_WIRE_FIXED64) memcpy(&value, f->bytes.data, sizeof value);
    return value;
}

static tazza_status decode_int8(tazza_blob *blob, tazza_string message, tazza_error *err) {
    tz_decoder decoder = {.file = message, .err = err};
    tz_stored stored = {.message = message, .field = QTENSOR_DATA};
    int64_t type = tz_c2_dtype_number(TAZZA_INT32);
    double scale = 1, zero_point = 0;
    for (tz_field f = tz_fields(&decoder, message); tz_next_field(&f);) {
        if (f.number == QTENSOR_DIMS) read_dims(&f, &stored.shape);
        if (f.number == QTENSOR_TYPE) type = tz_field_int(&f);
        if (f.number == QTENSOR_SCALE) scale = double_of(&f);
        if (f.number == QTENSOR_BIAS) zero_point = double_of(&f);
    }
    TZ_TRY(decoder.status);
    TZ_TRY(check_shape(&stored.shape, type, err));
    if (!tz_holds_codes(stored.shape.dtype) ||
        !(zero_point >= INT32_MIN && zero_point <= INT32_MAX))
        return tz_fail(err, TAZZA_BAD_MODEL, "an Int8 tensor cannot be %s with the zero point %g",
                       tz_show_data(&stored.shape).text, zero_point);
    stored.end = stored.shape.count;
    TZ_TRY(check_elements(&decoder, &stored));
    tz_blob_reshape(blob, &stored.shape);
    tz_stored_read(&stored, &blob->tensor, 0);
    tz_blob_quantize(blob, (tz_c2_int8){true, (float)scale, (int32_t)zero_point});
    return TAZZA_OK;
}

static tazza_status decode_reader(tz_arena *scratch, tazza_blob *blob, tazza_string message,
                                  tazza_error *err) {
    tz_decoder decoder = {.file = message, .err = err};
    const char *path = "", *type = "";
    for (tz_field f = tz_fields(&decoder, message); tz_next_field(&f);) {
        if (f.number == READER_SOURCE) path = tz_field_text(&f, scratch);
        if (f.number == READER_TYPE) type = tz_field_text(&f, scratch);
    }
    TZ_TRY(decoder.status);
    return tz_blob_make_reader(blob, type, path, 1, 0, err);
}

tazza_status tz_blob_decode(tz_arena *scratch, tazza_blob *blob, const tazza_string *chunks,
                            size_t count, tazza_error *err) {
    envelope e;
    TZ_TRY(open_envelope(chunks[0], &e, err));
    if (has_type(&e, tensor_type)) return decode_tensor(scratch, blob, chunks, count, err);
    if (count > 1) return tz_fail(err, TAZZA_BAD_MODEL, "it is stored %zu times", count);
    if (has_type(&e, int8_type)) return decode_int8(blob, e.qtensor, err);
    if (has_type(&e, mutex_type)) return tz_blob_make_mutex(blob, err);
    if (has_type(&e, reader_type)) return decode_reader(scratch, blob, e.content, err);
    if (!has_type(&e, bytes_type))
        return tz_fail(err, TAZZA_UNSUPPORTED, "a blob of the type \"%.*s\" cannot be loaded",
                       (int)tz_min((int64_t)e.type.size, 100), e.type.data);
    tz_blob_assign_bytes(blob, e.content);
    return TAZZA_OK;
}
