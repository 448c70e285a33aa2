/* The one graph: nodes in running order, joined by values. All of it lives in an arena. */
#ifndef TZ_GRAPH_GRAPH_H
#define TZ_GRAPH_GRAPH_H

#include "abstract/fact.h"

enum { TZ_MAX_NESTING = 64 }; /* of subgraphs, functions and containers */

typedef struct tz_op tz_op;
typedef struct tz_node tz_node;
typedef struct tz_graph tz_graph;

/* An edge: a node's output, a graph's input, or a constant. It belongs to one graph. */
typedef struct tz_value tz_value;
struct tz_value {
    const char *name;        /* the model's own, or NULL for one that Tazza made */
    tz_node *producer;       /* NULL for an input or a constant */
    const tz_data *constant; /* NULL for an input, even one with a default */
    const tz_fact *fact;     /* what inference found; NULL before it */
    tz_value *replacement;   /* see tz_replace */
    int id;                  /* below its graph's value_count */
    int uses;                /* as a node's input or the graph's output; see tz_graph_count_uses */
    bool is_literal;         /* a constant that its file has as a node, and not among its weights */
};

typedef enum tz_attr_type {
    TZ_ATTR_INT,
    TZ_ATTR_FLOAT,
    TZ_ATTR_STRING,
    TZ_ATTR_TENSOR,
    TZ_ATTR_GRAPH,
    TZ_ATTR_TYPE,
    TZ_ATTR_INTS,
    TZ_ATTR_FLOATS,
    TZ_ATTR_STRINGS,
} tz_attr_type;

typedef struct tz_attr {
    const char *name;
    tz_attr_type type;
    int64_t count; /* of a list */
    union {
        int64_t i;
        double f;
        tazza_string s; /* these strings also end in NUL */
        const tz_data *tensor;
        tz_graph *graph;
        const tz_fact *fact;
        const int64_t *ints;
        const float *floats;
        const tazza_string *strings;
    };
} tz_attr;

/* Where a node came from. Passes hand it on to the nodes that replace it. */
typedef struct tz_origin {
    const char *name; /* or NULL */
    const char *op;   /* as the file spelt it */
    int position;     /* among the nodes of its graph in the file */
} tz_origin;

/* Subgraphs are closed. The outer values that they read are the node's last `capture_count` inputs,
 * and each of the node's subgraphs ends its inputs with that many, in the same order. So no pass
 * can overlook them. */
struct tz_node {
    const tz_op *op;
    tz_origin origin;
    tz_value **inputs;  /* NULL where an optional one is absent */
    tz_value **outputs; /* likewise */
    int input_count, output_count, capture_count;
    TZ_LIST(tz_attr) attrs;
    const struct tz_backend *backend; /* set by the partition */
};

typedef struct tz_port {
    const char *name;
    tz_value *value;
    /* What the file says, or NULL. It binds the inputs of the main graph; elsewhere it is a hint.
     */
    const tz_fact *declared;
    const tz_data *fallback; /* an input's default, or NULL */
    /* Of a quantised tensor, whose code q stands for scale * (q - zero_point); else zero. */
    float scale;
    int32_t zero_point;
    bool is_variable; /* see tz_graph */
} tz_port;

struct tz_graph {
    const char *name;
    TZ_LIST(tz_port) inputs;
    TZ_LIST(tz_port) outputs;
    TZ_LIST(tz_node *) nodes;
    int value_count;
    /* So many of the last inputs of a main graph are variables. Each starts as its default, and a
     * run leaves its next value in the output at the same distance from the end. */
    size_t variable_count;
    /* Set by inference on a subgraph that cannot succeed, which matters only if it is ever run. Its
     * values then have no facts to rely on, and passes leave it alone. */
    const tazza_error *failure;
};

tz_graph *tz_graph_create(tz_arena *arena, const char *name);
/* Names and data are borrowed, here and below. A constant comes with its fact. */
tz_value *tz_value_create(tz_arena *arena, tz_graph *graph, const char *name);
tz_value *tz_constant_create(tz_arena *arena, tz_graph *graph, const char *name,
                             const tz_data *data);
/* A node with copies of `inputs` and with new, unnamed outputs. It is not yet in graph->nodes. */
tz_node *tz_node_create(tz_arena *arena, tz_graph *graph, const tz_op *op, tz_value *const *inputs,
                        int input_count, int output_count);

/* A copy of the structure, names, attributes, declared facts and subgraphs, with values numbered
 * afresh. Constants and defaults are borrowed from the original, and nothing else is. Only
 * constants have facts. */
tz_graph *tz_graph_clone(tz_arena *arena, const tz_graph *graph);
/* Moves the ports of variables to the end again, after others were added or removed. If the two
 * sides no longer pair up, they all become plain ports. */
void tz_graph_group_variables(tz_arena *arena, tz_graph *graph);
/* How many ports a caller sees: those before the variables'. */
static inline size_t tz_plain_inputs(const tz_graph *graph) {
    return graph->inputs.count - graph->variable_count;
}
static inline size_t tz_plain_outputs(const tz_graph *graph) {
    return graph->outputs.count - graph->variable_count;
}
/* Sets `uses` on the values of this graph, though not of its subgraphs. */
void tz_graph_count_uses(tz_graph *graph);
/* Removes the nodes that no output needs and that have no effect, then counts uses. */
void tz_graph_sweep(tz_graph *graph);

/* What stands for `value` now (see tz_replace); NULL gives NULL. */
tz_value *tz_value_resolve(tz_value *value);
/* Whether the operator of the node, or of any node in its subgraphs, has one of the tz_op_flags. */
bool tz_node_has_flag(const tz_node *node, unsigned flags);
/* The node's subgraphs, in the order of its attributes; NULL past the last. */
tz_graph *tz_node_subgraph(const tz_node *node, int index);

/* NULL if absent or past the end. */
static inline tz_value *tz_input(const tz_node *n, int i) {
    return i < n->input_count ? n->inputs[i] : NULL;
}
static inline tz_value *tz_output(const tz_node *n, int i) {
    return i < n->output_count ? n->outputs[i] : NULL;
}

/* NULL if absent. A checked node has every attribute that is required or has a default. */
const tz_attr *tz_attr_find(const tz_node *node, const char *name);
/* An absent attribute reads as zero, "", NULL or an empty list. */
int64_t tz_attr_int(const tz_node *node, const char *name);
double tz_attr_float(const tz_node *node, const char *name);
const char *tz_attr_string(const tz_node *node, const char *name);
bool tz_attr_is(const tz_node *node, const char *name, const char *text);
const int64_t *tz_attr_ints(const tz_node *node, const char *name, int64_t *count);
const tz_data *tz_attr_tensor(const tz_node *node, const char *name);
tz_graph *tz_attr_graph(const tz_node *node, const char *name);
/* Adds or replaces. What the attribute points to is borrowed. */
void tz_attr_set(tz_arena *arena, tz_node *node, tz_attr attr);
void tz_attr_remove(tz_node *node, const char *name);

/* `MatMul "fc1"`, or `MatMul (node 12)` for one without a name. */
tz_label tz_show_node(const tz_node *node);
/* Like tz_fail, with the node's label and a colon before the message. */
tazza_status tz_node_fail(tazza_error *err, tazza_status status, const tz_node *node,
                          const char *format, ...) TZ_PRINTF(4, 5);

#endif
