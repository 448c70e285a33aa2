/* The part of tazza.expr.Expr in C: operators, indexing and evaluation, which must cost little. */
#include "expr.h"

#include "calls.h"

typedef struct expression {
    PyObject_HEAD tazza_expr *x;
} expression;

/* From this many elements on, an evaluation takes long enough to let other threads run. */
enum { LARGE = 1 << 13 };

static PyTypeObject *expression_type;

static tazza_expr *inside(PyObject *self) { return ((expression *)self)->x; }

bool tzpy_is_expr(PyObject *object) { return Py_TYPE(object) == expression_type; }

PyObject *tzpy_raise_as(const char *class_name, const char *format, ...) {
    PyObject *errors = PyImport_ImportModule("tazza._errors");
    PyObject *type = errors ? PyObject_GetAttrString(errors, class_name) : NULL;
    va_list args;
    va_start(args, format);
    if (type) PyErr_FormatV(type, format, args);
    va_end(args);
    Py_XDECREF(type);
    Py_XDECREF(errors);
    return NULL;
}

/* Frees `x` and raises, if it carries an error or an exception is set already. */
static tazza_expr *checked(tazza_expr *x) {
    if (tazza_expr_dtype(x)) return x;
    tazza_error err;
    tazza_expr_check(x, &err);
    tazza_expr_free(x);
    if (!PyErr_Occurred()) tzpy_raise(&err);
    return NULL;
}

PyObject *tzpy_expr_wrap(tazza_expr *x) {
    if (!checked(x)) return NULL;
    PyObject *self = (PyObject *)PyObject_New(expression, expression_type);
    if (self)
        ((expression *)self)->x = x;
    else
        tazza_expr_free(x);
    return self;
}

static void expression_dealloc(PyObject *self) {
    tazza_expr_free(inside(self));
    PyObject_Free(self);
    Py_DECREF(expression_type);
}

/* ---- Operands ---- */

static tazza_expr *of_array(PyArrayObject *array) {
    tazza_dtype dtype = tzpy_dtype_of(array);
    if (!dtype || dtype == TAZZA_STRING || PyArray_ISBYTESWAPPED(array)) {
        tzpy_fail(TAZZA_BAD_TYPE,
                  "found an array of %S; expected real numbers in native byte order",
                  PyArray_DESCR(array));
        return NULL;
    }
    return checked(tazza_expr_share(
        dtype, PyArray_NDIM(array), (const int64_t *)PyArray_DIMS(array),
        (const int64_t *)PyArray_STRIDES(array), PyArray_DATA(array), PyArray_ISWRITEABLE(array),
        tzpy_release_anywhere, Py_NewRef((PyObject *)array)));
}

tazza_expr *tzpy_expr_of(PyObject *object) {
    if (tzpy_is_expr(object)) return tazza_expr_keep(inside(object));
    if (PyErr_Occurred()) return NULL; /* from another operand of the same call */
    if (PyFloat_CheckExact(object)) return tazza_expr_real(PyFloat_AsDouble(object));
    if (PyLong_CheckExact(object)) {
        int overflow;
        int64_t value = PyLong_AsLongLongAndOverflow(object, &overflow);
        if (!overflow) return tazza_expr_integer(value);
    }
    if (PyArray_Check(object)) return of_array((PyArrayObject *)object);
    PyObject *array = PyArray_FromAny(object, NULL, 0, 0, 0, NULL);
    tazza_expr *x = array ? of_array((PyArrayObject *)array) : NULL;
    Py_XDECREF(array);
    return x;
}

/* What a Python integer beyond int64 means depends on the operator and on the other operand. */
static tazza_expr *huge_integer(tazza_binary op, tazza_dtype other, PyObject *object, int sign) {
    if (other == TAZZA_FLOAT32 || other == TAZZA_FLOAT64 || other == TAZZA_FLOAT16 ||
        other == TAZZA_BFLOAT16 || op == TAZZA_DIVIDE) {
        double value = PyLong_AsDouble(object);
        return PyErr_Occurred() ? NULL : tazza_expr_real(value);
    }
    if (other == TAZZA_UINT64) {
        PyLong_AsUnsignedLongLong(object);
        if (!PyErr_Occurred()) return tzpy_expr_of(object);
        PyErr_Clear();
    }
    if (op >= TAZZA_EQUAL && op <= TAZZA_LOGICAL_XOR) return tazza_expr_real(sign * HUGE_VAL);
    tzpy_raise_as("OutOfBounds", "%S is out of bounds for %s", object, tazza_dtype_name(other));
    return NULL;
}

static tazza_expr *operand_beside(tazza_binary op, const tazza_expr *other, PyObject *object) {
    if (!other || !PyLong_CheckExact(object)) return tzpy_expr_of(object);
    int overflow;
    int64_t value = PyLong_AsLongLongAndOverflow(object, &overflow);
    return overflow ? huge_integer(op, tazza_expr_dtype(other), object, overflow)
                    : tazza_expr_integer(value);
}

PyObject *tzpy_expr_binary(tazza_binary op, PyObject *a, PyObject *b) {
    bool swapped = PyLong_CheckExact(a);
    tazza_expr *x = tzpy_expr_of(swapped ? b : a), *y = operand_beside(op, x, swapped ? a : b);
    return tzpy_expr_wrap(tazza_expr_binary(op, swapped ? y : x, swapped ? x : y));
}

/* ---- Evaluation ---- */

int tzpy_expr_assign(tazza_expr *target, tazza_binary op, tazza_expr *source) {
    tazza_error err;
    tazza_status status = TAZZA_BAD_ARGUMENT;
    if (!target || !source) {
        tazza_expr_free(target);
        tazza_expr_free(source);
        return -1;
    }
    if (tazza_expr_extent(target) < LARGE && tazza_expr_extent(source) < LARGE) {
        status = tazza_expr_assign(target, op, source, &err);
    } else {
        PyThreadState *state = PyEval_SaveThread();
        status = tazza_expr_assign(tazza_expr_keep(target), op, tazza_expr_keep(source), &err);
        PyEval_RestoreThread(state);
        tazza_expr_free(target);
        tazza_expr_free(source);
    }
    if (status) tzpy_raise(&err);
    return status ? -1 : 0;
}

static PyObject *evaluate(PyObject *self, PyObject *Py_UNUSED(nothing)) {
    const tazza_expr *x = inside(self);
    tazza_dtype dtype = tazza_expr_dtype(x);
    int rank = tazza_expr_rank(x);
    const int64_t *dims = tazza_expr_dims(x);
    PyArray_Descr *descr = tzpy_descr_of(dtype);
    PyObject *array = descr ? PyArray_NewFromDescr(&PyArray_Type, descr, rank,
                                                   (const npy_intp *)dims, NULL, NULL, 0, NULL)
                            : NULL;
    if (!array) return NULL;
    tazza_error err;
    PyThreadState *state = tazza_expr_extent(x) < LARGE ? NULL : PyEval_SaveThread();
    const tazza_status status = tazza_expr_evaluate(x, PyArray_DATA((PyArrayObject *)array), &err);
    if (state) PyEval_RestoreThread(state);
    if (!status) return array;
    Py_DECREF(array);
    return tzpy_raise(&err);
}

/* NumPy itself converts the result to the type that it asked for. */
static PyObject *to_array(PyObject *self, PyObject *const *args, Py_ssize_t count,
                          PyObject *names) {
    PyObject *copy = count > 1 ? args[1] : Py_None;
    for (Py_ssize_t i = 0; names && i < PyTuple_Size(names); i++)
        if (!PyUnicode_CompareWithASCIIString(PyTuple_GetItem(names, i), "copy"))
            copy = args[count + i];
    const tazza_expr *x = inside(self);
    const int64_t *strides;
    void *data = tazza_expr_data(x, &strides);
    if (data && copy != Py_True)
        return tzpy_array_over(tazza_expr_dtype(x), tazza_expr_rank(x), tazza_expr_dims(x), strides,
                               data, tazza_expr_is_assignable(x), self);
    if (copy == Py_False)
        return tzpy_fail(TAZZA_BAD_ARGUMENT, "this expression has no memory to share");
    return evaluate(self, NULL);
}

/* ---- Operators ---- */

static PyObject *operate(tazza_binary op, PyObject *a, PyObject *b) {
    if (a == Py_None || b == Py_None || PyUnicode_Check(a) || PyUnicode_Check(b))
        Py_RETURN_NOTIMPLEMENTED;
    return tzpy_expr_binary(op, a, b);
}

/* What is computed has no place to update, so as with a number, `x += y` is then `x = x + y`. */
static PyObject *update(tazza_binary op, PyObject *self, PyObject *other) {
    const tazza_expr *x = inside(self);
    if (!tazza_expr_is_assignable(x) && !tazza_expr_data(x, NULL)) return operate(op, self, other);
    return tzpy_expr_assign(tazza_expr_keep(x), op, operand_beside(op, x, other)) ? NULL
                                                                                  : Py_NewRef(self);
}

#define OPERATORS(X)                    \
    X(add, TAZZA_ADD)                   \
    X(subtract, TAZZA_SUBTRACT)         \
    X(multiply, TAZZA_MULTIPLY)         \
    X(true_divide, TAZZA_DIVIDE)        \
    X(floor_divide, TAZZA_FLOOR_DIVIDE) \
    X(remainder, TAZZA_REMAINDER)       \
    X(and, TAZZA_BITWISE_AND)           \
    X(or, TAZZA_BITWISE_OR)             \
    X(xor, TAZZA_BITWISE_XOR)           \
    X(lshift, TAZZA_LEFT_SHIFT)         \
    X(rshift, TAZZA_RIGHT_SHIFT)

#define DEFINE(name, op)                                                               \
    static PyObject *nb_##name(PyObject *a, PyObject *b) { return operate(op, a, b); } \
    static PyObject *nb_inplace_##name(PyObject *a, PyObject *b) { return update(op, a, b); }
OPERATORS(DEFINE)

static PyObject *nb_power(PyObject *a, PyObject *b, PyObject *modulus) {
    return modulus == Py_None ? operate(TAZZA_POWER, a, b) : Py_NewRef(Py_NotImplemented);
}

static PyObject *nb_inplace_power(PyObject *a, PyObject *b, PyObject *Py_UNUSED(modulus)) {
    return update(TAZZA_POWER, a, b);
}

static PyObject *nb_matrix_multiply(PyObject *a, PyObject *b) {
    tazza_expr *left = tzpy_expr_of(a);
    return tzpy_expr_wrap(tazza_expr_matmul(left, tzpy_expr_of(b)));
}

static PyObject *unary(tazza_unary op, PyObject *self) {
    return tzpy_expr_wrap(tazza_expr_unary(op, tazza_expr_keep(inside(self))));
}

static PyObject *nb_positive(PyObject *self) { return unary(TAZZA_POSITIVE, self); }
static PyObject *nb_negative(PyObject *self) { return unary(TAZZA_NEGATIVE, self); }
static PyObject *nb_absolute(PyObject *self) { return unary(TAZZA_ABSOLUTE, self); }
static PyObject *nb_invert(PyObject *self) { return unary(TAZZA_INVERT, self); }

static PyObject *compare(PyObject *a, PyObject *b, int relation) {
    static const tazza_binary ops[] = {
        [Py_LT] = TAZZA_LESS,      [Py_LE] = TAZZA_LESS_EQUAL, [Py_EQ] = TAZZA_EQUAL,
        [Py_NE] = TAZZA_NOT_EQUAL, [Py_GT] = TAZZA_GREATER,    [Py_GE] = TAZZA_GREATER_EQUAL,
    };
    return operate(ops[relation], a, b);
}

/* ---- Indexing. Keys with arrays in them go to Python. ---- */

static PyObject *get_item(PyObject *self, PyObject *key) {
    tazza_expr *view = tzpy_expr_index(inside(self), key);
    if (view || PyErr_Occurred()) return tzpy_expr_wrap(view);
    return PyObject_CallMethod(self, "_get_at", "(O)", key);
}

static int set_item(PyObject *self, PyObject *key, PyObject *value) {
    if (!value) {
        tzpy_fail(TAZZA_BAD_TYPE, "cannot delete the elements of an expression");
        return -1;
    }
    tazza_expr *view = tzpy_expr_index(inside(self), key);
    if (view || PyErr_Occurred())
        return tzpy_expr_assign(view, TAZZA_SET,
                                view ? operand_beside(TAZZA_SET, view, value) : NULL);
    PyObject *result = PyObject_CallMethod(self, "_set_at", "OO", key, value);
    Py_XDECREF(result);
    return result ? 0 : -1;
}

static PyObject *get_shape(PyObject *self, void *Py_UNUSED(closure)) {
    const tazza_expr *x = inside(self);
    return PyArray_IntTupleFromIntp(tazza_expr_rank(x), (const npy_intp *)tazza_expr_dims(x));
}

static PyObject *get_dtype(PyObject *self, void *Py_UNUSED(closure)) {
    return (PyObject *)tzpy_descr_of(tazza_expr_dtype(inside(self)));
}

static PyObject *get_assignable(PyObject *self, void *Py_UNUSED(closure)) {
    return PyBool_FromLong(tazza_expr_is_assignable(inside(self)));
}

/* ---- The type ---- */

/* Instances of a class that Python makes would each cost the cycle collector some work. */
static PyObject *adopt(PyObject *Py_UNUSED(module), PyObject *subclass) {
    PyObject *members = tzpy_import_numpy() ? NULL : PyObject_GetAttrString(subclass, "__dict__");
    PyObject *items = members ? PyMapping_Items(members) : NULL;
    int failed = !items;
    for (Py_ssize_t i = 0; !failed && i < PyList_Size(items); i++) {
        PyObject *item = PyList_GetItem(items, i);
        failed = PyObject_SetAttr((PyObject *)expression_type, PyTuple_GetItem(item, 0),
                                  PyTuple_GetItem(item, 1));
    }
    Py_XDECREF(items);
    Py_XDECREF(members);
    return failed ? NULL : Py_NewRef((PyObject *)expression_type);
}

int tzpy_add_expr(PyObject *module) {
    static PyMethodDef functions[] = {
        {"expr_adopt", adopt, METH_O,
         "Gives Expression the members of a subclass, and returns it."},
        {0},
    };
    static PyMethodDef methods[] = {
        {"__array__", (PyCFunction)(void (*)(void))to_array, METH_FASTCALL | METH_KEYWORDS,
         "The memory of a tensor or a view of one; for anything else, its value now."},
        {"eval", evaluate, METH_NOARGS, "A new array with the expression's value now."},
        {0},
    };
    static PyGetSetDef properties[] = {
        {"shape", get_shape, NULL, "The size of each axis.", NULL},
        {"dtype", get_dtype, NULL, "The type of the elements.", NULL},
        {"assignable", get_assignable, NULL, "Whether it is a view of writable memory.", NULL},
        {0},
    };
#define SLOTS(name, op) {Py_nb_##name, nb_##name}, {Py_nb_inplace_##name, nb_inplace_##name},
    static PyType_Slot slots[] = {
        {Py_tp_dealloc, expression_dealloc},
        {Py_tp_methods, methods},
        {Py_tp_getset, properties},
        {Py_tp_richcompare, compare},
        {Py_mp_subscript, get_item},
        {Py_mp_ass_subscript, set_item},
        {Py_nb_matrix_multiply, nb_matrix_multiply},
        {Py_nb_positive, nb_positive},
        {Py_nb_negative, nb_negative},
        {Py_nb_absolute, nb_absolute},
        {Py_nb_invert, nb_invert},
        OPERATORS(SLOTS) SLOTS(power, TAZZA_POWER){0},
    };
    static PyType_Spec spec = {
        "tazza._core.Expression", sizeof(expression), 0,
        Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE | Py_TPFLAGS_DISALLOW_INSTANTIATION, slots};
    if (!(expression_type = tzpy_add_type(module, &spec))) return -1;
    if (PyModule_AddFunctions(module, functions) || tzpy_add_expr_functions(module)) return -1;
    return tzpy_add_expr_streams(module);
}
