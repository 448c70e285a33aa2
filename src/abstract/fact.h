/* Abstract values: what is known of a value before a run. */
#ifndef TZ_ABSTRACT_FACT_H
#define TZ_ABSTRACT_FACT_H

#include "abstract/dim.h"
#include "tensor/data.h"

enum {
    TZ_UNKNOWN = -1,      /* of a rank or a length */
    TZ_MAX_ELEMENTS = 64, /* the largest tensor that carries symbolic elements */
};

typedef enum tz_fact_kind {
    TZ_FACT_ANY,   /* nothing is known */
    TZ_FACT_NEVER, /* no value arrives: the result of a branch that cannot finish */
    TZ_FACT_SCALAR,
    TZ_FACT_TENSOR,
    TZ_FACT_TUPLE,
    TZ_FACT_LIST,
    TZ_FACT_MAP,
    TZ_FACT_OPTIONAL, /* none, or its one item; one known to be full is just that item's fact */
    TZ_FACT_NONE,
    TZ_FACT_REFERENCE,
    TZ_FACT_FUNCTION,
} tz_fact_kind;

/* Immutable once shared, and in an arena. */
typedef struct tz_fact tz_fact;
struct tz_fact {
    tz_fact_kind kind;
    /* Of a tensor or scalar. Of a list, that of its tensors, so that an empty one has a type. */
    tazza_dtype dtype;
    int rank; /* or TZ_UNKNOWN */
    const tz_dim *dims;
    const tz_data *value;   /* the whole value, or NULL; it may be unaligned, as constants are */
    const tz_dim *elements; /* of a small integer or bool tensor known in part, or NULL */
    /* A tuple or list has `length` items or, if that is TZ_UNKNOWN, one that covers them all. A map
     * of TZ_UNKNOWN length has two: the fact of any key, and of any value (a scalar, where a run
     * holds the values in one tensor); another has a key and a value for each entry. An optional or
     * a reference has one. A function with a name has the arguments bound so far, and one without
     * is the union of its items. */
    int64_t length;
    const tz_fact *const *items;
    const char *name; /* of a function; or a reference's key, if that is known */
};

extern const tz_fact tz_fact_any, tz_fact_never, tz_fact_none;

/* Arrays are copied. NULL `dims` makes every dimension unknown. The results are not const, so that
 * the maker can add `elements` or a `value`. */
tz_fact *tz_fact_tensor(tz_arena *arena, tazza_dtype dtype, int rank, const tz_dim *dims);
tz_fact *tz_fact_scalar(tz_arena *arena, tazza_dtype dtype);
tz_fact *tz_fact_list(tz_arena *arena, tazza_dtype dtype, int64_t length,
                      const tz_fact *const *items);
tz_fact *tz_fact_map(tz_arena *arena, const tz_fact *key, const tz_fact *value);
tz_fact *tz_fact_optional(tz_arena *arena, const tz_fact *item);
/* Any kind that has items; as many are copied as tz_fact_item_count will say. */
tz_fact *tz_fact_container(tz_arena *arena, tz_fact_kind kind, int64_t length,
                           const tz_fact *const *items);
/* A shallow copy, to change. */
tz_fact *tz_fact_copy(tz_arena *arena, const tz_fact *fact);
/* The kind, type and shape of `data`, and `data` itself (borrowed) as the value if `with_value`. */
tz_fact *tz_fact_of(tz_arena *arena, const tz_data *data, bool with_value);

/* A negative axis counts from the end. The rank must be known and the axis in range. */
static inline tz_dim tz_dim_at(const tz_fact *f, int axis) {
    return f->dims[axis < 0 ? axis + f->rank : axis];
}
/* True for a tensor whose dimensions are all constants, which go to `dims` unless that is NULL. */
bool tz_fact_is_static(const tz_fact *fact, int64_t *dims);
/* The number of elements of a static tensor, else TZ_UNKNOWN. */
int64_t tz_fact_count(const tz_fact *fact);
/* An element of an integer or bool tensor, from its value or its elements; else unknown. */
tz_dim tz_fact_element(const tz_fact *fact, int64_t index);

/* The size of `items`. */
int64_t tz_fact_item_count(const tz_fact *fact);

/* Changes each dimension and symbolic element, at any depth; `fact` itself if none changed. */
typedef tz_dim tz_dim_change(void *context, tz_dim d);
const tz_fact *tz_fact_change_dims(tz_arena *arena, const tz_fact *fact, tz_dim_change *change,
                                   void *context);
/* Gives a tensor whose elements are all constants its value. */
const tz_fact *tz_fact_settle(tz_arena *arena, const tz_fact *fact);

/* The same knowledge: here, unknown dimensions match. */
bool tz_fact_equal(const tz_fact *a, const tz_fact *b);
uint64_t tz_fact_hash(const tz_fact *fact);
/* The least fact that covers both; `a` itself if it already does. Joining again and again reaches a
 * fixed point. The error names both sides and the path to the part that clashes. */
tazza_status tz_fact_join(tz_arena *arena, const tz_fact *a, const tz_fact *b, const tz_fact **out,
                          tazza_error *err);
/* Forgets values and elements, and keeps types and shapes. */
const tz_fact *tz_fact_broaden(tz_arena *arena, const tz_fact *fact);
/* Forgets only those of tensors, and of no tensor behind a reference. */
const tz_fact *tz_fact_broaden_tensors(tz_arena *arena, const tz_fact *fact);
/* A deep copy, which holds or copies the values too. */
const tz_fact *tz_fact_clone(tz_arena *arena, const tz_fact *fact);

/* "float32[N,3]" */
tz_label tz_show(const tz_fact *fact);

typedef enum tz_fact_view {
    TZ_VIEW_TYPE = 1 << 0,
    TZ_VIEW_SHAPE = 1 << 1,
    TZ_VIEW_VALUE = 1 << 2,
} tz_fact_view;

/* Like snprintf, with the chosen views: "int64[2]={N,3}". */
size_t tz_fact_print(const tz_fact *fact, unsigned views, char *buffer, size_t capacity);

#endif
