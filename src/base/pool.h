/* The thread pool. */
#ifndef TZ_BASE_POOL_H
#define TZ_BASE_POOL_H

#include "base/arena.h"

enum { TZ_MAX_THREADS = 1024 };

typedef struct tz_pool tz_pool;

/* `thread` is below tz_pool_size, and no two tasks of one tz_parallel call use it at once. */
typedef void tz_task(const void *argument, int64_t task, int thread);

/* A pool of `threads`, the caller among them. They start on first use and end with the arena. */
tz_pool *tz_pool_create(tz_arena *arena, int threads);
/* NULL is the pool of the caller alone, here and below. */
int tz_pool_size(const tz_pool *pool);
/* Runs tasks 0 to count-1, and returns when all are done. Each thread starts on its own run of
 * consecutive tasks, then helps the others. If the pool is in use, the caller runs them all. */
void tz_parallel(tz_pool *pool, int64_t count, tz_task *task, const void *argument);

#endif
