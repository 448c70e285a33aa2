/* Which nodes the GPU takes, and how they may be grouped. */
#include "backends/gpu/operators.h"

#include <stdio.h>

#include "backends/gpu/formulas.h"
#include "backends/gpu/gpu.h"

static const char *window_refusal(const tz_gpu_node *node) {
    const tazza_backend_attribute *kernel = tazza_backend_find(node, "kernel_shape");
    const tz_gpu_tensor *weights = tz_gpu_input(node, 1);
    const int axes = weights ? weights->rank - 2 : (int)kernel->count;
    return axes < 1 || axes > 3 ? "its windows have 1 to 3 axes" : NULL;
}

static const char *gemm_refusal(const tz_gpu_node *node) {
    const bool scales = tz_gpu_float(node, "alpha") != 1 || tz_gpu_float(node, "beta") != 1;
    return scales && !tz_is_float(node->inputs[0]->dtype) ? "it does not scale integer products"
                                                          : NULL;
}

static const char *resize_refusal(const tz_gpu_node *node) {
    if (tz_gpu_says(node, "coordinate_transformation_mode", "tf_crop_and_resize"))
        return "it does not crop while it resizes";
    const tazza_dtype dtype = node->inputs[0]->dtype;
    const bool blends = !tz_gpu_says(node, "mode", "nearest");
    return blends && dtype != TAZZA_FLOAT32 && dtype != TAZZA_FLOAT16 && dtype != TAZZA_BFLOAT16
               ? "it interpolates only floats of up to 32 bits"
               : NULL;
}

#define ALONE TAZZA_FUSE_NEVER
#define ANCHOR TAZZA_FUSE_ANCHOR
#define CLOSING TAZZA_FUSE_CLOSING
#define AFTER_FIRST (~1U)

static const tz_gpu_operator operators[] = {
    {"MatMul", tz_gpu_plan_matmul, ANCHOR, TZ_GPU_NUMBERS, 0, NULL},
    {"Gemm", tz_gpu_plan_matmul, ANCHOR, TZ_GPU_NUMBERS, 0, gemm_refusal},
    {"Conv", tz_gpu_plan_conv, ANCHOR, TZ_GPU_FLOATS, 0, window_refusal},
    {"ConvTranspose", tz_gpu_plan_conv, ANCHOR, TZ_GPU_FLOATS, 0, window_refusal},
    {"MaxPool", tz_gpu_plan_pool, ANCHOR, TZ_GPU_NUMBERS, 0, window_refusal},
    {"AveragePool", tz_gpu_plan_pool, ANCHOR, TZ_GPU_FLOATS, 0, window_refusal},
    {"tazza.Attend", tz_gpu_plan_attention, ALONE, TZ_GPU_FLOATS, 0, NULL},

    {"ReduceSum", tz_gpu_plan_reduction, CLOSING, TZ_GPU_NUMBERS, AFTER_FIRST, NULL},
    {"ReduceMean", tz_gpu_plan_reduction, CLOSING, TZ_GPU_NUMBERS, AFTER_FIRST, NULL},
    {"ReduceProd", tz_gpu_plan_reduction, CLOSING, TZ_GPU_NUMBERS, AFTER_FIRST, NULL},
    {"ReduceMax", tz_gpu_plan_reduction, CLOSING, TZ_GPU_NUMBERS, AFTER_FIRST, NULL},
    {"ReduceMin", tz_gpu_plan_reduction, CLOSING, TZ_GPU_NUMBERS, AFTER_FIRST, NULL},
    {"ReduceSumSquare", tz_gpu_plan_reduction, CLOSING, TZ_GPU_NUMBERS, AFTER_FIRST, NULL},
    {"ReduceL1", tz_gpu_plan_reduction, CLOSING, TZ_GPU_FLOATS, AFTER_FIRST, NULL},
    {"ReduceL2", tz_gpu_plan_reduction, CLOSING, TZ_GPU_FLOATS, AFTER_FIRST, NULL},
    {"ReduceLogSum", tz_gpu_plan_reduction, CLOSING, TZ_GPU_FLOATS, AFTER_FIRST, NULL},
    {"GlobalAveragePool", tz_gpu_plan_reduction, CLOSING, TZ_GPU_FLOATS, 0, NULL},
    {"GlobalMaxPool", tz_gpu_plan_reduction, CLOSING, TZ_GPU_FLOATS, 0, NULL},
    {"ReduceLogSumExp", tz_gpu_plan_peak, CLOSING, TZ_GPU_FLOATS, AFTER_FIRST, NULL},
    {"ArgMax", tz_gpu_plan_peak, CLOSING, TZ_GPU_NUMBERS, 0, NULL},
    {"ArgMin", tz_gpu_plan_peak, CLOSING, TZ_GPU_NUMBERS, 0, NULL},
    {"Softmax", tz_gpu_plan_peak, CLOSING, TZ_GPU_FLOATS, 0, NULL},
    {"LogSoftmax", tz_gpu_plan_peak, CLOSING, TZ_GPU_FLOATS, 0, NULL},
    {"LayerNormalization", tz_gpu_plan_normalization, CLOSING, TZ_GPU_FLOATS, 0, NULL},
    {"RMSNormalization", tz_gpu_plan_normalization, CLOSING, TZ_GPU_FLOATS, 0, NULL},
    {"InstanceNormalization", tz_gpu_plan_normalization, ALONE, TZ_GPU_FLOATS, 0, NULL},
    {"GroupNormalization", tz_gpu_plan_normalization, ALONE, TZ_GPU_FLOATS, 0, NULL},

    {"Transpose", tz_gpu_plan_places, ALONE, TZ_GPU_BITS, 0, NULL},
    {"Slice", tz_gpu_plan_places, ALONE, TZ_GPU_BITS, AFTER_FIRST, NULL},
    {"Split", tz_gpu_plan_places, ALONE, TZ_GPU_BITS, AFTER_FIRST, NULL},
    {"Expand", tz_gpu_plan_places, ALONE, TZ_GPU_BITS, AFTER_FIRST, NULL},
    {"Concat", tz_gpu_plan_places, ALONE, TZ_GPU_BITS, 0, NULL},
    {"Tile", tz_gpu_plan_tile, ALONE, TZ_GPU_BITS, AFTER_FIRST, NULL},
    {"ConstantOfShape", tz_gpu_plan_fill, ALONE, TZ_GPU_BITS, 1, NULL},
    {"Gather", tz_gpu_plan_gather, ALONE, TZ_GPU_BITS, 0, NULL},
    {"GatherElements", tz_gpu_plan_gather, ALONE, TZ_GPU_BITS, 0, NULL},
    {"GatherND", tz_gpu_plan_gather, ALONE, TZ_GPU_BITS, 0, NULL},
    {"Pad", tz_gpu_plan_resample, ALONE, TZ_GPU_BITS, 1U << 1 | 1U << 3, NULL},
    {"Resize", tz_gpu_plan_resample, ALONE, TZ_GPU_BITS, AFTER_FIRST, resize_refusal},
};

static const char *elementwise_refusal(const tz_gpu_node *node) {
    return node->input_count > TZ_GPU_MAX_OPERANDS ? "it takes at most 32 operands" : NULL;
}

const tz_gpu_operator *tz_gpu_operator_of(const tz_gpu_node *node) {
    static const tz_gpu_operator elementwise = {
        "", NULL, TAZZA_FUSE_ELEMENTWISE, TZ_GPU_NUMBERS, 0, elementwise_refusal};
    for (size_t i = 0; i < TZ_COUNT(operators); i++)
        if (tz_gpu_is(node, operators[i].op)) return &operators[i];
    return tz_gpu_has_formula(node) ? &elementwise : NULL;
}

/* ---- Refusing ---- */

static const char *tensor_refusal(const tz_gpu_limits *limits, const tz_gpu_operator *op,
                                  const tz_gpu_tensor *tensor) {
    if (!tensor) return NULL;
    if (tensor->count > TZ_GPU_MAX_ELEMENTS) return "a tensor has 2^31 elements or more";
    if (tensor->count > 0 && (uint64_t)tensor->count * tensor->element_size > limits->buffer_size)
        return "a tensor is larger than the device's largest allocation";
    if (op->takes == TZ_GPU_BITS)
        return tz_gpu_bits(tensor->element_size) ? NULL : "it moves elements of up to 8 bytes";
    if (!tz_gpu_type_of(tensor->dtype)) return "it computes in no complex or narrow type";
    return tensor->dtype == TAZZA_FLOAT64 && !limits->doubles ? "the device has no float64" : NULL;
}

static bool is_size(const tz_gpu_operator *op, size_t input) {
    return input < 32 && op->sizes >> input & 1;
}

const char *tz_gpu_refusal(const tazza_backend_context *context, const tazza_backend_node *node) {
    static _Thread_local char reason[160];
    const tz_gpu_limits *limits = &((const tz_gpu_device *)context->state)->limits;
    const tz_gpu_operator *op = tz_gpu_operator_of(node);
    const tz_gpu_tensor *first = tz_gpu_input(node, 0);
    if (!op || (op->takes == TZ_GPU_FLOATS && !tz_is_float(first->dtype))) {
        (void)snprintf(reason, sizeof reason, "it has no kernel for %s%s%s", node->op,
                       first ? " on " : "", first ? tazza_dtype_name(first->dtype) : "");
        return reason;
    }
    const char *why = NULL;
    for (size_t i = 0; i < node->input_count && !why; i++)
        if (!is_size(op, i)) why = tensor_refusal(limits, op, node->inputs[i]);
    for (size_t i = 0; i < node->output_count && !why; i++) {
        why = tensor_refusal(limits, op, node->outputs[i]);
        if (op->takes != TZ_GPU_BITS && !node->outputs[i] != (i > 0))
            why = "it computes only the operator's first output";
    }
    return why || !op->refusal ? why : op->refusal(node);
}

tazza_fusion tz_gpu_fusion(const tazza_backend_context *context, const tazza_backend_node *node) {
    (void)context;
    const tz_gpu_operator *op = tz_gpu_operator_of(node);
    return op->plan || node->input_count <= TZ_GPU_MAX_FUSED_OPERANDS ? op->fusion : ALONE;
}

/* Sizes and constant scalars become kernels' arguments, and so are not copied to the device. */
tazza_status tz_gpu_prepare(const tazza_backend_context *context, const tazza_backend_node *node,
                            tazza_workload *workload, tazza_error *err) {
    (void)context, (void)err;
    for (size_t i = 0; i < node->input_count; i++) workload->unread[i] = true;
    for (size_t n = 0; n < tz_gpu_part_count(node); n++) {
        const tz_gpu_node *part = tz_gpu_part(node, n);
        const tz_gpu_operator *op = tz_gpu_operator_of(part);
        for (size_t i = 0; i < part->input_count; i++) {
            const tz_gpu_tensor *input = part->inputs[i];
            if (!input || (size_t)input->index >= node->input_count || is_size(op, i)) continue;
            if (op->plan || input->count != 1 || !input->known)
                workload->unread[input->index] = false;
        }
    }
    return TAZZA_OK;
}
