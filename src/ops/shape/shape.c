/* Shape and Size. */
#include "ops/shape/common.h"

/* An int64 output of these elements: its value, if they are all constants. */
static void give_elements(tz_infer *cx, int rank, const tz_dim *elements, int count) {
    const tz_dim length = tz_dim_of(count);
    tz_fact *fact = tz_fact_tensor(cx->arena, TAZZA_INT64, rank, &length);
    cx->out[0] = fact;
    for (int i = 0; i < count; i++) {
        if (tz_dim_is_const(elements[i])) continue;
        fact->elements = tz_arena_copy(cx->arena, elements, (size_t)count, sizeof *elements);
        return;
    }
    tz_data *value = tz_tensor_create(cx->arena, TAZZA_INT64, rank, &length.value);
    for (int i = 0; i < count; i++) tz_set_i64(value, i, elements[i].value);
    fact->value = value;
}

static int clamped_axis(const tz_node *node, const char *name, int rank, int fallback) {
    const tz_attr *attr = tz_attr_find(node, name);
    if (!attr) return fallback;
    return (int)(attr->i < 0 ? tz_max(attr->i + rank, 0) : tz_min(attr->i, rank));
}

static tazza_status shape_infer(tz_infer *cx) {
    const tz_fact *x = cx->in[0];
    if (x->rank == TZ_UNKNOWN) return tz_infer_tensor(cx, 0, TAZZA_INT64, 1, NULL);
    int start = clamped_axis(cx->node, "start", x->rank, 0);
    int end = clamped_axis(cx->node, "end", x->rank, x->rank);
    tz_dim dims[TZ_MAX_RANK + 1];
    tz_copy_dims(dims, x);
    give_elements(cx, 1, dims + start, (int)tz_max(end - start, 0));
    return TAZZA_OK;
}

static tazza_status shape_reference(const tz_call *call) {
    const tz_data *x = call->in[0];
    int start = clamped_axis(call->node, "start", x->rank, 0);
    memcpy(call->out[0]->data, x->dims + start, tz_bytes(call->out[0]));
    return TAZZA_OK;
}

const tz_op tz_op_shape = {
    .name = "Shape",
    .schema = "(data: any) -> (shape: int64)",
    .attributes = "start: int = 0, end?: int",
    .doc = "The sizes of the axes from start up to end. Both may count from the back, and are "
           "clamped to the rank.",
    .flags = TZ_OP_SHAPE_ONLY | TZ_OP_ANY_RANK,
    .infer = shape_infer,
    .reference = shape_reference,
};

static tazza_status size_infer(tz_infer *cx) {
    const tz_fact *x = cx->in[0];
    if (x->rank == TZ_UNKNOWN) return tz_infer_tensor(cx, 0, TAZZA_INT64, 0, NULL);
    tz_dim count = tz_dim_product(cx->arena, x->dims, x->rank);
    give_elements(cx, 0, &count, 1);
    return TAZZA_OK;
}

static tazza_status size_reference(const tz_call *call) {
    tz_set_i64(call->out[0], 0, call->in[0]->count);
    return TAZZA_OK;
}

const tz_op tz_op_size = {
    .name = "Size",
    .schema = "(data: any) -> (size: int64)",
    .doc = "The number of elements, as a scalar.",
    .flags = TZ_OP_SHAPE_ONLY | TZ_OP_ANY_RANK,
    .infer = size_infer,
    .reference = size_reference,
};
