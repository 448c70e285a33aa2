/* Python's numbers, such as the sizes of a dynamic shape, and their ways into and out of tensors.
 */
#include <string.h>

#include "formats/mindir/call.h"

enum { MAX_LISTED = 1 << 12 };

static tz_value *give(tz_mir_call *c, tz_value *x) {
    if (c->declared->kind == TZ_FACT_SCALAR && c->declared->dtype)
        x = tz_mir_cast(c, x, c->declared->dtype);
    c->result = tz_mir_leaf(c->r, TZ_MIR_SCALAR, x);
    return NULL;
}

static tz_value *compute_in(tz_mir_call *c, tazza_dtype dtype) {
    return give(c, tz_mir_formula(c, dtype, c->rule->spelling, (tz_inputs){0}));
}

static tz_value *compute(tz_mir_call *c) {
    const tazza_dtype dtype = tz_mir_promote(c->in, c->count);
    return compute_in(c, dtype == TAZZA_BOOL || !dtype ? TAZZA_INT64 : dtype);
}

static tz_value *compute_real(tz_mir_call *c) { return compute_in(c, TAZZA_FLOAT64); }

static tz_value *to_scalar(tz_mir_call *c) {
    tz_value *x = tz_mir_tensor(c, "x");
    if (x->fact->rank) x = tz_mir_reshape(c, x, tz_emit_ints(c->b, NULL, 0));
    const bool is_typed = c->declared->kind == TZ_FACT_SCALAR || tz_mir_find(c, "dtype");
    return give(c, is_typed ? tz_mir_cast(c, x, tz_mir_result_type(c, tz_mir_type(x))) : x);
}

static tz_value *to_tensor(tz_mir_call *c) {
    tz_value *x = tz_mir_tensor(c, "x");
    return tz_mir_cast(c, x, tz_mir_result_type(c, tz_mir_type(x)));
}

/* A tuple of the elements of a vector, or the vector itself if its length varies. */
static tz_value *give_elements(tz_mir_call *c, tz_value *vector) {
    const int64_t count = tz_fact_count(vector->fact);
    if (count == TZ_UNKNOWN || count > MAX_LISTED || !tz_mir_spend(c->r, 4 * count)) {
        c->result = tz_mir_leaf(c->r, TZ_MIR_TENSOR, vector);
        return NULL;
    }
    tz_value **items = TZ_NEW(c->r->scratch, tz_value *, count);
    for (int i = 0; i < count; i++) {
        const tz_dim known = tz_fact_element(vector->fact, i);
        items[i] = tz_dim_is_const(known) && tz_mir_type(vector) == TAZZA_INT64
                       ? tz_mir_int64(c, known.value)
                       : OP(c, "Gather", vector, tz_mir_int64(c, i));
    }
    return tz_mir_return(c, TZ_MIR_SCALAR, (tz_inputs){items, (int)count});
}

static tz_value *to_tuple(tz_mir_call *c) {
    return give_elements(c, tz_mir_reshape(c, tz_mir_tensor(c, "x"), INTS(c, -1)));
}

/* For x[i, j] = y on a dynamic shape, MindSpore joins the places along a last axis and reads the
 * size of that. Not knowing their rank, its export then turns the index -1 into 0. */
static tz_value *shape(tz_mir_call *c) {
    tz_value *x = tz_mir_tensor(c, "x");
    const tz_node *maker = x->producer;
    give_elements(c, OP(c, "Shape", x));
    c->result->is_shape_of_places =
        c->declared->length == TZ_UNKNOWN && tz_mir_type(x) == TAZZA_INT64 && maker &&
        !strcmp(maker->op->name, "Concat") && tz_attr_int(maker, "axis") == -1;
    return NULL;
}

static tz_value *range(tz_mir_call *c) {
    if (c->count == 1) return give_elements(c, tz_mir_count_to(c, tz_mir_index(c, "start")));
    return give_elements(c, OP(c, "Range", tz_mir_index(c, "start"), tz_mir_index(c, "end"),
                               tz_mir_index(c, "step")));
}

/* The spelling is an operator on the tensor, or on a tuple as a tensor. */
static tz_value *measure(tz_mir_call *c) {
    return give(c, OP(c, c->rule->spelling, tz_mir_tensor(c, "x")));
}

static tz_value *rank(tz_mir_call *c) {
    return give(c, OP(c, "Size", OP(c, "Shape", tz_mir_tensor(c, "x"))));
}

/* One item at a time, so that inference can follow sizes through it. */
static tz_value *product(tz_mir_call *c) {
    tz_mir_term *t = tz_mir_require(c, "x");
    if (!tz_mir_has_items(t)) return measure(c);
    tz_value *x = tz_mir_int64(c, 1);
    for (int i = 0; i < t->count && tz_mir_spend(c->r, TZ_MIR_NODE_COST); i++)
        x = OP(c, "Mul", x, tz_mir_value(c->r, t->items[i]));
    return give(c, x);
}

static tz_value *equal_items(tz_mir_call *c) {
    tz_value *x = tz_mir_vector(c, "x"), *y = tz_mir_vector(c, "y");
    const int64_t count = tz_mir_fixed_size(c, x, 0);
    tz_value *same = tz_emit_scalar(c->b, TAZZA_BOOL, count == tz_mir_fixed_size(c, y, 0));
    for (int i = 0; i < count && count == tz_fact_count(y->fact) && tz_mir_spend(c->r, 64); i++)
        if (!tz_dim_equal(tz_fact_element(x->fact, i), tz_fact_element(y->fact, i)))
            same = FORMULA(c, "And($0, Equal(Gather($1, $3), Gather($2, $3)))", same, x, y,
                           tz_mir_int64(c, i));
    return give(c, same);
}

static tz_value *contains(tz_mir_call *c) {
    tz_value *items = tz_mir_vector(c, "items"), *x = tz_mir_index(c, "x");
    tz_value *found = tz_emit_scalar(c->b, TAZZA_BOOL, 0);
    for (int i = 0; i < tz_mir_fixed_size(c, items, 0) && tz_mir_spend(c->r, 64); i++)
        if (!tz_dim_conflicts(c->b->arena, tz_fact_element(items->fact, i),
                              tz_fact_element(x->fact, 0)))
            found = FORMULA(c, "Or($0, Equal(Gather($1, $2), $3))", found, items,
                            tz_mir_int64(c, i), x);
    return give(c, found);
}

/* Python's `is`, which a model asks of None and of bools. There is a spelling for `is not`. */
static tz_value *is(tz_mir_call *c) {
    const tz_mir_term *x = tz_mir_find(c, "x"), *y = tz_mir_find(c, "y");
    const bool comparable = x && y && x->kind == TZ_MIR_SCALAR && y->kind == TZ_MIR_SCALAR &&
                            x->fact->dtype == y->fact->dtype;
    tz_value *same = comparable ? tz_mir_formula(c, x->fact->dtype, "Equal(x, y)", (tz_inputs){0})
                                : tz_emit_scalar(c->b, TAZZA_BOOL, x == y);
    return give(c, c->rule->spelling ? OP(c, "Not", same) : same);
}

static tz_value *type_of(tz_mir_call *c) {
    c->result = tz_mir_make(c->r, TZ_MIR_TYPE, 0);
    c->result->dtype = tz_mir_require(c, "x")->fact->dtype;
    return NULL;
}

const tz_mir_rule tz_mir_scalars[] = {
    {"ScalarAdd scalar_add", "x y", compute, "Add(x, y)"},
    {"ScalarSub scalar_sub", "x y", compute, "Sub(x, y)"},
    {"ScalarMul scalar_mul", "x y", compute, "Mul(x, y)"},
    {"ScalarDiv scalar_div", "x y", compute_real, "Div(x, y)"},
    {"ScalarFloorDiv ScalarFloordiv scalar_floordiv", "x y", compute, "floor_div(x, y)"},
    {"ScalarMod scalar_mod", "x y", compute, "floor_mod(x, y)"},
    {"ScalarPow scalar_pow", "x y", compute, "Pow(x, y)"},
    {"ScalarLog scalar_log", "x", compute_real, "Log(x)"},
    {"ScalarUadd scalar_uadd", "x", compute, "x"},
    {"ScalarUsub scalar_usub", "x", compute, "negate(x)"},
    {"ScalarMax", "x y", compute, "Max(x, y)"},
    {"ScalarMin", "x y", compute, "Min(x, y)"},
    {"ScalarEq scalar_eq bool_eq", "x y", compute, "Equal(x, y)"},
    {"ScalarNe scalar_ne", "x y", compute, "differ(x, y)"},
    {"ScalarLt scalar_lt", "x y", compute, "Less(x, y)"},
    {"ScalarLe scalar_le", "x y", compute, "LessOrEqual(x, y)"},
    {"ScalarGt scalar_gt", "x y", compute, "Greater(x, y)"},
    {"ScalarGe scalar_ge", "x y", compute, "GreaterOrEqual(x, y)"},
    {"ScalarBool", "x", compute, "bool(x)"},
    {"BoolNot bool_not", "x", compute, "Not(bool(x))"},
    {"bool_and", "x y", compute, "And(bool(x), bool(y))"},
    {"bool_or", "x y", compute, "Or(bool(x), bool(y))"},
    {"bit_and", "x y", compute, "BitwiseAnd(x, y)"},
    {"bit_or", "x y", compute, "BitwiseOr(x, y)"},
    {"TensorToScalar ScalarCast array_to_scalar", "x dtype", to_scalar, NULL},
    {"ScalarToTensor scalar_to_array TupleToTensor ListToTensor TupleToArray", "x dtype", to_tensor,
     NULL},
    {"TensorToTuple TensorToList", "x", to_tuple, NULL},
    {"Shape", "x", shape, NULL},
    {"Rank", "x", rank, NULL},
    {"Size", "x", measure, "Size"},
    {"DType", "x", type_of, NULL},
    {"make_range", "start end step=1", range, NULL},
    {"shape_mul", "x", product, "ReduceProd keepdims=0"},
    {"SequenceMax", "x", measure, "ReduceMax keepdims=0"},
    {"SequenceMin", "x", measure, "ReduceMin keepdims=0"},
    {"tuple_equal list_equal", "x y", equal_items, NULL},
    {"is_", "x y", is, NULL},
    {"is_not", "x y", is, "not"},
    {"InSequence", "x items", contains, NULL},
    {0},
};
