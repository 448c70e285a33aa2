#include "base/budget.h"

#include <stdalign.h>
#include <stdatomic.h>

typedef struct budget {
    tazza_allocator source;
    size_t limit;
    atomic_size_t used; /* and a byte for each who has it open, so that it ends at zero */
} budget;

static _Thread_local tz_overdraft overdraft;

tz_overdraft tz_budget_take_overdraft(void) {
    const tz_overdraft taken = overdraft;
    overdraft = (tz_overdraft){0};
    return taken;
}

static void refund(budget *b, size_t size) {
    const tazza_allocator source = b->source;
    if (atomic_fetch_sub(&b->used, size) == size) source.release(source.context, b, sizeof *b);
}

static void *allocate(void *context, size_t size, size_t alignment) {
    budget *b = context;
    size_t used = b->used;
    do {
        if (size > b->limit || used > b->limit - size) {
            overdraft = (tz_overdraft){used, b->limit};
            return NULL;
        }
    } while (!atomic_compare_exchange_weak(&b->used, &used, used + size));
    void *memory = b->source.allocate(b->source.context, size, alignment);
    if (!memory) refund(b, size);
    return memory;
}

static void release(void *context, void *memory, size_t size) {
    budget *b = context;
    b->source.release(b->source.context, memory, size);
    refund(b, size);
}

static budget *budget_of(const tazza_allocator *allocator) {
    return allocator && allocator->allocate == allocate ? allocator->context : NULL;
}

tazza_status tz_budget_open(tazza_allocator *allocator, size_t limit, const tazza_allocator *kin,
                            tazza_error *err) {
    if (!limit) return TAZZA_OK;
    budget *b = budget_of(kin);
    if (!b || b->limit != limit || b->source.allocate != allocator->allocate ||
        b->source.context != allocator->context) {
        b = allocator->allocate(allocator->context, sizeof *b, alignof(max_align_t));
        if (!b) return tz_fail(err, TAZZA_NO_MEMORY, "out of memory");
        *b = (budget){*allocator, limit, 0};
    }
    b->used++;
    *allocator = (tazza_allocator){allocate, release, b};
    return TAZZA_OK;
}

void tz_budget_close(const tazza_allocator *allocator) {
    budget *b = budget_of(allocator);
    if (b) refund(b, 1);
}
