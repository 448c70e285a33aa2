#include "ops/control/body.h"

#include <inttypes.h>

tazza_status tz_check_body(tz_infer *cx, const char *name, int inputs, int outputs) {
    const tz_graph *graph = tz_attr_graph(cx->node, name);
    int64_t found = (int64_t)graph->inputs.count - cx->node->capture_count;
    if (found != inputs)
        return tz_infer_fail(cx, TAZZA_BAD_MODEL, "%s has %" PRId64 " inputs, but needs %d", name,
                             found, inputs);
    if (graph->outputs.count != (size_t)outputs)
        return tz_infer_fail(cx, TAZZA_BAD_MODEL, "%s has %zu outputs, but needs %d", name,
                             graph->outputs.count, outputs);
    return TAZZA_OK;
}

tazza_status tz_body_failure(tz_infer *cx, const char *name) {
    const tazza_error *failure = tz_attr_graph(cx->node, name)->failure;
    if (!failure) return TAZZA_OK;
    return tz_node_fail(cx->err, failure->status, cx->node, "in %s: %s", name, failure->message);
}

/* ---- The fixed point ---- */

/* A few rounds settle any real loop, but a change can take one for each carried value to spread.
 * From these rounds on, shapes and then types are given up. */
enum { SHAPELESS_ROUND = 12, TYPELESS_ROUND = 16 };

static const tz_fact *without_shape(tz_arena *arena, const tz_fact *fact) {
    if (fact->kind == TZ_FACT_OPTIONAL)
        return tz_fact_optional(arena, without_shape(arena, fact->items[0]));
    if ((fact->kind != TZ_FACT_TENSOR && fact->kind != TZ_FACT_LIST) || !fact->dtype) return fact;
    const tz_fact *tensor = tz_fact_tensor(arena, fact->dtype, TZ_UNKNOWN, NULL);
    return fact->kind == TZ_FACT_LIST ? tz_list_of(arena, fact->dtype, TZ_UNKNOWN, tensor) : tensor;
}

tazza_status tz_infer_recurrence(tz_infer *cx, const tz_recurrence *r) {
    tz_graph *body = tz_attr_graph(cx->node, "body");
    int round = 0;
    for (int i = 0; i < r->count; i++) r->state[i] = tz_fact_broaden(cx->arena, r->state[i]);
    for (bool settled = false; !settled; round++) {
        for (int i = 0; round >= SHAPELESS_ROUND && i < r->count; i++)
            r->state[i] =
                round >= TYPELESS_ROUND ? &tz_fact_any : without_shape(cx->arena, r->state[i]);
        cx->subgraph(cx, body, r->arguments, r->results);
        settled = true;
        for (int i = 0; i < r->count; i++) {
            const tz_fact *before = r->state[i];
            TZ_TRY(tz_infer_join(cx, &r->state[i], r->next[i], "carried value", i));
            settled &= tz_fact_equal(before, r->state[i]);
        }
    }
    return TAZZA_OK;
}

/* ---- Outputs that stack a result of each trip ---- */

static int find_axis(const tz_fact *fact, tz_dim size) {
    for (int axis = 0; fact && fact->kind == TZ_FACT_TENSOR && axis < fact->rank; axis++)
        if (tz_dim_equal(fact->dims[axis], size)) return axis;
    return -1;
}

tazza_status tz_infer_trips(tz_infer *cx, int output, const tz_fact *result, int64_t axis,
                            tz_dim trips, bool certain_to_run) {
    if (certain_to_run || result->kind != TZ_FACT_TENSOR || result->rank == TZ_UNKNOWN)
        return tz_infer_stack(cx, output, result, axis, trips);
    /* Without a trip, the only sizes to be had are constants and those of the node's inputs. */
    tz_dim dims[TZ_MAX_RANK];
    for (int a = 0; a < result->rank; a++) {
        bool found = tz_dim_is_const(result->dims[a]);
        for (int i = 0; !found && i < cx->in_count; i++)
            found = find_axis(cx->in[i], result->dims[a]) >= 0;
        dims[a] = found ? result->dims[a] : tz_dim_unknown();
    }
    return tz_infer_stack(cx, output, tz_fact_tensor(cx->arena, result->dtype, result->rank, dims),
                          axis, trips);
}

static int64_t size_without_trip(const tz_call *call, tz_dim size, int64_t fallback) {
    if (tz_dim_is_const(size)) return size.value;
    for (int i = 0; i < call->in_count; i++) {
        int axis = call->in[i] ? find_axis(call->node->inputs[i]->fact, size) : -1;
        if (axis >= 0 && axis < call->in[i]->rank) return call->in[i]->dims[axis];
    }
    return fallback;
}

static bool has_rank(const tz_fact *fact) {
    return fact && fact->kind == TZ_FACT_TENSOR && fact->rank != TZ_UNKNOWN;
}

tazza_status tz_call_no_trips(const tz_call *call, int output, const tz_port *port, int64_t axis) {
    const tz_fact *inferred = tz_attr_graph(call->node, "body")->failure ? NULL : port->value->fact;
    const tz_fact *declared = port->declared;
    const tz_fact *best = has_rank(inferred) ? inferred : has_rank(declared) ? declared : NULL;
    tz_data item = {.dtype = TAZZA_FLOAT32, .rank = best ? best->rank : 0};
    if (declared && declared->dtype) item.dtype = declared->dtype;
    if (inferred && inferred->dtype) item.dtype = inferred->dtype;
    for (int a = 0; a < item.rank; a++) {
        if (has_rank(declared) && declared->rank == item.rank && tz_dim_is_const(declared->dims[a]))
            item.dims[a] = declared->dims[a].value;
        if (best == inferred) item.dims[a] = size_without_trip(call, best->dims[a], item.dims[a]);
    }
    tz_data *stack;
    int stack_axis;
    return tz_call_stack(call, output, &item, best ? axis : 0, 0, &stack, &stack_axis);
}

tazza_status tz_check_trip(const tz_call *call, int output, const tz_data *first,
                           const tz_data *result, int64_t trip) {
    if (result->kind != TAZZA_TENSOR)
        return tz_call_fail(call, TAZZA_BAD_TYPE,
                            "output %d cannot stack %s, which is not a tensor", output,
                            tz_show_data(result).text);
    if (result->dtype == first->dtype && tz_same_shape(first, result)) return TAZZA_OK;
    return tz_call_fail(call, TAZZA_BAD_SHAPE,
                        "output %d cannot stack %s from trip %" PRId64 " on %s from trip 0", output,
                        tz_show_data(result).text, trip, tz_show_data(first).text);
}
