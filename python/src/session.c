#include "session.h"

#include <tazza/observer.h>

#include "calls.h"

static PyObject *session_type; /* the module keeps it alive */

static PyObject *describe_shape(const tazza_port *port) {
    PyObject *shape = PyList_New(0);
    for (int axis = 0; shape && port->kind == TAZZA_TENSOR && axis < port->rank; axis++) {
        const char *name = port->dim_names ? port->dim_names[axis] : NULL;
        tzpy_append(&shape, port->dims[axis] >= 0 ? PyLong_FromLongLong(port->dims[axis])
                            : name                ? tzpy_text(name)
                                                  : Py_NewRef(Py_None));
    }
    return shape;
}

/* Fills `ports`, and gives a list of (name, type, shape, has a default, scale, zero point). */
static PyObject *index_ports(const tazza_session *session, tzpy_ports *ports) {
    PyObject *described = (ports->positions = PyDict_New()) ? PyList_New(0) : NULL;
    for (const tazza_port *port; described && (port = ports->get(session, ports->count));) {
        PyObject *name = tzpy_text(port->name), *position = PyLong_FromSize_t(ports->count++);
        /* Names in source code are interned, and the look-up then needs no comparison. */
        if (name) PyUnicode_InternInPlace(&name);
        if (name && position && !PyDict_SetItem(ports->positions, name, position))
            tzpy_append(&described,
                        Py_BuildValue("(ONNOfi)", name, tzpy_text(port->type), describe_shape(port),
                                      port->has_default ? Py_True : Py_False, port->scale,
                                      port->zero_point));
        else
            Py_CLEAR(described);
        Py_XDECREF(name);
        Py_XDECREF(position);
    }
    return described;
}

static void clear(tzpy_session *self) {
    Py_CLEAR(self->spares);
    tazza_session_free(self->session);
    Py_XDECREF(self->inputs.positions);
    Py_XDECREF(self->outputs.positions);
}

static int parse_bytes(PyObject *bytes, void *text) { return PyArg_Parse(bytes, "y", text); }

static PyObject *session_open(PyObject *object, PyObject *args) {
    const tazza_model *model;
    tazza_options options;
    PyObject *names;
    const tzpy_session *other = NULL;
    if (!PyArg_ParseTuple(args, "O&O&O|O!", tzpy_parse_model, &model, tzpy_parse_options, &options,
                          &names, session_type, &other) ||
        tzpy_import_numpy() ||
        !(options.extra_outputs =
              (const char **)tzpy_parse_each(names, sizeof(char *), parse_bytes)))
        return NULL;
    options.share_state = other ? other->session : NULL;
    tzpy_session made = {
        .inputs = {.get = tazza_session_input, .find = tazza_session_find_input},
        .outputs = {.get = tazza_session_output, .find = tazza_session_find_output},
    };
    tzpy_call call;
    tzpy_begin(&call);
    const bool created =
        tzpy_succeeded(&call, tazza_session_create(model, &options, &made.session, &call.err));
    PyMem_Free((void *)options.extra_outputs);
    if (!created) {
        clear(&made);
        return NULL;
    }

    PyObject *inputs = index_ports(made.session, &made.inputs);
    PyObject *outputs = inputs ? index_ports(made.session, &made.outputs) : NULL;
    PyObject *ports = Py_BuildValue("(NN)", inputs, outputs);
    tzpy_session *self = (tzpy_session *)object;
    if (ports && self->session) { /* another thread may be running it */
        Py_CLEAR(ports);
        tzpy_fail(TAZZA_BAD_ARGUMENT, "the session already has a model");
    }
    if (ports) {
        self->inputs = made.inputs;
        self->outputs = made.outputs;
        self->session = made.session;
    } else {
        clear(&made);
    }
    return ports;
}

static PyObject *session_placement(PyObject *self, PyObject *Py_UNUSED(args)) {
    const tazza_session *session = ((tzpy_session *)self)->session;
    PyObject *pairs = PyList_New(0);
    const char *name;
    for (size_t i = 0, steps;
         pairs && session && (name = tazza_session_placement(session, i, &steps)); i++)
        tzpy_append(&pairs, Py_BuildValue("(Nn)", tzpy_text(name), (Py_ssize_t)steps));
    return pairs;
}

static PyObject *session_observe(PyObject *object, PyObject *args) {
    const tzpy_session *self = (tzpy_session *)object;
    const tazza_observer *observer;
    int attach;
    if (!PyArg_ParseTuple(args, "O&p", tzpy_parse_observer, &observer, &attach)) return NULL;
    if (self->runs)
        return tzpy_fail(TAZZA_BAD_ARGUMENT, "observers cannot change while the session runs");
    tazza_error err;
    if (!attach) return PyBool_FromLong(tazza_session_detach(self->session, observer));
    return tazza_session_attach(self->session, observer, &err) ? tzpy_raise(&err)
                                                               : Py_NewRef(Py_True);
}

static PyObject *session_nodes(PyObject *self, PyObject *Py_UNUSED(args)) {
    const tazza_session *session = ((tzpy_session *)self)->session;
    PyObject *rows = PyList_New(0);
    const tazza_placement *node;
    for (size_t i = 0; rows && session && (node = tazza_session_node(session, i)); i++)
        tzpy_append(&rows, Py_BuildValue("(yyyyy)", node->name, node->op, node->output,
                                         node->backend, node->reason));
    return rows;
}

static PyObject *session_reset(PyObject *self, PyObject *Py_UNUSED(args)) {
    TZPY_RETURN_UNLOCKED(tazza_session_reset(((tzpy_session *)self)->session, err));
}

static void session_dealloc(PyObject *self) {
    clear((tzpy_session *)self);
    tzpy_free_object(self);
}

int tzpy_add_session(PyObject *module) {
    static PyMethodDef methods[] = {
        {"run", (PyCFunction)(void (*)(void))tzpy_run, METH_FASTCALL | METH_KEYWORDS,
         "run($self, output_names, input_feed, run_options=None)\n--\n\n"
         "Runs the model on a dict of inputs, and returns a list of the outputs named, or of all\n"
         "of them if output_names is None or empty. Many threads may call it at once."},
        {"reset_state", session_reset, METH_NOARGS,
         "reset_state($self)\n--\n\n"
         "Gives the model's variables, such as an LSTM's state, their first values again."},
        {"_run_into", tzpy_run_into, METH_VARARGS, "Like run, with a buffer or None per output."},
        {"_open", session_open, METH_VARARGS, "Optimises a model, and describes its ports."},
        {"_observe", session_observe, METH_VARARGS, "Attaches or detaches an observer."},
        {"_placement", session_placement, METH_NOARGS, "Pairs of a back end and its step count."},
        {"_nodes", session_nodes, METH_NOARGS, "Where each node runs, and why."},
        {0},
    };
    static PyType_Slot slots[] = {
        {Py_tp_doc, "A model optimised for this machine. Use tazza.InferenceSession."},
        {Py_tp_new, PyType_GenericNew},
        {Py_tp_dealloc, session_dealloc},
        {Py_tp_methods, methods},
        {0},
    };
    static PyType_Spec spec = {"tazza._core.Session", sizeof(tzpy_session), 0,
                               Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE, slots};
    return (session_type = (PyObject *)tzpy_add_type(module, &spec)) ? 0 : -1;
}
