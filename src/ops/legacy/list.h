#ifndef TZ_OPS_LEGACY_LIST_H
#define TZ_OPS_LEGACY_LIST_H

// clang-format off
#define TZ_LEGACY_OPS(X)
// clang-format on

#endif
