/* A depthwise convolution with the 1x1 ones before and after it, run band by band, so that the wide
 * images between them never leave the cache. */
#include <string.h>

#include "backends/cpu/conv.h"

enum { MOST_STAGES = 3, MOST_INPUTS = 8 /* of a stage */ };

/* ---- Finding chains ---- */

/* The weights, if the node is a fused convolution that gives an image and has small constant ones.
 */
static const tz_data *stage_weights(const tz_node *node, const tz_host *host) {
    if (!node || node->op != &tz_op_fused || tz_anchor(node)->op != &tz_cpu_conv ||
        node->input_count > MOST_INPUTS)
        return NULL;
    const tz_data *w = node->inputs[1]->constant;
    const tz_fact *image = node->outputs[0]->fact;
    const bool suits = w && w->rank == 4 && w->count && (int64_t)tz_bytes(w) <= host->l2_size / 8;
    return suits && image->dtype == TAZZA_FLOAT32 && image->rank == 4 ? w : NULL;
}

static bool is_pointwise(const tz_node *node, const tz_host *host) {
    const tz_data *w = stage_weights(node, host);
    return w && w->dims[2] * w->dims[3] == 1 && tz_attr_int(tz_anchor(node), "group") == 1 &&
           tz_is_all_ones(tz_anchor(node), "strides");
}

static bool is_depthwise(const tz_node *node, const tz_host *host) {
    const tz_data *w = stage_weights(node, host);
    return w && w->dims[0] > 1 && w->dims[1] == 1 &&
           tz_attr_int(tz_anchor(node), "group") == w->dims[0];
}

/* Whether only the next stage reads it, and it might not fit in the cache. */
static bool is_worth_sparing(const tz_value *image, const tz_host *host) {
    const int64_t count = tz_fact_count(image->fact);
    return image->uses == 1 && (count < 0 || count * (int64_t)sizeof(float) > host->l2_size / 2);
}

/* The last stage becomes the chain in place, which leaves the others dead. */
static void join(tz_arena *arena, tz_node *const *stages, int count) {
    tz_graph *body = tz_graph_create(arena, "chain");
    TZ_LIST(tz_value *) inputs = {0};
    tz_value *image = NULL;
    for (int s = 0; s < count; s++) {
        tz_node *copy =
            tz_node_create(arena, body, &tz_op_fused, stages[s]->inputs, stages[s]->input_count, 1);
        copy->origin = stages[s]->origin;
        copy->attrs = stages[s]->attrs;
        for (int i = s > 0; i < copy->input_count; i++) {
            TZ_PUSH(arena, inputs, copy->inputs[i]);
            copy->inputs[i] = tz_value_create(arena, body, NULL);
            TZ_PUSH(arena, body->inputs, (tz_port){.value = copy->inputs[i]});
        }
        if (image) copy->inputs[0] = image;
        image = copy->outputs[0];
        TZ_PUSH(arena, body->nodes, copy);
    }
    TZ_PUSH(arena, body->outputs, (tz_port){.value = image});
    tz_node *last = stages[count - 1];
    *last = (tz_node){.op = &tz_cpu_chain,
                      .origin = stages[0]->origin,
                      .inputs = inputs.items,
                      .input_count = (int)inputs.count,
                      .outputs = last->outputs,
                      .output_count = 1};
    tz_attr_set(arena, last, (tz_attr){.name = "body", .type = TZ_ATTR_GRAPH, .graph = body});
}

void tz_find_chains(tz_builder *b, const tz_host *host) {
    const tz_graph *graph = b->graph;
    tz_node **readers = TZ_NEW(b->arena, tz_node *, graph->value_count);
    for (size_t n = 0; n < graph->nodes.count; n++)
        if (is_pointwise(graph->nodes.items[n], host))
            readers[graph->nodes.items[n]->inputs[0]->id] = graph->nodes.items[n];
    for (size_t n = 0; n < graph->nodes.count; n++) {
        tz_node *middle = graph->nodes.items[n], *stages[MOST_STAGES];
        if (!is_depthwise(middle, host)) continue;
        tz_node *before = middle->inputs[0]->producer, *after = readers[middle->outputs[0]->id];
        int count = 0;
        if (is_pointwise(before, host) && is_worth_sparing(middle->inputs[0], host))
            stages[count++] = before;
        stages[count++] = middle;
        if (after && is_worth_sparing(middle->outputs[0], host)) stages[count++] = after;
        if (count > 1) join(b->arena, stages, count);
    }
    tz_graph_sweep(b->graph);
}

static tazza_status chain_infer(tz_infer *cx) { return tz_op_fused.infer(cx); }

/* Each stage uses its weights once for each pixel that it gives. */
static tz_dim multiply_adds(tz_arena *arena, const tz_node *node) {
    const tz_graph *body = tz_attr_graph(node, "body");
    tz_dim sum = tz_dim_of(0);
    for (size_t s = 0; s < body->nodes.count; s++) {
        const tz_node *stage = body->nodes.items[s];
        const tz_fact *w = node->inputs[tz_fused_input(node, stage->inputs[1])]->fact;
        const bool expands = s == 0 && tz_attr_int(tz_anchor(stage), "group") == 1;
        const tz_fact *image = (expands ? node->inputs : node->outputs)[0]->fact;
        sum = tz_dim_add(arena, sum,
                         tz_dim_mul(arena, tz_dim_product(arena, image->dims, 3),
                                    tz_dim_product(arena, w->dims, 4)));
    }
    return sum;
}

const tz_op tz_cpu_chain = {.name = "cpu.Chain",
                            .schema = "(inputs...: value) -> (output: value)",
                            .infer = chain_infer,
                            .multiply_adds = multiply_adds};

/* ---- Planning ---- */

typedef struct chain {
    int count, middle;
    tz_workload stages[MOST_STAGES];
} chain;

/* Each stage is a step of its own, but for the images between them. */
typedef struct bands {
    tz_step steps[MOST_STAGES];
    const tz_data *in[MOST_STAGES][MOST_INPUTS];
    tz_data images[MOST_STAGES];
    tz_sweep sweep;
    int64_t band, tasks; /* a band is lines of the depthwise result; none means whole images */
    int64_t places[MOST_STAGES], thread_scratch; /* of the images or their bands */
} bands;

static const tz_epilogue_plan *epilogue_of(const tz_step *stage) {
    return ((const tz_conv *)stage->state)->epilogue_of(stage);
}

static void run_lines(const tz_step *stage, int64_t begin, int64_t end) {
    ((const tz_conv *)stage->state)->run_lines(stage, begin, end);
}

static tz_data result_of(tz_arena *arena, const tz_call *call) {
    const tz_fact *in[TZ_MIN_SLOTS] = {0}, *out[TZ_MIN_SLOTS] = {0};
    for (int i = 0; i < call->in_count; i++) in[i] = tz_fact_of(arena, call->in[i], false);
    tz_infer cx = {arena, call->node, call->in_count, 1, in, out, .err = call->err};
    int64_t dims[TZ_MAX_RANK] = {0};
    /* The whole chain was inferred on these sizes just now. */
    if (!tz_op_fused.infer(&cx)) tz_fact_is_static(out[0], dims);
    return tz_tensor_view(TAZZA_FLOAT32, 4, dims, NULL);
}

static int64_t line_size(const tz_data *image) { return image->dims[2] * image->dims[3]; }

static void choose_bands(bands *b, const chain *c, tz_step *step) {
    const tz_sweep *s = &b->sweep;
    const tz_data *before = b->in[c->middle][0], *after = &b->images[c->middle];
    const int64_t halo = (s->kernel[0] - 1) * s->dilation[0],
                  threads = tz_pool_size(step->host->pool);
    const int64_t in_line = c->middle ? line_size(before) : 0;
    const int64_t out_line = c->middle + 1 < c->count ? line_size(after) : 0;
    const int64_t lines = after->dims[0] * after->dims[1],
                  cache = step->host->l2_size / (int64_t)sizeof(float);
    b->band = tz_max(cache / 4 / tz_max(in_line * s->stride[0] + out_line, 1), 2);
    /* Each task but the first computes some lines again. */
    b->tasks =
        threads == 1 ? 1 : threads * tz_max(tz_min(lines / threads / (16 * tz_max(halo, 1)), 8), 1);
    if (lines <= 2 * b->band || lines < 4 * halo * threads) {
        b->band = 0;
        return;
    }
    const int64_t in_size = tz_min((b->band - 1) * s->stride[0] + halo + 1, s->input[0]) * in_line;
    b->thread_scratch =
        tz_round_up(in_size, TZ_ALIGNMENT) + tz_round_up(b->band * out_line, TZ_ALIGNMENT);
    b->places[0] = tz_reserve_floats(step, b->thread_scratch, threads);
    b->places[c->middle] = b->places[0] + tz_round_up(in_size, TZ_ALIGNMENT);
}

static void plan(tz_step *step, tz_arena *arena) {
    const chain *c = step->state;
    const tz_graph *body = tz_attr_graph(step->call.node, "body");
    bands *b = TZ_NEW(arena, bands, 1);
    bool by_lines = true;
    for (int s = 0, next = 0; s < c->count; s++) {
        tz_step *stage = &b->steps[s];
        *stage = *step;
        stage->state = c->stages[s].state;
        stage->call.node = body->nodes.items[s];
        stage->call.in_count = stage->call.node->input_count;
        stage->call.in = b->in[s];
        for (int i = 0; i < stage->call.in_count; i++)
            b->in[s][i] = s && !i ? &b->images[s - 1] : step->call.in[next++];
        b->images[s] = result_of(arena, &stage->call);
        if (s + 1 < c->count)
            stage->call.out =
                tz_arena_copy(arena, (void *)&(tz_data *){&b->images[s]}, 1, sizeof(tz_data *));
        if (b->images[s].count) c->stages[s].kernel->plan(stage, arena);
        by_lines &= b->images[s].count && b->in[s][0]->count &&
                    stage->scratch_size == step->scratch_size && !epilogue_of(stage)->afterwards;
        step->scratch_size = stage->scratch_size;
    }
    if (by_lines && b->in[c->middle][0]->dims[2] > 1) { /* a single column is run as a row */
        const tz_call *call = &b->steps[c->middle].call;
        const tz_window window = tz_window_resolve(tz_anchor(call->node), 2, call->in[0]->dims + 1,
                                                   call->in[1]->dims + 2);
        b->sweep = tz_sweep_of(&window, call->in[1]->dims[0]);
        choose_bands(b, c, step);
    }
    for (int s = 0; !b->band && s + 1 < c->count; s++)
        b->places[s] = tz_reserve_floats(step, b->images[s].count, 1);
    step->sizes = b;
}

/* ---- Running ---- */

/* One thread's copy of the steps, with images of its own. */
typedef struct stages {
    tz_step steps[MOST_STAGES];
    const tz_data *in[MOST_STAGES][MOST_INPUTS];
    tz_data images[MOST_STAGES], *out[MOST_STAGES];
} stages;

static void open_stages(stages *own, const tz_step *step) {
    const chain *c = step->state;
    const bands *b = step->sizes;
    memcpy((void *)own->in, (const void *)b->in, sizeof own->in);
    for (int s = 0; s < c->count; s++) {
        own->images[s] = b->images[s];
        own->out[s] = s + 1 < c->count ? &own->images[s] : step->call.out[0];
        if (s) own->in[s][0] = &own->images[s - 1];
        own->steps[s] = b->steps[s];
        own->steps[s].call.in = own->in[s];
        own->steps[s].call.out = &own->out[s];
        own->steps[s].scratch = step->scratch;
    }
}

/* Places an image so that one of its lines falls on `room`. Only the band there is ever touched. */
static void slide(tz_data *image, int64_t line, float *room) {
    // NOLINTNEXTLINE(performance-no-int-to-ptr): the address may lie outside any object
    image->data = (void *)((uintptr_t)room - (uintptr_t)(line * line_size(image)) * sizeof(float));
}

/* Has the first stage give the lines in `needed`, keeping those of `*held` that are among them. */
static void expand(stages *own, float *room, tz_interval needed, tz_interval *held) {
    const int64_t size = line_size(&own->images[0]);
    const int64_t kept = needed.begin >= held->begin ? tz_max(held->end - needed.begin, 0) : 0;
    if (kept)
        memmove(room, room + (needed.begin - held->begin) * size,
                (size_t)(kept * size) * sizeof(float));
    slide(&own->images[0], needed.begin, room);
    if (needed.begin + kept < needed.end)
        run_lines(&own->steps[0], needed.begin + kept, needed.end);
    *held = needed;
}

static void run_bands(const void *argument, int64_t task, int thread) {
    const tz_step *step = argument;
    const chain *c = step->state;
    const bands *b = step->sizes;
    const tz_sweep *s = &b->sweep;
    stages own;
    open_stages(&own, step);
    float *scratch = (float *)step->scratch + thread * b->thread_scratch;
    const int64_t lines = b->images[c->middle].dims[0] * s->output[0],
                  end = lines * (task + 1) / b->tasks;
    tz_interval held = {0};
    for (int64_t line = lines * task / b->tasks, count = 0; line < end; line += count) {
        const int64_t y = line % s->output[0], top = y * s->stride[0] - s->pad_begin[0];
        count = tz_min(tz_min(b->band, s->output[0] - y), end - line);
        const int64_t bottom =
            top + (count - 1) * s->stride[0] + (s->kernel[0] - 1) * s->dilation[0] + 1;
        const int64_t first = line / s->output[0] * s->input[0];
        const tz_interval needed = {first + tz_max(top, 0), first + tz_min(bottom, s->input[0])};
        if (c->middle && needed.begin < needed.end)
            expand(&own, scratch + b->places[0], needed, &held);
        if (c->middle + 1 < c->count)
            slide(&own.images[c->middle], line, scratch + b->places[c->middle]);
        for (int stage = c->middle; stage < c->count; stage++)
            run_lines(&own.steps[stage], line, line + count);
    }
}

static tazza_status run(const tz_step *step) {
    const chain *c = step->state;
    const bands *b = step->sizes;
    tazza_status status = TAZZA_OK;
    if (b->band) {
        tz_parallel(step->host->pool, b->tasks, run_bands, step);
        for (int s = 0; s < c->count; s++) {
            const tazza_status fault = tz_fault_take(epilogue_of(&b->steps[s])->fault);
            if (fault) status = fault;
        }
        return status;
    }
    stages own;
    open_stages(&own, step);
    for (int s = 0; s < c->count && !status; s++) {
        own.images[s].data = (float *)step->scratch + b->places[s];
        if (own.images[s].count) status = c->stages[s].kernel->run(&own.steps[s]);
    }
    return status;
}

tz_workload tz_prepare_chain(tz_arena *arena, const tz_host *host, const tz_node *node) {
    static const tz_kernel kernel = {"chain", plan, run};
    const tz_graph *body = tz_attr_graph(node, "body");
    chain *c = TZ_NEW(arena, chain, 1);
    tz_workload workload = {.kernel = &kernel, .state = c, .strided_output = true};
    for (int next = 0; c->count < (int)body->nodes.count; c->count++) {
        tz_node stage = *body->nodes.items[c->count];
        /* Where the input is the last stage's result, the chain's stands in: it is not constant. */
        tz_value *inputs[MOST_INPUTS] = {node->inputs[0]};
        for (int i = c->count > 0; i < stage.input_count; i++, next++) {
            inputs[i] = node->inputs[next];
            if (i == 1) workload.packed_inputs |= TZ_INPUT(next);
        }
        stage.inputs = inputs;
        c->stages[c->count] = tz_prepare_stage(arena, host, &stage);
        if (tz_attr_int(tz_anchor(&stage), "group") > 1) c->middle = c->count;
    }
    return workload;
}
