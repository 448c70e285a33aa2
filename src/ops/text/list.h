#ifndef TZ_OPS_TEXT_LIST_H
#define TZ_OPS_TEXT_LIST_H

// clang-format off
#define TZ_TEXT_OPS(X)
// clang-format on

#endif
