/* From the body of a fused node to instructions. */
#include <math.h>

#include "backends/cpu/expression.h"

static const struct {
    const tz_op *op;
    tz_opcode opcode;
} opcodes[] = {
    {&tz_op_add, TZ_ADD},
    {&tz_op_sub, TZ_SUB},
    {&tz_op_mul, TZ_MUL},
    {&tz_op_div, TZ_DIV},
    {&tz_op_pow, TZ_POW},
    {&tz_op_min, TZ_MIN},
    {&tz_op_max, TZ_MAX},
    {&tz_op_neg, TZ_NEG},
    {&tz_op_abs, TZ_ABS},
    {&tz_op_sqrt, TZ_SQRT},
    {&tz_op_reciprocal, TZ_RECIPROCAL},
    {&tz_op_exp, TZ_EXP},
    {&tz_op_log, TZ_LOG},
    {&tz_op_tanh, TZ_TANH},
    {&tz_op_erf, TZ_ERF},
    {&tz_op_sigmoid, TZ_SIGMOID},
    {&tz_op_relu, TZ_CLIP},
    {&tz_op_clip, TZ_CLIP},
    {&tz_op_leaky_relu, TZ_LEAKY_RELU},
    {&tz_op_prelu, TZ_PRELU},
    {&tz_op_hard_sigmoid, TZ_HARD_SIGMOID},
    {&tz_op_hard_swish, TZ_HARD_SWISH},
    {&tz_op_gelu, TZ_GELU},
    {&tz_op_floor, TZ_FLOOR},
    {&tz_op_ceil, TZ_CEIL},
    {&tz_op_round, TZ_ROUND},
    {&tz_op_sin, TZ_SIN},
    {&tz_op_cos, TZ_COS},
    {&tz_op_where, TZ_WHERE},
    {&tz_op_cast, TZ_COPY},
    {&tz_op_equal, TZ_EQUAL},
    {&tz_op_less, TZ_LESS},
    {&tz_op_less_or_equal, TZ_LESS_OR_EQUAL},
    {&tz_op_greater, TZ_GREATER},
    {&tz_op_greater_or_equal, TZ_GREATER_OR_EQUAL},
    {&tz_op_and, TZ_MUL},
    {&tz_op_or, TZ_MAX},
    {&tz_op_not, TZ_IS_ZERO},
    {&tz_op_is_nan, TZ_IS_NAN},
};

static tz_opcode opcode_of(const tz_op *op) {
    for (size_t i = 0; i < TZ_COUNT(opcodes); i++)
        if (opcodes[i].op == op) return opcodes[i].opcode;
    return TZ_LOAD;
}

static bool fits_register(const tz_value *value) {
    return value->fact->kind == TZ_FACT_TENSOR &&
           (value->fact->dtype == TAZZA_FLOAT32 || value->fact->dtype == TAZZA_BOOL);
}

static bool is_number(const tz_value *value) {
    return value->constant && value->constant->count == 1;
}

tz_fusion_role tz_elementwise_role(const tz_node *node) {
    tz_opcode opcode = opcode_of(node->op);
    if (opcode == TZ_LOAD || !fits_register(node->outputs[0])) return TZ_FUSE_NEVER;
    if ((opcode == TZ_MIN || opcode == TZ_MAX) && node->input_count != 2) return TZ_FUSE_NEVER;
    const tz_fact *first = node->inputs[0]->fact;
    if (opcode == TZ_COPY && node->outputs[0]->fact->dtype == TAZZA_FLOAT32 &&
        first->kind == TZ_FACT_TENSOR && first->dtype != TAZZA_FLOAT32 &&
        first->dtype != TAZZA_UINT64 && (tz_is_integer(first->dtype) || tz_is_float(first->dtype)))
        return TZ_FUSE_ENTRY; /* loading converts */
    for (int i = 0; i < node->input_count; i++) {
        const tz_value *input = node->inputs[i];
        if (!input) continue;
        if (!fits_register(input) || (opcode == TZ_CLIP && i > 0 && !is_number(input)))
            return TZ_FUSE_NEVER;
    }
    return TZ_FUSE_ELEMENTWISE;
}

int tz_fused_input(const tz_node *fused, const tz_value *inner) {
    const tz_graph *body = tz_attr_graph(fused, "body");
    for (size_t i = 0; i < body->inputs.count; i++)
        if (body->inputs.items[i].value == inner) return (int)i;
    return -1;
}

/* The number that a body's value is, or `otherwise`. */
static float number_or(const tz_node *fused, const tz_value *inner, float otherwise) {
    int index = tz_fused_input(fused, inner);
    return index >= 0 && is_number(fused->inputs[index])
               ? (float)tz_get_f64(fused->inputs[index]->constant, 0)
               : otherwise;
}

bool tz_clamp_bounds(const tz_node *fused, const tz_node *node, float *low, float *high) {
    if (opcode_of(node->op) != TZ_CLIP) return false;
    *low = node->op == &tz_op_relu ? 0 : number_or(fused, tz_input(node, 1), -INFINITY);
    *high = number_or(fused, tz_input(node, 2), INFINITY);
    return true;
}

/* The instruction without its registers; and how many of the node's inputs it reads. */
static tz_instruction translate(const tz_node *fused, const tz_node *node, int *arity) {
    tz_instruction made = {.opcode = opcode_of(node->op),
                           .alpha = (float)tz_attr_float(node, "alpha"),
                           .beta = (float)tz_attr_float(node, "beta")};
    *arity = tz_clamp_bounds(fused, node, &made.alpha, &made.beta) ? 1 : node->input_count;
    if (made.opcode == TZ_HARD_SWISH) made.alpha = 1.0F / 6, made.beta = 0.5F;
    if (made.opcode == TZ_GELU && tz_attr_is(node, "approximate", "tanh"))
        made.opcode = TZ_GELU_TANH;
    if (made.opcode == TZ_COPY && node->outputs[0]->fact->dtype == TAZZA_BOOL)
        made.opcode = TZ_IS_NONZERO;
    float exponent = made.opcode == TZ_POW ? number_or(fused, node->inputs[1], 0) : 0;
    if (exponent == 2 || exponent == 3) {
        made.opcode = exponent == 2 ? TZ_SQUARE : TZ_CUBE;
        *arity = 1;
    }
    return made;
}

typedef struct compiler {
    tz_formula formula;
    TZ_LIST(tz_instruction) code;
    const tz_value *holds[TZ_REGISTERS];
    int reads_left[TZ_REGISTERS]; /* a register with none is free */
} compiler;

static uint8_t take_register(compiler *c, const tz_value *value, int reads) {
    uint8_t r = 0;
    while (c->reads_left[r]) r++;
    c->holds[r] = value;
    c->reads_left[r] = reads;
    return r;
}

/* An input is loaded afresh for each reader, which bounds the registers by the number of nodes. */
static uint8_t register_of(tz_arena *arena, compiler *c, const tz_node *fused,
                           const tz_value *value) {
    for (int r = 0; value->producer && r < TZ_REGISTERS; r++)
        if (c->holds[r] == value && c->reads_left[r]) return (uint8_t)r;
    tz_formula *formula = &c->formula;
    int input = tz_fused_input(fused, value), operand = 0;
    while (operand < formula->operand_count && formula->inputs[operand] != input) operand++;
    if (operand == formula->operand_count) formula->inputs[formula->operand_count++] = input;
    uint8_t r = take_register(c, value, value->producer ? value->uses : 1);
    TZ_PUSH(arena, c->code,
            (tz_instruction){.opcode = TZ_LOAD, .to = r, .from = {(uint8_t)operand}});
    return r;
}

tz_formula tz_formula_compile(tz_arena *arena, const tz_node *fused, size_t first) {
    const tz_graph *body = tz_attr_graph(fused, "body");
    compiler c = {0};
    for (size_t n = first; n < body->nodes.count; n++) {
        const tz_node *node = body->nodes.items[n];
        int arity = 0;
        tz_instruction made = translate(fused, node, &arity);
        for (int i = 0; i < 3; i++)
            made.from[i] =
                i < arity ? register_of(arena, &c, fused, node->inputs[i]) : made.from[0];
        /* Not a source's register: that may hold a single vector, which every step reads. */
        made.to = take_register(&c, node->outputs[0], node->outputs[0]->uses);
        for (int i = 0; i < arity; i++) c.reads_left[made.from[i]]--;
        TZ_PUSH(arena, c.code, made);
    }
    c.formula.expression = (tz_expression){(int)c.code.count, c.code.items};
    return c.formula;
}
