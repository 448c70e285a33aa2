#ifndef TZ_OPS_LINALG_LIST_H
#define TZ_OPS_LINALG_LIST_H

// clang-format off
#define TZ_LINALG_OPS(X)
// clang-format on

#endif
