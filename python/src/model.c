/* A model, held in a capsule between reading it and making a session. */
#include "calls.h"

static const char capsule_name[] = "tazza.model";

int tzpy_parse_options(PyObject *settings, void *options) {
    static char *keys[] = {"backends",        "precision",     "weights_folder",    "threads",
                           "plan_cache_size", "map_weights",   "skip_optimization", "signature",
                           "weights",         "weights_bytes", "memory_limit",      NULL};
    if (!PyDict_Check(settings)) {
        PyErr_SetString(PyExc_TypeError, "the settings must be a dict");
        return 0;
    }
    tazza_options *to = options;
    *to = (tazza_options){.size = sizeof *to};
    Py_ssize_t weights_size = 0, memory_limit = 0;
    PyObject *none = PyTuple_New(0);
    int parsed = none && PyArg_ParseTupleAndKeywords(
                             none, settings, "|zzyiippzyy#n", keys, &to->backends, &to->precision,
                             &to->weights_folder, &to->threads, &to->plan_cache_size,
                             &to->map_weights, &to->skip_optimization, &to->signature, &to->weights,
                             &to->weights_bytes, &weights_size, &memory_limit);
    to->weights_size = (size_t)weights_size;
    to->memory_limit = (size_t)memory_limit;
    Py_XDECREF(none);
    return parsed;
}

int tzpy_parse_model(PyObject *capsule, void *model) {
    return (*(const tazza_model **)model = PyCapsule_GetPointer(capsule, capsule_name)) != NULL;
}

static void release(PyObject *capsule) {
    tazza_model_free(PyCapsule_GetPointer(capsule, capsule_name));
    Py_XDECREF((PyObject *)PyCapsule_GetContext(capsule));
}

PyObject *tzpy_hold_model(tazza_model *model, PyObject *bytes) {
    PyObject *capsule = PyCapsule_New(model, capsule_name, release);
    if (capsule)
        PyCapsule_SetContext(capsule, Py_XNewRef(bytes));
    else
        tazza_model_free(model);
    return capsule;
}

static PyObject *load_model(PyObject *Py_UNUSED(module), PyObject *args) {
    const char *path;
    tazza_options options;
    if (!PyArg_ParseTuple(args, "yO&", &path, tzpy_parse_options, &options)) return NULL;
    tazza_model *model;
    tzpy_call call;
    tzpy_begin(&call);
    if (tzpy_succeeded(&call, tazza_model_load(path, &options, &model, &call.err)))
        return tzpy_hold_model(model, NULL);
    tazza_model_free(model);
    return NULL;
}

static PyObject *read_model(PyObject *Py_UNUSED(module), PyObject *args) {
    PyObject *bytes;
    tazza_options options;
    if (!PyArg_ParseTuple(args, "SO&", &bytes, tzpy_parse_options, &options)) return NULL;
    const char *data = PyBytes_AsString(bytes);
    size_t size = (size_t)PyBytes_Size(bytes);
    tazza_model *model;
    tzpy_call call;
    tzpy_begin(&call);
    if (tzpy_succeeded(&call, tazza_model_read(data, size, &options, &model, &call.err)))
        return tzpy_hold_model(model, bytes);
    tazza_model_free(model);
    return NULL;
}

static PyObject *save_model(PyObject *Py_UNUSED(module), PyObject *args) {
    const tazza_model *model;
    const char *path;
    if (!PyArg_ParseTuple(args, "O&y", tzpy_parse_model, &model, &path)) return NULL;
    tzpy_call call;
    tzpy_begin(&call);
    if (!tzpy_succeeded(&call, tazza_model_save(model, path, &call.err))) return NULL;
    return *call.err.message && PyErr_WarnFormat(PyExc_UserWarning, 2, "%s", call.err.message)
               ? NULL
               : Py_NewRef(Py_None);
}

static PyObject *model_property(PyObject *Py_UNUSED(module), PyObject *args) {
    const tazza_model *model;
    const char *key;
    if (!PyArg_ParseTuple(args, "O&s", tzpy_parse_model, &model, &key)) return NULL;
    const char *text = tazza_model_property(model, key);
    return text ? tzpy_text(text) : tzpy_fail(TAZZA_BAD_ARGUMENT, "no property is named %s", key);
}

static PyObject *model_metadata(PyObject *Py_UNUSED(module), PyObject *capsule) {
    const tazza_model *model;
    if (!tzpy_parse_model(capsule, &model)) return NULL;
    PyObject *entries = PyList_New(0);
    const char *key, *text;
    for (size_t i = 0; entries && (key = tazza_model_metadata(model, i, &text)); i++)
        tzpy_append(&entries, Py_BuildValue("(NN)", tzpy_text(key), tzpy_text(text)));
    return entries;
}

int tzpy_add_model(PyObject *module) {
    static PyMethodDef functions[] = {
        {"load_model", load_model, METH_VARARGS, "Reads a model from a path."},
        {"read_model", read_model, METH_VARARGS, "Reads a model from bytes."},
        {"save_model", save_model, METH_VARARGS, "Writes a model as ONNX."},
        {"model_property", model_property, METH_VARARGS, "The producer's name, and the like."},
        {"model_metadata", model_metadata, METH_O, "The author's own keys and texts, in pairs."},
        {0},
    };
    return PyModule_AddFunctions(module, functions);
}
