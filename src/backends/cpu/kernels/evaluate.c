/* The interpreter of elementwise programs. Each instruction runs over a whole block, which stays in
 * the first-level cache, so choosing it costs little. Dense operands are read where they lie. */
#include <stdalign.h>

#include "backends/cpu/kernels/table.h"
#include "tensor/strides.h"

enum {
    /* The extra lines spread the registers over the cache's sets. */
    REGISTER_BYTES = TZ_BLOCK * sizeof(double) + 5L * TZ_ALIGNMENT,
    SHORT_ROW = 16, /* bytes that are moved as one */
};

static bool is_dense(const tz_operand *o, int64_t rows, int64_t columns) {
    return o->column_step == o->size && (rows == 1 || o->row_step == columns * o->size);
}

/* It may write up to a vector past the end. */
static void fill(const tz_operand *o, const char *element, int64_t count, char *to) {
    uint64_t bits = 0;
    if (o->size == sizeof(float)) {
        int32_t word = 0;
        memcpy(&word, element, sizeof word);
        for (int64_t i = 0; i < count; i += TZ_LANES)
            tz_vstore((float *)to + i, (tz_vf)(word - (tz_vi){0}));
        return;
    }
    for (size_t i = 0; i < sizeof bits; i++)
        bits |= (uint64_t)(uint8_t)element[i & (size_t)(o->size - 1)] << 8 * i;
    for (int64_t i = 0; i < count * o->size; i += sizeof bits) memcpy(to + i, &bits, sizeof bits);
}

/* One side is a register, whose rows are dense. */
static void move(const tz_operand *to, const tz_operand *from, int64_t rows, int64_t columns) {
    const int64_t size = to->size;
    const bool whole_rows = to->column_step == size && from->column_step == size;
    if (whole_rows && columns * size <= SHORT_ROW) {
        tz_copy_row(rows, (size_t)(columns * size), to->data, to->row_step, from->data,
                    from->row_step);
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
            tz_copy_row(rows, (size_t)size, to->data + i * to->column_step, to->row_step,
                        from->data + i * from->column_step, from->row_step);
    } else {
        for (int64_t i = 0; i < rows; i++)
            tz_copy_row(columns, (size_t)size, to->data + i * to->row_step, to->column_step,
                        from->data + i * from->row_step, from->column_step);
    }
}

static tz_register load(const tz_operand *o, int64_t rows, int64_t columns, char *room) {
    const int64_t count = rows * columns;
    if (!o->column_step && (rows == 1 || !o->row_step)) {
        fill(o, o->data, TZ_CHUNK_SIZE, room);
        return (tz_register){room, 0, o->dtype};
    }
    if (count % TZ_CHUNK_SIZE == 0 && is_dense(o, rows, columns))
        return (tz_register){o->data, -1, o->dtype};
    /* What fills the last chunk is computed too, and must not be slow, as subnormals are. */
    if (count % TZ_CHUNK_SIZE) memset(room + count * o->size, 0, TZ_CHUNK_SIZE * sizeof(double));
    if (o->column_step)
        move(&(tz_operand){o->dtype, o->size, room, columns * o->size, o->size}, o, rows, columns);
    else
        for (int64_t row = 0; row < rows; row++)
            fill(o, o->data + row * o->row_step, columns, room + row * columns * o->size);
    return (tz_register){room, -1, o->dtype};
}

static __attribute__((noinline)) void call_reference(const tz_instruction *instruction,
                                                     const tz_register *registers, int64_t count,
                                                     void *to, tz_fault *fault) {
    const tz_node *node = instruction->node;
    tz_data tensors[TZ_MAX_SOURCES], result = tz_tensor_view(instruction->type, 1, &count, to);
    const tz_data *in[TZ_MIN_SLOTS] = {0};
    tz_data *out[TZ_MIN_SLOTS] = {&result};
    bool all_single = true;
    for (int i = 0; i < node->input_count; i++) {
        if (instruction->from[i] == TZ_NO_REGISTER) continue;
        const tz_register *source = &registers[instruction->from[i]];
        tensors[i] =
            tz_tensor_view(source->dtype, source->mask ? 1 : 0, &count, (void *)source->data);
        in[i] = &tensors[i];
        all_single &= !source->mask;
    }
    if (all_single) result = tz_tensor_view(instruction->type, 0, NULL, to);
    tazza_error err;
    const tz_call call = {.node = node,
                          .in_count = node->input_count,
                          .out_count = 1,
                          .in = in,
                          .out = out,
                          .err = &err};
    const tazza_status status = node->op->reference(&call);
    if (status && atomic_compare_exchange_strong(&fault->status, &(tazza_status){TAZZA_OK}, status))
        *fault->err = err;
    const int size = (int)tazza_dtype_size(instruction->type);
    if (all_single) tz_copy_row(count - 1, (size_t)size, (char *)to + size, size, to, 0);
}

void TZ_ISA(tz_evaluate)(const tz_expression *expression, const tz_operand *operands,
                         const tz_operand *result, int64_t rows, int64_t columns, tz_fault *fault) {
    alignas(TZ_ALIGNMENT) char room[TZ_REGISTERS][REGISTER_BYTES];
    tz_register registers[TZ_REGISTERS + 1];
    registers[TZ_NO_REGISTER] = (tz_register){room, 0, TAZZA_UNDEFINED};
    const int64_t count = rows * columns, padded = (count + TZ_CHUNK_SIZE - 1) & -TZ_CHUNK_SIZE;
    const bool direct = count == padded && is_dense(result, rows, columns);
    const tz_instruction *last = &expression->instructions[expression->count - 1];
    for (const tz_instruction *instruction = expression->instructions; instruction <= last;
         instruction++) {
        char *to = room[instruction->to];
        if (instruction->opcode == TZ_LOAD) {
            registers[instruction->to] = load(&operands[instruction->from[0]], rows, columns, to);
            continue;
        }
        if (instruction->opcode == TZ_REFERENCE) {
            if (count < padded)
                memset(to + count * (int64_t)tazza_dtype_size(instruction->type), 0,
                       TZ_CHUNK_SIZE * sizeof(double));
            call_reference(instruction, registers, count, to, fault);
        } else {
            if (direct && instruction == last) to = result->data;
            TZ_ISA(tz_execute)(instruction, registers, padded, to);
        }
        registers[instruction->to] = (tz_register){to, -1, instruction->type};
    }
    const tz_register *value = &registers[last->to];
    const int64_t step = result->size & value->mask;
    if (value->data != result->data)
        move(result,
             &(tz_operand){result->dtype, result->size, (char *)value->data, columns * step, step},
             rows, columns);
}
