/* The FlexBuffer maps that hold the options of custom operators. */
#ifndef TZ_FORMATS_TFLITE_FLEXBUFFER_H
#define TZ_FORMATS_TFLITE_FLEXBUFFER_H

#include "base/status.h"

/* The number or bool under `key`. NaN if there is none, or if the bytes are not such a map. */
double tz_flex_number(tazza_string map, const char *key);

#endif
