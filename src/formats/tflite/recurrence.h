/* Running a cell over time. What does not depend on the state is computed for all steps first. */
#ifndef TZ_FORMATS_TFLITE_RECURRENCE_H
#define TZ_FORMATS_TFLITE_RECURRENCE_H

#include "formats/tflite/emit.h"

typedef struct tz_tfl_cell tz_tfl_cell;
struct tz_tfl_cell {
    tz_tfl_node *node;
    /* The output first. Each is read before the first step and written after the last. */
    tz_tfl_tensor *states[2];
    /* Emits one step, from `drive` [batch, size], and replaces `state`. */
    void (*step)(tz_builder *b, tz_tfl_cell *cell, tz_value *drive, tz_value **state);
    bool time_major, backwards;
    TZ_LIST(tz_value *) captures;
    tz_builder *body; /* NULL where steps are emitted in place */
};

/* What stands in a step for a value that was made before it. NULL gives NULL. */
tz_value *tz_tfl_captured(tz_tfl_cell *cell, tz_value *outer);
/* The output after each step. `drives` has two axes for a single step, or else three. */
tz_value *tz_tfl_recur(tz_builder *b, tz_tfl_cell *cell, tz_value *drives);
/* The results of a bidirectional operator: joined if it has one output. */
tz_value *tz_tfl_both_ways(tz_builder *b, tz_tfl_node *n, tz_value *forwards, tz_value *backwards);

#endif
