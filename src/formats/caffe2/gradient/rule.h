/* Which blobs the gradient of an operator reads and writes. */
#ifndef TZ_FORMATS_CAFFE2_GRADIENT_RULE_H
#define TZ_FORMATS_CAFFE2_GRADIENT_RULE_H

#include "formats/caffe2/formula.h"
#include "formats/caffe2/gradient/gradient.h"

/* A gradient operator's blobs, by the part that they play for the forward operator. */
typedef struct tz_c2_backward {
    tz_c2_context *c;
    tz_c2_op op;             /* the forward operator, so far with only its type and arguments */
    tz_value **x, **y, **dy; /* its inputs, outputs and their gradients; NULL where not given */
    int x_count, y_count;
} tz_c2_backward;

typedef struct tz_c2_rule {
    tz_c2_schema schema; /* of its gradient operator; without a name if it needs none */
    const char *forward;
    /* A line for each form, in the names of the forward operator's signature:
     *
     *     "W_grad, X_grad = ConvGradient(X, W, Y_grad, no_bias=1) if some_flag\n"
     *
     * The first whose operands exist, and whose flag is set, is the one for an operator. The call
     * inherits its arguments, and `name=None` drops one. Without a call, a gradient is passed on as
     * it is. `X_grad[indices]` is sparse. `*inputs`, `*even_inputs`, `*odd_inputs` and `*outputs`
     * stand for several, and `_` for a blob that plays no part. "none\n" ends the gradient. */
    const char *forms;
    /* Sets inputs that the form lacks: to their values where the gradient depends on those, and
     * else to anything of their shapes. What it leaves out is like the input before, or for the
     * first, like the first output. May be NULL. */
    void (*restore)(tz_c2_backward *g);
    /* Stands in for the forward translation, by the choices that it made then. Gives output 0.
     * May be NULL. */
    tz_value *(*replay)(tz_c2_backward *g);
    bool unlisted; /* it is run, but is not the gradient that `forward` gets */
} tz_c2_rule;

/* ---- forms.c ---- */

typedef struct tz_c2_role {
    enum { TZ_C2_NO_PART, TZ_C2_INPUT, TZ_C2_OUTPUT } side;
    int index;
    bool is_gradient;
} tz_c2_role;

/* Finds the form that the operator has, and gives the role of each input and then each output. */
const tz_c2_role *tz_c2_find_roles(tz_c2_context *c, const tz_c2_rule *rule,
                                   const tz_c2_schema *forward);

/* ---- restore.c ---- */

void tz_c2_restore_dividend(tz_c2_backward *g);
void tz_c2_restore_logarithm(tz_c2_backward *g);
void tz_c2_restore_rsqrt(tz_c2_backward *g);
void tz_c2_restore_softplus(tz_c2_backward *g);
void tz_c2_restore_clipped(tz_c2_backward *g);
void tz_c2_restore_channel_bias(tz_c2_backward *g);
void tz_c2_restore_feature_bias(tz_c2_backward *g);
void tz_c2_restore_unpadded(tz_c2_backward *g);
void tz_c2_restore_from_shape(tz_c2_backward *g);
void tz_c2_restore_tile(tz_c2_backward *g);
void tz_c2_restore_target_shape(tz_c2_backward *g);
void tz_c2_restore_batch_axis(tz_c2_backward *g);
void tz_c2_restore_row_for_each(tz_c2_backward *g);
void tz_c2_restore_segments(tz_c2_backward *g);
void tz_c2_restore_picked_rows(tz_c2_backward *g);

tz_value *tz_c2_replay_dropout(tz_c2_backward *g);
tz_value *tz_c2_replay_top_k(tz_c2_backward *g);

#endif
