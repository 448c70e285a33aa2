#include "ops/derivatives.h"
#include "ops/nn/window.h"
#include "ops/shape/common.h"

enum { COLUMNS, IMAGE_SHAPE, BLOCK_SHAPE };

static tazza_status col2im_infer(tz_infer *cx) {
    const tz_fact *x = cx->in[COLUMNS];
    tz_sizes image, block;
    TZ_TRY(tz_infer_rank(cx, COLUMNS, 3, 3));
    TZ_TRY(tz_infer_sizes(cx, IMAGE_SHAPE, TZ_MAX_RANK - 2, &image));
    TZ_TRY(tz_infer_sizes(cx, BLOCK_SHAPE, TZ_MAX_RANK - 2, &block));
    const int axes = image.count;
    if (axes == TZ_UNKNOWN) return tz_infer_open(cx, TZ_UNKNOWN);
    if (!axes) return tz_infer_fail(cx, TAZZA_BAD_SHAPE, "image_shape is empty");
    TZ_TRY(tz_infer_length(cx, BLOCK_SHAPE, "block_shape", axes));

    const tz_dim taps = tz_dim_product(cx->arena, block.at, axes);
    tz_dim dims[TZ_MAX_RANK] = {x->dims[0], tz_dim_floor_div(cx->arena, x->dims[1], taps)};
    for (int i = 0; i < axes; i++) dims[2 + i] = image.at[i];
    tz_dim places[TZ_MAX_RANK];
    TZ_TRY(tz_window_infer(cx, axes, image.at, block.at, places));
    tz_dim blocks = tz_dim_product(cx->arena, places, axes);
    bool overflows = tz_dim_is_unknown(blocks);
    for (int i = 0; i < axes; i++) overflows = overflows && tz_dim_is_const(places[i]);
    if (overflows || !tz_unify(cx, &blocks, x->dims[2]) ||
        tz_dim_conflicts(cx->arena, tz_dim_mul(cx->arena, dims[1], taps), x->dims[1]))
        return tz_infer_fail(cx, TAZZA_BAD_SHAPE, "the input is %s, expected [N,C*%s,%s]",
                             tz_show(x).text, tz_show_dim(taps).text, tz_show_dim(blocks).text);
    return tz_infer_tensor(cx, 0, x->dtype, axes + 2, dims);
}

/* Adds one tap of every block of one channel, from element `from` on, to the plane at `to`. */
static void add_tap(const tz_call *call, const tz_window *w, const int64_t *tap, int64_t from,
                    int64_t to) {
    const tz_data *x = call->in[COLUMNS], *y = call->out[0];
    const bool is_float = tz_is_float(y->dtype);
    const int last = w->rank - 1;
    const int64_t first = tap[last] * w->dilation[last] - w->pad_begin[last],
                  step = w->stride[last];
    const tz_interval inside = tz_interval_inside(first, step, w->output[last], w->input[last]);
    int64_t block[TZ_MAX_RANK] = {0};
    for (const int64_t end = from + x->dims[2]; from < end; from += w->output[last]) {
        int64_t row = 0;
        for (int i = 0; i < last && row >= 0; i++) {
            const int64_t at = block[i] * w->stride[i] + tap[i] * w->dilation[i] - w->pad_begin[i];
            row = at >= 0 && at < w->input[i] ? row * w->input[i] + at : -1;
        }
        tz_next_index(last, w->output, block);
        for (int64_t i = inside.begin; row >= 0 && i < inside.end; i++) {
            const int64_t pixel = to + row * w->input[last] + (first + i * step);
            if (y->dtype == TAZZA_FLOAT32)
                ((float *)y->data)[pixel] += ((const float *)x->data)[from + i];
            else if (is_float)
                tz_set_f64(y, pixel, tz_get_f64(y, pixel) + tz_get_f64(x, from + i));
            else
                tz_set_i64(
                    y, pixel,
                    (int64_t)((uint64_t)tz_get_i64(y, pixel) + (uint64_t)tz_get_i64(x, from + i)));
        }
    }
}

static tazza_status col2im_reference(const tz_call *call) {
    const tz_data *y = call->out[0];
    const tz_window w =
        tz_window_resolve(call->node, y->rank - 2, y->dims + 2, call->in[BLOCK_SHAPE]->data);
    const int64_t pixels = tz_dims_product(y->dims, 2, y->rank);
    memset(y->data, 0, tz_bytes(y));
    int64_t tap[TZ_MAX_RANK] = {0}, from = 0;
    for (int64_t to = 0; from < call->in[COLUMNS]->count; to += pixels) {
        do {
            add_tap(call, &w, tap, from, to);
            from += call->in[COLUMNS]->dims[2];
        } while (tz_next_index(w.rank, w.kernel, tap));
    }
    return TAZZA_OK;
}

/* Unfolds each plane, by a convolution with a filter for each place in the block. */
static void col2im_gradient(tz_grad *g) {
    tz_builder *b = g->b;
    tz_value *y = g->out[0], *block = g->in[BLOCK_SHAPE], *one = TZ_INTS(b, 1);
    tz_value *taps = tz_unary(g, "ReduceProd", block), *numbers = tz_emit_count_to(b, taps);
    tz_value *eye = tz_binary(g, "Equal", tz_binary(g, "Unsqueeze", numbers, one), numbers);
    tz_value *filters =
        tz_emit_reshape(b, tz_emit_as(b, eye, y->fact->dtype), TZ_IN(taps, one, block));
    tz_value *count = tz_mul(g, g->size(g, y, 0), g->size(g, y, 1));
    tz_value *planes = tz_emit_reshape(
        b, g->dout[0], TZ_IN(count, one, tz_sizes_of(g, y, ~tz_axes_between(0, 2))));
    tz_value *columns =
        tz_emit_with(b, &tz_op_conv, TZ_IN(planes, filters), g->node, "dilations pads strides");
    tz_grad_add(g, 0, tz_reshaped(g, columns, g->in[0]));
}

const tz_op tz_op_col2im = {
    .name = "Col2Im",
    .schema = "(input: T, image_shape: int64, block_shape: int64) -> (output: T); T: number|bool",
    .attributes = "dilations?: ints, pads?: ints, strides?: ints",
    .doc = "Folds [N,C*block,blocks] into images: each column goes where a convolution's window "
           "would have read it, and overlaps add up.",
    .shape_inputs = TZ_INPUT(IMAGE_SHAPE) | TZ_INPUT(BLOCK_SHAPE),
    .infer = col2im_infer,
    .reference = col2im_reference,
    .gradient = TZ_GRADIENT(col2im_gradient),
};
