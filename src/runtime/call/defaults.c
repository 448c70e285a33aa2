#include "runtime/call/defaults.h"

static bool keep_node(tz_builder *b, tz_node *node, void *argument) {
    (void)b, (void)node, (void)argument;
    return false;
}

/* The ports stay, so that inputs have the same positions, but nothing reads them. */
static const tz_graph *with_constants(tz_arena *arena, const tz_graph *graph) {
    tz_builder b = {.arena = arena, .graph = tz_graph_clone(arena, graph)};
    for (size_t i = 0; i < tz_plain_inputs(graph); i++) {
        tz_port *port = &b.graph->inputs.items[i];
        if (!port->fallback) continue;
        tz_replace(port->value, tz_emit_constant(&b, port->fallback));
        *port = (tz_port){.name = port->name, .value = tz_value_create(arena, b.graph, NULL)};
    }
    tz_rewrite(&b, keep_node, NULL, NULL);
    return b.graph;
}

static void release(void *frozen) { tz_arena_release(&((tazza_session *)frozen)->arena); }

tazza_status tz_freeze_defaults(tazza_session *session, const tz_graph *graph, tazza_error *err) {
    const size_t count = tz_plain_inputs(graph);
    if (!session->host.optimize || !count || !graph->inputs.items[count - 1].fallback)
        return TAZZA_OK;
    tazza_session *frozen = TZ_NEW(&session->arena, tazza_session, 1);
    *frozen = tz_session_like(session, &session->arena.allocator);
    frozen->inputs = session->inputs;
    frozen->outputs = session->outputs;
    tz_arena_defer(&session->arena, release, frozen);
    frozen->backends.placements = TZ_NEW(&frozen->arena, tz_placements, 1);
    frozen->backends.placements->arena = &frozen->arena;
    tz_arena *scratch = tz_arena_child(&frozen->arena);
    const tazza_status status = tz_session_compile(frozen, with_constants(scratch, graph), err);
    tz_arena_release(status ? &frozen->arena : scratch);
    if (!status) session->frozen = frozen;
    return status == TAZZA_NO_MEMORY ? status : TAZZA_OK;
}

const tazza_session *tz_session_for(const tazza_session *session, tazza_value *const *inputs,
                                    size_t count) {
    if (!session->frozen) return session;
    for (size_t i = 0; i < count && i < tz_plain_inputs(session->program->graph); i++)
        if (inputs[i] && session->inputs[i].has_default) return session;
    return session->frozen;
}
