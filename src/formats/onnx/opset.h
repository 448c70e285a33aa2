/* Which opset a graph is written in: the lowest, from 13 up, that spells each node as it is. */
#ifndef TZ_FORMATS_ONNX_OPSET_H
#define TZ_FORMATS_ONNX_OPSET_H

#include "base/table.h"
#include "graph/op.h"

typedef struct tz_opsets {
    int standard;
    int ml;                       /* 0 while unused */
    TZ_LIST(const char *) others; /* domains, which all have one version */
    tz_table defaults;            /* by an operator's name, a node that has just its defaults */
} tz_opsets;

/* For an inferred graph and its subgraphs. */
tz_opsets tz_choose_opsets(tz_arena *arena, const tz_graph *graph);
int tz_ir_version(const tz_opsets *opsets);
/* False for an attribute that says what its absence would. */
bool tz_attr_is_needed(tz_opsets *opsets, const tz_node *node, const tz_attr *attr);

#endif
