/* The operators' own logic of shapes, as plans show it to plug-ins. */
#ifndef TZ_BACKENDS_PLUGIN_GEOMETRY_H
#define TZ_BACKENDS_PLUGIN_GEOMETRY_H

#include "graph/op.h"
#include "tazza/backend.h"

/* Sets the windows, places or filters of a view whose tensors have their real sizes. */
void tz_view_geometry(tz_arena *arena, const tz_node *node, tazza_backend_node *view);

#endif
