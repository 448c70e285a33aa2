/* cuBLASLt's product and cuDNN's convolution, in plain loops, as their manuals define them. */
#include <string.h>

#include "mock.h"

#pragma GCC diagnostic ignored "-Wunused-parameter"

enum { WORKSPACE_SIZE = 1000, CUDNN_NOT_SUPPORTED = 3000 };

#define CREATE(out)                               \
    CALLED(false);                                \
    *(out) = make("descriptors", sizeof **(out)); \
    return 0

static void check_workspace(const void *workspace, size_t size) {
    require(size >= WORKSPACE_SIZE && (uintptr_t)workspace % 256 == 0,
            "a workspace is aligned, and as large as was asked");
}

/* ---- cuBLASLt ---- */

struct cublasLtMatmulDesc_t_object {
    int compute, operations[2];
};

typedef struct cublasLtMatrixLayout_t_object {
    int64_t rows, columns, leading, batch_stride;
    int32_t batch;
} layout_t;

struct cublasLtMatmulPreference_t_object {
    char unused;
};

const char *cublasLtGetStatusString(cublasStatus_t status) { return "a mock failure"; }

cublasStatus_t cublasLtCreate(cublasLtHandle_t *handle) {
    CALLED(true);
    *handle = make("cublas handles", 1);
    return 0;
}

cublasStatus_t cublasLtMatmulDescCreate(cublasLtMatmulDesc_t *product, cublasComputeType_t compute,
                                        cudaDataType scale) {
    CALLED(false);
    *product = make("descriptors", sizeof **product);
    (*product)->compute = compute;
    return 0;
}

cublasStatus_t cublasLtMatmulDescSetAttribute(cublasLtMatmulDesc_t product,
                                              cublasLtMatmulDescAttributes_t which,
                                              const void *value, size_t size) {
    require(size == sizeof(int32_t), "an operation is an int32_t");
    memcpy(&product->operations[which == CUBLASLT_MATMUL_DESC_TRANSB], value, sizeof(int32_t));
    return 0;
}

cublasStatus_t cublasLtMatrixLayoutCreate(cublasLtMatrixLayout_t *layout, cudaDataType type,
                                          uint64_t rows, uint64_t columns, int64_t leading) {
    CALLED(false);
    require(leading >= (int64_t)rows, "a leading dimension spans the rows");
    *layout = make("descriptors", sizeof **layout);
    **layout = (layout_t){(int64_t)rows, (int64_t)columns, leading, 0, 1};
    return 0;
}

cublasStatus_t cublasLtMatrixLayoutSetAttribute(cublasLtMatrixLayout_t layout,
                                                cublasLtMatrixLayoutAttribute_t which,
                                                const void *value, size_t size) {
    const bool is_count = which == CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT;
    require(size == (is_count ? 4 : 8), "a batch count is an int32_t, and its offset an int64_t");
    memcpy(is_count ? (void *)&layout->batch : &layout->batch_stride, value, size);
    return 0;
}

cublasStatus_t cublasLtMatmulPreferenceCreate(cublasLtMatmulPreference_t *preference) {
    CREATE(preference);
}

cublasStatus_t cublasLtMatmulPreferenceSetAttribute(cublasLtMatmulPreference_t preference,
                                                    cublasLtMatmulPreferenceAttributes_t which,
                                                    const void *value, size_t size) {
    require(size == (which == CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES ? 8 : 4),
            "a workspace's size is a uint64_t, and an alignment a uint32_t");
    return 0;
}

cublasStatus_t cublasLtMatmulDescDestroy(cublasLtMatmulDesc_t product) {
    return destroy("descriptors", product);
}
cublasStatus_t cublasLtMatrixLayoutDestroy(cublasLtMatrixLayout_t layout) {
    return destroy("descriptors", layout);
}
cublasStatus_t cublasLtMatmulPreferenceDestroy(cublasLtMatmulPreference_t preference) {
    return destroy("descriptors", preference);
}

/* The first method is refused when it is called, so only a trial finds the second. */
cublasStatus_t cublasLtMatmulAlgoGetHeuristic(cublasLtHandle_t handle, cublasLtMatmulDesc_t product,
                                              cublasLtMatrixLayout_t a, cublasLtMatrixLayout_t b,
                                              cublasLtMatrixLayout_t c, cublasLtMatrixLayout_t d,
                                              cublasLtMatmulPreference_t preference, int most,
                                              cublasLtMatmulHeuristicResult_t *proposals,
                                              int *count) {
    CALLED(true);
    proposals[0] = (tz_cublas_proposal){.algo = {{0}}};
    proposals[1] = (tz_cublas_proposal){.algo = {{1}}, .workspaceSize = WORKSPACE_SIZE};
    *count = 2;
    return 0;
}

typedef struct operand {
    const void *address;
    layout_t layout;
    bool is_transposed;
} operand;

static int64_t size_of(const operand *m, int axis) {
    return axis == m->is_transposed ? m->layout.rows : m->layout.columns;
}

static float *element(const operand *m, int64_t n, int64_t row, int64_t column) {
    static float nowhere;
    const int64_t at =
        n * m->layout.batch_stride +
        (m->is_transposed ? column + row * m->layout.leading : row + column * m->layout.leading);
    float *found = reach((const float *)m->address + at, sizeof(float));
    return found ? found : &nowhere;
}

static void run_product(const void *task) {
    const operand *a = task, *b = a + 1, *c = a + 2;
    for (int64_t n = 0; n < c->layout.batch; n++)
        for (int64_t i = 0; i < size_of(c, 0); i++)
            for (int64_t j = 0; j < size_of(c, 1); j++) {
                float sum = 0;
                for (int64_t k = 0; k < size_of(a, 1); k++)
                    sum += *element(a, n, i, k) * *element(b, n, k, j);
                *element(c, n, i, j) = sum;
            }
}

cublasStatus_t cublasLtMatmul(cublasLtHandle_t handle, cublasLtMatmulDesc_t product,
                              const void *alpha, const void *a, cublasLtMatrixLayout_t a_layout,
                              const void *b, cublasLtMatrixLayout_t b_layout, const void *beta,
                              const void *c, cublasLtMatrixLayout_t c_layout, void *d,
                              cublasLtMatrixLayout_t d_layout,
                              const cublasLtMatmulAlgo_t *algorithm, void *workspace,
                              size_t workspace_size, CUstream stream) {
    CALLED(true);
    if (!algorithm->data[0]) return CUBLAS_STATUS_NOT_SUPPORTED;
    const operand m[] = {{a, *a_layout, product->operations[0] == CUBLAS_OP_T},
                         {b, *b_layout, product->operations[1] == CUBLAS_OP_T},
                         {d, *d_layout, false}};
    require(size_of(m, 0) == size_of(m + 2, 0) && size_of(m, 1) == size_of(m + 1, 0) &&
                size_of(m + 1, 1) == size_of(m + 2, 1) && a_layout->batch == d_layout->batch &&
                b_layout->batch == d_layout->batch,
            "the shapes of a product agree");
    require(*(const float *)alpha == 1 && *(const float *)beta == 0, "a product is not scaled");
    check_workspace(workspace, workspace_size);
    reach(workspace, workspace_size);
    tally(product->compute == CUBLAS_COMPUTE_32F ? "exact calls" : "rounded calls", 1);
    if (!called("arithmetic", true)) enqueue(stream, run_product, m, sizeof m);
    return 0;
}

/* ---- cuDNN ---- */

/* Two spatial axes are kept as three. */
typedef struct cudnnTensorDescriptor_t_object {
    int dims[5];
} tensor_t;

struct cudnnFilterDescriptor_t_object {
    tensor_t shape;
};

typedef struct cudnnConvolutionDescriptor_t_object {
    int pads[3], strides[3], dilations[3], groups, math;
} convolution_t;

struct cudnnHandle_t_object {
    CUstream stream;
};

const char *cudnnGetErrorString(cudnnStatus_t status) { return "a mock failure"; }

cudnnStatus_t cudnnCreate(cudnnHandle_t *handle) {
    CALLED(true);
    require(!is_any_capturing(), "no handle is made in a capture");
    *handle = make("cudnn handles", sizeof **handle);
    return 0;
}

cudnnStatus_t cudnnDestroy(cudnnHandle_t handle) { return destroy("cudnn handles", handle); }
cudnnStatus_t cudnnSetStream(cudnnHandle_t handle, CUstream stream) {
    return handle->stream = stream, 0;
}
cudnnStatus_t cudnnCreateTensorDescriptor(cudnnTensorDescriptor_t *tensor) { CREATE(tensor); }
cudnnStatus_t cudnnCreateFilterDescriptor(cudnnFilterDescriptor_t *filter) { CREATE(filter); }
cudnnStatus_t cudnnCreateConvolutionDescriptor(cudnnConvolutionDescriptor_t *convolution) {
    CREATE(convolution);
}
cudnnStatus_t cudnnDestroyTensorDescriptor(cudnnTensorDescriptor_t tensor) {
    return destroy("descriptors", tensor);
}
cudnnStatus_t cudnnDestroyFilterDescriptor(cudnnFilterDescriptor_t filter) {
    return destroy("descriptors", filter);
}
cudnnStatus_t cudnnDestroyConvolutionDescriptor(cudnnConvolutionDescriptor_t convolution) {
    return destroy("descriptors", convolution);
}
cudnnStatus_t cudnnSetConvolutionGroupCount(cudnnConvolutionDescriptor_t convolution, int groups) {
    return convolution->groups = groups, 0;
}
cudnnStatus_t cudnnSetConvolutionMathType(cudnnConvolutionDescriptor_t convolution,
                                          cudnnMathType_t math) {
    return convolution->math = math, 0;
}

static tensor_t shape_of(int rank, const int *dims) {
    require(rank == 4 || rank == 5, "a convolution has two or three spatial axes");
    return (tensor_t){{dims[0], dims[1], rank == 5 ? dims[2] : 1, dims[rank - 2], dims[rank - 1]}};
}

cudnnStatus_t cudnnSetTensorNdDescriptor(cudnnTensorDescriptor_t tensor, cudnnDataType_t type,
                                         int rank, const int *dims, const int *strides) {
    for (int axis = 0; axis < rank; axis++)
        require(strides[axis] == (axis + 1 < rank ? strides[axis + 1] * dims[axis + 1] : 1),
                "a tensor is dense");
    return *tensor = shape_of(rank, dims), 0;
}

cudnnStatus_t cudnnSetFilterNdDescriptor(cudnnFilterDescriptor_t filter, cudnnDataType_t type,
                                         cudnnTensorFormat_t format, int rank, const int *dims) {
    return filter->shape = shape_of(rank, dims), 0;
}

cudnnStatus_t cudnnSetConvolutionNdDescriptor(cudnnConvolutionDescriptor_t convolution, int rank,
                                              const int *pads, const int *strides,
                                              const int *dilations, cudnnConvolutionMode_t mode,
                                              cudnnDataType_t compute) {
    require(mode == CUDNN_CROSS_CORRELATION, "the kernel is not flipped");
    *convolution = (convolution_t){.strides = {1}, .dilations = {1}, .groups = 1};
    memcpy(convolution->pads + 3 - rank, pads, (size_t)rank * sizeof(int));
    memcpy(convolution->strides + 3 - rank, strides, (size_t)rank * sizeof(int));
    memcpy(convolution->dilations + 3 - rank, dilations, (size_t)rank * sizeof(int));
    return 0;
}

cudnnStatus_t cudnnGetConvolutionForwardWorkspaceSize(
    cudnnHandle_t handle, cudnnTensorDescriptor_t x, cudnnFilterDescriptor_t w,
    cudnnConvolutionDescriptor_t convolution, cudnnTensorDescriptor_t y,
    cudnnConvolutionFwdAlgo_t algorithm, size_t *size) {
    CALLED(true);
    for (int i = 0; i < 3; i++) {
        const int window = (w->shape.dims[2 + i] - 1) * convolution->dilations[i] + 1;
        const int padded = x->dims[2 + i] + 2 * convolution->pads[i];
        require(y->dims[2 + i] == (padded - window) / convolution->strides[i] + 1,
                "the result has the size that cuDNN would give it");
    }
    *size = WORKSPACE_SIZE;
    return algorithm == CUDNN_CONVOLUTION_FWD_ALGO_GEMM ? 0 : CUDNN_NOT_SUPPORTED;
}

typedef struct convolving {
    const void *x, *w, *y;
    tensor_t x_shape, w_shape, y_shape;
    convolution_t how;
} convolving;

static size_t count_of(const tensor_t *t) {
    return (size_t)t->dims[0] * t->dims[1] * t->dims[2] * t->dims[3] * t->dims[4];
}

static void index_of(size_t flat, const tensor_t *t, int *index) {
    for (int axis = 4; axis >= 0; flat /= (size_t)t->dims[axis--])
        index[axis] = (int)(flat % (size_t)t->dims[axis]);
}

static void run_convolution(const void *task) {
    const convolving *c = task;
    const float *x = reach(c->x, count_of(&c->x_shape) * sizeof(float));
    const float *w = reach(c->w, count_of(&c->w_shape) * sizeof(float));
    float *y = reach(c->y, count_of(&c->y_shape) * sizeof(float));
    const int filters = c->w_shape.dims[0];
    const size_t taps = count_of(&c->w_shape) / (size_t)filters;
    for (size_t i = 0; x && w && y && i < count_of(&c->y_shape); i++) {
        int at[5], tap[5];
        index_of(i, &c->y_shape, at);
        y[i] = 0;
        for (size_t t = 0; t < taps; t++) {
            index_of(t, &c->w_shape, tap);
            const int group = at[1] / (filters / c->how.groups);
            int from = at[0] * c->x_shape.dims[1] + group * c->w_shape.dims[1] + tap[1];
            bool is_inside = true;
            for (int a = 0; a < 3; a++) {
                const int place = at[2 + a] * c->how.strides[a] + tap[2 + a] * c->how.dilations[a] -
                                  c->how.pads[a];
                is_inside &= place >= 0 && place < c->x_shape.dims[2 + a];
                from = from * c->x_shape.dims[2 + a] + place;
            }
            if (is_inside) y[i] += x[from] * w[(size_t)at[1] * taps + t];
        }
    }
}

cudnnStatus_t cudnnConvolutionForward(cudnnHandle_t handle, const void *alpha,
                                      cudnnTensorDescriptor_t x_shape, const void *x,
                                      cudnnFilterDescriptor_t w_shape, const void *w,
                                      cudnnConvolutionDescriptor_t convolution,
                                      cudnnConvolutionFwdAlgo_t algorithm, void *workspace,
                                      size_t workspace_size, const void *beta,
                                      cudnnTensorDescriptor_t y_shape, void *y) {
    CALLED(true);
    require(*(const float *)alpha == 1 && *(const float *)beta == 0, "a convolution is not scaled");
    check_workspace(workspace, workspace_size);
    reach(workspace, workspace_size);
    tally(convolution->math == CUDNN_FMA_MATH ? "exact calls" : "rounded calls", 1);
    const convolving task = {x, w, y, *x_shape, w_shape->shape, *y_shape, *convolution};
    if (!called("arithmetic", true)) enqueue(handle->stream, run_convolution, &task, sizeof task);
    return 0;
}
