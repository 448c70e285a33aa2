#include "ops/detection/boxes.h"

#include <math.h>
#include <string.h>

/* A box may grow to 1000 / 16 times its size: this is the logarithm. */
static const float most_growth = 4.1351666F;

static float lesser(float a, float b) { return b < a ? b : a; }
static float greater(float a, float b) { return b > a ? b : a; }

tazza_status tz_infer_box_rules(tz_infer *cx, bool rotated) {
    int64_t count = 0;
    const int64_t *range = tz_attr_ints(cx->node, "angle_range", &count);
    if (tz_attr_find(cx->node, "weights")->count != 4)
        return tz_infer_fail(cx, TAZZA_BAD_MODEL, "weights must have 4 entries");
    if (rotated && count &&
        (count != 2 || range[0] >= range[1] || (range[1] % 180 - range[0] % 180) % 180))
        return tz_infer_fail(cx, TAZZA_BAD_MODEL,
                             "the range of angles must span a positive multiple of 180 degrees");
    return TAZZA_OK;
}

tz_box_rules tz_box_rules_of(const tz_node *node, int size) {
    const tz_attr *weights = tz_attr_find(node, "weights");
    int64_t count = 0;
    const int64_t *range = tz_attr_ints(node, "angle_range", &count);
    return (tz_box_rules){size, (float)tz_attr_int(node, "inclusive"),
                          weights && weights->count == 4 ? weights->floats : NULL,
                          count ? range : NULL, (float)tz_attr_float(node, "upright_within")};
}

/* ---- Decoding ---- */

static void move_side(const tz_box_rules *rules, int axis, const float *deltas, float *centre,
                      float *extent) {
    *centre += deltas[axis] / rules->weights[axis] * *extent;
    *extent *= expf(lesser(deltas[axis + 2] / rules->weights[axis + 2], most_growth));
}

static float clip(const tz_box_rules *rules, float x, float limit) {
    return greater(lesser(x, limit - rules->extra), 0);
}

static void decode_rotated(const tz_box_rules *rules, float *box, const float *deltas,
                           const float *limits) {
    const int64_t *range = rules->angle_range;
    box[4] += deltas[4] * 180 / (float)M_PI;
    if (range && box[4] < (float)range[0])
        box[4] += (float)range[1] - (float)range[0];
    else if (range && box[4] > (float)range[1])
        box[4] -= (float)range[1] - (float)range[0];
    for (int axis = 0; axis < 2; axis++) {
        move_side(rules, axis, deltas, &box[axis], &box[axis + 2]);
        if (!(fabsf(box[4]) <= rules->upright_within)) continue;
        const float half = (box[axis + 2] - rules->extra) / 2;
        const float low = clip(rules, box[axis] - half, limits[axis]);
        const float high = clip(rules, box[axis] + half, limits[axis]);
        box[axis] = (low + high) / 2;
        box[axis + 2] = high - low + rules->extra;
    }
}

void tz_decode_box(const tz_box_rules *rules, float *box, const float *deltas,
                   const float *limits) {
    if (rules->size == TZ_ROTATED) decode_rotated(rules, box, deltas, limits);
    for (int axis = 0; rules->size == TZ_UPRIGHT && axis < 2; axis++) {
        float extent = box[axis + 2] - box[axis] + rules->extra, centre = box[axis] + extent / 2;
        move_side(rules, axis, deltas, &centre, &extent);
        box[axis] = clip(rules, centre - extent / 2, limits[axis]);
        box[axis + 2] = clip(rules, centre + extent / 2 - rules->extra, limits[axis]);
    }
}

/* ---- Overlaps ---- */

/* A cut can at worst double the corners, where rounding makes them zigzag about its line. */
typedef struct polygon {
    int count;
    double at[4 << 4][2];
} polygon;

/* Keeps the part of `p` in which sign * coordinate <= bound. */
static void cut(const polygon *p, int axis, double sign, double bound, polygon *part) {
    part->count = 0;
    for (int i = 0; i < p->count; i++) {
        const double *from = p->at[i], *to = p->at[(i + 1) % p->count];
        const double before = bound - sign * from[axis], after = bound - sign * to[axis];
        if (before >= 0) memcpy(part->at[part->count++], from, sizeof *p->at);
        if ((before >= 0) == (after >= 0)) continue;
        double *crossing = part->at[part->count++];
        for (int k = 0; k < 2; k++)
            crossing[k] = from[k] + (to[k] - from[k]) * before / (before - after);
    }
}

/* In the frame of `a`, where its four sides are cuts along the axes. */
static double rotated_intersection(const float *a, const float *b) {
    const double dx = (double)b[0] - a[0], dy = (double)b[1] - a[1];
    if (2 * hypot(dx, dy) > hypotf(a[2], a[3]) + hypotf(b[2], b[3])) return 0;
    const double back = a[4] * M_PI / 180, turn = back - b[4] * M_PI / 180;
    const double x = dx * cos(back) - dy * sin(back), y = dx * sin(back) + dy * cos(back);
    polygon p, half;
    p.count = 4;
    for (int i = 0; i < 4; i++) {
        const double u = (i < 2 ? 0.5 : -0.5) * b[2], v = (i % 3 ? 0.5 : -0.5) * b[3];
        p.at[i][0] = x + u * cos(turn) - v * sin(turn);
        p.at[i][1] = y + u * sin(turn) + v * cos(turn);
    }
    for (int axis = 0; axis < 2; axis++) {
        cut(&p, axis, 1, fabsf(a[axis + 2]) / 2, &half);
        cut(&half, axis, -1, fabsf(a[axis + 2]) / 2, &p);
    }
    double twice = 0;
    for (int i = 0, j = p.count - 1; i < p.count; j = i++)
        twice += p.at[j][0] * p.at[i][1] - p.at[i][0] * p.at[j][1];
    return fabs(twice) / 2;
}

static inline float upright_overlap(const float *a, const float *b, float extra) {
    const float both = greater(lesser(a[2], b[2]) - greater(a[0], b[0]) + extra, 0) *
                       greater(lesser(a[3], b[3]) - greater(a[1], b[1]) + extra, 0);
    return both / ((a[2] - a[0] + extra) * (a[3] - a[1] + extra) +
                   (b[2] - b[0] + extra) * (b[3] - b[1] + extra) - both);
}

float tz_box_overlap(const tz_box_rules *rules, const float *a, const float *b) {
    if (rules->size == TZ_UPRIGHT) return upright_overlap(a, b, rules->extra);
    const float both = (float)rotated_intersection(a, b);
    return both / (a[2] * a[3] + b[2] * b[3] - both);
}

bool tz_box_is_distinct(const tz_box_rules *rules, const float *box, const float *others,
                        int64_t count, float threshold) {
    enum { BLOCK = 8 }; /* a fixed size, so that a block becomes vector code */
    int64_t i = 0;
    for (; rules->size == TZ_UPRIGHT && i + BLOCK <= count; i += BLOCK) {
        const float *block = others + i * TZ_UPRIGHT;
        int apart = 0;
        for (int j = 0; j < BLOCK; j++)
            apart += upright_overlap(block + j * TZ_UPRIGHT, box, rules->extra) <= threshold;
        if (apart < BLOCK) return false;
    }
    while (i < count && tz_box_overlap(rules, others + i * rules->size, box) <= threshold) i++;
    return i == count;
}

/* ---- In ONNX ---- */

tz_value *tz_emit_columns(tz_builder *b, tz_value *x, int64_t begin, int64_t end) {
    return tz_emit_slice(b, x, -1, TZ_INTS(b, begin), TZ_INTS(b, end));
}

static tz_value *with_number(tz_builder *b, const char *op, tz_value *x, double number) {
    return tz_emit(b, TZ_IN(x, tz_emit_scalar(b, TAZZA_FLOAT32, number)), "%s", op);
}

tz_value *tz_emit_decoded_boxes(tz_builder *b, const tz_box_rules *rules, tz_value *boxes,
                                tz_value *deltas, tz_value *limits) {
    if (!rules->weights) { /* inference checks nothing where several ranks are unknown */
        tz_builder_fail(b, TAZZA_BAD_MODEL, "weights must have 4 entries");
        return deltas;
    }
    const tz_data *weights = tz_tensor_create(b->arena, TAZZA_FLOAT32, 1, (const int64_t[]){4});
    memcpy(weights->data, rules->weights, tz_bytes(weights));
    deltas = tz_emit(b, TZ_IN(deltas, tz_emit_constant(b, weights)), "Div");
    tz_value *low = tz_emit_columns(b, boxes, 0, 2), *high = tz_emit_columns(b, boxes, 2, 4);
    tz_value *extent = with_number(b, "Add", tz_emit(b, TZ_IN(high, low), "Sub"), rules->extra);
    tz_value *centre =
        tz_emit_sum(b, tz_emit_sum(b, low, tz_emit_scaled(b, extent, 0.5)),
                    tz_emit(b, TZ_IN(tz_emit_columns(b, deltas, 0, 2), extent), "Mul"));
    tz_value *growth = with_number(b, "Min", tz_emit_columns(b, deltas, 2, 4), most_growth);
    extent = tz_emit(b, TZ_IN(tz_emit(b, TZ_IN(growth), "Exp"), extent), "Mul");
    tz_value *half = tz_emit_scaled(b, extent, 0.5);
    low = tz_emit(b, TZ_IN(centre, half), "Sub");
    high = with_number(b, "Sub", tz_emit_sum(b, centre, half), rules->extra);
    limits =
        with_number(b, "Sub", tz_emit(b, TZ_IN(limits, limits), "Concat axis=-1"), rules->extra);
    boxes = tz_emit(b, TZ_IN(low, high), "Concat axis=-1");
    return with_number(b, "Max", tz_emit(b, TZ_IN(boxes, limits), "Min"), 0);
}

tz_value *tz_emit_survivors(tz_builder *b, const tz_box_rules *rules, tz_value *boxes,
                            tz_value *scores, int64_t most, double overlap, double score_above) {
    tz_value *far = with_number(b, "Add", tz_emit_columns(b, boxes, 2, 4), rules->extra);
    boxes = tz_emit(b, TZ_IN(tz_emit_columns(b, boxes, 0, 2), far), "Concat axis=-1");
    scores = tz_emit(b, TZ_IN(scores, TZ_INTS(b, 1)), "Unsqueeze");
    tz_value *chosen = tz_emit(b,
                               TZ_IN(boxes, scores, TZ_INTS(b, most > 0 ? most : INT32_MAX),
                                     tz_emit_scalar(b, TAZZA_FLOAT32, fmin(overlap, 1)),
                                     tz_emit_scalar(b, TAZZA_FLOAT32, score_above)),
                               "NonMaxSuppression");
    return tz_emit(b, TZ_IN(chosen, TZ_INTS(b, 0, 2)), "Gather axis=1");
}
