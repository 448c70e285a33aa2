/* The memory plan: offsets in one block, reused as soon as a tensor's last reader has run. */
#include <string.h>

#include "runtime/planner.h"

typedef struct range {
    int64_t offset, size;
} range;

typedef struct layout {
    tz_arena *arena;
    TZ_LIST(range) holes; /* by offset, and never adjacent */
    int64_t size;
} layout;

static void remove_hole(layout *offsets, size_t index) {
    range *holes = offsets->holes.items;
    memmove(holes + index, holes + index + 1, (--offsets->holes.count - index) * sizeof *holes);
}

/* The smallest hole that fits, or else the end. */
static range take(layout *offsets, int64_t size) {
    if (!size) return (range){0};
    if (size > TZ_MAX_BYTES || offsets->size > TZ_MAX_BYTES) tz_out_of_memory(SIZE_MAX);
    size = tz_round_up(size, TZ_ALIGNMENT);
    range *holes = offsets->holes.items;
    size_t count = offsets->holes.count, best = count;
    for (size_t i = 0; i < count; i++)
        if (holes[i].size >= size && (best == count || holes[i].size < holes[best].size)) best = i;
    if (best == count) {
        bool ends_in_hole =
            count && holes[count - 1].offset + holes[count - 1].size == offsets->size;
        range part = {ends_in_hole ? holes[--offsets->holes.count].offset : offsets->size, size};
        offsets->size = part.offset + size;
        return part;
    }
    range part = {holes[best].offset, size};
    holes[best] = (range){part.offset + size, holes[best].size - size};
    if (!holes[best].size) remove_hole(offsets, best);
    return part;
}

static void join_with_next(layout *offsets, size_t index) {
    range *hole = &offsets->holes.items[index];
    if (index + 1 == offsets->holes.count || hole->offset + hole->size != hole[1].offset) return;
    hole->size += hole[1].size;
    remove_hole(offsets, index + 1);
}

static void give_back(layout *offsets, range part) {
    if (!part.size) return;
    TZ_PUSH(offsets->arena, offsets->holes, part);
    range *holes = offsets->holes.items;
    size_t at = offsets->holes.count - 1;
    for (; at > 0 && holes[at - 1].offset > part.offset; at--) holes[at] = holes[at - 1];
    holes[at] = part;
    join_with_next(offsets, at);
    if (at > 0) join_with_next(offsets, at - 1);
}

typedef TZ_LIST(const tz_block *) block_list;

void tz_choose_offsets(tz_planner_state *p) {
    tz_plan *plan = p->plan;
    layout offsets = {.arena = p->scratch};
    block_list *dying = TZ_NEW(p->scratch, block_list, plan->steps.count + 1); /* by last step */
    for (size_t i = 0, step = 0; i < p->temporaries.count; i++) {
        tz_block *block = p->temporaries.items[i];
        for (; step < block->first_step; step++)
            for (size_t n = 0; n < dying[step].count; n++)
                give_back(&offsets,
                          (range){dying[step].items[n]->offset, dying[step].items[n]->size});
        const range taken = take(&offsets, block->size);
        block->offset = taken.offset;
        block->size = taken.size;
        TZ_PUSH(p->scratch, dying[block->last_step], block);
    }
    plan->work_size = (size_t)offsets.size;
    for (size_t i = 0; i < p->ties.count; i++) {
        const tz_tie *tie = &p->ties.items[i];
        const tz_block *block = tie->block;
        TZ_PUSH(plan->arena, plan->bindings,
                (tz_binding){tie->pointer, block->base ? block->base : &plan->work,
                             block->offset + tie->offset});
    }
}
