/* The activations that recurrent operators name in their attributes. */
#ifndef TZ_OPS_NN_ACTIVATION_H
#define TZ_OPS_NN_ACTIVATION_H

#include "graph/op.h"

typedef struct tz_gate_activation {
    int kind;
    double alpha, beta;
} tz_gate_activation;

/* Reads the first `count` of the node's `activations`, which it must have. Each takes the next
 * activation_alpha and activation_beta if it uses one. Returns an unknown name, or else NULL. */
const char *tz_gate_activations(const tz_node *node, int count, tz_gate_activation *out);
/* The sigmoid or tanh, for a node that names none. */
tz_gate_activation tz_gate_default(bool sigmoid);
double tz_gate_apply(const tz_gate_activation *f, double x);
tz_value *tz_gate_emit(tz_builder *b, const tz_gate_activation *f, tz_value *x);

#endif
