/* Proving inequalities: by intervals first, then by replacing atoms with bounds on them. */
#include "abstract/expr.h"

/* ---- Intervals ---- */

static int64_t saturating_mul(int64_t a, int64_t b) {
    int64_t product;
    if (!__builtin_mul_overflow(a, b, &product)) return tz_max(product, -INT64_MAX);
    return (a < 0) == (b < 0) ? INT64_MAX : -INT64_MAX;
}

/* `open` is the value that stands for no bound at this end. */
static int64_t add_ends(int64_t a, int64_t b, int64_t open) {
    int64_t total;
    if (a == open || b == open) return open;
    if (!__builtin_add_overflow(a, b, &total)) return tz_max(total, -INT64_MAX);
    return a < 0 ? -INT64_MAX : INT64_MAX;
}

static tz_interval multiply_ranges(tz_interval a, tz_interval b) {
    int64_t p = saturating_mul(a.low, b.low), q = saturating_mul(a.low, b.high);
    int64_t r = saturating_mul(a.high, b.low), s = saturating_mul(a.high, b.high);
    return (tz_interval){tz_min(tz_min(p, q), tz_min(r, s)), tz_max(tz_max(p, q), tz_max(r, s))};
}

tz_interval tz_terms_range(const tz_term *terms, int count) {
    tz_interval total = {0, 0};
    for (int i = 0; i < count; i++) {
        tz_interval range = tz_dim_traits(tz_dim_of(terms[i].coefficient)).range;
        for (int j = 0; j < terms[i].degree; j++)
            range = multiply_ranges(range, terms[i].factors[j]->traits.range);
        total.low = add_ends(total.low, range.low, -INT64_MAX);
        total.high = add_ends(total.high, range.high, INT64_MAX);
    }
    return total;
}

static tz_interval quotient_range(tz_interval top, tz_interval bottom) {
    if (bottom.low < 0 || bottom.high < 1) return (tz_interval){-INT64_MAX, INT64_MAX};
    int64_t least = tz_max(bottom.low, 1);
    if (top.low >= 0)
        top.low = bottom.high == INT64_MAX ? 0 : top.low / bottom.high;
    else if (top.low > -INT64_MAX)
        top.low = tz_floor_div(top.low, least);
    if (top.high < INT64_MAX) top.high = top.high < 0 ? -1 : top.high / least;
    return top;
}

tz_interval tz_atom_range(const tz_atom *atom) {
    if (!atom->count) return (tz_interval){0, TZ_MAX_BYTES};
    tz_interval range = tz_dim_traits(atom->operands[0]).range;
    for (int i = 1; i < atom->count; i++) {
        tz_interval other = tz_dim_traits(atom->operands[i]).range;
        if (atom->kind == TZ_ATOM_QUOTIENT) return quotient_range(range, other);
        range.low = (atom->kind == TZ_ATOM_MAX ? tz_max : tz_min)(range.low, other.low);
        range.high = (atom->kind == TZ_ATOM_MIN ? tz_min : tz_max)(range.high, other.high);
    }
    if (atom->kind == TZ_ATOM_BROADCAST) range.low = tz_max(range.low, 0);
    return range;
}

/* ---- Search ---- */

enum { MAX_STEPS = 64, MAX_DEPTH = 8 };

/* A polynomial as weight * atom + rest, where the weight has one sign. */
typedef struct split {
    const tz_atom *atom;
    bool rising;
    tz_sum weight, rest;
} split;

static bool split_by(const tz_sum *sum, const tz_atom *atom, split *out) {
    tz_sum_clear(&out->weight);
    tz_sum_clear(&out->rest);
    for (int i = 0; i < sum->count; i++) {
        tz_term term = sum->terms[i];
        tz_sum_add_term(tz_term_remove(&term, atom) ? &out->weight : &out->rest, &term, 1);
    }
    tz_interval range = tz_terms_range(out->weight.terms, out->weight.count);
    out->atom = atom;
    out->rising = range.low >= 0;
    return range.low >= 0 || range.high <= 0;
}

/* Whether the claim must hold with each operand in the atom's place, rather than with one. */
static bool needs_every_operand(const split *s) {
    return s->atom->kind == TZ_ATOM_BROADCAST ||
           s->atom->kind == (s->rising ? TZ_ATOM_MIN : TZ_ATOM_MAX);
}

/* Cases that lose nothing go first, and then the outermost atom. */
static bool choose_split(const tz_sum *sum, split *out) {
    const tz_atom *best = NULL;
    for (int i = 0; i < sum->count; i++) {
        for (int j = 0; j < sum->terms[i].degree; j++) {
            const tz_atom *atom = sum->terms[i].factors[j];
            if (!atom->count || !split_by(sum, atom, out)) continue;
            if (atom->kind != TZ_ATOM_BROADCAST && needs_every_operand(out)) return true;
            if (!best || atom->traits.depth > best->traits.depth) best = atom;
        }
    }
    return best && split_by(sum, best, out);
}

static bool prove(const tz_sum *sum, int depth, int *steps);

/* The claim with (top + offset) / scale in the atom's place. */
static bool prove_with(const split *s, tz_dim top, int64_t offset, int64_t scale, int depth,
                       int *steps) {
    tz_sum sum;
    tz_sum_clear(&sum);
    for (int i = 0; i < s->weight.count; i++) {
        tz_sum_add_product(&sum, &s->weight.terms[i], top, 1);
        tz_sum_add_term(&sum, &s->weight.terms[i], offset);
    }
    for (int i = 0; i < s->rest.count; i++) tz_sum_add_term(&sum, &s->rest.terms[i], scale);
    /* An integer above -1 is not negative. */
    tz_sum_add(&sum, tz_dim_of(scale - 1), 1);
    return prove(&sum, depth + 1, steps);
}

static bool prove_quotient(const split *s, int depth, int *steps) {
    tz_dim top = s->atom->operands[0], bottom = s->atom->operands[1];
    if (!bottom.expr)
        return prove_with(s, top, s->rising ? 1 - bottom.value : 0, bottom.value, depth, steps);
    return !s->rising && tz_dim_traits(top).range.low >= 0 &&
           tz_dim_traits(bottom).range.low >= 0 && prove_with(s, top, 0, 1, depth, steps);
}

static bool prove(const tz_sum *sum, int depth, int *steps) {
    if (sum->failed) return false;
    tz_interval range = tz_terms_range(sum->terms, sum->count);
    if (range.low >= 0 || range.high < 0) return range.low >= 0;
    split s;
    if (depth == MAX_DEPTH || --*steps < 0 || !choose_split(sum, &s)) return false;
    if (s.atom->kind == TZ_ATOM_QUOTIENT) {
        if (prove_quotient(&s, depth, steps)) return true;
        int64_t end = s.rising ? s.atom->traits.range.low : s.atom->traits.range.high;
        return end > -INT64_MAX && end < INT64_MAX &&
               prove_with(&s, tz_dim_of(end), 0, 1, depth, steps);
    }
    bool every = needs_every_operand(&s);
    for (int i = 0; i < s.atom->count; i++)
        if (prove_with(&s, s.atom->operands[i], 0, 1, depth, steps) != every) return !every;
    return every;
}

bool tz_sum_nonnegative(const tz_sum *sum) {
    int steps = MAX_STEPS;
    return prove(sum, 0, &steps);
}

/* Whether a + gap <= b. */
static bool precedes(tz_dim a, int64_t gap, tz_dim b) {
    tz_sum sum;
    tz_sum_difference(&sum, b, a);
    tz_sum_add(&sum, tz_dim_of(gap), -1);
    return tz_sum_nonnegative(&sum);
}

bool tz_dim_at_most(tz_arena *arena, tz_dim a, tz_dim b) {
    (void)arena;
    if (!a.expr && !b.expr) return a.value <= b.value;
    /* Slices are written with these ends, and every value is a 64-bit integer. */
    if (tz_dim_is(a, INT64_MIN) || tz_dim_is(b, INT64_MAX)) return true;
    return precedes(a, 0, b);
}

bool tz_dim_conflicts(tz_arena *arena, tz_dim a, tz_dim b) {
    (void)arena;
    if (a.expr == b.expr) return !a.expr && a.value != b.value;
    tz_sum sum;
    tz_sum_difference(&sum, a, b);
    if (sum.failed) return false;
    int64_t content = tz_sum_content(&sum), constant = tz_sum_constant(&sum);
    if (!content) return constant != 0;
    return constant % content != 0 || precedes(a, 1, b) || precedes(b, 1, a);
}

/* Whether each factor of `small` has one of `large` to itself that is at least as great. */
static bool outweighs(tz_arena *arena, tz_term large, const tz_term *small) {
    for (int i = 0; i < small->degree; i++) {
        const tz_atom *factor = small->factors[i];
        if (tz_term_remove(&large, factor)) continue;
        int j = factor->count ? 0 : large.degree;
        while (j < large.degree &&
               !precedes(tz_atom_dim(arena, factor), 0, tz_atom_dim(arena, large.factors[j])))
            j++;
        if (j == large.degree) return false;
        tz_term_remove(&large, large.factors[j]);
    }
    return true;
}

bool tz_dim_at_most_unless_empty(tz_arena *arena, tz_dim a, tz_dim b) {
    tz_sum sum;
    tz_sum_difference(&sum, b, a);
    for (int i = 0; i < sum.count && !sum.failed; i++) {
        tz_term *debt = &sum.terms[i];
        for (int j = sum.count - 1; j >= 0 && debt->coefficient < 0; j--) {
            tz_term *credit = &sum.terms[j];
            if (credit->coefficient <= 0 || !outweighs(arena, *credit, debt)) continue;
            int64_t left = credit->coefficient + debt->coefficient;
            credit->coefficient = tz_max(left, 0);
            debt->coefficient = tz_min(left, 0);
        }
        if (debt->coefficient < 0) return false;
    }
    return !sum.failed;
}
