/* What a model is to learn: how its targets are read, and what the classes are called. */
#ifndef CLI_TASK_H
#define CLI_TASK_H

#include "column.h"
#include "graph/graph.h"
#include "labels.h"

typedef enum cli_aim {
    CLI_UNDECIDED,
    CLI_CLASSIFY, /* by cross-entropy */
    CLI_REGRESS,  /* by the mean squared error */
    CLI_OWN_LOSS, /* which the graph computes */
} cli_aim;

typedef struct cli_task {
    cli_aim aim;
    const tazza_port *output; /* that is compared with the targets */
    const tz_port *scores;    /* the same in the graph, which only binding reads */
    int class_axis;           /* 0 while it is not known */
    cli_labels classes; /* the user's or the model's, until targets bring names of their own */
    bool has_targets;   /* the first were bound, so the rest must follow them */
} cli_task;

/* Binds the targets to the output and checks them all. The first call settles what is open. */
tazza_status cli_task_bind(tz_arena *arena, cli_task *task, cli_column *targets, tazza_error *err);
/* A name for each of the output's classes; none if they have no names. */
cli_names cli_task_names(tz_arena *arena, const cli_task *task);
/* Of the targets in the first `rows` of a batch, adds up those that count and those whose class has
 * the best score. */
void cli_task_mark(const cli_task *task, const tz_data *scores, const tz_data *targets,
                   int64_t rows, double *counted, double *right);

#endif
