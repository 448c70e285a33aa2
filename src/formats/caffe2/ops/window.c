#include "formats/caffe2/ops/window.h"

static const char *const axis_ends[] = {"h", "w", NULL}, *const side_ends[] = {"t", "l", "b", "r",
                                                                               NULL};

/* Reads NAMEs into `out`, and returns how many numbers that gave. NAME, or NAME_end for each end,
 * gives those that the list lacks. */
static int read_sizes(tz_c2_context *c, const char *name, const char *const *ends, int64_t *out,
                      int most) {
    tz_arena *arena = c->b->arena;
    int count = 0, given = 0;
    for (; ends[count]; count++)
        given += tz_c2_has(c, tz_format(arena, "%s_%s", name, ends[count]));
    bool single = tz_c2_has(c, name);
    int64_t listed = 0;
    const int64_t *list = tz_c2_ints(c, tz_format(arena, "%ss", name), &listed);
    if (!tz_c2_expect(c, listed <= most, "%ss has over %d numbers", name, most)) return 0;
    for (int i = 0; i < listed; i++)
        if (tz_c2_expect(c, list[i] == (int32_t)list[i], "%ss holds too large a number", name))
            out[i] = list[i];
    if (!single && given < count) return (int)listed;
    for (int64_t i = listed; i < count; i++)
        out[i] = tz_c2_int(c, single ? name : tz_format(arena, "%s_%s", name, ends[i]), 0);
    return count;
}

/* Tells whether they were given. */
static bool read_or_fill(tz_c2_context *c, const char *name, const char *const *ends, int64_t *out,
                         int count, int64_t fallback) {
    int found = read_sizes(c, name, ends, out, count > 4 ? count : 4);
    tz_c2_expect(c, !found || found == count, "it has %d %ss; expected %d", found, name, count);
    for (int i = 0; !found && i < count; i++) out[i] = fallback;
    return found;
}

tz_c2_window tz_c2_window_read(tz_c2_context *c) {
    tz_c2_window w = {0};
    w.rank = read_sizes(c, "kernel", axis_ends, w.kernel, TZ_MAX_RANK - 2);
    if (!w.rank) w.rank = 2;
    read_or_fill(c, "stride", axis_ends, w.strides, w.rank, 1);
    read_or_fill(c, "dilation", axis_ends, w.dilations, w.rank, 1);
    read_or_fill(c, "adj", axis_ends, w.adjs, w.rank, 0);
    bool padded = read_or_fill(c, "pad", side_ends, w.pads, 2 * w.rank, 0);
    int64_t padding = tz_c2_int(c, "legacy_pad", TZ_C2_PAD_GIVEN);
    if (tz_c2_expect(c, padding >= 0 && padding <= TZ_C2_PAD_CAFFE,
                     "legacy_pad is %lld; expected 0 to 3", (long long)padding))
        w.padding = (tz_c2_padding)padding;
    tz_c2_expect(c, !padded || (w.padding != TZ_C2_PAD_VALID && w.padding != TZ_C2_PAD_SAME),
                 "it has pads as well as legacy_pad=%d, which decides them", w.padding);
    /* Enough to round up, but never so much that a window would lie wholly in the padding. */
    for (int i = 0; w.padding == TZ_C2_PAD_CAFFE && i < w.rank; i++)
        w.pads[w.rank + i] = tz_min(w.pads[i] + w.strides[i] - 1, tz_max(w.kernel[i] - 1, 0));
    return w;
}

bool tz_c2_window_fits(tz_c2_context *c, const tz_c2_window *w) {
    for (int i = 0; i < w->rank; i++)
        tz_c2_expect(c, w->kernel[i] > 0, "it needs a kernel size of 1 or more as an argument");
    return tz_c2_expect_rank(c, 0, w->rank + 2, w->rank + 2);
}

const char *tz_c2_window_attributes(tz_c2_context *c, const tz_c2_window *w) {
    bool same = w->padding == TZ_C2_PAD_SAME;
    return tz_format(c->b->arena, "kernel_shape=%s strides=%s %s=%s",
                     tz_c2_list(c, w->kernel, w->rank), tz_c2_list(c, w->strides, w->rank),
                     same ? "auto_pad" : "pads",
                     same ? "SAME_UPPER" : tz_c2_list(c, w->pads, 2 * (int64_t)w->rank));
}
