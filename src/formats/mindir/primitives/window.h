/* The window of a convolution or a pool. */
#ifndef TZ_FORMATS_MINDIR_PRIMITIVES_WINDOW_H
#define TZ_FORMATS_MINDIR_PRIMITIVES_WINDOW_H

#include "formats/mindir/call.h"

enum { TZ_MIR_MAX_SPATIAL = 3 };
typedef enum tz_mir_padding { TZ_MIR_PAD, TZ_MIR_SAME, TZ_MIR_VALID } tz_mir_padding;

typedef struct tz_mir_window {
    tz_value *x; /* with a batch axis, and its channels first */
    bool unbatched, channels_last;
    int axes;
    tz_mir_padding padding;
    tz_mir_ints kernel, strides, dilations;
    tz_mir_ints pads; /* those before each axis, and then those after */
} tz_mir_window;

/* From the arguments x, format, kernel, stride, dilation, pad_mode and pad; and the kernel from the
 * weights, unless they are NULL. */
tz_mir_window tz_mir_window_open(tz_mir_call *c, int axes, const tz_value *weights);
/* The extent of the dilated kernel. */
static inline int64_t tz_mir_reach(const tz_mir_window *w, int axis) {
    return (w->kernel.at[axis] - 1) * w->dilations.at[axis] + 1;
}
/* ONNX's attributes for it. */
const char *tz_mir_window_spell(tz_mir_call *c, const tz_mir_window *w);
/* A result, in the layout of the argument x. */
tz_value *tz_mir_window_close(tz_mir_call *c, const tz_mir_window *w, tz_value *y);

#endif
