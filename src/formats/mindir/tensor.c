/* A TensorProto, whose elements are in the model or in a folder of variables beside it. */
#include <inttypes.h>
#include <string.h>

#include "formats/mindir/fields.h"
#include "formats/mindir/program.h"
#include "formats/weight_files.h"

enum { SECOND_FLOAT64 = 17, UNKNOWN_RANK = -2, HEADER_BYTES = 64, PACKED_TYPES = 18 };

const tz_fact *tz_mir_decode_shape(tz_mir_program *p, tazza_string tensor) {
    tz_dim dims[TZ_MAX_RANK];
    int64_t type = 0, rank = 0;
    bool ranked = true;
    for (tz_field f = tz_fields(&p->decoder, tensor); tz_next_field(&f);) {
        if (f.number == TENSOR_TYPE) type = tz_field_int(&f);
        for (uint64_t bits; f.number == TENSOR_DIMS && tz_next_number(&f, TZ_WIRE_VARINT, &bits);) {
            const int64_t size = (int64_t)bits;
            ranked &= size != UNKNOWN_RANK;
            if (rank < TZ_MAX_RANK) dims[rank] = size < 0 ? tz_dim_unknown() : tz_dim_of(size);
            rank++;
        }
    }
    if (rank > TZ_MAX_RANK)
        tz_mir_damaged(p, TAZZA_UNSUPPORTED, "a tensor has %" PRId64 " axes, and the limit is %d",
                       rank, TZ_MAX_RANK);
    /* Up to bfloat16, types have ONNX's numbers. */
    const tazza_dtype dtype = type == SECOND_FLOAT64            ? TAZZA_FLOAT64
                              : type > 0 && type < PACKED_TYPES ? (tazza_dtype)type
                                                                : TAZZA_UNDEFINED;
    return tz_fact_tensor(p->arena, dtype, ranked && rank <= TZ_MAX_RANK ? (int)rank : TZ_UNKNOWN,
                          dims);
}

static tazza_status find_external(tz_mir_program *p, tazza_string message, tazza_string *bytes,
                                  tz_storage **storage) {
    tazza_error *err = p->decoder.err;
    const char *location = "";
    uint64_t offset = 0, length = 0;
    for (tz_field f = tz_fields(&p->decoder, message); tz_next_field(&f);) {
        if (f.number == EXTERNAL_LOCATION) location = tz_field_text(&f, p->scratch);
        if (f.number == EXTERNAL_OFFSET) offset = (uint64_t)tz_field_int(&f);
        if (f.number == EXTERNAL_LENGTH) length = (uint64_t)tz_field_int(&f);
    }
    TZ_TRY(p->decoder.status);
    char *path = tz_strdup(p->scratch, location);
    for (char *at = path; (at = strchr(at, '\\'));) *at = '/'; /* as written on Windows */
    TZ_TRY(tz_open_weight_file(p->arena, p->source, &p->weight_files, path, storage, err));
    const tazza_string file = {(*storage)->data, (*storage)->size};
    if (offset > file.size || length > file.size - offset)
        return tz_fail(err, TAZZA_BAD_MODEL,
                       "the weights file \"%s\" is cut off: it has %zu bytes, and %" PRIu64
                       " are needed from byte %" PRIu64,
                       path, file.size, length, offset);
    if (offset < HEADER_BYTES || file.data[0] != 1)
        return tz_fail(err, TAZZA_UNSUPPORTED,
                       "the weights file \"%s\" is encrypted, big-endian or damaged: it does not "
                       "start with the header of a little-endian one",
                       path);
    *bytes = (tazza_string){file.data + offset, length};
    return TAZZA_OK;
}

const tz_data *tz_mir_decode_tensor(tz_mir_program *p, tazza_string tensor) {
    tazza_string bytes = {0};
    tz_storage *storage = p->source->storage;
    for (tz_field f = tz_fields(&p->decoder, tensor); tz_next_field(&f);) {
        if (f.number == TENSOR_BYTES) bytes = tz_field_bytes(&f);
        if (f.number == TENSOR_EXTERNAL)
            p->decoder.status = find_external(p, tz_field_bytes(&f), &bytes, &storage);
        if (f.number == TENSOR_COMPRESSION && tz_field_int(&f))
            tz_mir_damaged(p, TAZZA_UNSUPPORTED,
                           "its weights are compressed, as for MindSpore Lite; export it without");
    }
    const tz_fact *fact = tz_mir_decode_shape(p, tensor);
    if (!bytes.data || p->decoder.status) return NULL;
    int64_t dims[TZ_MAX_RANK];
    const int64_t count = tz_fact_count(fact), size = (int64_t)tazza_dtype_size(fact->dtype);
    if (!size || fact->dtype == TAZZA_STRING)
        tz_mir_damaged(p, TAZZA_UNSUPPORTED, "a stored tensor's element type is not supported");
    else if (count == TZ_UNKNOWN || count * size != (int64_t)bytes.size)
        tz_mir_damaged(p, TAZZA_BAD_MODEL, "a stored tensor is %s, but has %zu bytes",
                       tz_show(fact).text, bytes.size);
    if (p->decoder.status) return NULL;
    tz_fact_is_static(fact, dims);
    tz_data data = tz_tensor_view(fact->dtype, fact->rank, dims, (void *)bytes.data);
    data.storage = storage;
    if (data.dtype != TAZZA_BOOL) return tz_arena_copy(p->arena, &data, 1, sizeof data);
    const tz_data *truths = tz_tensor_create(p->arena, TAZZA_BOOL, data.rank, dims);
    for (int64_t i = 0; i < count; i++) tz_set_i64(truths, i, bytes.data[i]);
    return truths;
}
