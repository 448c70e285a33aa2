#include "base/memory.h"

#include <assert.h>
#include <setjmp.h>
#include <stdlib.h>
#include <sys/mman.h>

enum { HUGE_PAGE = 2 << 20 };

/* Aligns by hand over malloc: posix_memalign bypasses glibc's caches and fragments its heap. The
 * distance to the start of the block is kept just below the aligned address. */
static void *system_allocate(void *context, size_t size, size_t alignment) {
    (void)context;
    /* Huge pages spare large tensors their TLB misses. Smaller ones gain little, and in a virtual
     * machine that hands free memory back, a first use of huge pages takes twice as long. */
    bool huge = size >= (size_t)8 * HUGE_PAGE;
    if (huge) alignment = HUGE_PAGE;
    char *block = malloc(size + alignment);
    if (!block) return NULL;
    size_t distance = alignment - (uintptr_t)block % alignment;
    void *memory = block + distance;
    ((size_t *)memory)[-1] = distance;
    if (huge) (void)madvise(memory, size / HUGE_PAGE * HUGE_PAGE, MADV_HUGEPAGE);
    return memory;
}

static void system_release(void *context, void *memory, size_t size) {
    (void)context, (void)size;
    free((char *)memory - ((size_t *)memory)[-1]);
}

const tazza_allocator tz_system_allocator = {system_allocate, system_release, NULL};

static _Thread_local jmp_buf *innermost_guard;
static _Thread_local size_t refused_size;

tazza_status tz_guard(tazza_status (*body)(void *argument), void *argument, tazza_error *err) {
    jmp_buf here, *outer = innermost_guard;
    if (setjmp(here)) {
        innermost_guard = outer;
        if (refused_size > TZ_MAX_BYTES)
            return tz_fail(err, TAZZA_NO_MEMORY, "out of memory: a block of over 64 TiB is needed");
        return tz_fail(err, TAZZA_NO_MEMORY, "out of memory: cannot allocate %zu bytes",
                       refused_size);
    }
    innermost_guard = &here;
    tazza_status status = body(argument);
    innermost_guard = outer;
    return status;
}

_Noreturn void tz_out_of_memory(size_t size) {
    assert(innermost_guard && "every public function allocates under tz_guard");
    refused_size = size;
    longjmp(*innermost_guard, 1);
}

void *tz_try_allocate(const tazza_allocator *allocator, size_t size) {
    if (size > TZ_MAX_BYTES) return NULL;
    return allocator->allocate(allocator->context, size ? size : 1, TZ_ALIGNMENT);
}

void *tz_allocate(const tazza_allocator *allocator, size_t size) {
    void *memory = tz_try_allocate(allocator, size);
    if (!memory) tz_out_of_memory(size);
    return memory;
}

void tz_release(const tazza_allocator *allocator, void *memory, size_t size) {
    if (memory) allocator->release(allocator->context, memory, size ? size : 1);
}

void *tz_buffer_reserve(tz_buffer *buffer, const tazza_allocator *allocator, size_t size) {
    if (buffer->data && size <= buffer->capacity) return buffer->data;
    /* A buffer that had to grow will probably grow again, as a key-value cache does. */
    size_t stepped = buffer->capacity + buffer->capacity / 4;
    if (stepped > size) size = stepped;
    tz_buffer_release(buffer, allocator);
    buffer->data = tz_allocate(allocator, size);
    buffer->capacity = size;
    return buffer->data;
}

void tz_buffer_release(tz_buffer *buffer, const tazza_allocator *allocator) {
    tz_release(allocator, buffer->data, buffer->capacity);
    *buffer = (tz_buffer){0};
}
