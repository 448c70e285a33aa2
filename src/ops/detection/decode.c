/* DecodeBoxes: from regions and the deltas for each class to boxes. */
#include <math.h>

#include "ops/detection/boxes.h"
#include "ops/nn/expect.h"
#include "ops/shape/common.h"

enum { ROIS, DELTAS, IMAGES };

static tazza_status decode_infer(tz_infer *cx) {
    const tz_fact *rois = cx->in[ROIS], *deltas = cx->in[DELTAS];
    const int size = tz_box_size(cx->node);
    TZ_TRY(tz_infer_box_rules(cx, size == TZ_ROTATED));
    TZ_TRY(tz_infer_rank(cx, ROIS, 2, 2));
    const tz_dim columns = rois->dims[1];
    if (tz_dim_is_const(columns) && columns.value != size && columns.value != size + 1)
        return tz_infer_fail(cx, TAZZA_BAD_SHAPE, "rois is %s, expected %d or %d columns",
                             tz_show(rois).text, size, size + 1);
    tz_dim dims[] = {rois->dims[0], tz_dim_unknown()};
    tz_dim images[] = {tz_dim_is(columns, size) ? tz_dim_of(1) : tz_dim_unknown(), tz_dim_of(3)};
    TZ_TRY(tz_expect_shape(cx, deltas, "deltas", 2, dims));
    TZ_TRY(tz_expect_shape(cx, cx->in[IMAGES], "image_info", 2, images));
    if (tz_dim_is_const(dims[1]) && dims[1].value % size)
        return tz_infer_fail(cx, TAZZA_BAD_SHAPE,
                             "deltas is %s, expected %d columns for each class",
                             tz_show(deltas).text, size);
    TZ_TRY(tz_infer_tensor(cx, 0, TAZZA_FLOAT32, 2, dims));
    return tz_infer_tensor(cx, 1, TAZZA_FLOAT32, 1, images);
}

static tazza_status decode_reference(const tz_call *call) {
    const tz_data *rois = call->in[ROIS], *deltas = call->in[DELTAS], *images = call->in[IMAGES];
    const tz_box_rules rules = tz_box_rules_of(call->node, tz_box_size(call->node));
    const bool rescales = tz_attr_int(call->node, "rescale"), indexed = rois->dims[1] > rules.size;
    float *boxes = call->out[0] ? call->out[0]->data : TZ_NEW(call->scratch, float, deltas->count);
    int64_t *counts = TZ_NEW(call->scratch, int64_t, images->dims[0]);
    for (int64_t r = 0, at = 0; r < rois->dims[0]; r++) {
        const float *roi = (const float *)rois->data + r * rois->dims[1];
        const int64_t image = indexed ? tz_get_i64(rois, r * rois->dims[1]) : 0;
        if (image < 0 || image >= images->dims[0])
            return tz_call_fail(call, TAZZA_BAD_DATA,
                                "region %" PRId64 " is of image %" PRId64 ", but image_info is %s",
                                r, image, tz_show_data(images).text);
        counts[image]++;
        const float *info = (const float *)images->data + 3 * image, scale = info[2];
        const float limits[] = {floorf(info[1] / scale + 0.5F), floorf(info[0] / scale + 0.5F)};
        for (; at < (r + 1) * deltas->dims[1]; at += rules.size) {
            for (int i = 0; i < rules.size; i++)
                boxes[at + i] = roi[indexed + i] / (i < TZ_UPRIGHT ? scale : 1);
            tz_decode_box(&rules, boxes + at, (const float *)deltas->data + at, limits);
            for (int i = 0; rescales && i < TZ_UPRIGHT; i++) boxes[at + i] *= scale;
        }
    }
    if (call->out[1]) tz_narrow_i64(call->out[1], counts);
    return TAZZA_OK;
}

static void decode_expand(tz_builder *b, const tz_node *node) {
    const tz_box_rules rules = tz_box_rules_of(node, tz_box_size(node));
    if (rules.size == TZ_ROTATED)
        tz_builder_fail(b, TAZZA_UNSUPPORTED, "ONNX has no operator for rotated boxes");
    tz_value *rois = node->inputs[ROIS], *deltas = node->inputs[DELTAS];
    tz_value *image = tz_emit(b, TZ_IN(rois), "tazza.RegionImages");
    tz_value *column = tz_emit(b, TZ_IN(image, TZ_INTS(b, 1)), "Unsqueeze");
    tz_value *info = tz_emit(b, TZ_IN(node->inputs[IMAGES], column), "Gather");
    tz_value *scale = tz_emit_columns(b, info, 2, 3);
    tz_value *limits = tz_emit(b, TZ_IN(info, TZ_INTS(b, 1, 0)), "Gather axis=2");
    limits = tz_emit_sum(b, tz_emit(b, TZ_IN(limits, scale), "Div"),
                         tz_emit_scalar(b, TAZZA_FLOAT32, 0.5));
    rois = tz_emit(b, TZ_IN(tz_emit_columns(b, rois, -4, INT64_MAX), TZ_INTS(b, 1)), "Unsqueeze");
    tz_value *classes = tz_emit(b, TZ_IN(tz_emit_size(b, deltas, 1), TZ_INTS(b, 4)), "Div");
    tz_value *boxes = tz_emit_decoded_boxes(
        b, &rules, tz_emit(b, TZ_IN(rois, scale), "Div"),
        tz_emit_reshape(b, deltas, TZ_IN(tz_emit_size(b, deltas, 0), classes, TZ_INTS(b, 4))),
        tz_emit(b, TZ_IN(limits), "Floor"));
    if (tz_attr_int(node, "rescale")) boxes = tz_emit(b, TZ_IN(boxes, scale), "Mul");
    tz_replace(node->outputs[0],
               tz_emit_reshape(b, boxes, TZ_IN(tz_emit(b, TZ_IN(deltas), "Shape"))));

    tz_value *all = tz_emit_count_to(b, tz_emit_size(b, node->inputs[IMAGES], 0));
    tz_value *belongs = tz_emit_as(b, tz_emit(b, TZ_IN(column, all), "Equal"), TAZZA_FLOAT32);
    tz_replace(tz_output(node, 1),
               tz_emit(b, TZ_IN(belongs, TZ_INTS(b, 0)), "ReduceSum keepdims=0"));
}

const tz_op tz_op_decode_boxes = {
    .name = "tazza.DecodeBoxes",
    .schema = "(rois: float32, deltas: float32, image_info: float32) -> "
              "(boxes: float32, counts?: float32)",
    .attributes = TZ_DECODER_ATTRIBUTES ", rotated: int = 0 (0|1), rescale: int = 0 (0|1)",
    .doc =
        "Moves each region by its deltas [dx,dy,log dw,log dh] for each class, which are first "
        "divided by the weights, and clips it to its image. A region is [x1,y1,x2,y2] or, if "
        "rotated, [x,y,width,height,degrees], after the number of its image unless there is only "
        "one. image_info has [height,width,scale] for each image; the boxes are those of the "
        "image before it was scaled, unless rescale is set. counts has the number of regions "
        "of each image. With inclusive, a box covers the pixel at x2,y2. A rotated box has a "
        "fifth delta, in radians; its angle wraps into angle_range, and it is clipped only if "
        "that is upright_within degrees of 0.",
    .infer = decode_infer,
    .reference = decode_reference,
    .expand = decode_expand,
};

/* ---- RegionImages ---- */

/* Columns before the last four: one or none, and the sum of none is 0. */
static void region_images_expand(tz_builder *b, const tz_node *node) {
    tz_value *rois = node->inputs[0];
    if (!tz_require_rank(b, rois, "rois", 2, 2)) return;
    const tz_dim columns = tz_known_size(rois, 1);
    if (tz_dim_is_const(columns) && columns.value != TZ_UPRIGHT && columns.value != TZ_UPRIGHT + 1)
        tz_builder_fail(b, TAZZA_BAD_SHAPE, "rois is %s, expected 4 or 5 columns",
                        tz_show(rois->fact).text);
    tz_value *images = tz_emit(b, TZ_IN(tz_emit_columns(b, rois, 0, -TZ_UPRIGHT), TZ_INTS(b, 1)),
                               "ReduceSum keepdims=0");
    tz_replace(node->outputs[0], tz_emit_as(b, images, TAZZA_INT64));
}

const tz_op tz_op_region_images = {
    .name = "tazza.RegionImages",
    .schema = "(rois: float32) -> (images: int64)",
    .doc = "The image that each region is of: the first of 5 columns, or 0 if there are only 4.",
    .flags = TZ_OP_ANY_RANK,
    .expand = region_images_expand,
};
