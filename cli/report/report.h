/* The model report: one page that holds its own data, styles and scripts. */
#ifndef CLI_REPORT_REPORT_H
#define CLI_REPORT_REPORT_H

#include "models.h"

/* What `tazza bench` found. */
typedef struct cli_timing {
    const cli_runner *runner; /* with the inputs that it ran on */
    int threads;
    size_t runs;
    double load, first, median, minimum; /* seconds */
} cli_timing;

/* Makes a session of its own to describe and, unless `timing` is NULL, to time step by step. The
 * model is of no other use afterwards. */
tazza_status cli_write_report(cli_call *call, tazza_model *model, const cli_timing *timing,
                              const char *path);

#endif
