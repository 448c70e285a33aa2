/* From terms to the values of the graph that is being made, and back. */
#include <string.h>

#include "formats/mindir/reader.h"

bool tz_mir_spend(tz_mir_reader *r, int64_t work) {
    if ((r->budget -= work) < 0)
        tz_builder_fail(&r->b, TAZZA_UNSUPPORTED,
                        "with its calls inlined, the model is too large for a file of its size");
    return !r->b.status;
}

bool tz_mir_descend(tz_mir_reader *r, int depth) {
    if (depth >= TZ_MAX_NESTING)
        tz_builder_fail(&r->b, TAZZA_UNSUPPORTED, "values nest over %d deep", TZ_MAX_NESTING);
    return tz_mir_spend(r, 1);
}

const char *tz_mir_unique_name(tz_mir_reader *r, const char *wanted) {
    int *namesakes = tz_table_get(&r->names, wanted, strlen(wanted));
    const char *name = tz_strdup(r->b.arena, wanted);
    while (namesakes && tz_table_get(&r->names, name, strlen(name)))
        name = tz_format(r->b.arena, "%s_%d", wanted, 1 + ++*namesakes);
    tz_table_put(&r->names, name, strlen(name), TZ_NEW(r->scratch, int, 1));
    return name;
}

/* ---- Frames ---- */

tz_mir_frame *tz_mir_frame_create(tz_mir_reader *r, const char *name, const tz_mir_frame *sibling) {
    tz_mir_frame *frame = TZ_NEW(r->scratch, tz_mir_frame, 1);
    *frame = (tz_mir_frame){
        tz_graph_create(r->b.arena, name), r->frame, .imported.arena = r->scratch,
        .captures = sibling ? sibling->captures : TZ_NEW(r->scratch, tz_mir_values, 1)};
    if (!r->frame) return frame;
    frame->state = r->frame->state;
    frame->depth = r->frame->depth + 1;
    if (frame->depth >= TZ_MAX_NESTING)
        tz_builder_fail(&r->b, TAZZA_UNSUPPORTED, "branches and loops nest over %d deep",
                        TZ_MAX_NESTING);
    return frame;
}

void tz_mir_enter(tz_mir_reader *r, tz_mir_frame *frame) {
    r->frame = frame;
    r->b.graph = frame->graph;
}

static tz_value *find_import(const tz_mir_frame *frame, const void *source) {
    return tz_table_get(&frame->imported, &source, sizeof source);
}

static tz_value *add_import(tz_mir_frame *frame, const void *source, tz_value *value) {
    tz_table_put(&frame->imported, &source, sizeof source, value);
    return value;
}

void tz_mir_attach(tz_mir_reader *r, tz_mir_frame *frame, tz_node *node) {
    tz_graph *graph = frame->graph;
    for (size_t i = 0; i < frame->captures->count; i++) {
        tz_value *inner = find_import(frame, frame->captures->items[i]);
        if (!inner) inner = tz_value_create(r->b.arena, graph, NULL);
        TZ_PUSH(r->b.arena, graph->inputs, (tz_port){.value = inner});
    }
    node->capture_count = (int)frame->captures->count;
    tz_graph_sweep(graph);
    tz_attr_set(r->b.arena, node, (tz_attr){graph->name, TZ_ATTR_GRAPH, 0, {.graph = graph}});
}

/* ---- Nodes ---- */

tz_node *tz_mir_node_create(tz_mir_reader *r, const char *op, tz_inputs inputs, int output_count) {
    const tz_op *found = r->b.find_op(op);
    if (!found)
        tz_builder_fail(&r->b, TAZZA_UNSUPPORTED, "it needs the unknown operator %s" TZ_IF_LEFT_OUT,
                        op);
    return tz_node_create(r->b.arena, r->b.graph, found, inputs.items, inputs.count, output_count);
}

tz_value **tz_mir_emit_with_text(tz_mir_reader *r, const char *op, tz_inputs inputs,
                                 int output_count, const char *attribute, const char *text) {
    tz_node *node = tz_mir_node_create(r, op, inputs, output_count);
    const tazza_string kept = {tz_strdup(r->b.arena, text), strlen(text)};
    tz_attr_set(r->b.arena, node, (tz_attr){attribute, TZ_ATTR_STRING, 0, {.s = kept}});
    tz_emit_node(&r->b, node);
    return node->outputs;
}

/* ---- Values ---- */

tz_value *tz_mir_placeholder(tz_builder *b) {
    tz_value *value = tz_value_create(b->arena, b->graph, NULL);
    value->fact = &tz_fact_any;
    return value;
}

/* Small weights stay as they are, with their names. */
tz_value *tz_mir_settle(tz_builder *b, tz_value *value) {
    const tz_data *known = value->constant ? NULL : value->fact->value;
    const bool settles =
        known && known->kind == TAZZA_TENSOR && (!known->rank || !tz_is_float(known->dtype));
    return settles ? tz_emit_constant(b, known) : value;
}

tz_mir_term *tz_mir_leaf(tz_mir_reader *r, tz_mir_kind kind, tz_value *value) {
    tz_mir_term *t = tz_mir_make(r, kind, 0);
    t->value = tz_mir_settle(&r->b, value);
    t->fact = t->value->fact;
    t->data = t->value->constant;
    t->text = t->value->name;
    t->is_weight = t->data && t->text && !t->value->is_literal;
    t->frame = r->frame;
    return t;
}

const char *tz_mir_label(tz_mir_reader *r, const tz_mir_term *constant) {
    const char *label = tz_table_get(&r->labels, &constant->data, sizeof constant->data);
    if (label || !constant->text) return label;
    label = tz_mir_unique_name(r, constant->text);
    tz_table_put(&r->labels, &constant->data, sizeof constant->data, (void *)label);
    return label;
}

/* NULL if the term belongs to no frame around this one. */
static tz_value *import(tz_mir_reader *r, tz_mir_frame *frame, const tz_mir_term *t) {
    if (!frame || t->frame == frame) return frame ? t->value : NULL;
    /* Each graph has constants of its own, so that its kernels can pack them. */
    tz_value *outer = t->data ? NULL : import(r, frame->outer, t);
    if (!t->data && !outer) return NULL;
    const void *source = outer ? (const void *)outer : t->data;
    tz_value *value = find_import(frame, source);
    if (value) return value;
    if (!outer) {
        value = tz_constant_create(r->b.arena, frame->graph, tz_mir_label(r, t), t->data);
        value->is_literal = !t->is_weight;
        return add_import(frame, source, value);
    }
    size_t at = 0;
    while (at < frame->captures->count && frame->captures->items[at] != outer) at++;
    if (at == frame->captures->count) TZ_PUSH(r->scratch, *frame->captures, outer);
    tz_mir_spend(r, (int64_t)at / 64);
    value = tz_value_create(r->b.arena, frame->graph, NULL);
    value->fact = outer->fact;
    return add_import(frame, outer, value);
}

tz_value *tz_mir_value(tz_mir_reader *r, tz_mir_term *t) {
    t = tz_mir_load(r, t);
    tz_value *value = tz_mir_is_leaf(t) ? import(r, r->frame, t) : NULL;
    if (value) return value;
    if (tz_mir_is_leaf(t))
        tz_builder_fail(&r->b, TAZZA_UNSUPPORTED, "it reads a value of a branch that has ended");
    tz_builder_fail(&r->b, TAZZA_BAD_TYPE, "found %s where a tensor is needed",
                    tz_mir_kind_name(t));
    return tz_mir_placeholder(&r->b);
}

tz_value *tz_mir_sequence(tz_mir_reader *r, tz_mir_term *t, tazza_dtype dtype) {
    if (!tz_mir_has_items(t) || !tz_mir_spend(r, TZ_MIR_NODE_COST * (int64_t)t->count))
        return tz_mir_value(r, t);
    if (!t->count) return tz_emit(&r->b, (tz_inputs){0}, "SequenceEmpty dtype=%d", (int)dtype);
    tz_value **items = TZ_NEW(r->scratch, tz_value *, t->count);
    for (int i = 0; i < t->count; i++) items[i] = tz_mir_value(r, t->items[i]);
    return tz_emit(&r->b, (tz_inputs){items, t->count}, "SequenceConstruct");
}
