/* What the files of the quantiser share. */
#ifndef TZ_PASSES_QUANTIZER_PARTS_H
#define TZ_PASSES_QUANTIZER_PARTS_H

#include "passes/match.h"
#include "passes/quantizer/quantizer.h"

/* The product of two scales is still a normal float32. */
#define TZ_LEAST_SCALE 1e-12

/* Folds constants, paddings and normalisations into the layers, and adds no operator that ONNX
 * lacks. `b->graph` gets its facts. */
tazza_status tz_tidy_layers(tz_builder *b);

/* The weights of a product or a table, as [outer, channels, inner]. */
typedef struct tz_layer {
    const tz_value *weights;
    int axis; /* of the channels */
    int64_t channels;
} tz_layer;

/* Why the mode cannot quantise a Conv, Gemm or MatMul; NULL if it can, and then `out` is set. */
const char *tz_read_layer(const tz_node *node, tz_quantization mode, tz_layer *out);
bool tz_all_finite(const tz_data *floats);

/* Symmetric int8, with a scale for each channel. */
typedef struct tz_coded_weights {
    tz_value *codes, *scales, *zeros;
} tz_coded_weights;

/* No scale is below its entry in `floors`, unless that is NULL. With `by_columns`, the codes of a
 * matrix have a column for each channel. Layers that share weights share their codes. */
tz_coded_weights tz_code_weights(tz_quantizer *q, const tz_layer *layer, const double *floors,
                                 bool by_columns);
/* Names `value` after `source`, if that has a name, and returns it. */
tz_value *tz_name_after(tz_arena *arena, tz_value *value, const tz_value *source,
                        const char *suffix);

/* Chooses the activations that are to be bytes, and makes the probe. */
void tz_plan_static(tz_quantizer *q);
tazza_status tz_apply_static(tz_quantizer *q);

#endif
