/* The way into the ONNX reader. */
#ifndef TZ_FORMATS_ONNX_ONNX_H
#define TZ_FORMATS_ONNX_ONNX_H

#include "formats/formats.h"

/* True also for the start of a model, so that a cut-off or damaged one is reported as that. */
bool tz_is_onnx_model(tazza_string file);
bool tz_is_onnx_tensor(tazza_string file);

tazza_status tz_read_onnx(tz_arena *arena, const tz_source *source, tz_document *out,
                          tazza_error *err);

#endif
