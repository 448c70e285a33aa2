/* Large blocks that several arenas share, such as weights and mapped files. */
#ifndef TZ_BASE_STORAGE_H
#define TZ_BASE_STORAGE_H

#include <stdatomic.h>

#include "base/arena.h"

typedef struct tz_storage {
    void *data;
    size_t size;
    bool mapped;                     /* read-only, and only as lasting as the file's contents */
    _Atomic(const tz_arena *) maker; /* until that lets go of it */
    atomic_size_t holders;
    tazza_allocator allocator;
} tz_storage;

/* Uninitialised memory that lives as long as any arena holds it, starting with `arena`. */
tz_storage *tz_storage_create(tz_arena *arena, size_t size);
void tz_storage_hold(tz_arena *arena, tz_storage *storage);
/* A whole file: mapped if it is a regular one, else (a pipe) read. The error names the path. */
tazza_status tz_storage_open(tz_arena *arena, const char *path, tz_storage **out, tazza_error *err);
/* Drops the pages of a mapped range from memory; they are read again if needed. */
void tz_storage_evict(const tz_storage *storage, const void *data, size_t size);

/* Before new memory is filled: one call is quicker than a fault for each page. */
void tz_fetch_pages(void *data, size_t size);

/* Frees the bytes early, if only `maker` holds them. The caller knows that nothing reads them. */
void tz_storage_discard(const tz_arena *maker, tz_storage *storage);

#endif
