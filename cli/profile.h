/* Where a run's time goes. */
#ifndef CLI_PROFILE_H
#define CLI_PROFILE_H

#include "cli.h"
#include "tazza/observer.h"

/* What one kernel did for one node of a program. A node's copies have a kernel of their own. */
typedef struct cli_measure {
    const void *node;
    const char *kernel; /* "cpu:conv" */
    const char *description;
    const char *output;                   /* the type and shape of its first; or NULL */
    double seconds, multiply_adds, calls; /* for each run */
    /* While it ran: the temporaries of its graph, and the results that last until the run ends. */
    int64_t temporary_bytes, lasting_bytes;
} cli_measure;
typedef TZ_LIST(cli_measure *) cli_profile; /* in the order in which they first ran */

/* These run the model `runs` times. */
tazza_status cli_measure_steps(tz_arena *arena, const cli_runner *runner, size_t runs,
                               cli_profile *out, tazza_error *err);
/* Writes each run and step in the JSON of Chrome's trace events. */
tazza_status cli_trace(tz_arena *arena, const cli_runner *runner, size_t runs, const char *path,
                       tazza_error *err);
/* Passes each span that ends to `record`. */
tazza_status cli_observe(const cli_runner *runner, size_t runs,
                         void (*record)(void *context, const tazza_span *span), void *context,
                         tazza_error *err);

/* Sorts the times, of which there is at least one. */
double cli_median(double *times, size_t count);
/* The time of each step, and of each kernel. */
void cli_print_profile(tz_arena *arena, const cli_profile *profile);

#endif
