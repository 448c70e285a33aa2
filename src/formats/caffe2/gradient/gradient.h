/* Caffe2's gradient operators. None has a formula: each rebuilds its forward operator from the
 * blobs that it is given, and the gradient pass differentiates that. */
#ifndef TZ_FORMATS_CAFFE2_GRADIENT_GRADIENT_H
#define TZ_FORMATS_CAFFE2_GRADIENT_GRADIENT_H

#include "formats/caffe2/schema.h"

/* NULL past the last. */
const tz_c2_schema *tz_c2_gradient_at(size_t index);
/* NULL if there is none of that name. */
const tz_c2_schema *tz_c2_gradient_find(const char *name);
/* The `translate` of them all. */
void tz_c2_translate_gradient(tz_c2_context *c);

/* Adds the forms to the manual entry of a gradient operator, or of its forward one. tazza.caffe2
 * reads them there, to add gradient operators to a net. */
void tz_c2_gradient_describe(tz_text *text, const char *name);

#endif
