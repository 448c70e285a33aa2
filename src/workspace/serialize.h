/* Blobs as Caffe2's BlobProto and TensorProto. */
#ifndef TZ_WORKSPACE_SERIALIZE_H
#define TZ_WORKSPACE_SERIALIZE_H

#include "formats/encoder.h"
#include "workspace/blob.h"

/* Of a plain tensor, only the elements [begin, end) are put. The encoder borrows from the blob. */
tazza_status tz_blob_encode(tz_encoder *e, const tazza_blob *blob, const char *name, int64_t begin,
                            int64_t end, tazza_error *err);
/* From the BlobProtos of all its chunks, in any order. They are checked before the blob changes. */
tazza_status tz_blob_decode(tz_arena *scratch, tazza_blob *blob, const tazza_string *chunks,
                            size_t count, tazza_error *err);

/* A TensorProto that was checked and not yet read. */
typedef struct tz_stored {
    tazza_string message;
    tz_data shape;
    int64_t begin, end; /* the elements that it has */
    uint32_t field;     /* that has them */
} tz_stored;

tazza_status tz_stored_open(tazza_string message, tz_stored *out, tazza_error *err);
/* Writes its elements, counting from `first` of the whole. Strings point into the message. */
void tz_stored_read(const tz_stored *stored, const tz_data *whole, int64_t first);

/* Room for a blob's next tensor, which tz_blob_filled then completes. */
tz_data tz_blob_to_fill(tz_arena *scratch, tazza_blob *blob, const tz_data *shape);
void tz_blob_filled(tazza_blob *blob, const tz_data *filled);

#endif
