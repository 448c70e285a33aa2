#include "runtime/turn.h"

#include <errno.h>
#include <time.h>

static void renew_once_in_each_process(tz_turn *turn) {
    const int process = (int)tz_process();
    for (int seen = 0; (seen = turn->process) != process;) {
        if (seen == -process || !atomic_compare_exchange_weak(&turn->process, &seen, -process))
            continue;
        pthread_mutexattr_t checked;
        pthread_mutexattr_init(&checked);
        pthread_mutexattr_settype(&checked, PTHREAD_MUTEX_ERRORCHECK);
        pthread_mutex_init(&turn->lock, &checked);
        pthread_mutexattr_destroy(&checked);
        turn->process = process;
    }
}

static int wait_a_while(tz_turn *turn) {
    enum { BILLION = 1000000000 };
    struct timespec until;
    clock_gettime(CLOCK_REALTIME, &until);
    until.tv_nsec += (long)(TZ_CANCEL_POLL_SECONDS * BILLION);
    until.tv_sec += until.tv_nsec / BILLION;
    until.tv_nsec %= BILLION;
    return pthread_mutex_timedlock(&turn->lock, &until);
}

tazza_status tz_turn_take(tz_turn *turn, const tazza_event *stop, const char *subject,
                          tazza_error *err) {
    renew_once_in_each_process(turn);
    for (int refusal = pthread_mutex_trylock(&turn->lock); refusal; refusal = wait_a_while(turn)) {
        if (refusal == EDEADLK)
            return tz_fail(err, TAZZA_BAD_ARGUMENT, "%s cannot be used from within its own run",
                           subject);
        if (tz_should_stop(stop)) return tz_fail_cancelled(err);
    }
    return TAZZA_OK;
}
