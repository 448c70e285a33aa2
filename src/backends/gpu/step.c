/* Planning a step, and running it. */
#include <inttypes.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <strings.h>

#include "backends/gpu/expression.h"
#include "backends/gpu/gpu.h"
#include "backends/gpu/operators.h"
#include "backends/gpu/product.h"

enum { MOST_THREADS = 256 };

typedef struct planning {
    const tazza_backend_context *context;
    tazza_backend_step *step;
    tz_gpu_plan *plan;
    tz_arena scratch;
    tazza_error *err;
} planning;

static tazza_status check_size(const tz_gpu_tensor *tensor, tazza_error *err) {
    if (!tensor || tensor->count <= TZ_GPU_MAX_ELEMENTS) return TAZZA_OK;
    return tz_fail(err, TAZZA_UNSUPPORTED,
                   "a tensor has %" PRId64 " elements, and kernels take at most %" PRId64,
                   tensor->count, TZ_GPU_MAX_ELEMENTS);
}

static tazza_status check_sizes(const tz_gpu_node *step, tazza_error *err) {
    for (size_t n = 0; n < tz_gpu_part_count(step); n++) {
        const tz_gpu_node *part = tz_gpu_part(step, n);
        for (size_t i = 0; i < part->input_count; i++) TZ_TRY(check_size(part->inputs[i], err));
        for (size_t i = 0; i < part->output_count; i++) TZ_TRY(check_size(part->outputs[i], err));
    }
    return TAZZA_OK;
}

/* A step has at most one node that is not elementwise, and its kernels hold all the others. */
static void plan_parts(tz_gpu_planner *p) {
    const tz_gpu_node *principal = NULL;
    for (size_t n = 0; n < tz_gpu_part_count(p->step); n++) {
        const tz_gpu_node *part = tz_gpu_part(p->step, n);
        if (tz_gpu_operator_of(part)->plan)
            principal = part;
        else
            TZ_PUSH(p->arena, p->members, part);
    }
    const tz_gpu_tensor *output = p->output = p->step->outputs[0];
    if (!principal) {
        tz_gpu_map(p);
    } else if (!output || principal->outputs[0]->count == output->count) {
        tz_gpu_operator_of(principal)->plan(p, principal);
    } else { /* the epilogue broadcasts the anchor, and so cannot be in its kernel */
        const size_t members = p->members.count;
        p->output = tz_gpu_house(p, principal->outputs[0]);
        tz_gpu_operator_of(principal)->plan(p, principal);
        p->members.count = members;
        p->output = output;
        tz_gpu_map(p);
    }
}

static tazza_status upload_table(const planning *c, const tz_gpu_planner *p) {
    const size_t size = p->table.count * sizeof *p->table.items;
    void *buffer = NULL;
    if (!size) return TAZZA_OK;
    TZ_TRY(tz_gpu_memory.allocate(c->context, size, &buffer, c->err));
    c->plan->table = buffer;
    return tz_gpu_memory.upload(c->context, c->step->stream, buffer, 0, p->table.items, size,
                                c->err);
}

/* A kernel that needs many registers can have fewer threads than the device allows. That shows only
 * once it is compiled, and then the step is planned again. */
static tazza_status plan_step(void *argument) {
    planning *c = argument;
    const tz_gpu_limits *limits = &c->plan->device->limits;
    TZ_TRY(check_sizes(c->step->node, c->err));
    int threads = MOST_THREADS;
    while (threads > 1 &&
           (threads > limits->threads || tz_gpu_local_size(threads) > limits->local_size))
        threads /= 2;
    for (;; threads /= 2) {
        tz_gpu_planner p = {.plan = c->plan,
                            .arena = &c->scratch,
                            .limits = limits,
                            .step = c->step->node,
                            .bfloat16 = !strcasecmp(c->context->precision, "bf16"),
                            .threads = threads,
                            .err = c->err};
        c->plan->tasks.count = 0;
        plan_parts(&p);
        if (p.too_wide && threads > 1) continue;
        TZ_TRY(p.status);
        c->step->scratch_size = p.scratch_size;
        return upload_table(c, &p);
    }
}

tazza_status tz_gpu_plan_step(const tazza_backend_context *context, tazza_backend_step *step,
                              tazza_error *err) {
    static _Atomic uint64_t plans;
    TZ_TRY(tz_gpu_check_process(err));
    tz_gpu_plan *plan = malloc(sizeof *plan);
    if (!plan) return tz_fail(err, TAZZA_NO_MEMORY, "out of memory: cannot plan a step");
    *plan =
        (tz_gpu_plan){.arena = tz_arena_make(NULL), .device = context->state, .serial = plans++};
    planning c = {context, step, plan, tz_arena_make(NULL), err};
    const tazza_status status = tz_guard(plan_step, &c, err);
    tz_arena_release(&c.scratch);
    if (status)
        tz_gpu_release_plan(context, plan);
    else
        step->state = plan;
    return status;
}

void tz_gpu_release_plan(const tazza_backend_context *context, void *state) {
    tz_gpu_plan *plan = state;
    if (tz_gpu_check_process(NULL)) return;
    if (plan->table) tz_gpu_memory.release(context, plan->table);
    tz_arena_release(&plan->arena);
    free(plan);
}

/* ---- Running ---- */

/* An empty tensor has no buffer, and is never read; any other stands in for it. */
static tz_gpu_address address_of(const tazza_backend_step *step, tz_gpu_place place) {
    const tz_gpu_node *node = step->node;
    tz_gpu_address at = {0};
    if (place.source == TZ_GPU_SCRATCH) at = (tz_gpu_address){step->scratch, step->scratch_offset};
    if (place.source == TZ_GPU_TABLE) at.buffer = ((const tz_gpu_plan *)step->state)->table;
    if (place.source >= 0) {
        const size_t index = (size_t)place.source;
        const tz_gpu_tensor *tensor = index < node->input_count
                                          ? node->inputs[index]
                                          : node->outputs[index - node->input_count];
        if (tensor->count) at = (tz_gpu_address){tensor->data, tensor->offset};
    }
    if (!at.buffer) return (tz_gpu_address){((const tz_gpu_stream *)step->stream)->fault, 0};
    return (tz_gpu_address){at.buffer, at.offset + place.offset};
}

static tazza_status run_task(const tazza_backend_step *step, const tz_gpu_task *task,
                             tazza_error *err) {
    tz_gpu_command command = task->command;
    if (command.routine) {
        command.operands =
            (tz_gpu_operands){address_of(step, task->places[0]), address_of(step, task->places[1]),
                              address_of(step, task->places[2]), address_of(step, task->places[3])};
        return tz_gpu_submit(step->stream, &command, err);
    }
    void *buffers[TZ_GPU_MAX_BUFFERS];
    uint64_t sizes[TZ_GPU_MAX_SIZES / sizeof(uint64_t)];
    for (size_t i = 0; i < task->place_count; i++) {
        const tz_gpu_address at = address_of(step, task->places[i]);
        buffers[i] = at.buffer;
        sizes[i] = at.offset;
    }
    memcpy(sizes + task->place_count, task->words, task->word_count * sizeof *task->words);
    command.launch.buffers = buffers;
    command.launch.buffer_count = task->place_count;
    command.launch.sizes = sizes;
    command.launch.sizes_size =
        task->place_count * sizeof *sizes + task->word_count * sizeof *task->words;
    return tz_gpu_submit(step->stream, &command, err);
}

typedef struct running {
    const tazza_backend_step *step;
    tazza_error *err;
} running;

static tazza_status run_tasks(void *argument) {
    const running *r = argument;
    const tz_gpu_plan *plan = r->step->state;
    if (plan->suspect.label) tz_gpu_watch(r->step->stream, &plan->suspect);
    for (size_t i = 0; i < plan->tasks.count; i++)
        TZ_TRY(run_task(r->step, &plan->tasks.items[i], r->err));
    return TAZZA_OK;
}

tazza_status tz_gpu_run(const tazza_backend_context *context, const tazza_backend_step *step,
                        tazza_error *err) {
    (void)context;
    TZ_TRY(tz_gpu_check_process(err));
    return tz_guard(run_tasks, &(running){step, err}, err);
}
