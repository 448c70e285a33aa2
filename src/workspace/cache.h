/* The most recently used compiled forms, by their keys. Threads may share a cache. */
#ifndef TZ_WORKSPACE_CACHE_H
#define TZ_WORKSPACE_CACHE_H

#include "workspace/compiled.h"

typedef struct tz_cache tz_cache;

tz_cache *tz_cache_create(tz_arena *arena, size_t set_count);
/* The caller holds the result, unless that is NULL. */
tz_compiled *tz_cache_find(tz_cache *cache, tazza_string key);
void tz_cache_add(tz_cache *cache, tz_compiled *compiled);
void tz_cache_clear(tz_cache *cache);

#endif
