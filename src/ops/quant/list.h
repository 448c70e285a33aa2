#ifndef TZ_OPS_QUANT_LIST_H
#define TZ_OPS_QUANT_LIST_H

// clang-format off
#define TZ_QUANT_OPS(X) \
    X(conv_integer) X(dequantize_linear) X(dequantize_packed) X(dynamic_quantize_linear) \
    X(byte_table) X(matmul_integer) X(pack) X(qlinear_conv) X(qlinear_matmul) X(quantize_linear) \
    X(matmul_coded) X(rescale) X(unpack) X(bilinear) X(fixed_softmax) X(inverse_root) X(rescale_by)
// clang-format on

#endif
