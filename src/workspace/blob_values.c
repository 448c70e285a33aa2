/* Putting the caller's values in blobs, and taking them out. */
#include "runtime/call/value.h"
#include "workspace/serialize.h"
#include "workspace/workspace.h"

typedef struct change {
    tazza_blob *blob;
    const tazza_value *tensor;
    tazza_string bytes;
    tazza_value **out;
    tazza_error *err;
    tz_arena scratch;
} change;

static tazza_status apply(tazza_status (*body)(void *), change *c, tazza_error *err) {
    if (!c->blob || (c->bytes.size && !c->bytes.data))
        return tz_fail(err, TAZZA_BAD_ARGUMENT, "the %s NULL", c->blob ? "bytes are" : "blob is");
    if (!c->bytes.data) c->bytes.data = "";
    c->scratch = tz_arena_make(c->blob->allocator);
    c->err = err;
    tazza_status status = tz_guard(body, c, err);
    tz_arena_release(&c->scratch);
    return status;
}

static tazza_status set_tensor(void *argument) {
    change *c = argument;
    if (!c->tensor) {
        tz_blob_clear(c->blob);
        return TAZZA_OK;
    }
    if (c->tensor->kind != TAZZA_TENSOR)
        return tz_fail(c->err, TAZZA_BAD_TYPE, "a blob holds a tensor, and not %s",
                       tz_show_data(c->tensor).text);
    if (c->tensor->device)
        return tz_fail(c->err, TAZZA_BAD_ARGUMENT, "a blob's tensor must be in host memory");
    const tz_data dense = tz_value_dense(&c->scratch, c->tensor);
    tz_blob_assign(c->blob, &dense);
    return TAZZA_OK;
}

tazza_status tazza_blob_set(tazza_blob *blob, const tazza_value *tensor, tazza_error *err) {
    return apply(set_tensor, &(change){blob, .tensor = tensor}, err);
}

static tazza_status resize(void *argument) {
    const change *c = argument;
    tz_blob_reshape(c->blob, c->tensor);
    return TAZZA_OK;
}

tazza_status tazza_blob_resize(tazza_blob *blob, tazza_dtype dtype, int rank, const int64_t *dims,
                               void **data, tazza_error *err) {
    if (!data) return tz_fail(err, TAZZA_BAD_ARGUMENT, "data is NULL");
    *data = NULL;
    if (dtype == TAZZA_STRING)
        return tz_fail(err, TAZZA_BAD_TYPE, "strings go into a blob with tazza_blob_set");
    tz_data shape;
    TZ_TRY(tz_header_make(dtype, rank, dims, &shape, err));
    TZ_TRY(apply(resize, &(change){blob, .tensor = &shape}, err));
    *data = blob->tensor.data;
    return TAZZA_OK;
}

tazza_status tazza_blob_set_quantization(tazza_blob *blob, float scale, int32_t zero_point,
                                         tazza_error *err) {
    if (!blob) return tz_fail(err, TAZZA_BAD_ARGUMENT, "the blob is NULL");
    if (!tz_blob_is_tensor(blob) || !tz_holds_codes(blob->tensor.dtype))
        return tz_fail(err, TAZZA_BAD_TYPE, "\"%s\" is no uint8, int8 or int32 tensor", blob->name);
    tz_blob_quantize(blob, (tz_c2_int8){true, scale, zero_point});
    tz_blob_touch(blob);
    return TAZZA_OK;
}

static tazza_status set_bytes(void *argument) {
    const change *c = argument;
    tz_blob_assign_bytes(c->blob, c->bytes);
    return TAZZA_OK;
}

tazza_status tazza_blob_set_bytes(tazza_blob *blob, const void *bytes, size_t size,
                                  tazza_error *err) {
    return apply(set_bytes, &(change){blob, .bytes = {bytes, size}}, err);
}

static tazza_status serialize(void *argument) {
    change *c = argument;
    tz_encoder e = {.bytes.arena = &c->scratch};
    TZ_TRY(tz_blob_encode(&e, c->blob, c->blob->name, 0, c->blob->tensor.count, c->err));
    const int64_t size = (int64_t)tz_encoded_size(&e);
    const tz_data shape = tz_tensor_view(TAZZA_UINT8, 1, &size, NULL);
    *c->out = tz_value_new(c->blob->allocator);
    tz_encoder_copy(&e, tz_value_reshape(*c->out, &shape));
    return TAZZA_OK;
}

tazza_status tazza_blob_serialize(const tazza_blob *blob, tazza_value **out, tazza_error *err) {
    if (!out) return tz_fail(err, TAZZA_BAD_ARGUMENT, "out is NULL");
    *out = NULL;
    tazza_status status = apply(serialize, &(change){(tazza_blob *)blob, .out = out}, err);
    if (status) tazza_value_free(*out);
    if (status) *out = NULL;
    return status;
}

static tazza_status deserialize(void *argument) {
    change *c = argument;
    return tz_blob_decode(&c->scratch, c->blob, &c->bytes, 1, c->err);
}

tazza_status tazza_blob_deserialize(tazza_blob *blob, const void *bytes, size_t size,
                                    tazza_error *err) {
    return apply(deserialize, &(change){blob, .bytes = {bytes, size}}, err);
}
