#include "runtime/offsets.h"

#include <string.h>

static void remove_hole(tz_offsets *offsets, size_t index) {
    tz_range *holes = offsets->holes.items;
    memmove(holes + index, holes + index + 1, (--offsets->holes.count - index) * sizeof *holes);
}

tz_range tz_offsets_take(tz_offsets *offsets, int64_t size) {
    if (!size) return (tz_range){0};
    if (size > TZ_MAX_BYTES || offsets->size > TZ_MAX_BYTES) tz_out_of_memory(SIZE_MAX);
    size = tz_round_up(size, TZ_ALIGNMENT);
    tz_range *holes = offsets->holes.items;
    size_t count = offsets->holes.count, best = count;
    for (size_t i = 0; i < count; i++)
        if (holes[i].size >= size && (best == count || holes[i].size < holes[best].size)) best = i;
    if (best == count) {
        bool ends_in_hole =
            count && holes[count - 1].offset + holes[count - 1].size == offsets->size;
        tz_range range = {ends_in_hole ? holes[--offsets->holes.count].offset : offsets->size,
                          size};
        offsets->size = range.offset + size;
        return range;
    }
    tz_range range = {holes[best].offset, size};
    holes[best] = (tz_range){range.offset + size, holes[best].size - size};
    if (!holes[best].size) remove_hole(offsets, best);
    return range;
}

static void join_with_next(tz_offsets *offsets, size_t index) {
    tz_range *hole = &offsets->holes.items[index];
    if (index + 1 == offsets->holes.count || hole->offset + hole->size != hole[1].offset) return;
    hole->size += hole[1].size;
    remove_hole(offsets, index + 1);
}

void tz_offsets_give_back(tz_offsets *offsets, tz_range range) {
    if (!range.size) return;
    TZ_PUSH(offsets->arena, offsets->holes, range);
    tz_range *holes = offsets->holes.items;
    size_t at = offsets->holes.count - 1;
    for (; at > 0 && holes[at - 1].offset > range.offset; at--) holes[at] = holes[at - 1];
    holes[at] = range;
    join_with_next(offsets, at);
    if (at > 0) join_with_next(offsets, at - 1);
}
