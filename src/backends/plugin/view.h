/* Nodes as the public back-end interface shows them. */
#ifndef TZ_BACKENDS_PLUGIN_VIEW_H
#define TZ_BACKENDS_PLUGIN_VIEW_H

#include "graph/op.h"
#include "tazza/backend.h"

/* From the facts on the node's values. It borrows from the node, and from its constants. */
const tazza_backend_node *tz_view_node(tz_arena *arena, const tz_node *node);
/* The same for a call in a plan, whose inputs have the static facts `in`. */
tazza_status tz_view_call(tz_arena *arena, const tz_call *call, const tz_fact *const *in,
                          const tazza_backend_node **out);

#endif
