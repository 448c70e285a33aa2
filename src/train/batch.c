/* The batch is followed through the graph as a symbol. Each tensor that depends on it must have it
 * on one axis, as the outermost factor, and no operator may work along that axis. Shapes that the
 * exporter wrote as constants are rewritten on the way. */
#include "train/batch.h"

#include "ops/nn/compose.h"
#include "train/stored.h"

enum { NO_AXIS = -1, LOST = -2 };

typedef struct widener {
    int64_t batch;
    tz_dim symbol;
    tz_value *rows;         /* the symbol as a tensor */
    const tz_fact **narrow; /* by the id of each original value: its fact for `batch` rows */
    bool *batched;          /* likewise */
    int original_count;
} widener;

int64_t tz_fixed_rows(const tz_fact *declared) {
    const bool fixed = declared && declared->kind == TZ_FACT_TENSOR && declared->rank > 0 &&
                       tz_dim_is_const(declared->dims[0]);
    return fixed ? tz_max(declared->dims[0].value, 0) : 0;
}

/* The one axis that differs from what it was, if that is in proportion to the batch. */
static int batch_axis(tz_arena *arena, const widener *w, const tz_value *value) {
    if (!value || value->id >= w->original_count || !w->narrow[value->id]) return NO_AXIS;
    const tz_fact *wide = value->fact, *narrow = w->narrow[value->id];
    if (wide->kind != TZ_FACT_TENSOR || wide->rank == TZ_UNKNOWN || wide->rank != narrow->rank)
        return LOST;
    int found = NO_AXIS;
    for (int axis = 0; axis < wide->rank; axis++) {
        if (tz_dim_equal(wide->dims[axis], narrow->dims[axis])) continue;
        if (found != NO_AXIS ||
            !tz_dim_equal(tz_dim_mul(arena, wide->dims[axis], tz_dim_of(w->batch)),
                          tz_dim_mul(arena, narrow->dims[axis], w->symbol)))
            return LOST;
        found = axis;
    }
    return found;
}

static tz_dim size_before(tz_arena *arena, const tz_fact *fact, int axis) {
    return tz_dim_product(arena, fact->dims, axis);
}

/* The batch goes to the first axis that starts where it did. */
static void widen_reshape(tz_builder *b, const widener *w, tz_node *node, int from) {
    const tz_fact *result = w->narrow[node->outputs[0]->id];
    const tz_dim before = size_before(b->arena, node->inputs[0]->fact, from);
    int64_t dims[TZ_MAX_RANK];
    if (!tz_fact_is_static(result, dims)) return;
    for (int axis = 0; axis < result->rank; axis++) {
        if (!tz_dim_equal(size_before(b->arena, result, axis), before) || dims[axis] % w->batch)
            continue;
        dims[axis] = -1;
        node->op = &tz_op_reshape;
        node->inputs = tz_arena_copy(
            b->arena, (tz_value *[]){node->inputs[0], tz_emit_ints(b, dims, result->rank)}, 2,
            sizeof(tz_value *));
        node->input_count = 2;
        node->attrs = (tz_node){0}.attrs;
        tz_attr_set(b->arena, node, (tz_attr){"allowzero", TZ_ATTR_INT, .i = 0});
        return;
    }
}

/* For what all rows share but must each have: a class token, or a first state. */
static void repeat_for_rows(tz_builder *b, const widener *w, tz_value **input, int axis) {
    if (!*input || w->batched[(*input)->id] || (*input)->fact->rank <= axis) return;
    const tz_data *constant = (*input)->constant;
    if (constant && constant->count && tz_is_uniform(constant))
        *input = tz_emit_slice(b, *input, axis, TZ_INTS(b, 0), TZ_INTS(b, 1));
    if (!tz_dim_is(tz_known_size(*input, axis), 1)) return;
    tz_value *sizes[TZ_MAX_RANK];
    const int count = (*input)->fact->rank - axis;
    for (int i = 0; i < count; i++) sizes[i] = i ? TZ_INTS(b, 1) : w->rows;
    *input =
        tz_emit(b, TZ_IN(*input, tz_emit(b, (tz_inputs){sizes, count}, "Concat axis=0")), "Expand");
}

static bool is_recurrent(const tz_op *op) {
    return op == &tz_op_lstm || op == &tz_op_gru || op == &tz_op_rnn;
}

/* Whether rows along this axis of an input stay apart, provided that the outputs have them too. */
static bool keeps_apart(const tz_node *node, int input, int axis) {
    const tz_op *op = node->op;
    const int rank = node->inputs[input]->fact->rank;
    if (op->flags & (TZ_OP_ELEMENTWISE | TZ_OP_VIEW) || op == &tz_op_transpose ||
        op == &tz_op_matmul || op == &tz_op_gemm || op == &tz_op_expand ||
        op == &tz_op_training_dropout)
        return true;
    if (op->flags & TZ_OP_DYNAMIC) return false;
    if (is_recurrent(op)) return axis == (input == 4 || tz_attr_int(node, "layout") ? 0 : 1);
    if (op == &tz_op_gather && input == 1) return true;
    if (op == &tz_op_layer_normalization || op == &tz_op_rms_normalization)
        return axis < tz_axis(tz_attr_int(node, "axis"), rank);
    if (tz_attr_find(node, "axis")) return axis != tz_axis(tz_attr_int(node, "axis"), rank);
    if (op == &tz_op_cum_sum || op == &tz_op_cum_prod) {
        const tz_dim along = tz_fact_element(node->inputs[1]->fact, 0);
        return tz_dim_is_const(along) && axis != tz_axis(along.value, rank);
    }
    if (op == &tz_op_trilu || op == &tz_op_attend) return axis < rank - 2;
    if (op == &tz_op_reverse_sequence) return input || axis == tz_attr_int(node, "batch_axis");
    /* Slices and reductions along it change its size. */
    return axis == 0 || op->places || tz_attr_find(node, "keepdims");
}

static void widen_node(tz_builder *b, const widener *w, tz_node *node) {
    int axis = NO_AXIS;
    bool sound = true;
    for (int i = node->input_count; !(node->op->flags & TZ_OP_SHAPE_ONLY) && i-- > 0;) {
        if (!node->inputs[i] || !w->batched[node->inputs[i]->id]) continue;
        axis = batch_axis(b->arena, w, node->inputs[i]);
        sound &= axis >= 0 && keeps_apart(node, i, axis);
    }
    const bool is_view = node->op->flags & TZ_OP_VIEW;
    if (sound && axis >= 0) {
        if (is_view && node->op != &tz_op_identity) widen_reshape(b, w, node, axis);
        for (int i = 0; node->op == &tz_op_concat && i < node->input_count; i++)
            repeat_for_rows(b, w, &node->inputs[i], axis);
        for (int i = 4; is_recurrent(node->op) && i < tz_min(node->input_count, 7); i++)
            repeat_for_rows(b, w, &node->inputs[i], i == 4 ? 0 : axis);
    }
    if (sound && !b->status) b->status = b->infer(b, node);
    const int outputs = node->op == &tz_op_batch_normalization ? 1 : node->output_count;
    for (int i = 0; sound && !b->status && i < outputs; i++) {
        const tz_value *output = node->outputs[i];
        const int now = batch_axis(b->arena, w, output);
        if (output) w->batched[output->id] = now >= 0;
        sound = !output || now >= 0 || (now == NO_AXIS && axis == NO_AXIS);
        if (sound && is_view && axis >= 0)
            sound = tz_dim_equal(size_before(b->arena, node->inputs[0]->fact, axis),
                                 size_before(b->arena, output->fact, now));
    }
    if (!sound) tz_builder_fail(b, TAZZA_UNSUPPORTED, "it may mix the rows of a batch");
}

bool tz_widen_batch(tz_interpreter *it, tz_graph *graph, size_t input_count, int64_t batch) {
    tz_builder b = tz_builder_make(it, graph);
    widener w = {batch, tz_dim_symbol(b.arena, "tazza_batch"),
                 .narrow = TZ_NEW(b.arena, const tz_fact *, graph->value_count),
                 .batched = TZ_NEW(b.arena, bool, graph->value_count),
                 .original_count = graph->value_count};
    const size_t count = graph->nodes.count;
    tz_node *const *nodes = tz_arena_copy(b.arena, graph->nodes.items, count, sizeof(tz_node *));
    for (size_t n = 0; n < count; n++)
        for (int i = 0; i < nodes[n]->output_count; i++)
            if (nodes[n]->outputs[i])
                w.narrow[nodes[n]->outputs[i]->id] = nodes[n]->outputs[i]->fact;
    graph->nodes.count = 0;
    for (size_t i = 0; i < input_count; i++) {
        tz_port *port = &graph->inputs.items[i];
        if (tz_fixed_rows(port->declared) != batch) continue;
        const tz_fact *narrow = w.narrow[port->value->id] = port->value->fact;
        tz_dim dims[TZ_MAX_RANK];
        for (int axis = 0; axis < narrow->rank; axis++)
            dims[axis] = axis ? narrow->dims[axis] : w.symbol;
        port->value->fact = tz_fact_tensor(b.arena, narrow->dtype, narrow->rank, dims);
        for (int axis = 0; axis < narrow->rank; axis++)
            dims[axis] = axis ? port->declared->dims[axis] : tz_dim_unknown();
        port->declared = tz_fact_tensor(b.arena, narrow->dtype, narrow->rank, dims);
        w.batched[port->value->id] = true;
        if (!w.rows) w.rows = tz_emit_size(&b, port->value, 0);
    }
    for (size_t n = 0; n < count && !b.status; n++) {
        b.origin = nodes[n]->origin;
        widen_node(&b, &w, nodes[n]);
        TZ_PUSH(b.arena, graph->nodes, nodes[n]);
    }
    return !b.status && batch_axis(b.arena, &w, graph->outputs.items[0].value) == 0;
}
