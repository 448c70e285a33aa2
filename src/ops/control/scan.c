#include "ops/control/body.h"
#include "ops/control/nest.h"

#include <inttypes.h>

#define UNEVEN "input %d has %s entries to scan, but input %d has %s"

static int carried_count(const tz_node *node) {
    return tz_argument_count(node) - (int)tz_attr_int(node, "num_scan_inputs");
}

/* An entry of a list of axes or directions, which are all 0 if it is absent. */
static int64_t setting(const tz_node *node, const char *name, int index) {
    int64_t count;
    const int64_t *values = tz_attr_ints(node, name, &count);
    return index < count ? values[index] : 0;
}

static tazza_status check_settings(tz_infer *cx, const char *axes, const char *directions,
                                   int expected) {
    for (int pass = 0; pass < 2; pass++) {
        const char *name = pass ? directions : axes;
        int64_t count;
        const int64_t *values = tz_attr_ints(cx->node, name, &count);
        if (count && count != expected)
            return tz_infer_fail(cx, TAZZA_BAD_MODEL, "%s has %" PRId64 " entries, but needs %d",
                                 name, count, expected);
        for (int64_t i = 0; pass && i < count; i++)
            if (values[i] != 0 && values[i] != 1)
                return tz_infer_fail(cx, TAZZA_BAD_MODEL, "%s holds %" PRId64 ", not 0 or 1", name,
                                     values[i]);
    }
    return TAZZA_OK;
}

static tazza_status check_counts(tz_infer *cx) {
    int given = tz_argument_count(cx->node);
    int64_t scanned = tz_attr_int(cx->node, "num_scan_inputs");
    if (scanned < 1 || scanned > given || given - scanned > cx->out_count)
        return tz_infer_fail(cx, TAZZA_BAD_MODEL,
                             "num_scan_inputs is %" PRId64 ", which does not fit %d inputs and %d "
                             "outputs",
                             scanned, given, cx->out_count);
    TZ_TRY(check_settings(cx, "scan_input_axes", "scan_input_directions", (int)scanned));
    TZ_TRY(check_settings(cx, "scan_output_axes", "scan_output_directions",
                          cx->out_count - carried_count(cx->node)));
    return tz_check_body(cx, "body", given, cx->out_count);
}

/* One entry of a scanned input, whose length must be `*trips`. */
static tazza_status infer_entry(tz_infer *cx, int input, tz_dim *trips, const tz_fact **entry) {
    const tz_fact *x = cx->in[input];
    int first = carried_count(cx->node), axis;
    if (x->kind != TZ_FACT_TENSOR || x->rank == TZ_UNKNOWN) {
        *entry = tz_fact_tensor(cx->arena, x->dtype, TZ_UNKNOWN, NULL);
        return TAZZA_OK;
    }
    TZ_TRY(tz_infer_axis(cx, setting(cx->node, "scan_input_axes", input - first), x->rank, &axis));
    if (!tz_unify(cx, trips, x->dims[axis]))
        return tz_infer_fail(cx, TAZZA_BAD_SHAPE, UNEVEN, input, tz_show_dim(x->dims[axis]).text,
                             first, tz_show_dim(*trips).text);
    tz_dim dims[TZ_MAX_RANK];
    for (int a = 0; a < x->rank - 1; a++) dims[a] = x->dims[a + (a >= axis)];
    *entry = tz_fact_tensor(cx->arena, x->dtype, x->rank - 1, dims);
    return TAZZA_OK;
}

static tazza_status scan_infer(tz_infer *cx) {
    TZ_TRY(check_counts(cx));
    int given = tz_argument_count(cx->node), carried = carried_count(cx->node);
    const tz_fact **arguments = tz_arena_copy(cx->arena, cx->in, (size_t)given, sizeof(tz_fact *));
    const tz_fact **results = TZ_NEW(cx->arena, const tz_fact *, cx->out_count);
    tz_dim trips = tz_dim_unknown();
    for (int i = carried; i < given; i++) TZ_TRY(infer_entry(cx, i, &trips, &arguments[i]));
    TZ_TRY(
        tz_infer_recurrence(cx, &(tz_recurrence){arguments, results, arguments, results, carried}));

    bool certain = tz_dim_at_most(cx->arena, tz_dim_of(1), trips);
    if (certain) TZ_TRY(tz_body_failure(cx, "body"));
    for (int i = 0; i < carried; i++) cx->out[i] = certain ? results[i] : arguments[i];
    for (int i = carried; i < cx->out_count; i++)
        TZ_TRY(tz_infer_trips(cx, i, results[i], setting(cx->node, "scan_output_axes", i - carried),
                              trips, certain));
    return TAZZA_OK;
}

/* A tensor that is read or written one entry at a time. */
typedef struct tape {
    const tz_data *whole;
    tz_data entry;
    int axis;
    bool backwards;
} tape;

static int64_t position(const tape *t, int64_t trip) {
    return t->backwards ? t->whole->dims[t->axis] - 1 - trip : trip;
}

static tazza_status open_inputs(const tz_call *call, tape *tapes, int64_t *trips) {
    int first = carried_count(call->node);
    for (int i = first; i < tz_argument_count(call->node); i++) {
        tape *t = &tapes[i];
        TZ_TRY(tz_call_require(call, i, TAZZA_TENSOR));
        t->whole = call->in[i];
        t->backwards = setting(call->node, "scan_input_directions", i - first);
        TZ_TRY(tz_call_axis(call, setting(call->node, "scan_input_axes", i - first), t->whole->rank,
                            &t->axis));
        int64_t length = t->whole->dims[t->axis];
        if (i > first && length != *trips)
            return tz_call_fail(call, TAZZA_BAD_SHAPE, UNEVEN, i,
                                tz_show_dim(tz_dim_of(length)).text, first,
                                tz_show_dim(tz_dim_of(*trips)).text);
        *trips = length;
    }
    return TAZZA_OK;
}

static tazza_status write_output(const tz_call *call, int output, tape *t, const tz_data *result,
                                 int64_t trip, int64_t trips) {
    if (!trip) {
        int index = output - carried_count(call->node);
        tz_data *stack;
        TZ_TRY(tz_call_stack(call, output, result, setting(call->node, "scan_output_axes", index),
                             trips, &stack, &t->axis));
        t->whole = stack;
        t->entry = *result;
        t->backwards = setting(call->node, "scan_output_directions", index);
    }
    TZ_TRY(tz_check_trip(call, output, &t->entry, result, trip));
    tz_data kept = result->dtype == TAZZA_STRING ? tz_data_copy(call->results, result) : *result;
    tz_put_piece(t->whole, t->axis, position(t, trip), 1, &kept);
    return TAZZA_OK;
}

static tazza_status scan_reference(const tz_call *call) {
    int given = tz_argument_count(call->node), carried = carried_count(call->node);
    const tz_graph *body = tz_attr_graph(call->node, "body");
    tape *inputs = TZ_NEW(call->scratch, tape, given);
    tape *outputs = TZ_NEW(call->scratch, tape, call->out_count);
    tz_data *arguments = TZ_NEW(call->scratch, tz_data, given);
    tz_data *results = TZ_NEW(call->scratch, tz_data, call->out_count);
    int64_t trips = 0;
    TZ_TRY(open_inputs(call, inputs, &trips));
    tz_carry carry = {.call = call, .values = arguments, .count = carried};
    for (int i = 0; i < carried; i++) arguments[i] = *call->in[i];
    for (int i = carried; trips && i < given; i++)
        arguments[i] = tz_new_piece(call->scratch, inputs[i].whole, inputs[i].axis, 1, true);

    for (int64_t trip = 0; trip < trips; trip++) {
        for (int i = carried; i < given; i++)
            tz_get_piece(inputs[i].whole, inputs[i].axis, position(&inputs[i], trip), 1,
                         &arguments[i]);
        TZ_TRY(call->subgraph(call, body, arguments, results));
        for (int i = carried; i < call->out_count; i++)
            if (call->out[i]) TZ_TRY(write_output(call, i, &outputs[i], &results[i], trip, trips));
        tz_carry_advance(&carry, results);
    }
    tz_carry_finish(&carry);
    for (int i = carried; !trips && i < call->out_count; i++)
        TZ_TRY(tz_call_no_trips(call, i, &body->outputs.items[i],
                                setting(call->node, "scan_output_axes", i - carried)));
    return TAZZA_OK;
}

const tz_op tz_op_scan = {
    .name = "Scan",
    .schema = "(initial_state_and_scan_inputs...: any) -> (final_state_and_scan_outputs?...: any)",
    .attributes = "body: graph, num_scan_inputs: int, scan_input_axes?: ints, "
                  "scan_input_directions?: ints, scan_output_axes?: ints, "
                  "scan_output_directions?: ints",
    .doc = "Runs body once for each entry along an axis of the last num_scan_inputs inputs. body "
           "takes the state and one entry of each, and gives the next state and results that are "
           "stacked along a new axis. Axes default to 0, and a direction of 1 goes backwards.",
    .flags = TZ_CONTROL_FLAGS,
    .infer = scan_infer,
    .reference = scan_reference,
    .gradient = TZ_GRADIENT(tz_loop_gradient),
};
