/* The walk over a graph, and what it does at each node. */
#include "base/interrupt.h"
#include "graph/schema.h"
#include "infer/interpreter.h"
#include "ops/ops.h"

tz_interpreter *tz_interpreter_create(tz_arena *arena, tazza_error *err) {
    tz_interpreter *it = TZ_NEW(arena, tz_interpreter, 1);
    it->arena = it->visits.arena = arena;
    it->scratch = tz_arena_child(arena);
    it->allocator = arena->allocator;
    it->err = err;
    it->equalities = tz_equalities_create(arena);
    return it;
}

/* ---- Dimensions ---- */

static void learn(tz_infer *cx, tz_dim a, tz_dim b) {
    tz_equalities_learn(cx->interpreter->equalities, a, b);
}

static tz_dim apply_equalities(void *equalities, tz_dim d) {
    return tz_equalities_apply(equalities, d);
}

/* The same fact, in the best form that the equalities allow. */
static const tz_fact *refine(tz_interpreter *it, const tz_fact *fact) {
    if (!tz_equalities_mark(it->equalities)) return fact;
    const tz_fact *better = tz_fact_change_dims(it->arena, fact, apply_equalities, it->equalities);
    /* No run can succeed then, and the node that makes this size is the one to say why. */
    for (int axis = 0; better != fact && axis < better->rank; axis++)
        if (!better->dims[axis].expr && better->dims[axis].value < 0) return fact;
    return better;
}

const tz_fact *tz_name_unknowns(tz_interpreter *it, const tz_fact *fact) {
    tz_dim dims[TZ_MAX_RANK];
    int64_t first = it->next_data_symbol;
    for (int axis = 0; axis < fact->rank; axis++) {
        dims[axis] = fact->dims[axis];
        if (tz_dim_is_unknown(dims[axis]))
            dims[axis].expr = tz_dim_data_symbol(it->arena, it->next_data_symbol++).expr;
    }
    if (first == it->next_data_symbol) return fact;
    return tz_fact_tensor(it->arena, fact->dtype, fact->rank, dims);
}

/* ---- Compositions ---- */

static tazza_status infer_node(tz_interpreter *it, tz_node *node, tazza_error *err);

static tazza_status infer_within(tz_builder *b, tz_node *node) {
    return infer_node(b->interpreter, node, b->err);
}

static tazza_status expand(tz_interpreter *it, const tz_node *node, tz_graph **out,
                           tazza_error *err) {
    if (it->depth >= 2 * TZ_MAX_NESTING)
        return tz_node_fail(err, TAZZA_UNSUPPORTED, node, "it lies over %d levels deep", it->depth);
    tz_arena *arena = it->arena;
    tz_graph *graph = *out = tz_graph_create(arena, NULL);
    tz_node *copy =
        tz_node_create(arena, graph, node->op, node->inputs, node->input_count, node->output_count);
    copy->origin = node->origin;
    copy->attrs = node->attrs;
    copy->capture_count = node->capture_count;
    for (int i = 0; i < node->input_count; i++) {
        if (node->inputs[i]) {
            copy->inputs[i] = tz_value_create(arena, graph, node->inputs[i]->name);
            copy->inputs[i]->constant = node->inputs[i]->constant;
            copy->inputs[i]->fact = node->inputs[i]->fact;
        }
        TZ_PUSH(arena, graph->inputs, (tz_port){.value = copy->inputs[i]});
    }
    for (int i = 0; i < node->output_count; i++)
        if (!node->outputs[i]) copy->outputs[i] = NULL;

    tz_builder b = tz_builder_make(it, graph);
    b.origin = node->origin;
    b.err = err;
    b.infer = infer_within;
    it->depth++;
    node->op->expand(&b, copy);
    it->depth--;
    for (int i = 0; i < node->output_count; i++)
        TZ_PUSH(arena, graph->outputs, (tz_port){.value = tz_value_resolve(copy->outputs[i])});
    return b.status;
}

tazza_status tz_infer_expansion(tz_interpreter *it, const tz_node *node, tz_graph **out) {
    it->learning = false;
    return expand(it, node, out, it->err);
}

static tazza_status infer_composition(tz_infer *cx, bool vague) {
    tz_graph *graph = NULL;
    tazza_status status = expand(cx->interpreter, cx->node, &graph, cx->err);
    /* It may need ranks that are known only once other shapes are pinned. */
    if (status) return vague && status == TAZZA_UNSUPPORTED ? TAZZA_OK : status;
    for (size_t i = 0; graph && i < graph->outputs.count; i++) {
        const tz_value *result = graph->outputs.items[i].value;
        if (result) cx->out[i] = result->fact;
    }
    return TAZZA_OK;
}

/* ---- Nodes ---- */

static void mark_unreachable(tz_interpreter *it, const tz_node *node) {
    for (int i = 0; i < node->output_count; i++)
        if (node->outputs[i]) node->outputs[i]->fact = &tz_fact_never;
    tz_graph *subgraph;
    for (int g = 0; (subgraph = tz_node_subgraph(node, g)); g++) {
        tazza_error *failure = TZ_NEW(it->arena, tazza_error, 1);
        tz_node_fail(failure, TAZZA_BAD_MODEL, node, "one of its inputs is never computed");
        subgraph->failure = failure;
    }
}

/* No tensor has such a shape, and arithmetic on it could overflow. */
static bool is_too_large(const tz_fact *fact) {
    int64_t dims[TZ_MAX_RANK], count;
    for (int axis = 0; axis < fact->rank; axis++)
        dims[axis] = fact->dims[axis].expr ? 1 : fact->dims[axis].value;
    return !tz_count_elements(fact->rank, dims, &count);
}

/* An operator that needs ranks is not inferred without them. But passes and back ends rely on its
 * attributes and weights, so these must suit some rank of the one input that has none. */
__attribute__((noinline)) static tazza_status try_ranks(const tz_infer *cx, int input) {
    const tz_fact **in =
        tz_arena_copy(cx->arena, cx->in, (size_t)tz_slots(cx->in_count), sizeof(tz_fact *));
    tz_infer trial = *cx;
    trial.in = in;
    trial.out = TZ_NEW(cx->arena, const tz_fact *, tz_slots(cx->out_count));
    trial.learn = NULL;
    int likeliest = 0;
    for (int i = 0; i < cx->in_count; i++)
        if (in[i] && in[i]->rank > likeliest) likeliest = in[i]->rank;
    tazza_error later, first;
    for (int tried = 0; tried <= TZ_MAX_RANK; tried++) {
        const int rank = (likeliest + tried) % (TZ_MAX_RANK + 1);
        in[input] = tz_fact_tensor(cx->arena, cx->in[input]->dtype, rank, NULL);
        trial.err = tried ? &later : &first;
        if (!cx->node->op->infer(&trial)) return TAZZA_OK;
    }
    return tz_fail(cx->err, first.status, "%s; nor does another rank of input %d fit",
                   first.message, input);
}

static tazza_status run_inference(tz_infer *cx, tazza_dtype *dtypes) {
    const tz_op *op = cx->node->op;
    TZ_TRY(tz_node_check_types(cx->node, cx->in, dtypes, cx->err));
    int vague = 0, unranked = -1;
    for (int i = 0; i < cx->in_count - cx->node->capture_count; i++) {
        const tz_fact *fact = cx->in[i];
        if (!fact) continue;
        if (is_too_large(fact))
            return tz_node_fail(cx->err, TAZZA_BAD_SHAPE, cx->node,
                                "input %d would be %s, which is too large", i, tz_show(fact).text);
        const bool lacks_rank = fact->kind == TZ_FACT_TENSOR && fact->rank == TZ_UNKNOWN;
        vague += lacks_rank || fact->kind == TZ_FACT_ANY;
        if (lacks_rank && fact->dtype) unranked = i;
    }
    if (op == &tz_op_reshape && cx->interpreter->showing)
        TZ_TRY(tz_infer_reshape_as_written(cx));
    else if (op->infer && (!vague || (op->flags & TZ_OP_ANY_RANK)))
        TZ_TRY(op->infer(cx));
    else if (!op->infer && op->expand)
        TZ_TRY(infer_composition(cx, vague));
    else if (op->infer && vague == 1 && unranked >= 0)
        TZ_TRY(try_ranks(cx, unranked));
    for (int i = 0; i < cx->out_count; i++) {
        if (cx->out[i] || !cx->node->outputs[i]) continue;
        cx->out[i] =
            dtypes[i] ? tz_fact_tensor(cx->arena, dtypes[i], TZ_UNKNOWN, NULL) : &tz_fact_any;
    }
    return TAZZA_OK;
}

static tazza_status infer_node(tz_interpreter *it, tz_node *node, tazza_error *err) {
    const tz_fact *few_in[TZ_MIN_SLOTS] = {0}, *few_out[TZ_MIN_SLOTS] = {0};
    tazza_dtype few_dtypes[TZ_MIN_SLOTS];
    const tz_fact **in = few_in, **out = few_out;
    tazza_dtype *dtypes = few_dtypes;
    if (node->input_count > TZ_MIN_SLOTS)
        in = TZ_NEW(it->arena, const tz_fact *, node->input_count);
    if (node->output_count > TZ_MIN_SLOTS) {
        out = TZ_NEW(it->arena, const tz_fact *, node->output_count);
        dtypes = TZ_NEW(it->arena, tazza_dtype, node->output_count);
    }
    tz_heed_interrupt();
    if (!it->depth) it->epoch++;
    for (int i = 0; i < node->input_count; i++) {
        tz_value *input = node->inputs[i];
        if (!input) continue;
        in[i] = input->fact = input->fact ? refine(it, input->fact) : &tz_fact_any;
        if (in[i]->kind != TZ_FACT_NEVER) continue;
        mark_unreachable(it, node);
        return TAZZA_OK;
    }
    tz_infer cx = {.arena = it->arena,
                   .node = node,
                   .in_count = node->input_count,
                   .out_count = node->output_count,
                   .in = in,
                   .out = out,
                   .err = err,
                   .subgraph = tz_infer_subgraph,
                   .learn = it->learning ? learn : NULL,
                   .interpreter = it};
    TZ_TRY(run_inference(&cx, dtypes));
    for (int i = 0; i < node->output_count; i++) {
        if (!node->outputs[i]) continue;
        out[i] = tz_name_unknowns(it, tz_fact_settle(it->arena, refine(it, out[i])));
    }
    tz_infer_values(&cx);
    for (int i = 0; i < node->output_count; i++)
        if (node->outputs[i]) node->outputs[i]->fact = out[i];
    return TAZZA_OK;
}

/* ---- Graphs ---- */

tazza_status tz_infer_nodes(tz_interpreter *it, tz_graph *graph, tazza_error *err) {
    enum { MAX_NODES = 1 << 20 };
    if (graph->nodes.count > MAX_NODES)
        return tz_fail(err, TAZZA_UNSUPPORTED, "a graph has %zu nodes, and the limit is %d",
                       graph->nodes.count, MAX_NODES);
    for (size_t n = 0; n < graph->nodes.count; n++)
        TZ_TRY(infer_node(it, graph->nodes.items[n], err));
    return TAZZA_OK;
}

static void refine_value(tz_interpreter *it, tz_value *value) {
    if (value && value->fact) value->fact = refine(it, value->fact);
}

static void refine_graph(tz_interpreter *it, tz_graph *graph) {
    for (size_t i = 0; i < graph->inputs.count; i++) refine_value(it, graph->inputs.items[i].value);
    for (size_t n = 0; n < graph->nodes.count; n++) {
        const tz_node *node = graph->nodes.items[n];
        for (int i = 0; i < node->output_count; i++) refine_value(it, node->outputs[i]);
        tz_graph *subgraph;
        for (int g = 0; (subgraph = tz_node_subgraph(node, g)); g++)
            if (!subgraph->failure) refine_graph(it, subgraph);
    }
}

/* Tells whether it learnt anything of the inputs, which earlier nodes may be able to use. */
static tazza_status infer_once(tz_interpreter *it, tz_graph *graph, bool *again) {
    size_t count = graph->inputs.count, mark = tz_equalities_mark(it->equalities);
    const tz_fact **before = TZ_NEW(it->arena, const tz_fact *, count);
    for (size_t i = 0; i < count; i++) before[i] = graph->inputs.items[i].value->fact;
    TZ_TRY(tz_infer_nodes(it, graph, it->err));
    *again = false;
    if (mark == tz_equalities_mark(it->equalities)) return TAZZA_OK;
    refine_graph(it, graph);
    for (size_t i = 0; i < count; i++) *again |= before[i] != graph->inputs.items[i].value->fact;
    return TAZZA_OK;
}

tazza_status tz_infer_graph(tz_interpreter *it, tz_graph *graph) {
    size_t mark = tz_equalities_mark(it->equalities);
    bool again = false;
    it->learning = true;
    tazza_status status = infer_once(it, graph, &again);
    if (!status && again) status = infer_once(it, graph, &again);
    if (graph != it->main) tz_equalities_forget(it->equalities, mark);
    return status;
}

/* A pass may be at work in a subgraph, so nothing that it emits is learnt from. */
static tazza_status infer_emitted(tz_builder *b, tz_node *node) {
    b->interpreter->learning = false;
    return infer_within(b, node);
}

tz_builder tz_builder_make(tz_interpreter *it, tz_graph *graph) {
    return (tz_builder){.arena = it->arena,
                        .graph = graph,
                        .err = it->err,
                        .find_op = tz_op_find,
                        .infer = infer_emitted,
                        .interpreter = it};
}
