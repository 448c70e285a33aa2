#ifndef TZ_OPS_MICROSOFT_QUANTIZED_H
#define TZ_OPS_MICROSOFT_QUANTIZED_H

#include "ops/nn/compose.h"

/* Integers that stand for (data - zero_point) * scale. The zero point may be NULL. */
typedef struct tz_quantized_value {
    tz_value *data, *scale, *zero_point;
} tz_quantized_value;

/* The real product of two such matrices, of the scales' type, summed exactly in integers. */
tz_value *tz_emit_quantized_product(tz_builder *b, tz_quantized_value x, tz_quantized_value y);

#endif
