/* Compiled kernels on disk. The key is all that a binary depends on, and is stored beside it. */
#ifndef TZ_BACKENDS_GPU_DISK_H
#define TZ_BACKENDS_GPU_DISK_H

#include "base/arena.h"

/* NULL if the file is absent, damaged or for another key. */
const void *tz_gpu_disk_read(tz_arena *arena, const char *key, size_t *size);
/* A folder that cannot be written only costs the next process a compilation. */
void tz_gpu_disk_write(tz_arena *arena, const char *key, const void *binary, size_t size);

#endif
