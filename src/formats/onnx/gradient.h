/* ONNX's Gradient operator, which names tensors of its graph and so cannot outlive the reader.
 * Small builds lack it: use it there only under TZ_WITH(training). */
#ifndef TZ_FORMATS_ONNX_GRADIENT_H
#define TZ_FORMATS_ONNX_GRADIENT_H

#include "base/table.h"
#include "graph/op.h"

extern const tz_op tz_onnx_gradient;

/* Writes out each such node of a main graph, if it has any, in ordinary operators. `values` holds
 * the graph's values by name. */
tazza_status tz_onnx_expand_gradients(tz_arena *arena, tz_graph **graph, const tz_table *values,
                                      tazza_error *err);

#endif
