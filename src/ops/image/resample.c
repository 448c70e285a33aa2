#include "ops/image/resample.h"

#include "ops/math/elementwise.h"

#define TRANSFORM "coordinate_transformation_mode"

/* Past this length, float32 cannot tell a position from the half steps beside it. */
enum { MAX_FLOAT32_LENGTH = 1 << 22 };

typedef struct axis_map {
    tz_scaling scaling;
    int64_t from, to; /* the lengths */
    bool single;      /* whether each step rounds to float32 */
} axis_map;

static axis_map map_of(const tz_call *call, const tz_scaling *scalings, int axis) {
    const int64_t from = call->in[0]->dims[axis], to = call->out[0]->dims[axis];
    return (axis_map){scalings[axis], from, to, tz_max(from, to) <= MAX_FLOAT32_LENGTH};
}

static bool is_identity(axis_map m) {
    return m.from == m.to && m.scaling.scale == 1 && m.scaling.roi_begin == 0 &&
           m.scaling.roi_end == 1;
}

static double rounded(axis_map m, double x) { return m.single ? (float)x : x; }

typedef enum transform {
    HALF_PIXEL,
    HALF_PIXEL_SYMMETRIC,
    PYTORCH_HALF_PIXEL,
    TF_HALF_PIXEL_FOR_NN,
    ALIGN_CORNERS,
    ASYMMETRIC,
    TF_CROP_AND_RESIZE,
} transform;

static transform transform_of(const tz_node *node) {
    static const char *const names[] = {"half_pixel",         "half_pixel_symmetric",
                                        "pytorch_half_pixel", "tf_half_pixel_for_nn",
                                        "align_corners",      "asymmetric"};
    transform how = HALF_PIXEL;
    while (how < TF_CROP_AND_RESIZE && !tz_attr_is(node, TRANSFORM, names[how])) how++;
    return how;
}

/* Where in the input an output lies, or NaN if it is cropped from outside. The roundings are those
 * of float32 code, since they decide which pixel is the nearest. */
static double source_position(transform how, axis_map m, int64_t index) {
    const double x = (double)index, scale = rounded(m, m.scaling.scale);
    const double last = (double)(m.from - 1), steps = (double)(m.to - 1);
    const double centre = rounded(m, (x + 0.5) / scale);
    switch (how) {
    case HALF_PIXEL: return centre - 0.5;
    case PYTORCH_HALF_PIXEL: return m.to > 1 ? centre - 0.5 : 0;
    case TF_HALF_PIXEL_FOR_NN: return centre;
    case ASYMMETRIC: return rounded(m, x / scale);
    case ALIGN_CORNERS: return m.to > 1 ? rounded(m, rounded(m, x * last) / steps) : 0;
    case HALF_PIXEL_SYMMETRIC: {
        const double share = rounded(m, (double)m.to / rounded(m, scale * (double)m.from));
        return rounded(m, (double)m.from / 2 * (1 - share) + (x + 0.5) / scale - 0.5);
    }
    case TF_CROP_AND_RESIZE: break;
    }
    const double begin = m.scaling.roi_begin, width = m.scaling.roi_end - begin;
    const double position = rounded(m, (begin + width * (m.to > 1 ? x / steps : 0.5)) * last);
    return position >= 0 && position <= last ? position : NAN;
}

static int64_t clamp_index(int64_t index, int64_t length) {
    return tz_min(tz_max(index, 0), length - 1);
}

/* ---- Nearest ---- */

int64_t *tz_nearest_offsets(tz_arena *arena, const tz_call *call, const tz_scaling *scalings,
                            int axis, int64_t stride) {
    const axis_map m = map_of(call, scalings, axis);
    const transform how = transform_of(call->node);
    const char *mode = tz_attr_string(call->node, "nearest_mode");
    const bool up = !strcmp(mode, "ceil"), down = !strcmp(mode, "floor");
    const bool ties_up = !strcmp(mode, "round_prefer_ceil"), identity = is_identity(m);
    const double half = 0.5 + 1e-6; /* what only rounding has kept from a tie is one */
    int64_t *offsets = tz_arena_take(arena, (size_t)m.to, sizeof *offsets);
    for (int64_t i = 0; i < m.to; i++) {
        double x = identity ? (double)i : source_position(how, m, i);
        x = up ? ceil(x) : down ? floor(x) : ties_up ? floor(x + half) : ceil(x - half);
        offsets[i] = isnan(x) ? -1 : clamp_index((int64_t)x, m.from) * stride;
    }
    return offsets;
}

static double fit_integer(tazza_dtype dtype, double value) {
    return fmin(fmax(nearbyint(value), tz_dtype_lowest(dtype)), tz_dtype_highest(dtype));
}

/* An element of the input's type; zero for types that are not real numbers. */
static const void *outside_element(const tz_call *call) {
    const tazza_dtype dtype = call->in[0]->dtype;
    void *element = tz_arena_zeros(call->scratch, 1, tazza_dtype_size(dtype));
    const double value = tz_attr_float(call->node, "extrapolation_value");
    if (tz_is_float(dtype) || dtype == TAZZA_BOOL) tz_store_f64(dtype, element, 0, value);
    if (tz_is_integer(dtype)) tz_store_f64(dtype, element, 0, fit_integer(dtype, value));
    return element;
}

void tz_resample_nearest(const tz_call *call, const tz_scaling *scalings) {
    const tz_data *x = call->in[0], *y = call->out[0];
    int last = x->rank - 1;
    while (last > 0 && is_identity(map_of(call, scalings, last))) last--;
    int64_t *offsets[TZ_MAX_RANK], index[TZ_MAX_RANK] = {0}, previous = -1;
    for (int i = 0; i <= last; i++)
        offsets[i] =
            tz_nearest_offsets(call->scratch, call, scalings, i, (int64_t)tz_bytes_from(x, i + 1));

    const void *outside = outside_element(call);
    const size_t size = tazza_dtype_size(x->dtype), block = tz_bytes_from(y, last + 1);
    const size_t pitch = tz_bytes_from(y, last);
    for (char *row = y->data, *end = row + tz_bytes(y); row < end; row += pitch) {
        int64_t source = 0;
        for (int i = 0; i < last && source >= 0; i++)
            source = offsets[i][index[i]] < 0 ? -1 : source + offsets[i][index[i]];
        tz_next_index(last, y->dims, index);
        if (source >= 0 && source == previous) {
            memcpy(row, row - pitch, pitch);
            continue;
        }
        previous = source;
        const int64_t *columns = offsets[last], count = y->dims[last];
        const char *from = x->data;
        for (int64_t i = 0; i < count; i++) {
            if (source < 0 || columns[i] < 0)
                tz_fill(row + (size_t)i * block, outside, size, (int64_t)(block / size));
            else
                tz_move(row + (size_t)i * block, from + source + columns[i], block);
        }
    }
}

/* ---- Linear and cubic ---- */

static tz_filter make_filter(tz_arena *arena, const tz_call *call, int axis, axis_map m) {
    const tz_node *node = call->node;
    const transform how = transform_of(node);
    const bool cubic = tz_attr_is(node, "mode", "cubic");
    const bool exclude_outside = tz_attr_int(node, "exclude_outside");
    const double a = tz_attr_float(node, "cubic_coeff_a");
    const double squeeze = tz_attr_int(node, "antialias") ? fmin(m.scaling.scale, 1) : 1;
    const int64_t reach = (int64_t)ceil((cubic ? 2 : 1) / squeeze);
    const tz_filter f = {axis, m.from, m.to, TZ_NEW(arena, int64_t, m.to + 1),
                         tz_arena_take(arena, (size_t)m.to, (size_t)reach * 2 * sizeof(tz_tap))};
    int64_t count = 0;
    for (int64_t i = 0; i < m.to; f.first[++i] = count) {
        const double x = source_position(how, m, i);
        if (isnan(x)) continue;
        const int64_t below = (int64_t)floor(x);
        double total = 0;
        for (int64_t j = below - reach + 1; j <= below + reach; j++) {
            const double distance = fabs((double)j - x) * squeeze;
            const double weight = cubic ? tz_cubic_weight(distance, a) : fmax(1 - distance, 0);
            if (weight == 0 || (exclude_outside && (j < 0 || j >= m.from))) continue;
            f.taps[count++] = (tz_tap){clamp_index(j, m.from), weight};
            total += weight;
        }
        for (int64_t j = f.first[i]; total != 0 && j < count; j++) f.taps[j].weight /= total;
    }
    return f;
}

static void filter_line(const tz_filter *f, double outside, const double *from, double *to) {
    for (int64_t i = 0; i < f->to; i++) {
        const tz_tap *t = f->taps + f->first[i], *end = f->taps + f->first[i + 1];
        double sum = t == end ? outside : 0;
        for (; t < end; t++) sum += t->weight * from[t->index];
        to[i] = sum;
    }
}

static void filter_rows(const tz_filter *f, double outside, int64_t width,
                        const double *restrict from, double *restrict to) {
    for (int64_t i = 0; i < f->to; i++, to += width) {
        const tz_tap *t = f->taps + f->first[i], *end = f->taps + f->first[i + 1];
        const double start = t == end ? outside : 0;
        for (int64_t j = 0; j < width; j++) to[j] = start;
        for (; t < end; t++) {
            const double *row = from + t->index * width, weight = t->weight;
            for (int64_t j = 0; j < width; j++) to[j] += weight * row[j];
        }
    }
}

int tz_make_filters(tz_arena *arena, const tz_call *call, const tz_scaling *scalings,
                    tz_filter *filters) {
    int count = 0;
    for (int growing = 0; growing < 2; growing++) {
        for (int axis = call->in[0]->rank - 1; axis >= 0; axis--) {
            const axis_map m = map_of(call, scalings, axis);
            if (!is_identity(m) && (m.to > m.from) == growing)
                filters[count++] = make_filter(arena, call, axis, m);
        }
    }
    return count;
}

void tz_resample_filtered(const tz_call *call, const tz_scaling *scalings) {
    const tz_data *x = call->in[0], *y = call->out[0];
    tz_filter filters[TZ_MAX_RANK];
    const int count = tz_make_filters(call->scratch, call, scalings, filters), rank = x->rank;
    if (!count) {
        memcpy(y->data, x->data, tz_bytes(y));
        return;
    }
    /* The leading axes that stay as they are hold planes, which are done one at a time. */
    int lead = rank;
    for (int i = 0; i < count; i++) lead = (int)tz_min(lead, filters[i].axis);
    const int64_t x_plane = tz_dims_product(x->dims, lead, rank);
    const int64_t y_plane = tz_dims_product(y->dims, lead, rank), room = tz_max(x_plane, y_plane);
    const double outside = tz_attr_float(call->node, "extrapolation_value");
    const double *planes = tz_widen_f64(call->scratch, x);
    double *buffers = tz_arena_take(call->scratch, (size_t)room, 2 * sizeof *buffers);

    for (int64_t plane = 0; plane < y->count / y_plane; plane++) {
        int64_t dims[TZ_MAX_RANK];
        memcpy(dims, x->dims, sizeof dims);
        const double *from = planes + plane * x_plane;
        double *to = buffers;
        for (const tz_filter *f = filters; f < filters + count; f++, from = to) {
            to = buffers + (f - filters) % 2 * room;
            const int64_t outer = tz_dims_product(dims, lead, f->axis);
            const int64_t width = tz_dims_product(dims, f->axis + 1, rank);
            for (int64_t o = 0; o < outer; o++) {
                if (width == 1)
                    filter_line(f, outside, from + o * f->from, to + o * f->to);
                else
                    filter_rows(f, outside, width, from + o * f->from * width,
                                to + o * f->to * width);
            }
            dims[f->axis] = f->to;
        }
        if (tz_is_integer(y->dtype))
            for (int64_t i = 0; i < y_plane; i++) to[i] = fit_integer(y->dtype, to[i]);
        const tz_data part = tz_tensor_view(y->dtype, 1, &y_plane, tz_element(y, plane * y_plane));
        tz_narrow_f64(&part, to);
    }
}

/* ---- Backwards ---- */

static tz_filter nearest_filter(const tz_call *call, const tz_scaling *scalings, int axis) {
    const axis_map m = map_of(call, scalings, axis);
    const int64_t *sources = tz_nearest_offsets(call->scratch, call, scalings, axis, 1);
    const tz_filter f = {axis, m.from, m.to, TZ_NEW(call->scratch, int64_t, m.to + 1),
                         TZ_NEW(call->scratch, tz_tap, m.to)};
    for (int64_t i = 0, count = 0; i < m.to; f.first[++i] = count)
        if (sources[i] >= 0) f.taps[count++] = (tz_tap){sources[i], 1};
    return f;
}

static void spread_rows(const tz_filter *f, int64_t width, const double *restrict from,
                        double *restrict to) {
    for (int64_t i = 0; i < f->to; i++, from += width)
        for (const tz_tap *t = f->taps + f->first[i]; t < f->taps + f->first[i + 1]; t++)
            for (int64_t j = 0; j < width; j++) to[t->index * width + j] += t->weight * from[j];
}

void tz_resample_backwards(const tz_call *call, const tz_scaling *scalings) {
    const tz_data *x = call->in[0], *y = call->out[0];
    memset(x->data, 0, tz_bytes(x));
    if (!y->count) return;
    tz_filter filters[TZ_MAX_RANK];
    const int count = tz_make_filters(call->scratch, call, scalings, filters), rank = x->rank;
    int lead = count ? rank : 0;
    for (int i = 0; i < count; i++) {
        lead = (int)tz_min(lead, filters[i].axis);
        if (tz_attr_is(call->node, "mode", "nearest"))
            filters[i] = nearest_filter(call, scalings, filters[i].axis);
    }
    const int64_t x_plane = tz_dims_product(x->dims, lead, rank);
    const int64_t y_plane = tz_dims_product(y->dims, lead, rank), room = tz_max(x_plane, y_plane);
    double *buffers = tz_arena_take(call->scratch, (size_t)room, 2 * sizeof *buffers);

    for (int64_t plane = 0; plane < y->count / y_plane; plane++) {
        int64_t dims[TZ_MAX_RANK];
        memcpy(dims, y->dims, sizeof dims);
        double *from = buffers + count % 2 * room;
        tz_load_reals(y, plane * y_plane, 1, y_plane, from);
        for (int i = count - 1; i >= 0; i--) {
            const tz_filter *f = &filters[i];
            const int64_t outer = tz_dims_product(dims, lead, f->axis);
            const int64_t width = tz_dims_product(dims, f->axis + 1, rank);
            double *to =
                memset(buffers + i % 2 * room, 0, (size_t)(outer * f->from * width) * sizeof *to);
            for (int64_t o = 0; o < outer; o++)
                spread_rows(f, width, from + o * f->to * width, to + o * f->from * width);
            dims[f->axis] = f->from;
            from = to;
        }
        tz_store_reals(x, plane * x_plane, x_plane, from);
    }
}

tazza_status tz_infer_interpolation(tz_infer *cx) {
    const tazza_dtype dtype = cx->in[0]->dtype;
    if (tz_attr_is(cx->node, "mode", "nearest") || tz_is_float(dtype) || tz_is_integer(dtype))
        return TAZZA_OK;
    return tz_infer_fail(cx, TAZZA_BAD_TYPE, "mode %s needs real numbers, not %s",
                         tz_attr_string(cx->node, "mode"), tazza_dtype_name(dtype));
}
