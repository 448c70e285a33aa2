#ifndef TZ_OPS_QUANT_LIST_H
#define TZ_OPS_QUANT_LIST_H

// clang-format off
#define TZ_QUANT_OPS(X)
// clang-format on

#endif
