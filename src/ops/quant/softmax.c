/* Softmax in fixed point. */
#include <math.h>

#include "ops/math/elementwise.h"
#include "ops/quant/fixed.h"

enum { INPUT_WHOLE = 5, SUM_WHOLE = 12, CODES = 256 };

/* ---- Eight bits ---- */

/* What depends only on how far a code lies below the greatest of its row. */
typedef struct falls {
    tz_fixed factor;
    int farthest;        /* beyond this, the exponential counts as zero */
    int32_t exps[CODES]; /* with their bits flipped, so that zero is one not yet known */
} falls;

static int64_t exp_of(falls *f, int fall) {
    if (fall > f->farthest) return 0;
    if (!f->exps[fall])
        f->exps[fall] = ~(int32_t)tz_fixed_exp(32, tz_rescale_twice(-fall, f->factor), INPUT_WHOLE);
    return ~f->exps[fall];
}

/* Results count up from the type's lowest code. */
static void normalise(falls *f, int64_t sum, int bits, int64_t count, int64_t *row) {
    const tz_fixed inverse = tz_fixed_reciprocal(sum, SUM_WHOLE);
    const int shift = 31 - bits - inverse.exponent;
    for (int64_t i = 0; i < count; i++) {
        const int64_t share = (inverse.mantissa * exp_of(f, (int)row[i]) + (1 << 30)) >> 31;
        row[i] = tz_min(tz_shift_rounding(share, shift), (1 << bits) - 1);
    }
}

static void take_logs(const falls *f, int64_t sum, int64_t count, int64_t *row) {
    const int64_t log_sum = tz_fixed_log(sum, SUM_WHOLE, INPUT_WHOLE);
    const tz_fixed back = tz_fixed_of(ldexp(1, 31 - f->factor.exponent) / f->factor.mantissa);
    const int64_t limit =
        tz_min(f->farthest + 1, -(int64_t)tz_rescale_twice((int32_t)(log_sum + INT32_MIN), back));
    for (int64_t i = 0; i < count; i++) {
        const int64_t log = tz_rescale_twice((int32_t)-row[i], f->factor) - log_sum;
        const int64_t code = CODES - 1 + tz_shift_rounding(log, 31 - INPUT_WHOLE - 4);
        row[i] = row[i] < limit ? tz_max(tz_min(code, CODES - 1), 0) : 0;
    }
}

/* ---- Sixteen bits ---- */

static double exponential(double x, const void *context) { return (void)context, exp(x); }
static double inverse_of_one_plus(double x, const void *context) {
    return (void)context, 1 / (1 + x);
}

static void normalise_words(tz_curve *curves, tz_fixed factor, int64_t count, int64_t *row) {
    int64_t sum = 0;
    for (int64_t i = 0; i < count; i++) {
        const int64_t x = INT16_MAX + (int64_t)tz_rescale_twice((int32_t)-row[i], factor);
        sum += row[i] = tz_curve_at(&curves[0], (int)tz_max(tz_min(x, INT16_MAX), INT16_MIN));
    }
    sum = tz_max(tz_min(sum, INT32_MAX), 2);
    const int shift = 31 - __builtin_clz((uint32_t)sum);
    const int64_t above_one = (((sum << (30 - shift)) + (1 << 13)) >> 14) - (3 << 15);
    const int64_t inverse = tz_curve_at(&curves[1], (int)tz_min(above_one, INT16_MAX));
    for (int64_t i = 0; i < count; i++)
        row[i] = tz_max(tz_min(tz_shift_rounding(row[i] * inverse, shift), INT16_MAX), 0);
}

/* ---- The operator ---- */

static tazza_status softmax_infer(tz_infer *cx) {
    const tazza_dtype from = cx->in[0]->dtype;
    const double scale = tz_attr_float(cx->node, "scale");
    tazza_dtype to = from;
    TZ_TRY(tz_infer_rank(cx, 0, 1, TZ_MAX_RANK));
    TZ_TRY(tz_infer_dtype_attr(cx, "to", from, &to));
    if (!(scale >= 0))
        return tz_infer_fail(cx, TAZZA_BAD_MODEL, "scale is %g; expected 0 or more", scale);
    if (tz_attr_int(cx->node, "log") ? to != from || from == TAZZA_INT16
                                     : to != from && to != TAZZA_INT16)
        return tz_infer_fail(cx, TAZZA_BAD_TYPE, "cannot lead from %s to %s", tz_dtype(from)->name,
                             tz_dtype(to)->name);
    return tz_infer_tensor(cx, 0, to, cx->in[0]->rank, cx->in[0]->dims);
}

/* How far each code of a row lies below the greatest. */
static void load_falls(const tz_data *x, int64_t at, int64_t count, int64_t *row) {
    tz_load_integers(x, at, 1, count, row);
    int64_t top = INT64_MIN;
    for (int64_t i = 0; i < count; i++) top = tz_max(top, row[i]);
    for (int64_t i = 0; i < count; i++) row[i] = top - row[i];
}

static void run_words(const tz_call *call, double scale, int64_t count) {
    int64_t *row = tz_arena_take(call->scratch, (size_t)count, sizeof *row);
    tz_curve curves[] = {
        {exponential, NULL, 10. / UINT16_MAX, 2. / UINT16_MAX, .input_zero = INT16_MAX},
        {inverse_of_one_plus, NULL, 1. / UINT16_MAX, 2. / UINT16_MAX, .input_zero = INT16_MIN},
    };
    const tz_fixed factor = tz_fixed_of((float)scale / curves[0].input_scale);
    for (int64_t at = 0; at < call->in[0]->count; at += count) {
        load_falls(call->in[0], at, count, row);
        normalise_words(curves, factor, count, row);
        tz_store_integers(call->out[0], at, count, row);
    }
}

/* A long row has few distinct codes, and each is worked out once. */
typedef struct tally {
    int distinct, top;
    uint8_t codes[CODES];
    int64_t counts[CODES];
} tally;

static void count_codes(const uint8_t *x, int64_t count, uint8_t flip, tally *t) {
    t->distinct = t->top = 0;
    for (int64_t i = 0; i < count; i++) {
        if (t->counts[x[i]]++) continue;
        t->codes[t->distinct++] = x[i];
        t->top = (int)tz_max(t->top, x[i] ^ flip);
    }
}

static void run_bytes(const tz_call *call, double scale, int64_t count) {
    const tz_data *y = call->out[0];
    const bool log = tz_attr_int(call->node, "log") != 0;
    const int64_t lowest = (int64_t)tz_dtype_lowest(y->dtype);
    falls f = {.factor = tz_fixed_of(fmax(ldexp(scale, 31 - INPUT_WHOLE), 1))};
    f.farthest = (((1 << INPUT_WHOLE) - 1) << (31 - INPUT_WHOLE)) >> f.factor.exponent;
    const uint8_t *x = call->in[0]->data, flip = call->in[0]->dtype == TAZZA_INT8 ? 0x80 : 0;
    tally t = {0};
    for (int64_t at = 0; at < y->count; at += count) {
        int64_t sum = 0, row[CODES];
        int16_t results[CODES];
        count_codes(x + at, count, flip, &t);
        for (int i = 0; i < t.distinct; i++) {
            row[i] = t.top - (t.codes[i] ^ flip);
            sum += t.counts[t.codes[i]] * tz_shift_rounding(exp_of(&f, (int)row[i]), SUM_WHOLE);
            t.counts[t.codes[i]] = 0;
        }
        sum = tz_min(sum, INT32_MAX);
        if (log)
            take_logs(&f, sum, t.distinct, row);
        else
            normalise(&f, sum, tz_dtype(y->dtype)->bits, t.distinct, row);
        for (int i = 0; i < t.distinct; i++) results[t.codes[i]] = (int16_t)(row[i] + lowest);
        if (y->dtype == TAZZA_INT16)
            for (int64_t i = at; i < at + count; i++) ((int16_t *)y->data)[i] = results[x[i]];
        else
            for (int64_t i = at; i < at + count; i++)
                ((uint8_t *)y->data)[i] = (uint8_t)results[x[i]];
    }
}

static tazza_status softmax_reference(const tz_call *call) {
    const tz_data *x = call->in[0];
    const int64_t count = x->dims[x->rank - 1];
    (x->dtype == TAZZA_INT16 ? run_words : run_bytes)(call, tz_attr_float(call->node, "scale"),
                                                      count);
    return TAZZA_OK;
}

const tz_op tz_op_fixed_softmax = {
    .name = "tazza.FixedSoftmax",
    .schema = "(X: int8|uint8|int16) -> (Y: int8|uint8|int16)",
    .attributes = "scale: float, log: int = 0 (0|1), to?: int",
    .doc = "Softmax of scale * X along the last axis, in fixed point. From 8 bits, the result "
           "spans [0, 1) with all codes of X's type or, if to says so, of int16. From 16 bits it "
           "has those from 0 up. With log it is LogSoftmax, in steps of 1/16 below the top code.",
    .infer = softmax_infer,
    .reference = softmax_reference,
};
