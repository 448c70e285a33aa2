/* The FlexBuffer maps that hold the options of custom operators. */
#ifndef TZ_FORMATS_TFLITE_FLEXBUFFER_H
#define TZ_FORMATS_TFLITE_FLEXBUFFER_H

#include "base/status.h"

/* The number or bool under `key`. NaN if there is none, or if the bytes are not such a map. */
double tz_flex_number(tazza_string map, const char *key);
/* The same for an item of the vector under `key`. */
double tz_flex_item(tazza_string map, const char *key, int index);
/* Whether that string is under `key`. */
bool tz_flex_is(tazza_string map, const char *key, const char *text);

#endif
