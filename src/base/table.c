#include "base/table.h"

#include <string.h>

typedef struct tz_table_entry {
    const void *key; /* NULL in a free entry */
    size_t size;
    uint64_t hash;
    void *value;
} entry;

static uint64_t mix(uint64_t x) {
    x = (x ^ x >> 32) * 0x9e3779b97f4a7c15U;
    x = (x ^ x >> 29) * 0xd6e8feb86659fd93U;
    return x ^ x >> 32;
}

uint64_t tz_hash(uint64_t seed, const void *bytes, size_t size) {
    uint64_t hash = mix(seed + size + 1);
    const char *at = bytes;
    for (uint64_t word = 0; size >= sizeof word; size -= sizeof word, at += sizeof word) {
        memcpy(&word, at, sizeof word);
        hash = mix(hash ^ word);
    }
    uint64_t rest = 0;
    if (size) memcpy(&rest, at, size);
    return mix(hash ^ rest);
}

/* The key's entry, or the free one where it would go. */
static entry *find(const tz_table *table, const void *key, size_t size, uint64_t hash) {
    for (size_t i = hash;; i++) {
        entry *e = &table->entries[i & (table->capacity - 1)];
        if (!e->key ||
            (e->hash == hash && e->size == size && (!size || !memcmp(e->key, key, size))))
            return e;
    }
}

void *tz_table_get(const tz_table *table, const void *key, size_t size) {
    return table->count ? find(table, key, size, tz_hash(0, key, size))->value : NULL;
}

static void grow(tz_table *table) {
    tz_table old = *table;
    size_t capacity = old.capacity ? 2 * old.capacity : 8;
    table->entries = TZ_NEW(table->arena, entry, capacity);
    table->capacity = capacity;
    for (size_t i = 0; i < old.capacity; i++) {
        const entry *e = &old.entries[i];
        if (e->key) *find(table, e->key, e->size, e->hash) = *e;
    }
}

void tz_table_put(tz_table *table, const void *key, size_t size, void *value) {
    if (4 * table->count >= 3 * table->capacity) grow(table);
    uint64_t hash = tz_hash(0, key, size);
    entry *e = find(table, key, size, hash);
    if (!e->key) {
        *e = (entry){tz_arena_copy(table->arena, key, size, 1), size, hash, NULL};
        table->count++;
    }
    e->value = value;
}
