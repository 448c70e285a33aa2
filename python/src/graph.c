/* Graphs for tazza/graph.py. A graph is a capsule, and its nodes and edges are their addresses. */
#include "arrays.h"

#include <tazza/graph.h>

static const char capsule_name[] = "tazza.graph";

/* ---- Handles ---- */

static void release(PyObject *capsule) {
    tazza_graph_free(PyCapsule_GetPointer(capsule, capsule_name));
}

/* Takes over what a call made, or raises its error. */
static PyObject *hold(tazza_graph *graph, const tazza_error *err) {
    if (!graph) return tzpy_raise(err);
    PyObject *capsule = PyCapsule_New(graph, capsule_name, release);
    if (!capsule) tazza_graph_free(graph);
    return capsule;
}

static int parse_graph(PyObject *capsule, void *graph) {
    return (*(tazza_graph **)graph = PyCapsule_GetPointer(capsule, capsule_name)) != NULL;
}

static int parse_address(PyObject *number, void *out) {
    *(void **)out = PyLong_AsVoidPtr(number);
    return !PyErr_Occurred();
}

/* The text lives as long as the bytes. None is NULL. */
static int parse_name(PyObject *bytes, void *out) {
    *(const char **)out = NULL;
    return bytes == Py_None || PyArg_Parse(bytes, "y", out);
}

static PyObject *address(const void *pointer) { return PyLong_FromVoidPtr((void *)pointer); }
static PyObject *from_name(const char *name) { return name ? tzpy_text(name) : Py_NewRef(Py_None); }

static PyObject *outcome(tazza_status status, const tazza_error *err, const void *made) {
    return status ? tzpy_raise(err) : address(made);
}

/* ---- Graphs ---- */

static PyObject *create(PyObject *Py_UNUSED(module), PyObject *source) {
    tazza_graph *graph;
    const tazza_model *model;
    tazza_error err;
    if (source == Py_None)
        tazza_graph_create(NULL, &graph, &err);
    else if (PyCapsule_IsValid(source, capsule_name))
        tazza_graph_clone(PyCapsule_GetPointer(source, capsule_name), &graph, &err);
    else if (tzpy_parse_model(source, &model))
        tazza_graph_from_model(model, &graph, &err);
    else
        return NULL;
    return hold(graph, &err);
}

static PyObject *validate(PyObject *Py_UNUSED(module), PyObject *args) {
    tazza_graph *graph;
    int infer;
    tazza_error err;
    if (!PyArg_ParseTuple(args, "O&p", parse_graph, &graph, &infer)) return NULL;
    const tazza_validation mode = infer ? TAZZA_INFER_AND_VALIDATE : TAZZA_VALIDATE_ONLY;
    return outcome(tazza_graph_validate(graph, mode, &err), &err, NULL);
}

static PyObject *differentiate(PyObject *Py_UNUSED(module), PyObject *args) {
    tazza_graph *graph, *made;
    tazza_edge *y;
    PyObject *given;
    if (!PyArg_ParseTuple(args, "O&O&O", parse_graph, &graph, parse_address, &y, &given))
        return NULL;
    tazza_edge **wrt = (tazza_edge **)tzpy_parse_each(given, sizeof(void *), parse_address);
    if (!wrt) return NULL;
    tazza_error err;
    tazza_graph_differentiate(graph, y, wrt, (size_t)PyTuple_Size(given), &made, &err);
    PyMem_Free((void *)wrt);
    return hold(made, &err);
}

static PyObject *build(PyObject *Py_UNUSED(module), PyObject *capsule) {
    tazza_graph *graph;
    tazza_model *model;
    tazza_error err;
    if (!parse_graph(capsule, &graph)) return NULL;
    return tazza_graph_build(graph, &model, &err) ? tzpy_raise(&err) : tzpy_hold_model(model, NULL);
}

static PyObject *infer(PyObject *Py_UNUSED(module), PyObject *args) {
    tazza_graph *graph;
    tazza_edge *edge;
    tazza_abstract *found;
    tazza_error err;
    if (!PyArg_ParseTuple(args, "O&O&", parse_graph, &graph, parse_address, &edge)) return NULL;
    tazza_graph_infer(graph, edge, &found, &err);
    return tzpy_hold_abstract(found, &err);
}

/* ---- Adding ---- */

/* Adds an input if it is given a name, and else declares an edge. */
static PyObject *declare(PyObject *Py_UNUSED(module), PyObject *args) {
    tazza_graph *graph;
    tazza_edge *edge;
    const char *name;
    PyObject *type, *shape;
    if (!PyArg_ParseTuple(args, "O&O&O&OO", parse_graph, &graph, parse_address, &edge, parse_name,
                          &name, &type, &shape))
        return NULL;
    tazza_dtype dtype = TAZZA_UNDEFINED;
    tazza_dim *dims = NULL;
    if ((type != Py_None && !tzpy_parse_dtype(type, &dtype)) ||
        (shape != Py_None && !(dims = tzpy_parse_each(shape, sizeof *dims, tzpy_parse_dim))))
        return NULL;
    const int rank = dims ? (int)Py_MIN(PyTuple_Size(shape), INT_MAX) : -1;
    tazza_error err;
    const tazza_status status =
        name ? tazza_graph_add_input(graph, name, dtype, rank, dims, &edge, &err)
             : tazza_graph_declare(graph, edge, dtype, rank, dims, &err);
    PyMem_Free(dims);
    return outcome(status, &err, edge);
}

static tazza_value *to_tensor(PyObject *array, const char *name, PyObject **owner) {
    const tazza_port port = {.name = name ? name : "constant", .type = "a tensor"};
    *owner = NULL;
    return tzpy_import_numpy() ? NULL : tzpy_to_value(array, &port, owner);
}

static PyObject *add_constant(PyObject *Py_UNUSED(module), PyObject *args) {
    tazza_graph *graph;
    const char *name;
    PyObject *array, *owner, *result = NULL;
    if (!PyArg_ParseTuple(args, "O&O&O", parse_graph, &graph, parse_name, &name, &array))
        return NULL;
    tazza_value *tensor = to_tensor(array, name, &owner);
    tazza_edge *edge;
    tazza_error err;
    if (tensor) {
        const tazza_status status = tazza_graph_add_constant(graph, name, tensor, &edge, &err);
        result = outcome(status, &err, edge);
    }
    tazza_value_free(tensor);
    Py_XDECREF(owner);
    return result;
}

static PyObject *add_node(PyObject *Py_UNUSED(module), PyObject *args) {
    tazza_graph *graph;
    const char *op, *name;
    PyObject *given;
    Py_ssize_t outputs;
    if (!PyArg_ParseTuple(args, "O&yO&On", parse_graph, &graph, &op, parse_name, &name, &given,
                          &outputs))
        return NULL;
    tazza_edge **inputs = (tazza_edge **)tzpy_parse_each(given, sizeof(void *), parse_address);
    if (!inputs) return NULL;
    tazza_node *node;
    tazza_error err;
    const tazza_status status = tazza_graph_add(
        graph, op, name, inputs, (size_t)PyTuple_Size(given), NULL, (size_t)outputs, &node, &err);
    PyMem_Free((void *)inputs);
    return outcome(status, &err, node);
}

static PyObject *dtype_number(PyObject *Py_UNUSED(module), PyObject *name) {
    tazza_dtype dtype;
    return tzpy_parse_dtype(name, &dtype) ? PyLong_FromLong(dtype) : NULL;
}

/* ---- Editing ---- */

/* The edits whose arguments are a node or an edge, another edge, a name and an index. */
static PyObject *edit(PyObject *Py_UNUSED(module), PyObject *args) {
    tazza_graph *graph;
    const char *verb, *name = NULL;
    void *subject = NULL;
    tazza_edge *edge = NULL;
    Py_ssize_t index = 0;
    if (!PyArg_ParseTuple(args, "O&s|O&O&O&n", parse_graph, &graph, &verb, parse_address, &subject,
                          parse_address, &edge, parse_name, &name, &index))
        return NULL;
    tazza_error err;
    tazza_status status;
    if (!strcmp(verb, "add_output"))
        status = tazza_graph_add_output(graph, name, subject, &err);
    else if (!strcmp(verb, "connect"))
        status = tazza_graph_connect(graph, subject, (size_t)index, edge, &err);
    else if (!strcmp(verb, "capture"))
        status = tazza_graph_capture(graph, subject, edge, &err);
    else if (!strcmp(verb, "replace"))
        status = tazza_graph_replace(graph, subject, edge, &err);
    else if (!strcmp(verb, "rename"))
        status = tazza_graph_rename(graph, subject, name, &err);
    else if (!strcmp(verb, "remove"))
        status = tazza_graph_remove(graph, subject, &err);
    else if (!strcmp(verb, "remove_attribute"))
        status = tazza_graph_remove_attribute(graph, subject, name, &err);
    else if (!strcmp(verb, "remove_output"))
        status = tazza_graph_remove_output(graph, name, &err);
    else if (!strcmp(verb, "prune"))
        status = tazza_graph_prune(graph, &err);
    else
        return tzpy_fail(TAZZA_BAD_ARGUMENT, "no edit is called %s", verb);
    return outcome(status, &err, NULL);
}

/* ---- Attributes ---- */

static int parse_int(PyObject *number, void *out) {
    *(int64_t *)out = PyLong_AsLongLong(number);
    return !PyErr_Occurred();
}

static int parse_float(PyObject *number, void *out) { return PyArg_Parse(number, "f", out); }

static int parse_string(PyObject *bytes, void *out) {
    tazza_string *string = out;
    string->data = PyBytes_AsString(bytes);
    string->size = string->data ? (size_t)PyBytes_Size(bytes) : 0;
    return string->data != NULL;
}

/* What it leaves in `*items` is for PyMem_Free. */
static int parse_attribute(PyObject *given, tazza_attribute *attribute, void **items) {
    switch (attribute->type) {
    case TAZZA_ATTRIBUTE_INT: return parse_int(given, &attribute->value.i);
    case TAZZA_ATTRIBUTE_FLOAT: return PyArg_Parse(given, "d", &attribute->value.f);
    case TAZZA_ATTRIBUTE_STRING: return parse_string(given, &attribute->value.s);
    case TAZZA_ATTRIBUTE_GRAPH: return parse_graph(given, (void *)&attribute->value.graph);
    case TAZZA_ATTRIBUTE_INTS: *items = tzpy_parse_each(given, sizeof(int64_t), parse_int); break;
    case TAZZA_ATTRIBUTE_FLOATS: *items = tzpy_parse_each(given, sizeof(float), parse_float); break;
    default: *items = tzpy_parse_each(given, sizeof(tazza_string), parse_string);
    }
    attribute->value.ints = *items; /* and so the other lists of the union */
    attribute->count = *items ? (size_t)PyTuple_Size(given) : 0;
    return *items != NULL;
}

static PyObject *set_attribute(PyObject *Py_UNUSED(module), PyObject *args) {
    tazza_graph *graph;
    tazza_node *node;
    tazza_attribute attribute = {0};
    int type;
    PyObject *given, *owner = NULL, *result = NULL;
    if (!PyArg_ParseTuple(args, "O&O&yiO", parse_graph, &graph, parse_address, &node,
                          &attribute.name, &type, &given))
        return NULL;
    attribute.type = (tazza_attribute_type)type;
    void *items = NULL;
    tazza_value *tensor = NULL;
    if (type == TAZZA_ATTRIBUTE_TENSOR)
        attribute.value.tensor = tensor = to_tensor(given, attribute.name, &owner);
    tazza_error err;
    if (type == TAZZA_ATTRIBUTE_TENSOR ? tensor != NULL
                                       : parse_attribute(given, &attribute, &items))
        result = outcome(tazza_graph_set_attribute(graph, node, &attribute, &err), &err, NULL);
    else if (PyErr_ExceptionMatches(PyExc_OverflowError))
        tzpy_fail(TAZZA_BAD_ARGUMENT, "attribute %s is out of range", attribute.name);
    tazza_value_free(tensor);
    Py_XDECREF(owner);
    PyMem_Free(items);
    return result;
}

/* A copy, made as a list's item since the library copies those. */
static PyObject *from_tensor(const tazza_value *tensor) {
    if (!tensor) return Py_NewRef(Py_None);
    if (tzpy_import_numpy()) return NULL;
    tazza_value *item = (tazza_value *)tensor, *copy;
    tazza_error err;
    if (tazza_value_create(TAZZA_LIST, &item, 1, &copy, &err)) return tzpy_raise(&err);
    PyObject *list = tzpy_from_value(copy), *array = list ? PySequence_GetItem(list, 0) : NULL;
    Py_XDECREF(list);
    return array;
}

static PyObject *from_attribute(const tazza_graph *graph, const tazza_node *node,
                                const tazza_attribute *a) {
    tazza_graph *subgraph;
    tazza_error err;
    switch (a->type) {
    case TAZZA_ATTRIBUTE_INT: return PyLong_FromLongLong(a->value.i);
    case TAZZA_ATTRIBUTE_FLOAT: return PyFloat_FromDouble(a->value.f);
    case TAZZA_ATTRIBUTE_STRING: return tzpy_sized_text(a->value.s.data, a->value.s.size);
    case TAZZA_ATTRIBUTE_TENSOR: return from_tensor(a->value.tensor);
    case TAZZA_ATTRIBUTE_TYPE: return Py_NewRef(Py_Ellipsis);
    case TAZZA_ATTRIBUTE_GRAPH:
        tazza_graph_subgraph(graph, node, a->name, &subgraph, &err);
        return hold(subgraph, &err);
    default: break;
    }
    PyObject *list = PyList_New(0);
    for (size_t i = 0; list && i < a->count; i++)
        tzpy_append(&list,
                    a->type == TAZZA_ATTRIBUTE_INTS ? PyLong_FromLongLong(a->value.ints[i])
                    : a->type == TAZZA_ATTRIBUTE_FLOATS
                        ? PyFloat_FromDouble(a->value.floats[i])
                        : tzpy_sized_text(a->value.strings[i].data, a->value.strings[i].size));
    return list;
}

static PyObject *attributes(PyObject *Py_UNUSED(module), PyObject *args) {
    tazza_graph *graph;
    tazza_node *node;
    if (!PyArg_ParseTuple(args, "O&O&", parse_graph, &graph, parse_address, &node)) return NULL;
    PyObject *list = PyList_New(0);
    tazza_attribute a;
    for (size_t i = 0; list && tazza_node_attribute(node, i, &a); i++)
        tzpy_append(&list, Py_BuildValue("(NiN)", tzpy_text(a.name), (int)a.type,
                                         from_attribute(graph, node, &a)));
    return list;
}

/* ---- Visiting ---- */

/* The nodes, the inputs, the outputs with their names, or the readers of an edge. */
static PyObject *list_of(PyObject *Py_UNUSED(module), PyObject *args) {
    tazza_graph *graph;
    const char *what, *name = NULL;
    tazza_edge *edge = NULL;
    if (!PyArg_ParseTuple(args, "O&s|O&", parse_graph, &graph, &what, parse_address, &edge))
        return NULL;
    PyObject *list = PyList_New(0);
    for (size_t i = 0, cursor = 0; list; i++) {
        const void *item = edge ? (void *)tazza_graph_reader(graph, edge, &cursor)
                           : !strcmp(what, "nodes")  ? (void *)tazza_graph_node(graph, i)
                           : !strcmp(what, "inputs") ? tazza_graph_input(graph, i)
                                                     : tazza_graph_output(graph, i, &name);
        if (!item) break;
        tzpy_append(&list, Py_BuildValue("(NN)", address(item), from_name(name)));
    }
    return list;
}

static PyObject *find(PyObject *Py_UNUSED(module), PyObject *args) {
    tazza_graph *graph;
    const char *name;
    int is_node;
    if (!PyArg_ParseTuple(args, "O&yp", parse_graph, &graph, &name, &is_node)) return NULL;
    return is_node ? address(tazza_graph_find_node(graph, name))
                   : address(tazza_graph_find_edge(graph, name));
}

static PyObject *describe_node(PyObject *Py_UNUSED(module), PyObject *number) {
    tazza_node *node;
    if (!parse_address(number, &node)) return NULL;
    PyObject *inputs = PyList_New(0), *outputs = PyList_New(0);
    for (size_t i = 0; inputs && i < tazza_node_input_count(node); i++)
        tzpy_append(&inputs, address(tazza_node_input(node, i)));
    for (size_t i = 0; outputs && i < tazza_node_output_count(node); i++)
        tzpy_append(&outputs, address(tazza_node_output(node, i)));
    return Py_BuildValue("(sNNN)", tazza_node_op(node), from_name(tazza_node_name(node)), inputs,
                         outputs);
}

static PyObject *describe_edge(PyObject *Py_UNUSED(module), PyObject *number) {
    tazza_edge *edge;
    if (!parse_address(number, &edge)) return NULL;
    return Py_BuildValue("(NN)", from_name(tazza_edge_name(edge)),
                         address(tazza_edge_producer(edge)));
}

static PyObject *edge_constant(PyObject *Py_UNUSED(module), PyObject *number) {
    tazza_edge *edge;
    return parse_address(number, &edge) ? from_tensor(tazza_edge_constant(edge)) : NULL;
}

int tzpy_add_graph(PyObject *module) {
    static PyMethodDef functions[] = {
        {"graph_create", create, METH_O, "An empty graph, or a copy of a graph or a model."},
        {"graph_validate", validate, METH_VARARGS, "Raises what is wrong with a graph."},
        {"graph_differentiate", differentiate, METH_VARARGS, "A copy with gradients as outputs."},
        {"graph_build", build, METH_O, "The model of a valid graph."},
        {"graph_infer", infer, METH_VARARGS, "The abstract value of an edge."},
        {"graph_declare", declare, METH_VARARGS, "Adds an input, or states an edge's type."},
        {"graph_constant", add_constant, METH_VARARGS, "Adds a constant."},
        {"graph_add", add_node, METH_VARARGS, "Adds a node."},
        {"graph_edit", edit, METH_VARARGS, "Rewires, renames or removes."},
        {"graph_set_attribute", set_attribute, METH_VARARGS, "Adds or replaces an attribute."},
        {"graph_attributes", attributes, METH_VARARGS, "Each attribute's name, type and value."},
        {"graph_list", list_of, METH_VARARGS, "Nodes, inputs, outputs or readers."},
        {"graph_find", find, METH_VARARGS, "The node or edge of a name, or 0."},
        {"graph_node", describe_node, METH_O, "A node's operator, name, inputs and outputs."},
        {"graph_edge", describe_edge, METH_O, "An edge's name and producer."},
        {"graph_edge_constant", edge_constant, METH_O, "A copy of a constant's value, or None."},
        {"dtype_number", dtype_number, METH_O, "ONNX's number for the type of a name."},
        {0},
    };
    return PyModule_AddFunctions(module, functions);
}
