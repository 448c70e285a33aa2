/* Convolutions by cuDNN. */
#include <stdlib.h>

#include "backends/cuda/routine.h"
#include "base/table.h"

typedef struct convolution_routine {
    tz_cuda_routine routine;
    cudnnTensorDescriptor_t x, y;
    cudnnFilterDescriptor_t w;
    cudnnConvolutionDescriptor_t description;
    cudnnConvolutionFwdAlgo_t methods[TZ_CUDA_MAX_METHODS];
} convolution_routine;

/* A problem in cuDNN's terms, which have two or three spatial axes. Its bytes are hashed. */
typedef struct problem {
    int axes, groups, math;
    int x[5], w[5], y[5], pads[3], strides[3], dilations[3];
} problem;

static tazza_status check(const tz_cuda_device *d, cudnnStatus_t result, tazza_error *err) {
    if (result == CUDNN_STATUS_SUCCESS) return TAZZA_OK;
    const bool is_full = result == CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED;
    return tz_fail(err, is_full ? TAZZA_NO_MEMORY : TAZZA_BAD_DATA, "cuDNN: %s",
                   d->api.cudnnGetErrorString(result));
}

#define CUDNN_TRY(call) TZ_TRY(check(d, d->api.call, err))

/* Work is issued plainly before it is recorded, so a capture lacks a handle only after a failure.
 */
static tazza_status ready_handle(const tz_cuda_device *d, tz_cuda_stream *s, tazza_error *err) {
    if (!s->cudnn) {
        if (s->is_recording) return tz_fail(err, TAZZA_UNSUPPORTED, "cuDNN has not started");
        cudnnHandle_t handle = NULL;
        CUDNN_TRY(cudnnCreate(&handle));
        s->cudnn = handle;
    }
    CUDNN_TRY(cudnnSetStream(s->cudnn, tz_cuda_current(s)));
    return TAZZA_OK;
}

static tazza_status call(const tz_cuda_device *d, tz_cuda_stream *s, const tz_cuda_routine *routine,
                         const tz_gpu_operands *operands, tazza_error *err) {
    static const float one = 1, zero = 0;
    const convolution_routine *c = (const convolution_routine *)routine;
    const size_t workspace_size = routine->workspace_sizes[routine->method];
    TZ_TRY(ready_handle(d, s, err));
    CUDNN_TRY(cudnnConvolutionForward(
        s->cudnn, &one, c->x, tz_cuda_pointer(operands->a), c->w, tz_cuda_pointer(operands->b),
        c->description, c->methods[routine->method],
        workspace_size ? tz_cuda_pointer(operands->workspace) : NULL, workspace_size, &zero, c->y,
        tz_cuda_pointer(operands->result)));
    return TAZZA_OK;
}

static void release(const tz_cuda_device *d, tz_cuda_routine *routine) {
    convolution_routine *c = (convolution_routine *)routine;
    if (c->x) d->api.cudnnDestroyTensorDescriptor(c->x);
    if (c->y) d->api.cudnnDestroyTensorDescriptor(c->y);
    if (c->w) d->api.cudnnDestroyFilterDescriptor(c->w);
    if (c->description) d->api.cudnnDestroyConvolutionDescriptor(c->description);
    free(c);
}

static int64_t volume(const int64_t *sizes) { return sizes[0] * sizes[1] * sizes[2]; }

static bool is_pointwise(const tz_gpu_convolution *c) {
    bool plain = c->groups == 1;
    for (int i = 0; i < 3; i++)
        plain &= c->kernel[i] == 1 && c->strides[i] == 1 && !c->before[i] && !c->after[i];
    return plain;
}

/* Each image is W X, and cuBLASLt is the better of the two at products with few columns. */
static tazza_status as_product(tz_cuda_device *d, const tz_gpu_convolution *c,
                               tz_cuda_routine **out, tazza_error *err) {
    const int64_t pixels = volume(c->input);
    const tz_gpu_product product = {.batch = c->batch,
                                    .m = c->filters,
                                    .n = pixels,
                                    .k = c->channels,
                                    .a_strides = {0, c->channels, 1},
                                    .b_strides = {c->channels * pixels, pixels, 1},
                                    .bfloat16 = c->bfloat16};
    TZ_TRY(tz_cuda_describe_product(d, &product, out, err));
    if (*out) tz_cuda_swap_operands(*out);
    return TAZZA_OK;
}

/* cuDNN pads both ends alike, which will do if it leaves as many windows. */
static bool suits_axis(const tz_gpu_convolution *c, int i) {
    const int64_t padded = c->input[i] + 2 * c->before[i];
    const int64_t room = padded - (c->kernel[i] - 1) * c->dilations[i] - 1;
    return c->before[i] >= 0 && room >= 0 && room / c->strides[i] + 1 == c->output[i] &&
           (padded | c->strides[i] | c->dilations[i]) <= INT32_MAX;
}

/* cuDNN's default would round float32 to TF32. That is its nearest to bfloat16 on such tensors. */
static problem problem_of(const tz_gpu_convolution *c) {
    problem p = {.axes = c->rank == 3 ? 3 : 2,
                 .groups = (int)c->groups,
                 .math = c->bfloat16 ? CUDNN_TENSOR_OP_MATH : CUDNN_FMA_MATH,
                 .x = {(int)c->batch, (int)c->channels},
                 .w = {(int)c->filters, (int)(c->channels / c->groups)},
                 .y = {(int)c->batch, (int)c->filters}};
    for (int i = 0, from = 3 - p.axes; i < p.axes; i++, from++) {
        p.x[2 + i] = (int)c->input[from];
        p.w[2 + i] = (int)c->kernel[from];
        p.y[2 + i] = (int)c->output[from];
        p.pads[i] = (int)c->before[from];
        p.strides[i] = (int)c->strides[from];
        p.dilations[i] = (int)c->dilations[from];
    }
    return p;
}

static tazza_status describe_tensor(const tz_cuda_device *d, int rank, const int *dims,
                                    cudnnTensorDescriptor_t *out, tazza_error *err) {
    int strides[5];
    for (int axis = rank - 1, stride = 1; axis >= 0; stride *= dims[axis--]) strides[axis] = stride;
    CUDNN_TRY(cudnnCreateTensorDescriptor(out));
    CUDNN_TRY(cudnnSetTensorNdDescriptor(*out, CUDNN_DATA_FLOAT, rank, dims, strides));
    return TAZZA_OK;
}

static tazza_status describe(const tz_cuda_device *d, const problem *p, convolution_routine *c,
                             tazza_error *err) {
    TZ_TRY(describe_tensor(d, p->axes + 2, p->x, &c->x, err));
    TZ_TRY(describe_tensor(d, p->axes + 2, p->y, &c->y, err));
    CUDNN_TRY(cudnnCreateFilterDescriptor(&c->w));
    CUDNN_TRY(
        cudnnSetFilterNdDescriptor(c->w, CUDNN_DATA_FLOAT, CUDNN_TENSOR_NCHW, p->axes + 2, p->w));
    CUDNN_TRY(cudnnCreateConvolutionDescriptor(&c->description));
    CUDNN_TRY(cudnnSetConvolutionNdDescriptor(c->description, p->axes, p->pads, p->strides,
                                              p->dilations, CUDNN_CROSS_CORRELATION,
                                              CUDNN_DATA_FLOAT));
    CUDNN_TRY(cudnnSetConvolutionGroupCount(c->description, p->groups));
    CUDNN_TRY(cudnnSetConvolutionMathType(c->description, (cudnnMathType_t)p->math));
    return TAZZA_OK;
}

/* Fourier methods, and Winograd's beyond 3x3, lose too many digits. */
static void list_methods(const tz_cuda_device *d, const problem *p, convolution_routine *c) {
    static const cudnnConvolutionFwdAlgo_t methods[] = {
        CUDNN_CONVOLUTION_FWD_ALGO_IMPLICIT_PRECOMP_GEMM, CUDNN_CONVOLUTION_FWD_ALGO_IMPLICIT_GEMM,
        CUDNN_CONVOLUTION_FWD_ALGO_GEMM, CUDNN_CONVOLUTION_FWD_ALGO_WINOGRAD,
        CUDNN_CONVOLUTION_FWD_ALGO_WINOGRAD_NONFUSED};
    const bool is_3x3 = p->axes == 2 && p->w[2] == 3 && p->w[3] == 3;
    for (size_t i = 0; i < TZ_COUNT(methods) - (is_3x3 ? 0 : 2); i++) {
        size_t size = 0;
        if (d->api.cudnnGetConvolutionForwardWorkspaceSize(
                d->trials->cudnn, c->x, c->w, c->description, c->y, methods[i], &size) ||
            size > TZ_CUDA_MAX_WORKSPACE)
            continue;
        c->methods[c->routine.method_count] = methods[i];
        c->routine.workspace_sizes[c->routine.method_count++] = size;
    }
}

tazza_status tz_cuda_describe_convolution(tz_cuda_device *d, const tz_gpu_convolution *convolution,
                                          tz_cuda_routine **out, tazza_error *err) {
    const tz_gpu_convolution *given = convolution;
    if (is_pointwise(given)) return as_product(d, given, out, err);
    /* A depthwise one is bound by memory, and the generated kernel saves a pass for its epilogue.
     */
    if (given->groups > 1 && given->groups == given->channels) return TAZZA_OK;
    const int64_t taps = given->channels / given->groups * volume(given->kernel);
    const int64_t x = given->batch * given->channels * volume(given->input);
    const int64_t y = given->batch * given->filters * volume(given->output);
    const int64_t w = given->filters * taps;
    if ((x | w | y) > INT32_MAX || !suits_axis(given, 0) || !suits_axis(given, 1) ||
        !suits_axis(given, 2))
        return TAZZA_OK;
    const problem p = problem_of(given);
    convolution_routine *c = calloc(1, sizeof *c);
    if (!c) return tz_cuda_no_memory(err);
    c->routine =
        (tz_cuda_routine){call, release, .problem = tz_hash(0, &p, sizeof p), .elements = {x, w, y},
                          .multiply_adds = (double)y * (double)taps};
    *out = &c->routine;
    TZ_TRY(ready_handle(d, d->trials, err));
    TZ_TRY(describe(d, &p, c, err));
    list_methods(d, &p, c);
    return TAZZA_OK;
}
