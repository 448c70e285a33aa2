#include "backends/gpu/plan.h"

#include <inttypes.h>

/* ---- Nodes ---- */

int64_t tz_gpu_int(const tz_gpu_node *node, const char *name) {
    const tazza_backend_attribute *attribute = tazza_backend_find(node, name);
    return attribute && attribute->ints ? attribute->ints[0] : 0;
}

double tz_gpu_float(const tz_gpu_node *node, const char *name) {
    const tazza_backend_attribute *attribute = tazza_backend_find(node, name);
    return attribute && attribute->floats ? attribute->floats[0] : (double)tz_gpu_int(node, name);
}

bool tz_gpu_says(const tz_gpu_node *node, const char *name, const char *word) {
    const tazza_backend_attribute *attribute = tazza_backend_find(node, name);
    return attribute && attribute->strings && !strcmp(attribute->strings[0].data, word);
}

int tz_gpu_axis(const tz_gpu_node *node) {
    const int64_t axis = tz_gpu_int(node, "axis");
    return (int)(axis < 0 ? axis + node->inputs[0]->rank : axis);
}

/* ---- Tensors ---- */

tz_gpu_tensor *tz_gpu_new_tensor(tz_gpu_planner *p, tazza_dtype dtype, int rank,
                                 const int64_t *dims) {
    tz_gpu_tensor *tensor = TZ_NEW(p->arena, tz_gpu_tensor, 1);
    *tensor = (tz_gpu_tensor){.index = -1,
                              .dtype = dtype,
                              .element_size = tazza_dtype_size(dtype),
                              .rank = rank,
                              .dims = tz_arena_copy(p->arena, dims, (size_t)rank, sizeof *dims),
                              .count = tz_dims_product(dims, 0, rank)};
    return tensor;
}

const tz_gpu_tensor *tz_gpu_new_scalar(tz_gpu_planner *p, tazza_dtype dtype, double value) {
    tz_gpu_tensor *tensor = tz_gpu_new_tensor(p, dtype, 0, &(int64_t){0});
    void *element = TZ_NEW(p->arena, double, 1);
    tz_store_f64(dtype, element, 0, value);
    tensor->known = element;
    return tensor;
}

const tz_gpu_tensor *tz_gpu_along_channels(tz_gpu_planner *p, const tz_gpu_tensor *given,
                                           int rank) {
    if (!given) return NULL;
    tz_gpu_tensor *tensor = tz_arena_copy(p->arena, given, 1, sizeof *given);
    int64_t *dims = TZ_NEW(p->arena, int64_t, rank - 1);
    for (int axis = 0; axis < rank - 1; axis++) dims[axis] = axis ? 1 : given->count;
    tensor->rank = rank - 1;
    tensor->dims = dims;
    return tensor;
}

static tz_gpu_place reserve(tz_gpu_planner *p, size_t size) {
    const size_t offset =
        (size_t)tz_round_up((int64_t)p->scratch_size, (int64_t)p->limits->alignment);
    p->scratch_size = offset + size;
    return (tz_gpu_place){TZ_GPU_SCRATCH, offset};
}

const tz_gpu_tensor *tz_gpu_house(tz_gpu_planner *p, const tz_gpu_tensor *tensor) {
    if (tensor->count > TZ_GPU_MAX_ELEMENTS && !p->status)
        p->status = tz_fail(p->err, TAZZA_UNSUPPORTED,
                            "it needs a temporary of %" PRId64 " elements; the most is %" PRId64,
                            tensor->count, TZ_GPU_MAX_ELEMENTS);
    TZ_PUSH(p->arena, p->homes,
            (tz_gpu_home){tensor, reserve(p, (size_t)tensor->count * tensor->element_size)});
    return tensor;
}

static const tz_gpu_home *home_of(const tz_gpu_planner *p, const tz_gpu_tensor *tensor) {
    for (size_t i = 0; i < p->homes.count; i++)
        if (p->homes.items[i].tensor == tensor) return &p->homes.items[i];
    return NULL;
}

bool tz_gpu_is_stored(const tz_gpu_planner *p, const tz_gpu_tensor *tensor) {
    return home_of(p, tensor) ||
           (tensor->index >= 0 &&
            (size_t)tensor->index < p->step->input_count + p->step->output_count);
}

tz_gpu_place tz_gpu_place_of(const tz_gpu_planner *p, const tz_gpu_tensor *tensor) {
    const tz_gpu_home *home = home_of(p, tensor);
    return home ? home->place : (tz_gpu_place){tensor->index, 0};
}

int64_t tz_gpu_tabulate(tz_gpu_planner *p, const uint32_t *words, size_t count) {
    for (size_t i = 0; i < count; i++) TZ_PUSH(p->arena, p->table, words[i]);
    return (int64_t)(p->table.count - count);
}

/* ---- Libraries ---- */

typedef struct held_routine {
    const tz_gpu_device *device;
    tz_gpu_routine routine;
} held_routine;

static void release_routine(void *argument) {
    const held_routine *held = argument;
    if (held->routine.handle)
        held->device->driver->release_routine(held->device->handle, held->routine.handle);
}

bool tz_gpu_delegate(tz_gpu_planner *p, const tz_gpu_product *product,
                     const tz_gpu_convolution *convolution, tz_gpu_place a, tz_gpu_place b,
                     tz_gpu_place result) {
    tz_gpu_plan *plan = p->plan;
    const tz_gpu_device *device = plan->device;
    const tz_gpu_driver *driver = device->driver;
    if (p->status || (product ? !driver->plan_product : !driver->plan_convolution)) return false;
    held_routine *held = TZ_NEW(&plan->arena, held_routine, 1);
    held->device = device;
    tz_arena_defer(&plan->arena, release_routine, held);
    tz_gpu_routine made = {0};
    p->status = product ? driver->plan_product(device->handle, product, &made, p->err)
                        : driver->plan_convolution(device->handle, convolution, &made, p->err);
    if (p->status || !made.handle) return false;
    held->routine = made;
    const tz_gpu_place places[] = {a, b, result,
                                   made.workspace_size ? reserve(p, made.workspace_size)
                                                       : (tz_gpu_place){TZ_GPU_FAULT, 0}};
    TZ_PUSH(&plan->arena, plan->tasks,
            (tz_gpu_task){.command = {.routine = made.handle, .serial = plan->serial},
                          .places = tz_arena_copy(&plan->arena, places, 1, sizeof places),
                          .place_count = TZ_COUNT(places)});
    return true;
}

/* ---- Layouts ---- */

void tz_gpu_add_axis(tz_gpu_layout *layout, int64_t size, int64_t stride) {
    if (size == 1) return;
    if (layout->rank && layout->strides[layout->rank - 1] == size * stride)
        size *= layout->dims[--layout->rank];
    layout->dims[layout->rank] = size;
    layout->strides[layout->rank++] = stride;
}

int64_t tz_gpu_count(const tz_gpu_layout *layout) {
    return tz_dims_product(layout->dims, 0, layout->rank);
}

void tz_gpu_broadcast_strides(const tz_gpu_tensor *tensor, int rank, int64_t *strides) {
    int64_t stride = 1;
    for (int axis = rank - 1, own = tensor->rank - 1; axis >= 0; axis--, own--) {
        const int64_t size = own >= 0 ? tensor->dims[own] : 1;
        strides[axis] = size == 1 ? 0 : stride;
        stride *= size;
    }
}
