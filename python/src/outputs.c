/* The library's values to Python objects. Arrays of numbers share the value's memory. */
#include "arrays.h"

#include <tazza/device.h>

static PyObject *convert(const tazza_value *value, PyObject *owner);

static PyObject *convert_strings(const tazza_value *value) {
    PyObject *array = PyArray_SimpleNew(tazza_value_rank(value),
                                        (const npy_intp *)tazza_value_dims(value), NPY_OBJECT);
    if (!array) return NULL;
    PyObject **elements = PyArray_DATA((PyArrayObject *)array);
    const tazza_string *strings = tazza_value_data(value);
    for (int64_t i = 0, count = tazza_value_count(value); i < count; i++) {
        Py_XDECREF(elements[i]);
        if (!(elements[i] = tzpy_sized_text(strings[i].data, strings[i].size))) {
            Py_DECREF(array);
            return NULL;
        }
    }
    return array;
}

static PyObject *convert_list(const tazza_value *value, PyObject *owner) {
    PyObject *list = PyList_New(0);
    for (int64_t i = 0, count = tazza_value_count(value); list && i < count; i++)
        tzpy_append(&list, convert(tazza_value_item(value, i), owner));
    return list;
}

static PyObject *convert_tuple(const tazza_value *value, PyObject *owner) {
    PyObject *list = convert_list(value, owner), *tuple = list ? PyList_AsTuple(list) : NULL;
    Py_XDECREF(list);
    return tuple;
}

/* A map's keys or values, as a list of Python's own numbers and strings. */
static PyObject *convert_column(const tazza_value *value, PyObject *owner) {
    PyObject *column = convert(value, owner);
    if (!column || !PyArray_Check(column)) return column;
    PyObject *list = PyArray_ToList((PyArrayObject *)column);
    Py_DECREF(column);
    return list;
}

static PyObject *convert_map(const tazza_value *value, PyObject *owner) {
    PyObject *keys = convert_column(tazza_value_item(value, 0), owner);
    PyObject *values = keys ? convert_column(tazza_value_item(value, 1), owner) : NULL;
    Py_ssize_t count = values ? PyList_Size(keys) : -1;
    PyObject *dict = count < 0 ? NULL : PyDict_New();
    for (Py_ssize_t i = 0; dict && i < count; i++) {
        PyObject *item = PyList_GetItem(values, i);
        if (!item || PyDict_SetItem(dict, PyList_GetItem(keys, i), item)) Py_CLEAR(dict);
    }
    Py_XDECREF(keys);
    Py_XDECREF(values);
    return dict;
}

/* The library limits how deeply values nest, which bounds this recursion. */
static PyObject *convert(const tazza_value *value, PyObject *owner) {
    switch (tazza_value_kind(value)) {
    case TAZZA_TENSOR: break;
    case TAZZA_LIST: return convert_list(value, owner);
    case TAZZA_TUPLE: return convert_tuple(value, owner);
    case TAZZA_MAP: return convert_map(value, owner);
    default: return Py_NewRef(Py_None);
    }
    if (tazza_value_device(value, NULL)) return tzpy_device_tensor(owner);
    tazza_dtype dtype = tazza_value_dtype(value);
    if (dtype == TAZZA_STRING) return convert_strings(value);
    return tzpy_array_over(dtype, tazza_value_rank(value), tazza_value_dims(value), NULL,
                           tazza_value_data(value), true, owner);
}

static void release(PyObject *owner) { tazza_value_free(PyCapsule_GetPointer(owner, NULL)); }

PyObject *tzpy_own_value(tazza_value *value) {
    PyObject *owner = PyCapsule_New(value, NULL, release);
    if (!owner) tazza_value_free(value);
    return owner;
}

PyObject *tzpy_from_owner(PyObject *owner) {
    return convert(PyCapsule_GetPointer(owner, NULL), owner);
}

PyObject *tzpy_from_value(tazza_value *value) {
    PyObject *owner = tzpy_own_value(value), *object = owner ? tzpy_from_owner(owner) : NULL;
    Py_XDECREF(owner);
    return object;
}
