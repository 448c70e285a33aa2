#include "formats/mindir/primitives/window.h"

/* A list with an entry for every axis has the spatial ones where its format puts them. */
static tz_mir_ints spatial(tz_mir_call *c, const tz_mir_window *w, const char *name) {
    tz_mir_ints all = tz_mir_list(c, name);
    if (!w->channels_last || all.count != w->axes + 2 || all.at[all.count - 1] != 1)
        return tz_mir_spatial(c, name, w->axes);
    for (int i = 0; i < w->axes; i++) all.at[i] = all.at[i + 1];
    all.count = w->axes;
    return all;
}

/* Either one number for both ends of each axis, or with "pad" a pair. */
static tz_mir_ints read_pads(tz_mir_call *c, int axes) {
    const tz_mir_ints pairs = tz_mir_list(c, "pad");
    const bool paired = pairs.count == 2 * axes, listed = tz_mir_list(c, "padding").count;
    const tz_mir_ints both = listed ? tz_mir_spatial(c, "padding", axes) : (tz_mir_ints){0};
    tz_mir_ints pads = {.count = 2 * axes};
    for (int i = 0; i < 2 * axes; i++)
        pads.at[i % 2 * axes + i / 2] = listed ? both.at[i / 2] : pairs.at[paired ? i : 0];
    return pads;
}

tz_mir_window tz_mir_window_open(tz_mir_call *c, int axes, const tz_value *weights) {
    tz_mir_window w = {tz_mir_tensor(c, "x"), .channels_last = tz_mir_channels_last(c),
                       .axes = axes};
    w.unbatched = w.x->fact->rank == axes + 1;
    if (w.unbatched) w.x = OP(c, "Unsqueeze", w.x, INTS(c, 0));
    if (w.channels_last) w.x = tz_mir_move_axis(c, w.x, tz_mir_rank(c, w.x, 2) - 1, 1);
    w.kernel = weights ? (tz_mir_ints){.count = axes} : spatial(c, &w, "kernel");
    for (int i = 0; weights && i < axes; i++) w.kernel.at[i] = tz_mir_fixed_size(c, weights, 2 + i);
    w.strides = tz_mir_list(c, "stride").count ? spatial(c, &w, "stride") : w.kernel;
    w.dilations = spatial(c, &w, "dilation");
    for (int i = 0; i < axes; i++) {
        if (w.strides.at[i] > 0 && w.dilations.at[i] > 0 && w.kernel.at[i] > 0) continue;
        tz_builder_fail(c->b, TAZZA_BAD_MODEL,
                        "its kernel, strides and dilations must be positive");
        w.strides.at[i] = 1;
    }
    const int mode = tz_mir_choice(c, "pad_mode", "pad same valid calculated");
    w.padding = mode > TZ_MIR_VALID ? TZ_MIR_PAD : (tz_mir_padding)mode;
    w.pads = w.padding == TZ_MIR_PAD ? read_pads(c, axes) : (tz_mir_ints){.count = 2 * axes};
    return w;
}

/* "same" is spelt out where it can be, since some runtimes refuse it with dilations. */
const char *tz_mir_window_spell(tz_mir_call *c, const tz_mir_window *w) {
    tz_mir_ints pads = w->pads;
    bool known = true, dilated = false;
    for (int i = 0; i < w->axes; i++) {
        dilated |= w->dilations.at[i] != 1;
        if (w->padding != TZ_MIR_SAME) continue;
        const tz_dim size = tz_known_size(w->x, 2 + i);
        const int64_t stride = w->strides.at[i];
        known &= stride == 1 || tz_dim_is_const(size);
        const int64_t last =
            tz_dim_is_const(size) && size.value > 0 ? (size.value - 1) % stride + 1 : 1;
        const int64_t total = tz_max(tz_mir_reach(w, i) - last, 0);
        pads.at[i] = total / 2;
        pads.at[w->axes + i] = total - total / 2;
    }
    return tz_format(c->r->scratch, "kernel_shape=%s strides=%s%s%s %s%s",
                     tz_mir_spell(w->kernel).text, tz_mir_spell(w->strides).text,
                     dilated ? " dilations=" : "", dilated ? tz_mir_spell(w->dilations).text : "",
                     known ? "pads=" : "auto_pad=SAME_UPPER", known ? tz_mir_spell(pads).text : "");
}

tz_value *tz_mir_window_close(tz_mir_call *c, const tz_mir_window *w, tz_value *y) {
    if (w->channels_last) y = tz_mir_move_axis(c, y, 1, w->axes + 1);
    return w->unbatched ? OP(c, "Squeeze", y, INTS(c, 0)) : y;
}
