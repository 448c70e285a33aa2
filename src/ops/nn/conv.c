#include "ops/nn/conv.h"

#include "ops/nn/expect.h"
#include "ops/nn/gradients.h"

static tazza_status check_operands(tz_infer *cx, const tz_fact *w) {
    int64_t group = 1;
    TZ_TRY(tz_expect_count(cx, "group", 1, &group));
    TZ_TRY(tz_infer_rank(cx, 0, 3, TZ_MAX_RANK));
    if (w->rank != cx->in[0]->rank)
        return tz_infer_fail(cx, TAZZA_BAD_SHAPE, "the input %s and the weights %s differ in rank",
                             tz_show(cx->in[0]).text, tz_show(w).text);
    if (tz_dim_is_const(w->dims[0]) && w->dims[0].value % group)
        return tz_infer_fail(cx, TAZZA_BAD_SHAPE, "the weights %s do not divide into %lld groups",
                             tz_show(w).text, (long long)group);
    return TAZZA_OK;
}

static tazza_status infer_shape(tz_infer *cx, const tz_fact *w, const tz_fact *bias,
                                bool transposed, tz_dim *dims) {
    const tz_fact *x = cx->in[0];
    TZ_TRY(check_operands(cx, w));
    tz_dim group = tz_dim_of(tz_attr_int(cx->node, "group"));
    tz_dim grouped = tz_dim_mul(cx->arena, w->dims[1], group);
    if (tz_dim_is_const(w->dims[1]) && !tz_dim_is_const(grouped))
        return tz_infer_fail(cx, TAZZA_BAD_SHAPE, "the weights %s are too large for %lld groups",
                             tz_show(w).text, (long long)group.value);
    tz_dim channels = x->dims[1], expected = transposed ? w->dims[0] : grouped;
    if (!tz_unify(cx, &channels, expected))
        return tz_infer_fail(cx, TAZZA_BAD_SHAPE,
                             "the input %s has %s channels, but the weights %s expect %s",
                             tz_show(x).text, tz_show_dim(x->dims[1]).text, tz_show(w).text,
                             tz_show_dim(expected).text);
    dims[0] = x->dims[0];
    dims[1] = transposed ? grouped : w->dims[0];
    TZ_TRY(tz_expect_shape(cx, bias, "the bias", 1, &dims[1]));
    return (transposed ? tz_window_infer_transposed : tz_window_infer)(cx, x->rank - 2, x->dims + 2,
                                                                       w->dims + 2, dims + 2);
}

tazza_status tz_conv_infer(tz_infer *cx, const tz_fact *weights, const tz_fact *bias,
                           tz_dim *dims) {
    return infer_shape(cx, weights, bias, false, dims);
}

static tazza_status conv_infer(tz_infer *cx) {
    tz_dim dims[TZ_MAX_RANK];
    TZ_TRY(infer_shape(cx, cx->in[1], cx->in[2], cx->node->op == &tz_op_conv_transpose, dims));
    return tz_infer_tensor(cx, 0, cx->in[0]->dtype, cx->in[0]->rank, dims);
}

/* Each element of `each` meets one slice of the weights. */
static tz_dim count_products(tz_arena *arena, const tz_fact *each, const tz_fact *w) {
    return tz_dim_mul(arena, tz_dim_product(arena, each->dims, each->rank),
                      tz_dim_product(arena, w->dims + 1, w->rank - 1));
}

tz_dim tz_conv_multiply_adds(tz_arena *arena, const tz_node *node) {
    return count_products(arena, node->outputs[0]->fact, node->inputs[1]->fact);
}

static tz_dim conv_transpose_multiply_adds(tz_arena *arena, const tz_node *node) {
    return count_products(arena, node->inputs[0]->fact, node->inputs[1]->fact);
}

/* Neighbouring outputs for which one tap lies inside the input, by offsets into one channel. */
typedef struct row {
    int64_t input, output, length;
} row;

static int64_t find_rows(const tz_window *w, const int64_t *tap, row *rows) {
    int64_t first[TZ_MAX_RANK], start[TZ_MAX_RANK], counts[TZ_MAX_RANK], index[TZ_MAX_RANK] = {0};
    int64_t length = 0, count = 0;
    for (int i = 0; i < w->rank; i++) {
        start[i] = tap[i] * w->dilation[i] - w->pad_begin[i];
        tz_interval inside = tz_interval_inside(start[i], w->stride[i], w->output[i], w->input[i]);
        first[i] = inside.begin;
        length = counts[i] = inside.end - inside.begin;
        if (!length) return 0;
    }
    do {
        row next = {.length = length};
        for (int i = 0; i < w->rank; i++) {
            int64_t at = first[i] + index[i];
            next.input = next.input * w->input[i] + start[i] + at * w->stride[i];
            next.output = next.output * w->output[i] + at;
        }
        row *last = &rows[tz_max(count - 1, 0)];
        if (count && next.output == last->output + last->length &&
            next.input == last->input + last->length * w->stride[w->rank - 1])
            last->length += length;
        else
            rows[count++] = next;
    } while (tz_next_index(w->rank - 1, counts, index));
    return count;
}

static void gather_rows(const row *rows, int64_t count, int64_t stride, double weight,
                        const double *input, double *output) {
    for (const row *r = rows; r < rows + count; r++) {
        const double *restrict from = input + r->input;
        double *restrict to = output + r->output;
        for (int64_t i = 0; i < r->length; i++) to[i] += weight * from[i * stride];
    }
}

static void scatter_rows(const row *rows, int64_t count, int64_t stride, double weight,
                         double *input, const double *output) {
    for (const row *r = rows; r < rows + count; r++) {
        double *restrict to = input + r->input;
        const double *restrict from = output + r->output;
        for (int64_t i = 0; i < r->length; i++) to[i * stride] += weight * from[i];
    }
}

/* Adds the convolution of `input` to `output` or, if transposed, the reverse. Either way the
 * weights are [output channels, input channels of a group, taps...]. */
static void accumulate(const tz_call *call, const tz_window *w, bool transposed, double *input,
                       double *output) {
    const tz_data *weights = call->in[1];
    int64_t maps = weights->dims[0], depth = weights->dims[1];
    int64_t groups = tz_attr_int(call->node, "group"), taps = weights->count / (maps * depth);
    int64_t input_size = tz_dims_product(w->input, 0, w->rank);
    int64_t output_size = tz_dims_product(w->output, 0, w->rank);
    int64_t stride = w->stride[w->rank - 1], tap[TZ_MAX_RANK] = {0};
    row *rows = TZ_NEW(call->scratch, row, tz_dims_product(w->output, 0, w->rank - 1));
    const double *factors = tz_widen_f64(call->scratch, weights);
    for (int64_t t = 0; t < taps; t++, tz_next_index(w->rank, w->kernel, tap)) {
        int64_t count = find_rows(w, tap, rows);
        for (int64_t plane = 0; count && plane < call->in[0]->dims[0] * maps; plane++) {
            int64_t map = plane % maps, group = plane / (maps / groups);
            double *to = output + plane * output_size;
            for (int64_t c = 0; c < depth; c++) {
                double weight = factors[(map * depth + c) * taps + t];
                double *from = input + (group * depth + c) * input_size;
                if (transposed)
                    scatter_rows(rows, count, stride, weight, from, to);
                else
                    gather_rows(rows, count, stride, weight, from, to);
            }
        }
    }
}

tazza_status tz_conv_reference(const tz_call *call) {
    const tz_data *x = call->in[0], *weights = call->in[1], *bias = call->in[2], *y = call->out[0];
    bool transposed = call->node->op == &tz_op_conv_transpose;
    double *sums = TZ_NEW(call->scratch, double, y->count);
    int64_t size = tz_dims_product(y->dims, 2, y->rank);
    for (int64_t plane = 0; bias && plane < y->count / size; plane++) {
        double start = tz_get_f64(bias, plane % y->dims[1]);
        for (int64_t i = 0; i < size; i++) sums[plane * size + i] = start;
    }
    if (x->count) {
        tz_window w = (transposed ? tz_window_resolve_transposed : tz_window_resolve)(
            call->node, x->rank - 2, x->dims + 2, weights->dims + 2);
        double *values = tz_widen_f64(call->scratch, x);
        accumulate(call, &w, transposed, transposed ? sums : values, transposed ? values : sums);
    }
    tz_narrow_f64(y, sums);
    return TAZZA_OK;
}

const tz_op tz_op_conv = {
    .name = "Conv",
    .schema = "(X: T, W: T, B?: T) -> (Y: T); T: float",
    .attributes = TZ_CONV_ATTRIBUTES,
    .doc = "Slides the filters W [M, C / group, k...] over X [N, C, d...], and adds B [M]. "
           "auto_pad is NOTSET (use pads), VALID (no padding), or SAME_UPPER or SAME_LOWER (pad so "
           "that each size becomes ceil(d / stride), with an odd unit at the end or the start).",
    .infer = conv_infer,
    .reference = tz_conv_reference,
    .multiply_adds = tz_conv_multiply_adds,
    .gradient = TZ_GRADIENT(tz_conv_gradient),
};

const tz_op tz_op_conv_transpose = {
    .name = "ConvTranspose",
    .schema = "(X: T, W: T, B?: T) -> (Y: T); T: float",
    .attributes = TZ_CONV_ATTRIBUTES ", output_padding?: ints, output_shape?: ints",
    .doc = "Spreads each element of X [N, C, d...] over a window of the result, weighted by "
           "W [C, M / group, k...], and adds B [M]. The pads are cut from the result. They follow "
           "from output_shape if it is given, or from a size of d * stride if auto_pad is "
           "SAME_UPPER or SAME_LOWER.",
    .infer = conv_infer,
    .reference = tz_conv_reference,
    .multiply_adds = conv_transpose_multiply_adds,
    .gradient = TZ_GRADIENT(tz_conv_transpose_gradient),
};
