#include "ops/derivatives.h"
#include "ops/shape/common.h"

enum { DATA, STARTS, ENDS, AXES, STEPS };

/* Exporters write the limits of int64 or int32 for "as far as the axis goes". */
static bool is_past_end(tz_dim bound) {
    return tz_dim_is_const(bound) && (bound.value >= TZ_MAX_BYTES || bound.value == INT32_MAX);
}

static bool is_before_start(tz_dim bound) {
    return tz_dim_is_const(bound) &&
           (bound.value <= -TZ_MAX_BYTES || bound.value == INT32_MIN || bound.value == -INT32_MAX);
}

/* True if a negative bound would leave the axis fewer than `least` elements, as n - 1 does for an
 * axis of n or of 2 * n - 1. */
static bool needs_shorter_axis(tz_arena *arena, tz_dim bound, tz_dim size, int least) {
    if (tz_dim_is_const(bound)) return false;
    const tz_dim next = tz_dim_add(arena, bound, tz_dim_of(1));
    const tz_dim excess = tz_dim_add(arena, size, tz_dim_of(1 - least));
    return tz_dim_at_most(arena, excess, next) ||
           tz_dim_at_most(arena, excess, tz_dim_add(arena, next, next));
}

static bool is_from_front(tz_arena *arena, tz_dim bound, tz_dim size) {
    return tz_dim_at_most(arena, tz_dim_of(0), bound) || needs_shorter_axis(arena, bound, size, 0);
}

/* A bound counted from the front, in [-1, size] if it was infinite and otherwise not clamped. */
static tz_dim from_front(tz_arena *arena, tz_dim bound, tz_dim size) {
    if (is_past_end(bound)) return size;
    if (is_before_start(bound)) return tz_dim_of(-1);
    if (is_from_front(arena, bound, size) || needs_shorter_axis(arena, bound, size, 1))
        return bound;
    if (tz_dim_at_most(arena, bound, tz_dim_of(-1))) return tz_dim_add(arena, bound, size);
    tz_dim depth = tz_dim_max(arena, tz_dim_sub(arena, tz_dim_of(0), bound), tz_dim_of(0));
    tz_dim is_negative = tz_dim_min(arena, depth, tz_dim_of(1));
    return tz_dim_add(arena, bound, tz_dim_mul(arena, is_negative, size));
}

/* The index of the first element taken, provided that any is. */
static tz_dim first_index(tz_arena *arena, tz_dim start, tz_dim size, int64_t step) {
    tz_dim last = tz_dim_sub(arena, size, tz_dim_of(1));
    if (step < 0 && (tz_dim_is(start, -1) || is_past_end(start))) return last;
    tz_dim first = tz_dim_max(arena, from_front(arena, start, size), tz_dim_of(0));
    return step < 0 ? tz_dim_min(arena, first, last) : first;
}

/* These two give the distance covered. They leave out each clamp that cannot bite, since the
 * arithmetic does not know that an expression which is a size is never negative. */
static tz_dim forward_span(tz_arena *arena, tz_dim start, tz_dim end, tz_dim size) {
    tz_dim stop = tz_dim_min(arena, from_front(arena, end, size), size);
    if (is_past_end(end)) stop = size;
    tz_dim span = stop;
    if (!tz_dim_is(start, 0) && !is_before_start(start)) {
        span = tz_dim_sub(arena, stop, from_front(arena, start, size));
        if (!is_from_front(arena, start, size)) span = tz_dim_min(arena, span, stop);
    } else if (is_from_front(arena, end, size)) {
        return span;
    }
    return tz_dim_max(arena, span, tz_dim_of(0));
}

static tz_dim backward_span(tz_arena *arena, tz_dim start, tz_dim end, tz_dim size) {
    tz_dim stop = tz_dim_max(arena, from_front(arena, end, size), tz_dim_of(-1));
    tz_dim span = tz_dim_sub(arena, first_index(arena, start, size, -1), stop);
    return tz_dim_is(stop, -1) ? span : tz_dim_max(arena, span, tz_dim_of(0));
}

/* No axis is longer than this, so a longer step takes the same one element. */
static int64_t bounded_step(int64_t step) {
    return tz_min(tz_max(step, -TZ_MAX_BYTES), TZ_MAX_BYTES);
}

static tz_dim slice_length(tz_arena *arena, tz_dim start, tz_dim end, int64_t step, tz_dim size) {
    tz_dim span = (step > 0 ? forward_span : backward_span)(arena, start, end, size);
    return tz_dim_ceil_div(arena, span, tz_dim_of(step > 0 ? step : -step));
}

static tazza_status slice_infer(tz_infer *cx) {
    const tz_fact *x = cx->in[DATA];
    tz_sizes starts, ends, steps;
    tz_axes axes;
    TZ_TRY(tz_infer_sizes(cx, STARTS, TZ_MAX_RANK, &starts));
    TZ_TRY(tz_infer_sizes(cx, ENDS, TZ_MAX_RANK, &ends));
    TZ_TRY(tz_infer_sizes(cx, STEPS, TZ_MAX_RANK, &steps));
    TZ_TRY(tz_infer_axes_input(cx, AXES, x->rank, &axes));
    if (!cx->in[AXES]) axes.count = starts.count;
    if (axes.count == TZ_UNKNOWN) return tz_infer_open(cx, x->rank);
    if (axes.count > x->rank)
        return tz_infer_fail(cx, TAZZA_BAD_SHAPE, "starts has %d entries, but %s has %d axes",
                             axes.count, tz_show(x).text, x->rank);
    TZ_TRY(tz_infer_length(cx, STARTS, "starts", axes.count));
    TZ_TRY(tz_infer_length(cx, ENDS, "ends", axes.count));
    TZ_TRY(tz_infer_length(cx, STEPS, "steps", axes.count));

    tz_dim dims[TZ_MAX_RANK];
    tz_copy_dims(dims, x);
    for (int i = 0; i < axes.count; i++) {
        tz_dim step = cx->in[STEPS] ? steps.at[i] : tz_dim_of(1), *size = &dims[axes.at[i]];
        if (tz_dim_is(step, 0))
            return tz_infer_fail(cx, TAZZA_BAD_SHAPE, "the step along axis %d is 0", axes.at[i]);
        *size = tz_dim_is_const(step) ? slice_length(cx->arena, starts.at[i], ends.at[i],
                                                     bounded_step(step.value), *size)
                                      : tz_dim_unknown();
    }
    return tz_infer_tensor(cx, 0, x->dtype, x->rank, dims);
}

static void slice_places(const tz_call *call, tz_place *place) {
    const tz_data *x = call->in[DATA], *y = call->out[0];
    const tz_axes axes = tz_axes_of_input(call->in[AXES], x->rank);
    tz_byte_strides(x, x->rank, place->strides);
    for (int i = 0; y->count && i < call->in[STARTS]->count; i++) {
        const int axis = axes.at[i];
        const int64_t step = call->in[STEPS] ? tz_get_i64(call->in[STEPS], i) : 1;
        const tz_dim start = tz_dim_of(tz_get_i64(call->in[STARTS], i));
        place->offset += place->strides[axis] *
                         first_index(call->scratch, start, tz_dim_of(x->dims[axis]), step).value;
        if (y->dims[axis] > 1) place->strides[axis] *= step;
    }
}

/* The index that a forward slice starts at. */
static tz_value *emit_first_index(tz_grad *g, tz_value *start, tz_value *size) {
    start = tz_emit_as(g->b, start, TAZZA_INT64);
    start = tz_where(g, tz_with(g, "Less", start, 0), tz_add(g, start, size), start);
    return tz_binary(g, "Min", tz_with(g, "Max", start, 0), size);
}

/* True if the slice is one range, at a known place along an axis of known size. */
static bool is_part(tz_grad *g, const tz_axes *axes, int64_t count, tz_part *part) {
    const tz_fact *x = g->in[DATA]->fact, *y = g->out[0]->fact;
    for (int i = 0; i < count; i++) {
        const int axis = axes->at[i];
        const tz_dim start = tz_fact_element(g->in[STARTS]->fact, i);
        if (g->in[STEPS] && !tz_dim_is(tz_fact_element(g->in[STEPS]->fact, i), 1)) return false;
        if (tz_dim_equal(x->dims[axis], y->dims[axis])) continue;
        if (part->gradient || !tz_dim_is_const(start) || !tz_dim_is_const(x->dims[axis]) ||
            !tz_dim_is_const(y->dims[axis]) || !y->dims[axis].value)
            return false;
        const int64_t begin = first_index(g->b->arena, start, x->dims[axis], 1).value;
        *part = (tz_part){axis, begin, begin + y->dims[axis].value, g->dout[0]};
    }
    return part->gradient;
}

/* Pads with zeros along the axes that are taken in steps of one, and scatters along the others. */
static void slice_gradient(tz_grad *g) {
    tz_builder *b = g->b;
    tz_value *x = g->in[DATA], *y = g->out[0];
    const int64_t count = tz_fact_count(g->in[STARTS]->fact);
    if (count == TZ_UNKNOWN || (g->in[AXES] && !g->in[AXES]->fact->value)) {
        tz_gradient_of_move(g, TZ_INPUT(DATA));
        return;
    }
    const tz_axes axes =
        tz_axes_of_input(g->in[AXES] ? g->in[AXES]->fact->value : NULL, x->fact->rank);
    tz_part part = {0};
    if (is_part(g, &axes, count, &part)) {
        g->add_part(g, x, part);
        return;
    }
    tz_value *picked = x, *pads[2 * TZ_MAX_RANK];
    for (int i = 0; i < 2 * x->fact->rank; i++) pads[i] = TZ_INTS(b, 0);
    bool padded = false;
    for (int i = 0; i < count; i++) {
        const int axis = axes.at[i];
        tz_value *size = g->size(g, x, axis), *start = tz_entry_of(g, g->in[STARTS], i);
        if (g->in[STEPS] && !tz_dim_is(tz_fact_element(g->in[STEPS]->fact, i), 1)) {
            tz_value *end = tz_entry_of(g, g->in[ENDS], i), *step = tz_entry_of(g, g->in[STEPS], i);
            tz_value *indices =
                tz_emit(b, TZ_IN(tz_emit_count_to(b, size), start, end, NULL, step), "Slice");
            picked = tz_emit(b, TZ_IN(picked, indices), "Gather axis=%d", axis);
            continue;
        }
        pads[axis] = emit_first_index(g, start, size);
        pads[x->fact->rank + axis] = tz_sub(g, tz_sub(g, size, pads[axis]), g->size(g, y, axis));
        padded = true;
    }
    tz_value *d = g->dout[0];
    if (padded)
        d = tz_binary(g, "Pad", d,
                      tz_emit(b, (tz_inputs){pads, 2 * x->fact->rank}, "Concat axis=0"));
    g->add(g, picked, tz_reshaped(g, d, picked));
}

const tz_op tz_op_slice = {
    .name = "Slice",
    .schema = "(data: T, starts: Tind, ends: Tind, axes?: Tind, steps?: Tind) -> (output: T); "
              "T: any; Tind: index",
    .doc = "Takes start:end:step along each listed axis. Negative bounds count from the back, "
           "bounds outside the axis are clamped, and a negative step walks backwards.",
    .shape_inputs = TZ_INPUT(STARTS) | TZ_INPUT(ENDS) | TZ_INPUT(AXES) | TZ_INPUT(STEPS),
    .moved_inputs = TZ_INPUT(DATA),
    .infer = slice_infer,
    .reference = tz_reference_places,
    .places = slice_places,
    .gradient = TZ_GRADIENT(slice_gradient),
};
