#include "train/update.h"

#include <math.h>
#include <string.h>

#include "backends/cpu/update.h"
#include "ops/support.h"

enum {
    PIECE = 1 << 14,          /* elements, few enough to sum their squares in float32 */
    BUCKET = 1 << 20,         /* elements that are averaged at once */
    LEAST_PARALLEL = 1 << 17, /* bytes of weights */
};

/* ---- Passes over the pieces ---- */

typedef struct pass {
    const tz_training *t;
    tz_update update;
} pass;

static const tz_update_kernels *kernels_for(const tz_training *t, const tz_piece *piece) {
    return tz_update_kernels_for(t->host->isa, t->weights[piece->weight].data->dtype);
}

/* The piece's part of something that is laid out as its weight; NULL gives NULL. */
static void *part_of(const tz_training *t, const tz_piece *piece, const void *whole) {
    const size_t size = tazza_dtype_size(t->weights[piece->weight].data->dtype);
    return whole ? (char *)whole + (size_t)piece->begin * size : NULL;
}

static void measure_piece(const void *argument, int64_t index, int thread) {
    (void)thread;
    const tz_training *t = ((const pass *)argument)->t;
    tz_piece *piece = &t->pieces.items[index];
    const void *values = part_of(t, piece, t->harvest.values[piece->weight]);
    piece->squares = values ? kernels_for(t, piece)->sum_squares(piece->count, values) : 0;
}

static void add_piece(const void *argument, int64_t index, int thread) {
    (void)thread;
    const tz_training *t = ((const pass *)argument)->t;
    const tz_harvest *h = &t->harvest;
    const tz_piece *piece = &t->pieces.items[index];
    const void *values = part_of(t, piece, h->values[piece->weight]);
    void *sums = part_of(t, piece, h->sums[piece->weight]);
    if (values && sums) kernels_for(t, piece)->add(piece->count, values, h->share, h->starts, sums);
}

static void update_piece(const void *argument, int64_t index, int thread) {
    (void)thread;
    const pass *p = argument;
    const tz_training *t = p->t;
    const tz_piece *piece = &t->pieces.items[index];
    const tz_weight *weight = &t->weights[piece->weight];
    const void *gradients = part_of(t, piece, t->harvest.values[piece->weight]);
    if (!gradients || piece->weight >= t->trained_count) return;
    void *const moments[] = {part_of(t, piece, weight->moments[0]),
                             part_of(t, piece, weight->moments[1])};
    kernels_for(t, piece)->update(&p->update, piece->count, gradients,
                                  part_of(t, piece, weight->data->data), moments);
}

static void for_each_piece(const pass *p, tz_task *task) {
    const tz_training *t = p->t;
    tz_parallel(t->trained.capacity < LEAST_PARALLEL ? NULL : t->host->pool,
                (int64_t)t->pieces.count, task, p);
}

/* ---- Updating ---- */

static tz_update plan_update(const tz_training *t, double norm) {
    const tz_settings *s = &t->settings;
    const tazza_train_options *how = &s->how;
    const double rate = tz_learning_rate(s, t->steps), step = (double)t->steps + 1;
    tz_update u = {.scale = how->clip_norm > 0 ? fmin(1, how->clip_norm / (norm + 1e-6)) : 1,
                   .limit = how->clip_value > 0 ? how->clip_value : INFINITY,
                   .decay = s->optimizer == TZ_ADAMW ? 0 : how->weight_decay,
                   .kept = s->optimizer == TZ_ADAMW ? 1 - rate * how->weight_decay : 1,
                   .rate = rate,
                   .betas = {s->optimizer == TZ_SGD ? how->momentum : how->beta1, how->beta2},
                   .epsilon = how->epsilon};
    if (s->optimizer == TZ_SGD) {
        u.kind = how->nesterov        ? TZ_UPDATE_NESTEROV
                 : how->momentum != 0 ? TZ_UPDATE_MOMENTUM
                                      : TZ_UPDATE_PLAIN;
    } else if (s->optimizer == TZ_ADAGRAD) {
        u.kind = TZ_UPDATE_ADAGRAD;
    } else {
        u.kind = TZ_UPDATE_ADAM;
        u.rate /= 1 - pow(how->beta1, step);
        u.boost = 1 / sqrt(1 - pow(how->beta2, step));
    }
    return u;
}

static tazza_status refuse_step(const tz_training *t, const char *what, const char *name,
                                double value, tazza_error *err) {
    tz_fail(err, TAZZA_BAD_DATA, "step %lld: %s", (long long)t->steps + 1, what);
    if (name) tz_explain(err, " \"%s\"", name);
    tz_explain(err, " is %s, so the weights stay as they were",
               isnan(value) ? "NaN" : "infinite or too large");
    return TAZZA_BAD_DATA;
}

/* Nothing is written until everything is known to be finite. */
static tazza_status update(tz_training *t, tazza_error *err) {
    const tz_harvest *h = &t->harvest;
    if (!isfinite(h->loss)) return refuse_step(t, "the loss", NULL, h->loss, err);
    pass p = {.t = t};
    for_each_piece(&p, measure_piece);
    double squares = 0;
    for (size_t i = 0; i < t->pieces.count; i++) {
        const tz_piece *piece = &t->pieces.items[i];
        const bool is_gradient = piece->weight < t->trained_count;
        if (!isfinite(piece->squares))
            return refuse_step(t, is_gradient ? "the gradient of" : "the running statistic",
                               t->weights[piece->weight].name, piece->squares, err);
        if (is_gradient) squares += piece->squares;
    }
    p.update = plan_update(t, sqrt(squares));
    for_each_piece(&p, update_piece);
    for (size_t i = t->trained_count; i < t->written_count; i++)
        if (h->values[i])
            memmove(t->weights[i].data->data, h->values[i], tz_bytes(t->weights[i].data));
    t->steps++;
    return TAZZA_OK;
}

/* ---- The last node ---- */

static tazza_status harvest_infer(tz_infer *cx) {
    (void)cx;
    return TAZZA_OK;
}

static tazza_status harvest(const tz_call *call) {
    tz_training *t = (tz_training *)call->node->op;
    tz_harvest *h = &t->harvest;
    int64_t count = 0;
    const int64_t *weights = tz_attr_ints(call->node, "weights", &count);
    for (size_t i = 0; i < t->written_count; i++) h->values[i] = NULL;
    for (int64_t i = 0; i < count; i++) {
        const tz_data *result = call->in[i + 1];
        const tz_weight *weight = &t->weights[weights[i]];
        if (result->dtype != weight->data->dtype || result->count != weight->data->count)
            return tz_call_fail(call, TAZZA_BAD_SHAPE, "found %s for \"%s\", which is %s",
                                tz_show_data(result).text, weight->name,
                                tz_show_data(weight->data).text);
        /* The gradient of one factor of a product can be the other factor itself. */
        const bool is_weight =
            (uintptr_t)result->data - (uintptr_t)t->trained.data < t->trained.capacity;
        h->values[weights[i]] =
            is_weight ? tz_arena_copy(call->scratch, result->data, tz_bytes(result), 1)
                      : result->data;
    }
    h->loss += h->share * tz_get_f64(call->in[0], 0);
    if (!h->sums) return update(t, call->err);
    for_each_piece(&(pass){.t = t}, add_piece);
    return TAZZA_OK;
}

void tz_emit_harvest(tz_builder *b, const tz_training *t, tz_value *loss,
                     tz_value *const *results) {
    tz_value **inputs = TZ_NEW(b->arena, tz_value *, t->written_count + 1);
    int64_t *weights = TZ_NEW(b->arena, int64_t, t->written_count);
    int count = 0;
    inputs[0] = loss;
    for (size_t i = 0; i < t->written_count; i++) {
        if (!results[i]) continue;
        weights[count++] = (int64_t)i;
        inputs[count] = results[i];
    }
    tz_node *node = tz_node_create(b->arena, b->graph, &t->harvester, inputs, count + 1, 0);
    tz_attr_set(b->arena, node, (tz_attr){"weights", TZ_ATTR_INTS, count, .ints = weights});
    b->origin = (tz_origin){t->settings.how.optimizer, .op = "the optimizer"};
    tz_emit_node(b, node);
}

/* ---- Memory ---- */

static size_t room_for(const tz_weight *weight) {
    return (size_t)tz_round_up((int64_t)tz_bytes(weight->data), TZ_ALIGNMENT);
}

static char *zeros(tz_arena *arena, size_t size) {
    return memset(tz_storage_create(arena, size)->data, 0, size);
}

tazza_status tz_update_open(tz_training *t, tazza_error *err) {
    t->harvester = (tz_op){.name = "tazza.Update",
                           .schema = "(results...: value) -> ()",
                           .attributes = "weights: ints",
                           .flags = TZ_OP_EFFECT | TZ_OP_ANY_RANK,
                           .infer = harvest_infer,
                           .reference = harvest};
    t->harvest.values = TZ_NEW(t->arena, const void *, t->written_count);
    for (size_t i = 0; i < t->written_count; i++) {
        const tz_data *data = t->weights[i].data;
        if (t->settings.how.average && data->dtype != TAZZA_FLOAT32)
            return tz_fail(err, TAZZA_UNSUPPORTED,
                           "\"%s\" is float64, and processes average only float32",
                           t->weights[i].name);
        for (int64_t at = 0; at < data->count; at += PIECE)
            TZ_PUSH(t->arena, t->pieces,
                    (tz_piece){i, at, .count = tz_min(PIECE, data->count - at)});
    }
    for (int m = 0; m < tz_moment_count(&t->settings); m++) {
        char *next = zeros(t->arena, t->trained.capacity);
        for (size_t i = 0; i < t->trained_count; next += room_for(&t->weights[i++]))
            t->weights[i].moments[m] = next;
    }
    return TAZZA_OK;
}

void tz_reserve_sums(tz_training *t) {
    if (t->sums) return;
    void **sums = TZ_NEW(t->arena, void *, t->written_count + 1);
    t->sums_size = TZ_ALIGNMENT;
    for (size_t i = 0; i < t->written_count; i++) t->sums_size += room_for(&t->weights[i]);
    char *next = sums[t->written_count] = zeros(t->arena, t->sums_size);
    next += TZ_ALIGNMENT;
    for (size_t i = 0; i < t->written_count; next += room_for(&t->weights[i++])) sums[i] = next;
    t->sums = sums;
}

tazza_status tz_update_from_sums(tz_training *t, tazza_error *err) {
    const tazza_train_options *how = &t->settings.how;
    tz_harvest *h = &t->harvest;
    for (size_t i = 0; i < t->written_count; i++)
        if (h->values[i]) h->values[i] = t->sums[i];
    if (!how->average) return update(t, err);
    float *all = t->sums[t->written_count];
    all[0] = (float)h->loss;
    for (int64_t at = 0, count = (int64_t)(t->sums_size / sizeof *all); at < count; at += BUCKET)
        if (how->average(how->context, all + at, (size_t)tz_min(BUCKET, count - at)))
            return tz_fail(err, TAZZA_CANCELLED,
                           "step %lld: the gradients could not be averaged over the processes",
                           (long long)t->steps + 1);
    h->loss = all[0];
    return update(t, err);
}
