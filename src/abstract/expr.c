/* Making, ordering and copying expressions in normal form. */
#include "abstract/expr.h"

#include <string.h>

#include "base/table.h"

static const tz_expr unknown = {
    .traits = {.range = {-INT64_MAX, INT64_MAX}, .newest_data = INT64_MAX}};

tz_dim tz_dim_unknown(void) { return (tz_dim){.expr = &unknown}; }
bool tz_dim_is_unknown(tz_dim d) { return d.expr == &unknown; }
bool tz_dim_depends_on_data(tz_dim d) { return d.expr && d.expr->traits.newest_data >= 0; }
bool tz_dim_is_newer(tz_dim d, int64_t id) { return d.expr && d.expr->traits.newest_data >= id; }

tz_traits tz_dim_traits(tz_dim d) {
    if (d.expr) return d.expr->traits;
    int64_t value = tz_max(d.value, -INT64_MAX);
    return (tz_traits){.hash = (uint64_t)d.value, .range = {value, value}, .newest_data = -1};
}

uint64_t tz_dim_hash(tz_dim d) { return tz_dim_traits(d).hash; }

int64_t tz_gcd(int64_t a, int64_t b) {
    uint64_t x = a < 0 ? -(uint64_t)a : (uint64_t)a, y = b < 0 ? -(uint64_t)b : (uint64_t)b;
    while (y) {
        uint64_t rest = x % y;
        x = y;
        y = rest;
    }
    return x > INT64_MAX ? 1 : (int64_t)x;
}

/* ---- Order ---- */

static int compare_numbers(int64_t a, int64_t b) { return (a > b) - (a < b); }

int tz_atom_compare(const tz_atom *a, const tz_atom *b) {
    if (a == b) return 0;
    if (a->kind != b->kind) return compare_numbers(a->kind, b->kind);
    if (a->kind == TZ_ATOM_SYMBOL) return strcmp(a->name, b->name);
    if (a->kind == TZ_ATOM_DATA) return compare_numbers(a->id, b->id);
    int order = compare_numbers(a->count, b->count);
    for (int i = 0; !order && i < a->count; i++)
        order = tz_dim_compare(a->operands[i], b->operands[i]);
    return order;
}

int tz_term_compare(const tz_term *a, const tz_term *b) {
    int order = compare_numbers(b->degree, a->degree);
    for (int i = 0; !order && i < a->degree; i++)
        order = tz_atom_compare(a->factors[i], b->factors[i]);
    return order;
}

int tz_dim_compare(tz_dim a, tz_dim b) {
    if (a.expr == b.expr) return a.expr ? 0 : compare_numbers(a.value, b.value);
    if (!a.expr || !b.expr) return a.expr ? -1 : 1;
    for (int i = 0; i < a.expr->count && i < b.expr->count; i++) {
        const tz_term *x = &a.expr->terms[i], *y = &b.expr->terms[i];
        int order = tz_term_compare(x, y);
        if (!order) order = compare_numbers(x->coefficient, y->coefficient);
        if (order) return order;
    }
    return compare_numbers(a.expr->count, b.expr->count);
}

bool tz_dim_equal(tz_dim a, tz_dim b) {
    if (!a.expr || !b.expr) return a.expr == b.expr && a.value == b.value;
    return a.expr != &unknown && a.expr->traits.hash == b.expr->traits.hash &&
           !tz_dim_compare(a, b);
}

/* ---- Sums ---- */

void tz_sum_add_term(tz_sum *sum, const tz_term *term, int64_t scale) {
    int64_t coefficient;
    sum->failed |= __builtin_mul_overflow(term->coefficient, scale, &coefficient);
    if (sum->failed || !coefficient) return;
    int at = 0, order = 1;
    while (at < sum->count && (order = tz_term_compare(&sum->terms[at], term)) < 0) at++;
    tz_term *slot = sum->terms + at;
    if (!order) {
        sum->failed = __builtin_add_overflow(slot->coefficient, coefficient, &slot->coefficient);
        if (!slot->coefficient) memmove(slot, slot + 1, (size_t)(--sum->count - at) * sizeof *slot);
    } else if (sum->count == TZ_MAX_TERMS) {
        sum->failed = true;
    } else {
        memmove(slot + 1, slot, (size_t)(sum->count++ - at) * sizeof *slot);
        *slot = *term;
        slot->coefficient = coefficient;
    }
}

static bool multiply_terms(const tz_term *a, const tz_term *b, tz_term *out) {
    out->degree = a->degree + b->degree;
    if (out->degree > TZ_MAX_DEGREE) return false;
    for (int i = 0, j = 0; i + j < out->degree;) {
        int at = i + j;
        bool first =
            j == b->degree || (i < a->degree && tz_atom_compare(a->factors[i], b->factors[j]) <= 0);
        out->factors[at] = first ? a->factors[i++] : b->factors[j++];
    }
    return !__builtin_mul_overflow(a->coefficient, b->coefficient, &out->coefficient);
}

void tz_sum_add_product(tz_sum *sum, const tz_term *term, tz_dim d, int64_t scale) {
    tz_term constant = {.coefficient = d.value}, product = {0};
    const tz_term *terms = d.expr ? d.expr->terms : &constant;
    int count = d.expr ? d.expr->count : 1;
    sum->failed |= !count;
    for (int i = 0; i < count && !sum->failed; i++) {
        sum->failed = !multiply_terms(term, &terms[i], &product);
        tz_sum_add_term(sum, &product, scale);
    }
}

void tz_sum_add(tz_sum *sum, tz_dim d, int64_t scale) {
    tz_sum_add_product(sum, &(tz_term){.coefficient = 1}, d, scale);
}

void tz_sum_difference(tz_sum *sum, tz_dim a, tz_dim b) {
    tz_sum_clear(sum);
    tz_sum_add(sum, a, 1);
    tz_sum_add(sum, b, -1);
}

int64_t tz_sum_constant(const tz_sum *sum) {
    if (!sum->count || sum->terms[sum->count - 1].degree) return 0;
    return sum->terms[sum->count - 1].coefficient;
}

int64_t tz_sum_content(const tz_sum *sum) {
    int64_t content = 0;
    for (int i = 0; i < sum->count && sum->terms[i].degree; i++)
        content = tz_gcd(content, sum->terms[i].coefficient);
    return content;
}

bool tz_term_remove(tz_term *term, const tz_atom *atom) {
    for (int i = 0; i < term->degree; i++) {
        if (term->factors[i]->traits.hash != atom->traits.hash) continue;
        if (tz_atom_compare(term->factors[i], atom)) continue;
        for (term->degree--; i < term->degree; i++) term->factors[i] = term->factors[i + 1];
        return true;
    }
    return false;
}

/* ---- Making ---- */

static uint64_t mix(uint64_t hash, uint64_t word) {
    hash = (hash ^ word) * 0x9e3779b97f4a7c15U + 1;
    return hash ^ hash >> 29;
}

static void absorb(tz_traits *whole, const tz_traits *part) {
    whole->hash = mix(whole->hash, part->hash);
    whole->newest_data = tz_max(whole->newest_data, part->newest_data);
    whole->atoms += part->atoms;
    if (part->depth > whole->depth) whole->depth = part->depth;
}

static tz_dim from_terms(tz_arena *arena, const tz_term *terms, int count) {
    if (!count || !terms[0].degree) return tz_dim_of(count ? terms[0].coefficient : 0);
    tz_traits traits = {.hash = 1, .range = tz_terms_range(terms, count), .newest_data = -1};
    for (int i = 0; i < count; i++) {
        traits.hash = mix(traits.hash, (uint64_t)terms[i].coefficient);
        for (int j = 0; j < terms[i].degree; j++) absorb(&traits, &terms[i].factors[j]->traits);
    }
    if (traits.atoms > TZ_MAX_ATOMS || traits.depth > TZ_MAX_ATOM_DEPTH) return tz_dim_unknown();
    tz_expr *expr = TZ_NEW(arena, tz_expr, 1);
    *expr = (tz_expr){traits, count, tz_arena_copy(arena, terms, (size_t)count, sizeof *terms)};
    return (tz_dim){.expr = expr};
}

tz_dim tz_sum_finish(tz_arena *arena, const tz_sum *sum) {
    return sum->failed ? tz_dim_unknown() : from_terms(arena, sum->terms, sum->count);
}

tz_dim tz_atom_dim(tz_arena *arena, const tz_atom *atom) {
    return from_terms(arena, &(tz_term){.coefficient = 1, .degree = 1, .factors = {atom}}, 1);
}

tz_dim tz_atom_create(tz_arena *arena, tz_atom atom) {
    atom.traits = (tz_traits){.hash = mix(2, atom.kind), .newest_data = -1, .atoms = 1};
    if (atom.name) atom.traits.hash = tz_hash(0, atom.name, strlen(atom.name));
    if (atom.kind == TZ_ATOM_DATA) {
        atom.traits.hash = mix(atom.traits.hash, (uint64_t)atom.id);
        atom.traits.newest_data = atom.id;
    }
    tz_dim *operands = TZ_NEW(arena, tz_dim, atom.count);
    for (int i = 0; i < atom.count; i++) {
        if (tz_dim_is_unknown(atom.operands[i])) return tz_dim_unknown();
        operands[i] = (tz_dim){.value = atom.operands[i].value, .expr = atom.operands[i].expr};
        tz_traits part = tz_dim_traits(operands[i]);
        absorb(&atom.traits, &part);
    }
    /* Its text spells each operand twice. */
    if (atom.kind == TZ_ATOM_BROADCAST) atom.traits.atoms *= 2;
    atom.operands = operands;
    atom.traits.depth++;
    tz_interval range = atom.traits.range = tz_atom_range(&atom);
    if (range.low == range.high && range.low > -INT64_MAX && range.low < INT64_MAX)
        return tz_dim_of(range.low);
    return tz_atom_dim(arena, tz_arena_copy(arena, &atom, 1, sizeof atom));
}

tz_dim tz_dim_ranked_symbol(tz_arena *arena, const char *name, int64_t precedence) {
    tz_atom atom = {.kind = TZ_ATOM_SYMBOL, .name = tz_strdup(arena, name), .id = precedence};
    return tz_atom_create(arena, atom);
}

tz_dim tz_dim_symbol(tz_arena *arena, const char *name) {
    return tz_dim_ranked_symbol(arena, name, 0);
}

tz_dim tz_dim_data_symbol(tz_arena *arena, int64_t id) {
    return tz_atom_create(arena, (tz_atom){.kind = TZ_ATOM_DATA, .id = id});
}

const tz_atom *tz_dim_atom(tz_dim d) {
    if (!d.expr || d.expr->count != 1) return NULL;
    const tz_term *term = d.expr->terms;
    return term->coefficient == 1 && term->degree == 1 ? term->factors[0] : NULL;
}

const char *tz_dim_name(tz_dim d) {
    const tz_atom *atom = tz_dim_atom(d);
    return atom ? atom->name : NULL;
}

static const tz_atom *clone_atom(tz_arena *arena, const tz_atom *atom) {
    tz_atom *copy = tz_arena_copy(arena, atom, 1, sizeof *atom);
    tz_dim *operands = TZ_NEW(arena, tz_dim, atom->count);
    for (int i = 0; i < atom->count; i++) operands[i] = tz_dim_clone(arena, atom->operands[i]);
    copy->name = tz_strdup(arena, atom->name);
    copy->operands = operands;
    return copy;
}

tz_dim tz_dim_clone(tz_arena *arena, tz_dim d) {
    d.origin = tz_strdup(arena, d.origin);
    if (!d.expr || d.expr == &unknown) return d;
    tz_expr *expr = tz_arena_copy(arena, d.expr, 1, sizeof *expr);
    tz_term *terms = tz_arena_copy(arena, expr->terms, (size_t)expr->count, sizeof *terms);
    for (int i = 0; i < expr->count; i++)
        for (int j = 0; j < terms[i].degree; j++)
            terms[i].factors[j] = clone_atom(arena, terms[i].factors[j]);
    expr->terms = terms;
    d.expr = expr;
    return d;
}
