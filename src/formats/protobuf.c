#include "formats/protobuf.h"

#include <pb_decode.h>
#include <string.h>

#include "formats/utf8.h"

static bool damaged(const tz_field *field, const char *what) {
    tz_decoder *d = field->decoder;
    if (!d->status)
        d->status =
            tz_fail(d->err, TAZZA_BAD_MODEL, "the file is damaged: the field at byte %td %s",
                    field->start - d->file.data, what);
    return false;
}

/* For a field that needs `missing` more bytes than its message has. */
static bool overrun(const tz_field *field, uint64_t missing) {
    tz_decoder *d = field->decoder;
    if (field->rest.data + field->rest.size != d->file.data + d->file.size ||
        missing > (uint64_t)TZ_MAX_BYTES)
        return damaged(field, "runs past the end of its message");
    d->cut_off = true;
    d->status = tz_fail(d->err, TAZZA_BAD_MODEL,
                        "the file is cut off: it has %zu bytes, and needs at least %zu",
                        d->file.size, d->file.size + (size_t)missing);
    return false;
}

static pb_istream_t stream_of(tazza_string bytes) {
    return pb_istream_from_buffer((const pb_byte_t *)bytes.data, bytes.size);
}

static const char *position(tazza_string bytes, const pb_istream_t *stream) {
    return bytes.data + (bytes.size - stream->bytes_left);
}

static size_t fixed_size(tz_wire wire) { return wire == TZ_WIRE_FIXED32 ? 4 : 8; }

static bool decode_number(pb_istream_t *stream, tz_wire wire, uint64_t *bits) {
    if (wire == TZ_WIRE_FIXED64) return pb_decode_fixed64(stream, bits);
    if (wire != TZ_WIRE_FIXED32) return pb_decode_varint(stream, bits);
    uint32_t narrow = 0;
    bool ok = pb_decode_fixed32(stream, &narrow);
    *bits = narrow;
    return ok;
}

bool tz_next_field(tz_field *field) {
    if (field->decoder->status || !field->rest.size) return false;
    pb_istream_t stream = stream_of(field->rest);
    pb_wire_type_t type = PB_WT_VARINT;
    bool ended = false;
    field->start = field->rest.data;
    if (!pb_decode_tag(&stream, &type, &field->number, &ended))
        return stream.bytes_left ? damaged(field, "has no valid tag") : overrun(field, 1);
    tz_wire wire = field->wire = (tz_wire)type;
    bool fixed = wire == TZ_WIRE_FIXED32 || wire == TZ_WIRE_FIXED64;
    if (!field->number || (!fixed && wire != TZ_WIRE_VARINT && wire != TZ_WIRE_BYTES))
        return damaged(field, "has no valid tag");

    const char *payload = position(field->rest, &stream);
    if (!decode_number(&stream, wire, &field->bits))
        return stream.bytes_left && !fixed ? damaged(field, "holds too long a number")
                                           : overrun(field, 1);
    const char *end = position(field->rest, &stream);
    if (wire == TZ_WIRE_BYTES) {
        /* nanopb's own substreams stop at 4 GB. */
        if (field->bits > stream.bytes_left) return overrun(field, field->bits - stream.bytes_left);
        payload = end;
        end += field->bits;
    }
    field->bytes = (tazza_string){payload, (size_t)(end - payload)};
    field->rest = (tazza_string){end, field->rest.size - (size_t)(end - field->start)};
    return true;
}

static bool has_wire(const tz_field *field, tz_wire wire) {
    return field->wire == wire || damaged(field, "is of the wrong type");
}

int64_t tz_field_int(const tz_field *field) {
    return has_wire(field, TZ_WIRE_VARINT) ? (int64_t)field->bits : 0;
}

float tz_field_float(const tz_field *field) {
    float value = 0;
    if (has_wire(field, TZ_WIRE_FIXED32)) memcpy(&value, field->bytes.data, sizeof value);
    return value;
}

tazza_string tz_field_bytes(const tz_field *field) {
    return (tazza_string){field->bytes.data,
                          has_wire(field, TZ_WIRE_BYTES) ? field->bytes.size : 0};
}

char *tz_field_text(const tz_field *field, tz_arena *arena) {
    tazza_string s = tz_field_bytes(field);
    const unsigned char *bytes = (const unsigned char *)s.data;
    tz_text text = {.arena = arena};
    size_t copied = 0;
    for (size_t i = 0; i < s.size;) {
        uint32_t code = 0;
        size_t length = bytes[i] ? tz_utf8_decode(s.data + i, s.size - i, &code) : 0;
        if (!length) {
            tz_text_add_bytes(&text, bytes + copied, i - copied);
            tz_text_add(&text, "\\x%02x", bytes[i]);
            copied = ++i;
        }
        i += length;
    }
    if (!copied) return tz_strndup(arena, s.data, s.size);
    tz_text_add_bytes(&text, bytes + copied, s.size - copied);
    return text.data;
}

int64_t tz_field_count(const tz_field *field, tz_wire wire) {
    if (field->wire == wire) return 1;
    tazza_string packed = tz_field_bytes(field);
    if (wire != TZ_WIRE_VARINT) {
        if (packed.size % fixed_size(wire)) damaged(field, "ends inside a number");
        return (int64_t)(packed.size / fixed_size(wire));
    }
    int64_t count = 0;
    for (size_t i = 0; i < packed.size; i++) count += !(packed.data[i] & 0x80);
    return count;
}

bool tz_next_number(tz_field *field, tz_wire wire, uint64_t *bits) {
    if (!field->bytes.size || (field->wire != wire && !has_wire(field, TZ_WIRE_BYTES)))
        return false;
    pb_istream_t stream = stream_of(field->bytes);
    if (!decode_number(&stream, wire, bits)) return damaged(field, "ends inside a number");
    field->bytes = (tazza_string){position(field->bytes, &stream), stream.bytes_left};
    return true;
}
