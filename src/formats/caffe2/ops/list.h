/* The files of this folder that hold schemas, in the order of the manual. */
#ifndef TZ_FORMATS_CAFFE2_OPS_LIST_H
#define TZ_FORMATS_CAFFE2_OPS_LIST_H

// clang-format off
#define TZ_C2_FAMILIES(X) \
    X(utility) \
    X(activations) \
    /* the end */
// clang-format on

#endif
