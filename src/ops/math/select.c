/* Operators that choose among their inputs' elements. NaN wins every minimum and maximum. */
#include <math.h>
#include <string.h>

#include "ops/derivatives.h"
#include "ops/math/elementwise.h"

static double min_real(double a, double b) { return a < b || isnan(a) ? a : b; }
static double max_real(double a, double b) { return a > b || isnan(a) ? a : b; }
static uint64_t min_natural(uint64_t a, uint64_t b) { return a < b ? a : b; }
static uint64_t max_natural(uint64_t a, uint64_t b) { return a > b ? a : b; }

static const tz_formula least = {.binary = min_real, .integer = tz_min, .natural = min_natural};
static const tz_formula most = {.binary = max_real, .integer = tz_max, .natural = max_natural};

static tazza_status fold_inputs(const tz_call *call, const tz_formula *formula) {
    const tz_data *so_far = call->in[0];
    if (call->in_count == 1) return tz_reference_copy(call);
    for (int i = 1; i < call->in_count; i++, so_far = call->out[0])
        tz_apply(formula, so_far, call->in[i], call->out[0]);
    return TAZZA_OK;
}

static tz_dim fold_elements(tz_infer *cx, const tz_dim *x,
                            tz_dim (*pick)(tz_arena *, tz_dim, tz_dim)) {
    tz_dim so_far = x[0];
    for (int i = 1; i < cx->in_count; i++) so_far = pick(cx->arena, so_far, x[i]);
    return so_far;
}

static void extreme_gradient(tz_grad *g) {
    tz_value **chosen = TZ_NEW(g->b->arena, tz_value *, g->node->input_count);
    tz_value *d = g->dout[0], *count = NULL;
    for (int i = 0; i < g->node->input_count; i++) {
        chosen[i] = tz_binary(g, "Equal", g->in[i], g->out[0]);
        count = tz_emit_sum(g->b, count, tz_emit_as(g->b, chosen[i], d->fact->dtype));
    }
    if (!tz_attr_is(g->node, "ties", "all")) d = tz_div(g, d, count);
    for (int i = 0; i < g->node->input_count; i++)
        tz_grad_sum(g, i, tz_where(g, chosen[i], d, NULL));
}

static tazza_status min_reference(const tz_call *call) { return fold_inputs(call, &least); }
static tz_dim min_element(tz_infer *cx, const tz_dim *x) {
    return fold_elements(cx, x, tz_dim_min);
}
TZ_SYMBOLIC_INFER(min, tz_infer_arithmetic)

const tz_op tz_op_min = {
    .name = "Min",
    .schema = "(data_0...: T) -> (min: T); T: number",
    .attributes = TZ_WHEN(TZ_WITH(training), TZ_TIES),
    .doc = "The least of the inputs at each place, with broadcasting; NaN if any is NaN.",
    .flags = TZ_OP_ELEMENTWISE | TZ_OP_ANY_RANK | TZ_OP_COMMUTATIVE,
    .infer = min_infer,
    .reference = min_reference,
    .gradient = TZ_GRADIENT(extreme_gradient),
};

static tazza_status max_reference(const tz_call *call) { return fold_inputs(call, &most); }
static tz_dim max_element(tz_infer *cx, const tz_dim *x) {
    return fold_elements(cx, x, tz_dim_max);
}
TZ_SYMBOLIC_INFER(max, tz_infer_arithmetic)

const tz_op tz_op_max = {
    .name = "Max",
    .schema = "(data_0...: T) -> (max: T); T: number",
    .attributes = TZ_WHEN(TZ_WITH(training), TZ_TIES),
    .doc = "The greatest of the inputs at each place, with broadcasting; NaN if any is NaN.",
    .flags = TZ_OP_ELEMENTWISE | TZ_OP_ANY_RANK | TZ_OP_COMMUTATIVE,
    .infer = max_infer,
    .reference = max_reference,
    .gradient = TZ_GRADIENT(extreme_gradient),
};

static tazza_status clip_shape(tz_infer *cx) {
    TZ_TRY(tz_infer_single(cx, 1));
    TZ_TRY(tz_infer_single(cx, 2));
    return tz_infer_same(cx);
}

static tz_dim clip_element(tz_infer *cx, const tz_dim *x) {
    tz_dim raised = cx->in[1] ? tz_dim_max(cx->arena, x[0], x[1]) : x[0];
    return cx->in[2] ? tz_dim_min(cx->arena, raised, x[2]) : raised;
}
TZ_SYMBOLIC_INFER(clip, clip_shape)

static tazza_status clip_reference(const tz_call *call) {
    const tz_data *low = call->in[1], *high = call->in[2], *y = call->out[0];
    if (!low && !high) return tz_reference_copy(call);
    if (low) tz_apply(&most, call->in[0], low, y);
    if (high) tz_apply(&least, low ? y : call->in[0], high, y);
    return TAZZA_OK;
}

/* An element that lies on a bound counts as clipped, so that only the output is needed. */
static void clip_gradient(tz_grad *g) {
    tz_value *y = g->out[0], *d = g->dout[0];
    for (int i = 2; i > 0; i--) {
        if (!g->in[i]) continue;
        tz_value *bound = tz_binary(g, "Reshape", g->in[i], tz_emit_ints(g->b, NULL, 0));
        tz_value *inside = tz_binary(g, i == 1 ? "Greater" : "Less", y, bound);
        tz_value *total = tz_unary(g, "ReduceSum keepdims=0", tz_where(g, inside, NULL, d));
        tz_grad_add(g, i, tz_reshaped(g, total, g->in[i]));
        d = tz_where(g, inside, d, NULL);
    }
    tz_grad_add(g, 0, d);
}

const tz_op tz_op_clip = {
    .name = "Clip",
    .schema = "(input: T, min?: T, max?: T) -> (output: T); T: number",
    .doc = "Raises each element to at least min, then lowers it to at most max. Each bound is one "
           "number. NaN stays.",
    .flags = TZ_OP_ELEMENTWISE | TZ_OP_ANY_RANK,
    .infer = clip_infer,
    .reference = clip_reference,
    .gradient = TZ_GRADIENT(clip_gradient),
};

static tazza_status where_shape(tz_infer *cx) { return tz_infer_broadcast(cx, cx->in[1]->dtype); }

static tz_dim where_element(tz_infer *cx, const tz_dim *x) {
    (void)cx;
    if (tz_dim_is_const(x[0])) return x[0].value ? x[1] : x[2];
    return tz_dim_equal(x[1], x[2]) ? x[1] : tz_dim_unknown();
}
TZ_SYMBOLIC_INFER(where, where_shape)

static void choose_chunk(const tz_call *call, const tz_walk *w, size_t size) {
    const uint8_t *condition = call->in[0]->data;
    char *to = tz_element(call->out[0], w->position);
    for (int64_t i = 0; i < w->count; i++, to += size) {
        int k = condition[w->at[0] + i * w->step[0]] ? 1 : 2;
        size_t from = (size_t)(w->at[k] + i * w->step[k]);
        memcpy(to, (const char *)call->in[k]->data + from * size, size);
    }
}

static tazza_status where_reference(const tz_call *call) {
    size_t size = tazza_dtype_size(call->out[0]->dtype);
    for (tz_walk w = tz_walk_start(call->out[0], call->in, 3); w.count; tz_walk_next(&w))
        choose_chunk(call, &w, size);
    return TAZZA_OK;
}

static void where_gradient(tz_grad *g) {
    tz_grad_sum(g, 1, tz_where(g, g->in[0], g->dout[0], NULL));
    tz_grad_sum(g, 2, tz_where(g, g->in[0], NULL, g->dout[0]));
}

const tz_op tz_op_where = {
    .name = "Where",
    .schema = "(condition: bool, X: T, Y: T) -> (output: T); T: any",
    .doc = "X where the condition holds and Y elsewhere, with broadcasting.",
    .flags = TZ_OP_ELEMENTWISE | TZ_OP_ANY_RANK,
    .infer = where_infer,
    .reference = where_reference,
    .gradient = TZ_GRADIENT(where_gradient),
};
