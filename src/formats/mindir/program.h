/* A MindIR file as it was decoded: functions that call each other, and primitives. */
#ifndef TZ_FORMATS_MINDIR_PROGRAM_H
#define TZ_FORMATS_MINDIR_PROGRAM_H

#include "formats/formats.h"
#include "formats/mindir/term.h"
#include "formats/protobuf.h"

/* What a name stands for. */
typedef struct tz_mir_symbol {
    const char *name;
    tz_mir_term *constant;  /* a value, parameter, function or primitive; or else NULL, and it is */
    tz_mir_function *owner; /* an input or a node of this function, */
    size_t slot;            /* at this place among its inputs and then its nodes */
} tz_mir_symbol;

typedef struct tz_mir_attribute {
    const char *name;
    tazza_string message; /* decoded only if a translation asks for it */
} tz_mir_attribute;

struct tz_mir_primitive {
    const char *name;
    TZ_LIST(tz_mir_attribute) attributes;
    const struct tz_mir_rule *rule; /* NULL if it is not supported */
};

typedef struct tz_mir_node {
    const char *name, *scope;
    const tz_mir_symbol *callee;
    TZ_LIST(const tz_mir_symbol *) inputs;
    const tz_fact *declared; /* its result, as MindSpore inferred it */
} tz_mir_node;

typedef struct tz_mir_input {
    const char *name;
    const tz_fact *declared;
} tz_mir_input;

struct tz_mir_function {
    const char *name;
    TZ_LIST(tz_mir_input) inputs;
    TZ_LIST(tz_mir_node) nodes;
    const tz_mir_symbol *output;
    TZ_LIST(tz_mir_function *) mentioned; /* the functions that it calls or passes on */
    bool raises;                          /* an error, whenever it is called */
    uint64_t visit;                       /* the last search that met it */
};

typedef struct tz_mir_parameter {
    tz_mir_term *term;
    tazza_string tensor; /* the file's own */
} tz_mir_parameter;

typedef struct tz_mir_program {
    tz_arena *arena;   /* for what the graph keeps */
    tz_arena *scratch; /* for the rest */
    const tz_source *source;
    tz_decoder decoder;                   /* with the first error */
    TZ_LIST(tz_mir_function *) functions; /* the main one is first */
    TZ_LIST(tz_mir_parameter) parameters;
    size_t node_count;
    tz_table symbols;
    tz_table weight_files;
} tz_mir_program;

/* Fills a program whose arenas, source and decoder are set, and the document's properties. */
tazza_status tz_mir_decode(tz_mir_program *p, tz_document *document);

/* ---- Attributes and tensors. A failure is left in the decoder, and the result is never NULL. ----
 */

void tz_mir_damaged(tz_mir_program *p, tazza_status status, const char *format, ...)
    TZ_PRINTF(3, 4);
tz_mir_term *tz_mir_decode_value(tz_mir_program *p, tazza_string attribute);
/* The abstract value of a node's attribute "shape", or of a port. */
const tz_fact *tz_mir_decode_abstract(tz_mir_program *p, tazza_string attribute);
const tz_fact *tz_mir_decode_port(tz_mir_program *p, tazza_string port);

/* The type and shape of a TensorProto. */
const tz_fact *tz_mir_decode_shape(tz_mir_program *p, tazza_string tensor);
/* Its elements, in this file or another; NULL if it has none. */
const tz_data *tz_mir_decode_tensor(tz_mir_program *p, tazza_string tensor);

/* Gives each parameter its elements: from the source's checkpoint, or else the model's own. */
tazza_status tz_mir_load_parameters(tz_mir_program *p);
tazza_status tz_mir_refuse_encrypted(tazza_string file, tazza_error *err);

#endif
