/* Convolutions, their transposes, and the unfolding of images. */
#include "formats/mindir/primitives/window.h"

static int axes_of(tz_mir_call *c, const tz_value *weights) {
    return (int)tz_min(tz_mir_rank(c, weights, 3) - 2, TZ_MIR_MAX_SPATIAL);
}

static tz_value *weights_of(tz_mir_call *c) {
    tz_value *weights =
        tz_mir_cast(c, tz_mir_tensor(c, "weights"), tz_mir_require(c, "x")->fact->dtype);
    if (!tz_mir_channels_last(c)) return weights;
    return tz_mir_move_axis(c, weights, tz_mir_rank(c, weights, 3) - 1, 1);
}

static tz_value *convolve_with(tz_mir_call *c, tz_value *weights, int64_t groups) {
    const tz_mir_window w = tz_mir_window_open(c, axes_of(c, weights), weights);
    tz_value *y = tz_emit(c->b, TZ_IN(w.x, weights, tz_mir_optional(c, "bias", tz_mir_type(w.x))),
                          "Conv group=%d %s", (int)groups, tz_mir_window_spell(c, &w));
    return tz_mir_window_close(c, &w, y);
}

static tz_value *convolve(tz_mir_call *c) {
    return convolve_with(c, weights_of(c), tz_mir_int(c, "group"));
}

/* Its weights are [multiplier, channels, height, width]. */
static tz_value *depthwise(tz_mir_call *c) {
    tz_value *weights = weights_of(c);
    tz_value *shape = JOIN(c, INTS(c, -1, 1), tz_mir_shape(c, weights, 2, 4));
    return convolve_with(c, tz_mir_reshape(c, OP(c, "Transpose perm=[1,0,2,3]", weights), shape),
                         tz_mir_fixed_size(c, weights, 1));
}

/* ---- Transposed ---- */

/* By how much the result's size exceeds (input - 1) * stride. Only the two-dimensional primitive is
 * told its result's shape, which has to be the one that its other arguments allow. */
static int64_t excess(tz_mir_call *c, const tz_mir_window *w, int axis) {
    tz_arena *arena = c->b->arena;
    const int64_t stride = w->strides.at[axis];
    const int64_t cropped = tz_mir_reach(w, axis) - w->pads.at[axis] - w->pads.at[w->axes + axis];
    if (!tz_mir_find(c, "shape"))
        return w->padding == TZ_MIR_SAME
                   ? stride
                   : cropped + tz_mir_spatial(c, "output_padding", w->axes).at[axis];
    const tz_dim size =
        tz_fact_element(tz_mir_vector(c, "shape")->fact, axis + (w->channels_last ? 1 : 2));
    const tz_dim steps = tz_dim_sub(arena, tz_known_size(w->x, 2 + axis), tz_dim_of(1));
    const tz_dim over = tz_dim_sub(arena, size, tz_dim_mul(arena, steps, tz_dim_of(stride)));
    if (tz_dim_is_const(over) && over.value > -INT32_MAX && over.value < INT32_MAX)
        return over.value;
    tz_builder_fail(c->b, TAZZA_UNSUPPORTED, "its result's size must follow from its input's");
    return 0;
}

static tz_value *transposed(tz_mir_call *c) {
    tz_value *weights = weights_of(c);
    tz_mir_window w = tz_mir_window_open(c, axes_of(c, weights), weights);
    tz_mir_ints added = {.count = w.axes};
    for (int i = 0; i < w.axes; i++) {
        const int64_t cut = tz_mir_reach(&w, i) - excess(c, &w, i);
        if (w.padding == TZ_MIR_SAME) w.pads.at[i] = tz_max(cut, 0) / 2;
        w.pads.at[w.axes + i] = tz_max(cut - w.pads.at[i], 0);
        added.at[i] = tz_max(w.pads.at[i] - cut, 0);
    }
    w.padding = TZ_MIR_PAD;
    tz_value *y = tz_emit(c->b, TZ_IN(w.x, weights, tz_mir_optional(c, "bias", tz_mir_type(w.x))),
                          "ConvTranspose group=%d output_padding=%s %s", tz_mir_int(c, "group"),
                          tz_mir_spell(added).text, tz_mir_window_spell(c, &w));
    return tz_mir_window_close(c, &w, y);
}

static tz_value *either(tz_mir_call *c) {
    return tz_mir_int(c, "transposed") ? transposed(c) : convolve(c);
}

/* ---- Windows as columns ---- */

/* [N, C, kernel height, kernel width, rows, columns] */
static tz_value *unfold(tz_mir_call *c) {
    const tz_mir_window w = tz_mir_window_open(c, 2, NULL);
    const int64_t *pads = w.pads.at;
    tz_value *x = OP(c, "Pad", w.x, INTS(c, 0, 0, pads[0], pads[1], 0, 0, pads[2], pads[3]));
    for (int i = 1; i >= 0; i--) {
        tz_value *starts =
            FORMULA(c, "Range(0, Sub($0, $1), $2)", tz_mir_size(c, x, 2 + i),
                    tz_mir_int64(c, tz_mir_reach(&w, i) - 1), tz_mir_int64(c, w.strides.at[i]));
        tz_value *taps = FORMULA(c, "Range(0, $0, $1)", tz_mir_int64(c, tz_mir_reach(&w, i)),
                                 tz_mir_int64(c, w.dilations.at[i]));
        x = tz_emit(c->b, TZ_IN(x, OP(c, "Add", tz_mir_along(c, taps, 0, 2), starts)),
                    "Gather axis=%d", 2 + i);
    }
    x = OP(c, "Transpose perm=[0,1,2,4,3,5]", x);
    tz_value *channels = tz_mir_size(c, x, 1),
             *taps = tz_mir_int64(c, w.kernel.at[0] * w.kernel.at[1]);
    tz_value *places = OP(c, "Mul", tz_mir_size(c, x, 4), tz_mir_size(c, x, 5));
    tz_value *middle =
        c->declared->rank == 4 ? JOIN(c, channels, taps) : OP(c, "Mul", channels, taps);
    return tz_mir_window_close(c, &w,
                               tz_mir_reshape(c, x, JOIN(c, tz_mir_size(c, x, 0), middle, places)));
}

static tz_value *fold(tz_mir_call *c) {
    tz_mir_window w = tz_mir_window_open(c, 2, NULL);
    tz_value *x = tz_mir_tensor(c, "x");
    x = tz_mir_reshape(c, x, JOIN(c, tz_mir_size(c, x, 0), INTS(c, -1), tz_mir_size(c, x, -1)));
    return tz_emit(c->b, TZ_IN(x, tz_mir_vector(c, "size"), tz_mir_emit_ints(c, w.kernel)),
                   "Col2Im strides=%s dilations=%s pads=%s", tz_mir_spell(w.strides).text,
                   tz_mir_spell(w.dilations).text, tz_mir_spell(w.pads).text);
}

#define ATTRIBUTES                                                                      \
    "stride|strides=1 dilation|dilations=1 pad_mode=valid pad|pad_list group|groups=1 " \
    "format|data_format"

const tz_mir_rule tz_mir_convolutions[] = {
    {"Conv2D Conv3D", "x weights; " ATTRIBUTES, convolve, NULL},
    {"DepthwiseConv2dNative", "x weights; " ATTRIBUTES, depthwise, NULL},
    {"Conv1DExt Conv2DExt Conv3DExt",
     "x weights bias stride=1 padding dilation=1 group=1; pad_mode=pad", convolve, NULL},
    {"Conv1DPadding Conv2DPadding Conv3DPadding",
     "x weights bias stride=1 pad_mode dilation=1 group=1", convolve, NULL},
    {"Convolution",
     "x weights bias stride=1 padding dilation=1 transposed=0 output_padding=0 group=1; "
     "pad_mode=pad",
     either, NULL},
    {"Conv2DTranspose Conv2DBackpropInput", "x weights shape|input_sizes; " ATTRIBUTES, transposed,
     NULL},
    {"Conv3DTranspose", "x weights; output_padding=0 " ATTRIBUTES, transposed, NULL},
    {"ConvTranspose2D",
     "x weights bias stride=1 padding output_padding=0 group=1 dilation=1; pad_mode=pad",
     transposed, NULL},
    {"Im2Col Im2ColExt",
     "x kernel|ksizes dilation|dilations=1 padding|pads stride|strides=1; pad_mode=pad", unfold,
     NULL},
    {"Col2Im Col2ImExt", "x size kernel|kernel_size dilation=1 padding stride=1; pad_mode=pad",
     fold, NULL},
    {0},
};
