/* What inference learnt of the inputs: that a size is a constant, or equals another. Passes rely on
 * that, and may remove the very node that would have refused other sizes. */
#ifndef TZ_RUNTIME_ASSUMPTIONS_H
#define TZ_RUNTIME_ASSUMPTIONS_H

#include "runtime/frame.h"

typedef TZ_LIST(struct tz_assumption) tz_assumptions;

/* From the inputs of an inferred graph. */
tz_assumptions tz_assumptions_create(tz_arena *arena, tz_arena *scratch, const tz_graph *graph);
bool tz_assumptions_hold(const tz_assumptions *assumptions, tz_frame *frame);

#endif
