/* From the body of a fused node to instructions. */
#include <math.h>

#include "backends/cpu/expression.h"
#include "tensor/halves.h"

// clang-format off
static const struct {
    const tz_op *op;
    tz_opcode opcode;
} opcodes[] = {
    {&tz_op_add, TZ_ADD}, {&tz_op_sub, TZ_SUB}, {&tz_op_mul, TZ_MUL}, {&tz_op_div, TZ_DIV},
    {&tz_op_pow, TZ_POW}, {&tz_op_min, TZ_MIN}, {&tz_op_max, TZ_MAX}, {&tz_op_neg, TZ_NEG},
    {&tz_op_abs, TZ_ABS}, {&tz_op_sqrt, TZ_SQRT}, {&tz_op_reciprocal, TZ_RECIPROCAL},
    {&tz_op_exp, TZ_EXP}, {&tz_op_log, TZ_LOG}, {&tz_op_tanh, TZ_TANH}, {&tz_op_erf, TZ_ERF},
    {&tz_op_sigmoid, TZ_SIGMOID}, {&tz_op_relu, TZ_CLIP}, {&tz_op_clip, TZ_CLIP},
    {&tz_op_leaky_relu, TZ_LEAKY_RELU}, {&tz_op_prelu, TZ_PRELU},
    {&tz_op_hard_sigmoid, TZ_HARD_SIGMOID}, {&tz_op_hard_swish, TZ_HARD_SWISH},
    {&tz_op_gelu, TZ_GELU}, {&tz_op_floor, TZ_FLOOR}, {&tz_op_ceil, TZ_CEIL},
    {&tz_op_round, TZ_ROUND}, {&tz_op_sin, TZ_SIN}, {&tz_op_cos, TZ_COS}, {&tz_op_where, TZ_WHERE},
    {&tz_op_cast, TZ_CAST}, {&tz_op_equal, TZ_EQUAL}, {&tz_op_less, TZ_LESS},
    {&tz_op_less_or_equal, TZ_LESS_OR_EQUAL}, {&tz_op_greater, TZ_GREATER},
    {&tz_op_greater_or_equal, TZ_GREATER_OR_EQUAL}, {&tz_op_and, TZ_AND}, {&tz_op_or, TZ_OR},
    {&tz_op_xor, TZ_XOR}, {&tz_op_not, TZ_NOT}, {&tz_op_is_nan, TZ_IS_NAN},
    {&tz_cpu_quantize, TZ_QUANTIZE}, {&tz_cpu_dequantize, TZ_DEQUANTIZE},
    {&tz_cpu_rescale, TZ_RESCALE}, {&tz_op_bitwise_and, TZ_BIT_AND}, {&tz_op_bitwise_or, TZ_BIT_OR},
    {&tz_op_bitwise_xor, TZ_BIT_XOR}, {&tz_op_bitwise_not, TZ_BIT_NOT},
#define IF_KEPT(op, OPCODE) {TZ_WHEN(TZ_WITH(op), &tz_op_##op), TZ_##OPCODE}
    IF_KEPT(elu, ELU), IF_KEPT(selu, SELU), IF_KEPT(celu, CELU), IF_KEPT(softplus, SOFTPLUS),
    IF_KEPT(softsign, SOFTSIGN), IF_KEPT(sign, SIGN), IF_KEPT(thresholded_relu, THRESHOLDED_RELU),
    IF_KEPT(is_inf, IS_INF), IF_KEPT(expm1, EXPM1), IF_KEPT(log1p, LOG1P), IF_KEPT(tan, TAN),
    IF_KEPT(atan, ATAN),
};
// clang-format on

static tz_opcode opcode_of(const tz_op *op) {
    if (TZ_KEEPS_TRAINING && op == &tz_op_gelu_slope) return TZ_GELU_SLOPE;
    for (size_t i = 0; i < TZ_COUNT(opcodes); i++)
        if (opcodes[i].op == op) return opcodes[i].opcode;
    return TZ_REFERENCE;
}

static bool fits_register(const tz_value *value) {
    const size_t size = tazza_dtype_size(value->fact->dtype);
    return value->fact->kind == TZ_FACT_TENSOR && size && size <= sizeof(double);
}

bool tz_is_interpreted(const tz_node *node) {
    if (!(node->op->flags & TZ_OP_ELEMENTWISE) ||
        (!node->op->reference && opcode_of(node->op) == TZ_REFERENCE) ||
        node->op->flags & (TZ_OP_RANDOM | TZ_OP_EFFECT))
        return false;
    if (node->input_count > TZ_MAX_SOURCES || !fits_register(node->outputs[0])) return false;
    for (int i = 0; i < node->input_count; i++)
        if (node->inputs[i] && !fits_register(node->inputs[i])) return false;
    return true;
}

int tz_fused_input(const tz_node *fused, const tz_value *inner) {
    const tz_graph *body = tz_attr_graph(fused, "body");
    for (size_t i = 0; i < body->inputs.count; i++)
        if (body->inputs.items[i].value == inner) return (int)i;
    return -1;
}

/* NaN unless a value of the body is absent or a constant number. */
static double number_of(const tz_node *fused, const tz_value *inner, double if_absent) {
    const int index = tz_fused_input(fused, inner);
    const tz_data *constant = index < 0 ? NULL : fused->inputs[index]->constant;
    return !inner ? if_absent : constant && constant->count == 1 ? tz_get_f64(constant, 0) : NAN;
}

bool tz_clamp_bounds(const tz_node *fused, const tz_node *node, float *low, float *high) {
    if (opcode_of(node->op) != TZ_CLIP || node->outputs[0]->fact->dtype != TAZZA_FLOAT32)
        return false;
    *low = (float)number_of(fused, tz_input(node, 1), node->op == &tz_op_relu ? 0 : -INFINITY);
    *high = (float)number_of(fused, tz_input(node, 2), INFINITY);
    return !isnan(*low) && !isnan(*high);
}

static bool is_plain_number(tazza_dtype dtype) {
    return tz_dtype(dtype)->bits >= (tz_is_float(dtype) ? 16 : 8) && dtype != TAZZA_COMPLEX64;
}

static bool has_cast(tazza_dtype from, tazza_dtype to) {
    if (from == TAZZA_BOOL || to == TAZZA_BOOL) return is_plain_number(from) && is_plain_number(to);
    if (tz_is_half(from) || tz_is_half(to))
        return TZ_WITH(float16) && (from == TAZZA_FLOAT32 || to == TAZZA_FLOAT32);
#define IS_CAST(source, S, target, T) (from == TAZZA_##source && to == TAZZA_##target) ||
#define IS_TRUNCATION(target, T) IS_CAST(FLOAT32, float, target, T)
    return TZ_CASTS(IS_CAST) TZ_TRUNCATIONS(IS_TRUNCATION) false;
}

static bool has_code(const tz_instruction *i, const tz_node *node) {
    if (!tz_keeps_opcode(i->opcode)) return false;
    if (i->opcode == TZ_CAST) return has_cast(i->source_type, i->type);
    if (i->opcode < TZ_ADD) return true;
    if (!node->inputs[0] || node->inputs[0]->fact->dtype != i->source_type) return false;
    if ((i->opcode == TZ_MIN || i->opcode == TZ_MAX) && node->input_count != 2) return false;
    return i->source_type == TAZZA_FLOAT32 ||
           (i->source_type == TAZZA_FLOAT64 && i->opcode < TZ_POW) ||
           ((i->source_type == TAZZA_INT32 || i->source_type == TAZZA_INT64) && i->opcode < TZ_DIV);
}

/* A reference kernel looks only at a node's operator, origin and attributes. */
static const tz_node *detach(tz_arena *arena, const tz_node *node) {
    tz_graph alone = {0};
    tz_node bare = {.op = node->op, .origin = node->origin, .attrs = node->attrs};
    TZ_PUSH(arena, alone.nodes, &bare);
    tz_node *copy = tz_graph_clone(arena, &alone)->nodes.items[0];
    copy->input_count = node->input_count;
    copy->inputs = TZ_NEW(arena, tz_value *, node->input_count);
    return copy;
}

/* Makes the instruction one that reads only the node's first input, if the others are constant. */
static bool takes_constants(const tz_node *fused, const tz_node *node, tz_instruction *made) {
    if (node->op == &tz_op_clip && made->type == TAZZA_INT32) {
        const double low = number_of(fused, tz_input(node, 1), INT32_MIN);
        const double high = number_of(fused, tz_input(node, 2), INT32_MAX);
        if (isnan(low) || isnan(high)) return false;
        made->opcode = TZ_CLIP_INTEGER, made->low = (int32_t)low, made->high = (int32_t)high;
        return true;
    }
    if (made->opcode == TZ_QUANTIZE || made->opcode == TZ_DEQUANTIZE) {
        made->alpha = (float)number_of(fused, node->inputs[1], NAN);
        made->beta = (float)number_of(fused, node->inputs[2], NAN);
        return !isnan(made->alpha) && !isnan(made->beta);
    }
    if (made->opcode == TZ_RESCALE) {
#define FIELD(name) (int32_t) tz_attr_int(node, #name)
        made->rescaling =
            (tz_rescaling){FIELD(less), FIELD(times), {FIELD(mantissa), FIELD(exponent)},
                           FIELD(zero), FIELD(low),   FIELD(high)};
        return true;
    }
    return tz_clamp_bounds(fused, node, &made->alpha, &made->beta);
}

static tz_division division_of(const tz_node *node, tazza_dtype dtype) {
    const bool is_index = dtype == TAZZA_INT32 || dtype == TAZZA_INT64;
    if (node->op == &tz_op_mod && (is_index || dtype == TAZZA_FLOAT32))
        return tz_attr_int(node, "fmod") ? TZ_REMAINDER : TZ_MODULO;
    return node->op == &tz_op_div && is_index ? TZ_QUOTIENT : TZ_NO_DIVISION;
}

static float attribute(const tz_node *node, const char *name) {
    return (float)tz_attr_float(node, name);
}

static void read_attributes(const tz_node *node, tz_instruction *made) {
    const bool by_tanh = tz_attr_is(node, "approximate", "tanh");
    switch (made->opcode) {
    case TZ_REFERENCE:
        made->division = TZ_KEEPS_DIVISIONS ? division_of(node, made->type) : TZ_NO_DIVISION;
        break;
    case TZ_CAST: tz_store_i64(made->type, &made->one, 0, 1); break;
    case TZ_LEAKY_RELU:
    case TZ_HARD_SIGMOID:
    case TZ_ELU:
    case TZ_SELU:
    case TZ_CELU:
    case TZ_THRESHOLDED_RELU:
        made->alpha = attribute(node, "alpha");
        made->beta = attribute(node, made->opcode == TZ_SELU ? "gamma" : "beta");
        break;
    case TZ_HARD_SWISH: made->alpha = 1.0F / 6, made->beta = 0.5F; break;
    case TZ_IS_INF:
        made->alpha = tz_attr_int(node, "detect_negative") ? -INFINITY : NAN;
        made->beta = tz_attr_int(node, "detect_positive") ? INFINITY : NAN;
        break;
    case TZ_GELU: made->opcode = by_tanh ? TZ_GELU_TANH : TZ_GELU; break;
    case TZ_GELU_SLOPE: made->opcode = by_tanh ? TZ_GELU_TANH_SLOPE : TZ_GELU_SLOPE; break;
    default: break;
    }
}

/* The instruction without its registers; and how many of the node's inputs it reads. */
static tz_instruction translate(tz_arena *arena, const tz_node *fused, const tz_node *node,
                                int *arity) {
    tz_instruction made = {.opcode = opcode_of(node->op), .type = node->outputs[0]->fact->dtype};
    if (node->op == &tz_op_clip && made.type == TAZZA_INT64) made.opcode = TZ_CLIP_INTEGER;
    const bool is_unary = takes_constants(fused, node, &made);
    *arity = is_unary ? 1 : node->input_count;
    for (int i = 0; i < *arity; i++)
        if (node->inputs[i]) made.source_type = node->inputs[i]->fact->dtype;
    if (!has_code(&made, node) || (made.opcode == TZ_CLIP && !is_unary)) made.opcode = TZ_REFERENCE;
    if (made.opcode == TZ_REFERENCE) made.node = detach(arena, node);
    read_attributes(node, &made);
    return made;
}

typedef struct compiler {
    tz_arena *arena;
    const tz_node *fused;
    tz_compiled program;
    TZ_LIST(tz_instruction) code;
    const tz_value *holds[TZ_REGISTERS];
    int reads_left[TZ_REGISTERS + 1]; /* a register with none is free */
} compiler;

static uint8_t take_register(compiler *c, const tz_value *value, int reads) {
    uint8_t r = 0;
    while (c->reads_left[r]) r++;
    c->holds[r] = value;
    c->reads_left[r] = reads;
    return r;
}

/* An input is loaded afresh for each reader, which bounds the registers by the number of nodes. */
static uint8_t register_of(compiler *c, const tz_value *value) {
    if (!value) return TZ_NO_REGISTER;
    for (int r = 0; value->producer && r < TZ_REGISTERS; r++)
        if (c->holds[r] == value && c->reads_left[r]) return (uint8_t)r;
    tz_compiled *program = &c->program;
    int input = tz_fused_input(c->fused, value), operand = 0;
    while (operand < program->operand_count && program->inputs[operand] != input) operand++;
    if (operand == program->operand_count) program->inputs[program->operand_count++] = input;
    const uint8_t r = take_register(c, value, value->producer ? value->uses : 1);
    TZ_PUSH(c->arena, c->code,
            (tz_instruction){.opcode = TZ_LOAD, .to = r, .from = {(uint8_t)operand}});
    return r;
}

static bool gates_its_input(const tz_node *gate, const tz_node *next) {
    const tz_value *x = gate->inputs[0], *y = gate->outputs[0];
    return next->op == &tz_op_mul && y->uses == 1 && next->inputs[next->inputs[0] == x] == y &&
           next->inputs[next->inputs[0] != x] == x;
}

tz_compiled tz_compile(tz_arena *arena, const tz_node *fused, size_t first,
                       const tz_value *result) {
    const tz_graph *body = tz_attr_graph(fused, "body");
    compiler c = {.arena = arena, .fused = fused};
    for (size_t n = first;
         result->producer && (n == 0 || body->nodes.items[n - 1] != result->producer); n++) {
        const tz_node *node = body->nodes.items[n];
        int arity = 0;
        tz_instruction made = translate(arena, fused, node, &arity);
        tz_value *const *sources = node->inputs, *twice[] = {sources[0], sources[0]};
        if (made.opcode == TZ_SIGMOID && node != result->producer &&
            gates_its_input(node, body->nodes.items[n + 1]))
            made.opcode = TZ_SWISH, sources = twice, arity = 2, node = body->nodes.items[++n];
        for (int i = 0; i < TZ_MAX_SOURCES; i++)
            made.from[i] = register_of(&c, i < arity ? sources[i] : NULL);
        /* Not a source's register: that may hold a single chunk, which every step reads. */
        made.to = take_register(&c, node->outputs[0], node->outputs[0]->uses);
        for (int i = 0; i < arity; i++) c.reads_left[made.from[i]]--;
        TZ_PUSH(arena, c.code, made);
    }
    register_of(&c, result->producer && c.code.count ? NULL
                                                     : result); /* with nothing to do, it copies */
    c.program.expression = (tz_expression){(int)c.code.count, c.code.items};
    return c.program;
}
