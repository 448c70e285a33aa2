#ifndef TZ_OPS_FUSED_LIST_H
#define TZ_OPS_FUSED_LIST_H

// clang-format off
#define TZ_FUSED_OPS(X) \
    X(attend) X(attend_grad)
// clang-format on

#endif
