/* Writing protobuf messages, with no copy of large payloads. */
#ifndef TZ_FORMATS_ENCODER_H
#define TZ_FORMATS_ENCODER_H

#include "base/file.h"

/* Borrowed bytes that belong at an offset among the encoder's own. */
typedef struct tz_splice {
    size_t offset;
    tazza_string bytes;
} tz_splice;

/* `tz_encoder e = {.bytes.arena = arena};` */
typedef struct tz_encoder {
    tz_text bytes;
    TZ_LIST(tz_splice) splices;
    size_t spliced; /* bytes in all of them */
} tz_encoder;

typedef struct tz_mark {
    size_t offset, size, splices;
} tz_mark;

/* With no tag, as in a packed field. */
void tz_put_varint(tz_encoder *e, uint64_t value);
void tz_put_int(tz_encoder *e, int field, int64_t value);
void tz_put_float(tz_encoder *e, int field, float value);
void tz_put_double(tz_encoder *e, int field, double value);
/* Large bytes are borrowed until the encoder is written. */
void tz_put_bytes(tz_encoder *e, int field, const void *bytes, size_t size);
void tz_put_text(tz_encoder *e, int field, const char *text); /* NULL is the empty one */
/* What is put between these two is a nested message. */
tz_mark tz_put_begin(tz_encoder *e, int field);
void tz_put_end(tz_encoder *e, tz_mark mark);

static inline size_t tz_encoded_size(const tz_encoder *e) { return e->bytes.size + e->spliced; }
void tz_encoder_write(const tz_encoder *e, tz_file *file);
/* `to` has room for tz_encoded_size bytes. */
void tz_encoder_copy(const tz_encoder *e, void *to);

#endif
