#include "runtime/call/append.h"

#include "ops/ops.h"
#include "runtime/call/value.h"
#include "tensor/strides.h"

tz_data tz_value_in_place(const tazza_value *value) {
    tz_data data = *value;
    data.owner = NULL;
    data.strides = value->owner && value->owner->strided ? value->owner->strides : NULL;
    return data;
}

/* Whether each element of `part` lies, aligned, where the same index of `whole` does. */
static bool starts(const tazza_value *part, const tazza_value *whole) {
    if (part->kind != TAZZA_TENSOR || part->device || part->data != whole->data ||
        part->dtype != whole->dtype || part->rank != whole->rank)
        return false;
    const tz_data both[] = {tz_value_in_place(part), tz_value_in_place(whole)};
    const int64_t size = (int64_t)tazza_dtype_size(whole->dtype);
    int64_t strides[2][TZ_MAX_RANK];
    for (int i = 0; i < 2; i++) tz_byte_strides(&both[i], whole->rank, strides[i]);
    bool same = (uintptr_t)whole->data % (size_t)size == 0;
    for (int axis = 0; axis < whole->rank; axis++)
        same &= strides[1][axis] % size == 0 &&
                (part->dims[axis] <= 1 || strides[0][axis] == strides[1][axis]);
    return same;
}

int64_t tz_extended_input(const tz_program *program, size_t output, const tazza_value *value,
                          tazza_value *const *inputs, size_t input_count) {
    const tz_graph *graph = program->graph;
    const tz_value *result = graph->outputs.items[output].value;
    const tz_node *node = result->producer;
    if (!value || !value->owner || !value->owner->wrapped || value->device || !node ||
        node->op != &tz_op_concat || program->host_only[result->id])
        return -1;

    for (size_t i = 0; i < input_count; i++)
        if (graph->inputs.items[i].value == node->inputs[0])
            return inputs[i] && !program->host_only[node->inputs[0]->id] && starts(inputs[i], value)
                       ? (int64_t)i
                       : -1;
    return -1;
}
