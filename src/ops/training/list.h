#ifndef TZ_OPS_TRAINING_LIST_H
#define TZ_OPS_TRAINING_LIST_H

// clang-format off
#define TZ_TRAINING_OPS(X) \
    X(batch_norm_grad) X(layer_norm_grad) X(recall_gates) \
    X(average_pool_grad) X(conv_grad_input) X(conv_grad_weight) X(max_pool_grad) \
    X(adagrad) X(adam) X(momentum)
// clang-format on

#endif
