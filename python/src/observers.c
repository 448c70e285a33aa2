/* Observers that call Python, as capsules that tazza/observers.py wraps. */
#include "calls.h"

#include <tazza/observer.h>

static const char observer_name[] = "tazza.observer";

TZPY_DEFINE_PARSER(tzpy_parse_observer, observer_name)

/* A run cannot fail on an observer's account, so only an interrupt gets through. */
static void notify(PyObject *listener, const char *method, const tazza_span *span) {
    const tazza_value *output = span->output;
    bool tensor = output && tazza_value_kind(output) == TAZZA_TENSOR;
    PyGILState_STATE gil = PyGILState_Ensure();
    PyObject *result = PyObject_CallMethod(
        listener, method, "(sNNNiNNddNLzN)", span->kind == TAZZA_SPAN_RUN ? "run" : "step",
        PyLong_FromVoidPtr((void *)span->id), tzpy_text(span->name), tzpy_text(span->op),
        span->position, tzpy_text(span->backend), tzpy_text(span->kernel), span->start,
        span->seconds, PyBool_FromLong(span->status), (long long)span->multiply_adds,
        tensor ? tazza_dtype_name(tazza_value_dtype(output)) : NULL,
        tensor ? tzpy_int_tuple(tazza_value_dims(output), tazza_value_rank(output))
               : Py_NewRef(Py_None));
    if (!result && PyErr_ExceptionMatches(PyExc_Exception)) PyErr_WriteUnraisable(listener);
    tzpy_callback_status(NULL);
    Py_XDECREF(result);
    PyGILState_Release(gil);
}

static void start(void *listener, const tazza_span *span) { notify(listener, "start", span); }
static void stop(void *listener, const tazza_span *span) { notify(listener, "stop", span); }

static PyObject *observer_create(PyObject *Py_UNUSED(module), PyObject *listener) {
    tazza_observer *observer = malloc(sizeof *observer);
    if (!observer) return PyErr_NoMemory();
    *observer = (tazza_observer){start, stop, listener};
    return tzpy_hold(observer, observer_name, free, TAZZA_OK, NULL);
}

int tzpy_add_observers(PyObject *module) {
    static PyMethodDef functions[] = {
        {"observer_create", observer_create, METH_O,
         "An observer that calls start and stop of a listener, which the caller keeps alive."},
        {0},
    };
    return PyModule_AddFunctions(module, functions);
}
