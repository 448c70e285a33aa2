/* Types of operator that are written in Python. tazza/operators.py has the other half: a type with
 * `create` and `infer`, whose instances have `run` and `cancel`. */
#include "workspace.h"

static PyObject *python_type(const tazza_operator *op) {
    return tazza_operator_describe(op)->context;
}

/* The state is a tuple of the operator's capsule and the instance. */
static tazza_status create(tazza_operator *op, void **state, tazza_error *err) {
    PyGILState_STATE gil = PyGILState_Ensure();
    PyObject *capsule = tzpy_lend(op, tzpy_operator_name, NULL);
    PyObject *object =
        capsule ? PyObject_CallMethod(python_type(op), "create", "O", capsule) : NULL;
    *state = object ? Py_BuildValue("(ON)", capsule, object) : NULL;
    if (*state)
        Py_XDECREF(capsule);
    else
        tzpy_expire(capsule);
    tazza_status status = tzpy_callback_status(err);
    PyGILState_Release(gil);
    return status;
}

static void destroy(void *state) {
    PyGILState_STATE gil = PyGILState_Ensure();
    tzpy_expire(Py_NewRef(PyTuple_GetItem(state, 0)));
    Py_DECREF((PyObject *)state);
    PyGILState_Release(gil);
}

static tazza_status call_instance(void *state, const char *method, tazza_error *err) {
    PyGILState_STATE gil = PyGILState_Ensure();
    Py_XDECREF(PyObject_CallMethod(PyTuple_GetItem(state, 1), method, NULL));
    tazza_status status = tzpy_callback_status(err);
    PyGILState_Release(gil);
    return status;
}

static tazza_status run(tazza_operator *Py_UNUSED(op), void *state, tazza_error *err) {
    return call_instance(state, "run", err);
}

static void cancel(tazza_operator *Py_UNUSED(op), void *state) {
    call_instance(state, "cancel", NULL);
}

/* Python may keep what it is given, so both directions are copies. */
static PyObject *copy_abstracts(const tazza_abstract *const *abstracts, size_t count) {
    PyObject *list = PyList_New(0);
    for (size_t i = 0; list && i < count; i++)
        tzpy_append(&list, abstracts[i] ? tzpy_copy_abstract(abstracts[i]) : Py_NewRef(Py_None));
    return list;
}

static void take_abstracts(PyObject *list, tazza_abstract **outputs, size_t count) {
    for (size_t i = 0; i < count && !PyErr_Occurred(); i++) {
        PyObject *item = PyList_GetItem(list, (Py_ssize_t)i);
        const tazza_abstract *abstract;
        tazza_error err;
        if (item && item != Py_None && tzpy_parse_abstract(item, &abstract) &&
            tazza_abstract_clone(abstract, &outputs[i], &err))
            tzpy_raise(&err);
    }
}

static tazza_status infer(const tazza_operator *op, const tazza_abstract *const *inputs,
                          tazza_abstract **outputs, tazza_error *err) {
    const tazza_operator_info *info = tazza_operator_describe(op);
    PyGILState_STATE gil = PyGILState_Ensure();
    PyObject *capsule = tzpy_lend(op, tzpy_operator_name, NULL);
    PyObject *given = capsule ? copy_abstracts(inputs, info->input_count) : NULL;
    PyObject *found =
        given ? PyObject_CallMethod(python_type(op), "infer", "ON", capsule, given) : NULL;
    if (found) take_abstracts(found, outputs, info->output_count);
    tazza_status status = tzpy_callback_status(err);
    Py_XDECREF(found);
    tzpy_expire(capsule);
    PyGILState_Release(gil);
    return status;
}

static PyObject *operator_register(PyObject *Py_UNUSED(module), PyObject *args) {
    tazza_operator_type type = {
        .size = sizeof type, .run = run, .create = create, .destroy = destroy, .cancel = cancel};
    PyObject *object;
    int in_place, asynchronous, infers;
    if (!PyArg_ParseTuple(args, "Oszs(ii)(ii)ppp", &object, &type.name, &type.engine, &type.doc,
                          &type.min_inputs, &type.max_inputs, &type.min_outputs, &type.max_outputs,
                          &in_place, &asynchronous, &infers))
        return NULL;
    type.in_place = in_place;
    type.asynchronous = asynchronous;
    type.infer = infers ? infer : NULL;
    type.context = object;
    tazza_error err;
    if (tazza_operator_type_register(&type, &err)) return tzpy_raise(&err);
    Py_INCREF(object); /* for the rest of the process */
    Py_RETURN_NONE;
}

static PyObject *operator_names(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(nothing)) {
    PyObject *names = PyList_New(0);
    const char *name;
    for (size_t i = 0; names && (name = tazza_operator_type_name(i)); i++)
        tzpy_append(&names, tzpy_text(name));
    return names;
}

static PyObject *operator_schema(PyObject *Py_UNUSED(module), PyObject *args) {
    const char *name;
    if (!PyArg_ParseTuple(args, "s", &name)) return NULL;
    tazza_operator_type type = {.size = sizeof type};
    if (!tazza_operator_type_find(name, &type)) Py_RETURN_NONE;
    size_t capacity = tazza_operator_type_manual(name, NULL, 0) + 1;
    char *text = PyMem_Malloc(capacity);
    if (!text) return PyErr_NoMemory();
    tazza_operator_type_manual(name, text, capacity);
    PyObject *manual = tzpy_text(text);
    PyMem_Free(text);
    return Py_BuildValue("(Niiii)", manual, type.min_inputs, type.max_inputs, type.min_outputs,
                         type.max_outputs);
}

int tzpy_add_operator_types(PyObject *module) {
    static PyMethodDef functions[] = {
        {"operator_register", operator_register, METH_VARARGS, "Adds a type of operator."},
        {"operator_names", operator_names, METH_NOARGS, "The built-in and registered types."},
        {"operator_schema", operator_schema, METH_VARARGS, "Its manual and counts, or None."},
        {0},
    };
    return PyModule_AddFunctions(module, functions);
}
