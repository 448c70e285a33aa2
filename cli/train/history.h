/* The losses of a run so far, which its checkpoints keep. */
#ifndef CLI_HISTORY_H
#define CLI_HISTORY_H

#include "cli.h"

enum { CLI_MOST_POINTS = 256 };

/* The mean of `weight` values. */
typedef struct cli_point {
    double epoch, value, weight;
} cli_point;

/* Once it is full, neighbours merge, so a run of any length takes the same room. */
typedef struct cli_series {
    int count;
    cli_point points[CLI_MOST_POINTS];
} cli_series;

typedef struct cli_history {
    cli_series loss, validation_loss, accuracy;
    cli_point epoch_loss; /* of the steps since the last line on an epoch */
} cli_history;

void cli_point_add(cli_point *mean, cli_point more);
/* Leaves out a value that is not finite. */
void cli_series_add(cli_series *series, double epoch, double value);

const char *cli_history_write(tz_arena *arena, const cli_history *history);
/* False if the text is none that cli_history_write made. */
bool cli_history_read(const char *text, cli_history *out);
/* As SVG, over `epochs` in all. */
tazza_status cli_history_plot(tz_arena *arena, const cli_history *history, double epochs,
                              const char *path, tazza_error *err);

#endif
