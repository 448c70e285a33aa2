/* Tensors on a GPU, to and from DLPack. */
#include <stdlib.h>

#include "runtime/call/site_tensor.h"
#include "tazza/device.h"
#include "tensor/strides.h"

/* The layout that version 1 of the protocol fixes. */
typedef struct DLManagedTensorVersioned {
    uint32_t major, minor;
    void *context;
    void (*deleter)(struct DLManagedTensorVersioned *self);
    uint64_t flags;
    void *data; /* a pointer, or a cl_mem */
    int32_t device_type, device_id, rank;
    uint8_t code, bits;
    uint16_t lanes;
    int64_t *dims, *strides; /* strides count elements, and are NULL for C order */
    uint64_t byte_offset;
} managed;

enum { READ_ONLY = 1 };

/* By DLPack's code. The number of bits tells those of one code apart. */
static const tazza_dtype types[][4] = {
    [0] = {TAZZA_INT8, TAZZA_INT16, TAZZA_INT32, TAZZA_INT64},
    [1] = {TAZZA_UINT8, TAZZA_UINT16, TAZZA_UINT32, TAZZA_UINT64},
    [2] = {TAZZA_FLOAT16, TAZZA_FLOAT32, TAZZA_FLOAT64},
    [4] = {TAZZA_BFLOAT16},
    [5] = {TAZZA_COMPLEX64, TAZZA_COMPLEX128},
    [6] = {TAZZA_BOOL},
    [10] = {TAZZA_FLOAT8_E4M3FN},
    [11] = {TAZZA_FLOAT8_E4M3FNUZ},
    [12] = {TAZZA_FLOAT8_E5M2},
    [13] = {TAZZA_FLOAT8_E5M2FNUZ},
    [14] = {TAZZA_FLOAT8_E8M0FNU},
};

static tazza_dtype dtype_of(const managed *tensor) {
    for (size_t i = 0; tensor->lanes == 1 && tensor->code < TZ_COUNT(types) && i < 4; i++)
        if (8 * tazza_dtype_size(types[tensor->code][i]) == tensor->bits)
            return types[tensor->code][i];
    return TAZZA_UNDEFINED;
}

static int code_of(tazza_dtype dtype) {
    for (size_t code = 0; code < TZ_COUNT(types); code++)
        for (size_t i = 0; i < 4; i++)
            if (types[code][i] == dtype) return (int)code;
    return -1;
}

/* ---- Borrowing ---- */

static void give_back(void *lender) {
    managed *tensor = lender;
    if (tensor->deleter) tensor->deleter(tensor);
}

static tazza_status check_order(const managed *tensor, tazza_dtype dtype, tazza_error *err) {
    tz_data shape;
    int64_t dense[TZ_MAX_RANK];
    TZ_TRY(tz_header_make(dtype, tensor->rank, tensor->dims, &shape, err));
    tz_dense_strides(shape.rank, shape.dims, 1, dense);
    for (int axis = 0; tensor->strides && shape.count && axis < shape.rank; axis++)
        if (shape.dims[axis] != 1 && tensor->strides[axis] != dense[axis])
            return tz_fail(err, TAZZA_UNSUPPORTED,
                           "%s on a device is not in C order; make it contiguous first",
                           tz_show_data(&shape).text);
    return TAZZA_OK;
}

tazza_status tazza_device_from_dlpack(managed *tensor, tazza_value **out, tazza_error *err) {
    if (out) *out = NULL;
    if (!tensor || !out) return tz_fail(err, TAZZA_BAD_ARGUMENT, "the tensor or out is NULL");
    if (tensor->major != 1)
        return tz_fail(err, TAZZA_UNSUPPORTED, "found DLPack %u; expected 1", tensor->major);
    if (tensor->device_type != TZ_DLPACK_CUDA && tensor->device_type != TZ_DLPACK_OPENCL)
        return tz_fail(err, TAZZA_UNSUPPORTED,
                       "the tensor is on a device of DLPack type %d; expected CUDA or OpenCL",
                       tensor->device_type);
    const tazza_dtype dtype = dtype_of(tensor);
    if (!dtype)
        return tz_fail(err, TAZZA_UNSUPPORTED, "cannot read DLPack's type code %d with %dx%d bits",
                       tensor->code, tensor->lanes, tensor->bits);
    TZ_TRY(check_order(tensor, dtype, err));
    tz_label device = {0};
    tz_label_add(&device, "%s:%d", tensor->device_type == TZ_DLPACK_CUDA ? "cuda" : "opencl",
                 tensor->device_id);
    TZ_TRY(tazza_device_wrap(device.text, dtype, tensor->rank, tensor->dims, tensor->data,
                             tensor->byte_offset, out, err));
    tz_site_memory *memory = (*out)->owner->on_site;
    memory->is_read_only = tensor->flags & READ_ONLY;
    memory->give_back = give_back;
    memory->lender = tensor;
    return TAZZA_OK;
}

/* ---- Lending ---- */

typedef struct loan {
    managed tensor;
    int64_t dims[TZ_MAX_RANK], strides[TZ_MAX_RANK];
} loan;

static void end_loan(managed *tensor) {
    tz_site_memory_drop(tensor->context);
    free(tensor);
}

tazza_status tazza_device_to_dlpack(const tazza_value *value, managed **out, tazza_error *err) {
    if (out) *out = NULL;
    const tz_site *site = value ? tz_site_of(value) : NULL;
    if (!site || !out)
        return tz_fail(err, TAZZA_BAD_ARGUMENT, "expected a tensor of tazza/device.h, and out");
    const int code = code_of(value->dtype);
    if (code < 0)
        return tz_fail(err, TAZZA_UNSUPPORTED, "%s does not cross by DLPack, which packs its bits",
                       tazza_dtype_name(value->dtype));
    loan *made = malloc(sizeof *made);
    if (!made) return tz_fail(err, TAZZA_NO_MEMORY, "out of memory");
    tz_site_memory *memory = value->owner->on_site;
    memory->holders++;
    memory->is_lent = true;
    memcpy(made->dims, value->dims, sizeof made->dims);
    tz_dense_strides(value->rank, value->dims, 1, made->strides);
    made->tensor = (managed){.major = 1,
                             .minor = 1,
                             .context = memory,
                             .deleter = end_loan,
                             .flags = memory->is_read_only ? READ_ONLY : 0,
                             .data = value->count ? value->data : NULL,
                             .device_type = site->dlpack_type,
                             .device_id = site->ordinal,
                             .rank = value->rank,
                             .code = (uint8_t)code,
                             .bits = (uint8_t)(8 * tazza_dtype_size(value->dtype)),
                             .lanes = 1,
                             .dims = made->dims,
                             .strides = made->strides,
                             .byte_offset = (uint64_t)value->offset};
    *out = &made->tensor;
    return TAZZA_OK;
}
