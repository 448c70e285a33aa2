/* The part of OpenCL 1.2 that the driver uses. It is loaded when a device is opened, so Tazza
 * builds and loads without it. tests/c/test_opencl_api.c holds these lists to the Khronos headers.
 */
#ifndef TZ_BACKENDS_OPENCL_API_H
#define TZ_BACKENDS_OPENCL_API_H

#include "base/status.h"

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): the standard's own tags */
typedef struct _cl_platform_id *tz_cl_platform;
typedef struct _cl_device_id *tz_cl_device;
typedef struct _cl_context *tz_cl_context;
typedef struct _cl_command_queue *tz_cl_queue;
typedef struct _cl_mem *tz_cl_memory;
typedef struct _cl_program *tz_cl_program;
typedef struct _cl_kernel *tz_cl_kernel;
typedef struct _cl_event *tz_cl_event;
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */

#define TZ_CL_CONSTANTS(X)                    \
    X(MEM_OBJECT_ALLOCATION_FAILURE, -4)      \
    X(OUT_OF_RESOURCES, -5)                   \
    X(OUT_OF_HOST_MEMORY, -6)                 \
    X(INVALID_BUFFER_SIZE, -61)               \
    X(MEM_READ_WRITE, 1)                      \
    X(DEVICE_TYPE_CPU, 2)                     \
    X(DEVICE_TYPE_GPU, 4)                     \
    X(DEVICE_TYPE_ACCELERATOR, 8)             \
    X(FP_CORRECTLY_ROUNDED_DIVIDE_SQRT, 0x80) \
    X(DEVICE_MAX_COMPUTE_UNITS, 0x1002)       \
    X(DEVICE_MAX_WORK_GROUP_SIZE, 0x1004)     \
    X(DEVICE_MAX_WORK_ITEM_SIZES, 0x1005)     \
    X(DEVICE_MAX_MEM_ALLOC_SIZE, 0x1010)      \
    X(DEVICE_MAX_PARAMETER_SIZE, 0x1017)      \
    X(DEVICE_SINGLE_FP_CONFIG, 0x101B)        \
    X(DEVICE_GLOBAL_MEM_SIZE, 0x101F)         \
    X(DEVICE_LOCAL_MEM_SIZE, 0x1023)          \
    X(DEVICE_COMPILER_AVAILABLE, 0x1028)      \
    X(DEVICE_NAME, 0x102B)                    \
    X(DRIVER_VERSION, 0x102D)                 \
    X(DEVICE_VERSION, 0x102F)                 \
    X(DEVICE_PLATFORM, 0x1031)                \
    X(DEVICE_DOUBLE_FP_CONFIG, 0x1032)        \
    X(CONTEXT_PLATFORM, 0x1084)               \
    X(MEM_SIZE, 0x1102)                       \
    X(PROGRAM_BINARY_SIZES, 0x1165)           \
    X(PROGRAM_BINARIES, 0x1166)               \
    X(PROGRAM_BUILD_LOG, 0x1183)              \
    X(KERNEL_WORK_GROUP_SIZE, 0x11B0)

/* The ends of the functions that ask for a fact, and of those that queue work. */
#define TZ_CL_QUERY uint32_t, size_t, void *, size_t *
#define TZ_CL_EVENTS uint32_t, const tz_cl_event *, tz_cl_event *

#define TZ_CL_FUNCTIONS(X)                                                                     \
    X(int32_t, GetPlatformIDs, uint32_t, tz_cl_platform *, uint32_t *)                         \
    X(int32_t, GetDeviceIDs, tz_cl_platform, uint64_t, uint32_t, tz_cl_device *, uint32_t *)   \
    X(int32_t, GetDeviceInfo, tz_cl_device, TZ_CL_QUERY)                                       \
    X(tz_cl_context, CreateContext, const intptr_t *, uint32_t, const tz_cl_device *,          \
      void (*)(const char *, const void *, size_t, void *), void *, int32_t *)                 \
    X(tz_cl_queue, CreateCommandQueue, tz_cl_context, tz_cl_device, uint64_t, int32_t *)       \
    X(int32_t, ReleaseCommandQueue, tz_cl_queue)                                               \
    X(int32_t, Finish, tz_cl_queue)                                                            \
    X(tz_cl_memory, CreateBuffer, tz_cl_context, uint64_t, size_t, void *, int32_t *)          \
    X(int32_t, GetMemObjectInfo, tz_cl_memory, TZ_CL_QUERY)                                    \
    X(int32_t, ReleaseMemObject, tz_cl_memory)                                                 \
    X(int32_t, EnqueueWriteBuffer, tz_cl_queue, tz_cl_memory, uint32_t, size_t, size_t,        \
      const void *, TZ_CL_EVENTS)                                                              \
    X(int32_t, EnqueueReadBuffer, tz_cl_queue, tz_cl_memory, uint32_t, size_t, size_t, void *, \
      TZ_CL_EVENTS)                                                                            \
    X(tz_cl_program, CreateProgramWithSource, tz_cl_context, uint32_t, const char **,          \
      const size_t *, int32_t *)                                                               \
    X(tz_cl_program, CreateProgramWithBinary, tz_cl_context, uint32_t, const tz_cl_device *,   \
      const size_t *, const unsigned char **, int32_t *, int32_t *)                            \
    X(int32_t, BuildProgram, tz_cl_program, uint32_t, const tz_cl_device *, const char *,      \
      void (*)(tz_cl_program, void *), void *)                                                 \
    X(int32_t, GetProgramInfo, tz_cl_program, TZ_CL_QUERY)                                     \
    X(int32_t, GetProgramBuildInfo, tz_cl_program, tz_cl_device, TZ_CL_QUERY)                  \
    X(int32_t, ReleaseProgram, tz_cl_program)                                                  \
    X(tz_cl_kernel, CreateKernel, tz_cl_program, const char *, int32_t *)                      \
    X(int32_t, GetKernelWorkGroupInfo, tz_cl_kernel, tz_cl_device, TZ_CL_QUERY)                \
    X(int32_t, SetKernelArg, tz_cl_kernel, uint32_t, size_t, const void *)                     \
    X(int32_t, ReleaseKernel, tz_cl_kernel)                                                    \
    X(int32_t, EnqueueNDRangeKernel, tz_cl_queue, tz_cl_kernel, uint32_t, const size_t *,      \
      const size_t *, const size_t *, TZ_CL_EVENTS)

#define TZ_CL_CONSTANT(name, value) TZ_CL_##name = (value),
enum { TZ_CL_CONSTANTS(TZ_CL_CONSTANT) };

#define TZ_CL_POINTER(result, name, ...) result (*name)(__VA_ARGS__);
typedef struct tz_cl_api {
    TZ_CL_FUNCTIONS(TZ_CL_POINTER)
} tz_cl_api;

/* TAZZA_UNSUPPORTED if the library is missing. */
tazza_status tz_cl_load(tz_cl_api *api, tazza_error *err);
/* Turns what a function returned into a status. `doing` completes "cannot ...". */
tazza_status tz_cl_check(int32_t code, const char *doing, tazza_error *err);

#endif
