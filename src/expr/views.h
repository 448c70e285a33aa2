#ifndef TZ_EXPR_VIEWS_H
#define TZ_EXPR_VIEWS_H

#include "expr/node.h"

/* The same slice of `x` as the node `slice` is of its own input. */
tazza_expr *tz_lazy_slice_like(const tazza_expr *x, const tazza_expr *slice);

#endif
