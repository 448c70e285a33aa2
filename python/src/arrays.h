/* NumPy's C API, and the element types on both sides of it. */
#ifndef TAZZA_PYTHON_ARRAYS_H
#define TAZZA_PYTHON_ARRAYS_H

#include "core.h"

#define NPY_NO_DEPRECATED_API NPY_1_7_API_VERSION
#define PY_ARRAY_UNIQUE_SYMBOL tzpy_numpy_api
#ifndef TZPY_DEFINE_NUMPY_API
#define NO_IMPORT_ARRAY
#endif
#include <numpy/arrayobject.h>

_Static_assert(sizeof(npy_intp) == sizeof(int64_t), "dimensions are shared with NumPy as they are");

/* The type whose NumPy name is the `size` bytes at `name`, or TAZZA_UNDEFINED. */
tazza_dtype tzpy_dtype_named(const char *name, size_t size);
/* TAZZA_UNDEFINED, with no exception, for a type that the library lacks. */
tazza_dtype tzpy_dtype_of(PyArrayObject *array);
/* A new reference. Strings are objects, and the types that NumPy lacks come from ml_dtypes. */
PyArray_Descr *tzpy_descr_of(tazza_dtype dtype);

/* An array over memory that `owner` keeps alive. `strides` are in bytes, or NULL for C order. */
PyObject *tzpy_array_over(tazza_dtype dtype, int rank, const int64_t *dims, const int64_t *strides,
                          void *data, bool writable, PyObject *owner);
/* An array that shares the memory of a DLPack capsule, or of an object with __dlpack__. */
PyObject *tzpy_array_from_dlpack(PyObject *source);

#endif
