#include "ops/nn/conv.h"
#include "ops/nn/dot.h"
#include "ops/nn/expect.h"
#include "ops/nn/gradients.h"

#include <math.h>

enum { IN_X, IN_W, IN_OFFSET, IN_BIAS, IN_MASK };

static tazza_status deform_conv_infer(tz_infer *cx) {
    const tz_fact *x = cx->in[IN_X], *w = cx->in[IN_W];
    tz_dim dims[TZ_MAX_RANK];
    int64_t groups = 1;
    TZ_TRY(tz_conv_infer(cx, w, cx->in[IN_BIAS], dims));
    TZ_TRY(tz_expect_count(cx, "offset_group", 1, &groups));
    if (tz_dim_is_const(x->dims[1]) && x->dims[1].value % groups)
        return tz_infer_fail(cx, TAZZA_BAD_SHAPE,
                             "cannot divide the channels of %s into %lld offset groups",
                             tz_show(x).text, (long long)groups);
    tz_dim maps = dims[1];
    tz_dim taps = tz_dim_product(cx->arena, w->dims + 2, w->rank - 2);
    dims[1] = tz_dim_mul(cx->arena, taps, tz_dim_of(groups * (x->rank - 2)));
    if (tz_dim_is_const(taps) && !tz_dim_is_const(dims[1]))
        return tz_infer_fail(cx, TAZZA_BAD_SHAPE, "the weights %s are too large", tz_show(w).text);
    TZ_TRY(tz_expect_shape(cx, cx->in[IN_OFFSET], "offset", x->rank, dims));
    dims[1] = tz_dim_mul(cx->arena, taps, tz_dim_of(groups));
    TZ_TRY(tz_expect_shape(cx, cx->in[IN_MASK], "mask", x->rank, dims));
    dims[1] = maps;
    return tz_infer_tensor(cx, 0, x->dtype, x->rank, dims);
}

/* The elements around a fractional position, and the weight of each in its linear blend. */
typedef struct blend {
    int64_t count, *offsets;
    double *weights;
} blend;

static void find_blend(const tz_window *w, const double *position, double weight, blend *b) {
    b->count = 1;
    b->offsets[0] = 0;
    b->weights[0] = weight;
    for (int axis = 0; axis < w->rank; axis++) {
        int64_t size = w->input[axis], count = b->count;
        if (!(position[axis] > -1 && position[axis] < (double)size)) {
            b->count = 0;
            return;
        }
        int64_t low = (int64_t)floor(position[axis]);
        double fraction = position[axis] - (double)low;
        bool both = low >= 0 && low + 1 < size;
        for (int64_t i = 0; i < count; i++) {
            b->offsets[i] = b->offsets[i] * size + tz_max(low, 0);
            if (both) {
                b->offsets[b->count] = b->offsets[i] + 1;
                b->weights[b->count++] = b->weights[i] * fraction;
            }
            b->weights[i] *= low < 0 ? fraction : 1 - fraction;
        }
    }
}

typedef struct sampler {
    const tz_call *call;
    tz_window window;
    int64_t taps, input_size, output_size, groups;
    const double *values;
    blend blend;
    double *column; /* [channels, taps] */
} sampler;

/* Fills the column that one item gives at output position `at`, whose flat index is `place`. */
static void sample_column(sampler *s, int64_t item, const int64_t *at, int64_t place) {
    const tz_data *offsets = s->call->in[IN_OFFSET], *mask = s->call->in[IN_MASK];
    const tz_window *w = &s->window;
    int64_t depth = s->call->in[IN_X]->dims[1] / s->groups, tap[TZ_MAX_RANK] = {0};
    for (int64_t i = 0; i < s->groups * s->taps; i++, tz_next_index(w->rank, w->kernel, tap)) {
        int64_t point = item * s->groups * s->taps + i, first = i / s->taps * depth;
        double position[TZ_MAX_RANK];
        for (int a = 0; a < w->rank; a++)
            position[a] =
                (double)(at[a] * w->stride[a] + tap[a] * w->dilation[a] - w->pad_begin[a]) +
                tz_get_f64(offsets, (point * w->rank + a) * s->output_size + place);
        double weight = mask ? tz_get_f64(mask, point * s->output_size + place) : 1;
        find_blend(w, position, weight, &s->blend);
        for (int64_t c = first; c < first + depth; c++) {
            const double *channel = s->values + (item * s->groups * depth + c) * s->input_size;
            double sum = 0;
            for (int64_t j = 0; j < s->blend.count; j++)
                sum += s->blend.weights[j] * channel[s->blend.offsets[j]];
            s->column[c * s->taps + i % s->taps] = sum;
        }
    }
}

static tazza_status deform_conv_reference(const tz_call *call) {
    const tz_data *x = call->in[IN_X], *w = call->in[IN_W], *bias = call->in[IN_BIAS];
    const tz_data *y = call->out[0];
    int64_t corners = (int64_t)1 << (x->rank - 2), maps = w->dims[0], length = w->count / maps;
    int64_t groups = tz_attr_int(call->node, "group"), at[TZ_MAX_RANK] = {0};
    sampler s = {
        .call = call,
        .window = tz_window_resolve(call->node, x->rank - 2, x->dims + 2, w->dims + 2),
        .taps = tz_dims_product(w->dims, 2, w->rank),
        .input_size = tz_dims_product(x->dims, 2, x->rank),
        .output_size = tz_dims_product(y->dims, 2, y->rank),
        .groups = tz_attr_int(call->node, "offset_group"),
        .values = tz_widen_f64(call->scratch, x),
        .blend.offsets = TZ_NEW(call->scratch, int64_t, corners),
        .blend.weights = TZ_NEW(call->scratch, double, corners),
        .column = TZ_NEW(call->scratch, double, groups *length),
    };
    const double *filters = tz_widen_f64(call->scratch, w);
    for (int64_t i = 0; i < x->dims[0] * s.output_size; i++) {
        int64_t item = i / s.output_size, place = i % s.output_size;
        if (x->count) sample_column(&s, item, at, place);
        for (int64_t m = 0; m < maps; m++) {
            const double *column = s.column + m / (maps / groups) * length;
            double sum = tz_dot_f64(filters + m * length, column, length);
            tz_set_f64(y, (item * maps + m) * s.output_size + place,
                       bias ? sum + tz_get_f64(bias, m) : sum);
        }
        tz_next_index(s.window.rank, s.window.output, at);
    }
    return TAZZA_OK;
}

const tz_op tz_op_deform_conv = {
    .name = "DeformConv",
    .schema = "(X: T, W: T, offset: T, B?: T, mask?: T) -> (Y: T); T: float",
    .attributes = "dilations?: ints, pads?: ints, strides?: ints, group: int = 1, "
                  "kernel_shape?: ints, offset_group: int = 1",
    .doc =
        "Conv in which each tap of each output moves by `offset` [N, offset_group * taps * "
        "axes, o...] and is weighted by `mask` [N, offset_group * taps, o...]. X is interpolated "
        "linearly, and is zero outside.",
    .infer = deform_conv_infer,
    .reference = deform_conv_reference,
    .multiply_adds = tz_conv_multiply_adds,
    .gradient = TZ_GRADIENT(tz_deform_conv_gradient),
};
