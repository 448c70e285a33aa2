/* Sums, products and quotients of dimensions. */
#include "abstract/expr.h"

static tz_dim add_scaled(tz_arena *arena, tz_dim a, tz_dim b, int64_t scale) {
    if (tz_dim_is(b, 0)) return a;
    tz_sum sum;
    tz_sum_clear(&sum);
    tz_sum_add(&sum, a, 1);
    tz_sum_add(&sum, b, scale);
    return tz_sum_finish(arena, &sum);
}

tz_dim tz_dim_add(tz_arena *arena, tz_dim a, tz_dim b) {
    tz_dim result = {0};
    if (a.expr || b.expr)
        result = tz_dim_is(a, 0) ? b : add_scaled(arena, a, b, 1);
    else if (__builtin_add_overflow(a.value, b.value, &result.value))
        result = tz_dim_unknown();
    return tz_with_origin(result, a, b);
}

tz_dim tz_dim_sub(tz_arena *arena, tz_dim a, tz_dim b) {
    tz_dim result = {0};
    if (a.expr || b.expr)
        result = add_scaled(arena, a, b, -1);
    else if (__builtin_sub_overflow(a.value, b.value, &result.value))
        result = tz_dim_unknown();
    return tz_with_origin(result, a, b);
}

/* `a` is not a constant. */
static tz_dim multiply(tz_arena *arena, tz_dim a, tz_dim b) {
    if (tz_dim_is(b, 1) || tz_dim_is_unknown(a)) return a;
    tz_sum sum;
    tz_sum_clear(&sum);
    for (int i = 0; i < a.expr->count; i++) tz_sum_add_product(&sum, &a.expr->terms[i], b, 1);
    return tz_sum_finish(arena, &sum);
}

tz_dim tz_dim_mul(tz_arena *arena, tz_dim a, tz_dim b) {
    tz_dim result = {0};
    if (a.expr)
        result = multiply(arena, a, b);
    else if (b.expr)
        result = multiply(arena, b, a);
    else if (__builtin_mul_overflow(a.value, b.value, &result.value))
        result = tz_dim_unknown();
    return tz_with_origin(result, a, b);
}

tz_dim tz_dim_product(tz_arena *arena, const tz_dim *dims, int count) {
    tz_dim product = tz_dim_of(1);
    for (int i = 0; i < count; i++) product = tz_dim_mul(arena, product, dims[i]);
    return product;
}

/* ---- Division ---- */

static tz_dim quotient_atom(tz_arena *arena, tz_dim top, tz_dim bottom) {
    tz_dim operands[] = {top, bottom};
    return tz_atom_create(arena,
                          (tz_atom){.kind = TZ_ATOM_QUOTIENT, .count = 2, .operands = operands});
}

/* Moves every multiple of `divisor` from `top` to `whole`, divided, and reduces the fraction that
 * is left. Returns that fraction's divisor. */
static int64_t take_whole_part(tz_sum *top, int64_t divisor, tz_sum *whole) {
    tz_sum rest;
    tz_sum_clear(&rest);
    for (int i = 0; i < top->count; i++) {
        tz_term term = top->terms[i];
        int64_t coefficient = term.coefficient, remainder = coefficient % divisor;
        term.coefficient = 1;
        tz_sum_add_term(whole, &term, tz_floor_div(coefficient, divisor));
        tz_sum_add_term(&rest, &term, remainder < 0 ? remainder + divisor : remainder);
    }
    int64_t common = tz_gcd(tz_sum_content(&rest), divisor);
    tz_sum_clear(top);
    for (int i = 0; i < rest.count; i++) {
        rest.terms[i].coefficient /= common;
        tz_sum_add_term(top, &rest.terms[i], 1);
    }
    return divisor / common;
}

/* (n // e + s) // d is (n + e * s) // (e * d). */
static bool merge_inner_quotient(tz_sum *top, int64_t *divisor) {
    for (int i = 0; i < top->count; i++) {
        if (top->terms[i].degree != 1 || top->terms[i].coefficient != 1) continue;
        const tz_atom *inner = top->terms[i].factors[0];
        if (inner->kind != TZ_ATOM_QUOTIENT || inner->operands[1].expr) continue;
        int64_t scale = inner->operands[1].value, product;
        tz_sum merged;
        tz_sum_clear(&merged);
        tz_sum_add(&merged, inner->operands[0], 1);
        for (int j = 0; j < top->count; j++)
            if (j != i) tz_sum_add_term(&merged, &top->terms[j], scale);
        if (merged.failed || __builtin_mul_overflow(*divisor, scale, &product)) continue;
        *top = merged;
        *divisor = product;
        return true;
    }
    return false;
}

static tz_dim divide_by_constant(tz_arena *arena, tz_dim a, int64_t divisor) {
    if (divisor == 0 || divisor == INT64_MIN) return tz_dim_unknown();
    if (divisor == 1) return a;
    tz_sum top, whole;
    tz_sum_clear(&top);
    tz_sum_clear(&whole);
    tz_sum_add(&top, a, divisor < 0 ? -1 : 1);
    if (top.failed) return tz_dim_unknown();
    divisor = divisor < 0 ? -divisor : divisor;
    do divisor = take_whole_part(&top, divisor, &whole);
    while (merge_inner_quotient(&top, &divisor));
    if (top.count)
        tz_sum_add(&whole, quotient_atom(arena, tz_sum_finish(arena, &top), tz_dim_of(divisor)), 1);
    return tz_sum_finish(arena, &whole);
}

/* Long division. False unless it leaves no remainder. */
static bool divide_exactly(tz_dim a, tz_dim b, tz_sum *quotient) {
    const tz_term *lead = b.expr->terms;
    tz_sum rest;
    tz_sum_clear(&rest);
    tz_sum_clear(quotient);
    tz_sum_add(&rest, a, 1);
    while (rest.count && !rest.failed && !quotient->failed) {
        tz_term term = rest.terms[0];
        if (term.coefficient == INT64_MIN || term.coefficient % lead->coefficient) return false;
        term.coefficient /= lead->coefficient;
        for (int i = 0; i < lead->degree; i++)
            if (!tz_term_remove(&term, lead->factors[i])) return false;
        tz_sum_add_term(quotient, &term, 1);
        tz_sum_add_product(&rest, &term, b, -1);
    }
    return !rest.failed && !quotient->failed;
}

static int64_t content_of(tz_dim d) {
    if (!d.expr) return tz_gcd(d.value, 0);
    int64_t content = 0;
    for (int i = 0; i < d.expr->count; i++) content = tz_gcd(content, d.expr->terms[i].coefficient);
    return content;
}

/* Takes out of both the factors that all their terms share. The divisor is not zero, so neither is
 * any of those. */
static void cancel(tz_arena *arena, tz_dim *a, tz_dim *b) {
    int64_t common = tz_gcd(content_of(*a), content_of(*b));
    *a = divide_by_constant(arena, *a, common);
    *b = divide_by_constant(arena, *b, common);
    const tz_term *lead = b->expr->terms;
    tz_sum top, bottom;
    for (int i = 0; i < lead->degree; i++) {
        tz_dim factor = tz_atom_dim(arena, lead->factors[i]);
        if (!divide_exactly(*a, factor, &top) || !divide_exactly(*b, factor, &bottom)) continue;
        *a = tz_sum_finish(arena, &top);
        *b = tz_sum_finish(arena, &bottom);
    }
}

static tz_dim divide_by_expression(tz_arena *arena, tz_dim a, tz_dim b) {
    if (tz_dim_is_unknown(a) || tz_dim_is_unknown(b)) return tz_dim_unknown();
    int64_t content = content_of(b);
    tz_sum quotient;
    if (divide_exactly(a, divide_by_constant(arena, b, content), &quotient))
        return divide_by_constant(arena, tz_sum_finish(arena, &quotient), content);
    cancel(arena, &a, &b);
    return b.expr ? quotient_atom(arena, a, b) : divide_by_constant(arena, a, b.value);
}

tz_dim tz_dim_floor_div(tz_arena *arena, tz_dim a, tz_dim b) {
    tz_dim result;
    if (b.expr)
        result = divide_by_expression(arena, a, b);
    else if (a.expr)
        result = divide_by_constant(arena, a, b.value);
    else if (b.value == 0 || (b.value == -1 && a.value == INT64_MIN))
        result = tz_dim_unknown();
    else
        result = tz_dim_of(tz_floor_div(a.value, b.value));
    return tz_with_origin(result, a, b);
}

tz_dim tz_dim_ceil_div(tz_arena *arena, tz_dim a, tz_dim b) {
    tz_dim zero = tz_dim_of(0), one = tz_dim_of(1);
    if (!a.expr && !b.expr) {
        tz_dim result = tz_dim_floor_div(arena, a, b);
        if (!result.expr && a.value % b.value) result.value++;
        return result;
    }
    if (!b.expr && b.value > 0)
        return tz_dim_floor_div(arena, tz_dim_add(arena, a, tz_dim_sub(arena, b, one)), b);
    return tz_dim_sub(arena, zero, tz_dim_floor_div(arena, tz_dim_sub(arena, zero, a), b));
}

tz_dim tz_dim_mod(tz_arena *arena, tz_dim a, tz_dim b) {
    if (!a.expr && !b.expr && b.value) {
        int64_t rest = b.value == -1 ? 0 : a.value % b.value;
        if (rest && (rest < 0) != (b.value < 0)) rest += b.value;
        return tz_with_origin(tz_dim_of(rest), a, b);
    }
    return tz_dim_sub(arena, a, tz_dim_mul(arena, b, tz_dim_floor_div(arena, a, b)));
}

tz_dim tz_dim_simpler(tz_dim a, tz_dim b) {
    tz_traits x = tz_dim_traits(a), y = tz_dim_traits(b);
    bool second =
        x.newest_data != y.newest_data ? y.newest_data < x.newest_data : y.atoms < x.atoms;
    return second ? tz_with_origin(b, b, a) : tz_with_origin(a, a, b);
}
