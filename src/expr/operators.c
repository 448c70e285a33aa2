#include "expr/operators.h"

#include <math.h>
#include <string.h>

#include "expr/elementwise.h"
#include "ops/derivatives.h"

/* ---- What NumPy has and no composition gives exactly ---- */

#define UNARY(id, name, gradient)                                                            \
    TZ_DIFFERENTIABLE_OP(id, gradient, "tazza." name, "(X: T) -> (Y: T); T: float", NULL, 0, \
                         tz_infer_same, "C's " #id ".", .unary = (id))
#define BINARY(id, name)                                                                       \
    TZ_DIFFERENTIABLE_OP(id, id##_gradient, "tazza." name, "(A: T, B: T) -> (C: T); T: float", \
                         NULL, 0, tz_infer_arithmetic, "C's " #id ".", .binary = (id))

TZ_SLOPE(cbrt, tz_div(g, dy, tz_with(g, "Mul", tz_square(g, y), 3)))
TZ_SLOPE(exp2, tz_mul(g, dy, tz_with(g, "Mul", y, M_LN2)))
TZ_SLOPE(log2, tz_div(g, dy, tz_with(g, "Mul", x, M_LN2)))
TZ_SLOPE(log10, tz_div(g, dy, tz_with(g, "Mul", x, M_LN10)))

static void atan2_gradient(tz_grad *g) {
    tz_value *a = g->in[0], *b = g->in[1];
    tz_value *d = tz_div_or_zero(g, g->dout[0], tz_add(g, tz_square(g, a), tz_square(g, b)));
    tz_grad_sum(g, 0, tz_mul(g, d, b));
    tz_grad_sum(g, 1, tz_mul(g, d, tz_unary(g, "Neg", a)));
}

static void hypot_gradient(tz_grad *g) {
    for (int i = 0; i < 2; i++)
        tz_grad_sum(g, i, tz_mul(g, g->dout[0], tz_div_or_zero(g, g->in[i], g->out[0])));
}

static void copysign_gradient(tz_grad *g) {
    tz_value *flip = tz_mul(g, tz_unary(g, "Sign", g->in[0]), tz_unary(g, "Sign", g->out[0]));
    tz_grad_sum(g, 0, tz_mul(g, g->dout[0], flip));
}

UNARY(cbrt, "Cbrt", cbrt_gradient);
UNARY(exp2, "Exp2", exp2_gradient);
UNARY(log2, "Log2", log2_gradient);
UNARY(log10, "Log10", log10_gradient);
UNARY(trunc, "Trunc", tz_zero_gradient);
BINARY(atan2, "Atan2");
BINARY(hypot, "Hypot");
BINARY(copysign, "CopySign");

/* Not floor(a / b), whose quotient may round up to a whole number: 1 // 0.1 is 9. */
static double floor_divide_real(double a, double b) {
    if (b == 0) return a / b;
    double rest = fmod(a, b), whole = rint((a - rest) / b);
    if (rest != 0 && (rest < 0) != (b < 0)) whole--;
    return whole == 0 ? copysign(0, a / b) : whole;
}

static int64_t floor_divide_integer(int64_t a, int64_t b) {
    if (b == 0 || b == -1) return b ? (int64_t)(0 - (uint64_t)a) : 0;
    return a / b - (a % b && (a < 0) != (b < 0));
}

static uint64_t floor_divide_natural(uint64_t a, uint64_t b) { return b ? a / b : 0; }

TZ_DIFFERENTIABLE_OP(floor_divide, tz_zero_gradient, "tazza.FloorDivide",
                     "(A: T, B: T) -> (C: T); T: number", NULL, 0, tz_infer_arithmetic,
                     "A / B, rounded down. An integer divisor of 0 gives 0.",
                     .binary = floor_divide_real, .integer = floor_divide_integer,
                     .natural = floor_divide_natural);

/* ---- The caller's functions ---- */

static tazza_status map_infer(tz_infer *cx) {
    int64_t count;
    return tz_infer_broadcast(cx, (tazza_dtype)tz_attr_ints(cx->node, "call", &count)[0]);
}

static tazza_status map_reference(const tz_call *call) {
    const tz_data *y = call->out[0];
    int count = call->in_count - 1;
    tazza_elementwise *function;
    void *context;
    int64_t dims[TZ_MAX_RANK], index[TZ_MAX_RANK] = {0}, length;
    int64_t strides[TZ_LAZY_MAX_OPERANDS][TZ_MAX_RANK], repeated[TZ_LAZY_MAX_OPERANDS][TZ_CHUNK];
    memcpy((void *)&function, &tz_attr_ints(call->node, "call", &length)[1], sizeof function);
    memcpy((void *)&context, call->in[count]->data, sizeof context);
    memcpy(dims, y->dims, sizeof dims);
    for (int k = 0; k < count; k++) tz_byte_strides(call->in[k], y->rank, strides[k]);
    int last = tz_merge_axes(y->rank, dims, count, strides) - 1;
    for (int64_t done = 0; done < y->count; done += length) {
        length = tz_min(TZ_CHUNK, dims[last] - index[last]);
        const void *operands[TZ_LAZY_MAX_OPERANDS];
        for (int k = 0; k < count; k++) {
            size_t size = tazza_dtype_size(call->in[k]->dtype);
            operands[k] = (char *)call->in[k]->data + tz_offset(last + 1, index, strides[k]);
            if (strides[k][last] == (int64_t)size) continue;
            tz_copy_row(length, size, repeated[k], (int64_t)size, operands[k], strides[k][last]);
            operands[k] = repeated[k];
        }
        function(context, length, operands, tz_element(y, done));
        index[last] += length - 1;
        tz_next_index(last + 1, dims, index);
    }
    return TAZZA_OK;
}

static const tz_op map = {
    .name = "tazza.Map",
    .schema = "(inputs...: value) -> (output: any)",
    .attributes = "call: ints",
    .doc = "A function of the caller's. call holds the result's type and the function's address, "
           "and the last input that of its context.",
    .flags = TZ_OP_ELEMENTWISE | TZ_OP_ANY_RANK,
    .infer = map_infer,
    .reference = map_reference,
};

const tz_op *tz_lazy_find_op(const char *name) {
    static const tz_op *const own[] = {
        &tz_op_cbrt,         &tz_op_exp2,  &tz_op_log2,  &tz_op_log10,
        &tz_op_trunc,        &tz_op_atan2, &tz_op_hypot, &tz_op_copysign,
        &tz_op_floor_divide, &tz_op_draw,  &map,
    };
    for (size_t i = 0; i < TZ_COUNT(own); i++)
        if (!strcmp(own[i]->name, name)) return own[i];
    return tz_op_find(name);
}
