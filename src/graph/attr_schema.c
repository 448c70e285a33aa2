/* The attributes that an operator declares, and attributes written as text. */
#include "graph/schema.h"

#include <inttypes.h>
#include <stdlib.h>

#include "graph/scan.h"

static const char *const type_names[] = {
    [TZ_ATTR_INT] = "int",       [TZ_ATTR_FLOAT] = "float",   [TZ_ATTR_STRING] = "string",
    [TZ_ATTR_TENSOR] = "tensor", [TZ_ATTR_GRAPH] = "graph",   [TZ_ATTR_TYPE] = "type",
    [TZ_ATTR_INTS] = "ints",     [TZ_ATTR_FLOATS] = "floats", [TZ_ATTR_STRINGS] = "strings",
};

typedef struct declaration {
    tz_span name;
    tz_span fallback; /* the default; its text is NULL if there is none */
    tz_span choices;  /* joined by |, or empty */
    tz_attr_type type;
    bool optional;
} declaration;

/* ---- Parsing ---- */

/* A list in brackets, a string in quotes, or all up to a space or comma. */
static tz_span scan_literal(const char **at) {
    const char *begin = *at, *end = begin;
    if (*begin == '[' || *begin == '"') {
        const char *close = strchr(begin + 1, *begin == '[' ? ']' : '"');
        end = close ? close + 1 : begin + strlen(begin);
    } else {
        while (*end && *end != ' ' && *end != ',' && *end != ']') end++;
    }
    *at = end;
    return (tz_span){begin, (int)(end - begin)};
}

static bool scan_declaration(const char **at, declaration *d) {
    if (!*at) return false;
    *d = (declaration){.name = tz_scan_word(at)};
    if (!d->name.size) return false;
    d->optional = tz_scan_mark(at, '?');
    tz_scan_mark(at, ':');
    tz_span type = tz_scan_word(at);
    while (d->type < TZ_ATTR_STRINGS && !tz_span_is(type, type_names[d->type])) d->type++;
    if (tz_scan_mark(at, '=')) {
        tz_scan_spaces(at);
        d->fallback = scan_literal(at);
    }
    if (tz_scan_mark(at, '(')) {
        d->choices = (tz_span){*at, (int)strcspn(*at, ")")};
        *at += d->choices.size;
        tz_scan_mark(at, ')');
    }
    tz_scan_mark(at, ',');
    return true;
}

static bool find_declaration(const tz_op *op, tz_span name, declaration *d) {
    for (const char *at = op->attributes; scan_declaration(&at, d);)
        if (tz_span_equal(d->name, name)) return true;
    return false;
}

static bool read_int(tz_span text, int64_t *out) {
    char *end;
    *out = strtoll(text.text, &end, 10);
    return text.size && end == text.text + text.size;
}

static bool read_float(tz_span text, double *out) {
    char *end;
    *out = strtod(text.text, &end);
    return text.size && end == text.text + text.size;
}

static tazza_string read_string(tz_arena *arena, tz_span text) {
    if (text.size >= 2 && text.text[0] == '"') text = (tz_span){text.text + 1, text.size - 2};
    return (tazza_string){tz_strndup(arena, text.text, (size_t)text.size), (size_t)text.size};
}

static bool read_list(tz_arena *arena, tz_span text, tz_attr *attr) {
    const char *at = text.text;
    if (!tz_scan_mark(&at, '[')) return false;
    size_t most = 1;
    for (int i = 0; i < text.size; i++) most += text.text[i] == ',';
    void *items = tz_arena_zeros(
        arena, most, attr->type == TZ_ATTR_STRINGS ? sizeof(tazza_string) : sizeof(int64_t));
    attr->ints = items; /* and so the other lists of the union */
    if (tz_scan_mark(&at, ']')) return true;
    do {
        tz_scan_spaces(&at);
        tz_span item = scan_literal(&at);
        int64_t i = attr->count++;
        double real;
        if (attr->type == TZ_ATTR_STRINGS) {
            ((tazza_string *)items)[i] = read_string(arena, item);
        } else if (attr->type == TZ_ATTR_INTS) {
            if (!read_int(item, (int64_t *)items + i)) return false;
        } else {
            if (!read_float(item, &real)) return false;
            ((float *)items)[i] = (float)real;
        }
    } while ((size_t)attr->count < most && tz_scan_mark(&at, ','));
    return tz_scan_mark(&at, ']');
}

static tazza_status read_attr(tz_arena *arena, const tz_node *node, const declaration *d,
                              tz_span text, tz_attr *attr, tazza_error *err) {
    *attr =
        (tz_attr){.name = tz_strndup(arena, d->name.text, (size_t)d->name.size), .type = d->type};
    bool read = false;
    switch (d->type) {
    case TZ_ATTR_INT: read = read_int(text, &attr->i); break;
    case TZ_ATTR_FLOAT: read = read_float(text, &attr->f); break;
    case TZ_ATTR_STRING: attr->s = read_string(arena, text); return TAZZA_OK;
    case TZ_ATTR_INTS:
    case TZ_ATTR_FLOATS:
    case TZ_ATTR_STRINGS: read = read_list(arena, text, attr); break;
    default: break;
    }
    if (read) return TAZZA_OK;
    return tz_node_fail(err, TAZZA_BAD_ARGUMENT, node,
                        "cannot read \"%.*s\" as %s for attribute %s", TZ_SPAN(text),
                        type_names[d->type], attr->name);
}

/* ---- Checking ---- */

static tazza_status refuse_unknown(const tz_node *node, tz_span name, tazza_error *err) {
    tz_node_fail(err, TAZZA_BAD_MODEL, node, "unknown attribute \"%.*s\"; it takes ",
                 TZ_SPAN(name));
    int count = 0;
    declaration d;
    for (const char *at = node->op->attributes; scan_declaration(&at, &d); count++)
        tz_explain(err, "%s%.*s", count ? ", " : "", TZ_SPAN(d.name));
    if (!count) tz_explain(err, "none");
    return TAZZA_BAD_MODEL;
}

static bool is_list(tz_attr_type type) { return type >= TZ_ATTR_INTS; }

/* Writers in Python choose the type from the value, and so write 1 as an int and [] as anything. */
static bool convert(tz_arena *arena, tz_attr *attr, tz_attr_type type) {
    if (attr->type == TZ_ATTR_INT && type == TZ_ATTR_FLOAT) {
        double real = (double)attr->i;
        attr->f = real;
    } else if (attr->type == TZ_ATTR_INTS && type == TZ_ATTR_FLOATS) {
        float *floats = TZ_NEW(arena, float, attr->count);
        for (int64_t i = 0; i < attr->count; i++) floats[i] = (float)attr->ints[i];
        attr->floats = floats;
    } else if (!is_list(attr->type) || !is_list(type) || attr->count) {
        return false;
    }
    attr->type = type;
    return true;
}

static bool is_choice(tz_span choices, const tz_attr *attr) {
    const char *at = choices.text;
    do {
        tz_scan_spaces(&at);
        tz_span choice = {at, (int)strcspn(at, " |)")};
        at += choice.size;
        int64_t number;
        if (attr->type == TZ_ATTR_INT
                ? read_int(choice, &number) && number == attr->i
                : attr->s.size == (size_t)choice.size && tz_span_is(choice, attr->s.data))
            return true;
    } while (tz_scan_mark(&at, '|'));
    return false;
}

static tazza_status check_attr(tz_arena *arena, const tz_node *node, const declaration *d,
                               tz_attr *attr, tazza_error *err) {
    if (attr->type != d->type && !convert(arena, attr, d->type))
        return tz_node_fail(err, TAZZA_BAD_MODEL, node,
                            "attribute %s is of type %s, but must be %s", attr->name,
                            type_names[attr->type], type_names[d->type]);
    if (!d->choices.size || (d->type != TZ_ATTR_INT && d->type != TZ_ATTR_STRING) ||
        is_choice(d->choices, attr))
        return TAZZA_OK;
    if (d->type == TZ_ATTR_INT)
        return tz_node_fail(err, TAZZA_BAD_MODEL, node,
                            "attribute %s is %" PRId64 ", but must be one of %.*s", attr->name,
                            attr->i, TZ_SPAN(d->choices));
    return tz_node_fail(err, TAZZA_BAD_MODEL, node,
                        "attribute %s is \"%.200s\", but must be one of %.*s", attr->name,
                        attr->s.data, TZ_SPAN(d->choices));
}

static tazza_status add_default(tz_arena *arena, tz_node *node, const declaration *d,
                                tazza_error *err) {
    tz_attr attr;
    TZ_TRY(read_attr(arena, node, d, d->fallback, &attr, err));
    if (attr.type == TZ_ATTR_FLOAT) attr.f = (float)attr.f; /* as if a file had spelt it out */
    TZ_PUSH(arena, node->attrs, attr);
    return TAZZA_OK;
}

tazza_status tz_check_attrs(tz_arena *arena, tz_node *node, tazza_error *err) {
    if (node->op->attributes && !strcmp(node->op->attributes, TZ_ANY_ATTRIBUTES)) return TAZZA_OK;
    size_t given = node->attrs.count, known = 0;
    declaration d;
    tz_span missing = {0};
    for (const char *at = node->op->attributes; scan_declaration(&at, &d);) {
        size_t i = 0;
        while (i < given && !tz_span_is(d.name, node->attrs.items[i].name)) i++;
        if (i < given) {
            TZ_TRY(check_attr(arena, node, &d, &node->attrs.items[i], err));
            known++;
        } else if (d.fallback.text) {
            TZ_TRY(add_default(arena, node, &d, err));
        } else if (!d.optional && !missing.size) {
            missing = d.name;
        }
    }
    for (size_t i = 0; known < given && i < given; i++) {
        const char *text = node->attrs.items[i].name;
        tz_span name = {text, (int)strnlen(text, 200)};
        if (!find_declaration(node->op, name, &d)) return refuse_unknown(node, name, err);
    }
    if (known < given) return tz_node_fail(err, TAZZA_BAD_MODEL, node, "an attribute is repeated");
    if (missing.size)
        return tz_node_fail(err, TAZZA_BAD_MODEL, node, "attribute %.*s is missing",
                            TZ_SPAN(missing));
    return TAZZA_OK;
}

tazza_status tz_node_parse_attrs(tz_arena *arena, tz_node *node, const char *text,
                                 tazza_error *err) {
    if (!node->op || !node->op->schema) return tz_refuse_left_out(node, err);
    for (tz_scan_spaces(&text); *text; tz_scan_spaces(&text)) {
        tz_span name = tz_scan_word(&text);
        if (!tz_scan_mark(&text, '='))
            return tz_node_fail(err, TAZZA_BAD_ARGUMENT, node,
                                "found \"%s\" where name=value was expected", name.text);
        declaration d;
        if (!find_declaration(node->op, name, &d)) return refuse_unknown(node, name, err);
        tz_attr attr;
        TZ_TRY(read_attr(arena, node, &d, scan_literal(&text), &attr, err));
        tz_attr_set(arena, node, attr);
    }
    return TAZZA_OK;
}

/* ---- The manual ---- */

void tz_describe_attrs(tz_text *text, const tz_op *op) {
    const char *title = "\nAttributes\n";
    declaration d;
    for (const char *at = op->attributes; scan_declaration(&at, &d); title = "") {
        tz_text_add(text, "%s  %.*s: %s", title, TZ_SPAN(d.name), type_names[d.type]);
        if (d.choices.size) tz_text_add(text, ", one of %.*s", TZ_SPAN(d.choices));
        if (d.fallback.text)
            tz_text_add(text, " (default %.*s)\n", TZ_SPAN(d.fallback));
        else
            tz_text_add(text, " (%s)\n", d.optional ? "optional" : "required");
    }
}
