#include "calls.h"

#include <time.h>
#include <unistd.h>

/* Looking for signals takes the GIL, for which a busy process makes it wait 5 ms. */
static const double seconds_between_polls = 0.1;

static _Thread_local tzpy_call *current;

void tzpy_begin(tzpy_call *call) {
    call->outer = current;
    call->raised = NULL;
    call->interrupted = false;
    call->next_poll = 0;
    current = call;
    call->thread = PyEval_SaveThread();
}

PyObject *tzpy_end(tzpy_call *call, tazza_status status) {
    PyEval_RestoreThread(call->thread);
    current = call->outer;
    if (call->raised) {
        if (status || call->interrupted)
            PyErr_SetObject((PyObject *)Py_TYPE(call->raised), call->raised);
        Py_DECREF(call->raised);
        if (call->interrupted) return NULL;
    }
    return status ? tzpy_raise(&call->err) : Py_NewRef(Py_None);
}

bool tzpy_succeeded(tzpy_call *call, tazza_status status) {
    PyObject *none = tzpy_end(call, status);
    Py_XDECREF(none);
    return none != NULL;
}

/* Takes over the exception. An interruption outlasts the errors that it causes. */
static void remember(PyObject *exception, bool interrupts) {
    if (!current || current->interrupted) {
        Py_DECREF(exception);
        return;
    }
    PyObject *earlier = current->raised;
    current->raised = exception;
    current->interrupted = interrupts;
    Py_XDECREF(earlier);
}

static bool interrupted(void) {
    tzpy_call *call = current;
    if (!call || call->interrupted) return call != NULL;
    struct timespec clock;
    clock_gettime(CLOCK_MONOTONIC_COARSE, &clock);
    double now = (double)clock.tv_sec + 1e-9 * (double)clock.tv_nsec;
    if (now < call->next_poll) return false;
    bool just_begun = call->next_poll == 0;
    call->next_poll = now + seconds_between_polls;
    if (just_begun || gettid() != getpid()) return false; /* only the main thread gets signals */
    PyGILState_STATE gil = PyGILState_Ensure();
    if (PyErr_CheckSignals()) remember(tzpy_take_exception(), true);
    PyGILState_Release(gil);
    return call->interrupted;
}

tazza_status tzpy_callback_status(tazza_error *err) {
    PyObject *exception = tzpy_take_exception();
    if (!exception) return TAZZA_OK;
    PyObject *errors = PyImport_ImportModule("tazza._errors");
    PyObject *pair = errors ? PyObject_CallMethod(errors, "to_status", "O", exception) : NULL;
    int status = TAZZA_NO_MEMORY;
    const char *message = "a Python function failed";
    if (!pair || !PyArg_ParseTuple(pair, "iy", &status, &message)) PyErr_Clear();
    if (err) {
        err->status = (tazza_status)status;
        snprintf(err->message, sizeof err->message, "%s", message);
    }
    Py_XDECREF(pair);
    Py_XDECREF(errors);
    remember(exception, !PyErr_GivenExceptionMatches(exception, PyExc_Exception));
    return (tazza_status)status;
}

void tzpy_release_anywhere(void *object) {
    PyGILState_STATE gil = PyGILState_Ensure();
    Py_DECREF((PyObject *)object);
    PyGILState_Release(gil);
}

/* Freeing may wait for other threads, which may need the GIL. */
static void release_held(PyObject *capsule) {
    void (*release)(void *) = PyCapsule_GetContext(capsule);
    void *pointer = PyCapsule_GetPointer(capsule, PyCapsule_GetName(capsule));
    PyObject *type, *exception, *traceback; /* a callback must not find one pending */
    PyErr_Fetch(&type, &exception, &traceback);
    PyThreadState *thread = PyEval_SaveThread();
    release(pointer);
    PyEval_RestoreThread(thread);
    PyErr_Restore(type, exception, traceback);
}

PyObject *tzpy_hold(void *pointer, const char *name, void (*release)(void *), tazza_status status,
                    const tazza_error *err) {
    if (status) return PyErr_Occurred() ? NULL : tzpy_raise(err);
    PyObject *capsule = PyErr_Occurred() ? NULL : PyCapsule_New(pointer, name, release_held);
    if (capsule)
        PyCapsule_SetContext(capsule, release);
    else
        release(pointer);
    return capsule;
}

static const char expired_name[] = "tazza.expired";

static void release_owner(PyObject *capsule) {
    Py_XDECREF((PyObject *)PyCapsule_GetContext(capsule));
}

PyObject *tzpy_lend(const void *pointer, const char *name, PyObject *owner) {
    PyObject *capsule = PyCapsule_New((void *)pointer, name, release_owner);
    if (capsule) PyCapsule_SetContext(capsule, Py_XNewRef(owner));
    return capsule;
}

void tzpy_expire(PyObject *capsule) {
    if (capsule) PyCapsule_SetName(capsule, expired_name);
    Py_XDECREF(capsule);
}

void *tzpy_unwrap(PyObject *capsule, const char *name) {
    if (!PyCapsule_IsValid(capsule, expired_name)) return PyCapsule_GetPointer(capsule, name);
    return tzpy_fail(TAZZA_BAD_ARGUMENT, "this %s no longer exists", strchr(name, '.') + 1);
}

int tzpy_add_calls(PyObject *Py_UNUSED(module)) {
    tazza_set_interrupt_hook(interrupted);
    return 0;
}
