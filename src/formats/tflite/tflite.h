/* Reading TFLite models. */
#ifndef TZ_FORMATS_TFLITE_TFLITE_H
#define TZ_FORMATS_TFLITE_TFLITE_H

#include "formats/formats.h"

bool tz_is_tflite_model(tazza_string file);
tazza_status tz_read_tflite(tz_arena *arena, const tz_source *source, tz_document *out,
                            tazza_error *err);

#endif
