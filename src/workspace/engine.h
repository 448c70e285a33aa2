/* What a workspace shares with its children: threads, compiled operators and spare memory. */
#ifndef TZ_WORKSPACE_ENGINE_H
#define TZ_WORKSPACE_ENGINE_H

#include "workspace/blob.h"
#include "workspace/cache.h"

enum { TZ_SPARES = 24, TZ_IDLE_LANES = 16, TZ_MISS_COUNTERS = 1024 };

/* Memory for one operator at a time, so that a net's operators all work in the same warm place. */
typedef struct tz_lane {
    tz_buffer work;
    tz_memory *spares[TZ_SPARES]; /* the newest first */
} tz_lane;

typedef struct tz_engine {
    atomic_size_t holders;
    tazza_session model; /* only its arena, host, back ends and size of plan cache */
    const char *folder;
    tz_cache *cache;
    /* For workspace/devices.h. The lock guards the model's arena too, once the engine is in use. */
    const char *precision;
    bool has_own_list;
    tz_monitor selecting;
    struct tz_selected *selected;
    tazza_allocator counted; /* for what the cache may hold */
    atomic_size_t counted_bytes;
    /* By the hash of an operator and its input types: for how many sizes it was compiled. */
    atomic_uint misses[TZ_MISS_COUNTERS];
    _Atomic(tz_lane *) lanes[TZ_IDLE_LANES];
} tz_engine;

static inline const tazza_allocator *tz_engine_allocator(const tz_engine *engine) {
    return &engine->model.arena.allocator;
}

/* `*out` is held from the moment it is set. The caller then fills in the model. */
void tz_engine_create(const tazza_allocator *allocator, const char *folder, tz_engine **out);
void tz_engine_drop(tz_engine *engine);
/* Empties the cache if it has grown too large. */
void tz_engine_trim(tz_engine *engine);

tz_lane *tz_lane_borrow(tz_engine *engine);
void tz_lane_return(tz_engine *engine, tz_lane *lane);
/* Spare memory of about this size, or else new. */
tz_memory *tz_lane_take(const tz_engine *engine, tz_lane *lane, size_t size);
/* NULL is ignored, here and by tz_lane_return. */
void tz_lane_give(tz_lane *lane, tz_memory *memory);

#endif
