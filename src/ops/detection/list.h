#ifndef TZ_OPS_DETECTION_LIST_H
#define TZ_OPS_DETECTION_LIST_H

// clang-format off
#define TZ_DETECTION_OPS(X) \
    X(decode_boxes) X(heatmap_peaks) X(propose_regions) X(region_images) X(suppress_boxes)
// clang-format on

#endif
