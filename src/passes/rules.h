/* The rules that tz_simplify applies. Each is a tz_rule whose argument is the tz_pass. */
#ifndef TZ_PASSES_RULES_H
#define TZ_PASSES_RULES_H

#include "base/table.h"
#include "passes/match.h"

typedef struct tz_pass {
    int64_t *budget; /* bytes of new constants that the whole model may still get */
    /* The rest lasts for one walk over one graph. */
    tz_arena *scratch;
    int *right_factor_uses; /* by a value's id: how often it is the second input of a MatMul */
    int known_values;       /* the length of that array */
    tz_table seen;          /* nodes, by what they compute */
    tz_text key;
    bool inlined;
} tz_pass;

/* False, and nothing is taken, if the budget does not cover `bytes`. */
static inline bool tz_spend(const tz_pass *pass, int64_t bytes) {
    if (bytes > *pass->budget) return false;
    *pass->budget -= bytes;
    return true;
}

/* The budget of a model, which grows with the constants that it came with. */
int64_t tz_constant_budget(tz_graph *graph);
/* Must come before a walk with tz_fold. */
void tz_prepare_fold(tz_pass *pass, const tz_graph *graph);

tz_rule tz_fold;
tz_rule tz_drop_identity;
tz_rule tz_simplify_reshape;
tz_rule tz_absorb_pad;
tz_rule tz_merge_duplicate;
tz_rule tz_inline_if;
tz_rule tz_fold_affine;
tz_rule tz_recognise_softmax;
tz_rule tz_recognise_gelu;
tz_rule tz_recognise_hard_swish;
tz_rule tz_recognise_norm;
tz_rule tz_recognise_attention;
tz_rule tz_recognise_integer_product;
tz_rule tz_recognise_coded_product;
tz_rule tz_recognise_requantization;

/* Gives the node's subgraphs their own copy of each constant that they capture. */
void tz_push_constants(tz_arena *arena, const tz_node *node);
/* Removes the captures that none of the node's subgraphs reads. Their uses must be counted. */
void tz_drop_unused_captures(tz_node *node);

#endif
