/* What the interpreter's own files share. */
#ifndef TZ_INFER_INTERPRETER_H
#define TZ_INFER_INTERPRETER_H

#include "abstract/equalities.h"
#include "infer/infer.h"

struct tz_interpreter {
    tz_arena *arena;
    tz_arena *scratch;         /* for one run of a kernel */
    tazza_allocator allocator; /* what `scratch` draws on */
    tazza_error *err;
    const tz_graph *main; /* the graph that the equalities are about */
    tz_equalities *equalities;
    bool learning;
    bool showing; /* the facts are for people, and no pass will rest on them */
    int64_t next_data_symbol;
    int depth;       /* of subgraphs and compositions */
    tz_table visits; /* by subgraph */
    uint64_t epoch;  /* counts the outermost nodes */
};

/* Room for the operands of one node, padded as tz_infer and tz_call need. */
static inline size_t tz_slots(int count) { return (size_t)tz_max(count, TZ_MIN_SLOTS); }

/* The same fact, with a new data symbol for each unknown dimension of a tensor. */
const tz_fact *tz_name_unknowns(tz_interpreter *it, const tz_fact *fact);

/* Infers each node in turn, in a graph whose inputs have facts. */
tazza_status tz_infer_nodes(tz_interpreter *it, tz_graph *graph, tazza_error *err);
/* The `subgraph` of a tz_infer. */
void tz_infer_subgraph(tz_infer *cx, tz_graph *graph, const tz_fact *const *arguments,
                       const tz_fact **results);

/* Adds values or symbolic elements to `cx->out`, where a short run of the kernel gives them. */
void tz_infer_values(tz_infer *cx);

#endif
