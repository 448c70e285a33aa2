#include "ops/control/body.h"
#include "ops/control/nest.h"

static const char *const branches[] = {"else_branch", "then_branch"};

static tazza_status if_infer(tz_infer *cx) {
    TZ_TRY(tz_infer_single(cx, 0));
    const tz_fact **results[2];
    bool both_fail = true;
    for (int side = 0; side < 2; side++) {
        TZ_TRY(tz_check_body(cx, branches[side], 0, cx->out_count));
        tz_graph *branch = tz_attr_graph(cx->node, branches[side]);
        results[side] = TZ_NEW(cx->arena, const tz_fact *, cx->out_count);
        cx->subgraph(cx, branch, NULL, results[side]);
        both_fail &= branch->failure != NULL;
    }
    tz_dim condition = tz_only_element(cx->in[0]);
    bool known = tz_dim_is_const(condition), taken = !tz_dim_is(condition, 0);
    if (known || both_fail) TZ_TRY(tz_body_failure(cx, branches[taken]));
    for (int i = 0; i < cx->out_count; i++) {
        cx->out[i] = results[taken][i];
        if (!known) TZ_TRY(tz_infer_join(cx, &cx->out[i], results[0][i], "output", i));
    }
    return TAZZA_OK;
}

static tazza_status if_reference(const tz_call *call) {
    int64_t condition;
    TZ_TRY(tz_call_single(call, call->in[0], "cond", &condition));
    tz_data *results = TZ_NEW(call->scratch, tz_data, call->out_count);
    const tz_graph *branch = tz_attr_graph(call->node, branches[condition != 0]);
    TZ_TRY(call->subgraph(call, branch, NULL, results));
    /* The branch does not run again before this graph does, so its lists last long enough. */
    for (int i = 0; i < call->out_count; i++)
        if (call->out[i]) *call->out[i] = tz_call_keep(call, &results[i]);
    return TAZZA_OK;
}

const tz_op tz_op_if = {
    .name = "If",
    .schema = "(cond: bool) -> (outputs?...: value)",
    .attributes = "then_branch: graph, else_branch: graph",
    .doc = "The outputs of then_branch if the one element of cond is true, else those of "
           "else_branch. The branches give the same types, though not always the same shapes.",
    .flags = TZ_CONTROL_FLAGS,
    .infer = if_infer,
    .reference = if_reference,
    .gradient = TZ_GRADIENT(tz_if_gradient),
};
