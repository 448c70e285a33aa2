/* In a small build, one descriptor stands in for all the operators that are left out. This file is
 * linked first, so code that only compares a node's operator with one of them does not keep it. */
#include "base/selection.h"
#include "graph/schema.h"

#ifdef TZ_SMALL
static tazza_status infer(tz_infer *cx) { return tz_refuse_left_out(cx->node, cx->err); }
static tazza_status run(const tz_call *call) { return tz_refuse_left_out(call->node, call->err); }

__attribute__((unused)) static const tz_op left_out = {
    .name = "", .infer = infer, .reference = run};

#define STAND_IN(name) extern const tz_op tz_op_##name __attribute__((alias("left_out")));
TZ_LEFT_OUT_OPS(STAND_IN)
#endif
