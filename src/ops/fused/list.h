#ifndef TZ_OPS_FUSED_LIST_H
#define TZ_OPS_FUSED_LIST_H

// clang-format off
#define TZ_FUSED_OPS(X) \
    X(attend)
// clang-format on

#endif
