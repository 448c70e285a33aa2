/* The sliding window of convolutions and pools. */
#ifndef TZ_OPS_NN_WINDOW_H
#define TZ_OPS_NN_WINDOW_H

#include "graph/op.h"

/* The most that a kernel size, stride, dilation or padding may be, so that no position overflows.
 */
enum { TZ_MAX_WINDOW = 1 << 30 };

/* For the attribute text of an operator that slides a window. */
#define TZ_WINDOW_ATTRIBUTES \
    "auto_pad: string = NOTSET, dilations?: ints, pads?: ints, strides?: ints"

/* Along each spatial axis, tap k of output o reads input o * stride + k * dilation - pad_begin.
 * With ceil_mode the last window may reach past pad_end, which stays as declared. */
typedef struct tz_window {
    int rank;
    int64_t input[TZ_MAX_RANK], output[TZ_MAX_RANK], kernel[TZ_MAX_RANK];
    int64_t stride[TZ_MAX_RANK], dilation[TZ_MAX_RANK];
    int64_t pad_begin[TZ_MAX_RANK], pad_end[TZ_MAX_RANK];
} tz_window;

/* Checks strides, dilations, pads, auto_pad and kernel_shape, and gives the `rank` spatial sizes of
 * the output. A NULL `kernel` means kernel_shape. */
tazza_status tz_window_infer(tz_infer *cx, int rank, const tz_dim *input, const tz_dim *kernel,
                             tz_dim *output);
/* The window of a node that inference has accepted on these sizes. */
tz_window tz_window_resolve(const tz_node *node, int rank, const int64_t *input,
                            const int64_t *kernel);

/* The same for a transposed window, with output_padding and output_shape too. The resolved window
 * is that of the convolution being transposed: its `input` is the node's output, and the reverse.
 */
tazza_status tz_window_infer_transposed(tz_infer *cx, int rank, const tz_dim *input,
                                        const tz_dim *kernel, tz_dim *output);
tz_window tz_window_resolve_transposed(const tz_node *node, int rank, const int64_t *input,
                                       const int64_t *kernel);

typedef struct tz_interval {
    int64_t begin, end;
} tz_interval;

/* The i in [0, count) for which start + i * step lies in [0, size); begin <= end. */
static inline tz_interval tz_interval_inside(int64_t start, int64_t step, int64_t count,
                                             int64_t size) {
    int64_t end = start < size ? tz_min(count, tz_ceil_div(size - start, step)) : 0;
    return (tz_interval){start < 0 ? tz_min(end, tz_ceil_div(-start, step)) : 0, end};
}

#endif
