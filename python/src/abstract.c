/* Abstract values and analyses, held in capsules that tazza/abstract.py wraps. */
#include "arrays.h"
#include "calls.h"

#include <tazza/abstract.h>

static const char capsule_name[] = "tazza.abstract";

/* ---- Holding ---- */

/* A capsule with a context borrows its value from that object. */
static void release(PyObject *capsule) {
    PyObject *owner = PyCapsule_GetContext(capsule);
    if (!owner) tazza_abstract_free(PyCapsule_GetPointer(capsule, capsule_name));
    Py_XDECREF(owner);
}

static PyObject *borrow(const tazza_abstract *a, PyObject *owner) {
    PyObject *capsule = PyCapsule_New((void *)a, capsule_name, release);
    if (capsule) PyCapsule_SetContext(capsule, Py_XNewRef(owner));
    return capsule;
}

PyObject *tzpy_hold_abstract(tazza_abstract *a, const tazza_error *err) {
    if (!a) return tzpy_raise(err);
    PyObject *capsule = borrow(a, NULL);
    if (!capsule) tazza_abstract_free(a);
    return capsule;
}

int tzpy_parse_abstract(PyObject *capsule, void *a) {
    return (*(const tazza_abstract **)a = PyCapsule_GetPointer(capsule, capsule_name)) != NULL;
}

PyObject *tzpy_copy_abstract(const tazza_abstract *a) {
    tazza_abstract *copy;
    tazza_error err;
    tazza_abstract_clone(a, &copy, &err);
    return tzpy_hold_abstract(copy, &err);
}

int tzpy_parse_dtype(PyObject *name, void *dtype) {
    Py_ssize_t size;
    const char *text = PyUnicode_AsUTF8AndSize(name, &size);
    if (!text) return 0;
    if ((*(tazza_dtype *)dtype = tzpy_dtype_named(text, (size_t)size))) return 1;
    tzpy_fail(TAZZA_BAD_TYPE, "%R is not an element type", name);
    return 0;
}

/* ---- Dimensions ---- */

int tzpy_parse_dim(PyObject *object, void *out) {
    tazza_dim *dim = out;
    if (object == Py_None)
        dim->expression = "?";
    else if (PyUnicode_Check(object))
        return PyArg_Parse(object, "s", &dim->expression);
    else if ((dim->value = PyLong_AsLongLong(object)) == -1 && PyErr_Occurred())
        tzpy_fail(TAZZA_BAD_TYPE, "%R is no dimension; expected an int, a str or None", object);
    return !PyErr_Occurred();
}

static PyObject *from_dim(tazza_dim dim) {
    if (!dim.expression) return PyLong_FromLongLong(dim.value);
    return strcmp(dim.expression, "?") != 0 ? tzpy_text(dim.expression) : Py_NewRef(Py_None);
}

static PyObject *from_dims(const tazza_dim *dims, int64_t count) {
    if (!dims || count < 0) return Py_NewRef(Py_None);
    PyObject *list = PyList_New(0);
    for (int64_t i = 0; list && i < count; i++) tzpy_append(&list, from_dim(dims[i]));
    return list;
}

static PyObject *from_name(const char *name) { return name ? tzpy_text(name) : Py_NewRef(Py_None); }

/* ---- Making ---- */

static PyObject *make_scalar(PyObject *Py_UNUSED(module), PyObject *name) {
    tazza_dtype dtype;
    tazza_abstract *a;
    tazza_error err;
    if (!tzpy_parse_dtype(name, &dtype)) return NULL;
    tazza_abstract_scalar(dtype, NULL, &a, &err);
    return tzpy_hold_abstract(a, &err);
}

/* Whether there are as many elements as the library will read. */
static bool fills(const tazza_dim *dims, Py_ssize_t rank, Py_ssize_t count) {
    double product = 1;
    for (Py_ssize_t axis = 0; axis < rank; axis++) {
        if (dims[axis].expression) return false;
        product *= (double)dims[axis].value;
    }
    return rank >= 0 && product == (double)count;
}

static PyObject *make_tensor(PyObject *Py_UNUSED(module), PyObject *args) {
    tazza_dtype dtype;
    PyObject *shape, *given, *result = NULL;
    if (!PyArg_ParseTuple(args, "O&OO", tzpy_parse_dtype, &dtype, &shape, &given)) return NULL;
    tazza_dim *dims = NULL, *elements = NULL;
    if ((shape == Py_None || (dims = tzpy_parse_each(shape, sizeof *dims, tzpy_parse_dim))) &&
        (given == Py_None || (elements = tzpy_parse_each(given, sizeof *dims, tzpy_parse_dim)))) {
        int rank = dims ? (int)Py_MIN(PyTuple_Size(shape), INT_MAX) : -1;
        tazza_abstract *a;
        tazza_error err;
        if (elements && !fills(dims, rank, PyTuple_Size(given))) {
            tzpy_fail(TAZZA_BAD_SHAPE, "%zd elements do not fill the shape %R", PyTuple_Size(given),
                      shape);
        } else {
            tazza_abstract_tensor(dtype, rank, dims, elements, &a, &err);
            result = tzpy_hold_abstract(a, &err);
        }
    }
    PyMem_Free(dims);
    PyMem_Free(elements);
    return result;
}

static PyObject *make_constant(PyObject *Py_UNUSED(module), PyObject *args) {
    tazza_port port = {.name = "value", .type = "a tensor"};
    PyObject *object, *owner;
    int scalar;
    if (tzpy_import_numpy()) return NULL;
    if (!PyArg_ParseTuple(args, "O&Op", tzpy_parse_dtype, &port.dtype, &object, &scalar))
        return NULL;
    tazza_value *value = tzpy_to_value(object, &port, &owner);
    PyObject *result = NULL;
    tazza_abstract *a;
    tazza_error err;
    if (value && (tazza_value_dtype(value) != port.dtype || (scalar && tazza_value_rank(value)))) {
        tzpy_fail(TAZZA_BAD_TYPE, "%R is not a %s of %s", object, scalar ? "scalar" : "tensor",
                  tazza_dtype_name(port.dtype));
    } else if (value) {
        if (scalar)
            tazza_abstract_scalar(port.dtype, tazza_value_data(value), &a, &err);
        else
            tazza_abstract_constant(value, &a, &err);
        result = tzpy_hold_abstract(a, &err);
    }
    tazza_value_free(value);
    Py_XDECREF(owner);
    return result;
}

static PyObject *make_container(PyObject *Py_UNUSED(module), PyObject *args) {
    int kind, open;
    const char *name;
    PyObject *given;
    if (!PyArg_ParseTuple(args, "izOp", &kind, &name, &given, &open)) return NULL;
    const tazza_abstract **parts = tzpy_parse_each(given, sizeof *parts, tzpy_parse_abstract);
    if (!parts) return NULL;
    int64_t length = open ? -1 : PyTuple_Size(given) / (kind == TAZZA_ABSTRACT_MAP ? 2 : 1);
    tazza_abstract *a;
    tazza_error err;
    tazza_abstract_create((tazza_abstract_kind)kind, name, parts, length, &a, &err);
    PyMem_Free((void *)parts);
    return tzpy_hold_abstract(a, &err);
}

/* ---- Reading ---- */

static PyObject *describe(PyObject *Py_UNUSED(module), PyObject *capsule) {
    const tazza_abstract *a, *part;
    if (!tzpy_parse_abstract(capsule, &a)) return NULL;
    const tazza_dim *dims = tazza_abstract_dims(a), *elements = tazza_abstract_elements(a);
    int rank = tazza_abstract_rank(a);
    int64_t count = 1;
    for (int axis = 0; elements && axis < rank; axis++) count *= dims[axis].value;
    PyObject *parts = PyList_New(0);
    for (size_t i = 0; parts && (part = tazza_abstract_part(a, i)); i++)
        tzpy_append(&parts, borrow(part, capsule));
    tazza_dtype dtype = tazza_abstract_dtype(a);
    return Py_BuildValue("(izNNLNN)", (int)tazza_abstract_kind_of(a),
                         dtype ? tazza_dtype_name(dtype) : NULL, from_dims(dims, rank),
                         from_dims(elements, count), (long long)tazza_abstract_length(a),
                         from_name(tazza_abstract_name(a)), parts);
}

static PyObject *index_of(PyObject *Py_UNUSED(module), PyObject *args) {
    PyObject *capsule;
    long long index;
    const tazza_abstract *a, *item;
    tazza_error err;
    if (!PyArg_ParseTuple(args, "OL", &capsule, &index) || !tzpy_parse_abstract(capsule, &a))
        return NULL;
    return tazza_abstract_index(a, index, &item, &err) ? tzpy_raise(&err) : borrow(item, capsule);
}

static PyObject *value_of(PyObject *Py_UNUSED(module), PyObject *capsule) {
    const tazza_abstract *a;
    tazza_value *value;
    tazza_error err;
    if (!tzpy_parse_abstract(capsule, &a) || tzpy_import_numpy()) return NULL;
    if (tazza_abstract_value(a, &value, &err)) return tzpy_raise(&err);
    return value ? tzpy_from_value(value) : Py_NewRef(Py_None);
}

static PyObject *text_of(PyObject *Py_UNUSED(module), PyObject *capsule) {
    const tazza_abstract *a;
    if (!tzpy_parse_abstract(capsule, &a)) return NULL;
    size_t size = tazza_abstract_text(a, TAZZA_VIEW_ALL, NULL, 0);
    char *buffer = PyMem_Malloc(size + 1);
    if (!buffer) return PyErr_NoMemory();
    tazza_abstract_text(a, TAZZA_VIEW_ALL, buffer, size + 1);
    PyObject *text = tzpy_sized_text(buffer, size);
    PyMem_Free(buffer);
    return text;
}

static PyObject *hash_of(PyObject *Py_UNUSED(module), PyObject *capsule) {
    const tazza_abstract *a;
    return tzpy_parse_abstract(capsule, &a) ? PyLong_FromUnsignedLongLong(tazza_abstract_hash(a))
                                            : NULL;
}

static PyObject *equal(PyObject *Py_UNUSED(module), PyObject *args) {
    const tazza_abstract *a, *b;
    if (!PyArg_ParseTuple(args, "O&O&", tzpy_parse_abstract, &a, tzpy_parse_abstract, &b))
        return NULL;
    return PyBool_FromLong(tazza_abstract_equal(a, b));
}

/* ---- Operations ---- */

static PyObject *apply(PyObject *Py_UNUSED(module), PyObject *args) {
    const char *name;
    const tazza_abstract *a, *b = NULL;
    if (!PyArg_ParseTuple(args, "sO&|O&", &name, tzpy_parse_abstract, &a, tzpy_parse_abstract, &b))
        return NULL;
    tazza_abstract *result;
    tazza_error err;
    if (!strcmp(name, "join"))
        tazza_abstract_join(a, b, &result, &err);
    else if (!strcmp(name, "reduce_shape"))
        tazza_abstract_reduce_shape(a, b, &result, &err);
    else if (!strcmp(name, "broaden"))
        tazza_abstract_broaden(a, &result, &err);
    else if (!strcmp(name, "partial_broaden"))
        tazza_abstract_partial_broaden(a, &result, &err);
    else
        tazza_abstract_clone(a, &result, &err);
    return tzpy_hold_abstract(result, &err);
}

static PyObject *call(PyObject *Py_UNUSED(module), PyObject *args) {
    const tazza_abstract *function;
    PyObject *given;
    int outputs;
    if (!PyArg_ParseTuple(args, "O&Oi", tzpy_parse_abstract, &function, &given, &outputs))
        return NULL;
    const tazza_abstract **arguments =
        tzpy_parse_each(given, sizeof *arguments, tzpy_parse_abstract);
    if (!arguments) return NULL;
    tazza_abstract *result;
    tazza_error err;
    tazza_abstract_call(function, arguments, (size_t)PyTuple_Size(given), outputs, &result, &err);
    PyMem_Free((void *)arguments);
    return tzpy_hold_abstract(result, &err);
}

/* ---- Analyses ---- */

static PyObject *from_values(const tazza_analysis_value *const *values, size_t count,
                             PyObject *owner) {
    PyObject *list = PyList_New(0);
    for (size_t i = 0; list && i < count; i++) {
        PyObject *name = from_name(values[i] ? values[i]->name : "");
        tzpy_append(&list, owner && values[i]
                               ? Py_BuildValue("(NN)", name, borrow(values[i]->abstract, owner))
                               : name);
    }
    return list;
}

static PyObject *from_analysis(const tazza_analysis *a, PyObject *owner) {
    PyObject *nodes = PyList_New(0);
    for (size_t n = 0; nodes && n < a->node_count; n++) {
        const tazza_analysis_node *node = a->nodes[n];
        tzpy_append(&nodes,
                    Py_BuildValue("(NsNNLN)", from_name(node->name), node->op,
                                  from_values(node->inputs, node->input_count, NULL),
                                  from_values(node->outputs, node->output_count, NULL),
                                  (long long)node->parameters, from_dim(node->multiply_adds)));
    }
    return Py_BuildValue("(NNNNLLNN)", from_values(a->inputs, a->input_count, owner),
                         from_values(a->outputs, a->output_count, owner),
                         from_values(a->values, a->value_count, owner), nodes,
                         (long long)a->parameters, (long long)a->parameter_bytes,
                         from_dim(a->multiply_adds), from_dim(a->peak_bytes));
}

static void release_analysis(PyObject *owner) {
    tazza_analysis_free(PyCapsule_GetPointer(owner, NULL));
}

static PyObject *run_analysis(const tazza_model *model, const tazza_input_shape *shapes,
                              size_t count) {
    tazza_analysis *analysis;
    tzpy_call call;
    tzpy_begin(&call);
    const tazza_status status = tazza_model_analyze(model, shapes, count, &analysis, &call.err);
    PyObject *owner =
        tzpy_succeeded(&call, status) ? PyCapsule_New(analysis, NULL, release_analysis) : NULL;
    if (!owner) tazza_analysis_free(analysis);
    PyObject *result = owner ? from_analysis(analysis, owner) : NULL;
    Py_XDECREF(owner);
    return result;
}

static PyObject *analyze(PyObject *Py_UNUSED(module), PyObject *args) {
    const tazza_model *model;
    PyObject *given, *dims;
    if (!PyArg_ParseTuple(args, "O&O!", tzpy_parse_model, &model, &PyTuple_Type, &given))
        return NULL;
    size_t count = (size_t)PyTuple_Size(given), done = 0;
    tazza_input_shape *shapes = PyMem_Calloc(count + 1, sizeof *shapes);
    if (!shapes) return PyErr_NoMemory();
    for (; done < count; done++) {
        tazza_input_shape *shape = &shapes[done];
        if (!PyArg_ParseTuple(PyTuple_GetItem(given, (Py_ssize_t)done), "sO", &shape->name,
                              &dims) ||
            !(shape->dims = tzpy_parse_each(dims, sizeof(tazza_dim), tzpy_parse_dim)))
            break;
        shape->rank = (int)Py_MIN(PyTuple_Size(dims), INT_MAX);
    }
    PyObject *result = done == count ? run_analysis(model, shapes, count) : NULL;
    for (size_t i = 0; i < done; i++) PyMem_Free((void *)shapes[i].dims);
    PyMem_Free(shapes);
    return result;
}

int tzpy_add_abstract(PyObject *module) {
    static PyMethodDef functions[] = {
        {"abstract_scalar", make_scalar, METH_O, "A scalar of unknown value."},
        {"abstract_tensor", make_tensor, METH_VARARGS, "From a type, a shape and elements."},
        {"abstract_constant", make_constant, METH_VARARGS, "A known tensor or scalar."},
        {"abstract_create", make_container, METH_VARARGS, "Another kind, from its parts."},
        {"abstract_describe", describe, METH_O, "Its kind and all its fields."},
        {"abstract_index", index_of, METH_VARARGS, "An element of a tuple or list."},
        {"abstract_value", value_of, METH_O, "The real value, or None."},
        {"abstract_text", text_of, METH_O, "The text form."},
        {"abstract_hash", hash_of, METH_O, "The hash."},
        {"abstract_equal", equal, METH_VARARGS, "Whether two say the same."},
        {"abstract_apply", apply, METH_VARARGS, "A named operation on one or two values."},
        {"abstract_call", call, METH_VARARGS, "What a function gives for its arguments."},
        {"analyze", analyze, METH_VARARGS, "What a model needs, gives and costs."},
        {0},
    };
    return PyModule_AddFunctions(module, functions);
}
