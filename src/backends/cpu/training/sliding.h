/* A window that slides over a batch of channels-last images, and the patches that it covers. A
 * patch is a row of [tap, channel of a group]. */
#ifndef TZ_BACKENDS_CPU_TRAINING_SLIDING_H
#define TZ_BACKENDS_CPU_TRAINING_SLIDING_H

#include "backends/cpu/training/panel.h"

typedef struct tz_sliding {
    tz_window window; /* of two axes or more */
    int64_t batch, channels, filters;
    int64_t inputs, outputs; /* pixels of an image */
    /* A depthwise convolution counts as one group, with one filter of all channels. */
    bool is_depthwise;
    int64_t groups, depth, maps; /* channels and filters of a group */
    int64_t taps, run;     /* a run is the floats of a patch that are contiguous in an image */
    const int64_t *shifts; /* for each run and axis, where it lies for the first output */
} tz_sliding;

/* `w` is the shape of the weights, or NULL for a pool, which has no patches. */
tz_sliding tz_sliding_make(tz_arena *arena, tz_window window, const tz_data *x, const tz_data *w,
                           int64_t groups);

/* Some pixels of the output, counted over the whole batch, and some columns of their patches. */
typedef struct tz_patches {
    tz_interval pixels, columns;
    int64_t group;
    tz_interval lines; /* along the input's first axis; all others count as padding */
    int64_t pitch;     /* for tz_runs */
} tz_patches;

/* `line` counts floats of the input; `pixel` and `column` count from the start of the patches. */
typedef void tz_run_visitor(const void *argument, const tz_runs *runs, int64_t line, int64_t pixel,
                            int64_t column);
void tz_visit_runs(const tz_sliding *s, const tz_patches *patches, tz_run_visitor *visit,
                   const void *argument);

/* Plans to fetch about what these outputs, and none before them, read of the images, unless the
 * window skips some of that. */
void tz_fetch_lines(tz_fetches *fetches, const tz_sliding *s, tz_interval pixels,
                    const float *images);

/* The sweep of the convolution, of two axes and no stride, that takes dY to dX by flipped filters.
 */
tz_sweep tz_sweep_backwards(const tz_sliding *s);
bool tz_has_unit_strides(const tz_sliding *s);

#endif
