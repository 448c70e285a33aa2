/* Making trainers, asking about them, and their files. */
#include <math.h>

#include "api/graph.h"
#include "api/model.h"
#include "api/options.h"
#include "base/float_mode.h"
#include "train/checkpoint.h"
#include "train/trainer.h"

enum {
    FIRST_SIZE = offsetof(tazza_train_options, context) + sizeof(void *),
    MAX_BROADCAST = 1 << 30,
};

/* ---- Making ---- */

static void release_parts(void *argument) {
    tazza_trainer *trainer = argument;
    const tazza_allocator *allocator = &trainer->base.arena.allocator;
    tz_fittings_free(trainer->fittings);
    tz_buffer_release(&trainer->work, allocator);
    for (size_t i = 0; i < TZ_COUNT(trainer->results); i++) tazza_value_free(trainer->results[i]);
}

typedef struct creation {
    const tazza_model *model;
    tazza_train_options how;
    tazza_options options;
    tazza_trainer *trainer;
    tazza_error *err;
} creation;

static tazza_status take_model(const creation *c) {
    tazza_trainer *trainer = c->trainer;
    tz_training *t = &trainer->training;
    TZ_TRY(tz_model_require_graph(c->model, c->err));
    tz_graph *graph = NULL;
    TZ_TRY(tz_model_copy_graph(trainer->scratch, c->model, &c->options, &graph, c->err));
    t->document = tz_document_around(t->arena, &c->model->document, graph);
    TZ_TRY(tz_training_open(t, &c->how, c->err));
    return tz_fit_model(trainer, c->model->document.graph, c->err);
}

static tazza_status create(void *argument) {
    creation *c = argument;
    tazza_trainer *trainer = c->trainer = tz_allocate(c->options.allocator, sizeof *trainer);
    *trainer = (tazza_trainer){.base.arena = tz_arena_make(c->options.allocator)};
    tz_arena *arena = trainer->training.arena = &trainer->base.arena;
    trainer->training.host = &trainer->base.host;
    TZ_TRY(tz_settings_make(arena, &c->how, &trainer->training.settings, c->err));
    TZ_TRY(tz_session_configure(&trainer->base, &c->options, c->err));
    tz_arena_defer(arena, release_parts, trainer); /* so that they end before the back ends */
    trainer->scratch = tz_arena_child(arena);
    TZ_TRY(tz_blame(c->err, take_model(c), "%s", c->model->label));
    tz_arena_release(trainer->scratch);
    return TAZZA_OK;
}

tazza_status tazza_trainer_create(const tazza_model *model, const tazza_train_options *how,
                                  const tazza_options *options, tazza_trainer **out,
                                  tazza_error *err) {
    if (out) *out = NULL;
    if (!model || !out)
        return tz_fail(err, TAZZA_BAD_ARGUMENT, "%s is NULL", model ? "out" : "the model");
    tazza_error ignored;
    creation c = {.model = model, .err = err ? err : &ignored};
    if (how)
        TZ_TRY(tz_copy_known_fields(how, "tazza_train_options", FIRST_SIZE, &c.how, sizeof c.how,
                                    err));
    const tazza_status status =
        tz_create_with_options(options, &model->arena.allocator, &c.options, create, &c, err);
    if (status)
        tazza_trainer_free(c.trainer);
    else
        *out = c.trainer;
    return status;
}

void tazza_trainer_free(tazza_trainer *trainer) {
    if (trainer) tz_session_free_in(&trainer->base, trainer, sizeof *trainer);
}

/* ---- Asking ---- */

const tazza_port *tazza_trainer_input(const tazza_trainer *trainer, size_t index) {
    return index < trainer->training.input_count ? &trainer->inputs[index] : NULL;
}

const tazza_port *tazza_trainer_output(const tazza_trainer *trainer) { return trainer->output; }

const char *tazza_trainer_weight(const tazza_trainer *trainer, size_t index,
                                 const tazza_value **value) {
    const tz_training *t = &trainer->training;
    if (value) *value = index < t->trained_count ? t->weights[index].data : NULL;
    return index < t->trained_count ? t->weights[index].name : NULL;
}

int64_t tazza_trainer_steps(const tazza_trainer *trainer) { return trainer->training.steps; }

double tazza_trainer_learning_rate(const tazza_trainer *trainer) {
    tz_float_mode callers;
    tz_float_mode_reset(&callers);
    const double rate = tz_learning_rate(&trainer->training.settings, trainer->training.steps);
    tz_float_mode_restore(&callers);
    return rate;
}

tazza_status tazza_trainer_set_learning_rate(tazza_trainer *trainer, double rate,
                                             tazza_error *err) {
    if (!trainer) return tz_fail(err, TAZZA_BAD_ARGUMENT, "the trainer is NULL");
    if (!(rate >= 0 && isfinite(rate)))
        return tz_fail(err, TAZZA_BAD_ARGUMENT,
                       "learning_rate is %g; expected a finite number, 0 or more", rate);
    trainer->training.settings.how.learning_rate = rate;
    trainer->training.rate_was_set = true;
    return TAZZA_OK;
}

const char *tazza_trainer_metadata(const tazza_trainer *trainer, size_t index, const char **value) {
    const tz_training *t = &trainer->training;
    const tz_entry entry = index < t->metadata_count ? t->metadata[index] : (tz_entry){0};
    if (value) *value = entry.value;
    return entry.key;
}

/* ---- Files ---- */

typedef struct filing {
    tazza_trainer *trainer;
    const char *path;
    tazza_error *err;
    const char *const *metadata;
    tz_arena arena;
} filing;

static tazza_status with_file(tazza_status (*body)(void *), filing f) {
    if (!f.trainer || !f.path)
        return tz_fail(f.err, TAZZA_BAD_ARGUMENT, "the %s is NULL", f.path ? "trainer" : "path");
    f.arena = tz_arena_make(&f.trainer->base.arena.allocator);
    const tazza_status status = tz_guard(body, &f, f.err);
    tz_arena_release(&f.arena);
    return status;
}

static tazza_status save(void *argument) {
    filing *f = argument;
    tz_document document = f->trainer->training.document;
    TZ_TRY(tz_graph_to_save(&f->arena, &f->trainer->training, &document.graph, f->err));
    TZ_TRY(tz_model_infer(&f->arena, document.graph, f->err));
    return tz_write_onnx(&f->arena, &document, f->path, f->err);
}

tazza_status tazza_trainer_save(const tazza_trainer *trainer, const char *path, tazza_error *err) {
    return with_file(save, (filing){(tazza_trainer *)trainer, path, .err = err});
}

static tazza_status checkpoint(void *argument) {
    filing *f = argument;
    return tz_write_checkpoint(&f->arena, &f->trainer->training, f->path, f->metadata, f->err);
}

tazza_status tazza_trainer_checkpoint(const tazza_trainer *trainer, const char *path,
                                      const char *const *metadata, tazza_error *err) {
    return with_file(checkpoint,
                     (filing){(tazza_trainer *)trainer, path, err, .metadata = metadata});
}

static tazza_status resume(void *argument) {
    filing *f = argument;
    return tz_resume(&f->arena, &f->trainer->training, f->path, f->err);
}

tazza_status tazza_trainer_resume(tazza_trainer *trainer, const char *path, tazza_error *err) {
    return with_file(resume, (filing){trainer, path, .err = err});
}

/* ---- Several processes ---- */

typedef int broadcaster(void *context, void *bytes, size_t size);

static bool broadcast_all(broadcaster *broadcast, void *context, char *bytes, size_t size) {
    for (size_t at = 0; bytes && at < size; at += MAX_BROADCAST)
        if (broadcast(context, bytes + at, (size_t)tz_min(MAX_BROADCAST, (int64_t)(size - at))))
            return false;
    return true;
}

tazza_status tazza_trainer_synchronize(tazza_trainer *trainer, broadcaster *broadcast,
                                       void *context, tazza_error *err) {
    if (!trainer || !broadcast)
        return tz_fail(err, TAZZA_BAD_ARGUMENT, "%s is NULL",
                       trainer ? "broadcast" : "the trainer");
    tz_training *t = &trainer->training;
    struct {
        int64_t steps, rate_was_set;
        uint64_t seed;
        double rate;
    } head = {t->steps, t->rate_was_set, t->settings.how.seed, t->settings.how.learning_rate};
    bool fine = !broadcast(context, &head, sizeof head);
    for (size_t i = 0; fine && i < t->weight_count; i++) {
        const tz_weight *weight = &t->weights[i];
        void *const parts[] = {weight->data->data, weight->moments[0], weight->moments[1]};
        for (size_t p = 0; fine && p < TZ_COUNT(parts); p++)
            fine = broadcast_all(broadcast, context, parts[p], tz_bytes(weight->data));
    }
    if (!fine) return tz_fail(err, TAZZA_CANCELLED, "the weights could not be broadcast");
    t->steps = head.steps;
    t->rate_was_set = head.rate_was_set != 0;
    t->settings.how.seed = head.seed;
    t->settings.how.learning_rate = head.rate;
    return TAZZA_OK;
}
