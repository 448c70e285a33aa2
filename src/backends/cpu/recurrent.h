/* RNN, GRU and LSTM, as a product over all steps and then a loop. */
#ifndef TZ_BACKENDS_CPU_RECURRENT_H
#define TZ_BACKENDS_CPU_RECURRENT_H

#include "backends/cpu/layout.h"

/* The loop. Its inputs are those of the cell, with the product in the place of X, and no W. */
extern const tz_op tz_cpu_recurrent;

/* Float32 with weights of a known size, the default activations, and no peepholes or clipping. */
bool tz_is_usual_recurrence(const tz_node *node);
/* Replaces the node's outputs. */
void tz_lower_recurrence(tz_lowering *l, const tz_node *node);
/* Has the loop give the sums that its gates took, as a fourth output, for tazza.RecallGates. */
void tz_lower_recalled_gates(tz_lowering *l, const tz_node *node);
tz_preparer tz_prepare_recurrent;

#endif
