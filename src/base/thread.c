#include "base/thread.h"

#include <signal.h>
#include <stdatomic.h>
#include <time.h>

static atomic_uint process = 1;
static void enter_child(void) { process++; }
static void watch_forks(void) { pthread_atfork(NULL, NULL, enter_child); }

unsigned tz_process(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, watch_forks);
    return process;
}

bool tz_thread_start(pthread_t *thread, void *(*body)(void *argument), void *argument) {
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, 8 << 20); /* glibc's usual size; musl's is 128 KB */
    sigset_t all, old;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &old);
    int refused = pthread_create(thread, &attributes, body, argument);
    pthread_sigmask(SIG_SETMASK, &old, NULL);
    pthread_attr_destroy(&attributes);
    return !refused;
}

void tz_monitor_open(tz_monitor *m) {
    pthread_condattr_t attributes;
    pthread_condattr_init(&attributes);
    pthread_condattr_setclock(&attributes, CLOCK_MONOTONIC);
    pthread_cond_init(&m->changed, &attributes);
    pthread_condattr_destroy(&attributes);
    pthread_mutex_init(&m->lock, NULL);
    m->process = tz_process();
}

void tz_monitor_close(tz_monitor *m) {
    if (tz_monitor_is_forked(m)) return; /* it may count waiters that no longer exist */
    pthread_mutex_destroy(&m->lock);
    pthread_cond_destroy(&m->changed);
}

bool tz_await_until(tz_monitor *m, double deadline) {
    struct timespec when = {.tv_sec = (time_t)deadline};
    when.tv_nsec = (long)((deadline - (double)when.tv_sec) * 1e9);
    return !pthread_cond_timedwait(&m->changed, &m->lock, &when);
}
