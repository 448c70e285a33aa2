/* Inputs and outputs that are tuples, or lists of a fixed length. The graph has a port for each of
 * their leaves, so a run only points at the items, and copies none. */
#ifndef TZ_RUNTIME_CALL_NESTING_H
#define TZ_RUNTIME_CALL_NESTING_H

#include "formats/formats.h"
#include "runtime/call/state.h"

/* The ports that a caller sees: the outputs, and then the inputs. */
typedef struct tz_nest {
    tazza_port *ports[2];
    size_t counts[2], leaves[2];
} tz_nest;

enum { TZ_OUTPUTS, TZ_INPUTS };

/* NULL if they are just the graph's own, which `inputs` and `outputs` describe. */
const tz_nest *tz_nest_create(tz_arena *arena, const tz_nesting *nesting, const tz_graph *graph,
                              const tazza_port *inputs, const tazza_port *outputs);

static inline const tazza_port *tz_nest_port(const tz_nest *nest, int side, size_t index) {
    return index < nest->counts[side] ? &nest->ports[side][index] : NULL;
}
/* Constantly NULL in a build that has no format with tuples. */
static inline const tz_nest *tz_nest_of(const tazza_session *session) {
    return TZ_WITH(format_mindir) ? session->nest : NULL;
}
/* How many inputs or outputs a caller sees. */
static inline size_t tz_port_count(const tazza_session *session, int side) {
    const tz_graph *graph = session->program->graph;
    if (tz_nest_of(session)) return session->nest->counts[side];
    return side == TZ_INPUTS ? tz_plain_inputs(graph) : tz_plain_outputs(graph);
}
static inline const tazza_port *tz_ports_of(const tazza_session *session, int side) {
    if (tz_nest_of(session)) return session->nest->ports[side];
    return side == TZ_INPUTS ? session->inputs : session->outputs;
}

/* Runs the request on the leaves of its values. */
tazza_status tz_nest_run(tz_run_request request, tazza_status (*run)(tz_run_request request));

#endif
