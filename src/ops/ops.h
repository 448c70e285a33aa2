/* The one operator set: ONNX at its newest opset, and a few more. */
#ifndef TZ_OPS_OPS_H
#define TZ_OPS_OPS_H

#include "graph/op.h"

/* NULL if there is none of that name. */
const tz_op *tz_op_find(const char *name);
/* Lets tz_op_find see a caller's operator. It and the arena last for ever, and one thread at a time
 * may add. */
void tz_op_register(tz_arena *arena, const tz_op *op);
/* Every built-in operator, family by family; NULL past the last. */
const tz_op *tz_op_at(size_t index);

/* A family lists its operators once, in its list.h, as `#define TZ_MATH_OPS(X) X(abs) X(add)`. That
 * declares tz_op_abs and tz_op_add, and registers them. */
#include "ops/control/list.h"
#include "ops/detection/list.h"
#include "ops/fused/list.h"
#include "ops/gradient/list.h"
#include "ops/image/list.h"
#include "ops/legacy/list.h"
#include "ops/linalg/list.h"
#include "ops/math/list.h"
#include "ops/microsoft/list.h"
#include "ops/ml/list.h"
#include "ops/nn/list.h"
#include "ops/quant/list.h"
#include "ops/random/list.h"
#include "ops/reduce/list.h"
#include "ops/segment/list.h"
#include "ops/sequence/list.h"
#include "ops/shape/list.h"
#include "ops/signal/list.h"
#include "ops/text/list.h"
#include "ops/training/list.h"

#define TZ_ALL_OPS(X)   \
    TZ_CONTROL_OPS(X)   \
    TZ_DETECTION_OPS(X) \
    TZ_FUSED_OPS(X)     \
    TZ_GRADIENT_OPS(X)  \
    TZ_IMAGE_OPS(X)     \
    TZ_LEGACY_OPS(X)    \
    TZ_LINALG_OPS(X)    \
    TZ_MATH_OPS(X)      \
    TZ_MICROSOFT_OPS(X) \
    TZ_ML_OPS(X)        \
    TZ_NN_OPS(X)        \
    TZ_QUANT_OPS(X)     \
    TZ_RANDOM_OPS(X)    \
    TZ_REDUCE_OPS(X)    \
    TZ_SEGMENT_OPS(X)   \
    TZ_SEQUENCE_OPS(X)  \
    TZ_SHAPE_OPS(X)     \
    TZ_SIGNAL_OPS(X)    \
    TZ_TEXT_OPS(X)      \
    TZ_TRAINING_OPS(X)

#define TZ_DECLARE_OP(name) extern const tz_op tz_op_##name;
TZ_ALL_OPS(TZ_DECLARE_OP)

/* Reshape's `infer` for showing a model. It takes a factor of the input's count, or the `n // k` of
 * a split axis, not to be the 0 that copies an axis. That keeps sizes readable, but is not true of
 * every run, so nothing that runs may rest on it. */
tazza_status tz_infer_reshape_as_written(tz_infer *cx);

#endif
