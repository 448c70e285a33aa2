/* Quantised matrix products. */
#include "ops/linalg/product.h"
#include "ops/quant/requantize.h"

/* A scale or zero point is one number, or has one for each row of the left operand or each column
 * of the right one. A vector for the rows stands for a column. */
static tazza_status check_parameter(tz_infer *cx, int input, int operand, bool by_row) {
    const tz_fact *given = cx->in[input], *x = cx->in[operand];
    if (!given || tz_fact_count(given) == 1) return TAZZA_OK;
    tz_dim dims[TZ_MAX_RANK];
    for (int axis = 0; axis < x->rank; axis++) dims[axis] = x->dims[axis];
    dims[by_row || x->rank == 1 ? x->rank - 1 : x->rank - 2] = tz_dim_of(1);
    bool column = by_row && given->rank == 1 && x->rank > 1;
    if (tz_broadcasts_to(cx, given, x->rank - column, dims)) return TAZZA_OK;
    return tz_infer_fail(cx, TAZZA_BAD_SHAPE,
                         "input %d is %s, but must have one element, or one for each %s of %s",
                         input, tz_show(given).text, by_row ? "row" : "column", tz_show(x).text);
}

/* ---- MatMulInteger ---- */

static tazza_status integer_infer(tz_infer *cx) {
    TZ_TRY(tz_infer_product(cx, cx->in[0], cx->in[1], TAZZA_INT32));
    TZ_TRY(check_parameter(cx, 2, 0, true));
    return check_parameter(cx, 3, 1, false);
}

enum {
    GROUP = 4,        /* columns that share the loads of a row */
    LANES = 16,       /* lines are padded to a multiple of this, so that the loops vectorise */
    SAFE_RUN = 32768, /* products of up to 255 * 255 whose sum fits in int32 */
};

/* How to read the rows of the left operand, or the columns of the right one, less a zero point. */
typedef struct operand {
    const uint8_t *bytes;
    int flip;                /* 128 makes a signed byte an unsigned one, 128 higher */
    int64_t lines, k;        /* of each matrix */
    int64_t between, within; /* strides of lines, and of their elements */
    int *zero;               /* of each line of each matrix, on the scale of the flipped bytes */
} operand;

static operand operand_of(const tz_call *call, const tz_product *p, int side) {
    const tz_data *x = call->in[side], *given = call->in[2 + side];
    operand o = {x->data, x->dtype == TAZZA_INT8 ? 128 : 0, p->m, p->k, p->k, 1, NULL};
    if (side) o = (operand){o.bytes, o.flip, p->n, p->k, 1, p->n, NULL};
    tz_data lines = *x, zero = given ? *given : (tz_data){.count = 1};
    lines.dims[side && x->rank > 1 ? x->rank - 2 : x->rank - 1] = 1;
    lines.count = tz_dims_product(lines.dims, 0, lines.rank);
    if (!side && zero.rank == 1) zero.dims[zero.rank++] = 1;
    o.zero = TZ_NEW(call->scratch, int, lines.count);
    const tz_data *operands[] = {&zero};
    for (tz_walk w = tz_walk_start(&lines, operands, 1); w.count; tz_walk_next(&w))
        for (int64_t i = 0; i < w.count; i++)
            o.zero[w.position + i] =
                o.flip + (given ? (int)tz_get_i64(given, w.at[0] + i * w.step[0]) : 0);
    return o;
}

static void load_line(const operand *o, int64_t matrix, int64_t line, int16_t *restrict to) {
    const uint8_t *from = o->bytes + matrix * o->lines * o->k + line * o->between;
    int zero = o->zero[matrix * o->lines + line];
    for (int64_t i = 0; i < o->k; i++) to[i] = (int16_t)((from[i * o->within] ^ o->flip) - zero);
}

/* The products of a row with GROUP columns, all `length` long. The sums wrap. */
static void dot_group(const int16_t *row, const int16_t *columns, int64_t length, uint32_t *sums) {
    for (int64_t start = 0; start < length; start += SAFE_RUN) {
        const int16_t *a = row + start, *b = columns + start;
        int64_t count = tz_min(SAFE_RUN, length - start) & -LANES;
        int32_t first = 0, second = 0, third = 0, fourth = 0;
        for (int64_t i = 0; i < count; i++) {
            first += a[i] * b[i];
            second += a[i] * b[length + i];
            third += a[i] * b[2 * length + i];
            fourth += a[i] * b[3 * length + i];
        }
        sums[0] += (uint32_t)first;
        sums[1] += (uint32_t)second;
        sums[2] += (uint32_t)third;
        sums[3] += (uint32_t)fourth;
    }
}

static tazza_status integer_reference(const tz_call *call) {
    tz_product p = tz_product_of(call->scratch, call->in[0], call->in[1], call->out[0]);
    operand a = operand_of(call, &p, 0), b = operand_of(call, &p, 1);
    int64_t length = tz_round_up(p.k, LANES);
    int16_t *rows = TZ_NEW(call->scratch, int16_t, p.m * length);
    int16_t *columns = TZ_NEW(call->scratch, int16_t, GROUP * length);
    uint32_t *y = call->out[0]->data;
    for (int64_t batch = 0; batch < p.count; batch++, y += p.m * p.n) {
        for (int64_t i = 0; i < p.m; i++) load_line(&a, p.left[batch], i, rows + i * length);
        for (int64_t j = 0; j < p.n; j += GROUP) {
            int64_t width = tz_min(GROUP, p.n - j);
            for (int64_t g = 0; g < width; g++)
                load_line(&b, p.right[batch], j + g, columns + g * length);
            for (int64_t i = 0; i < p.m; i++) {
                uint32_t sums[GROUP] = {0};
                dot_group(rows + i * length, columns, length, sums);
                for (int64_t g = 0; g < width; g++) y[i * p.n + j + g] = sums[g];
            }
        }
    }
    return TAZZA_OK;
}

const tz_op tz_op_matmul_integer = {
    .name = "MatMulInteger",
    .schema = "(A: T1, B: T2, a_zero_point?: T1, b_zero_point?: T2) -> (Y: int32); T1: int8|uint8; "
              "T2: int8|uint8",
    .doc = "MatMul of A and B less their zero points, exact in int32. A zero point is one number, "
           "or has one for each row of A or each column of B.",
    .infer = integer_infer,
    .reference = integer_reference,
    .multiply_adds = tz_product_multiply_adds,
};

/* ---- QLinearMatMul ---- */

static tazza_status qlinear_infer(tz_infer *cx) {
    TZ_TRY(tz_infer_product(cx, cx->in[0], cx->in[3], cx->in[7]->dtype));
    for (int i = 1; i <= 2; i++) {
        TZ_TRY(check_parameter(cx, i, 0, true));
        TZ_TRY(check_parameter(cx, 3 + i, 3, false));
        TZ_TRY(tz_infer_single(cx, 5 + i));
    }
    return TAZZA_OK;
}

static tz_value *as_scalar(tz_builder *b, tz_value *x) {
    return x->fact->rank ? tz_emit(b, TZ_IN(x, tz_emit_ints(b, (int64_t[]){0}, 0)), "Reshape") : x;
}

/* Makes a vector, and nothing else, a column. */
static tz_value *as_column(tz_builder *b, tz_value *x) {
    if (x->fact->rank != TZ_UNKNOWN) return tz_emit_parameter(b, x, 1);
    tz_value *shape = tz_emit(b, TZ_IN(x), "Shape"), *one = TZ_INTS(b, 1);
    tz_value *is_vector = tz_emit(b, TZ_IN(tz_emit(b, TZ_IN(shape), "Shape"), one), "Equal");
    tz_value *extra = tz_emit(b, TZ_IN(one, tz_emit_as(b, is_vector, TAZZA_INT64)), "Expand");
    shape = tz_emit(b, TZ_IN(shape, extra), "Concat axis=0");
    return tz_emit(b, TZ_IN(x, shape), "Reshape allowzero=1");
}

/* A parameter in the shape of its operand, but for a 1 on the axis that the product sums over. */
static tz_value *per_line(tz_builder *b, tz_value *parameter, tz_value *x, bool by_row) {
    tz_value *shape = tz_emit(b, TZ_IN(x), "Shape end=%d", by_row ? -1 : -2);
    shape = tz_emit(b, TZ_IN(shape, TZ_INTS(b, 1)), "Concat axis=0");
    if (by_row) {
        parameter = as_column(b, parameter);
    } else {
        tz_value *matrix = tz_emit(b, TZ_IN(x), "Shape start=-2");
        tz_value *columns = tz_emit(b, TZ_IN(matrix, TZ_INTS(b, 1), TZ_INTS(b, 2)), "Slice");
        shape = tz_emit(b, TZ_IN(shape, columns), "Concat axis=0");
    }
    parameter = tz_emit(b, TZ_IN(tz_emit_as(b, parameter, TAZZA_FLOAT32), shape), "Expand");
    return tz_emit(b, TZ_IN(parameter, shape), "Reshape allowzero=1");
}

/* Whether a scale can be lined up with the product from what is known now. */
static bool is_aligned(const tz_value *scale, const tz_value *left, const tz_value *right) {
    return tz_fact_count(scale->fact) == 1 ||
           (scale->fact->rank != TZ_UNKNOWN && left->fact->rank > 1 && right->fact->rank > 1);
}

static tz_value *aligned(tz_builder *b, tz_value *scale, bool by_row) {
    if (tz_fact_count(scale->fact) == 1) return as_scalar(b, scale);
    return by_row ? as_column(b, scale) : scale;
}

static void qlinear_expand(tz_builder *b, const tz_node *node) {
    tz_value *const *in = node->inputs;
    tz_value *sums, *left, *right;
    if (tz_is_integer(in[0]->fact->dtype) && tz_is_integer(in[3]->fact->dtype)) {
        sums = tz_emit(b, TZ_IN(in[0], in[3], in[2], in[5]), "MatMulInteger");
    } else {
        left = tz_emit_centred(b, in[0], per_line(b, in[2], in[0], true), TAZZA_FLOAT32);
        right = tz_emit_centred(b, in[3], per_line(b, in[5], in[3], false), TAZZA_FLOAT32);
        sums = tz_emit(b, TZ_IN(left, right), "MatMul");
    }
    if (is_aligned(in[1], in[0], in[3]) && is_aligned(in[4], in[0], in[3])) {
        left = aligned(b, in[1], true);
        right = aligned(b, in[4], false);
    } else {
        /* The scales' own product drops the same axes as that of the operands. */
        left = per_line(b, in[1], in[0], true);
        left = tz_emit(b, TZ_IN(left, per_line(b, in[4], in[3], false)), "MatMul");
        right = tz_emit_scalar(b, TAZZA_FLOAT32, 1);
    }
    tz_value *scale = as_scalar(b, in[6]), *zero_point = as_scalar(b, in[7]);
    tz_replace(node->outputs[0], tz_emit_requantized(b, sums, left, right, scale, zero_point));
}

#define CODES "int8|uint8|float8_e4m3fn|float8_e4m3fnuz|float8_e5m2|float8_e5m2fnuz"

const tz_op tz_op_qlinear_matmul = {
    .name = "QLinearMatMul",
    .schema = "(a: T1, a_scale: TS, a_zero_point: T1, b: T2, b_scale: TS, b_zero_point: T2, "
              "y_scale: TS, y_zero_point: T3) -> (y: T3); TS: float; T1: " CODES "; T2: " CODES
              "; T3: " CODES,
    .doc = "MatMul of quantised inputs, quantised again in float32. Scales and zero points are "
           "single numbers, or have one for each row of a or each column of b.",
    .infer = qlinear_infer,
    .expand = qlinear_expand,
    .multiply_adds = tz_product_multiply_adds,
};
