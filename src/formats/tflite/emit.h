/* The steps that translations are written in. */
#ifndef TZ_FORMATS_TFLITE_EMIT_H
#define TZ_FORMATS_TFLITE_EMIT_H

#include "formats/tflite/reader.h"
#include "ops/math/elementwise.h"

/* ---- Options ---- */

static inline int tz_tfl_int(const tz_tfl_node *n, int slot, int fallback) {
    return (int)tz_flat_int(n->options, slot, TAZZA_INT32, fallback);
}
/* A bool or an enumeration. */
static inline int tz_tfl_byte(const tz_tfl_node *n, int slot) {
    return (int)tz_flat_int(n->options, slot, TAZZA_UINT8, 0);
}
/* The FlexBuffer or struct of a custom operator. */
tazza_string tz_tfl_custom_options(const tz_tfl_node *n);

/* ---- Nodes ---- */

/* A constant in place of a value that inference knows, so that arithmetic on sizes leaves no nodes
 * unless the sizes vary. */
tz_value *tz_tfl_settle(tz_builder *b, tz_value *value);
#define APPLY(b, spelling, ...) tz_tfl_settle(b, tz_emit(b, TZ_IN(__VA_ARGS__), "%s", spelling))

/* Records an error, and returns a placeholder. */
#define REFUSE(b, ...) (tz_builder_fail(b, __VA_ARGS__), tz_tfl_placeholder(b))
tz_value *tz_tfl_placeholder(tz_builder *b);

static inline int tz_tfl_rank(const tz_tfl_tensor *t) { return t->value->fact->rank; }
/* TZ_UNKNOWN if it varies. A negative axis counts from the end. */
static inline int64_t tz_tfl_size(const tz_value *x, int axis) {
    const int rank = x->fact->rank;
    const bool known = axis >= -rank && axis < rank && tz_dim_is_const(tz_dim_at(x->fact, axis));
    return known ? tz_dim_at(x->fact, axis).value : TZ_UNKNOWN;
}

/* Each of these fails the builder, and returns false, unless the node's input is as described. */
bool tz_tfl_has_rank(tz_builder *b, const tz_tfl_node *n, int input, int least, int most);
/* Known before a run, with at most `capacity` integers; `count` is NULL if it needs that many. */
bool tz_tfl_has_ints(tz_builder *b, const tz_tfl_node *n, int input, int64_t *values, int capacity,
                     int *count);
/* Counts a negative `*axis` from the end. */
bool tz_tfl_has_axis(tz_builder *b, int64_t *axis, int rank);

/* `x` with a number of its own type as the second input. */
tz_value *tz_tfl_with(tz_builder *b, const char *spelling, tz_value *x, double number);
tz_value *tz_tfl_clip(tz_builder *b, tz_value *x, double low, double high);
/* Moves floats away from zero, so that truncating them then rounds, with ties away from zero. */
tz_value *tz_tfl_nudge(tz_builder *b, tz_value *x);
tz_value *tz_tfl_transpose(tz_builder *b, tz_value *x, const int64_t *perm, int rank);
#define TRANSPOSE(b, x, ...)                               \
    tz_tfl_transpose(b, x, (const int64_t[]){__VA_ARGS__}, \
                     TZ_COUNT(((const int64_t[]){__VA_ARGS__})))
tz_value *tz_tfl_move_axis(tz_builder *b, tz_value *x, int from, int to);
/* Elements begin to end - 1 along one axis. */
tz_value *tz_tfl_range(tz_builder *b, tz_value *x, int axis, int64_t begin, int64_t end);
/* The integers of `x` as a vector of int64. */
tz_value *tz_tfl_indices(tz_builder *b, tz_value *x);
/* TFLite lets a list name an axis twice, and ONNX does not. */
tz_value *tz_tfl_distinct_axes(tz_builder *b, tz_value *given, int rank);
/* The sizes of the axes begin to end - 1. */
tz_value *tz_tfl_shape(tz_builder *b, tz_value *x, int begin, int end);
/* The size of one axis, as a scalar. */
tz_value *tz_tfl_length(tz_builder *b, tz_value *x, int axis);
/* The int64 numbers from 0 up to a scalar. */
tz_value *tz_tfl_count_to(tz_builder *b, tz_value *end);
/* From a pair for each axis to ONNX's order: all before, then all after. */
tz_value *tz_tfl_pads(tz_builder *b, tz_value *pairs);

/* ---- Quantised numbers ---- */

/* Whether it holds 8-bit or 16-bit codes of real numbers. */
static inline bool tz_tfl_is_coded(const tz_tfl_tensor *t) {
    return t->scale > 0 && tz_is_integer(t->dtype) && tazza_dtype_size(t->dtype) <= 2;
}
/* Fails the builder, and returns false, unless the first output and inputs all do. */
bool tz_tfl_all_coded(tz_builder *b, const tz_tfl_node *n, int inputs);

typedef struct tz_tfl_bounds {
    double low, high;
} tz_tfl_bounds;

tz_tfl_bounds tz_tfl_activation_bounds(tz_builder *b, int activation);
/* The codes that real bounds give in a tensor, within its type. */
tz_tfl_bounds tz_tfl_code_bounds(const tz_tfl_tensor *t, tz_tfl_bounds real);
/* A fused activation, on numbers of the type of `t`: reals, integers or codes. */
tz_value *tz_tfl_activate(tz_builder *b, tz_value *x, const tz_tfl_tensor *t, int activation);

/* The codes less their zero point, in int32. */
tz_value *tz_tfl_centred(tz_builder *b, const tz_tfl_tensor *t);
/* int32 times a factor, rounded twice. */
tz_value *tz_tfl_rescale(tz_builder *b, tz_value *x, double factor);
/* int32 below 2^30 in size, over 2^bits, with ties away from zero. */
tz_value *tz_tfl_shift(tz_builder *b, tz_value *x, int bits);
/* From centred int32 to the codes of `t`, within real bounds. */
tz_value *tz_tfl_encode(tz_builder *b, tz_value *x, const tz_tfl_tensor *t, tz_tfl_bounds real);
/* Any tensor's real numbers, in float32; NULL gives NULL. */
tz_value *tz_tfl_real(tz_builder *b, const tz_tfl_tensor *t);
/* The same for the weights of an operator on floats. */
tz_value *tz_tfl_weights(tz_builder *b, const tz_tfl_tensor *t);
/* From real numbers to the elements of a tensor. */
tz_value *tz_tfl_quantize(tz_builder *b, tz_value *x, const tz_tfl_tensor *t);
/* An input in the codes of the first output, converted in float32 if their scales differ. */
tz_value *tz_tfl_recoded(tz_builder *b, const tz_tfl_node *n, int input);
tz_data *tz_tfl_new_table(const tz_tfl_node *n, tazza_dtype dtype, int64_t count);
/* The entry of a table at the unsigned value of each 8-bit or 16-bit element of `x`. */
tz_value *tz_tfl_look_up(tz_builder *b, tz_value *x, const tz_data *table);

#endif
