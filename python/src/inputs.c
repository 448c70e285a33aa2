/* Python objects to the library's values. */
#include "arrays.h"

enum { MAX_NESTING = 32 };

/* What a port expects at some depth of its nested type. */
typedef struct expected {
    const tazza_port *port;
    const char *type; /* the rest of the port's type, such as "map(int64,tensor(float)))" */
    tazza_dtype dtype;
    int depth;
} expected;

static tazza_value *convert(PyObject *object, expected want, PyObject **owner);

/* Steps past `prefix` if the type starts with it. */
static bool enter(expected *want, const char *prefix) {
    if (strncmp(want->type, prefix, strlen(prefix)) != 0) return false;
    want->type += strlen(prefix);
    want->depth++;
    return true;
}

static tazza_value *refuse(expected want, PyObject *found) {
    tzpy_fail(TAZZA_BAD_TYPE, "input \"%s\": found %S; expected %s", want.port->name, found,
              want.port->type);
    return NULL;
}

static tazza_value *wrap(PyArrayObject *array, tazza_dtype dtype, bool strided, void *data,
                         const tazza_port *port) {
    tazza_value *value;
    tazza_error err;
    const npy_intp *strides = strided ? PyArray_STRIDES(array) : NULL;
    if (tazza_tensor_wrap(dtype, PyArray_NDIM(array), (const int64_t *)PyArray_DIMS(array),
                          (const int64_t *)strides, data, &value, &err))
        tzpy_fail(err.status, "\"%s\": %s", port->name, err.message);
    return value;
}

static tazza_value *wrap_numbers(PyArrayObject *array, tazza_dtype dtype, const tazza_port *port) {
    return wrap(array, dtype, !PyArray_IS_C_CONTIGUOUS(array), PyArray_DATA(array), port);
}

/* Numbers among strings become their text, as pandas' NaN for a missing one must. */
static PyObject *string_bytes(PyObject *item) {
    if (PyBytes_Check(item)) return Py_NewRef(item);
    if (PyUnicode_Check(item)) return tzpy_text_bytes(item);
    if (PySequence_Check(item))
        return PyErr_Format(PyExc_ValueError, "the nested lists differ in length");
    PyObject *text = PyObject_Str(item);
    PyObject *bytes = text ? tzpy_text_bytes(text) : NULL;
    Py_XDECREF(text);
    return bytes;
}

/* A list of each element's bytes, and last a bytearray of the tazza_strings that point to them. */
static PyObject *string_table(PyArrayObject *array, tazza_string **strings) {
    PyObject *flat = PyArray_Ravel(array, NPY_CORDER);
    PyObject *items = flat ? PyArray_ToList((PyArrayObject *)flat) : NULL;
    Py_XDECREF(flat);
    if (!items) return NULL;
    Py_ssize_t count = PyList_Size(items);
    PyObject *table = PyByteArray_FromStringAndSize(NULL, (count + 1) * sizeof **strings);
    *strings = table ? (tazza_string *)PyByteArray_AsString(table) : NULL;
    tzpy_append(&items, table);
    for (Py_ssize_t i = 0; table && items && i < count; i++) {
        PyObject *bytes = string_bytes(PyList_GetItem(items, i));
        if (!bytes) {
            Py_DECREF(items);
            return NULL;
        }
        (*strings)[i] = (tazza_string){PyBytes_AsString(bytes), (size_t)PyBytes_Size(bytes)};
        PyList_SetItem(items, i, bytes);
    }
    return items;
}

static bool holds_text(PyArrayObject *array) {
    if (PyArray_TYPE(array) != NPY_OBJECT || !PyArray_SIZE(array)) return true;
    PyObject *first = NULL;
    memcpy((void *)&first, PyArray_DATA(array), sizeof(PyObject *));
    return first && (PyBytes_Check(first) || PyUnicode_Check(first));
}

static tazza_value *convert_array(PyArrayObject *array, expected want, PyObject **owner) {
    tazza_dtype dtype = tzpy_dtype_of(array);
    /* An array of objects may be a ragged list; text is left to the session, which may take it. */
    bool doubtful =
        want.dtype && want.dtype != TAZZA_STRING && dtype == TAZZA_STRING && !holds_text(array);
    if (!dtype || doubtful) return refuse(want, (PyObject *)PyArray_DESCR(array));
    if (dtype == TAZZA_STRING) {
        tazza_string *strings = NULL;
        *owner = string_table(array, &strings);
        if (!*owner) return refuse(want, (PyObject *)PyArray_DESCR(array));
        return wrap(array, dtype, false, strings, want.port);
    }
    if (PyArray_ISBEHAVED_RO(array)) {
        *owner = Py_NewRef((PyObject *)array);
    } else {
        PyArray_Descr *native = PyArray_DescrNewByteorder(PyArray_DESCR(array), NPY_NATIVE);
        *owner = native ? PyArray_FromArray(array, native, NPY_ARRAY_CARRAY_RO) : NULL;
    }
    return *owner ? wrap_numbers((PyArrayObject *)*owner, dtype, want.port) : NULL;
}

/* Python's own numbers and lists take the expected type; whatever has a type keeps it. */
static PyObject *as_array(PyObject *object, tazza_dtype dtype) {
    if (PyArray_IsScalar(object, Generic)) return PyArray_FromScalar(object, NULL);
    bool untyped = PyList_Check(object) || PyTuple_Check(object) || PyLong_Check(object) ||
                   PyFloat_Check(object) || PyComplex_Check(object);
    if (!untyped && PyObject_HasAttrString(object, "__dlpack__"))
        return tzpy_array_from_dlpack(object);
    PyArray_Descr *descr = NULL;
    if (untyped && dtype && !(descr = tzpy_descr_of(dtype))) return NULL;
    PyObject *array = PyArray_FromAny(object, descr, 0, 0, NPY_ARRAY_FORCECAST, NULL);
    if (array && !untyped && PyArray_TYPE((PyArrayObject *)array) == NPY_OBJECT &&
        !PyArray_NDIM((PyArrayObject *)array))
        Py_CLEAR(array); /* NumPy merely boxed it: NULL with no exception */
    return array;
}

static tazza_value *convert_tensor(PyObject *object, expected want, PyObject **owner) {
    PyObject *array = as_array(object, want.dtype);
    if (!array) return refuse(want, (PyObject *)Py_TYPE(object));
    tazza_value *value = convert_array((PyArrayObject *)array, want, owner);
    Py_DECREF(array);
    return value;
}

static tazza_value *make_container(tazza_kind kind, tazza_value *const *items, size_t count,
                                   const tazza_port *port) {
    tazza_value *value;
    tazza_error err;
    if (tazza_value_create(kind, items, count, &value, &err))
        tzpy_fail(err.status, "input \"%s\": %s", port->name, err.message);
    return value;
}

static expected expected_of(const tazza_port *port) {
    return (expected){port, port->type, port->dtype, 0};
}

/* Takes over the tuple `items`, which may be NULL. The first item has an expectation of its own,
 * and so has each where the port lists them. */
static tazza_value *convert_items(tazza_kind kind, PyObject *items, expected first, expected rest) {
    if (!items) return NULL;
    size_t count = (size_t)PyTuple_Size(items), done = 0;
    tazza_value **values = PyMem_Calloc(count, sizeof(tazza_value *));
    PyObject **owners = PyMem_Calloc(count, sizeof(PyObject *));
    tazza_value *container = NULL;
    if (values && owners) {
        for (; done < count; done++) {
            PyObject *item = PyTuple_GetItem(items, (Py_ssize_t)done);
            const expected want = rest.port->items ? expected_of(rest.port->items[done])
                                  : done           ? rest
                                                   : first;
            if (!(values[done] = convert(item, want, &owners[done]))) break;
        }
        if (done == count) container = make_container(kind, values, count, rest.port);
        for (size_t i = 0; i < count; i++) {
            tazza_value_free(values[i]);
            Py_XDECREF(owners[i]);
        }
    } else {
        PyErr_NoMemory();
    }
    PyMem_Free(values);
    PyMem_Free(owners);
    Py_DECREF(items);
    return container;
}

/* `want.type` is what follows "map(". */
static tazza_value *convert_map(PyObject *dict, expected want) {
    size_t key_size = strcspn(want.type, ",");
    expected keys = {want.port, "", tzpy_dtype_named(want.type, key_size), want.depth};
    want.type += key_size + strspn(want.type + key_size, ", ");
    /* One tensor holds all the values, unless they are containers. */
    if (!strncmp(want.type, "seq(", 4) || !strncmp(want.type, "map(", 4)) {
        tzpy_fail(TAZZA_UNSUPPORTED,
                  "input \"%s\": the values of a dict must be numbers or strings", want.port->name);
        return NULL;
    }
    PyObject *items = Py_BuildValue("(NN)", PyDict_Keys(dict), PyDict_Values(dict));
    return convert_items(TAZZA_MAP, items, keys, want);
}

static tazza_value *convert_fixed(PyObject *object, expected want) {
    if (!PyList_Check(object) && !PyTuple_Check(object))
        return refuse(want, (PyObject *)Py_TYPE(object));
    PyObject *items = PySequence_Tuple(object);
    Py_ssize_t count = 0;
    while (want.port->items[count]) count++;
    if (!items || PyTuple_Size(items) == count)
        return convert_items(want.port->kind, items, want, want);
    tzpy_fail(TAZZA_BAD_TYPE, "input \"%s\": found %zd items; expected %s", want.port->name,
              PyTuple_Size(items), want.port->type);
    Py_DECREF(items);
    return NULL;
}

/* An OrtValue stands for its content. */
static PyObject *unwrap(PyObject *object) {
    if (!PyObject_HasAttrString(object, "_tazza_content")) return Py_NewRef(object);
    return PyObject_GetAttrString(object, "_tazza_content");
}

static tazza_value *convert_unwrapped(PyObject *object, expected want, PyObject **owner) {
    if (PyArray_Check(object)) return convert_array((PyArrayObject *)object, want, owner);
    if (object == Py_None) return make_container(TAZZA_NONE, NULL, 0, want.port);
    if (want.port->items) return convert_fixed(object, want);
    enter(&want, "optional(");
    if (want.depth > MAX_NESTING) return refuse(want, (PyObject *)Py_TYPE(object));
    if ((PyList_Check(object) || PyTuple_Check(object)) && enter(&want, "seq("))
        return convert_items(TAZZA_LIST, PySequence_Tuple(object), want, want);
    if (PyDict_Check(object) && enter(&want, "map(")) return convert_map(object, want);
    return convert_tensor(object, want, owner);
}

static tazza_value *convert(PyObject *object, expected want, PyObject **owner) {
    if (PyArray_Check(object)) return convert_array((PyArrayObject *)object, want, owner);
    PyObject *content = unwrap(object);
    tazza_value *value = content ? convert_unwrapped(content, want, owner) : NULL;
    Py_XDECREF(content);
    return value;
}

tazza_value *tzpy_to_value(PyObject *object, const tazza_port *port, PyObject **owner) {
    *owner = NULL;
    return convert(object, expected_of(port), owner);
}

tazza_value *tzpy_to_buffer(PyObject *array, const tazza_port *port) {
    PyArrayObject *buffer = PyArray_Check(array) ? (PyArrayObject *)array : NULL;
    tazza_dtype dtype = buffer ? tzpy_dtype_of(buffer) : TAZZA_UNDEFINED;
    const char *fault = !dtype || dtype == TAZZA_STRING ? "is not an array of numbers"
                        : !PyArray_ISWRITEABLE(buffer)  ? "is read-only"
                        : !PyArray_ISALIGNED(buffer)    ? "is not aligned"
                        : PyArray_ISBYTESWAPPED(buffer) ? "is not in this machine's byte order"
                                                        : NULL;
    if (!fault) return wrap_numbers(buffer, dtype, port);
    tzpy_fail(TAZZA_BAD_ARGUMENT, "the buffer bound to output \"%s\" %s", port->name, fault);
    return NULL;
}
