/* Lazy expressions. A function that gives a tazza_expr gives a new reference, or NULL with an
 * exception set; builders pass such a NULL on, and tzpy_expr_wrap reports the exception. */
#ifndef TAZZA_PYTHON_EXPR_H
#define TAZZA_PYTHON_EXPR_H

#include "arrays.h"

#include <tazza/expr.h>

bool tzpy_is_expr(PyObject *object);
/* For an expression, a Python number, or whatever NumPy makes an array of. */
tazza_expr *tzpy_expr_of(PyObject *object);
/* The Python object for `x`, which it consumes; or the exception for its error. */
PyObject *tzpy_expr_wrap(tazza_expr *x);
PyObject *tzpy_expr_binary(tazza_binary op, PyObject *a, PyObject *b);
/* Consumes both expressions. */
int tzpy_expr_assign(tazza_expr *target, tazza_binary op, tazza_expr *source);
/* Raises a class of tazza._errors. */
PyObject *tzpy_raise_as(const char *class_name, const char *format, ...);

/* The view for a key of integers, slices, None and Ellipsis. For any other key it gives NULL with
 * no exception. */
tazza_expr *tzpy_expr_index(const tazza_expr *x, PyObject *key);

int tzpy_add_expr_functions(PyObject *module);
int tzpy_add_expr_streams(PyObject *module);

#endif
