/* Terms: what the reader knows of a MindIR value. Only tensors and numbers that depend on the
 * inputs are values of the graph. Tuples, lists and functions exist only here, so cost a run
 * nothing.
 */
#ifndef TZ_FORMATS_MINDIR_TERM_H
#define TZ_FORMATS_MINDIR_TERM_H

#include "graph/graph.h"

typedef struct tz_mir_term tz_mir_term;
typedef struct tz_mir_function tz_mir_function;
typedef struct tz_mir_primitive tz_mir_primitive;

typedef enum tz_mir_kind {
    TZ_MIR_NONE,
    TZ_MIR_TENSOR,
    TZ_MIR_SCALAR,   /* a Python number, held as a tensor of rank 0 */
    TZ_MIR_SEQUENCE, /* a tuple or list whose length only a run settles */
    TZ_MIR_TUPLE,
    TZ_MIR_LIST,
    TZ_MIR_STRING,
    TZ_MIR_TYPE,
    TZ_MIR_MONAD,     /* a token that puts effects in order */
    TZ_MIR_FUNCTION,  /* the items are the arguments bound so far, */
    TZ_MIR_PRIMITIVE, /* here too */
    TZ_MIR_CHOICE,    /* between functions: a condition, what to call if it holds, and if not */
    TZ_MIR_STATE,     /* what each cell holds; NULL or nothing for one that is as it began */
    TZ_MIR_JUMP,      /* how a loop's trip ends: whether there is another, and its arguments */
    TZ_MIR_NEVER,     /* no value arrives; with a text, because the model raises that error */
} tz_mir_kind;

/* Immutable, but for `cell`. A tensor that is written in place is known by its term's address. */
struct tz_mir_term {
    tz_mir_kind kind;
    /* A tensor, scalar or sequence is a constant, or else a value in the graph of a frame. */
    const tz_fact *fact;
    const tz_data *data;
    tz_value *value;
    const struct tz_mir_frame *frame;
    bool holds_scalars;      /* of a sequence */
    bool is_shape_of_places; /* of a tuple; see the primitive Shape */
    int count;
    tz_mir_term **items;
    const char *text; /* a string, or the name of a stored tensor */
    bool is_parameter;
    bool is_weight;    /* a parameter, or what one holds */
    int cell;          /* of a tensor that has been written: 1 + its place in a state; else 0 */
    tazza_dtype dtype; /* of a type */
    tz_mir_function *function;
    const struct tz_mir_scope *scope; /* where a function finds its free variables */
    const tz_mir_primitive *primitive;
};

/* With copies of `items`, or if that is NULL with room for them. */
tz_mir_term *tz_mir_term_make(tz_arena *arena, tz_mir_kind kind, tz_mir_term *const *items,
                              int count);
/* Its fact is made in `arena` too. */
tz_mir_term *tz_mir_constant(tz_arena *arena, tz_mir_kind kind, const tz_data *data);

static inline bool tz_mir_is_leaf(const tz_mir_term *t) {
    return t->kind == TZ_MIR_TENSOR || t->kind == TZ_MIR_SCALAR || t->kind == TZ_MIR_SEQUENCE;
}
static inline bool tz_mir_has_items(const tz_mir_term *t) {
    return t->kind == TZ_MIR_TUPLE || t->kind == TZ_MIR_LIST;
}
/* "a tuple" */
const char *tz_mir_kind_name(const tz_mir_term *t);

#endif
