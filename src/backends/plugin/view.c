#include "backends/plugin/view.h"

#include "backends/plugin/geometry.h"
#include "runtime/region.h"

typedef struct viewer {
    tz_arena *arena;
    const tz_fact *const *body_facts; /* by value id; NULL to use those on the values */
    int tensor_count;
    bool planning;
} viewer;

typedef const tazza_backend_tensor *tensor_view;

static tensor_view view_tensor(tz_arena *arena, const tz_fact *fact, int index) {
    int64_t *dims = TZ_NEW(arena, int64_t, tz_max(fact->rank, 0));
    for (int axis = 0; axis < fact->rank; axis++)
        dims[axis] = tz_dim_is_const(fact->dims[axis]) ? fact->dims[axis].value : -1;
    tazza_backend_tensor *view = TZ_NEW(arena, tazza_backend_tensor, 1);
    *view = (tazza_backend_tensor){.index = index,
                                   .dtype = fact->dtype,
                                   .element_size = tazza_dtype_size(fact->dtype),
                                   .rank = fact->rank,
                                   .dims = dims,
                                   .count = tz_fact_count(fact),
                                   .known = fact->value ? fact->value->data : NULL};
    return view;
}

/* NULL for a kind that has no public form. */
static const tazza_backend_attribute *view_attribute(tz_arena *arena, const tz_attr *attr) {
    tazza_backend_attribute view = {.name = attr->name,
                                    .count = attr->type >= TZ_ATTR_INTS ? (size_t)attr->count : 1};
    switch (attr->type) {
    case TZ_ATTR_INT: view.ints = &attr->i; break;
    case TZ_ATTR_FLOAT: view.floats = &attr->f; break;
    case TZ_ATTR_STRING: view.strings = &attr->s; break;
    case TZ_ATTR_INTS: view.ints = attr->ints; break;
    case TZ_ATTR_STRINGS: view.strings = attr->strings; break;
    case TZ_ATTR_FLOATS: {
        double *floats = TZ_NEW(arena, double, attr->count);
        for (int64_t i = 0; i < attr->count; i++) floats[i] = attr->floats[i];
        view.floats = floats;
        break;
    }
    case TZ_ATTR_TENSOR:
        view.tensor = view_tensor(arena, tz_fact_of(arena, attr->tensor, true), -1);
        break;
    default: return NULL;
    }
    return tz_arena_copy(arena, &view, 1, sizeof view);
}

/* Its inputs and outputs are left for the caller to fill. */
static tazza_backend_node *start_node(tz_arena *arena, const tz_node *node, tensor_view **inputs,
                                      tensor_view **outputs) {
    const tazza_backend_attribute **attributes =
        TZ_NEW(arena, const tazza_backend_attribute *, node->attrs.count);
    tazza_backend_node *view = TZ_NEW(arena, tazza_backend_node, 1);
    *inputs = TZ_NEW(arena, tensor_view, node->input_count);
    *outputs = TZ_NEW(arena, tensor_view, node->output_count);
    *view = (tazza_backend_node){.op = node->op->name,
                                 .name = node->origin.name,
                                 .inputs = *inputs,
                                 .outputs = *outputs,
                                 .attributes = attributes,
                                 .input_count = (size_t)node->input_count,
                                 .output_count = (size_t)node->output_count};
    for (size_t i = 0; i < node->attrs.count && !tz_node_subgraph(node, 0); i++) {
        attributes[view->attribute_count] = view_attribute(arena, &node->attrs.items[i]);
        view->attribute_count += attributes[view->attribute_count] != NULL;
    }
    return view;
}

static tensor_view view_inner(viewer *v, const tz_value *value, tensor_view *by_id) {
    if (!value) return NULL;
    if (!by_id[value->id])
        by_id[value->id] = view_tensor(
            v->arena, v->body_facts ? v->body_facts[value->id] : value->fact, v->tensor_count++);
    return by_id[value->id];
}

static void add_members(viewer *v, const tz_graph *body, tazza_backend_node *group) {
    tensor_view *by_id = TZ_NEW(v->arena, tensor_view, body->value_count);
    for (size_t i = 0; i < group->input_count; i++)
        by_id[body->inputs.items[i].value->id] = group->inputs[i];
    for (size_t i = 0; i < group->output_count; i++)
        by_id[body->outputs.items[i].value->id] = group->outputs[i];
    const tazza_backend_node **members =
        TZ_NEW(v->arena, const tazza_backend_node *, body->nodes.count);
    for (size_t n = 0; n < body->nodes.count; n++) {
        const tz_node *node = body->nodes.items[n];
        tensor_view *inputs, *outputs;
        tazza_backend_node *member = start_node(v->arena, node, &inputs, &outputs);
        for (int i = 0; i < node->input_count; i++)
            inputs[i] = view_inner(v, node->inputs[i], by_id);
        for (int i = 0; i < node->output_count; i++)
            outputs[i] = view_inner(v, node->outputs[i], by_id);
        if (v->planning) tz_view_geometry(v->arena, node, member);
        members[n] = member;
    }
    group->members = members;
    group->member_count = body->nodes.count;
}

/* `facts` are those of the inputs and then of the outputs. */
static const tazza_backend_node *view_outermost(viewer *v, const tz_node *node,
                                                const tz_fact *const *facts) {
    tensor_view *inputs, *outputs;
    tazza_backend_node *view = start_node(v->arena, node, &inputs, &outputs);
    v->tensor_count = node->input_count + node->output_count;
    for (int i = 0; i < v->tensor_count; i++) {
        tensor_view *slot = i < node->input_count ? &inputs[i] : &outputs[i - node->input_count];
        if (facts[i]) *slot = view_tensor(v->arena, facts[i], i);
    }
    const tz_graph *body = tz_node_subgraph(node, 0);
    if (body) add_members(v, body, view);
    if (v->planning) tz_view_geometry(v->arena, node, view);
    view->tensor_count = (size_t)v->tensor_count;
    return view;
}

const tazza_backend_node *tz_view_node(tz_arena *arena, const tz_node *node) {
    const tz_fact **facts = TZ_NEW(arena, const tz_fact *, node->input_count + node->output_count);
    for (int i = 0; i < node->input_count; i++)
        if (node->inputs[i]) facts[i] = node->inputs[i]->fact;
    for (int i = 0; i < node->output_count; i++)
        if (node->outputs[i]) facts[node->input_count + i] = node->outputs[i]->fact;
    return view_outermost(&(viewer){.arena = arena}, node, facts);
}

tazza_status tz_view_call(tz_arena *arena, const tz_call *call, const tz_fact *const *in,
                          const tazza_backend_node **out) {
    const tz_fact **facts =
        TZ_NEW(call->scratch, const tz_fact *, call->in_count + call->out_count);
    for (int i = 0; i < call->in_count; i++) facts[i] = in[i];
    for (int i = 0; i < call->out_count; i++)
        if (call->out[i])
            facts[call->in_count + i] = tz_fact_of(call->scratch, call->out[i], false);
    const tz_graph *body = tz_node_subgraph(call->node, 0);
    const tz_fact **body_facts = NULL;
    if (body) TZ_TRY(tz_infer_body(arena, body, in, &body_facts, call->err));
    *out = view_outermost(&(viewer){arena, body_facts, 0, true}, call->node, facts);
    return TAZZA_OK;
}
