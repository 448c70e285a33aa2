/* The gradients of convolutions and pools. */
#include "ops/nn/conv.h"
#include "ops/nn/expect.h"
#include "ops/nn/patch.h"
#include "ops/shape/common.h"

/* Gives the output the shape that an input lists, which has as many axes as dY. */
static tazza_status infer_listed(tz_infer *cx, int input, const char *name) {
    const tz_fact *dy = cx->in[0];
    tz_sizes shape;
    TZ_TRY(tz_infer_rank(cx, 0, 3, TZ_MAX_RANK));
    TZ_TRY(tz_infer_length(cx, input, name, dy->rank));
    TZ_TRY(tz_infer_sizes(cx, input, TZ_MAX_RANK, &shape));
    return tz_infer_tensor(cx, 0, dy->dtype, dy->rank, shape.at);
}

static tz_patch patch_for(const tz_call *call, const tz_window *w) {
    const int64_t size = tz_dims_product(w->input, 0, w->rank);
    return (tz_patch){.offsets = TZ_NEW(call->scratch, int64_t, size),
                      .taps = TZ_NEW(call->scratch, int64_t, size)};
}

/* ---- Convolution ---- */

static tazza_status conv_grad_infer(tz_infer *cx) {
    const bool of_input = cx->node->op == &tz_op_conv_grad_input;
    TZ_TRY(infer_listed(cx, 2, of_input ? "x_shape" : "w_shape"));
    tz_infer forward = *cx;
    forward.in = (const tz_fact *[TZ_MIN_SLOTS]){of_input ? cx->out[0] : cx->in[1]};
    tz_dim dims[TZ_MAX_RANK];
    TZ_TRY(tz_conv_infer(&forward, of_input ? cx->in[1] : cx->out[0], NULL, dims));
    return tz_expect_shape(cx, cx->in[0], "dY", forward.in[0]->rank, dims);
}

/* Each tap joins an element of X with one of W. One of them is given, and the other gets a sum. */
static void spread(const tz_call *call, const tz_data *x, const tz_data *w, double *sums) {
    const bool of_input = x == call->out[0];
    const tz_window window = tz_window_resolve(call->node, x->rank - 2, x->dims + 2, w->dims + 2);
    const double *dy = tz_widen_f64(call->scratch, call->in[0]);
    const double *given = tz_widen_f64(call->scratch, call->in[1]);
    const int64_t maps = w->dims[0], depth = w->dims[1], taps = w->count / (maps * depth);
    const int64_t group_maps = maps / tz_attr_int(call->node, "group");
    const int64_t input_size = tz_dims_product(window.input, 0, window.rank);
    const int64_t output_size = tz_dims_product(window.output, 0, window.rank);
    tz_patch patch = patch_for(call, &window);
    const int64_t *written = of_input ? patch.offsets : patch.taps;
    const int64_t *read = of_input ? patch.taps : patch.offsets;
    int64_t at[TZ_MAX_RANK] = {0};
    for (int64_t i = 0; i < output_size; i++, tz_next_index(window.rank, window.output, at)) {
        tz_find_patch(&window, at, &patch);
        for (int64_t plane = 0; plane < x->dims[0] * maps; plane++) {
            const double slope = dy[plane * output_size + i];
            int64_t in_x = plane / group_maps * depth * input_size;
            int64_t in_w = plane % maps * depth * taps;
            for (int64_t c = 0; c < depth; c++, in_x += input_size, in_w += taps) {
                double *to = sums + (of_input ? in_x : in_w);
                const double *from = given + (of_input ? in_w : in_x);
                for (int64_t k = 0; k < patch.count; k++) to[written[k]] += slope * from[read[k]];
            }
        }
    }
}

static tazza_status conv_grad_reference(const tz_call *call) {
    const tz_data *given = call->in[1], *result = call->out[0];
    const bool of_input = call->node->op == &tz_op_conv_grad_input;
    double *sums = TZ_NEW(call->scratch, double, result->count);
    if (call->in[0]->count && given->count)
        spread(call, of_input ? result : given, of_input ? given : result, sums);
    tz_narrow_f64(result, sums);
    return TAZZA_OK;
}

static tz_dim count_products(tz_arena *arena, const tz_fact *dy, const tz_fact *w) {
    return tz_dim_mul(arena, tz_dim_product(arena, dy->dims, dy->rank),
                      tz_dim_product(arena, w->dims + 1, w->rank - 1));
}

static tz_dim input_multiply_adds(tz_arena *arena, const tz_node *node) {
    return count_products(arena, node->inputs[0]->fact, node->inputs[1]->fact);
}

static tz_dim weight_multiply_adds(tz_arena *arena, const tz_node *node) {
    return count_products(arena, node->inputs[0]->fact, node->outputs[0]->fact);
}

const tz_op tz_op_conv_grad_input = {
    .name = "tazza.ConvGradInput",
    .schema = "(dY: T, W: T, x_shape: int64) -> (dX: T); T: float",
    .attributes = TZ_CONV_ATTRIBUTES,
    .doc = "The gradient of X, of shape x_shape, given that of Y = Conv(X, W).",
    .shape_inputs = TZ_INPUT(2),
    .infer = conv_grad_infer,
    .reference = conv_grad_reference,
    .multiply_adds = input_multiply_adds,
};

const tz_op tz_op_conv_grad_weight = {
    .name = "tazza.ConvGradWeight",
    .schema = "(dY: T, X: T, w_shape: int64) -> (dW: T); T: float",
    .attributes = TZ_CONV_ATTRIBUTES,
    .doc = "The gradient of W, of shape w_shape, given that of Y = Conv(X, W).",
    .shape_inputs = TZ_INPUT(2),
    .infer = conv_grad_infer,
    .reference = conv_grad_reference,
    .multiply_adds = weight_multiply_adds,
};

/* ---- Pools ---- */

static tazza_status pool_grad_infer(tz_infer *cx) {
    const bool is_max = cx->node->op == &tz_op_max_pool_grad;
    TZ_TRY(is_max ? tz_infer_rank(cx, 1, 3, TZ_MAX_RANK) : infer_listed(cx, 1, "x_shape"));
    if (is_max) TZ_TRY(tz_infer_like(cx, 0, cx->in[1]));
    const tz_fact *x = cx->out[0];
    tz_dim dims[TZ_MAX_RANK] = {x->dims[0], x->dims[1]};
    TZ_TRY(tz_window_infer(cx, x->rank - 2, x->dims + 2, NULL, dims + 2));
    TZ_TRY(tz_expect_shape(cx, cx->in[2], "Y", x->rank, dims));
    return tz_expect_shape(cx, cx->in[0], "dY", x->rank, dims);
}

static tazza_status pool_grad_reference(const tz_call *call) {
    const tz_data *dx = call->out[0];
    const tz_window w = tz_window_resolve(call->node, dx->rank - 2, dx->dims + 2, NULL);
    const double *dy = tz_widen_f64(call->scratch, call->in[0]);
    const double *x = call->in[2] ? tz_widen_f64(call->scratch, call->in[1]) : NULL;
    const bool stops = tz_attr_is(call->node, "ties", "first");
    const bool counts_padding = tz_attr_int(call->node, "count_include_pad");
    const int64_t input_size = tz_dims_product(w.input, 0, w.rank);
    const int64_t output_size = tz_dims_product(w.output, 0, w.rank);
    double *sums = TZ_NEW(call->scratch, double, dx->count);
    tz_patch patch = patch_for(call, &w);
    patch.taps = NULL;
    int64_t at[TZ_MAX_RANK] = {0};
    for (int64_t i = 0; i < output_size; i++, tz_next_index(w.rank, w.output, at)) {
        tz_find_patch(&w, at, &patch);
        const double shares = x ? 1 : counts_padding ? patch.padded_count : (double)patch.count;
        for (int64_t plane = 0; plane < dx->count / input_size; plane++) {
            const int64_t from = plane * output_size + i;
            const double most = x ? tz_get_f64(call->in[2], from) : 0;
            for (int64_t k = 0; k < patch.count; k++) {
                const int64_t to = plane * input_size + patch.offsets[k];
                if (x && x[to] != most) continue;
                sums[to] += dy[from] / shares;
                if (stops) break;
            }
        }
    }
    tz_narrow_f64(dx, sums);
    return TAZZA_OK;
}

#define POOL_ATTRIBUTES "kernel_shape: ints, " TZ_WINDOW_ATTRIBUTES ", ceil_mode: int = 0"

const tz_op tz_op_max_pool_grad = {
    .name = "tazza.MaxPoolGrad",
    .schema = "(dY: T, X: T, Y: T) -> (dX: T); T: float",
    .attributes =
        POOL_ATTRIBUTES ", storage_order: int = 0 (0|1), ties: string = first (first|all)",
    .doc = "The gradient of X, given that of Y = MaxPool(X). Each element of dY goes to the first "
           "element of its window that equals Y, or whole to all that do.",
    .infer = pool_grad_infer,
    .reference = pool_grad_reference,
};

const tz_op tz_op_average_pool_grad = {
    .name = "tazza.AveragePoolGrad",
    .schema = "(dY: T, x_shape: int64) -> (dX: T); T: float",
    .attributes = POOL_ATTRIBUTES ", count_include_pad: int = 0",
    .doc = "The gradient of X, of shape x_shape, given that of Y = AveragePool(X).",
    .shape_inputs = TZ_INPUT(1),
    .infer = pool_grad_infer,
    .reference = pool_grad_reference,
};
