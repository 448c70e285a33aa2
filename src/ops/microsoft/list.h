#ifndef TZ_OPS_MICROSOFT_LIST_H
#define TZ_OPS_MICROSOFT_LIST_H

// clang-format off
#define TZ_MICROSOFT_OPS(X) \
    X(append_to_cache) \
    X(bias_gelu) \
    X(dequantize_n_bits) \
    X(dynamic_quantize_lstm) \
    X(dynamic_quantize_mat_mul) \
    X(embed_layer_normalization) \
    X(fast_gelu) \
    X(gather_block_quantized) \
    X(group_query_attention) \
    X(mat_mul_bnb4) \
    X(mat_mul_integer_to_float) \
    X(mat_mul_n_bits) \
    X(ms_attention) \
    X(ms_dequantize_linear) \
    X(ms_fused_conv) \
    X(ms_fused_gemm) \
    X(ms_fused_mat_mul) \
    X(ms_gelu) \
    X(ms_quantize_linear) \
    X(ms_rotary_embedding) \
    X(multi_head_attention) \
    X(qattention) \
    X(qembed_layer_normalization) \
    X(qgemm) \
    X(qlinear_add) \
    X(qlinear_average_pool) \
    X(qlinear_concat) \
    X(qlinear_global_average_pool) \
    X(qlinear_leaky_relu) \
    X(qlinear_mul) \
    X(qlinear_sigmoid) \
    X(qlinear_softmax) \
    X(qlinear_where) \
    X(quick_gelu) \
    X(simplified_layer_normalization) \
    X(skip_layer_normalization) \
    X(skip_simplified_layer_normalization)
// clang-format on

#endif
