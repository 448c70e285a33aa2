/* SuppressBoxes: the last step of a detector. */
#include <math.h>

#include "ops/detection/boxes.h"
#include "ops/image/candidates.h"
#include "ops/nn/expect.h"
#include "ops/shape/common.h"

enum { SCORES, BOXES, COUNTS };
enum { NEW_SCORES, NEW_BOXES, CLASSES, NEW_COUNTS, ROWS, CLASS_COUNTS };

/* The column of the first class that is not the background. */
static int first_column(const tz_node *node) { return tz_attr_is(node, "background", "first"); }

static tazza_status suppress_infer(tz_infer *cx) {
    const tz_dim size = tz_dim_of(tz_box_size(cx->node)), unknown = tz_dim_unknown();
    tz_dim scores[] = {unknown, unknown}, images = cx->in[COUNTS] ? unknown : tz_dim_of(1);
    TZ_TRY(tz_expect_shape(cx, cx->in[SCORES], "scores", 2, scores));
    if (tz_dim_is(scores[1], 0))
        return tz_infer_fail(cx, TAZZA_BAD_SHAPE, "scores is %s, with no column for the background",
                             tz_show(cx->in[SCORES]).text);
    const tz_dim classes = tz_dim_sub(cx->arena, scores[1], tz_dim_of(!first_column(cx->node)));
    tz_dim boxes[] = {scores[0], tz_attr_int(cx->node, "shared_boxes")
                                     ? size
                                     : tz_dim_mul(cx->arena, classes, size)};
    TZ_TRY(tz_expect_shape(cx, cx->in[BOXES], "boxes", 2, boxes));
    TZ_TRY(tz_expect_shape(cx, cx->in[COUNTS], "counts", 1, &images));
    TZ_TRY(tz_infer_tensor(cx, NEW_SCORES, TAZZA_FLOAT32, 1, NULL));
    TZ_TRY(tz_infer_tensor(cx, NEW_BOXES, TAZZA_FLOAT32, 2, (const tz_dim[]){unknown, size}));
    TZ_TRY(tz_infer_tensor(cx, CLASSES, TAZZA_FLOAT32, 1, NULL));
    TZ_TRY(tz_infer_tensor(cx, NEW_COUNTS, TAZZA_FLOAT32, 1, &images));
    TZ_TRY(tz_infer_tensor(cx, ROWS, TAZZA_INT32, 1, NULL));
    return tz_infer_tensor(cx, CLASS_COUNTS, TAZZA_INT32, 2, (const tz_dim[]){images, scores[1]});
}

typedef struct detection {
    const float *box;
    int64_t image, class_, row; /* the row among those of its image */
    float score;
} detection;

typedef struct suppressor {
    const tz_call *call;
    tz_box_rules rules;
    float overlap;
    int64_t most;
    TZ_LIST(detection) found;
    /* One class of one image: `next` is its first row, and `pending` has the rows still in play. */
    detection next;
    int64_t pitch;
    float *scores, *kept;
    tz_candidates pending;
} suppressor;

static const float *box_of(const suppressor *s, int64_t row) {
    return s->next.box + row * s->pitch;
}

static void keep(suppressor *s, int64_t row) {
    TZ_PUSH(s->call->scratch, s->found,
            (detection){box_of(s, row), s->next.image, s->next.class_, row, s->scores[row]});
}

static void drop_overlapping(suppressor *s) {
    const int size = s->rules.size;
    tz_candidates_order(&s->pending);
    for (int64_t kept = 0; s->pending.count && kept < s->most;) {
        const int64_t row = tz_candidates_take(&s->pending);
        if (!tz_box_is_distinct(&s->rules, box_of(s, row), s->kept, kept, s->overlap)) continue;
        memcpy(s->kept + size * kept++, box_of(s, row), (size_t)size * sizeof(float));
        keep(s, row);
    }
}

static void weaken_overlapping(suppressor *s) {
    const tz_node *node = s->call->node;
    const bool linear = tz_attr_is(node, "decay", "linear");
    const double sigma = tz_attr_float(node, "sigma"), least = tz_attr_float(node, "min_score");
    int64_t *rows = s->pending.heap;
    for (int64_t count = s->pending.count, left = 0; count; count = left, left = 0) {
        int64_t best = 0;
        for (int64_t i = 1; i < count; i++)
            if (s->scores[rows[i]] > s->scores[rows[best]]) best = i;
        const int64_t chosen = rows[best];
        keep(s, chosen);
        rows[best] = rows[0];
        for (int64_t i = 1; i < count; i++) {
            const float overlap = tz_box_overlap(&s->rules, box_of(s, chosen), box_of(s, rows[i]));
            if (!linear || overlap > s->overlap)
                s->scores[rows[i]] *= linear ? 1 - overlap : (float)exp(-overlap * overlap / sigma);
            if (s->scores[rows[i]] >= least) rows[left++] = rows[i];
        }
    }
}

/* Leaves the best of the detections from `first` on, in their order. */
static void keep_best(suppressor *s, size_t first) {
    const int64_t count = (int64_t)(s->found.count - first);
    if (count <= s->most) return;
    detection *found = s->found.items + first;
    float *scores = TZ_NEW(s->call->scratch, float, count);
    bool *stays = TZ_NEW(s->call->scratch, bool, count);
    tz_candidates c = {scores, count, TZ_NEW(s->call->scratch, int64_t, count)};
    for (int64_t i = 0; i < count; i++) scores[i] = found[i].score, c.heap[i] = i;
    tz_candidates_order(&c);
    for (int64_t i = 0; i < s->most; i++) stays[tz_candidates_take(&c)] = true;
    s->found.count = first;
    for (int64_t i = 0; i < count; i++)
        if (stays[i]) s->found.items[s->found.count++] = found[i];
}

static void suppress_image(suppressor *s, int64_t begin, int64_t count) {
    const tz_node *node = s->call->node;
    const int64_t classes = s->call->in[SCORES]->dims[1], offset = first_column(node);
    const int64_t step = tz_attr_int(node, "shared_boxes") ? 0 : s->rules.size;
    const float *scores = (const float *)s->call->in[SCORES]->data + begin * classes + offset;
    const float *boxes = (const float *)s->call->in[BOXES]->data + begin * s->pitch;
    const float threshold = (float)tz_attr_float(node, "score_threshold");
    const bool soft = !tz_attr_is(node, "decay", "none");
    const size_t first = s->found.count;
    for (int64_t c = 0; count && c < classes - 1; c++) {
        s->next.class_ = c;
        s->next.box = boxes + (c + offset) * step;
        s->pending.count = 0;
        for (int64_t row = 0; row < count; row++)
            if ((s->scores[row] = scores[row * classes + c]) > threshold)
                s->pending.heap[s->pending.count++] = row;
        (soft ? weaken_overlapping : drop_overlapping)(s);
    }
    keep_best(s, first);
}

static void write_detections(const suppressor *s, int64_t images) {
    const tz_call *call = s->call;
    const int64_t dims[] = {(int64_t)s->found.count, s->rules.size};
    const int64_t grid[] = {images, call->in[SCORES]->dims[1]};
    const int64_t first_class = tz_attr_int(call->node, "first_class");
    float *scores = tz_call_output(call, NEW_SCORES, TAZZA_FLOAT32, 1, dims)->data;
    float *boxes = tz_call_output(call, NEW_BOXES, TAZZA_FLOAT32, 2, dims)->data;
    float *classes = tz_call_output(call, CLASSES, TAZZA_FLOAT32, 1, dims)->data;
    float *counts = tz_call_output(call, NEW_COUNTS, TAZZA_FLOAT32, 1, grid)->data;
    int32_t *rows = tz_call_output(call, ROWS, TAZZA_INT32, 1, dims)->data;
    int32_t *class_counts = tz_call_output(call, CLASS_COUNTS, TAZZA_INT32, 2, grid)->data;
    for (size_t i = 0; i < s->found.count; i++) {
        const detection *d = &s->found.items[i];
        scores[i] = d->score;
        memcpy(boxes + i * dims[1], d->box, (size_t)dims[1] * sizeof *boxes);
        classes[i] = (float)((double)d->class_ + (double)first_class);
        rows[i] = (int32_t)d->row;
        counts[d->image]++;
        class_counts[d->image * grid[1] + d->class_ + 1]++;
    }
}

static tazza_status suppress_reference(const tz_call *call) {
    TZ_TRY(tz_call_check(call));
    const tz_data *counts = call->in[COUNTS];
    const int64_t rows = call->in[SCORES]->dims[0],
                  most = tz_attr_int(call->node, "max_detections");
    const int64_t images = counts ? counts->count : 1;
    suppressor s = {.call = call,
                    .rules = tz_box_rules_of(call->node, tz_box_size(call->node)),
                    .overlap = (float)tz_attr_float(call->node, "iou_threshold"),
                    .most = most > 0 ? most : INT64_MAX,
                    .pitch = call->in[BOXES]->dims[1],
                    .scores = TZ_NEW(call->scratch, float, rows),
                    .kept = TZ_NEW(call->scratch, float, TZ_ROTATED *rows)};
    s.pending = (tz_candidates){s.scores, 0, TZ_NEW(call->scratch, int64_t, rows)};
    int64_t begin = 0;
    for (; s.next.image < images; s.next.image++) {
        const int64_t count = counts ? tz_get_i64(counts, s.next.image) : rows;
        if (count < 0 || count > rows - begin) break;
        suppress_image(&s, begin, count);
        begin += count;
    }
    if (s.next.image < images || begin < rows)
        return tz_call_fail(call, TAZZA_BAD_DATA,
                            "the counts of the images do not divide up the %" PRId64 " rows", rows);
    write_detections(&s, images);
    return TAZZA_OK;
}

/* ---- In ONNX ---- */

static bool can_be_spelt(const tz_node *node) {
    for (int i = NEW_COUNTS; i < node->output_count; i++)
        if (node->outputs[i] && node->outputs[i]->uses) return false;
    return tz_box_size(node) == TZ_UPRIGHT && tz_attr_is(node, "decay", "none") &&
           !tz_input(node, COUNTS);
}

/* From [rows, classes, ...] to [classes, rows, ...], without the background. */
static tz_value *by_class(tz_builder *b, const tz_node *node, tz_value *x, const char *order) {
    const int first = first_column(node);
    x = tz_emit_slice(b, x, 1, TZ_INTS(b, first), TZ_INTS(b, first ? INT64_MAX : -1));
    return tz_emit(b, TZ_IN(x), "Transpose perm=[%s]", order);
}

static tz_value *emit_class_boxes(tz_builder *b, const tz_node *node, tz_value *scores) {
    tz_value *boxes = node->inputs[BOXES], *four = TZ_INTS(b, TZ_UPRIGHT);
    tz_value *classes = tz_emit(b, TZ_IN(tz_emit_size(b, boxes, 1), four), "Div");
    boxes = tz_emit_reshape(b, boxes, TZ_IN(tz_emit_size(b, boxes, 0), classes, four));
    if (first_column(node) && !tz_attr_int(node, "shared_boxes"))
        return by_class(b, node, boxes, "1,0,2");
    tz_value *shape = tz_emit(b, TZ_IN(tz_emit(b, TZ_IN(scores), "Shape"), four), "Concat axis=0");
    return tz_emit(b, TZ_IN(tz_emit(b, TZ_IN(boxes), "Transpose perm=[1,0,2]"), shape), "Expand");
}

static void suppress_expand(tz_builder *b, const tz_node *node) {
    if (!can_be_spelt(node))
        tz_builder_fail(b, TAZZA_UNSUPPORTED,
                        "ONNX has no operator for rotated boxes, decaying scores or counts");
    const tz_box_rules rules = tz_box_rules_of(node, TZ_UPRIGHT);
    const int64_t most = tz_attr_int(node, "max_detections");
    tz_value *scores = by_class(b, node, node->inputs[SCORES], "1,0");
    tz_value *boxes = emit_class_boxes(b, node, scores);
    tz_value *pairs =
        tz_emit_survivors(b, &rules, boxes, scores, most, tz_attr_float(node, "iou_threshold"),
                          tz_attr_float(node, "score_threshold"));
    if (most > 0) {
        tz_value *count = tz_emit(b, TZ_IN(tz_emit_size(b, pairs, 0), TZ_INTS(b, most)), "Min");
        tz_value *found = tz_emit(b, TZ_IN(scores, pairs), "GatherND");
        tz_value *best = tz_emit_many(b, 2, TZ_IN(found, count), "TopK")[1];
        best = tz_emit_many(b, 2, TZ_IN(best, count), "TopK largest=0")[0];
        pairs = tz_emit(b, TZ_IN(pairs, best), "Gather");
    }
    tz_value *classes =
        tz_emit(b, TZ_IN(pairs, tz_emit_scalar(b, TAZZA_INT64, 0)), "Gather axis=1");
    tz_value *first = tz_emit_scalar(b, TAZZA_INT64, (double)tz_attr_int(node, "first_class"));
    tz_replace(tz_output(node, NEW_SCORES), tz_emit(b, TZ_IN(scores, pairs), "GatherND"));
    tz_replace(tz_output(node, NEW_BOXES), tz_emit(b, TZ_IN(boxes, pairs), "GatherND"));
    tz_replace(tz_output(node, CLASSES),
               tz_emit_as(b, tz_emit_sum(b, classes, first), TAZZA_FLOAT32));
}

const tz_op tz_op_suppress_boxes = {
    .name = "tazza.SuppressBoxes",
    .schema = "(scores: float32, boxes: float32, counts?: float32|int32) -> (new_scores: float32, "
              "new_boxes: float32, classes: float32, new_counts?: float32, rows?: int32, "
              "class_counts?: int32)",
    .attributes = TZ_BOX_ATTRIBUTES
    ", rotated: int = 0 (0|1), score_threshold: float, iou_threshold: float, "
    "max_detections: int = 0, decay: string = none (none|linear|gaussian), sigma: float = 0.5, "
    "min_score: float = 0.001, background: string = first (first|last), "
    "shared_boxes: int = 0 (0|1), first_class: int = 1 (0|1)",
    .doc = "Non-maximum suppression for each image and class. Each row has a score for every class "
           "and the background, and a box for every class (for the background too, if that is "
           "first) or one shared box. `counts` says how many rows each image has. Of the boxes "
           "above score_threshold, one that overlaps a better one by more than iou_threshold is "
           "dropped; or its score decays, by 1 - overlap or exp(-overlap^2 / sigma), and it is "
           "dropped below min_score. Each image keeps its best max_detections, in the order of "
           "their classes, which count from first_class. `rows` says where in its image each came "
           "from.",
    .flags = TZ_OP_DYNAMIC | TZ_OP_ANY_RANK,
    .infer = suppress_infer,
    .reference = suppress_reference,
    .expand = suppress_expand,
};
