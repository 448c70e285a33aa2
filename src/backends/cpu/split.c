/* Sharing work between threads. */
#include "backends/cpu/workloads.h"

enum {
    TASK_CYCLES = 8000,   /* less than this is not worth the trip to another core */
    TASKS_PER_THREAD = 8, /* so that a thread that falls behind can be helped */
};

int64_t tz_task_count(const tz_host *host, double cycles) {
    int64_t threads = tz_pool_size(host->pool), most = threads * TASKS_PER_THREAD;
    if (threads == 1 || cycles < 2 * TASK_CYCLES) return 1;
    int64_t tasks = cycles < (double)(most * TASK_CYCLES) ? (int64_t)(cycles / TASK_CYCLES) : most;
    return tasks < threads ? tasks : tasks / threads * threads;
}

typedef struct split {
    tz_range_task *task;
    const void *argument;
    int64_t count, parts;
} split;

static void run_part(const void *argument, int64_t part, int thread) {
    const split *s = argument;
    s->task(s->argument, s->count * part / s->parts, s->count * (part + 1) / s->parts, thread);
}

void tz_split(const tz_host *host, int64_t count, int64_t cycles, tz_range_task *task,
              const void *argument) {
    split s = {task, argument, count,
               tz_min(count, tz_task_count(host, (double)count * (double)cycles))};
    if (s.parts == 1)
        task(argument, 0, count, 0);
    else
        tz_parallel(host->pool, s.parts, run_part, &s);
}
