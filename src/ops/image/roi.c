/* RoiAlign and MaxRoiPool. */
#include "ops/image/roi.h"

#include <math.h>

#include "ops/derivatives.h"
#include "ops/nn/expect.h"
#include "ops/shape/common.h"

enum { X, ROIS, BATCH_INDICES, X_SHAPE };
enum { MAX_SAMPLES = 1 << 20 }; /* along one side of a region */

/* Checks that ROIS has `columns` numbers for each region, and gives the output. */
static tazza_status regions_infer(tz_infer *cx, int columns, int64_t height, int64_t width) {
    const tz_fact *x = cx->in[X], *rois = cx->in[ROIS], *batch = cx->in[BATCH_INDICES];
    TZ_TRY(tz_infer_rank(cx, X, 4, 4));
    if (tz_min(height, width) < 1 || tz_max(height, width) > MAX_SAMPLES)
        return tz_infer_fail(cx, TAZZA_BAD_MODEL,
                             "the pooled size is %" PRId64 " by %" PRId64 ", expected 1 to %d",
                             height, width, MAX_SAMPLES);
    tz_dim row = tz_dim_of(columns);
    if (rois->rank != 2 || !tz_unify(cx, &row, rois->dims[1]))
        return tz_infer_fail(cx, TAZZA_BAD_SHAPE, "rois is %s, expected [regions,%d]",
                             tz_show(rois).text, columns);
    tz_dim dims[] = {rois->dims[0], x->dims[1], tz_dim_of(height), tz_dim_of(width)};
    if (batch && (batch->rank != 1 || !tz_unify(cx, &dims[0], batch->dims[0])))
        return tz_infer_fail(cx, TAZZA_BAD_SHAPE, "batch_indices is %s, but rois is %s",
                             tz_show(batch).text, tz_show(rois).text);
    return tz_infer_tensor(cx, 0, x->dtype, 4, dims);
}

static tazza_status check_image(const tz_call *call, int64_t region, int64_t image) {
    if (image >= 0 && image < call->in[X]->dims[0]) return TAZZA_OK;
    return tz_call_fail(call, TAZZA_BAD_DATA,
                        "region %" PRId64 " is of image %" PRId64 ", but the input is %s", region,
                        image, tz_show_data(call->in[X]).text);
}

/* ---- RoiAlign ---- */

tz_roi_rules tz_roi_rules_of(const tz_node *node) {
    return (tz_roi_rules){{tz_attr_int(node, "output_height"), tz_attr_int(node, "output_width")},
                          tz_attr_int(node, "sampling_ratio"),
                          (float)tz_attr_float(node, "spatial_scale"),
                          tz_attr_is(node, "coordinate_transformation_mode", "half_pixel")};
}

/* `per_bin` is negative for a region beyond the limit. */
tz_roi_side tz_roi_side_of(const tz_roi_rules *rules, const tz_data *rois, int64_t region,
                           int axis) {
    const int64_t corner = 4 * region + 1 - axis;
    const float shift = rules->half_pixel ? 0.5F : 0, bins = (float)rules->bins[axis];
    const float begin = (float)tz_get_f64(rois, corner) * rules->scale - shift;
    const float extent = (float)tz_get_f64(rois, corner + 2) * rules->scale - shift - begin;
    const float bin = (rules->half_pixel ? extent : fmaxf(extent, 1)) / bins;
    const float per_bin = rules->ratio > 0 ? (float)rules->ratio : fmaxf(ceilf(bin), 0);
    const bool fits = isfinite(extent) && per_bin * bins <= MAX_SAMPLES;
    return (tz_roi_side){begin, bin, fits ? (int64_t)per_bin : -1};
}

tazza_status tz_roi_check(const tz_call *call, const tz_roi_rules *rules) {
    for (int64_t region = 0; region < call->in[ROIS]->dims[0]; region++) {
        TZ_TRY(check_image(call, region, tz_get_i64(call->in[BATCH_INDICES], region)));
        for (int axis = 0; axis < 2; axis++)
            if (tz_roi_side_of(rules, call->in[ROIS], region, axis).per_bin < 0)
                return tz_call_fail(call, TAZZA_BAD_DATA,
                                    "region %" PRId64
                                    " is not finite, or spans more than %d samples",
                                    region, MAX_SAMPLES);
    }
    return TAZZA_OK;
}

/* One side of a region. Bin i has `per_bin` samples, of which those from first[i] up to
 * first[i + 1] fall in the image. */
typedef struct side {
    int64_t per_bin, *first;
    TZ_LIST(tz_roi_sample) samples;
} side;

static side make_side(tz_arena *arena, int64_t bins) {
    return (side){
        .first = TZ_NEW(arena, int64_t, bins + 1),
        .samples = {.items = TZ_NEW(arena, tz_roi_sample, bins), .capacity = (size_t)bins}};
}

static void sample_side(const tz_call *call, const tz_roi_rules *rules, int64_t region, int axis,
                        side *s) {
    const tz_roi_side span = tz_roi_side_of(rules, call->in[ROIS], region, axis);
    tz_roi_sample next;
    s->per_bin = span.per_bin;
    s->samples.count = 0;
    for (int64_t b = 0; b < rules->bins[axis]; s->first[++b] = (int64_t)s->samples.count)
        for (int64_t i = 0; i < s->per_bin; i++)
            if (tz_roi_sample_at(&span, b, i, call->in[X]->dims[2 + axis], &next))
                TZ_PUSH(call->scratch, s->samples, next);
}

/* The maximum is that of the weighted corners, as in ONNX's own cases. */
static double pool_bin(const double *plane, int64_t width, const side *rows, int64_t row,
                       const side *columns, int64_t column, bool maximum) {
    double sum = 0, most = -INFINITY;
    int64_t inside = 0;
    for (int64_t i = rows->first[row]; i < rows->first[row + 1]; i++) {
        const tz_roi_sample v = rows->samples.items[i];
        const double *above = plane + v.low * width, *below = plane + v.high * width;
        for (int64_t j = columns->first[column]; j < columns->first[column + 1]; j++, inside++) {
            const tz_roi_sample h = columns->samples.items[j];
            const double a = (1 - v.fraction) * (1 - h.fraction) * above[h.low];
            const double b = (1 - v.fraction) * h.fraction * above[h.high];
            const double c = v.fraction * (1 - h.fraction) * below[h.low];
            const double d = v.fraction * h.fraction * below[h.high];
            sum += a + b + c + d;
            if (maximum) most = fmax(most, fmax(fmax(a, b), fmax(c, d)));
        }
    }
    const int64_t count = tz_max(rows->per_bin * columns->per_bin, 1);
    if (!maximum) return sum / (double)count;
    return inside < count ? fmax(most, 0) : most;
}

/* Each corner's weight is a whole number of 255ths. */
static double pool_bin_coarsely(const double *plane, int64_t width, const side *rows, int64_t row,
                                const side *columns, int64_t column) {
    const float steps = UINT8_MAX;
    double sum = 0;
    for (int64_t i = rows->first[row]; i < rows->first[row + 1]; i++)
        for (int64_t j = columns->first[column]; j < columns->first[column + 1]; j++)
            for (int corner = 0; corner < 4; corner++) {
                const tz_roi_sample v = rows->samples.items[i], h = columns->samples.items[j];
                const bool below = corner / 2, right = corner % 2;
                const float weight = (float)(below ? v.fraction : 1 - v.fraction) *
                                     (float)(right ? h.fraction : 1 - h.fraction);
                sum += rintf(weight * steps) *
                       plane[(below ? v.high : v.low) * width + (right ? h.high : h.low)];
            }
    return sum / steps / (double)tz_max(rows->per_bin * columns->per_bin, 1);
}

static tazza_status roi_align_infer(tz_infer *cx) {
    enum { MAX_RATIO = 64 }; /* each result costs its square, however small the image is */
    const int64_t ratio = tz_attr_int(cx->node, "sampling_ratio");
    if (ratio > MAX_RATIO)
        return tz_infer_fail(cx, TAZZA_UNSUPPORTED,
                             "sampling_ratio is %" PRId64 ", expected at most %d", ratio,
                             MAX_RATIO);
    return regions_infer(cx, 4, tz_attr_int(cx->node, "output_height"),
                         tz_attr_int(cx->node, "output_width"));
}

static tazza_status roi_align_reference(const tz_call *call) {
    const tz_data *x = call->in[X], *y = call->out[0];
    const tz_roi_rules rules = tz_roi_rules_of(call->node);
    TZ_TRY(tz_roi_check(call, &rules));
    const double *images = tz_widen_f64(call->scratch, x);
    const bool maximum = tz_attr_is(call->node, "mode", "max");
    const bool coarse = call->node->op == &tz_op_coarse_roi_align;
    side rows = make_side(call->scratch, y->dims[2]),
         columns = make_side(call->scratch, y->dims[3]);
    for (int64_t region = 0, next = 0; region < y->dims[0]; region++) {
        const int64_t image = tz_get_i64(call->in[BATCH_INDICES], region);
        sample_side(call, &rules, region, 0, &rows);
        sample_side(call, &rules, region, 1, &columns);
        for (int64_t c = 0; c < y->dims[1]; c++) {
            const double *plane = images + (image * x->dims[1] + c) * x->dims[2] * x->dims[3];
            for (int64_t i = 0; i < y->dims[2]; i++)
                for (int64_t j = 0; j < y->dims[3]; j++)
                    tz_set_f64(y, next++,
                               coarse
                                   ? pool_bin_coarsely(plane, x->dims[3], &rows, i, &columns, j)
                                   : pool_bin(plane, x->dims[3], &rows, i, &columns, j, maximum));
        }
    }
    return TAZZA_OK;
}

#define ALIGN_ATTRIBUTES                                                                   \
    "coordinate_transformation_mode: string = half_pixel (half_pixel|output_half_pixel), " \
    "output_height: int = 1, output_width: int = 1, sampling_ratio: int = 0, "             \
    "spatial_scale: float = 1"

/* The regions get none, as is usual in training detectors. */
static void roi_align_gradient(tz_grad *g) {
    if (tz_attr_is(g->node, "mode", "max")) {
        g->refuse(g, "with mode max");
        return;
    }
    tz_inputs inputs =
        TZ_IN(g->dout[0], g->in[ROIS], g->in[BATCH_INDICES], tz_shape_of(g, g->in[X]));
    tz_grad_add(g, X,
                tz_emit_with(g->b, &tz_op_roi_align_grad, inputs, g->node,
                             "coordinate_transformation_mode output_height output_width "
                             "sampling_ratio spatial_scale"));
}

const tz_op tz_op_roi_align = {
    .name = "RoiAlign",
    .schema = "(X: T, rois: T, batch_indices: int64) -> (Y: T); T: float",
    .attributes = ALIGN_ATTRIBUTES ", mode: string = avg (avg|max)",
    .doc = "Cuts each region [x1,y1,x2,y2] of a batch of images into bins, and pools bilinear "
           "samples in each: sampling_ratio along each side or, if that is 0, about one a pixel.",
    .infer = roi_align_infer,
    .reference = roi_align_reference,
    .gradient = TZ_GRADIENT(roi_align_gradient),
};

static void coarse_expand(tz_builder *b, const tz_node *node) {
    tz_node *fine = tz_node_create(b->arena, b->graph, &tz_op_roi_align, node->inputs, 3, 1);
    for (size_t i = 0; i < node->attrs.count; i++)
        tz_attr_set(b->arena, fine, node->attrs.items[i]);
    tz_emit_node(b, fine);
    tz_replace(node->outputs[0], fine->outputs[0]);
}

const tz_op tz_op_coarse_roi_align = {
    .name = "tazza.CoarseRoiAlign",
    .schema = "(X: T, rois: T, batch_indices: int64) -> (Y: T); T: float",
    .attributes = ALIGN_ATTRIBUTES,
    .doc = "RoiAlign with its bilinear weights rounded to 255ths, as 8-bit kernels have them. An "
           "ONNX file gets RoiAlign itself, which differs by up to 2 / 255 of the largest input.",
    .infer = roi_align_infer,
    .reference = roi_align_reference,
    .expand = coarse_expand,
};

/* ---- RoiAlignGrad ---- */

static tazza_status roi_align_grad_infer(tz_infer *cx) {
    tz_sizes shape;
    TZ_TRY(tz_infer_length(cx, X_SHAPE, "x_shape", 4));
    TZ_TRY(tz_infer_sizes(cx, X_SHAPE, TZ_MAX_RANK, &shape));
    TZ_TRY(tz_infer_tensor(cx, 0, cx->in[0]->dtype, 4, shape.at));
    const tz_fact *in[TZ_MIN_SLOTS] = {cx->out[0], cx->in[ROIS], cx->in[BATCH_INDICES]};
    tz_infer forward = *cx;
    forward.in = in;
    TZ_TRY(roi_align_infer(&forward));
    tz_dim dims[TZ_MAX_RANK];
    tz_copy_dims(dims, cx->out[0]);
    cx->out[0] = in[X];
    return tz_expect_shape(cx, cx->in[0], "dY", 4, dims);
}

static void spread_bin(double *plane, int64_t width, const side *rows, int64_t row,
                       const side *columns, int64_t column, double d) {
    d /= (double)tz_max(rows->per_bin * columns->per_bin, 1);
    for (int64_t i = rows->first[row]; i < rows->first[row + 1]; i++) {
        const tz_roi_sample v = rows->samples.items[i];
        double *above = plane + v.low * width, *below = plane + v.high * width;
        for (int64_t j = columns->first[column]; j < columns->first[column + 1]; j++) {
            const tz_roi_sample h = columns->samples.items[j];
            above[h.low] += (1 - v.fraction) * (1 - h.fraction) * d;
            above[h.high] += (1 - v.fraction) * h.fraction * d;
            below[h.low] += v.fraction * (1 - h.fraction) * d;
            below[h.high] += v.fraction * h.fraction * d;
        }
    }
}

static tazza_status roi_align_grad_reference(const tz_call *call) {
    const tz_data *dy = call->in[0], *x = call->out[0];
    tz_call forward = *call;
    forward.in = (const tz_data *[]){x, call->in[ROIS], call->in[BATCH_INDICES]};
    const tz_roi_rules rules = tz_roi_rules_of(call->node);
    TZ_TRY(tz_roi_check(&forward, &rules));
    double *images = TZ_NEW(call->scratch, double, x->count);
    side rows = make_side(call->scratch, dy->dims[2]),
         columns = make_side(call->scratch, dy->dims[3]);
    for (int64_t region = 0, next = 0; region < dy->dims[0]; region++) {
        const int64_t image = tz_get_i64(call->in[BATCH_INDICES], region);
        sample_side(&forward, &rules, region, 0, &rows);
        sample_side(&forward, &rules, region, 1, &columns);
        for (int64_t c = 0; c < dy->dims[1]; c++) {
            double *plane = images + (image * x->dims[1] + c) * x->dims[2] * x->dims[3];
            for (int64_t i = 0; i < dy->dims[2]; i++)
                for (int64_t j = 0; j < dy->dims[3]; j++)
                    spread_bin(plane, x->dims[3], &rows, i, &columns, j, tz_get_f64(dy, next++));
        }
    }
    tz_narrow_f64(x, images);
    return TAZZA_OK;
}

const tz_op tz_op_roi_align_grad = {
    .name = "tazza.RoiAlignGrad",
    .schema = "(dY: T, rois: T, batch_indices: int64, x_shape: int64) -> (dX: T); T: float",
    .attributes = ALIGN_ATTRIBUTES,
    .doc = "The gradient of the images of a RoiAlign that averages, from that of its output.",
    .shape_inputs = TZ_INPUT(X_SHAPE),
    .infer = roi_align_grad_infer,
    .reference = roi_align_grad_reference,
};

/* ---- MaxRoiPool ---- */

/* The pixels that each bin along `axis` covers, as pairs of a begin and an end. */
static bool cover_side(const tz_call *call, int64_t region, int axis, int64_t *bounds) {
    const int64_t length = call->in[X]->dims[axis], bins = call->out[0]->dims[axis];
    const int64_t corner = 5 * region + 4 - axis;
    const float scale = (float)tz_attr_float(call->node, "spatial_scale");
    const float begin = roundf((float)tz_get_f64(call->in[ROIS], corner) * scale);
    const float extent = roundf((float)tz_get_f64(call->in[ROIS], corner + 2) * scale) - begin + 1;
    if (!isfinite(extent)) return false;
    const float bin = fmaxf(extent, 1) / (float)bins;
    for (int64_t b = 0; b < bins; b++) {
        bounds[2 * b] = (int64_t)fmin(fmax(begin + floorf((float)b * bin), 0), (double)length);
        bounds[2 * b + 1] =
            (int64_t)fmin(fmax(begin + ceilf((float)(b + 1) * bin), 0), (double)length);
    }
    return true;
}

static double bin_maximum(const double *plane, int64_t width, const int64_t *rows,
                          const int64_t *columns) {
    if (rows[0] >= rows[1] || columns[0] >= columns[1]) return 0;
    double most = -INFINITY;
    for (int64_t i = rows[0]; i < rows[1]; i++)
        for (int64_t j = columns[0]; j < columns[1]; j++)
            if (plane[i * width + j] > most) most = plane[i * width + j];
    return most;
}

static tazza_status max_roi_pool_infer(tz_infer *cx) {
    int64_t count;
    const int64_t *shape = tz_attr_ints(cx->node, "pooled_shape", &count);
    if (count == 2) return regions_infer(cx, 5, shape[0], shape[1]);
    return tz_infer_fail(cx, TAZZA_BAD_MODEL, "pooled_shape has %" PRId64 " entries, expected 2",
                         count);
}

static tazza_status max_roi_pool_reference(const tz_call *call) {
    const tz_data *x = call->in[X], *y = call->out[0];
    const double *images = tz_widen_f64(call->scratch, x);
    int64_t *rows = TZ_NEW(call->scratch, int64_t, 2 * y->dims[2]);
    int64_t *columns = TZ_NEW(call->scratch, int64_t, 2 * y->dims[3]);
    for (int64_t region = 0, next = 0; region < y->dims[0]; region++) {
        const int64_t image = tz_get_i64(call->in[ROIS], 5 * region);
        TZ_TRY(check_image(call, region, image));
        if (!cover_side(call, region, 2, rows) || !cover_side(call, region, 3, columns))
            return tz_call_fail(call, TAZZA_BAD_DATA, "region %" PRId64 " is not finite", region);
        for (int64_t c = 0; c < y->dims[1]; c++) {
            const double *plane = images + (image * x->dims[1] + c) * x->dims[2] * x->dims[3];
            for (int64_t i = 0; i < y->dims[2]; i++)
                for (int64_t j = 0; j < y->dims[3]; j++)
                    tz_set_f64(y, next++,
                               bin_maximum(plane, x->dims[3], rows + 2 * i, columns + 2 * j));
        }
    }
    return TAZZA_OK;
}

const tz_op tz_op_max_roi_pool = {
    .name = "MaxRoiPool",
    .schema = "(X: T, rois: T) -> (Y: T); T: float",
    .attributes = "pooled_shape: ints, spatial_scale: float = 1",
    .doc = "Rounds each region [image,x1,y1,x2,y2] to whole pixels, cuts it into bins, and takes "
           "the maximum of each. An empty bin gives 0.",
    .infer = max_roi_pool_infer,
    .reference = max_roi_pool_reference,
};
