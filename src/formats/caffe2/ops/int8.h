/* What the operators on Int8 blobs share. */
#ifndef TZ_FORMATS_CAFFE2_OPS_INT8_H
#define TZ_FORMATS_CAFFE2_OPS_INT8_H

#include "formats/caffe2/formula.h"

#define TZ_C2_INT8_ARGUMENTS                        \
    "Y_scale: float = 1: the scale of the output\n" \
    "Y_zero_point: int = 0: the code that stands for 0 there\n"
#define TZ_C2_INT8_ORDER "order: string: must be NHWC\n"
#define TZ_C2_INT8_WINDOW \
    "kernel: int: the window; it and the other arguments are as for floats\n" TZ_C2_INT8_ORDER

/* Gives output 0 the scale and zero point in the arguments, and returns them. */
tz_c2_int8 tz_c2_int8_result(tz_c2_context *c);
/* Refuses any input that is no Int8 blob. */
bool tz_c2_int8_inputs(tz_c2_context *c);
/* Likewise, and any order but NHWC, and an input 0 that is not 4-D. */
bool tz_c2_int8_images(tz_c2_context *c);

tz_value *tz_c2_int8_scale(tz_c2_context *c, tz_c2_int8 blob);
tz_value *tz_c2_int8_zero(tz_c2_context *c, tz_c2_int8 blob);

/* Sets output 0 to these codes; if the operator's name ends in Relu, after that. */
void tz_c2_int8_set_codes(tz_c2_context *c, tz_value *codes);
/* The same, for real numbers, which it quantises. */
void tz_c2_int8_set_reals(tz_c2_context *c, tz_value *reals);

#endif
