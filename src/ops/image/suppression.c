/* NonMaxSuppression. Overlaps are worked out in float32, since they decide what is kept. */
#include <math.h>

#include "ops/image/candidates.h"
#include "ops/shape/common.h"

enum { BOXES, SCORES, MAX_BOXES, IOU_THRESHOLD, SCORE_THRESHOLD };

typedef struct box {
    float low[2], high[2];
} box;

static box read_box(const float *v, bool centred) {
    box b;
    for (int i = 0; i < 2; i++) {
        b.low[i] = centred ? v[i] - v[i + 2] / 2 : fminf(v[i], v[i + 2]);
        b.high[i] = centred ? v[i] + v[i + 2] / 2 : fmaxf(v[i], v[i + 2]);
    }
    return b;
}

static float area(box b) { return (b.high[0] - b.low[0]) * (b.high[1] - b.low[1]); }

static bool overlaps(box a, box b, float threshold) {
    box both;
    for (int i = 0; i < 2; i++) {
        both.low[i] = a.low[i] > b.low[i] ? a.low[i] : b.low[i];
        both.high[i] = a.high[i] < b.high[i] ? a.high[i] : b.high[i];
        if (both.high[i] <= both.low[i]) return false;
    }
    return area(both) / (area(a) + area(b) - area(both)) > threshold;
}

static tazza_status suppression_infer(tz_infer *cx) {
    const tz_fact *boxes = cx->in[BOXES], *scores = cx->in[SCORES];
    TZ_TRY(tz_infer_rank(cx, BOXES, 3, 3));
    TZ_TRY(tz_infer_rank(cx, SCORES, 3, 3));
    if (boxes->rank == 3 && scores->rank == 3) {
        tz_dim dims[] = {scores->dims[0], scores->dims[2], tz_dim_of(4)};
        for (int i = 0; i < 3; i++)
            if (!tz_unify(cx, &dims[i], boxes->dims[i]))
                return tz_infer_fail(cx, TAZZA_BAD_SHAPE,
                                     "boxes is %s and scores %s, expected [N,B,4] and [N,C,B]",
                                     tz_show(boxes).text, tz_show(scores).text);
    }
    return tz_infer_tensor(cx, 0, TAZZA_INT64, 2, (const tz_dim[]){tz_dim_unknown(), tz_dim_of(3)});
}

static tazza_status check_inputs(const tz_call *call) {
    const tz_data *boxes = call->in[BOXES], *scores = call->in[SCORES];
    if (boxes->rank != 3 || scores->rank != 3 || boxes->dims[0] != scores->dims[0] ||
        boxes->dims[1] != scores->dims[2] || boxes->dims[2] != 4)
        return tz_call_fail(call, TAZZA_BAD_SHAPE,
                            "boxes is %s and scores %s, expected [N,B,4] and [N,C,B]",
                            tz_show_data(boxes).text, tz_show_data(scores).text);
    for (int i = MAX_BOXES; i <= SCORE_THRESHOLD; i++)
        if (call->in[i] && call->in[i]->count > 1)
            return tz_call_fail(call, TAZZA_BAD_SHAPE, "input %d is %s, expected one element", i,
                                tz_show_data(call->in[i]).text);
    return TAZZA_OK;
}

static double setting(const tz_call *call, int input, double fallback) {
    return call->in[input] && call->in[input]->count ? tz_get_f64(call->in[input], 0) : fallback;
}

static tazza_status suppression_reference(const tz_call *call) {
    TZ_TRY(check_inputs(call));
    const tz_data *scores = call->in[SCORES];
    const int64_t classes = scores->dims[1], count = scores->count ? scores->dims[2] : 0;
    const double most = setting(call, MAX_BOXES, 0);
    const double least_score = setting(call, SCORE_THRESHOLD, NAN);
    const float threshold = (float)setting(call, IOU_THRESHOLD, 0);
    if (!(threshold >= 0 && threshold <= 1))
        return tz_call_fail(call, TAZZA_BAD_DATA, "iou_threshold must be between 0 and 1");
    const bool centred = tz_attr_int(call->node, "center_point_box");
    tz_candidates c = {.heap = TZ_NEW(call->scratch, int64_t, count)};
    box *kept = TZ_NEW(call->scratch, box, count);
    TZ_LIST(int64_t) chosen = {0};

    for (int64_t group = 0; group * count < scores->count; group++) {
        const float *boxes = (const float *)call->in[BOXES]->data + group / classes * count * 4;
        c.scores = (const float *)scores->data + group * count;
        c.count = 0;
        for (int64_t i = 0; i < count; i++)
            if (isnan(least_score) || c.scores[i] > least_score) c.heap[c.count++] = i;
        tz_candidates_order(&c);
        for (int64_t kept_count = 0; c.count && (double)kept_count < most;) {
            const int64_t best = tz_candidates_take(&c);
            const box b = read_box(boxes + 4 * best, centred);
            int64_t rival = 0;
            while (rival < kept_count && !overlaps(b, kept[rival], threshold)) rival++;
            if (rival < kept_count) continue;
            kept[kept_count++] = b;
            TZ_PUSH(call->scratch, chosen, group / classes);
            TZ_PUSH(call->scratch, chosen, group % classes);
            TZ_PUSH(call->scratch, chosen, best);
        }
    }
    const tz_data *y =
        tz_call_output(call, 0, TAZZA_INT64, 2, (const int64_t[]){(int64_t)chosen.count / 3, 3});
    if (chosen.count) memcpy(y->data, chosen.items, tz_bytes(y));
    return TAZZA_OK;
}

const tz_op tz_op_non_max_suppression = {
    .name = "NonMaxSuppression",
    .schema = "(boxes: float32, scores: float32, max_output_boxes_per_class?: int64, "
              "iou_threshold?: float32, score_threshold?: float32) -> (selected_indices: int64)",
    .attributes = "center_point_box: int = 0 (0|1)",
    .doc = "For each image and class, keeps boxes from the best score down, skipping those that "
           "overlap a kept one by more than iou_threshold. Boxes are two corners or, with "
           "center_point_box, a centre and a size. Each result is [image,class,box].",
    .flags = TZ_OP_DYNAMIC | TZ_OP_ANY_RANK,
    .infer = suppression_infer,
    .reference = suppression_reference,
};
