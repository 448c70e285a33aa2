/* Planning and running chains. The last stage asks the one before it for the lines that a band
 * reads, and so on; each keeps those that the next band will read again. */
#include "backends/cpu/chain.h"

#include <math.h>
#include <string.h>

typedef struct chain {
    int count;
    tz_workload stages[TZ_MOST_STAGES];
} chain;

/* Each stage is a step of its own, but for the images between them. */
typedef struct stages {
    tz_step steps[TZ_MOST_STAGES];
    const tz_data *in[TZ_MOST_STAGES][TZ_MOST_STAGE_INPUTS];
    tz_data images[TZ_MOST_STAGES], *out[TZ_MOST_STAGES];
} stages;

/* A stage's window, down the image. */
typedef struct descent {
    int64_t stride, reach, pad, together;
} descent;

typedef struct bands {
    stages stages;
    int last;
    descent windows[TZ_MOST_STAGES];
    int64_t band, tasks; /* a band is lines of the last stage; none means whole images */
    int64_t places[TZ_MOST_STAGES], thread_scratch; /* of the images or their bands */
    int64_t sums; /* of each line's pixels; so no mean depends on how the lines are shared */
} bands;

static const tz_stage *stage_of(const tz_step *step) { return step->state; }

static bool has_means(const tz_step *step) { return TZ_KEEPS_MEANS && step->call.out_count > 1; }

/* In floats. */
static int64_t line_size(const tz_data *image) {
    return image->dims[2] * image->dims[3] >> (image->dtype == TAZZA_BFLOAT16);
}

/* ---- Planning ---- */

static bool runs_in_bands(const tz_step *step) {
    const tz_stage *stage = stage_of(step);
    const tz_data *x = step->call.in[0];
    /* A single column is run as a row. */
    return step->call.out[0]->count && x->count && x->dims[2] > 1 && stage->run_lines &&
           !(stage->epilogue_of && stage->epilogue_of(step)->afterwards);
}

static descent descent_of(const tz_step *step) {
    const tz_call *call = &step->call;
    const tz_window w = tz_window_resolve(tz_window_of(call->node), 2, call->in[0]->dims + 1,
                                          call->in_count > 1 ? call->in[1]->dims + 2 : NULL);
    return (descent){w.stride[0], (w.kernel[0] - 1) * w.dilation[0] + 1, w.pad_begin[0],
                     tz_max(stage_of(step)->together, 1)};
}

/* The most lines that each stage holds for a band. */
static void count_lines(const bands *b, int64_t band, int64_t *lines) {
    lines[b->last] = band;
    for (int s = b->last; s > 0; s--) {
        const descent *w = &b->windows[s];
        lines[s - 1] = tz_min((lines[s] - 1) * w->stride + w->reach + 2 * (w[-1].together - 1),
                              b->stages.images[s - 1].dims[1]);
    }
}

static void choose_bands(bands *b, tz_step *step) {
    const tz_data *images = b->stages.images, *result = &images[b->last];
    const int64_t threads = tz_pool_size(step->host->pool), height = result->dims[1],
                  all = result->dims[0] * height;
    /* For each line of the result: the floats that should stay in cache, and how many lines' worth
     * a task computes again at its start. */
    int64_t lines[TZ_MOST_STAGES], floats = has_means(step) ? line_size(result) : 0;
    double halo = 0;
    count_lines(b, 1, lines);
    for (int s = 0; s < b->last; s++) {
        floats += images[s].dims[1] * line_size(&images[s]) / height;
        halo = fmax(halo, (double)(lines[s] * height) / (double)images[s].dims[1] - 1);
    }
    const int64_t band =
        tz_max(step->host->l2_size / (int64_t)sizeof(float) / 4 / tz_max(floats, 1), 2);
    /* Where all fits in the cache, bands still keep a thread's images in its own. */
    const bool is_shared = tz_task_count(step->host, (double)(all * floats)) > 1;
    if (is_shared ? (double)all < 3 * fmax(halo, 1) * (double)threads : all <= 2 * band) return;
    b->band = band;
    const int64_t share = (int64_t)((double)all / (double)threads / fmax(16 * halo, (double)band));
    b->tasks = !is_shared ? 1 : threads * tz_max(tz_min(share, 8), 1);
    count_lines(b, band, lines);
    for (int s = 0; s < b->last; s++) {
        b->places[s] = b->thread_scratch;
        b->thread_scratch += tz_round_up(lines[s] * line_size(&images[s]), TZ_ALIGNMENT);
    }
    const int64_t start = tz_reserve_floats(step, b->thread_scratch, threads);
    for (int s = 0; s < b->last; s++) b->places[s] += start;
}

static void plan(tz_step *step, tz_arena *arena) {
    const chain *c = step->state;
    const tz_graph *body = tz_attr_graph(step->call.node, "body");
    bands *b = TZ_NEW(arena, bands, 1);
    stages *all = &b->stages;
    const tz_fact *facts[TZ_MOST_STAGES];
    /* The plan has accepted these already. */
    if (tz_infer_stages(
            &(tz_infer){arena, step->call.node, .in = step->facts, .err = step->call.err}, facts))
        return;
    b->last = c->count - 1;
    bool by_lines = true;
    for (int s = 0, next = 0; s < c->count; s++) {
        int64_t dims[TZ_MAX_RANK] = {0};
        tz_fact_is_static(facts[s], dims);
        all->images[s] = tz_tensor_view(TAZZA_FLOAT32, 4, dims, NULL);
        all->out[s] = s < b->last ? &all->images[s] : step->call.out[0];
        tz_step *stage = &all->steps[s];
        *stage = *step;
        stage->state = c->stages[s].state;
        stage->call.node = body->nodes.items[s];
        stage->call.in_count = stage->call.node->input_count;
        stage->call.out_count = 1;
        stage->call.in = all->in[s];
        stage->call.out = &all->out[s];
        for (int i = 0; i < stage->call.in_count; i++)
            all->in[s][i] = s && !i ? &all->images[s - 1] : step->call.in[next++];
        if (all->images[s].count) c->stages[s].kernel->plan(stage, arena);
        if (s < b->last && all->images[s].count && stage_of(stage)->round_results &&
            ((const tz_stage *)c->stages[s + 1].state)->takes_bfloat16 &&
            stage_of(stage)->round_results(stage))
            all->images[s].dtype = TAZZA_BFLOAT16;
        by_lines = by_lines && runs_in_bands(stage);
        if (by_lines) b->windows[s] = descent_of(stage);
        step->scratch_size = stage->scratch_size;
    }
    if (by_lines) choose_bands(b, step);
    for (int s = 0; !b->band && s < b->last; s++)
        b->places[s] = tz_reserve_floats(step, all->images[s].count, 1);
    const int64_t *dims = all->images[b->last].dims;
    if (has_means(step)) b->sums = tz_reserve_floats(step, dims[0] * dims[3], dims[1]);
    step->sizes = b;
}

/* ---- Running ---- */

/* One thread's copy of the steps, with images of its own. */
typedef struct worker {
    stages own;
    const bands *bands;
    float *scratch;
    int thread;
    tz_interval held[TZ_MOST_STAGES]; /* lines */
} worker;

static void open_stages(stages *own, const tz_step *step) {
    const bands *b = step->sizes;
    for (int s = 0; s <= b->last; s++) {
        memcpy((void *)own->in[s], (const void *)b->stages.in[s], sizeof own->in[s]);
        own->images[s] = b->stages.images[s];
        own->out[s] = s < b->last ? &own->images[s] : step->call.out[0];
        if (s) own->in[s][0] = &own->images[s - 1];
        own->steps[s] = b->stages.steps[s];
        own->steps[s].call.in = own->in[s];
        own->steps[s].call.out = &own->out[s];
        own->steps[s].scratch = step->scratch;
    }
}

/* Of the stage before, for some lines of one image. */
static tz_interval lines_read(const bands *b, int s, tz_interval lines) {
    const descent *w = &b->windows[s];
    const int64_t height = b->stages.images[s].dims[1], above = b->stages.images[s - 1].dims[1],
                  image = lines.begin / height, together = w[-1].together;
    const int64_t top = lines.begin % height * w->stride - w->pad,
                  bottom = top + (lines.end - lines.begin - 1) * w->stride + w->reach;
    if (bottom <= 0 || top >= above) return (tz_interval){0};
    return (tz_interval){image * above + tz_max(top, 0) / together * together,
                         image * above + tz_min(tz_round_up(bottom, together), above)};
}

/* Makes room for a stage's lines, keeping those that it holds already, and returns the others. */
static tz_interval slide(worker *w, int s, tz_interval needed) {
    const tz_interval held = w->held[s];
    const int64_t size = line_size(&w->own.images[s]), kept = tz_max(held.end - needed.begin, 0);
    float *room = w->scratch + w->bands->places[s];
    if (kept)
        memmove(room, room + (needed.begin - held.begin) * size,
                (size_t)(kept * size) * sizeof(float));
    w->own.images[s].data = tz_slid(room, needed.begin * size);
    w->held[s] = needed;
    return (tz_interval){needed.begin + kept, needed.end};
}

static void run_band(worker *w, tz_interval band) {
    const int last = w->bands->last;
    tz_interval fresh[TZ_MOST_STAGES] = {0};
    fresh[last] = band;
    for (int s = last; s > 0 && fresh[s].begin < fresh[s].end; s--) {
        const tz_interval needed = lines_read(w->bands, s, fresh[s]);
        if (needed.begin < needed.end) fresh[s - 1] = slide(w, s - 1, needed);
    }
    for (int s = 0; s <= last; s++)
        if (fresh[s].begin < fresh[s].end)
            stage_of(&w->own.steps[s])
                ->run_lines(&w->own.steps[s], fresh[s].begin, fresh[s].end, w->thread);
}

static void sum_lines(const void *argument, int64_t begin, int64_t end, int thread) {
    (void)thread;
    const tz_step *step = argument;
    const tz_data *image = step->call.out[0];
    float *sums = (float *)step->scratch + ((const bands *)step->sizes)->sums;
    for (int64_t line = begin; line < end; line++)
        tz_kernels_of(step)->sum_rows(image->dims[2], image->dims[3],
                                      (const float *)image->data + line * line_size(image), 1,
                                      sums + line * image->dims[3]);
}

static void run_task(const void *argument, int64_t task, int thread) {
    const tz_step *step = argument;
    const bands *b = step->sizes;
    worker w;
    open_stages(&w.own, step);
    w.bands = b;
    w.scratch = (float *)step->scratch + thread * b->thread_scratch;
    w.thread = thread;
    memset(w.held, 0, sizeof w.held);
    const int64_t height = step->call.out[0]->dims[1], lines = step->call.out[0]->dims[0] * height,
                  end = lines * (task + 1) / b->tasks;
    for (int64_t line = lines * task / b->tasks, count = 0; line < end; line += count) {
        count = tz_min(tz_min(b->band, height - line % height), end - line);
        run_band(&w, (tz_interval){line, line + count});
        if (has_means(step)) sum_lines(step, line, line + count, thread);
    }
}

static tazza_status run_in_bands(const tz_step *step) {
    const bands *b = step->sizes;
    tazza_status status = TAZZA_OK;
    tz_parallel(step->host->pool, b->tasks, run_task, step);
    for (const tz_step *s = b->stages.steps; s <= b->stages.steps + b->last; s++) {
        if (!stage_of(s)->epilogue_of) continue;
        const tazza_status fault = tz_fault_take(stage_of(s)->epilogue_of(s)->fault);
        if (fault) status = fault;
    }
    return status;
}

static tazza_status run_whole(const tz_step *step) {
    const chain *c = step->state;
    const bands *b = step->sizes;
    const tz_data *result = step->call.out[0];
    stages own;
    open_stages(&own, step);
    for (int s = 0; s <= b->last; s++) {
        if (!own.images[s].count) continue;
        if (s < b->last) own.images[s].data = (float *)step->scratch + b->places[s];
        TZ_TRY(c->stages[s].kernel->run(&own.steps[s]));
    }
    if (has_means(step))
        tz_split(step->host, result->dims[0] * result->dims[1], line_size(result) / 16, sum_lines,
                 step);
    return TAZZA_OK;
}

static tazza_status run(const tz_step *step) {
    const bands *b = step->sizes;
    TZ_TRY(b->band ? run_in_bands(step) : run_whole(step));
    const int64_t *dims = step->call.out[0]->dims;
    for (int64_t i = 0; has_means(step) && i < dims[0]; i++)
        tz_kernels_of(step)->sum_rows(
            dims[1], dims[3], (const float *)step->scratch + b->sums + i * dims[1] * dims[3],
            (float)(dims[1] * dims[2]), (float *)step->call.out[1]->data + i * dims[3]);
    return TAZZA_OK;
}

tz_workload tz_prepare_chain(tz_arena *arena, const tz_host *host, const tz_node *node) {
    static const tz_kernel kernel = {"chain", plan, run};
    const tz_graph *body = tz_attr_graph(node, "body");
    chain *c = TZ_NEW(arena, chain, 1);
    tz_workload workload = {.kernel = &kernel, .state = c};
    for (int next = 0; c->count < (int)body->nodes.count; c->count++) {
        tz_node stage = *body->nodes.items[c->count];
        /* Where the input is the last stage's result, the chain's stands in: it is not constant. */
        tz_value *inputs[TZ_MOST_STAGE_INPUTS] = {node->inputs[0]};
        for (int i = c->count > 0; i < stage.input_count; i++, next++) {
            inputs[i] = node->inputs[next];
            if (i == 1) workload.packed_inputs |= TZ_INPUT(next);
        }
        stage.inputs = inputs;
        c->stages[c->count] = TZ_KEEPS_POOLS && stage.op != &tz_op_fused
                                  ? tz_prepare_pool(arena, host, &stage)
                                  : tz_prepare_stage(arena, host, &stage);
        workload.strided_output = c->stages[c->count].strided_output && node->output_count == 1;
    }
    return workload;
}
