#include "backends/cpu/epilogue.h"

enum { FLOAT = sizeof(float) };

tz_epilogue tz_epilogue_prepare(tz_arena *arena, const tz_node *fused) {
    const tz_graph *body = tz_attr_graph(fused, "body");
    const tz_value *result = tz_last_member(fused)->outputs[0];
    tz_epilogue e = {.whole = tz_compile(arena, fused, 1, result)};
    size_t n = 1;
    for (; n < body->nodes.count && !e.head.clamps; n++) {
        const tz_value *sum = body->nodes.items[n - 1]->outputs[0];
        const tz_node *node = body->nodes.items[n];
        if (sum->uses > 1) break;
        if (node->op == &tz_op_add && e.head.addend_count < TZ_MAX_ADDENDS &&
            (node->inputs[0] == sum || node->inputs[1] == sum))
            e.addend_inputs[e.head.addend_count++] =
                tz_fused_input(fused, node->inputs[node->inputs[0] == sum]);
        else if (node->inputs[0] == sum && tz_clamp_bounds(fused, node, &e.head.low, &e.head.high))
            e.head.clamps = true;
        else
            break;
    }
    if (TZ_KEEPS_TRAINING) n = tz_extend_head(fused, n, &e);
    e.tail = tz_compile(arena, fused, n, result);
    return e;
}

/* False if the tensor, broadcast to `out`, does not advance by one step from row to row. */
static bool line_up(const tz_data *tensor, const tz_data *out, tz_operand *operand) {
    int64_t dims[TZ_MAX_RANK], strides[1][TZ_MAX_RANK];
    const int last = out->rank - 1;
    tz_byte_strides(tensor, out->rank, strides[0]);
    for (int axis = 0; axis < last; axis++) dims[axis] = out->dims[axis];
    *operand = (tz_operand){tensor->dtype, (int)tazza_dtype_size(tensor->dtype), NULL, 0,
                            strides[0][last]};
    bool lines_up = tz_merge_axes(last, dims, 1, strides) == 1;
    operand->row_step = strides[0][0];
    return lines_up;
}

/* Whether kernels can walk it as rows of floats, and the step between those. */
static bool has_rows(const tz_data *tensor, const tz_data *out, int64_t *step) {
    tz_operand operand;
    if (!line_up(tensor, out, &operand) ||
        (operand.column_step != FLOAT && out->dims[out->rank - 1] > 1))
        return false;
    *step = operand.row_step / FLOAT;
    return true;
}

static const tz_instruction *only_activation(const tz_compiled *program) {
    const tz_expression *e = &program->expression;
    if (e->count != 2 || program->inputs[0] >= 0) return NULL;
#define IS(NAME) e->instructions[1].opcode == TZ_##NAME ||
    return TZ_ACTIVATIONS(IS) false ? &e->instructions[1] : NULL;
}

static bool plan_tiles(tz_arena *arena, tz_epilogue_plan *plan, const tz_call *call) {
    const tz_epilogue *e = plan->epilogue;
    const tz_data *out = call->out[0];
    if (!has_rows(out, out, &plan->pitch)) return false;
    tz_finish head = e->head;
    bool has_head = true;
    for (int i = 0; i < tz_operand_count(&head); i++)
        has_head &= has_rows(call->in[e->addend_inputs[i]], out, &head.addend_steps[i]);
    const tz_compiled *program = has_head ? &e->tail : &e->whole;
    plan->operands = TZ_NEW(arena, tz_operand, program->operand_count);
    for (int i = 0; i < program->operand_count; i++)
        if (!line_up(program->inputs[i] < 0 ? out : call->in[program->inputs[i]], out,
                     &plan->operands[i]))
            return false;
    if (has_head) plan->head = head;
    if (program->expression.count > 1 || (TZ_KEEPS_TRAINING && e->gates)) plan->on_tiles = program;
    plan->activation = only_activation(program);
    const int64_t columns = out->dims[out->rank - 1];
    bool is_flat = plan->pitch == columns;
    for (int i = 0; i < program->operand_count; i++) {
        tz_operand *operand = &plan->operands[i];
        if (columns == 1) operand->column_step = operand->row_step;
        is_flat &= operand->row_step == operand->column_step * columns;
    }
    if (is_flat) plan->flat_columns = columns;
    return true;
}

tz_epilogue_plan tz_epilogue_make_plan(tz_arena *arena, const tz_epilogue *epilogue, tz_step *step,
                                       const tz_data *anchor, int64_t columns) {
    tz_epilogue_plan plan = {
        .epilogue = epilogue, .scratch = -1, .fault = TZ_NEW(arena, tz_fault, 1)};
    plan.fault->err = step->call.err;
    const tz_data *out = step->call.out[0];
    const bool alike = out->dtype == TAZZA_FLOAT32 && out->count == anchor->count;
    if (alike && out->rank && out->dims[out->rank - 1] == columns &&
        plan_tiles(arena, &plan, &step->call))
        return plan;
    plan.pitch = columns;
    if (!alike || out->strides) plan.scratch = tz_reserve_floats(step, anchor->count, 1);
    if (plan.scratch < 0 && epilogue->whole.expression.count == 1) return plan;
    const tz_pass pass = tz_pass_plan(arena, &epilogue->whole, &step->call, anchor, out, out);
    plan.afterwards = tz_arena_copy(arena, &pass, 1, sizeof pass);
    return plan;
}

uint32_t tz_epilogue_spent_inputs(const tz_epilogue_plan *plan) {
    uint32_t spent = 0;
    for (int i = 0; !plan->head.has_extra && i < plan->head.addend_count; i++) {
        const int input = plan->epilogue->addend_inputs[i];
        bool is_spent = input < 32 && plan->head.addend_steps[i] == plan->pitch;
        for (int n = 0; plan->on_tiles && n < plan->on_tiles->operand_count; n++)
            is_spent &= plan->on_tiles->inputs[n] != input;
        if (is_spent) spent |= TZ_INPUT(input);
    }
    return spent;
}

float *tz_epilogue_target(const tz_epilogue_plan *plan, const tz_step *step) {
    return plan->scratch < 0 ? step->call.out[0]->data : (float *)step->scratch + plan->scratch;
}

void tz_epilogue_block(const tz_epilogue_plan *plan, const tz_step *step, int64_t row,
                       int64_t column, int64_t rows, int64_t columns) {
    const tz_compiled *program = plan->on_tiles;
    if (!program) return;
    if (TZ_KEEPS_TRAINING && plan->epilogue->gates && plan->head.has_extra) {
        tz_gate_block(plan, step, row, column, rows, columns);
        if (program->expression.count == 1) return;
    }
    if (columns == plan->flat_columns) columns *= rows, rows = 1;
    if (plan->activation) {
        tz_kernels_of(step)->activate(plan->activation, rows, columns,
                                      tz_epilogue_target(plan, step) + row * plan->pitch + column,
                                      plan->pitch);
        return;
    }
    const int64_t width = tz_min(columns, TZ_BLOCK), height = TZ_BLOCK / width;
    tz_operand operands[TZ_MAX_LOADS],
        result = {TAZZA_FLOAT32, FLOAT, NULL, plan->pitch * FLOAT, FLOAT};
    for (int64_t i = row; i < row + rows; i += height) {
        for (int64_t j = column; j < column + columns; j += width) {
            result.data =
                (char *)step->call.out[0]->data + i * result.row_step + j * result.column_step;
            for (int n = 0; n < program->operand_count; n++) {
                const tz_data *tensor =
                    program->inputs[n] < 0 ? step->call.out[0] : step->call.in[program->inputs[n]];
                operands[n] = plan->operands[n];
                operands[n].data =
                    (char *)tensor->data + i * operands[n].row_step + j * operands[n].column_step;
            }
            tz_kernels_of(step)->evaluate(&program->expression, operands, &result,
                                          tz_min(height, row + rows - i),
                                          tz_min(width, column + columns - j), plan->fault);
        }
    }
}

tazza_status tz_epilogue_end(const tz_epilogue_plan *plan, const tz_step *step) {
    return plan->afterwards ? tz_pass_run(plan->afterwards, step, tz_epilogue_target(plan, step))
                            : tz_fault_take(plan->fault);
}
