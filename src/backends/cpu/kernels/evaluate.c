/* The interpreter of elementwise programs. Each instruction runs over a whole block, which stays in
 * the first-level cache, so choosing it costs little. */
#include <stdalign.h>

#include "backends/cpu/kernels/table.h"
#include "tensor/dtype.h"

typedef struct reg {
    const float *data;
    int64_t mask; /* of an index: 0 where one vector stands for the whole block */
} reg;

static bool is_dense(const tz_operand *o, int64_t rows, int64_t columns) {
    return o->dtype == TAZZA_FLOAT32 && o->column_step == sizeof(float) &&
           (rows == 1 || o->row_step == columns * o->column_step);
}

static float load_one(tazza_dtype dtype, const char *at) {
    if (dtype == TAZZA_FLOAT32) return *(const float *)at;
    float value = 0;
    if (dtype == TAZZA_INT64)
        tz_store_i64(TAZZA_FLOAT32, &value, 0, tz_load_i64(dtype, at, 0));
    else
        value = (float)tz_load_f64(dtype, at, 0);
    return value;
}

/* It may write up to a vector past the end. */
static void load_row(const tz_operand *o, const char *from, int64_t count, float *restrict to) {
    if (o->column_step == 0) {
        tz_vf v = tz_vsplat(load_one(o->dtype, from));
        for (int64_t i = 0; i < count; i += TZ_LANES) tz_vstore(to + i, v);
    } else if (o->dtype == TAZZA_FLOAT32 && o->column_step == sizeof(float)) {
        for (int64_t i = 0; i < count; i += TZ_LANES)
            tz_vstore(to + i, tz_vload_upto((const float *)from + i, count - i));
    } else if (o->dtype == TAZZA_BOOL && o->column_step == 1) {
        for (int64_t i = 0; i < count; i++) to[i] = (float)(from[i] != 0);
    } else if (o->dtype == TAZZA_UINT8 && o->column_step == 1) {
        for (int64_t i = 0; i < count; i++) to[i] = (uint8_t)from[i];
    } else if (o->dtype == TAZZA_INT32 && o->column_step == sizeof(int32_t)) {
        for (int64_t i = 0; i < count; i++) to[i] = (float)((const int32_t *)from)[i];
    } else {
        for (int64_t i = 0; i < count; i++) to[i] = load_one(o->dtype, from + i * o->column_step);
    }
}

static reg load(const tz_operand *o, int64_t rows, int64_t columns, float *room) {
    if (!o->column_step && (rows == 1 || !o->row_step)) {
        load_row(o, o->data, 1, room);
        return (reg){room, 0};
    }
    if (rows * columns % TZ_LANES == 0 && is_dense(o, rows, columns))
        return (reg){(const float *)o->data, -1};
    tz_vstore(room + rows * columns, tz_vsplat(0));
    for (int64_t row = 0; row < rows; row++)
        load_row(o, o->data + row * o->row_step, columns, room + row * columns);
    return (reg){room, -1};
}

/* A result's rows are dense. */
static void store(const tz_operand *o, int64_t rows, int64_t columns, const float *from) {
    for (int64_t row = 0; row < rows; row++, from += columns) {
        char *restrict to = o->data + row * o->row_step;
        if (o->dtype == TAZZA_BOOL)
            for (int64_t i = 0; i < columns; i++) to[i] = (char)(from[i] != 0);
        else
            for (int64_t i = 0; i < columns; i += TZ_LANES)
                tz_vstore_upto((float *)to + i, columns - i, tz_vload(from + i));
    }
}

static void execute(const tz_instruction *instruction, const reg *registers, int64_t count,
                    float *to) {
    const reg first = registers[instruction->from[0]], second = registers[instruction->from[1]],
              third = registers[instruction->from[2]];
    const tz_vf alpha = tz_vsplat(instruction->alpha), beta = tz_vsplat(instruction->beta);
    const tz_vf zero = tz_vsplat(0), one = tz_vsplat(1);
#define A tz_vload(first.data + (i & first.mask))
#define B tz_vload(second.data + (i & second.mask))
#define C tz_vload(third.data + (i & third.mask))
#define VECTORS(result)                                                      \
    for (int64_t i = 0; i < count; i += TZ_LANES) tz_vstore(to + i, result); \
    break
#define ELEMENTS(result)                                  \
    for (int64_t i = 0; i < count; i++) to[i] = (result); \
    break
    switch ((tz_opcode)instruction->opcode) {
    case TZ_LOAD:
    case TZ_COPY: VECTORS(A);
    case TZ_ADD: VECTORS(A + B);
    case TZ_SUB: VECTORS(A - B);
    case TZ_MUL: VECTORS((A) * (B));
    case TZ_DIV: VECTORS(A / B);
    case TZ_MIN: VECTORS(tz_vminimum(A, B));
    case TZ_MAX: VECTORS(tz_vmaximum(A, B));
    case TZ_CLIP: VECTORS(tz_vclamp(A, alpha, beta));
    case TZ_NEG: VECTORS(-A);
    case TZ_ABS: VECTORS(tz_vabs(A));
    case TZ_SQUARE: VECTORS((A) * (A));
    case TZ_CUBE: VECTORS((A) * (A) * (A));
    case TZ_SQRT: VECTORS(tz_vsqrt(A));
    case TZ_RECIPROCAL: VECTORS(one / A);
    case TZ_EXP: VECTORS(tz_vexp(A));
    case TZ_LOG: VECTORS(tz_vlog(A));
    case TZ_TANH: VECTORS(tz_vtanh(A));
    case TZ_ERF: VECTORS(tz_verf(A));
    case TZ_SIGMOID: VECTORS(tz_vsigmoid(A));
    case TZ_LEAKY_RELU: VECTORS(tz_vselect(A < zero, alpha * A, A));
    case TZ_PRELU: VECTORS(tz_vselect(A < zero, (B) * (A), A));
    case TZ_HARD_SIGMOID: VECTORS(tz_vclamp(tz_vfma(A, alpha, beta), zero, one));
    case TZ_HARD_SWISH: VECTORS(tz_vclamp(tz_vfma(A, alpha, beta), zero, one) * A);
    case TZ_GELU: VECTORS(tz_vgelu(A));
    case TZ_GELU_TANH: VECTORS(tz_vgelu_tanh(A));
    case TZ_FLOOR: VECTORS(tz_vfloor(A));
    case TZ_CEIL: VECTORS(-tz_vfloor(-A));
    case TZ_ROUND: VECTORS(tz_vround(A));
    case TZ_WHERE: VECTORS(tz_vselect(A != zero, B, C));
    case TZ_EQUAL: VECTORS(tz_vtruth(A == B));
    case TZ_LESS: VECTORS(tz_vtruth(A < B));
    case TZ_LESS_OR_EQUAL: VECTORS(tz_vtruth(A <= B));
    case TZ_GREATER: VECTORS(tz_vtruth(A > B));
    case TZ_GREATER_OR_EQUAL: VECTORS(tz_vtruth(A >= B));
    case TZ_IS_ZERO: VECTORS(tz_vtruth(A == zero));
    case TZ_IS_NONZERO: VECTORS(tz_vtruth(A != zero));
    case TZ_IS_NAN: VECTORS(tz_vtruth(tz_vis_nan(A)));
    case TZ_POW: ELEMENTS(powf(first.data[i & first.mask], second.data[i & second.mask]));
    case TZ_SIN: ELEMENTS(sinf(first.data[i & first.mask]));
    case TZ_COS: ELEMENTS(cosf(first.data[i & first.mask]));
    }
}

void TZ_ISA(tz_evaluate)(const tz_expression *expression, const tz_operand *operands,
                         const tz_operand *result, int64_t rows, int64_t columns) {
    alignas(64) float room[TZ_REGISTERS][TZ_BLOCK + 16];
    reg registers[TZ_REGISTERS];
    const int64_t count = rows * columns, padded = (count + TZ_LANES - 1) & -TZ_LANES;
    const bool direct = count == padded && is_dense(result, rows, columns);
    float *to = NULL;
    for (int i = 0; i < expression->count; i++) {
        const tz_instruction *instruction = &expression->instructions[i];
        to = direct && i + 1 == expression->count ? (float *)result->data : room[instruction->to];
        if (instruction->opcode == TZ_LOAD) {
            registers[instruction->to] = load(&operands[instruction->from[0]], rows, columns, to);
        } else {
            execute(instruction, registers, padded, to);
            registers[instruction->to] = (reg){to, -1};
        }
    }
    if (!direct && to) store(result, rows, columns, to);
}
