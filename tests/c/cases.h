/* Seeded random graphs, as text for sketch.h: a family for each tuned kernel. */
#ifndef TESTS_CASES_H
#define TESTS_CASES_H

#include "base/arena.h"
#include "check.h"

typedef struct dice {
    tz_arena *arena;
    uint64_t seed;
    bool bfloat16;     /* operands are drawn so that rounding them changes nothing */
    bool one_epilogue; /* so that a back end which compiles its kernels needs few */
} dice;

static inline int roll(dice *d, int low, int high) {
    return (int)random_between(&d->seed, low, high);
}
#define PICK(d, ...) \
    (((const char *[]){__VA_ARGS__})[roll(d, 0, TZ_COUNT(((const char *[]){__VA_ARGS__})) - 1)])
#define TEXT(...) tz_format(d->arena, __VA_ARGS__)

/* Mostly small and odd, often next to a multiple of a vector, and now and then empty. */
static inline int size_up_to(dice *d, int most) {
    int kind = roll(d, 0, 24);
    if (kind == 0) return 0;
    return kind < 8                 ? roll(d, 1, 7)
           : kind < 14 && most > 16 ? 16 * roll(d, 1, most / 16) + roll(d, -1, 1)
                                    : roll(d, 1, most);
}

static inline int positive_up_to(dice *d, int most) { return (int)tz_max(size_up_to(d, most), 1); }

typedef struct window {
    const char *input, *output, *kernel, *ones, *attributes;
} window;

/* A zero kernel or stride is drawn for each axis. */
window draw_window(dice *d, int rank, int least, int most, int fixed_kernel, int fixed_stride,
                   bool dilated);

/* Statements from `h` to `y`. `whole` is the shape of h, and `channel` that of one of its rows. */
const char *draw_epilogue(dice *d, const char *whole, const char *channel);

typedef const char *drawer(dice *d);
drawer byte_pool_case, statistics_case, matmul_case, conv_case, depthwise_case, winograd_case,
    winograd_rows_case, chain_case, coded_case, recurrent_case, interleave_case, pool_case,
    attention_case, integer_case, fixed_point_case, quantize_case, bilinear_case, remap_case,
    resize_case, gather_case, copy_case, elementwise_case, view_case, stft_case, extremes_case,
    softmax_case, normalize_case, reduce_case, typed_case;
drawer long_chain_case, excitation_case, gated_case, residual_case, paired_chain_case;
drawer small_winograd_case, deep_matmul_case, deep_conv_case, grouped_case, crossed_matmul_case,
    crossed_conv_case, crossed_winograd_case;
drawer changing_conv_case, input_gradient_case, unpool_case, weight_gradient_case, batch_norm_case,
    batch_norm_gradient_case, layer_norm_gradient_case, attention_gradient_case, dropout_mask_case,
    summing_scatter_case;

#endif
