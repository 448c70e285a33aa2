/* Tensors on a GPU. tazza._device.DeviceTensor holds one in a capsule from tzpy_own_value. */
#include "arrays.h"
#include "calls.h"
#include "dlpack.h"

#include <tazza/device.h>

static const char VALUE_ATTRIBUTE[] = "_tazza_device_value";

static int parse_value(PyObject *capsule, void *out) {
    return (*(void **)out = PyCapsule_GetPointer(capsule, NULL)) != NULL;
}

static PyObject *call_helper(const char *name, PyObject *argument) {
    PyObject *module = PyImport_ImportModule("tazza._device");
    PyObject *result = module ? PyObject_CallMethod(module, name, "(O)", argument) : NULL;
    Py_XDECREF(module);
    return result;
}

/* ---- In runs ---- */

PyObject *tzpy_device_tensor(PyObject *owner) { return call_helper("DeviceTensor", owner); }

/* A second value over the tensor's memory, which a run can neither free nor reshape. */
static tazza_value *view_of(PyObject *tensor) {
    PyObject *capsule = PyObject_GetAttrString(tensor, VALUE_ATTRIBUTE);
    const tazza_value *value = capsule ? PyCapsule_GetPointer(capsule, NULL) : NULL;
    size_t offset = 0;
    const char *device = tazza_value_device(value, &offset);
    tazza_value *view = NULL;
    tazza_error err;
    if (value &&
        tazza_device_wrap(device, tazza_value_dtype(value), tazza_value_rank(value),
                          tazza_value_dims(value), tazza_value_data(value), offset, &view, &err))
        tzpy_raise(&err);
    Py_XDECREF(capsule);
    return view;
}

tazza_value *tzpy_device_input(PyObject *object, const tazza_port *port, PyObject **owner) {
    if (PyArray_Check(object) || !PyObject_HasAttrString(object, "__dlpack_device__")) return NULL;
    PyObject *tensor = call_helper("as_device_tensor", object);
    if (!tensor) tzpy_fail(TAZZA_BAD_TYPE, "input \"%s\" cannot be shared", port->name);
    if (tensor == Py_None) Py_CLEAR(tensor);
    return (*owner = tensor) ? view_of(tensor) : NULL;
}

tazza_value *tzpy_device_output(PyObject *object) {
    if (PyArray_Check(object)) return NULL;
    if (PyObject_HasAttrString(object, VALUE_ATTRIBUTE)) return view_of(object);
    const char *device = PyUnicode_Check(object) ? PyUnicode_AsUTF8AndSize(object, NULL) : NULL;
    tazza_value *value = NULL;
    tazza_error err;
    if (device && tazza_device_tensor(device, TAZZA_FLOAT32, 1, (int64_t[]){0}, &value, &err))
        tzpy_raise(&err);
    return value;
}

/* ---- Making and copying ---- */

static int parse_size(PyObject *size, void *out) { return PyArg_Parse(size, "L", out); }

static PyObject *make(PyObject *args, bool wraps) {
    const char *device;
    int dtype;
    PyObject *shape, *address = NULL;
    if (!PyArg_ParseTuple(args, wraps ? "siO!O" : "siO!", &device, &dtype, &PyTuple_Type, &shape,
                          &address))
        return NULL;
    void *buffer = address ? PyLong_AsVoidPtr(address) : NULL;
    int64_t *dims = PyErr_Occurred() ? NULL : tzpy_parse_each(shape, sizeof *dims, parse_size);
    if (!dims) return NULL;
    const int rank = (int)PyTuple_Size(shape);
    tazza_value *value = NULL;
    tazza_error err;
    PyThreadState *thread = PyEval_SaveThread();
    const tazza_status status =
        wraps ? tazza_device_wrap(device, dtype, rank, dims, buffer, 0, &value, &err)
              : tazza_device_tensor(device, dtype, rank, dims, &value, &err);
    PyEval_RestoreThread(thread);
    PyMem_Free(dims);
    return status ? tzpy_raise(&err) : tzpy_own_value(value);
}

static PyObject *device_tensor(PyObject *Py_UNUSED(module), PyObject *args) {
    return make(args, false);
}

static PyObject *device_wrap(PyObject *Py_UNUSED(module), PyObject *args) {
    return make(args, true);
}

static PyObject *device_describe(PyObject *Py_UNUSED(module), PyObject *capsule) {
    const tazza_value *value;
    if (!parse_value(capsule, (void *)&value)) return NULL;
    return Py_BuildValue("(siNN)", tazza_value_device(value, NULL), (int)tazza_value_dtype(value),
                         tzpy_int_tuple(tazza_value_dims(value), tazza_value_rank(value)),
                         PyLong_FromVoidPtr(tazza_value_data(value)));
}

static PyObject *copy_unlocked(tazza_value *to, const tazza_value *from) {
    TZPY_RETURN_UNLOCKED(tazza_device_copy(to, from, err));
}

static PyObject *device_copy(PyObject *Py_UNUSED(module), PyObject *args) {
    static const tazza_port port = {.name = "array", .type = "a tensor"};
    PyObject *to, *from, *owner = NULL;
    if (tzpy_import_numpy() || !PyArg_ParseTuple(args, "OO", &to, &from)) return NULL;
    const bool uploads = PyCapsule_CheckExact(to);
    tazza_value *device = NULL;
    if (!parse_value(uploads ? to : from, (void *)&device)) return NULL;
    tazza_value *host = uploads ? tzpy_to_value(from, &port, &owner) : tzpy_to_buffer(to, &port);
    PyObject *result = !host     ? NULL
                       : uploads ? copy_unlocked(device, host)
                                 : copy_unlocked(host, device);
    tazza_value_free(host);
    Py_XDECREF(owner);
    return result;
}

/* ---- DLPack. The library speaks version 1, and the older layout is a wrapper around it. ---- */

static const char LEGACY[] = "dltensor", VERSIONED[] = "dltensor_versioned";

static void release_inner_legacy(dl_versioned *self) {
    dl_legacy *inner = self->context;
    if (inner->release) inner->release(inner);
    free(self);
}

static void release_inner_versioned(dl_legacy *self) {
    dl_versioned *inner = self->context;
    inner->release(inner);
    free(self);
}

static PyObject *refuse_capsule(PyObject *capsule) {
    return tzpy_fail(TAZZA_BAD_TYPE, "found %R; expected an unused DLPack capsule", capsule);
}

static PyObject *dlpack_device_type(PyObject *Py_UNUSED(module), PyObject *capsule) {
    const dl_legacy *legacy =
        PyCapsule_IsValid(capsule, LEGACY) ? PyCapsule_GetPointer(capsule, LEGACY) : NULL;
    const dl_versioned *versioned =
        PyCapsule_IsValid(capsule, VERSIONED) ? PyCapsule_GetPointer(capsule, VERSIONED) : NULL;
    return PyLong_FromLong(legacy                               ? legacy->tensor.device_type
                           : versioned && versioned->major == 1 ? versioned->tensor.device_type
                                                                : 0);
}

static PyObject *device_from_dlpack(PyObject *Py_UNUSED(module), PyObject *capsule) {
    const bool is_legacy = PyCapsule_IsValid(capsule, LEGACY);
    if (!is_legacy && !PyCapsule_IsValid(capsule, VERSIONED)) return refuse_capsule(capsule);
    void *given = PyCapsule_GetPointer(capsule, is_legacy ? LEGACY : VERSIONED);
    dl_versioned *managed = is_legacy ? malloc(sizeof *managed) : given;
    if (!managed) return PyErr_NoMemory();
    if (is_legacy)
        *managed =
            (dl_versioned){1, 0, given, release_inner_legacy, 0, ((dl_legacy *)given)->tensor};
    tazza_value *value = NULL;
    tazza_error err;
    if (tazza_device_from_dlpack(managed, &value, &err)) {
        if (is_legacy) free(managed);
        return tzpy_raise(&err);
    }
    PyCapsule_SetName(capsule, is_legacy ? "used_dltensor" : "used_dltensor_versioned");
    PyObject *is_read_only = managed->flags & DL_READ_ONLY ? Py_True : Py_False;
    return Py_BuildValue("(NO)", tzpy_own_value(value), is_read_only);
}

/* A capsule that was consumed has another name. */
static void release_unused(PyObject *capsule) {
    if (PyCapsule_IsValid(capsule, LEGACY)) {
        release_inner_versioned(PyCapsule_GetPointer(capsule, LEGACY));
    } else if (PyCapsule_IsValid(capsule, VERSIONED)) {
        dl_versioned *managed = PyCapsule_GetPointer(capsule, VERSIONED);
        managed->release(managed);
    }
}

static PyObject *device_to_dlpack(PyObject *Py_UNUSED(module), PyObject *args) {
    const tazza_value *value;
    int versioned;
    if (!PyArg_ParseTuple(args, "O&p", parse_value, &value, &versioned)) return NULL;
    dl_versioned *managed = NULL;
    tazza_error err;
    if (tazza_device_to_dlpack(value, &managed, &err)) return tzpy_raise(&err);
    dl_legacy *legacy = versioned ? NULL : malloc(sizeof *legacy);
    if (legacy) *legacy = (dl_legacy){managed->tensor, managed, release_inner_versioned};
    PyObject *capsule = versioned ? PyCapsule_New(managed, VERSIONED, release_unused)
                        : legacy  ? PyCapsule_New(legacy, LEGACY, release_unused)
                                  : PyErr_NoMemory();
    if (capsule) return capsule;
    free(legacy);
    managed->release(managed);
    return NULL;
}

int tzpy_add_device(PyObject *module) {
    static PyMethodDef functions[] = {
        {"device_tensor", device_tensor, METH_VARARGS, "A new tensor on a device."},
        {"device_wrap", device_wrap, METH_VARARGS, "A tensor over the caller's device buffer."},
        {"device_describe", device_describe, METH_O, "Its device, type, shape and buffer."},
        {"device_copy", device_copy, METH_VARARGS, "Copies an array to a device, or back."},
        {"device_from_dlpack", device_from_dlpack, METH_O, "A tensor, and if it is read-only."},
        {"device_to_dlpack", device_to_dlpack, METH_VARARGS, "A DLPack capsule for a tensor."},
        {"dlpack_device_type", dlpack_device_type, METH_O, "Of an unused capsule; or 0."},
        {0},
    };
    return PyModule_AddFunctions(module, functions);
}
