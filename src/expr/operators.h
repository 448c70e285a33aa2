/* The operators that only expressions use. They are kept out of the operator set, so that no file
 * can name them: one holds the address of a function. */
#ifndef TZ_EXPR_OPERATORS_H
#define TZ_EXPR_OPERATORS_H

#include "graph/op.h"

extern const tz_op tz_op_draw;

/* Like tz_op_find, with these too. */
const tz_op *tz_lazy_find_op(const char *name);

#endif
