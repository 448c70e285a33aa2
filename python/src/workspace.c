#include "workspace.h"

static const char workspace_name[] = "tazza.workspace";

TZPY_DEFINE_PARSER(tzpy_parse_workspace, workspace_name)

static void free_workspace(void *workspace) { tazza_workspace_free(workspace); }

static PyObject *workspace_create(PyObject *Py_UNUSED(module), PyObject *args) {
    const char *folder;
    tazza_options options;
    if (!PyArg_ParseTuple(args, "yO&", &folder, tzpy_parse_options, &options) ||
        tzpy_import_numpy())
        return NULL;
    tazza_workspace *workspace;
    tazza_error err;
    tazza_status status = tazza_workspace_create(folder, &options, &workspace, &err);
    return tzpy_hold(workspace, workspace_name, free_workspace, status, &err);
}

static PyObject *workspace_child(PyObject *Py_UNUSED(module), PyObject *capsule) {
    tazza_workspace *parent, *child;
    if (!tzpy_parse_workspace(capsule, &parent)) return NULL;
    tazza_error err;
    tazza_status status = tazza_workspace_create_child(parent, &child, &err);
    return tzpy_hold(child, workspace_name, free_workspace, status, &err);
}

static PyObject *operator_workspace(PyObject *Py_UNUSED(module), PyObject *capsule) {
    const tazza_operator *op;
    if (!tzpy_parse_operator(capsule, &op)) return NULL;
    return tzpy_lend(tazza_operator_describe(op)->workspace, workspace_name, NULL);
}

static PyObject *expire(PyObject *Py_UNUSED(module), PyObject *capsule) {
    tzpy_expire(Py_NewRef(capsule));
    Py_RETURN_NONE;
}

static PyObject *workspace_has(PyObject *Py_UNUSED(module), PyObject *args) {
    tazza_workspace *workspace;
    const char *name;
    if (!PyArg_ParseTuple(args, "O&s", tzpy_parse_workspace, &workspace, &name)) return NULL;
    return PyBool_FromLong(tazza_workspace_find(workspace, name) != NULL);
}

static PyObject *workspace_add(PyObject *Py_UNUSED(module), PyObject *args) {
    tazza_workspace *workspace;
    const char *name;
    if (!PyArg_ParseTuple(args, "O&s", tzpy_parse_workspace, &workspace, &name)) return NULL;
    tazza_blob *blob;
    tazza_error err;
    if (tazza_workspace_add(workspace, name, &blob, &err)) return tzpy_raise(&err);
    Py_RETURN_NONE;
}

static PyObject *workspace_remove(PyObject *Py_UNUSED(module), PyObject *args) {
    tazza_workspace *workspace;
    const char *name;
    if (!PyArg_ParseTuple(args, "O&s", tzpy_parse_workspace, &workspace, &name)) return NULL;
    PyThreadState *thread = PyEval_SaveThread(); /* its object's destructor takes the GIL */
    bool removed = tazza_workspace_remove(workspace, name);
    PyEval_RestoreThread(thread);
    return PyBool_FromLong(removed);
}

static PyObject *workspace_blobs(PyObject *Py_UNUSED(module), PyObject *args) {
    tazza_workspace *workspace;
    int inherited;
    if (!PyArg_ParseTuple(args, "O&p", tzpy_parse_workspace, &workspace, &inherited)) return NULL;
    size_t capacity = tazza_workspace_blobs(workspace, inherited, NULL, 0);
    tazza_blob **blobs = PyMem_Calloc(capacity, sizeof(tazza_blob *));
    if (!blobs) return PyErr_NoMemory();
    size_t count = tazza_workspace_blobs(workspace, inherited, blobs, capacity);
    PyObject *names = PyList_New(0);
    for (size_t i = 0; names && i < count && i < capacity; i++)
        tzpy_append(&names, tzpy_text(tazza_blob_name(blobs[i])));
    PyMem_Free(blobs);
    return names;
}

static PyObject *workspace_run(PyObject *Py_UNUSED(module), PyObject *args) {
    tazza_workspace *workspace;
    const char *definition;
    Py_ssize_t size;
    int is_net;
    if (!PyArg_ParseTuple(args, "O&y#p", tzpy_parse_workspace, &workspace, &definition, &size,
                          &is_net))
        return NULL;
    TZPY_RETURN_UNLOCKED((is_net ? tazza_workspace_run_net : tazza_workspace_run_operator)(
        workspace, definition, (size_t)size, err));
}

static PyObject *workspace_failed_position(PyObject *Py_UNUSED(module), PyObject *capsule) {
    const tazza_workspace *workspace;
    if (!tzpy_parse_workspace(capsule, &workspace)) return NULL;
    return PyLong_FromLong(tazza_workspace_failed_position(workspace));
}

/* ---- Inference ---- */

static int parse_definition(PyObject *bytes, void *out) {
    tazza_string *definition = out;
    definition->data = PyBytes_AsString(bytes);
    if (definition->data) definition->size = (size_t)PyBytes_Size(bytes);
    return definition->data != NULL;
}

/* From a name, a type's number, and the bytes of an array of int64. */
static int parse_shape(PyObject *triple, void *out) {
    tazza_blob_shape *shape = out;
    int dtype;
    const char *dims;
    Py_ssize_t size;
    if (!PyArg_ParseTuple(triple, "siy#", &shape->name, &dtype, &dims, &size)) return 0;
    shape->dtype = (tazza_dtype)dtype;
    shape->dims = (const int64_t *)dims;
    shape->rank = (int)((size_t)size / sizeof *shape->dims);
    return 1;
}

static void add_shape(void *context, const tazza_blob_shape *shape) {
    PyObject **found = context;
    if (*found && shape->rank >= 0)
        tzpy_append(found, Py_BuildValue("(NiN)", tzpy_text(shape->name), (int)shape->dtype,
                                         tzpy_int_tuple(shape->dims, shape->rank)));
}

static PyObject *workspace_infer(PyObject *Py_UNUSED(module), PyObject *args) {
    tazza_workspace *workspace;
    PyObject *nets, *shapes;
    if (!PyArg_ParseTuple(args, "O&OO", tzpy_parse_workspace, &workspace, &nets, &shapes))
        return NULL;
    tazza_string *definitions = tzpy_parse_each(nets, sizeof *definitions, parse_definition);
    tazza_blob_shape *given =
        definitions ? tzpy_parse_each(shapes, sizeof *given, parse_shape) : NULL;
    PyObject *found = given ? PyList_New(0) : NULL;
    tazza_error err;
    if (found && tazza_workspace_infer(workspace, definitions, (size_t)PyTuple_Size(nets), given,
                                       (size_t)PyTuple_Size(shapes), add_shape, &found, &err)) {
        Py_CLEAR(found);
        tzpy_raise(&err);
    }
    PyMem_Free(definitions);
    PyMem_Free(given);
    return found;
}

int tzpy_add_workspace(PyObject *module) {
    static PyMethodDef functions[] = {
        {"workspace_create", workspace_create, METH_VARARGS, "From a folder and settings."},
        {"workspace_child", workspace_child, METH_O, "A workspace that sees this one's blobs."},
        {"operator_workspace", operator_workspace, METH_O,
         "Lent, until the caller lets it expire."},
        {"expire", expire, METH_O, "Makes a capsule that was lent unusable."},
        {"workspace_has", workspace_has, METH_VARARGS, "Whether there is such a blob."},
        {"workspace_add", workspace_add, METH_VARARGS, "Adds a blob, unless it is there."},
        {"workspace_remove", workspace_remove, METH_VARARGS, "Whether it removed a blob."},
        {"workspace_blobs", workspace_blobs, METH_VARARGS, "Names, with or without ancestors'."},
        {"workspace_run", workspace_run, METH_VARARGS, "Runs an operator, or a net, once."},
        {"workspace_failed_position", workspace_failed_position, METH_O, "Of the last failure."},
        {"workspace_infer", workspace_infer, METH_VARARGS, "Names, types and shapes after nets."},
        {0},
    };
    return PyModule_AddFunctions(module, functions);
}
