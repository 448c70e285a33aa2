/* The gradients that are too long to stand beside their operators. */
#ifndef TZ_OPS_NN_GRADIENTS_H
#define TZ_OPS_NN_GRADIENTS_H

#include "ops/derivatives.h"

tz_gradient tz_conv_gradient, tz_conv_transpose_gradient, tz_deform_conv_gradient;
tz_gradient tz_batch_normalization_gradient;
tz_gradient tz_group_normalization_gradient; /* InstanceNormalization's too */
tz_gradient tz_layer_normalization_gradient; /* RMSNormalization's too */
tz_gradient tz_recurrent_gradient, tz_linear_attention_gradient;

#endif
