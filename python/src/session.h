/* The type _core.Session, which InferenceSession extends. */
#ifndef TAZZA_PYTHON_SESSION_H
#define TAZZA_PYTHON_SESSION_H

#include "calls.h"

/* A session's inputs, or its outputs. */
typedef struct tzpy_ports {
    size_t count;
    PyObject *positions; /* a dict, by name */
    const tazza_port *(*get)(const tazza_session *, size_t);
    tazza_status (*find)(const tazza_session *, const char *, size_t *, tazza_error *);
} tzpy_ports;

/* Only `runs` and `spares` change once `session` is set, and the GIL guards them. */
typedef struct tzpy_session {
    PyObject base;
    tazza_session *session;
    tzpy_ports inputs, outputs;
    size_t runs;      /* in progress */
    PyObject *spares; /* see run.c; or NULL */
} tzpy_session;

/* The methods in run.c. */
PyObject *tzpy_run(PyObject *self, PyObject *const *args, Py_ssize_t count, PyObject *keywords);
PyObject *tzpy_run_into(PyObject *self, PyObject *args);

#endif
