/* Choosing among boxes: the SSD post-process, and plain non-maximum suppression. */
#include <math.h>

#include "formats/tflite/flexbuffer.h"
#include "formats/tflite/translations.h"

enum { MAX_COUNT = 1 << 24 };

/* What suppression keeps: `count` rows of [class, box] in falling order of score within a class,
 * and then rows of zeros, so that the sizes that follow do not depend on data. */
typedef struct kept {
    tz_value *classes, *boxes; /* vectors of `room` indices */
    tz_value *count, *is_filled;
} kept;

/* `boxes` is [1,A,4] and `scores` [1,C,A]; the rest are vectors of one element. */
static kept suppress(tz_builder *b, tz_inputs arguments, tz_value *room) {
    tz_value *rows = tz_emit(b, arguments, "NonMaxSuppression");
    kept k = {.count = tz_tfl_shape(b, rows, 0, 1)};
    tz_value *shape = APPLY(b, "Concat axis=0", room, TZ_INTS(b, 3));
    rows = APPLY(b, "Concat axis=0", rows, APPLY(b, "Expand", TZ_INTS(b, 0), shape));
    rows = APPLY(b, "Reshape allowzero=1", APPLY(b, "Slice", rows, TZ_INTS(b, 0), room), shape);
    k.classes = APPLY(b, "Gather axis=1", rows, tz_emit_scalar(b, TAZZA_INT64, 1));
    k.boxes = APPLY(b, "Gather axis=1", rows, tz_emit_scalar(b, TAZZA_INT64, 2));
    k.is_filled = APPLY(b, "Less", tz_tfl_count_to(b, APPLY(b, "Squeeze", room)), k.count);
    return k;
}

static tz_value *or_else(tz_builder *b, tz_value *is_filled, tz_value *x, double filler) {
    return APPLY(b, "Where", is_filled, x, tz_emit_scalar(b, x->fact->dtype, filler));
}

static tz_value *unsqueeze(tz_builder *b, tz_value *x, int axis) {
    return APPLY(b, "Unsqueeze", x, TZ_INTS(b, axis));
}

static tz_value *as_vector(tz_builder *b, tz_value *x) {
    return APPLY(b, "Reshape", x, TZ_INTS(b, -1));
}

/* Version 5 also gives scores, and may soften them, which is not supported. */
tz_value *tz_tfl_suppression(tz_builder *b, tz_tfl_node *n) {
    const bool gives_scores = n->op->outputs > 2;
    const tz_data *sigma = gives_scores ? n->in[5]->value->fact->value : NULL;
    if (gives_scores &&
        (!sigma || sigma->dtype != TAZZA_FLOAT32 || sigma->count != 1 || tz_get_f64(sigma, 0) != 0))
        return REFUSE(b, TAZZA_UNSUPPORTED,
                      "soft suppression is not supported: sigma must be a constant 0");
    tz_value *scores = n->in[1]->value, *room = tz_tfl_indices(b, n->in[2]->value);
    const kept k = suppress(b,
                            TZ_IN(unsqueeze(b, n->in[0]->value, 0),
                                  APPLY(b, "Reshape", scores, TZ_INTS(b, 1, 1, -1)), room,
                                  as_vector(b, n->in[3]->value), as_vector(b, n->in[4]->value)),
                            room);
    if (gives_scores)
        n->results[1] = or_else(b, k.is_filled, APPLY(b, "Gather", scores, k.boxes), 0);
    n->results[1 + gives_scores] = tz_emit_as(b, APPLY(b, "Squeeze", k.count), TAZZA_INT32);
    return tz_emit_as(b, k.boxes, TAZZA_INT32);
}

/* ---- TFLite_Detection_PostProcess ---- */

typedef struct detector {
    tazza_string options;
    int64_t most, classes, classes_each;
    tz_tfl_tensor scores; /* [A,C], without the background */
    tz_value *corners;    /* [A,4] */
} detector;

static double option(tz_builder *b, const detector *d, const char *key, double fallback) {
    const double value = tz_flex_number(d->options, key);
    if (isnan(value) && isnan(fallback))
        tz_builder_fail(b, TAZZA_BAD_MODEL, "its option %s is missing", key);
    return isnan(value) ? fallback : value;
}

static int64_t count_option(tz_builder *b, const detector *d, const char *key, double fallback) {
    const double value = option(b, d, key, fallback);
    if (value >= 1 && value <= MAX_COUNT) return (int64_t)value;
    tz_builder_fail(b, TAZZA_BAD_MODEL, "%s is %g; expected 1 to %d", key, value, MAX_COUNT);
    return 1;
}

static tz_value *pair_option(tz_builder *b, const detector *d, const char *first,
                             const char *second) {
    tz_data *pair = tz_tensor_create(b->arena, TAZZA_FLOAT32, 2, (const int64_t[]){2, 1});
    tz_set_f64(pair, 0, option(b, d, first, NAN));
    tz_set_f64(pair, 1, option(b, d, second, NAN));
    return tz_emit_constant(b, pair);
}

/* Anchors run along the last axis here, which suits vector code. */
static tz_value *decode(tz_builder *b, const tz_tfl_node *n, const detector *d) {
    tz_value *codes =
        TRANSPOSE(b, APPLY(b, "Squeeze", tz_tfl_real(b, n->in[0]), TZ_INTS(b, 0)), 1, 0);
    tz_value *anchors = TRANSPOSE(b, tz_tfl_real(b, n->in[2]), 1, 0),
             *extent = tz_tfl_range(b, anchors, 0, 2, 4);
    tz_value *centre =
        APPLY(b, "Div", tz_tfl_range(b, codes, 0, 0, 2), pair_option(b, d, "y_scale", "x_scale"));
    centre = APPLY(b, "Add", APPLY(b, "Mul", centre, extent), tz_tfl_range(b, anchors, 0, 0, 2));
    tz_value *half =
        APPLY(b, "Div", tz_tfl_range(b, codes, 0, 2, 4), pair_option(b, d, "h_scale", "w_scale"));
    half = APPLY(b, "Mul", APPLY(b, "Exp", half), tz_tfl_with(b, "Mul", extent, 0.5));
    tz_value *low = APPLY(b, "Sub", centre, half);
    return TRANSPOSE(b, APPLY(b, "Concat axis=0", low, APPLY(b, "Add", centre, half)), 1, 0);
}

static tz_value *real_scores(tz_builder *b, const detector *d, tz_value *some) {
    tz_tfl_tensor scores = d->scores;
    scores.value = some;
    return tz_tfl_real(b, &scores);
}

/* `scores` is [C,A]. A score on the threshold passes. */
static kept suppress_boxes(tz_builder *b, const detector *d, tz_value *scores, int64_t each,
                           int64_t room) {
    const float threshold = nextafterf((float)option(b, d, "nms_score_threshold", NAN), -INFINITY);
    tz_value *overlap = tz_emit_scalar(b, TAZZA_FLOAT32, option(b, d, "nms_iou_threshold", NAN));
    return suppress(b,
                    TZ_IN(unsqueeze(b, d->corners, 0), unsqueeze(b, scores, 0), TZ_INTS(b, each),
                          overlap, tz_emit_scalar(b, TAZZA_FLOAT32, threshold)),
                    TZ_INTS(b, room));
}

/* `classes` and `scores` are [most, each]. Each detection has `rows` rows, and all `total`. */
static void give(tz_builder *b, tz_tfl_node *n, const detector *d, const kept *k, tz_value *classes,
                 tz_value *scores, int64_t rows) {
    tz_value *boxes = unsqueeze(b, APPLY(b, "Gather", d->corners, k->boxes), 1);
    tz_value *is_filled = APPLY(b, "Reshape", k->is_filled, TZ_INTS(b, -1, 1, 1));
    const int64_t each = tz_tfl_size(scores, 1);
    tz_value *parts[] = {APPLY(b, "Expand", boxes, TZ_INTS(b, 1, each, 1)),
                         unsqueeze(b, tz_emit_as(b, classes, TAZZA_FLOAT32), 2),
                         unsqueeze(b, scores, 2)};
    for (int i = 0; i < 3; i++) {
        tz_value *part = or_else(b, is_filled, parts[i], 0);
        if (rows > each) part = APPLY(b, "Pad", part, TZ_INTS(b, 0, 0, 0, 0, rows - each, 0));
        part = APPLY(b, "Reshape", part, i ? TZ_INTS(b, 1, -1) : TZ_INTS(b, 1, -1, 4));
        const int64_t spare = d->most * (d->classes_each - rows);
        n->results[i] =
            spare ? APPLY(b, "Pad", part, TZ_INTS(b, 0, spare), NULL, TZ_INTS(b, 1)) : part;
    }
    n->results[3] = tz_emit_as(b, k->count, TAZZA_FLOAT32);
}

/* Once, on each anchor's best score. Codes keep their order, so few are made real. */
static void detect_fast(tz_builder *b, tz_tfl_node *n, const detector *d) {
    tz_value *best = APPLY(b, "ReduceMax keepdims=0", tz_emit_as(b, d->scores.value, TAZZA_FLOAT32),
                           TZ_INTS(b, 1));
    const kept k = suppress_boxes(b, d, unsqueeze(b, real_scores(b, d, best), 0), d->most, d->most);
    tz_value *rows = real_scores(b, d, APPLY(b, "Gather", d->scores.value, k.boxes));
    tz_value **top =
        tz_emit_many(b, 2, TZ_IN(rows, TZ_INTS(b, tz_min(d->classes_each, d->classes))), "TopK");
    give(b, n, d, &k, top[1], top[0], d->classes_each);
}

/* For each class, and then the best of all. */
static void detect_by_class(tz_builder *b, tz_tfl_node *n, const detector *d) {
    const int64_t each = tz_min(count_option(b, d, "detections_per_class", 100), d->most);
    tz_value *scores = TRANSPOSE(b, real_scores(b, d, d->scores.value), 1, 0);
    kept k = suppress_boxes(b, d, scores, each, tz_max(each * d->classes, d->most));
    tz_value *places =
        APPLY(b, "Concat axis=1", unsqueeze(b, k.classes, 1), unsqueeze(b, k.boxes, 1));
    scores = or_else(b, k.is_filled, APPLY(b, "GatherND", scores, places), -INFINITY);
    tz_value **top = tz_emit_many(b, 2, TZ_IN(scores, TZ_INTS(b, d->most)), "TopK");
    k.boxes = APPLY(b, "Gather", k.boxes, top[1]);
    k.is_filled = tz_tfl_range(b, k.is_filled, 0, 0, d->most);
    k.count = tz_tfl_with(b, "Min", k.count, (double)d->most);
    give(b, n, d, &k, unsqueeze(b, APPLY(b, "Gather", k.classes, top[1]), 1),
         unsqueeze(b, top[0], 1), 1);
}

tz_value *tz_tfl_detections(tz_builder *b, tz_tfl_node *n) {
    detector d = {.options = tz_tfl_custom_options(n), .scores = *n->in[1]};
    tz_tfl_spend(n->scope->frame->reader, (int64_t)d.options.size);
    d.most = count_option(b, &d, "max_detections", NAN);
    d.classes = count_option(b, &d, "num_classes", NAN);
    d.classes_each = count_option(b, &d, "max_classes_per_detection", NAN);
    if (!tz_tfl_has_rank(b, n, 0, 3, 3) || !tz_tfl_has_rank(b, n, 1, 3, 3) ||
        !tz_tfl_has_rank(b, n, 2, 2, 2))
        return NULL;
    const int64_t columns = tz_tfl_size(d.scores.value, 2);
    if (columns != TZ_UNKNOWN && columns != d.classes && columns != d.classes + 1)
        return REFUSE(b, TAZZA_BAD_SHAPE, "the scores %s do not fit num_classes, which is %d",
                      tz_show(d.scores.value->fact).text, (int)d.classes);
    d.scores.value = tz_tfl_range(b, APPLY(b, "Squeeze", d.scores.value, TZ_INTS(b, 0)), 1,
                                  -d.classes, INT64_MAX);
    d.corners = decode(b, n, &d);
    (option(b, &d, "use_regular_nms", 0) != 0 ? detect_by_class : detect_fast)(b, n, &d);
    return NULL;
}
