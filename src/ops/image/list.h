#ifndef TZ_OPS_IMAGE_LIST_H
#define TZ_OPS_IMAGE_LIST_H

// clang-format off
#define TZ_IMAGE_OPS(X) \
    X(affine_grid) X(coarse_roi_align) X(col2im) X(grid_sample) X(image_decoder) \
    X(max_roi_pool) X(non_max_suppression) X(resize) X(resize_grad) X(roi_align) \
    X(roi_align_grad)
// clang-format on

#endif
