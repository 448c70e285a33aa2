#ifndef TZ_OPS_CONTROL_LIST_H
#define TZ_OPS_CONTROL_LIST_H

// clang-format off
#define TZ_CONTROL_OPS(X) \
    X(assert) \
    X(assert_equal) \
    X(assert_sizes) \
    X(if) \
    X(loop) \
    X(scan) \
    X(sequence_map)
// clang-format on

#endif
