/* The outputs of a run, for people and for files. */
#ifndef CLI_RESULTS_H
#define CLI_RESULTS_H

#include "labels.h"

typedef struct cli_view {
    cli_labels labels;
    int top;            /* how many classes to print */
    bool wants_classes; /* even with no labels: the input was a picture, or --top was given */
    const char *indent;
    FILE *stream;
} cli_view;

/* The best classes of the outputs that hold scores, and a line on each of the others. */
tazza_status cli_print_results(tz_arena *arena, const cli_runner *runner, const cli_view *view,
                               tazza_error *err);
/* FOLDER/0.npy and so on. The items of output 1, if it is a container, are 1.0.npy and so on. */
tazza_status cli_save_results(tz_arena *arena, const cli_runner *runner, const char *folder,
                              tazza_error *err);

#endif
