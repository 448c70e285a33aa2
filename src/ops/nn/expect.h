/* Checks for operators whose inputs and attributes constrain each other. */
#ifndef TZ_OPS_NN_EXPECT_H
#define TZ_OPS_NN_EXPECT_H

#include "ops/support.h"

/* Refuses an input, if present, that cannot have this shape. `dims` become the better known. */
tazza_status tz_expect_shape(tz_infer *cx, const tz_fact *input, const char *name, int rank,
                             tz_dim *dims);
/* Reads an integer attribute that counts something, from `least` to INT32_MAX. */
tazza_status tz_expect_count(tz_infer *cx, const char *name, int64_t least, int64_t *count);

#endif
