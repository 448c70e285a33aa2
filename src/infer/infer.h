/* The abstract interpreter. */
#ifndef TZ_INFER_INFER_H
#define TZ_INFER_INFER_H

#include "graph/builder.h"

/* Holds what is learnt about one graph and its subgraphs. It lives in the arena, with its facts. */
typedef struct tz_interpreter tz_interpreter;

tz_interpreter *tz_interpreter_create(tz_arena *arena, tazza_error *err);

typedef enum tz_symbols {
    /* Dimensions of one name are equal, as the file claims: for showing a model. */
    TZ_SYMBOLS_DECLARED,
    /* Each open dimension of an input is its own symbol: for running, since real files reuse a name
     * for sizes that differ. */
    TZ_SYMBOLS_DISTINCT,
} tz_symbols;

/* The file's name for a dimension; NULL if it has none, or one like "?" that says nothing. */
const char *tz_declared_name(tz_dim declared);

/* Gives each input of a main graph its fact, from what is declared, with origins. Every
 * open dimension of a tensor becomes a symbol whose name is a Python identifier. */
void tz_infer_inputs(tz_interpreter *it, tz_graph *graph, tz_symbols symbols);
/* Gives every other value a fact, in subgraphs too, in linear time. Small results of known inputs
 * get their values. It may be called again after the graph has changed. */
tazza_status tz_infer_graph(tz_interpreter *it, tz_graph *graph);

/* What a node that is a composition stands for, in a new graph, from the facts of its inputs. The
 * graph's ports are the node's inputs and outputs, with NULL values for absent ones. */
tazza_status tz_infer_expansion(tz_interpreter *it, const tz_node *node, tz_graph **out);

/* A builder that infers each node as it adds it. */
tz_builder tz_builder_make(tz_interpreter *it, tz_graph *graph);

/* One node of a plan: just the operator's `infer`, on facts that are all static, with no type check
 * and nothing learnt. `in` and `out` are padded as in tz_infer. Every output comes back static and
 * of a size that tz_count_elements accepts, or it is an error. */
tazza_status tz_infer_static(tz_arena *arena, const tz_node *node, const tz_fact *const *in,
                             const tz_fact **out, tazza_error *err);

/* Runs a node that has no subgraph through its reference kernel. `in` has an entry for each input,
 * and may be unaligned. `out` gets one for each output, which lasts as long as `arena`. */
tazza_status tz_evaluate(tz_arena *arena, const tz_node *node, const tz_data *const *in,
                         const tz_data **out, tazza_error *err);

#endif
