/* Blocks of tensors, and moving them to and from registers, whose rows are dense. */
#ifndef TZ_BACKENDS_CPU_KERNELS_BLOCKS_H
#define TZ_BACKENDS_CPU_KERNELS_BLOCKS_H

#include "backends/cpu/kernels/table.h"

typedef struct tz_part {
    int64_t row, column; /* where it starts */
    int64_t rows, columns;
} tz_part;

TZ_INLINE bool tz_block_is_dense(const tz_operand *o, int64_t rows, int64_t columns) {
    return o->column_step == o->size && (rows == 1 || o->row_step == columns * o->size);
}

TZ_INLINE bool tz_block_is_uniform(const tz_operand *o, int64_t rows) {
    return !o->column_step && (rows == 1 || !o->row_step);
}

TZ_INLINE char *tz_block_address(const tz_operand *o, int64_t row, int64_t column) {
    return o->data + row * o->row_step + column * o->column_step;
}

/* It may write up to a vector past the end. */
TZ_INLINE void tz_fill(int size, const char *element, int64_t count, char *to) {
    typedef uint64_t words __attribute__((vector_size(sizeof(tz_vf))));
    tz_vf v;
    if (size == sizeof(uint32_t))
        v = (tz_vf)(*(const uint32_t *)element - (tz_vu){0});
    else if (size == sizeof(uint64_t))
        v = (tz_vf)(*(const uint64_t *)element - (words){0});
    else
        v = (tz_vf)(((uint8_t)element[0] | (uint32_t)(uint8_t)element[size - 1] << 8) * 0x10001U -
                    (tz_vu){0});
    for (int64_t i = 0; i < count * size; i += sizeof v) tz_vstore((float *)(to + i), v);
}

/* It may write up to a vector past the end of the register. */
void TZ_ISA(tz_gather)(const tz_operand *from, const tz_part *part, char *to);
void TZ_ISA(tz_scatter)(const tz_register *from, const tz_part *part, const tz_operand *to);

/* Runs a program on a part of its operands, of any size, block by block. */
void TZ_ISA(tz_evaluate_part)(const tz_expression *expression, const tz_operand *operands,
                              const tz_operand *result, tz_part part, tz_fault *fault);

#endif
