/* Standard operators in the place of our own integer ones, for writing ONNX. */
#ifndef TZ_FORMATS_ONNX_SUBSTITUTES_H
#define TZ_FORMATS_ONNX_SUBSTITUTES_H

#include "graph/builder.h"

typedef enum tz_fidelity { TZ_NO_SUBSTITUTE, TZ_EXACT, TZ_ROUNDS_DIFFERENTLY } tz_fidelity;

/* Replaces the node's outputs, if it has a substitute. */
tz_fidelity tz_substitute(tz_builder *b, const tz_node *node);

#endif
