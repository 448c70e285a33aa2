/* The sliding window of TFLite's convolutions and pools, in ONNX's terms. */
#ifndef TZ_FORMATS_TFLITE_WINDOWS_H
#define TZ_FORMATS_TFLITE_WINDOWS_H

#include "formats/tflite/emit.h"

enum { TZ_TFL_MAX_SPATIAL = 3 };

typedef struct tz_tfl_window {
    int rank;
    bool same; /* else it has no padding */
    int64_t kernel[TZ_TFL_MAX_SPATIAL], stride[TZ_TFL_MAX_SPATIAL], dilation[TZ_TFL_MAX_SPATIAL];
} tz_tfl_window;

/* Options list a window's sizes as width and height, or as depth, width and height. */
void tz_tfl_read_sizes(tz_builder *b, const tz_tfl_node *n, int slot, int rank, int fallback,
                       int64_t *sizes);
/* Adds ` name=[a,b]`. */
void tz_tfl_spell_ints(tz_label *label, const char *name, const int64_t *values, int count);
/* The attributes that slide a window over `x`, whose channels are last. */
tz_label tz_tfl_spell_window(const tz_tfl_window *w, const tz_value *x);

#endif
