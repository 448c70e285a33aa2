/* Translating a subgraph's operators in turn, into the graph of whoever calls it. */
#include <inttypes.h>

#include "formats/tflite/reader.h"

enum { OPERATOR_COST = 4096, MAX_OPERANDS = 1 << 20 };

tz_tfl_frame *tz_tfl_frame_create(tz_tfl_reader *r, const char *name) {
    tz_tfl_frame *frame = TZ_NEW(r->scratch, tz_tfl_frame, 1);
    frame->reader = r;
    frame->b = tz_builder_make(r->interpreter, tz_graph_create(r->arena, name));
    frame->bound.arena = r->scratch;
    return frame;
}

tz_tfl_scope *tz_tfl_scope_open(tz_tfl_frame *frame, int64_t subgraph) {
    tz_tfl_reader *r = frame->reader;
    tz_tfl_scope *s = TZ_NEW(r->scratch, tz_tfl_scope, 1);
    s->frame = frame;
    s->index = subgraph;
    s->subgraph = tz_flat_item(tz_flat_children(r->model, MODEL_SUBGRAPHS), subgraph);
    s->sources = tz_flat_children(s->subgraph, SUBGRAPH_TENSORS);
    s->tensors = TZ_NEW(r->scratch, tz_tfl_tensor *, s->sources.count);
    s->inputs = tz_flat_array(s->subgraph, SUBGRAPH_INPUTS, TAZZA_INT32);
    s->outputs = tz_flat_array(s->subgraph, SUBGRAPH_OUTPUTS, TAZZA_INT32);
    tz_tfl_spend(r, 8 * (s->sources.count + s->inputs.count + s->outputs.count));
    return s;
}

/* A tensor that is about to be read. One that is a variable has what that holds now. */
static tz_tfl_tensor *operand_at(tz_tfl_scope *s, int64_t index) {
    tz_builder *b = &s->frame->b;
    tz_tfl_tensor *t = tz_tfl_tensor_at(s, index);
    if (b->status) return t;
    if (t->variable && t->dtype) t->value = tz_tfl_bind(s->frame, t->variable, t)->current;
    if (b->status || (t->dtype ? t->value != NULL : t->variable != NULL)) return t;
    b->status = tz_fail(b->err, TAZZA_BAD_MODEL,
                        "tensor \"%s\" is read before any operator has written it", t->name);
    return t;
}

static tz_tfl_tensor **read_operands(tz_tfl_node *n, int slot, int needed, int *count) {
    tz_tfl_scope *s = n->scope;
    tz_builder *b = &s->frame->b;
    const bool inputs = slot == OPERATOR_INPUTS;
    const tz_data indices = tz_flat_array(n->source, slot, TAZZA_INT32);
    if (indices.count > MAX_OPERANDS ||
        !tz_tfl_spend(s->frame->reader, OPERATOR_COST / 2 + 64 * indices.count))
        tz_builder_fail(b, TAZZA_UNSUPPORTED, "the model is too large for a file of its size");
    *count = b->status ? 0 : (int)indices.count;
    tz_tfl_tensor **operands =
        TZ_NEW(s->frame->reader->scratch, tz_tfl_tensor *, tz_max(*count, TZ_TFL_SLOTS));
    for (int i = 0; i < *count; i++) {
        const int64_t index = tz_get_i64(&indices, i);
        if (index != -1 || !inputs)
            operands[i] = (inputs ? operand_at : tz_tfl_tensor_at)(s, index);
    }
    for (int i = 0; i < needed; i++)
        if (!operands[i])
            tz_builder_fail(b, TAZZA_BAD_MODEL, "%s %d is missing", inputs ? "input" : "output", i);
    return operands;
}

/* Only operators that call subgraphs, or that deal in resources, take handles. */
static void check_inputs(tz_builder *b, const tz_tfl_node *n) {
    for (int i = 0; i < n->in_count && !b->status; i++) {
        const tz_tfl_tensor *t = n->in[i];
        const bool is_handle = n->op->on_handle && !i;
        if (!t || n->op->calls) continue;
        if (is_handle != !t->dtype)
            tz_builder_fail(b, TAZZA_BAD_TYPE, "input %d %s a resource", i,
                            is_handle ? "must be" : "cannot be");
        else if (t->dtype && t->value->fact->rank == TZ_UNKNOWN)
            tz_builder_fail(b, TAZZA_UNSUPPORTED, "the rank of \"%s\" is not known", t->name);
    }
}

static void deliver(tz_builder *b, tz_tfl_tensor *t, tz_value *value) {
    if (!t->dtype && t->variable) return;
    if (!value || !t->dtype) {
        tz_builder_fail(b, TAZZA_BAD_MODEL, "it has no output like \"%s\"", t->name);
    } else if (value->fact->dtype != t->dtype) {
        tz_builder_fail(b, TAZZA_BAD_TYPE, "it gives %s, but \"%s\" is declared as %s",
                        tz_show(value->fact).text, t->name, tz_dtype(t->dtype)->name);
    } else {
        if (value->name || !(value->producer || value->constant))
            value = value->constant ? tz_emit_constant(b, value->constant)
                                    : tz_emit(b, TZ_IN(value), "Identity");
        value->name = t->name;
        t->value = value;
    }
}

static void translate(tz_tfl_scope *s, tz_flat_table source, int position) {
    tz_tfl_reader *r = s->frame->reader;
    tz_builder *b = &s->frame->b;
    tz_tfl_node n = {s, tz_tfl_operator_of(r, source), source,
                     .options = tz_tfl_options_of(source)};
    b->origin = (tz_origin){.op = n.op->name, .position = position};
    n.out = read_operands(&n, OPERATOR_OUTPUTS, n.op->outputs, &n.out_count);
    if (n.out[0]) b->origin.name = n.out[0]->name;
    n.in = read_operands(&n, OPERATOR_INPUTS, n.op->inputs, &n.in_count);
    check_inputs(b, &n);
    if (b->status) return;
    n.results = TZ_NEW(r->scratch, tz_value *, tz_max(n.out_count, TZ_TFL_SLOTS));
    tz_value *first = n.op->translate(b, &n);
    if (first) n.results[0] = first;
    for (int i = 0; i < n.out_count && !b->status; i++) {
        deliver(b, n.out[i], n.results[i]);
        if (!b->status && n.out[i]->dtype && n.out[i]->variable)
            tz_tfl_assign(s->frame, n.out[i]->variable, n.out[i], n.out[i]->value);
    }
}

tz_tfl_tensor **tz_tfl_scope_run(tz_tfl_scope *s) {
    tz_builder *b = &s->frame->b;
    const tz_origin caller = b->origin;
    const tz_flat_list operators = tz_flat_children(s->subgraph, SUBGRAPH_OPERATORS);
    for (int64_t i = 0; i < operators.count && !b->status; i++)
        translate(s, tz_flat_item(operators, i), (int)i);
    b->origin = caller;
    tz_tfl_tensor **outputs = TZ_NEW(s->frame->reader->scratch, tz_tfl_tensor *, s->outputs.count);
    for (int64_t i = 0; i < s->outputs.count && !b->status; i++)
        outputs[i] = operand_at(s, tz_get_i64(&s->outputs, i));
    return b->status ? NULL : outputs;
}

tz_tfl_tensor **tz_tfl_call(tz_tfl_frame *frame, int64_t subgraph, const tz_tfl_tensor *arguments,
                            int count, int result_count) {
    tz_tfl_reader *r = frame->reader;
    tz_builder *b = &frame->b;
    if (r->depth >= TZ_MAX_NESTING)
        tz_builder_fail(b, TAZZA_UNSUPPORTED, "subgraphs call each other over %d levels deep",
                        TZ_MAX_NESTING);
    if (b->status) return NULL;
    tz_tfl_scope *s = tz_tfl_scope_open(frame, subgraph);
    if (s->inputs.count != count || s->outputs.count != result_count)
        tz_builder_fail(b, TAZZA_BAD_MODEL,
                        "subgraph %" PRId64 " has %" PRId64 " inputs and %" PRId64
                        " outputs; expected %d and %d",
                        subgraph, s->inputs.count, s->outputs.count, count, result_count);
    for (int i = 0; i < count && !b->status; i++) {
        tz_tfl_tensor *t = tz_tfl_tensor_at(s, tz_get_i64(&s->inputs, i));
        if (t->dtype != arguments[i].dtype)
            tz_builder_fail(b, TAZZA_BAD_TYPE, "\"%s\" does not have the type of \"%s\"", t->name,
                            arguments[i].name);
        t->value = arguments[i].value;
        t->variable = t->dtype ? NULL : arguments[i].variable;
    }
    r->depth++;
    tz_tfl_tensor **results = tz_tfl_scope_run(s);
    r->depth--;
    return results;
}
