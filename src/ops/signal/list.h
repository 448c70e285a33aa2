#ifndef TZ_OPS_SIGNAL_LIST_H
#define TZ_OPS_SIGNAL_LIST_H

// clang-format off
#define TZ_SIGNAL_OPS(X)
// clang-format on

#endif
