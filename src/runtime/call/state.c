#include "runtime/call/state.h"

#include <stdatomic.h>
#include <string.h>

#include "base/table.h"
#include "runtime/turn.h"

/* A run reads one value and writes the other, and they are swapped only if it succeeds. */
typedef struct variable {
    tazza_value *current, *next;
    bool is_set; /* else it has the graph's default */
    struct variable *older;
} variable;

/* The variables of all the sessions that share them. The turn guards the rest. */
typedef struct store {
    tz_arena arena;
    tz_turn turn;
    atomic_int sessions;
    variable *newest;
    tz_table by_name;
} store;

struct tz_state {
    store *store;
    const tz_graph *graph;
    variable **variables;
    tazza_value **inputs, **outputs; /* of the run whose turn it is */
    tazza_value **unwanted;          /* takes the outputs that the caller leaves out */
    size_t unwanted_count;
};

static void release(void *argument) {
    const struct tz_state *state = argument;
    for (size_t i = 0; i < state->unwanted_count; i++) tazza_value_free(state->unwanted[i]);
    store *s = state->store;
    if (!s || --s->sessions) return;
    for (const variable *v = s->newest; v; v = v->older) {
        tazza_value_free(v->current);
        tazza_value_free(v->next);
    }
    tz_arena_release(&s->arena);
    const tazza_allocator allocator = s->arena.allocator;
    tz_release(&allocator, s, sizeof *s);
}

static store *store_create(const tazza_allocator *allocator) {
    store *s = tz_allocate(allocator, sizeof *s);
    *s = (store){.arena = tz_arena_make(allocator), .by_name.arena = &s->arena};
    return s;
}

static tazza_status find_variables(void *argument) {
    const struct tz_state *state = argument;
    const tz_graph *graph = state->graph;
    store *s = state->store;
    for (size_t i = 0; i < graph->variable_count; i++) {
        const char *name = graph->inputs.items[tz_plain_inputs(graph) + i].name;
        variable *v = tz_table_get(&s->by_name, name, strlen(name));
        if (!v) {
            v = tz_arena_copy(&s->arena, &(variable){.older = s->newest}, 1, sizeof *v);
            tz_table_put(&s->by_name, name, strlen(name), s->newest = v);
        }
        state->variables[i] = v;
    }
    return TAZZA_OK;
}

static tazza_status take_turn(store *s, const tazza_event *stop, tazza_error *err) {
    return tz_turn_take(&s->turn, stop, "a model with state", err);
}

tazza_status tz_state_create(tazza_session *session, const tazza_session *other, tazza_error *err) {
    const tz_graph *graph = session->program->graph;
    tz_arena *arena = &session->arena;
    if (!graph->variable_count) return TAZZA_OK;
    struct tz_state *state = session->state = TZ_NEW(arena, struct tz_state, 1);
    state->graph = graph;
    state->variables = TZ_NEW(arena, variable *, graph->variable_count);
    state->inputs = TZ_NEW(arena, tazza_value *, graph->inputs.count);
    state->outputs = TZ_NEW(arena, tazza_value *, graph->outputs.count);
    state->unwanted_count = tz_plain_outputs(graph);
    state->unwanted = TZ_NEW(arena, tazza_value *, state->unwanted_count);
    tz_arena_defer(arena, release, state);
    state->store = other && other->state ? other->state->store : store_create(&arena->allocator);
    state->store->sessions++;
    TZ_TRY(take_turn(state->store, NULL, err));
    const tazza_status status = tz_guard(find_variables, state, err);
    tz_turn_end(&state->store->turn);
    return status;
}

tazza_status tz_state_run(tz_run_request request, tazza_status (*run)(tz_run_request request)) {
    const struct tz_state *state = request.session->state;
    const tz_graph *graph = state->graph;
    const size_t inputs = tz_plain_inputs(graph), outputs = tz_plain_outputs(graph);
    TZ_TRY(take_turn(state->store, request.stop, request.err));
    for (size_t i = 0; i < inputs; i++)
        state->inputs[i] = i < request.input_count ? request.inputs[i] : NULL;
    for (size_t i = 0; i < outputs; i++)
        state->outputs[i] = (i < request.output_count ? request.outputs : state->unwanted)[i];
    for (size_t i = 0; i < graph->variable_count; i++) {
        const variable *v = state->variables[i];
        state->inputs[inputs + i] = v->is_set ? v->current : NULL;
        state->outputs[outputs + i] = v->next;
    }
    const tazza_status status =
        run((tz_run_request){request.session, request.stop, state->inputs, graph->inputs.count,
                             state->outputs, graph->outputs.count, request.err});
    for (size_t i = 0; i < outputs; i++)
        (i < request.output_count ? request.outputs : state->unwanted)[i] = state->outputs[i];
    for (size_t i = 0; !status && i < graph->variable_count; i++) {
        variable *v = state->variables[i];
        *v = (variable){state->outputs[outputs + i], v->current, true, v->older};
    }
    tz_turn_end(&state->store->turn);
    return status;
}

tazza_status tazza_session_reset(const tazza_session *session, tazza_error *err) {
    if (!session) return tz_fail(err, TAZZA_BAD_ARGUMENT, "the session is NULL");
    if (!session->state) return TAZZA_OK;
    store *s = session->state->store;
    TZ_TRY(take_turn(s, NULL, err));
    for (variable *v = s->newest; v; v = v->older) v->is_set = false;
    tz_turn_end(&s->turn);
    return TAZZA_OK;
}
