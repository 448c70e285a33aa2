#ifndef TZ_OPS_LEGACY_LIST_H
#define TZ_OPS_LEGACY_LIST_H

// clang-format off
#define TZ_LEGACY_OPS(X) \
    X(align_axes) X(class_encoder) X(flat_hardmax) X(flat_log_softmax) X(flat_softmax)
// clang-format on

#endif
