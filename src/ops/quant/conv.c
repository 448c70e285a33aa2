/* Quantised convolutions. */
#include "ops/nn/conv.h"
#include "ops/quant/requantize.h"

/* Where the operands of either operator are. */
typedef struct layout {
    int x_zero, w, w_zero;
} layout;

static const layout integer_layout = {2, 1, 3}, qlinear_layout = {2, 3, 5};

static tazza_status check_per_filter(tz_infer *cx, int input, const tz_fact *w) {
    const tz_fact *given = cx->in[input];
    if (!given || tz_broadcasts_to(cx, given, 1, w->dims)) return TAZZA_OK;
    return tz_infer_fail(cx, TAZZA_BAD_SHAPE,
                         "input %d is %s, but must have one element, or one for each filter of %s",
                         input, tz_show(given).text, tz_show(w).text);
}

static tazza_status infer_convolution(tz_infer *cx, layout at, tazza_dtype dtype) {
    tz_dim dims[TZ_MAX_RANK];
    TZ_TRY(tz_conv_infer(cx, cx->in[at.w], cx->in[8], dims));
    TZ_TRY(tz_infer_rank(cx, at.x_zero, 0, 1));
    TZ_TRY(tz_infer_single(cx, at.x_zero));
    TZ_TRY(check_per_filter(cx, at.w_zero, cx->in[at.w]));
    return tz_infer_tensor(cx, 0, dtype, cx->in[0]->rank, dims);
}

/* A number or a vector, shaped to broadcast along an axis that `trailing` others follow. */
static tz_value *per_filter(tz_builder *b, tz_value *x, int trailing) {
    if (x && x->fact->rank == TZ_UNKNOWN) x = tz_emit(b, TZ_IN(x, TZ_INTS(b, -1)), "Reshape");
    return tz_emit_parameter(b, x, trailing);
}

/* ---- ConvInteger ---- */

static tazza_status integer_infer(tz_infer *cx) {
    return infer_convolution(cx, integer_layout, TAZZA_INT32);
}

static tz_data centred(tz_arena *arena, const tz_data *codes, const tz_data *zero) {
    double *values = tz_widen_f64(arena, codes);
    for (int64_t i = 0, at = 0; zero && i < zero->count; i++) {
        const double centre = tz_get_f64(zero, i);
        for (int64_t end = at + codes->count / zero->count; at < end; at++) values[at] -= centre;
    }
    return tz_tensor_view(TAZZA_FLOAT64, codes->rank, codes->dims, values);
}

/* Conv sums in float64, which is exact on these numbers. */
static tazza_status integer_reference(const tz_call *call) {
    const tz_data x = centred(call->scratch, call->in[0], call->in[2]);
    const tz_data w = centred(call->scratch, call->in[1], call->in[3]);
    tz_call plain = *call;
    plain.in = (const tz_data *[TZ_MIN_SLOTS]){&x, &w};
    return tz_conv_reference(&plain);
}

const tz_op tz_op_conv_integer = {
    .name = "ConvInteger",
    .schema = "(x: T1, w: T2, x_zero_point?: T1, w_zero_point?: T2) -> (y: int32); T1: int8|uint8; "
              "T2: int8|uint8",
    .attributes = TZ_CONV_ATTRIBUTES,
    .doc =
        "Conv of x and w less their zero points, exact in int32. That of w is one number, or one "
        "for each filter.",
    .infer = integer_infer,
    .reference = integer_reference,
    .multiply_adds = tz_conv_multiply_adds,
};

/* ---- QLinearConv ---- */

static tazza_status qlinear_infer(tz_infer *cx) {
    static const int singles[] = {1, 6, 7};
    TZ_TRY(infer_convolution(cx, qlinear_layout, cx->in[7]->dtype));
    for (size_t i = 0; i < TZ_COUNT(singles); i++) {
        TZ_TRY(tz_infer_rank(cx, singles[i], 0, 1));
        TZ_TRY(tz_infer_single(cx, singles[i]));
    }
    return check_per_filter(cx, 4, cx->in[3]);
}

static void qlinear_expand(tz_builder *b, const tz_node *node) {
    tz_value *const *in = node->inputs;
    const int spatial = (int)tz_max(in[0]->fact->rank, in[3]->fact->rank) - 2;
    if (spatial < 1) {
        tz_builder_fail(b, TAZZA_UNSUPPORTED, "the rank of its weights is not known");
        return;
    }
    tz_node *conv = tz_node_create(b->arena, b->graph, &tz_op_conv_integer,
                                   (tz_value *[]){in[0], in[3], in[2], in[5]}, 4, 1);
    for (size_t i = 0; i < node->attrs.count; i++)
        tz_attr_set(b->arena, conv, node->attrs.items[i]);
    tz_emit_node(b, conv);
    tz_value *sums = conv->outputs[0];
    tz_value *bias = per_filter(b, tz_input(node, 8), spatial);
    if (bias) sums = tz_emit(b, TZ_IN(sums, bias), "Add");
    tz_value *w_scale = per_filter(b, in[4], spatial);
    tz_replace(node->outputs[0], tz_emit_requantized(b, sums, in[1], w_scale, in[6], in[7]));
}

static tz_dim qlinear_multiply_adds(tz_arena *arena, const tz_node *node) {
    tz_node plain = *node;
    plain.inputs = (tz_value *[]){node->inputs[0], node->inputs[qlinear_layout.w]};
    plain.input_count = 2;
    return tz_conv_multiply_adds(arena, &plain);
}

const tz_op tz_op_qlinear_conv = {
    .name = "QLinearConv",
    .schema = "(x: T1, x_scale: float32, x_zero_point: T1, w: T2, w_scale: float32, "
              "w_zero_point: T2, y_scale: float32, y_zero_point: T3, B?: int32) -> (y: T3); "
              "T1: int8|uint8; T2: int8|uint8; T3: int8|uint8",
    .attributes = TZ_CONV_ATTRIBUTES,
    .doc = "ConvInteger plus the bias B, quantised again in float32. The scale and zero point of w "
           "are single numbers, or have one for each filter.",
    .infer = qlinear_infer,
    .expand = qlinear_expand,
    .multiply_adds = qlinear_multiply_adds,
};
