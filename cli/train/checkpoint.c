/* What `tazza train` adds to a trainer's checkpoints. The place in the data follows from the count
 * of steps, since each epoch's order depends only on the seed. */
#include <errno.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "train.h"

static const char *describe_run(tz_arena *arena, const cli_training *t) {
    return tz_format(arena, "%" PRId64 " samples%s", t->data.training.count, t->plan.summary);
}

static int64_t whole_batch(const cli_training *t) { return (int64_t)t->plan.batch * t->world.size; }

/* A run writes its model last. */
static bool is_unfinished(const cli_plan *plan) {
    struct stat checkpoint, model;
    if (stat(plan->checkpoint, &checkpoint)) return false;
    if (stat(plan->output, &model)) return true;
    const struct timespec a = checkpoint.st_mtim, b = model.st_mtim;
    return a.tv_sec != b.tv_sec ? a.tv_sec > b.tv_sec : a.tv_nsec > b.tv_nsec;
}

/* Forgetting --resume must not cost a run. */
static tazza_status keep_unfinished(tz_arena *arena, const cli_plan *plan, tazza_error *err) {
    if (!is_unfinished(plan)) return TAZZA_OK;
    const char *aside = tz_format(arena, "%s.old", plan->checkpoint);
    if (rename(plan->checkpoint, aside))
        return tz_fail(err, TAZZA_BAD_FILE, "cannot write \"%s\": %s", aside, strerror(errno));
    cli_note("starting afresh, without --resume; the checkpoint of the unfinished run is now %s",
             aside);
    return TAZZA_OK;
}

/* The step that ruins the weights succeeds, and only the next one finds out. */
static tazza_status try_weights(cli_training *t, bool *sound) {
    tazza_error *err = t->call->err;
    if (!t->probe) {
        t->probe =
            cli_batch_create(t->call->arena, &t->data.training, t->trainer, t->plan.batch, t->pool);
        for (int64_t i = 0; i < t->plan.batch; i++)
            t->probe->samples[i] = i % t->data.training.count;
        TZ_TRY(cli_batch_read(t->probe, t->plan.batch, err));
    }
    double loss;
    TZ_TRY(tazza_trainer_evaluate(t->trainer, t->probe->inputs, t->probe->input_count,
                                  t->probe->target, &loss, NULL, err));
    *sound = isfinite(loss);
    return TAZZA_OK;
}

tazza_status cli_write_checkpoint(cli_training *t, bool *sound) {
    tazza_error *err = t->call->err;
    TZ_TRY(try_weights(t, sound));
    if (!*sound) return TAZZA_OK;
    tz_arena *arena = tz_arena_child(t->call->arena);
    // clang-format off
    const char *const metadata[] = {
        "batch", tz_format(arena, "%" PRId64, whole_batch(t)),
        "settings", describe_run(arena, t),
        "reported", tz_format(arena, "%" PRId64, t->reported),
        "history", cli_history_write(arena, &t->history),
        NULL,
    };
    // clang-format on
    if (t->saved < 0) TZ_TRY(keep_unfinished(arena, &t->plan, err));
    TZ_TRY(tazza_trainer_checkpoint(t->trainer, t->plan.checkpoint, metadata, err));
    t->saved = tazza_trainer_steps(t->trainer);
    tz_arena_release(arena);
    return TAZZA_OK;
}

/* NULL in a checkpoint that another program wrote. */
static const char *entry(const tazza_trainer *trainer, const char *name) {
    const char *key, *value;
    for (size_t i = 0; (key = tazza_trainer_metadata(trainer, i, &value)); i++)
        if (!strcmp(key, name)) return value;
    return NULL;
}

tazza_status cli_resume(cli_training *t) {
    tazza_error *err = t->call->err;
    const char *path = t->plan.checkpoint;
    if (!cli_exists(path)) {
        cli_note("there is no %s to resume, so training starts afresh", path);
        return TAZZA_OK;
    }
    TZ_TRY(tazza_trainer_resume(t->trainer, path, err));
    const char *batch = entry(t->trainer, "batch"), *settings = entry(t->trainer, "settings");
    const char *reported = entry(t->trainer, "reported"), *history = entry(t->trainer, "history");
    if (batch && strtoll(batch, NULL, 10) != whole_batch(t))
        return tz_fail(err, TAZZA_BAD_ARGUMENT,
                       "%s was made with %.20s samples in a step, but this run has %" PRId64
                       "; change --batch, or start afresh from its weights with --weights",
                       path, batch, whole_batch(t));
    if (history && !cli_history_read(history, &t->history))
        return tz_fail(err, TAZZA_BAD_FILE, "%s: its history of losses is damaged", path);
    t->saved = tazza_trainer_steps(t->trainer);
    t->reported = reported ? strtoll(reported, NULL, 10) : t->saved;
    cli_note("resuming %s after step %" PRId64, path, t->saved);
    if (settings && strcmp(settings, describe_run(t->call->arena, t)) != 0)
        cli_note("it was made with other settings: %s", settings);
    return TAZZA_OK;
}
