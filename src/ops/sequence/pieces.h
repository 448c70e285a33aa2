/* A tensor as a row of pieces along one axis. */
#ifndef TZ_OPS_SEQUENCE_PIECES_H
#define TZ_OPS_SEQUENCE_PIECES_H

#include "ops/support.h"

/* Uninitialised room for `size` entries along `axis`. With `drop_axis`, `size` is 1 and the piece
 * lacks that axis. */
tz_data tz_new_piece(tz_arena *arena, const tz_data *whole, int axis, int64_t size, bool drop_axis);
/* Copy `size` entries from `start` along `axis`, to the piece and from it. */
void tz_get_piece(const tz_data *whole, int axis, int64_t start, int64_t size,
                  const tz_data *piece);
void tz_put_piece(const tz_data *whole, int axis, int64_t start, int64_t size,
                  const tz_data *piece);

/* `item` with `size` inserted before `axis`, which counts among the axes of the result. */
tazza_status tz_infer_stack(tz_infer *cx, int output, const tz_fact *item, int64_t axis,
                            tz_dim size);
/* The same for a kernel: makes the output, and gives the axis counted from the front. */
tazza_status tz_call_stack(const tz_call *call, int output, const tz_data *item, int64_t axis,
                           int64_t size, tz_data **stack, int *stack_axis);
/* Refuses an axis outside [-rank, rank), and counts a negative one from the end. */
tazza_status tz_call_axis(const tz_call *call, int64_t axis, int rank, int *out);

#endif
