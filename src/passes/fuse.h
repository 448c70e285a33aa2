/* The fuser, which back ends share: it gathers elementwise nodes into programs. */
#ifndef TZ_PASSES_FUSE_H
#define TZ_PASSES_FUSE_H

#include "graph/builder.h"

typedef enum tz_fusion_role {
    TZ_FUSE_NEVER,
    TZ_FUSE_ELEMENTWISE,
    TZ_FUSE_CLOSING, /* a reduction, which can end a program */
    TZ_FUSE_ANCHOR,  /* a product or convolution, to which a program can be the epilogue */
} tz_fusion_role;

/* A group as one node. Its attribute "body" is a graph with an input for each of the node's, with
 * no constants, and whose last node gives the one output. An anchor is the body's first node, and
 * its inputs are the first ones. A group has no anchor if a reduction closes it. */
extern const tz_op tz_op_fused;

/* Turns every node that has a role into part of a fused node, of at most `most_nodes`. */
void tz_fuse(tz_builder *b, tz_fusion_role (*role_of)(const tz_node *node), int most_nodes);

#endif
