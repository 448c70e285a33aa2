/* Holds src/backends/cuda/abi.h to NVIDIA's headers. It only has to compile. */
#include "backends/cuda/abi.h"

#ifdef TZ_CUDA_HEADERS
#define SAME_VALUE(name, value) _Static_assert((name) == (value), #name);
#define IS_INT(name) _Static_assert(sizeof(name) == sizeof(int), #name);
#define IS_POINTER(name) \
    _Static_assert(__builtin_classify_type((name)0) == __builtin_classify_type(NULL), #name);
/* NOLINTNEXTLINE(bugprone-macro-parentheses): these are parts of a type */
#define SAME_TYPE(result, name, parameters) \
    _Static_assert(__builtin_types_compatible_p(__typeof__(name), result parameters), #name);
#define SAME_PLACE(member)                                                \
    _Static_assert(offsetof(tz_cublas_proposal, member) ==                \
                       offsetof(cublasLtMatmulHeuristicResult_t, member), \
                   #member)

TZ_CUDA_CONSTANTS(SAME_VALUE)
TZ_CUDA_ENUMS(IS_INT)
TZ_CUDA_HANDLES(IS_POINTER)
TZ_CUDA_FUNCTIONS(SAME_TYPE)
_Static_assert(sizeof(CUdeviceptr) == sizeof(unsigned long long), "CUdeviceptr");
_Static_assert(sizeof(tz_cublas_algorithm) == sizeof(cublasLtMatmulAlgo_t), "an algorithm");
_Static_assert(sizeof(tz_cublas_proposal) == sizeof(cublasLtMatmulHeuristicResult_t), "a proposal");
SAME_PLACE(algo);
SAME_PLACE(workspaceSize);
SAME_PLACE(state);
#endif
