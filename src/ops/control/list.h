#ifndef TZ_OPS_CONTROL_LIST_H
#define TZ_OPS_CONTROL_LIST_H

// clang-format off
#define TZ_CONTROL_OPS(X)
// clang-format on

#endif
