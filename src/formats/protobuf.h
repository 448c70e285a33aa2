/* Reading protobuf messages in place, field by field:
 *
 *     for (tz_field f = tz_fields(decoder, message); tz_next_field(&f);)
 *         if (f.number == NAME) name = tz_field_text(&f, arena);
 *     TZ_TRY(decoder->status);
 */
#ifndef TZ_FORMATS_PROTOBUF_H
#define TZ_FORMATS_PROTOBUF_H

#include "base/arena.h"

typedef enum tz_wire {
    TZ_WIRE_VARINT = 0,
    TZ_WIRE_FIXED64 = 1,
    TZ_WIRE_BYTES = 2,
    TZ_WIRE_FIXED32 = 5,
} tz_wire;

/* It keeps its first error, after which every message is empty, so a loop needs one check. */
typedef struct tz_decoder {
    tazza_string file; /* all the bytes, for the offsets in messages */
    tazza_error *err;
    tazza_status status;
    bool cut_off; /* the error is that the file ends inside a field */
} tz_decoder;

typedef struct tz_field {
    tz_decoder *decoder;
    tazza_string rest; /* of the message */
    const char *start;
    uint32_t number;
    tz_wire wire;
    uint64_t bits;      /* of a number */
    tazza_string bytes; /* the payload as it is in the file, whatever the wire type */
} tz_field;

static inline tz_field tz_fields(tz_decoder *decoder, tazza_string message) {
    return (tz_field){.decoder = decoder, .rest = message};
}
/* False at the end of the message, or on an error. */
bool tz_next_field(tz_field *field);

/* A field of another wire type is an error, and reads as zero or empty. */
int64_t tz_field_int(const tz_field *field);
float tz_field_float(const tz_field *field);
tazza_string tz_field_bytes(const tz_field *field);
/* Always UTF-8: a NUL, or a byte that is not part of a character, is spelt out as in "\xff". */
char *tz_field_text(const tz_field *field, tz_arena *arena);

/* How many numbers one entry of a repeated field holds, whether it is packed or not. */
int64_t tz_field_count(const tz_field *field, tz_wire wire);
/* Takes the next of them; false when there is none left. */
bool tz_next_number(tz_field *field, tz_wire wire, uint64_t *bits);

#endif
