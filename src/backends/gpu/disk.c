/* A file is the key with its NUL, a hash of the binary, and the binary. */
#include "backends/gpu/disk.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "base/file.h"
#include "base/table.h"

enum { LARGEST_FILE = 64 << 20 };

/* NULL if there is to be no cache. */
static const char *folder(tz_arena *arena) {
    const char *chosen = secure_getenv("TAZZA_KERNEL_CACHE");
    if (chosen) return *chosen ? chosen : NULL;
    const char *caches = secure_getenv("XDG_CACHE_HOME"), *home = secure_getenv("HOME");
    if (caches && *caches) return tz_format(arena, "%s/tazza/kernels", caches);
    return home && *home ? tz_format(arena, "%s/.cache/tazza/kernels", home) : NULL;
}

static char *path_of(tz_arena *arena, const char *key) {
    const char *where = folder(arena);
    return where ? tz_format(arena, "%s/%016" PRIx64, where, tz_hash(0, key, strlen(key))) : NULL;
}

const void *tz_gpu_disk_read(tz_arena *arena, const char *key, size_t *size) {
    const char *path = path_of(arena, key);
    const size_t key_size = strlen(key) + 1, header = key_size + sizeof(uint64_t);
    struct stat facts;
    if (!path || stat(path, &facts) || facts.st_size <= (off_t)header ||
        facts.st_size > LARGEST_FILE)
        return NULL;
    *size = (size_t)facts.st_size - header;
    char *front = tz_arena_take(arena, header, 1), *binary = tz_arena_take(arena, *size, 1);
    FILE *file = fopen(path, "rbe");
    if (!file) return NULL;
    const bool whole = fread(front, header, 1, file) == 1 && fread(binary, *size, 1, file) == 1;
    (void)fclose(file);
    if (!whole || memcmp(front, key, key_size) != 0) return NULL;
    const uint64_t hash = tz_hash(0, binary, *size);
    return memcmp(front + key_size, &hash, sizeof hash) != 0 ? NULL : binary;
}

/* The files are code, so only their owner may enter. */
static void make_folders(char *path) {
    for (char *slash = path; (slash = strchr(slash + 1, '/'));) {
        *slash = 0;
        (void)mkdir(path, S_IRWXU);
        *slash = '/';
    }
}

void tz_gpu_disk_write(tz_arena *arena, const char *key, const void *binary, size_t size) {
    char *path = path_of(arena, key);
    if (!path) return;
    make_folders(path);
    tz_file *file = NULL;
    if (tz_file_create(arena, path, &file, NULL)) return;
    const uint64_t hash = tz_hash(0, binary, size);
    tz_file_write(file, key, strlen(key) + 1);
    tz_file_write(file, &hash, sizeof hash);
    tz_file_write(file, binary, size);
    (void)tz_file_commit(file, NULL);
}
