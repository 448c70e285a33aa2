/* An AttributeProto, as a value or as an abstract value. Newer files nest tuples as messages. Those
 * of MindSpore 1.6 and before keep their numbers in one list, and spell out the nesting in a
 * "layout" such as "scalar:Tuple[Tuple[value1,value2,],value3,],". */
#include <string.h>
#include <strings.h>

#include "formats/mindir/fields.h"
#include "formats/mindir/program.h"

typedef TZ_LIST(tz_mir_term *) terms;

typedef struct contents {
    int64_t type;
    const char *layout;
    TZ_LIST(tazza_string) tensors, values;
    tazza_string sequence;
} contents;

static contents open_attribute(tz_mir_program *p, tazza_string message, int depth) {
    contents a = {.layout = ""};
    if (depth > TZ_MAX_NESTING)
        tz_mir_damaged(p, TAZZA_UNSUPPORTED, "values nest over %d deep", TZ_MAX_NESTING);
    for (tz_field f = tz_fields(&p->decoder, message); tz_next_field(&f);) {
        if (f.number == ATTR_TYPE) a.type = tz_field_int(&f);
        if (f.number == ATTR_LAYOUT) a.layout = tz_field_text(&f, p->scratch);
        if (f.number == ATTR_SEQUENCE) a.sequence = tz_field_bytes(&f);
        if (f.number == ATTR_VALUES) TZ_PUSH(p->scratch, a.values, tz_field_bytes(&f));
        if (f.number == ATTR_TENSOR || f.number == ATTR_TENSORS)
            TZ_PUSH(p->scratch, a.tensors, tz_field_bytes(&f));
    }
    return a;
}

static bool starts_with(const char *text, const char *start) {
    return !strncmp(text, start, strlen(start));
}

/* ---- Values ---- */

static tz_mir_term *number(tz_mir_program *p, int64_t type, tz_wire wire, uint64_t bits) {
    const bool is_typed = type > 0 && type < TZ_DTYPE_COUNT &&
                          (tz_is_integer((tazza_dtype)type) || type == TAZZA_BOOL);
    const tazza_dtype dtype = wire == TZ_WIRE_FIXED32   ? TAZZA_FLOAT32
                              : wire == TZ_WIRE_FIXED64 ? TAZZA_FLOAT64
                              : is_typed                ? (tazza_dtype)type
                                                        : TAZZA_INT64;
    const tz_data *data = tz_tensor_create(p->arena, dtype, 0, NULL);
    if (wire == TZ_WIRE_VARINT)
        tz_set_i64(data, 0, (int64_t)bits);
    else
        memcpy(data->data, &bits, tz_bytes(data));
    return tz_mir_constant(p->arena, TZ_MIR_SCALAR, data);
}

/* One without elements stands for its type. */
static tz_mir_term *tensor_or_type(tz_mir_program *p, tazza_string message) {
    const tz_data *data = tz_mir_decode_tensor(p, message);
    if (data) return tz_mir_constant(p->arena, TZ_MIR_TENSOR, data);
    tz_mir_term *type = tz_mir_term_make(p->scratch, TZ_MIR_TYPE, NULL, 0);
    type->dtype = tz_mir_decode_shape(p, message)->dtype;
    return type;
}

/* Every number, string and tensor in the message itself, in order. */
static terms read_leaves(tz_mir_program *p, tazza_string message, int64_t type) {
    terms leaves = {0};
    for (tz_field f = tz_fields(&p->decoder, message); tz_next_field(&f);) {
        tz_wire wire = TZ_WIRE_BYTES;
        if (f.number == ATTR_INT || f.number == ATTR_INTS) wire = TZ_WIRE_VARINT;
        if (f.number == ATTR_FLOAT || f.number == ATTR_FLOATS) wire = TZ_WIRE_FIXED32;
        if (f.number == ATTR_DOUBLE || f.number == ATTR_DOUBLES) wire = TZ_WIRE_FIXED64;
        for (uint64_t bits; wire != TZ_WIRE_BYTES && tz_next_number(&f, wire, &bits);)
            TZ_PUSH(p->scratch, leaves, number(p, type, wire, bits));
        if (f.number == ATTR_TENSOR || f.number == ATTR_TENSORS)
            TZ_PUSH(p->scratch, leaves, tensor_or_type(p, tz_field_bytes(&f)));
        if (f.number != ATTR_STRING && f.number != ATTR_STRINGS) continue;
        TZ_PUSH(p->scratch, leaves, tz_mir_term_make(p->scratch, TZ_MIR_STRING, NULL, 0));
        leaves.items[leaves.count - 1]->text = tz_field_text(&f, p->scratch);
    }
    return leaves;
}

/* Reads one value of a layout, with its comma, and takes its leaves off the front of the list. */
static tz_mir_term *follow_layout(tz_mir_program *p, const char **at, terms *leaves, int depth) {
    const tz_mir_kind kind = starts_with(*at, "List[") ? TZ_MIR_LIST : TZ_MIR_TUPLE;
    *at += strcspn(*at, "[],");
    tz_mir_term *value = NULL;
    if (**at == '[' && depth < TZ_MAX_NESTING) {
        terms items = {0};
        for (++*at; **at && **at != ']' && !p->decoder.status;)
            TZ_PUSH(p->scratch, items, follow_layout(p, at, leaves, depth + 1));
        *at += **at == ']';
        value = tz_mir_term_make(p->scratch, kind, items.items, (int)items.count);
    } else if (**at != '[' && leaves->count) {
        value = *leaves->items++;
        leaves->count--;
    }
    *at += **at == ',';
    if (value) return value;
    tz_mir_damaged(p, TAZZA_BAD_MODEL, "the file is damaged: a value does not fit its layout");
    return tz_mir_term_make(p->scratch, TZ_MIR_NONE, NULL, 0);
}

static tz_mir_term *decode_value(tz_mir_program *p, tazza_string message, int depth) {
    const contents a = open_attribute(p, message, depth);
    if (a.type == TYPE_STATE_MONAD || a.type == TYPE_IO_MONAD || starts_with(a.layout, "Monad:"))
        return tz_mir_term_make(p->scratch, TZ_MIR_MONAD, NULL, 0);
    if (a.type == TYPE_DICT) tz_mir_damaged(p, TAZZA_UNSUPPORTED, "dicts are not supported");
    terms leaves = read_leaves(p, message, a.type);
    if (strchr(a.layout, '[')) {
        const char *colon = strchr(a.layout, ':'), *at = colon ? colon + 1 : a.layout;
        return follow_layout(p, &at, &leaves, 0);
    }
    if (a.type != TYPE_TUPLE && a.type != TYPE_LIST)
        return leaves.count && a.type != TYPE_NONE
                   ? leaves.items[0]
                   : tz_mir_term_make(p->scratch, TZ_MIR_NONE, NULL, 0);
    tz_mir_term *t = tz_mir_term_make(p->scratch, a.type == TYPE_LIST ? TZ_MIR_LIST : TZ_MIR_TUPLE,
                                      NULL, (int)a.values.count);
    for (int i = 0; i < t->count; i++) t->items[i] = decode_value(p, a.values.items[i], depth + 1);
    return t;
}

tz_mir_term *tz_mir_decode_value(tz_mir_program *p, tazza_string attribute) {
    return decode_value(p, attribute, 0);
}

/* ---- Abstract values ---- */

static const tz_fact *decode_abstract(tz_mir_program *p, tazza_string message, int depth);

/* The one item that covers all, if the sequence's length is not fixed; else NULL. */
static const tz_fact *dynamic_item(tz_mir_program *p, const contents *a, int depth) {
    tazza_string item = a->values.count ? a->values.items[0] : (tazza_string){0};
    bool is_dynamic = false;
    for (tz_field f = tz_fields(&p->decoder, a->sequence); tz_next_field(&f);) {
        if (f.number == SEQUENCE_IS_DYNAMIC) is_dynamic = tz_field_int(&f);
        if (f.number == SEQUENCE_ITEM) item = tz_field_bytes(&f);
    }
    return is_dynamic ? decode_abstract(p, item, depth + 1) : NULL;
}

static const tz_fact *decode_abstract(tz_mir_program *p, tazza_string message, int depth) {
    const contents a = open_attribute(p, message, depth);
    if (a.type == TYPE_NONE) return &tz_fact_none;
    if (a.type == TAZZA_BOOL) return tz_fact_scalar(p->arena, TAZZA_BOOL);
    if (a.type == TYPE_TUPLE || a.type == TYPE_LIST) {
        const tz_fact_kind kind = a.type == TYPE_LIST ? TZ_FACT_LIST : TZ_FACT_TUPLE;
        const tz_fact *each = dynamic_item(p, &a, depth);
        if (each) return tz_fact_container(p->scratch, kind, TZ_UNKNOWN, &each);
        const tz_fact **items = TZ_NEW(p->scratch, const tz_fact *, a.values.count);
        for (size_t i = 0; i < a.values.count; i++)
            items[i] = decode_abstract(p, a.values.items[i], depth + 1);
        return tz_fact_container(p->scratch, kind, (int64_t)a.values.count, items);
    }
    const tz_fact **shapes = TZ_NEW(p->scratch, const tz_fact *, a.tensors.count);
    for (size_t i = 0; i < a.tensors.count; i++)
        shapes[i] = tz_mir_decode_shape(p, a.tensors.items[i]);
    const char *bracket = strchr(a.layout, '[');
    if (bracket && !strchr(bracket + 1, '['))
        return tz_fact_container(p->scratch, TZ_FACT_TUPLE, (int64_t)a.tensors.count, shapes);
    if (bracket || a.tensors.count != 1) return &tz_fact_any;
    return a.type == TYPE_SCALAR ? tz_fact_scalar(p->arena, shapes[0]->dtype) : shapes[0];
}

const tz_fact *tz_mir_decode_abstract(tz_mir_program *p, tazza_string attribute) {
    return decode_abstract(p, attribute, 0);
}

/* Old files only name the type of a number, as in "Int64". */
static const tz_fact *denoted(tz_mir_program *p, const char *name) {
    for (int dtype = 1; dtype < TZ_DTYPE_COUNT; dtype++)
        if (!strcasecmp(name, tz_dtype((tazza_dtype)dtype)->name))
            return tz_fact_scalar(p->arena, (tazza_dtype)dtype);
    return &tz_fact_any;
}

const tz_fact *tz_mir_decode_port(tz_mir_program *p, tazza_string port) {
    const tz_fact *fact = &tz_fact_any;
    for (tz_field f = tz_fields(&p->decoder, port); tz_next_field(&f);) {
        if (f.number == PORT_TENSOR) fact = tz_mir_decode_shape(p, tz_field_bytes(&f));
        if (f.number == PORT_ABSTRACT) fact = decode_abstract(p, tz_field_bytes(&f), 0);
        if (f.number == PORT_DENOTATION && fact == &tz_fact_any)
            fact = denoted(p, tz_field_text(&f, p->scratch));
    }
    return fact;
}
