/* Minima, maxima and broadcasts: atoms over a set of operands, none of which covers another. */
#include "abstract/expr.h"

typedef struct operand_set {
    tz_arena *arena;
    tz_atom_kind kind;
    bool failed;
    int count;
    tz_dim items[TZ_MAX_OPERANDS];
} operand_set;

bool tz_dim_one_implies(tz_arena *arena, tz_dim a, tz_dim b) {
    tz_dim one = tz_dim_of(1);
    if (tz_dim_is(b, 1) || tz_dim_conflicts(arena, a, one) || tz_dim_equal(a, b)) return true;
    if (!a.expr || !b.expr || tz_dim_is_unknown(a) || tz_dim_is_unknown(b)) return false;
    const tz_atom *x = tz_dim_atom(a), *y = tz_dim_atom(b);
    if (x && y && !x->count && !y->count) return false;
    for (int i = 0; x && x->kind == TZ_ATOM_BROADCAST && i < x->count; i++)
        if (tz_dim_equal(x->operands[i], b)) return true;
    return tz_dim_at_most(arena, tz_dim_min(arena, b, tz_dim_of(2)), a) &&
           tz_dim_at_most(arena, tz_dim_min(arena, a, one), b);
}

/* Whether `b` makes no difference beside `a`. */
static bool covers(const operand_set *set, tz_dim a, tz_dim b) {
    if (set->kind == TZ_ATOM_BROADCAST) return tz_dim_one_implies(set->arena, a, b);
    return set->kind == TZ_ATOM_MIN ? tz_dim_at_most(set->arena, a, b)
                                    : tz_dim_at_most(set->arena, b, a);
}

static void insert(operand_set *set, tz_dim d) {
    for (int i = 0; i < set->count; i++)
        if (covers(set, set->items[i], d)) return;
    int kept = 0;
    for (int i = 0; i < set->count; i++)
        if (!covers(set, d, set->items[i])) set->items[kept++] = set->items[i];
    set->count = kept;
    set->failed |= kept == TZ_MAX_OPERANDS || tz_dim_is_unknown(d);
    if (!set->failed) set->items[set->count++] = d;
}

/* The term of `d` that makes it a set of the same kind, as 2 * min(a, b) + c is a minimum. */
static const tz_term *nested_term(const operand_set *set, tz_dim d) {
    if (set->kind == TZ_ATOM_BROADCAST) {
        const tz_atom *atom = tz_dim_atom(d);
        return atom && atom->kind == set->kind ? d.expr->terms : NULL;
    }
    tz_atom_kind opposite = set->kind == TZ_ATOM_MIN ? TZ_ATOM_MAX : TZ_ATOM_MIN;
    for (int i = 0; d.expr && i < d.expr->count; i++) {
        const tz_term *term = &d.expr->terms[i];
        if (term->degree != 1) continue;
        if (term->factors[0]->kind == (term->coefficient > 0 ? set->kind : opposite)) return term;
    }
    return NULL;
}

static tz_dim with_operand(tz_arena *arena, tz_dim d, const tz_term *term, int operand) {
    tz_sum sum;
    tz_sum_clear(&sum);
    tz_sum_add(&sum, d, 1);
    tz_sum_add_term(&sum, term, -1);
    tz_sum_add(&sum, term->factors[0]->operands[operand], term->coefficient);
    return tz_sum_finish(arena, &sum);
}

static void insert_flat(operand_set *set, tz_dim d) {
    const tz_term *term = nested_term(set, d);
    if (!term) insert(set, d);
    for (int i = 0; term && i < term->factors[0]->count; i++)
        insert(set, with_operand(set->arena, d, term, i));
}

static int64_t coefficient_in(tz_dim d, const tz_term *like) {
    if (!d.expr) return like->degree ? 0 : d.value;
    for (int i = 0; i < d.expr->count; i++)
        if (!tz_term_compare(&d.expr->terms[i], like)) return d.expr->terms[i].coefficient;
    return 0;
}

/* Takes out the least coefficient of each term, so that min(a + 1, 5) is min(a, 4) + 1. */
static tz_dim take_common_part(operand_set *set) {
    tz_sum common, sum;
    tz_sum_clear(&common);
    for (int i = 0; i < set->count; i++) {
        tz_sum_clear(&sum);
        tz_sum_add(&sum, set->items[i], 1);
        for (int t = 0; t < sum.count; t++) {
            int first = 0;
            int64_t least = sum.terms[t].coefficient;
            while (!coefficient_in(set->items[first], &sum.terms[t])) first++;
            for (int j = 0; j < set->count; j++)
                least = tz_min(least, coefficient_in(set->items[j], &sum.terms[t]));
            sum.terms[t].coefficient = least;
            if (first == i) tz_sum_add_term(&common, &sum.terms[t], 1);
        }
    }
    tz_dim part = tz_sum_finish(set->arena, &common);
    for (int i = 0; i < set->count; i++)
        set->items[i] = tz_dim_sub(set->arena, set->items[i], part);
    return part;
}

static tz_dim take_common_factor(operand_set *set) {
    int64_t factor = 0;
    for (int i = 0; i < set->count; i++) {
        tz_dim d = set->items[i];
        if (!d.expr) factor = tz_gcd(factor, d.value);
        for (int t = 0; d.expr && t < d.expr->count; t++)
            factor = tz_gcd(factor, d.expr->terms[t].coefficient);
    }
    for (int i = 0; i < set->count; i++)
        set->items[i] = tz_dim_floor_div(set->arena, set->items[i], tz_dim_of(factor));
    return tz_dim_of(factor);
}

static tz_dim sorted_atom(operand_set *set) {
    for (int i = 1; i < set->count; i++) {
        tz_dim d = set->items[i];
        int at = i;
        for (; at && tz_dim_compare(set->items[at - 1], d) > 0; at--)
            set->items[at] = set->items[at - 1];
        set->items[at] = d;
    }
    tz_atom atom = {.kind = set->kind, .count = set->count, .operands = set->items};
    return tz_atom_create(set->arena, atom);
}

tz_dim tz_dim_combine(tz_arena *arena, tz_atom_kind kind, const tz_dim *operands, int count) {
    /* Whole operands first: one that covers the rest keeps its form. */
    operand_set whole = {.arena = arena, .kind = kind}, set = whole;
    for (int i = 0; i < count; i++) insert(&whole, operands[i]);
    if (whole.failed) return tz_dim_unknown();
    if (whole.count == 1) return whole.items[0];
    for (int i = 0; i < whole.count; i++) insert_flat(&set, whole.items[i]);
    if (set.failed) return tz_dim_unknown();
    if (set.count == 1) return set.items[0];
    if (kind == TZ_ATOM_BROADCAST) return sorted_atom(&set);
    tz_dim part = take_common_part(&set), factor = take_common_factor(&set);
    return tz_dim_add(arena, part, tz_dim_mul(arena, factor, sorted_atom(&set)));
}

static tz_dim combine_two(tz_arena *arena, tz_atom_kind kind, tz_dim a, tz_dim b) {
    if (tz_dim_equal(a, b)) return a;
    return tz_dim_combine(arena, kind, (tz_dim[]){a, b}, 2);
}

tz_dim tz_dim_min(tz_arena *arena, tz_dim a, tz_dim b) {
    if (!a.expr && !b.expr) return tz_with_origin(a.value < b.value ? a : b, a, b);
    return tz_with_origin(combine_two(arena, TZ_ATOM_MIN, a, b), a, b);
}

tz_dim tz_dim_max(tz_arena *arena, tz_dim a, tz_dim b) {
    if (!a.expr && !b.expr) return tz_with_origin(a.value > b.value ? a : b, a, b);
    return tz_with_origin(combine_two(arena, TZ_ATOM_MAX, a, b), a, b);
}

tz_dim tz_dim_broadcast(tz_arena *arena, tz_dim a, tz_dim b) {
    if (tz_dim_is(a, 1)) return b;
    if (tz_dim_is(b, 1)) return a;
    if (!a.expr) return tz_with_origin(a, a, b);
    if (!b.expr) return tz_with_origin(b, b, a);
    if (tz_dim_is_unknown(a) && tz_dim_conflicts(arena, b, tz_dim_of(1))) return b;
    /* If each covers the other, the first stays. */
    tz_dim first = tz_dim_simpler(a, b), second = first.expr == a.expr ? b : a;
    return tz_with_origin(combine_two(arena, TZ_ATOM_BROADCAST, first, second), a, b);
}
