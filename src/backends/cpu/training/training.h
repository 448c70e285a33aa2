/* What this back end has for training: gradients, and layers whose weights change between runs. */
#ifndef TZ_BACKENDS_CPU_TRAINING_TRAINING_H
#define TZ_BACKENDS_CPU_TRAINING_TRAINING_H

#include "backends/cpu/epilogue.h"
#include "backends/cpu/layout.h"
#include "backends/cpu/training/kernels.h"

/* Each of these is asked before the rest of the back end, and declines with false or NULL. */
bool tz_training_supports(const tz_node *node);
bool tz_lower_training(tz_lowering *l, const tz_node *node);
/* A rule for lowered nodes. The backward pass of x * Sigmoid(x) reads both factors. With a Sigmoid
 * of its own, the forward pass fuses, and keeps only x. */
tz_rule tz_repeat_gate;
bool tz_is_training_anchor(const tz_node *node);
tz_preparer *tz_training_preparer(const tz_host *host, const tz_node *node);

/* ---- For the files of this folder ---- */

enum { TZ_SKEW = 16 }; /* floats between long rows, so that they fall into different cache sets */

/* The portable operator that one of this folder's stands for. */
const tz_op *tz_portable_op(const tz_node *node);

/* These take a fused node. */
tz_preparer tz_prepare_changing_conv, tz_prepare_input_gradient;
bool tz_is_changing_conv(const tz_host *host, const tz_node *node);
tz_preparer tz_prepare_batch_norm;

tz_preparer tz_prepare_weight_gradient, tz_prepare_moments, tz_prepare_batch_norm_gradient;
tz_preparer tz_prepare_layer_norm_gradient, tz_prepare_attention_gradient;

bool tz_is_summing_scatter(const tz_node *node);
tz_preparer tz_prepare_summing_scatter;

/* The mask of a tazza.TrainingDropout that is certainly on, and whose ratio is constant. */
extern const tz_op tz_cpu_dropout_mask;
bool tz_is_fixed_dropout(const tz_node *node);
void tz_lower_dropout(tz_lowering *l, const tz_node *node);
tz_preparer tz_prepare_dropout_mask;

/* The mean and the variance of each element of the last axis. */
extern const tz_op tz_cpu_moments;
/* In training mode, puts the batch's own moments among the lowered inputs of BatchNormalization or
 * its gradient, and replaces the running ones. */
void tz_take_batch_moments(tz_lowering *l, const tz_node *node, tz_value **in);

/* The shape of the anchor's result, while a fused node is planned. */
tz_data tz_anchor_shape(const tz_step *step, tz_arena *arena);

static inline const tz_training_kernels *tz_training_kernels_of(const tz_step *step) {
    return tz_training_kernels_for(step->host->isa);
}

static inline float *tz_scratch_at(const tz_step *step, int64_t offset) {
    return (float *)step->scratch + offset;
}

/* Part `index` of `count` nearly equal ones. */
static inline tz_interval tz_part_of(int64_t total, int64_t count, int64_t index) {
    return (tz_interval){total * index / count, total * (index + 1) / count};
}

#endif
