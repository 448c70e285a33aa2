#ifndef TZ_OPS_ML_LIST_H
#define TZ_OPS_ML_LIST_H

// clang-format off
#define TZ_ML_OPS(X)
// clang-format on

#endif
