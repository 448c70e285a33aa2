/* Windows, and the pools that slide them. */
#include <inttypes.h>

#include "formats/tflite/flexbuffer.h"
#include "formats/tflite/translations.h"
#include "formats/tflite/windows.h"

void tz_tfl_read_sizes(tz_builder *b, const tz_tfl_node *n, int slot, int rank, int fallback,
                       int64_t *sizes) {
    for (int axis = 0; axis < rank; axis++) {
        const int place = axis < rank - 2 ? axis : 2 * rank - 3 - axis;
        sizes[axis] = tz_tfl_int(n, slot + place, fallback);
        if (sizes[axis] < 1)
            tz_builder_fail(b, TAZZA_BAD_MODEL,
                            "a size, stride or dilation of its window is %" PRId64, sizes[axis]);
    }
}

void tz_tfl_spell_ints(tz_label *label, const char *name, const int64_t *values, int count) {
    tz_label_add(label, " %s=[", name);
    for (int i = 0; i < count; i++) tz_label_add(label, "%s%" PRId64, i ? "," : "", values[i]);
    tz_label_add(label, "]");
}

tz_label tz_tfl_spell_window(const tz_tfl_window *w, const tz_value *x) {
    tz_label label = {0};
    int64_t pads[2 * TZ_TFL_MAX_SPATIAL] = {0};
    bool known = true, dilated = false;
    for (int axis = 0; axis < w->rank; axis++) {
        const int64_t size = tz_tfl_size(x, axis + 1), stride = tz_max(w->stride[axis], 1);
        const int64_t reach = (tz_min(w->kernel[axis], INT32_MAX) - 1) * w->dilation[axis] + 1;
        const int64_t last = size > 0 ? (size - 1) % stride + 1 : stride;
        const int64_t total = w->same ? tz_max(reach - last, 0) : 0;
        pads[axis] = total / 2;
        pads[w->rank + axis] = total - total / 2;
        known &= !w->same || size != TZ_UNKNOWN || stride == 1;
        dilated |= w->dilation[axis] > 1;
    }
    tz_tfl_spell_ints(&label, "strides", w->stride, w->rank);
    if (dilated) tz_tfl_spell_ints(&label, "dilations", w->dilation, w->rank);
    if (known)
        tz_tfl_spell_ints(&label, "pads", pads, 2 * w->rank);
    else
        tz_label_add(&label, " auto_pad=SAME_UPPER");
    return label;
}

enum { PADDING, STRIDES, KERNEL = 3, ACTIVATION = 5 };

/* The custom pools of three dimensions list a size for each of the five axes. */
static void read_custom_sizes(tz_builder *b, tazza_string options, const char *key,
                              int64_t *sizes) {
    for (int axis = 0; axis < 3; axis++) {
        const double size = tz_flex_item(options, key, axis + 1);
        if (size >= 1 && size <= INT32_MAX)
            sizes[axis] = (int64_t)size;
        else
            tz_builder_fail(b, TAZZA_BAD_MODEL, "its option %s must list five positive sizes", key);
    }
}

static bool read_pool(tz_builder *b, const tz_tfl_node *n, tz_tfl_window *w) {
    const tazza_string custom = tz_tfl_custom_options(n);
    *w = (tz_tfl_window){.rank = n->op->spelling ? 3 : 2, .dilation = {1, 1, 1}};
    if (w->rank == 2) {
        w->same = !tz_tfl_byte(n, PADDING);
        tz_tfl_read_sizes(b, n, STRIDES, 2, 0, w->stride);
        tz_tfl_read_sizes(b, n, KERNEL, 2, 0, w->kernel);
    } else {
        tz_tfl_spend(n->scope->frame->reader, (int64_t)custom.size);
        w->same = tz_flex_is(custom, "padding", "SAME");
        read_custom_sizes(b, custom, "strides", w->stride);
        read_custom_sizes(b, custom, "ksize", w->kernel);
        if (!tz_flex_is(custom, "data_format", n->op->spelling))
            tz_builder_fail(b, TAZZA_UNSUPPORTED, "its data_format must be %s", n->op->spelling);
    }
    return tz_tfl_has_rank(b, n, 0, w->rank + 2, w->rank + 2);
}

static tz_value *pool(tz_builder *b, const tz_tfl_window *w, const char *op, tz_value *x) {
    tz_label attributes = tz_tfl_spell_window(w, x);
    tz_tfl_spell_ints(&attributes, "kernel_shape", w->kernel, w->rank);
    x = tz_emit(b, TZ_IN(tz_tfl_move_axis(b, x, w->rank + 1, 1)), "%s%s", op, attributes.text);
    return tz_tfl_move_axis(b, x, 1, w->rank + 1);
}

static tz_value *finish(tz_builder *b, const tz_tfl_node *n, tz_value *y) {
    y = tz_tfl_activate(b, y, n->out[0], tz_tfl_byte(n, ACTIVATION));
    return tz_emit_as(b, y, n->in[0]->dtype);
}

tz_value *tz_tfl_max_pool(tz_builder *b, tz_tfl_node *n) {
    tz_tfl_window w;
    if (!read_pool(b, n, &w)) return NULL;
    return finish(b, n, pool(b, &w, "MaxPool", tz_emit_as(b, n->in[0]->value, TAZZA_FLOAT32)));
}

/* The mean of codes is rounded with ties away from zero. Floats sum them exactly, and a nudge that
 * is larger than the division's error, but smaller than half a step of the mean, settles ties. */
tz_value *tz_tfl_average_pool(tz_builder *b, tz_tfl_node *n) {
    const tz_tfl_tensor *x = n->in[0];
    tz_tfl_window w;
    if (!read_pool(b, n, &w)) return NULL;
    if (!tz_is_integer(x->dtype)) return finish(b, n, pool(b, &w, "AveragePool", x->value));
    double largest_sum = tz_dtype_highest(x->dtype);
    for (int axis = 0; axis < w.rank; axis++) largest_sum *= (double)w.kernel[axis];
    const bool small = largest_sum < 3 << 17;
    tz_value *y = tz_emit_as(b, x->value, small ? TAZZA_FLOAT32 : TAZZA_FLOAT64);
    y = tz_tfl_with(b, "Mul", pool(b, &w, "AveragePool", y), 1 + (small ? 0x1p-21 : 0x1p-48));
    return finish(b, n, APPLY(b, "Round", y));
}

tz_value *tz_tfl_l2_pool(tz_builder *b, tz_tfl_node *n) {
    tz_value *x = n->in[0]->value;
    tz_tfl_window w;
    if (!read_pool(b, n, &w)) return NULL;
    return finish(b, n, APPLY(b, "Sqrt", pool(b, &w, "AveragePool", APPLY(b, "Mul", x, x))));
}
