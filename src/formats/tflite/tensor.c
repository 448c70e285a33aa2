/* A tensor's type, shape, quantisation and constant elements. */
#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "formats/tflite/reader.h"
#include "formats/utf8.h"

enum { LONGEST_TEXT = 4096, BORROW_FROM = 1024, TENSOR_COST = 256 };

bool tz_tfl_spend(tz_tfl_reader *r, int64_t amount) {
    r->budget = tz_max(r->budget - amount, -1);
    return r->budget >= 0;
}

const char *tz_tfl_text(tz_tfl_reader *r, tazza_string text) {
    const size_t size = (size_t)tz_min((int64_t)strnlen(text.data, text.size), LONGEST_TEXT);
    char *copy = tz_strndup(r->arena, text.data, size);
    tz_tfl_spend(r, (int64_t)size);
    for (size_t at = 0, step = 0; at < size; at += step ? step : 1)
        if (!(step = tz_utf8_decode(copy + at, size - at, &(uint32_t){0}))) copy[at] = '?';
    return copy;
}

tazza_string tz_tfl_buffer(tz_tfl_reader *r, int64_t index) {
    const tz_flat_list buffers = tz_flat_children(r->model, MODEL_BUFFERS);
    if (!index && !buffers.count) return (tazza_string){"", 0};
    const tz_flat_table buffer = tz_flat_item(buffers, index);
    const int64_t offset = tz_flat_int(buffer, BUFFER_OFFSET, TAZZA_UINT64, 0);
    if (offset == 0 || offset == 1) return tz_flat_string(buffer, BUFFER_DATA);
    return tz_flat_range(&r->file, offset, tz_flat_int(buffer, BUFFER_SIZE, TAZZA_UINT64, 0));
}

static tazza_dtype dtype_of(int64_t type) {
    // clang-format off
    static const tazza_dtype types[] = {
        TAZZA_FLOAT32, TAZZA_FLOAT16, TAZZA_INT32, TAZZA_UINT8, TAZZA_INT64, TAZZA_STRING,
        TAZZA_BOOL, TAZZA_INT16, TAZZA_COMPLEX64, TAZZA_INT8, TAZZA_FLOAT64, TAZZA_COMPLEX128,
        TAZZA_UINT64, [15] = TAZZA_UINT32, TAZZA_UINT16, TAZZA_INT4, TAZZA_BFLOAT16, TAZZA_INT2,
        TAZZA_UINT4, TAZZA_FLOAT8_E4M3FN, TAZZA_FLOAT8_E5M2,
    };
    // clang-format on
    return type >= 0 && type < (int64_t)TZ_COUNT(types) ? types[type] : TAZZA_UNDEFINED;
}

/* ---- Elements ---- */

/* A count, that many offsets and one more, and the characters. */
static bool read_strings(tazza_string bytes, const tz_data *to) {
    if (tz_load_i64(TAZZA_INT32, bytes.data, 0) != to->count) return false;
    for (int64_t i = 0; i < to->count; i++) {
        const int64_t begin = tz_load_i64(TAZZA_UINT32, bytes.data, i + 1);
        const int64_t end = tz_load_i64(TAZZA_UINT32, bytes.data, i + 2);
        if (begin > end || end > (int64_t)bytes.size) return false;
        tz_strings(to)[i] = (tazza_string){bytes.data + begin, (size_t)(end - begin)};
    }
    return true;
}

/* Integers narrower than a byte, of which the first is in the lowest bits. */
static void unpack(tazza_string bytes, tazza_dtype dtype, const tz_data *to) {
    const int bits = tz_dtype(dtype)->bits, sign = tz_is_signed(dtype) << (bits - 1);
    for (int64_t i = 0; i < to->count; i++) {
        const int field = (uint8_t)bytes.data[i * bits / 8] >> (i * bits % 8) & ((1 << bits) - 1);
        ((uint8_t *)to->data)[i] = (uint8_t)((field ^ sign) - sign);
    }
}

static tazza_status read_sparse(tz_tfl_reader *r, tz_flat_table sparsity, tazza_string bytes,
                                tz_data *tensor) {
    if (tensor->dtype == TAZZA_STRING || tensor->dtype == TAZZA_BOOL)
        return tz_fail(r->err, TAZZA_UNSUPPORTED, "it is sparse, but does not hold numbers");
    if (!tz_tfl_spend(r, (int64_t)tz_bytes(tensor)))
        return tz_fail(r->err, TAZZA_UNSUPPORTED, "%s is too large for a file of this size",
                       tz_show_data(tensor).text);
    const int64_t count = (int64_t)(bytes.size / tazza_dtype_size(tensor->dtype));
    const tz_data values = tz_tensor_view(tensor->dtype, 1, &count, (void *)bytes.data);
    *tensor = *tz_tensor_create(r->arena, tensor->dtype, tensor->rank, tensor->dims);
    if (tz_tfl_densify(sparsity, &values, tensor)) return TAZZA_OK;
    return tz_fail(r->err, TAZZA_BAD_MODEL,
                   "its sparse layout does not fit %s and %" PRId64 " values",
                   tz_show_data(tensor).text, count);
}

/* `tensor` has its type and shape, and `stored` is the type in the file. */
static tazza_status read_dense(tz_tfl_reader *r, tazza_dtype stored, tazza_string bytes,
                               tz_data *tensor) {
    const bool strings = stored == TAZZA_STRING;
    const int64_t size =
        strings ? 4 * (tensor->count + 2) : tz_ceil_div(tensor->count * tz_dtype(stored)->bits, 8);
    if ((int64_t)bytes.size < size)
        return tz_fail(r->err, TAZZA_BAD_MODEL,
                       "%s takes %" PRId64 " bytes, but its buffer has %zu",
                       tz_show_data(tensor).text, size, bytes.size);
    if (size >= BORROW_FROM && stored == tensor->dtype && stored != TAZZA_BOOL && !strings) {
        tensor->data = (void *)bytes.data;
        tensor->storage = r->source->storage;
        return TAZZA_OK;
    }
    tz_tfl_spend(r, (int64_t)tz_bytes(tensor));
    *tensor = *tz_tensor_create(r->arena, tensor->dtype, tensor->rank, tensor->dims);
    if (strings && !read_strings(bytes, tensor))
        return tz_fail(r->err, TAZZA_BAD_MODEL, "its strings do not fit their buffer");
    if (stored != tensor->dtype)
        unpack(bytes, stored, tensor);
    else if (stored == TAZZA_BOOL)
        for (int64_t i = 0; i < size; i++) ((bool *)tensor->data)[i] = bytes.data[i] != 0;
    else if (!strings)
        memcpy(tensor->data, bytes.data, (size_t)size);
    return TAZZA_OK;
}

/* ---- Descriptions ---- */

static tazza_status read_shape(tz_tfl_reader *r, tz_flat_table source, tz_tfl_tensor *t,
                               tz_data *shaped) {
    const tz_data shape = tz_flat_array(source, TENSOR_SHAPE, TAZZA_INT32);
    const tz_data open = tz_flat_array(source, TENSOR_OPEN_SHAPE, TAZZA_INT32);
    if (shape.count > TZ_MAX_RANK)
        return tz_fail(r->err, TAZZA_UNSUPPORTED, "it has %" PRId64 " axes; the most is %d",
                       shape.count, TZ_MAX_RANK);
    tz_dim dims[TZ_MAX_RANK];
    *shaped = (tz_data){.dtype = t->dtype, .rank = (int)shape.count};
    for (int axis = 0; axis < shaped->rank; axis++) {
        const int64_t size = tz_get_i64(&shape, axis);
        const bool varies = size < 0 || (open.count == shape.count && tz_get_i64(&open, axis) < 0);
        dims[axis] = varies ? tz_dim_unknown() : tz_dim_of(size);
        shaped->dims[axis] = size < 0 ? 1 : size;
    }
    t->declared = tz_fact_tensor(r->arena, t->dtype, shaped->rank, dims);
    if (tz_count_elements(shaped->rank, shaped->dims, &shaped->count)) return TAZZA_OK;
    return tz_fail(r->err, TAZZA_BAD_MODEL, "%s is too large", tz_show(t->declared).text);
}

static tazza_status read_quantization(tz_tfl_reader *r, tz_flat_table source, tz_tfl_tensor *t) {
    if (!tz_is_integer(t->dtype)) return TAZZA_OK;
    if (tz_flat_int(source, QUANTIZATION_DETAILS, TAZZA_UINT8, 0) > DETAILS_CUSTOM)
        return tz_fail(r->err, TAZZA_UNSUPPORTED,
                       "quantisation by blocks, or along several axes, is not supported");
    t->scales = tz_flat_array(source, QUANTIZATION_SCALES, TAZZA_FLOAT32);
    t->zeros = tz_flat_array(source, QUANTIZATION_ZEROS, TAZZA_INT64);
    const int64_t count = t->scales.count;
    if (!count) return TAZZA_OK;
    tz_tfl_spend(r, 8 * count);
    if (t->zeros.count > 1 && t->zeros.count != count)
        return tz_fail(r->err, TAZZA_BAD_MODEL,
                       "it has %" PRId64 " scales and %" PRId64 " zero points", count,
                       t->zeros.count);
    for (int64_t i = 0; i < count; i++) {
        const double scale = tz_get_f64(&t->scales, i);
        const double zero = i < t->zeros.count ? tz_get_f64(&t->zeros, i) : 0;
        if (!(scale >= 0) || isinf(scale) || zero < fmax(tz_dtype_lowest(t->dtype), INT16_MIN) ||
            zero > fmin(tz_dtype_highest(t->dtype), UINT16_MAX))
            return tz_fail(r->err, TAZZA_BAD_MODEL, "%s cannot have scale %g and zero point %.0f",
                           tz_dtype(t->dtype)->name, scale, zero);
        /* A channel of zeros may have a scale of zero. */
        if (!t->scale) t->scale = (float)scale, t->zero = (int32_t)zero;
    }
    if (count == 1) return TAZZA_OK;
    /* Some files give a bias the axis of its weights. */
    const tz_fact *shape = t->declared;
    t->axis = shape->rank == 1 ? 0 : (int)tz_flat_int(source, QUANTIZATION_AXIS, TAZZA_INT32, 0);
    if (t->axis >= 0 && t->axis < shape->rank && tz_dim_is(shape->dims[t->axis], count))
        return TAZZA_OK;
    return tz_fail(r->err, TAZZA_BAD_MODEL, "its %" PRId64 " scales do not fit axis %d of %s",
                   count, t->axis, tz_show(shape).text);
}

static tazza_status read_tensor(tz_tfl_scope *s, int64_t index, tz_tfl_tensor *t) {
    tz_tfl_reader *r = s->frame->reader;
    const tz_flat_table source = tz_flat_item(s->sources, index);
    t->name = tz_tfl_text(r, tz_flat_string(source, TENSOR_NAME));
    if (!*t->name) t->name = tz_format(r->arena, "tensor_%" PRId64, index);
    if (!tz_tfl_spend(r, TENSOR_COST))
        return tz_fail(r->err, TAZZA_UNSUPPORTED, "the model is too large for a file of its size");
    const int64_t type = tz_flat_int(source, TENSOR_TYPE, TAZZA_INT8, 0);
    if (type == TYPE_RESOURCE) return TAZZA_OK;
    const tazza_dtype stored = t->dtype = dtype_of(type);
    if (!stored) return tz_fail(r->err, TAZZA_UNSUPPORTED, "type %d is not supported", (int)type);
    if (tz_flat_int(source, TENSOR_EXTERNAL_BUFFER, TAZZA_UINT32, 0))
        return tz_fail(r->err, TAZZA_UNSUPPORTED, "weights in another file are not supported");
    const tazza_string bytes =
        tz_tfl_buffer(r, tz_flat_int(source, TENSOR_BUFFER, TAZZA_UINT32, 0));
    if (bytes.size && tz_dtype(stored)->bits < 8 && tz_is_integer(stored))
        t->dtype = tz_is_signed(stored) ? TAZZA_INT8 : TAZZA_UINT8;

    tz_data *data = TZ_NEW(r->arena, tz_data, 1);
    TZ_TRY(read_shape(r, source, t, data));
    TZ_TRY(read_quantization(r, tz_flat_child(source, TENSOR_QUANTIZATION), t));
    if (tz_flat_int(source, TENSOR_IS_VARIABLE, TAZZA_UINT8, 0)) {
        const char *key =
            tz_format(r->scratch, "%s:%" PRId64 ":%" PRId64, t->name, s->index, index);
        t->variable = tz_tfl_variable_named(r, key);
        return TAZZA_OK;
    }
    /* A tensor of no elements cannot show by its bytes that it is a constant. */
    if (!bytes.size && data->count) return TAZZA_OK;
    const tz_flat_table sparsity = tz_flat_child(source, TENSOR_SPARSITY);
    if (sparsity.at && stored != t->dtype)
        return tz_fail(r->err, TAZZA_UNSUPPORTED, "it is both sparse and packed");
    if (!bytes.size)
        data = tz_tensor_create(r->arena, t->dtype, data->rank, data->dims);
    else
        TZ_TRY(sparsity.at ? read_sparse(r, sparsity, bytes, data)
                           : read_dense(r, stored, bytes, data));
    t->value = tz_constant_create(r->arena, s->frame->b.graph, t->name, data);
    return TAZZA_OK;
}

tz_tfl_tensor *tz_tfl_tensor_at(tz_tfl_scope *s, int64_t index) {
    tz_builder *b = &s->frame->b;
    const bool exists = index >= 0 && index < s->sources.count;
    if (exists && s->tensors[index]) return s->tensors[index];
    tz_tfl_tensor *t = TZ_NEW(s->frame->reader->scratch, tz_tfl_tensor, 1);
    *t = (tz_tfl_tensor){.name = "", .declared = &tz_fact_any};
    if (!exists && !b->status)
        b->status = tz_fail(b->err, TAZZA_BAD_MODEL,
                            "subgraph %" PRId64 " uses tensor %" PRId64 ", but has %" PRId64,
                            s->index, index, s->sources.count);
    if (b->status) return t;
    const tazza_status status = read_tensor(s, index, t);
    b->status = tz_blame(b->err, status, "tensor \"%s\"", t->name);
    return s->tensors[index] = t;
}
