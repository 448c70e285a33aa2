/* The inputs, outputs and types in an operator's schema. */
#include "graph/schema.h"

#include <stdio.h>

#include "graph/scan.h"

enum { MAX_PORTS = 32, MAX_VARIABLES = 16 };

typedef struct port {
    tz_span name, type;
    bool optional, variadic;
} port;

typedef struct port_list {
    int count;
    port items[MAX_PORTS];
} port_list;

typedef struct variable {
    tz_span name, set;
    tazza_dtype bound;
    int bound_by; /* an input's position */
} variable;

typedef struct schema {
    port_list inputs, outputs;
    int variable_count;
    variable variables[MAX_VARIABLES];
} schema;

/* ---- Parsing ---- */

static tz_span scan_set(const char **at) {
    tz_span set = tz_scan_word(at);
    while (tz_scan_mark(at, '|')) {
        tz_span word = tz_scan_word(at);
        set.size = (int)(word.text + word.size - set.text);
    }
    return set;
}

static void scan_ports(const char **at, port_list *ports) {
    ports->count = 0;
    tz_scan_mark(at, '(');
    do {
        port p = {.name = tz_scan_word(at)};
        if (!p.name.size) break;
        for (; **at == '?' || **at == '.'; ++*at) *(**at == '?' ? &p.optional : &p.variadic) = true;
        tz_scan_mark(at, ':');
        p.type = scan_set(at);
        ports->items[ports->count++] = p;
    } while (ports->count < MAX_PORTS && tz_scan_mark(at, ','));
    tz_scan_mark(at, ')');
}

static void parse(const tz_op *op, schema *s) {
    const char *at = op->schema;
    scan_ports(&at, &s->inputs);
    tz_scan_mark(&at, '-');
    tz_scan_mark(&at, '>');
    scan_ports(&at, &s->outputs);
    s->variable_count = 0;
    while (s->variable_count < MAX_VARIABLES &&
           (tz_scan_mark(&at, ';') || tz_scan_mark(&at, ','))) {
        variable v = {.name = tz_scan_word(&at)};
        tz_scan_mark(&at, ':');
        v.set = scan_set(&at);
        s->variables[s->variable_count++] = v;
    }
}

static bool is_variadic(const port_list *ports) {
    return ports->count > 0 && ports->items[ports->count - 1].variadic;
}

/* The port that takes the node's input or output at `position`; NULL if there is none. */
static const port *port_at(const port_list *ports, int position) {
    if (position < ports->count) return &ports->items[position];
    return is_variadic(ports) ? &ports->items[ports->count - 1] : NULL;
}

static variable *find_variable(schema *s, tz_span name) {
    for (int i = 0; i < s->variable_count; i++)
        if (tz_span_equal(s->variables[i].name, name)) return &s->variables[i];
    return NULL;
}

/* ---- Sets of types ---- */

static bool word_covers(tz_span word, tazza_dtype dtype) {
    const tz_dtype_info *info = tz_dtype(dtype);
    bool real = info->class_ == TZ_CLASS_FLOAT && info->bits > 8;
    bool is_signed = info->class_ == TZ_CLASS_SIGNED && info->bits >= 8;
    bool is_unsigned = info->class_ == TZ_CLASS_UNSIGNED && info->bits >= 8;
    bool number = real || is_signed || is_unsigned;
    if (tz_span_is(word, "float")) return real;
    if (tz_span_is(word, "number")) return number;
    if (tz_span_is(word, "any")) return true;
    if (tz_span_is(word, "int")) return is_signed || is_unsigned;
    if (tz_span_is(word, "signed")) return is_signed;
    if (tz_span_is(word, "unsigned")) return is_unsigned;
    if (tz_span_is(word, "index")) return dtype == TAZZA_INT32 || dtype == TAZZA_INT64;
    if (tz_span_is(word, "narrow")) return !number && (tz_is_float(dtype) || tz_is_integer(dtype));
    return tz_span_is(word, info->name);
}

static bool set_covers(tz_span set, tazza_dtype dtype) {
    const char *at = set.text;
    do {
        if (word_covers(tz_scan_word(&at), dtype)) return true;
    } while (tz_scan_mark(&at, '|'));
    return false;
}

/* "float16, float32 or bool", family by family and from narrow to wide. */
static void spell_set(tz_span set, char *text, size_t capacity) {
    const char *names[TZ_DTYPE_COUNT];
    int count = 0;
    for (int class_ = TZ_CLASS_FLOAT; class_ <= TZ_CLASS_COMPLEX; class_++)
        for (int size = 1; size <= 16; size *= 2)
            for (int t = 1; t < TZ_DTYPE_COUNT; t++) {
                const tz_dtype_info *info = tz_dtype((tazza_dtype)t);
                if ((int)info->class_ == class_ && info->size == size &&
                    set_covers(set, (tazza_dtype)t))
                    names[count++] = info->name;
            }
    size_t used = 0;
    text[0] = 0;
    for (int i = 0; i < count && used < capacity; i++) {
        const char *before = i == 0 ? "" : i == count - 1 ? " or " : ", ";
        used += (size_t)snprintf(text + used, capacity - used, "%s%s", before, names[i]);
    }
}

enum { SET_TEXT = 512 }; /* room for every type's name */

/* ---- Checking ---- */

/* A list of inputs may be empty, but may have no gap. */
static bool is_required(const port *p, bool is_input, bool is_listed) {
    return !p->optional || (is_input && p->variadic && is_listed);
}

static tazza_status check_ports(const tz_node *node, const port_list *ports, bool inputs,
                                tazza_error *err) {
    const char *side = inputs ? "input" : "output";
    tz_value *const *values = inputs ? node->inputs : node->outputs;
    int count = inputs ? node->input_count - node->capture_count : node->output_count;
    for (int i = 0; i < count || i < ports->count; i++) {
        const port *p = port_at(ports, i);
        bool present = i < count && values[i];
        if (present && !p)
            return tz_node_fail(err, TAZZA_BAD_MODEL, node, "has %d %s%s, but takes at most %d",
                                count, side, count == 1 ? "" : "s", ports->count);
        if (present || !p) continue;
        if (is_required(p, inputs, i < count))
            return tz_node_fail(err, TAZZA_BAD_MODEL, node, "%s %d (%.*s) is missing", side, i,
                                TZ_SPAN(p->name));
    }
    return TAZZA_OK;
}

int tz_node_missing_input(const tz_node *node) {
    schema s;
    parse(node->op, &s);
    const int count = node->input_count - node->capture_count;
    for (int i = 0; i < count || i < s.inputs.count; i++) {
        const port *p = port_at(&s.inputs, i);
        if (p && !(i < count && node->inputs[i]) && is_required(p, true, i < count)) return i;
    }
    return -1;
}

tazza_status tz_refuse_left_out(const tz_node *node, tazza_error *err) {
    return tz_node_fail(err, TAZZA_UNSUPPORTED, node,
                        "it needs an operator that is missing" TZ_IF_LEFT_OUT);
}

/* Empty places beyond the last port, which an operator that walks its inputs does not expect. */
static void drop_surplus(const port_list *ports, tz_value **values, int *count, int captures) {
    const int surplus = *count - captures - ports->count;
    if (surplus <= 0 || is_variadic(ports)) return;
    *count -= surplus;
    for (int i = ports->count; i < *count; i++) values[i] = values[i + surplus];
}

tazza_status tz_node_check(tz_arena *arena, tz_node *node, tazza_error *err) {
    if (!node->op || !node->op->schema) return tz_refuse_left_out(node, err);
    schema s;
    parse(node->op, &s);
    TZ_TRY(check_ports(node, &s.inputs, true, err));
    TZ_TRY(check_ports(node, &s.outputs, false, err));
    drop_surplus(&s.inputs, node->inputs, &node->input_count, node->capture_count);
    drop_surplus(&s.outputs, node->outputs, &node->output_count, 0);
    return tz_check_attrs(arena, node, err);
}

static tazza_status check_input_type(const tz_node *node, schema *s, const tz_fact *const *in,
                                     int position, tazza_error *err) {
    const tz_fact *fact = in[position];
    const port *p = port_at(&s->inputs, position);
    if (!p || !fact || fact->kind == TZ_FACT_ANY || fact->kind == TZ_FACT_NEVER) return TAZZA_OK;
    variable *v = find_variable(s, p->type);
    tz_span set = v ? v->set : p->type;
    if (tz_span_is(set, "value")) return TAZZA_OK;
    if (fact->kind != TZ_FACT_TENSOR && fact->kind != TZ_FACT_SCALAR)
        return tz_node_fail(err, TAZZA_BAD_TYPE, node,
                            "input %d (%.*s) is %s, but must be a tensor", position,
                            TZ_SPAN(p->name), tz_show(fact).text);
    if (!fact->dtype || (v && v->bound == fact->dtype)) return TAZZA_OK;
    if (v && v->bound)
        return tz_node_fail(err, TAZZA_BAD_TYPE, node,
                            "inputs %d (%.*s) and %d (%.*s) must have one type, but are %s and %s",
                            v->bound_by, TZ_SPAN(port_at(&s->inputs, v->bound_by)->name), position,
                            TZ_SPAN(p->name), tz_show(in[v->bound_by]).text, tz_show(fact).text);
    if (!set_covers(set, fact->dtype)) {
        char expected[SET_TEXT];
        spell_set(set, expected, sizeof expected);
        return tz_node_fail(err, TAZZA_BAD_TYPE, node, "input %d (%.*s) is %s, but must be %s",
                            position, TZ_SPAN(p->name), tz_show(fact).text, expected);
    }
    if (v) {
        v->bound = fact->dtype;
        v->bound_by = position;
    }
    return TAZZA_OK;
}

static tazza_dtype output_type(schema *s, const port *p) {
    if (!p) return TAZZA_UNDEFINED;
    const variable *v = find_variable(s, p->type);
    if (v && v->bound) return v->bound;
    tz_span set = v ? v->set : p->type;
    return tz_dtype_named(set.text, (size_t)set.size);
}

tazza_status tz_node_check_types(const tz_node *node, const tz_fact *const *in, tazza_dtype *out,
                                 tazza_error *err) {
    schema s;
    parse(node->op, &s);
    for (int i = 0; i < node->input_count - node->capture_count; i++)
        TZ_TRY(check_input_type(node, &s, in, i, err));
    for (int i = 0; out && i < node->output_count; i++)
        out[i] = output_type(&s, port_at(&s.outputs, i));
    return TAZZA_OK;
}

/* ---- The manual ---- */

static void describe_type(tz_text *text, schema *s, tz_span type) {
    char spelt[SET_TEXT];
    spell_set(type, spelt, sizeof spelt);
    if (tz_span_is(type, "value"))
        tz_text_add(text, "any value");
    else if (tz_span_is(type, "any"))
        tz_text_add(text, "any type");
    else if (find_variable(s, type))
        tz_text_add(text, "%.*s", TZ_SPAN(type));
    else
        tz_text_add(text, "%s", spelt);
}

static void describe_ports(tz_text *text, schema *s, const char *title, const port_list *ports) {
    static const char *const notes[2][2] = {{"", " (one or more)"},
                                            {" (optional)", " (any number)"}};
    if (ports->count) tz_text_add(text, "\n%s\n", title);
    for (int i = 0; i < ports->count; i++) {
        const port *p = &ports->items[i];
        tz_text_add(text, "  %.*s: ", TZ_SPAN(p->name));
        describe_type(text, s, p->type);
        tz_text_add(text, "%s\n", notes[p->optional][p->variadic]);
    }
}

void tz_op_describe(tz_text *text, const tz_op *op) {
    schema s;
    parse(op, &s);
    tz_text_add(text, "%s\n", op->doc ? op->doc : "");
    describe_ports(text, &s, "Inputs", &s.inputs);
    describe_ports(text, &s, "Outputs", &s.outputs);
    if (s.variable_count) tz_text_add(text, "\nTypes\n");
    for (int i = 0; i < s.variable_count; i++) {
        tz_text_add(text, "  %.*s: ", TZ_SPAN(s.variables[i].name));
        describe_type(text, &s, s.variables[i].set);
        tz_text_add(text, "\n");
    }
    tz_describe_attrs(text, op);
}
