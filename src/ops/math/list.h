#ifndef TZ_OPS_MATH_LIST_H
#define TZ_OPS_MATH_LIST_H

// clang-format off
#define TZ_MATH_OPS(X)
// clang-format on

#endif
