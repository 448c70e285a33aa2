/* What operators of every family share. An operator's file includes this alone. */
#ifndef TZ_OPS_SUPPORT_H
#define TZ_OPS_SUPPORT_H

#include "graph/builder.h"
#include "ops/ops.h"
#include "tensor/strides.h"

/* ---- Inference ---- */

/* These name the node, and the inputs that the last clashing dimensions came from. */
tazza_status tz_infer_fail(tz_infer *cx, tazza_status status, const char *format, ...)
    TZ_PRINTF(3, 4);

/* Sets an output, refusing a rank above TZ_MAX_RANK or a negative size. NULL `dims` are unknown. */
tazza_status tz_infer_tensor(tz_infer *cx, int output, tazza_dtype dtype, int rank,
                             const tz_dim *dims);
/* Gives an output the type and shape of `like`, which may be of unknown rank. */
tazza_status tz_infer_like(tz_infer *cx, int output, const tz_fact *like);
/* A whole `infer`: output 0 is like input 0. */
tazza_status tz_infer_same(tz_infer *cx);

/* Requires `*a` to equal `b`. False if it cannot; otherwise the equality is learnt, and `*a`
 * becomes the better known of the two. */
bool tz_unify(tz_infer *cx, tz_dim *a, tz_dim b);
/* Broadcasts the shape in `*rank` and `dims` with another, in place. False if they cannot be. */
bool tz_broadcast(tz_infer *cx, int *rank, tz_dim *dims, int other_rank, const tz_dim *other);
/* False if `from` certainly does not broadcast to exactly the given shape. */
bool tz_broadcasts_to(tz_infer *cx, const tz_fact *from, int rank, const tz_dim *dims);
/* Gives output 0 the broadcast shape of all inputs, which may be of unknown rank. */
tazza_status tz_infer_broadcast(tz_infer *cx, tazza_dtype dtype);

/* Refuses an axis outside [-rank, rank), and counts a negative one from the end. */
tazza_status tz_infer_axis(tz_infer *cx, int64_t axis, int rank, int *out);
/* Refuses an input, if present and of known rank, whose rank is outside [least, most]. */
tazza_status tz_infer_rank(tz_infer *cx, int input, int least, int most);
/* Refuses an input, if present, that certainly does not have exactly one element. */
tazza_status tz_infer_single(tz_infer *cx, int input);

/* ---- Kernels ---- */

tazza_status tz_call_fail(const tz_call *call, tazza_status status, const char *format, ...)
    TZ_PRINTF(3, 4);
/* Shapes an output of a dynamic operator and gives it zeroed memory. For an output that the node
 * does not have, the result is a tensor that nothing reads. */
tz_data *tz_call_output(const tz_call *call, int output, tazza_dtype dtype, int rank,
                        const int64_t *dims);
/* Runs the operator's `infer` on the inputs as they are, for a dynamic one to check them with. */
tazza_status tz_call_check(const tz_call *call);
/* A whole `reference`, for views: copies the bytes of input 0. */
tazza_status tz_reference_copy(const tz_call *call);

/* A whole `reference`, for an operator that has `places`. */
tazza_status tz_reference_places(const tz_call *call);

/* For an axis that inference has checked. */
static inline int tz_axis(int64_t axis, int rank) { return (int)(axis < 0 ? axis + rank : axis); }

#endif
