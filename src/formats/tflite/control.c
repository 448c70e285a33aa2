/* IF, WHILE and calls. The variables that a branch or a body touches pass through it as operands.
 */
#include "formats/tflite/translations.h"

/* Copies of the node's inputs from `first` on. */
static tz_tfl_tensor *arguments_of(tz_builder *b, const tz_tfl_node *n, int first) {
    tz_tfl_tensor *arguments = TZ_NEW(n->scope->frame->reader->scratch, tz_tfl_tensor, n->in_count);
    for (int i = first; i < n->in_count; i++)
        if (n->in[i])
            arguments[i - first] = *n->in[i];
        else
            tz_builder_fail(b, TAZZA_BAD_MODEL, "input %d is missing", i);
    return arguments;
}

static void add_port(tz_builder *b, tz_value *value, bool is_input) {
    if (is_input)
        TZ_PUSH(b->arena, b->graph->inputs, (tz_port){.value = value});
    else
        TZ_PUSH(b->arena, b->graph->outputs, (tz_port){.value = value});
}

static tz_value *add_input(tz_builder *b, const tz_fact *fact) {
    tz_value *value = tz_value_create(b->arena, b->graph, NULL);
    value->fact = fact;
    add_port(b, value, true);
    return value;
}

static tz_tfl_frame *open_frame(const tz_tfl_node *n, const char *name) {
    tz_tfl_frame *frame = tz_tfl_frame_create(n->scope->frame->reader, name);
    frame->b.origin = n->scope->frame->b.origin;
    frame->b.status = n->scope->frame->b.status;
    return frame;
}

typedef TZ_LIST(tz_value *) values;

/* Makes each of the variables of `from` an operand of the node, and a port of the frames. */
static void pass_variables(const tz_tfl_node *n, const tz_tfl_frame *from, tz_tfl_frame **frames,
                           int count, values *inputs) {
    tz_tfl_frame *outer = n->scope->frame;
    for (size_t i = 0; i < from->bindings.count; i++) {
        tz_tfl_variable *variable = from->bindings.items[i]->variable;
        TZ_PUSH(outer->b.arena, *inputs, tz_tfl_bind(outer, variable, NULL)->current);
        for (int k = 0; k < count; k++) {
            const tz_tfl_binding *inner = tz_tfl_bind(frames[k], variable, NULL);
            add_port(&frames[k]->b, inner->input, true);
            add_port(&frames[k]->b, inner->current, false);
        }
    }
}

static void attach(tz_builder *b, tz_node *node, const char *name, tz_graph *graph) {
    tz_graph_sweep(graph);
    tz_attr_set(b->arena, node, (tz_attr){name, TZ_ATTR_GRAPH, 0, {.graph = graph}});
}

/* The node's outputs are those of `results` that are not handles, and then the variables. */
static void take_results(tz_tfl_node *n, tz_tfl_tensor **results, const tz_tfl_frame *from,
                         tz_value **outputs) {
    for (int i = 0; i < n->out_count; i++)
        if (results[i]->dtype)
            n->results[i] = *outputs++;
        else if (!n->out[i]->dtype)
            n->out[i]->variable = results[i]->variable;
    for (size_t i = 0; i < from->bindings.count; i++)
        tz_tfl_bind(n->scope->frame, from->bindings.items[i]->variable, NULL)->current = *outputs++;
}

static void check_alike(tz_builder *b, const tz_tfl_tensor *x, const tz_tfl_tensor *y) {
    if (x->dtype != y->dtype || (!x->dtype && x->variable != y->variable))
        tz_builder_fail(b, TAZZA_BAD_TYPE,
                        "\"%s\" and \"%s\" must have one type, or be one resource", x->name,
                        y->name);
}

tz_value *tz_tfl_composite(tz_builder *b, tz_tfl_node *n) {
    tz_tfl_tensor **results = tz_tfl_call(n->scope->frame, tz_tfl_int(n, 1, 0),
                                          arguments_of(b, n, 0), n->in_count, n->out_count);
    for (int i = 0; results && i < n->out_count; i++) n->results[i] = results[i]->value;
    return NULL;
}

tz_value *tz_tfl_if(tz_builder *b, tz_tfl_node *n) {
    static const char *const names[] = {"then_branch", "else_branch"};
    if (n->in[0]->dtype != TAZZA_BOOL)
        return REFUSE(b, TAZZA_BAD_TYPE, "its condition must be bool");
    tz_tfl_frame *frames[2];
    tz_tfl_tensor **results[2];
    for (int side = 0; side < 2; side++) {
        tz_tfl_tensor *arguments = arguments_of(b, n, 1);
        tz_tfl_frame *frame = frames[side] = open_frame(n, names[side]);
        for (int i = 0; i < n->in_count - 1; i++)
            if (arguments[i].dtype)
                arguments[i].value = add_input(&frame->b, arguments[i].value->fact);
        results[side] =
            tz_tfl_call(frame, tz_tfl_int(n, side, 0), arguments, n->in_count - 1, n->out_count);
        b->status = frame->b.status;
        if (!results[side]) return NULL;
        for (int i = 0; i < n->out_count; i++) {
            check_alike(b, results[0][i], results[side][i]);
            if (results[side][i]->dtype) add_port(&frame->b, results[side][i]->value, false);
        }
    }
    values inputs = {0};
    for (int i = 0; i < n->in_count; i++)
        if (n->in[i]->dtype) TZ_PUSH(b->arena, inputs, n->in[i]->value);
    for (size_t i = 0; i < frames[1]->bindings.count; i++)
        tz_tfl_bind(frames[0], frames[1]->bindings.items[i]->variable, NULL);
    pass_variables(n, frames[0], frames, 2, &inputs);
    tz_node *node = tz_node_create(b->arena, b->graph, b->find_op("If"), inputs.items,
                                   (int)inputs.count, (int)frames[0]->b.graph->outputs.count);
    node->capture_count = (int)inputs.count - 1;
    for (int side = 0; side < 2; side++) attach(b, node, names[side], frames[side]->b.graph);
    tz_emit_node(b, node);
    if (!b->status) take_results(n, results[0], frames[0], node->outputs);
    return NULL;
}

/* ---- WHILE ---- */

enum { CONDITION, BODY };

static tz_value *test(tz_tfl_frame *frame, const tz_tfl_node *n, const tz_tfl_tensor *state) {
    tz_builder *b = &frame->b;
    tz_tfl_tensor **result = tz_tfl_call(frame, tz_tfl_int(n, CONDITION, 0), state, n->in_count, 1);
    if (!result || result[0]->dtype != TAZZA_BOOL)
        return REFUSE(b, TAZZA_BAD_TYPE, "its condition must be bool");
    tz_value *going = result[0]->value;
    return going->fact->rank ? APPLY(b, "Reshape", going, tz_emit_ints(b, NULL, 0)) : going;
}

/* Forgets the sizes of `*assumed` that `found` does not share, and tells whether there were any. */
static bool loosen(tz_arena *arena, const tz_fact **assumed, const tz_fact *found) {
    tz_dim dims[TZ_MAX_RANK];
    bool changed = false;
    for (int axis = 0; axis < (*assumed)->rank; axis++) {
        const tz_dim size = (*assumed)->dims[axis];
        const bool stays = tz_dim_is_const(size) && found->rank == (*assumed)->rank &&
                           tz_dim_is(found->dims[axis], size.value);
        dims[axis] = stays ? size : tz_dim_unknown();
        changed |= !stays && !tz_dim_is_unknown(size);
    }
    *assumed = tz_fact_tensor(arena, (*assumed)->dtype, (*assumed)->rank, dims);
    return changed;
}

/* The body, then the test. NULL if it failed, or if it changes a size that `facts` took as fixed.
 */
static tz_tfl_tensor **build_body(tz_tfl_frame *frame, const tz_tfl_node *n,
                                  const tz_fact **facts) {
    tz_builder *b = &frame->b;
    tz_tfl_tensor *state = arguments_of(b, n, 0);
    add_input(b, tz_fact_tensor(b->arena, TAZZA_INT64, 0, NULL));
    add_input(b, tz_fact_tensor(b->arena, TAZZA_BOOL, 0, NULL));
    for (int i = 0; i < n->in_count; i++)
        if (state[i].dtype) state[i].value = add_input(b, facts[i]);
    tz_tfl_tensor **next =
        tz_tfl_call(frame, tz_tfl_int(n, BODY, 0), state, n->in_count, n->in_count);
    bool again = false;
    for (int i = 0; next && i < n->in_count && !b->status; i++) {
        check_alike(b, &state[i], next[i]);
        if (!b->status && state[i].dtype)
            again |= loosen(b->arena, &facts[i], next[i]->value->fact);
        state[i] = *next[i];
    }
    if (again || b->status) return NULL;
    add_port(b, test(frame, n, state), false);
    for (int i = 0; i < n->in_count; i++)
        if (state[i].dtype) add_port(b, state[i].value, false);
    return b->status ? NULL : next;
}

tz_value *tz_tfl_while(tz_builder *b, tz_tfl_node *n) {
    if (n->in_count != n->out_count)
        return REFUSE(b, TAZZA_BAD_MODEL, "it has %d inputs, but %d outputs", n->in_count,
                      n->out_count);
    values inputs = {0};
    TZ_PUSH(b->arena, inputs, NULL);
    tz_value *starts = test(n->scope->frame, n, arguments_of(b, n, 0));
    TZ_PUSH(b->arena, inputs, starts);
    const tz_fact **facts = TZ_NEW(b->arena, const tz_fact *, n->in_count);
    for (int i = 0; i < n->in_count && !b->status; i++) {
        if (!n->in[i]->dtype) continue;
        TZ_PUSH(b->arena, inputs, n->in[i]->value);
        facts[i] = n->in[i]->value->fact;
        loosen(b->arena, &facts[i], facts[i]);
    }
    tz_tfl_frame *frame = NULL;
    tz_tfl_tensor **results = NULL;
    while (!results) {
        if (b->status) return NULL;
        results = build_body(frame = open_frame(n, "body"), n, facts);
        b->status = frame->b.status;
    }
    pass_variables(n, frame, &frame, 1, &inputs);
    tz_node *node = tz_node_create(b->arena, b->graph, b->find_op("Loop"), inputs.items,
                                   (int)inputs.count, (int)inputs.count - 2);
    attach(b, node, "body", frame->b.graph);
    tz_emit_node(b, node);
    if (!b->status) take_results(n, results, frame, node->outputs);
    return NULL;
}
