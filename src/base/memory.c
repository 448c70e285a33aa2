#include "base/memory.h"

#include <stdlib.h>
#include <sys/mman.h>

#include "base/budget.h"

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

tz_label tz_show_bytes(size_t size) {
    static const char *const units[] = {"bytes", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
    int unit = 0;
    double amount = (double)size;
    for (; amount >= 1024; unit++) amount /= 1024;
    tz_label label = {0};
    tz_label_add(&label, "%.4g %s", amount, units[unit]);
    return label;
}

_Noreturn void tz_out_of_memory(size_t size) {
    const tz_overdraft over = tz_budget_take_overdraft();
    if (size > TZ_MAX_BYTES)
        tz_abandon(TAZZA_NO_MEMORY, "out of memory: a block of over 64 TiB is needed");
    if (!over.limit)
        tz_abandon(TAZZA_NO_MEMORY, "out of memory: cannot allocate %s", tz_show_bytes(size).text);
    tz_abandon(
        TAZZA_NO_MEMORY, "out of memory: %s more would pass the memory limit of %s (%s in use)",
        tz_show_bytes(size).text, tz_show_bytes(over.limit).text, tz_show_bytes(over.used).text);
}

static void *request(const tazza_allocator *allocator, size_t size) {
    if (size > TZ_MAX_BYTES) return NULL;
    return allocator->allocate(allocator->context, size ? size : 1, TZ_ALIGNMENT);
}

void *tz_try_allocate(const tazza_allocator *allocator, size_t size) {
    void *memory = request(allocator, size);
    if (!memory) tz_budget_take_overdraft(); /* lest it be blamed for a later failure */
    return memory;
}

void *tz_allocate(const tazza_allocator *allocator, size_t size) {
    void *memory = request(allocator, size);
    if (!memory) tz_out_of_memory(size);
    return memory;
}

void tz_release(const tazza_allocator *allocator, void *memory, size_t size) {
    if (memory) allocator->release(allocator->context, memory, size ? size : 1);
}

void *tz_buffer_reserve(tz_buffer *buffer, const tazza_allocator *allocator, size_t size) {
    if (buffer->data && size <= buffer->capacity) return buffer->data;
    /* A buffer that had to grow will probably grow again, as a key-value cache does. */
    const size_t stepped = buffer->capacity + buffer->capacity / 4;
    tz_buffer_release(buffer, allocator);
    void *roomy = stepped > size ? tz_try_allocate(allocator, stepped) : NULL;
    buffer->data = roomy ? roomy : tz_allocate(allocator, size);
    buffer->capacity = roomy ? stepped : size;
    return buffer->data;
}

void tz_buffer_release(tz_buffer *buffer, const tazza_allocator *allocator) {
    tz_release(allocator, buffer->data, buffer->capacity);
    *buffer = (tz_buffer){0};
}
