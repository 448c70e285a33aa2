/* Lazy tensor expressions. Building one checks shapes and computes nothing; assigning it reads the
 * tensors, in one pass where it can. Broadcasting and type promotion are NumPy's.
 *
 * Every function that takes a non-const expression consumes that reference, even when it fails, so
 * calls nest without leaks. Pass tazza_expr_keep(x) to go on using `x`. A builder that fails
 * returns an expression that carries the error, as does whatever is built on it, so one check at
 * the assignment is enough. Expressions are immutable, and threads may share them.
 *
 * A negative axis counts from the end. The element types are bool, the integers of 8 to 64 bits,
 * float16, bfloat16, float32 and float64. */
#ifndef TAZZA_EXPR_H
#define TAZZA_EXPR_H

#include "stream.h"

#ifdef __cplusplus
extern "C" {
#endif

#define TAZZA_EXPR_MAX_RANK 16

typedef struct tazza_expr tazza_expr;

TAZZA_API tazza_expr *tazza_expr_keep(const tazza_expr *x);
TAZZA_API void tazza_expr_free(tazza_expr *x);

/* The first error in building `x`. After one, its type is undefined and its rank 0. */
TAZZA_API tazza_status tazza_expr_check(const tazza_expr *x, tazza_error *err);
TAZZA_API tazza_dtype tazza_expr_dtype(const tazza_expr *x);
TAZZA_API int tazza_expr_rank(const tazza_expr *x);
TAZZA_API const int64_t *tazza_expr_dims(const tazza_expr *x);
/* The number of elements in the largest of its parts, as a measure of the work in it. */
TAZZA_API int64_t tazza_expr_extent(const tazza_expr *x);
TAZZA_API bool tazza_expr_is_assignable(const tazza_expr *x);
/* The first element, if `x` is the caller's memory at some strides, else NULL. The strides go to
 * `*strides`, unless that is NULL, and last as long as `x`. */
TAZZA_API void *tazza_expr_data(const tazza_expr *x, const int64_t **strides);

/* ---- Tensors and numbers ---- */

/* A tensor over the caller's memory, which must last while it is evaluated. `strides` are in bytes,
 * of any sign, or NULL for C order. */
TAZZA_API tazza_expr *tazza_expr_tensor(tazza_dtype dtype, int rank, const int64_t *dims,
                                        const int64_t *strides, void *data);
/* The same for memory that is read-only or has an owner. `release(owner)`, unless NULL, is called
 * when the last expression that uses the memory is freed. */
TAZZA_API tazza_expr *tazza_expr_share(tazza_dtype dtype, int rank, const int64_t *dims,
                                       const int64_t *strides, const void *data, bool writable,
                                       void (*release)(void *owner), void *owner);

/* Numbers that take the type of the other operand, as Python's do in NumPy: float32 times a real is
 * float32. An integer that does not fit in that type is an error. */
TAZZA_API tazza_expr *tazza_expr_real(double value);
TAZZA_API tazza_expr *tazza_expr_integer(int64_t value);
/* 0, 1, ... count - 1, as int64. */
TAZZA_API tazza_expr *tazza_expr_range(int64_t count);

typedef enum tazza_distribution {
    TAZZA_UNIFORM = 0, /* over [0, 1) */
    TAZZA_NORMAL = 1,  /* of mean 0 and variance 1 */
    TAZZA_GAMMA = 2,   /* of scale 1; the parameter is its shape */
    TAZZA_POISSON = 3, /* the parameter is its mean */
} tazza_distribution;

/* Random floats, each a function of `*seed` and its own position, so that every evaluation gives
 * the same ones. `*seed` is advanced, so that the next call gives others. `parameter` is broadcast
 * to the shape, and is NULL for a distribution that has none. */
TAZZA_API tazza_expr *tazza_expr_random(tazza_distribution distribution, tazza_expr *parameter,
                                        tazza_dtype dtype, int rank, const int64_t *dims,
                                        uint64_t *seed);

/* ---- Element by element ---- */

/* Each is NumPy's function of that name, but for ERF and SIGMOID, which it lacks. */
// clang-format off
typedef enum tazza_unary {
    TAZZA_POSITIVE = 0, TAZZA_NEGATIVE, TAZZA_ABSOLUTE, TAZZA_SIGN, TAZZA_SQRT, TAZZA_CBRT,
    TAZZA_EXP, TAZZA_EXP2, TAZZA_EXPM1, TAZZA_LOG, TAZZA_LOG2, TAZZA_LOG10, TAZZA_LOG1P,
    TAZZA_SIN, TAZZA_COS, TAZZA_TAN, TAZZA_ARCSIN, TAZZA_ARCCOS, TAZZA_ARCTAN,
    TAZZA_SINH, TAZZA_COSH, TAZZA_TANH, TAZZA_ARCSINH, TAZZA_ARCCOSH, TAZZA_ARCTANH,
    TAZZA_ERF, TAZZA_SIGMOID, TAZZA_FLOOR, TAZZA_CEIL, TAZZA_TRUNC, TAZZA_RINT,
    TAZZA_ISNAN, TAZZA_ISINF, TAZZA_ISFINITE, TAZZA_LOGICAL_NOT, TAZZA_INVERT,
} tazza_unary;

typedef enum tazza_binary {
    TAZZA_SET = 0, /* for assignments only */
    TAZZA_ADD, TAZZA_SUBTRACT, TAZZA_MULTIPLY, TAZZA_DIVIDE, TAZZA_FLOOR_DIVIDE, TAZZA_REMAINDER,
    TAZZA_POWER, TAZZA_MINIMUM, TAZZA_MAXIMUM, TAZZA_ARCTAN2, TAZZA_HYPOT, TAZZA_COPYSIGN,
    TAZZA_EQUAL, TAZZA_NOT_EQUAL, TAZZA_LESS, TAZZA_LESS_EQUAL, TAZZA_GREATER, TAZZA_GREATER_EQUAL,
    TAZZA_LOGICAL_AND, TAZZA_LOGICAL_OR, TAZZA_LOGICAL_XOR,
    TAZZA_BITWISE_AND, TAZZA_BITWISE_OR, TAZZA_BITWISE_XOR, TAZZA_LEFT_SHIFT, TAZZA_RIGHT_SHIFT,
} tazza_binary;
// clang-format on

TAZZA_API tazza_expr *tazza_expr_unary(tazza_unary op, tazza_expr *x);
TAZZA_API tazza_expr *tazza_expr_binary(tazza_binary op, tazza_expr *a, tazza_expr *b);
TAZZA_API tazza_expr *tazza_expr_where(tazza_expr *condition, tazza_expr *a, tazza_expr *b);
TAZZA_API tazza_expr *tazza_expr_clip(tazza_expr *x, tazza_expr *low, tazza_expr *high);
TAZZA_API tazza_expr *tazza_expr_cast(tazza_expr *x, tazza_dtype dtype);

/* Computes `count` results from as many consecutive elements of each operand, which keeps its own
 * type. It is called on runs of any length and order, from several threads at once. */
typedef void tazza_elementwise(void *context, int64_t count, const void *const *operands,
                               void *results);
/* The caller's own function of 1 to 8 broadcast operands, with results of type `dtype`. `context`
 * must last while the expression is evaluated. */
TAZZA_API tazza_expr *tazza_expr_map(tazza_elementwise *function, void *context, tazza_dtype dtype,
                                     int count, tazza_expr *const *operands);

/* ---- Views. Those of assignable expressions are assignable, unless elements repeat. ---- */

#define TAZZA_END INT64_MAX

/* Every `step`th element of [begin, end) along an axis, where 0 <= begin <= end <= its size, for
 * which TAZZA_END stands. A negative step starts from end - 1, so -1 flips. */
TAZZA_API tazza_expr *tazza_expr_slice(tazza_expr *x, int axis, int64_t begin, int64_t end,
                                       int64_t step);
/* Axis i of the result is axis `axes[i]` of `x`. NULL reverses them, and `count` is then unused. */
TAZZA_API tazza_expr *tazza_expr_transpose(tazza_expr *x, int count, const int *axes);
/* One size may be -1, for what the others leave. */
TAZZA_API tazza_expr *tazza_expr_reshape(tazza_expr *x, int rank, const int64_t *dims);
TAZZA_API tazza_expr *tazza_expr_broadcast(tazza_expr *x, int rank, const int64_t *dims);
TAZZA_API tazza_expr *tazza_expr_concat(int count, tazza_expr *const *parts, int axis);
/* Sliding windows: `axis` counts them, `step` apart, and a new last axis has the `size` elements of
 * each, `dilation` apart. */
TAZZA_API tazza_expr *tazza_expr_windows(tazza_expr *x, int axis, int64_t size, int64_t step,
                                         int64_t dilation);

/* ---- Reductions, products and look-ups ---- */

// clang-format off
typedef enum tazza_reduction {
    TAZZA_SUM = 0, TAZZA_PROD, TAZZA_MEAN, TAZZA_MIN, TAZZA_MAX, TAZZA_ANY, TAZZA_ALL,
    TAZZA_ARGMIN, TAZZA_ARGMAX, /* over several axes, the position among them in C order */
} tazza_reduction;
// clang-format on

/* NULL `axes` are all of them, and `count` is then unused. */
TAZZA_API tazza_expr *tazza_expr_reduce(tazza_reduction op, tazza_expr *x, int count,
                                        const int *axes, bool keep_axes);
TAZZA_API tazza_expr *tazza_expr_matmul(tazza_expr *a, tazza_expr *b);
/* Adds copies of a scalar at both ends of an axis. */
TAZZA_API tazza_expr *tazza_expr_pad(tazza_expr *x, int axis, int64_t before, int64_t after,
                                     tazza_expr *value);

/* Below, a negative index counts from the end, and one out of range fails the evaluation. */

/* NumPy's take: the axes of `indices` replace `axis`. */
TAZZA_API tazza_expr *tazza_expr_take(tazza_expr *x, tazza_expr *indices, int axis);
/* The last axis of `places` holds indices into the leading axes of `x`. */
TAZZA_API tazza_expr *tazza_expr_gather(tazza_expr *x, tazza_expr *places);
/* `x`, with `values` set at, or added to, the places that tazza_expr_gather would read. */
TAZZA_API tazza_expr *tazza_expr_scatter(tazza_expr *x, tazza_expr *places, tazza_expr *values,
                                         bool add);

/* ---- Gradients ---- */

/* The gradient of the sum of the elements of `y`, in the type and shape of `x`: a tensor of floats
 * in the caller's memory, or a view of one at some strides. Every tensor in `y` that reads that
 * memory counts. If a tazza_expr_map lies on the way, the evaluation fails. */
TAZZA_API tazza_expr *tazza_expr_grad(tazza_expr *y, tazza_expr *x);

/* ---- Evaluation ---- */

/* `target = source` with TAZZA_SET, `target += source` with TAZZA_ADD, and so on. The source is
 * broadcast and cast, and may overlap the target: the result is as if it had been read first. If
 * the evaluation itself fails, the target's elements are unspecified. */
TAZZA_API tazza_status tazza_expr_assign(tazza_expr *target, tazza_binary op, tazza_expr *source,
                                         tazza_error *err);

/* Writes the elements of `x` in C order to aligned memory that `x` does not read. This is quicker
 * than an assignment, which has to look for overlap. */
TAZZA_API tazza_status tazza_expr_evaluate(const tazza_expr *x, void *data, tazza_error *err);

/* How many threads all expressions share; 0 is the default, the CPUs that the process may use. This
 * also frees the compiled expressions and ends the old threads, once they are not in use. */
TAZZA_API tazza_status tazza_expr_set_threads(int threads, tazza_error *err);
TAZZA_API int tazza_expr_threads(void);
/* Where all expressions run: a list as in tazza_options, or NULL for "cpu,ref". Their tensors stay
 * in host memory. This too frees the compiled expressions. */
TAZZA_API tazza_status tazza_expr_set_backends(const char *backends, tazza_error *err);
/* How many steps a back end has been given, in the expressions compiled since either was set. */
TAZZA_API int64_t tazza_expr_steps(const char *backend);
/* How many expressions this process has compiled. Those that hit the cache add nothing. */
TAZZA_API int64_t tazza_expr_compilations(void);

/* Queues a tazza_expr_assign, unless an expression carries an error. The event holds the
 * expressions until it is freed. */
TAZZA_API tazza_status tazza_stream_assign(tazza_stream *stream, tazza_expr *target,
                                           tazza_binary op, tazza_expr *source, tazza_event **event,
                                           tazza_error *err);

#ifdef __cplusplus
}
#endif
#endif
