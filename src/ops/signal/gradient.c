/* The gradient of a Fourier transform is the transform the other way. */
#include "ops/signal/gradient.h"

#include "ops/derivatives.h"

static tz_value *as_size(tz_grad *g, tz_value *number) {
    return tz_entry_of(g, tz_emit_as(g->b, number, TAZZA_INT64), 0);
}

/* How often each bin of a one-sided spectrum occurs in the whole one. */
static tz_value *count_bins(tz_grad *g, tz_value *length, int later_axes) {
    tz_value *twice = tz_with(g, "Mul", tz_emit_count_to(g->b, length), 2);
    tz_value *mirrored =
        tz_binary(g, "And", tz_with(g, "Greater", twice, 0), tz_binary(g, "Less", twice, length));
    const tazza_dtype dtype = g->in[0]->fact->dtype;
    tz_value *counts =
        tz_add(g, tz_emit_as(g->b, tz_binary(g, "LessOrEqual", twice, length), dtype),
               tz_emit_as(g->b, mirrored, dtype));
    return tz_binary(g, "Unsqueeze", counts,
                     tz_emit_axes(g->b, tz_axes_between(1, 1 + later_axes)));
}

void tz_dft_gradient(tz_grad *g) {
    tz_builder *b = g->b;
    tz_value *x = g->in[0];
    const tz_dim asked = g->in[2] ? tz_fact_element(g->in[2]->fact, 0) : tz_dim_of(-2);
    if (!tz_dim_is_const(asked)) {
        g->refuse(g, "along an axis that only a run knows");
        return;
    }
    const int last = x->fact->rank - 1, axis = tz_axis(asked.value, last + 1);
    const bool inverse = tz_attr_int(g->node, "inverse");
    const bool to_real = inverse && tz_attr_int(g->node, "onesided");
    tz_value *length = g->in[1] ? as_size(g, g->in[1]) : g->size(g, to_real ? g->out[0] : x, axis);
    tz_value *scalar = tz_binary(g, "Squeeze", length, TZ_INTS(b, 0));
    tz_value *d = tz_emit(b, TZ_IN(g->dout[0], scalar, g->in[2]), "DFT inverse=%d", !inverse);
    d = tz_binary(g, inverse ? "Div" : "Mul", d, tz_emit_as(b, length, x->fact->dtype));
    if (to_real) d = tz_mul(g, d, count_bins(g, length, last - axis));
    tz_value *pads = tz_emit(b,
                             TZ_IN(TZ_INTS(b, 0, 0), tz_sub(g, g->size(g, x, axis), length),
                                   tz_with(g, "Sub", g->size(g, x, last), 2)),
                             "Concat axis=0");
    tz_grad_add(g, 0, tz_emit(b, TZ_IN(d, pads, NULL, TZ_INTS(b, axis, last)), "Pad"));
}

void tz_stft_gradient(tz_grad *g) {
    tz_builder *b = g->b;
    tz_value *x = g->in[0], *window = g->in[2], *one = TZ_INTS(b, 1);
    tz_value *length = g->in[3] ? as_size(g, g->in[3])
                       : window ? g->size(g, window, 0)
                                : g->size(g, x, 1);
    tz_value *starts =
        tz_mul(g, tz_emit_count_to(b, g->size(g, g->out[0], 1)), as_size(g, g->in[1]));
    tz_value *places =
        tz_add(g, tz_binary(g, "Unsqueeze", starts, one), tz_emit_count_to(b, length));
    if (x->fact->rank == 2) x = tz_binary(g, "Unsqueeze", x, TZ_INTS(b, 2));
    tz_value *frames = tz_binary(g, "Gather axis=1", x, places);
    if (window) frames = tz_mul(g, frames, tz_binary(g, "Unsqueeze", window, one));
    tz_grad_as(g, tz_emit_with(b, &tz_op_dft, TZ_IN(frames), g->node, "onesided"));
}
