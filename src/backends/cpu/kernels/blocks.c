#include "backends/cpu/kernels/blocks.h"

#include "tensor/strides.h"

enum { SHORT_ROW = 16 }; /* bytes that are moved as one */

TZ_INLINE void copy_each(int64_t count, size_t size, char *restrict to, int64_t to_step,
                         const char *restrict from, int64_t from_step) {
    _Pragma("GCC unroll 8") for (int64_t i = 0; i < count; i++)
        memcpy(to + i * to_step, from + i * from_step, size);
}

/* Constant steps let the compiler gather with shuffles: for flips, and for every other item. */
static void copy_row(int64_t count, int64_t size, char *to, int64_t to_step, const char *from,
                     int64_t from_step) {
#define IF_STEPS(bytes, out, in)                                  \
    if (size == (bytes) && to_step == (out) && from_step == (in)) \
        copy_each(count, bytes, to, out, from, in);               \
    else
    IF_STEPS(4, 4, -4)
    IF_STEPS(4, 4, 8)
    IF_STEPS(8, 8, 16)
    IF_STEPS(4, to_step, from_step)
    IF_STEPS(8, to_step, from_step)
    tz_copy_row(count, (size_t)size, to, to_step, from, from_step);
}

TZ_INLINE void move(const tz_operand *to, const tz_operand *from, int64_t rows, int64_t columns) {
    const int64_t size = to->size;
    const bool whole_rows = to->column_step == size && from->column_step == size;
    if (whole_rows && columns * size <= SHORT_ROW) {
        copy_row(rows, columns * size, to->data, to->row_step, from->data, from->row_step);
    } else if (whole_rows && size == sizeof(float)) {
        for (int64_t row = 0; row < rows; row++) {
            float *target = (float *)(to->data + row * to->row_step);
            const float *source = (const float *)(from->data + row * from->row_step);
            for (int64_t i = 0; i < columns; i += TZ_LANES)
                tz_vstore_upto(target + i, columns - i, tz_vload_upto(source + i, columns - i));
        }
    } else if (size == sizeof(float) && rows > 1 && from->row_step == size &&
               to->column_step == size) {
        TZ_ISA(tz_transpose)
        (columns, rows, (const float *)from->data, from->column_step / size, (float *)to->data,
         to->row_step / size);
    } else if (columns < rows) {
        for (int64_t i = 0; i < columns; i++)
            copy_row(rows, size, to->data + i * to->column_step, to->row_step,
                     from->data + i * from->column_step, from->row_step);
    } else {
        for (int64_t i = 0; i < rows; i++)
            copy_row(columns, size, to->data + i * to->row_step, to->column_step,
                     from->data + i * from->row_step, from->column_step);
    }
}

TZ_INLINE tz_operand moved_to(const tz_operand *o, const tz_part *part) {
    return (tz_operand){o->dtype, o->size, tz_block_address(o, part->row, part->column),
                        o->row_step, o->column_step};
}

void TZ_ISA(tz_gather)(const tz_operand *from, const tz_part *part, char *to) {
    const tz_operand o = moved_to(from, part);
    const int64_t pitch = part->columns * o.size;
    if (o.column_step)
        move(&(tz_operand){o.dtype, o.size, to, pitch, o.size}, &o, part->rows, part->columns);
    else
        for (int64_t row = 0; row < part->rows; row++)
            tz_fill(o.size, o.data + row * o.row_step, part->columns, to + row * pitch);
}

void TZ_ISA(tz_scatter)(const tz_register *from, const tz_part *part, const tz_operand *to) {
    const tz_operand o = moved_to(to, part);
    const int64_t step = o.size & from->mask;
    move(&o, &(tz_operand){o.dtype, o.size, (char *)from->data, part->columns * step, step},
         part->rows, part->columns);
}
