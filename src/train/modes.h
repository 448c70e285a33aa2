/* The operators that act differently in training. */
#ifndef TZ_TRAIN_MODES_H
#define TZ_TRAIN_MODES_H

#include "train/training.h"

tazza_status tz_set_inference_mode(tz_arena *arena, tz_graph *graph, tazza_error *err);

/* For a graph from tz_graph_on_weights. Seeds the random operators, and switches to training mode
 * if the settings ask for it. */
void tz_set_step_mode(tz_arena *arena, const tz_training *t, tz_graph *graph);
/* For such a graph once it is inferred. Sets results[i] to the next value of each running statistic
 * that a step changes. */
void tz_emit_statistics(tz_builder *b, const tz_training *t, tz_value **results);

#endif
