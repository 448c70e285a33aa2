/* What a tazza_trainer holds. */
#ifndef TZ_TRAIN_TRAINER_H
#define TZ_TRAIN_TRAINER_H

#include "runtime/session.h"
#include "train/step.h"

/* A trainer's graphs for what its inputs may be. One serves all batches, unless the ranks of the
 * model's tensors depend on sizes: then each set of shapes has its own. */
typedef struct tz_fitting {
    tz_arena arena;
    tz_survey survey;
    struct tz_routine *routines; /* each compiled when it is first needed */
    struct tz_fitting *next;     /* the most recently used first */
} tz_fitting;

struct tazza_trainer {
    tazza_session base; /* has no graph: only the arena, threads and back ends that all share */
    tz_training training;
    const tazza_port *inputs, *output;
    bool needs_sizes;
    tz_fitting *fittings;
    tz_buffer work;
    tz_arena *scratch;       /* for one call */
    tazza_value *results[2]; /* of the last evaluation */
    bool is_busy;
};

/* Surveys the model, and describes the ports. `model` is its graph as it was read. */
tazza_status tz_fit_model(tazza_trainer *trainer, const tz_graph *model, tazza_error *err);
/* Brings the fitting for these inputs to the front. */
tazza_status tz_fit_batch(tazza_trainer *trainer, tazza_value *const *inputs, tazza_error *err);
/* The session of the fitting in front that does this kind of work. */
tazza_status tz_find_routine(tazza_trainer *trainer, tz_graph_kind kind, const tazza_session **out,
                             tazza_error *err);
/* With all that follow it. */
void tz_fittings_free(tz_fitting *fitting);

#endif
