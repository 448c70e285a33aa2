/* What the library's threads have in common. */
#ifndef TZ_BASE_THREAD_H
#define TZ_BASE_THREAD_H

#include <pthread.h>
#include <stdbool.h>

/* Never 0. A forked child has none of its parent's threads, and so gets another number. */
unsigned tz_process(void);
/* False if the system refuses. Signals are left to the application's own threads. */
bool tz_thread_start(pthread_t *thread, void *(*body)(void *argument), void *argument);

/* A lock, and the condition that what it guards has changed. */
typedef struct tz_monitor {
    pthread_mutex_t lock;
    pthread_cond_t changed;
    unsigned process; /* that opened it */
} tz_monitor;

void tz_monitor_open(tz_monitor *m);
void tz_monitor_close(tz_monitor *m);
static inline bool tz_monitor_is_forked(const tz_monitor *m) { return m->process != tz_process(); }

static inline void tz_enter(tz_monitor *m) { pthread_mutex_lock(&m->lock); }
static inline void tz_leave(tz_monitor *m) { pthread_mutex_unlock(&m->lock); }
static inline void tz_announce(tz_monitor *m) { pthread_cond_broadcast(&m->changed); }
static inline void tz_await(tz_monitor *m) { pthread_cond_wait(&m->changed, &m->lock); }
/* False once tz_seconds has passed `deadline`. */
bool tz_await_until(tz_monitor *m, double deadline);

#endif
