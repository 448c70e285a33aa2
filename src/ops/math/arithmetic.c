/* Arithmetic on broadcast inputs. Integers wrap. */
#include <math.h>

#include "ops/derivatives.h"
#include "ops/math/elementwise.h"

static const char binary_schema[] = "(A: T, B: T) -> (C: T); T: number";

#define RING_OP(id, name, sign, flags, doc)                                                    \
    static double id##_real(double a, double b) { return a sign b; }                           \
    static uint64_t id##_natural(uint64_t a, uint64_t b) { return a sign b; }                  \
    static tz_dim id##_element(tz_infer *cx, const tz_dim *x) {                                \
        return tz_dim_##id(cx->arena, x[0], x[1]);                                             \
    }                                                                                          \
    TZ_SYMBOLIC_INFER(id, tz_infer_arithmetic)                                                 \
    TZ_DIFFERENTIABLE_OP(id, id##_gradient, name, binary_schema, NULL, flags, id##_infer, doc, \
                         .binary = id##_real, .natural = id##_natural)

static void add_gradient(tz_grad *g) {
    tz_grad_sum(g, 0, g->dout[0]);
    tz_grad_sum(g, 1, g->dout[0]);
}

/* Negating comes after summing, on the smaller tensor. */
static void subtract_from_second(tz_grad *g, tz_value *d) {
    tz_grad_add(g, 1, tz_unary(g, "Neg", tz_summed(g, d, g->out[0]->fact, g->in[1])));
}

static void sub_gradient(tz_grad *g) {
    tz_grad_sum(g, 0, g->dout[0]);
    subtract_from_second(g, g->dout[0]);
}

static void mul_gradient(tz_grad *g) {
    for (int i = 0; i < 2; i++) tz_grad_sum(g, i, tz_mul(g, g->dout[0], g->in[1 - i]));
}

RING_OP(add, "Add", +, TZ_OP_COMMUTATIVE, "A + B, with broadcasting. Integers wrap.");
RING_OP(sub, "Sub", -, 0, "A - B, with broadcasting. Integers wrap.");
RING_OP(mul, "Mul", *, TZ_OP_COMMUTATIVE, "A * B, with broadcasting. Integers wrap.");

/* ---- Division ---- */

static tazza_status map_division(const tz_call *call, tz_formula formula) {
    const tz_data *divisor = call->in[1];
    for (int64_t at = 0; tz_is_integer(divisor->dtype) && at < divisor->count; at += TZ_CHUNK) {
        int64_t values[TZ_CHUNK], count = tz_min(TZ_CHUNK, divisor->count - at);
        tz_load_integers(divisor, at, 1, count, values);
        for (int64_t i = at; i < at + count; i++)
            if (!values[i - at])
                return tz_call_fail(call, TAZZA_BAD_DATA,
                                    "integer division by zero, at element %lld of the divisor",
                                    (long long)i);
    }
    return tz_map(call, formula);
}

static double div_real(double a, double b) { return a / b; }
static int64_t div_integer(int64_t a, int64_t b) {
    return b == -1 ? (int64_t) - (uint64_t)a : a / b;
}
static uint64_t div_natural(uint64_t a, uint64_t b) { return a / b; }

static tazza_status div_reference(const tz_call *call) {
    return map_division(
        call, (tz_formula){.binary = div_real, .integer = div_integer, .natural = div_natural});
}

/* Division that truncates, in terms of division that rounds down. */
static tz_dim div_element(tz_infer *cx, const tz_dim *x) {
    tz_arena *arena = cx->arena;
    tz_dim zero = tz_dim_of(0), a = x[0], b = x[1];
    if (!tz_dim_at_most(arena, zero, b)) {
        if (!tz_dim_at_most(arena, b, zero)) return tz_dim_unknown();
        a = tz_dim_sub(arena, zero, a);
        b = tz_dim_sub(arena, zero, b);
    }
    tz_dim above = tz_dim_floor_div(arena, tz_dim_max(arena, a, zero), b);
    if (tz_dim_at_most(arena, zero, a) ||
        tz_dim_at_most(arena, tz_dim_of(1), tz_dim_add(arena, a, b)))
        return above;
    tz_dim below = tz_dim_max(arena, tz_dim_sub(arena, zero, a), zero);
    return tz_dim_sub(arena, above, tz_dim_floor_div(arena, below, b));
}
TZ_SYMBOLIC_INFER(div, tz_infer_arithmetic)

static void div_gradient(tz_grad *g) {
    tz_value *share = tz_div(g, g->dout[0], g->in[1]);
    tz_grad_sum(g, 0, share);
    subtract_from_second(g, tz_mul(g, share, g->out[0]));
}

const tz_op tz_op_div = {
    .name = "Div",
    .schema = binary_schema,
    .doc = "A / B, with broadcasting. Integer division rounds towards zero, and is an error if the "
           "divisor is zero.",
    .flags = TZ_OP_ELEMENTWISE | TZ_OP_ANY_RANK,
    .infer = div_infer,
    .reference = div_reference,
    .gradient = TZ_GRADIENT(div_gradient),
};

static int64_t rem_integer(int64_t a, int64_t b) { return b == -1 ? 0 : a % b; }
static uint64_t rem_natural(uint64_t a, uint64_t b) { return a % b; }

static int64_t mod_integer(int64_t a, int64_t b) {
    int64_t rest = rem_integer(a, b);
    return rest && (rest < 0) != (b < 0) ? rest + b : rest;
}

static double mod_real(double a, double b) {
    double rest = fmod(a, b);
    if (rest == 0) return copysign(0, b);
    return (rest < 0) != (b < 0) ? rest + b : rest;
}

static tazza_status mod_reference(const tz_call *call) {
    bool truncate = tz_attr_int(call->node, "fmod");
    return map_division(call, (tz_formula){.binary = truncate ? fmod : mod_real,
                                           .integer = truncate ? rem_integer : mod_integer,
                                           .natural = rem_natural});
}

static tz_dim mod_element(tz_infer *cx, const tz_dim *x) {
    if (!tz_attr_int(cx->node, "fmod")) return tz_dim_mod(cx->arena, x[0], x[1]);
    return tz_dim_sub(cx->arena, x[0], tz_dim_mul(cx->arena, div_element(cx, x), x[1]));
}
TZ_SYMBOLIC_INFER(mod, tz_infer_arithmetic)

static void mod_gradient(tz_grad *g) {
    tz_value *times = tz_unary(g, "Round", tz_div(g, tz_sub(g, g->in[0], g->out[0]), g->in[1]));
    tz_grad_sum(g, 0, g->dout[0]);
    subtract_from_second(g, tz_mul(g, g->dout[0], times));
}

const tz_op tz_op_mod = {
    .name = "Mod",
    .schema = binary_schema,
    .attributes = "fmod: int = 0 (0|1)",
    .doc = "The remainder of A / B, with broadcasting. It has the sign of B, or with fmod that of "
           "A. An integer divisor of zero is an error.",
    .flags = TZ_OP_ELEMENTWISE | TZ_OP_ANY_RANK,
    .infer = mod_infer,
    .reference = mod_reference,
    .gradient = TZ_GRADIENT(mod_gradient),
};

/* ---- Powers ---- */

static int64_t pow_natural_exponent(int64_t base, int64_t exponent) {
    uint64_t result = 1, square = (uint64_t)base;
    for (uint64_t bits = (uint64_t)exponent; bits; bits >>= 1, square *= square)
        if (bits & 1) result *= square;
    return (int64_t)result;
}

static int64_t pow_integer(int64_t base, int64_t exponent) {
    if (exponent < 0 && base != 1 && base != -1) return 0;
    return pow_natural_exponent(base, exponent);
}

/* At a base of zero, x^0 is constant in x, and 0^e in e. */
static void pow_gradient(tz_grad *g) {
    tz_value *x = g->in[0], *dy = g->dout[0], *e = tz_emit_as(g->b, g->in[1], x->fact->dtype);
    const tz_data *fixed = g->wanted[1] ? NULL : g->in[1]->fact->value;
    const double power = fixed && fixed->count == 1 ? tz_get_f64(fixed, 0) : 0;
    tz_value *lower = power == 2   ? x
                      : power == 3 ? tz_square(g, x)
                                   : tz_binary(g, "Pow", x, tz_with(g, "Sub", e, 1));
    tz_value *slope = tz_mul(g, e, lower);
    if (power == 0) slope = tz_where(g, tz_with(g, "Equal", e, 0), NULL, slope);
    tz_grad_sum(g, 0, tz_mul(g, dy, slope));
    tz_value *growth = tz_mul(g, g->out[0], tz_unary(g, "Log", x));
    tz_grad_sum(g, 1, tz_mul(g, dy, tz_where(g, tz_with(g, "Equal", x, 0), NULL, growth)));
}
TZ_DIFFERENTIABLE_OP(pow, pow_gradient, "Pow",
                     "(X: T, Y: T1) -> (Z: T); T: float|index; T1: number", NULL, 0,
                     tz_infer_arithmetic,
                     "X to the power of Y, with broadcasting. An integer result is truncated.",
                     .binary = pow,
                     .integer = tz_is_signed(call->in[1]->dtype) ? pow_integer
                                                                 : pow_natural_exponent);

/* ---- Sums of many inputs ---- */

static tz_value *emit_sum(tz_builder *b, const tz_node *node) {
    tz_value *sum = tz_emit_widened(b, node->inputs[0]);
    for (int i = 1; i < node->input_count; i++)
        sum = tz_emit(b, TZ_IN(sum, tz_emit_widened(b, node->inputs[i])), "Add");
    return sum;
}

static void sum_expand(tz_builder *b, const tz_node *node) {
    tz_replace(node->outputs[0], tz_emit_as(b, emit_sum(b, node), node->inputs[0]->fact->dtype));
}

const tz_op tz_op_sum = {
    .name = "Sum",
    .schema = "(data_0...: T) -> (sum: T); T: number",
    .doc = "The sum of the inputs, with broadcasting.",
    .flags = TZ_OP_ANY_RANK,
    .infer = tz_infer_arithmetic,
    .expand = sum_expand,
    .gradient = TZ_GRADIENT(tz_gradient_of_expansion),
};

static void mean_expand(tz_builder *b, const tz_node *node) {
    tz_value *sum = emit_sum(b, node);
    tz_value *count = tz_emit_scalar(b, sum->fact->dtype, node->input_count);
    tz_value *mean = tz_emit(b, TZ_IN(sum, count), "Div");
    tz_replace(node->outputs[0], tz_emit_as(b, mean, node->inputs[0]->fact->dtype));
}

const tz_op tz_op_mean = {
    .name = "Mean",
    .schema = "(data_0...: T) -> (mean: T); T: float",
    .doc = "The mean of the inputs, with broadcasting.",
    .flags = TZ_OP_ANY_RANK,
    .infer = tz_infer_arithmetic,
    .expand = mean_expand,
    .gradient = TZ_GRADIENT(tz_gradient_of_expansion),
};
