#include "runtime/call/nesting.h"

#include <inttypes.h>
#include <string.h>

#include "runtime/call/value.h"

enum { LEAVES_ON_STACK = 64 };

/* ---- Ports ---- */

static bool has_items(const tz_fact *form) {
    return form->kind == TZ_FACT_TUPLE || form->kind == TZ_FACT_LIST;
}

/* Takes the leaves off the front of `*flat`. */
static tazza_port describe(tz_arena *arena, const tz_fact *form, const char *name,
                           const tazza_port **flat) {
    if (!has_items(form) && form->kind != TZ_FACT_NONE) return *(*flat)++;
    tazza_port port = {tz_strdup(arena, name), "none", TAZZA_NONE, .rank = -1, .optional = true};
    if (!has_items(form)) return port;
    port.kind = form->kind == TZ_FACT_LIST ? TAZZA_LIST : TAZZA_TUPLE;
    port.optional = false;
    tz_text type = {.arena = arena};
    tz_text_add(&type, port.kind == TAZZA_LIST ? "list(" : "tuple(");
    const tazza_port **items = TZ_NEW(arena, const tazza_port *, form->length + 1);
    for (int64_t i = 0; i < form->length; i++) {
        const tazza_port item =
            describe(arena, form->items[i], tz_format(arena, "%s.%" PRId64, name, i), flat);
        items[i] = tz_arena_copy(arena, &item, 1, sizeof item);
        tz_text_add(&type, "%s%s", i ? "," : "", item.type);
    }
    tz_text_add(&type, ")");
    port.type = type.data;
    port.items = items;
    return port;
}

static bool is_flat(const tz_fact *forms) {
    for (int64_t i = 0; i < forms->length; i++)
        if (has_items(forms->items[i]) || forms->items[i]->kind == TZ_FACT_NONE) return false;
    return true;
}

const tz_nest *tz_nest_create(tz_arena *arena, const tz_nesting *nesting, const tz_graph *graph,
                              const tazza_port *inputs, const tazza_port *outputs) {
    if (!nesting || (is_flat(nesting->inputs) && is_flat(nesting->outputs))) return NULL;
    tz_nest *nest = TZ_NEW(arena, tz_nest, 1);
    for (int side = 0; side < 2; side++) {
        const tz_fact *forms = side == TZ_INPUTS ? nesting->inputs : nesting->outputs;
        const tazza_port *flat = side == TZ_INPUTS ? inputs : outputs;
        nest->leaves[side] = side == TZ_INPUTS ? tz_plain_inputs(graph) : tz_plain_outputs(graph);
        const tazza_port *end = flat + nest->leaves[side];
        tazza_port *ports = nest->ports[side] =
            TZ_NEW(arena, tazza_port, (size_t)forms->length + nest->leaves[side]);
        for (int64_t i = 0; i < forms->length; i++)
            *ports++ = describe(arena, forms->items[i], forms->items[i]->name, &flat);
        while (flat < end) *ports++ = *flat++; /* the extra outputs of a session */
        nest->counts[side] = (size_t)(ports - nest->ports[side]);
    }
    return nest;
}

static bool is_leaf(const tazza_port *port) { return !port->items && port->kind != TAZZA_NONE; }

static int64_t item_count(const tazza_port *port) {
    int64_t count = 0;
    while (port->items && port->items[count]) count++;
    return count;
}

static size_t leaf_count(const tazza_port *port) {
    size_t count = is_leaf(port);
    for (const tazza_port *const *item = port->items; item && *item; item++)
        count += leaf_count(*item);
    return count;
}

/* ---- Runs ---- */

typedef struct nested_run {
    tz_run_request request;
    tazza_status (*run)(tz_run_request request);
    tz_arena arena;
    bool *created; /* for each of the caller's outputs */
} nested_run;

/* A tuple and a list stand in for each other. A value that is missing leaves its leaves so. */
static tazza_status spread(const tazza_port *port, const tazza_value *value, tazza_value ***leaves,
                           tazza_error *err) {
    if (is_leaf(port)) {
        *(*leaves)++ = (tazza_value *)value;
        return TAZZA_OK;
    }
    const bool fits =
        !value || (port->items ? (value->kind == TAZZA_TUPLE || value->kind == TAZZA_LIST) &&
                                     value->count == item_count(port)
                               : value->kind == TAZZA_NONE);
    if (!fits)
        return tz_fail(err, TAZZA_BAD_TYPE,
                       "input \"%s\" has the wrong type: found %s, expected %s", port->name,
                       tz_show_data(value).text, port->type);
    for (int64_t i = 0; port->items && port->items[i]; i++)
        TZ_TRY(spread(port->items[i], value ? &tz_items(value)[i] : NULL, leaves, err));
    return TAZZA_OK;
}

static tz_data gather(tz_arena *arena, const tazza_port *port, tazza_value ***leaves) {
    if (is_leaf(port)) {
        tz_data item = **(*leaves)++;
        item.owner = NULL;
        return item;
    }
    const tz_data whole = tz_container(arena, port->kind, TAZZA_UNDEFINED, item_count(port));
    for (int64_t i = 0; i < whole.count; i++)
        tz_items(&whole)[i] = gather(arena, port->items[i], leaves);
    return whole;
}

/* The values that a container's leaves go to, which it keeps from run to run. */
static tazza_status open_output(nested_run *n, size_t index, tazza_value ***leaves) {
    const tazza_session *session = n->request.session;
    const tazza_port *port = &session->nest->ports[TZ_OUTPUTS][index];
    tazza_value **output = &n->request.outputs[index];
    if (*output && !is_leaf(port) &&
        (!(*output)->owner || (*output)->owner->wrapped || (*output)->device))
        return tz_fail(n->request.err, TAZZA_BAD_ARGUMENT,
                       "output \"%s\" is %s, so cannot go to the caller's memory", port->name,
                       port->type);
    n->created[index] = !*output;
    if (!*output) *output = tz_value_new(&session->arena.allocator);
    const size_t count = leaf_count(port);
    tazza_value *const *own = is_leaf(port) ? output : tz_value_leaves(*output, count);
    for (size_t i = 0; i < count; i++) *(*leaves)++ = own[i];
    return TAZZA_OK;
}

static tazza_status perform(void *argument) {
    nested_run *n = argument;
    const tz_run_request q = n->request;
    const tz_nest *nest = q.session->nest;
    n->created = TZ_NEW(&n->arena, bool, q.output_count);
    tazza_value **inputs = TZ_NEW(&n->arena, tazza_value *, nest->leaves[TZ_INPUTS]),
                **next = inputs;
    for (size_t i = 0; i < q.input_count; i++)
        TZ_TRY(spread(&nest->ports[TZ_INPUTS][i], q.inputs[i], &next, q.err));
    tazza_value **outputs = next = TZ_NEW(&n->arena, tazza_value *, nest->leaves[TZ_OUTPUTS]);
    for (size_t i = 0; i < q.output_count; i++) TZ_TRY(open_output(n, i, &next));
    TZ_TRY(n->run((tz_run_request){q.session, q.stop, inputs, nest->leaves[TZ_INPUTS], outputs,
                                   (size_t)(next - outputs), q.err}));
    for (size_t i = 0; i < q.output_count; i++) {
        const tazza_port *port = &nest->ports[TZ_OUTPUTS][i];
        if (is_leaf(port)) {
            outputs++;
            continue;
        }
        tz_owner *owner = q.outputs[i]->owner;
        tz_arena_reset(&owner->items);
        *q.outputs[i] = gather(&owner->items, port, &outputs);
        q.outputs[i]->owner = owner;
    }
    return TAZZA_OK;
}

tazza_status tz_nest_run(tz_run_request request, tazza_status (*run)(tz_run_request request)) {
    _Alignas(TZ_ALIGNMENT) tazza_value *room[4 * LEAVES_ON_STACK];
    nested_run n = {request, run, tz_arena_over(room, sizeof room), NULL};
    const tazza_status status = tz_guard(perform, &n, request.err);
    for (size_t i = 0; status && n.created && i < request.output_count; i++) {
        tazza_value *output = request.outputs[i];
        if (n.created[i]) {
            tazza_value_free(output);
            request.outputs[i] = NULL;
        } else if (output && output->owner && output->owner->leaf_count) {
            /* Its items may point into memory that the leaves have let go of. */
            *output = (tazza_value){.kind = TAZZA_NONE, .data = output, .owner = output->owner};
        }
    }
    tz_arena_release(&n.arena);
    return status;
}
