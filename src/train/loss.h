/* The losses, and what a target means for an output. */
#ifndef TZ_TRAIN_LOSS_H
#define TZ_TRAIN_LOSS_H

#include "graph/builder.h"
#include "train/settings.h"

enum { TZ_IGNORED_CLASS = -100 };

/* What is known of the output before a run. */
typedef struct tz_scores {
    int rank;                  /* or TZ_UNKNOWN */
    int64_t dims[TZ_MAX_RANK]; /* -1 where open */
    int class_axis;            /* where the options or a Softmax settle it; else -1 */
} tz_scores;

/* What a graph's loss takes the target to be. */
typedef struct tz_target_form {
    bool has_indices;
    int axis; /* of classes; -1 for the last, at any rank */
} tz_target_form;

/* Of the output of a simplified graph. */
tazza_status tz_describe_scores(const tz_settings *settings, const tz_port *port, tz_scores *scores,
                                tazza_error *err);
/* Of a cross-entropy's target, or the usual one for NULL. It may settle scores->class_axis. One
 * that fits in no way is left for the run to refuse, when the output's sizes are known. */
tz_target_form tz_target_form_of(tz_scores *scores, const tz_data *target);

/* A scalar of float32 or float64. `target` is NULL for a loss in the graph. */
tz_value *tz_emit_loss(tz_builder *b, const tz_settings *settings, tz_target_form form,
                       tz_value *output, tz_value *target);

#endif
