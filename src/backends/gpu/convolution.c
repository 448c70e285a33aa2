/* Convolutions and pools: the operators that slide a window. */
#include "backends/gpu/expression.h"
#include "backends/gpu/operators.h"
#include "backends/gpu/product.h"

/* With three spatial axes. A transposed convolution has its own input and output here. */
static tz_gpu_convolution describe(const tz_gpu_planner *p, const tz_gpu_node *node) {
    const tz_gpu_tensor *x = node->inputs[0], *y = node->outputs[0];
    tz_gpu_convolution c = {x->rank - 2,
                            x->dims[0],
                            x->dims[1],
                            y->dims[1],
                            .groups = tz_max(tz_gpu_int(node, "group"), 1),
                            .bfloat16 = p->bfloat16};
    for (int i = 0; i < 3; i++) {
        const int axis = i - (3 - c.rank);
        const tazza_backend_window window =
            axis < 0 ? (tazza_backend_window){1, 1, 1, 0, 0} : node->windows[axis];
        c.input[i] = axis < 0 ? 1 : x->dims[2 + axis];
        c.output[i] = axis < 0 ? 1 : y->dims[2 + axis];
        c.kernel[i] = window.kernel;
        c.strides[i] = window.stride;
        c.dilations[i] = window.dilation;
        c.before[i] = window.before;
        c.after[i] = window.after;
    }
    return c;
}

static int64_t volume(const int64_t *sizes) { return sizes[0] * sizes[1] * sizes[2]; }

static tz_gpu_writer *start(tz_gpu_planner *p, const tz_gpu_convolution *c, const tz_gpu_tensor *x,
                            const tz_gpu_tensor *sum, tazza_dtype real) {
    tz_gpu_writer *w = tz_gpu_write(p);
    tz_gpu_set_real(w, real);
    tz_gpu_define_load(w, "X", x);
    tz_gpu_define_store(w, sum, p->output);
    for (int i = 0; i < 3; i++) {
        const char axis = "zyx"[i];
        if (c->input[i] + c->before[i] + c->after[i] + c->strides[i] > INT32_MAX && !p->status)
            p->status = tz_fail(p->err, TAZZA_UNSUPPORTED, "a padded axis has 2^31 places or more");
        tz_gpu_size(w, TZ_GPU_TEXT(w, "input_%c", axis), c->input[i]);
        tz_gpu_divisor(w, TZ_GPU_TEXT(w, "output_%c", axis), c->output[i]);
        tz_gpu_divisor(w, TZ_GPU_TEXT(w, "taps_%c", axis), c->kernel[i]);
        tz_gpu_divisor(w, TZ_GPU_TEXT(w, "stride_%c", axis), c->strides[i]);
        tz_gpu_size(w, TZ_GPU_TEXT(w, "dilation_%c", axis), c->dilations[i]);
        tz_gpu_size(w, TZ_GPU_TEXT(w, "before_%c", axis), c->before[i]);
        tz_gpu_size(w, TZ_GPU_TEXT(w, "after_%c", axis), c->after[i]);
    }
    return w;
}

/* ---- Convolutions ---- */

static bool is_pointwise(const tz_gpu_convolution *c) {
    for (int i = 0; i < 3; i++)
        if (c->kernel[i] != 1 || c->strides[i] != 1 || c->before[i] || c->input[i] != c->output[i])
            return false;
    return true;
}

static void convolve_pointwise(tz_gpu_planner *p, const tz_gpu_convolution *c,
                               const tz_gpu_node *node, const tz_gpu_tensor *sum) {
    const int64_t m = c->filters / c->groups, n = volume(c->output), k = c->channels / c->groups;
    tz_gpu_multiplication x = {{node->inputs[1], .row_stride = k, .column_stride = 1},
                               {node->inputs[0], .row_stride = n, .column_stride = 1},
                               {sum, .row_stride = n, .column_stride = 1},
                               m,
                               n,
                               k};
    tz_gpu_add_axis(&x.a.starts, c->batch, 0);
    tz_gpu_add_axis(&x.a.starts, c->groups, m * k);
    tz_gpu_add_axis(&x.b.starts, c->batch * c->groups, k * n);
    tz_gpu_add_axis(&x.c.starts, c->batch * c->groups, m * n);
    tz_gpu_multiply(p, &x);
}

/* With so few filters for a group, as in a depthwise layer, there is nothing for a tile to share.
 */
enum { FEW_FILTERS = 4 };

void tz_gpu_plan_conv(tz_gpu_planner *p, const tz_gpu_node *node) {
    const tz_gpu_tensor *x = node->inputs[0], *weights = node->inputs[1];
    const tz_gpu_tensor *sum = tz_gpu_add_bias(
        p, node->outputs[0], 1, tz_gpu_along_channels(p, tz_gpu_input(node, 2), x->rank), 1);
    const tz_gpu_convolution c = describe(p, node);
    const bool transposed = tz_gpu_is(node, "ConvTranspose");
    const int64_t filters = c.filters / c.groups, channels = c.channels / c.groups;
    const bool direct = !transposed && filters <= FEW_FILTERS;
    /* A depthwise layer is bound by memory, so its own epilogue gains more than a library can. */
    if (!transposed && channels > 1 && tz_gpu_use_library(p, NULL, &c, x, weights, sum)) return;
    if (!transposed && !direct && is_pointwise(&c)) {
        convolve_pointwise(p, &c, node, sum);
        return;
    }
    tz_gpu_writer *w = start(p, &c, x, sum, tz_gpu_summed(x->dtype));
    tz_gpu_define_load(w, "W", weights);
    tz_gpu_divisor(w, "groups", c.groups);
    tz_gpu_divisor(w, "filters", filters);
    tz_gpu_size(w, "channels", channels);
    if (direct) {
        TZ_GPU_DEFINE(w, "WEIGHTED");
        tz_gpu_launch_threads(w, tz_gpu_source_window, sum->count);
        return;
    }
    if (transposed) TZ_GPU_DEFINE(w, "TRANSPOSED");
    tz_gpu_launch_tiles(w, tz_gpu_source_patches, c.batch * c.groups, filters, volume(c.output),
                        channels * volume(c.kernel));
}

/* ---- Pools ---- */

void tz_gpu_plan_pool(tz_gpu_planner *p, const tz_gpu_node *node) {
    const tz_gpu_tensor *x = node->inputs[0], *y = node->outputs[0];
    const tz_gpu_convolution c = describe(p, node);
    tz_gpu_writer *w = start(p, &c, x, y, x->dtype);
    if (tz_gpu_is(node, "MaxPool")) {
        const tz_gpu_tensor *lowest = tz_gpu_new_scalar(p, x->dtype, tz_dtype_lowest(x->dtype));
        TZ_GPU_DEFINE(w, "LOWEST %s", tz_gpu_element(w, x->dtype, lowest->known));
    } else {
        tz_gpu_size(w, "counts_padding", tz_gpu_int(node, "count_include_pad") != 0);
    }
    tz_gpu_launch_threads(w, tz_gpu_source_window, y->count);
}
