/* Making nodes, asking about them and freeing them. */
#include "expr/node.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Building runs under no guard: like any other failure, this one is a node. */
static const tazza_expr no_memory = {.status = TAZZA_NO_MEMORY,
                                     .spelling = "out of memory: cannot build an expression"};
#define NO_MEMORY ((tazza_expr *)&no_memory)

static tazza_expr *allocate(tz_lazy_kind kind, tazza_dtype dtype, int rank, const int64_t *dims,
                            int number_count, int input_count) {
    tazza_expr *x = malloc(sizeof *x + ((size_t)rank + (size_t)number_count) * sizeof(int64_t) +
                           (size_t)input_count * sizeof x);
    if (!x) return NULL;
    int64_t *arrays = (int64_t *)(x + 1), count = 1;
    for (int axis = 0; axis < rank; axis++) count *= arrays[axis] = dims[axis];
    *x = (tazza_expr){
        .holders = 1,
        .kind = kind,
        .dtype = dtype,
        .size = (uint8_t)tazza_dtype_size(dtype),
        .rank = rank,
        .input_count = input_count,
        .number_count = number_count,
        .count = count,
        .extent = count,
        .dims = arrays,
        .numbers = arrays + rank,
        .inputs = (tazza_expr **)(arrays + rank + number_count),
        .data = arrays + rank,
    };
    return x;
}

tazza_expr *tazza_expr_keep(const tazza_expr *x) {
    tazza_expr *kept = (tazza_expr *)x;
    if (x && x != &no_memory) atomic_fetch_add_explicit(&kept->holders, 1, memory_order_relaxed);
    return kept;
}

static void let_go(tazza_expr *x, tazza_expr **dead) {
    if (!x || x == &no_memory) return;
    /* The only holder need not pay for a locked instruction. */
    if (atomic_load(&x->holders) > 1 && atomic_fetch_sub(&x->holders, 1) > 1) return;
    x->next_dead = *dead;
    *dead = x;
}

void tazza_expr_free(tazza_expr *x) {
    tazza_expr *dead = NULL;
    let_go(x, &dead);
    while (dead) {
        x = dead;
        dead = x->next_dead;
        for (int i = 0; i < x->input_count; i++) let_go(x->inputs[i], &dead);
        let_go(x->base, &dead);
        if (x->release) x->release(x->owner);
        free(x);
    }
}

/* ---- Failures ---- */

tazza_expr *tz_lazy_fail(tazza_status status, const char *format, ...) {
    enum { WORDS = 96 };
    tazza_expr *x = allocate(TZ_LAZY_FAILURE, TAZZA_UNDEFINED, 0, NULL, WORDS, 0);
    if (!x) return NO_MEMORY;
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(x->data, WORDS * sizeof(int64_t), format, arguments);
    va_end(arguments);
    x->status = status;
    x->spelling = x->data;
    return x;
}

bool tz_lazy_sound(tz_operands operands) {
    for (int i = 0; i < operands.count; i++)
        if (tz_lazy_failed(operands.items[i])) return false;
    return true;
}

tazza_expr *tz_lazy_finish(tz_operands operands, tazza_expr *result) {
    for (int i = 0; i < operands.count; i++) {
        tazza_expr *x = operands.items[i];
        if (result || !tz_lazy_failed(x))
            tazza_expr_free(x);
        else
            result = x ? x : tz_lazy_fail(TAZZA_BAD_ARGUMENT, "an expression is NULL");
    }
    return result;
}

tazza_expr *tz_lazy_check_dtype(tazza_dtype dtype) {
    const tz_dtype_info *info = tz_dtype(dtype);
    if (dtype == TAZZA_BOOL || (tz_is_integer(dtype) && info->bits >= 8) ||
        (tz_is_float(dtype) && info->bits >= 16))
        return NULL;
    if (!info->size) return tz_lazy_fail(TAZZA_BAD_TYPE, "%d is not an element type", (int)dtype);
    return tz_lazy_fail(TAZZA_BAD_TYPE,
                        "found %s; expected bool, an integer of 8 bits or more, or a float of 16 "
                        "bits or more",
                        info->name);
}

static tz_label show_shape(int rank, const int64_t *dims) {
    tz_label label = {"["};
    for (int axis = 0; axis < rank; axis++)
        tz_label_add(&label, "%s%" PRId64, axis ? "," : "", dims[axis]);
    tz_label_add(&label, "]");
    return label;
}

tazza_expr *tz_lazy_check_shape(int rank, const int64_t *dims) {
    int64_t count;
    if (rank < 0 || rank > TZ_MAX_RANK)
        return tz_lazy_fail(TAZZA_BAD_SHAPE, "the rank is %d; expected 0 to %d", rank, TZ_MAX_RANK);
    if (rank && !dims)
        return tz_lazy_fail(TAZZA_BAD_ARGUMENT, "the rank is %d, but dims is NULL", rank);
    if (tz_count_elements(rank, dims, &count)) return NULL;
    return tz_lazy_fail(TAZZA_BAD_SHAPE, "the shape %s has a negative size, or is too large",
                        show_shape(rank, dims).text);
}

tazza_expr *tz_lazy_check_axis(const tazza_expr *x, int *axis) {
    if (*axis < -x->rank || *axis >= x->rank)
        return tz_lazy_fail(TAZZA_BAD_SHAPE, "%s has no axis %d", tz_lazy_show(x).text, *axis);
    if (*axis < 0) *axis += x->rank;
    return NULL;
}

/* ---- Operators ---- */

static bool is_assignable(tz_lazy_kind kind, tz_operands inputs) {
    if (kind < TZ_LAZY_SLICE || kind > TZ_LAZY_CONCAT) return false;
    for (int i = 0; i < (kind == TZ_LAZY_CONCAT ? inputs.count : 1); i++)
        if (!inputs.items[i]->assignable || inputs.items[i]->nesting == TZ_LAZY_MAX_NESTING)
            return false;
    return true;
}

tazza_expr *tz_lazy_node(tz_lazy_operator op, int rank, const int64_t *dims, tz_operands inputs) {
    if (!tz_lazy_sound(inputs)) return tz_lazy_finish(inputs, NULL);
    tazza_expr *x = tz_lazy_check_shape(rank, dims);
    if (x) return tz_lazy_finish(inputs, x);
    bool empty = !tz_dims_product(dims, 0, rank);
    x = empty ? allocate(TZ_LAZY_TENSOR, op.dtype, rank, dims, rank, 0)
              : allocate(op.kind, op.dtype, rank, dims, op.number_count, inputs.count);
    if (!x) return tz_lazy_finish(inputs, NO_MEMORY);
    x->assignable = is_assignable(op.kind, inputs);
    if (empty) {
        memset(x->numbers, 0, (size_t)rank * sizeof(int64_t));
        return tz_lazy_finish(inputs, x);
    }
    x->spelling = op.spelling;
    for (int i = 0; i < op.number_count; i++) x->numbers[i] = op.numbers[i];
    for (int i = 0; i < inputs.count; i++) {
        const tazza_expr *input = x->inputs[i] = inputs.items[i];
        x->extent = tz_max(x->extent, input->extent);
        x->nesting = (uint8_t)tz_min(tz_max(x->nesting, input->nesting + 1), TZ_LAZY_MAX_NESTING);
    }
    return x;
}

/* ---- Leaves ---- */

/* So that no offset into the tensor, or between two of them, overflows. */
static bool has_modest_strides(int rank, const int64_t *dims, const int64_t *strides) {
    for (int axis = 0; strides && axis < rank; axis++) {
        int64_t reach;
        if (__builtin_mul_overflow(tz_max(dims[axis] - 1, 0), strides[axis], &reach) ||
            reach > TZ_MAX_BYTES || reach < -TZ_MAX_BYTES)
            return false;
    }
    return true;
}

static tazza_expr *wrap(tazza_dtype dtype, int rank, const int64_t *dims, const int64_t *strides,
                        const void *data) {
    TZ_REFUSE(tz_lazy_check_dtype(dtype));
    TZ_REFUSE(tz_lazy_check_shape(rank, dims));
    int64_t count = tz_dims_product(dims, 0, rank);
    if (!data && count) return tz_lazy_fail(TAZZA_BAD_ARGUMENT, "a tensor's data is NULL");
    if (count && !has_modest_strides(rank, dims, strides))
        return tz_lazy_fail(TAZZA_BAD_SHAPE, "the strides %s reach over 64 TiB",
                            show_shape(rank, strides).text);
    tazza_expr *x = allocate(TZ_LAZY_TENSOR, dtype, rank, dims, rank, 0);
    if (!x) return NO_MEMORY;
    tz_dense_strides(rank, dims, x->size, x->numbers);
    for (int axis = 0; strides && count && axis < rank; axis++)
        if (dims[axis] > 1 && x->numbers[axis] != strides[axis])
            x->numbers[axis] = strides[axis], x->strided = true;
    if (data) x->data = (void *)data;
    return x;
}

tazza_expr *tazza_expr_share(tazza_dtype dtype, int rank, const int64_t *dims,
                             const int64_t *strides, const void *data, bool writable,
                             void (*release)(void *owner), void *owner) {
    tazza_expr *x = wrap(dtype, rank, dims, strides, data);
    if (x->status) {
        if (release) release(owner);
        return x;
    }
    x->shared = true;
    x->assignable = writable;
    x->release = release;
    x->owner = owner;
    return x;
}

tazza_expr *tazza_expr_tensor(tazza_dtype dtype, int rank, const int64_t *dims,
                              const int64_t *strides, void *data) {
    return tazza_expr_share(dtype, rank, dims, strides, data, true, NULL, NULL);
}

tazza_expr *tz_lazy_view(const tazza_expr *tensor, int rank, const int64_t *dims,
                         const int64_t *strides, int64_t offset) {
    tazza_expr *x = wrap(tensor->dtype, rank, dims, strides,
                         (char *)tensor->data + (tensor->count ? offset : 0));
    if (x->status) return x;
    x->shared = tensor->shared;
    x->assignable = tensor->assignable;
    x->base = tz_keep(tensor->base ? tensor->base : tensor);
    return x;
}

tazza_expr *tz_lazy_scalar(tazza_dtype dtype, const void *bytes) {
    tazza_expr *x = allocate(TZ_LAZY_TENSOR, dtype, 0, NULL, 1, 0);
    if (!x) return NO_MEMORY;
    memcpy(x->data, bytes, x->size);
    return x;
}

static tazza_expr *weak_scalar(tazza_dtype dtype, const void *bytes) {
    tazza_expr *x = tz_lazy_scalar(dtype, bytes);
    if (!x->status) x->weak = true;
    return x;
}

tazza_expr *tazza_expr_real(double value) { return weak_scalar(TAZZA_FLOAT64, &value); }
tazza_expr *tazza_expr_integer(int64_t value) { return weak_scalar(TAZZA_INT64, &value); }

tazza_expr *tz_lazy_full(tazza_dtype dtype, double value, int rank, const int64_t *dims) {
    int64_t bytes = 0;
    tz_store_f64(dtype, &bytes, 0, value);
    tazza_expr *x = tz_lazy_scalar(dtype, &bytes);
    return rank ? TZ_CONSUMING(tz_lazy_view(x, rank, dims, (int64_t[TZ_MAX_RANK]){0}, 0), x) : x;
}

tazza_expr *tz_lazy_list(tz_lazy_kind kind, int count, const int64_t *values) {
    tazza_expr *x = allocate(kind, TAZZA_INT64, 1, (int64_t[]){count}, count, 0);
    if (!x) return NO_MEMORY;
    for (int i = 0; i < count; i++) x->numbers[i] = values[i];
    return x;
}

/* ---- Questions ---- */

void tz_lazy_header(const tazza_expr *x, tz_data *header) {
    memset(header, 0, offsetof(tz_data, dims));
    header->kind = TAZZA_TENSOR;
    header->dtype = x->dtype;
    header->rank = x->rank;
    header->count = x->count;
    header->data = x->data;
    if (x->strided) header->strides = x->numbers;
    for (int axis = 0; axis < x->rank; axis++) header->dims[axis] = x->dims[axis];
}

tz_label tz_lazy_show(const tazza_expr *x) {
    tz_data header;
    tz_lazy_header(x, &header);
    return tz_show_data(&header);
}

tazza_status tazza_expr_check(const tazza_expr *x, tazza_error *err) {
    if (!x) return tz_fail(err, TAZZA_BAD_ARGUMENT, "an expression is NULL");
    return x->status ? tz_fail(err, x->status, "%s", x->spelling) : TAZZA_OK;
}

tazza_dtype tazza_expr_dtype(const tazza_expr *x) { return x ? x->dtype : TAZZA_UNDEFINED; }
int tazza_expr_rank(const tazza_expr *x) { return x ? x->rank : 0; }
const int64_t *tazza_expr_dims(const tazza_expr *x) { return x ? x->dims : NULL; }
int64_t tazza_expr_extent(const tazza_expr *x) { return x ? x->extent : 0; }
bool tazza_expr_is_assignable(const tazza_expr *x) { return x && x->assignable; }

void *tazza_expr_data(const tazza_expr *x, const int64_t **strides) {
    bool shared = x && x->shared;
    if (strides) *strides = shared ? x->numbers : NULL;
    return shared ? x->data : NULL;
}
