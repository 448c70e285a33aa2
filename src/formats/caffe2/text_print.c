/* From binary to text, laid out as protobuf's own printer does it. */
#include <float.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "formats/caffe2/text.h"
#include "formats/protobuf.h"

typedef struct printer {
    tz_decoder decoder;
    tz_text out;
} printer;

static void print_string(printer *p, tazza_string s) {
    tz_text_add(&p->out, "\"");
    for (size_t i = 0; i < s.size; i++) {
        unsigned char c = (unsigned char)s.data[i];
        if (c == '\n')
            tz_text_add(&p->out, "\\n");
        else if (c < ' ' || c > '~')
            tz_text_add(&p->out, "\\%03o", c);
        else
            tz_text_add(&p->out, c == '"' || c == '\'' || c == '\\' ? "\\%c" : "%c", c);
    }
    tz_text_add(&p->out, "\"");
}

/* With as few digits as give the same number back. */
static void print_real(printer *p, uint64_t bits, bool single) {
    union {
        uint32_t bits;
        float value;
    } narrow = {(uint32_t)bits};
    double value = narrow.value;
    if (!single) memcpy(&value, &bits, sizeof value);
    char text[40] = "nan";
    for (int digits = single ? FLT_DIG : DBL_DIG; digits <= DBL_DECIMAL_DIG && !isnan(value);
         digits++) {
        (void)snprintf(text, sizeof text, "%.*g", digits, value);
        if ((single ? strtof(text, NULL) : strtod(text, NULL)) == value) break;
    }
    tz_text_add(&p->out, "%s", text);
}

static void print_numbers(printer *p, const tz_c2_field *field, tz_field *f, int depth) {
    tz_wire wire = field->type == TZ_C2_FLOAT    ? TZ_WIRE_FIXED32
                   : field->type == TZ_C2_DOUBLE ? TZ_WIRE_FIXED64
                                                 : TZ_WIRE_VARINT;
    for (uint64_t bits = 0; tz_next_number(f, wire, &bits);) {
        tz_text_add(&p->out, "%*s%s: ", 2 * depth, "", field->name);
        if (wire != TZ_WIRE_VARINT)
            print_real(p, bits, wire == TZ_WIRE_FIXED32);
        else if (field->type == TZ_C2_BOOL)
            tz_text_add(&p->out, "%s", bits ? "true" : "false");
        else
            tz_text_add(&p->out, "%lld", (long long)bits);
        tz_text_add(&p->out, "\n");
    }
}

static void print_message(printer *p, const tz_c2_field *message, tazza_string bytes, int depth) {
    tz_decoder *d = &p->decoder;
    if (depth > TZ_C2_MAX_DEPTH)
        d->status = tz_fail(d->err, TAZZA_UNSUPPORTED, "messages are nested over %d levels deep",
                            TZ_C2_MAX_DEPTH);
    for (tz_field f = tz_fields(d, bytes); tz_next_field(&f);) {
        const tz_c2_field *field = message;
        while (field->name && (uint32_t)field->number != f.number) field++;
        if (!field->name) continue; /* the text format has no spelling for one without a name */
        if (field->type == TZ_C2_MESSAGE) {
            tz_text_add(&p->out, "%*s%s {\n", 2 * depth, "", field->name);
            print_message(p, field->message, tz_field_bytes(&f), depth + 1);
            tz_text_add(&p->out, "%*s}\n", 2 * depth, "");
        } else if (field->type == TZ_C2_BYTES) {
            tz_text_add(&p->out, "%*s%s: ", 2 * depth, "", field->name);
            print_string(p, tz_field_bytes(&f));
            tz_text_add(&p->out, "\n");
        } else {
            print_numbers(p, field, &f, depth);
        }
    }
}

tazza_status tz_c2_to_text(tz_arena *arena, tazza_string binary, tazza_string *out,
                           tazza_error *err) {
    printer p = {{.file = binary, .err = err}, {.arena = arena}};
    tz_text_add_bytes(&p.out, "", 0);
    print_message(&p, tz_c2_net_fields, binary, 0);
    *out = (tazza_string){p.out.data, p.out.size};
    return p.decoder.status;
}
