#include "base/pool.h"

#include <fenv.h>
#include <sched.h>
#include <stdalign.h>
#include <stdatomic.h>

#include "base/clock.h"
#include "base/thread.h"

/* Long enough to bridge the serial work between two kernels, short enough to leave an idle CPU
 * idle. */
#define SPIN_SECONDS 200e-6

typedef struct worker {
    alignas(TZ_ALIGNMENT) _Atomic int64_t
        next; /* this thread's run of tasks, which all may take from */
    int64_t end;
    tz_pool *pool;
    pthread_t thread;
} worker;

struct tz_pool {
    /* Odd while a job is open to workers. */
    alignas(TZ_ALIGNMENT) atomic_uint phase;
    tz_task *task;
    const void *argument;
    worker *workers; /* the first is the caller */
    int size;
    atomic_bool stopping;
    alignas(TZ_ALIGNMENT) atomic_int helping;
    alignas(TZ_ALIGNMENT) atomic_int sleeping;
    /* The process that is using the pool, as tz_process numbers it; 0 when it is free. */
    atomic_uint user;
    unsigned started_in; /* likewise */
    int started;
    pthread_mutex_t lock;
    pthread_cond_t wake;
};

static void relax(void) {
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __asm__ volatile("yield");
#endif
}

static void take_tasks(tz_pool *pool, int thread) {
    for (int i = 0; i < pool->size; i++) {
        worker *from = &pool->workers[(thread + i) % pool->size];
        while (atomic_load_explicit(&from->next, memory_order_relaxed) < from->end) {
            int64_t task = atomic_fetch_add_explicit(&from->next, 1, memory_order_relaxed);
            if (task < from->end) pool->task(pool->argument, task, thread);
        }
    }
}

/* Returns the phase once it is no longer `seen`. */
static unsigned await_change(tz_pool *pool, unsigned seen) {
    double deadline = tz_seconds() + SPIN_SECONDS;
    for (int spins = 1; spins % 64 || tz_seconds() < deadline; spins++) {
        unsigned phase = pool->phase;
        if (phase != seen) return phase;
        relax();
    }
    pthread_mutex_lock(&pool->lock);
    pool->sleeping++;
    while (pool->phase == seen) pthread_cond_wait(&pool->wake, &pool->lock);
    pool->sleeping--;
    pthread_mutex_unlock(&pool->lock);
    return pool->phase;
}

static void *work(void *argument) {
    worker *self = argument;
    tz_pool *pool = self->pool;
    (void)fesetenv(FE_DFL_ENV); /* as under tz_guard, whatever mode the first caller had */
    for (unsigned phase = pool->phase; !pool->stopping; phase = await_change(pool, phase)) {
        if (phase % 2 == 0) continue;
        /* The caller closes the job and then waits for `helping`, so one of us sees the other. */
        pool->helping++;
        if (pool->phase == phase) take_tasks(pool, (int)(self - pool->workers));
        pool->helping--;
    }
    return NULL;
}

static void advance_and_wake(tz_pool *pool, unsigned by) {
    pool->phase += by;
    if (!pool->sleeping) return;
    pthread_mutex_lock(&pool->lock);
    pthread_cond_broadcast(&pool->wake);
    pthread_mutex_unlock(&pool->lock);
}

/* If the system refuses a thread, the others take its tasks. */
static void start(tz_pool *pool) {
    pool->started_in = tz_process();
    pool->phase = 0;
    pool->helping = pool->sleeping = 0;
    pthread_mutex_init(&pool->lock, NULL);
    pthread_cond_init(&pool->wake, NULL);
    for (pool->started = 1; pool->started < pool->size; pool->started++) {
        worker *next = &pool->workers[pool->started];
        if (!tz_thread_start(&next->thread, work, next)) break;
    }
}

static void stop(void *argument) {
    tz_pool *pool = argument;
    if (pool->started_in != tz_process()) return;
    pool->stopping = true;
    advance_and_wake(pool, 2);
    for (int i = 1; i < pool->started; i++) pthread_join(pool->workers[i].thread, NULL);
    pthread_mutex_destroy(&pool->lock);
    pthread_cond_destroy(&pool->wake);
}

tz_pool *tz_pool_create(tz_arena *arena, int threads) {
    if (threads < 2) return NULL;
    _Static_assert(sizeof(tz_pool) >= 256, "so that the arena aligns it");
    tz_pool *pool = TZ_NEW(arena, tz_pool, 1);
    pool->workers = TZ_NEW(arena, worker, tz_max(threads, 256 / sizeof(worker)));
    pool->size = threads;
    for (int i = 0; i < threads; i++) pool->workers[i].pool = pool;
    tz_arena_defer(arena, stop, pool);
    return pool;
}

int tz_pool_size(const tz_pool *pool) { return pool ? pool->size : 1; }

void tz_parallel(tz_pool *pool, int64_t count, tz_task *task, const void *argument) {
    const unsigned process = pool && count > 1 ? tz_process() : 0;
    if (!process || atomic_exchange(&pool->user, process) == process) {
        for (int64_t i = 0; i < count; i++) task(argument, i, 0);
        return;
    }
    if (pool->started_in != process) start(pool);
    pool->task = task;
    pool->argument = argument;
    for (int i = 0; i < pool->size; i++) {
        atomic_store_explicit(&pool->workers[i].next, tz_ceil_div(count * i, pool->size),
                              memory_order_relaxed);
        pool->workers[i].end = tz_ceil_div(count * (i + 1), pool->size);
    }
    advance_and_wake(pool, 1);
    take_tasks(pool, 0);
    pool->phase++;
    for (unsigned spins = 1; pool->helping; spins++) {
        relax();
        if (spins % 1024 == 0) sched_yield(); /* the helper may be waiting for this CPU */
    }
    pool->user = 0;
}
