#ifndef TZ_OPS_NN_LIST_H
#define TZ_OPS_NN_LIST_H

// clang-format off
#define TZ_NN_OPS(X) \
    X(conv) \
    X(conv_transpose)
// clang-format on

#endif
