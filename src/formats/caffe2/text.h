/* NetDefs in protobuf's text format. */
#ifndef TZ_FORMATS_CAFFE2_TEXT_H
#define TZ_FORMATS_CAFFE2_TEXT_H

#include "base/arena.h"

/* Whether it starts as a NetDef in text does. */
bool tz_c2_is_text(tazza_string file);
/* The binary form of a NetDef in either form: `file` itself if it is that already. */
tazza_status tz_c2_to_binary(tz_arena *arena, tazza_string file, tazza_string *out,
                             tazza_error *err);
/* The same for an OperatorDef. */
tazza_status tz_c2_op_to_binary(tz_arena *arena, tazza_string file, tazza_string *out,
                                tazza_error *err);
tazza_status tz_c2_to_text(tz_arena *arena, tazza_string binary, tazza_string *out,
                           tazza_error *err);

/* ---- The messages of caffe2.proto, which both directions follow ---- */

enum { TZ_C2_MAX_DEPTH = 256 }; /* of messages; a net in an argument takes three */

typedef enum tz_c2_field_type {
    TZ_C2_INT,
    TZ_C2_BOOL,
    TZ_C2_DTYPE,
    TZ_C2_FLOAT,
    TZ_C2_DOUBLE,
    TZ_C2_BYTES,
    TZ_C2_MESSAGE,
} tz_c2_field_type;

/* A message is an array of these that ends with a NULL name. */
typedef struct tz_c2_field tz_c2_field;
struct tz_c2_field {
    const char *name;
    int number;
    tz_c2_field_type type;
    const tz_c2_field *message;
};

extern const tz_c2_field tz_c2_net_fields[];

#endif
