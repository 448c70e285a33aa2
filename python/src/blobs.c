/* What blobs hold. Tensors are copied in both directions, and Python objects are held. */
#include "workspace.h"

static const tazza_object_type python_object = {"Python object", tzpy_release_anywhere};

static tazza_blob *blob_of_operator(PyObject *pair) {
    const tazza_operator *op;
    Py_ssize_t position;
    if (!PyArg_ParseTuple(pair, "O&n", tzpy_parse_operator, &op, &position)) return NULL;
    const tazza_operator_info *info = tazza_operator_describe(op);
    size_t i = (size_t)position;
    if (i < info->input_count) return info->inputs[i];
    if (i - info->input_count < info->output_count) return info->outputs[i - info->input_count];
    tzpy_fail(TAZZA_BAD_ARGUMENT, "%s has no blob %zd", info->type, position);
    return NULL;
}

static tazza_blob *blob_of_workspace(PyObject *pair) {
    tazza_workspace *workspace;
    const char *name;
    if (!PyArg_ParseTuple(pair, "O&s", tzpy_parse_workspace, &workspace, &name)) return NULL;
    tazza_blob *blob = tazza_workspace_find(workspace, name);
    if (!blob) tzpy_fail(TAZZA_BAD_ARGUMENT, "the workspace has no blob \"%s\"", name);
    return blob;
}

static int parse_blob(PyObject *pair, void *out) {
    PyObject *key = PyTuple_GetItem(pair, 1);
    tazza_blob **blob = out;
    *blob = !key ? NULL : PyLong_Check(key) ? blob_of_operator(pair) : blob_of_workspace(pair);
    return *blob != NULL;
}

/* ---- Reading ---- */

static PyObject *string_bytes(const tazza_string *string) {
    return PyBytes_FromStringAndSize(string->data, (Py_ssize_t)string->size);
}

PyObject *tzpy_copy_tensor(const tazza_value *tensor) {
    tazza_dtype dtype = tazza_value_dtype(tensor);
    PyArray_Descr *descr = tzpy_descr_of(dtype);
    if (!descr) return NULL;
    PyObject *array = PyArray_Empty(tazza_value_rank(tensor),
                                    (const npy_intp *)tazza_value_dims(tensor), descr, 0);
    size_t count = (size_t)tazza_value_count(tensor);
    if (!array || !count) return array;
    void *elements = PyArray_DATA((PyArrayObject *)array);
    if (dtype != TAZZA_STRING) {
        memcpy(elements, tazza_value_data(tensor), count * tazza_dtype_size(dtype));
        return array;
    }
    const tazza_string *strings = tazza_value_data(tensor);
    for (PyObject **at = elements; array && count--; at++) {
        Py_XDECREF(*at);
        if (!(*at = string_bytes(strings++))) Py_CLEAR(array);
    }
    return array;
}

static PyObject *content(const tazza_blob *blob) {
    const tazza_value *tensor = tazza_blob_tensor(blob);
    if (tazza_blob_kind_of(blob) == TAZZA_BLOB_BYTES) return string_bytes(tazza_value_data(tensor));
    if (tensor) return tzpy_copy_tensor(tensor);
    PyObject *object = tazza_blob_object(blob, &python_object);
    return Py_NewRef(object ? object : Py_None);
}

static PyObject *blob_get(PyObject *Py_UNUSED(module), PyObject *pair) {
    tazza_blob *blob;
    if (!parse_blob(pair, &blob) || tzpy_import_numpy()) return NULL;
    float scale;
    int32_t zero_point;
    if (!tazza_blob_quantization(blob, &scale, &zero_point))
        return Py_BuildValue("(N)", content(blob));
    return Py_BuildValue("(Ndi)", content(blob), (double)scale, (int)zero_point);
}

static PyObject *blob_describe(PyObject *Py_UNUSED(module), PyObject *pair) {
    tazza_blob *blob;
    if (!parse_blob(pair, &blob)) return NULL;
    const tazza_value *tensor = tazza_blob_tensor(blob);
    return Py_BuildValue("(NiNiN)", tzpy_text(tazza_blob_name(blob)), (int)tazza_blob_kind_of(blob),
                         tzpy_text(tazza_blob_type_name(blob)),
                         tensor ? (int)tazza_value_dtype(tensor) : 0,
                         tensor ? tzpy_int_tuple(tazza_value_dims(tensor), tazza_value_rank(tensor))
                                : Py_NewRef(Py_None));
}

static PyObject *blob_serialize(PyObject *Py_UNUSED(module), PyObject *pair) {
    tazza_blob *blob;
    if (!parse_blob(pair, &blob)) return NULL;
    tazza_value *proto;
    tazza_error err;
    if (tazza_blob_serialize(blob, &proto, &err)) return tzpy_raise(&err);
    PyObject *bytes = PyBytes_FromStringAndSize(tazza_value_data(proto), tazza_value_count(proto));
    tazza_value_free(proto);
    return bytes;
}

/* ---- Writing. The GIL is kept, so that Python's threads do not tear each other's writes. ---- */

tazza_value *tzpy_array_to_tensor(PyObject *array, const char *name, PyObject **owner) {
    *owner = NULL;
    if (tzpy_import_numpy()) return NULL;
    if (PyArray_Check(array))
        return tzpy_to_value(array, &(tazza_port){.name = name, .type = "a tensor"}, owner);
    tzpy_fail(TAZZA_BAD_TYPE, "\"%s\": found %S; expected an array", name, Py_TYPE(array));
    return NULL;
}

static PyObject *outcome(tazza_status status, const tazza_error *err) {
    return status ? tzpy_raise(err) : Py_NewRef(Py_None);
}

static PyObject *blob_set(PyObject *Py_UNUSED(module), PyObject *args) {
    tazza_blob *blob;
    PyObject *array, *owner = NULL;
    if (!PyArg_ParseTuple(args, "O&O", parse_blob, &blob, &array)) return NULL;
    tazza_error err;
    if (array == Py_None) return outcome(tazza_blob_set(blob, NULL, &err), &err);
    tazza_value *tensor = tzpy_array_to_tensor(array, tazza_blob_name(blob), &owner);
    PyObject *result = tensor ? outcome(tazza_blob_set(blob, tensor, &err), &err) : NULL;
    tazza_value_free(tensor);
    Py_XDECREF(owner);
    return result;
}

static PyObject *blob_set_bytes(PyObject *Py_UNUSED(module), PyObject *args) {
    tazza_blob *blob;
    const char *bytes;
    Py_ssize_t size;
    int is_proto;
    if (!PyArg_ParseTuple(args, "O&s#p", parse_blob, &blob, &bytes, &size, &is_proto)) return NULL;
    tazza_error err;
    return outcome(
        (is_proto ? tazza_blob_deserialize : tazza_blob_set_bytes)(blob, bytes, (size_t)size, &err),
        &err);
}

static PyObject *blob_set_quantization(PyObject *Py_UNUSED(module), PyObject *args) {
    tazza_blob *blob;
    float scale;
    int zero_point;
    if (!PyArg_ParseTuple(args, "O&fi", parse_blob, &blob, &scale, &zero_point)) return NULL;
    tazza_error err;
    return outcome(tazza_blob_set_quantization(blob, scale, zero_point, &err), &err);
}

static PyObject *blob_set_object(PyObject *Py_UNUSED(module), PyObject *args) {
    tazza_blob *blob;
    PyObject *object;
    if (!PyArg_ParseTuple(args, "O&O", parse_blob, &blob, &object)) return NULL;
    if (tazza_blob_object(blob, &python_object) != object)
        tazza_blob_set_object(blob, &python_object, Py_NewRef(object));
    Py_RETURN_NONE;
}

int tzpy_add_blobs(PyObject *module) {
    static PyMethodDef functions[] = {
        {"blob_get", blob_get, METH_O, "Its content, and then any scale and zero point."},
        {"blob_describe", blob_describe, METH_O,
         "Its name, kind, type's name, element type and shape."},
        {"blob_serialize", blob_serialize, METH_O, "The bytes of a BlobProto."},
        {"blob_set", blob_set, METH_VARARGS, "Copies an array in; None empties it."},
        {"blob_set_bytes", blob_set_bytes, METH_VARARGS, "From a string, or from a BlobProto."},
        {"blob_set_quantization", blob_set_quantization, METH_VARARGS, "Makes it an Int8 tensor."},
        {"blob_set_object", blob_set_object, METH_VARARGS, "Makes it hold a Python object."},
        {0},
    };
    return PyModule_AddFunctions(module, functions);
}
