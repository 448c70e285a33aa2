/* The module tazza._core, its errors and its small shared tools. */
#include "core.h"

PyObject *tzpy_take_exception(void) {
    PyObject *type, *exception, *traceback;
    PyErr_Fetch(&type, &exception, &traceback);
    if (!type) return NULL;
    PyErr_NormalizeException(&type, &exception, &traceback);
    if (traceback) PyException_SetTraceback(exception, traceback);
    Py_DECREF(type);
    Py_XDECREF(traceback);
    return exception;
}

PyObject *tzpy_fail(tazza_status status, const char *format, ...) {
    if (PyErr_Occurred() &&
        (!PyErr_ExceptionMatches(PyExc_Exception) || PyErr_ExceptionMatches(PyExc_MemoryError)))
        return NULL; /* an interrupt, say, is no fault of the call */
    PyObject *cause = tzpy_take_exception();
    va_list args;
    va_start(args, format);
    PyObject *message = PyUnicode_FromFormatV(format, args);
    va_end(args);
    PyObject *errors = message ? PyImport_ImportModule("tazza._errors") : NULL;
    PyObject *error = errors ? PyObject_CallMethod(errors, "from_status", "iOO", (int)status,
                                                   message, cause ? cause : Py_None)
                             : NULL;
    if (error) PyErr_SetObject((PyObject *)Py_TYPE(error), error);
    Py_XDECREF(error);
    Py_XDECREF(errors);
    Py_XDECREF(message);
    Py_XDECREF(cause);
    return NULL;
}

PyObject *tzpy_raise(const tazza_error *err) { return tzpy_fail(err->status, "%s", err->message); }

PyObject *tzpy_sized_text(const char *text, size_t size) {
    return PyUnicode_DecodeUTF8(size ? text : "", (Py_ssize_t)size, "surrogateescape");
}

PyObject *tzpy_text(const char *text) { return tzpy_sized_text(text, strlen(text)); }

PyObject *tzpy_text_bytes(PyObject *text) {
    return PyUnicode_AsEncodedString(text, "utf-8", "surrogateescape");
}

void tzpy_append(PyObject **list, PyObject *item) {
    if (!item || PyList_Append(*list, item)) Py_CLEAR(*list);
    Py_XDECREF(item);
}

PyObject *tzpy_int_tuple(const int64_t *values, int count) {
    PyObject *tuple = PyTuple_New(count);
    for (int i = 0; tuple && i < count; i++) {
        PyObject *item = PyLong_FromLongLong(values[i]);
        if (!item || PyTuple_SetItem(tuple, i, item)) Py_CLEAR(tuple);
    }
    return tuple;
}

void *tzpy_parse_each(PyObject *tuple, size_t size, int (*parse)(PyObject *, void *)) {
    Py_ssize_t count = PyTuple_Size(tuple);
    if (count < 0) return NULL;
    char *items = PyMem_Calloc((size_t)count + 1, size);
    if (!items) return PyErr_NoMemory();
    for (Py_ssize_t i = 0; i < count; i++) {
        if (parse(PyTuple_GetItem(tuple, i), items + (size_t)i * size)) continue;
        PyMem_Free(items);
        return NULL;
    }
    return items;
}

PyTypeObject *tzpy_add_type(PyObject *module, PyType_Spec *spec) {
    PyTypeObject *type = (PyTypeObject *)PyType_FromModuleAndSpec(module, spec, NULL);
    if (!type) return NULL;
    int failed = PyModule_AddType(module, type);
    Py_DECREF(type);
    return failed ? NULL : type;
}

void tzpy_free_object(PyObject *self) {
    PyTypeObject *type = Py_TYPE(self);
    ((freefunc)PyType_GetSlot(type, Py_tp_free))(self);
    Py_DECREF(type);
}

static int add_version(PyObject *module) {
    return PyModule_AddStringConstant(module, "__version__", tazza_version());
}

PyMODINIT_FUNC PyInit__core(void);
PyMODINIT_FUNC PyInit__core(void) {
    static PyModuleDef_Slot parts[] = {
        {Py_mod_exec, add_version},
        {Py_mod_exec, tzpy_add_arrays},
        {Py_mod_exec, tzpy_add_model},
        {Py_mod_exec, tzpy_add_session},
        {Py_mod_exec, tzpy_add_device},
        {Py_mod_exec, tzpy_add_abstract},
        {Py_mod_exec, tzpy_add_expr},
        {Py_mod_exec, tzpy_add_calls},
        {Py_mod_exec, tzpy_add_streams},
        {Py_mod_exec, tzpy_add_observers},
        {Py_mod_exec, tzpy_add_graph},
        {Py_mod_exec, tzpy_add_workspace},
        {Py_mod_exec, tzpy_add_blobs},
        {Py_mod_exec, tzpy_add_operators},
        {Py_mod_exec, tzpy_add_operator_types},
        {Py_mod_exec, tzpy_add_nets},
        {Py_mod_exec, tzpy_add_trainer},
        {0},
    };
    static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "tazza._core",
                                     .m_doc = "Tazza's C library.", .m_slots = parts};
    return PyModuleDef_Init(&definition);
}
