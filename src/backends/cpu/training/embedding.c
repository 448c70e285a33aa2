/* ScatterND that adds, as the gradient of Gather does. A task owns a part of the result, and adds
 * the updates that fall there in their order. */
#include <math.h>
#include <string.h>

#include "backends/cpu/training/training.h"
#include "ops/shape/indices.h"

typedef struct scattering {
    const tz_step *step;
    tz_places places;
    bool starts_at_zero;
} scattering;

static void add_slices(const void *argument, int64_t begin, int64_t end, int thread) {
    (void)thread;
    const scattering *s = argument;
    const int64_t width = s->places.width;
    const float *updates = s->step->call.in[2]->data;
    float *y = s->step->call.out[0]->data;
    if (s->starts_at_zero)
        memset(y + begin * width, 0, (size_t)((end - begin) * width) * sizeof *y);
    for (int64_t i = 0; i < s->places.count; i++)
        if (s->places.at[i] >= begin * width && s->places.at[i] < end * width)
            tz_training_kernels_of(s->step)->accumulate(width, updates + i * width,
                                                        y + s->places.at[i]);
}

static bool is_repeated_zero(const tz_data *x) {
    for (int axis = 0; axis < x->rank; axis++)
        if (x->dims[axis] > 1 && (!x->strides || x->strides[axis])) return false;
    return tz_get_f64(x, 0) == 0 && !signbit(tz_get_f64(x, 0));
}

static tazza_status run(const tz_step *step) {
    const tz_data *x = step->call.in[0], *y = step->call.out[0];
    scattering s = {step, .starts_at_zero = is_repeated_zero(x)};
    TZ_TRY(tz_tuple_places(&step->call, 0, &s.places));
    if (!s.starts_at_zero) tz_copy_tensor(y, x);
    const int64_t slices = y->count / s.places.width;
    const int64_t cycles =
        s.places.width < 16 ? 0 : (y->count + step->call.in[2]->count) / slices / 4;
    tz_split(step->host, slices, cycles, add_slices, &s);
    return TAZZA_OK;
}

bool tz_is_summing_scatter(const tz_node *node) {
    return node->inputs[0]->fact->dtype == TAZZA_FLOAT32 && tz_attr_is(node, "reduction", "add");
}

tz_workload tz_prepare_summing_scatter(tz_arena *arena, const tz_host *host, const tz_node *node) {
    (void)arena, (void)host, (void)node;
    static const tz_kernel kernel = {"summing_scatter", NULL, run};
    return (tz_workload){.kernel = &kernel, .strided_inputs = TZ_INPUT(0)};
}
