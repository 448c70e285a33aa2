/* CreateDB and TensorProtosDBInput. */
#include <inttypes.h>

#include "formats/protobuf.h"
#include "workspace/database.h"
#include "workspace/operator.h"
#include "workspace/registry.h"
#include "workspace/serialize.h"

static tazza_status create_db(tazza_operator *op, void *state, tazza_error *err) {
    (void)state;
    const char *path = "", *type = "leveldb";
    int64_t shards = 1, shard = 0;
    TZ_TRY(tz_argument_text(op, "db", &path, err));
    TZ_TRY(tz_argument_text(op, "db_type", &type, err));
    TZ_TRY(tazza_argument_int(op, "num_shards", &shards, err));
    TZ_TRY(tazza_argument_int(op, "shard_id", &shard, err));
    if (!*path) return tz_fail(err, TAZZA_BAD_MODEL, "it needs the argument \"db\"");
    return tz_blob_make_reader(op->info.outputs[0], type, path, shards, shard, err);
}

/* The record is a TensorProtos, with one whole tensor for each output. */
static tazza_status open_record(tazza_string record, tz_stored *fields, size_t count,
                                tazza_error *err) {
    enum { PROTOS = 1 };
    tz_decoder decoder = {.file = record, .err = err};
    size_t found = 0;
    for (tz_field f = tz_fields(&decoder, record); tz_next_field(&f);) {
        if (f.number != PROTOS || found++ >= count) continue;
        tz_stored *field = &fields[found - 1];
        const tazza_string message = tz_field_bytes(&f);
        TZ_TRY(decoder.status);
        TZ_TRY(tz_stored_open(message, field, err));
        if (field->end - field->begin != field->shape.count)
            return tz_fail(err, TAZZA_BAD_MODEL, "it holds only a part of a tensor");
    }
    TZ_TRY(decoder.status);
    if (found == count) return TAZZA_OK;
    return tz_fail(err, TAZZA_BAD_DATA, "it holds %zu tensors; expected %zu", found, count);
}

static tazza_status read_row(tz_reader *reader, tz_stored *row, const tz_stored *first,
                             size_t count, tazza_error *err) {
    tz_record record;
    TZ_TRY(tz_reader_next(reader, &record, err));
    tazza_status status = open_record(record.value, row, count, err);
    for (size_t i = 0; i < count && !status; i++)
        if (row[i].shape.dtype != first[i].shape.dtype ||
            !tz_same_shape(&row[i].shape, &first[i].shape))
            status =
                tz_fail(err, TAZZA_BAD_SHAPE, "tensor %zu is %s, but the batch began with %s", i,
                        tz_show_data(&row[i].shape).text, tz_show_data(&first[i].shape).text);
    return tz_blame(err, status, "%s: record \"%.*s\"", reader->path,
                    (int)tz_min((int64_t)record.key.size, 100), record.key.data);
}

static tazza_status batch_shape(const tz_data *row, int64_t batch, tz_data *out, tazza_error *err) {
    *out = *row;
    if (!batch) return TAZZA_OK;
    if (row->rank == TZ_MAX_RANK)
        return tz_fail(err, TAZZA_UNSUPPORTED, "a batch would have a rank above %d", TZ_MAX_RANK);
    out->dims[0] = batch;
    for (int axis = 0; axis < row->rank; axis++) out->dims[axis + 1] = row->dims[axis];
    if (tz_count_elements(++out->rank, out->dims, &out->count)) return TAZZA_OK;
    return tz_fail(err, TAZZA_BAD_SHAPE, "%s is too large", tz_show_data(out).text);
}

static tazza_status create_input(tazza_operator *op, void **state, tazza_error *err) {
    (void)err;
    *state = tz_arena_child(op->arena);
    op->writes_inputs = true;
    return TAZZA_OK;
}

static tazza_status read_batch(tazza_operator *op, void *scratch, tazza_error *err) {
    const size_t count = op->info.output_count;
    int64_t batch = 0;
    void *reader;
    TZ_TRY(tz_input_object(op, 0, &tz_reader_type, &reader, err));
    TZ_TRY(tazza_argument_int(op, "batch_size", &batch, err));
    if (batch < 0 || batch > INT32_MAX)
        return tz_fail(err, TAZZA_BAD_MODEL, "batch_size is %" PRId64, batch);
    tz_arena_reset(scratch);
    const size_t rows = batch ? (size_t)batch : 1;
    tz_stored *stored = tz_arena_take(scratch, rows * count, sizeof *stored);
    for (size_t r = 0; r < rows; r++) {
        if (tz_is_cancelled(op->stop)) return tz_fail_cancelled(err);
        TZ_TRY(read_row(reader, stored + r * count, stored, count, err));
    }
    for (size_t i = 0; i < count; i++) {
        tz_data shape;
        TZ_TRY(batch_shape(&stored[i].shape, batch, &shape, err));
        const tz_data whole = tz_blob_to_fill(scratch, op->info.outputs[i], &shape);
        for (size_t r = 0; r < rows; r++)
            tz_stored_read(&stored[r * count + i], &whole, (int64_t)r * stored[i].shape.count);
        tz_blob_filled(op->info.outputs[i], &whole);
    }
    return TAZZA_OK;
}

const tazza_operator_type tz_create_db_kernel = {.name = "CreateDB", .run = create_db};
const tazza_operator_type tz_db_input_kernel = {
    .name = "TensorProtosDBInput", .create = create_input, .run = read_batch};
