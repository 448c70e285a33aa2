#ifndef TZ_OPS_LINALG_LIST_H
#define TZ_OPS_LINALG_LIST_H

// clang-format off
#define TZ_LINALG_OPS(X) \
    X(det) X(diagonal) X(einsum) X(gemm) X(grouped_matmul) X(matmul)
// clang-format on

#endif
