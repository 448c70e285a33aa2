/* The steps of integer arithmetic that ONNX has no exact spelling for. */
#include "ops/quant/rescale.h"

#include <math.h>
#include <string.h>

#include "ops/math/elementwise.h"

tz_fixed tz_fixed_of(double factor) {
    if (fabs(factor) >= 0x1p30 - 1) return (tz_fixed){factor > 0 ? INT32_MAX : -INT32_MAX, 30};
    if (isnan(factor)) return (tz_fixed){0};
    int exponent = 0;
    int64_t mantissa = llround(frexp(factor, &exponent) * 0x1p31);
    if (mantissa > INT32_MAX || mantissa < -INT32_MAX) mantissa /= 2, exponent++;
    return exponent < -31 ? (tz_fixed){0} : (tz_fixed){(int32_t)mantissa, exponent};
}

/* ---- tazza.Rescale ---- */

static int32_t rescale_wide(int64_t x, tz_fixed factor) {
    const int64_t narrow = tz_min(((int64_t)factor.mantissa + (1 << 15)) >> 16, INT16_MAX);
    const int shift = 15 - (int)tz_min(factor.exponent, 14);
    const uint64_t sum = (uint64_t)x * (uint64_t)narrow + ((uint64_t)1 << (shift - 1));
    return (int32_t)tz_max(tz_min((int64_t)sum >> shift, INT32_MAX), INT32_MIN);
}

static tazza_status rescale_infer(tz_infer *cx) { return tz_infer_broadcast(cx, TAZZA_INT32); }

static tazza_status rescale_reference(const tz_call *call) {
    const bool wide = tz_attr_is(call->node, "rounding", "wide");
    const double *factors = call->in[1]->data;
    int32_t *y = call->out[0]->data;
    int64_t x[TZ_CHUNK];
    for (tz_walk w = tz_walk_start(call->out[0], call->in, 2); w.count; tz_walk_next(&w)) {
        tz_load_integers(call->in[0], w.at[0], w.step[0], w.count, x);
        tz_fixed factor = {0};
        for (int64_t i = 0; i < w.count; i++) {
            if (!i || w.step[1]) factor = tz_fixed_of(factors[w.at[1] + i * w.step[1]]);
            y[w.position + i] =
                wide ? rescale_wide(x[i], factor) : tz_rescale_twice((int32_t)x[i], factor);
        }
    }
    return TAZZA_OK;
}

const tz_op tz_op_rescale = {
    .name = "tazza.Rescale",
    .schema = "(X: int32|int64, factor: float64) -> (Y: int32)",
    .attributes = "rounding: string = twice (twice|wide)",
    .doc = "X times a factor in fixed point, with broadcasting. With rounding=twice the factor has "
           "31 bits and X 32; their product is rounded, ties up, and then its shift, ties away "
           "from zero. With rounding=wide the factor has 15 bits and X 48, and the result is "
           "rounded once, ties up.",
    .flags = TZ_OP_ELEMENTWISE | TZ_OP_ANY_RANK,
    .infer = rescale_infer,
    .reference = rescale_reference,
};

/* ---- tazza.ByteTable ---- */

static tazza_status table_infer(tz_infer *cx) {
    const tz_data *table = tz_attr_tensor(cx->node, "table");
    if (table->count != UINT8_MAX + 1 || table->dtype == TAZZA_STRING)
        return tz_infer_fail(cx, TAZZA_BAD_SHAPE, "the table is %s; expected 256 numbers",
                             tz_show_data(table).text);
    return tz_infer_broadcast(cx, table->dtype);
}

static tazza_status table_reference(const tz_call *call) {
    const char *table = tz_attr_tensor(call->node, "table")->data;
    const uint8_t *x = call->in[0]->data;
    const size_t size = tazza_dtype_size(call->out[0]->dtype), count = (size_t)call->out[0]->count;
    char *y = call->out[0]->data;
    if (size == 1)
        for (size_t i = 0; i < count; i++) y[i] = table[x[i]];
    else
        for (size_t i = 0; i < count; i++) memcpy(y + i * size, table + x[i] * size, size);
    return TAZZA_OK;
}

const tz_op tz_op_byte_table = {
    .name = "tazza.ByteTable",
    .schema = "(X: int8|uint8) -> (Y: any)",
    .attributes = "table: tensor",
    .doc = "Any function of a byte: the entry, of the table's 256, at the byte's unsigned value. "
           "The table is an attribute so that the operator fuses as an elementwise one.",
    .flags = TZ_OP_ELEMENTWISE | TZ_OP_ANY_RANK,
    .infer = table_infer,
    .reference = table_reference,
};
