/* Steps that the quantised products and convolutions share. */
#ifndef TZ_OPS_QUANT_REQUANTIZE_H
#define TZ_OPS_QUANT_REQUANTIZE_H

#include "ops/math/elementwise.h"

/* `x` less its zero point, which may be NULL, in a float type. */
tz_value *tz_emit_centred(tz_builder *b, tz_value *x, tz_value *zero_point, tazza_dtype dtype);

/* Turns sums of products into codes of the zero point's type. Everything broadcasts. Each step
 * rounds to float32, and the scales combine as left * right / result, as in ONNX Runtime. */
tz_value *tz_emit_requantized(tz_builder *b, tz_value *sums, tz_value *left_scale,
                              tz_value *right_scale, tz_value *result_scale, tz_value *zero_point);

/* A scale or zero point of one element as a scalar, and a vector with `trailing` more axes of size
 * 1. NULL gives NULL. */
tz_value *tz_emit_parameter(tz_builder *b, tz_value *parameter, int trailing);

#endif
