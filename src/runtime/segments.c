/* Cutting a program wherever a shape depends on something that has yet to be computed. */
#include "runtime/program.h"
#include "runtime/region.h"

/* Segments are numbered from 1 here, so that zero means none. */
typedef struct value_state {
    size_t made_in, imported_in, import_index;
    bool exported;
    int output;          /* one more than its index among the graph's */
    tz_dependence known; /* to the plan of the segment that makes it */
} value_state;

typedef struct cutter {
    tz_arena *arena;
    tz_program *program;
    value_state *states;
} cutter;

static tz_dependence dependence_of(const tz_job *job, int input) {
    const tz_op *op = job->node->op;
    if (op->flags & TZ_OP_DYNAMIC) return TZ_ON_NOTHING;
    if (op->flags & TZ_OP_SHAPE_ONLY) return TZ_ON_SHAPE;
    return job->backend == &tz_planner || tz_decides_shape(job->node, input) ? TZ_ON_VALUE
                                                                             : TZ_ON_SHAPE;
}

static bool needs_cut(const cutter *c, const tz_job *job) {
    for (int i = 0; i < job->node->input_count; i++) {
        if (!job->node->inputs[i]) continue;
        const value_state *state = &c->states[job->node->inputs[i]->id];
        if (state->made_in == c->program->segments.count && state->known < dependence_of(job, i))
            return true;
    }
    return false;
}

static void export_value(const cutter *c, const tz_value *value) {
    value_state *state = &c->states[value->id];
    if (!state->made_in || state->exported) return;
    state->exported = true;
    TZ_PUSH(c->arena, c->program->segments.items[state->made_in - 1].exports,
            (tz_export){value, state->output - 1});
}

static void read_value(const cutter *c, const tz_value *value, tz_dependence dependence) {
    size_t current = c->program->segments.count;
    if (!value || value->constant || c->states[value->id].made_in == current) return;
    value_state *state = &c->states[value->id];
    tz_segment *segment = &c->program->segments.items[current - 1];
    if (state->imported_in != current) {
        state->imported_in = current;
        state->import_index = segment->imports.count;
        TZ_PUSH(c->arena, segment->imports, (tz_import){value, TZ_ON_NOTHING});
        export_value(c, value);
    }
    tz_import *import = &segment->imports.items[state->import_index];
    if (dependence > import->dependence) import->dependence = dependence;
}

/* Only a plan can move a tensor, and only one whose shape it knows and whose value it does not. */
static bool *find_host_only(const cutter *c) {
    const tz_graph *graph = c->program->graph;
    bool *host_only = TZ_NEW(c->arena, bool, graph->value_count);
    for (size_t s = 0; s < c->program->segments.count; s++) {
        const tz_segment *segment = &c->program->segments.items[s];
        for (size_t i = 0; i < segment->imports.count; i++)
            host_only[segment->imports.items[i].value->id] |=
                segment->imports.items[i].dependence != TZ_ON_SHAPE;
    }
    for (size_t i = 0; i < graph->outputs.count; i++) {
        const int id = graph->outputs.items[i].value->id;
        host_only[id] |= c->states[id].known != TZ_ON_SHAPE || c->states[id].output != (int)i + 1;
    }
    return host_only;
}

void tz_program_cut(tz_arena *arena, tz_arena *scratch, tz_program *program) {
    const tz_graph *graph = program->graph;
    cutter c = {arena, program, TZ_NEW(scratch, value_state, graph->value_count)};
    for (int i = (int)graph->outputs.count; i > 0; i--)
        c.states[graph->outputs.items[i - 1].value->id].output = i;
    for (size_t n = 0; n < graph->nodes.count; n++) {
        const tz_job *job = &program->jobs[n];
        const tz_node *node = job->node;
        if (n == 0 || needs_cut(&c, job))
            TZ_PUSH(arena, program->segments, (tz_segment){.begin = n});
        program->segments.items[program->segments.count - 1].end = n + 1;
        for (int i = 0; i < node->input_count; i++)
            read_value(&c, node->inputs[i], dependence_of(job, i));
        tz_dependence known = job->backend == &tz_planner       ? TZ_ON_VALUE
                              : node->op->flags & TZ_OP_DYNAMIC ? TZ_ON_NOTHING
                                                                : TZ_ON_SHAPE;
        for (int i = 0; i < node->output_count; i++) {
            if (!node->outputs[i]) continue;
            c.states[node->outputs[i]->id].made_in = program->segments.count;
            c.states[node->outputs[i]->id].known = known;
        }
    }
    for (size_t i = 0; i < graph->outputs.count; i++)
        export_value(&c, graph->outputs.items[i].value);
    program->host_only = find_host_only(&c);
}
