#include "abstract/equalities.h"

#include "abstract/expr.h"
#include "base/table.h"

/* Rewriting may stop anywhere, since each step keeps the value. */
enum { MAX_DEPTH = 24, MAX_STEPS = 256, MAX_MARGINS = 64 };

typedef struct rule {
    const tz_atom *atom;
    tz_dim replacement;
    size_t margins_before;
} rule;

typedef struct memo {
    tz_dim from, to;
    uint64_t version;
} memo;

struct tz_equalities {
    tz_arena *arena;
    TZ_LIST(rule *) rules;
    tz_table by_atom, memos; /* both by hash */
    /* Expressions that are not negative: min(n, 512) == n also tells that n is at most 512. */
    TZ_LIST(tz_dim) margins;
    uint64_t version;
    int steps;
};

tz_equalities *tz_equalities_create(tz_arena *arena) {
    tz_equalities *known = TZ_NEW(arena, tz_equalities, 1);
    known->arena = known->by_atom.arena = known->memos.arena = arena;
    return known;
}

size_t tz_equalities_mark(const tz_equalities *known) { return known->rules.count; }

void tz_equalities_forget(tz_equalities *known, size_t mark) {
    while (known->rules.count > mark) {
        rule *last = known->rules.items[--known->rules.count];
        known->margins.count = last->margins_before;
        last->atom = NULL;
        known->version++;
    }
}

/* ---- Rewriting ---- */

static const rule *find_rule(const tz_equalities *known, const tz_atom *atom) {
    const rule *found = tz_table_get(&known->by_atom, &atom->traits.hash, sizeof(uint64_t));
    return found && found->atom && !tz_atom_compare(found->atom, atom) ? found : NULL;
}

static bool known_at_most(const tz_equalities *known, tz_dim a, tz_dim b) {
    size_t count = known->margins.count;
    for (size_t i = count > MAX_MARGINS ? count - MAX_MARGINS : 0; i < count; i++) {
        tz_sum sum;
        tz_sum_difference(&sum, b, a);
        tz_sum_add(&sum, known->margins.items[i], -1);
        if (!sum.failed && tz_terms_range(sum.terms, sum.count).low >= 0) return true;
    }
    return false;
}

static int drop_covered(const tz_equalities *known, tz_atom_kind kind, tz_dim *items, int count) {
    for (int i = count - 1; i >= 0; i--) {
        for (int j = 0; j < count; j++) {
            int low = kind == TZ_ATOM_MIN ? j : i, high = i + j - low;
            if (i == j || !known_at_most(known, items[low], items[high])) continue;
            items[i] = items[--count];
            break;
        }
    }
    return count;
}

static tz_dim rewrite(tz_equalities *known, tz_dim d, int depth);

/* False if the atom stays as it is. */
static bool rewrite_atom(tz_equalities *known, const tz_atom *atom, int depth, tz_dim *out) {
    const rule *found = find_rule(known, atom);
    if (found) {
        *out = rewrite(known, found->replacement, depth + 1);
        return true;
    }
    tz_dim operands[TZ_MAX_OPERANDS] = {0};
    int count = atom->count;
    bool changed = false;
    for (int i = 0; i < count; i++) {
        operands[i] = rewrite(known, atom->operands[i], depth + 1);
        changed |= operands[i].expr != atom->operands[i].expr;
    }
    if (atom->kind == TZ_ATOM_MIN || atom->kind == TZ_ATOM_MAX)
        count = drop_covered(known, atom->kind, operands, count);
    if (!changed && count == atom->count) return false;
    *out = atom->kind == TZ_ATOM_QUOTIENT
               ? tz_dim_floor_div(known->arena, operands[0], operands[1])
               : tz_dim_combine(known->arena, atom->kind, operands, count);
    *out = rewrite(known, *out, depth + 1);
    return true;
}

static tz_dim rewrite(tz_equalities *known, tz_dim d, int depth) {
    if (!d.expr || depth > MAX_DEPTH || --known->steps < 0) return d;
    tz_dim result = d;
    for (int i = 0; i < d.expr->count; i++) {
        const tz_term *term = &d.expr->terms[i];
        tz_term kept = *term;
        tz_dim product = tz_dim_of(1), factor;
        for (int j = 0; j < term->degree; j++) {
            if (!rewrite_atom(known, term->factors[j], depth, &factor)) continue;
            tz_term_remove(&kept, term->factors[j]);
            product = tz_dim_mul(known->arena, product, factor);
        }
        if (kept.degree == term->degree) continue;
        tz_sum sum;
        tz_sum_clear(&sum);
        tz_sum_add(&sum, result, 1);
        tz_sum_add_term(&sum, term, -1);
        tz_sum_add_product(&sum, &kept, product, 1);
        result = tz_sum_finish(known->arena, &sum);
    }
    return tz_dim_is_unknown(result) ? d : result;
}

tz_dim tz_equalities_apply(tz_equalities *known, tz_dim d) {
    if (!d.expr || !known->rules.count || tz_dim_is_unknown(d)) return d;
    uint64_t hash = d.expr->traits.hash;
    memo *entry = tz_table_get(&known->memos, &hash, sizeof hash);
    if (!entry) {
        entry = TZ_NEW(known->arena, memo, 1);
        tz_table_put(&known->memos, &hash, sizeof hash, entry);
    }
    if (entry->version != known->version || !tz_dim_equal(entry->from, d)) {
        known->steps = MAX_STEPS;
        *entry = (memo){d, rewrite(known, d, 0), known->version};
    }
    return entry->to.expr == entry->from.expr ? d : tz_with_origin(entry->to, d, entry->to);
}

/* ---- Learning ---- */

static bool terms_mention(const tz_term *terms, int count, const tz_atom *atom) {
    for (int i = 0; i < count; i++) {
        for (int j = 0; j < terms[i].degree; j++) {
            const tz_atom *factor = terms[i].factors[j];
            if (!tz_atom_compare(factor, atom)) return true;
            for (int k = 0; k < factor->count; k++) {
                const tz_expr *inner = factor->operands[k].expr;
                if (inner && terms_mention(inner->terms, inner->count, atom)) return true;
            }
        }
    }
    return false;
}

/* Which atom had better go: what depends on data, then broadcasts, then symbols. */
static bool less_wanted(const tz_atom *a, const tz_atom *b) {
    if (a->traits.newest_data != b->traits.newest_data)
        return a->traits.newest_data > b->traits.newest_data;
    if ((a->kind == TZ_ATOM_BROADCAST) != (b->kind == TZ_ATOM_BROADCAST))
        return a->kind == TZ_ATOM_BROADCAST;
    if (!a->count != !b->count) return !a->count;
    return a->count ? a->traits.atoms >= b->traits.atoms : a->id >= b->id;
}

/* Solves `zero` == 0 for one of its terms, if that gives a better form. */
static bool solve_for(tz_arena *arena, const tz_sum *zero, int index, tz_dim *out) {
    const tz_term *term = &zero->terms[index];
    if (term->degree != 1 || (term->coefficient != 1 && term->coefficient != -1)) return false;
    const tz_atom *atom = term->factors[0];
    tz_sum rest;
    tz_sum_clear(&rest);
    for (int i = 0; i < zero->count; i++)
        if (i != index) tz_sum_add_term(&rest, &zero->terms[i], -term->coefficient);
    if (rest.failed || terms_mention(rest.terms, rest.count, atom)) return false;
    /* A symbol is known not to be negative, which must not be lost. */
    if (atom->kind == TZ_ATOM_SYMBOL && !tz_sum_nonnegative(&rest)) return false;
    *out = tz_sum_finish(arena, &rest);
    return tz_dim_traits(*out).newest_data <= atom->traits.newest_data;
}

static void add_rule(tz_equalities *known, const tz_atom *atom, tz_dim replacement) {
    tz_arena *arena = known->arena;
    rule *added = TZ_NEW(arena, rule, 1);
    *added = (rule){atom, replacement, known->margins.count};
    TZ_PUSH(arena, known->rules, added);
    tz_table_put(&known->by_atom, &atom->traits.hash, sizeof(uint64_t), added);
    known->version++;
    if (atom->kind != TZ_ATOM_MIN && atom->kind != TZ_ATOM_MAX) return;
    for (int i = 0; i < atom->count; i++) {
        tz_dim margin = atom->kind == TZ_ATOM_MIN
                            ? tz_dim_sub(arena, atom->operands[i], replacement)
                            : tz_dim_sub(arena, replacement, atom->operands[i]);
        if (margin.expr) TZ_PUSH(arena, known->margins, margin);
    }
}

void tz_equalities_learn(tz_equalities *known, tz_dim a, tz_dim b) {
    tz_sum zero;
    tz_sum_difference(&zero, tz_equalities_apply(known, a), tz_equalities_apply(known, b));
    int64_t content = tz_sum_content(&zero);
    if (zero.failed || !content || tz_sum_constant(&zero) % content) return;
    for (int i = 0; i < zero.count; i++) zero.terms[i].coefficient /= content;

    const tz_atom *best = NULL;
    tz_dim replacement = {0}, solution;
    for (int i = 0; i < zero.count && zero.terms[i].degree; i++) {
        const tz_atom *atom = zero.terms[i].factors[0];
        if (best && !less_wanted(atom, best)) continue;
        if (!solve_for(known->arena, &zero, i, &solution)) continue;
        best = atom;
        replacement = solution;
    }
    if (best) add_rule(known, best, replacement);
}
