/* The boxes of the R-CNN detectors: upright, [x1,y1,x2,y2], or rotated, [x,y,width,height,degrees].
 * They are worked out in float32, since they decide what is kept. */
#ifndef TZ_OPS_DETECTION_BOXES_H
#define TZ_OPS_DETECTION_BOXES_H

#include "ops/nn/compose.h"

enum { TZ_UPRIGHT = 4, TZ_ROTATED = 5 }; /* numbers in a box */

#define TZ_BOX_ATTRIBUTES "inclusive: int = 0 (0|1)"
#define TZ_DECODER_ATTRIBUTES                                                                     \
    TZ_BOX_ATTRIBUTES ", weights: floats = [1,1,1,1], angle_range?: ints, upright_within: float " \
                      "= 1"

typedef struct tz_box_rules {
    int size;
    float extra;                /* 1 if a box includes the pixel at its far corner, else 0 */
    const float *weights;       /* NULL unless there are four */
    const int64_t *angle_range; /* or NULL */
    float upright_within;
} tz_box_rules;

/* Checks TZ_DECODER_ATTRIBUTES. */
tazza_status tz_infer_box_rules(tz_infer *cx, bool rotated);
/* TZ_UPRIGHT or TZ_ROTATED, by the attribute `rotated`. */
static inline int tz_box_size(const tz_node *node) {
    return tz_attr_int(node, "rotated") ? TZ_ROTATED : TZ_UPRIGHT;
}
tz_box_rules tz_box_rules_of(const tz_node *node, int size);

/* Moves and scales a box by its deltas, and clips it to an image of `limits`: width, height. */
void tz_decode_box(const tz_box_rules *rules, float *box, const float *deltas, const float *limits);
/* Intersection over union. */
float tz_box_overlap(const tz_box_rules *rules, const float *a, const float *b);
/* Whether a box overlaps none of `count` others by more than the threshold. */
bool tz_box_is_distinct(const tz_box_rules *rules, const float *box, const float *others,
                        int64_t count, float threshold);

/* ---- For the spellings in ONNX, which take upright boxes along the last axis ---- */

tz_value *tz_emit_columns(tz_builder *b, tz_value *x, int64_t begin, int64_t end);
tz_value *tz_emit_decoded_boxes(tz_builder *b, const tz_box_rules *rules, tz_value *boxes,
                                tz_value *deltas, tz_value *limits);
/* For boxes [G,B,4] and scores [G,B], the pairs [group,box] that survive; at most `most` in a
 * group, if that is positive. */
tz_value *tz_emit_survivors(tz_builder *b, const tz_box_rules *rules, tz_value *boxes,
                            tz_value *scores, int64_t most, double overlap, double score_above);

#endif
