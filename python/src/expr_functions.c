/* The builders of tazza/expr.h, one for one. */
#include "expr.h"

typedef struct integers {
    int count;
    int64_t dims[TAZZA_EXPR_MAX_RANK];
    int axes[TAZZA_EXPR_MAX_RANK];
    bool given;
} integers;

static bool add_integer(integers *list, PyObject *item) {
    Py_ssize_t value = PyNumber_AsSsize_t(item, NULL);
    if (value == -1 && PyErr_Occurred()) return false;
    list->dims[list->count] = value;
    list->axes[list->count++] = value < INT_MIN ? INT_MIN : value > INT_MAX ? INT_MAX : (int)value;
    return true;
}

/* None, an integer or a sequence of them. */
static int parse_integers(PyObject *object, void *out) {
    integers *list = out;
    list->count = 0;
    if (!(list->given = object != Py_None)) return true;
    if (!PySequence_Check(object) ||
        (PyArray_Check(object) && !PyArray_NDIM((PyArrayObject *)object)))
        return add_integer(list, object);
    Py_ssize_t count = PySequence_Size(object);
    if (count > TAZZA_EXPR_MAX_RANK)
        tzpy_fail(TAZZA_BAD_SHAPE, "found %zd axes; the limit is %d", count, TAZZA_EXPR_MAX_RANK);
    for (Py_ssize_t i = 0; i < count && !PyErr_Occurred(); i++) {
        PyObject *item = PySequence_GetItem(object, i);
        if (item) add_integer(list, item);
        Py_XDECREF(item);
    }
    return !PyErr_Occurred();
}

static const int *axes_of(const integers *list) { return list->given ? list->axes : NULL; }

#define FUNCTION(name) static PyObject *expr_##name(PyObject *Py_UNUSED(module), PyObject *args)
#define PARSE(...) \
    if (!PyArg_ParseTuple(args, __VA_ARGS__)) return NULL
#define OF tzpy_expr_of

FUNCTION(tensor) {
    PyObject *x;
    PARSE("O", &x);
    return tzpy_expr_wrap(OF(x));
}

FUNCTION(range) {
    long long count;
    PARSE("L", &count);
    return tzpy_expr_wrap(tazza_expr_range(count));
}

FUNCTION(random) {
    int distribution, dtype;
    PyObject *given;
    integers shape;
    unsigned long long number;
    PARSE("iOiO&K", &distribution, &given, &dtype, parse_integers, &shape, &number);
    uint64_t seed = number;
    tazza_expr *parameter = given == Py_None ? NULL : OF(given);
    if (PyErr_Occurred()) return NULL;
    PyObject *x = tzpy_expr_wrap(
        tazza_expr_random(distribution, parameter, dtype, shape.count, shape.dims, &seed));
    return x ? Py_BuildValue("NK", x, (unsigned long long)seed) : NULL;
}

FUNCTION(unary) {
    int op;
    PyObject *x;
    PARSE("iO", &op, &x);
    return tzpy_expr_wrap(tazza_expr_unary(op, OF(x)));
}

FUNCTION(binary) {
    int op;
    PyObject *a, *b;
    PARSE("iOO", &op, &a, &b);
    return tzpy_expr_binary(op, a, b);
}

FUNCTION(where) {
    PyObject *condition, *a, *b;
    PARSE("OOO", &condition, &a, &b);
    return tzpy_expr_wrap(tazza_expr_where(OF(condition), OF(a), OF(b)));
}

FUNCTION(clip) {
    PyObject *x, *low, *high;
    PARSE("OOO", &x, &low, &high);
    return tzpy_expr_wrap(tazza_expr_clip(OF(x), OF(low), OF(high)));
}

FUNCTION(cast) {
    PyObject *x;
    int dtype;
    PARSE("Oi", &x, &dtype);
    return tzpy_expr_wrap(tazza_expr_cast(OF(x), dtype));
}

FUNCTION(transpose) {
    PyObject *x;
    integers axes;
    PARSE("OO&", &x, parse_integers, &axes);
    return tzpy_expr_wrap(tazza_expr_transpose(OF(x), axes.count, axes_of(&axes)));
}

FUNCTION(reshape) {
    PyObject *x;
    integers shape;
    PARSE("OO&", &x, parse_integers, &shape);
    return tzpy_expr_wrap(tazza_expr_reshape(OF(x), shape.count, shape.dims));
}

FUNCTION(broadcast) {
    PyObject *x;
    integers shape;
    PARSE("OO&", &x, parse_integers, &shape);
    return tzpy_expr_wrap(tazza_expr_broadcast(OF(x), shape.count, shape.dims));
}

FUNCTION(concat) {
    PyObject *tuple;
    int axis;
    PARSE("O!i", &PyTuple_Type, &tuple, &axis);
    Py_ssize_t count = PyTuple_Size(tuple);
    tazza_expr **parts = count <= INT_MAX ? PyMem_Calloc((size_t)count, sizeof *parts) : NULL;
    if (!parts) return PyErr_NoMemory();
    for (Py_ssize_t i = 0; i < count; i++) parts[i] = OF(PyTuple_GetItem(tuple, i));
    tazza_expr *joined = tazza_expr_concat((int)count, parts, axis);
    PyMem_Free((void *)parts);
    return tzpy_expr_wrap(joined);
}

FUNCTION(windows) {
    PyObject *x;
    int axis;
    long long size, step, dilation;
    PARSE("OiLLL", &x, &axis, &size, &step, &dilation);
    return tzpy_expr_wrap(tazza_expr_windows(OF(x), axis, size, step, dilation));
}

FUNCTION(reduce) {
    int op, keep;
    PyObject *x;
    integers axes;
    PARSE("iOO&p", &op, &x, parse_integers, &axes, &keep);
    return tzpy_expr_wrap(tazza_expr_reduce(op, OF(x), axes.count, axes_of(&axes), keep));
}

FUNCTION(pad) {
    PyObject *x, *value;
    int axis;
    long long before, after;
    PARSE("OiLLO", &x, &axis, &before, &after, &value);
    return tzpy_expr_wrap(tazza_expr_pad(OF(x), axis, before, after, OF(value)));
}

FUNCTION(take) {
    PyObject *x, *indices;
    int axis;
    PARSE("OOi", &x, &indices, &axis);
    return tzpy_expr_wrap(tazza_expr_take(OF(x), OF(indices), axis));
}

FUNCTION(gather) {
    PyObject *x, *places;
    PARSE("OO", &x, &places);
    return tzpy_expr_wrap(tazza_expr_gather(OF(x), OF(places)));
}

FUNCTION(scatter) {
    PyObject *x, *places, *values;
    int add;
    PARSE("OOOp", &x, &places, &values, &add);
    return tzpy_expr_wrap(tazza_expr_scatter(OF(x), OF(places), OF(values), add));
}

FUNCTION(grad) {
    PyObject *y, *x;
    PARSE("OO", &y, &x);
    return tzpy_expr_wrap(tazza_expr_grad(OF(y), OF(x)));
}

FUNCTION(assign) {
    PyObject *target, *source;
    int op;
    PARSE("OiO", &target, &op, &source);
    return tzpy_expr_assign(OF(target), op, OF(source)) ? NULL : Py_NewRef(Py_None);
}

FUNCTION(set_threads) {
    int threads;
    tazza_error err;
    PARSE("i", &threads);
    return tazza_expr_set_threads(threads, &err) ? tzpy_raise(&err) : Py_NewRef(Py_None);
}

FUNCTION(threads) {
    PARSE("");
    return PyLong_FromLong(tazza_expr_threads());
}

FUNCTION(set_backends) {
    const char *backends;
    tazza_error err;
    PARSE("z", &backends);
    return tazza_expr_set_backends(backends, &err) ? tzpy_raise(&err) : Py_NewRef(Py_None);
}

FUNCTION(steps) {
    const char *backend;
    PARSE("s", &backend);
    return PyLong_FromLongLong(tazza_expr_steps(backend));
}

FUNCTION(compilations) {
    PARSE("");
    return PyLong_FromLongLong(tazza_expr_compilations());
}

int tzpy_add_expr_functions(PyObject *module) {
#define ENTRY(name) \
    { "expr_" #name, expr_##name, METH_VARARGS, "See tazza/expr.h." }
    static PyMethodDef functions[] = {
        ENTRY(tensor),       ENTRY(range),
        ENTRY(random),       ENTRY(unary),
        ENTRY(binary),       ENTRY(where),
        ENTRY(clip),         ENTRY(cast),
        ENTRY(transpose),    ENTRY(reshape),
        ENTRY(broadcast),    ENTRY(concat),
        ENTRY(windows),      ENTRY(reduce),
        ENTRY(pad),          ENTRY(take),
        ENTRY(gather),       ENTRY(scatter),
        ENTRY(grad),         ENTRY(assign),
        ENTRY(set_threads),  ENTRY(threads),
        ENTRY(compilations), ENTRY(set_backends),
        ENTRY(steps),        {0},
    };
    return PyModule_AddFunctions(module, functions);
}
