/* The end of a step. The last node of its graph reads the loss, the gradients and the next running
 * statistics while they are still temporaries of the plan. As t->harvest says, it then updates the
 * weights in place, or adds the results to sums, for an update from several runs or processes. */
#ifndef TZ_TRAIN_UPDATE_H
#define TZ_TRAIN_UPDATE_H

#include "train/training.h"

/* Makes the optimiser's state. */
tazza_status tz_update_open(tz_training *t, tazza_error *err);
/* `results` has one for each weight that is written, or NULL. */
void tz_emit_harvest(tz_builder *b, const tz_training *t, tz_value *loss, tz_value *const *results);

/* Makes t->sums, the first time. */
void tz_reserve_sums(tz_training *t);
/* Averages t->sums and the loss over the processes, if there are several, and updates. */
tazza_status tz_update_from_sums(tz_training *t, tazza_error *err);

#endif
