#ifndef TZ_OPS_NN_LIST_H
#define TZ_OPS_NN_LIST_H

// clang-format off
#define TZ_NN_OPS(X) \
    X(average_pool) \
    X(batch_normalization) \
    X(conv) \
    X(conv_transpose) \
    X(global_average_pool) \
    X(global_lp_pool) \
    X(global_max_pool) \
    X(group_normalization) \
    X(hardmax) \
    X(instance_normalization) \
    X(layer_normalization) \
    X(log_softmax) \
    X(lp_normalization) \
    X(lp_pool) \
    X(lrn) \
    X(max_pool) \
    X(max_unpool) \
    X(rms_normalization) \
    X(softmax)
// clang-format on

#endif
