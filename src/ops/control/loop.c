#include "ops/control/body.h"
#include "ops/control/nest.h"

#include <string.h>

/* The body takes the trip's number and the condition, then the carried values. It gives the
 * condition, the carried values, and the results to stack. */
enum { TRIP, CONDITION, FIRST_CARRIED };

static int carried_count(const tz_node *node) {
    return (int)tz_max(tz_argument_count(node) - FIRST_CARRIED, 0);
}

/* Some exporters declare the trip's number or the condition as a list of one. */
static tz_data single(const tz_graph *body, int input, tazza_dtype dtype, void *element) {
    const tz_fact *declared = body->inputs.items[input].declared;
    return tz_tensor_view(dtype, declared && declared->rank == 1, (const int64_t[]){1}, element);
}

static const tz_fact *single_fact(tz_infer *cx, const tz_graph *body, int input) {
    bool *going = tz_arena_copy(cx->arena, &(bool){true}, 1, sizeof(bool));
    tz_data *data = TZ_NEW(cx->arena, tz_data, 1);
    *data = single(body, input, input == TRIP ? TAZZA_INT64 : TAZZA_BOOL, going);
    return tz_fact_of(cx->arena, data, input == CONDITION);
}

static bool is_true(tz_dim d) { return tz_dim_is_const(d) && d.value; }

static tazza_status loop_infer(tz_infer *cx) {
    int given = tz_argument_count(cx->node), carried = carried_count(cx->node);
    if (cx->out_count < carried)
        return tz_infer_fail(cx, TAZZA_BAD_MODEL, "carries %d values, but has %d outputs", carried,
                             cx->out_count);
    TZ_TRY(tz_check_body(cx, "body", FIRST_CARRIED + carried, 1 + cx->out_count));
    for (int i = 0; i < FIRST_CARRIED && i < given; i++) TZ_TRY(tz_infer_single(cx, i));
    const tz_graph *body = tz_attr_graph(cx->node, "body");
    const tz_fact **arguments = TZ_NEW(cx->arena, const tz_fact *, FIRST_CARRIED + carried);
    const tz_fact **results = TZ_NEW(cx->arena, const tz_fact *, 1 + cx->out_count);
    for (int i = 0; i < FIRST_CARRIED + carried; i++)
        arguments[i] = i < FIRST_CARRIED ? single_fact(cx, body, i) : cx->in[i];
    tz_recurrence r = {arguments, results, arguments + FIRST_CARRIED, results + 1, carried};
    TZ_TRY(tz_infer_recurrence(cx, &r));

    bool limited = given > TRIP && cx->in[TRIP];
    tz_dim limit = limited ? tz_only_element(cx->in[TRIP]) : tz_dim_unknown();
    tz_dim starts =
        given > CONDITION && cx->in[CONDITION] ? tz_only_element(cx->in[CONDITION]) : tz_dim_of(1);
    bool certain = is_true(starts) && (!limited || tz_dim_at_most(cx->arena, tz_dim_of(1), limit));
    bool unbroken = is_true(starts) && is_true(tz_only_element(results[0]));
    if (certain) TZ_TRY(tz_body_failure(cx, "body"));
    if (unbroken && !limited)
        return tz_infer_fail(cx, TAZZA_BAD_MODEL,
                             "never ends: it has no trip count, and its condition stays true");
    tz_dim trips = tz_dim_is(starts, 0) ? tz_dim_of(0)
                   : unbroken           ? tz_dim_max(cx->arena, limit, tz_dim_of(0))
                                        : tz_dim_unknown();
    for (int i = 0; i < carried; i++) cx->out[i] = certain ? r.next[i] : r.state[i];
    for (int i = carried; i < cx->out_count; i++)
        TZ_TRY(tz_infer_trips(cx, i, results[1 + i], 0, trips, certain));
    return TAZZA_OK;
}

/* The results of the trips so far, for one output. */
typedef struct pile {
    tz_data first; /* only its type and shape */
    tz_text elements;
} pile;

/* The number of trips if the body cannot end the loop, or else 0. Exporters write a vast limit for
 * none. */
static int64_t certain_trips(const tz_graph *body, int64_t limit) {
    const tz_data *going = body->outputs.items[0].value->constant;
    return going && going->count == 1 && tz_get_i64(going, 0) && limit < (int64_t)1 << 62 ? limit
                                                                                          : 0;
}

/* Room for all `trips` is taken at once, so that a stack that cannot fit is refused at once. */
static pile start_pile(const tz_call *call, const tz_data *result, int64_t trips) {
    pile p = {*result, {.arena = call->scratch}};
    if (!trips || result->kind != TAZZA_TENSOR) return p;
    p.elements.data = tz_arena_take(call->scratch, (size_t)trips + 1, tz_bytes(result));
    p.elements.capacity = ((size_t)trips + 1) * tz_bytes(result);
    return p;
}

static tazza_status pile_up(const tz_call *call, int output, pile *p, const tz_data *result,
                            int64_t trip, int64_t trips) {
    if (!trip) *p = start_pile(call, result, call->out[output] ? trips : 0);
    TZ_TRY(tz_check_trip(call, output, &p->first, result, trip));
    if (!call->out[output]) return TAZZA_OK;
    tz_data kept = result->dtype == TAZZA_STRING ? tz_data_copy(call->results, result) : *result;
    tz_text_add_bytes(&p->elements, kept.data, tz_bytes(&kept));
    return TAZZA_OK;
}

static tazza_status deliver_pile(const tz_call *call, int output, const pile *p, int64_t trips) {
    const tz_graph *body = tz_attr_graph(call->node, "body");
    if (!call->out[output]) return TAZZA_OK;
    if (!trips) return tz_call_no_trips(call, output, &body->outputs.items[1 + output], 0);
    tz_data *stack;
    int axis;
    TZ_TRY(tz_call_stack(call, output, &p->first, 0, trips, &stack, &axis));
    memcpy(stack->data, p->elements.data, p->elements.size);
    return TAZZA_OK;
}

static tazza_status loop_reference(const tz_call *call) {
    int given = tz_argument_count(call->node), carried = carried_count(call->node);
    int64_t limit = INT64_MAX, going = 1, trip = 0;
    if (given > TRIP && call->in[TRIP]) TZ_TRY(tz_call_single(call, call->in[TRIP], "M", &limit));
    if (given > CONDITION && call->in[CONDITION])
        TZ_TRY(tz_call_single(call, call->in[CONDITION], "cond", &going));

    const tz_graph *body = tz_attr_graph(call->node, "body");
    tz_data *arguments = TZ_NEW(call->scratch, tz_data, FIRST_CARRIED + carried);
    tz_data *results = TZ_NEW(call->scratch, tz_data, 1 + call->out_count);
    pile *piles = TZ_NEW(call->scratch, pile, call->out_count);
    bool condition = true;
    arguments[TRIP] = single(body, TRIP, TAZZA_INT64, &trip);
    arguments[CONDITION] = single(body, CONDITION, TAZZA_BOOL, &condition);
    tz_carry carry = {.call = call, .values = arguments + FIRST_CARRIED, .count = carried};
    for (int i = 0; i < carried; i++) carry.values[i] = *call->in[FIRST_CARRIED + i];

    const int64_t trips = certain_trips(body, limit);
    for (; going && trip < limit; trip++) {
        TZ_TRY(call->subgraph(call, body, arguments, results));
        TZ_TRY(tz_call_single(call, &results[0], "the body's condition", &going));
        for (int i = carried; i < call->out_count; i++)
            TZ_TRY(pile_up(call, i, &piles[i], &results[1 + i], trip, trips));
        tz_carry_advance(&carry, results + 1);
    }
    tz_carry_finish(&carry);
    for (int i = carried; i < call->out_count; i++) TZ_TRY(deliver_pile(call, i, &piles[i], trip));
    return TAZZA_OK;
}

const tz_op tz_op_loop = {
    .name = "Loop",
    .schema = "(M?: int64, cond?: bool, v_initial?...: value) -> "
              "(v_final_and_scan_outputs?...: value)",
    .attributes = "body: graph",
    .doc =
        "Runs body at most M times, while the condition holds. body takes the trip's number, the "
        "condition and the carried values, and gives the next condition, the next carried "
        "values, and results that are stacked along a new first axis. The body's condition "
        "ends the loop even if cond is absent.",
    .flags = TZ_CONTROL_FLAGS,
    .infer = loop_infer,
    .reference = loop_reference,
    .gradient = TZ_GRADIENT(tz_loop_gradient),
};
