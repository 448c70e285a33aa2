#ifndef TZ_OPS_RANDOM_LIST_H
#define TZ_OPS_RANDOM_LIST_H

// clang-format off
#define TZ_RANDOM_OPS(X)
// clang-format on

#endif
