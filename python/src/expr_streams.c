/* Assignments on a stream. */
#include "calls.h"
#include "expr.h"

static PyObject *stream_assign(PyObject *Py_UNUSED(module), PyObject *args) {
    tazza_stream *stream;
    PyObject *target, *source;
    int op;
    if (!PyArg_ParseTuple(args, "O&OiO", tzpy_parse_stream, &stream, &target, &op, &source))
        return NULL;
    tazza_event *event;
    tazza_error err;
    tazza_status status =
        tazza_stream_assign(stream, tzpy_expr_of(target), op, tzpy_expr_of(source), &event, &err);
    return tzpy_hold_event(event, status, &err);
}

int tzpy_add_expr_streams(PyObject *module) {
    static PyMethodDef functions[] = {
        {"stream_assign", stream_assign, METH_VARARGS,
         "Queues an assignment, and gives its event."},
        {0},
    };
    return PyModule_AddFunctions(module, functions);
}
