#include "formats/caffe2/ops/detection.h"

#include <string.h>

#include "formats/caffe2/formula.h"

tz_value *tz_c2_align_regions(tz_c2_context *c, const char *op, tz_value *x, bool nhwc) {
    tz_builder *b = c->b;
    tz_value *rois = c->in[1];
    tz_c2_expect_rank(c, 0, 4, 4);
    if (!tz_c2_expect_rank(c, 1, 2, 2)) return x;
    tz_value *images = tz_c2_unary(c, "tazza.RegionImages", rois);
    tz_value *columns = tz_c2_size(c, rois, 1);
    tz_value *allowed = tz_c2_with(c, "Min", tz_c2_with(c, "Max", columns, 4), 5);
    tz_c2_expect_equal(c, columns, allowed, "the number of columns of the regions");
    tz_value *boxes = tz_c2_slice(c, rois, 1, -4, INT64_MAX);
    tz_value *y = tz_emit(b, TZ_IN(tz_c2_from_nhwc(c, x, nhwc), boxes, images),
                          "%s coordinate_transformation_mode=%s output_height=%d output_width=%d "
                          "sampling_ratio=%d spatial_scale=%a",
                          op, tz_c2_bool(c, "aligned", false) ? "half_pixel" : "output_half_pixel",
                          (int)tz_c2_int(c, "pooled_h", 1), (int)tz_c2_int(c, "pooled_w", 1),
                          (int)tz_max(tz_c2_int(c, "sampling_ratio", -1), 0),
                          tz_c2_float(c, "spatial_scale", 1));
    return tz_c2_to_nhwc(c, y, nhwc);
}

static void roi_align(tz_c2_context *c) {
    c->out[0] = tz_c2_align_regions(c, "RoiAlign", c->in[0], tz_c2_is_nhwc(c));
}

/* The attributes that say how boxes move. */
static const char *box_rules(tz_c2_context *c) {
    tz_text text = {.arena = c->b->arena};
    const int64_t range[] = {tz_c2_int(c, "angle_bound_lo", -90),
                             tz_c2_int(c, "angle_bound_hi", 90)};
    tz_text_add(&text, "inclusive=%d upright_within=%a", tz_c2_bool(c, "legacy_plus_one", true),
                tz_c2_float(c, "clip_angle_thresh", 1));
    if (tz_c2_bool(c, "angle_bound_on", true))
        tz_text_add(&text, " angle_range=%s", tz_c2_list(c, range, 2));
    return text.data;
}

static void set_outputs(tz_c2_context *c, tz_value **results) {
    for (int i = 0; i < c->out_count; i++) c->out[i] = results[i];
}

static void generate_proposals(tz_c2_context *c) {
    set_outputs(c, tz_emit_many(c->b, 2, (tz_inputs){c->in, 4},
                                "tazza.ProposeRegions %s stride=%a iou_threshold=%a min_size=%a "
                                "max_candidates=%d max_regions=%d",
                                box_rules(c), 1 / tz_c2_float(c, "spatial_scale", 0.0625F),
                                tz_c2_float(c, "nms_thresh", 0.7F), tz_c2_float(c, "min_size", 16),
                                (int)tz_c2_int(c, "pre_nms_topN", 6000),
                                (int)tz_c2_int(c, "post_nms_topN", 300)));
}

static void bbox_transform(tz_c2_context *c) {
    int64_t count = 4;
    const float *w =
        tz_c2_has(c, "weights") ? tz_c2_floats(c, "weights", &count) : (const float[]){1, 1, 1, 1};
    if (!tz_c2_expect(c, count == 4, "argument \"weights\" must have 4 floats")) return;
    set_outputs(c,
                tz_emit_many(c->b, c->out_count, (tz_inputs){c->in, 3},
                             "tazza.DecodeBoxes %s weights=[%a,%a,%a,%a] rotated=%d rescale=%d",
                             box_rules(c), w[0], w[1], w[2], w[3], tz_c2_bool(c, "rotated", false),
                             tz_c2_bool(c, "apply_scale", true)));
}

/* A matrix, which may come with two more axes of size 1. */
static tz_value *matrix(tz_c2_context *c, int input) {
    tz_value *x = c->in[input];
    return tz_c2_rank(x) == 4 ? tz_c2_binary(c, "Squeeze", x, TZ_INTS(c->b, 2, 3)) : x;
}

static void box_with_nms_limit(tz_c2_context *c) {
    const char *method = tz_c2_string(c, "soft_nms_method", "linear");
    if (!tz_c2_expect(c, !strcmp(method, "linear") || !strcmp(method, "gaussian"),
                      "soft_nms_method is \"%s\"; expected linear or gaussian", method))
        return;
    set_outputs(
        c,
        tz_emit_many(c->b, c->out_count, TZ_IN(matrix(c, 0), matrix(c, 1), c->in[2]),
                     "tazza.SuppressBoxes inclusive=%d rotated=%d score_threshold=%a "
                     "iou_threshold=%a max_detections=%d "
                     "decay=%s sigma=%a min_score=%a background=%s shared_boxes=%d first_class=%d",
                     tz_c2_bool(c, "legacy_plus_one", true), tz_c2_bool(c, "rotated", false),
                     tz_c2_float(c, "score_thresh", 0.05F), tz_c2_float(c, "nms", 0.3F),
                     (int)tz_c2_int(c, "detections_per_im", 100),
                     tz_c2_bool(c, "soft_nms_enabled", false) ? method : "none",
                     tz_c2_float(c, "soft_nms_sigma", 0.5F),
                     tz_c2_float(c, "soft_nms_min_score_thres", 0.001F),
                     tz_c2_bool(c, "input_boxes_include_bg_cls", true) ? "first" : "last",
                     tz_c2_bool(c, "cls_agnostic_bbox_reg", false),
                     tz_c2_bool(c, "output_classes_include_bg_cls", true)));
}

static void heatmap_max_keypoint(tz_c2_context *c) {
    c->out[0] = tz_emit(c->b, TZ_IN(c->in[0], c->in[1]), "tazza.HeatmapPeaks softmax=%d",
                        tz_c2_bool(c, "should_output_softmax", false));
}

static void batch_permutation(tz_c2_context *c) {
    tz_c2_expect_rank(c, 0, 1, TZ_MAX_RANK);
    if (!tz_c2_expect_rank(c, 1, 1, 1) || !tz_c2_expect_same_size(c, 1, 0, 0, 0)) return;
    tz_value *indices = tz_c2_indices(c, c->in[1], tz_c2_size(c, c->in[0], 0), "an index");
    c->out[0] = tz_c2_binary(c, "Gather", c->in[0], indices);
}

#define PLUS_ONE "legacy_plus_one: bool = 1: whether a box includes the pixel at x2, y2\n"
#define ROTATED \
    "rotated: bool = 0: whether boxes are [x, y, width, height, degrees] about their centres\n"
#define BOX_RULES                                                                \
    PLUS_ONE                                                                     \
    "angle_bound_on: bool = 1: whether the angles of rotated boxes wrap round\n" \
    "angle_bound_lo: int = -90: the least angle\n"                               \
    "angle_bound_hi: int = 90: the greatest; a multiple of 180 more\n"           \
    "clip_angle_thresh: float = 1: rotated boxes are clipped only within this angle of 0\n"
#define IMAGE_INFO "im_info: a row [height, width, scale] for each image, as the net saw it\n"

static const tz_c2_schema schemas[] = {
    {
        .name = "GenerateProposals",
        .signature = "(scores: T, deltas: T, im_info: T, anchors: T) -> (rois: T, roi_scores: T); "
                     "T: float32",
        .doc = "The end of a region proposal network. It puts the anchors at each cell, moves the "
               "best by their deltas, clips them to the image, and drops those that are small or "
               "overlap a better one.",
        .operands =
            "scores: NxAxHxW\ndeltas: N x 4A x H x W, or 5A if rotated\n" IMAGE_INFO
            "anchors: A rows [x1, y1, x2, y2], or rotated ones [x, y, width, height, degrees]\n"
            "rois: rows of an image's number and a box, best first in each image\n",
        .arguments =
            "spatial_scale: float = 0.0625: cells for each pixel\n"
            "pre_nms_topN: int = 6000: how many of an image's best are looked at; 0 for all\n"
            "post_nms_topN: int = 300: how many of them are kept; 0 for all\n"
            "nms_thresh: float = 0.7: the most that two may overlap, as intersection over union\n"
            "min_size: float = 16: the shortest side, in pixels before the image was "
            "scaled\n" BOX_RULES,
        .example = "scores = float32([[[[0.25, 0.5]]]])\n"
                   "deltas = zeros((1, 4, 1, 2), float32)\n"
                   "im_info = float32([[16, 32, 1]])\n"
                   "anchors = float32([[0, 0, 15, 15]])\n"
                   "rois, roi_scores = GenerateProposals(scores, deltas, im_info, anchors)\n"
                   "rois == float32([[0, 16, 0, 31, 15], [0, 0, 0, 15, 15]])\n",
        .translate = generate_proposals,
    },
    {
        .name = "RoIAlign",
        .signature = "(X: float32, rois: float32) -> (Y: float32)",
        .doc = "Cuts each region of a batch of images into bins, and averages bilinear samples in "
               "each.",
        .operands = TZ_C2_ROI_OPERANDS "Y: an image of pooled_h by pooled_w for each region\n",
        .arguments =
            TZ_C2_ROI_ARGUMENTS "order: string = NCHW: where the channels are, NCHW or NHWC\n",
        .example = "X = float32([[[[0, 2], [4, 6]]]])\n"
                   "rois = float32([[0, 0, 0, 1, 1]])\n"
                   "Y = RoIAlign(X, rois)\n"
                   "Y == float32([[[[3]]]])\n",
        .translate = roi_align,
    },
    {
        .name = "BBoxTransform",
        .signature = "(rois: T, deltas: T, im_info: T) -> (boxes: T, counts?: T); T: float32",
        .doc =
            "Moves each region by its deltas for each class, and clips the boxes to their image.",
        .operands =
            "rois: rows [image, x1, y1, x2, y2]; with one image, the first column may be left out\n"
            "deltas: for each region and class, [dx, dy, log dw, log dh], and radians if "
            "rotated\n" IMAGE_INFO
            "boxes: in the shape of the deltas\ncounts: how many regions each image has\n",
        .arguments = "weights: floats = [1, 1, 1, 1]: what the deltas are divided by\n"
                     "apply_scale: bool = 1: if 0, the boxes are those of the image before it was "
                     "scaled\n" ROTATED BOX_RULES,
        .example = "rois = float32([[0, 0, 9, 9]])\n"
                   "deltas = float32([[0.5, 0, 0, 0]])\n"
                   "im_info = float32([[100, 100, 1]])\n"
                   "boxes = BBoxTransform(rois, deltas, im_info)\n"
                   "boxes == float32([[5, 0, 14, 9]])\n",
        .translate = bbox_transform,
    },
    {
        .name = "BoxWithNMSLimit",
        .signature =
            "(scores: T, boxes: T, counts?: float32|int32) -> (new_scores: T, new_boxes: T, "
            "classes: T, new_counts?: T, keeps?: int32, keeps_size?: int32); T: float32",
        .doc =
            "Non-maximum suppression for each image and each class but the background. An image's "
            "detections come class by class, and best first within a class.",
        .operands = "scores: regions x classes, of which the first is the background\n"
                    "boxes: a box for each score, in a row for each region\n"
                    "counts: how many regions each image has; without it there is one image\n"
                    "new_counts: how many detections each image has\n"
                    "keeps: which of its image's regions each detection is\n"
                    "keeps_size: images x classes, how many detections each has\n",
        .arguments =
            "score_thresh: float = 0.05: a score must be above this\n"
            "nms: float = 0.3: the most that two may overlap, as intersection over union\n"
            "detections_per_im: int = 100: how many of its best an image keeps; 0 for all\n"
            "soft_nms_enabled: bool = 0: whether an overlap lowers a score, and drops nothing\n"
            "soft_nms_method: string = linear: by 1 - overlap above nms, or if gaussian, by "
            "exp(-overlap ^ 2 / sigma)\n"
            "soft_nms_sigma: float = 0.5: that sigma\n"
            "soft_nms_min_score_thres: float = 0.001: a score lowered below this is dropped\n"
            "cls_agnostic_bbox_reg: bool = 0: whether the classes share one box\n"
            "input_boxes_include_bg_cls: bool = 1: if 0, the background is last, and has no box\n"
            "output_classes_include_bg_cls: bool = 1: if 0, the classes count from 0\n" ROTATED
                PLUS_ONE,
        .example = "scores = float32([[0, 0.5], [0, 0.75]])\n"
                   "boxes = float32([[0, 0, 9, 9], [1, 0, 9, 9]])\n"
                   "best, box, classes = BoxWithNMSLimit(scores, boxes, cls_agnostic_bbox_reg=1)\n"
                   "box == float32([[1, 0, 9, 9]])\n"
                   "classes == float32([1])\n",
        .translate = box_with_nms_limit,
    },
    {
        .name = "HeatmapMaxKeypoint",
        .signature = "(heatmaps: T, boxes: T) -> (keypoints: T); T: float32",
        .doc = "Finds the peak of each heatmap to a fraction of a cell, by fitting a quadratic "
               "round its highest.",
        .operands = "heatmaps: NxKxSxS\nboxes: N rows [x1, y1, x2, y2], which the heatmaps cover\n"
                    "keypoints: Nx4xK, with the x, y, height and probability of each peak\n",
        .arguments = "should_output_softmax: bool = 0: the probability is the softmax at the "
                     "highest cell, not 0\n",
        .example = "heatmaps = float32([[[[0, 0, 0], [0, 1, 0], [0, 0, 0]]]])\n"
                   "boxes = float32([[10, 0, 40, 30]])\n"
                   "keypoints = HeatmapMaxKeypoint(heatmaps, boxes)\n"
                   "keypoints == float32([[[25], [15], [1], [0]]])\n",
        .translate = heatmap_max_keypoint,
    },
    {
        .name = "BatchPermutation",
        .signature = "(X: float32, indices: int32) -> (Y: float32)",
        .doc = "Reorders the first axis: Y[i] is X[indices[i]].",
        .operands = "indices: as many as X has rows\n",
        .example = "X = float32([10, 20, 30])\n"
                   "indices = int32([2, 0, 1])\n"
                   "Y = BatchPermutation(X, indices)\n"
                   "Y == float32([30, 10, 20])\n",
        .translate = batch_permutation,
    },
};

TZ_C2_FAMILY(detection, "Detection", schemas);
