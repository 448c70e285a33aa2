/* Abstract values, which say what is known of a value before a run, and the analysis of a model.
 * The conventions are those of tazza.h. */
#ifndef TAZZA_ABSTRACT_H
#define TAZZA_ABSTRACT_H

#include "tazza.h"

#ifdef __cplusplus
extern "C" {
#endif

/* ---- Abstract values ---- */

/* An integer that need not be known: `{.value = 3}` or `{.expression = "(H + 1) // 2"}`. */
typedef struct tazza_dim {
    int64_t value; /* when `expression` is NULL */
    /* Python over integers and symbols, with + - * // % min and max; or "?" if only a run can tell.
     * Symbols are never negative. The library gives expressions back in a normal form. */
    const char *expression;
} tazza_dim;

typedef enum tazza_abstract_kind {
    TAZZA_ABSTRACT_ANY = 0,   /* covers every value */
    TAZZA_ABSTRACT_NEVER = 1, /* covers no value */
    TAZZA_ABSTRACT_SCALAR = 2,
    TAZZA_ABSTRACT_TENSOR = 3,
    TAZZA_ABSTRACT_TUPLE = 4,
    TAZZA_ABSTRACT_LIST = 5,
    TAZZA_ABSTRACT_MAP = 6,
    TAZZA_ABSTRACT_OPTIONAL = 7,
    TAZZA_ABSTRACT_NONE = 8,
    TAZZA_ABSTRACT_REFERENCE = 9, /* a tensor that can be written */
    TAZZA_ABSTRACT_FUNCTION = 10,
} tazza_abstract_kind;

/* Immutable, so threads may share it. Functions copy what they are given, and the caller frees
 * each result that is not const. One nests at most 64 deep, and has at most 2^20 parts in all. */
typedef struct tazza_abstract tazza_abstract;

/* `value` points to one element of the type, or is NULL if that is not known. */
TAZZA_API tazza_status tazza_abstract_scalar(tazza_dtype dtype, const void *value,
                                             tazza_abstract **out, tazza_error *err);
/* `rank` is -1 if it is not known. `elements` is NULL, or has every element of an integer or bool
 * tensor of fixed shape and of 64 elements at most. */
TAZZA_API tazza_status tazza_abstract_tensor(tazza_dtype dtype, int rank, const tazza_dim *dims,
                                             const tazza_dim *elements, tazza_abstract **out,
                                             tazza_error *err);
/* All that can be said of a real value. */
TAZZA_API tazza_status tazza_abstract_constant(const tazza_value *value, tazza_abstract **out,
                                               tazza_error *err);
/* Any other kind, from its parts. `length` is -1 where it is not known.
 *
 *   tuple, list       `length` elements; or, for -1, one part that covers them all
 *   map               a key and a value for each of `length` entries; or, for -1, one such pair
 *   optional          its content, with a length of 1
 *   reference         a tensor, with a length of 1; `name` is its key, or NULL if that is not known
 *   function          `length` arguments that it has captured or been given so far, and a `name`;
 *                     a union, which has no name and whose parts are functions, comes from a join
 *   any, never, none  no parts */
TAZZA_API tazza_status tazza_abstract_create(tazza_abstract_kind kind, const char *name,
                                             const tazza_abstract *const *parts, int64_t length,
                                             tazza_abstract **out, tazza_error *err);
TAZZA_API void tazza_abstract_free(tazza_abstract *a);

/* Pointers that these return live as long as `a`. */
TAZZA_API tazza_abstract_kind tazza_abstract_kind_of(const tazza_abstract *a);
TAZZA_API tazza_dtype tazza_abstract_dtype(const tazza_abstract *a);
TAZZA_API int tazza_abstract_rank(const tazza_abstract *a);
TAZZA_API const tazza_dim *tazza_abstract_dims(const tazza_abstract *a);
/* Those of a small integer or bool tensor that is known at least in part; else NULL. */
TAZZA_API const tazza_dim *tazza_abstract_elements(const tazza_abstract *a);
TAZZA_API int64_t tazza_abstract_length(const tazza_abstract *a);
TAZZA_API const char *tazza_abstract_name(const tazza_abstract *a);
/* One of the parts that tazza_abstract_create lists; NULL past the last. */
TAZZA_API const tazza_abstract *tazza_abstract_part(const tazza_abstract *a, size_t index);
/* An element of a tuple or list of known length. A negative index counts from the end. */
TAZZA_API tazza_status tazza_abstract_index(const tazza_abstract *a, int64_t index,
                                            const tazza_abstract **out, tazza_error *err);

/* The real value, or NULL unless all of it is known. A scalar gives a tensor of rank 0, and a tuple
 * a list. A map's keys must be scalars of one type. */
TAZZA_API tazza_status tazza_abstract_value(const tazza_abstract *a, tazza_value **out,
                                            tazza_error *err);

typedef enum tazza_abstract_view {
    TAZZA_VIEW_ALL = 0,   /* tuple(int64=1, float32[N,3]) */
    TAZZA_VIEW_TYPE = 1,  /* tuple(int64, float32) */
    TAZZA_VIEW_SHAPE = 2, /* tuple((), [N,3]) */
} tazza_abstract_view;

/* Like snprintf, it writes what fits and returns the size of the whole text. */
TAZZA_API size_t tazza_abstract_text(const tazza_abstract *a, tazza_abstract_view view,
                                     char *buffer, size_t capacity);

/* Whether both say the same. Equal ones have one hash, which may change between releases. */
TAZZA_API bool tazza_abstract_equal(const tazza_abstract *a, const tazza_abstract *b);
TAZZA_API uint64_t tazza_abstract_hash(const tazza_abstract *a);

TAZZA_API tazza_status tazza_abstract_clone(const tazza_abstract *a, tazza_abstract **out,
                                            tazza_error *err);
/* The least one that covers both. A failure names both, and the path to the parts that clash. */
TAZZA_API tazza_status tazza_abstract_join(const tazza_abstract *a, const tazza_abstract *b,
                                           tazza_abstract **out, tazza_error *err);
/* Forgets values, and keeps types, shapes and a map's keys. */
TAZZA_API tazza_status tazza_abstract_broaden(const tazza_abstract *a, tazza_abstract **out,
                                              tazza_error *err);
/* Forgets the values of tensors alone: scalars and references keep theirs. */
TAZZA_API tazza_status tazza_abstract_partial_broaden(const tazza_abstract *a, tazza_abstract **out,
                                                      tazza_error *err);

/* Puts 1 on the given axes of a shape, or on all if none is given. `shape` is a tuple or list of
 * known integers, or a tensor of known rank, and the result is of its kind. `axes` is a known
 * integer, or a tuple or list of them. */
TAZZA_API tazza_status tazza_abstract_reduce_shape(const tazza_abstract *shape,
                                                   const tazza_abstract *axes, tazza_abstract **out,
                                                   tazza_error *err);
/* What a function gives for these arguments, which follow those that it has. Its name must be an
 * operator, with any attributes: "Concat axis=1". A union gives the join of its members' results.
 * An `output_count` above 1 gives a tuple. */
TAZZA_API tazza_status tazza_abstract_call(const tazza_abstract *function,
                                           const tazza_abstract *const *arguments, size_t count,
                                           int output_count, tazza_abstract **out,
                                           tazza_error *err);

/* ---- Analysing a model ---- */

/* The shape that an input is to have. Other inputs that share its symbols follow it. */
typedef struct tazza_input_shape {
    const char *name;
    int rank;
    const tazza_dim *dims;
} tazza_input_shape;

/* The library owns the next three structs, and later releases may add fields at their ends. */

typedef struct tazza_analysis_value {
    const char *name; /* the model's own; NULL for one that reading the file added */
    const tazza_abstract *abstract;
    bool stored; /* a constant, or an input's default */
    float scale; /* as in tazza_port, for an input or an output */
    int32_t zero_point;
    /* Of a tuple or list that the graph holds item by item: those, and then NULL. Else NULL. */
    const struct tazza_analysis_value *const *items;
} tazza_analysis_value;

typedef struct tazza_analysis_node {
    const char *name; /* or NULL */
    const char *op;
    const tazza_analysis_value *const *inputs, *const *outputs; /* NULL where one is absent */
    size_t input_count, output_count;
    int64_t parameters; /* those that no earlier node reads */
    tazza_dim multiply_adds;
} tazza_analysis_node;

typedef struct tazza_analysis {
    const tazza_analysis_value *const *inputs; /* those without a default */
    const tazza_analysis_value *const *outputs;
    const tazza_analysis_value *const *values; /* all others that have a name, outputs too */
    const tazza_analysis_node *const *nodes;   /* of the main graph, in running order */
    size_t input_count, output_count, value_count, node_count;
    /* The elements of stored tensors, but for scalars and tensors of int64, bool or strings. */
    int64_t parameters, parameter_bytes;
    tazza_dim multiply_adds;
    /* The most that computed tensors and inputs take at once, if the nodes run as they stand. */
    tazza_dim peak_bytes;
} tazza_analysis;

/* Infers the model again with the given shapes, and runs nothing. The result does not depend on the
 * model, which may be freed. */
TAZZA_API tazza_status tazza_model_analyze(const tazza_model *model,
                                           const tazza_input_shape *shapes, size_t shape_count,
                                           tazza_analysis **out, tazza_error *err);
TAZZA_API void tazza_analysis_free(tazza_analysis *analysis);

#ifdef __cplusplus
}
#endif
#endif
