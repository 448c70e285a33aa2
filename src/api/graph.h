/* What a tazza_graph holds. Its public nodes and edges are the tz_node and tz_value themselves. */
#ifndef TZ_API_GRAPH_H
#define TZ_API_GRAPH_H

#include "formats/formats.h"
#include "tazza/graph.h"

enum { TZ_MAX_NODE_EDGES = 1 << 20 };

typedef struct tz_edge {
    tz_value *value;
    const tz_fact *declared; /* by the caller; an input has its declaration in its port */
    const tz_fact *inferred; /* while the graph's own `inferred` is set */
    bool is_input;
} tz_edge;

/* Its nodes need not be checked, in order or connected, and only its constants have facts. */
struct tazza_graph {
    tz_arena arena; /* holds all of it, this struct included */
    tz_document document;
    TZ_LIST(tz_edge *) edges; /* all that it ever had */
    tz_table by_address;      /* to the tz_edge of a value, and to each node that is in the graph */
    tz_table by_name;         /* to values */
    tz_arena *inference;
    const tz_graph *inferred; /* a checked copy in `inference`; NULL after each edit */
    int next_position;        /* by which messages call a node without a name */
};

/* The arguments of any public function, for its body under the guard. */
typedef struct tz_edit {
    tazza_graph *graph;
    tazza_error *err; /* never NULL in a body */
    tz_arena *scratch;
    tz_node *node;
    tz_value *edge, *other;
    const char *name;
    const void *argument;
    void *result;
} tz_edit;

typedef tazza_status tz_edit_body(tz_edit *e);

typedef enum tz_edit_needs {
    TZ_NEEDS_NODE = 1 << 0,
    TZ_NEEDS_EDGE = 1 << 1,
    TZ_NEEDS_NAME = 1 << 2,
    TZ_ONLY_READS = 1 << 3,
} tz_edit_needs;

/* Checks that the arguments are there and are the graph's, and runs the body. */
tazza_status tz_graph_perform(tz_edit_body *body, unsigned needs, tz_edit *e);

/* NULL for a value of another graph. */
tz_edge *tz_edge_of(const tazza_graph *graph, const tz_value *value);
tz_edge *tz_edge_adopt(tazza_graph *graph, tz_value *value);
void tz_node_enrol(tazza_graph *graph, const tz_node *node, bool is_in_graph);

/* A clone of the graph, whatever state it is in, that holds its constants. `values`, unless NULL,
 * gets the copy of each of `edges`. */
tz_graph *tz_graph_snapshot(tz_arena *arena, const tazza_graph *graph, tz_value ***values);
/* Copies all of a document but its graph. */
tz_document tz_document_around(tz_arena *arena, const tz_document *document, tz_graph *graph);
/* A new graph, which does not depend on the document. */
tazza_status tz_graph_from_document(const tazza_allocator *allocator, const tz_document *document,
                                    tazza_graph **out, tazza_error *err);
/* A snapshot in running order, whose nodes are connected and checked. */
tazza_status tz_graph_checked(tz_arena *arena, const tazza_graph *graph, tz_graph **out,
                              tz_value ***values, tazza_error *err);

#endif
