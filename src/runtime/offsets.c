/* The memory plan: offsets in one block for each memory, reused as soon as a tensor's last reader
 * has run. */
#include <string.h>

#include "runtime/planner.h"

typedef struct range {
    int64_t offset, size;
} range;

/* A device has several, if its buffers are too small for one. */
typedef struct tz_layout {
    tz_arena *arena;
    const tz_device *device;
    tz_device_buffer *buffer;
    int64_t alignment, limit;
    TZ_LIST(range) holes; /* by offset, and never adjacent */
    int64_t size;
} layout;

static void remove_hole(layout *offsets, size_t index) {
    range *holes = offsets->holes.items;
    memmove(holes + index, holes + index + 1, (--offsets->holes.count - index) * sizeof *holes);
}

/* The smallest hole that fits, or else the end; its offset is -1 if that would pass the limit. */
static range take(layout *offsets, int64_t size) {
    if (!size) return (range){0};
    if (size > TZ_MAX_BYTES || offsets->size > TZ_MAX_BYTES) tz_out_of_memory(SIZE_MAX);
    size = tz_round_up(size, offsets->alignment);
    range *holes = offsets->holes.items;
    size_t count = offsets->holes.count, best = count;
    for (size_t i = 0; i < count; i++)
        if (holes[i].size >= size && (best == count || holes[i].size < holes[best].size)) best = i;
    if (best == count) {
        bool ends_in_hole =
            count && holes[count - 1].offset + holes[count - 1].size == offsets->size;
        range part = {ends_in_hole ? holes[count - 1].offset : offsets->size, size};
        if (offsets->size && part.offset + size > offsets->limit) return (range){-1, 0};
        offsets->holes.count -= ends_in_hole;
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
typedef TZ_LIST(layout *) layout_list;

static bool try_layout(layout *offsets, tz_block *block) {
    const range taken = take(offsets, block->size);
    if (taken.offset < 0) return false;
    block->layout = offsets;
    block->offset = taken.offset;
    block->size = taken.size;
    return true;
}

static void lay_out_on_device(const tz_planner_state *p, layout_list *layouts, tz_block *block) {
    const tz_device *device = block->device;
    int64_t earlier = 0;
    for (size_t i = 0; i < layouts->count; i++) {
        if (layouts->items[i]->device != device) continue;
        if (try_layout(layouts->items[i], block)) return;
        earlier++;
    }
    layout *added = TZ_NEW(p->scratch, layout, 1);
    /* Exports' buffers have the ids of their values as keys. */
    *added = (layout){p->scratch, device,
                      tz_queue_buffer(tz_queue_of(p->request->queues, device), -1 - earlier),
                      device->alignment, .limit = device->max_buffer_size};
    TZ_PUSH(p->scratch, *layouts, added);
    try_layout(added, block);
}

static bool inherit(tz_block *block) {
    if (block->reuses && block->reuses->last_step != block->first_step) block->reuses = NULL;
    tz_block *spent = block->reuses;
    if (!spent) return false;
    block->layout = spent->layout;
    block->offset = spent->offset;
    block->size = spent->size;
    spent->size = 0; /* so that it gives nothing back */
    return true;
}

static void bind(tz_plan *plan, const tz_tie *tie) {
    const tz_block *block = tie->block;
    tz_binding binding = {tie->pointer, block->base, block->offset + tie->offset};
    if (!block->base) binding.base = block->device ? &block->layout->buffer->handle : &plan->work;
    if (block->device) {
        *tie->device_offset = binding.offset;
        binding.offset = 0;
    }
    TZ_PUSH(plan->arena, plan->bindings, binding);
}

/* Each step holds how much more is in use than during the one before. */
static void count_block(const tz_plan *plan, const tz_block *block) {
    tz_plan_step **steps = plan->steps.items;
    const size_t first = block->first_step + (block->reuses != NULL);
    if (first < plan->steps.count) steps[first]->live_bytes += block->size;
    if (block->last_step + 1 < plan->steps.count)
        steps[block->last_step + 1]->live_bytes -= block->size;
}

void tz_choose_offsets(tz_planner_state *p) {
    tz_plan *plan = p->plan;
    layout host = {.arena = p->scratch, .alignment = TZ_ALIGNMENT, .limit = INT64_MAX};
    layout_list on_devices = {0};
    block_list *dying = TZ_NEW(p->scratch, block_list, plan->steps.count + 1); /* by last step */
    for (size_t i = 0, step = 0; i < p->temporaries.count; i++) {
        tz_block *block = p->temporaries.items[i];
        for (; step < block->first_step; step++)
            for (size_t n = 0; n < dying[step].count; n++)
                give_back(dying[step].items[n]->layout,
                          (range){dying[step].items[n]->offset, dying[step].items[n]->size});
        if (block->device)
            lay_out_on_device(p, &on_devices, block);
        else if (!inherit(block))
            try_layout(&host, block);
        TZ_PUSH(p->scratch, dying[block->last_step], block);
        count_block(plan, block);
    }
    for (size_t i = 1; i < plan->steps.count; i++)
        plan->steps.items[i]->live_bytes += plan->steps.items[i - 1]->live_bytes;
    plan->work_size = (size_t)host.size;
    for (size_t i = 0; i < on_devices.count; i++)
        TZ_PUSH(plan->arena, plan->reservations,
                (tz_reservation){on_devices.items[i]->buffer, on_devices.items[i]->size});
    for (size_t i = 0; i < p->ties.count; i++) bind(plan, &p->ties.items[i]);
}
