#include "workspace/cache.h"

/* Nothing is allocated or freed under the lock. */
struct tz_cache {
    tz_monitor monitor;
    size_t set_count;
    tz_recent *sets;
};

static void close_cache(void *cache) {
    tz_cache_clear(cache);
    tz_monitor_close(&((tz_cache *)cache)->monitor);
}

tz_cache *tz_cache_create(tz_arena *arena, size_t set_count) {
    tz_cache *cache = TZ_NEW(arena, tz_cache, 1);
    cache->set_count = set_count;
    cache->sets = TZ_NEW(arena, tz_recent, set_count);
    tz_arena_defer(arena, close_cache, cache);
    tz_monitor_open(&cache->monitor);
    return cache;
}

tz_compiled *tz_cache_find(tz_cache *cache, tazza_string key) {
    const uint64_t hash = tz_hash(0, key.data, key.size);
    tz_enter(&cache->monitor);
    tz_compiled *found = tz_recent_find(&cache->sets[hash % cache->set_count], hash, key);
    tz_leave(&cache->monitor);
    return found;
}

void tz_cache_add(tz_cache *cache, tz_compiled *compiled) {
    tz_keyed *item = &compiled->keyed;
    tz_enter(&cache->monitor);
    tz_compiled *evicted = tz_recent_add(&cache->sets[item->hash % cache->set_count], item);
    tz_leave(&cache->monitor);
    tz_compiled_drop(evicted);
}

void tz_cache_clear(tz_cache *cache) {
    for (size_t i = 0; i < cache->set_count; i++) {
        tz_enter(&cache->monitor);
        const tz_recent dead = cache->sets[i];
        cache->sets[i] = (tz_recent){0};
        tz_leave(&cache->monitor);
        for (int way = 0; way < TZ_WAYS; way++) tz_compiled_drop((tz_compiled *)dead.ways[way]);
    }
}
