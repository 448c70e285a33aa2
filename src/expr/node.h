/* The nodes of lazy expressions. As in the public interface, a non-const expression that is passed
 * is consumed, and may carry an error; a const one is borrowed, and does not. */
#ifndef TZ_EXPR_NODE_H
#define TZ_EXPR_NODE_H

#include <inttypes.h>

#include "tazza/expr.h"
#include "tensor/strides.h"

_Static_assert(TAZZA_EXPR_MAX_RANK == TZ_MAX_RANK, "the public limit is the engine's");

typedef enum tz_lazy_kind {
    TZ_LAZY_FAILURE,
    TZ_LAZY_TENSOR,   /* an input of the graph, with open sizes */
    TZ_LAZY_SIZES,    /* an input too: a list of a fixed length */
    TZ_LAZY_CONSTANT, /* a list that is part of the structure */
    TZ_LAZY_ELEMENTWISE,
    TZ_LAZY_SLICE,
    TZ_LAZY_TRANSPOSE,
    TZ_LAZY_RESHAPE,
    TZ_LAZY_CONCAT,
    TZ_LAZY_PRODUCT,
    TZ_LAZY_GRADIENT, /* of the sum of input 0, with respect to one of its tensors */
    TZ_LAZY_OTHER,
} tz_lazy_kind;

/* Of views that are nodes, one inside another; deeper ones cannot be assigned to. */
enum { TZ_LAZY_MAX_NESTING = 64 };

/* The arrays lie in the same block, after it. */
struct tazza_expr {
    atomic_size_t holders;
    tz_lazy_kind kind;
    tazza_status status;
    tazza_dtype dtype;
    int rank, input_count, number_count;
    uint8_t size; /* of an element */
    uint8_t nesting;
    bool assignable;
    bool weak;    /* a number that takes its type from the other operand */
    bool strided; /* a tensor that is not in C order */
    bool shared;  /* the caller's memory */
    int64_t count, extent;
    int64_t *dims;
    /* A tensor's strides, a scalar's bytes, a list, or the value of an operator's last attribute.
     */
    int64_t *numbers;
    tazza_expr **inputs;
    union {
        /* A static text for tz_emit, which `numbers` complete: "Cast to=", "Transpose perm=[". NULL
         * passes the input on. A failure has its message here. */
        const char *spelling;
        tazza_expr *next_dead;
    };
    void *data;
    tazza_expr *base; /* what holds the memory of a view */
    void (*release)(void *owner);
    void *owner;
};

typedef struct tz_operands {
    tazza_expr *const *items;
    int count;
} tz_operands;

#define TZ_OPERANDS(...) \
    ((tz_operands){(tazza_expr *[]){__VA_ARGS__}, (int)TZ_COUNT(((tazza_expr *[]){__VA_ARGS__}))})

typedef struct tz_lazy_operator {
    tz_lazy_kind kind;
    const char *spelling;
    tazza_dtype dtype;
    int number_count;
    const int64_t *numbers;
} tz_lazy_operator;

static inline bool tz_lazy_failed(const tazza_expr *x) { return !x || x->status; }
static inline tazza_expr *tz_keep(const tazza_expr *x) { return tazza_expr_keep(x); }

static inline bool tz_lazy_has_shape(const tazza_expr *x, int rank, const int64_t *dims) {
    bool same = x->rank == rank;
    for (int axis = 0; same && axis < rank; axis++) same = x->dims[axis] == dims[axis];
    return same;
}

tazza_expr *tz_lazy_fail(tazza_status status, const char *format, ...) TZ_PRINTF(2, 3);
bool tz_lazy_sound(tz_operands operands);
/* Frees the operands, and returns `result`, or if that is NULL the first of them that failed. */
tazza_expr *tz_lazy_finish(tz_operands operands, tazza_expr *result);
/* The body of a builder: `result`, which borrows the named operands, unless one of them failed. */
#define TZ_CONSUMING(result, ...)            \
    tz_lazy_finish(TZ_OPERANDS(__VA_ARGS__), \
                   tz_lazy_sound(TZ_OPERANDS(__VA_ARGS__)) ? (result) : NULL)

/* These give NULL if all is well, else a failure. An axis comes back counted from the start. */
tazza_expr *tz_lazy_check_dtype(tazza_dtype dtype);
tazza_expr *tz_lazy_check_shape(int rank, const int64_t *dims);
tazza_expr *tz_lazy_check_axis(const tazza_expr *x, int *axis);
#define TZ_REFUSE(check)                     \
    do {                                     \
        tazza_expr *tz_refusal_ = (check);   \
        if (tz_refusal_) return tz_refusal_; \
    } while (0)

/* A node of the given shape. One with no elements becomes a tensor, so graphs seldom meet any. */
tazza_expr *tz_lazy_node(tz_lazy_operator op, int rank, const int64_t *dims, tz_operands inputs);
/* Other elements of a tensor's memory, starting `offset` bytes from its first. */
tazza_expr *tz_lazy_view(const tazza_expr *tensor, int rank, const int64_t *dims,
                         const int64_t *strides, int64_t offset);
/* One element, copied from `bytes`. */
tazza_expr *tz_lazy_scalar(tazza_dtype dtype, const void *bytes);
tazza_expr *tz_lazy_full(tazza_dtype dtype, double value, int rank, const int64_t *dims);
tazza_expr *tz_lazy_list(tz_lazy_kind kind, int count, const int64_t *values);

/* A header with the type and shape of `x`, and a tensor's elements. */
void tz_lazy_header(const tazza_expr *x, tz_data *header);
/* "float32[2,3]" */
tz_label tz_lazy_show(const tazza_expr *x);

#endif
