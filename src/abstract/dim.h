/* Symbolic integers: dimensions, and the elements of tensors that hold shapes. */
#ifndef TZ_ABSTRACT_DIM_H
#define TZ_ABSTRACT_DIM_H

#include "base/table.h"

/* Immutable, and passed by value. It is a constant, an expression over symbols in normal form, or
 * unknown. Symbols stand for sizes, so they are never negative; expressions may be. */
typedef struct tz_dim {
    int64_t value;              /* the constant, when `expr` is NULL */
    const struct tz_expr *expr; /* in an arena */
    /* Where it came from, as in `axis 1 of input "x"`, or NULL. Only messages read it. Arithmetic
     * passes on the origin of its first operand that has one. */
    const char *origin;
} tz_dim;

static inline tz_dim tz_dim_of(int64_t value) { return (tz_dim){.value = value}; }
static inline bool tz_dim_is_const(tz_dim d) { return !d.expr; }
static inline bool tz_dim_is(tz_dim d, int64_t value) { return !d.expr && d.value == value; }

/* Any integer. Two unknowns are not known to be equal. */
tz_dim tz_dim_unknown(void);
bool tz_dim_is_unknown(tz_dim d);
/* Symbols of one name are the same symbol. The name is copied. */
tz_dim tz_dim_symbol(tz_arena *arena, const char *name);
/* Of two symbols that turn out to be equal, the one of lower `precedence` stays. */
tz_dim tz_dim_ranked_symbol(tz_arena *arena, const char *name, int64_t precedence);
/* The name of a lone symbol, else NULL. */
const char *tz_dim_name(tz_dim d);
/* A size that only a run settles, such as how many elements are not zero. It equals itself. */
tz_dim tz_dim_data_symbol(tz_arena *arena, int64_t id);
/* True if it is unknown or holds a data symbol. */
bool tz_dim_depends_on_data(tz_dim d);
/* True if it is unknown or holds a data symbol whose id is `id` or above. */
bool tz_dim_is_newer(tz_dim d, int64_t id);
/* A deep copy, with its origin. */
tz_dim tz_dim_clone(tz_arena *arena, tz_dim d);
uint64_t tz_dim_hash(tz_dim d);

/* Exact arithmetic. The result is unknown if an operand is, on overflow or division by zero, and
 * when an expression grows too large to be of use. Constants allocate nothing. A quotient is exact
 * wherever its divisor is not zero, so n // n is 1. */
tz_dim tz_dim_add(tz_arena *arena, tz_dim a, tz_dim b);
tz_dim tz_dim_sub(tz_arena *arena, tz_dim a, tz_dim b);
tz_dim tz_dim_mul(tz_arena *arena, tz_dim a, tz_dim b);
tz_dim tz_dim_floor_div(tz_arena *arena, tz_dim a, tz_dim b);
tz_dim tz_dim_ceil_div(tz_arena *arena, tz_dim a, tz_dim b);
tz_dim tz_dim_mod(tz_arena *arena, tz_dim a, tz_dim b); /* with the divisor's sign */
tz_dim tz_dim_min(tz_arena *arena, tz_dim a, tz_dim b);
tz_dim tz_dim_max(tz_arena *arena, tz_dim a, tz_dim b);
tz_dim tz_dim_product(tz_arena *arena, const tz_dim *dims, int count);
/* The size that two sizes broadcast to, given that they do. */
tz_dim tz_dim_broadcast(tz_arena *arena, tz_dim a, tz_dim b);

/* Of two that are equal, the one that says more. */
tz_dim tz_dim_simpler(tz_dim a, tz_dim b);

/* Each is true only if it holds for every value of the symbols. */
bool tz_dim_equal(tz_dim a, tz_dim b);
bool tz_dim_conflicts(tz_arena *arena, tz_dim a, tz_dim b);
bool tz_dim_at_most(tz_arena *arena, tz_dim a, tz_dim b);
bool tz_dim_one_implies(tz_arena *arena, tz_dim a, tz_dim b); /* b is 1 wherever a is */
/* Like tz_dim_at_most, for estimates: it takes every factor of a term to be at least 1. */
bool tz_dim_at_most_unless_empty(tz_arena *arena, tz_dim a, tz_dim b);

/* A Python expression, with "?" for what depends on data. */
void tz_dim_print(tz_text *text, tz_dim d);
tz_label tz_show_dim(tz_dim d);
/* Reads such an expression; unknown if the text is none. `symbols` maps the names that it may use
 * to their tz_dim, or is NULL to allow any. */
tz_dim tz_dim_parse(tz_arena *arena, const char *text, const tz_table *symbols);
/* An ASCII identifier that is neither a Python keyword, nor min or max. */
bool tz_is_symbol_name(const char *name);
bool tz_is_name_character(char c);

#endif
