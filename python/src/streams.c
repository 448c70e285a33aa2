/* Streams and events, as capsules that tazza/streams.py wraps. */
#include "calls.h"

static const char stream_name[] = "tazza.stream", event_name[] = "tazza.event";

TZPY_DEFINE_PARSER(tzpy_parse_stream, stream_name)
TZPY_DEFINE_PARSER(tzpy_parse_event, event_name)

/* ---- Events ---- */

static void free_event(void *event) { tazza_event_free(event); }

PyObject *tzpy_hold_event(tazza_event *event, tazza_status status, const tazza_error *err) {
    return tzpy_hold(event, event_name, free_event, status, err);
}

static PyObject *event_create(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(nothing)) {
    tazza_event *event;
    tazza_error err;
    tazza_status status = tazza_event_create(&event, &err);
    return tzpy_hold_event(event, status, &err);
}

static PyObject *event_query(PyObject *Py_UNUSED(module), PyObject *capsule) {
    const tazza_event *event;
    if (!tzpy_parse_event(capsule, &event)) return NULL;
    return Py_BuildValue("(iN)", (int)tazza_event_query(event),
                         PyBool_FromLong(tazza_event_is_cancelled(event)));
}

static PyObject *event_wait_for(PyObject *Py_UNUSED(module), PyObject *args) {
    tazza_event *event;
    double seconds;
    if (!PyArg_ParseTuple(args, "O&d", tzpy_parse_event, &event, &seconds)) return NULL;
    PyThreadState *thread = PyEval_SaveThread();
    bool done = tazza_event_wait_for(event, seconds);
    PyEval_RestoreThread(thread);
    return PyBool_FromLong(done);
}

static PyObject *event_wait(PyObject *Py_UNUSED(module), PyObject *capsule) {
    tazza_event *event;
    if (!tzpy_parse_event(capsule, &event)) return NULL;
    TZPY_RETURN_UNLOCKED(tazza_event_wait(event, err));
}

static PyObject *event_finish(PyObject *Py_UNUSED(module), PyObject *args) {
    tazza_event *event;
    int status = TAZZA_OK;
    const char *message = "";
    if (!PyArg_ParseTuple(args, "O&|iy", tzpy_parse_event, &event, &status, &message)) return NULL;
    tazza_error failure = {.status = (tazza_status)status};
    snprintf(failure.message, sizeof failure.message, "%s", message);
    PyThreadState *thread = PyEval_SaveThread();
    bool finished = tazza_event_finish(event, status ? &failure : NULL);
    PyEval_RestoreThread(thread);
    return PyBool_FromLong(finished);
}

static PyObject *event_cancel(PyObject *Py_UNUSED(module), PyObject *capsule) {
    tazza_event *event;
    if (!tzpy_parse_event(capsule, &event)) return NULL;
    tzpy_call call;
    tzpy_begin(&call);
    tazza_event_cancel(event);
    return tzpy_end(&call, TAZZA_OK);
}

static PyObject *event_reset(PyObject *Py_UNUSED(module), PyObject *capsule) {
    tazza_event *event;
    if (!tzpy_parse_event(capsule, &event)) return NULL;
    TZPY_RETURN_UNLOCKED(tazza_event_reset(event, err));
}

/* ---- Streams ---- */

static void free_stream(void *stream) { tazza_stream_free(stream); }

static PyObject *stream_create(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(nothing)) {
    tazza_stream *stream;
    tazza_error err;
    tazza_status status = tazza_stream_create(&stream, &err);
    return tzpy_hold(stream, stream_name, free_stream, status, &err);
}

static tazza_status call_function(void *function, tazza_event *event, tazza_error *err) {
    PyGILState_STATE gil = PyGILState_Ensure();
    PyObject *capsule = tzpy_hold_event(tazza_event_keep(event), TAZZA_OK, NULL);
    if (capsule) Py_XDECREF(PyObject_CallFunction(function, "N", capsule));
    tazza_status status = tzpy_callback_status(err);
    PyGILState_Release(gil);
    return status;
}

static PyObject *stream_call(PyObject *Py_UNUSED(module), PyObject *args) {
    tazza_stream *stream;
    PyObject *function;
    if (!PyArg_ParseTuple(args, "O&O", tzpy_parse_stream, &stream, &function)) return NULL;
    tazza_event *event;
    tazza_error err;
    tazza_status status = tazza_stream_call(stream, call_function, function, &event, &err);
    return tzpy_hold_event(event, status, &err);
}

static PyObject *stream_after(PyObject *Py_UNUSED(module), PyObject *args) {
    tazza_stream *stream;
    tazza_event *event;
    if (!PyArg_ParseTuple(args, "O&O&", tzpy_parse_stream, &stream, tzpy_parse_event, &event))
        return NULL;
    TZPY_RETURN_UNLOCKED(tazza_stream_after(stream, event, err));
}

static PyObject *stream_is_free(PyObject *Py_UNUSED(module), PyObject *capsule) {
    const tazza_stream *stream;
    if (!tzpy_parse_stream(capsule, &stream)) return NULL;
    return PyBool_FromLong(tazza_stream_is_idle(stream));
}

static PyObject *stream_wait(PyObject *Py_UNUSED(module), PyObject *capsule) {
    tazza_stream *stream;
    if (!tzpy_parse_stream(capsule, &stream)) return NULL;
    TZPY_RETURN_UNLOCKED(tazza_stream_wait(stream, err));
}

int tzpy_add_streams(PyObject *module) {
    static PyMethodDef functions[] = {
        {"event_create", event_create, METH_NOARGS, "An idle event."},
        {"event_query", event_query, METH_O, "Its state, and whether it was cancelled."},
        {"event_wait_for", event_wait_for, METH_VARARGS, "Whether it is done within a time."},
        {"event_wait", event_wait, METH_O, "Waits, and raises its failure."},
        {"event_finish", event_finish, METH_VARARGS, "Finishes it, with a status and a message."},
        {"event_cancel", event_cancel, METH_O, "Asks its work to stop."},
        {"event_reset", event_reset, METH_O, "Makes it idle."},
        {"stream_create", stream_create, METH_NOARGS, "Starts a stream."},
        {"stream_call", stream_call, METH_VARARGS, "Queues a call to a function that it borrows."},
        {"stream_after", stream_after, METH_VARARGS, "Makes the next work wait for an event."},
        {"stream_is_free", stream_is_free, METH_O, "Whether nothing is queued or running."},
        {"stream_wait", stream_wait, METH_O, "Waits for all that is queued."},
        {0},
    };
    return PyModule_AddFunctions(module, functions);
}
