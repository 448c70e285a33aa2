/* What a trainer holds, apart from its compiled graphs. */
#ifndef TZ_TRAIN_TRAINING_H
#define TZ_TRAIN_TRAINING_H

#include "runtime/backend.h"
#include "tazza/train.h"
#include "train/settings.h"
#include "train/stored.h"

/* A tensor that the trainer holds, once, and feeds to each of its graphs. */
typedef struct tz_weight {
    const char *name;
    tz_data *data;
    tazza_dtype dtype; /* in the model; one that is written is held in float32 at least */
    void *moments[2];  /* of a trained one, as far as the optimiser has them */
} tz_weight;

/* A stretch of a weight that one task updates. */
typedef struct tz_piece {
    size_t weight;
    int64_t begin, count;
    double squares; /* of its gradient */
} tz_piece;

/* What becomes of the results of a graph that is differentiated; see update.h. */
typedef struct tz_harvest {
    void *const *sums; /* NULL to update at once, or where to add each result; NULL drops one */
    double share;
    bool starts;
    const void **values; /* for each weight that is written; NULL where the graph has no result */
    double loss;
} tz_harvest;

typedef struct tz_training {
    tz_op harvester; /* first, so that its kernel finds the rest */
    tz_arena *arena;
    const tz_host *host;
    tz_settings settings;

    /* As it was read, without facts. Its weights are those below, and so may be of another type. */
    tz_document document;
    size_t input_count;       /* of those without a default */
    const tz_fact **declared; /* for each, or NULL */
    TZ_LIST(const char *) literals;

    tz_weight *weights; /* those that are trained, then running statistics, then the frozen */
    size_t trained_count, written_count, weight_count;
    tz_buffer trained; /* all of the first kind */
    TZ_LIST(tz_piece) pieces;
    tz_harvest harvest;
    void **sums;      /* see tz_reserve_sums */
    size_t sums_size; /* in bytes, from the loss at sums[written_count] on */

    int64_t steps;
    bool rate_was_set;
    tz_arena *resumed; /* holds the metadata */
    const tz_entry *metadata;
    size_t metadata_count;
} tz_training;

/* Fills the rest of one whose arena, host, settings and document are set. The document's graph is
 * its own, and inferred; it borrows constants, which are copied. */
tazza_status tz_training_open(tz_training *t, const tazza_train_options *how, tazza_error *err);

/* A copy of the graph whose inputs are the model's own and then the weights. */
tz_graph *tz_graph_on_weights(tz_arena *arena, const tz_training *t);
/* A copy of the graph with the present weights, for inference. It is not inferred. */
tazza_status tz_graph_to_save(tz_arena *arena, const tz_training *t, tz_graph **out,
                              tazza_error *err);

#endif
