#ifndef TZ_OPS_SEQUENCE_LIST_H
#define TZ_OPS_SEQUENCE_LIST_H

// clang-format off
#define TZ_SEQUENCE_OPS(X) \
    X(concat_from_sequence) \
    X(optional) \
    X(optional_get_element) \
    X(optional_has_element) \
    X(sequence_at) \
    X(sequence_construct) \
    X(sequence_empty) \
    X(sequence_erase) \
    X(sequence_insert) \
    X(sequence_length) \
    X(split_to_sequence)
// clang-format on

#endif
