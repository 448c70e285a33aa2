#include "ops/derivatives.h"
#include "ops/image/resample.h"
#include "ops/nn/expect.h"

enum { X, ROI, SCALES, SIZES, X_SHAPE };
enum { MAX_DENOMINATOR = 1024 };

/* The length that a scale gives: the floor of a float32 product.
 *
 * Where the scale stands for a simple fraction, and is not so far below it that a product could
 * fall short of a whole number, that is integer arithmetic, which also works on symbols. */
static tz_dim scaled_length(tz_arena *arena, tz_dim length, float scale) {
    for (int q = 1; q <= MAX_DENOMINATOR && scale < 0x1p24; q++) {
        const int64_t p = (int64_t)((double)scale * q + 0.5);
        const double fraction = (double)p / q;
        if ((float)fraction != scale) continue;
        if (scale < fraction * (1 - 0x1p-25)) break;
        return tz_dim_floor_div(arena, tz_dim_mul(arena, length, tz_dim_of(p)), tz_dim_of(q));
    }
    if (!tz_dim_is_const(length)) return tz_dim_unknown();
    return tz_dim_of((int64_t)fminf((float)length.value * scale, 0x1p62F));
}

/* The one scale that a policy other than "stretch" gives every listed axis. */
static float common_scale(const tz_node *node, int count, const int64_t *from, const int64_t *to) {
    const bool least = tz_attr_is(node, "keep_aspect_ratio_policy", "not_larger");
    float scale = NAN;
    for (int i = 0; i < count; i++)
        if (from[i]) scale = (least ? fminf : fmaxf)(scale, (float)to[i] / (float)from[i]);
    return isnan(scale) ? 1 : scale;
}

static bool stretches(const tz_node *node) {
    return tz_attr_is(node, "keep_aspect_ratio_policy", "stretch");
}

static bool crops(const tz_node *node) {
    return tz_attr_is(node, "coordinate_transformation_mode", "tf_crop_and_resize");
}

static tazza_status infer_from_scales(tz_infer *cx, const tz_axes *axes, tz_dim *dims) {
    TZ_TRY(tz_infer_length(cx, SCALES, "scales", axes->count));
    const tz_data *scales = cx->in[SCALES]->value;
    for (int i = 0; i < axes->count; i++) {
        const float scale = scales ? (float)tz_get_f64(scales, i) : 1;
        if (!(scale > 0) || isinf(scale))
            return tz_infer_fail(cx, TAZZA_BAD_SHAPE,
                                 "the scale of axis %d must be positive and finite", axes->at[i]);
        tz_dim *length = &dims[axes->at[i]];
        *length = scales ? scaled_length(cx->arena, *length, scale) : tz_dim_unknown();
    }
    return TAZZA_OK;
}

static tazza_status infer_from_sizes(tz_infer *cx, const tz_axes *axes, tz_dim *dims) {
    tz_sizes sizes;
    TZ_TRY(tz_infer_length(cx, SIZES, "sizes", axes->count));
    TZ_TRY(tz_infer_sizes(cx, SIZES, TZ_MAX_RANK, &sizes));
    int64_t from[TZ_MAX_RANK], to[TZ_MAX_RANK];
    bool known = true;
    for (int i = 0; i < axes->count; i++) {
        tz_dim *length = &dims[axes->at[i]];
        if (tz_dim_is_const(sizes.at[i]) && sizes.at[i].value < 0)
            return tz_infer_fail(cx, TAZZA_BAD_SHAPE, "the size of axis %d is %" PRId64,
                                 axes->at[i], sizes.at[i].value);
        known = known && tz_dim_is_const(*length) && tz_dim_is_const(sizes.at[i]);
        from[i] = length->value;
        to[i] = sizes.at[i].value;
        *length = sizes.at[i];
    }
    if (stretches(cx->node)) return TAZZA_OK;
    const float scale = known ? common_scale(cx->node, axes->count, from, to) : 1;
    for (int i = 0; i < axes->count; i++)
        dims[axes->at[i]] = known
                                ? tz_dim_of((int64_t)fminf(roundf(scale * (float)from[i]), 0x1p62F))
                                : tz_dim_unknown();
    return TAZZA_OK;
}

/* Older opsets write an empty tensor for an input that is left out. */
static int64_t entries(const tz_fact *input) { return input ? tz_fact_count(input) : 0; }

static tazza_status resize_infer(tz_infer *cx) {
    const tz_fact *x = cx->in[X];
    tz_axes axes;
    TZ_TRY(tz_infer_interpolation(cx));
    TZ_TRY(tz_infer_rank(cx, X, 1, TZ_MAX_RANK));
    TZ_TRY(tz_infer_axes_attr(cx, "axes", x->rank, &axes));
    if (crops(cx->node) && entries(cx->in[ROI]))
        TZ_TRY(tz_infer_length(cx, ROI, "roi", 2 * (int64_t)axes.count));
    const int64_t scales = entries(cx->in[SCALES]), sizes = entries(cx->in[SIZES]);
    if ((scales > 0 && sizes > 0) || (!scales && !sizes))
        return tz_infer_fail(cx, TAZZA_BAD_MODEL, "expected either scales or sizes, but got %s",
                             scales ? "both" : "neither");
    if (scales == TZ_UNKNOWN && sizes == TZ_UNKNOWN) return tz_infer_open(cx, x->rank);

    tz_dim dims[TZ_MAX_RANK];
    tz_copy_dims(dims, x);
    TZ_TRY((scales > 0 || !sizes ? infer_from_scales : infer_from_sizes)(cx, &axes, dims));
    for (int i = 0; i < x->rank; i++)
        if (tz_dim_is(x->dims[i], 0) && tz_dim_conflicts(cx->arena, dims[i], x->dims[i]))
            return tz_infer_fail(cx, TAZZA_BAD_SHAPE, "cannot resize the empty axis %d of %s to %s",
                                 i, tz_show(x).text, tz_show_dim(dims[i]).text);
    return tz_infer_tensor(cx, 0, x->dtype, x->rank, dims);
}

static void find_scalings(const tz_call *call, tz_scaling *scalings) {
    const tz_data *x = call->in[X], *roi = call->in[ROI], *scales = call->in[SCALES];
    const tz_axes axes = tz_axes_of_attr(call->node, "axes", x->rank);
    const bool has_scales = scales && scales->count;
    int64_t from[TZ_MAX_RANK] = {0}, to[TZ_MAX_RANK] = {0};
    for (int i = 0; !has_scales && i < axes.count; i++) {
        from[i] = x->dims[axes.at[i]];
        to[i] = tz_get_i64(call->in[SIZES], i);
    }

    for (int i = 0; i < x->rank; i++) scalings[i] = (tz_scaling){1, 0, 1};
    for (int i = 0; i < axes.count; i++) {
        tz_scaling *s = &scalings[axes.at[i]];
        if (has_scales)
            s->scale = tz_get_f64(scales, i);
        else if (stretches(call->node))
            s->scale = (double)to[i] / (double)from[i];
        else
            s->scale = common_scale(call->node, axes.count, from, to);
        if (!crops(call->node) || !roi || !roi->count) continue;
        s->roi_begin = tz_get_f64(roi, i);
        s->roi_end = tz_get_f64(roi, axes.count + i);
    }
}

const int64_t *tz_nearest_sources(tz_arena *arena, const tz_call *call, int axis) {
    tz_scaling scalings[TZ_MAX_RANK];
    find_scalings(call, scalings);
    return tz_nearest_offsets(arena, call, scalings, axis, 1);
}

int tz_resize_filters(tz_arena *arena, const tz_call *call, tz_filter *filters) {
    tz_scaling scalings[TZ_MAX_RANK];
    find_scalings(call, scalings);
    return tz_make_filters(arena, call, scalings, filters);
}

static tazza_status resize_reference(const tz_call *call) {
    tz_scaling scalings[TZ_MAX_RANK];
    find_scalings(call, scalings);
    if (tz_attr_is(call->node, "mode", "nearest"))
        tz_resample_nearest(call, scalings);
    else
        tz_resample_filtered(call, scalings);
    return TAZZA_OK;
}

static const char attributes[] =
    "antialias: int = 0, axes?: ints, coordinate_transformation_mode: string = half_pixel "
    "(half_pixel|half_pixel_symmetric|pytorch_half_pixel|tf_half_pixel_for_nn|align_corners|"
    "asymmetric|tf_crop_and_resize), cubic_coeff_a: float = -0.75, exclude_outside: int = 0, "
    "extrapolation_value: float = 0, keep_aspect_ratio_policy: string = stretch "
    "(stretch|not_larger|not_smaller), mode: string = nearest (nearest|linear|cubic), "
    "nearest_mode: string = round_prefer_floor "
    "(round_prefer_floor|round_prefer_ceil|floor|ceil)";

static void resize_gradient(tz_grad *g) {
    tz_builder *b = g->b;
    tz_inputs inputs =
        TZ_IN(g->dout[0], g->in[ROI], g->in[SCALES], g->in[SIZES], tz_shape_of(g, g->in[X]));
    tz_grad_add(
        g, X,
        tz_emit_with(b, &tz_op_resize_grad, inputs, g->node,
                     "antialias axes coordinate_transformation_mode cubic_coeff_a exclude_outside "
                     "keep_aspect_ratio_policy mode nearest_mode"));
}

const tz_op tz_op_resize = {
    .name = "Resize",
    .schema = "(X: T, roi?: float, scales?: float32, sizes?: int64) -> (Y: T); T: any",
    .attributes = attributes,
    .doc = "Resamples the listed axes, or all, by scales or to sizes. antialias widens the filter "
           "of an axis that shrinks. With tf_crop_and_resize, roi has each axis's start and then "
           "each end, as fractions, and what falls outside is extrapolation_value. Integer results "
           "are rounded and saturated.",
    .shape_inputs = TZ_INPUT(SCALES) | TZ_INPUT(SIZES),
    .infer = resize_infer,
    .reference = resize_reference,
    .gradient = TZ_GRADIENT(resize_gradient),
};

/* ---- ResizeGrad ---- */

/* The result has the shape in X_SHAPE, whose Resize must have that of the input. */
static tazza_status resize_grad_infer(tz_infer *cx) {
    const tz_fact *dy = cx->in[0],
                  *in[TZ_MIN_SLOTS] = {NULL, cx->in[ROI], cx->in[SCALES], cx->in[SIZES]};
    tz_sizes shape;
    TZ_TRY(tz_infer_length(cx, X_SHAPE, "x_shape", dy->rank));
    TZ_TRY(tz_infer_sizes(cx, X_SHAPE, TZ_MAX_RANK, &shape));
    TZ_TRY(tz_infer_tensor(cx, 0, dy->dtype, dy->rank, shape.at));
    in[X] = cx->out[0];
    tz_infer forward = *cx;
    forward.in = in;
    TZ_TRY(resize_infer(&forward));
    tz_dim dims[TZ_MAX_RANK];
    tz_copy_dims(dims, cx->out[0]);
    cx->out[0] = in[X];
    return tz_expect_shape(cx, dy, "dY", dy->rank, dims);
}

static tazza_status resize_grad_reference(const tz_call *call) {
    const tz_data *in[] = {call->out[0], call->in[ROI], call->in[SCALES], call->in[SIZES]};
    tz_data dy = *call->in[0];
    tz_call forward = *call;
    forward.in = in;
    forward.out = (tz_data *[]){&dy};
    tz_scaling scalings[TZ_MAX_RANK];
    find_scalings(&forward, scalings);
    tz_resample_backwards(&forward, scalings);
    return TAZZA_OK;
}

const tz_op tz_op_resize_grad = {
    .name = "tazza.ResizeGrad",
    .schema = "(dY: T, roi?: float, scales?: float32, sizes?: int64, x_shape: int64) -> (dX: T); "
              "T: float",
    .attributes = attributes,
    .doc = "The gradient of the input of a Resize, from that of its output.",
    .shape_inputs = TZ_INPUT(SCALES) | TZ_INPUT(SIZES) | TZ_INPUT(X_SHAPE),
    .infer = resize_grad_infer,
    .reference = resize_grad_reference,
};
