#include "base/arena.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "base/sanitizer.h"

enum { FIRST_BLOCK = 2 << 10, LARGEST_SHARED_BLOCK = 8 << 20, HEADER = TZ_ALIGNMENT };

typedef struct tz_arena_block {
    struct tz_arena_block *older;
    size_t size; /* with the header */
} block;

typedef struct tz_arena_cleanup {
    struct tz_arena_cleanup *older;
    void (*run)(void *argument);
    void *argument;
} cleanup;

tz_arena tz_arena_make(const tazza_allocator *allocator) {
    return (tz_arena){.allocator = allocator ? *allocator : tz_system_allocator};
}

tz_arena tz_arena_over(void *room, size_t size) {
    return (tz_arena){.allocator = tz_system_allocator, .next = room, .end = (char *)room + size};
}

static void run_cleanups(tz_arena *arena) {
    for (; arena->cleanups; arena->cleanups = arena->cleanups->older)
        arena->cleanups->run(arena->cleanups->argument);
}

void tz_arena_release(tz_arena *arena) {
    run_cleanups(arena);
    tz_arena old = *arena; /* the arena may live in one of its own blocks */
    *arena = tz_arena_make(&old.allocator);
    while (old.blocks) {
        block *dead = old.blocks;
        old.blocks = dead->older;
        TZ_UNPOISON(dead, dead->size);
        tz_release(&old.allocator, dead, dead->size);
    }
}

static char *add_block(tz_arena *arena, void *memory, size_t size) {
    block *added = memory;
    *added = (block){arena->blocks, size};
    arena->blocks = added;
    arena->reserved += size;
    return (char *)memory + HEADER;
}

static void carve_from_newest(tz_arena *arena) {
    arena->next = (char *)arena->blocks + HEADER;
    arena->end = (char *)arena->blocks + arena->blocks->size;
    TZ_POISON(arena->next, (size_t)(arena->end - arena->next));
}

void tz_arena_reset(tz_arena *arena) {
    run_cleanups(arena);
    if (!arena->blocks) return;
    if (arena->blocks->older) {
        size_t size = arena->reserved;
        tz_arena_release(arena);
        void *memory = tz_try_allocate(&arena->allocator, size);
        if (!memory) return;
        add_block(arena, memory, size);
    }
    carve_from_newest(arena);
}

void *tz_arena_take(tz_arena *arena, size_t count, size_t size) {
    size_t bytes = 0;
    if (__builtin_mul_overflow(count, size, &bytes) || bytes > TZ_MAX_BYTES)
        tz_out_of_memory(SIZE_MAX);
    size_t padded = (bytes + TZ_RED_ZONE + 15) & ~(size_t)15;
    size_t gap = bytes >= 256 ? -(uintptr_t)arena->next % TZ_ALIGNMENT : 0;
    if (!arena->next || gap + padded > (size_t)(arena->end - arena->next)) {
        size_t usual =
            (size_t)tz_min(tz_max((int64_t)arena->reserved, FIRST_BLOCK), LARGEST_SHARED_BLOCK);
        /* A large request gets a block to itself, so that the current one is not abandoned. */
        bool alone = padded > usual / 4;
        size_t total = alone ? HEADER + padded : usual;
        char *memory = add_block(arena, tz_allocate(&arena->allocator, total), total);
        if (alone) return memory;
        carve_from_newest(arena);
        gap = 0;
    }
    char *memory = arena->next + gap;
    arena->next = memory + padded;
    TZ_UNPOISON(memory, bytes);
    return memory;
}

void *tz_arena_zeros(tz_arena *arena, size_t count, size_t size) {
    void *memory = tz_arena_take(arena, count, size);
    return memset(memory, 0, count * size);
}

void *tz_arena_copy(tz_arena *arena, const void *items, size_t count, size_t size) {
    void *memory = tz_arena_take(arena, count, size);
    return count && size ? memcpy(memory, items, count * size) : memory;
}

void tz_arena_defer(tz_arena *arena, void (*run)(void *argument), void *argument) {
    cleanup *added = TZ_NEW(arena, cleanup, 1);
    *added = (cleanup){arena->cleanups, run, argument};
    arena->cleanups = added;
}

static void release_child(void *child) { tz_arena_release(child); }

tz_arena *tz_arena_child(tz_arena *parent) {
    tz_arena *child = TZ_NEW(parent, tz_arena, 1);
    *child = tz_arena_make(&parent->allocator);
    tz_arena_defer(parent, release_child, child);
    return child;
}

char *tz_strndup(tz_arena *arena, const char *bytes, size_t size) {
    char *copy = tz_arena_take(arena, size + 1, 1);
    if (size) memcpy(copy, bytes, size);
    copy[size] = 0;
    return copy;
}

char *tz_strdup(tz_arena *arena, const char *text) {
    return text ? tz_strndup(arena, text, strlen(text)) : NULL;
}

void *tz_list_grow(tz_arena *arena, void *items, size_t count, size_t *capacity, size_t size) {
    if (count < *capacity) return items;
    size_t larger = count < 2 ? 4 : 2 * count;
    void *moved = tz_arena_take(arena, larger, size);
    if (count) memcpy(moved, items, count * size);
    *capacity = larger;
    return moved;
}

/* Room for `size` more bytes and a NUL. */
static char *extend(tz_text *text, size_t size) {
    size_t needed = text->size + size + 1;
    if (needed > text->capacity) {
        size_t capacity = text->size ? 2 * needed : needed;
        char *moved = tz_arena_take(text->arena, capacity, 1);
        if (text->size) memcpy(moved, text->data, text->size);
        text->data = moved;
        text->capacity = capacity;
    }
    text->size += size;
    text->data[text->size] = 0;
    return text->data + text->size - size;
}

static void add_formatted(tz_text *text, const char *format, va_list arguments) {
    va_list again;
    va_copy(again, arguments);
    size_t size = (size_t)tz_max(vsnprintf(NULL, 0, format, again), 0);
    va_end(again);
    (void)vsnprintf(extend(text, size), size + 1, format, arguments);
}

void tz_text_add(tz_text *text, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    add_formatted(text, format, arguments);
    va_end(arguments);
}

void tz_text_add_bytes(tz_text *text, const void *bytes, size_t size) {
    char *room = extend(text, size);
    if (size) memcpy(room, bytes, size);
}

char *tz_format(tz_arena *arena, const char *format, ...) {
    tz_text text = {.arena = arena};
    va_list arguments;
    va_start(arguments, format);
    add_formatted(&text, format, arguments);
    va_end(arguments);
    return text.data;
}
