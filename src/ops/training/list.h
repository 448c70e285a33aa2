#ifndef TZ_OPS_TRAINING_LIST_H
#define TZ_OPS_TRAINING_LIST_H

// clang-format off
#define TZ_TRAINING_OPS(X) \
    X(adagrad) X(adam) X(momentum)
// clang-format on

#endif
