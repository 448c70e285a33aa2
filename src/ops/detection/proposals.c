/* ProposeRegions: the end of a region proposal network. */
#include <float.h>
#include <math.h>

#include "ops/detection/boxes.h"
#include "ops/image/candidates.h"
#include "ops/nn/expect.h"
#include "ops/shape/common.h"

enum { SCORES, DELTAS, IMAGES, ANCHORS };

static tazza_status propose_infer(tz_infer *cx) {
    tz_dim grid[] = {tz_dim_unknown(), tz_dim_unknown(), tz_dim_unknown(), tz_dim_unknown()};
    TZ_TRY(tz_expect_shape(cx, cx->in[SCORES], "scores", 4, grid));
    tz_dim images[] = {grid[0], tz_dim_of(3)}, anchors[] = {grid[1], tz_dim_unknown()};
    TZ_TRY(tz_expect_shape(cx, cx->in[IMAGES], "image_info", 2, images));
    TZ_TRY(tz_expect_shape(cx, cx->in[ANCHORS], "anchors", 2, anchors));
    const tz_dim size = anchors[1];
    if (tz_dim_is_const(size) && size.value != TZ_UPRIGHT && size.value != TZ_ROTATED)
        return tz_infer_fail(cx, TAZZA_BAD_SHAPE, "anchors is %s, expected 4 or 5 columns",
                             tz_show(cx->in[ANCHORS]).text);
    TZ_TRY(tz_infer_box_rules(cx, tz_dim_is(size, TZ_ROTATED)));
    grid[1] = tz_dim_mul(cx->arena, anchors[0], size);
    TZ_TRY(tz_expect_shape(cx, cx->in[DELTAS], "deltas", 4, grid));
    const tz_dim rois[] = {tz_dim_unknown(), tz_dim_add(cx->arena, size, tz_dim_of(1))};
    TZ_TRY(tz_infer_tensor(cx, 0, TAZZA_FLOAT32, 2, rois));
    return tz_infer_tensor(cx, 1, TAZZA_FLOAT32, 1, rois);
}

typedef struct proposer {
    const tz_call *call;
    tz_box_rules rules;
    float stride, min_size;
    TZ_LIST(float) boxes, scores, images;
} proposer;

/* The box of a place in one image's scores; false if it is too small, or outside the image. */
static bool make_box(const proposer *p, int64_t image, int64_t place, float *box) {
    const tz_data *const *in = p->call->in;
    const int size = p->rules.size;
    const int64_t width = in[SCORES]->dims[3], area = in[SCORES]->dims[2] * width;
    const int64_t anchor = place / area, cell = place % area,
                  position[] = {cell % width, cell / width};
    const float *info = (const float *)in[IMAGES]->data + 3 * image, limits[] = {info[1], info[0]};
    const float *planes = (const float *)in[DELTAS]->data + image * in[DELTAS]->dims[1] * area;
    float deltas[TZ_ROTATED];
    for (int i = 0; i < size; i++) {
        deltas[i] = planes[(anchor * size + i) * area + cell];
        box[i] = ((const float *)in[ANCHORS]->data)[anchor * size + i];
        if (i < 2 || size == TZ_UPRIGHT) box[i] += (float)position[i % 2] * p->stride;
    }
    tz_decode_box(&p->rules, box, deltas, (const float[]){truncf(limits[0]), truncf(limits[1])});
    for (int axis = 0; axis < 2; axis++) {
        float centre = box[axis], extent = box[axis + 2];
        if (size == TZ_UPRIGHT) {
            extent = extent - box[axis] + p->rules.extra;
            centre += extent / 2;
        }
        if (!(extent >= p->min_size * info[2] && centre < limits[axis])) return false;
    }
    return true;
}

static int64_t limit_of(const tz_node *node, const char *name) {
    const int64_t limit = tz_attr_int(node, name);
    return limit > 0 ? limit : INT64_MAX;
}

/* Boxes are made only as they come up, best first, so most of them never are. */
static void propose(proposer *p, int64_t image, tz_candidates *c) {
    const tz_node *node = p->call->node;
    tz_arena *arena = p->call->scratch;
    const float overlap = (float)tz_attr_float(node, "iou_threshold");
    const int64_t most = limit_of(node, "max_regions");
    const size_t first = p->boxes.count;
    int64_t tries = tz_min(c->count, limit_of(node, "max_candidates"));
    for (int64_t kept = 0; tries > 0 && kept < most; tries--) {
        const int64_t best = tz_candidates_take(c);
        float box[TZ_ROTATED] = {0};
        if (!make_box(p, image, best, box) ||
            (kept && !tz_box_is_distinct(&p->rules, box, p->boxes.items + first, kept, overlap)))
            continue;
        for (int i = 0; i < p->rules.size; i++) TZ_PUSH(arena, p->boxes, box[i]);
        TZ_PUSH(arena, p->scores, c->scores[best]);
        TZ_PUSH(arena, p->images, (float)image);
        kept++;
    }
}

static tazza_status propose_reference(const tz_call *call) {
    TZ_TRY(tz_call_check(call));
    const tz_data *scores = call->in[SCORES];
    const int size = (int)call->in[ANCHORS]->dims[1];
    proposer p = {.call = call,
                  .rules = tz_box_rules_of(call->node, size),
                  .stride = (float)tz_attr_float(call->node, "stride"),
                  .min_size = (float)tz_attr_float(call->node, "min_size")};
    const int64_t places = scores->count ? scores->count / scores->dims[0] : 0;
    int64_t *heap = TZ_NEW(call->scratch, int64_t, places);
    for (int64_t image = 0; image * places < scores->count; image++) {
        tz_candidates c = {(const float *)scores->data + image * places, places, heap};
        for (int64_t i = 0; i < places; i++) heap[i] = i;
        tz_candidates_order(&c);
        propose(&p, image, &c);
    }
    const int64_t dims[] = {(int64_t)p.scores.count, size + 1};
    float *roi = tz_call_output(call, 0, TAZZA_FLOAT32, 2, dims)->data;
    float *score = tz_call_output(call, 1, TAZZA_FLOAT32, 1, dims)->data;
    for (size_t i = 0; i < p.scores.count; i++, roi += size + 1) {
        score[i] = p.scores.items[i];
        roi[0] = p.images.items[i];
        memcpy(roi + 1, p.boxes.items + i * size, (size_t)size * sizeof *roi);
    }
    return TAZZA_OK;
}

/* ---- In ONNX ---- */

/* The anchors of places [N,K,1] in the scores. */
static tz_value *emit_anchors(tz_builder *b, const tz_node *node, tz_value *places,
                              tz_value *area) {
    tz_value *width = tz_emit_size(b, node->inputs[SCORES], 3);
    tz_value *x = tz_emit(b, TZ_IN(places, width), "Mod");
    tz_value *y = tz_emit(b, TZ_IN(tz_emit(b, TZ_IN(places, area), "Mod"), width), "Div");
    tz_value *cells = tz_emit_as(b, tz_emit(b, TZ_IN(x, y, x, y), "Concat axis=2"), TAZZA_FLOAT32);
    tz_value *numbers = tz_emit(b, TZ_IN(places, area), "Div");
    return tz_emit_sum(b, tz_emit(b, TZ_IN(node->inputs[ANCHORS], numbers), "GatherND"),
                       tz_emit_scaled(b, cells, tz_attr_float(node, "stride")));
}

/* Whether each box is large enough, and has its centre in the image. */
static tz_value *emit_fits(tz_builder *b, const tz_node *node, tz_value *boxes, tz_value *limits,
                           tz_value *scale) {
    tz_value *low = tz_emit_columns(b, boxes, 0, 2);
    tz_value *extent =
        tz_emit_sum(b, tz_emit(b, TZ_IN(tz_emit_columns(b, boxes, 2, 4), low), "Sub"),
                    tz_emit_scalar(b, TAZZA_FLOAT32, (double)tz_attr_int(node, "inclusive")));
    tz_value *least = tz_emit_scaled(b, scale, tz_attr_float(node, "min_size"));
    tz_value *centre = tz_emit_sum(b, low, tz_emit_scaled(b, extent, 0.5));
    tz_value *fits = tz_emit(b,
                             TZ_IN(tz_emit(b, TZ_IN(extent, least), "GreaterOrEqual"),
                                   tz_emit(b, TZ_IN(centre, limits), "Less")),
                             "And");
    tz_value *sides[2];
    for (int i = 0; i < 2; i++)
        sides[i] = tz_emit(b, TZ_IN(fits, tz_emit_scalar(b, TAZZA_INT64, i)), "Gather axis=2");
    return tz_emit(b, TZ_IN(sides[0], sides[1]), "And");
}

static void propose_expand(tz_builder *b, const tz_node *node) {
    tz_value *const *in = node->inputs;
    if (!tz_dim_is(tz_known_size(in[ANCHORS], 1), TZ_UPRIGHT))
        tz_builder_fail(b, TAZZA_UNSUPPORTED, "ONNX has no operator for rotated boxes");
    const tz_box_rules rules = tz_box_rules_of(node, TZ_UPRIGHT);
    tz_value *flat = tz_emit(b, TZ_IN(in[SCORES]), "Flatten"), *count = tz_emit_size(b, flat, 1);
    tz_value *tries = tz_emit(
        b, TZ_IN(count, TZ_INTS(b, tz_min(limit_of(node, "max_candidates"), INT32_MAX))), "Min");
    tz_value **best = tz_emit_many(b, 2, TZ_IN(flat, tries), "TopK");
    tz_value *places = tz_emit(b, TZ_IN(best[1], TZ_INTS(b, 2)), "Unsqueeze");

    tz_value *area =
        tz_emit(b, TZ_IN(tz_emit_size(b, in[SCORES], 2), tz_emit_size(b, in[SCORES], 3)), "Mul");
    tz_value *deltas = tz_emit_reshape(
        b, in[DELTAS], TZ_IN(tz_emit(b, TZ_IN(in[SCORES]), "Shape end=2"), TZ_INTS(b, 4), area));
    deltas = tz_emit_reshape(b, tz_emit(b, TZ_IN(deltas), "Transpose perm=[0,1,3,2]"),
                             TZ_IN(tz_emit(b, TZ_IN(flat), "Shape"), TZ_INTS(b, 4)));
    tz_value *info = tz_emit(b, TZ_IN(in[IMAGES], TZ_INTS(b, 1)), "Unsqueeze");
    tz_value *limits = tz_emit(b, TZ_IN(info, TZ_INTS(b, 1, 0)), "Gather axis=2");
    tz_value *boxes =
        tz_emit_decoded_boxes(b, &rules, emit_anchors(b, node, places, area),
                              tz_emit(b, TZ_IN(deltas, places), "GatherND batch_dims=1"),
                              tz_emit(b, TZ_IN(limits), "Floor"));

    tz_value *fits = emit_fits(b, node, boxes, limits, tz_emit_columns(b, info, 2, 3));
    tz_value *scores =
        tz_emit(b, TZ_IN(fits, best[0], tz_emit_scalar(b, TAZZA_FLOAT32, -INFINITY)), "Where");
    tz_value *pairs = tz_emit_survivors(b, &rules, boxes, scores, tz_attr_int(node, "max_regions"),
                                        tz_attr_float(node, "iou_threshold"), -FLT_MAX);
    tz_value *images = tz_emit_as(b, tz_emit_columns(b, pairs, 0, 1), TAZZA_FLOAT32);
    boxes = tz_emit(b, TZ_IN(boxes, pairs), "GatherND");
    tz_replace(node->outputs[0], tz_emit(b, TZ_IN(images, boxes), "Concat axis=1"));
    tz_replace(tz_output(node, 1), tz_emit(b, TZ_IN(scores, pairs), "GatherND"));
}

const tz_op tz_op_propose_regions = {
    .name = "tazza.ProposeRegions",
    .schema = "(scores: float32, deltas: float32, image_info: float32, anchors: float32) -> "
              "(rois: float32, roi_scores?: float32)",
    .attributes = TZ_DECODER_ATTRIBUTES ", stride: float, iou_threshold: float, min_size: float = "
                                        "0, max_candidates: int = 0, max_regions: int = 0",
    .doc =
        "Places the anchors [A,4] or [A,5] at each cell of the scores [N,A,H,W], `stride` pixels "
        "apart, and moves them by the deltas [N,A*4,H,W] as tazza.DecodeBoxes does. Of each "
        "image's best max_candidates, it keeps up to max_regions whose sides reach min_size "
        "times the image's scale, and that overlap no better one by more than iou_threshold. A "
        "limit of 0 is none. Each region is the number of its image and a box.",
    .flags = TZ_OP_DYNAMIC | TZ_OP_ANY_RANK,
    .infer = propose_infer,
    .reference = propose_reference,
    .expand = propose_expand,
};
