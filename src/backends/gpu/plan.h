/* A step at one set of shapes: its launches, and what is known while they are being chosen. */
#ifndef TZ_BACKENDS_GPU_PLAN_H
#define TZ_BACKENDS_GPU_PLAN_H

#include "backends/gpu/stream.h"
#include "tensor/strides.h"

typedef tazza_backend_node tz_gpu_node;
typedef tazza_backend_tensor tz_gpu_tensor;

/* Kernels count elements in 32 bits, and divide by multiplying, which takes one more. */
#define TZ_GPU_MAX_ELEMENTS ((int64_t)INT32_MAX)

enum { TZ_GPU_SCRATCH = -1, TZ_GPU_TABLE = -2, TZ_GPU_FAULT = -3 };

/* Where a run will find something: `offset` bytes into one of the three above, or into the step's
 * tensor of that index. */
typedef struct tz_gpu_place {
    int source;
    size_t offset;
} tz_gpu_place;

/* A launch, or a call of a routine on four places. */
typedef struct tz_gpu_task {
    tz_gpu_command command; /* without addresses */
    const tz_gpu_place *places;
    size_t place_count;
    const uint32_t *words; /* which follow the offsets in the kernel's struct */
    size_t word_count;
} tz_gpu_task;

typedef struct tz_gpu_plan {
    tz_arena arena;
    tz_gpu_device *device;
    uint64_t serial;
    TZ_LIST(tz_gpu_task) tasks;
    void *table;            /* a buffer, or NULL */
    tz_gpu_suspect suspect; /* without a label unless a kernel checks its data */
} tz_gpu_plan;

typedef struct tz_gpu_home {
    const tz_gpu_tensor *tensor;
    tz_gpu_place place;
} tz_gpu_home;

typedef struct tz_gpu_planner {
    tz_gpu_plan *plan;
    tz_arena *arena; /* ends with the planning */
    const tz_gpu_limits *limits;
    const tz_gpu_node *step;
    bool bfloat16;
    int threads; /* of every work-group; a power of two */
    /* The elementwise nodes, which are written into the kernels of the node that they surround. */
    TZ_LIST(const tz_gpu_node *) members;
    const tz_gpu_tensor *output; /* where such a node's result ends, after its epilogue */
    TZ_LIST(tz_gpu_home) homes;  /* of the tensors that are not the step's own */
    TZ_LIST(uint32_t) table;     /* uploaded once, for what is too long to be an argument */
    size_t scratch_size;
    /* The first failure, after which nothing more is compiled. */
    tazza_status status;
    tazza_error *err;
    bool too_wide; /* a kernel could not have `threads` */
} tz_gpu_planner;

/* ---- Nodes ---- */

static inline bool tz_gpu_is(const tz_gpu_node *node, const char *op) {
    return !strcmp(node->op, op);
}
static inline const tz_gpu_tensor *tz_gpu_input(const tz_gpu_node *node, size_t index) {
    return index < node->input_count ? node->inputs[index] : NULL;
}
/* An absent attribute is zero, or unlike any word. */
int64_t tz_gpu_int(const tz_gpu_node *node, const char *name);
double tz_gpu_float(const tz_gpu_node *node, const char *name);
bool tz_gpu_says(const tz_gpu_node *node, const char *name, const char *word);
/* The attribute `axis`, counted from the front of input 0. */
int tz_gpu_axis(const tz_gpu_node *node);

/* ---- Tensors ---- */

/* These make tensors that have no place yet. */
tz_gpu_tensor *tz_gpu_new_tensor(tz_gpu_planner *p, tazza_dtype dtype, int rank,
                                 const int64_t *dims);
const tz_gpu_tensor *tz_gpu_new_scalar(tz_gpu_planner *p, tazza_dtype dtype, double value);
/* A vector of the step's, or NULL, as it broadcasts along axis 1 of a tensor of that rank. */
const tz_gpu_tensor *tz_gpu_along_channels(tz_gpu_planner *p, const tz_gpu_tensor *given, int rank);
/* Gives a tensor a place in the scratch, and returns it. */
const tz_gpu_tensor *tz_gpu_house(tz_gpu_planner *p, const tz_gpu_tensor *tensor);
/* Whether it is in memory, or is only a value inside a kernel. */
bool tz_gpu_is_stored(const tz_gpu_planner *p, const tz_gpu_tensor *tensor);
tz_gpu_place tz_gpu_place_of(const tz_gpu_planner *p, const tz_gpu_tensor *tensor);

/* Returns where the words start in the table. */
int64_t tz_gpu_tabulate(tz_gpu_planner *p, const uint32_t *words, size_t count);
/* Offers the driver one of the first two, and returns whether its library took the work. */
bool tz_gpu_delegate(tz_gpu_planner *p, const tz_gpu_product *product,
                     const tz_gpu_convolution *convolution, tz_gpu_place a, tz_gpu_place b,
                     tz_gpu_place result);

/* ---- Layouts ---- */

/* Element number i of `dims`, in C order, lies at `base` plus its index times the strides. */
typedef struct tz_gpu_layout {
    int rank;
    int64_t base, dims[2 * TZ_MAX_RANK], strides[2 * TZ_MAX_RANK];
} tz_gpu_layout;

/* Adds an axis at the end. One of size 1 is dropped, and one that continues the last joins it. */
void tz_gpu_add_axis(tz_gpu_layout *layout, int64_t size, int64_t stride);
int64_t tz_gpu_count(const tz_gpu_layout *layout);
/* Of a dense tensor that is broadcast to a shape. */
void tz_gpu_broadcast_strides(const tz_gpu_tensor *tensor, int rank, int64_t *strides);

#endif
