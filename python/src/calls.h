/* Calls into the library that may take long, and the library's calls back into Python. */
#ifndef TAZZA_PYTHON_CALLS_H
#define TAZZA_PYTHON_CALLS_H

#include "core.h"

#include <tazza/stream.h>

/* The GIL is released from tzpy_begin to tzpy_end. In between, runs on this thread stop once a
 * signal's handler raises, as Ctrl-C's does. */
typedef struct tzpy_call {
    struct tzpy_call *outer;
    PyThreadState *thread;
    PyObject *raised; /* by a signal's handler or a callback, on this thread */
    bool interrupted; /* by `raised` */
    double next_poll;
    tazza_error err;
} tzpy_call;

void tzpy_begin(tzpy_call *call);
/* Gives None, or raises for a failure, with what a callback raised as the cause. */
PyObject *tzpy_end(tzpy_call *call, tazza_status status);
/* The same as a truth value. An interrupt can make it false after a call that succeeded. */
bool tzpy_succeeded(tzpy_call *call, tazza_status status);
/* tzpy_end for a status that `expression`, which may use `err`, computes without the GIL. */
#define TZPY_RETURN_UNLOCKED(expression)        \
    do {                                        \
        tzpy_call unlocked;                     \
        tazza_error *err = &unlocked.err;       \
        tzpy_begin(&unlocked);                  \
        return tzpy_end(&unlocked, expression); \
    } while (0)

/* With the GIL held, after a callback: turns the pending exception, if any, into a failure. */
tazza_status tzpy_callback_status(tazza_error *err);

/* Py_DECREF for any thread, with or without the GIL. */
void tzpy_release_anywhere(void *object);

/* A capsule that owns `pointer`, which a call made with this status; `release` frees it. */
PyObject *tzpy_hold(void *pointer, const char *name, void (*release)(void *), tazza_status status,
                    const tazza_error *err);
/* A capsule that borrows `pointer`: from `owner`, which it keeps alive, or else until it expires.
 */
PyObject *tzpy_lend(const void *pointer, const char *name, PyObject *owner);
/* Makes such a capsule unusable, and drops the caller's reference. It accepts NULL. */
void tzpy_expire(PyObject *capsule);
void *tzpy_unwrap(PyObject *capsule, const char *name);
/* A converter for "O&" that takes the pointer out of a capsule of either kind. */
#define TZPY_DEFINE_PARSER(function, name)                           \
    int function(PyObject *capsule, void *out) {                     \
        return (*(void **)out = tzpy_unwrap(capsule, name)) != NULL; \
    }

/* ---- streams.c ---- */

int tzpy_parse_stream(PyObject *capsule, void *out);
int tzpy_parse_event(PyObject *capsule, void *out);
/* Takes over the caller's hold on the event. */
PyObject *tzpy_hold_event(tazza_event *event, tazza_status status, const tazza_error *err);

/* ---- observers.c ---- */

int tzpy_parse_observer(PyObject *capsule, void *out);

#endif
