/* One call of a primitive, and the steps that its translation is written in. After an error, which
 * the builder keeps, each step gives something harmless: a placeholder, a zero, an empty list. */
#ifndef TZ_FORMATS_MINDIR_CALL_H
#define TZ_FORMATS_MINDIR_CALL_H

#include "formats/mindir/reader.h"
#include "ops/math/elementwise.h"
#include "ops/nn/compose.h"

typedef struct tz_mir_call tz_mir_call;

typedef struct tz_mir_rule {
    const char *names; /* of the primitives that share it, with spaces between */
    /* Its inputs in order, as in "x axis|dim=0 keep_dims; mode=max". One that the call lacks is the
     * attribute of any of those names, which is how older releases pass it, or else the default.
     * Those after the semicolon are never inputs. */
    const char *parameters;
    /* Gives the one tensor, or else sets the call's result. */
    tz_value *(*translate)(tz_mir_call *c);
    const char *spelling; /* for the translation's own use */
} tz_mir_rule;

struct tz_mir_call {
    tz_mir_reader *r;
    tz_builder *b;
    const tz_mir_rule *rule;
    const tz_mir_primitive *primitive;
    tz_mir_term **in; /* without the monads at their end, unless the rule has no parameters */
    int count;
    const tz_fact *declared;
    tz_mir_term *result;
};

/* The tables in primitives/, each of which ends with an empty rule. */
// clang-format off
#define TZ_MIR_FAMILIES(X) \
    X(structure) X(scalars) X(elementwise) X(reductions) X(shapes) X(fills) X(indexing) \
    X(subscripts) X(products) X(convolutions) X(pools) X(norms) X(images) X(recurrent) X(losses)
// clang-format on
#define TZ_MIR_DECLARE(family) extern const tz_mir_rule tz_mir_##family[];
TZ_MIR_FAMILIES(TZ_MIR_DECLARE)

/* ---- Arguments, by the first name of their parameter (arguments.c) ---- */

typedef struct tz_mir_ints {
    int count;
    int64_t at[2 * TZ_MAX_RANK];
} tz_mir_ints;

/* NULL if it is absent or None, or if the rule has no such parameter. */
tz_mir_term *tz_mir_find(tz_mir_call *c, const char *name);
/* Those that follow fail if it is absent, unless they say otherwise. */
tz_mir_term *tz_mir_require(tz_mir_call *c, const char *name);
/* A number is a tensor of rank 0, and a tuple or list is its items, stacked. */
tz_value *tz_mir_tensor_of(tz_mir_call *c, tz_mir_term *t);
tz_value *tz_mir_tensor(tz_mir_call *c, const char *name);
/* In that type; NULL if it is absent. */
tz_value *tz_mir_optional(tz_mir_call *c, const char *name, tazza_dtype dtype);
/* As int64 of rank 0, or of rank 1. These need not be known before a run. */
tz_value *tz_mir_index(tz_mir_call *c, const char *name);
tz_value *tz_mir_vector(tz_mir_call *c, const char *name);
/* The items of a tuple or list. */
tz_inputs tz_mir_tensors(tz_mir_call *c, const char *name);

/* These must be known before a run. Integers are clamped to 32 bits, and absent lists are empty. */
double tz_mir_real(tz_mir_call *c, const char *name);
int tz_mir_int(tz_mir_call *c, const char *name);
tz_mir_ints tz_mir_list(tz_mir_call *c, const char *name);
/* One for each of `count` spatial axes, from one number or from the end of a longer list. */
tz_mir_ints tz_mir_spatial(tz_mir_call *c, const char *name, int count);
/* From 0 to rank - 1. */
int tz_mir_axis(tz_mir_call *c, const char *name, int rank);
/* Its place among words such as "pad same valid", from the word in any case or from that place. */
int tz_mir_choice(tz_mir_call *c, const char *name, const char *words);
/* What "format" says, if there is one. */
bool tz_mir_channels_last(tz_mir_call *c);
/* The type that the file declares for the result, or else "dtype" has, or else the fallback. */
tazza_dtype tz_mir_result_type(tz_mir_call *c, tazza_dtype fallback);

/* ---- Nodes (emit.c) ---- */

#define OP(c, spelling, ...) \
    tz_mir_settle((c)->b, tz_emit((c)->b, TZ_IN(__VA_ARGS__), "%s", spelling))
#define INTS(c, ...) TZ_INTS((c)->b, __VA_ARGS__)
/* Records an error, and gives a placeholder. */
#define REFUSE(c, ...) (tz_builder_fail((c)->b, __VA_ARGS__), tz_mir_placeholder((c)->b))

static inline tazza_dtype tz_mir_type(const tz_value *x) { return x->fact->dtype; }
/* It fails unless the rank is known and is at least `least`, which it then gives. */
int tz_mir_rank(tz_mir_call *c, const tz_value *x, int least);
int tz_mir_wrap_axis(tz_mir_call *c, int64_t axis, int rank);
/* It fails, and gives 1, unless the size is known before a run. */
int64_t tz_mir_fixed_size(tz_mir_call *c, const tz_value *x, int axis);
/* "[1,2]", for an attribute. */
tz_label tz_mir_spell(tz_mir_ints ints);

tz_value *tz_mir_cast(tz_mir_call *c, tz_value *x, tazza_dtype dtype);
tz_value *tz_mir_int64(tz_mir_call *c, int64_t number);
tz_value *tz_mir_emit_ints(tz_mir_call *c, tz_mir_ints ints);
/* The sizes of the axes begin to end - 1; and that of one axis, as a scalar. */
tz_value *tz_mir_shape(tz_mir_call *c, tz_value *x, int begin, int end);
tz_value *tz_mir_size(tz_mir_call *c, tz_value *x, int axis);
/* Joins scalars and vectors of int64 into one vector. */
tz_value *tz_mir_join(tz_mir_call *c, tz_inputs parts);
#define JOIN(c, ...) tz_mir_join(c, TZ_IN(__VA_ARGS__))
tz_value *tz_mir_reshape(tz_mir_call *c, tz_value *x, tz_value *shape);
tz_value *tz_mir_transpose(tz_mir_call *c, tz_value *x, tz_mir_ints order);
tz_value *tz_mir_move_axis(tz_mir_call *c, tz_value *x, int from, int to);
/* A vector, with axes of size 1 after it to broadcast along `axis` of a tensor of that rank. */
tz_value *tz_mir_along(tz_mir_call *c, tz_value *vector, int axis, int rank);
/* The int64 numbers from 0 up to a scalar. */
tz_value *tz_mir_count_to(tz_mir_call *c, tz_value *end);
/* A tensor of that shape, with a scalar in each element. */
tz_value *tz_mir_fill(tz_mir_call *c, tz_value *shape, tz_value *scalar);

/* Sets the call's result to a tuple of these, with None for NULL; and gives NULL. */
tz_value *tz_mir_return(tz_mir_call *c, tz_mir_kind item_kind, tz_inputs items);
#define TUPLE(c, ...) tz_mir_return(c, TZ_MIR_TENSOR, TZ_IN(__VA_ARGS__))

/* The type that arithmetic on both has. A number takes a tensor's type, if it is of its class. */
tazza_dtype tz_mir_promote(tz_mir_term *const *terms, int count);

/* ---- Formulas (formula.c) ---- */

/* Emits a text such as "Mul(x, Softmax[axis=1](Add(y, 1)))" in one element type. Its names are
 * operators, the helpers of formula.c, the call's parameters, and $0 to $9 for `values`. */
tz_value *tz_mir_formula(tz_mir_call *c, tazza_dtype dtype, const char *text, tz_inputs values);
/* In the type of the first value. */
tz_value *tz_mir_formula_on(tz_mir_call *c, const char *text, tz_inputs values);
#define FORMULA(c, text, ...) tz_mir_formula_on(c, text, TZ_IN(__VA_ARGS__))

#endif
