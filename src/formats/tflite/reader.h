/* What the files of the TFLite reader share.
 *
 * An operator's meaning depends on its operands' types and ranks, so nodes are inferred as they are
 * emitted. Errors stick to the builder, whose values then have no rank: a translation checks
 * b->status before it reads the sizes of a value that it made. */
#ifndef TZ_FORMATS_TFLITE_READER_H
#define TZ_FORMATS_TFLITE_READER_H

#include "formats/formats.h"
#include "formats/tflite/flatbuffer.h"
#include "formats/tflite/schema.h"
#include "infer/infer.h"

enum { TZ_TFL_SLOTS = 48 }; /* the least length of a node's arrays, which are padded with NULL */

typedef struct tz_tfl_variable tz_tfl_variable;

typedef struct tz_tfl_reader {
    tz_arena *arena, *scratch;
    const tz_source *source;
    tz_flat file;
    tz_flat_table model;
    tz_interpreter *interpreter;
    tazza_error *err;
    /* Tables may share their parts and subgraphs be called often, so work is counted. */
    int64_t budget;
    int depth;
    tz_table variables; /* by name */
    tz_table tables;    /* of functions that several nodes look up */
} tz_tfl_reader;

/* A tensor of the file, and the value that stands for it in one call of its subgraph. */
typedef struct tz_tfl_tensor {
    const char *name;
    tazza_dtype dtype;       /* TAZZA_UNDEFINED for a resource */
    const tz_fact *declared; /* with unknown sizes where they may change */
    float scale;             /* the first; 0 if it is not quantised */
    int32_t zero;
    tz_data scales, zeros; /* all of them */
    int axis;              /* that several scales run along */
    tz_value *value;
    tz_tfl_variable *variable; /* that it is, or is a handle to */
} tz_tfl_tensor;

/* A variable in one graph: the input that brings it in, and what it holds now. */
typedef struct tz_tfl_binding {
    tz_tfl_variable *variable;
    tz_value *input, *current;
} tz_tfl_binding;

/* A graph under construction: the main one, a branch or a loop's body. */
typedef struct tz_tfl_frame {
    tz_tfl_reader *reader;
    tz_builder b;
    TZ_LIST(tz_tfl_binding *) bindings; /* of the variables that it has touched */
    tz_table bound;                     /* the same, by variable */
    bool initialises;                   /* it gives variables their first values */
} tz_tfl_frame;

/* One call of a subgraph. */
typedef struct tz_tfl_scope {
    tz_tfl_frame *frame;
    int64_t index;
    tz_flat_table subgraph;
    tz_flat_list sources;
    tz_tfl_tensor **tensors; /* read when first asked for */
    tz_data inputs, outputs; /* their indices */
} tz_tfl_scope;

/* An operator that is being translated. Inputs have values of known rank, unless they are handles.
 */
typedef struct tz_tfl_node {
    tz_tfl_scope *scope;
    const struct tz_tfl_operator *op;
    tz_flat_table source, options;
    int in_count, out_count;
    tz_tfl_tensor **in, **out;
    tz_value **results;
} tz_tfl_node;

/* Returns the first result, or NULL if it has set n->results itself. */
typedef tz_value *tz_tfl_translation(tz_builder *b, tz_tfl_node *n);

typedef struct tz_tfl_operator {
    const char *name;
    tz_tfl_translation *translate; /* NULL if it is not supported */
    int inputs, outputs;           /* how many of the first must be present */
    const char *spelling;          /* what the translation emits, where it serves several */
    unsigned calls;                /* the slots of its options that name subgraphs, as bits */
    bool on_handle;                /* its first input is a resource */
} tz_tfl_operator;

/* ---- operators.c ---- */

/* Never NULL; the name of an unknown one is made in the scratch arena. */
const tz_tfl_operator *tz_tfl_operator_of(tz_tfl_reader *r, tz_flat_table source);
tz_flat_table tz_tfl_options_of(tz_flat_table source);
/* Refuses a subgraph, with the whole list, if it or one that it calls has unsupported operators. */
tazza_status tz_tfl_survey(tz_tfl_reader *r, int64_t subgraph);

/* ---- tensor.c ---- */

/* False once the budget is used up. */
bool tz_tfl_spend(tz_tfl_reader *r, int64_t amount);
/* A copy in the model's arena, cut to a sane length, with "?" for what is not UTF-8. */
const char *tz_tfl_text(tz_tfl_reader *r, tazza_string text);
tazza_string tz_tfl_buffer(tz_tfl_reader *r, int64_t index);
/* Never NULL: after a failure, which goes to the scope's builder, it is a placeholder. */
tz_tfl_tensor *tz_tfl_tensor_at(tz_tfl_scope *s, int64_t index);

/* ---- sparse.c ---- */

/* Spreads the stored `values` over `dense`, which is zeroed. False if the two do not agree. */
bool tz_tfl_densify(tz_flat_table sparsity, const tz_data *values, const tz_data *dense);

/* ---- subgraph.c ---- */

tz_tfl_frame *tz_tfl_frame_create(tz_tfl_reader *r, const char *name);
tz_tfl_scope *tz_tfl_scope_open(tz_tfl_frame *frame, int64_t subgraph);
/* Emits the operators of a scope whose inputs have values, and returns its outputs. NULL after
 * a failure, which goes to the frame's builder. */
tz_tfl_tensor **tz_tfl_scope_run(tz_tfl_scope *s);
/* Both steps, on copies of `count` arguments. There must be `result_count` outputs. */
tz_tfl_tensor **tz_tfl_call(tz_tfl_frame *frame, int64_t subgraph, const tz_tfl_tensor *arguments,
                            int count, int result_count);

/* ---- variables.c ---- */

/* The variable of that name, which is made if it is new. */
tz_tfl_variable *tz_tfl_variable_named(tz_tfl_reader *r, const char *name);
/* Its entry in a frame. `like` gives a variable that is
 * used for the first time its type and shape; it may be NULL for others. */
tz_tfl_binding *tz_tfl_bind(tz_tfl_frame *frame, tz_tfl_variable *variable,
                            const tz_tfl_tensor *like);
void tz_tfl_assign(tz_tfl_frame *frame, tz_tfl_variable *variable, const tz_tfl_tensor *like,
                   tz_value *value);
/* Adds the main graph's variables to its ports. */
void tz_tfl_add_variables(tz_tfl_frame *frame);

#endif
