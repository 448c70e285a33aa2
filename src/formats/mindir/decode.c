/* From bytes to a program. Names are shared by the whole file, and may be used before they are
 * defined. */
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "formats/mindir/fields.h"
#include "formats/mindir/program.h"

static const char reference[] = "REF::";

void tz_mir_damaged(tz_mir_program *p, tazza_status status, const char *format, ...) {
    if (p->decoder.status) return;
    char reason[sizeof(tz_label) * 2];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(reason, sizeof reason, format, arguments);
    va_end(arguments);
    p->decoder.status = tz_fail(p->decoder.err, status, "%s", reason);
}

/* The text of a message's field; "" if it has none. */
static const char *text_of(tz_mir_program *p, tz_arena *arena, tazza_string message,
                           uint32_t number) {
    for (tz_field f = tz_fields(&p->decoder, message); tz_next_field(&f);)
        if (f.number == number) return tz_field_text(&f, arena);
    return "";
}

/* ---- Names ---- */

static tz_mir_symbol *mention(tz_mir_program *p, const char *name) {
    tz_mir_symbol *symbol = tz_table_get(&p->symbols, name, strlen(name));
    if (symbol) return symbol;
    symbol = TZ_NEW(p->scratch, tz_mir_symbol, 1);
    symbol->name = name;
    tz_table_put(&p->symbols, name, strlen(name), symbol);
    return symbol;
}

static void define(tz_mir_program *p, tz_mir_symbol meaning) {
    tz_mir_symbol *symbol = mention(p, meaning.name);
    if (symbol->constant || symbol->owner)
        tz_mir_damaged(p, TAZZA_BAD_MODEL, "the name \"%s\" is defined twice", meaning.name);
    *symbol = meaning;
}

/* "conv.weight" for "main:conv.weight" */
static const char *local_name(const char *name) {
    const char *colon = strchr(name, ':');
    return colon && colon[1] ? colon + 1 : name;
}

static void link_symbol(tz_mir_program *p, tz_mir_function *user, const tz_mir_symbol *symbol) {
    if (!symbol->constant && !symbol->owner)
        tz_mir_damaged(p, TAZZA_BAD_MODEL, "the name \"%s\" is used, but not defined",
                       symbol->name);
    if (symbol->constant && symbol->constant->function)
        TZ_PUSH(p->scratch, user->mentioned, symbol->constant->function);
}

static void link_function(tz_mir_program *p, tz_mir_function *function) {
    for (size_t n = 0; n < function->nodes.count; n++) {
        const tz_mir_node *node = &function->nodes.items[n];
        const tz_mir_term *callee = node->callee->constant;
        function->raises |=
            callee && callee->primitive && !strcmp(callee->primitive->name, "raise");
        link_symbol(p, function, node->callee);
        for (size_t i = 0; i < node->inputs.count; i++)
            link_symbol(p, function, node->inputs.items[i]);
    }
    link_symbol(p, function, function->output);
}

/* ---- Primitives and nodes ---- */

/* From a primitive's own message, or from the node of an old file. */
static tz_mir_term *decode_primitive(tz_mir_program *p, const char *name, tazza_string message,
                                     uint32_t attribute_field) {
    tz_mir_primitive *primitive = TZ_NEW(p->scratch, tz_mir_primitive, 1);
    primitive->name = name;
    for (tz_field f = tz_fields(&p->decoder, message); tz_next_field(&f);) {
        if (f.number != attribute_field) continue;
        const tazza_string attribute = tz_field_bytes(&f);
        TZ_PUSH(p->scratch, primitive->attributes,
                (tz_mir_attribute){text_of(p, p->scratch, attribute, ATTR_NAME), attribute});
    }
    tz_mir_term *term = tz_mir_term_make(p->scratch, TZ_MIR_PRIMITIVE, NULL, 0);
    term->primitive = primitive;
    return term;
}

static void decode_constant(tz_mir_program *p, const char *name, tazza_string node) {
    tazza_string value = {0};
    for (tz_field f = tz_fields(&p->decoder, node); tz_next_field(&f);)
        if (f.number == NODE_ATTRIBUTE && !value.data) value = tz_field_bytes(&f);
    if (p->decoder.status) return;
    tz_mir_term *term = tz_mir_decode_value(p, value);
    tz_blame(p->decoder.err, p->decoder.status, "constant \"%s\"", name);
    if (term->kind == TZ_MIR_TENSOR && term->data->rank && tz_is_float(term->data->dtype))
        term->text = local_name(name);
    define(p, (tz_mir_symbol){name, .constant = term});
}

/* An old file leaves the attribute unnamed. A primitive's own "shape" has another layout. */
static bool is_abstract(tz_mir_program *p, tazza_string attribute) {
    const char *layout = text_of(p, p->scratch, attribute, ATTR_LAYOUT);
    return *layout ? !strncmp(layout, "shape:", 6)
                   : !strcmp(text_of(p, p->scratch, attribute, ATTR_NAME), "shape");
}

static void decode_node(tz_mir_program *p, tz_mir_function *function, tazza_string message) {
    const char *name = text_of(p, p->scratch, message, NODE_OUTPUT);
    const char *type = text_of(p, p->arena, message, NODE_OP_TYPE);
    if (!strcmp(type, "Constant")) {
        decode_constant(p, name, message);
        return;
    }
    tz_mir_node node = {local_name(name), text_of(p, p->arena, message, NODE_SCOPE),
                        .declared = &tz_fact_any};
    if (!strncmp(type, reference, strlen(reference))) {
        node.callee = mention(p, type + strlen(reference));
    } else {
        const tz_mir_symbol own = {type,
                                   .constant = decode_primitive(p, type, message, NODE_ATTRIBUTE)};
        node.callee = tz_arena_copy(p->scratch, &own, 1, sizeof own);
    }
    for (tz_field f = tz_fields(&p->decoder, message); tz_next_field(&f);) {
        if (f.number == NODE_INPUT)
            TZ_PUSH(p->scratch, node.inputs, mention(p, tz_field_text(&f, p->scratch)));
        if (f.number == NODE_ATTRIBUTE && is_abstract(p, tz_field_bytes(&f)))
            node.declared = tz_mir_decode_abstract(p, f.bytes);
    }
    define(p,
           (tz_mir_symbol){name, NULL, function, function->inputs.count + function->nodes.count});
    TZ_PUSH(p->scratch, function->nodes, node);
    p->node_count += 1 + node.inputs.count;
}

/* ---- Functions ---- */

/* The elements come later, since a checkpoint may stand in for them. */
static void decode_parameter(tz_mir_program *p, tazza_string tensor) {
    const char *name = text_of(p, p->scratch, tensor, TENSOR_NAME);
    const char *key = text_of(p, p->scratch, tensor, TENSOR_KEY);
    tz_mir_term *term = tz_mir_term_make(p->scratch, TZ_MIR_TENSOR, NULL, 0);
    term->text = *key ? key : local_name(name);
    term->is_parameter = term->is_weight = true;
    term->fact = tz_mir_decode_shape(p, tensor);
    define(p, (tz_mir_symbol){name, .constant = term});
    TZ_PUSH(p->scratch, p->parameters, (tz_mir_parameter){term, tensor});
}

static void decode_function(tz_mir_program *p, tazza_string message) {
    tz_mir_function *function = TZ_NEW(p->scratch, tz_mir_function, 1);
    tz_mir_term *term = tz_mir_term_make(p->scratch, TZ_MIR_FUNCTION, NULL, 0);
    term->function = function;
    function->name = text_of(p, p->arena, message, GRAPH_NAME);
    define(p, (tz_mir_symbol){function->name, .constant = term});
    TZ_PUSH(p->scratch, p->functions, function);
    int outputs = 0;
    for (tz_field f = tz_fields(&p->decoder, message); tz_next_field(&f);) {
        if (f.number == GRAPH_PARAMETER) decode_parameter(p, tz_field_bytes(&f));
        if (f.number != GRAPH_INPUT && f.number != GRAPH_OUTPUT) continue;
        const char *name = text_of(p, p->scratch, tz_field_bytes(&f), PORT_NAME);
        if (f.number == GRAPH_OUTPUT) {
            function->output = mention(p, name);
            outputs++;
            continue;
        }
        define(p, (tz_mir_symbol){name, NULL, function, function->inputs.count});
        TZ_PUSH(p->scratch, function->inputs,
                (tz_mir_input){local_name(name), tz_mir_decode_port(p, f.bytes)});
    }
    if (outputs != 1)
        tz_mir_damaged(p, TAZZA_BAD_MODEL, "the graph \"%s\" has %d outputs; expected 1",
                       function->name, outputs);
    for (tz_field f = tz_fields(&p->decoder, message); tz_next_field(&f);)
        if (f.number == GRAPH_NODE) decode_node(p, function, tz_field_bytes(&f));
}

/* ---- The file ---- */

static void add_user_info(tz_mir_program *p, tz_document *document, tazza_string entry) {
    TZ_PUSH(p->arena, document->metadata,
            (tz_entry){text_of(p, p->arena, entry, ENTRY_KEY),
                       text_of(p, p->arena, entry, ENTRY_VALUE)});
}

tazza_status tz_mir_decode(tz_mir_program *p, tz_document *document) {
    const tazza_string file = p->decoder.file;
    tazza_string graph = {0};
    for (tz_field f = tz_fields(&p->decoder, file); tz_next_field(&f);) {
        if (f.number == MODEL_GRAPH) graph = tz_field_bytes(&f);
        if (f.number == MODEL_USER_INFO) add_user_info(p, document, tz_field_bytes(&f));
        if (f.number == MODEL_LITTLE_ENDIAN && !tz_field_int(&f))
            tz_mir_damaged(p, TAZZA_UNSUPPORTED, "it was exported on a big-endian machine");
    }
    if (!graph.data) tz_mir_damaged(p, TAZZA_BAD_MODEL, "the file is cut off: it has no graph");
    decode_function(p, graph);
    for (tz_field f = tz_fields(&p->decoder, file); tz_next_field(&f);) {
        if (f.number == MODEL_FUNCTION) decode_function(p, tz_field_bytes(&f));
        if (f.number != MODEL_PRIMITIVE) continue;
        const char *type = text_of(p, p->arena, tz_field_bytes(&f), PRIMITIVE_TYPE);
        define(p, (tz_mir_symbol){text_of(p, p->scratch, f.bytes, PRIMITIVE_NAME),
                                  .constant =
                                      decode_primitive(p, type, f.bytes, PRIMITIVE_ATTRIBUTE)});
    }
    for (size_t i = 0; i < p->functions.count && !p->decoder.status; i++)
        link_function(p, p->functions.items[i]);
    const tz_entry properties[] = {
        {"format", "mindir"},
        {"producer_name", text_of(p, p->arena, file, MODEL_PRODUCER)},
        {"producer_version", text_of(p, p->arena, file, MODEL_RELEASE)},
        {"graph_name", p->functions.items[0]->name},
    };
    for (size_t i = 0; i < TZ_COUNT(properties); i++)
        TZ_PUSH(p->arena, document->properties, properties[i]);
    return p->decoder.status;
}
