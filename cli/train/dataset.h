/* The data of `tazza train`: a column for each input and one of targets, read a batch at a time. */
#ifndef CLI_DATASET_H
#define CLI_DATASET_H

#include "task.h"

typedef struct cli_dataset {
    cli_column *inputs; /* one for each of the model's, with a count of 0 where none is given */
    size_t input_count;
    cli_column *targets;    /* NULL with a loss in the graph */
    int64_t count;          /* of samples; 0 if there is no such data */
    const int64_t *members; /* which of the columns' samples they are; NULL for all */
} cli_dataset;

typedef struct cli_data {
    cli_dataset training, validation;
    cli_task task;
    cli_recipe recipe;
    bool has_recipe; /* since some samples are pixels */
} cli_data;

/* Follows --data, --labels, their forms for validation, and the recipe's flags. The caller has set
 * the task's aim, output and class axis. */
tazza_status cli_data_open(cli_call *call, const tazza_model *model, cli_data *data);
/* Moves a seeded choice of `count` samples from training to validation. */
void cli_data_hold_out(tz_arena *arena, cli_data *data, int64_t count, uint64_t seed);
/* Fills `order` with 0 to count-1, in an order that only the seed decides. */
void cli_shuffle(int64_t *order, int64_t count, uint64_t seed);

#endif
