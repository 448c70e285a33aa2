/* Windows, and the pools that slide them. */
#include <inttypes.h>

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
        const int64_t size = tz_tfl_size(x, axis + 1), stride = w->stride[axis];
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

static tz_value *pool(tz_builder *b, const tz_tfl_node *n, const char *op, tz_value *x) {
    tz_tfl_window w = {.rank = 2, .same = !tz_tfl_byte(n, PADDING), .dilation = {1, 1}};
    tz_tfl_read_sizes(b, n, STRIDES, 2, 0, w.stride);
    tz_tfl_read_sizes(b, n, KERNEL, 2, 0, w.kernel);
    if (!tz_tfl_has_rank(b, n, 0, 4, 4)) return x;
    tz_label attributes = tz_tfl_spell_window(&w, x);
    tz_tfl_spell_ints(&attributes, "kernel_shape", w.kernel, 2);
    x = tz_emit(b, TZ_IN(tz_tfl_move_axis(b, x, 3, 1)), "%s%s", op, attributes.text);
    return tz_tfl_move_axis(b, x, 1, 3);
}

static tz_value *finish(tz_builder *b, const tz_tfl_node *n, tz_value *y) {
    y = tz_tfl_activate(b, y, n->out[0], tz_tfl_byte(n, ACTIVATION));
    return tz_emit_as(b, y, n->in[0]->dtype);
}

tz_value *tz_tfl_max_pool(tz_builder *b, tz_tfl_node *n) {
    return finish(b, n, pool(b, n, "MaxPool", tz_emit_as(b, n->in[0]->value, TAZZA_FLOAT32)));
}

/* The mean of codes is rounded with ties away from zero. Floats sum them exactly, and a nudge that
 * is larger than the division's error, but smaller than half a step of the mean, settles ties. */
tz_value *tz_tfl_average_pool(tz_builder *b, tz_tfl_node *n) {
    const tz_tfl_tensor *x = n->in[0];
    if (!tz_is_integer(x->dtype)) return finish(b, n, pool(b, n, "AveragePool", x->value));
    const double area = (double)tz_tfl_int(n, KERNEL, 0) * tz_tfl_int(n, KERNEL + 1, 0);
    const bool small = area * tz_dtype_highest(x->dtype) < 3 << 17;
    tz_value *y = tz_emit_as(b, x->value, small ? TAZZA_FLOAT32 : TAZZA_FLOAT64);
    y = tz_tfl_with(b, "Mul", pool(b, n, "AveragePool", y), 1 + (small ? 0x1p-21 : 0x1p-48));
    return finish(b, n, APPLY(b, "Round", y));
}

tz_value *tz_tfl_l2_pool(tz_builder *b, tz_tfl_node *n) {
    tz_value *x = n->in[0]->value;
    return finish(b, n, APPLY(b, "Sqrt", pool(b, n, "AveragePool", APPLY(b, "Mul", x, x))));
}
