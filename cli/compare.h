/* Whether a result is the one expected. */
#ifndef CLI_COMPARE_H
#define CLI_COMPARE_H

#include "cli.h"

typedef struct cli_comparison {
    /* A float may be off by this share of the largest finite magnitude in the expected tensor. */
    double tolerance;
    bool loose_integers; /* and so may an integer */
    double worst;        /* the largest such share met so far */
} cli_comparison;

/* Kinds, types and shapes must match, and all but finite floats exactly. */
tazza_status cli_compare(cli_comparison *comparison, const tz_data *found, const tz_data *expected,
                         tazza_error *err);

#endif
