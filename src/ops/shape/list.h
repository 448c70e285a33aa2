#ifndef TZ_OPS_SHAPE_LIST_H
#define TZ_OPS_SHAPE_LIST_H

// clang-format off
#define TZ_SHAPE_OPS(X)
// clang-format on

#endif
