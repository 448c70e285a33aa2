/* Matrix products, and the biases that follow them. */
#include "formats/mindir/call.h"

static tz_value *operand(tz_mir_call *c, const char *name, const char *flag) {
    tz_value *x = tz_mir_tensor(c, name);
    x = tz_mir_cast(c, x, tz_mir_result_type(c, tz_mir_type(x)));
    if (!tz_mir_int(c, flag)) return x;
    const int rank = tz_mir_rank(c, x, 2);
    return tz_mir_move_axis(c, x, rank - 1, rank - 2);
}

static tz_value *multiply(tz_mir_call *c) {
    tz_value *a = tz_mir_tensor(c, "a"), *b = tz_mir_tensor(c, "b");
    const tazza_dtype dtype = tz_mir_result_type(c, tz_mir_type(a));
    if (a->fact->rank != 2 || b->fact->rank != 2 || !tz_is_float(dtype))
        return OP(c, "MatMul", operand(c, "a", "transpose_a"), operand(c, "b", "transpose_b"));
    return tz_emit(c->b, TZ_IN(tz_mir_cast(c, a, dtype), tz_mir_cast(c, b, dtype)),
                   "Gemm transA=%d transB=%d", tz_mir_int(c, "transpose_a"),
                   tz_mir_int(c, "transpose_b"));
}

static tz_value *dense(tz_mir_call *c) {
    tz_value *x = tz_mir_tensor(c, "x");
    tz_value *weights = tz_mir_cast(c, tz_mir_tensor(c, "weights"), tz_mir_type(x));
    tz_value *bias = tz_mir_optional(c, "bias", tz_mir_type(x));
    if (x->fact->rank == 2 && weights->fact->rank == 2 && tz_is_float(tz_mir_type(x)))
        return OP(c, "Gemm transB=1", x, weights, bias);
    x = OP(c, "MatMul", x, OP(c, "Transpose", weights));
    return bias ? OP(c, "Add", x, bias) : x;
}

static tz_value *add_bias(tz_mir_call *c) {
    tz_value *x = tz_mir_tensor(c, "x");
    tz_value *bias = tz_mir_cast(c, tz_mir_tensor(c, "bias"), tz_mir_type(x));
    if (tz_mir_channels_last(c)) return OP(c, "Add", x, bias);
    if (x->fact->rank == TZ_UNKNOWN) {
        tz_value *ones = FORMULA(c, "Expand(1, Sub(Shape($0), 2))", OP(c, "Shape", x));
        return OP(c, "Add", x, tz_mir_reshape(c, bias, JOIN(c, INTS(c, -1), ones)));
    }
    return OP(c, "Add", x, tz_mir_along(c, bias, 1, tz_mir_rank(c, x, 2)));
}

static tz_value *formula(tz_mir_call *c) {
    return tz_mir_formula(c, tz_mir_result_type(c, tz_mir_promote(c->in, c->count)),
                          c->rule->spelling, TZ_IN(INTS(c, -1)));
}

static tz_value *einsum(tz_mir_call *c) {
    const tz_mir_term *equation = tz_mir_require(c, "equation");
    if (equation->kind != TZ_MIR_STRING)
        return REFUSE(c, TAZZA_BAD_TYPE, "its equation is no string");
    return tz_mir_emit_with_text(c->r, "Einsum", tz_mir_tensors(c, "parts"), 1, "equation",
                                 equation->text)[0];
}

static tz_value *cross(tz_mir_call *c) {
    tz_value *a = tz_mir_tensor(c, "a"), *b = tz_mir_tensor(c, "b");
    int axis = tz_mir_int(c, "dim");
    if (axis < -TZ_MAX_RANK) /* the first of size 3 */
        for (axis = 0; axis < a->fact->rank && !tz_dim_is(a->fact->dims[axis], 3);) axis++;
    const char *along = tz_format(c->r->scratch, "Gather axis=%d", axis);
    tz_value *next = INTS(c, 1, 2, 0), *last = INTS(c, 2, 0, 1);
    return FORMULA(c, "Sub(Mul($0, $1), Mul($2, $3))", OP(c, along, a, next), OP(c, along, b, last),
                   OP(c, along, a, last), OP(c, along, b, next));
}

const tz_mir_rule tz_mir_products[] = {
    {"MatMul BatchMatMul MatMulExt BatchMatMulExt Mm Mv Dot", "a b transpose_a=0 transpose_b=0",
     multiply, NULL},
    {"Dense", "x weights bias", dense, NULL},
    {"BiasAdd", "x bias format|data_format", add_bias, NULL},
    {"Addmm Addmv Baddbmm", "x a b beta=1 alpha=1", formula,
     "Add(scale(MatMul(a, b), alpha), scale(x, beta))"},
    {"Ger Outer", "a b", formula, "Mul(Unsqueeze(a, $0), b)"},
    {"Einsum", "parts; equation", einsum, NULL},
    {"EinsumExt", "equation parts", einsum, NULL},
    {"MatrixDeterminant", "x", formula, "Det(x)"},
    {"Cross", "a b dim", cross, NULL},
    {0},
};
