#include "backends/cpu/transposed.h"

#include <string.h>

#include "ops/support.h"
#include "passes/match.h"

enum { MOST_REACH = 1 << 12, MOST_WASTE = 8 };

/* Along each axis, output q * stride + phase of the uncropped result sums input q - j times tap
 * j * stride + phase, for j below `taps`. */
typedef struct phases {
    tz_sweep sweep; /* of the convolution being transposed */
    int rank;
    int64_t taps[2];
} phases;

/* The pads do not depend on the image's size, unless the result's is given. */
static bool read_phases(const tz_node *node, phases *p) {
    const tz_fact *x = node->inputs[0]->fact;
    const tz_data *w = node->inputs[1]->constant;
    if (!w || !w->count || x->dtype != TAZZA_FLOAT32 || x->rank != w->rank || w->rank > 4)
        return false;
    int64_t sizes[2];
    p->rank = w->rank - 2;
    for (int axis = 0; axis < p->rank; axis++) {
        if (!tz_dim_is_const(x->dims[axis + 2]) && tz_attr_find(node, "output_shape")) return false;
        sizes[axis] = tz_dim_is_const(x->dims[axis + 2]) ? x->dims[axis + 2].value : MOST_REACH;
        if (!sizes[axis]) return false;
    }
    const tz_window window = tz_window_resolve_transposed(node, p->rank, sizes, w->dims + 2);
    p->sweep = tz_sweep_of(&window, w->dims[0]);
    int64_t waste = 1;
    for (int axis = 0; axis < 2; axis++) {
        const tz_sweep *s = &p->sweep;
        const int64_t reach = (s->kernel[axis] - 1) * s->dilation[axis] + 1;
        if (tz_max(reach, s->stride[axis]) > MOST_REACH || s->pad_begin[axis] < 0 ||
            s->input[axis] < 1)
            return false;
        p->taps[axis] =
            s->stride[axis] == 1 ? s->kernel[axis] : tz_ceil_div(reach, s->stride[axis]);
        waste *= p->taps[axis] * s->stride[axis];
    }
    return waste <= MOST_WASTE * p->sweep.kernel[0] * p->sweep.kernel[1] &&
           (!tz_input(node, 2) || node->inputs[2]->constant);
}

bool tz_has_phases(const tz_node *node) { return read_phases(node, &(phases){0}); }

/* The filters are [group, phase down, phase across, map]. */
static const tz_data *phase_filters(tz_arena *arena, const tz_data *w, int64_t groups,
                                    const phases *p) {
    const tz_sweep *s = &p->sweep;
    const int64_t channels = w->dims[0] / groups, maps = w->dims[1],
                  count = s->stride[0] * s->stride[1];
    const int64_t dims[] = {groups * count * maps, channels, p->taps[2 - p->rank], p->taps[1]};
    const tz_data *filters = tz_tensor_create(arena, TAZZA_FLOAT32, w->rank, dims);
    const int64_t taps = s->kernel[0] * s->kernel[1], size = p->taps[0] * p->taps[1];
    for (int64_t tap = 0; tap < taps; tap++) {
        int64_t phase = 0, place = 0;
        for (int axis = 0; axis < 2; axis++) {
            const int64_t k = axis ? tap % s->kernel[1] : tap / s->kernel[1];
            const int64_t at = s->stride[axis] == 1 ? k : k * s->dilation[axis];
            phase = phase * s->stride[axis] + at % s->stride[axis];
            place = place * p->taps[axis] + p->taps[axis] - 1 - at / s->stride[axis];
        }
        for (int64_t c = 0; c < w->dims[0]; c++) {
            float *to = (float *)filters->data +
                        (((c / channels * count + phase) * maps * channels) + c % channels) * size +
                        place;
            tz_copy_row(maps, sizeof(float), to, channels * size * (int64_t)sizeof(float),
                        tz_element(w, c * maps * taps + tap), taps * (int64_t)sizeof(float));
        }
    }
    return filters;
}

static const tz_data *phase_bias(tz_arena *arena, const tz_data *bias, int64_t maps,
                                 int64_t count) {
    const tz_data *repeated =
        tz_tensor_create(arena, TAZZA_FLOAT32, 1, &(int64_t){bias->count * count});
    for (int64_t i = 0; i < repeated->count; i++)
        tz_set_f64(repeated, i, tz_get_f64(bias, i / (maps * count) * maps + i % maps));
    return repeated;
}

tz_value *tz_lower_transposed(tz_lowering *l, const tz_node *node) {
    tz_builder *b = l->b;
    phases p;
    if (!read_phases(node, &p)) return NULL;
    const tz_sweep *s = &p.sweep;
    const tz_data *w = node->inputs[1]->constant;
    const int64_t groups = tz_attr_int(node, "group"), count = s->stride[0] * s->stride[1];
    int64_t pads[4], dilations[2], before[2] = {0}, after[2] = {0};
    for (int i = 0, axis = 2 - p.rank; i < p.rank; i++, axis++) {
        const int64_t stride = s->stride[axis];
        dilations[i] = stride == 1 ? s->dilation[axis] : 1;
        const int64_t halo = (p.taps[axis] - 1) * dilations[i];
        /* What the crop would throw away is not computed, as far as that is padding. */
        const int64_t skipped = tz_min(s->pad_begin[axis] / stride, halo);
        const int64_t end = s->pad_begin[axis] + s->input[axis];
        pads[i] = halo - skipped;
        pads[p.rank + i] = tz_max(tz_ceil_div(end, stride) - s->output[axis], 0);
        before[i] = s->pad_begin[axis] - skipped * stride;
        after[i] = (s->output[axis] + pads[p.rank + i]) * stride - end;
    }
    tz_node conv = {0}, copy = {0};
    const tz_attr group = {.name = "group", .type = TZ_ATTR_INT, .i = groups};
    tz_attr_set(b->arena, &conv, (tz_attr){"auto_pad", TZ_ATTR_STRING, 0, {.s = {"NOTSET", 6}}});
    tz_set_ints(b->arena, &conv, "pads", pads, 2L * p.rank);
    tz_set_ints(b->arena, &conv, "dilations", dilations, p.rank);
    tz_set_ints(b->arena, &copy, "strides", s->stride + 2 - p.rank, p.rank);
    tz_set_ints(b->arena, &copy, "before", before, p.rank);
    tz_set_ints(b->arena, &copy, "after", after, p.rank);
    tz_value *y = tz_permute(l, node->inputs[0], tz_order_moving(w->rank, 1, w->rank - 1));
    tz_value *filters = tz_emit_constant(b, phase_filters(b->arena, w, groups, &p));
    y = tz_emit_like(l, &tz_cpu_conv, &conv, TZ_IN(y, filters), 1, &group)->outputs[0];
    if (tz_input(node, 2))
        y = tz_emit(b,
                    TZ_IN(y, tz_emit_constant(b, phase_bias(b->arena, node->inputs[2]->constant,
                                                            w->dims[1], count))),
                    "Add");
    if (count > 1 || before[0] || after[0] || before[1] || after[1])
        y = tz_emit_like(l, &tz_cpu_interleave, &copy, TZ_IN(y), 1, &group)->outputs[0];
    return tz_permute(l, y, tz_order_moving(w->rank, w->rank - 1, 1));
}

/* ---- Interleaving ---- */

static tazza_status interleave_infer(tz_infer *cx) {
    const tz_fact *x = cx->in[0];
    int64_t rank = 0;
    const int64_t *strides = tz_attr_ints(cx->node, "strides", &rank);
    tz_dim dims[TZ_MAX_RANK] = {x->dims[0]};
    for (int i = 0; i < rank; i++) {
        const int64_t cropped =
            tz_attr_ints(cx->node, "before", &rank)[i] + tz_attr_ints(cx->node, "after", &rank)[i];
        dims[i + 1] =
            tz_dim_sub(cx->arena, tz_dim_mul(cx->arena, x->dims[i + 1], tz_dim_of(strides[i])),
                       tz_dim_of(cropped));
    }
    dims[rank + 1] = tz_dim_floor_div(cx->arena, x->dims[rank + 1],
                                      tz_dim_of(tz_dims_product(strides, 0, (int)rank)));
    return tz_infer_tensor(cx, 0, TAZZA_FLOAT32, x->rank, dims);
}

const tz_op tz_cpu_interleave = {
    .name = "cpu.Interleave", .schema = "(x: T) -> (y: T); T: float32", .infer = interleave_infer};

typedef struct interleaving {
    int64_t groups, strides[2], before[2];
} interleaving;

/* Whole vectors are copied while the next runs will write over the excess. */
static void join_runs(const tz_kernels *kernels, int64_t count, int64_t length, float *to,
                      const float *from, int64_t from_step) {
    const int64_t quick = tz_max(count - tz_ceil_div(kernels->lanes, length), 0), size = sizeof *to;
    kernels->pack_rows(quick, length, from, from_step, to, length);
    tz_copy_row(count - quick, (size_t)(length * size), to + quick * length, length * size,
                from + quick * from_step, from_step * size);
}

static void interleave_lines(const void *argument, int64_t begin, int64_t end, int thread) {
    (void)thread;
    const tz_step *step = argument;
    const interleaving *v = step->state;
    const tz_data *x = step->call.in[0], *y = step->call.out[0];
    const int last = x->rank - 1;
    const int64_t height = last == 3 ? y->dims[1] : 1, width = y->dims[last - 1],
                  stride = v->strides[1];
    const int64_t size = sizeof(float), maps = y->dims[last] / v->groups * size,
                  pixel = x->dims[last] * size;
    for (int64_t line = begin; line < end; line++) {
        const int64_t row = line % height + v->before[0];
        const char *from = (const char *)x->data + row % v->strides[0] * stride * maps +
                           (line / height * (last == 3 ? x->dims[1] : 1) + row / v->strides[0]) *
                               x->dims[last - 1] * pixel;
        char *to = tz_element(y, line * width * y->dims[last]);
        if (v->groups == 1) { /* the phases across lie side by side already */
            const int64_t skipped = v->before[1] % stride;
            const int64_t head = tz_min(stride - skipped, width), runs = (width - head) / stride;
            from += v->before[1] / stride * pixel;
            memcpy(to, from + skipped * maps, (size_t)(head * maps));
            to += head * maps, from += pixel;
            join_runs(tz_kernels_of(step), runs, stride * maps / size, (float *)to,
                      (const float *)from, pixel / size);
            if (head + runs * stride < width)
                memcpy(to + runs * stride * maps, from + runs * pixel,
                       (size_t)((width - head - runs * stride) * maps));
            continue;
        }
        for (int64_t first = 0; first < tz_min(stride, width); first++) {
            const int64_t column = first + v->before[1];
            for (int64_t g = 0; g < v->groups; g++)
                tz_copy_row(tz_ceil_div(width - first, stride), (size_t)maps,
                            to + (first * v->groups + g) * maps, stride * v->groups * maps,
                            from + column / stride * pixel + g * (pixel / v->groups) +
                                column % stride * maps,
                            pixel);
        }
    }
}

static tazza_status run(const tz_step *step) {
    const tz_data *y = step->call.out[0];
    const int64_t lines = tz_dims_product(y->dims, 0, y->rank - 2);
    tz_split(step->host, lines, y->count / lines / 2, interleave_lines, step);
    return TAZZA_OK;
}

tz_workload tz_prepare_interleave(tz_arena *arena, const tz_host *host, const tz_node *node) {
    (void)host;
    static const tz_kernel kernel = {"interleave", NULL, run};
    interleaving *v = TZ_NEW(arena, interleaving, 1);
    *v = (interleaving){.groups = tz_attr_int(node, "group"), .strides = {1, 1}};
    int64_t rank = 0;
    const int64_t *strides = tz_attr_ints(node, "strides", &rank),
                  *before = tz_attr_ints(node, "before", &rank);
    for (int i = 0; i < rank; i++)
        v->strides[2 - rank + i] = strides[i], v->before[2 - rank + i] = before[i];
    return (tz_workload){.kernel = &kernel, .state = v};
}
