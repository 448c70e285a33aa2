/* 8-bit products and convolutions. A product is the convolution of a column of pixels, its rows. */
#ifndef TZ_BACKENDS_CPU_INTEGER_H
#define TZ_BACKENDS_CPU_INTEGER_H

#include "backends/cpu/epilogue.h"
#include "backends/cpu/integer_kernels.h"
#include "backends/cpu/layout.h"

/* The inputs of tz_cpu_integer_conv and tz_cpu_integer_matmul. All are present, and all but the
 * image and its zero are constants. The last three have one element, or one for each column. */
enum { TZ_IMAGE, TZ_WEIGHTS, TZ_IMAGE_ZERO, TZ_WEIGHT_ZERO, TZ_BIAS, TZ_FACTOR, TZ_INTEGER_INPUTS };
/* A node that adds has two more: the other tensor, and the bytes of a tz_summing. */
enum { TZ_ADDEND = TZ_INTEGER_INPUTS, TZ_SUMMING };

/* Whether there is a kernel for a ConvInteger or MatMulInteger. */
bool tz_has_integer_kernel(const tz_node *node);
/* That node as one of the two above, which gives its int32 sums; `image` has its channels last. */
tz_value *tz_lower_integer(tz_lowering *l, const tz_node *node, tz_value *image);
/* A rule: makes the steps from those sums to bytes or floats the work of the same node, and
 * a quantised addition after them too. */
bool tz_absorb_requantization(tz_builder *b, tz_node *node, void *lowering);

/* A later rule: makes tz_cpu_rescale of each Rescale by one factor, with its neighbours. */
bool tz_absorb_rescaling(tz_builder *b, tz_node *node, void *lowering);

/* Whether a QuantizeLinear or DequantizeLinear is between bytes and float32, with one scale. */
bool tz_is_simple_quantization(const tz_node *node);
tz_value *tz_lower_quantization(tz_lowering *l, const tz_node *node);
/* Replaces the node's outputs. */
void tz_lower_dynamic_quantization(tz_lowering *l, const tz_node *node);

/* A node's constants, as the kernels read them. Each group has `columns` filters. */
typedef struct tz_integer_weights {
    int64_t groups, columns, channels; /* a depthwise convolution is one group */
    int64_t kernel[2];
    bool depthwise;
    bool joins_taps;          /* a row of the kernel is one run */
    int64_t tap_count, depth; /* of the runs */
    int element_size;         /* of the converted image */
    uint8_t flip;             /* from the image's bytes to those */
    int image_shift;          /* what that adds to their values */
    const int32_t *packed;    /* each group's panels */
    const int32_t *ones;      /* a panel that sums each row; NULL if no column needs that */
    tz_terms terms;           /* whose offsets lack the image's zero, unless that is constant */
    const int32_t *totals;    /* of each column's weights, if the image's zero is not constant */
    tz_outcome outcome;
    int32_t low, high, zero;
    tz_summing summing;
} tz_integer_weights;

/* `anchor` has the attributes, and `inputs` the constants. */
tz_integer_weights tz_pack_integers(tz_arena *arena, const tz_host *host, const tz_node *anchor,
                                    tz_value *const *inputs);
/* Takes a zero of the converted image out of each column's offset. */
void tz_remove_image_zero(const tz_integer_weights *w, int32_t zero, int32_t *offsets);

/* The words in a packed row of this many columns. */
static inline int64_t tz_integer_width(const tz_integer_kernels *kernels, int64_t columns) {
    return (columns + kernels->lanes - 1) & -kernels->lanes;
}

#endif
