/* What elementwise operators share: walking broadcast operands, and applying a formula. */
#ifndef TZ_OPS_MATH_ELEMENTWISE_H
#define TZ_OPS_MATH_ELEMENTWISE_H

#include "ops/support.h"

enum {
    TZ_MAX_OPERANDS = 3,
    TZ_CHUNK = 256, /* elements that are widened at a time */
};

/* A walk over a non-empty shape in C order, a chunk at a time, with the place in each operand.
 * `for (tz_walk w = tz_walk_start(out, in, 2); w.count; tz_walk_next(&w))` */
typedef struct tz_walk {
    int64_t position, count; /* the chunk, in the result */
    int64_t at[TZ_MAX_OPERANDS], step[TZ_MAX_OPERANDS];
    int rank, operand_count;
    int64_t dims[TZ_MAX_RANK], index[TZ_MAX_RANK], strides[TZ_MAX_OPERANDS][TZ_MAX_RANK];
} tz_walk;

/* An operand broadcasts to the shape of `result`, or has one element, or is NULL. */
tz_walk tz_walk_start(const tz_data *result, const tz_data *const *operands, int count);
void tz_walk_next(tz_walk *walk);

/* Moves `count` elements, which start at `at` and lie `step` apart, to and from wide arrays. */
void tz_load_reals(const tz_data *t, int64_t at, int64_t step, int64_t count, double *to);
void tz_load_integers(const tz_data *t, int64_t at, int64_t step, int64_t count, int64_t *to);
void tz_store_reals(const tz_data *t, int64_t at, int64_t count, const double *from);
void tz_store_integers(const tz_data *t, int64_t at, int64_t count, const int64_t *from);

/* One function of an element, or of two, for each class of type. Integers without a function of
 * their own go through the real one. */
typedef struct tz_formula {
    double (*unary)(double x);
    double (*binary)(double a, double b);
    double (*tuned)(double x, const double *parameters);
    double parameters[2];
    int64_t (*integer_unary)(int64_t x);
    int64_t (*integer)(int64_t a, int64_t b);
    uint64_t (*natural)(uint64_t a, uint64_t b); /* for uint64, and for all if `integer` is NULL */
} tz_formula;

/* `b` may be NULL, and `a` may be `result` itself. */
void tz_apply(const tz_formula *formula, const tz_data *a, const tz_data *b, const tz_data *result);
/* A whole kernel: applies the formula to inputs 0 and 1. */
tazza_status tz_map(const tz_call *call, tz_formula formula);

/* Output 0 has the inputs' broadcast shape, and the type of input 0 or bool. */
tazza_status tz_infer_arithmetic(tz_infer *cx);
tazza_status tz_infer_predicate(tz_infer *cx);

/* Computes one symbolic element from one of each input; an absent input's is unknown. */
typedef tz_dim tz_element_rule(tz_infer *cx, const tz_dim *x);
/* Gives output 0, which has its shape, the elements that follow from the inputs' symbolic ones. */
void tz_infer_elements(tz_infer *cx, tz_element_rule *rule);
/* Room for the symbolic elements of output 0, for the caller to fill; NULL if it can have none. */
tz_dim *tz_output_elements(tz_infer *cx);
/* `d`, or unknown where arithmetic in `dtype` might have wrapped it. Sizes fit in 32 bits. */
tz_dim tz_dim_within(tz_arena *arena, tz_dim d, tazza_dtype dtype);

/* Defines tz_op_ID, whose kernel is tz_map on the formula with the given fields. */
#define TZ_ELEMENTWISE_OP(id, ...) TZ_DIFFERENTIABLE_OP(id, NULL, __VA_ARGS__)
#define TZ_DIFFERENTIABLE_OP(id, op_gradient, op_name, op_schema, op_attributes, op_flags, \
                             op_infer, op_doc, ...)                                        \
    static tazza_status id##_reference(const tz_call *call) {                              \
        return tz_map(call, (tz_formula){__VA_ARGS__});                                    \
    }                                                                                      \
    const tz_op tz_op_##id = {                                                             \
        .name = (op_name),                                                                 \
        .schema = (op_schema),                                                             \
        .attributes = (op_attributes),                                                     \
        .doc = (op_doc),                                                                   \
        .flags = TZ_OP_ELEMENTWISE | TZ_OP_ANY_RANK | (op_flags),                          \
        .infer = (op_infer),                                                               \
        .reference = id##_reference,                                                       \
        .gradient = TZ_GRADIENT(op_gradient),                                              \
    }

/* Defines ID_infer: `shape`, then symbolic elements by ID_element. */
#define TZ_SYMBOLIC_INFER(id, shape)               \
    static tazza_status id##_infer(tz_infer *cx) { \
        TZ_TRY(shape(cx));                         \
        tz_infer_elements(cx, id##_element);       \
        return TAZZA_OK;                           \
    }

/* ---- For compositions ---- */

/* `x` itself if it has that type already, or is NULL. */
tz_value *tz_emit_as(tz_builder *b, tz_value *x, tazza_dtype dtype);
/* A 16-bit float as float32, so that a composition rounds only once; anything else as it is. */
tz_value *tz_emit_widened(tz_builder *b, tz_value *x);
/* `x` times a constant; `x` itself if that is 1. */
tz_value *tz_emit_scaled(tz_builder *b, tz_value *x, double factor);

/* ---- Outputs that attributes describe ---- */

/* Gives output 0 the sizes in the attribute `shape`, if a tensor can have them. */
tazza_status tz_infer_listed(tz_infer *cx, tazza_dtype dtype);
/* Reads an attribute that names an element type, refusing a number that is none. An attribute that
 * is absent or zero gives `fallback`. */
tazza_status tz_infer_dtype_attr(tz_infer *cx, const char *name, tazza_dtype fallback,
                                 tazza_dtype *out);

#endif
