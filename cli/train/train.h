/* The parts of `tazza train`. */
#ifndef CLI_TRAIN_H
#define CLI_TRAIN_H

#include "batch.h"
#include "history.h"
#include "ranks.h"

/* What the flags ask for. */
typedef struct cli_plan {
    const char *output, *checkpoint, *plot; /* the last may be NULL */
    int epochs, seed;
    int batch;            /* on each rank; 0 leaves it to the data and the model */
    int checkpoint_every; /* steps; 0 leaves it to the clock */
    double held_out;      /* the share of the data that is for validation */
    bool shuffles, resumes;
    cli_aim aim;
    tazza_train_options how;
    const char *summary; /* of the flags that change the weights */
} cli_plan;

extern const cli_flag cli_train_flags[];
tazza_status cli_plan_from_flags(cli_call *call, cli_plan *out);
/* Refuses paths that cannot be written, or that would replace one of the inputs. */
tazza_status cli_plan_check_paths(cli_call *call, const cli_plan *plan);

typedef struct cli_training {
    cli_call *call;
    cli_plan plan;
    tz_world world;
    cli_data data;
    tazza_trainer *trainer;
    bool batch_is_fixed; /* by the model */
    int64_t epoch_steps;
    tazza_error lost; /* why the ranks could not exchange something */
    tz_pool *pool;    /* that decodes pictures */

    /* A checkpoint keeps these. */
    cli_history history;
    int64_t reported; /* the step after which an epoch was last validated and printed */

    int64_t saved;    /* the step of the checkpoint on disk; -1 while there is none */
    cli_batch *probe; /* on which weights must give a finite loss to be saved */
} cli_training;

/* Rank 0 does these two. Weights that are not `*sound` are not written. */
tazza_status cli_write_checkpoint(cli_training *t, bool *sound);
tazza_status cli_resume(cli_training *t);

/* Takes the steps that are left, and writes the files. After SIGINT or SIGTERM it does not return.
 */
tazza_status cli_train(cli_training *t);

#endif
