/* Computing float16 and bfloat16 in float32, for a back end that has kernels only for that. */
#ifndef TZ_PASSES_WIDEN_H
#define TZ_PASSES_WIDEN_H

#include "base/table.h"
#include "graph/builder.h"
#include "passes/passes.h"

/* It lasts for a whole model, so that subgraphs share their widened weights. */
typedef struct tz_widening {
    tz_halves halves;
    tz_table constants;
} tz_widening;

bool tz_has_halves(const tz_graph *graph);
/* Leaves subgraphs alone. A Cast whose result has an id from `first_expanded` on is taken to be
 * part of a composition, which need not round. */
tazza_status tz_widen(tz_builder *b, tz_widening *widening, int first_expanded);

#endif
