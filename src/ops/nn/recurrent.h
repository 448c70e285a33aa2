/* The driver of RNN, GRU and LSTM, for operators that store the weights in another way. */
#ifndef TZ_OPS_NN_RECURRENT_H
#define TZ_OPS_NN_RECURRENT_H

#include "graph/op.h"

typedef enum tz_cell { TZ_CELL_RNN, TZ_CELL_GRU, TZ_CELL_LSTM } tz_cell;

#define TZ_RECURRENT_ATTRIBUTES                                                        \
    "hidden_size?: int, direction: string = forward (forward|reverse|bidirectional), " \
    "activations?: strings, activation_alpha?: floats, activation_beta?: floats, clip?: float"

typedef struct tz_recurrent_weights {
    int64_t hidden;
    const double *input;      /* [directions, gates * hidden, input size] */
    const double *recurrence; /* [directions, gates * hidden, hidden] */
    /* Applied, unless NULL, to the whole input and to each step's states before their products. */
    void (*round)(double *values, int64_t count);
} tz_recurrent_weights;

/* Inputs 1 and 2 are not read; the others, and the outputs, are those of the cell's operator. */
tazza_status tz_recurrent_infer(tz_infer *cx, tz_cell cell, const tz_fact *input_weights,
                                const tz_fact *recurrence_weights);
tazza_status tz_recurrent_run(const tz_call *call, tz_cell cell,
                              const tz_recurrent_weights *weights);
tazza_status tz_check_sequence_lengths(const tz_call *call, int64_t steps);
tz_dim tz_recurrent_multiply_adds(tz_arena *arena, const tz_node *node);

#endif
