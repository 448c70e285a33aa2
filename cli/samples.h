/* Calibration files, fed to a model a few rows at a time. */
#ifndef CLI_SAMPLES_H
#define CLI_SAMPLES_H

#include "files.h"
#include "inputs.h"

typedef struct cli_samples {
    cli_feeder feeder;
    cli_names named; /* NAME=FILE, which go with each of the others */
    cli_names files;
    bool is_seeded; /* there are none of either, so one sample is made up */
} cli_samples;

/* A folder among the operands stands for the tensors and pictures in it. */
tazza_status cli_find_samples(cli_call *call, const cli_runner *runner, const cli_names *operands,
                              cli_samples *out);
/* Calls `visit` with the inputs of the feeder's runner set to each sample in turn. */
tazza_status cli_each_sample(cli_samples *samples, tazza_status (*visit)(void *context),
                             void *context);
/* Runs `runner`, from its first state, on the current sample. */
tazza_status cli_run_sample(const cli_samples *samples, const cli_runner *runner);

#endif
