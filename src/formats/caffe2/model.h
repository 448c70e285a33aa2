/* A predict net with its weights, from which a graph can be made for any inputs. */
#ifndef TZ_FORMATS_CAFFE2_MODEL_H
#define TZ_FORMATS_CAFFE2_MODEL_H

#include "formats/caffe2/translate.h"
#include "formats/template.h"

typedef struct tz_c2_input {
    const char *name;
    const tz_data *fallback; /* or NULL */
} tz_c2_input;

typedef struct tz_c2_model {
    tz_template as_template;
    tazza_string encoded; /* the net, in binary */
    tz_c2_net net;
    TZ_LIST(tz_c2_input) inputs; /* those with a default last */
    TZ_LIST(tz_c2_port) weights;
    tz_c2_names outputs;
} tz_c2_model;

/* Completes a model's template, and makes the graph for the likeliest inputs. It fails only for a
 * reason that does not depend on them. */
tazza_status tz_c2_model_finish(tz_arena *arena, tz_c2_model *model, tz_graph **out,
                                tazza_error *err);

#endif
