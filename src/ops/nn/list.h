#ifndef TZ_OPS_NN_LIST_H
#define TZ_OPS_NN_LIST_H

// clang-format off
#define TZ_NN_OPS(X) \
    X(attention) \
    X(average_pool) \
    X(batch_normalization) \
    X(causal_conv_with_state) \
    X(conv) \
    X(conv_transpose) \
    X(deform_conv) \
    X(flex_attention) \
    X(global_average_pool) \
    X(global_lp_pool) \
    X(global_max_pool) \
    X(group_normalization) \
    X(gru) \
    X(hardmax) \
    X(instance_normalization) \
    X(layer_normalization) \
    X(linear_attention) \
    X(log_softmax) \
    X(lp_normalization) \
    X(lp_pool) \
    X(lrn) \
    X(lstm) \
    X(max_pool) \
    X(max_unpool) \
    X(mean_variance_normalization) \
    X(negative_log_likelihood_loss) \
    X(rms_normalization) \
    X(rnn) \
    X(rotary_embedding) \
    X(softmax) \
    X(softmax_cross_entropy_loss)
// clang-format on

#endif
