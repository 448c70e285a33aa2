/* Linear quantisation: real = (code - zero point) * scale. */
#include <math.h>

#include "ops/math/elementwise.h"

/* ---- Which scale an element has ---- */

static bool may_be_single(tz_infer *cx, const tz_fact *scale) {
    return !scale->rank ||
           (scale->rank == 1 && !tz_dim_conflicts(cx->arena, scale->dims[0], tz_dim_of(1)));
}

static bool fits_blocks(tz_infer *cx, const tz_fact *x, const tz_fact *scale, int axis,
                        int64_t block) {
    tz_dim length = x->dims[axis];
    if (!block) return scale->rank == 1 && tz_unify(cx, &length, scale->dims[0]);
    bool fits = scale->rank == x->rank;
    for (int i = 0; fits && i < x->rank; i++) {
        tz_dim size = tz_dim_ceil_div(cx->arena, x->dims[i], tz_dim_of(i == axis ? block : 1));
        fits = tz_unify(cx, &size, scale->dims[i]);
    }
    return fits;
}

/* Checks input 1 or 2: a scale or a zero point. */
static tazza_status check_parameter(tz_infer *cx, int input) {
    const tz_fact *x = cx->in[0], *given = cx->in[input];
    if (!given || x->rank == TZ_UNKNOWN || given->rank == TZ_UNKNOWN || may_be_single(cx, given))
        return TAZZA_OK;
    int64_t block = tz_attr_int(cx->node, "block_size");
    int axis = 0;
    if (x->rank != 1) TZ_TRY(tz_infer_axis(cx, tz_attr_int(cx->node, "axis"), x->rank, &axis));
    if (fits_blocks(cx, x, given, axis, block)) return TAZZA_OK;
    return tz_infer_fail(cx, TAZZA_BAD_SHAPE,
                         "the %s is %s, but must have one element, or one for each %s along axis "
                         "%d of %s",
                         input == 1 ? "scale" : "zero point", tz_show(given).text,
                         block ? tz_format(cx->arena, "block of %lld", (long long)block) : "index",
                         axis, tz_show(x).text);
}

static tazza_status infer_linear(tz_infer *cx, tazza_dtype dtype) {
    int64_t block = tz_attr_int(cx->node, "block_size");
    if (block < 0)
        return tz_infer_fail(cx, TAZZA_BAD_MODEL, "block_size is %lld, but must not be negative",
                             (long long)block);
    TZ_TRY(check_parameter(cx, 1));
    TZ_TRY(check_parameter(cx, 2));
    return tz_infer_tensor(cx, 0, dtype, cx->in[0]->rank, cx->in[0]->dims);
}

/* A scale or zero point, and how it lies over input 0 seen as [outer, length, inner]. */
typedef struct parameter {
    const double *values;
    int64_t length, inner, block;
    bool blocked;
} parameter;

static parameter parameter_of(const tz_call *call, int input) {
    static const double zero = 0;
    const tz_data *x = call->in[0], *given = call->in[input];
    parameter p = {given ? tz_widen_f64(call->scratch, given) : &zero, 1, x->count, 1, false};
    if (!given || given->count == 1) return p;
    int axis = x->rank == 1 ? 0 : tz_axis(tz_attr_int(call->node, "axis"), x->rank);
    int64_t block = tz_attr_int(call->node, "block_size");
    return (parameter){p.values, x->dims[axis], tz_dims_product(x->dims, axis + 1, x->rank),
                       tz_max(block, 1), block > 0};
}

/* The parameter of each of `count` elements from `at` on. */
static void spread(const parameter *p, int64_t at, int64_t count, double *to) {
    int64_t i = at % p->inner, j = at / p->inner % p->length, outer = at / p->inner / p->length;
    int64_t blocks = tz_ceil_div(p->length, p->block);
    for (int64_t done = 0; done < count; i = 0) {
        const double *from =
            p->values + (p->blocked ? (outer * blocks + j / p->block) * p->inner + i : j);
        int64_t run = tz_min(p->inner - i, count - done);
        for (int64_t k = 0; k < run; k++) to[done + k] = from[k * p->blocked];
        done += run;
        if (++j < p->length) continue;
        j = 0;
        outer++;
    }
}

typedef struct chunk {
    int64_t at, count;
    double x[TZ_CHUNK], scale[TZ_CHUNK], zero[TZ_CHUNK];
} chunk;

/* `convert` turns each chunk of input 0 into that of the output, in place. */
static tazza_status convert_chunks(const tz_call *call, void (*convert)(const tz_call *, chunk *)) {
    parameter scale = parameter_of(call, 1), zero = parameter_of(call, 2);
    chunk c;
    for (c.at = 0; c.at < call->in[0]->count; c.at += TZ_CHUNK) {
        c.count = tz_min(TZ_CHUNK, call->in[0]->count - c.at);
        tz_load_reals(call->in[0], c.at, 1, c.count, c.x);
        spread(&scale, c.at, c.count, c.scale);
        spread(&zero, c.at, c.count, c.zero);
        convert(call, &c);
        tz_store_reals(call->out[0], c.at, c.count, c.x);
    }
    return TAZZA_OK;
}

static double round_to(tazza_dtype precision, double x) {
    if (precision == TAZZA_FLOAT32) return (float)x;
    uint64_t element;
    tz_store_f64(precision, &element, 0, x);
    return tz_load_f64(precision, &element, 0);
}

static bool is_wide_float(tazza_dtype t) { return tz_is_float(t) && tz_dtype(t)->bits >= 16; }

/* NaN becomes `low`. */
static double clamp(double x, double low, double high) {
    return x > high ? high : (x > low ? x : low);
}

/* ---- QuantizeLinear ---- */

static tazza_status quantize_infer(tz_infer *cx) {
    const tz_fact *zero = cx->in[2];
    tazza_dtype dtype, precision;
    TZ_TRY(tz_infer_dtype_attr(cx, "output_dtype", zero ? zero->dtype : TAZZA_UINT8, &dtype));
    TZ_TRY(tz_infer_dtype_attr(cx, "precision", TAZZA_FLOAT32, &precision));
    if (!is_wide_float(precision))
        return tz_infer_fail(cx, TAZZA_BAD_TYPE, "cannot divide with the precision of %s",
                             tazza_dtype_name(precision));
    if (zero && zero->dtype && zero->dtype != dtype)
        return tz_infer_fail(cx, TAZZA_BAD_TYPE, "output_dtype is %s, but the zero point is %s",
                             tazza_dtype_name(dtype), tz_show(zero).text);
    if (dtype && !tz_is_integer(dtype) && (!tz_is_float(dtype) || is_wide_float(dtype)))
        return tz_infer_fail(cx, TAZZA_BAD_TYPE, "cannot quantise to %s", tazza_dtype_name(dtype));
    return infer_linear(cx, dtype);
}

static void quantize_chunk(const tz_call *call, chunk *c) {
    tazza_dtype dtype = call->out[0]->dtype;
    tazza_dtype precision = (tazza_dtype)tz_attr_int(call->node, "precision");
    if (!precision)
        precision = is_wide_float(call->in[1]->dtype) ? call->in[1]->dtype : TAZZA_FLOAT32;
    for (int64_t i = 0; i < c->count; i++)
        c->x[i] =
            round_to(precision, round_to(precision, c->x[i]) / round_to(precision, c->scale[i]));
    double low = tz_dtype_lowest(dtype), high = tz_dtype_highest(dtype);
    if (tz_is_integer(dtype)) {
        for (int64_t i = 0; i < c->count; i++)
            c->x[i] = clamp(rint(c->x[i]) + c->zero[i], low, high);
        return;
    }
    bool saturate = tz_attr_int(call->node, "saturate");
    for (int64_t i = 0; i < c->count; i++) {
        if (call->in[2]) c->x[i] += c->zero[i];
        if (saturate && !isnan(c->x[i])) c->x[i] = clamp(c->x[i], low, high);
    }
}

static tazza_status quantize_reference(const tz_call *call) {
    return convert_chunks(call, quantize_chunk);
}

const tz_op tz_op_quantize_linear = {
    .name = "QuantizeLinear",
    .schema = "(x: T1, y_scale: T2, y_zero_point?: T3) -> (y: T3); T1: float|int32; "
              "T2: float|int32|float8_e8m0fnu; T3: int|narrow",
    .attributes = "axis: int = 1, block_size: int = 0, output_dtype: int = 0, precision: int = 0, "
                  "saturate: int = 1",
    .doc = "round(x / y_scale) + y_zero_point, with halves to even, clipped to the output type. "
           "That is output_dtype, or the zero point's, or uint8. The scale is one number, a vector "
           "along axis, or with block_size a tensor like x with one element for each block along "
           "axis. The division has the precision of the scale, unless that is given.",
    .flags = TZ_OP_ANY_RANK,
    .infer = quantize_infer,
    .reference = quantize_reference,
};

/* ---- DequantizeLinear ---- */

static tazza_status dequantize_infer(tz_infer *cx) {
    tazza_dtype dtype;
    TZ_TRY(tz_infer_dtype_attr(cx, "output_dtype", cx->in[1]->dtype, &dtype));
    if (dtype && !is_wide_float(dtype))
        return tz_infer_fail(cx, TAZZA_BAD_TYPE,
                             "cannot dequantise to %s; output_dtype must name a wider float",
                             tazza_dtype_name(dtype));
    return infer_linear(cx, dtype);
}

static void dequantize_chunk(const tz_call *call, chunk *c) {
    (void)call;
    for (int64_t i = 0; i < c->count; i++) c->x[i] = (float)(c->x[i] - c->zero[i]) * c->scale[i];
}

static tazza_status dequantize_reference(const tz_call *call) {
    return convert_chunks(call, dequantize_chunk);
}

const tz_op tz_op_dequantize_linear = {
    .name = "DequantizeLinear",
    .schema = "(x: T1, x_scale: T2, x_zero_point?: T1) -> (y: T3); T1: int|narrow; "
              "T2: float|float8_e8m0fnu; T3: float",
    .attributes = "axis: int = 1, block_size: int = 0, output_dtype: int = 0",
    .doc = "(x - x_zero_point) * x_scale, in output_dtype or else the scale's type. The scale is "
           "laid out as for QuantizeLinear.",
    .flags = TZ_OP_ANY_RANK,
    .infer = dequantize_infer,
    .reference = dequantize_reference,
};

/* ---- DynamicQuantizeLinear ---- */

static tazza_status dynamic_infer(tz_infer *cx) {
    TZ_TRY(tz_infer_tensor(cx, 0, TAZZA_UINT8, cx->in[0]->rank, cx->in[0]->dims));
    TZ_TRY(tz_infer_tensor(cx, 1, TAZZA_FLOAT32, 0, NULL));
    return tz_infer_tensor(cx, 2, TAZZA_UINT8, 0, NULL);
}

static tazza_status dynamic_reference(const tz_call *call) {
    const float *x = call->in[0]->data;
    int64_t count = call->in[0]->count;
    float low = 0, high = 0;
    for (int64_t i = 0; i < count; i++) {
        low = x[i] < low ? x[i] : low;
        high = x[i] > high ? x[i] : high;
    }
    float scale = high == low ? 1 : (high - low) / 255;
    double zero = rint(clamp(-low / scale, 0, 255));
    for (int64_t i = 0; call->out[0] && i < count; i++)
        ((uint8_t *)call->out[0]->data)[i] = (uint8_t)clamp(rintf(x[i] / scale) + zero, 0, 255);
    if (call->out[1]) tz_set_f64(call->out[1], 0, scale);
    if (call->out[2]) tz_set_f64(call->out[2], 0, zero);
    return TAZZA_OK;
}

const tz_op tz_op_dynamic_quantize_linear = {
    .name = "DynamicQuantizeLinear",
    .schema = "(x: float32) -> (y: uint8, y_scale: float32, y_zero_point: uint8)",
    .doc = "Quantises with the scale and zero point that just cover zero and every element.",
    .flags = TZ_OP_ANY_RANK,
    .infer = dynamic_infer,
    .reference = dynamic_reference,
};
