/* From a float32 graph to one with 8-bit weights, in ONNX's own operators. The steps are
 * tz_quantizer_create, then tz_quantizer_observe for each run of `probe`, then
 * tz_quantizer_finish. */
#ifndef TZ_PASSES_QUANTIZER_QUANTIZER_H
#define TZ_PASSES_QUANTIZER_QUANTIZER_H

#include "base/table.h"
#include "infer/infer.h"

typedef enum tz_quantization {
    TZ_QUANTIZE_DYNAMIC, /* each run finds the ranges of its activations */
    TZ_QUANTIZE_STATIC,  /* calibration does */
} tz_quantization;

/* So many layers of one operator were treated alike. */
typedef struct tz_tally {
    const char *op;
    const char *reason; /* why they were left; NULL if they were quantised */
    size_t count;
} tz_tally;

typedef struct tz_quantizer {
    tz_quantization mode;
    /* An inferred graph whose outputs are the activations that need a range; NULL if none does. */
    const tz_graph *probe;
    TZ_LIST(tz_tally) tallies;
    size_t skipped_values; /* NaNs and infinities, which ranges ignore */
    size_t empty_ranges;   /* of activations that were always zero */

    tz_builder b;
    tz_table weights;     /* to tz_coded_weights */
    tz_table activations; /* from the id of a value to what the mode keeps on it */
    TZ_LIST(struct tz_activation *) probed;
} tz_quantizer;

/* `graph` is left as it is, and lends its constants. Fails if it has nothing to quantise. */
tazza_status tz_quantizer_create(tz_arena *arena, const tz_graph *graph, tz_quantization mode,
                                 tz_quantizer **out, tazza_error *err);
/* Widens the ranges to hold the outputs of one run of the probe. */
void tz_quantizer_observe(tz_quantizer *q, tz_data *const *outputs);
/* The result is still to be inferred. */
tazza_status tz_quantizer_finish(tz_quantizer *q, tz_graph **out);

#endif
