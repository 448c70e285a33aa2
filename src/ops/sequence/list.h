#ifndef TZ_OPS_SEQUENCE_LIST_H
#define TZ_OPS_SEQUENCE_LIST_H

// clang-format off
#define TZ_SEQUENCE_OPS(X)
// clang-format on

#endif
