/* A trainer's work on one batch: choosing the graph, and running it once or for each part. */
#include <math.h>
#include <string.h>

#include "runtime/call/value.h"
#include "train/batch.h"
#include "train/trainer.h"
#include "train/update.h"

typedef struct batch batch;
struct batch {
    tazza_trainer *trainer;
    tazza_value *const *inputs;
    size_t input_count;
    const tazza_value *target;
    tazza_error *err;
    tazza_status (*work)(batch *b);
    tazza_value **results; /* the caller's */
    size_t result_count;
    bool *created; /* for each of them */

    tz_survey *survey;
    tz_graph_kind kind;
    tazza_value **feed; /* for each input of the graph */
    size_t feed_count;
    int64_t rows, parts; /* a model that cannot be widened takes a batch in several parts */
    const tazza_session *session;
    double loss;
};

/* ---- Random numbers ---- */

/* So that what is drawn depends on the step, and not on what has run before. */
static void set_run_counts(const tz_program *program, uint64_t count) {
    for (size_t n = 0; n < program->graph->nodes.count; n++) {
        const tz_job *job = &program->jobs[n];
        if (job->run_count) *job->run_count = count;
        for (size_t i = 0; i < job->subprograms.count; i++)
            set_run_counts(job->subprograms.items[i], count);
    }
}

static uint64_t first_run_count(const tz_training *t) {
    const tazza_train_options *how = &t->settings.how;
    return ((uint64_t)t->steps << 24) + how->seed * 0xbf58476d1ce4e5b9U +
           (uint64_t)how->rank * 0x94d049bb133111ebU;
}

/* ---- Inputs ---- */

static tazza_value *dense(const batch *b, const tazza_value *value) {
    const tz_data data = tz_value_dense(b->trainer->scratch, value);
    return tz_arena_copy(b->trainer->scratch, &data, 1, sizeof data);
}

static tazza_status feed_missing_input(batch *b) {
    size_t missing = 0, at = 0;
    for (size_t i = 0; i < b->trainer->training.input_count; i++)
        if (!b->feed[i]) missing++, at = i;
    if (missing != 1)
        return tz_fail(b->err, TAZZA_BAD_ARGUMENT,
                       "with a loss in the graph, a target feeds the one input that is left out, "
                       "but %zu are",
                       missing);
    b->feed[at] = dense(b, b->target);
    b->target = NULL;
    return TAZZA_OK;
}

static tazza_status gather_feed(batch *b) {
    const tz_training *t = &b->trainer->training;
    if (b->input_count > t->input_count)
        return tz_fail(b->err, TAZZA_BAD_ARGUMENT, "found %zu inputs; the model has %zu",
                       b->input_count, t->input_count);
    b->feed_count = t->input_count + t->weight_count;
    b->feed = TZ_NEW(b->trainer->scratch, tazza_value *, b->feed_count + 1);
    for (size_t i = 0; i <= b->input_count; i++) {
        const tazza_value *given = i < b->input_count ? b->inputs[i] : b->target;
        if (given && given->device)
            return tz_fail(b->err, TAZZA_BAD_ARGUMENT, "a trainer takes batches in host memory");
        if (given && i < b->input_count) b->feed[i] = dense(b, given);
    }
    for (size_t i = 0; i < t->weight_count; i++) b->feed[t->input_count + i] = t->weights[i].data;
    if (t->settings.loss == TZ_LOSS_IN_GRAPH) return b->target ? feed_missing_input(b) : TAZZA_OK;
    if (!b->target && (b->kind.purpose == TZ_TO_LEARN || !b->result_count))
        return tz_fail(b->err, TAZZA_BAD_ARGUMENT, "the loss \"%s\" needs a target",
                       t->settings.how.loss);
    if (!b->target) b->kind.purpose = TZ_TO_PREDICT;
    if (!b->target) return TAZZA_OK;
    const tazza_dtype dtype = b->target->dtype;
    if (b->target->kind != TAZZA_TENSOR ||
        !(tz_is_float(dtype) || tz_is_integer(dtype) || dtype == TAZZA_BOOL))
        return tz_fail(b->err, TAZZA_BAD_TYPE, "the target is %s; expected real numbers",
                       tz_show_data(b->target).text);
    if (!b->target->count)
        return tz_fail(b->err, TAZZA_BAD_SHAPE,
                       "the target is %s, and an empty batch has no mean loss",
                       tz_show_data(b->target).text);
    b->target = b->feed[b->feed_count++] = dense(b, b->target);
    return TAZZA_OK;
}

static bool has_rows(const tazza_value *value, int64_t rows) {
    return value && value->kind == TAZZA_TENSOR && value->rank > 0 && value->dims[0] == rows;
}

static bool is_batched(const batch *b, size_t input) {
    return tz_fixed_rows(b->trainer->training.declared[input]) == b->survey->batch;
}

static tazza_status divide_rows(batch *b) {
    const tz_training *t = &b->trainer->training;
    const tz_survey *survey = b->survey;
    const tazza_value *first = b->feed[0];
    b->parts = 1;
    if (!survey->batch || !first || first->rank != t->declared[0]->rank ||
        has_rows(first, survey->batch))
        return TAZZA_OK;
    b->rows = first->dims[0];
    b->kind.is_wide = survey->widens;
    for (size_t i = 0; i < t->input_count; i++)
        if (is_batched(b, i) && b->feed[i]) b->kind.is_wide &= has_rows(b->feed[i], b->rows);
    if (b->kind.is_wide) return TAZZA_OK;
    if (!b->rows || b->rows % survey->batch)
        return tz_fail(
            b->err, TAZZA_BAD_SHAPE,
            "input \"%s\" is %s, but the model is tied to batches of %lld, and takes only "
            "multiples of that",
            b->trainer->inputs->name, tz_show_data(first).text, (long long)survey->batch);
    if (b->target && !has_rows(b->target, b->rows))
        return tz_fail(b->err, TAZZA_BAD_SHAPE, "the target is %s, but the batch has %lld rows",
                       tz_show_data(b->target).text, (long long)b->rows);
    b->parts = b->rows / survey->batch;
    return TAZZA_OK;
}

static tazza_value *part_of(const batch *b, const tazza_value *whole, int64_t part) {
    tz_data *data = tz_arena_copy(b->trainer->scratch, whole, 1, sizeof *whole);
    data->dims[0] /= b->parts;
    data->count /= b->parts;
    data->data = tz_element(whole, part * data->count);
    return data;
}

static tazza_value **feed_of(const batch *b, int64_t part) {
    if (b->parts == 1) return b->feed;
    tazza_value **feed =
        tz_arena_copy(b->trainer->scratch, b->feed, b->feed_count, sizeof(tazza_value *));
    for (size_t i = 0; i < b->trainer->training.input_count; i++)
        if (is_batched(b, i) && has_rows(feed[i], b->rows)) feed[i] = part_of(b, feed[i], part);
    if (b->target) feed[b->feed_count - 1] = part_of(b, b->target, part);
    return feed;
}

/* What each part adds to the mean: as much as it has classes that are not ignored. */
static const double *shares_of(const batch *b) {
    double *shares = TZ_NEW(b->trainer->scratch, double, b->parts), total = 0;
    for (int64_t i = 0; b->parts > 1 && b->kind.form.has_indices && i < b->target->count; i++) {
        const bool counts = tz_get_f64(b->target, i) != TZ_IGNORED_CLASS;
        shares[i / (b->target->count / b->parts)] += counts;
        total += counts;
    }
    for (int64_t part = 0; part < b->parts; part++)
        shares[part] = total > 0 ? shares[part] / total : 1 / (double)b->parts;
    return shares;
}

/* ---- Results ---- */

/* Memory for one of the caller's results. */
static tazza_status reserve(const batch *b, size_t index, const tz_data *shape, void **out) {
    tazza_value **value = &b->results[index];
    if (!*value) {
        *value = tz_value_new(&b->trainer->base.arena.allocator);
        b->created[index] = true;
    }
    const tz_owner *owner = (*value)->owner;
    bool fits = owner && !(*value)->device &&
                (!owner->wrapped || (!owner->strided && (*value)->dtype == shape->dtype &&
                                     tz_same_shape(*value, shape)));
    for (size_t i = 0; fits && i < b->input_count; i++)
        fits = !b->inputs[i] || !tz_values_overlap(*value, b->inputs[i]);
    if (fits && !(b->target && tz_values_overlap(*value, b->target))) {
        *out = owner->wrapped ? (*value)->data : tz_value_reshape(*value, shape);
        return TAZZA_OK;
    }
    tz_fail(b->err, TAZZA_BAD_ARGUMENT,
            "result %zu needs a value of its own, which can hold %s in C order", index,
            tz_show_data(shape).text);
    return TAZZA_BAD_ARGUMENT;
}

/* ---- The three kinds of work ---- */

static tazza_status learn(batch *b, void *const *sums) {
    tz_harvest *h = &b->trainer->training.harvest;
    const double *shares = shares_of(b);
    *h = (tz_harvest){sums, .starts = true, .values = h->values};
    for (int64_t part = 0; part < b->parts; part++) {
        if ((h->share = shares[part]) == 0) continue;
        TZ_TRY(tazza_session_run(b->session, feed_of(b, part), b->feed_count, NULL, 0, b->err));
        h->starts = false;
    }
    b->loss = h->loss;
    return TAZZA_OK;
}

static tazza_status step(batch *b) {
    tz_training *t = &b->trainer->training;
    if (b->parts == 1 && !t->settings.how.average) return learn(b, NULL);
    tz_reserve_sums(t);
    TZ_TRY(learn(b, t->sums));
    TZ_TRY(tz_update_from_sums(t, b->err));
    b->loss = t->harvest.loss;
    return TAZZA_OK;
}

static tazza_status differentiate(batch *b) {
    const tz_training *t = &b->trainer->training;
    void **sums = TZ_NEW(b->trainer->scratch, void *, t->written_count);
    for (size_t i = 0; i < t->trained_count; i++)
        TZ_TRY(reserve(b, i, t->weights[i].data, &sums[i]));
    TZ_TRY(learn(b, sums));
    for (size_t i = 0; i < t->trained_count; i++)
        if (!t->harvest.values[i]) memset(sums[i], 0, tz_bytes(t->weights[i].data));
    return TAZZA_OK;
}

static tazza_status evaluate(batch *b) {
    tazza_value **results = b->trainer->results;
    const bool judges = b->kind.purpose == TZ_TO_JUDGE;
    const double *shares = shares_of(b);
    void *room = NULL;
    tz_data first = {0};
    b->loss = judges ? 0 : NAN;
    for (int64_t part = 0; part < b->parts; part++) {
        TZ_TRY(tazza_session_run(b->session, feed_of(b, part), b->feed_count, results, 1 + judges,
                                 b->err));
        if (judges && shares[part] > 0) b->loss += shares[part] * tz_get_f64(results[1], 0);
        if (!b->result_count) continue;
        if (!part) {
            tz_data whole = first = *results[0];
            whole.dims[0] = (whole.rank ? whole.dims[0] : 1) * b->parts;
            whole.rank = (int)tz_max(whole.rank, b->parts > 1);
            whole.count *= b->parts;
            TZ_TRY(reserve(b, 0, &whole, &room));
        }
        if (!tz_same_shape(&first, results[0]))
            return tz_fail(b->err, TAZZA_BAD_SHAPE, "the parts of the batch give %s and %s",
                           tz_show_data(&first).text, tz_show_data(results[0]).text);
        memcpy((char *)room + (size_t)part * tz_bytes(&first), results[0]->data, tz_bytes(&first));
    }
    return TAZZA_OK;
}

/* ---- Entries ---- */

static tazza_status perform(void *argument) {
    batch *b = argument;
    tazza_trainer *trainer = b->trainer;
    b->created = TZ_NEW(trainer->scratch, bool, b->result_count);
    TZ_TRY(gather_feed(b));
    if (trainer->needs_sizes) TZ_TRY(tz_fit_batch(trainer, b->feed, b->err));
    b->survey = &trainer->fittings->survey;
    TZ_TRY(divide_rows(b));
    b->kind.form = (tz_target_form){false, -1};
    if (b->target && trainer->training.settings.loss == TZ_CROSS_ENTROPY)
        b->kind.form = tz_target_form_of(&b->survey->scores,
                                         b->parts > 1 ? part_of(b, b->target, 0) : b->target);
    TZ_TRY(tz_find_routine(trainer, b->kind, &b->session, b->err));
    set_run_counts(b->session->program, first_run_count(&trainer->training));
    return b->work(b);
}

static tazza_status run_batch(batch b, double *loss) {
    if (!b.trainer || (b.input_count && !b.inputs))
        return tz_fail(b.err, TAZZA_BAD_ARGUMENT, "the trainer or its inputs are NULL");
    if (b.trainer->is_busy)
        return tz_fail(b.err, TAZZA_BAD_ARGUMENT,
                       "a trainer cannot be used from within its own step");
    tazza_error ignored;
    if (!b.err) b.err = &ignored;
    b.trainer->is_busy = true;
    const tazza_status status = tz_guard(perform, &b, b.err);
    for (size_t i = 0; status && b.created && i < b.result_count; i++) {
        if (!b.created[i]) continue;
        tazza_value_free(b.results[i]);
        b.results[i] = NULL;
    }
    tz_arena_reset(b.trainer->scratch);
    b.trainer->is_busy = false;
    if (loss) *loss = status ? NAN : b.loss;
    return status;
}

tazza_status tazza_trainer_step(tazza_trainer *trainer, tazza_value *const *inputs,
                                size_t input_count, const tazza_value *target, double *loss,
                                tazza_error *err) {
    return run_batch((batch){trainer, inputs, input_count, target, err, .work = step}, loss);
}

tazza_status tazza_trainer_evaluate(tazza_trainer *trainer, tazza_value *const *inputs,
                                    size_t input_count, const tazza_value *target, double *loss,
                                    tazza_value **output, tazza_error *err) {
    return run_batch((batch){trainer, inputs, input_count, target, err, evaluate, output,
                             output != NULL, .kind.purpose = TZ_TO_JUDGE},
                     loss);
}

tazza_status tazza_trainer_gradients(tazza_trainer *trainer, tazza_value *const *inputs,
                                     size_t input_count, const tazza_value *target, double *loss,
                                     tazza_value **gradients, tazza_error *err) {
    if (!gradients) return tz_fail(err, TAZZA_BAD_ARGUMENT, "gradients is NULL");
    return run_batch((batch){trainer, inputs, input_count, target, err, differentiate, gradients,
                             .result_count = trainer ? trainer->training.trained_count : 0},
                     loss);
}
