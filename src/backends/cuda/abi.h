/* The part of NVIDIA's four libraries that the plug-in uses, which is the same in CUDA 12 and 13.
 * Stating it here lets the plug-in be built with no toolkit. With TZ_CUDA_HEADERS the types are
 * NVIDIA's own, and tests/cuda/abi.c holds every line of this file to them. */
#ifndef TZ_BACKENDS_CUDA_ABI_H
#define TZ_BACKENDS_CUDA_ABI_H

#include <stddef.h>
#include <stdint.h>

#define TZ_CUDA_CONSTANTS(X)                                      \
    X(CUDA_SUCCESS, 0)                                            \
    X(CUDA_ERROR_OUT_OF_MEMORY, 2)                                \
    X(CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK, 1)               \
    X(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK, 8)         \
    X(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, 16)               \
    X(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, 75)           \
    X(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, 76)           \
    X(CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK, 0)                 \
    X(CU_STREAM_DEFAULT, 0)                                       \
    X(CU_STREAM_NON_BLOCKING, 1)                                  \
    X(CU_STREAM_CAPTURE_MODE_RELAXED, 2)                          \
    X(NVRTC_SUCCESS, 0)                                           \
    X(NVRTC_ERROR_OUT_OF_MEMORY, 1)                               \
    X(CUDA_R_32F, 0)                                              \
    X(CUBLAS_STATUS_SUCCESS, 0)                                   \
    X(CUBLAS_STATUS_ALLOC_FAILED, 3)                              \
    X(CUBLAS_STATUS_NOT_SUPPORTED, 15)                            \
    X(CUBLAS_OP_N, 0)                                             \
    X(CUBLAS_OP_T, 1)                                             \
    X(CUBLAS_COMPUTE_32F, 68)                                     \
    X(CUBLAS_COMPUTE_32F_FAST_16BF, 75)                           \
    X(CUBLASLT_MATMUL_DESC_TRANSA, 3)                             \
    X(CUBLASLT_MATMUL_DESC_TRANSB, 4)                             \
    X(CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, 5)                      \
    X(CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET, 6)             \
    X(CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, 1)                \
    X(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, 5)              \
    X(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES, 6)              \
    X(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, 7)              \
    X(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES, 8)              \
    X(CUDNN_STATUS_SUCCESS, 0)                                    \
    X(CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED, 4004) \
    X(CUDNN_DATA_FLOAT, 0)                                        \
    X(CUDNN_TENSOR_NCHW, 0)                                       \
    X(CUDNN_CROSS_CORRELATION, 1)                                 \
    X(CUDNN_TENSOR_OP_MATH, 1)                                    \
    X(CUDNN_FMA_MATH, 3)                                          \
    X(CUDNN_CONVOLUTION_FWD_ALGO_IMPLICIT_GEMM, 0)                \
    X(CUDNN_CONVOLUTION_FWD_ALGO_IMPLICIT_PRECOMP_GEMM, 1)        \
    X(CUDNN_CONVOLUTION_FWD_ALGO_GEMM, 2)                         \
    X(CUDNN_CONVOLUTION_FWD_ALGO_WINOGRAD, 6)                     \
    X(CUDNN_CONVOLUTION_FWD_ALGO_WINOGRAD_NONFUSED, 7)

/* clang-format off */
/* Each is passed as an int. */
#define TZ_CUDA_ENUMS(X) \
    X(CUresult) X(CUdevice) X(CUdevice_attribute) X(CUfunction_attribute) X(CUstreamCaptureMode) \
    X(nvrtcResult) X(cudaDataType) X(cublasStatus_t) X(cublasComputeType_t) \
    X(cublasLtMatmulDescAttributes_t) X(cublasLtMatrixLayoutAttribute_t) \
    X(cublasLtMatmulPreferenceAttributes_t) X(cudnnStatus_t) X(cudnnDataType_t) \
    X(cudnnTensorFormat_t) X(cudnnConvolutionMode_t) X(cudnnMathType_t) \
    X(cudnnConvolutionFwdAlgo_t)

/* Each is a pointer. */
#define TZ_CUDA_HANDLES(X) \
    X(CUcontext) X(CUstream) X(CUmodule) X(CUfunction) X(CUgraph) X(CUgraphExec) X(nvrtcProgram) \
    X(cublasLtHandle_t) X(cublasLtMatmulDesc_t) X(cublasLtMatrixLayout_t) \
    X(cublasLtMatmulPreference_t) X(cudnnHandle_t) X(cudnnTensorDescriptor_t) \
    X(cudnnFilterDescriptor_t) X(cudnnConvolutionDescriptor_t)
/* clang-format on */

typedef struct tz_cublas_algorithm {
    uint64_t data[8];
} tz_cublas_algorithm;

typedef struct tz_cublas_proposal {
    tz_cublas_algorithm algo;
    size_t workspaceSize;
    int state;
    float wavesCount;
    int reserved[4];
} tz_cublas_proposal;

#ifdef TZ_CUDA_HEADERS
#include <cublasLt.h>
#include <cuda.h>
#include <cudnn.h>
#include <nvrtc.h>
#else
#define TZ_DEFINE_CONSTANT(name, value) name = (value),
/* NOLINTBEGIN(bugprone-macro-parentheses): these are parts of declarations */
#define TZ_DEFINE_ENUM(name) typedef int name;
#define TZ_DEFINE_HANDLE(name) typedef struct name##_object *name;
/* NOLINTEND(bugprone-macro-parentheses) */
enum { TZ_CUDA_CONSTANTS(TZ_DEFINE_CONSTANT) };
TZ_CUDA_ENUMS(TZ_DEFINE_ENUM)
TZ_CUDA_HANDLES(TZ_DEFINE_HANDLE)
typedef unsigned long long CUdeviceptr;
typedef tz_cublas_algorithm cublasLtMatmulAlgo_t;
typedef tz_cublas_proposal cublasLtMatmulHeuristicResult_t;
#endif

/* X(result, exported name, parameters) */

#define TZ_CUDA_DRIVER_FUNCTIONS(X)                                                                \
    X(CUresult, cuInit, (unsigned flags))                                                          \
    X(CUresult, cuDriverGetVersion, (int *version))                                                \
    X(CUresult, cuGetErrorString, (CUresult error, const char **text))                             \
    X(CUresult, cuDeviceGetCount, (int *count))                                                    \
    X(CUresult, cuDeviceGet, (CUdevice * device, int ordinal))                                     \
    X(CUresult, cuDeviceGetName, (char *name, int size, CUdevice device))                          \
    X(CUresult, cuDeviceGetAttribute, (int *value, CUdevice_attribute which, CUdevice device))     \
    X(CUresult, cuDeviceTotalMem_v2, (size_t * size, CUdevice device))                             \
    X(CUresult, cuDevicePrimaryCtxRetain, (CUcontext * context, CUdevice device))                  \
    X(CUresult, cuCtxPushCurrent_v2, (CUcontext context))                                          \
    X(CUresult, cuCtxPopCurrent_v2, (CUcontext * context))                                         \
    X(CUresult, cuMemAlloc_v2, (CUdeviceptr * address, size_t size))                               \
    X(CUresult, cuMemFree_v2, (CUdeviceptr address))                                               \
    X(CUresult, cuMemAllocHost_v2, (void **memory, size_t size))                                   \
    X(CUresult, cuMemFreeHost, (void *memory))                                                     \
    X(CUresult, cuMemcpyHtoDAsync_v2,                                                              \
      (CUdeviceptr to, const void *from, size_t size, CUstream stream))                            \
    X(CUresult, cuMemcpyDtoHAsync_v2, (void *to, CUdeviceptr from, size_t size, CUstream stream))  \
    X(CUresult, cuStreamCreate, (CUstream * stream, unsigned flags))                               \
    X(CUresult, cuStreamDestroy_v2, (CUstream stream))                                             \
    X(CUresult, cuStreamSynchronize, (CUstream stream))                                            \
    X(CUresult, cuStreamBeginCapture_v2, (CUstream stream, CUstreamCaptureMode mode))              \
    X(CUresult, cuStreamEndCapture, (CUstream stream, CUgraph * graph))                            \
    X(CUresult, cuGraphInstantiateWithFlags,                                                       \
      (CUgraphExec * made, CUgraph graph, unsigned long long flags))                               \
    X(CUresult, cuGraphLaunch, (CUgraphExec graph, CUstream stream))                               \
    X(CUresult, cuGraphDestroy, (CUgraph graph))                                                   \
    X(CUresult, cuGraphExecDestroy, (CUgraphExec graph))                                           \
    X(CUresult, cuModuleLoadData, (CUmodule * module, const void *image))                          \
    X(CUresult, cuModuleUnload, (CUmodule module))                                                 \
    X(CUresult, cuModuleGetFunction, (CUfunction * function, CUmodule module, const char *name))   \
    X(CUresult, cuFuncGetAttribute, (int *value, CUfunction_attribute which, CUfunction function)) \
    X(CUresult, cuLaunchKernel,                                                                    \
      (CUfunction function, unsigned grid_x, unsigned grid_y, unsigned grid_z, unsigned block_x,   \
       unsigned block_y, unsigned block_z, unsigned shared_size, CUstream stream,                  \
       void **parameters, void **extra))

#define TZ_NVRTC_FUNCTIONS(X)                                                          \
    X(const char *, nvrtcGetErrorString, (nvrtcResult result))                         \
    X(nvrtcResult, nvrtcVersion, (int *major, int *minor))                             \
    X(nvrtcResult, nvrtcGetNumSupportedArchs, (int *count))                            \
    X(nvrtcResult, nvrtcGetSupportedArchs, (int *architectures))                       \
    X(nvrtcResult, nvrtcCreateProgram,                                                 \
      (nvrtcProgram * program, const char *source, const char *name, int header_count, \
       const char *const *headers, const char *const *header_names))                   \
    X(nvrtcResult, nvrtcDestroyProgram, (nvrtcProgram * program))                      \
    X(nvrtcResult, nvrtcCompileProgram,                                                \
      (nvrtcProgram program, int count, const char *const *options))                   \
    X(nvrtcResult, nvrtcGetProgramLogSize, (nvrtcProgram program, size_t * size))      \
    X(nvrtcResult, nvrtcGetProgramLog, (nvrtcProgram program, char *log))              \
    X(nvrtcResult, nvrtcGetCUBINSize, (nvrtcProgram program, size_t * size))           \
    X(nvrtcResult, nvrtcGetCUBIN, (nvrtcProgram program, char *cubin))                 \
    X(nvrtcResult, nvrtcGetPTXSize, (nvrtcProgram program, size_t * size))             \
    X(nvrtcResult, nvrtcGetPTX, (nvrtcProgram program, char *ptx))

#define TZ_CUBLAS_FUNCTIONS(X)                                                                   \
    X(const char *, cublasLtGetStatusString, (cublasStatus_t status))                            \
    X(cublasStatus_t, cublasLtCreate, (cublasLtHandle_t * handle))                               \
    X(cublasStatus_t, cublasLtMatmulDescCreate,                                                  \
      (cublasLtMatmulDesc_t * product, cublasComputeType_t compute, cudaDataType scale))         \
    X(cublasStatus_t, cublasLtMatmulDescSetAttribute,                                            \
      (cublasLtMatmulDesc_t product, cublasLtMatmulDescAttributes_t which, const void *value,    \
       size_t size))                                                                             \
    X(cublasStatus_t, cublasLtMatmulDescDestroy, (cublasLtMatmulDesc_t product))                 \
    X(cublasStatus_t, cublasLtMatrixLayoutCreate,                                                \
      (cublasLtMatrixLayout_t * layout, cudaDataType type, uint64_t rows, uint64_t columns,      \
       int64_t leading))                                                                         \
    X(cublasStatus_t, cublasLtMatrixLayoutSetAttribute,                                          \
      (cublasLtMatrixLayout_t layout, cublasLtMatrixLayoutAttribute_t which, const void *value,  \
       size_t size))                                                                             \
    X(cublasStatus_t, cublasLtMatrixLayoutDestroy, (cublasLtMatrixLayout_t layout))              \
    X(cublasStatus_t, cublasLtMatmulPreferenceCreate, (cublasLtMatmulPreference_t * preference)) \
    X(cublasStatus_t, cublasLtMatmulPreferenceSetAttribute,                                      \
      (cublasLtMatmulPreference_t preference, cublasLtMatmulPreferenceAttributes_t which,        \
       const void *value, size_t size))                                                          \
    X(cublasStatus_t, cublasLtMatmulPreferenceDestroy, (cublasLtMatmulPreference_t preference))  \
    X(cublasStatus_t, cublasLtMatmulAlgoGetHeuristic,                                            \
      (cublasLtHandle_t handle, cublasLtMatmulDesc_t product, cublasLtMatrixLayout_t a,          \
       cublasLtMatrixLayout_t b, cublasLtMatrixLayout_t c, cublasLtMatrixLayout_t d,             \
       cublasLtMatmulPreference_t preference, int most,                                          \
       cublasLtMatmulHeuristicResult_t *proposals, int *count))                                  \
    X(cublasStatus_t, cublasLtMatmul,                                                            \
      (cublasLtHandle_t handle, cublasLtMatmulDesc_t product, const void *alpha, const void *a,  \
       cublasLtMatrixLayout_t a_layout, const void *b, cublasLtMatrixLayout_t b_layout,          \
       const void *beta, const void *c, cublasLtMatrixLayout_t c_layout, void *d,                \
       cublasLtMatrixLayout_t d_layout, const cublasLtMatmulAlgo_t *algorithm, void *workspace,  \
       size_t workspace_size, CUstream stream))

#define TZ_CUDNN_FUNCTIONS(X)                                                                      \
    X(const char *, cudnnGetErrorString, (cudnnStatus_t status))                                   \
    X(cudnnStatus_t, cudnnCreate, (cudnnHandle_t * handle))                                        \
    X(cudnnStatus_t, cudnnDestroy, (cudnnHandle_t handle))                                         \
    X(cudnnStatus_t, cudnnSetStream, (cudnnHandle_t handle, CUstream stream))                      \
    X(cudnnStatus_t, cudnnCreateTensorDescriptor, (cudnnTensorDescriptor_t * tensor))              \
    X(cudnnStatus_t, cudnnSetTensorNdDescriptor,                                                   \
      (cudnnTensorDescriptor_t tensor, cudnnDataType_t type, int rank, const int *dims,            \
       const int *strides))                                                                        \
    X(cudnnStatus_t, cudnnDestroyTensorDescriptor, (cudnnTensorDescriptor_t tensor))               \
    X(cudnnStatus_t, cudnnCreateFilterDescriptor, (cudnnFilterDescriptor_t * filter))              \
    X(cudnnStatus_t, cudnnSetFilterNdDescriptor,                                                   \
      (cudnnFilterDescriptor_t filter, cudnnDataType_t type, cudnnTensorFormat_t format, int rank, \
       const int *dims))                                                                           \
    X(cudnnStatus_t, cudnnDestroyFilterDescriptor, (cudnnFilterDescriptor_t filter))               \
    X(cudnnStatus_t, cudnnCreateConvolutionDescriptor,                                             \
      (cudnnConvolutionDescriptor_t * convolution))                                                \
    X(cudnnStatus_t, cudnnSetConvolutionNdDescriptor,                                              \
      (cudnnConvolutionDescriptor_t convolution, int rank, const int *pads, const int *strides,    \
       const int *dilations, cudnnConvolutionMode_t mode, cudnnDataType_t compute))                \
    X(cudnnStatus_t, cudnnSetConvolutionGroupCount,                                                \
      (cudnnConvolutionDescriptor_t convolution, int groups))                                      \
    X(cudnnStatus_t, cudnnSetConvolutionMathType,                                                  \
      (cudnnConvolutionDescriptor_t convolution, cudnnMathType_t math))                            \
    X(cudnnStatus_t, cudnnDestroyConvolutionDescriptor,                                            \
      (cudnnConvolutionDescriptor_t convolution))                                                  \
    X(cudnnStatus_t, cudnnGetConvolutionForwardWorkspaceSize,                                      \
      (cudnnHandle_t handle, cudnnTensorDescriptor_t x, cudnnFilterDescriptor_t w,                 \
       cudnnConvolutionDescriptor_t convolution, cudnnTensorDescriptor_t y,                        \
       cudnnConvolutionFwdAlgo_t algorithm, size_t * size))                                        \
    X(cudnnStatus_t, cudnnConvolutionForward,                                                      \
      (cudnnHandle_t handle, const void *alpha, cudnnTensorDescriptor_t x_shape, const void *x,    \
       cudnnFilterDescriptor_t w_shape, const void *w, cudnnConvolutionDescriptor_t convolution,   \
       cudnnConvolutionFwdAlgo_t algorithm, void *workspace, size_t workspace_size,                \
       const void *beta, cudnnTensorDescriptor_t y_shape, void *y))

#define TZ_CUDA_FUNCTIONS(X) \
    TZ_CUDA_DRIVER_FUNCTIONS(X) TZ_NVRTC_FUNCTIONS(X) TZ_CUBLAS_FUNCTIONS(X) TZ_CUDNN_FUNCTIONS(X)

#endif
