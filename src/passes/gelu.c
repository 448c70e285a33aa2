/* Gelu from its pieces. Exporters order and group them in many ways, so they are compared as
 * polynomials: c * x * (1 + f(p(x))), where f is Erf or Tanh. HardSwish likewise, where f clamps.
 */
#include <math.h>

#include "passes/rules.h"

enum { TERMS = 4, MAX_DEPTH = 6, MAX_STEPS = 3 };

typedef struct cubic {
    double at[TERMS]; /* the coefficient of each power */
} cubic;

static bool multiply(cubic *a, cubic b) {
    cubic product = {{0}};
    for (int i = 0; i < TERMS; i++)
        for (int j = 0; j < TERMS; j++) {
            if (a->at[i] == 0 || b.at[j] == 0) continue;
            if (i + j >= TERMS) return false;
            product.at[i + j] += a->at[i] * b.at[j];
        }
    *a = product;
    return true;
}

static bool as_cubic(const tz_value *value, const tz_value *x, int depth, cubic *out) {
    *out = (cubic){{0, value == x}};
    if (value == x || tz_match_scalar(value, &out->at[0])) return true;
    const tz_node *node = value->producer;
    if (!node || depth == MAX_DEPTH) return false;
    const tz_op *op = node->op;
    if (op != &tz_op_mul && op != &tz_op_add && op != &tz_op_sub && op != &tz_op_div &&
        op != &tz_op_pow && op != &tz_op_neg)
        return false;
    if (!as_cubic(node->inputs[0], x, depth + 1, out)) return false;
    cubic other = *out;
    if (op == &tz_op_neg) return multiply(out, (cubic){{-1}});
    if (op == &tz_op_div) {
        double divisor;
        return tz_match_scalar(node->inputs[1], &divisor) && multiply(out, (cubic){{1 / divisor}});
    }
    if (op == &tz_op_pow) {
        bool cube = tz_is_scalar(node->inputs[1], 3);
        return (cube || tz_is_scalar(node->inputs[1], 2)) && multiply(out, other) &&
               (!cube || multiply(out, other));
    }
    if (!as_cubic(node->inputs[1], x, depth + 1, &other)) return false;
    if (op == &tz_op_mul) return multiply(out, other);
    for (int i = 0; i < TERMS; i++) out->at[i] += op == &tz_op_add ? other.at[i] : -other.at[i];
    return true;
}

/* As near as a constant that was written with five digits, or rounded to the type. */
static bool is_near(cubic found, cubic expected, tazza_dtype dtype) {
    double tolerance = dtype == TAZZA_FLOAT64   ? 1e-7
                       : dtype == TAZZA_FLOAT32 ? 2e-5
                       : dtype == TAZZA_FLOAT16 ? 1e-3
                                                : 8e-3;
    for (int i = 0; i < TERMS; i++)
        if (!(fabs(found.at[i] - expected.at[i]) <= tolerance * fabs(expected.at[i]))) return false;
    return true;
}

/* The node of either operator that `gate` is made from, by a few steps with constants. */
static const tz_node *find_curve(const tz_value *gate, const tz_op *one, const tz_op *other) {
    for (int step = 0; step <= MAX_STEPS && gate && gate->producer; step++) {
        const tz_node *node = gate->producer;
        if (node->op == one || node->op == other) return node;
        if (!(node->op->flags & TZ_OP_ELEMENTWISE) || node->input_count != 2 || !node->inputs[1])
            break;
        gate = node->inputs[node->inputs[0]->constant != NULL];
    }
    return NULL;
}

/* True if factor * x * gate is Gelu(x). */
static bool is_gelu(double factor, const tz_value *x, const tz_value *gate, const tz_node *curve) {
    cubic inner, outer;
    if (!as_cubic(curve->inputs[0], x, 0, &inner) ||
        !as_cubic(gate, curve->outputs[0], 0, &outer) || !multiply(&outer, (cubic){{factor}}))
        return false;
    double sign = inner.at[1] < 0 ? -1 : 1; /* both curves are odd */
    double slope = sign * (curve->op == &tz_op_erf ? M_SQRT1_2 : sqrt(M_2_PI));
    cubic expected = {{0, slope, 0, curve->op == &tz_op_erf ? 0 : 0.044715 * slope}};
    return is_near(inner, expected, x->fact->dtype) &&
           is_near(outer, (cubic){{0.5, 0.5 * sign}}, x->fact->dtype);
}

/* True if factor * x * gate is HardSwish(x). */
static bool is_hard_swish(double factor, const tz_value *x, const tz_value *gate,
                          const tz_node *curve) {
    cubic inner, outer;
    if (!as_cubic(curve->inputs[0], x, 0, &inner) || !as_cubic(gate, curve->outputs[0], 0, &outer))
        return false;
    double low = 0, high = 1;
    if (curve->op == &tz_op_hard_sigmoid) {
        multiply(&inner, (cubic){{tz_attr_float(curve, "alpha")}});
        inner.at[0] += tz_attr_float(curve, "beta");
    } else if (!tz_match_scalar(tz_input(curve, 1), &low) ||
               !tz_match_scalar(tz_input(curve, 2), &high)) {
        return false;
    }
    multiply(&outer, (cubic){{factor}});
    return low == 0 && high > 0 && is_near(outer, (cubic){{0, 1 / high}}, x->fact->dtype) &&
           is_near(inner, (cubic){{high / 2, high / 6}}, x->fact->dtype);
}

typedef bool gate_test(double factor, const tz_value *x, const tz_value *gate,
                       const tz_node *curve);

/* The x of a product of x and a gate that passes the test, or NULL; and the gate's curve. */
static tz_value *find_gated(const tz_node *node, const tz_op *one, const tz_op *other,
                            gate_test *passes, const tz_node **curve) {
    if (node->op != &tz_op_mul && node->op != &tz_op_div) return NULL;
    const tz_value *y = node->outputs[0];
    double outer_factor = 1;
    const tz_value *unscaled = tz_match_scaled(y, &outer_factor);
    const tz_node *product = tz_made_by(unscaled ? unscaled : y, &tz_op_mul);
    if (!product || tz_rank_of(y) == TZ_UNKNOWN || !tz_is_float(y->fact->dtype)) return NULL;
    for (int side = 0; side < 2; side++) {
        const tz_value *gate = product->inputs[!side];
        *curve = find_curve(gate, one, other);
        tz_value *x = product->inputs[side];
        double factor = outer_factor;
        for (int step = 0; *curve && x && step < MAX_STEPS; step++, x = tz_match_scaled(x, &factor))
            if (tz_rank_of(x) == tz_rank_of(y) && passes(factor, x, gate, *curve)) return x;
    }
    return NULL;
}

bool tz_recognise_gelu(tz_builder *b, tz_node *node, void *argument) {
    (void)argument;
    const tz_node *curve = NULL;
    tz_value *x = find_gated(node, &tz_op_erf, &tz_op_tanh, is_gelu, &curve);
    return x && tz_become(node, tz_emit(b, TZ_IN(x), "Gelu approximate=%s",
                                        curve->op == &tz_op_erf ? "none" : "tanh"));
}

bool tz_recognise_hard_swish(tz_builder *b, tz_node *node, void *argument) {
    (void)argument;
    const tz_node *curve = NULL;
    tz_value *x = find_gated(node, &tz_op_clip, &tz_op_hard_sigmoid, is_hard_swish, &curve);
    return x && tz_become(node, tz_emit(b, TZ_IN(x), "HardSwish"));
}
