/* What the parts of this back end share: its own operators, its workloads, and splitting work. */
#ifndef TZ_BACKENDS_CPU_WORKLOADS_H
#define TZ_BACKENDS_CPU_WORKLOADS_H

#include "backends/cpu/cpu.h"
#include "backends/cpu/kept.h"
#include "ops/nn/window.h"
#include "ops/ops.h"
#include "passes/fuse.h"
#include "tensor/strides.h"

/* MatMul, whose second input has its last two axes swapped if the attribute transB is set.
 * Its attribute `gathered` says that a Gather reads that input too. */
extern const tz_op tz_cpu_matmul;
/* Conv without a bias, MaxPool and AveragePool, on images whose channels are the last axis. */
extern const tz_op tz_cpu_conv, tz_cpu_max_pool, tz_cpu_average_pool;

/* ConvInteger, with channels last, and MatMulInteger, each with what follows it: see integer.h. */
extern const tz_op tz_cpu_integer_conv, tz_cpu_integer_matmul;
/* RoiAlign by averages, likewise. */
extern const tz_op tz_cpu_roi_align;

/* Elementwise QuantizeLinear and DequantizeLinear, whose zero is a float32; and the scale and that
 * zero as DynamicQuantizeLinear chooses them. */
extern const tz_op tz_cpu_quantize, tz_cpu_dequantize, tz_cpu_choose_scale;

/* tazza.Rescale with the steps around it: its attributes are the fields of tz_rescaling. */
extern const tz_op tz_cpu_rescale;

/* Convolutions and pools that follow each other: see chain.h. */
extern const tz_op tz_cpu_chain;

/* Rewrites the back end's nodes into those, and into the few others that have a workload. */
tazza_status tz_cpu_lower_nodes(tz_builder *b);

/* A rule: makes a Mul by a factor for each image and channel the third input of a 1x1 tz_cpu_conv.
 */
bool tz_absorb_gates(tz_builder *b, tz_node *node, void *lowering);
/* Joins fused nodes into chains. */
void tz_find_chains(tz_builder *b, const tz_host *host);

typedef tz_workload tz_preparer(tz_arena *arena, const tz_host *host, const tz_node *node);
/* These take a fused node. */
tz_preparer tz_prepare_elementwise, tz_prepare_reduce, tz_prepare_matmul, tz_prepare_conv,
    tz_prepare_coded;
tz_preparer tz_prepare_pool, tz_prepare_softmax, tz_prepare_normalize, tz_prepare_attention;
tz_preparer tz_prepare_choose_scale, tz_prepare_chain;
tz_preparer tz_prepare_remap, tz_prepare_resize, tz_prepare_gather, tz_prepare_scatter,
    tz_prepare_stft, tz_prepare_forest;
/* Whether the last two can take a node. */
bool tz_has_quick_frames(const tz_node *node);
bool tz_is_summed_forest(const tz_node *node);
tz_preparer tz_prepare_bilinear, tz_prepare_extremes;
tz_preparer tz_prepare_integer; /* fused only if it gives floats */
tz_preparer tz_prepare_roi_align;
extern const tz_kernel tz_cpu_copy;

/* The axes that a reduction of this rank folds, as bits, if they are constant; else 0. */
uint32_t tz_reduced_axes(const tz_node *node, const tz_value *axes, int rank);

static inline bool tz_is_reduction(const tz_op *op) {
    return op == &tz_op_reduce_sum || op == &tz_op_reduce_mean || op == &tz_op_reduce_max ||
           op == &tz_op_reduce_min || op == &tz_op_reduce_prod;
}

static inline const tz_kernels *tz_kernels_of(const tz_step *step) {
    return tz_kernels_for(step->host->isa);
}

static inline const tz_node *tz_anchor(const tz_node *fused) {
    return tz_attr_graph(fused, "body")->nodes.items[0];
}

static inline const tz_node *tz_last_member(const tz_node *fused) {
    return tz_attr_graph(fused, "body")->outputs.items[0].value->producer;
}

/* Of a window over one or two axes. */
tz_sweep tz_sweep_of(const tz_window *window, int64_t channels);

/* A window down an image that is one column, as one along a row, which lies the same way. */
tz_sweep tz_sweep_turned(const tz_sweep *s);

/* How many tasks to make of work that takes about `cycles` on one core. */
int64_t tz_task_count(const tz_host *host, double cycles);

typedef void tz_range_task(const void *argument, int64_t begin, int64_t end, int thread);
/* Covers items 0 to count-1, each of about `cycles`, on as many threads as that is worth. */
void tz_split(const tz_host *host, int64_t count, int64_t cycles, tz_range_task *task,
              const void *argument);

/* The multi-index of a position in C order. */
static inline void tz_unravel(int rank, const int64_t *dims, int64_t position, int64_t *index) {
    for (int axis = rank - 1; axis >= 0; axis--) {
        index[axis] = axis ? position % dims[axis] : position;
        if (axis) position /= dims[axis];
    }
}

/* Reserves part of a step's scratch while planning, and returns its offset in floats. */
static inline int64_t tz_reserve_floats(tz_step *step, int64_t count, int64_t copies) {
    int64_t offset = (int64_t)(step->scratch_size / sizeof(float)), total = 0;
    if (__builtin_mul_overflow(count, copies, &total) || total > TZ_MAX_BYTES)
        tz_out_of_memory(SIZE_MAX);
    step->scratch_size += (size_t)tz_round_up(total * (int64_t)sizeof(float), TZ_ALIGNMENT);
    return offset;
}

#endif
