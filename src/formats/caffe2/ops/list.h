/* The files of this folder that hold schemas, in the order of the manual. */
#ifndef TZ_FORMATS_CAFFE2_OPS_LIST_H
#define TZ_FORMATS_CAFFE2_OPS_LIST_H

#ifdef TZ_SMALL
#define TZ_C2_CLUSTER_FAMILY(X)
#define TZ_C2_TRAINING_FAMILIES(X)
#else
#define TZ_C2_CLUSTER_FAMILY(X) X(cluster)
#define TZ_C2_TRAINING_FAMILIES(X) X(row_optimizers) X(training)
#endif

// clang-format off
#define TZ_C2_FAMILIES(X) \
    X(fillers) \
    X(utility) \
    X(elementwise) \
    X(comparisons) \
    X(activations) \
    X(convolution) \
    X(images) \
    X(stylizer) \
    X(products) \
    X(normalization) \
    X(reductions) \
    X(shapes) \
    X(indexing) \
    X(segments) \
    X(losses) \
    X(optimizers) \
    X(learning_rate) \
    TZ_C2_TRAINING_FAMILIES(X) \
    X(control) \
    X(detection) \
    X(int8) \
    X(int8_products) \
    X(counting) \
    X(databases) \
    TZ_C2_CLUSTER_FAMILY(X) \
    /* the end */
// clang-format on

#endif
