/* Workspaces, operators and nets, as capsules that tazza.caffe2 wraps. A blob is a pair: a
 * workspace and a name, or an operator and a position among its inputs and then its outputs. */
#ifndef TAZZA_PYTHON_WORKSPACE_H
#define TAZZA_PYTHON_WORKSPACE_H

#include "arrays.h"
#include "calls.h"

#include <tazza/workspace.h>

/* Converters for "O&". */
int tzpy_parse_workspace(PyObject *capsule, void *out);
int tzpy_parse_operator(PyObject *capsule, void *out);

extern const char tzpy_operator_name[];

/* A tensor that points into `*owner`. Only an array will do; `name` is for messages. */
tazza_value *tzpy_array_to_tensor(PyObject *array, const char *name, PyObject **owner);
/* A copy, in which strings are bytes. */
PyObject *tzpy_copy_tensor(const tazza_value *tensor);

#endif
