/* Applying upgrades, and the steps that they share. */
#include "formats/onnx/upgrade.h"

#include <string.h>

#include "graph/schema.h"

void tz_deliver(const tz_builder *b, tz_value *fresh, tz_value *wanted) {
    if (b->status || !wanted) return;
    tz_node *producer = wanted->producer = fresh->producer;
    for (int i = 0; i < producer->output_count; i++)
        if (producer->outputs[i] == fresh) producer->outputs[i] = wanted;
}

bool tz_up_take(tz_upgrading *u, const char *name, tz_attr_type type, tz_attr *out) {
    const tz_attr *attr = tz_attr_find(u->node, name);
    *out = (tz_attr){.name = name, .type = type};
    if (!attr) return false;
    if (attr->type == type)
        *out = *attr;
    else if (attr->type == TZ_ATTR_INT && type == TZ_ATTR_FLOAT)
        out->f = (double)attr->i;
    else if (attr->type < TZ_ATTR_INTS || type < TZ_ATTR_INTS || attr->count)
        tz_builder_fail(u->b, TAZZA_BAD_MODEL, "attribute %s is of the wrong type", name);
    tz_attr_remove(u->node, name);
    return !u->b->status;
}

int64_t tz_up_take_int(tz_upgrading *u, const char *name, int64_t fallback) {
    tz_attr attr;
    return tz_up_take(u, name, TZ_ATTR_INT, &attr) ? attr.i : fallback;
}

double tz_up_take_float(tz_upgrading *u, const char *name, double fallback) {
    tz_attr attr;
    return tz_up_take(u, name, TZ_ATTR_FLOAT, &attr) ? attr.f : fallback;
}

void tz_up_set(tz_upgrading *u, const char *attributes) {
    tz_builder *b = u->b;
    if (!b->status) b->status = tz_node_parse_attrs(b->arena, u->node, attributes, b->err);
}

tz_value *tz_up_input(tz_upgrading *u, int index) {
    tz_value *input = tz_input(u->node, index);
    if (input) return input;
    tz_builder_fail(u->b, TAZZA_BAD_MODEL, "input %d is missing", index);
    return tz_value_create(u->b->arena, u->b->graph, NULL);
}

void tz_up_set_input(tz_upgrading *u, int index, tz_value *value) {
    tz_node *node = u->node;
    if (index >= node->input_count) {
        tz_value **inputs = TZ_NEW(u->b->arena, tz_value *, index + 1);
        for (int i = 0; i < node->input_count; i++) inputs[i] = node->inputs[i];
        node->inputs = inputs;
        node->input_count = index + 1;
    }
    node->inputs[index] = value;
}

tz_value *tz_up_detach(tz_upgrading *u, int index) {
    tz_value *old = u->node->outputs[index];
    u->node->outputs[index] = tz_value_create(u->b->arena, u->b->graph, NULL);
    u->node->outputs[index]->producer = u->node;
    return old;
}

void tz_up_replace(tz_upgrading *u, tz_value *result) {
    const tz_node *node = u->node;
    if (node->attrs.count)
        tz_builder_fail(u->b, TAZZA_BAD_MODEL, "unknown attribute \"%s\"", node->attrs.items->name);
    if (node->output_count != 1)
        tz_builder_fail(u->b, TAZZA_BAD_MODEL, "has %d outputs, but takes 1", node->output_count);
    tz_deliver(u->b, result, tz_output(node, 0));
    u->node = NULL;
}

tz_value *tz_up_like(tz_upgrading *u, double value, tz_value *like) {
    return tz_emit(u->b, TZ_IN(tz_emit_scalar(u->b, TAZZA_FLOAT32, value), like), "CastLike");
}

tz_value *tz_up_floats(tz_upgrading *u, const float *values, int64_t count) {
    tz_data *tensor = tz_tensor_create(u->b->arena, TAZZA_FLOAT32, 1, &count);
    if (count) memcpy(tensor->data, values, tz_bytes(tensor));
    return tz_emit_constant(u->b, tensor);
}

void tz_emit_upgraded(tz_builder *b, tz_node *node, const tz_upgrade *rows, int opset) {
    tz_upgrading u = {.b = b, .node = node, .opset = opset};
    if (opset < 6) tz_attr_remove(node, "consumed_inputs");
    for (u.row = rows; rows && u.row->op && !strcmp(u.row->op, rows->op); u.row++)
        if (opset < u.row->until && u.node && !b->status) u.row->apply(&u);
    if (u.node && !node->op)
        tz_builder_fail(b, TAZZA_UNSUPPORTED, "the operator is not supported" TZ_IF_LEFT_OUT);
    if (u.node && !b->status) tz_emit_node(b, node);
}
