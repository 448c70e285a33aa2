/* The entries of tz_kernels, for the instruction set that is being compiled. */
#ifndef TZ_BACKENDS_CPU_KERNELS_TABLE_H
#define TZ_BACKENDS_CPU_KERNELS_TABLE_H

#include "backends/cpu/kept.h"
#include "backends/cpu/kernels/vector_math.h"

/* X(name, whether a small build keeps it) */
// clang-format off
#define TZ_KERNEL_NAMES(X) \
    X(blend, TZ_WITH(roi_align)) X(tile_run, TZ_KEEPS_PRODUCTS) \
    X(tile, TZ_KEEPS_PRODUCTS) X(dots, TZ_KEEPS_PRODUCTS) X(pack_rows, TZ_KEEPS_PRODUCTS) \
    X(depthwise, TZ_WITH(conv)) X(pool, TZ_KEEPS_POOLS) X(evaluate, true) X(transpose, true) \
    X(softmax, TZ_KEEPS_SOFTMAX) X(log_softmax, TZ_WITH(log_softmax)) X(normalize, TZ_KEEPS_NORMS) \
    X(reduce, TZ_KEEPS_REDUCTIONS) X(winograd_filter, TZ_WITH(conv)) \
    X(grouped, TZ_WITH(conv)) X(exponentiate, TZ_WITH(attend)) X(scale_rows, TZ_WITH(attend)) \
    X(gate_rows, TZ_KEEPS_GATES) X(sum_rows, TZ_KEEPS_MEANS) \
    X(activate, TZ_KEEPS_PRODUCTS + TZ_KEEPS_INTEGERS + TZ_KEEPS_TRAINING > 0) \
    X(stream, true) X(fold, TZ_KEEPS_REDUCTIONS) \
    X(winograd_products, TZ_WITH(conv)) X(depthwise_band, TZ_WITH(conv)) \
    X(winograd_input, TZ_WITH(conv)) X(winograd_output, TZ_WITH(conv)) \
    X(widen_range, TZ_WITH(dynamic_quantize_linear)) X(row_input, TZ_WITH(conv)) \
    X(row_output, TZ_WITH(conv)) X(coded_tile, TZ_WITH(matmul_coded)) \
    X(decode, TZ_WITH(matmul_coded)) X(cell, TZ_KEEPS_CELLS) X(filter, TZ_WITH(resize)) \
    X(fourier, TZ_WITH(stft)) X(pool_bytes, TZ_WITH(max_pool)) \
    X(blend_codes, TZ_WITH(bilinear)) X(find_extremes, TZ_KEEPS_EXTREMES)
#ifdef TZ_TARGET_avx512
#define TZ_AVX512_KERNEL_NAMES(X) \
    X(tile_of_pairs, TZ_KEEPS_PRODUCTS) X(pair_rows, TZ_KEEPS_PRODUCTS) \
    X(run_of_pairs, TZ_KEEPS_PRODUCTS) X(finish_tile, TZ_KEEPS_PRODUCTS) \
    X(pair_across, TZ_KEEPS_PRODUCTS) X(crossed_tile, TZ_KEEPS_PRODUCTS) \
    X(cross_rows, TZ_KEEPS_PRODUCTS) X(measure_panel, TZ_KEEPS_PRODUCTS) \
    X(cross_piece, TZ_KEEPS_PRODUCTS)
#else
#define TZ_AVX512_KERNEL_NAMES(X)
#endif
// clang-format on

#define TZ_DECLARE_KERNEL(name, kept) __typeof__(*((tz_kernels *)0)->name) TZ_ISA(tz_##name);
TZ_KERNEL_NAMES(TZ_DECLARE_KERNEL)
TZ_AVX512_KERNEL_NAMES(TZ_DECLARE_KERNEL)

/* Instructions work on whole chunks of elements. */
enum { TZ_CHUNK_SIZE = 32 };

typedef struct tz_register {
    const void *data;
    int64_t mask; /* of an index: 0 where one chunk stands for the whole block */
    tazza_dtype dtype;
} tz_register;

/* Any instruction but TZ_LOAD and TZ_REFERENCE. */
void TZ_ISA(tz_execute)(const tz_instruction *instruction, const tz_register *registers,
                        int64_t count, void *to);

/* For the `left` or more elements of a row from `column` on. */
TZ_INLINE tz_vf tz_vfinish(const tz_finish *finish, tz_vf v, int64_t row, int64_t column,
                           int64_t left) {
    TZ_UNROLL for (int i = 0; i < TZ_MAX_ADDENDS; i++) if (i < finish->addend_count) v +=
        tz_vload_upto(finish->addends[i] + row * finish->addend_steps[i] + column, left);
    return finish->clamps ? tz_vclamp(v, tz_vsplat(finish->low), tz_vsplat(finish->high)) : v;
}

#endif
