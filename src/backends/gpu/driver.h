/* What the GPU core asks of a driver. The core chooses nodes, writes kernels, caches them and keeps
 * the order of work; a driver only talks to its API. The two make one plug-in.
 *
 * Any thread may call any function, and several at once, though never with the same stream.
 * A function that fails writes `err->message`. Exhausted device memory is TAZZA_NO_MEMORY. */
#ifndef TZ_BACKENDS_GPU_DRIVER_H
#define TZ_BACKENDS_GPU_DRIVER_H

#include "tazza/backend.h"

typedef enum tz_gpu_dialect { TZ_GPU_OPENCL, TZ_GPU_CUDA } tz_gpu_dialect;

typedef struct tz_gpu_limits {
    char name[128];     /* for messages */
    char identity[512]; /* all that a compiled kernel depends on: device, compiler, options */
    int threads;        /* in a work-group */
    int units;          /* work-groups that run at once, roughly */
    size_t local_size;  /* bytes of local (shared) memory for a work-group */
    size_t buffer_size; /* of one allocation */
    size_t alignment;   /* that its libraries want of tensors; 0 for no more than 64 */
    bool doubles;
} tz_gpu_limits;

/* A place in device memory. The buffer is a handle from `allocate`, or the caller's own. */
typedef struct tz_gpu_address {
    void *buffer;
    size_t offset;
} tz_gpu_address;

/* ---- Generated kernels ---- */

enum { TZ_GPU_MAX_BUFFERS = 72, TZ_GPU_MAX_SIZES = 1024 };

/* Every source is complete, includes no header, and has one kernel, which has this name and C
 * linkage. Its parameters are some pointers, and last one struct by value. */
#define TZ_GPU_KERNEL_NAME "tazza_kernel"

/* One-dimensional, and with no dynamic local memory. */
typedef struct tz_gpu_launch {
    void *kernel;
    uint32_t groups, threads;
    void *const *buffers; /* none is NULL; the offsets into them are among the sizes */
    size_t buffer_count;
    const void *sizes; /* the struct */
    size_t sizes_size;
} tz_gpu_launch;

/* ---- Work that a library can take over ---- */

/* C = A B in float32, `batch` times. Element (i, j) of matrix number n lies at
 * n * strides[0] + i * strides[1] + j * strides[2], counted in elements. A batch stride may be 0,
 * and one of the other two is 1. C is dense, with rows of n. No size is 0. */
typedef struct tz_gpu_product {
    int64_t batch, m, n, k;
    int64_t a_strides[3], b_strides[3];
    bool bfloat16; /* the caller allows the operands to be rounded to it */
} tz_gpu_product;

/* ONNX's Conv in float32, with no bias, on dense tensors: X is [batch, channels, input...], W is
 * [filters, channels / groups, kernel...] and Y is [batch, filters, output...]. There are always
 * three spatial axes, of which all but the last `rank` have size 1. No size is 0. */
typedef struct tz_gpu_convolution {
    int rank;
    int64_t batch, channels, filters, groups;
    int64_t input[3], output[3], kernel[3], strides[3], dilations[3], before[3], after[3];
    bool bfloat16;
} tz_gpu_convolution;

/* `handle` is left NULL to decline, and then a generated kernel does the work. */
typedef struct tz_gpu_routine {
    void *handle;
    size_t workspace_size;
} tz_gpu_routine;

/* A, B and C; or X, W and Y. A bias or an epilogue follows as a generated kernel. Each address is
 * a multiple of `limits.alignment`, unless it is in a caller's own buffer. */
typedef struct tz_gpu_operands {
    tz_gpu_address a, b, result, workspace;
} tz_gpu_operands;

typedef struct tz_gpu_driver {
    tz_gpu_dialect dialect;

    /* `argument` follows the colon in "cuda:1", or is "0". A device is opened once in a process,
     * serves all sessions, and is never closed. TAZZA_UNSUPPORTED says that it or the driver is
     * missing. `limits` arrives zeroed. */
    tazza_status (*open)(const char *argument, void **device, tz_gpu_limits *limits,
                         tazza_error *err);

    /* As in tazza_backend_memory. */
    tazza_status (*allocate)(void *device, size_t size, void **buffer, tazza_error *err);
    void (*release)(void *device, void *buffer);
    tazza_status (*open_stream)(void *device, void **stream, tazza_error *err);
    void (*close_stream)(void *device, void *stream);
    tazza_status (*upload)(void *device, void *stream, tz_gpu_address to, const void *from,
                           size_t size, tazza_error *err);
    tazza_status (*download)(void *device, void *stream, tz_gpu_address from, void *to, size_t size,
                             tazza_error *err);
    tazza_status (*finish)(void *device, void *stream, tazza_error *err);

    /* `*binary` comes from malloc, and the core frees it. A failure quotes the compiler's log. */
    tazza_status (*compile)(void *device, const char *source, void **binary, size_t *size,
                            tazza_error *err);
    /* Of what `compile` gave, now or in another process with the same identity. `*threads` is the
     * largest work-group that the kernel can have. */
    tazza_status (*load)(void *device, const void *binary, size_t size, void **kernel, int *threads,
                         tazza_error *err);
    void (*unload)(void *device, void *kernel);
    tazza_status (*launch)(void *device, void *stream, const tz_gpu_launch *launch,
                           tazza_error *err);

    /* These four may be NULL. A routine is made for each plan, and is called on one stream. */
    tazza_status (*plan_product)(void *device, const tz_gpu_product *product,
                                 tz_gpu_routine *routine, tazza_error *err);
    tazza_status (*plan_convolution)(void *device, const tz_gpu_convolution *convolution,
                                     tz_gpu_routine *routine, tazza_error *err);
    tazza_status (*call)(void *device, void *stream, void *routine, const tz_gpu_operands *operands,
                         tazza_error *err);
    void (*release_routine)(void *device, void *routine);

    /* These four may be NULL. With them, the core holds launches and calls back until the next
     * upload, download or finish. The first time that it meets such a list, it issues it as it is.
     * The second time, with every address the same, it issues it between `record` and `seal`, which
     * must run nothing; then, and from then on, it calls `replay`. `seal` follows every `record`
     * that succeeded, even if a launch failed. After any failure here, the core issues that list
     * plainly. `forget` may come while a replay is still under way. */
    tazza_status (*record)(void *device, void *stream, tazza_error *err);
    tazza_status (*seal)(void *device, void *stream, void **recording, tazza_error *err);
    tazza_status (*replay)(void *device, void *stream, void *recording, tazza_error *err);
    void (*forget)(void *device, void *recording);
} tz_gpu_driver;

#endif
