/* The graphs that a trainer runs. Their inputs are the model's own, the weights, and the target. */
#ifndef TZ_TRAIN_STEP_H
#define TZ_TRAIN_STEP_H

#include "train/loss.h"
#include "train/training.h"

typedef enum tz_purpose {
    TZ_TO_LEARN,   /* forward, loss, backward and update; it has no outputs */
    TZ_TO_JUDGE,   /* gives the model's output and the loss */
    TZ_TO_PREDICT, /* gives only the first */
} tz_purpose;

typedef struct tz_graph_kind {
    tz_purpose purpose;
    tz_target_form form;
    bool is_wide; /* see batch.h */
} tz_graph_kind;

/* What the model takes and gives. */
typedef struct tz_survey {
    const tz_fact *const *inputs; /* what they are taken to be; or NULL for what they declare */
    tz_scores scores;
    int64_t batch; /* the rows that the model was made for; 0 if that is open, or it has none */
    bool widens;
    bool has_open_ranks;
} tz_survey;

/* Fills the rest of a survey whose `inputs` are set, and fails if the model cannot be
 * differentiated. `*graph` is inferred, has the output of the scores, and is as wide as it can be;
 * it and `has_open_ranks` may be set even then. */
tazza_status tz_survey_model(tz_arena *arena, const tz_training *t, tz_survey *survey,
                             tz_graph **graph, tazza_error *err);
/* The graph is inferred. */
tazza_status tz_step_graph(tz_arena *arena, const tz_training *t, const tz_survey *survey,
                           tz_graph_kind kind, tz_graph **out, tazza_error *err);

#endif
