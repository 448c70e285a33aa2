/* Looking back from a node, for the patterns that passes replace. A NULL value or node matches
 * nothing, so calls can be chained. */
#ifndef TZ_PASSES_MATCH_H
#define TZ_PASSES_MATCH_H

#include "graph/builder.h"
#include "ops/ops.h"

/* The node whose first output `value` is, if it is an `op`. */
tz_node *tz_made_by(const tz_value *value, const tz_op *op);
/* The same, if nothing else reads `value` than its one user. */
tz_node *tz_solely_made_by(const tz_value *value, const tz_op *op);
/* The input of a binary node that is not `known`; NULL if neither is. */
tz_value *tz_other_input(const tz_node *node, const tz_value *known);
/* If `*value` is a binary `op` of a constant, and has one user: moves it to the other input, and
 * gives the constant. That must come second, unless the operator commutes. */
const tz_data *tz_step_back(tz_value **value, const tz_op *op);
/* True if any output after the first is read. */
bool tz_uses_later_outputs(const tz_node *node);

/* TZ_UNKNOWN for all but a tensor of known rank. */
int tz_rank_of(const tz_value *value);
/* True if both are tensors that certainly have one shape. */
bool tz_same_dims(const tz_value *a, const tz_value *b);
/* The tensor, if `value` is a constant one. */
const tz_data *tz_constant_of(const tz_value *value);
/* Reads a float constant of one element, whatever its rank. */
bool tz_match_scalar(const tz_value *value, double *out);
bool tz_is_scalar(const tz_value *value, double expected);
/* x, if `value` is x times or over a scalar and has x's rank. `*factor` is multiplied by it. */
tz_value *tz_match_scaled(const tz_value *value, double *factor);

/* The weights of a Conv, a MatMul or a plain Gemm, looking through a Transpose of a matrix; or
 * NULL. Tells whether the matrix there has a row for each column of the result. */
const tz_value *tz_match_product(const tz_node *node, bool *transposed);

/* The permutation of a Transpose of known rank. */
bool tz_match_perm(const tz_node *transpose, int64_t *perm);
/* Makes `perm` do what `first` does, and then what it did itself. */
void tz_prepend_perm(int rank, const int64_t *first, int64_t *perm);
bool tz_is_identity_perm(int rank, const int64_t *perm);
/* Sets an attribute to a copy of `values`. */
void tz_set_ints(tz_arena *arena, tz_node *node, const char *name, const int64_t *values,
                 int64_t count);

/* Sets an input, which may lie past the last, of a node that has no captures. */
void tz_set_input(tz_arena *arena, tz_node *node, int input, tz_value *value);
/* For a `producer` that was edited to do the work of `node`, its only user, too. Returns true. */
bool tz_absorb(tz_node *producer, const tz_node *node);
/* Replaces the first output of `node`, and returns true. */
bool tz_become(const tz_node *node, tz_value *value);

#endif
