#include "formats/caffe2/init.h"

#include <string.h>

#include "formats/caffe2/scope.h"
#include "infer/infer.h"

static bool *choose_ops(tz_arena *arena, const tz_c2_net *init, const tz_c2_survey *wanted) {
    bool *chosen = TZ_NEW(arena, bool, init->ops.count);
    tz_table read = {.arena = arena};
    for (size_t n = init->ops.count; n-- > 0;) {
        const tz_c2_op *op = &init->ops.items[n];
        chosen[n] = !op->outputs.count;
        for (size_t i = 0; i < op->outputs.count; i++) {
            const char *name = op->outputs.items[i];
            chosen[n] |= tz_table_get(&wanted->by_name, name, strlen(name)) ||
                         tz_table_get(&read, name, strlen(name));
        }
        for (size_t i = 0; chosen[n] && i < op->inputs.count; i++)
            tz_table_put(&read, op->inputs.items[i], strlen(op->inputs.items[i]), chosen);
    }
    return chosen;
}

static bool evaluate(tz_builder *b, tz_node *node, void *unused) {
    (void)unused;
    if (node->op->expand) {
        node->op->expand(b, node);
        return true;
    }
    const tz_data **in = TZ_NEW(b->arena, const tz_data *, node->input_count);
    const tz_data **out = TZ_NEW(b->arena, const tz_data *, node->output_count);
    for (int i = 0; i < node->input_count; i++)
        if (node->inputs[i] && !(in[i] = node->inputs[i]->constant)) return false;
    if (b->status || (b->status = tz_evaluate(b->arena, node, in, out, b->err))) return false;
    for (int i = 0; i < node->output_count; i++)
        if (node->outputs[i]) tz_replace(node->outputs[i], tz_emit_constant(b, out[i]));
    return true;
}

static bool is_placeholder(const tz_c2_op *op, const tz_data *value) {
    if (value->count != 1 || value->dtype != TAZZA_FLOAT32 || tz_get_f64(value, 0) != 0)
        return false;
    if (!strcmp(op->type, "ConstantFill")) return !tz_c2_find_arg(&op->args, "value");
    return !strcmp(op->type, "GivenTensorFill") && value->rank == 2;
}

/* Asks for the room of all the fills at once, so that a net that cannot have it is refused before
 * any of them is made. */
static void try_room(const tz_arena *arena, const tz_graph *graph) {
    int64_t total = 0;
    for (size_t n = 0; n < graph->nodes.count && total <= TZ_MAX_BYTES; n++) {
        const tz_node *node = graph->nodes.items[n];
        const tz_fact *fact =
            node->output_count && node->outputs[0] ? node->outputs[0]->fact : NULL;
        if (fact && fact->kind == TZ_FACT_TENSOR)
            total += tz_min(tz_max(tz_fact_count(fact), 0), TZ_MAX_BYTES) *
                     (int64_t)tazza_dtype_size(fact->dtype);
    }
    tz_release(&arena->allocator, tz_allocate(&arena->allocator, (size_t)total), (size_t)total);
}

tazza_status tz_c2_run_init(tz_arena *arena, const tz_c2_net *init, const tz_c2_survey *wanted,
                            tz_table *out, tazza_error *err) {
    const bool *chosen = choose_ops(arena, init, wanted);
    tz_table writers = {.arena = arena};
    tz_c2_scope scope;
    tz_c2_scope_open(&scope, arena, &(tz_c2_request){.device = init->device}, err);
    for (size_t n = 0; n < init->ops.count; n++) {
        tz_c2_op *op = &init->ops.items[n];
        if (chosen[n]) tz_c2_translate_op(&scope, op, (int)n);
        TZ_TRY(scope.b.status);
        if (op->outputs.count)
            tz_table_put(&writers, *op->outputs.items, strlen(*op->outputs.items), op);
    }
    tz_graph *graph = scope.b.graph;
    for (size_t i = 0; i < wanted->blobs.count; i++) {
        const char *name = wanted->blobs.items[i]->name;
        const tz_c2_blob *blob = tz_c2_blob_find(&scope, name);
        if (blob && !blob->freed)
            TZ_PUSH(arena, graph->outputs, (tz_port){.name = name, .value = blob->value});
    }
    tz_graph_sweep(graph);
    try_room(arena, graph);
    for (bool changed = true; changed;) {
        changed = false;
        TZ_TRY(tz_rewrite(&scope.b, evaluate, NULL, &changed));
    }
    for (size_t i = 0; i < graph->outputs.count; i++) {
        const char *name = graph->outputs.items[i].name;
        const tz_data *value = tz_value_resolve(graph->outputs.items[i].value)->constant;
        if (!value) return tz_fail(err, TAZZA_UNSUPPORTED, "\"%s\" cannot be worked out", name);
        const tz_c2_op *writer = tz_table_get(&writers, name, strlen(name));
        tz_c2_filled filled = {
            {name, tz_fact_of(arena, value, true), tz_c2_blob_find(&scope, name)->int8},
            writer && is_placeholder(writer, value)};
        tz_table_put(out, name, strlen(name), tz_arena_copy(arena, &filled, 1, sizeof filled));
    }
    return TAZZA_OK;
}
