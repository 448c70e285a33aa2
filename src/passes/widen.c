/* A node that reads 16-bit floats is made again on their float32 twins, and a Cast of each result
 * stands for the old one. The next node takes the twin, so only the Casts at the borders stay. */
#include "passes/widen.h"

#include "passes/match.h"
#include "tensor/halves.h"

enum {
    LARGE_BYTES = 64 << 10,
    MOST_HOISTS = 8, /* nodes that a Cast is moved in front of */
};

typedef struct twin {
    tz_value *wide;
    bool is_source; /* the 16-bit value comes from float32, and need not exist at all */
} twin;

typedef struct widener {
    tz_builder *b;
    tz_widening *widening;
    int first_expanded;
    tz_table twins;
} widener;

/* The values inside a back end's own node may have no facts. */
static bool is_half(const tz_value *value) {
    return value && value->fact && value->fact->kind == TZ_FACT_TENSOR &&
           tz_is_half(value->fact->dtype);
}

bool tz_has_halves(const tz_graph *graph) {
    for (size_t n = 0; n < graph->nodes.count; n++)
        for (int i = 0; i < graph->nodes.items[n]->input_count; i++)
            if (is_half(graph->nodes.items[n]->inputs[i])) return true;
    return false;
}

/* ---- Twins ---- */

static bool keeps_wide(const widener *w) { return w->widening->halves == TZ_HALVES_KEPT_WIDE; }

static const twin *twin_of(const widener *w, const tz_value *value) {
    return tz_table_get(&w->twins, (const void *)&value, sizeof(void *));
}

static tz_value *source_of(const widener *w, const tz_value *value) {
    const twin *found = twin_of(w, value);
    return found && found->is_source ? found->wide : NULL;
}

static tz_value *pair(widener *w, const tz_value *narrow, twin made) {
    tz_table_put(&w->twins, (const void *)&narrow, sizeof(void *),
                 tz_arena_copy(w->twins.arena, &made, 1, sizeof made));
    return made.wide;
}

/* `from` may be unaligned. The blocks have a fixed size so that they become vector code. */
static void decode(const tz_data *from, float *to) {
    enum { BLOCK = 256 };
    uint16_t codes[BLOCK] = {0};
    float values[BLOCK];
    for (int64_t at = 0; at < from->count; at += BLOCK) {
        const size_t count = (size_t)tz_min(BLOCK, from->count - at);
        memcpy(codes, tz_element(from, at), count * sizeof *codes);
        if (from->dtype == TAZZA_FLOAT16)
            for (int i = 0; i < BLOCK; i++) values[i] = tz_from_float16(codes[i]);
        else
            for (int i = 0; i < BLOCK; i++) values[i] = tz_from_bfloat16(codes[i]);
        memcpy(to + at, values, count * sizeof *values);
    }
}

static tz_value *widened_constant(widener *w, const tz_value *value) {
    const tz_data *narrow = value->constant;
    tz_data *wide = tz_table_get(&w->widening->constants, (const void *)&narrow, sizeof(void *));
    if (!wide) {
        wide = tz_tensor_create(w->b->arena, TAZZA_FLOAT32, narrow->rank, narrow->dims);
        decode(narrow, wide->data);
        tz_storage_evict(narrow->storage, narrow->data, tz_bytes(narrow));
        tz_table_put(&w->widening->constants, (const void *)&narrow, sizeof(void *), wide);
    }
    return tz_constant_create(w->b->arena, w->b->graph, value->name, wide);
}

static tz_value *emit_cast(tz_builder *b, tz_value *value, tazza_dtype dtype) {
    return tz_emit(b, TZ_IN(value), "Cast to=%d", (int)dtype);
}

static tz_node *copy_of(tz_builder *b, const tz_node *node) {
    tz_node *copy = tz_node_create(b->arena, b->graph, node->op, node->inputs, node->input_count,
                                   node->output_count);
    for (size_t i = 0; i < node->attrs.count; i++)
        tz_attr_set(b->arena, copy, node->attrs.items[i]);
    for (int i = 0; i < node->output_count; i++)
        if (!node->outputs[i]) copy->outputs[i] = NULL;
    return copy;
}

/* Adds the copy, unless the operator refuses its inputs or ties other types to theirs. Its results
 * keep the old sizes, whose symbols the rest of the graph has. */
static bool emit_copy(tz_builder *b, const tz_node *node, tz_node *copy) {
    tazza_error ignored;
    tz_builder trial = *b;
    trial.err = &ignored, trial.origin = node->origin;
    tz_emit_node(&trial, copy);
    for (int i = 0; !trial.status && i < node->output_count; i++) {
        tz_value *made = copy->outputs[i];
        if (!made) continue;
        const tz_fact *old = node->outputs[i]->fact;
        const bool widens = tz_is_half(old->dtype) && made->fact->dtype == TAZZA_FLOAT32;
        if (old->kind != TZ_FACT_TENSOR || (!widens && made->fact->dtype != old->dtype))
            return false;
        made->fact = widens ? tz_fact_tensor(b->arena, TAZZA_FLOAT32, old->rank, old->dims) : old;
        made->name = node->outputs[i]->name;
    }
    return !trial.status;
}

/* A Cast goes in front of these, since patterns and products take them in. */
static bool only_rearranges(const tz_op *op) {
    return op->flags & TZ_OP_VIEW || op == &tz_op_transpose || op == &tz_op_expand;
}

static tz_value *widened(widener *w, tz_value *value, int hoists) {
    const twin *found = twin_of(w, value);
    if (found) return found->wide;
    if (value->constant) return pair(w, value, (twin){.wide = widened_constant(w, value)});
    const tz_node *producer = value->producer;
    if (hoists && producer && only_rearranges(producer->op) && is_half(producer->inputs[0])) {
        tz_node *copy = copy_of(w->b, producer);
        copy->inputs[0] = widened(w, producer->inputs[0], hoists - 1);
        if (emit_copy(w->b, producer, copy))
            return pair(w, value, (twin){.wide = copy->outputs[0]});
    }
    return pair(w, value, (twin){.wide = emit_cast(w->b, value, TAZZA_FLOAT32)});
}

/* ---- Nodes ---- */

static bool is_built_in(const tz_op *op) {
    for (size_t i = 0; tz_op_at(i); i++)
        if (tz_op_at(i) == op) return true;
    return false;
}

static bool only_moves(const tz_node *node) {
    const tz_op *op = node->op;
    return op->moved_inputs || op->flags & TZ_OP_VIEW ||
           (TZ_WITH(append_to_cache) && op == &tz_op_append_to_cache) ||
           (TZ_WITH(tensor_scatter) && op == &tz_op_tensor_scatter) ||
           (TZ_WITH(scatter_nd) && op == &tz_op_scatter_nd &&
            tz_attr_is(node, "reduction", "none"));
}

/* What decides a shape stays as inference saw it. */
static bool is_widened(const tz_node *node, int input) {
    return is_half(node->inputs[input]) && !tz_mask_has(node->op->shape_inputs, input);
}

/* What is in memory in 16 bits, as a table or a cache is, is cheaper to move so. */
static bool is_worth_widening(const widener *w, const tz_node *node) {
    bool any = false, any_wide = false, any_narrow = false;
    for (int i = 0; i < node->input_count; i++) {
        if (!is_widened(node, i)) continue;
        const tz_data *constant = node->inputs[i]->constant;
        any = true;
        if (source_of(w, node->inputs[i]))
            any_wide = true;
        else
            any_narrow |= !constant || tz_bytes(constant) >= LARGE_BYTES;
    }
    return only_moves(node) ? any_wide && !any_narrow : any;
}

static void give_result(widener *w, tz_value *old, tz_value *made) {
    tz_value *narrow = made;
    if (made->fact->dtype != old->fact->dtype) {
        narrow = emit_cast(w->b, made, old->fact->dtype);
        if (keeps_wide(w)) pair(w, narrow, (twin){made, true});
    }
    tz_replace(old, narrow);
}

static bool widen_cast(widener *w, const tz_node *node) {
    tz_value *x = node->inputs[0], *y = node->outputs[0];
    if (is_half(x) && y->fact->dtype == TAZZA_FLOAT32) return tz_become(node, widened(w, x, 0));
    if (!keeps_wide(w) || !is_half(y)) return false;
    const bool is_asked_for = y->id < w->first_expanded || !strcmp(node->origin.op, "CastLike");
    if (!is_asked_for && x->fact->dtype == TAZZA_FLOAT32) {
        pair(w, y, (twin){x, true});
        return false;
    }
    tz_value *rounded = emit_cast(w->b, x, y->fact->dtype);
    pair(w, rounded, (twin){emit_cast(w->b, rounded, TAZZA_FLOAT32), true});
    return tz_become(node, rounded);
}

static bool widen_node(tz_builder *b, tz_node *node, void *argument) {
    widener *w = argument;
    const tz_op *op = node->op;
    if (op == &tz_op_cast) return widen_cast(w, node);
    if (op->flags & TZ_OP_SHAPE_ONLY) {
        if (source_of(w, node->inputs[0])) node->inputs[0] = source_of(w, node->inputs[0]);
        return false;
    }
    if (op->flags & (TZ_OP_DYNAMIC | TZ_OP_RANDOM | TZ_OP_EFFECT) || tz_node_subgraph(node, 0) ||
        !is_worth_widening(w, node) || !is_built_in(op))
        return false;
    tz_node *copy = copy_of(b, node);
    for (int i = 0; i < node->input_count; i++)
        if (is_widened(node, i))
            copy->inputs[i] = widened(w, node->inputs[i], keeps_wide(w) ? MOST_HOISTS : 0);
    if (!emit_copy(b, node, copy)) return false;
    for (int i = 0; i < node->output_count; i++)
        if (node->outputs[i]) give_result(w, node->outputs[i], copy->outputs[i]);
    return true;
}

tazza_status tz_widen(tz_builder *b, tz_widening *widening, int first_expanded) {
    widener w = {b, widening, first_expanded, {.arena = tz_arena_child(b->arena)}};
    const tazza_status status = tz_rewrite(b, widen_node, &w, NULL);
    tz_arena_release(w.twins.arena);
    return status;
}
