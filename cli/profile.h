/* Where a run's time goes. */
#ifndef CLI_PROFILE_H
#define CLI_PROFILE_H

#include "cli.h"
#include "tazza/observer.h"

/* Runs the model `runs` times, and prints the mean time of each step and of each kernel. */
tazza_status cli_profile(tz_arena *arena, const cli_runner *runner, size_t runs, tazza_error *err);
/* Runs it `runs` times, and writes each run and step in the JSON of Chrome's trace events. */
tazza_status cli_trace(tz_arena *arena, const cli_runner *runner, size_t runs, const char *path,
                       tazza_error *err);

/* Runs it `runs` times, and passes each span that ends to `record`. */
tazza_status cli_observe(const cli_runner *runner, size_t runs,
                         void (*record)(void *context, const tazza_span *span), void *context,
                         tazza_error *err);

#endif
