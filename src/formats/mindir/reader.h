/* The reader runs a program on terms, and what cannot be done before a run becomes the graph. Calls
 * are inlined, a choice between functions becomes If, and a function that calls itself, Loop. */
#ifndef TZ_FORMATS_MINDIR_READER_H
#define TZ_FORMATS_MINDIR_READER_H

#include "formats/mindir/program.h"
#include "infer/infer.h"

typedef TZ_LIST(tz_value *) tz_mir_values;

/* A graph that is being made: the main one, a branch or the body of a loop. */
typedef struct tz_mir_frame {
    tz_graph *graph;
    struct tz_mir_frame *outer;
    int depth;
    tz_mir_term *state;      /* as far as the graph has come */
    tz_table imported;       /* its values for constants and for the outer frame's values */
    tz_mir_values *captures; /* the latter, in a list that the branches of one If share */
} tz_mir_frame;

/* One call of a function. */
typedef struct tz_mir_scope {
    const tz_mir_function *function;
    const struct tz_mir_scope *outer;
    tz_mir_term **slots;
} tz_mir_scope;

/* A function that calls itself, while it is read. */
typedef struct tz_mir_loop {
    tz_mir_function *header;
    struct tz_mir_loop *outer;
    /* While its body is made, how a trip ends that leaves the loop. NULL during the last trip. */
    tz_mir_term *exit;
} tz_mir_loop;

/* A tensor that is written in place. */
typedef struct tz_mir_cell {
    tz_mir_term *target, *first;
} tz_mir_cell;

typedef struct tz_mir_named {
    const char *name;
    tz_mir_term *term;
} tz_mir_named;

typedef struct tz_mir_reader {
    tz_mir_program *program;
    tz_arena *scratch;
    tz_builder b; /* it adds to the graph of `frame`, and has the first error */
    tz_mir_frame *frame;
    tz_mir_loop *loop;                /* the innermost */
    TZ_LIST(tz_mir_term *) variables; /* the parameters that are known to be written */
    TZ_LIST(tz_mir_cell) cells;
    tz_table labels;                   /* the names of stored tensors, by their data */
    TZ_LIST(tz_mir_named) collections; /* the tuples and lists made in the main graph */
    tz_table names;                    /* of values, to a count of their namesakes */
    int64_t budget;                    /* of work, which calls that multiply would have no end of */
    int depth;                         /* of calls */
    uint64_t searches;
} tz_mir_reader;

/* ---- frame.c ---- */

/* Records an error, and gives a term that is never computed. */
#define TZ_MIR_FAIL(r, ...) (tz_builder_fail(&(r)->b, __VA_ARGS__), tz_mir_make(r, TZ_MIR_NEVER, 0))
static inline tz_mir_term *tz_mir_make(tz_mir_reader *r, tz_mir_kind kind, int count) {
    return tz_mir_term_make(r->scratch, kind, NULL, count);
}
enum { TZ_MIR_NODE_COST = 16 }; /* the work of a node, where an item of a tuple takes 1 */
/* False, with an error, once the budget is spent; and after any other error. */
bool tz_mir_spend(tz_mir_reader *r, int64_t work);
/* The same for one level of a walk through nested terms. */
bool tz_mir_descend(tz_mir_reader *r, int depth);
/* `wanted` or something like it, which no other value has. */
const char *tz_mir_unique_name(tz_mir_reader *r, const char *wanted);
/* The name of a stored tensor, in whichever graph; NULL if it has none. */
const char *tz_mir_label(tz_mir_reader *r, const tz_mir_term *constant);

/* A frame within the current one, with the captures of `sibling` unless that is NULL. */
tz_mir_frame *tz_mir_frame_create(tz_mir_reader *r, const char *name, const tz_mir_frame *sibling);
/* Makes it the current one. */
void tz_mir_enter(tz_mir_reader *r, tz_mir_frame *frame);
/* Ends the inputs of a frame's graph with its captures, and makes it an attribute of the node. */
void tz_mir_attach(tz_mir_reader *r, tz_mir_frame *frame, tz_node *node);

/* A node of the current frame, for tz_emit_node. */
tz_node *tz_mir_node_create(tz_mir_reader *r, const char *op, tz_inputs inputs, int output_count);
/* For an attribute that is the file's own text, and so may hold anything. */
tz_value **tz_mir_emit_with_text(tz_mir_reader *r, const char *op, tz_inputs inputs,
                                 int output_count, const char *attribute, const char *text);

/* A term for a value of the current frame. */
tz_mir_term *tz_mir_leaf(tz_mir_reader *r, tz_mir_kind kind, tz_value *value);
/* The value of a leaf in the current frame; otherwise an error, and a placeholder. */
tz_value *tz_mir_value(tz_mir_reader *r, tz_mir_term *t);
/* The same for a sequence, or for a tuple or list that is to be one, with items of that type. */
tz_value *tz_mir_sequence(tz_mir_reader *r, tz_mir_term *t, tazza_dtype dtype);
tz_value *tz_mir_placeholder(tz_builder *b);
/* A constant in place of a size or a number that inference knows. */
tz_value *tz_mir_settle(tz_builder *b, tz_value *value);

/* ---- cells.c ---- */

/* What the cell at that place holds in a state. */
tz_mir_term *tz_mir_held(const tz_mir_reader *r, const tz_mir_term *state, int place);
/* Whether that cell's tensor exists in the current frame. */
bool tz_mir_sees_cell(const tz_mir_reader *r, int place);
/* What a tensor that is written holds now; any other term as it is. */
tz_mir_term *tz_mir_load(const tz_mir_reader *r, tz_mir_term *t);
/* The same, as a tensor of its own, which later writes leave alone. */
tz_mir_term *tz_mir_snapshot(tz_mir_reader *r, tz_mir_term *t);
void tz_mir_add_cell(tz_mir_reader *r, tz_mir_term *target, tz_mir_term *first);
void tz_mir_write(tz_mir_reader *r, tz_mir_term *target, tz_mir_term *value);

/* ---- interpret.c ---- */

/* Calls a function, a primitive or a choice. If its result is also that of a trip through a loop
 * whose body is being made, `tail` is that loop, and the result is a jump. Otherwise it is NULL. */
tz_mir_term *tz_mir_apply(tz_mir_reader *r, tz_mir_term *callee, const tz_mir_term *arguments,
                          const tz_fact *declared, tz_mir_loop *tail);
/* The nodes of a function, in turn. `arguments` include those that the callee has bound. */
tz_mir_term *tz_mir_inline(tz_mir_reader *r, const tz_mir_term *callee,
                           const tz_mir_term *arguments, tz_mir_loop *tail);
/* Whether a call can lead to one of `target`, other than through a loop that is being read. */
bool tz_mir_leads_to(tz_mir_reader *r, const tz_mir_term *callee, const tz_mir_function *target);

/* ---- control.c ---- */

tz_mir_term *tz_mir_branch(tz_mir_reader *r, const tz_mir_term *choice,
                           const tz_mir_term *arguments, const tz_fact *declared,
                           tz_mir_loop *tail);
tz_mir_term *tz_mir_iterate(tz_mir_reader *r, const tz_mir_term *callee,
                            const tz_mir_term *arguments, tz_mir_loop *tail);
/* The end of a trip that goes on to another with these arguments, or that does not. */
tz_mir_term *tz_mir_jump(tz_mir_reader *r, bool going, const tz_mir_term *arguments);

/* ---- rules.c ---- */

/* Finds each primitive's rule. The error lists all that have none. */
tazza_status tz_mir_survey(tz_mir_program *p);
tz_mir_term *tz_mir_translate(tz_mir_reader *r, const tz_mir_primitive *primitive,
                              const tz_mir_term *arguments, const tz_fact *declared);

#endif
