/* What a tazza_trainer holds. */
#ifndef TZ_API_TRAIN_H
#define TZ_API_TRAIN_H

#include "runtime/session.h"
#include "train/step.h"

/* One of a trainer's graphs, compiled when it is first needed. */
typedef struct tz_routine {
    tazza_session session;
    tz_graph_kind kind;
    struct tz_routine *next;
} tz_routine;

struct tazza_trainer {
    tazza_session base; /* has no graph: only the arena, threads and back ends that all share */
    tz_training training;
    bool is_surveyed; /* which waits for a batch, if the model leaves the type or rank of an input
                         open */
    tz_survey survey;
    const tazza_port *inputs, *output;
    tz_routine *routines;
    tz_buffer work;
    tz_arena *scratch;       /* for one call */
    tazza_value *results[2]; /* of the last evaluation */
    bool is_busy;
};

void tz_routine_free(tz_routine *routine);

/* Whether what an input declares leaves its type or rank open. */
static inline bool tz_is_vague(const tz_fact *declared) {
    return !declared || declared->kind == TZ_FACT_ANY ||
           (declared->kind == TZ_FACT_TENSOR && (!declared->dtype || declared->rank == TZ_UNKNOWN));
}

/* Fills the survey and the ports. */
tazza_status tz_trainer_survey(tazza_trainer *trainer, tazza_error *err);

#endif
