/* Small values: found by running reference kernels, on known inputs or on handles to symbols. */
#include "infer/interpreter.h"

enum {
    MAX_RESULT = 256,     /* elements of each output */
    MAX_OPERANDS = 4096,  /* elements of all inputs */
    MAX_WORK = 1 << 16,   /* multiply-adds */
    MAX_ATTRIBUTE = 4096, /* a window's size or padding can make any amount of work */
    MAX_BLOCK = 1 << 20,  /* bytes of one allocation */
};

typedef struct trial {
    tz_infer *cx;
    tz_arena *arena;
    bool handles;
} trial;

static void *allocate_bounded(void *context, size_t size, size_t alignment) {
    const tazza_allocator *inner = context;
    return size > MAX_BLOCK ? NULL : inner->allocate(inner->context, size, alignment);
}

static void release_bounded(void *context, void *memory, size_t size) {
    const tazza_allocator *inner = context;
    inner->release(inner->context, memory, size);
}

static bool has_at_most(const tz_fact *fact, int64_t most) {
    int64_t count = tz_fact_count(fact);
    return fact->kind == TZ_FACT_TENSOR && count != TZ_UNKNOWN && count <= most;
}

static const tz_fact *output_at(const tz_infer *cx, int i) {
    return cx->node->outputs[i] ? cx->out[i] : NULL;
}

/* ---- Known inputs ---- */

static bool has_large_attribute(const tz_node *node) {
    for (size_t a = 0; a < node->attrs.count; a++) {
        const tz_attr *attr = &node->attrs.items[a];
        for (int64_t i = 0; attr->type == TZ_ATTR_INTS && i < attr->count; i++)
            if (attr->ints[i] > MAX_ATTRIBUTE) return true;
    }
    return false;
}

static bool is_cheap(const tz_infer *cx) {
    const tz_node *node = cx->node;
    int64_t total = 0;
    for (int i = 0; i < cx->in_count; i++) {
        const tz_fact *fact = cx->in[i];
        if (fact && (!fact->value || !has_at_most(fact, MAX_OPERANDS - total))) return false;
        total += fact ? fact->value->count : 0;
    }
    for (int i = 0; i < cx->out_count; i++) {
        const tz_fact *fact = output_at(cx, i);
        if (!fact) continue;
        bool open = (node->op->flags & TZ_OP_DYNAMIC) && !tz_fact_is_static(fact, NULL);
        if (fact->kind != TZ_FACT_TENSOR || !(open || has_at_most(fact, MAX_RESULT))) return false;
        node->outputs[i]->fact = fact;
    }
    if (has_large_attribute(node)) return false;
    if (!node->op->multiply_adds) return true;
    tz_dim work = node->op->multiply_adds(cx->arena, node);
    return !work.expr && work.value <= MAX_WORK;
}

static tazza_status compute(const trial *t, tazza_error *err) {
    tz_infer *cx = t->cx;
    const tz_data **in = TZ_NEW(t->arena, const tz_data *, cx->in_count);
    const tz_data **out = TZ_NEW(t->arena, const tz_data *, cx->out_count);
    for (int i = 0; i < cx->in_count; i++) in[i] = cx->in[i] ? cx->in[i]->value : NULL;
    TZ_TRY(tz_evaluate(t->arena, cx->node, in, out, err));
    for (int i = 0; i < cx->out_count; i++) {
        if (!out[i]) continue;
        bool small = out[i]->count <= MAX_RESULT;
        const tz_data *kept = small ? tz_data_keep(cx->arena, out[i], false) : out[i];
        cx->out[i] = tz_fact_of(cx->arena, kept, small);
    }
    return TAZZA_OK;
}

/* ---- Symbolic elements ---- */

static bool can_move(const tz_infer *cx) {
    bool symbolic = false, known = false, partly = false;
    for (int i = 0; i < cx->in_count; i++) {
        const tz_fact *fact = cx->in[i];
        if (!fact) continue;
        if (!tz_mask_has(cx->node->op->moved_inputs, i)) {
            if (!fact->value || !has_at_most(fact, MAX_OPERANDS)) return false;
            continue;
        }
        bool whole = tz_is_integer(fact->dtype) || fact->dtype == TAZZA_BOOL;
        if (!whole || !has_at_most(fact, TZ_MAX_ELEMENTS)) return false;
        symbolic |= fact->elements != NULL;
        known |= fact->value != NULL;
        partly |= !fact->value;
    }
    for (int i = 0; i < cx->out_count; i++)
        if (output_at(cx, i) && !has_at_most(cx->out[i], TZ_MAX_ELEMENTS)) return false;
    return symbolic || (known && partly);
}

/* Each element becomes its place in a table. Place 0 is zero, which a kernel may write itself. */
static tazza_status move(const trial *t, tazza_error *err) {
    tz_infer *cx = t->cx;
    const tz_data **in = TZ_NEW(t->arena, const tz_data *, cx->in_count);
    const tz_data **out = TZ_NEW(t->arena, const tz_data *, cx->out_count);
    TZ_LIST(tz_dim) table = {0};
    TZ_PUSH(t->arena, table, tz_dim_of(0));
    for (int i = 0; i < cx->in_count; i++) {
        const tz_fact *fact = cx->in[i];
        in[i] = fact ? fact->value : NULL;
        if (!fact || !tz_mask_has(cx->node->op->moved_inputs, i)) continue;
        int64_t dims[TZ_MAX_RANK];
        tz_fact_is_static(fact, dims);
        in[i] = tz_tensor_create(t->arena, TAZZA_INT64, fact->rank, dims);
        for (int64_t e = 0; e < in[i]->count; e++) {
            tz_set_i64(in[i], e, (int64_t)table.count);
            TZ_PUSH(t->arena, table, tz_fact_element(fact, e));
        }
    }
    TZ_TRY(tz_evaluate(t->arena, cx->node, in, out, err));
    for (int i = 0; i < cx->out_count; i++) {
        if (!out[i] || out[i]->count != tz_fact_count(cx->out[i])) continue;
        tz_dim *elements = TZ_NEW(cx->arena, tz_dim, out[i]->count);
        for (int64_t e = 0; e < out[i]->count; e++) {
            size_t place = (size_t)tz_get_i64(out[i], e);
            elements[e] = place < table.count ? table.items[place] : tz_dim_unknown();
        }
        tz_fact *fact = tz_fact_copy(cx->arena, cx->out[i]);
        fact->elements = elements;
        cx->out[i] = tz_fact_settle(cx->arena, fact);
    }
    return TAZZA_OK;
}

/* ---- Both ---- */

static tazza_status run_trial(void *argument) {
    const trial *t = argument;
    tazza_error err;
    return t->handles ? move(t, &err) : compute(t, &err);
}

/* A failure only means that less is known: the node may lie on a path that no run takes. */
static void try_kernel(tz_infer *cx, bool handles) {
    tz_arena *arena = cx->interpreter->scratch;
    arena->allocator =
        (tazza_allocator){allocate_bounded, release_bounded, &cx->interpreter->allocator};
    (void)tz_guard(run_trial, &(trial){cx, arena, handles}, NULL);
    tz_arena_reset(arena);
}

static bool lacks_values(const tz_infer *cx) {
    for (int i = 0; i < cx->out_count; i++)
        if (output_at(cx, i) && !cx->out[i]->value) return true;
    return false;
}

void tz_infer_values(tz_infer *cx) {
    const tz_op *op = cx->node->op;
    if (!op->reference || (op->flags & (TZ_OP_RANDOM | TZ_OP_EFFECT)) || !lacks_values(cx)) return;
    if (op->moved_inputs && can_move(cx)) try_kernel(cx, true);
    if (lacks_values(cx) && is_cheap(cx) && !tz_node_subgraph(cx->node, 0)) try_kernel(cx, false);
}
