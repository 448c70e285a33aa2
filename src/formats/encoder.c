#include "formats/encoder.h"

#include <pb_encode.h>
#include <string.h>

#include "formats/protobuf.h"

enum { MAX_VARINT = 10, BORROW_FROM = 1024 };

static size_t encode_varint(uint64_t value, pb_byte_t bytes[MAX_VARINT]) {
    pb_ostream_t stream = pb_ostream_from_buffer(bytes, MAX_VARINT);
    pb_encode_varint(&stream, value);
    return stream.bytes_written;
}

void tz_put_varint(tz_encoder *e, uint64_t value) {
    pb_byte_t bytes[MAX_VARINT];
    tz_text_add_bytes(&e->bytes, bytes, encode_varint(value, bytes));
}

static void put_tag(tz_encoder *e, int field, tz_wire wire) {
    tz_put_varint(e, (uint64_t)field << 3 | wire);
}

void tz_put_int(tz_encoder *e, int field, int64_t value) {
    put_tag(e, field, TZ_WIRE_VARINT);
    tz_put_varint(e, (uint64_t)value);
}

void tz_put_float(tz_encoder *e, int field, float value) {
    put_tag(e, field, TZ_WIRE_FIXED32);
    tz_text_add_bytes(&e->bytes, &value, sizeof value);
}

void tz_put_double(tz_encoder *e, int field, double value) {
    put_tag(e, field, TZ_WIRE_FIXED64);
    tz_text_add_bytes(&e->bytes, &value, sizeof value);
}

void tz_put_bytes(tz_encoder *e, int field, const void *bytes, size_t size) {
    put_tag(e, field, TZ_WIRE_BYTES);
    tz_put_varint(e, size);
    if (size >= BORROW_FROM) {
        TZ_PUSH(e->bytes.arena, e->splices, (tz_splice){e->bytes.size, {bytes, size}});
        e->spliced += size;
    } else if (size) {
        tz_text_add_bytes(&e->bytes, bytes, size);
    }
}

void tz_put_text(tz_encoder *e, int field, const char *text) {
    tz_put_bytes(e, field, text, text ? strlen(text) : 0);
}

tz_mark tz_put_begin(tz_encoder *e, int field) {
    put_tag(e, field, TZ_WIRE_BYTES);
    return (tz_mark){e->bytes.size, tz_encoded_size(e), e->splices.count};
}

/* The length goes before the message, which moves to make room for it. */
void tz_put_end(tz_encoder *e, tz_mark mark) {
    pb_byte_t length[MAX_VARINT];
    size_t size = encode_varint(tz_encoded_size(e) - mark.size, length);
    size_t moved = e->bytes.size - mark.offset;
    tz_text_add_bytes(&e->bytes, length, size);
    char *start = e->bytes.data + mark.offset;
    memmove(start + size, start, moved);
    memcpy(start, length, size);
    for (size_t i = mark.splices; i < e->splices.count; i++) e->splices.items[i].offset += size;
}

static void emit(const tz_encoder *e, void (*take)(void *, const char *, size_t), void *context) {
    size_t written = 0;
    for (size_t i = 0; i < e->splices.count; i++) {
        const tz_splice *splice = &e->splices.items[i];
        take(context, e->bytes.data + written, splice->offset - written);
        take(context, splice->bytes.data, splice->bytes.size);
        written = splice->offset;
    }
    if (e->bytes.size) take(context, e->bytes.data + written, e->bytes.size - written);
}

static void to_file(void *file, const char *bytes, size_t size) {
    tz_file_write(file, bytes, size);
}

static void to_memory(void *next, const char *bytes, size_t size) {
    *(void **)next = mempcpy(*(void **)next, bytes, size);
}

void tz_encoder_write(const tz_encoder *e, tz_file *file) { emit(e, to_file, file); }
void tz_encoder_copy(const tz_encoder *e, void *to) { emit(e, to_memory, (void *)&to); }
