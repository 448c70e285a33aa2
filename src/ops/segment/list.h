#ifndef TZ_OPS_SEGMENT_LIST_H
#define TZ_OPS_SEGMENT_LIST_H

#define TZ_SEGMENT_OPS(X) \
    X(blend_rows) X(check_range) X(reduce_segments) X(segment_ids) X(update_rows)

#endif
