/* The interpreter of elementwise programs. Each instruction runs over a whole block, which stays in
 * the first-level cache, so choosing it costs little. Dense operands are read where they lie. */
#include <stdalign.h>

#include "backends/cpu/kernels/blocks.h"
#include "backends/cpu/kernels/instructions.h"
#include "tensor/strides.h"

enum {
    /* It spreads the registers over the cache's sets, and takes what is written past their end. */
    MARGIN = 5 * TZ_ALIGNMENT,
    SMALL_BLOCK = TZ_BLOCK / 4, /* for a program that needs more than USUAL_REGISTERS */
    ROOM_BYTES = TZ_REGISTERS * (SMALL_BLOCK * sizeof(double) + MARGIN),
    USUAL_REGISTERS = ROOM_BYTES / (TZ_BLOCK * sizeof(double) + MARGIN),
};

TZ_INLINE tz_register load(const tz_operand *o, const tz_part *part, char *room) {
    const int64_t count = part->rows * part->columns;
    const char *first = tz_block_address(o, part->row, part->column);
    const bool dense = tz_block_is_dense(o, part->rows, part->columns);
    if (dense && count % TZ_CHUNK_SIZE == 0) return (tz_register){first, -1, o->dtype};
    if (tz_block_is_uniform(o, part->rows)) {
        tz_fill(o->size, first, TZ_CHUNK_SIZE, room);
        return (tz_register){room, 0, o->dtype};
    }
    if (dense && o->size == sizeof(float)) {
        for (int64_t i = 0; i < count || i % TZ_CHUNK_SIZE; i += TZ_LANES)
            tz_vstore((float *)room + i, i < count
                                             ? tz_vload_upto((const float *)first + i, count - i)
                                             : tz_vsplat(0));
        return (tz_register){room, -1, o->dtype};
    }
    /* What fills the last chunk is computed too, and must not be slow, as subnormals are. */
    if (count % TZ_CHUNK_SIZE) memset(room + count * o->size, 0, TZ_CHUNK_SIZE * sizeof(double));
    if (dense)
        memcpy(room, first, (size_t)(count * o->size));
    else
        TZ_ISA(tz_gather)(o, part, room);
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

/* The part has at most `capacity` elements. */
static void run(const tz_expression *expression, const tz_operand *operands,
                const tz_operand *result, const tz_part *part, int64_t capacity, tz_fault *fault) {
    alignas(TZ_ALIGNMENT) char room[ROOM_BYTES];
    tz_register registers[TZ_REGISTERS + 1];
    registers[TZ_NO_REGISTER] = (tz_register){room, 0, TAZZA_UNDEFINED};
    const int64_t count = part->rows * part->columns,
                  padded = (count + TZ_CHUNK_SIZE - 1) & -TZ_CHUNK_SIZE;
    char *out = tz_block_address(result, part->row, part->column);
    const bool dense = tz_block_is_dense(result, part->rows, part->columns);
    const tz_instruction *last = &expression->instructions[expression->count - 1];
    for (const tz_instruction *instruction = expression->instructions; instruction <= last;
         instruction++) {
        char *to = room + instruction->to * (capacity * sizeof(double) + MARGIN);
        if (instruction->opcode == TZ_LOAD) {
            registers[instruction->to] = load(&operands[instruction->from[0]], part, to);
            continue;
        }
        if (instruction->opcode == TZ_REFERENCE) {
            if (count < padded)
                memset(to + count * (int64_t)tazza_dtype_size(instruction->type), 0,
                       TZ_CHUNK_SIZE * sizeof(double));
            if (!TZ_KEEPS_DIVISIONS || !instruction->division ||
                !TZ_ISA(tz_divide)(instruction, registers, count, to))
                call_reference(instruction, registers, count, to, fault);
        } else {
            if (dense && count == padded && instruction == last) to = out;
            TZ_ISA(tz_execute)(instruction, registers, padded, to);
        }
        registers[instruction->to] = (tz_register){to, -1, instruction->type};
    }
    const tz_register *value = &registers[last->to];
    if (value->data == out) return;
    if (dense && value->mask)
        memcpy(out, value->data, (size_t)(count * result->size));
    else
        TZ_ISA(tz_scatter)(value, part, result);
}

/* Instruction n writes none of the registers after the nth. */
TZ_INLINE int64_t capacity_for(const tz_expression *expression) {
    for (int n = USUAL_REGISTERS; n < expression->count; n++)
        if (expression->instructions[n].to >= USUAL_REGISTERS) return SMALL_BLOCK;
    return TZ_BLOCK;
}

void TZ_ISA(tz_evaluate_part)(const tz_expression *expression, const tz_operand *operands,
                              const tz_operand *result, tz_part part, tz_fault *fault) {
    if (!part.rows || !part.columns) return;
    const int64_t capacity = capacity_for(expression), width = tz_min(part.columns, capacity);
    int64_t height = part.rows > 1 ? capacity / width : 1;
    if (height > TZ_CHUNK_SIZE) height &= -TZ_CHUNK_SIZE;
    for (int64_t row = 0; row < part.rows; row += height)
        for (int64_t column = 0; column < part.columns; column += width)
            run(expression, operands, result,
                &(tz_part){part.row + row, part.column + column, tz_min(height, part.rows - row),
                           tz_min(width, part.columns - column)},
                capacity, fault);
}

void TZ_ISA(tz_evaluate)(const tz_expression *expression, const tz_operand *operands,
                         const tz_operand *result, int64_t rows, int64_t columns, tz_fault *fault) {
    const tz_part whole = {0, 0, rows, columns};
    if (capacity_for(expression) == TZ_BLOCK)
        run(expression, operands, result, &whole, TZ_BLOCK, fault);
    else
        TZ_ISA(tz_evaluate_part)(expression, operands, result, whole, fault);
}
