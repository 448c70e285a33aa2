/* Memory with one lifetime, and the growing arrays and texts that live in it. */
#ifndef TZ_BASE_ARENA_H
#define TZ_BASE_ARENA_H

#include "base/memory.h"

/* It holds no pointer into itself, so it may be moved. One thread uses it at a time. */
typedef struct tz_arena {
    tazza_allocator allocator;
    struct tz_arena_block *blocks;
    struct tz_arena_cleanup *cleanups;
    char *next, *end;
    size_t reserved;
} tz_arena;

/* Allocates nothing. NULL is the system's allocator. */
tz_arena tz_arena_make(const tazza_allocator *allocator);
/* One that uses up `room`, which is aligned and outlives it, before it allocates. */
tz_arena tz_arena_over(void *room, size_t size);
/* Runs the cleanups, newest first, and frees everything. The arena is then empty and usable. */
void tz_arena_release(tz_arena *arena);
/* The same, but keeps room for as much again, so that repeated work stops allocating. */
void tz_arena_reset(tz_arena *arena);

/* Zeroed room for `count` items; never NULL, even for none. A product that overflows is a failed
 * allocation. Aligned to 16, or to TZ_ALIGNMENT from 256 bytes up. */
void *tz_arena_zeros(tz_arena *arena, size_t count, size_t size);
/* The same, uninitialised. */
void *tz_arena_take(tz_arena *arena, size_t count, size_t size);
void *tz_arena_copy(tz_arena *arena, const void *items, size_t count, size_t size);
#define TZ_NEW(arena, type, count) ((type *)tz_arena_zeros(arena, (size_t)(count), sizeof(type)))

/* Calls `run(argument)` when the arena is released or reset. Make `argument` in the arena and
 * register it before acquiring what it will hold, since registering allocates. */
void tz_arena_defer(tz_arena *arena, void (*run)(void *argument), void *argument);
/* An arena that can be released early, and is at the latest released with its parent. */
tz_arena *tz_arena_child(tz_arena *parent);

char *tz_strdup(tz_arena *arena, const char *text); /* NULL gives NULL */
char *tz_strndup(tz_arena *arena, const char *bytes, size_t size);
char *tz_format(tz_arena *arena, const char *format, ...) TZ_PRINTF(2, 3);

/* A growing array; zero is the empty one. `TZ_LIST(int) list = {0}; TZ_PUSH(arena, list, 7);` */
#define TZ_LIST(type)           \
    struct {                    \
        type *items;            \
        size_t count, capacity; \
    }
#define TZ_PUSH(arena, list, ...)                                                                 \
    ((list).items =                                                                               \
         tz_list_grow(arena, (list).items, (list).count, &(list).capacity, sizeof *(list).items), \
     (list).items[(list).count] = (__VA_ARGS__), (void)(list).count++)
void *tz_list_grow(tz_arena *arena, void *items, size_t count, size_t *capacity, size_t size);

/* A growing text, which ends in NUL once anything was added. `tz_text text = {.arena = arena};` */
typedef struct tz_text {
    tz_arena *arena;
    char *data;
    size_t size, capacity;
} tz_text;

void tz_text_add(tz_text *text, const char *format, ...) TZ_PRINTF(2, 3);
void tz_text_add_bytes(tz_text *text, const void *bytes, size_t size);

#endif
