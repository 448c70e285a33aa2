/* Reads DLPack tensors. numpy.from_dlpack would refuse bfloat16 and the float8 types. */
#include "dlpack.h"
#include "arrays.h"

enum { MAX_RANK = 32 };

static tazza_dtype dtype_of(const dl_tensor *tensor) {
    static const tazza_dtype by_code_and_width[][5] = {
        [0] = {TAZZA_INT8, TAZZA_INT16, TAZZA_INT32, TAZZA_INT64},
        [1] = {TAZZA_UINT8, TAZZA_UINT16, TAZZA_UINT32, TAZZA_UINT64},
        [2] = {[1] = TAZZA_FLOAT16, TAZZA_FLOAT32, TAZZA_FLOAT64},
        [4] = {[1] = TAZZA_BFLOAT16},
        [5] = {[3] = TAZZA_COMPLEX64, TAZZA_COMPLEX128},
        [6] = {TAZZA_BOOL},
        [10] = {TAZZA_FLOAT8_E4M3FN},
        [11] = {TAZZA_FLOAT8_E4M3FNUZ},
        [12] = {TAZZA_FLOAT8_E5M2},
        [13] = {TAZZA_FLOAT8_E5M2FNUZ},
        [14] = {TAZZA_FLOAT8_E8M0FNU},
    };
    if (tensor->lanes != 1 || tensor->code >= sizeof by_code_and_width / sizeof *by_code_and_width)
        return TAZZA_UNDEFINED;
    for (int width = 0; width < 5; width++)
        if (tensor->bits == 8 << width) return by_code_and_width[tensor->code][width];
    return TAZZA_UNDEFINED;
}

static PyObject *array_of(const dl_tensor *tensor, bool writable, PyObject *owner) {
    if (tensor->device_type != DL_CPU && tensor->device_type != DL_PINNED_CPU)
        return tzpy_fail(TAZZA_UNSUPPORTED,
                         "the tensor is on a device of DLPack type %d; expected the CPU",
                         tensor->device_type);
    tazza_dtype dtype = dtype_of(tensor);
    if (!dtype || tensor->rank > MAX_RANK)
        return tzpy_fail(TAZZA_UNSUPPORTED,
                         "cannot read a DLPack tensor of rank %d and type code %d with %dx%d bits",
                         tensor->rank, tensor->code, tensor->lanes, tensor->bits);
    int64_t strides[MAX_RANK];
    for (int axis = 0; tensor->strides && axis < tensor->rank; axis++)
        strides[axis] = tensor->strides[axis] * (tensor->bits / 8);
    char *data = tensor->data ? tensor->data + tensor->byte_offset : NULL;
    return tzpy_array_over(dtype, tensor->rank, tensor->dims, tensor->strides ? strides : NULL,
                           data, writable, owner);
}

static void release_legacy(PyObject *owner) {
    dl_legacy *managed = PyCapsule_GetPointer(owner, NULL);
    if (managed->release) managed->release(managed);
}

static void release_versioned(PyObject *owner) {
    dl_versioned *managed = PyCapsule_GetPointer(owner, NULL);
    if (managed->release) managed->release(managed);
}

/* Renaming a capsule tells its maker that the tensor has a new owner. */
static PyObject *consume(PyObject *capsule) {
    PyObject *owner, *array;
    if (PyCapsule_IsValid(capsule, "dltensor")) {
        dl_legacy *managed = PyCapsule_GetPointer(capsule, "dltensor");
        if (!(owner = PyCapsule_New(managed, NULL, release_legacy))) return NULL;
        PyCapsule_SetName(capsule, "used_dltensor");
        array = array_of(&managed->tensor, true, owner);
    } else if (PyCapsule_IsValid(capsule, "dltensor_versioned")) {
        dl_versioned *managed = PyCapsule_GetPointer(capsule, "dltensor_versioned");
        if (managed->major != 1)
            return tzpy_fail(TAZZA_UNSUPPORTED, "found DLPack %u; expected 1", managed->major);
        if (!(owner = PyCapsule_New(managed, NULL, release_versioned))) return NULL;
        PyCapsule_SetName(capsule, "used_dltensor_versioned");
        array = array_of(&managed->tensor, !(managed->flags & DL_READ_ONLY), owner);
    } else {
        return tzpy_fail(TAZZA_BAD_TYPE, "found %R; expected an unused DLPack capsule", capsule);
    }
    Py_DECREF(owner);
    return array;
}

static PyObject *export_capsule(PyObject *source) {
    PyObject *method = PyObject_GetAttrString(source, "__dlpack__");
    PyObject *args = method ? PyTuple_New(0) : NULL;
    PyObject *keywords = args ? Py_BuildValue("{s(ii)}", "max_version", 1, 1) : NULL;
    PyObject *capsule = keywords ? PyObject_Call(method, args, keywords) : NULL;
    if (keywords && !capsule && PyErr_ExceptionMatches(PyExc_TypeError)) {
        PyErr_Clear(); /* an exporter from before version 1 */
        capsule = PyObject_CallNoArgs(method);
    }
    Py_XDECREF(keywords);
    Py_XDECREF(args);
    Py_XDECREF(method);
    return capsule;
}

PyObject *tzpy_array_from_dlpack(PyObject *source) {
    if (PyCapsule_CheckExact(source)) return consume(source);
    PyObject *capsule = export_capsule(source);
    if (!capsule) return tzpy_fail(TAZZA_BAD_TYPE, "DLPack export failed");
    PyObject *array = consume(capsule);
    Py_DECREF(capsule);
    return array;
}
