/* NumPy's basic indexing, as slices and one reshape. */
#include "expr.h"

static bool is_integer(PyObject *item) {
    if (PyLong_CheckExact(item)) return true;
    return PyIndex_Check(item) && !PyBool_Check(item) && !PyArray_Check(item) &&
           !tzpy_is_expr(item) && !PyArray_IsScalar(item, Bool);
}

typedef struct indexer {
    tazza_expr *view;
    const int64_t *sizes;
    int axis, rank;
    int64_t dims[2 * TAZZA_EXPR_MAX_RANK]; /* of the result */
    bool reshapes;
} indexer;

static bool take_slice(indexer *at, PyObject *slice) {
    Py_ssize_t start, stop, step;
    if (PySlice_Unpack(slice, &start, &stop, &step)) return false;
    Py_ssize_t count = PySlice_AdjustIndices(at->sizes[at->axis], &start, &stop, step);
    Py_ssize_t begin = !count ? 0 : step > 0 ? start : stop + 1;
    Py_ssize_t end = !count ? 0 : step > 0 ? stop : start + 1;
    if (count != at->sizes[at->axis] || step != 1)
        at->view = tazza_expr_slice(at->view, at->axis, begin, end, step);
    at->dims[at->rank++] = count;
    at->axis++;
    return true;
}

static bool take_integer(indexer *at, PyObject *item) {
    Py_ssize_t index = PyNumber_AsSsize_t(item, NULL), size = at->sizes[at->axis];
    if (index == -1 && PyErr_Occurred()) return false;
    if (index < -size || index >= size) {
        tzpy_raise_as("InvalidIndex", "index %S is out of range for axis %d, of size %zd", item,
                      at->axis, size);
        return false;
    }
    if (index < 0) index += size;
    at->view = tazza_expr_slice(at->view, at->axis++, index, index + 1, 1);
    return at->reshapes = true;
}

static void take_whole_axes(indexer *at, int count) {
    while (count-- > 0) at->dims[at->rank++] = at->sizes[at->axis++];
}

tazza_expr *tzpy_expr_index(const tazza_expr *x, PyObject *key) {
    bool many = PyTuple_Check(key);
    Py_ssize_t count = many ? PyTuple_Size(key) : 1, used = 0, added = 0, ellipses = 0;
    for (Py_ssize_t i = 0; i < count; i++) {
        PyObject *item = many ? PyTuple_GetItem(key, i) : key;
        if (item == Py_Ellipsis || item == Py_None)
            ++*(item == Py_None ? &added : &ellipses);
        else if (PySlice_Check(item) || is_integer(item))
            used++;
        else
            return NULL;
    }
    int rank = tazza_expr_rank(x);
    if (used > rank)
        tzpy_raise_as("InvalidIndex", "found %zd indices for %d axes", used, rank);
    else if (ellipses > 1)
        tzpy_raise_as("InvalidIndex", "an index may have only one ellipsis");
    else if (added > TAZZA_EXPR_MAX_RANK)
        tzpy_raise_as("InvalidIndex", "an expression has at most %d axes", TAZZA_EXPR_MAX_RANK);
    if (PyErr_Occurred()) return NULL;
    indexer at = {tazza_expr_keep(x), tazza_expr_dims(x), .reshapes = added > 0};
    for (Py_ssize_t i = 0; i < count; i++) {
        PyObject *item = many ? PyTuple_GetItem(key, i) : key;
        if (item == Py_None) {
            at.dims[at.rank++] = 1;
        } else if (item == Py_Ellipsis) {
            take_whole_axes(&at, rank - (int)used);
        } else if (!(PySlice_Check(item) ? take_slice : take_integer)(&at, item)) {
            tazza_expr_free(at.view);
            return NULL;
        }
    }
    take_whole_axes(&at, rank - at.axis);
    return at.reshapes ? tazza_expr_reshape(at.view, at.rank, at.dims) : at.view;
}
