/* The normal form behind tz_dim: a polynomial, with integer coefficients, over atoms. */
#ifndef TZ_ABSTRACT_EXPR_H
#define TZ_ABSTRACT_EXPR_H

#include "abstract/dim.h"

/* An expression past one of these becomes unknown, so that each operation takes bounded time. The
 * last counts the atoms of the whole tree, and so also bounds the depth of every recursion here. */
enum { TZ_MAX_TERMS = 24, TZ_MAX_DEGREE = 8, TZ_MAX_OPERANDS = 16, TZ_MAX_ATOMS = 160 };
enum { TZ_MAX_ATOM_DEPTH = 12 };

/* A `low` of -INT64_MAX or a `high` of INT64_MAX is no bound at all. */
typedef struct tz_interval {
    int64_t low, high;
} tz_interval;

/* Worked out once, when an atom or expression is made. */
typedef struct tz_traits {
    uint64_t hash;
    tz_interval range;
    int64_t newest_data; /* the greatest id of a data symbol inside, or -1 */
    int atoms, depth;
} tz_traits;

typedef enum tz_atom_kind {
    TZ_ATOM_SYMBOL,
    TZ_ATOM_DATA,
    TZ_ATOM_QUOTIENT, /* of two operands, rounded down */
    TZ_ATOM_MIN,
    TZ_ATOM_MAX,
    TZ_ATOM_BROADCAST, /* of sizes that are all 1 or the result */
} tz_atom_kind;

typedef struct tz_atom {
    tz_atom_kind kind;
    const char *name;
    int64_t id; /* of a data symbol; or a symbol's precedence, which is no part of its identity */
    int count;
    const tz_dim *operands; /* sorted, except in a quotient */
    tz_traits traits;
} tz_atom;

typedef struct tz_term {
    int64_t coefficient;
    int degree;
    const tz_atom *factors[TZ_MAX_DEGREE]; /* sorted */
} tz_term;

/* Terms are in graded lexicographic order, greatest first, so a constant comes last. */
typedef struct tz_expr {
    tz_traits traits;
    int count; /* 0 only in the unknown one */
    const tz_term *terms;
} tz_expr;

/* A polynomial under construction, on the stack. It has failed once anything overflowed. */
typedef struct tz_sum {
    bool failed;
    int count;
    tz_term terms[TZ_MAX_TERMS];
} tz_sum;

static inline void tz_sum_clear(tz_sum *sum) {
    sum->failed = false;
    sum->count = 0;
}
void tz_sum_add_term(tz_sum *sum, const tz_term *term, int64_t scale);
void tz_sum_add(tz_sum *sum, tz_dim d, int64_t scale);
void tz_sum_add_product(tz_sum *sum, const tz_term *term, tz_dim d, int64_t scale);
void tz_sum_difference(tz_sum *sum, tz_dim a, tz_dim b); /* sets it to a - b */
int64_t tz_sum_constant(const tz_sum *sum);
/* The greatest common divisor of the coefficients other than the constant; 0 if there are none. */
int64_t tz_sum_content(const tz_sum *sum);
tz_dim tz_sum_finish(tz_arena *arena, const tz_sum *sum);

/* Removes one factor; false if it has none like that. */
bool tz_term_remove(tz_term *term, const tz_atom *atom);
int tz_term_compare(const tz_term *a, const tz_term *b); /* whatever the coefficients */
int tz_atom_compare(const tz_atom *a, const tz_atom *b);
int tz_dim_compare(tz_dim a, tz_dim b);

/* Makes the atom as it is given, with no simplification. The operands are copied. */
tz_dim tz_atom_create(tz_arena *arena, tz_atom atom);
tz_dim tz_atom_dim(tz_arena *arena, const tz_atom *atom);
/* The atom that `d` is, with nothing added or multiplied; or NULL. */
const tz_atom *tz_dim_atom(tz_dim d);
tz_traits tz_dim_traits(tz_dim d);

tz_interval tz_terms_range(const tz_term *terms, int count);
tz_interval tz_atom_range(const tz_atom *atom); /* of a new one, from its operands */
/* True only if it can be shown for all values of the symbols, in a bounded number of steps. */
bool tz_sum_nonnegative(const tz_sum *sum);

/* The minimum, maximum or broadcast of any number of operands, simplified. */
tz_dim tz_dim_combine(tz_arena *arena, tz_atom_kind kind, const tz_dim *operands, int count);

int64_t tz_gcd(int64_t a, int64_t b);
/* For b != 0, and a quotient that fits. */
static inline int64_t tz_floor_div(int64_t a, int64_t b) {
    return a / b - (a % b != 0 && (a < 0) != (b < 0));
}

static inline tz_dim tz_with_origin(tz_dim d, tz_dim first, tz_dim second) {
    d.origin = first.origin ? first.origin : second.origin;
    return d;
}

#endif
