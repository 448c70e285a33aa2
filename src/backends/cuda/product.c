/* Products by cuBLASLt. Its matrices are stored by columns, so it is asked for the transpose:
 * C' = B' A', where a matrix stored by rows is its own transpose stored by columns. */
#include <stdlib.h>

#include "backends/cuda/routine.h"
#include "base/table.h"

typedef struct product_routine {
    tz_cuda_routine routine;
    cublasLtMatmulDesc_t description;
    cublasLtMatrixLayout_t a, b, c;
    cublasLtMatmulAlgo_t methods[TZ_CUDA_MAX_METHODS];
    bool is_swapped;
} product_routine;

/* How cuBLASLt is told of one matrix's transpose. */
typedef struct matrix {
    int32_t operation;
    int64_t rows, columns, leading, batch_stride;
} matrix;

static tazza_status check(const tz_cuda_device *d, cublasStatus_t result, tazza_error *err) {
    if (result == CUBLAS_STATUS_SUCCESS) return TAZZA_OK;
    return tz_fail(err, result == CUBLAS_STATUS_ALLOC_FAILED ? TAZZA_NO_MEMORY : TAZZA_BAD_DATA,
                   "cuBLASLt: %s", d->api.cublasLtGetStatusString(result));
}

#define CUBLAS_TRY(call) TZ_TRY(check(d, d->api.call, err))

static tazza_status call(const tz_cuda_device *d, tz_cuda_stream *s, const tz_cuda_routine *routine,
                         const tz_gpu_operands *operands, tazza_error *err) {
    static const float one = 1, zero = 0;
    const product_routine *p = (const product_routine *)routine;
    const void *a = tz_cuda_pointer(p->is_swapped ? operands->b : operands->a);
    const void *b = tz_cuda_pointer(p->is_swapped ? operands->a : operands->b);
    void *c = tz_cuda_pointer(operands->result);
    const size_t workspace_size = routine->workspace_sizes[routine->method];
    CUBLAS_TRY(cublasLtMatmul(d->cublas, p->description, &one, b, p->b, a, p->a, &zero, c, p->c, c,
                              p->c, &p->methods[routine->method],
                              workspace_size ? tz_cuda_pointer(operands->workspace) : NULL,
                              workspace_size, tz_cuda_current(s)));
    return TAZZA_OK;
}

static void release(const tz_cuda_device *d, tz_cuda_routine *routine) {
    product_routine *p = (product_routine *)routine;
    if (p->a) d->api.cublasLtMatrixLayoutDestroy(p->a);
    if (p->b) d->api.cublasLtMatrixLayoutDestroy(p->b);
    if (p->c) d->api.cublasLtMatrixLayoutDestroy(p->c);
    if (p->description) d->api.cublasLtMatmulDescDestroy(p->description);
    free(p);
}

void tz_cuda_swap_operands(tz_cuda_routine *product) {
    const int64_t first = product->elements[0];
    product->elements[0] = product->elements[1];
    product->elements[1] = first;
    ((product_routine *)product)->is_swapped = true;
}

/* The stride of an axis of size 1 means nothing. False if lines overlap, or are too long. */
static bool transpose_of(int64_t rows, int64_t columns, const int64_t *strides, matrix *out) {
    const int64_t down = strides[1], across = strides[2];
    if ((across == 1 || columns == 1) && (rows == 1 || down >= columns))
        *out = (matrix){CUBLAS_OP_N, columns, rows, rows == 1 ? columns : down, strides[0]};
    else if ((down == 1 || rows == 1) && (columns == 1 || across >= rows))
        *out = (matrix){CUBLAS_OP_T, rows, columns, columns == 1 ? rows : across, strides[0]};
    else
        return false;
    return out->leading <= INT32_MAX && out->columns <= INT32_MAX;
}

static int64_t extent_of(const matrix *m, int64_t batch) {
    return (batch - 1) * m->batch_stride + m->columns * m->leading;
}

static tazza_status lay_out(const tz_cuda_device *d, const matrix *m, int32_t batch,
                            cublasLtMatrixLayout_t *out, tazza_error *err) {
    CUBLAS_TRY(cublasLtMatrixLayoutCreate(out, CUDA_R_32F, (uint64_t)m->rows, (uint64_t)m->columns,
                                          m->leading));
    if (batch == 1) return TAZZA_OK;
    CUBLAS_TRY(cublasLtMatrixLayoutSetAttribute(*out, CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, &batch,
                                                sizeof batch));
    CUBLAS_TRY(cublasLtMatrixLayoutSetAttribute(*out, CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET,
                                                &m->batch_stride, sizeof m->batch_stride));
    return TAZZA_OK;
}

static tazza_status list_methods(const tz_cuda_device *d, product_routine *p, uint32_t alignment,
                                 cublasLtMatmulPreference_t preference, tazza_error *err) {
    static const cublasLtMatmulPreferenceAttributes_t alignments[] = {
        CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES,
        CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES};
    const uint64_t workspace_size = TZ_CUDA_MAX_WORKSPACE;
    CUBLAS_TRY(cublasLtMatmulPreferenceSetAttribute(preference,
                                                    CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES,
                                                    &workspace_size, sizeof workspace_size));
    for (size_t i = 0; i < TZ_COUNT(alignments); i++)
        CUBLAS_TRY(cublasLtMatmulPreferenceSetAttribute(preference, alignments[i], &alignment,
                                                        sizeof alignment));
    cublasLtMatmulHeuristicResult_t proposals[TZ_CUDA_MAX_METHODS] = {0};
    int count = 0;
    const cublasStatus_t result =
        d->api.cublasLtMatmulAlgoGetHeuristic(d->cublas, p->description, p->b, p->a, p->c, p->c,
                                              preference, TZ_CUDA_MAX_METHODS, proposals, &count);
    if (result == CUBLAS_STATUS_NOT_SUPPORTED) return TAZZA_OK;
    TZ_TRY(check(d, result, err));
    for (int i = 0; i < count; i++) {
        if (proposals[i].state != CUBLAS_STATUS_SUCCESS) continue;
        p->methods[p->routine.method_count] = proposals[i].algo;
        p->routine.workspace_sizes[p->routine.method_count++] = proposals[i].workspaceSize;
    }
    return TAZZA_OK;
}

/* Of the first element of every matrix in the batch. */
static uint32_t alignment_of(const matrix *a, const matrix *b, const matrix *c, int32_t batch) {
    const int64_t strides = batch == 1 ? 0 : a->batch_stride | b->batch_stride | c->batch_stride;
    const uint32_t bytes = (uint32_t)strides * (uint32_t)sizeof(float) | TZ_CUDA_OPERAND_ALIGNMENT;
    return bytes & -bytes;
}

tazza_status tz_cuda_describe_product(tz_cuda_device *d, const tz_gpu_product *product,
                                      tz_cuda_routine **out, tazza_error *err) {
    const int64_t m = product->m, n = product->n, k = product->k;
    matrix a, b, c;
    if (product->batch > INT32_MAX || !transpose_of(m, k, product->a_strides, &a) ||
        !transpose_of(k, n, product->b_strides, &b) ||
        !transpose_of(m, n, (const int64_t[]){m * n, n, 1}, &c))
        return TAZZA_OK;
    const int32_t batch = (int32_t)product->batch;
    /* The plain kind never rounds to TF32. Tensor cores have had bfloat16 since sm_80. */
    const cublasComputeType_t compute = product->bfloat16 && d->capability >= 80
                                            ? CUBLAS_COMPUTE_32F_FAST_16BF
                                            : CUBLAS_COMPUTE_32F;
    const int64_t problem[] = {compute,       batch,     m,           n,           k,
                               a.leading,     b.leading, a.operation, b.operation, a.batch_stride,
                               b.batch_stride};
    product_routine *p = calloc(1, sizeof *p);
    if (!p) return tz_cuda_no_memory(err);
    p->routine = (tz_cuda_routine){
        call, release, .problem = tz_hash(0, problem, sizeof problem),
        .elements = {extent_of(&a, batch), extent_of(&b, batch), extent_of(&c, batch)},
        .multiply_adds = (double)(batch * m * n) * (double)k};
    *out = &p->routine;

    if (!d->cublas) {
        cublasLtHandle_t handle = NULL;
        CUBLAS_TRY(cublasLtCreate(&handle));
        d->cublas = handle;
    }
    CUBLAS_TRY(cublasLtMatmulDescCreate(&p->description, compute, CUDA_R_32F));
    CUBLAS_TRY(cublasLtMatmulDescSetAttribute(p->description, CUBLASLT_MATMUL_DESC_TRANSA,
                                              &b.operation, sizeof b.operation));
    CUBLAS_TRY(cublasLtMatmulDescSetAttribute(p->description, CUBLASLT_MATMUL_DESC_TRANSB,
                                              &a.operation, sizeof a.operation));
    TZ_TRY(lay_out(d, &a, batch, &p->a, err));
    TZ_TRY(lay_out(d, &b, batch, &p->b, err));
    TZ_TRY(lay_out(d, &c, batch, &p->c, err));
    cublasLtMatmulPreference_t preference = NULL;
    CUBLAS_TRY(cublasLtMatmulPreferenceCreate(&preference));
    const tazza_status status =
        list_methods(d, p, alignment_of(&a, &b, &c, batch), preference, err);
    d->api.cublasLtMatmulPreferenceDestroy(preference);
    return status;
}
