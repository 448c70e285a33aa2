/* Writing the leaves of an ONNX file: tensors, types and attribute values. */
#ifndef TZ_FORMATS_ONNX_ENCODE_H
#define TZ_FORMATS_ONNX_ENCODE_H

#include "formats/encoder.h"
#include "formats/onnx/fields.h"
#include "graph/graph.h"

/* A file that takes the elements of large tensors. */
typedef struct tz_onnx_weights {
    tz_file *file;
    const char *location;
    size_t size;
} tz_onnx_weights;

/* Puts the fields of a TensorProto. `name` and `weights` may be NULL. */
void tz_onnx_put_tensor(tz_encoder *e, const tz_data *tensor, const char *name,
                        tz_onnx_weights *weights);
/* Puts a TypeProto as `field`, unless the fact, which is as in tz_signature, says too little. */
void tz_onnx_put_type(tz_encoder *e, int field, const tz_fact *fact);
/* Puts the name and kind of an AttributeProto, and its value unless that is a graph. */
void tz_onnx_put_attr(tz_encoder *e, const tz_attr *attr);
void tz_onnx_put_entry(tz_encoder *e, int field, const char *key, const char *value);

#endif
