/* The memory plan: offsets in one block, reused as soon as a tensor's last reader has run. */
#ifndef TZ_RUNTIME_OFFSETS_H
#define TZ_RUNTIME_OFFSETS_H

#include "base/arena.h"

typedef struct tz_range {
    int64_t offset, size;
} tz_range;

/* `tz_offsets offsets = {.arena = arena};` */
typedef struct tz_offsets {
    tz_arena *arena;
    TZ_LIST(tz_range) holes; /* by offset, and never adjacent */
    int64_t size;            /* of the block */
} tz_offsets;

/* The smallest hole that fits, or else the end of the block. Offsets are aligned. */
tz_range tz_offsets_take(tz_offsets *offsets, int64_t size);
void tz_offsets_give_back(tz_offsets *offsets, tz_range range);

#endif
