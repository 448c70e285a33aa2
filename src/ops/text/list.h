#ifndef TZ_OPS_TEXT_LIST_H
#define TZ_OPS_TEXT_LIST_H

// clang-format off
#define TZ_TEXT_OPS(X) \
    X(regex_full_match) X(string_concat) X(string_normalizer) X(string_split) X(tf_idf_vectorizer)
// clang-format on

#endif
