#include "train/settings.h"

#include <ctype.h>
#include <inttypes.h>
#include <math.h>

static const char *const losses[] = {"cross_entropy", "mse", NULL};
static const char *const optimizers[] = {"adam", "adamw", "sgd", "adagrad", NULL};
static const char *const schedules[] = {"constant", "linear", "cosine", "step", NULL};

/* Letter case and separators do not count. */
static bool spells(const char *text, const char *name) {
    for (;; text++, name++) {
        while (*text == '_' || *text == '-' || *text == ' ') text++;
        if (*name == '_') name++;
        if (tolower((unsigned char)*text) != *name) return false;
        if (!*name) return true;
    }
}

/* NULL is the first; one that is not there gives the position of the list's end. */
static int position_of(const char *text, const char *const *names) {
    int at = 0;
    while (text && names[at] && !spells(text, names[at])) at++;
    return at;
}

static tazza_status choose(const char *what, const char **text, const char *const *names, int *out,
                           tazza_error *err) {
    *out = position_of(*text, names);
    if (names[*out]) {
        *text = names[*out];
        return TAZZA_OK;
    }
    tz_fail(err, TAZZA_BAD_ARGUMENT, "the %s \"%s\" is unknown; expected", what, *text);
    for (int i = 0; names[i]; i++)
        tz_explain(err, "%s \"%s\"", i == 0 ? "" : names[i + 1] ? "," : " or", names[i]);
    return TAZZA_BAD_ARGUMENT;
}

static tazza_status settle_numbers(tz_settings *s, tazza_error *err) {
    tazza_train_options *how = &s->how;
    const bool is_adam = s->optimizer == TZ_ADAM || s->optimizer == TZ_ADAMW;
    const bool is_sgd = s->optimizer == TZ_SGD, is_adagrad = s->optimizer == TZ_ADAGRAD;
    const struct {
        const char *name;
        double *value, fallback, limit;
        bool applies;
    } numbers[] = {
        {"learning_rate", &how->learning_rate, is_adagrad ? 0.01 : 0.001, INFINITY, true},
        {"weight_decay", &how->weight_decay, s->optimizer == TZ_ADAMW ? 0.01 : 0, INFINITY, true},
        {"momentum", &how->momentum, 0, 1, is_sgd},
        {"beta1", &how->beta1, 0.9, 1, is_adam},
        {"beta2", &how->beta2, 0.999, 1, is_adam},
        {"epsilon", &how->epsilon, is_adagrad ? 1e-10 : 1e-8, INFINITY, !is_sgd},
        {"schedule_factor", &how->schedule_factor, 0.1, INFINITY, true},
        {"clip_norm", &how->clip_norm, 0, INFINITY, true},
        {"clip_value", &how->clip_value, 0, INFINITY, true},
    };
    for (size_t i = 0; i < TZ_COUNT(numbers); i++) {
        const double value = *numbers[i].value;
        if (!(value >= 0 && value < numbers[i].limit))
            return tz_fail(err, TAZZA_BAD_ARGUMENT, "%s is %g; expected %s", numbers[i].name, value,
                           numbers[i].limit == 1 ? "0 or more, and less than 1"
                                                 : "a finite number, 0 or more");
        if (value > TAZZA_ZERO && !numbers[i].applies)
            return tz_fail(err, TAZZA_BAD_ARGUMENT, "the optimizer \"%s\" has no %s",
                           how->optimizer, numbers[i].name);
        *numbers[i].value = value == 0 ? numbers[i].fallback : value > TAZZA_ZERO ? value : 0;
    }
    if ((float)how->epsilon == 0)
        return tz_fail(err, TAZZA_BAD_ARGUMENT, "epsilon is %g; expected more than 0",
                       how->epsilon);
    if (how->nesterov && how->momentum == 0)
        return tz_fail(err, TAZZA_BAD_ARGUMENT, "nesterov needs \"sgd\" with a momentum");
    return TAZZA_OK;
}

static tazza_status check_schedule(const tz_settings *s, tazza_error *err) {
    const tazza_train_options *how = &s->how;
    const int64_t least = s->schedule == TZ_STEPWISE ? 0 : how->warmup_steps;
    if (how->warmup_steps < 0)
        return tz_fail(err, TAZZA_BAD_ARGUMENT, "warmup_steps is %" PRId64 "; expected 0 or more",
                       how->warmup_steps);
    if (s->schedule != TZ_CONSTANT && how->schedule_steps <= least)
        return tz_fail(err, TAZZA_BAD_ARGUMENT,
                       "the schedule \"%s\" needs schedule_steps above %s%" PRId64
                       "; found %" PRId64,
                       how->schedule, least ? "the warm-up's " : "", least, how->schedule_steps);
    return TAZZA_OK;
}

tazza_status tz_settings_make(tz_arena *arena, const tazza_train_options *given, tz_settings *out,
                              tazza_error *err) {
    tazza_train_options *how = &out->how;
    *out = (tz_settings){*given, .loss = (tz_loss)position_of(given->loss, losses)};
    int optimizer = 0, schedule = 0;
    TZ_TRY(choose("optimizer", &how->optimizer, optimizers, &optimizer, err));
    TZ_TRY(choose("schedule", &how->schedule, schedules, &schedule, err));
    out->optimizer = (tz_optimizer)optimizer;
    out->schedule = (tz_schedule)schedule;
    if (out->loss == TZ_LOSS_IN_GRAPH && how->output)
        return tz_fail(err, TAZZA_BAD_ARGUMENT,
                       "with an output named, the loss must be \"cross_entropy\" or \"mse\", and "
                       "not \"%s\"",
                       how->loss);
    how->output = tz_strdup(arena, out->loss == TZ_LOSS_IN_GRAPH ? how->loss : how->output);
    how->loss = out->loss == TZ_LOSS_IN_GRAPH ? how->output : losses[out->loss];
    how->train = how->freeze = NULL;
    TZ_TRY(settle_numbers(out, err));
    return check_schedule(out, err);
}

double tz_learning_rate(const tz_settings *settings, int64_t steps) {
    const tazza_train_options *how = &settings->how;
    const double rate = how->learning_rate;
    if (steps < how->warmup_steps) return rate * (double)(steps + 1) / (double)how->warmup_steps;
    if (settings->schedule == TZ_CONSTANT) return rate;
    if (settings->schedule == TZ_STEPWISE) {
        const int64_t drops = steps / how->schedule_steps;
        return rate * pow(how->schedule_factor, (double)drops);
    }
    const double done = fmin(1, (double)(steps - how->warmup_steps) /
                                    (double)(how->schedule_steps - how->warmup_steps));
    return rate * (settings->schedule == TZ_LINEAR ? 1 - done : (1 + cos(M_PI * done)) / 2);
}

int tz_moment_count(const tz_settings *settings) {
    if (settings->optimizer == TZ_SGD) return settings->how.momentum != 0;
    return settings->optimizer == TZ_ADAGRAD ? 1 : 2;
}

const char *tz_moment_name(const tz_settings *settings, int moment) {
    if (settings->optimizer == TZ_SGD) return "momentum_buffer";
    return settings->optimizer == TZ_ADAGRAD ? "sum" : moment ? "exp_avg_sq" : "exp_avg";
}
