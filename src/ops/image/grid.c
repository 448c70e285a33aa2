/* GridSample, and AffineGrid, which makes its grids. */
#include "ops/image/grid.h"

#include "ops/image/resample.h"

enum { MAX_TAPS = 1 << 16 }; /* for one point: enough for a cubic in 8 axes */

typedef struct sampler {
    int width; /* taps along each axis: 1, 2 or 4 */
    bool align_corners, border, reflection;
    bool single; /* whether positions round to float32, as the grid's own arithmetic would */
} sampler;

/* The pixels of one channel that a point reads. */
typedef struct footprint {
    int64_t count, *offsets;
    double *weights;
} footprint;

static int64_t tap_count(const tz_node *node, int axes) {
    int64_t count = 1;
    for (int i = 0; i < axes; i++) count *= tz_grid_width(node);
    return count;
}

static double rounded(const sampler *s, double x) { return s->single ? (float)x : x; }

/* From [-1, 1] to pixels. What is not finite lies far outside. */
static double pixel_position(const sampler *s, double coordinate, int64_t length) {
    const double shifted = rounded(s, coordinate + 1);
    const double x = s->align_corners ? rounded(s, shifted / 2 * (double)(length - 1))
                                      : rounded(s, rounded(s, shifted * (double)length) - 1) / 2;
    return fmin(fmax(x, -0x1p50), 0x1p50);
}

/* The pixel that stands at `index`, or -1 for a zero. */
static int64_t padded_index(const sampler *s, int64_t index, int64_t length) {
    if (index >= 0 && index < length) return index;
    if (!length || (!s->border && !s->reflection)) return -1;
    if (s->border || length == 1) return index < 0 ? 0 : length - 1;
    const int64_t period = s->align_corners ? 2 * length - 2 : 2 * length;
    const int64_t phase = (index % period + period) % period;
    return phase < length ? phase : period - phase - !s->align_corners;
}

/* Multiplies the footprint of the outer axes by the taps of one more. */
static void add_axis(const sampler *s, footprint *f, double coordinate, int64_t length) {
    const double x = pixel_position(s, coordinate, length);
    const int64_t first = (int64_t)(s->width == 1 ? nearbyint(x) : floor(x)) - (s->width == 4);
    int64_t indices[4];
    double weights[4];
    int taps = 0;
    for (int64_t i = first; i < first + s->width; i++) {
        const double distance = fabs((double)i - x);
        indices[taps] = padded_index(s, i, length);
        weights[taps] = s->width == 4 ? tz_cubic_weight(distance, -0.75) : 1 - distance;
        taps += indices[taps] >= 0;
    }
    for (int64_t i = f->count - 1; i >= 0; i--) {
        for (int j = taps - 1; j >= 0; j--) {
            f->offsets[i * taps + j] = f->offsets[i] * length + indices[j];
            f->weights[i * taps + j] = f->weights[i] * weights[j];
        }
    }
    f->count *= taps;
}

static tazza_status grid_sample_infer(tz_infer *cx) {
    const tz_fact *x = cx->in[0], *grid = cx->in[1];
    TZ_TRY(tz_infer_interpolation(cx));
    TZ_TRY(tz_infer_rank(cx, 0, 3, TZ_MAX_RANK));
    if (tap_count(cx->node, x->rank - 2) > MAX_TAPS)
        return tz_infer_fail(cx, TAZZA_UNSUPPORTED, "mode cubic takes at most 8 spatial axes");
    tz_dim dims[TZ_MAX_RANK] = {x->dims[0], x->dims[1]}, axes = tz_dim_of(x->rank - 2);
    if (grid->rank != x->rank || !tz_unify(cx, &dims[0], grid->dims[0]) ||
        !tz_unify(cx, &axes, tz_dim_at(grid, -1)))
        return tz_infer_fail(cx, TAZZA_BAD_SHAPE,
                             "the grid of %s is %s, expected its rank and batch, and a last axis "
                             "of %d",
                             tz_show(x).text, tz_show(grid).text, x->rank - 2);
    for (int i = 2; i < x->rank; i++) dims[i] = grid->dims[i - 1];
    return tz_infer_tensor(cx, 0, x->dtype, x->rank, dims);
}

/* From one channel of the image, some points that follow each other in the result. */
static void sample_plane(const tz_call *call, const footprint *prints, int64_t count, bool copies,
                         int64_t plane, int64_t at) {
    const tz_data *x = call->in[0], *y = call->out[0];
    const float *floats = x->dtype == TAZZA_FLOAT32 && !copies ? tz_element(x, plane) : NULL;
    for (const footprint *f = prints; f < prints + count; f++, at++) {
        double sum = 0;
        if (floats) {
            for (int64_t t = 0; t < f->count; t++) sum += f->weights[t] * floats[f->offsets[t]];
            ((float *)y->data)[at] = (float)sum;
        } else if (f->count && copies) {
            tz_move(tz_element(y, at), tz_element(x, plane + f->offsets[0]),
                    tazza_dtype_size(x->dtype));
        } else if (f->count) {
            for (int64_t t = 0; t < f->count; t++)
                sum += f->weights[t] * tz_get_f64(x, plane + f->offsets[t]);
            tz_set_f64(y, at, sum);
        }
    }
}

static tazza_status grid_sample_reference(const tz_call *call) {
    const tz_data *x = call->in[0], *y = call->out[0];
    const sampler s = {.width = tz_grid_width(call->node),
                       .align_corners = tz_attr_int(call->node, "align_corners"),
                       .border = tz_attr_is(call->node, "padding_mode", "border"),
                       .reflection = tz_attr_is(call->node, "padding_mode", "reflection"),
                       .single = call->in[1]->dtype != TAZZA_FLOAT64};
    const int axes = x->rank - 2;
    const int64_t channels = x->dims[1], pixels = tz_dims_product(x->dims, 2, x->rank);
    const int64_t points = tz_dims_product(y->dims, 2, y->rank), taps = tap_count(call->node, axes);
    const double *grid = tz_widen_f64(call->scratch, call->in[1]);
    const int64_t together = tz_min(tz_max(1024 / taps, 1), points);
    footprint *prints = TZ_NEW(call->scratch, footprint, together);
    for (int64_t i = 0; i < together; i++)
        prints[i] = (footprint){.offsets = TZ_NEW(call->scratch, int64_t, taps),
                                .weights = TZ_NEW(call->scratch, double, taps)};
    memset(y->data, 0, tz_bytes(y));

    for (int64_t i = 0, count = 0; i < y->dims[0] * points; i += count) {
        const int64_t first_plane = i / points * channels, point = i % points;
        count = tz_min(together, points - point);
        for (footprint *f = prints; f < prints + count; f++, grid += axes) {
            f->count = 1;
            f->offsets[0] = 0;
            f->weights[0] = 1;
            for (int a = 0; a < axes; a++) add_axis(&s, f, grid[axes - 1 - a], x->dims[2 + a]);
        }
        for (int64_t plane = first_plane; plane < first_plane + channels; plane++)
            sample_plane(call, prints, count, s.width == 1, plane * pixels, plane * points + point);
    }
    return TAZZA_OK;
}

const tz_op tz_op_grid_sample = {
    .name = "GridSample",
    .schema = "(X: T, grid: float) -> (Y: T); T: any",
    .attributes = "align_corners: int = 0, mode: string = linear (linear|nearest|cubic), "
                  "padding_mode: string = zeros (zeros|border|reflection)",
    .doc = "Samples [N,C,D1,...] at the points of a grid, whose last axis holds coordinates from "
           "the innermost axis out. -1 and 1 are the image's edges or, with align_corners, the "
           "centres of its outer pixels.",
    .infer = grid_sample_infer,
    .reference = grid_sample_reference,
    .gradient = TZ_GRADIENT(tz_grid_sample_gradient),
};

static tazza_status affine_grid_infer(tz_infer *cx) {
    const tz_fact *theta = cx->in[0];
    tz_sizes size;
    TZ_TRY(tz_infer_rank(cx, 0, 3, 3));
    TZ_TRY(tz_infer_sizes(cx, 1, TZ_MAX_RANK, &size));
    if (size.count == TZ_UNKNOWN && !tz_dim_is_const(theta->dims[1]))
        return tz_infer_open(cx, TZ_UNKNOWN);
    const int64_t axes = size.count == TZ_UNKNOWN ? theta->dims[1].value : size.count - 2;
    if (axes != 2 && axes != 3)
        return tz_infer_fail(cx, TAZZA_BAD_SHAPE,
                             "the grid has %" PRId64 " spatial axes, expected 2 or 3", axes);
    tz_dim dims[5] = {theta->dims[0]}, rows = tz_dim_of(axes), columns = tz_dim_of(axes + 1);
    if (!tz_unify(cx, &rows, theta->dims[1]) || !tz_unify(cx, &columns, theta->dims[2]))
        return tz_infer_fail(cx, TAZZA_BAD_SHAPE, "theta is %s, expected [N,%d,%d]",
                             tz_show(theta).text, (int)axes, (int)axes + 1);
    for (int i = 0; i < axes; i++) dims[1 + i] = size.at[2 + i];
    dims[1 + axes] = rows;
    return tz_infer_tensor(cx, 0, theta->dtype, (int)axes + 2, dims);
}

static double grid_coordinate(int64_t index, int64_t length, bool align_corners) {
    if (!align_corners) return (double)(2 * index + 1) / (double)length - 1;
    return length > 1 ? (double)(2 * index) / (double)(length - 1) - 1 : 0;
}

static tazza_status affine_grid_reference(const tz_call *call) {
    const tz_data *y = call->out[0];
    const int axes = y->rank - 2;
    const bool align_corners = tz_attr_int(call->node, "align_corners");
    const double *theta = tz_widen_f64(call->scratch, call->in[0]);
    int64_t index[TZ_MAX_RANK] = {0}, next = 0;
    do {
        const double *row = theta + index[0] * axes * (axes + 1);
        for (int r = 0; r < axes; r++, row += axes + 1) {
            double sum = row[axes];
            for (int c = 0; c < axes; c++)
                sum += row[c] * grid_coordinate(index[axes - c], y->dims[axes - c], align_corners);
            tz_set_f64(y, next++, sum);
        }
    } while (tz_next_index(axes + 1, y->dims, index));
    return TAZZA_OK;
}

const tz_op tz_op_affine_grid = {
    .name = "AffineGrid",
    .schema = "(theta: T, size: int64) -> (grid: T); T: float",
    .attributes = "align_corners: int = 0",
    .doc = "A grid for GridSample: the coordinates of each pixel of an image of size [N,C,H,W] or "
           "[N,C,D,H,W], under each of a batch of affine matrices.",
    .shape_inputs = TZ_INPUT(1),
    .infer = affine_grid_infer,
    .reference = affine_grid_reference,
    .gradient = TZ_GRADIENT(tz_affine_grid_gradient),
};
