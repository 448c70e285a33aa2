/* A lock for work that may take long: waiting for it can be cancelled, and a forked child does not
 * inherit it from a thread that it does not have. */
#ifndef TZ_RUNTIME_TURN_H
#define TZ_RUNTIME_TURN_H

#include "runtime/event.h"

/* Zero is a free one, and it needs no release. */
typedef struct tz_turn {
    pthread_mutex_t lock;
    atomic_int
        process; /* in which the lock was made, as tz_process numbers it; negated meanwhile */
} tz_turn;

/* Fails once `stop`, which may be NULL, is cancelled, or if this thread has the turn already.
 * `subject` is for that message, as in "a predictor". */
tazza_status tz_turn_take(tz_turn *turn, const tazza_event *stop, const char *subject,
                          tazza_error *err);
static inline void tz_turn_end(tz_turn *turn) { pthread_mutex_unlock(&turn->lock); }

#endif
