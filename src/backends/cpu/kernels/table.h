/* The entries of tz_kernels, for the instruction set that is being compiled. */
#ifndef TZ_BACKENDS_CPU_KERNELS_TABLE_H
#define TZ_BACKENDS_CPU_KERNELS_TABLE_H

#include "backends/cpu/kernels/vector_math.h"

// clang-format off
#define TZ_KERNEL_NAMES(X) \
    X(tile) X(dots) X(transpose) X(pack_rows) X(depthwise) X(pool) X(evaluate) X(softmax) X(log_softmax) \
    X(normalize) X(reduce) X(widen_range) \
    X(winograd_filter) X(winograd_input) X(winograd_output)
#ifdef TZ_TARGET_avx512
#define TZ_PAIR_KERNEL_NAMES(X) X(tile_of_pairs) X(pair_along) X(pair_across)
#else
#define TZ_PAIR_KERNEL_NAMES(X)
#endif
// clang-format on

#define TZ_DECLARE_KERNEL(name) __typeof__(*((tz_kernels *)0)->name) TZ_ISA(tz_##name);
TZ_KERNEL_NAMES(TZ_DECLARE_KERNEL)
TZ_PAIR_KERNEL_NAMES(TZ_DECLARE_KERNEL)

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
