#ifndef TZ_OPS_IMAGE_LIST_H
#define TZ_OPS_IMAGE_LIST_H

// clang-format off
#define TZ_IMAGE_OPS(X)
// clang-format on

#endif
