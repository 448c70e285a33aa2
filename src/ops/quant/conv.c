/* Quantised convolutions. They run as Conv on floats that hold whole numbers, which is exact, in
 * any order of summing, as long as no partial sum passes the range in which floats count by one. */
#include <math.h>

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

/* A bound on the sum of the magnitudes in any one filter, less its zero point. */
static double filter_weight(const tz_value *w, const tz_value *zero_point) {
    int64_t count = tz_fact_count(w->fact);
    if (count <= 0 || w->fact->rank < 1) return INFINITY;
    int64_t filters = w->fact->dims[0].value, size = count / filters;
    const tz_data *codes = w->constant, *zero = zero_point ? zero_point->constant : NULL;
    if (!codes || (zero_point && (!zero || !zero->count))) return 255 * (double)size;
    int64_t most = 0;
    for (int64_t f = 0; f < filters; f++) {
        int64_t centre = zero ? tz_get_i64(zero, f % zero->count) : 0, sum = 0;
        for (int64_t i = 0; i < size; i++) {
            int64_t weight = tz_get_i64(codes, f * size + i) - centre;
            sum += tz_max(weight, -weight);
        }
        most = tz_max(most, sum);
    }
    return (double)most;
}

static tz_value *emit_conv(tz_builder *b, const tz_node *like, tz_value *x, tz_value *w) {
    tz_node *conv = tz_node_create(b->arena, b->graph, &tz_op_conv, (tz_value *[]){x, w}, 2, 1);
    for (size_t i = 0; i < like->attrs.count; i++)
        tz_attr_set(b->arena, conv, like->attrs.items[i]);
    tz_emit_node(b, conv);
    return tz_emit_as(b, conv->outputs[0], TAZZA_INT32);
}

static int spatial_rank(tz_builder *b, const tz_node *node, layout at) {
    int64_t rank = tz_max(node->inputs[0]->fact->rank, node->inputs[at.w]->fact->rank) - 2;
    if (rank < 1) tz_builder_fail(b, TAZZA_UNSUPPORTED, "the rank of its weights is not known");
    return (int)tz_max(rank, 0);
}

/* A number or a vector, shaped to broadcast along an axis that `trailing` others follow. */
static tz_value *per_filter(tz_builder *b, tz_value *x, int trailing) {
    if (x && x->fact->rank == TZ_UNKNOWN) x = tz_emit(b, TZ_IN(x, TZ_INTS(b, -1)), "Reshape");
    return tz_emit_parameter(b, x, trailing);
}

static tz_value *emit_sums(tz_builder *b, const tz_node *node, layout at, int spatial) {
    const double exact_below = 0x1p24, base = 16;
    tz_value *w = node->inputs[at.w], *w_zero = tz_input(node, at.w_zero);
    double weight = filter_weight(w, w_zero);
    tazza_dtype dtype = weight * base < exact_below ? TAZZA_FLOAT32 : TAZZA_FLOAT64;
    tz_value *x = tz_emit_centred(b, node->inputs[0], tz_input(node, at.x_zero), dtype);
    w = tz_emit_centred(b, w, per_filter(b, w_zero, spatial + 1), dtype);
    if (weight * 255 < exact_below || dtype == TAZZA_FLOAT64) return emit_conv(b, node, x, w);

    /* Heavy filters take the two digits of x = high * base + low in turn. */
    tz_value *high = tz_emit(b, TZ_IN(tz_emit_scaled(b, x, 1 / base)), "Floor");
    tz_value *low = tz_emit(b, TZ_IN(x, tz_emit_scaled(b, high, base)), "Sub");
    tz_value *upper = tz_emit_scaled(b, emit_conv(b, node, high, w), base);
    return tz_emit(b, TZ_IN(upper, emit_conv(b, node, low, w)), "Add");
}

/* ---- ConvInteger ---- */

static tazza_status integer_infer(tz_infer *cx) {
    return infer_convolution(cx, integer_layout, TAZZA_INT32);
}

static void integer_expand(tz_builder *b, const tz_node *node) {
    int spatial = spatial_rank(b, node, integer_layout);
    tz_replace(node->outputs[0], emit_sums(b, node, integer_layout, spatial));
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
    .expand = integer_expand,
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
    int spatial = spatial_rank(b, node, qlinear_layout);
    tz_value *sums = emit_sums(b, node, qlinear_layout, spatial);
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
