#ifndef TZ_OPS_REDUCE_LIST_H
#define TZ_OPS_REDUCE_LIST_H

// clang-format off
#define TZ_REDUCE_OPS(X) \
    X(arg_max) X(arg_min) X(cum_prod) X(cum_sum) X(log_cum_sum_exp) X(reduce_l1) X(reduce_l2) \
    X(reduce_log_sum) X(reduce_log_sum_exp) X(reduce_max) X(reduce_mean) X(reduce_min) \
    X(reduce_prod) X(reduce_sum) X(reduce_sum_square) X(top_k)
// clang-format on

#endif
