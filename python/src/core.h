/* What the files of the extension module tazza._core share. Include it first. Unless a comment says
 * otherwise, a function that fails sets a Python exception and returns NULL or -1. */
#ifndef TAZZA_PYTHON_CORE_H
#define TAZZA_PYTHON_CORE_H

#define PY_SSIZE_T_CLEAN
#include <Python.h>

#include <tazza/abstract.h>

/* ---- module.c ---- */

/* Raise the subclass of tazza.Error for a status, and return NULL. `format` is that of
 * PyUnicode_FromFormat. An exception that is already set becomes the cause, and its text is added.
 */
PyObject *tzpy_raise(const tazza_error *err);
PyObject *tzpy_fail(tazza_status status, const char *format, ...);
/* Clears the pending exception and returns it; NULL if there is none. */
PyObject *tzpy_take_exception(void);

/* Text in both directions. Bytes that are not UTF-8 survive the round trip, as lone surrogates. */
PyObject *tzpy_text(const char *text);
PyObject *tzpy_sized_text(const char *text, size_t size);
PyObject *tzpy_text_bytes(PyObject *text);

/* Appends a new reference, or NULL after a failure, to `*list`, which is cleared on failure. */
void tzpy_append(PyObject **list, PyObject *item);
PyObject *tzpy_int_tuple(const int64_t *values, int count);
/* A tuple's items as a C array that ends with a zeroed one. The caller frees it with PyMem_Free. */
void *tzpy_parse_each(PyObject *tuple, size_t size, int (*parse)(PyObject *, void *));

/* Makes a type and adds it to the module, which keeps it alive: the result is borrowed. */
PyTypeObject *tzpy_add_type(PyObject *module, PyType_Spec *spec);
/* The last step of such a type's tp_dealloc. */
void tzpy_free_object(PyObject *self);

/* Each part of the module adds its types and functions. module.c calls these in turn. */
int tzpy_add_abstract(PyObject *module);
int tzpy_add_arrays(PyObject *module);
int tzpy_add_blobs(PyObject *module);
int tzpy_add_calls(PyObject *module);
int tzpy_add_device(PyObject *module);
int tzpy_add_expr(PyObject *module);
int tzpy_add_graph(PyObject *module);
int tzpy_add_model(PyObject *module);
int tzpy_add_nets(PyObject *module);
int tzpy_add_observers(PyObject *module);
int tzpy_add_operator_types(PyObject *module);
int tzpy_add_operators(PyObject *module);
int tzpy_add_session(PyObject *module);
int tzpy_add_streams(PyObject *module);
int tzpy_add_trainer(PyObject *module);
int tzpy_add_workspace(PyObject *module);

/* ---- abstract.c ---- */

/* A converter for "O&", to a const tazza_abstract * that borrows from the capsule. */
int tzpy_parse_abstract(PyObject *capsule, void *a);
int tzpy_parse_dtype(PyObject *name, void *dtype); /* to tazza_dtype */
int tzpy_parse_dim(PyObject *object, void *out);   /* to tazza_dim */
/* Takes over what a call made, or raises its error. */
PyObject *tzpy_hold_abstract(tazza_abstract *a, const tazza_error *err);
PyObject *tzpy_copy_abstract(const tazza_abstract *a);

/* ---- device.c ---- */

/* For an input of a run that lies on a GPU, as tzpy_to_value. For any other it gives NULL, and sets
 * no exception. */
tazza_value *tzpy_device_input(PyObject *object, const tazza_port *port, PyObject **owner);
/* The same for a DeviceTensor that is bound to an output, or the name of a device. */
tazza_value *tzpy_device_output(PyObject *object);
/* The DeviceTensor for a capsule from tzpy_own_value. */
PyObject *tzpy_device_tensor(PyObject *owner);

/* ---- model.c ---- */

/* Converters for PyArg_ParseTuple's "O&". The results borrow from the object. */
int tzpy_parse_options(PyObject *settings, void *options); /* to tazza_options */
int tzpy_parse_model(PyObject *capsule, void *model);      /* to const tazza_model * */

/* Takes over a model. `bytes`, unless NULL, is what it borrows. */
PyObject *tzpy_hold_model(tazza_model *model, PyObject *bytes);

/* ---- inputs.c and outputs.c ---- */

/* NumPy is imported on first use. Call this once before any of the functions below. */
int tzpy_import_numpy(void);

/* A value for an array, a list, a dict and so on. `port` names it in messages, and gives a type to
 * Python's own numbers. The value may point into `*owner`, which the caller releases after it. */
tazza_value *tzpy_to_value(PyObject *object, const tazza_port *port, PyObject **owner);
/* A value through which a run writes into `array`. */
tazza_value *tzpy_to_buffer(PyObject *array, const tazza_port *port);
/* The array, list, dict or None for a value, which it takes over even on failure. */
PyObject *tzpy_from_value(tazza_value *value);
/* The same in two steps: a capsule that frees the value, and objects that keep the capsule. */
PyObject *tzpy_own_value(tazza_value *value);
PyObject *tzpy_from_owner(PyObject *owner);

#endif
