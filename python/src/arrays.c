#define TZPY_DEFINE_NUMPY_API
#include "arrays.h"

int tzpy_import_numpy(void) { return PyArray_API ? 0 : _import_array(); }

tazza_dtype tzpy_dtype_named(const char *name, size_t size) {
    for (tazza_dtype dtype = TAZZA_FLOAT32; tazza_dtype_size(dtype); dtype++) {
        const char *known = tazza_dtype_name(dtype);
        if (strlen(known) == size && !memcmp(known, name, size)) return dtype;
    }
    return TAZZA_UNDEFINED;
}

/* The types of ml_dtypes have no fixed number, so they are told by name. */
static tazza_dtype extension_dtype(PyArray_Descr *descr) {
    PyObject *name = PyObject_GetAttrString((PyObject *)descr->typeobj, "__name__");
    Py_ssize_t size = 0;
    const char *text = name ? PyUnicode_AsUTF8AndSize(name, &size) : NULL;
    tazza_dtype dtype = text ? tzpy_dtype_named(text, (size_t)size) : TAZZA_UNDEFINED;
    Py_XDECREF(name);
    PyErr_Clear();
    return dtype;
}

tazza_dtype tzpy_dtype_of(PyArrayObject *array) {
    switch (PyArray_TYPE(array)) {
    case NPY_FLOAT32: return TAZZA_FLOAT32;
    case NPY_FLOAT64: return TAZZA_FLOAT64;
    case NPY_FLOAT16: return TAZZA_FLOAT16;
    case NPY_BOOL: return TAZZA_BOOL;
    case NPY_INT8: return TAZZA_INT8;
    case NPY_INT16: return TAZZA_INT16;
    case NPY_INT32: return TAZZA_INT32;
    case NPY_LONG:
    case NPY_LONGLONG: return TAZZA_INT64;
    case NPY_UINT8: return TAZZA_UINT8;
    case NPY_UINT16: return TAZZA_UINT16;
    case NPY_UINT32: return TAZZA_UINT32;
    case NPY_ULONG:
    case NPY_ULONGLONG: return TAZZA_UINT64;
    case NPY_COMPLEX64: return TAZZA_COMPLEX64;
    case NPY_COMPLEX128: return TAZZA_COMPLEX128;
    case NPY_OBJECT:
    case NPY_STRING:
    case NPY_UNICODE:
    case NPY_VSTRING: return TAZZA_STRING;
    default: return extension_dtype(PyArray_DESCR(array));
    }
}

static PyArray_Descr *extension_descr(tazza_dtype dtype) {
    const char *name = tazza_dtype_name(dtype);
    PyObject *package = PyImport_ImportModule("ml_dtypes");
    PyObject *type = package ? PyObject_GetAttrString(package, name) : NULL;
    PyArray_Descr *descr = NULL;
    if (!type || !PyArray_DescrConverter(type, &descr))
        tzpy_fail(TAZZA_UNSUPPORTED, "an array of %s needs `pip install -U ml_dtypes`", name);
    Py_XDECREF(type);
    Py_XDECREF(package);
    return descr;
}

PyArray_Descr *tzpy_descr_of(tazza_dtype dtype) {
    static const int numbers[] = {
        [TAZZA_FLOAT32] = NPY_FLOAT32,
        [TAZZA_UINT8] = NPY_UINT8,
        [TAZZA_INT8] = NPY_INT8,
        [TAZZA_UINT16] = NPY_UINT16,
        [TAZZA_INT16] = NPY_INT16,
        [TAZZA_INT32] = NPY_INT32,
        [TAZZA_INT64] = NPY_INT64,
        [TAZZA_STRING] = NPY_OBJECT,
        [TAZZA_BOOL] = NPY_BOOL,
        [TAZZA_FLOAT16] = NPY_FLOAT16,
        [TAZZA_FLOAT64] = NPY_FLOAT64,
        [TAZZA_UINT32] = NPY_UINT32,
        [TAZZA_UINT64] = NPY_UINT64,
        [TAZZA_COMPLEX64] = NPY_COMPLEX64,
        [TAZZA_COMPLEX128] = NPY_COMPLEX128,
    };
    if (!tazza_dtype_size(dtype)) {
        tzpy_fail(TAZZA_BAD_TYPE, "%d is not the number of an ONNX element type", (int)dtype);
        return NULL;
    }
    if (dtype >= sizeof numbers / sizeof *numbers) return extension_descr(dtype);
    return PyArray_DescrFromType(numbers[dtype]);
}

PyObject *tzpy_array_over(tazza_dtype dtype, int rank, const int64_t *dims, const int64_t *strides,
                          void *data, bool writable, PyObject *owner) {
    PyArray_Descr *descr = tzpy_descr_of(dtype);
    if (!descr) return NULL;
    /* An empty tensor may have no memory, and NumPy then makes its own. */
    if (!data) return PyArray_Zeros(rank, (const npy_intp *)dims, descr, 0);
    PyObject *array = PyArray_NewFromDescr(&PyArray_Type, descr, rank, (const npy_intp *)dims,
                                           (const npy_intp *)strides, data,
                                           writable ? NPY_ARRAY_WRITEABLE : 0, NULL);
    if (array && PyArray_SetBaseObject((PyArrayObject *)array, Py_NewRef(owner))) Py_CLEAR(array);
    return array;
}

static PyObject *numpy_dtype(PyObject *Py_UNUSED(module), PyObject *args) {
    int number;
    if (!PyArg_ParseTuple(args, "i", &number) || tzpy_import_numpy()) return NULL;
    return (PyObject *)tzpy_descr_of((tazza_dtype)number);
}

static PyObject *element_type(PyObject *Py_UNUSED(module), PyObject *args) {
    PyArrayObject *array;
    if (tzpy_import_numpy() || !PyArg_ParseTuple(args, "O!", &PyArray_Type, &array)) return NULL;
    tazza_dtype dtype = tzpy_dtype_of(array);
    if (!dtype) return tzpy_fail(TAZZA_BAD_TYPE, "ONNX has no tensors of %S", PyArray_DESCR(array));
    return PyLong_FromLong(dtype);
}

static PyObject *from_dlpack(PyObject *Py_UNUSED(module), PyObject *source) {
    return tzpy_import_numpy() ? NULL : tzpy_array_from_dlpack(source);
}

int tzpy_add_arrays(PyObject *module) {
    static PyMethodDef functions[] = {
        {"numpy_dtype", numpy_dtype, METH_VARARGS, "The NumPy type for an ONNX type's number."},
        {"element_type", element_type, METH_VARARGS, "ONNX's number for an array's type."},
        {"from_dlpack", from_dlpack, METH_O, "An array that shares a DLPack tensor's memory."},
        {0},
    };
    return PyModule_AddFunctions(module, functions);
}
