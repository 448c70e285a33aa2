/* Turning the indices of gathers and scatters into places. Input 0 is the data, 1 the indices. */
#ifndef TZ_OPS_SHAPE_INDICES_H
#define TZ_OPS_SHAPE_INDICES_H

#include "ops/shape/common.h"

/* Runs of `width` elements of the data, which start at the elements `at`. */
typedef struct tz_places {
    int64_t count, width;
    int64_t *at;
} tz_places;

/* Refuses an index outside an axis of the data, and counts a negative one from the end. */
tazza_status tz_check_index(const tz_call *call, int axis, int64_t *index);

/* For indices of the data's rank, each of which replaces its own position along "axis". */
tazza_status tz_infer_element_indices(tz_infer *cx);
tazza_status tz_element_places(const tz_call *call, tz_places *out);

/* For indices whose last axis holds tuples, which address the data after `batch` shared axes.
 * `dims`, with room for twice TZ_MAX_RANK, gets the shape addressed; `*rank` may be TZ_UNKNOWN. */
tazza_status tz_infer_tuple_indices(tz_infer *cx, int64_t batch, int *rank, tz_dim *dims);
tazza_status tz_tuple_places(const tz_call *call, int batch, tz_places *out);

#endif
