/* One operator in a workspace. */
#include "workspace.h"

const char tzpy_operator_name[] = "tazza.operator";

TZPY_DEFINE_PARSER(tzpy_parse_operator, tzpy_operator_name)

static void free_operator(void *op) { tazza_operator_free(op); }

static PyObject *operator_create(PyObject *Py_UNUSED(module), PyObject *args) {
    tazza_workspace *workspace;
    const char *definition;
    Py_ssize_t size;
    if (!PyArg_ParseTuple(args, "O&y#", tzpy_parse_workspace, &workspace, &definition, &size))
        return NULL;
    tazza_operator *op;
    tzpy_call call;
    tzpy_begin(&call);
    tazza_status status =
        tazza_operator_create(workspace, definition, (size_t)size, &op, &call.err);
    Py_XDECREF(tzpy_end(&call, status));
    return tzpy_hold(op, tzpy_operator_name, free_operator, status, &call.err);
}

static PyObject *operator_describe(PyObject *Py_UNUSED(module), PyObject *capsule) {
    const tazza_operator *op;
    if (!tzpy_parse_operator(capsule, &op)) return NULL;
    const tazza_operator_info *info = tazza_operator_describe(op);
    PyObject *definition =
        PyBytes_FromStringAndSize(info->definition.data, (Py_ssize_t)info->definition.size);
    return Py_BuildValue(
        "(NNNiNnniiL)", tzpy_text(info->type), tzpy_text(info->name), tzpy_text(info->engine),
        info->position, definition, (Py_ssize_t)info->input_count, (Py_ssize_t)info->output_count,
        (int)info->device_type, (int)info->device_id, (long long)info->random_seed);
}

/* ---- Arguments ---- */

static PyObject *read_list(const tazza_operator *op, const char *name, tazza_argument_type type) {
    const int64_t *ints = NULL;
    const float *floats = NULL;
    const tazza_string *strings = NULL;
    size_t count = 0;
    if (type == TAZZA_ARGUMENT_INTS) tazza_argument_ints(op, name, &ints, &count, NULL);
    if (type == TAZZA_ARGUMENT_FLOATS) tazza_argument_floats(op, name, &floats, &count, NULL);
    if (type == TAZZA_ARGUMENT_STRINGS) tazza_argument_strings(op, name, &strings, &count, NULL);
    PyObject *list = PyList_New(0);
    for (size_t i = 0; list && i < count; i++) {
        if (ints) tzpy_append(&list, PyLong_FromLongLong(ints[i]));
        if (floats) tzpy_append(&list, PyFloat_FromDouble(floats[i]));
        if (strings) tzpy_append(&list, tzpy_sized_text(strings[i].data, strings[i].size));
    }
    return list;
}

static PyObject *read_argument(const tazza_operator *op, const char *name) {
    int64_t integer = 0;
    float real = 0;
    tazza_string string = {0};
    tazza_argument_type type = tazza_argument_type_of(op, name);
    switch (type) {
    case TAZZA_ARGUMENT_INT:
        tazza_argument_int(op, name, &integer, NULL);
        return PyLong_FromLongLong(integer);
    case TAZZA_ARGUMENT_FLOAT:
        tazza_argument_float(op, name, &real, NULL);
        return PyFloat_FromDouble(real);
    case TAZZA_ARGUMENT_STRING:
        tazza_argument_string(op, name, &string, NULL);
        return tzpy_sized_text(string.data, string.size);
    case TAZZA_ARGUMENT_OTHER: Py_RETURN_NONE;
    default: return read_list(op, name, type);
    }
}

static PyObject *operator_arguments(PyObject *Py_UNUSED(module), PyObject *capsule) {
    const tazza_operator *op;
    if (!tzpy_parse_operator(capsule, &op)) return NULL;
    PyObject *pairs = PyList_New(0);
    const char *name;
    for (size_t i = 0; pairs && (name = tazza_argument_name(op, i)); i++)
        tzpy_append(&pairs, Py_BuildValue("(NN)", tzpy_text(name), read_argument(op, name)));
    return pairs;
}

/* ---- Running ---- */

static PyObject *operator_run(PyObject *Py_UNUSED(module), PyObject *args) {
    tazza_operator *op;
    tazza_stream *stream = NULL;
    if (!PyArg_ParseTuple(args, "O&|O&", tzpy_parse_operator, &op, tzpy_parse_stream, &stream))
        return NULL;
    TZPY_RETURN_UNLOCKED(stream ? tazza_operator_run_async(op, stream, err)
                                : tazza_operator_run(op, err));
}

static PyObject *operator_event(PyObject *Py_UNUSED(module), PyObject *capsule) {
    tazza_operator *op;
    if (!tzpy_parse_operator(capsule, &op)) return NULL;
    tazza_event *event = tazza_operator_event(op);
    return event ? tzpy_hold_event(tazza_event_keep(event), TAZZA_OK, NULL) : Py_NewRef(Py_None);
}

static PyObject *operator_enable_event(PyObject *Py_UNUSED(module), PyObject *args) {
    tazza_operator *op;
    int enable;
    if (!PyArg_ParseTuple(args, "O&p", tzpy_parse_operator, &op, &enable)) return NULL;
    TZPY_RETURN_UNLOCKED(tazza_operator_enable_event(op, enable, err));
}

static PyObject *operator_after(PyObject *Py_UNUSED(module), PyObject *args) {
    tazza_operator *op;
    tazza_event *event;
    if (!PyArg_ParseTuple(args, "O&O&", tzpy_parse_operator, &op, tzpy_parse_event, &event))
        return NULL;
    TZPY_RETURN_UNLOCKED(tazza_operator_after(op, &event, 1, err));
}

static PyObject *operator_observe(PyObject *Py_UNUSED(module), PyObject *args) {
    tazza_operator *op;
    const tazza_observer *observer;
    int attach;
    if (!PyArg_ParseTuple(args, "O&O&p", tzpy_parse_operator, &op, tzpy_parse_observer, &observer,
                          &attach))
        return NULL;
    tazza_error err;
    if (!attach) return PyBool_FromLong(tazza_operator_detach(op, observer));
    return tazza_operator_attach(op, observer, &err) ? tzpy_raise(&err) : Py_NewRef(Py_True);
}

int tzpy_add_operators(PyObject *module) {
    static PyMethodDef functions[] = {
        {"operator_create", operator_create, METH_VARARGS, "From a workspace and an OperatorDef."},
        {"operator_describe", operator_describe, METH_O, "The fields of tazza_operator_info."},
        {"operator_arguments", operator_arguments, METH_O, "Names and values, in pairs."},
        {"operator_run", operator_run, METH_VARARGS, "Runs it, or queues a run on a stream."},
        {"operator_event", operator_event, METH_O, "Its event, or None."},
        {"operator_enable_event", operator_enable_event, METH_VARARGS, "Switches its event."},
        {"operator_after", operator_after, METH_VARARGS, "Makes the next run wait for an event."},
        {"operator_observe", operator_observe, METH_VARARGS, "Attaches or detaches an observer."},
        {0},
    };
    return PyModule_AddFunctions(module, functions);
}
