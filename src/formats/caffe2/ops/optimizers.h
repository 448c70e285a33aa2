/* What the optimisers on whole tensors and those on rows share. */
#ifndef TZ_FORMATS_CAFFE2_OPS_OPTIMIZERS_H
#define TZ_FORMATS_CAFFE2_OPS_OPTIMIZERS_H

#include "formats/caffe2/formula.h"

/* sqrt(1 - beta2 ^ t) / (1 - beta1 ^ t) as a float32 scalar, where t is an input plus one. */
tz_value *tz_c2_adam_correction(tz_c2_context *c, int iteration);

#define RATE_TO_ADD "lr: the learning rate, one number; negative to descend\n"
#define EPSILON "epsilon: float = 1e-5: added to the root\n"
#define WEIGHT_DECAY "weight_decay: float = 0: g is grad + weight_decay * param\n"
#define BETAS                                       \
    "beta1: float = 0.9: the weight of the old m\n" \
    "beta2: float = 0.999: the weight of the old v\n"
#define MOMENTUM_ARGUMENTS                                  \
    "momentum: float = 0: the weight of the old velocity\n" \
    "nesterov: bool = 0: the step is (1 + momentum) * the new velocity - momentum * the old\n"

#endif
