/* A case with its data drawn and `ref`'s results, against which other back ends are held. */
#ifndef TESTS_TRIAL_H
#define TESTS_TRIAL_H

#include "cases.h"
#include "engine.h"

enum { MOST_PORTS = 8 };

typedef struct trial {
    const char *text;
    tz_graph *graph;
    tazza_value *inputs[MOST_PORTS], *want[MOST_PORTS]; /* all in the arena */
    tz_data latest[MOST_PORTS];                         /* the results of the last check */
    tz_text kernels; /* " backend:kernel " for each step that was run */
    bool unchecked;  /* the back end computes nothing, so it only has to succeed */
} trial;

/* For a `product`, the first input is scaled so that its sums stay near 1. */
trial *trial_draw(dice *d, const char *text, bool product);
/* `where` ends the message of a failure. */
void trial_check(trial *t, tazza_options options, const char *where);
/* Runs a session of the trial's graph once more. */
void trial_check_session(trial *t, const tazza_session *session, const char *where);

#endif
