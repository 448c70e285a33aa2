#ifndef TZ_OPS_RANDOM_LIST_H
#define TZ_OPS_RANDOM_LIST_H

// clang-format off
#define TZ_RANDOM_OPS(X) \
    X(bernoulli) X(dropout) X(multinomial) X(random_normal) X(random_normal_like) \
    X(random_uniform) X(random_uniform_like) X(training_dropout)
// clang-format on

#endif
