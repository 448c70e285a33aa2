/* Building graphs, and editing those that were loaded. The conventions are those of tazza.h.
 *
 * A graph may be unfinished or wrong while it is edited; tazza_graph_validate says what is amiss.
 * One thread uses it at a time. It copies all that it is given. Its nodes and edges, and what they
 * point to, last as long as it does, even those that are removed. */
#ifndef TAZZA_GRAPH_H
#define TAZZA_GRAPH_H

#include "abstract.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct tazza_graph tazza_graph;
typedef struct tazza_node tazza_node;
/* An input of the graph, a constant, or an output of a node. Any number of nodes may read it. */
typedef struct tazza_edge tazza_edge;

/* ---- Graphs ---- */

/* Of the options, it uses the allocator. */
TAZZA_API tazza_status tazza_graph_create(const tazza_options *options, tazza_graph **out,
                                          tazza_error *err);
/* The graph as it was read, in the operators of `tazza ops`. It does not depend on the model. */
TAZZA_API tazza_status tazza_graph_from_model(const tazza_model *model, tazza_graph **out,
                                              tazza_error *err);
/* The copy has nodes and edges of its own. Large constants are shared, not copied. */
TAZZA_API tazza_status tazza_graph_clone(const tazza_graph *graph, tazza_graph **out,
                                         tazza_error *err);
TAZZA_API void tazza_graph_free(tazza_graph *graph);

/* ---- Adding ---- */

/* A size is a number, a symbol, or open: "?" or -1. `rank` is -1, and `dtype` TAZZA_UNDEFINED, if
 * it is not known. No two edges have one name. */
TAZZA_API tazza_status tazza_graph_add_input(tazza_graph *graph, const char *name,
                                             tazza_dtype dtype, int rank, const tazza_dim *dims,
                                             tazza_edge **out, tazza_error *err);
/* `name` may be NULL, here and for a node. */
TAZZA_API tazza_status tazza_graph_add_constant(tazza_graph *graph, const char *name,
                                                const tazza_value *tensor, tazza_edge **out,
                                                tazza_error *err);
/* `op` is an operator of `tazza ops`, with any attributes: "Conv strides=[2,2] group=4". The prefix
 * "tazza." may be left off. An input is NULL if it is absent, or is to be connected later.
 * `outputs`, unless NULL, gets the node's `output_count` edges, and `out`, unless NULL, the node.
 */
TAZZA_API tazza_status tazza_graph_add(tazza_graph *graph, const char *op, const char *name,
                                       tazza_edge *const *inputs, size_t input_count,
                                       tazza_edge **outputs, size_t output_count, tazza_node **out,
                                       tazza_error *err);
/* Any edge can be an output, and one without a name takes this one. */
TAZZA_API tazza_status tazza_graph_add_output(tazza_graph *graph, const char *name,
                                              tazza_edge *edge, tazza_error *err);
/* States an edge's type and shape, for validation to check; or changes those of an input. */
TAZZA_API tazza_status tazza_graph_declare(tazza_graph *graph, tazza_edge *edge, tazza_dtype dtype,
                                           int rank, const tazza_dim *dims, tazza_error *err);

/* ---- Attributes ---- */

typedef enum tazza_attribute_type {
    TAZZA_ATTRIBUTE_INT = 0,
    TAZZA_ATTRIBUTE_FLOAT = 1,
    TAZZA_ATTRIBUTE_STRING = 2,
    TAZZA_ATTRIBUTE_TENSOR = 3,
    TAZZA_ATTRIBUTE_GRAPH = 4,
    TAZZA_ATTRIBUTE_TYPE = 5, /* only in loaded graphs, and shown without its value */
    TAZZA_ATTRIBUTE_INTS = 6,
    TAZZA_ATTRIBUTE_FLOATS = 7,
    TAZZA_ATTRIBUTE_STRINGS = 8,
} tazza_attribute_type;

typedef struct tazza_attribute {
    const char *name;
    tazza_attribute_type type;
    size_t count; /* of a list */
    union {
        int64_t i;
        double f;
        tazza_string s;
        const tazza_value *tensor;
        const tazza_graph *graph; /* NULL when it is read: see tazza_graph_subgraph */
        const int64_t *ints;
        const float *floats;
        const tazza_string *strings;
    } value;
} tazza_attribute;

/* Adds or replaces. A subgraph must be connected and free of cycles. */
TAZZA_API tazza_status tazza_graph_set_attribute(tazza_graph *graph, tazza_node *node,
                                                 const tazza_attribute *attribute,
                                                 tazza_error *err);
TAZZA_API tazza_status tazza_graph_remove_attribute(tazza_graph *graph, tazza_node *node,
                                                    const char *name, tazza_error *err);
/* A copy of one of a node's subgraphs, which the caller frees. It can be edited and set again. */
TAZZA_API tazza_status tazza_graph_subgraph(const tazza_graph *graph, const tazza_node *node,
                                            const char *attribute, tazza_graph **out,
                                            tazza_error *err);
/* Hands an edge to the node's subgraphs, each of which ends its inputs with one for every capture.
 * The node's own inputs end with its captures likewise. */
TAZZA_API tazza_status tazza_graph_capture(tazza_graph *graph, tazza_node *node, tazza_edge *edge,
                                           tazza_error *err);

/* ---- Editing ---- */

/* Sets an input of a node, or disconnects it if `edge` is NULL. Inputs are added as needed, unless
 * the node has captures. */
TAZZA_API tazza_status tazza_graph_connect(tazza_graph *graph, tazza_node *node, size_t input,
                                           tazza_edge *edge, tazza_error *err);
/* Makes the outputs and nodes that read `old` read `with`, except for the nodes that `with` is
 * computed from. So layers are inserted by adding them after `old`, and then replacing it. */
TAZZA_API tazza_status tazza_graph_replace(tazza_graph *graph, tazza_edge *old, tazza_edge *with,
                                           tazza_error *err);
TAZZA_API tazza_status tazza_graph_rename(tazza_graph *graph, tazza_edge *edge, const char *name,
                                          tazza_error *err);
/* Whatever still reads its outputs is then unconnected. */
TAZZA_API tazza_status tazza_graph_remove(tazza_graph *graph, tazza_node *node, tazza_error *err);
TAZZA_API tazza_status tazza_graph_remove_output(tazza_graph *graph, const char *name,
                                                 tazza_error *err);
/* Removes the nodes and inputs that no output needs. */
TAZZA_API tazza_status tazza_graph_prune(tazza_graph *graph, tazza_error *err);

/* ---- Visiting ---- */

/* These three return NULL past the last one. Nodes are in the order in which they were added, and
 * after a validation in one in which they can run. `name` may be NULL. */
TAZZA_API tazza_node *tazza_graph_node(const tazza_graph *graph, size_t index);
TAZZA_API tazza_edge *tazza_graph_input(const tazza_graph *graph, size_t index);
TAZZA_API tazza_edge *tazza_graph_output(const tazza_graph *graph, size_t index, const char **name);
/* The first node of that name; or NULL. */
TAZZA_API tazza_node *tazza_graph_find_node(const tazza_graph *graph, const char *name);
/* The output or edge of that name, or else the first output of the node of that name; or NULL. */
TAZZA_API tazza_edge *tazza_graph_find_edge(const tazza_graph *graph, const char *name);
/* The next node from position `*cursor` on that reads the edge; or NULL. Start with zero. */
TAZZA_API tazza_node *tazza_graph_reader(const tazza_graph *graph, const tazza_edge *edge,
                                         size_t *cursor);

TAZZA_API const char *tazza_node_op(const tazza_node *node);
TAZZA_API const char *tazza_node_name(const tazza_node *node); /* or NULL */
TAZZA_API size_t tazza_node_input_count(const tazza_node *node);
TAZZA_API size_t tazza_node_output_count(const tazza_node *node);
/* NULL if it is absent. */
TAZZA_API tazza_edge *tazza_node_input(const tazza_node *node, size_t index);
TAZZA_API tazza_edge *tazza_node_output(const tazza_node *node, size_t index);
/* False past the last one. */
TAZZA_API bool tazza_node_attribute(const tazza_node *node, size_t index, tazza_attribute *out);

/* Each is NULL if the edge has none. */
TAZZA_API const char *tazza_edge_name(const tazza_edge *edge);
TAZZA_API tazza_node *tazza_edge_producer(const tazza_edge *edge);
TAZZA_API const tazza_value *tazza_edge_constant(const tazza_edge *edge);

/* ---- Validating ---- */

typedef enum tazza_validation {
    TAZZA_INFER_AND_VALIDATE = 0, /* what is not declared is inferred */
    TAZZA_VALIDATE_ONLY = 1,      /* every output of every node must have a declared shape */
} tazza_validation;

/* Finds unconnected inputs, cycles, wrong attributes, types and shapes, and declarations that
 * differ from what is inferred. The error names the node. */
TAZZA_API tazza_status tazza_graph_validate(tazza_graph *graph, tazza_validation mode,
                                            tazza_error *err);
/* What inference finds for an edge. It infers the whole graph if that has changed. */
TAZZA_API tazza_status tazza_graph_infer(tazza_graph *graph, const tazza_edge *edge,
                                         tazza_abstract **out, tazza_error *err);
/* Validates the graph, and makes a model to save, analyse or run. The model does not depend on it.
 * As on loading, what a file declared of its outputs is here only a hint. */
TAZZA_API tazza_status tazza_graph_build(tazza_graph *graph, tazza_model **out, tazza_error *err);

/* ---- Differentiating ---- */

/* A copy of the graph, which the caller frees, with a further output "NAME_grad" for each of the
 * named edges `wrt`: the gradient of the sum of the elements of `y`. All are tensors of floats. The
 * error names every operator on the way that has no gradient. */
TAZZA_API tazza_status tazza_graph_differentiate(const tazza_graph *graph, const tazza_edge *y,
                                                 tazza_edge *const *wrt, size_t count,
                                                 tazza_graph **out, tazza_error *err);

#ifdef __cplusplus
}
#endif
#endif
