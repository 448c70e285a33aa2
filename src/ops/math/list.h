#ifndef TZ_OPS_MATH_LIST_H
#define TZ_OPS_MATH_LIST_H

// clang-format off
#define TZ_MATH_OPS(X) \
    X(abs) X(acos) X(acosh) X(add) X(and) X(asin) X(asinh) X(atan) X(atanh) X(bit_cast) \
    X(bit_shift) X(bitwise_and) X(bitwise_not) X(bitwise_or) X(bitwise_xor) X(cast) X(cast_like) \
    X(ceil) X(celu) X(clip) X(cos) X(cosh) X(div) X(elu) X(equal) X(erf) X(exp) X(expm1) \
    X(floor) X(geglu) X(gelu) X(gelu_slope) X(greater) X(greater_or_equal) X(hard_sigmoid) X(hard_swish) \
    X(is_inf) X(is_nan) X(leaky_relu) X(less) X(less_or_equal) X(log) X(log1p) X(max) X(mean) \
    X(min) X(mish) X(mod) X(mul) X(neg) X(not) X(or) X(pow) X(prelu) X(reciprocal) X(relu) \
    X(round) X(selu) X(shrink) X(sigmoid) X(sign) X(sin) X(sinh) X(softplus) X(softsign) X(sqrt) \
    X(sub) X(sum) X(swiglu) X(swish) X(tan) X(tanh) X(thresholded_relu) X(where) X(xor) \
    X(not_equal)
// clang-format on

#endif
