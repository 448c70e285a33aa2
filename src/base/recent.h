/* One set of a cache: the few most recently used items, by their keys. Its user does the locking,
 * and frees an item when the last holder has let go. */
#ifndef TZ_BASE_RECENT_H
#define TZ_BASE_RECENT_H

#include <stdatomic.h>
#include <string.h>

#include "base/status.h"

enum { TZ_WAYS = 4 };

/* The first member of an item. */
typedef struct tz_keyed {
    atomic_size_t holders;
    uint64_t hash;
    tazza_string key;
} tz_keyed;

typedef struct tz_recent {
    tz_keyed *ways[TZ_WAYS]; /* the newest first, and then NULL */
} tz_recent;

static inline tz_keyed *tz_recent_hold(tz_recent *set, int way, tz_keyed *item) {
    for (; way > 0; way--) set->ways[way] = set->ways[way - 1];
    item->holders++;
    return set->ways[0] = item;
}

/* The caller holds the result, unless that is NULL. */
static inline void *tz_recent_find(tz_recent *set, uint64_t hash, tazza_string key) {
    for (int way = 0; way < TZ_WAYS && set->ways[way]; way++) {
        tz_keyed *item = set->ways[way];
        if (item->hash == hash && item->key.size == key.size &&
            !memcmp(item->key.data, key.data, key.size))
            return tz_recent_hold(set, way, item);
    }
    return NULL;
}

/* The set becomes a holder of the item. The caller takes over the one that it pushes out, or NULL.
 */
static inline void *tz_recent_add(tz_recent *set, tz_keyed *item) {
    tz_keyed *oldest = set->ways[TZ_WAYS - 1];
    tz_recent_hold(set, TZ_WAYS - 1, item);
    return oldest;
}

#endif
