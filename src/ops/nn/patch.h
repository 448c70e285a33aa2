/* Visiting the windows over an image one by one. */
#ifndef TZ_OPS_NN_PATCH_H
#define TZ_OPS_NN_PATCH_H

#include "ops/nn/window.h"

/* The taps of one window that lie inside the input. Each list has room for a whole channel. */
typedef struct tz_patch {
    int64_t *offsets; /* into one channel */
    int64_t *taps;    /* into one channel of a filter; or NULL */
    int64_t count;
    double padded_count; /* with the taps in the declared padding */
} tz_patch;

/* For the output at the multi-index `at`. */
void tz_find_patch(const tz_window *w, const int64_t *at, tz_patch *p);

#endif
