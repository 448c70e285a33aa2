#ifndef TZ_OPS_MICROSOFT_LIST_H
#define TZ_OPS_MICROSOFT_LIST_H

// clang-format off
#define TZ_MICROSOFT_OPS(X)
// clang-format on

#endif
