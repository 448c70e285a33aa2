/* Comparisons, and operators on truth values and bits. */
#include <string.h>

#include "graph/builder.h"
#include "ops/math/elementwise.h"

/* ---- Comparisons ---- */

static tz_dim verdict(bool always, bool never) {
    return always || never ? tz_dim_of(always) : tz_dim_unknown();
}

/* Whether a + gap <= b. */
static tz_dim decide_order(tz_arena *arena, tz_dim a, int gap, tz_dim b) {
    tz_dim excess = tz_dim_sub(arena, b, a);
    return verdict(tz_dim_at_most(arena, tz_dim_of(gap), excess),
                   tz_dim_at_most(arena, excess, tz_dim_of(gap - 1)));
}

#define ORDER_OP(id, name, sign, lower, gap)                                                 \
    static double id##_real(double a, double b) { return a sign b; }                         \
    static int64_t id##_integer(int64_t a, int64_t b) { return a sign b; }                   \
    static uint64_t id##_natural(uint64_t a, uint64_t b) { return a sign b; }                \
    static tz_dim id##_element(tz_infer *cx, const tz_dim *x) {                              \
        return decide_order(cx->arena, x[lower], gap, x[1 - (lower)]);                       \
    }                                                                                        \
    TZ_SYMBOLIC_INFER(id, tz_infer_predicate)                                                \
    TZ_ELEMENTWISE_OP(id, name, "(A: T, B: T) -> (C: bool); T: number", NULL, 0, id##_infer, \
                      "True where A " #sign " B, with broadcasting.", .binary = id##_real,   \
                      .integer = id##_integer, .natural = id##_natural)

ORDER_OP(less, "Less", <, 0, 1);
ORDER_OP(less_or_equal, "LessOrEqual", <=, 0, 0);
ORDER_OP(greater, "Greater", >, 1, 1);
ORDER_OP(greater_or_equal, "GreaterOrEqual", >=, 1, 0);

static double equal_real(double a, double b) { return a == b; }
static uint64_t equal_natural(uint64_t a, uint64_t b) { return a == b; }

static tz_dim equal_element(tz_infer *cx, const tz_dim *x) {
    return verdict(tz_dim_equal(x[0], x[1]), tz_dim_conflicts(cx->arena, x[0], x[1]));
}
TZ_SYMBOLIC_INFER(equal, tz_infer_predicate)

static tazza_status equal_reference(const tz_call *call) {
    if (call->in[0]->dtype != TAZZA_STRING)
        return tz_map(call, (tz_formula){.binary = equal_real, .natural = equal_natural});
    bool *same = call->out[0]->data;
    for (tz_walk w = tz_walk_start(call->out[0], call->in, 2); w.count; tz_walk_next(&w))
        for (int64_t i = 0; i < w.count; i++) {
            tazza_string a = tz_strings(call->in[0])[w.at[0] + i * w.step[0]];
            tazza_string b = tz_strings(call->in[1])[w.at[1] + i * w.step[1]];
            same[w.position + i] = a.size == b.size && (!a.size || !memcmp(a.data, b.data, a.size));
        }
    return TAZZA_OK;
}

const tz_op tz_op_equal = {
    .name = "Equal",
    .schema = "(A: T, B: T) -> (C: bool); T: number|bool|string",
    .doc = "True where A equals B, with broadcasting. NaN equals nothing.",
    .flags = TZ_OP_ELEMENTWISE | TZ_OP_ANY_RANK | TZ_OP_COMMUTATIVE,
    .infer = equal_infer,
    .reference = equal_reference,
};

static void not_equal_expand(tz_builder *b, const tz_node *node) {
    tz_value *equal = tz_emit(b, TZ_IN(node->inputs[0], node->inputs[1]), "Equal");
    tz_replace(node->outputs[0], tz_emit(b, TZ_IN(equal), "Not"));
}

const tz_op tz_op_not_equal = {
    .name = "tazza.NotEqual",
    .schema = "(A: T, B: T) -> (C: bool); T: number|bool|string",
    .doc = "True where A differs from B, with broadcasting. NaN differs from everything.",
    .expand = not_equal_expand,
};

/* ---- Truth values and bits ---- */

static uint64_t and_bits(uint64_t a, uint64_t b) { return a & b; }
static uint64_t or_bits(uint64_t a, uint64_t b) { return a | b; }
static uint64_t xor_bits(uint64_t a, uint64_t b) { return a ^ b; }
static int64_t not_bits(int64_t x) { return ~x; }
static int64_t not_truth(int64_t x) { return !x; }

static tz_dim and_element(tz_infer *cx, const tz_dim *x) {
    (void)cx;
    return verdict(tz_dim_is(x[0], 1) && tz_dim_is(x[1], 1),
                   tz_dim_is(x[0], 0) || tz_dim_is(x[1], 0));
}

static tz_dim or_element(tz_infer *cx, const tz_dim *x) {
    (void)cx;
    return verdict(tz_dim_is(x[0], 1) || tz_dim_is(x[1], 1),
                   tz_dim_is(x[0], 0) && tz_dim_is(x[1], 0));
}

static tz_dim not_element(tz_infer *cx, const tz_dim *x) {
    return tz_dim_sub(cx->arena, tz_dim_of(1), x[0]);
}

TZ_SYMBOLIC_INFER(and, tz_infer_predicate)
TZ_SYMBOLIC_INFER(or, tz_infer_predicate)
TZ_SYMBOLIC_INFER(not, tz_infer_same)

static const char logic_schema[] = "(A: bool, B: bool) -> (C: bool)";
static const char bitwise_schema[] = "(A: T, B: T) -> (C: T); T: int";

TZ_ELEMENTWISE_OP(and, "And", logic_schema, NULL, TZ_OP_COMMUTATIVE, and_infer,
                  "True where both inputs are, with broadcasting.", .natural = and_bits);
TZ_ELEMENTWISE_OP(or, "Or", logic_schema, NULL, TZ_OP_COMMUTATIVE, or_infer,
                  "True where either input is, with broadcasting.", .natural = or_bits);
TZ_ELEMENTWISE_OP(xor, "Xor", logic_schema, NULL, TZ_OP_COMMUTATIVE, tz_infer_predicate,
                  "True where the inputs differ, with broadcasting.", .natural = xor_bits);
TZ_ELEMENTWISE_OP(not, "Not", "(X: bool) -> (Y: bool)", NULL, 0, not_infer,
                  "True where the input is false.", .integer_unary = not_truth);

TZ_ELEMENTWISE_OP(bitwise_and, "BitwiseAnd", bitwise_schema, NULL, TZ_OP_COMMUTATIVE,
                  tz_infer_arithmetic, "The bits set in both inputs, with broadcasting.",
                  .natural = and_bits);
TZ_ELEMENTWISE_OP(bitwise_or, "BitwiseOr", bitwise_schema, NULL, TZ_OP_COMMUTATIVE,
                  tz_infer_arithmetic, "The bits set in either input, with broadcasting.",
                  .natural = or_bits);
TZ_ELEMENTWISE_OP(bitwise_xor, "BitwiseXor", bitwise_schema, NULL, TZ_OP_COMMUTATIVE,
                  tz_infer_arithmetic, "The bits in which the inputs differ, with broadcasting.",
                  .natural = xor_bits);
TZ_ELEMENTWISE_OP(bitwise_not, "BitwiseNot", "(X: T) -> (Y: T); T: int", NULL, 0, tz_infer_same,
                  "Each element with every bit flipped.", .integer_unary = not_bits);

/* A negative amount arrives as a huge one, and a narrow type loses its high bits when stored. */
static uint64_t shift_left(uint64_t x, uint64_t amount) { return amount < 64 ? x << amount : 0; }
static uint64_t shift_right(uint64_t x, uint64_t amount) { return amount < 64 ? x >> amount : 0; }
static uint64_t shift_right_signed(uint64_t x, uint64_t amount) {
    return x >> 63 ? ~shift_right(~x, amount) : shift_right(x, amount);
}

static tazza_status bit_shift_reference(const tz_call *call) {
    tz_formula formula = {.natural = shift_left};
    if (tz_attr_is(call->node, "direction", "RIGHT"))
        formula.natural = tz_is_signed(call->in[0]->dtype) ? shift_right_signed : shift_right;
    return tz_map(call, formula);
}

const tz_op tz_op_bit_shift = {
    .name = "BitShift",
    .schema = "(X: T, Y: T) -> (Z: T); T: int",
    .attributes = "direction: string (LEFT|RIGHT)",
    .doc = "Shifts X by Y bits, with broadcasting. A right shift keeps the sign. An amount that is "
           "negative or too large shifts every bit out.",
    .flags = TZ_OP_ELEMENTWISE | TZ_OP_ANY_RANK,
    .infer = tz_infer_arithmetic,
    .reference = bit_shift_reference,
};
