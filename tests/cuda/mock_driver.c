#include <stdlib.h>
#include <string.h>

#include "mock.h"

#pragma GCC diagnostic ignored "-Wunused-parameter"

/* ---- Counting and failing ---- */

typedef struct counter {
    char name[64];
    long count;
    int failure;
} counter;

static const char *complaint;
static _Thread_local int contexts;

static counter *counter_of(const char *name) {
    static counter all[256];
    counter *c = all;
    while (*c->name && strcmp(c->name, name) != 0) c++;
    strncpy(c->name, name, sizeof c->name - 1);
    return c;
}

long mock_count(const char *name) { return counter_of(name)->count; }
void mock_fail(const char *function, int result) { counter_of(function)->failure = result; }
void tally(const char *name, long change) { counter_of(name)->count += change; }

const char *mock_complaint(void) {
    const char *first = contexts ? "a context was left current" : complaint;
    complaint = NULL;
    return first;
}

void require(bool kept, const char *rule) {
    if (!kept && !complaint) complaint = rule;
}

int called(const char *function, bool needs_context) {
    require(contexts || !needs_context, function);
    tally(function, 1);
    return counter_of(function)->failure;
}

void *make(const char *kind, size_t size) {
    tally(kind, 1);
    return calloc(1, size);
}

int destroy(const char *kind, void *object) {
    require(object, "only what was made is destroyed");
    tally(kind, -1);
    free(object);
    return 0;
}

/* ---- Devices ---- */

static const int capabilities[] = {80, 90, 990, 35};

CUresult cuInit(unsigned flags) {
    mock_fail("arithmetic", getenv("TAZZA_MOCK_GPU") != NULL);
    return 0;
}

CUresult cuDriverGetVersion(int *version) { return *version = 13000, 0; }
CUresult cuDeviceGetCount(int *count) { return *count = sizeof capabilities / sizeof(int), 0; }
CUresult cuDeviceGet(CUdevice *device, int ordinal) { return *device = ordinal, 0; }
CUresult cuDeviceTotalMem_v2(size_t *size, CUdevice device) { return *size = (size_t)8 << 30, 0; }
CUresult cuCtxPushCurrent_v2(CUcontext context) { return contexts++, 0; }
CUresult cuCtxPopCurrent_v2(CUcontext *context) { return contexts--, 0; }

CUresult cuGetErrorString(CUresult error, const char **text) {
    *text = error == CUDA_ERROR_OUT_OF_MEMORY ? "out of memory" : "a mock failure";
    return 0;
}

CUresult cuDeviceGetName(char *name, int size, CUdevice device) {
    strncpy(name, "Mock", (size_t)size);
    return 0;
}

CUresult cuDeviceGetAttribute(int *value, CUdevice_attribute which, CUdevice device) {
    switch (which) {
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR: *value = capabilities[device] / 10; break;
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR: *value = capabilities[device] % 10; break;
    case CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK: *value = 48 << 10; break;
    case CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK: *value = 1024; break;
    default: *value = 108;
    }
    return 0;
}

CUresult cuDevicePrimaryCtxRetain(CUcontext *context, CUdevice device) {
    *context = (CUcontext)&capabilities[device];
    return 0;
}

/* ---- Streams and graphs ---- */

typedef struct work {
    struct work *next;
    void (*run)(const void *task);
    size_t size;
    max_align_t task[];
} work;

struct CUstream_object {
    unsigned flags;
    bool is_capturing;
    work *first;
};

static long captures;

bool is_any_capturing(void) { return captures; }

void enqueue(CUstream stream, void (*run)(const void *task), const void *task, size_t size) {
    work **end = &stream->first;
    while (*end) end = &(*end)->next;
    *end = malloc(sizeof **end + size);
    **end = (work){NULL, run, size};
    memcpy((*end)->task, task, size);
}

static void drain(CUstream list, bool runs) {
    for (work *w; (w = list->first); free(w)) {
        if (runs) w->run(w->task);
        list->first = w->next;
    }
}

static void append(CUstream to, const struct CUstream_object *from) {
    for (const work *w = from->first; w; w = w->next) enqueue(to, w->run, w->task, w->size);
}

CUresult cuStreamCreate(CUstream *stream, unsigned flags) {
    CALLED(true);
    *stream = make("streams", sizeof **stream);
    (*stream)->flags = flags;
    return 0;
}

CUresult cuStreamDestroy_v2(CUstream stream) {
    CALLED(true);
    require(!stream->first && !stream->is_capturing, "a stream ends idle");
    return destroy("streams", stream);
}

CUresult cuStreamSynchronize(CUstream stream) {
    require(!stream->is_capturing, "a capture is not waited for");
    require(stream->flags == CU_STREAM_DEFAULT, "work follows the legacy default stream");
    drain(stream, true);
    return called(__func__, true);
}

CUresult cuStreamBeginCapture_v2(CUstream stream, CUstreamCaptureMode mode) {
    CALLED(true);
    require(stream->flags == CU_STREAM_NON_BLOCKING, "a capture leaves the default stream usable");
    require(!stream->is_capturing && !stream->first, "a capture starts afresh");
    stream->is_capturing = true;
    captures++;
    return 0;
}

/* A graph, like a stream, is a list of work. */
CUresult cuStreamEndCapture(CUstream stream, CUgraph *graph) {
    require(stream->is_capturing, "only a capture is ended");
    stream->is_capturing = false;
    captures--;
    const int failure = called(__func__, true);
    *graph = failure ? NULL : make("graphs", sizeof *stream);
    if (*graph) append((CUstream)*graph, stream);
    drain(stream, false);
    return failure;
}

CUresult cuGraphInstantiateWithFlags(CUgraphExec *made, CUgraph graph, unsigned long long flags) {
    CALLED(true);
    *made = make("graphs", sizeof(struct CUstream_object));
    append((CUstream)*made, (CUstream)graph);
    return 0;
}

CUresult cuGraphLaunch(CUgraphExec graph, CUstream stream) {
    CALLED(true);
    append(stream, (CUstream)graph);
    return 0;
}

CUresult cuGraphDestroy(CUgraph graph) {
    CALLED(true);
    drain((CUstream)graph, false);
    return destroy("graphs", graph);
}

CUresult cuGraphExecDestroy(CUgraphExec graph) { return cuGraphDestroy((CUgraph)graph); }

/* ---- Memory ---- */

/* An address is a buffer's number and an offset, which the host cannot read through. No number is
 * used twice, so a stale address is always caught. */
enum { MOST_BUFFERS = 1 << 16, OFFSET_BITS = 32 };
#define FIRST_ADDRESS (1ULL << 56)

static struct {
    char *memory;
    size_t size;
} buffers[MOST_BUFFERS];

static void *memory_at(CUdeviceptr address, size_t size) {
    const CUdeviceptr number = (address - FIRST_ADDRESS) >> OFFSET_BITS;
    const size_t offset = (uint32_t)address;
    const bool fits =
        number < MOST_BUFFERS && buffers[number].memory && offset + size <= buffers[number].size;
    require(fits, "an access lies within a live buffer");
    return fits ? buffers[number].memory + offset : NULL;
}

void *reach(const void *address, size_t size) { return memory_at((uintptr_t)address, size); }

CUresult cuMemAlloc_v2(CUdeviceptr *address, size_t size) {
    static CUdeviceptr count;
    CALLED(true);
    require(size && !captures, "an allocation is not empty, and not in a capture");
    if (size >> OFFSET_BITS || count == MOST_BUFFERS) return CUDA_ERROR_OUT_OF_MEMORY;
    buffers[count].memory = make("buffers", size);
    buffers[count].size = size;
    *address = FIRST_ADDRESS + (count++ << OFFSET_BITS);
    return 0;
}

CUresult cuMemFree_v2(CUdeviceptr address) {
    CALLED(true);
    void *memory = memory_at(address, 1);
    if (memory) buffers[(address - FIRST_ADDRESS) >> OFFSET_BITS].memory = NULL;
    return destroy("buffers", memory);
}

CUresult cuMemAllocHost_v2(void **memory, size_t size) {
    CALLED(true);
    *memory = make("pinned", size);
    return 0;
}

CUresult cuMemFreeHost(void *memory) { return destroy("pinned", memory); }

typedef struct copy {
    void *host;
    CUdeviceptr device;
    size_t size;
    bool uploads;
} copy;

static void run_copy(const void *task) {
    const copy *c = task;
    void *device = memory_at(c->device, c->size);
    if (device) memcpy(c->uploads ? device : c->host, c->uploads ? c->host : device, c->size);
}

/* As late as may be, as if all of the host's memory were pinned. */
CUresult cuMemcpyHtoDAsync_v2(CUdeviceptr to, const void *from, size_t size, CUstream stream) {
    CALLED(true);
    enqueue(stream, run_copy, &(copy){(void *)from, to, size, true}, sizeof(copy));
    return 0;
}

CUresult cuMemcpyDtoHAsync_v2(void *to, CUdeviceptr from, size_t size, CUstream stream) {
    CALLED(true);
    enqueue(stream, run_copy, &(copy){to, from, size, false}, sizeof(copy));
    return 0;
}

/* ---- Kernels ---- */

CUresult cuModuleLoadData(CUmodule *module, const void *image) {
    CALLED(true);
    const bool is_cubin = !strncmp(image, "\177ELF", 4);
    require(is_cubin || strstr(image, ".entry tazza_kernel"), "a module is a cubin or PTX");
    tally(is_cubin ? "cubins" : "ptx", 1);
    *module = make("modules", 1);
    return 0;
}

CUresult cuModuleUnload(CUmodule module) { return destroy("modules", module); }

CUresult cuModuleGetFunction(CUfunction *function, CUmodule module, const char *name) {
    *function = (CUfunction)module;
    return called(__func__, true);
}

CUresult cuFuncGetAttribute(int *value, CUfunction_attribute which, CUfunction function) {
    return *value = 1024, 0;
}

static void run_kernel(const void *first_buffer) {
    reach(*(void *const *)first_buffer, 1);
    tally("kernel runs", 1);
}

CUresult cuLaunchKernel(CUfunction function, unsigned grid_x, unsigned grid_y, unsigned grid_z,
                        unsigned block_x, unsigned block_y, unsigned block_z, unsigned shared_size,
                        CUstream stream, void **parameters, void **extra) {
    CALLED(true);
    require(grid_x && grid_x <= INT32_MAX && block_x && block_x <= 1024, "a grid is in its limits");
    enqueue(stream, run_kernel, parameters[0], sizeof(void *));
    return 0;
}
