/* Whether strided tensors share bytes. The answers are exact, except that a search that takes too
 * long, on strides with little in common, says that they do. */
#ifndef TZ_EXPR_OVERLAP_H
#define TZ_EXPR_OVERLAP_H

#include "expr/node.h"

bool tz_lazy_overlap(const tazza_expr *a, const tazza_expr *b);
bool tz_lazy_overlaps_itself(const tazza_expr *x);
/* Whether `a`, broadcast to the shape of `b`, has each element in the same bytes. */
bool tz_lazy_same_places(const tazza_expr *a, const tazza_expr *b);

#endif
