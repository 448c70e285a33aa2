/* Checking nodes against the schema and attribute texts of their operators. */
#ifndef TZ_GRAPH_SCHEMA_H
#define TZ_GRAPH_SCHEMA_H

#include "graph/op.h"

/* Checks which inputs, outputs and attributes the node has, and adds the attributes' defaults. */
tazza_status tz_node_check(tz_arena *arena, tz_node *node, tazza_error *err);

/* The position of the first input that the node needs and lacks; or -1. */
int tz_node_missing_input(const tz_node *node);

/* For a node that has no operator, or the stand-in of a small build, which has no schema. */
tazza_status tz_refuse_left_out(const tz_node *node, tazza_error *err);

/* Checks the kinds and element types of `in`, which has an entry for each input. `out` gets the
 * element type of each output where the schema settles it, else TAZZA_UNDEFINED. */
tazza_status tz_node_check_types(const tz_node *node, const tz_fact *const *in, tazza_dtype *out,
                                 tazza_error *err);

/* Sets attributes from a text such as "axis=-1 perm=[0,2,1] mode=edge", typed by the schema. */
tazza_status tz_node_parse_attrs(tz_arena *arena, tz_node *node, const char *text,
                                 tazza_error *err);

/* Adds the operator's manual entry: its documentation, inputs, outputs, types and attributes. */
void tz_op_describe(tz_text *text, const tz_op *op);

#endif
