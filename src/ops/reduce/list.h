#ifndef TZ_OPS_REDUCE_LIST_H
#define TZ_OPS_REDUCE_LIST_H

// clang-format off
#define TZ_REDUCE_OPS(X)
// clang-format on

#endif
