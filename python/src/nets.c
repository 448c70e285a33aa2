/* Nets and predictors. */
#include "workspace.h"

static const char net_capsule[] = "tazza.net", predictor_capsule[] = "tazza.predictor";

static TZPY_DEFINE_PARSER(parse_net, net_capsule) static TZPY_DEFINE_PARSER(parse_predictor,
                                                                            predictor_capsule)

    static void free_net(void *net) {
    tazza_net_free(net);
}
static void free_predictor(void *predictor) { tazza_predictor_free(predictor); }

static PyObject *create(PyObject *args, bool fused) {
    tazza_workspace *workspace;
    const char *definition;
    Py_ssize_t size;
    if (!PyArg_ParseTuple(args, "O&y#", tzpy_parse_workspace, &workspace, &definition, &size))
        return NULL;
    tazza_net *net = NULL;
    tazza_predictor *predictor = NULL;
    tzpy_call call;
    tzpy_begin(&call);
    tazza_status status =
        fused ? tazza_predictor_create(workspace, definition, (size_t)size, &predictor, &call.err)
              : tazza_net_create(workspace, definition, (size_t)size, &net, &call.err);
    Py_XDECREF(tzpy_end(&call, status));
    return fused ? tzpy_hold(predictor, predictor_capsule, free_predictor, status, &call.err)
                 : tzpy_hold(net, net_capsule, free_net, status, &call.err);
}

/* ---- Nets ---- */

static PyObject *net_create(PyObject *Py_UNUSED(module), PyObject *args) {
    return create(args, false);
}

static PyObject *net_name(PyObject *Py_UNUSED(module), PyObject *capsule) {
    const tazza_net *net;
    return parse_net(capsule, &net) ? tzpy_text(tazza_net_name(net)) : NULL;
}

static PyObject *net_operators(PyObject *Py_UNUSED(module), PyObject *capsule) {
    tazza_net *net;
    if (!parse_net(capsule, &net)) return NULL;
    PyObject *operators = PyList_New(0);
    tazza_operator *op;
    for (size_t i = 0; operators && (op = tazza_net_operator(net, i)); i++)
        tzpy_append(&operators, tzpy_lend(op, tzpy_operator_name, capsule));
    return operators;
}

static PyObject *net_run(PyObject *Py_UNUSED(module), PyObject *capsule) {
    tazza_net *net;
    if (!parse_net(capsule, &net)) return NULL;
    TZPY_RETURN_UNLOCKED(tazza_net_run(net, err));
}

static PyObject *net_run_async(PyObject *Py_UNUSED(module), PyObject *args) {
    tazza_net *net;
    tazza_stream *stream;
    if (!PyArg_ParseTuple(args, "O&O&", parse_net, &net, tzpy_parse_stream, &stream)) return NULL;
    tazza_event *event;
    tazza_error err;
    tazza_status status = tazza_net_run_async(net, stream, &event, &err);
    return tzpy_hold_event(event, status, &err);
}

static PyObject *net_cancel(PyObject *Py_UNUSED(module), PyObject *capsule) {
    tazza_net *net;
    if (!parse_net(capsule, &net)) return NULL;
    tzpy_call call;
    tzpy_begin(&call);
    tazza_net_cancel(net);
    return tzpy_end(&call, TAZZA_OK);
}

static PyObject *net_observe(PyObject *Py_UNUSED(module), PyObject *args) {
    tazza_net *net;
    const tazza_observer *observer;
    int attach;
    if (!PyArg_ParseTuple(args, "O&O&p", parse_net, &net, tzpy_parse_observer, &observer, &attach))
        return NULL;
    tazza_error err;
    if (!attach) return PyBool_FromLong(tazza_net_detach(net, observer));
    return tazza_net_attach(net, observer, &err) ? tzpy_raise(&err) : Py_NewRef(Py_True);
}

/* ---- Predictors ---- */

static PyObject *predictor_create(PyObject *Py_UNUSED(module), PyObject *args) {
    return create(args, true);
}

static int parse_name(PyObject *text, void *name) { return PyArg_Parse(text, "s", name); }

/* `values` has room for the inputs and then the outputs, and `owners` for the inputs. */
static PyObject *predict(tazza_predictor *predictor, const char *const *names, PyObject *arrays,
                         size_t output_count, tazza_value **values, PyObject **owners) {
    size_t count = (size_t)PyTuple_Size(arrays);
    for (size_t i = 0; i < count; i++) {
        const char *name = names ? names[i] : tazza_predictor_input(predictor, i);
        PyObject *array = PyTuple_GetItem(arrays, (Py_ssize_t)i);
        if (!(values[i] = tzpy_array_to_tensor(array, name ? name : "", &owners[i]))) return NULL;
    }
    tazza_value **outputs = values + count;
    tzpy_call call;
    tzpy_begin(&call);
    PyObject *ran = tzpy_end(&call, tazza_predictor_run(predictor, names, values, count, outputs,
                                                        output_count, &call.err));
    PyObject *results = ran ? PyList_New(0) : NULL;
    Py_XDECREF(ran);
    for (size_t i = 0; results && i < output_count; i++) {
        if (tazza_value_dtype(outputs[i]) == TAZZA_STRING) {
            tzpy_append(&results, tzpy_copy_tensor(outputs[i]));
        } else {
            tzpy_append(&results, tzpy_from_value(outputs[i]));
            outputs[i] = NULL;
        }
    }
    return results;
}

static PyObject *predictor_run(PyObject *Py_UNUSED(module), PyObject *args) {
    tazza_predictor *predictor;
    PyObject *arrays, *keys = NULL;
    if (!PyArg_ParseTuple(args, "O&O!|O!", parse_predictor, &predictor, &PyTuple_Type, &arrays,
                          &PyTuple_Type, &keys))
        return NULL;
    size_t count = (size_t)PyTuple_Size(arrays), output_count = 0;
    if (keys && (size_t)PyTuple_Size(keys) != count)
        return tzpy_fail(TAZZA_BAD_ARGUMENT, "expected a name for each input");
    while (tazza_predictor_output(predictor, output_count)) output_count++;
    const char **names = keys ? tzpy_parse_each(keys, sizeof *names, parse_name) : NULL;
    if (keys && !names) return NULL;
    tazza_value **values = PyMem_Calloc(count + output_count, sizeof(tazza_value *));
    PyObject **owners = PyMem_Calloc(count, sizeof(PyObject *));
    PyObject *results = values && owners
                            ? predict(predictor, names, arrays, output_count, values, owners)
                            : PyErr_NoMemory();
    for (size_t i = 0; values && i < count + output_count; i++) tazza_value_free(values[i]);
    for (size_t i = 0; owners && i < count; i++) Py_XDECREF(owners[i]);
    PyMem_Free(values);
    PyMem_Free(owners);
    PyMem_Free(names);
    return results;
}

int tzpy_add_nets(PyObject *module) {
    static PyMethodDef functions[] = {
        {"net_create", net_create, METH_VARARGS, "From a workspace and a NetDef."},
        {"net_name", net_name, METH_O, "Its name."},
        {"net_operators", net_operators, METH_O, "Its operators, which keep it alive."},
        {"net_run", net_run, METH_O, "Runs it once."},
        {"net_run_async", net_run_async, METH_VARARGS, "Queues a run, and gives its event."},
        {"net_cancel", net_cancel, METH_O, "Asks the run in progress to stop."},
        {"net_observe", net_observe, METH_VARARGS, "Attaches or detaches an observer."},
        {"predictor_create", predictor_create, METH_VARARGS, "From a workspace and a NetDef."},
        {"predictor_run", predictor_run, METH_VARARGS, "From arrays, and optionally their names."},
        {0},
    };
    return PyModule_AddFunctions(module, functions);
}
