#include "history.h"

#include <math.h>
#include <stdlib.h>

void cli_point_add(cli_point *mean, cli_point more) {
    mean->weight += more.weight;
    mean->epoch += (more.epoch - mean->epoch) * (more.weight / mean->weight);
    mean->value += (more.value - mean->value) * (more.weight / mean->weight);
}

void cli_series_add(cli_series *series, double epoch, double value) {
    cli_point *points = series->points;
    if (!isfinite(value)) return;
    if (series->count == 0 || points[series->count - 1].weight >= points[0].weight) {
        if (series->count == CLI_MOST_POINTS) {
            series->count /= 2;
            for (int i = 0; i < series->count; i++) {
                points[i] = points[2 * i];
                cli_point_add(&points[i], points[2 * i + 1]);
            }
        }
        points[series->count++] = (cli_point){0};
    }
    cli_point_add(&points[series->count - 1], (cli_point){epoch, value, 1});
}

/* The text is numbers: the epoch's loss, and then each series as its count and its points. */
const char *cli_history_write(tz_arena *arena, const cli_history *history) {
    const cli_series *all[] = {&history->loss, &history->validation_loss, &history->accuracy};
    tz_text text = {.arena = arena};
    tz_text_add(&text, "%.17g %.17g", history->epoch_loss.value, history->epoch_loss.weight);
    for (size_t s = 0; s < TZ_COUNT(all); s++) {
        tz_text_add(&text, " %d", all[s]->count);
        for (const cli_point *p = all[s]->points; p < all[s]->points + all[s]->count; p++)
            tz_text_add(&text, " %.17g %.17g %.17g", p->epoch, p->value, p->weight);
    }
    return text.data;
}

static bool read_number(const char **text, double least, double *out) {
    const char *start = *text;
    *out = strtod(start, (char **)text);
    return *text != start && isfinite(*out) && *out >= least;
}

static bool read_series(const char **text, cli_series *out) {
    double count;
    if (!read_number(text, 0, &count) || count > CLI_MOST_POINTS) return false;
    out->count = (int)count;
    for (cli_point *p = out->points; p < out->points + out->count; p++)
        if (!read_number(text, 0, &p->epoch) || !read_number(text, -INFINITY, &p->value) ||
            !read_number(text, 1, &p->weight))
            return false;
    return true;
}

bool cli_history_read(const char *text, cli_history *out) {
    return read_number(&text, -INFINITY, &out->epoch_loss.value) &&
           read_number(&text, 0, &out->epoch_loss.weight) && read_series(&text, &out->loss) &&
           read_series(&text, &out->validation_loss) && read_series(&text, &out->accuracy);
}
