/* The arguments that place a window on an image, which convolutions and pools share. */
#ifndef TZ_FORMATS_CAFFE2_OPS_WINDOW_H
#define TZ_FORMATS_CAFFE2_OPS_WINDOW_H

#include "formats/caffe2/context.h"

#define TZ_C2_ORDER_ARGUMENT "order: string = NCHW: or NHWC\n"
#define TZ_C2_PAD_ARGUMENTS                                                                      \
    "pad: int = 0: on every side; or pad_t, pad_l, pad_b and pad_r; or pads, a list of all the " \
    "starts and then all the ends\n"
#define TZ_C2_WINDOW_ARGUMENTS                                                                     \
    "kernel: int: required; or kernel_h and kernel_w; or kernels, a list for any number of axes\n" \
    "stride: int = 1: or stride_h and stride_w, or strides\n" TZ_C2_PAD_ARGUMENTS                  \
    "legacy_pad: int = 0: 1 pads nothing, 2 pads so that the output's size is the input's over "   \
    "the stride, and 3 rounds the output's size up, as Caffe did\n" TZ_C2_ORDER_ARGUMENT

typedef enum tz_c2_padding {
    TZ_C2_PAD_GIVEN,
    TZ_C2_PAD_VALID,
    TZ_C2_PAD_SAME,
    TZ_C2_PAD_CAFFE,
} tz_c2_padding;

typedef struct tz_c2_window {
    int rank; /* of the image, without its batch and channels */
    tz_c2_padding padding;
    /* The kernel is 0 where it is not given. Caffe's rounding is already in the pads at the ends.
     */
    int64_t kernel[TZ_MAX_RANK], strides[TZ_MAX_RANK], dilations[TZ_MAX_RANK], adjs[TZ_MAX_RANK];
    int64_t pads[2 * TZ_MAX_RANK];
} tz_c2_window;

tz_c2_window tz_c2_window_read(tz_c2_context *c);
/* Refuses a window without a kernel, or one whose rank is not that of input 0. */
bool tz_c2_window_fits(tz_c2_context *c, const tz_c2_window *w);
/* kernel_shape, strides and the padding, for tz_emit. */
const char *tz_c2_window_attributes(tz_c2_context *c, const tz_c2_window *w);

#endif
