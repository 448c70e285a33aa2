/* State. Inside a graph a variable is only the value that it holds at each point. The main graph
 * takes it in through a port and hands it back through another (see tz_graph.variable_count). */
#include <string.h>

#include "formats/tflite/translations.h"

struct tz_tfl_variable {
    const char *name;
    const tz_tfl_tensor *like;
    const tz_data *initial; /* NULL for zero */
};

tz_tfl_variable *tz_tfl_variable_named(tz_tfl_reader *r, const char *name) {
    tz_tfl_variable *variable = tz_table_get(&r->variables, name, strlen(name));
    if (variable) return variable;
    variable = TZ_NEW(r->scratch, tz_tfl_variable, 1);
    variable->name = tz_strdup(r->arena, name);
    tz_table_put(&r->variables, name, strlen(name), variable);
    return variable;
}

/* Sizes that the file leaves open are those of the first value, or else 1. */
static const tz_data *initial_value(tz_tfl_frame *frame, tz_tfl_variable *variable) {
    if (variable->initial) return variable->initial;
    const tz_fact *declared = variable->like->declared;
    int64_t dims[TZ_MAX_RANK], count = 0;
    for (int axis = 0; axis < declared->rank; axis++)
        dims[axis] = tz_dim_is_const(declared->dims[axis]) ? declared->dims[axis].value : 1;
    if (!tz_count_elements(declared->rank, dims, &count) ||
        !tz_tfl_spend(frame->reader, count * (int64_t)tazza_dtype_size(declared->dtype))) {
        tz_builder_fail(&frame->b, TAZZA_UNSUPPORTED, "\"%s\" is too large for a file of this size",
                        variable->name);
        return tz_tensor_scalar(frame->b.arena, TAZZA_INT32, 0);
    }
    tz_data *zeros = tz_tensor_create(frame->b.arena, declared->dtype, declared->rank, dims);
    for (int64_t i = 0; variable->like->zero && i < count; i++)
        tz_set_i64(zeros, i, variable->like->zero);
    return variable->initial = zeros;
}

/* What is declared, unless the first value says otherwise. */
static const tz_fact *fact_of(tz_arena *arena, const tz_tfl_variable *variable) {
    const tz_fact *declared = variable->like->declared;
    const tz_data *initial = variable->initial;
    bool fits = !initial || initial->rank == declared->rank;
    for (int axis = 0; initial && fits && axis < declared->rank; axis++)
        fits = !tz_dim_conflicts(arena, declared->dims[axis], tz_dim_of(initial->dims[axis]));
    return fits ? declared : tz_fact_of(arena, initial, false);
}

tz_tfl_binding *tz_tfl_bind(tz_tfl_frame *frame, tz_tfl_variable *variable,
                            const tz_tfl_tensor *like) {
    tz_tfl_reader *r = frame->reader;
    const uintptr_t key = (uintptr_t)variable;
    if (!variable->like) variable->like = like;
    if (like && like->dtype != variable->like->dtype)
        tz_builder_fail(&frame->b, TAZZA_BAD_TYPE, "the variable \"%s\" is %s, but \"%s\" is %s",
                        variable->name, tz_dtype(variable->like->dtype)->name, like->name,
                        tz_dtype(like->dtype)->name);
    tz_tfl_binding *binding = tz_table_get(&frame->bound, &key, sizeof key);
    if (binding) return binding;
    tz_tfl_spend(r, 1024);
    tz_value *input = tz_value_create(r->arena, frame->b.graph, NULL);
    input->fact = fact_of(r->arena, variable);
    binding = TZ_NEW(r->scratch, tz_tfl_binding, 1);
    *binding = (tz_tfl_binding){variable, input, input};
    tz_table_put(&frame->bound, &key, sizeof key, binding);
    TZ_PUSH(r->scratch, frame->bindings, binding);
    return binding;
}

void tz_tfl_assign(tz_tfl_frame *frame, tz_tfl_variable *variable, const tz_tfl_tensor *like,
                   tz_value *value) {
    tz_tfl_binding *binding = tz_tfl_bind(frame, variable, like);
    const tz_fact *had = binding->input->fact, *has = value->fact;
    bool fits = has->rank == had->rank;
    for (int axis = 0; fits && axis < had->rank; axis++)
        fits = !tz_dim_conflicts(frame->b.arena, had->dims[axis], has->dims[axis]);
    if (!fits && !frame->initialises)
        tz_builder_fail(&frame->b, TAZZA_UNSUPPORTED, "the variable \"%s\" changes from %s to %s",
                        variable->name, tz_show(had).text, tz_show(has).text);
    binding->current = value;
}

void tz_tfl_add_variables(tz_tfl_frame *frame) {
    tz_builder *b = &frame->b;
    for (size_t i = 0; i < frame->bindings.count; i++) {
        const tz_tfl_binding *binding = frame->bindings.items[i];
        const char *name = binding->input->name = binding->variable->name;
        TZ_PUSH(b->arena, b->graph->inputs,
                (tz_port){name, binding->input, binding->input->fact,
                          .fallback = initial_value(frame, binding->variable),
                          .is_variable = true});
        TZ_PUSH(b->arena, b->graph->outputs,
                (tz_port){tz_format(b->arena, "%s.next", name), .value = binding->current,
                          .is_variable = true});
    }
    b->graph->variable_count = frame->bindings.count;
}

/* ---- Operators ---- */

tz_value *tz_tfl_var_handle(tz_builder *b, tz_tfl_node *n) {
    tz_tfl_reader *r = n->scope->frame->reader;
    const char *container = tz_tfl_text(r, tz_flat_string(n->options, 0));
    const char *name = tz_tfl_text(r, tz_flat_string(n->options, 1));
    if (n->out[0]->dtype) return REFUSE(b, TAZZA_BAD_TYPE, "its output must be a resource");
    n->out[0]->variable = tz_tfl_variable_named(
        r, *container || !*name ? tz_format(r->scratch, "%s/%s", container, name) : name);
    return NULL;
}

tz_value *tz_tfl_read_variable(tz_builder *b, tz_tfl_node *n) {
    if (!n->out[0]->dtype) return REFUSE(b, TAZZA_BAD_TYPE, "its output cannot be a resource");
    return tz_tfl_bind(n->scope->frame, n->in[0]->variable, n->out[0])->current;
}

tz_value *tz_tfl_assign_variable(tz_builder *b, tz_tfl_node *n) {
    (void)b;
    tz_tfl_assign(n->scope->frame, n->in[0]->variable, n->in[1], n->in[1]->value);
    return NULL;
}

/* Runs a graph that starts from the variables' first values, on the reference kernels. */
static const tz_data **evaluate(tz_builder *b, tz_tfl_frame *frame) {
    const tz_graph *graph = frame->b.graph;
    const tz_data **known = TZ_NEW(frame->reader->scratch, const tz_data *, graph->value_count);
    for (size_t i = 0; i < frame->bindings.count; i++) {
        const tz_tfl_binding *binding = frame->bindings.items[i];
        if (binding->input->uses || binding->input == binding->current)
            known[binding->input->id] = initial_value(frame, binding->variable);
    }
    for (size_t k = 0; k < graph->nodes.count && !b->status; k++) {
        const tz_node *node = graph->nodes.items[k];
        const tz_data **data =
            TZ_NEW(b->arena, const tz_data *, node->input_count + node->output_count);
        for (int i = 0; i < node->input_count; i++) {
            const tz_value *input = node->inputs[i];
            data[i] = !input ? NULL : input->constant ? input->constant : known[input->id];
        }
        if (!node->op->reference || tz_node_subgraph(node, 0))
            tz_builder_fail(b, TAZZA_UNSUPPORTED, "%s cannot be run at load",
                            tz_show_node(node).text);
        else
            b->status = tz_evaluate(b->arena, node, data, data + node->input_count, b->err);
        for (int i = 0; i < node->output_count; i++)
            if (node->outputs[i]) known[node->outputs[i]->id] = data[node->input_count + i];
    }
    return known;
}

/* Its subgraph has no inputs, so it is run here, and leaves the variables' first values. */
tz_value *tz_tfl_call_once(tz_builder *b, tz_tfl_node *n) {
    tz_tfl_frame *frame = tz_tfl_frame_create(n->scope->frame->reader, NULL);
    frame->b.origin = b->origin;
    frame->initialises = true;
    tz_tfl_call(frame, tz_tfl_int(n, 0, 0), NULL, 0, 0);
    if ((b->status = frame->b.status)) return NULL;
    const tz_data **known = evaluate(&frame->b, frame);
    if ((b->status = frame->b.status)) return NULL;
    for (size_t i = 0; i < frame->bindings.count; i++) {
        const tz_tfl_binding *binding = frame->bindings.items[i];
        const tz_value *value = binding->current;
        binding->variable->initial = value->constant ? value->constant : known[value->id];
    }
    return NULL;
}
