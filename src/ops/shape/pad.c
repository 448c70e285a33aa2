/* Pad and CenterCropPad. */
#include "ops/shape/pad.h"

#include "ops/derivatives.h"
#include "ops/shape/common.h"

enum { DATA, PADS, VALUE, AXES };

typedef enum pad_mode { CONSTANT, EDGE, REFLECT, WRAP } pad_mode;

/* One axis of the result: `before` new elements, `kept` of the input's from `first` on, and then
 * new ones to the end. */
typedef struct padded_axis {
    int64_t before, first, kept;
} padded_axis;

static padded_axis padded(int64_t size, int64_t begin, int64_t new_size) {
    const int64_t first = tz_max(-begin, 0), before = tz_min(tz_max(begin, 0), new_size);
    return (padded_axis){before, first, tz_max(tz_min(size - first, new_size - before), 0)};
}

/* Where in the input a place of the result comes from, or -1 for the constant. */
static int64_t source_of(padded_axis axis, pad_mode mode, int64_t place) {
    const int64_t i = place - axis.before;
    if (i >= 0 && i < axis.kept) return axis.first + i;
    if (mode == CONSTANT) return -1;
    if (mode == EDGE || axis.kept == 1) return axis.first + (i < 0 ? 0 : axis.kept - 1);
    const int64_t period = mode == WRAP ? axis.kept : 2 * axis.kept - 2;
    const int64_t phase = (i % period + period) % period;
    return axis.first + (phase < axis.kept ? phase : period - phase);
}

typedef struct padding {
    pad_mode mode;
    const void *value;
    size_t size;    /* of an element */
    size_t block;   /* the bytes of the axes after the last padded one */
    int64_t length; /* of that axis, in the result */
    padded_axis last;
} padding;

static void pad_margin(const padding *p, char *row, const char *from, int64_t begin, int64_t end) {
    if (p->mode == CONSTANT) {
        tz_fill(row + (size_t)begin * p->block, p->value, p->size,
                (end - begin) * (int64_t)(p->block / p->size));
        return;
    }
    for (int64_t i = begin; i < end; i++)
        tz_move(row + (size_t)i * p->block,
                from + (size_t)source_of(p->last, p->mode, i) * p->block, p->block);
}

/* `from` is NULL for a row that is all constant. */
static void pad_row(const padding *p, char *row, const char *from) {
    if (!from || !p->last.kept) {
        tz_fill(row, p->value, p->size, p->length * (int64_t)(p->block / p->size));
        return;
    }
    pad_margin(p, row, from, 0, p->last.before);
    memcpy(row + (size_t)p->last.before * p->block, from + (size_t)p->last.first * p->block,
           (size_t)p->last.kept * p->block);
    pad_margin(p, row, from, p->last.before + p->last.kept, p->length);
}

/* A NULL `value` is zero. */
static tazza_status pad(const tz_call *call, const int64_t *begins, pad_mode mode,
                        const void *value) {
    static const char zero[sizeof(tazza_string) + 2 * sizeof(double)] = {0};
    const tz_data *x = call->in[DATA], *y = call->out[0];
    padded_axis axes[TZ_MAX_RANK];
    int last = -1;
    for (int i = 0; i < x->rank; i++) {
        axes[i] = padded(x->dims[i], begins[i], y->dims[i]);
        if (begins[i] || x->dims[i] != y->dims[i]) last = i;
    }
    if (last < 0) return tz_reference_copy(call);

    const padding p = {.mode = mode,
                       .value = value ? value : zero,
                       .size = tazza_dtype_size(x->dtype),
                       .block = tz_bytes_from(x, last + 1),
                       .length = y->dims[last],
                       .last = axes[last]};
    int64_t strides[TZ_MAX_RANK], index[TZ_MAX_RANK] = {0};
    tz_dense_strides(x->rank, x->dims, (int64_t)p.size, strides);
    char *row = y->data;
    do {
        const char *from = x->data;
        for (int i = 0; from && i < last; i++) {
            int64_t source = source_of(axes[i], mode, index[i]);
            from = source < 0 ? NULL : from + source * strides[i];
        }
        pad_row(&p, row, from);
        row += (size_t)p.length * p.block;
    } while (tz_next_index(last, y->dims, index));
    return TAZZA_OK;
}

static pad_mode mode_of(const tz_node *node) {
    if (tz_attr_is(node, "mode", "edge")) return EDGE;
    if (tz_attr_is(node, "mode", "reflect")) return REFLECT;
    return tz_attr_is(node, "mode", "wrap") ? WRAP : CONSTANT;
}

static tazza_status check_pads(tz_infer *cx, int axis, tz_dim begin, tz_dim end) {
    const tz_dim size = cx->in[DATA]->dims[axis];
    if (!tz_dim_is_const(begin) || !tz_dim_is_const(end)) return TAZZA_OK;
    if (tz_max(begin.value, end.value) > TZ_MAX_BYTES ||
        tz_min(begin.value, end.value) < -TZ_MAX_BYTES)
        return tz_infer_fail(cx, TAZZA_BAD_SHAPE,
                             "the pads of axis %d, %" PRId64 " and %" PRId64 ", are too large",
                             axis, begin.value, end.value);
    if (!tz_dim_is_const(size) || mode_of(cx->node) == CONSTANT) return TAZZA_OK;
    const int64_t new_size = size.value + begin.value + end.value;
    if (new_size <= 0 || padded(size.value, begin.value, new_size).kept) return TAZZA_OK;
    return tz_infer_fail(cx, TAZZA_BAD_SHAPE, "axis %d of %s leaves mode %s no element to repeat",
                         axis, tz_show(cx->in[DATA]).text, tz_attr_string(cx->node, "mode"));
}

static tazza_status pad_infer(tz_infer *cx) {
    const tz_fact *x = cx->in[DATA];
    if (cx->in[VALUE] && tz_fact_count(cx->in[VALUE]) > 1) TZ_TRY(tz_infer_single(cx, VALUE));
    tz_axes axes;
    TZ_TRY(tz_infer_axes_input(cx, AXES, x->rank, &axes));
    if (axes.count == TZ_UNKNOWN) return tz_infer_open(cx, x->rank);
    tz_sizes pads;
    TZ_TRY(tz_infer_length(cx, PADS, "pads", 2 * (int64_t)axes.count));
    TZ_TRY(tz_infer_sizes(cx, PADS, 2 * TZ_MAX_RANK, &pads));
    tz_dim dims[TZ_MAX_RANK];
    tz_copy_dims(dims, x);
    for (int i = 0; i < axes.count; i++) {
        const tz_dim begin = pads.at[i], end = pads.at[axes.count + i];
        const int axis = axes.at[i];
        TZ_TRY(check_pads(cx, axis, begin, end));
        dims[axis] = tz_dim_add(cx->arena, dims[axis], tz_dim_add(cx->arena, begin, end));
    }
    return tz_infer_tensor(cx, 0, x->dtype, x->rank, dims);
}

const int64_t *tz_pad_sources(tz_arena *arena, const tz_call *call, int axis) {
    const tz_axes axes = tz_axes_of_input(call->in[AXES], call->in[DATA]->rank);
    const int64_t length = call->out[0]->dims[axis];
    int64_t begin = 0, *sources = TZ_NEW(arena, int64_t, length);
    for (int i = 0; i < axes.count; i++)
        if (axes.at[i] == axis) begin = tz_get_i64(call->in[PADS], i);
    const padded_axis along = padded(call->in[DATA]->dims[axis], begin, length);
    const pad_mode mode = along.kept ? mode_of(call->node) : CONSTANT;
    for (int64_t i = 0; i < length; i++) sources[i] = source_of(along, mode, i);
    return sources;
}

static tazza_status pad_reference(const tz_call *call) {
    const tz_axes axes = tz_axes_of_input(call->in[AXES], call->in[DATA]->rank);
    const tz_data *value = call->in[VALUE];
    int64_t begins[TZ_MAX_RANK] = {0};
    for (int i = 0; i < axes.count; i++) begins[axes.at[i]] = tz_get_i64(call->in[PADS], i);
    return pad(call, begins, mode_of(call->node), value && value->count ? value->data : NULL);
}

/* The elements that a mode repeats are gathered, along one axis after another. */
static void repeating_gradient(tz_grad *g) {
    tz_value *x = g->in[DATA], *pads = g->in[PADS], *y = x;
    const tz_axes axes =
        tz_axes_of_input(g->in[AXES] ? g->in[AXES]->fact->value : NULL, x->fact->rank);
    for (int i = 0; i < axes.count; i++) {
        if (tz_dim_is(tz_fact_element(pads->fact, i), 0) &&
            tz_dim_is(tz_fact_element(pads->fact, axes.count + i), 0))
            continue;
        tz_value *own = tz_binary(g, "Concat axis=0", tz_entry_of(g, pads, i),
                                  tz_entry_of(g, pads, axes.count + i));
        tz_value *indices =
            tz_grad_again(g, TZ_IN(tz_emit_count_to(g->b, g->size(g, x, axes.at[i])), own));
        y = tz_emit(g->b, TZ_IN(y, indices), "Gather axis=%d", axes.at[i]);
    }
    tz_grad_as(g, y);
}

static void pad_gradient(tz_grad *g) {
    if (g->wanted[VALUE] || (g->in[AXES] && !g->in[AXES]->fact->value)) {
        tz_gradient_of_move(g, TZ_INPUT(DATA) | TZ_INPUT(VALUE));
    } else if (mode_of(g->node) != CONSTANT) {
        repeating_gradient(g);
    } else {
        tz_value *crops = tz_unary(g, "Neg", g->in[PADS]);
        tz_grad_add(g, DATA, tz_emit(g->b, TZ_IN(g->dout[0], crops, NULL, g->in[AXES]), "Pad"));
    }
}

const tz_op tz_op_pad = {
    .name = "Pad",
    .schema = "(data: T, pads: int64, constant_value?: T, axes?: index) -> (output: T); T: any",
    .attributes = "mode: string = constant (constant|reflect|edge|wrap)",
    .doc = "Adds elements around the listed axes, or all. pads has the counts before each axis, "
           "then those after; a negative one crops first. New elements are a constant (zero unless "
           "given), a mirror image, the nearest element, or the axis over again.",
    .shape_inputs = TZ_INPUT(PADS) | TZ_INPUT(AXES),
    .moved_inputs = TZ_INPUT(DATA) | TZ_INPUT(VALUE),
    .infer = pad_infer,
    .reference = pad_reference,
    .gradient = TZ_GRADIENT(pad_gradient),
};

static tazza_status center_crop_pad_infer(tz_infer *cx) {
    const tz_fact *x = cx->in[DATA];
    tz_axes axes;
    tz_sizes shape;
    TZ_TRY(tz_infer_axes_attr(cx, "axes", x->rank, &axes));
    TZ_TRY(tz_infer_length(cx, 1, "shape", axes.count));
    TZ_TRY(tz_infer_sizes(cx, 1, TZ_MAX_RANK, &shape));
    tz_dim dims[TZ_MAX_RANK];
    tz_copy_dims(dims, x);
    for (int i = 0; i < axes.count; i++) dims[axes.at[i]] = shape.at[i];
    return tz_infer_tensor(cx, 0, x->dtype, x->rank, dims);
}

static tazza_status center_crop_pad_reference(const tz_call *call) {
    const tz_data *x = call->in[DATA], *y = call->out[0];
    int64_t begins[TZ_MAX_RANK] = {0};
    for (int i = 0; i < x->rank; i++) begins[i] = (y->dims[i] - x->dims[i]) / 2;
    return pad(call, begins, CONSTANT, NULL);
}

TZ_SLOPE(center_crop_pad, tz_binary(g, "CenterCropPad", dy, tz_shape_of(g, x)))

const tz_op tz_op_center_crop_pad = {
    .name = "CenterCropPad",
    .schema = "(input_data: T, shape: index) -> (output_data: T); T: any",
    .attributes = "axes?: ints",
    .doc = "Crops, or pads with zeros, equally at both ends, to the given sizes of the listed axes "
           "or of all. An odd element is taken from, or added to, the far end.",
    .shape_inputs = TZ_INPUT(1),
    .infer = center_crop_pad_infer,
    .reference = center_crop_pad_reference,
    .gradient = TZ_GRADIENT(center_crop_pad_gradient),
};
