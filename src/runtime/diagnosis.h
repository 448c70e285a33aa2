/* Explaining a shape error in the terms of the model that the user wrote. The graph that runs has
 * been fused and transposed, so its own message could name shapes that the model does not have. */
#ifndef TZ_RUNTIME_DIAGNOSIS_H
#define TZ_RUNTIME_DIAGNOSIS_H

#include "runtime/frame.h"

/* A copy of the graph that has only the shapes of its large constants. */
const tz_graph *tz_outline_create(tz_arena *arena, const tz_graph *graph);

/* Infers the outline on the frame's inputs. If that finds the error, it replaces the one in `err`
 * and returns true. */
bool tz_diagnose(const tz_graph *outline, tz_frame *frame, tazza_error *err);

#endif
