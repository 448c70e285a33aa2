/* Streams and events, as capsules. */
#include "expr.h"

static const char stream_name[] = "tazza.stream", event_name[] = "tazza.event";

static void free_stream(PyObject *capsule) {
    tazza_stream *stream = PyCapsule_GetPointer(capsule, stream_name);
    PyThreadState *state = PyEval_SaveThread();
    tazza_stream_free(stream);
    PyEval_RestoreThread(state);
}

static tazza_status wait_for(tazza_event *event, tazza_error *err) {
    PyThreadState *state = PyEval_SaveThread();
    tazza_status status = tazza_event_wait(event, err);
    PyEval_RestoreThread(state);
    return status;
}

/* Were the event still running, the stream's thread would release its arrays. */
static void finish(tazza_event *event) {
    wait_for(event, NULL);
    tazza_event_free(event);
}

static void free_event(PyObject *capsule) { finish(PyCapsule_GetPointer(capsule, event_name)); }

static PyObject *stream_create(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(nothing)) {
    tazza_stream *stream;
    tazza_error err;
    if (tazza_stream_create(&stream, &err)) return tzpy_raise(&err);
    PyObject *capsule = PyCapsule_New(stream, stream_name, free_stream);
    if (!capsule) tazza_stream_free(stream);
    return capsule;
}

static PyObject *stream_assign(PyObject *Py_UNUSED(module), PyObject *args) {
    PyObject *handle, *target, *source;
    int op;
    if (!PyArg_ParseTuple(args, "OOiO", &handle, &target, &op, &source)) return NULL;
    tazza_stream *stream = PyCapsule_GetPointer(handle, stream_name);
    tazza_event *event;
    tazza_error err;
    if (!stream) return NULL;
    if (tazza_stream_assign(stream, tzpy_expr_of(target), op, tzpy_expr_of(source), &event, &err))
        return PyErr_Occurred() ? NULL : tzpy_expr_raise(&err);
    PyObject *capsule = PyCapsule_New(event, event_name, free_event);
    if (!capsule) finish(event);
    return capsule;
}

static PyObject *stream_wait(PyObject *Py_UNUSED(module), PyObject *capsule) {
    tazza_stream *stream = PyCapsule_GetPointer(capsule, stream_name);
    tazza_error err;
    if (!stream) return NULL;
    PyThreadState *state = PyEval_SaveThread();
    tazza_status status = tazza_stream_wait(stream, &err);
    PyEval_RestoreThread(state);
    return status ? tzpy_expr_raise(&err) : Py_NewRef(Py_None);
}

static PyObject *event_wait(PyObject *Py_UNUSED(module), PyObject *capsule) {
    tazza_event *event = PyCapsule_GetPointer(capsule, event_name);
    tazza_error err;
    if (!event) return NULL;
    return wait_for(event, &err) ? tzpy_expr_raise(&err) : Py_NewRef(Py_None);
}

static PyObject *event_is_done(PyObject *Py_UNUSED(module), PyObject *capsule) {
    const tazza_event *event = PyCapsule_GetPointer(capsule, event_name);
    return event ? PyBool_FromLong(tazza_event_is_done(event)) : NULL;
}

int tzpy_add_expr_streams(PyObject *module) {
    static PyMethodDef functions[] = {
        {"stream_create", stream_create, METH_NOARGS, "Starts a stream."},
        {"stream_assign", stream_assign, METH_VARARGS,
         "Queues an assignment, and gives its event."},
        {"stream_wait", stream_wait, METH_O, "Waits for all that is queued."},
        {"event_wait", event_wait, METH_O, "Waits for one assignment."},
        {"event_is_done", event_is_done, METH_O, "Whether an assignment has finished."},
        {0},
    };
    return PyModule_AddFunctions(module, functions);
}
