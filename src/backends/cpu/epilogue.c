#include "backends/cpu/epilogue.h"

tz_epilogue tz_epilogue_prepare(tz_arena *arena, const tz_node *fused) {
    const tz_graph *body = tz_attr_graph(fused, "body");
    tz_epilogue e = {.whole = tz_formula_compile(arena, fused, 1)};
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
    e.tail = tz_formula_compile(arena, fused, n);
    return e;
}

/* False if the tensor, broadcast to `out`, does not advance by one step from row to row. */
static bool line_up(const tz_data *tensor, const tz_data *out, tz_operand *operand) {
    int64_t dims[TZ_MAX_RANK], strides[1][TZ_MAX_RANK];
    const int last = out->rank - 1;
    tz_broadcast_strides(tensor, out->rank, (int64_t)tazza_dtype_size(tensor->dtype), strides[0]);
    for (int axis = 0; axis < last; axis++) dims[axis] = out->dims[axis];
    *operand = (tz_operand){.dtype = tensor->dtype, .column_step = strides[0][last]};
    bool lines_up = tz_merge_axes(last, dims, 1, strides) == 1;
    operand->row_step = strides[0][0];
    return lines_up;
}

static bool plan_head(tz_epilogue_plan *plan, const tz_call *call) {
    tz_finish head = plan->epilogue->head;
    for (int i = 0; i < head.addend_count; i++) {
        tz_operand addend;
        if (!line_up(call->in[plan->epilogue->addend_inputs[i]], call->out[0], &addend))
            return false;
        if (!addend.column_step && plan->columns > 1) return false;
        head.addend_steps[i] = addend.row_step / (int64_t)sizeof(float);
    }
    plan->head = head;
    return true;
}

static bool plan_tiles(tz_arena *arena, tz_epilogue_plan *plan, const tz_call *call) {
    const tz_formula *formula =
        plan_head(plan, call) ? &plan->epilogue->tail : &plan->epilogue->whole;
    plan->operands = TZ_NEW(arena, tz_operand, formula->operand_count);
    for (int i = 0; i < formula->operand_count; i++)
        if (!line_up(formula->inputs[i] < 0 ? call->out[0] : call->in[formula->inputs[i]],
                     call->out[0], &plan->operands[i]))
            return false;
    plan->on_tiles = formula->expression.count ? formula : NULL;
    return true;
}

tz_epilogue_plan tz_epilogue_make_plan(tz_arena *arena, const tz_epilogue *epilogue, tz_step *step,
                                       const tz_data *anchor, int64_t columns) {
    tz_epilogue_plan plan = {.epilogue = epilogue, .columns = columns, .scratch = -1};
    if (!epilogue->whole.expression.count) return plan;
    const tz_data *out = step->call.out[0];
    const bool in_place = out->dtype == TAZZA_FLOAT32 && out->count == anchor->count;
    if (in_place && out->rank && out->dims[out->rank - 1] == columns &&
        plan_tiles(arena, &plan, &step->call))
        return plan;
    plan.head = (tz_finish){0};
    plan.afterwards = tz_pass_plan(arena, &epilogue->whole, &step->call, anchor);
    if (!in_place) plan.scratch = tz_reserve_floats(step, anchor->count, 1);
    return plan;
}

float *tz_epilogue_target(const tz_epilogue_plan *plan, const tz_step *step) {
    return plan->scratch < 0 ? step->call.out[0]->data : (float *)step->scratch + plan->scratch;
}

void tz_epilogue_block(const tz_epilogue_plan *plan, const tz_step *step, int64_t row,
                       int64_t column, int64_t rows, int64_t columns) {
    const tz_formula *formula = plan->on_tiles;
    if (!formula) return;
    const int64_t width = tz_min(columns, TZ_BLOCK), height = TZ_BLOCK / width;
    tz_operand operands[TZ_MAX_OPERANDS];
    tz_operand result = {TAZZA_FLOAT32, NULL, plan->columns * (int64_t)sizeof(float),
                         sizeof(float)};
    for (int64_t i = row; i < row + rows; i += height) {
        for (int64_t j = column; j < column + columns; j += width) {
            result.data =
                (char *)step->call.out[0]->data + i * result.row_step + j * result.column_step;
            for (int n = 0; n < formula->operand_count; n++) {
                const tz_data *tensor =
                    formula->inputs[n] < 0 ? step->call.out[0] : step->call.in[formula->inputs[n]];
                operands[n] = plan->operands[n];
                operands[n].data =
                    (char *)tensor->data + i * operands[n].row_step + j * operands[n].column_step;
            }
            tz_kernels_of(step)->evaluate(&formula->expression, operands, &result,
                                          tz_min(height, row + rows - i),
                                          tz_min(width, column + columns - j));
        }
    }
}

void tz_epilogue_end(const tz_epilogue_plan *plan, const tz_step *step) {
    if (plan->afterwards) tz_pass_run(plan->afterwards, step, tz_epilogue_target(plan, step));
}
