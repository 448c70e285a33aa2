/* The allocator, and what happens when it fails.
 *
 * Allocation never returns NULL: a failure unwinds to the innermost tz_guard, which reports it.
 * Everything made under a guard belongs to an arena, so unwinding leaks nothing. The price is one
 * rule: hold no lock, descriptor or raw allocation across an allocation (see tz_arena_defer), and
 * allocate nothing in a thread-pool task. */
#ifndef TZ_BASE_MEMORY_H
#define TZ_BASE_MEMORY_H

#include "base/guard.h"

enum { TZ_ALIGNMENT = 64 };

/* No single block may be larger, so sums of sizes and offsets cannot overflow. */
#define TZ_MAX_BYTES ((int64_t)1 << 46)

extern const tazza_allocator tz_system_allocator;

/* Abandons the innermost guard with TAZZA_NO_MEMORY. */
_Noreturn void tz_out_of_memory(size_t size);
/* "1.5 GiB" */
tz_label tz_show_bytes(size_t size);

/* Uninitialised memory, aligned to TZ_ALIGNMENT. */
void *tz_allocate(const tazza_allocator *allocator, size_t size);
/* The same, but gives NULL on failure, and needs no guard. */
void *tz_try_allocate(const tazza_allocator *allocator, size_t size);
void tz_release(const tazza_allocator *allocator, void *memory, size_t size);

/* A block whose contents are lost when it grows. Zero is the empty buffer. */
typedef struct tz_buffer {
    void *data;
    size_t capacity;
} tz_buffer;

void *tz_buffer_reserve(tz_buffer *buffer, const tazza_allocator *allocator, size_t size);
void tz_buffer_release(tz_buffer *buffer, const tazza_allocator *allocator);

#endif
