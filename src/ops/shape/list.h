#ifndef TZ_OPS_SHAPE_LIST_H
#define TZ_OPS_SHAPE_LIST_H

// clang-format off
#define TZ_SHAPE_OPS(X) \
    X(center_crop_pad) X(compress) X(concat) X(constant_of_shape) X(depth_to_space) X(expand) \
    X(eye_like) X(flatten) X(gather) X(gather_elements) X(gather_nd) X(identity) X(non_zero) \
    X(one_hot) X(pad) X(range) X(reshape) X(reverse_sequence) X(scatter_elements) X(scatter_nd) \
    X(shape) X(size) X(slice) X(space_to_depth) X(split) X(squeeze) X(tensor_scatter) X(tile) \
    X(transpose) X(trilu) X(unique) X(unsqueeze)
// clang-format on

#endif
