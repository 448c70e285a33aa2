/* A hash table from byte strings to pointers, in an arena. */
#ifndef TZ_BASE_TABLE_H
#define TZ_BASE_TABLE_H

#include "base/arena.h"

/* `tz_table table = {.arena = arena};` is the empty one. */
typedef struct tz_table {
    tz_arena *arena;
    struct tz_table_entry *entries;
    size_t count, capacity;
} tz_table;

uint64_t tz_hash(uint64_t seed, const void *bytes, size_t size);

/* NULL if the key is absent. */
void *tz_table_get(const tz_table *table, const void *key, size_t size);
/* Adds or replaces. The key is copied. */
void tz_table_put(tz_table *table, const void *key, size_t size, void *value);

#endif
