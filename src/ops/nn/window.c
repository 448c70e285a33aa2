#include "ops/nn/window.h"

#include "ops/support.h"

/* What the attributes say of one axis. Inference and kernels share the arithmetic on it, which
 * needs no arena when the sizes are constants. */
typedef struct axis_rule {
    int64_t stride, dilation, pad_begin, pad_end, output_padding;
    int64_t output; /* or TZ_UNKNOWN */
    bool same, ceil_mode;
} axis_rule;

static int64_t list_item(const tz_node *node, const char *name, int index, int64_t fallback) {
    int64_t count = 0;
    const int64_t *items = tz_attr_ints(node, name, &count);
    return count ? items[index] : fallback;
}

static bool pads_same(const tz_node *node) {
    return tz_attr_is(node, "auto_pad", "SAME_UPPER") || tz_attr_is(node, "auto_pad", "SAME_LOWER");
}

static axis_rule read_axis(const tz_node *node, int rank, int axis) {
    axis_rule rule = {
        .stride = list_item(node, "strides", axis, 1),
        .dilation = list_item(node, "dilations", axis, 1),
        .output_padding = list_item(node, "output_padding", axis, 0),
        .same = pads_same(node),
        .ceil_mode = tz_attr_int(node, "ceil_mode") != 0,
    };
    if (!rule.same && !tz_attr_is(node, "auto_pad", "VALID")) {
        rule.pad_begin = list_item(node, "pads", axis, 0);
        rule.pad_end = list_item(node, "pads", rank + axis, 0);
    }
    int64_t count = 0;
    const int64_t *shape = tz_attr_ints(node, "output_shape", &count);
    rule.output = count ? shape[count - rank + axis] : TZ_UNKNOWN;
    return rule;
}

static tz_dim plus(tz_arena *arena, tz_dim a, int64_t b) {
    return tz_dim_add(arena, a, tz_dim_of(b));
}

/* From the first to the last of `count` points that lie `step` apart. */
static tz_dim extent(tz_arena *arena, tz_dim count, int64_t step) {
    return plus(arena, tz_dim_mul(arena, count, tz_dim_of(step)), 1 - step);
}

static tz_dim output_size(tz_arena *arena, const axis_rule *rule, tz_dim input, tz_dim kernel) {
    tz_dim stride = tz_dim_of(rule->stride);
    if (rule->same) return tz_dim_ceil_div(arena, input, stride);
    /* How far past the input the last window may start, counted from the stride after it. */
    tz_dim slack = tz_dim_sub(arena, tz_dim_of(rule->pad_end + rule->stride),
                              extent(arena, kernel, rule->dilation));
    tz_dim padded = plus(arena, input, rule->pad_begin);
    if (!rule->ceil_mode) return tz_dim_floor_div(arena, tz_dim_add(arena, padded, slack), stride);
    slack = tz_dim_min(arena, slack, tz_dim_of(0)); /* no window starts in the end padding */
    return tz_dim_ceil_div(arena, tz_dim_add(arena, padded, slack), stride);
}

/* The size that `count` windows cover. */
static tz_dim covered_size(tz_arena *arena, const axis_rule *rule, tz_dim count, tz_dim kernel) {
    tz_dim size = tz_dim_add(arena, extent(arena, count, rule->stride),
                             extent(arena, kernel, rule->dilation));
    return plus(arena, size, rule->output_padding - 1);
}

static tz_dim transposed_size(tz_arena *arena, const axis_rule *rule, tz_dim input, tz_dim kernel) {
    if (rule->output != TZ_UNKNOWN) return tz_dim_of(rule->output);
    if (rule->same) return tz_dim_mul(arena, input, tz_dim_of(rule->stride));
    return plus(arena, covered_size(arena, rule, input, kernel), -rule->pad_begin - rule->pad_end);
}

static tz_window resolve(const tz_node *node, int rank, const int64_t *sizes, const int64_t *kernel,
                         bool transposed) {
    tz_window w = {.rank = rank};
    for (int i = 0; i < rank; i++) {
        axis_rule rule = read_axis(node, rank, i);
        w.kernel[i] = kernel ? kernel[i] : list_item(node, "kernel_shape", i, 1);
        tz_dim size = tz_dim_of(sizes[i]), taps = tz_dim_of(w.kernel[i]);
        w.input[i] = transposed ? transposed_size(NULL, &rule, size, taps).value : sizes[i];
        w.output[i] = transposed ? sizes[i] : output_size(NULL, &rule, size, taps).value;
        if (rule.same || rule.output != TZ_UNKNOWN) {
            int64_t covered = covered_size(NULL, &rule, tz_dim_of(w.output[i]), taps).value;
            int64_t total = tz_max(covered - w.input[i], 0);
            bool more_at_end = tz_attr_is(node, "auto_pad", "SAME_UPPER");
            rule.pad_begin = more_at_end ? total / 2 : total - total / 2;
            rule.pad_end = total - rule.pad_begin;
        }
        w.stride[i] = rule.stride;
        w.dilation[i] = rule.dilation;
        w.pad_begin[i] = rule.pad_begin;
        w.pad_end[i] = rule.pad_end;
    }
    return w;
}

tz_window tz_window_resolve(const tz_node *node, int rank, const int64_t *input,
                            const int64_t *kernel) {
    return resolve(node, rank, input, kernel, false);
}

tz_window tz_window_resolve_transposed(const tz_node *node, int rank, const int64_t *input,
                                       const int64_t *kernel) {
    return resolve(node, rank, input, kernel, true);
}

static tazza_status check_size(tz_infer *cx, const char *name, int64_t size, int64_t least) {
    if (size >= least && size <= TZ_MAX_WINDOW) return TAZZA_OK;
    return tz_infer_fail(cx, size < least ? TAZZA_BAD_MODEL : TAZZA_UNSUPPORTED,
                         "%s holds %lld, expected %lld to %d", name, (long long)size,
                         (long long)least, TZ_MAX_WINDOW);
}

static tazza_status check_list(tz_infer *cx, const char *name, int expected, int64_t least) {
    int64_t count = 0;
    const int64_t *items = tz_attr_ints(cx->node, name, &count);
    if (count && count != expected)
        return tz_infer_fail(cx, TAZZA_BAD_SHAPE, "%s has %lld values, expected %d for %s", name,
                             (long long)count, expected, tz_show(cx->in[0]).text);
    for (int64_t i = 0; i < count; i++) TZ_TRY(check_size(cx, name, items[i], least));
    return TAZZA_OK;
}

static tazza_status check_attributes(tz_infer *cx, int rank) {
    const tz_node *node = cx->node;
    const char *mode = tz_attr_string(node, "auto_pad"); /* some exporters leave it empty */
    if (*mode && !pads_same(node) && !tz_attr_is(node, "auto_pad", "NOTSET") &&
        !tz_attr_is(node, "auto_pad", "VALID"))
        return tz_infer_fail(cx, TAZZA_BAD_MODEL,
                             "auto_pad is \"%s\", expected NOTSET, SAME_UPPER, SAME_LOWER or VALID",
                             mode);
    TZ_TRY(check_list(cx, "kernel_shape", rank, 1));
    TZ_TRY(check_list(cx, "strides", rank, 1));
    TZ_TRY(check_list(cx, "dilations", rank, 1));
    TZ_TRY(check_list(cx, "pads", 2 * rank, 0));
    TZ_TRY(check_list(cx, "output_padding", rank, 0));
    int64_t count = 0; /* older files put the batch and the channels first */
    tz_attr_ints(node, "output_shape", &count);
    return check_list(cx, "output_shape", count == rank + 2 ? rank + 2 : rank, 0);
}

static tazza_status infer_kernel(tz_infer *cx, const tz_dim *kernel, int axis, tz_dim *taps) {
    int64_t declared = list_item(cx->node, "kernel_shape", axis, 0);
    if (!kernel && !declared) return tz_infer_fail(cx, TAZZA_BAD_MODEL, "kernel_shape is empty");
    *taps = kernel ? kernel[axis] : tz_dim_of(declared);
    if (kernel && declared && !tz_unify(cx, taps, tz_dim_of(declared)))
        return tz_infer_fail(cx, TAZZA_BAD_SHAPE,
                             "kernel_shape has %lld on spatial axis %d, but the weights have %s",
                             (long long)declared, axis, tz_show_dim(kernel[axis]).text);
    return tz_dim_is_const(*taps) ? check_size(cx, "the kernel's shape", taps->value, 1) : TAZZA_OK;
}

static tazza_status infer(tz_infer *cx, int rank, const tz_dim *input, const tz_dim *kernel,
                          tz_dim *output, bool transposed) {
    TZ_TRY(check_attributes(cx, rank));
    for (int i = 0; i < rank; i++) {
        axis_rule rule = read_axis(cx->node, rank, i);
        tz_dim taps = {0};
        TZ_TRY(infer_kernel(cx, kernel, i, &taps));
        if (transposed && tz_dim_is_const(input[i]) && input[i].value > TZ_MAX_BYTES / rule.stride)
            return tz_infer_fail(cx, TAZZA_BAD_SHAPE, "%s is too large for a stride of %lld",
                                 tz_show(cx->in[0]).text, (long long)rule.stride);
        output[i] = transposed ? transposed_size(cx->arena, &rule, input[i], taps)
                               : output_size(cx->arena, &rule, input[i], taps);
        /* A pool may have no window, but a convolution of something must give something. */
        int64_t least = kernel && tz_dim_is_const(input[i]) && input[i].value > 0;
        if (tz_dim_is_const(output[i]) && output[i].value < least)
            return tz_infer_fail(cx, TAZZA_BAD_SHAPE,
                                 "axis %d of %s is too small for a kernel of %s with dilation %lld "
                                 "and pads %lld and %lld",
                                 i + 2, tz_show(cx->in[0]).text, tz_show_dim(taps).text,
                                 (long long)rule.dilation, (long long)rule.pad_begin,
                                 (long long)rule.pad_end);
    }
    return TAZZA_OK;
}

tazza_status tz_window_infer(tz_infer *cx, int rank, const tz_dim *input, const tz_dim *kernel,
                             tz_dim *output) {
    return infer(cx, rank, input, kernel, output, false);
}

tazza_status tz_window_infer_transposed(tz_infer *cx, int rank, const tz_dim *input,
                                        const tz_dim *kernel, tz_dim *output) {
    return infer(cx, rank, input, kernel, output, true);
}
