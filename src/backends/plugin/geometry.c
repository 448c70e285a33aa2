#include "backends/plugin/geometry.h"

#include "ops/image/resample.h"
#include "ops/nn/window.h"
#include "ops/ops.h"
#include "ops/shape/pad.h"

static tz_data **data_of(tz_arena *arena, const tazza_backend_tensor *const *tensors, int count) {
    tz_data **all = TZ_NEW(arena, tz_data *, tz_max(count, TZ_MIN_SLOTS));
    for (int i = 0; i < count; i++) {
        const tazza_backend_tensor *t = tensors[i];
        if (!t) continue;
        const tz_data data = tz_tensor_view(t->dtype, t->rank, t->dims, (void *)t->known);
        all[i] = tz_arena_copy(arena, &data, 1, sizeof data);
    }
    return all;
}

static tz_call call_of(tz_arena *arena, const tz_node *node, const tazza_backend_node *view) {
    return (tz_call){.node = node,
                     .in_count = node->input_count,
                     .out_count = node->output_count,
                     .in = (const tz_data *const *)data_of(arena, view->inputs, node->input_count),
                     .out = data_of(arena, view->outputs, node->output_count),
                     .scratch = arena};
}

static void add_windows(tz_arena *arena, const tz_node *node, tazza_backend_node *view,
                        const int64_t *kernel) {
    const tazza_backend_tensor *x = view->inputs[0];
    const tz_window w = (TZ_WITH(conv_transpose) && node->op == &tz_op_conv_transpose
                             ? tz_window_resolve_transposed
                             : tz_window_resolve)(node, x->rank - 2, x->dims + 2, kernel);
    tazza_backend_window *windows = TZ_NEW(arena, tazza_backend_window, w.rank);
    for (int i = 0; i < w.rank; i++)
        windows[i] = (tazza_backend_window){w.kernel[i], w.stride[i], w.dilation[i], w.pad_begin[i],
                                            w.pad_end[i]};
    view->windows = windows;
}

static void add_places(tz_arena *arena, const tz_node *node, tazza_backend_node *view) {
    const tz_call call = call_of(arena, node, view);
    const int count = node->op->flags & TZ_OP_JOINS ? node->input_count : node->output_count;
    const int64_t size = (int64_t)view->inputs[0]->element_size;
    tz_place *bytes = TZ_NEW(arena, tz_place, count);
    tazza_backend_place *places = TZ_NEW(arena, tazza_backend_place, count);
    node->op->places(&call, bytes);
    for (int i = 0; i < count; i++) {
        for (int axis = 0; axis < TZ_MAX_RANK; axis++) bytes[i].strides[axis] /= size;
        places[i] = (tazza_backend_place){bytes[i].offset / size, bytes[i].strides};
    }
    view->places = places;
}

static void add_picks(tz_arena *arena, const tz_node *node, tazza_backend_node *view,
                      const int64_t *(*sources_of)(tz_arena *, const tz_call *, int)) {
    const tz_call call = call_of(arena, node, view);
    tazza_backend_filter *filters = TZ_NEW(arena, tazza_backend_filter, call.in[0]->rank);
    for (int axis = 0; axis < call.in[0]->rank; axis++) {
        const int64_t *sources = sources_of(arena, &call, axis), size = call.out[0]->dims[axis];
        bool changes = size != call.in[0]->dims[axis];
        for (int64_t i = 0; i < size && !changes; i++) changes = sources[i] != i;
        if (changes)
            filters[view->filter_count++] = (tazza_backend_filter){axis, .sources = sources};
    }
    view->filters = filters;
}

static void add_blends(tz_arena *arena, const tz_node *node, tazza_backend_node *view) {
    const tz_call call = call_of(arena, node, view);
    tz_filter made[TZ_MAX_RANK];
    view->filter_count = (size_t)tz_resize_filters(arena, &call, made);
    tazza_backend_filter *filters = TZ_NEW(arena, tazza_backend_filter, view->filter_count);
    for (size_t n = 0; n < view->filter_count; n++) {
        const tz_filter *f = &made[n];
        const int64_t taps = f->first[f->to];
        int64_t *sources = TZ_NEW(arena, int64_t, taps);
        double *weights = TZ_NEW(arena, double, taps);
        for (int64_t i = 0; i < taps; i++)
            sources[i] = f->taps[i].index, weights[i] = f->taps[i].weight;
        filters[n] = (tazza_backend_filter){f->axis, sources, f->first, weights};
    }
    view->filters = filters;
}

#define IS(name) (TZ_WITH(name) && node->op == &tz_op_##name)

void tz_view_geometry(tz_arena *arena, const tz_node *node, tazza_backend_node *view) {
    if (IS(conv) || IS(conv_transpose)) add_windows(arena, node, view, view->inputs[1]->dims + 2);
    if (IS(max_pool) || IS(average_pool) || IS(lp_pool)) add_windows(arena, node, view, NULL);
    if (node->op->places) add_places(arena, node, view);
    if (!view->output_count || !view->outputs[0] || !view->outputs[0]->count) return;
    if (IS(pad)) add_picks(arena, node, view, tz_pad_sources);
    if (!IS(resize) || tz_attr_is(node, "coordinate_transformation_mode", "tf_crop_and_resize"))
        return;
    if (tz_attr_is(node, "mode", "nearest"))
        add_picks(arena, node, view, tz_nearest_sources);
    else
        add_blends(arena, node, view);
}
