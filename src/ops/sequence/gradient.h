/* A list has no gradient. What reads one looks back for the tensors that it was made from. */
#ifndef TZ_OPS_SEQUENCE_GRADIENT_H
#define TZ_OPS_SEQUENCE_GRADIENT_H

#include "graph/op.h"

tz_gradient tz_sequence_at_gradient, tz_concat_from_sequence_gradient;
/* Of the operators that those two look through. */
tz_gradient tz_list_gradient;

#endif
