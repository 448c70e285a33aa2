/* Standard operators in the place of integer ones that ONNX, or ONNX Runtime, lacks. */
#ifndef TZ_FORMATS_ONNX_SUBSTITUTES_H
#define TZ_FORMATS_ONNX_SUBSTITUTES_H

#include "graph/builder.h"

typedef enum tz_fidelity { TZ_NO_SUBSTITUTE, TZ_EXACT, TZ_ROUNDS_DIFFERENTLY } tz_fidelity;

/* Replaces the node's outputs, if it has a substitute. */
tz_fidelity tz_substitute(tz_builder *b, const tz_node *node);

#endif
