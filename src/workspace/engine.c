#include "workspace/engine.h"

enum { CACHE_SETS = 128 };
#define MOST_COUNTED_BYTES ((size_t)256 << 20)

static void *allocate_counted(void *context, size_t size, size_t alignment) {
    tz_engine *engine = context;
    const tazza_allocator *allocator = tz_engine_allocator(engine);
    void *memory = allocator->allocate(allocator->context, size, alignment);
    engine->counted_bytes += memory ? size : 0;
    return memory;
}

static void release_counted(void *context, void *memory, size_t size) {
    tz_engine *engine = context;
    engine->counted_bytes -= size;
    tz_release(tz_engine_allocator(engine), memory, size);
}

void tz_engine_create(const tazza_allocator *allocator, const char *folder, tz_engine **out) {
    tz_engine *engine = *out = tz_allocate(allocator, sizeof *engine);
    *engine = (tz_engine){.holders = 1,
                          .model.arena = tz_arena_make(allocator),
                          .counted = {allocate_counted, release_counted, engine}};
    tz_monitor_open(&engine->selecting);
    engine->folder = tz_strdup(&engine->model.arena, folder && *folder ? folder : ".");
    engine->cache = tz_cache_create(&engine->model.arena, CACHE_SETS);
}

static void destroy_lane(const tz_engine *engine, tz_lane *lane) {
    if (!lane) return;
    tz_buffer_release(&lane->work, tz_engine_allocator(engine));
    for (int i = 0; i < TZ_SPARES; i++) tz_memory_drop(lane->spares[i]);
    tz_release(tz_engine_allocator(engine), lane, sizeof *lane);
}

void tz_engine_drop(tz_engine *engine) {
    if (!engine || --engine->holders) return;
    const tazza_allocator allocator = *tz_engine_allocator(engine);
    if (engine->cache) tz_cache_clear(engine->cache); /* while its back ends are still open */
    for (int i = 0; i < TZ_IDLE_LANES; i++) destroy_lane(engine, engine->lanes[i]);
    tz_arena_release(&engine->model.arena);
    tz_monitor_close(&engine->selecting);
    tz_release(&allocator, engine, sizeof *engine);
}

void tz_engine_trim(tz_engine *engine) {
    if (engine->counted_bytes > MOST_COUNTED_BYTES) tz_cache_clear(engine->cache);
}

/* ---- Lanes ---- */

tz_lane *tz_lane_borrow(tz_engine *engine) {
    for (int i = 0; i < TZ_IDLE_LANES; i++) {
        tz_lane *idle = engine->lanes[i] ? atomic_exchange(&engine->lanes[i], NULL) : NULL;
        if (idle) return idle;
    }
    tz_lane *lane = tz_allocate(tz_engine_allocator(engine), sizeof *lane);
    *lane = (tz_lane){0};
    return lane;
}

void tz_lane_return(tz_engine *engine, tz_lane *lane) {
    for (int i = 0; lane && i < TZ_IDLE_LANES; i++)
        if (atomic_compare_exchange_strong(&engine->lanes[i], &(tz_lane *){NULL}, lane)) return;
    destroy_lane(engine, lane);
}

tz_memory *tz_lane_take(const tz_engine *engine, tz_lane *lane, size_t size) {
    for (int i = 0; i < TZ_SPARES && lane->spares[i]; i++) {
        tz_memory *spare = lane->spares[i];
        if (spare->capacity < size || spare->capacity > size + size / 8) continue;
        for (; i + 1 < TZ_SPARES; i++) lane->spares[i] = lane->spares[i + 1];
        lane->spares[i] = NULL;
        return spare;
    }
    return tz_memory_create(tz_engine_allocator(engine), size);
}

void tz_lane_give(tz_lane *lane, tz_memory *memory) {
    for (int i = 0; memory && i < TZ_SPARES; i++) {
        tz_memory *older = lane->spares[i];
        lane->spares[i] = memory;
        memory = older;
    }
    tz_memory_drop(memory);
}
