/* Where a run's time goes. */
#ifndef CLI_PROFILE_H
#define CLI_PROFILE_H

#include "cli.h"

/* Runs the model `runs` times, and prints the mean time of each step and of each kernel. */
tazza_status cli_profile(tz_arena *arena, const cli_runner *runner, size_t runs, tazza_error *err);

#endif
