#include "runtime/frame.h"

#include "base/clock.h"
#include "base/interrupt.h"
#include "runtime/plan.h"
#include "tensor/strides.h"

/* With less than this in temporaries, a plan ends too soon to be worth interrupting. */
enum { LARGE_BYTES = 1 << 20 };

typedef TZ_LIST(tz_plan *) plan_cache; /* the most recently used first */

/* What a job with subgraphs or state keeps between runs. */
typedef struct nest {
    tz_node_state state;
    tz_arena spare[2];
    tz_frame **frames; /* one for each subprogram, made when it first runs */
} nest;

struct tz_frame {
    tz_arena *arena;
    const tz_program *program;
    size_t plan_cache_size;
    tz_step blank;
    tz_run_options options;    /* of the present run */
    const tz_plan *under_way;  /* or NULL */
    tz_data *inputs, *targets; /* a target without data is not set */
    const tz_data **current;   /* by value id: the inputs, and what segments have exported */
    struct tz_slot **slots;
    plan_cache *caches; /* one for each segment */
    nest **nests;       /* one for each job, or NULL */
    TZ_LIST(nest *) all_nests;
    TZ_LIST(tz_frame *) children;
    tz_buffer work; /* shared by all plans, since no temporary outlives its segment */
    tz_queues queues;
};

static tazza_status run_subgraph(const tz_call *call, const tz_graph *graph,
                                 const tz_data *arguments, tz_data *results);

static void release_work(void *argument) {
    tz_frame *frame = argument;
    tz_buffer_release(&frame->work, &frame->arena->allocator);
}

tz_frame *tz_frame_create(tz_arena *arena, const tz_program *program, const tz_host *host,
                          int plan_cache_size, tazza_error *err) {
    const tz_graph *graph = program->graph;
    tz_frame *frame = TZ_NEW(arena, tz_frame, 1);
    *frame = (tz_frame){
        .arena = arena,
        .program = program,
        .plan_cache_size = (size_t)plan_cache_size,
        .blank = {.host = host, .call = {.err = err, .subgraph = run_subgraph, .frame = frame}},
        .inputs = TZ_NEW(arena, tz_data, graph->inputs.count),
        .targets = TZ_NEW(arena, tz_data, graph->outputs.count),
        .current = TZ_NEW(arena, const tz_data *, graph->value_count),
        .slots = TZ_NEW(arena, struct tz_slot *, graph->value_count),
        .caches = TZ_NEW(arena, plan_cache, program->segments.count),
        .nests = TZ_NEW(arena, nest *, graph->nodes.count),
    };
    frame->queues.arena = tz_arena_child(arena);
    frame->blank.call.scratch = tz_arena_child(arena);
    frame->blank.call.results = tz_arena_child(arena);
    tz_arena_defer(arena, release_work, frame);
    for (size_t i = 0; i < graph->inputs.count; i++)
        frame->current[graph->inputs.items[i].value->id] = &frame->inputs[i];
    return frame;
}

tz_data *tz_frame_input(tz_frame *frame, size_t index) { return &frame->inputs[index]; }

tz_data *tz_frame_target(tz_frame *frame, size_t output) { return &frame->targets[output]; }

const tz_data *tz_frame_output(const tz_frame *frame, size_t index) {
    const tz_value *value = frame->program->graph->outputs.items[index].value;
    return value->constant ? value->constant : frame->current[value->id];
}

tz_arena *tz_frame_memory(tz_frame *frame) { return frame->blank.call.results; }

size_t tz_frame_device_size(const tz_frame *frame) {
    size_t size = 0;
    for (size_t q = 0; q < frame->queues.list.count; q++) {
        const tz_queue *queue = frame->queues.list.items[q];
        for (size_t i = 0; i < queue->buffers.count; i++)
            size += (size_t)queue->buffers.items[i]->size;
    }
    return size;
}

typedef struct largest {
    size_t bytes;
    const tz_data *tensor;
    const tz_node *maker;
} largest;

static void find_largest(const tz_frame *frame, largest *found) {
    for (size_t s = 0; frame->under_way && s < frame->under_way->steps.count; s++) {
        const tz_call *call = &frame->under_way->steps.items[s]->step.call;
        for (int i = 0; i < call->out_count; i++)
            if (call->out[i] && call->out[i]->kind == TAZZA_TENSOR &&
                tz_bytes(call->out[i]) > found->bytes)
                *found = (largest){tz_bytes(call->out[i]), call->out[i], call->node};
    }
    for (size_t i = 0; i < frame->children.count; i++)
        find_largest(frame->children.items[i], found);
}

void tz_frame_explain_shortage(const tz_frame *frame, tazza_error *err) {
    largest found = {.bytes = LARGE_BYTES};
    find_largest(frame, &found);
    if (found.tensor)
        tz_explain(err, "; the largest tensor is %s, from %s", tz_show_data(found.tensor).text,
                   tz_show_node(found.maker).text);
}

void tz_frame_clear(tz_frame *frame) {
    frame->under_way = NULL;
    if (frame->queues.list.count) tz_queues_finish(&frame->queues, NULL);
    for (size_t i = 0; i < frame->program->graph->outputs.count; i++) frame->targets[i].data = NULL;
    tz_arena_reset(frame->blank.call.scratch);
    tz_arena_reset(frame->blank.call.results);
    for (size_t i = 0; i < frame->all_nests.count; i++) {
        tz_arena_reset(&frame->all_nests.items[i]->spare[0]);
        tz_arena_reset(&frame->all_nests.items[i]->spare[1]);
    }
    for (size_t i = 0; i < frame->children.count; i++) tz_frame_clear(frame->children.items[i]);
}

/* ---- Subgraphs ---- */

static void release_spare(void *argument) {
    nest *dead = argument;
    tz_arena_release(&dead->spare[0]);
    tz_arena_release(&dead->spare[1]);
}

static nest *nest_of(tz_frame *frame, const tz_job *job) {
    nest **entry = &frame->nests[job - frame->program->jobs];
    if (*entry) return *entry;
    nest *made = TZ_NEW(frame->arena, nest, 1);
    made->spare[0] = made->spare[1] = tz_arena_make(&frame->arena->allocator);
    made->frames = TZ_NEW(frame->arena, tz_frame *, job->subprograms.count);
    tz_arena_defer(frame->arena, release_spare, made);
    TZ_PUSH(frame->arena, frame->all_nests, made);
    return *entry = made;
}

tz_node_state *tz_frame_node_state(const tz_call *call) {
    tz_node_state *state = &nest_of(call->frame, ((const tz_plan_step *)call)->job)->state;
    if (!state->arena) state->arena = tz_arena_child(call->frame->arena);
    return state;
}

const tazza_event *tz_frame_stop(const tz_frame *frame) { return frame->options.stop; }

static tz_frame *frame_of(tz_frame *parent, const tz_job *job, const tz_graph *graph) {
    size_t index = 0;
    while (job->subprograms.items[index]->graph != graph) index++;
    tz_frame **entry = &nest_of(parent, job)->frames[index];
    if (*entry) return *entry;
    tz_frame *made =
        tz_frame_create(parent->arena, job->subprograms.items[index], parent->blank.host,
                        (int)parent->plan_cache_size, parent->blank.call.err);
    TZ_PUSH(parent->arena, parent->children, made);
    return *entry = made;
}

static tazza_status run_subgraph(const tz_call *call, const tz_graph *graph,
                                 const tz_data *arguments, tz_data *results) {
    if (graph->failure)
        return tz_fail(call->err, graph->failure->status, "%s", graph->failure->message);
    tz_frame *frame = frame_of(call->frame, ((const tz_plan_step *)call)->job, graph);
    tz_arena_reset(tz_frame_memory(frame));
    size_t captures = (size_t)call->node->capture_count, own = graph->inputs.count - captures;
    for (size_t i = 0; i < own; i++) frame->inputs[i] = arguments[i];
    for (size_t i = 0; i < captures; i++)
        frame->inputs[own + i] = *call->in[(size_t)call->in_count - captures + i];
    const tz_run_options options = {.stop = call->frame->options.stop,
                                    .observers = call->frame->options.observers};
    TZ_TRY(tz_frame_run(frame, NULL, &options));
    for (size_t i = 0; i < graph->outputs.count; i++) results[i] = *tz_frame_output(frame, i);
    return TAZZA_OK;
}

/* ---- Running ---- */

static tazza_status find_plan(tz_frame *frame, size_t index, tz_plan **out) {
    const tz_segment *segment = &frame->program->segments.items[index];
    plan_cache *cache = &frame->caches[index];
    size_t at = 0;
    const tz_plan_request request = {frame->program, segment,      frame->current, frame->targets,
                                     &frame->blank,  frame->slots, &frame->queues};
    while (at < cache->count && !tz_plan_fits(cache->items[at], &request)) at++;
    if (at == cache->count) {
        if (cache->count < frame->plan_cache_size) {
            tz_plan *added = TZ_NEW(frame->arena, tz_plan, 1);
            added->arena = tz_arena_child(frame->arena);
            TZ_PUSH(frame->arena, *cache, added);
        }
        at = cache->count - 1;
        TZ_TRY(tz_plan_make(cache->items[at], &request, frame->blank.call.err));
        tz_arena_reset(frame->blank.call.scratch);
    }
    *out = cache->items[at];
    for (; at > 0; at--) cache->items[at] = cache->items[at - 1];
    cache->items[0] = *out;
    return TAZZA_OK;
}

static tazza_status size_targets(tz_frame *frame, const tz_segment *segment, const tz_plan *plan,
                                 tz_sink *sink) {
    for (size_t i = 0; i < segment->exports.count; i++) {
        if (!plan->targets[i] || plan->targets[i]->kind != TAZZA_NONE) continue;
        const int output = segment->exports.items[i].output;
        void *buffer = sink->reserve(sink, output, plan->exports[i]);
        if (!buffer) return frame->blank.call.err->status;
        frame->targets[output] = *plan->exports[i];
        frame->targets[output].data = buffer;
    }
    return TAZZA_OK;
}

static tazza_status bind_memory(tz_frame *frame, const tz_segment *segment, tz_plan *plan,
                                tz_sink *sink) {
    for (size_t i = 0; i < segment->imports.count; i++) {
        const tz_import *import = &segment->imports.items[i];
        const tz_data *data = frame->current[import->value->id];
        if (import->dependence == TZ_ON_NOTHING || data->kind != TAZZA_TENSOR)
            plan->imports[i] = *data;
        plan->imports[i].data = data->data;
    }
    const tz_run_options *options = &frame->options;
    plan->work = options->work
                     ? tz_buffer_reserve(options->work, options->work_allocator, plan->work_size)
                     : tz_buffer_reserve(&frame->work, &frame->arena->allocator, plan->work_size);
    for (size_t i = 0; i < plan->lasting.count; i++) {
        tz_lasting *lasting = plan->lasting.items[i];
        lasting->memory = sink && lasting->output >= 0
                              ? sink->reserve(sink, lasting->output, &lasting->tensor)
                              : NULL;
        if (!lasting->memory)
            lasting->memory = tz_arena_take(tz_frame_memory(frame), tz_bytes(&lasting->tensor), 1);
    }
    if (TZ_WITH(plugins) && sink) TZ_TRY(size_targets(frame, segment, plan, sink));
    for (size_t i = 0; i < plan->reservations.count; i++)
        TZ_TRY(tz_device_reserve(plan->reservations.items[i].buffer,
                                 plan->reservations.items[i].size, frame->blank.call.err));
    for (size_t i = 0; i < plan->bindings.count; i++) {
        const tz_binding *binding = &plan->bindings.items[i];
        *binding->pointer = (char *)*binding->base + binding->offset;
    }
    return TAZZA_OK;
}

/* Plans fill the other targets; these are inputs, constants, or outputs listed twice. */
static void fill_targets(tz_frame *frame) {
    const tz_graph *graph = frame->program->graph;
    for (size_t i = 0; i < graph->outputs.count; i++) {
        tz_data *target = &frame->targets[i];
        const tz_data *result = tz_frame_output(frame, i);
        if (target->data && (result->data != target->data || !tz_same_strides(result, target)))
            tz_copy_tensor(target, result);
        target->data = NULL;
    }
}

static tazza_status run_timed(void *argument) {
    tz_observed_step *o = argument;
    const tz_call *call = &o->planned->step.call;
    o->span.start = tz_seconds();
    tazza_status status = o->planned->kernel->run(&o->planned->step);
    if (!status && o->planned->step.queue)
        status = tz_queue_finish(o->planned->step.queue, call->err);
    o->span.seconds = tz_seconds() - o->span.start;
    if (status) return status;
    o->span.output = call->out_count ? call->out[0] : NULL;
    if (o->planned->kernel == o->planned->job->workload.kernel)
        o->span.multiply_adds = tz_call_multiply_adds(call);
    return TAZZA_OK;
}

static tazza_status run_observed(const tz_plan *plan, const tz_plan_step *planned,
                                 const tz_observers *observers) {
    const tz_job *job = planned->job;
    const tz_node *node = planned->step.call.node;
    tz_observed_step o = {{.kind = TAZZA_SPAN_STEP,
                           .id = node,
                           .name = node->origin.name ? node->origin.name : "",
                           .op = node->origin.op ? node->origin.op : node->op->name,
                           .position = node->origin.position,
                           .backend = job->backend->name,
                           .kernel = planned->kernel->name,
                           .start = tz_seconds()},
                          plan,
                          planned};
    tz_observers_start(observers, &o.span);
    o.span.status = tz_guard(run_timed, &o, planned->step.call.err);
    tz_observers_stop(observers, &o.span);
    return o.span.status;
}

static tazza_status run_step(tz_frame *frame, const tz_plan *plan, tz_plan_step *planned) {
    const tz_run_options *options = &frame->options;
    const tz_job *job = planned->job;
    tz_call *call = &planned->step.call;
    if (job->run_count && planned->kernel == job->workload.kernel)
        call->run_count = options->run_count ? *options->run_count : (*job->run_count)++;
    if (job->subprograms.count) call->spare = nest_of(frame, job)->spare;
    /* Control flow is seen as the steps of its bodies. */
    TZ_TRY(options->observers && !job->subprograms.count
               ? run_observed(plan, planned, options->observers)
               : planned->kernel->run(&planned->step));
    tz_arena_reset(call->scratch);
    return tz_is_cancelled(options->stop) ? tz_fail_cancelled(call->err) : TAZZA_OK;
}

tazza_status tz_frame_run(tz_frame *frame, tz_sink *sink, const tz_run_options *options) {
    frame->options = options ? *options : (tz_run_options){0};
    if (tz_should_stop(frame->options.stop)) return tz_fail_cancelled(frame->blank.call.err);
    for (size_t s = 0; s < frame->program->segments.count; s++) {
        const tz_segment *segment = &frame->program->segments.items[s];
        tz_plan *plan = NULL;
        TZ_TRY(find_plan(frame, s, &plan));
        frame->under_way = plan;
        TZ_TRY(bind_memory(frame, segment, plan, sink));
        for (size_t i = 0; i < plan->steps.count; i++) {
            if (plan->work_size >= LARGE_BYTES && tz_is_interrupted())
                return tz_fail_cancelled(frame->blank.call.err);
            TZ_TRY(run_step(frame, plan, plan->steps.items[i]));
        }
        frame->under_way = NULL;
        for (size_t i = 0; i < segment->exports.count; i++)
            frame->current[segment->exports.items[i].value->id] = plan->exports[i];
    }
    fill_targets(frame);
    return frame->queues.list.count ? tz_queues_finish(&frame->queues, frame->blank.call.err)
                                    : TAZZA_OK;
}
