/* Changing the element type. */
#include <errno.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "ops/derivatives.h"
#include "ops/math/elementwise.h"

/* ---- Numbers ---- */

enum { E8M0_BIAS = 127, E8M0_NAN = 255 };

/* The byte of a power of two. The type has no sign, so that of `value` is ignored. */
static uint8_t encode_e8m0(double value, const char *round_mode, bool saturate) {
    value = fabs(value);
    if (isnan(value)) return E8M0_NAN;
    if (value < 0x1p-127) return saturate ? 0 : E8M0_NAN;
    if (value > 0x1p127) return saturate ? 2 * E8M0_BIAS : E8M0_NAN;
    int exponent;
    double fraction = frexp(value, &exponent);
    bool up = strcmp(round_mode, "nearest") ? !strcmp(round_mode, "up") && fraction > 0.5
                                            : fraction >= 0.75;
    return (uint8_t)(exponent - 1 + up + E8M0_BIAS);
}

static void store_reals(const tz_call *call, int64_t at, int64_t count, double *values) {
    const tz_data *y = call->out[0];
    if (tz_is_float(y->dtype) && tz_dtype(y->dtype)->bits == 8) {
        bool saturate = tz_attr_int(call->node, "saturate");
        if (y->dtype == TAZZA_FLOAT8_E8M0FNU) {
            const char *round_mode = tz_attr_string(call->node, "round_mode");
            for (int64_t i = 0; i < count; i++)
                ((uint8_t *)y->data)[at + i] = encode_e8m0(values[i], round_mode, saturate);
            return;
        }
        double limit = saturate ? tz_dtype_highest(y->dtype) : INFINITY;
        for (int64_t i = 0; i < count; i++)
            if (fabs(values[i]) > limit) values[i] = copysign(limit, values[i]);
    }
    if (tz_is_integer(y->dtype) && tz_dtype(y->dtype)->bits < 8) {
        /* ONNX rounds to these types. It leaves floats out of range undefined, but its test suite
         * expects 0. */
        double lowest = tz_dtype_lowest(y->dtype), highest = tz_dtype_highest(y->dtype);
        for (int64_t i = 0; i < count; i++) {
            double whole = nearbyint(values[i]);
            values[i] = whole >= lowest && whole <= highest ? whole : 0;
        }
    }
    tz_store_reals(y, at, count, values);
}

static void cast_numbers(const tz_call *call) {
    const tz_data *x = call->in[0], *y = call->out[0];
    /* Through double, a large int64 would be rounded twice on its way to float32. */
    bool exact = !tz_is_float(x->dtype) &&
                 (!tz_is_float(y->dtype) || (x->dtype == TAZZA_INT64 && y->dtype == TAZZA_FLOAT32));
    for (int64_t at = 0; at < x->count; at += TZ_CHUNK) {
        int64_t count = tz_min(TZ_CHUNK, x->count - at);
        if (exact) {
            int64_t values[TZ_CHUNK];
            tz_load_integers(x, at, 1, count, values);
            tz_store_integers(y, at, count, values);
        } else {
            double values[TZ_CHUNK];
            tz_load_reals(x, at, 1, count, values);
            store_reals(call, at, count, values);
        }
    }
}

/* ---- Strings ---- */

static tz_label print_element(const tz_data *x, int64_t i) {
    tz_label label = {0};
    double value = tz_get_f64(x, i);
    if (x->dtype == TAZZA_UINT64) {
        tz_label_add(&label, "%llu", (unsigned long long)tz_get_i64(x, i));
    } else if (!tz_is_float(x->dtype)) {
        tz_label_add(&label, "%lld", (long long)tz_get_i64(x, i));
    } else if (isnan(value)) {
        tz_label_add(&label, "NaN");
    } else if (isinf(value)) {
        tz_label_add(&label, "%sINF", value < 0 ? "-" : "");
    } else {
        tz_label_add(&label, "%.8g", value);
    }
    return label;
}

static void cast_to_strings(const tz_call *call) {
    for (int64_t i = 0; i < call->in[0]->count; i++) {
        tz_label label = print_element(call->in[0], i);
        tz_strings(call->out[0])[i] =
            (tazza_string){tz_strdup(call->results, label.text), strlen(label.text)};
    }
}

static bool was_all_read(const char *text, size_t size, const char *end) {
    return end != text && end + strspn(end, " \t\r\n") == text + size;
}

static tazza_status cast_from_strings(const tz_call *call) {
    const tz_data *y = call->out[0];
    for (int64_t i = 0; i < y->count; i++) {
        tazza_string s = tz_strings(call->in[0])[i];
        char *text = tz_strndup(call->scratch, s.size ? s.data : "", s.size), *end;
        if (tz_is_integer(y->dtype)) {
            errno = 0;
            int64_t whole = y->dtype == TAZZA_UINT64 ? (int64_t)strtoull(text, &end, 10)
                                                     : strtoll(text, &end, 10);
            if (!errno && was_all_read(text, s.size, end)) {
                tz_set_i64(y, i, whole);
                continue;
            }
        }
        double value = strtod(text, &end);
        if (!was_all_read(text, s.size, end))
            return tz_call_fail(call, TAZZA_BAD_DATA, "element %lld, \"%.80s\", is not a number",
                                (long long)i, text);
        store_reals(call, i, 1, &value);
    }
    return TAZZA_OK;
}

/* ---- Operators ---- */

static tazza_status cast_reference(const tz_call *call) {
    tazza_dtype from = call->in[0]->dtype, to = call->out[0]->dtype;
    if (from == to) return tz_reference_copy(call);
    if (from == TAZZA_STRING) return cast_from_strings(call);
    (to == TAZZA_STRING ? cast_to_strings : cast_numbers)(call);
    return TAZZA_OK;
}

static tz_dim cast_element(tz_infer *cx, const tz_dim *x) {
    if (cx->out[0]->dtype != TAZZA_BOOL) return x[0];
    if (tz_dim_conflicts(cx->arena, x[0], tz_dim_of(0))) return tz_dim_of(1);
    return tz_dim_is(x[0], 0) ? x[0] : tz_dim_unknown();
}

static tazza_status infer_retyped(tz_infer *cx, tazza_dtype to) {
    return tz_infer_tensor(cx, 0, to, cx->in[0]->rank, cx->in[0]->dims);
}

static tazza_status infer_target(tz_infer *cx, tazza_dtype *to) {
    TZ_TRY(tz_infer_dtype_attr(cx, "to", TAZZA_UNDEFINED, to));
    if (*to) return TAZZA_OK;
    return tz_infer_fail(cx, TAZZA_BAD_TYPE, "to is 0, which is not an element type");
}

static tazza_status cast_infer(tz_infer *cx) {
    tazza_dtype to;
    TZ_TRY(infer_target(cx, &to));
    if (tz_dtype(to)->class_ == TZ_CLASS_COMPLEX)
        return tz_infer_fail(cx, TAZZA_BAD_TYPE, "cannot cast to %s", tazza_dtype_name(to));
    TZ_TRY(infer_retyped(cx, to));
    tz_infer_elements(cx, cast_element);
    return TAZZA_OK;
}

#define ROUNDING_ATTRIBUTES "saturate: int = 1, round_mode: string = up (up|down|nearest)"

TZ_SLOPE(cast, dy) /* the pass gives it the input's type */

const tz_op tz_op_cast = {
    .name = "Cast",
    .schema = "(input: T1) -> (output: T2); T1: number|narrow|bool|string; "
              "T2: number|narrow|bool|string",
    .attributes = "to: int, " ROUNDING_ATTRIBUTES,
    .doc = "Converts to the element type whose ONNX number is `to`. Floats round to nearest even, "
           "and truncate on their way to integers; integers wrap. With saturate, float8 types give "
           "their greatest value past their range. round_mode is for float8_e8m0fnu. A float "
           "becomes a string of 8 significant digits, and a string that is no number is an error.",
    .flags = TZ_OP_ELEMENTWISE | TZ_OP_ANY_RANK,
    .infer = cast_infer,
    .reference = cast_reference,
    .gradient = TZ_GRADIENT(cast_gradient),
};

static void cast_like_expand(tz_builder *b, const tz_node *node) {
    tazza_dtype to = node->inputs[1]->fact->dtype;
    if (!to) tz_builder_fail(b, TAZZA_UNSUPPORTED, "the type of target_type is not known");
    tz_replace(node->outputs[0],
               tz_emit(b, TZ_IN(node->inputs[0]), "Cast to=%d saturate=%d round_mode=%s", (int)to,
                       tz_attr_int(node, "saturate") != 0, tz_attr_string(node, "round_mode")));
}

const tz_op tz_op_cast_like = {
    .name = "CastLike",
    .schema = "(input: T1, target_type: T2) -> (output: T2); T1: number|narrow|bool|string; "
              "T2: number|narrow|bool|string",
    .attributes = ROUNDING_ATTRIBUTES,
    .doc = "Cast, to the element type of the second input.",
    .flags = TZ_OP_ANY_RANK,
    .expand = cast_like_expand,
    .gradient = TZ_GRADIENT(tz_gradient_of_expansion),
};

static tazza_status bit_cast_infer(tz_infer *cx) {
    tazza_dtype from = cx->in[0]->dtype, to;
    TZ_TRY(infer_target(cx, &to));
    if (from == TAZZA_STRING || to == TAZZA_STRING)
        return tz_infer_fail(cx, TAZZA_BAD_TYPE, "strings have no bits to reinterpret");
    if (from && tz_dtype(from)->bits != tz_dtype(to)->bits)
        return tz_infer_fail(cx, TAZZA_BAD_TYPE, "%s has %d bits, but %s has %d",
                             tazza_dtype_name(from), tz_dtype(from)->bits, tazza_dtype_name(to),
                             tz_dtype(to)->bits);
    return infer_retyped(cx, to);
}

/* Kernels rely on a bool being 0 or 1. */
static tazza_status bit_cast_reference(const tz_call *call) {
    const tz_data *y = call->out[0];
    TZ_TRY(tz_reference_copy(call));
    for (int64_t i = 0; y->dtype == TAZZA_BOOL && i < y->count; i++)
        tz_set_i64(y, i, tz_get_i64(y, i));
    return TAZZA_OK;
}

const tz_op tz_op_bit_cast = {
    .name = "BitCast",
    .schema = "(input: T1) -> (output: T2); T1: any; T2: any",
    .attributes = "to: int",
    .doc = "Reads the same bits as another element type of the same width.",
    .flags = TZ_OP_ANY_RANK,
    .infer = bit_cast_infer,
    .reference = bit_cast_reference,
};
