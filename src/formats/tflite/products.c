/* Convolutions and matrix products, in each of the arithmetics that a model may use. */
#include <float.h>
#include <string.h>

#include "formats/tflite/translations.h"
#include "formats/tflite/windows.h"

enum { PADDING, STRIDES };

/* How float inputs are quantised during a run, to meet 8-bit weights. */
typedef enum flying_codes { STAY_REAL, SYMMETRIC, ASYMMETRIC } flying_codes;

typedef struct product {
    const tz_tfl_tensor *x, *w, *bias, *y;
    int channel_axis; /* of the weights as they are stored */
    int activation;
    bool narrow_sums; /* 16-bit inputs add up in 32 bits */
    flying_codes on_the_fly;
    bool is_conv;
    tz_label window;
    int64_t phases; /* how often the channels repeat; 0 but in a transposed convolution */
} product;

static bool is_integer(const product *p) { return !tz_is_float(p->x->dtype); }

/* Few weights do not repay the passes that it takes. */
static flying_codes choose_codes(const product *p, bool asymmetric) {
    enum { LEAST_WEIGHTS = 1024 };
    const tz_tfl_tensor *w = p->w;
    const bool suits = p->x->dtype == TAZZA_FLOAT32 && w->dtype == TAZZA_INT8 && w->scale &&
                       !w->zero && !w->axis && w->value->constant &&
                       w->value->constant->count >= LEAST_WEIGHTS;
    return !suits ? STAY_REAL : asymmetric ? ASYMMETRIC : SYMMETRIC;
}

/* Otherwise, weights beside float inputs become floats. */
static tz_value *weights_of(tz_builder *b, const product *p) {
    return is_integer(p) || p->on_the_fly || p->w->dtype == p->x->dtype ? p->w->value
                                                                        : tz_tfl_weights(b, p->w);
}

static tz_value *zero_of(tz_builder *b, const tz_tfl_tensor *t) {
    return tz_emit_scalar(b, t->dtype, t->zero);
}

/* ---- Sums of products ---- */

/* A convolution's `x` has its channels last, as its result does. */
static tz_value *multiply(tz_builder *b, const product *p, const char *kind, tz_inputs inputs) {
    if (!p->is_conv) return tz_emit(b, inputs, "MatMul%s", kind);
    const int last = inputs.items[0]->fact->rank - 1;
    tz_value *moved[4] = {0};
    for (int i = 0; i < inputs.count; i++)
        moved[i] = i ? inputs.items[i] : tz_tfl_move_axis(b, inputs.items[0], last, 1);
    tz_value *y = tz_emit(b, (tz_inputs){moved, inputs.count}, "Conv%s%s", kind, p->window.text);
    return tz_tfl_move_axis(b, y, 1, last);
}

static tz_value *sum_bytes(tz_builder *b, const product *p, tz_value *x, int zero, tz_value *w) {
    return multiply(b, p, "Integer",
                    TZ_IN(x, w, tz_emit_scalar(b, x->fact->dtype, zero), zero_of(b, p->w)));
}

/* In int64. Beside 8-bit weights, the two bytes of `x` take the 8-bit kernels in turn. */
static tz_value *sum_words(tz_builder *b, const product *p, tz_value *x, tz_value *w) {
    if (p->w->dtype == TAZZA_INT16) {
        x = tz_tfl_with(b, "Sub", tz_emit_as(b, x, TAZZA_FLOAT64), p->x->zero);
        w = tz_tfl_with(b, "Sub", tz_emit_as(b, w, TAZZA_FLOAT64), p->w->zero);
        return tz_emit_as(b, multiply(b, p, "", TZ_IN(x, w)), TAZZA_INT64);
    }
    const int low_zero = p->x->zero & UINT8_MAX, high_zero = (p->x->zero - low_zero) / 256;
    tz_value *real = tz_emit_as(b, x, TAZZA_FLOAT32);
    tz_value *high = APPLY(b, "Floor", tz_tfl_with(b, "Mul", real, 1. / 256));
    tz_value *low = APPLY(b, "Sub", real, tz_tfl_with(b, "Mul", high, 256));
    high = sum_bytes(b, p, tz_emit_as(b, high, TAZZA_INT8), high_zero, w);
    low = sum_bytes(b, p, tz_emit_as(b, low, TAZZA_UINT8), low_zero, w);
    high = tz_tfl_with(b, "Mul", tz_emit_as(b, high, TAZZA_INT64), 256);
    return APPLY(b, "Add", high, tz_emit_as(b, low, TAZZA_INT64));
}

/* Each row, or each picture, gets the scale and zero point that its own range calls for. */
static tz_value *sum_on_the_fly(tz_builder *b, const product *p, tz_value *x, tz_value *w) {
    tz_value *axes = p->is_conv ? TZ_INTS(b, 1, 2, 3) : TZ_INTS(b, -1), *low = NULL, *zero = NULL;
    const bool symmetric = p->on_the_fly == SYMMETRIC;
    const double steps = symmetric ? INT8_MAX : UINT8_MAX;
    tz_value *range = APPLY(b, "ReduceMax", symmetric ? APPLY(b, "Abs", x) : x, axes);
    if (!symmetric) {
        low = tz_tfl_with(b, "Min", APPLY(b, "ReduceMin", x, axes), 0);
        range = APPLY(b, "Sub", tz_tfl_with(b, "Max", range, 0), low);
    }
    range = tz_tfl_with(b, "Max", range, steps * FLT_MIN);
    tz_value *gain = APPLY(b, "Div", tz_emit_scalar(b, TAZZA_FLOAT32, steps), range);
    x = APPLY(b, "Round", APPLY(b, "Mul", x, gain));
    if (!symmetric) {
        zero = tz_tfl_with(b, "Add", APPLY(b, "Round", APPLY(b, "Mul", low, gain)), -INT8_MIN);
        x = tz_tfl_clip(b, APPLY(b, "Sub", x, zero), INT8_MIN, INT8_MAX);
    }
    tz_data *listed = tz_tensor_create(b->arena, TAZZA_FLOAT32, 1, &p->w->scales.count);
    memcpy(listed->data, p->w->scales.data, tz_bytes(listed));
    tz_value *scales = tz_emit_constant(b, listed),
             *y = sum_bytes(b, p, tz_emit_as(b, x, TAZZA_INT8), 0, w);
    y = APPLY(b, "Mul", tz_emit_as(b, y, TAZZA_FLOAT32), scales);
    if (!symmetric) {
        tz_value *totals =
            APPLY(b, "ReduceSum keepdims=0", tz_emit_as(b, p->w->value, TAZZA_FLOAT32), axes);
        y = APPLY(b, "Add", y, APPLY(b, "Mul", zero, APPLY(b, "Mul", totals, scales)));
    }
    return APPLY(b, "Mul", y, tz_tfl_with(b, "Div", range, steps));
}

/* `w` and `bias` are laid out as ONNX has them. */
static tz_value *sum(tz_builder *b, const product *p, tz_value *x, tz_value *w, tz_value *bias) {
    if (!is_integer(p) && !p->on_the_fly && p->is_conv)
        return multiply(b, p, "", bias ? TZ_IN(x, w, bias) : TZ_IN(x, w));
    tz_value *y = p->on_the_fly                ? sum_on_the_fly(b, p, x, w)
                  : !is_integer(p)             ? multiply(b, p, "", TZ_IN(x, w))
                  : p->x->dtype == TAZZA_INT16 ? sum_words(b, p, x, w)
                                               : sum_bytes(b, p, x, p->x->zero, w);
    return bias ? APPLY(b, "Add", y, tz_emit_as(b, bias, y->fact->dtype)) : y;
}

static tz_value *for_each_phase(tz_builder *b, const product *p, tz_value *by_channel) {
    if (p->phases < 2 || by_channel->fact->rank != 1) return by_channel;
    return APPLY(b, "Tile", by_channel, TZ_INTS(b, p->phases));
}

static tz_value *bias_of(tz_builder *b, const product *p) {
    if (!p->bias) return NULL;
    tz_value *bias = is_integer(p) ? p->bias->value : tz_emit_as(b, p->bias->value, p->x->dtype);
    return for_each_phase(b, p,
                          bias->fact->rank == 1 ? bias : APPLY(b, "Reshape", bias, TZ_INTS(b, -1)));
}

/* ---- From sums to results ---- */

/* The reference kernels differ in whether they round the product of two scales to float32. */
static tz_value *factors_of(tz_builder *b, const product *p) {
    const int64_t count = p->w->scales.count;
    const bool rounds = count == 1 && (!p->is_conv || p->x->dtype == TAZZA_UINT8);
    tz_data *factors = tz_tensor_create(b->arena, TAZZA_FLOAT64, count > 1, &count);
    for (int64_t i = 0; i < count; i++) {
        const double both = p->x->scale * tz_get_f64(&p->w->scales, i);
        tz_set_f64(factors, i, (rounds ? (float)both : both) / p->y->scale);
    }
    return for_each_phase(b, p, tz_emit_constant(b, factors));
}

static tz_value *finish(tz_builder *b, const product *p, tz_value *sums) {
    if (!is_integer(p)) return tz_tfl_activate(b, sums, p->y, p->activation);
    if (p->y->dtype == TAZZA_INT32 && p->x->dtype != TAZZA_INT16) return sums;
    if (!p->x->scale || !p->w->scale || !tz_tfl_is_coded(p->y))
        return REFUSE(b, TAZZA_BAD_TYPE, "its input, weights and result must all be quantised");
    if (p->w->scales.count > 1 && p->w->axis != p->channel_axis)
        return REFUSE(b, TAZZA_UNSUPPORTED, "its weights have scales along axis %d; expected %d",
                      p->w->axis, p->channel_axis);
    const bool wide = p->x->dtype == TAZZA_INT16 && !p->narrow_sums;
    sums = APPLY(b, wide ? "tazza.Rescale rounding=wide" : "tazza.Rescale",
                 wide ? sums : tz_emit_as(b, sums, TAZZA_INT32), factors_of(b, p));
    return tz_tfl_encode(b, sums, p->y, tz_tfl_activation_bounds(b, p->activation));
}

/* ---- Convolutions ---- */

/* `first` is the weights' first spatial axis, and `dilations` their slot in the options, or 0. */
static bool read_window(tz_builder *b, const tz_tfl_node *n, int first, int dilations,
                        tz_tfl_window *w) {
    w->same = !tz_tfl_byte(n, PADDING);
    tz_tfl_read_sizes(b, n, STRIDES, w->rank, 0, w->stride);
    if (dilations) tz_tfl_read_sizes(b, n, dilations, w->rank, 1, w->dilation);
    for (int axis = 0; axis < w->rank; axis++) {
        if (!dilations) w->dilation[axis] = 1;
        w->kernel[axis] = tz_tfl_size(n->in[1]->value, first + axis);
        if (w->kernel[axis] < 1)
            tz_builder_fail(b, TAZZA_UNSUPPORTED, "its weights are %s; expected a fixed window",
                            tz_show(n->in[1]->value->fact).text);
    }
    return !b->status;
}

static product convolution_of(const tz_tfl_node *n, int activation_slot) {
    return (product){n->in[0],
                     n->in[1],
                     n->in[2],
                     n->out[0],
                     .activation = tz_tfl_byte(n, activation_slot),
                     .is_conv = true};
}

static tz_value *convolve(tz_builder *b, product *p, const tz_tfl_window *window, tz_value *w,
                          int64_t groups) {
    p->window = tz_tfl_spell_window(window, p->x->value);
    if (groups > 1) tz_label_add(&p->window, " group=%d", (int)tz_min(groups, INT32_MAX));
    return finish(b, p, sum(b, p, p->x->value, w, bias_of(b, p)));
}

static bool has_ranks(tz_builder *b, const tz_tfl_node *n, int data, int rank) {
    return tz_tfl_has_rank(b, n, data, rank, rank) && tz_tfl_has_rank(b, n, 1, rank, rank);
}

tz_value *tz_tfl_conv(tz_builder *b, tz_tfl_node *n) {
    enum { ACTIVATION = 3, DILATIONS, BIAS_TYPE = 6 };
    tz_tfl_window window = {.rank = 2};
    if (!has_ranks(b, n, 0, 4) || !read_window(b, n, 1, DILATIONS, &window)) return NULL;
    product p = convolution_of(n, ACTIVATION);
    p.narrow_sums = tz_tfl_byte(n, BIAS_TYPE) == TYPE_INT32;
    /* A zero point that varies is taken off the sums afterwards, which padding would spoil. */
    const bool is_padded = window.same && window.kernel[0] * window.kernel[1] > 1;
    if (p.w->scales.count == 1 || !is_padded)
        p.on_the_fly = choose_codes(&p, p.w->scales.count > 1);
    const int64_t groups = tz_tfl_size(p.x->value, 3) / tz_max(tz_tfl_size(p.w->value, 3), 1);
    return convolve(b, &p, &window, TRANSPOSE(b, weights_of(b, &p), 0, 3, 1, 2), groups);
}

tz_value *tz_tfl_depthwise_conv(tz_builder *b, tz_tfl_node *n) {
    enum { MULTIPLIER = 3, ACTIVATION, DILATIONS };
    tz_tfl_window window = {.rank = 2};
    if (!has_ranks(b, n, 0, 4) || !read_window(b, n, 1, DILATIONS, &window)) return NULL;
    product p = convolution_of(n, ACTIVATION);
    p.channel_axis = 3;
    int64_t groups = tz_tfl_size(p.x->value, 3);
    if (groups == TZ_UNKNOWN)
        groups = tz_tfl_size(p.w->value, 3) / tz_max(tz_tfl_int(n, MULTIPLIER, 1), 1);
    return convolve(b, &p, &window, TRANSPOSE(b, weights_of(b, &p), 3, 0, 1, 2), groups);
}

enum { ACTIVATION_3D = 4, DILATIONS_3D };

tz_value *tz_tfl_conv_3d(tz_builder *b, tz_tfl_node *n) {
    tz_tfl_window window = {.rank = 3};
    if (!has_ranks(b, n, 0, 5) || !read_window(b, n, 0, DILATIONS_3D, &window)) return NULL;
    product p = convolution_of(n, ACTIVATION_3D);
    p.channel_axis = 4;
    return convolve(b, &p, &window, TRANSPOSE(b, weights_of(b, &p), 4, 3, 0, 1, 2), 1);
}

/* ---- Transposed convolutions ----
 *
 * Output s * q + r is the sum of x[q - j] * w[s * j + r] over j. So each phase r is a plain
 * convolution, all phases run as one with more channels, and those are then spread over space. */

/* From [O, k..., I] to [s... * O, I, ceil(k / s)...], with the taps reversed. */
static tz_value *split_phases(tz_builder *b, const product *p, const tz_tfl_window *window,
                              tz_value *w) {
    const int rank = window->rank;
    int64_t pads[2 * TZ_MAX_RANK] = {0}, split[TZ_MAX_RANK] = {0}, perm[TZ_MAX_RANK];
    int64_t merged[TZ_MAX_RANK] = {-1, tz_tfl_size(w, -1)};
    for (int axis = 0; axis < rank; axis++) {
        const int64_t taps = tz_ceil_div(window->kernel[axis], window->stride[axis]);
        pads[rank + 3 + axis] = taps * window->stride[axis] - window->kernel[axis];
        split[1 + 2 * axis] = merged[2 + axis] = taps;
        split[2 + 2 * axis] = window->stride[axis];
        perm[axis] = 2 + 2 * axis;
        perm[rank + 2 + axis] = 1 + 2 * axis;
    }
    split[1 + 2 * rank] = -1;
    perm[rank] = 0;
    perm[rank + 1] = 1 + 2 * rank;
    w = APPLY(b, "Pad", w, tz_emit_ints(b, pads, 2 * (rank + 2)),
              is_integer(p) ? zero_of(b, p->w) : NULL);
    w = tz_tfl_transpose(b, APPLY(b, "Reshape", w, tz_emit_ints(b, split, 2 * rank + 2)), perm,
                         2 * rank + 2);
    w = APPLY(b, "Reshape", w, tz_emit_ints(b, merged, rank + 2));
    for (int axis = 2; axis < rank + 2; axis++)
        w = APPLY(b, "Slice", w, TZ_INTS(b, -1), TZ_INTS(b, INT64_MIN), TZ_INTS(b, axis),
                  TZ_INTS(b, -1));
    return w;
}

/* From [N, q..., s... * O] to [N, q * s..., O]. */
static tz_value *merge_phases(tz_builder *b, const tz_tfl_window *window, tz_value *y,
                              int64_t channels) {
    const int rank = window->rank;
    int64_t split[TZ_MAX_RANK] = {0}, perm[TZ_MAX_RANK] = {0};
    for (int axis = 0; axis < rank; axis++) {
        split[1 + rank + axis] = window->stride[axis];
        perm[1 + 2 * axis] = 1 + axis;
        perm[2 + 2 * axis] = 1 + rank + axis;
    }
    split[1 + 2 * rank] = channels;
    perm[1 + 2 * rank] = 1 + 2 * rank;
    tz_value *sizes =
        APPLY(b, "Mul", tz_tfl_shape(b, y, 1, rank + 1), tz_emit_ints(b, window->stride, rank));
    y = APPLY(b, "Reshape", y, tz_emit_ints(b, split, 2 * rank + 2));
    return APPLY(b, "Reshape", tz_tfl_transpose(b, y, perm, 2 * rank + 2),
                 APPLY(b, "Concat axis=0", TZ_INTS(b, 0), sizes, TZ_INTS(b, channels)));
}

/* Cuts off the padding of the convolution that leads from `sizes` to the input. */
static tz_value *crop(tz_builder *b, const tz_tfl_window *window, tz_value *y, tz_value *sizes) {
    const int rank = window->rank;
    tz_value *start = tz_emit_ints(b, (const int64_t[TZ_TFL_MAX_SPATIAL]){0}, rank);
    if (window->same) {
        tz_value *rest =
            APPLY(b, "Mod", tz_tfl_with(b, "Sub", sizes, 1), tz_emit_ints(b, window->stride, rank));
        tz_value *total =
            APPLY(b, "Sub", tz_emit_ints(b, window->kernel, rank), tz_tfl_with(b, "Add", rest, 1));
        start = tz_tfl_with(b, "Div", APPLY(b, "Max", total, start), 2);
    }
    return APPLY(b, "Slice", y, start, APPLY(b, "Add", start, sizes),
                 tz_emit_ints(b, (const int64_t[]){1, 2, 3}, rank));
}

/* `w` is [O, k..., I], and `sizes` are the result's spatial ones. */
static tz_value *convolve_back(tz_builder *b, product *p, const tz_tfl_window *window, tz_value *w,
                               tz_value *sizes) {
    const int64_t channels = tz_tfl_size(w, 0);
    int64_t pads[2 * TZ_TFL_MAX_SPATIAL];
    p->phases = 1;
    for (int axis = 0; axis < window->rank; axis++) {
        const int64_t kernel = window->kernel[axis], stride = window->stride[axis];
        const int64_t size = tz_tfl_size(p->x->value, axis + 1);
        const tz_dim wanted = tz_fact_element(sizes->fact, axis);
        if (window->dilation[axis] > 1 || stride > INT16_MAX)
            return REFUSE(b, TAZZA_UNSUPPORTED, "it is dilated, or has a stride over %d",
                          INT16_MAX);
        pads[axis] = tz_ceil_div(kernel, stride) - 1;
        p->phases *= stride;
        /* Without padding, the result may reach a little past the last input's window. */
        const bool fits =
            window->same ||
            (size != TZ_UNKNOWN && tz_dim_is_const(wanted) &&
             wanted.value / stride <= size + pads[axis] - 1 + (wanted.value % stride == 0));
        pads[window->rank + axis] = pads[axis] + !fits;
    }
    tz_tfl_spell_ints(&p->window, "pads", pads, 2 * window->rank);
    tz_value *y = sum(b, p, p->x->value, split_phases(b, p, window, w), bias_of(b, p));
    return crop(b, window, merge_phases(b, window, finish(b, p, y), channels), sizes);
}

static tz_value *spatial_sizes(tz_builder *b, const tz_tfl_node *n, int rank) {
    tz_value *shape = tz_tfl_indices(b, n->in[0]->value);
    if (tz_tfl_size(shape, 0) == rank + 2) return tz_tfl_range(b, shape, 0, 1, rank + 1);
    return REFUSE(b, TAZZA_BAD_SHAPE, "its output shape is %s; expected %d sizes",
                  tz_show(n->in[0]->value->fact).text, rank + 2);
}

tz_value *tz_tfl_transpose_conv(tz_builder *b, tz_tfl_node *n) {
    enum { ACTIVATION = 3, BIAS_TYPE };
    tz_tfl_window window = {.rank = 2};
    tz_value *sizes = spatial_sizes(b, n, 2);
    if (!has_ranks(b, n, 2, 4) || !read_window(b, n, 1, 0, &window)) return NULL;
    product p = convolution_of(n, ACTIVATION);
    p.x = n->in[2], p.bias = n->in[3];
    p.narrow_sums = tz_tfl_byte(n, BIAS_TYPE) == TYPE_INT32;
    return convolve_back(b, &p, &window, weights_of(b, &p), sizes);
}

tz_value *tz_tfl_transpose_conv_3d(tz_builder *b, tz_tfl_node *n) {
    tz_tfl_window window = {.rank = 3};
    tz_value *sizes = spatial_sizes(b, n, 3);
    if (!has_ranks(b, n, 2, 5) || !read_window(b, n, 0, DILATIONS_3D, &window)) return NULL;
    product p = convolution_of(n, ACTIVATION_3D);
    p.x = n->in[2], p.bias = n->in[3], p.channel_axis = 3;
    return convolve_back(b, &p, &window, TRANSPOSE(b, weights_of(b, &p), 3, 0, 1, 2, 4), sizes);
}

/* MediaPipe's, whose options are a C struct: the padding (1 for SAME), then the strides. */
tz_value *tz_tfl_transpose_conv_bias(tz_builder *b, tz_tfl_node *n) {
    const tazza_string bytes = tz_tfl_custom_options(n);
    int32_t options[3] = {0};
    if (bytes.size >= sizeof options) memcpy(options, bytes.data, sizeof options);
    if (!has_ranks(b, n, 0, 4)) return NULL;
    tz_value *w = n->in[1]->value;
    const tz_tfl_window window = {2,
                                  options[0] == 1,
                                  {tz_tfl_size(w, 1), tz_tfl_size(w, 2)},
                                  {options[2], options[1]},
                                  {1, 1}};
    int64_t excess[2];
    for (int axis = 0; axis < 2; axis++) {
        if (window.kernel[axis] < 1 || window.stride[axis] < 1)
            return REFUSE(b, TAZZA_BAD_MODEL, "its window or its strides are not valid");
        excess[axis] = window.same ? 0 : window.kernel[axis] - window.stride[axis];
    }
    product p = {n->in[0], n->in[1], n->in[2], n->out[0], .is_conv = true};
    tz_value *sizes =
        APPLY(b, "Mul", tz_tfl_shape(b, p.x->value, 1, 3), tz_emit_ints(b, window.stride, 2));
    sizes = APPLY(b, "Add", sizes, tz_emit_ints(b, excess, 2));
    return convolve_back(b, &p, &window, weights_of(b, &p), sizes);
}

/* ---- Matrices ---- */

tz_value *tz_tfl_fully_connected(tz_builder *b, tz_tfl_node *n) {
    enum { ACTIVATION, IS_SHUFFLED, KEEPS_AXES, IS_ASYMMETRIC, BIAS_TYPE, OWN_QUANTIZATION };
    if (tz_tfl_byte(n, IS_SHUFFLED))
        return REFUSE(b, TAZZA_UNSUPPORTED, "shuffled weights are not supported");
    if (tz_flat_string(n->options, OWN_QUANTIZATION).size)
        return REFUSE(b, TAZZA_UNSUPPORTED, "its option quant_spec is not supported");
    if (!tz_tfl_has_rank(b, n, 0, 1, TZ_MAX_RANK) || !tz_tfl_has_rank(b, n, 1, 2, 2)) return NULL;
    product p = {n->in[0],
                 n->in[1],
                 n->in[2],
                 n->out[0],
                 .activation = tz_tfl_byte(n, ACTIVATION),
                 .narrow_sums = tz_tfl_byte(n, BIAS_TYPE) == TYPE_INT32};
    p.on_the_fly = choose_codes(&p, tz_tfl_byte(n, IS_ASYMMETRIC));
    tz_value *x = p.x->value;
    const bool is_matrix =
        x->fact->rank == 2 && tz_dim_equal(x->fact->dims[1], p.w->value->fact->dims[1]);
    if (!is_matrix && !tz_tfl_byte(n, KEEPS_AXES))
        x = APPLY(b, "Reshape", x,
                  APPLY(b, "Concat axis=0", TZ_INTS(b, -1), tz_tfl_shape(b, p.w->value, 1, 2)));
    return finish(b, &p, sum(b, &p, x, TRANSPOSE(b, weights_of(b, &p), 1, 0), bias_of(b, &p)));
}

tz_value *tz_tfl_batch_matmul(tz_builder *b, tz_tfl_node *n) {
    if (!tz_tfl_has_rank(b, n, 0, 2, TZ_MAX_RANK) || !tz_tfl_has_rank(b, n, 1, 2, TZ_MAX_RANK))
        return NULL;
    const product p = {n->in[0], n->in[1], NULL, n->out[0],
                       .channel_axis = tz_tfl_rank(n->in[1]) - 1 - !!tz_tfl_byte(n, 1)};
    tz_value *factors[] = {p.x->value, weights_of(b, &p)};
    for (int i = 0; i < 2; i++) {
        const int last = tz_tfl_rank(n->in[i]) - 1;
        if (tz_tfl_byte(n, i)) factors[i] = tz_tfl_move_axis(b, factors[i], last, last - 1);
    }
    return finish(b, &p, sum(b, &p, factors[0], factors[1], NULL));
}
