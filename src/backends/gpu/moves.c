/* Operators that move elements and do not compute with them; and Resize. */
#include "backends/gpu/expression.h"
#include "backends/gpu/operators.h"

/* Layouts of up to this many axes share a kernel. */
enum { USUAL_AXES = 3 };

/* Defines the two sides for move.cl. `from` may be NULL. */
static tz_gpu_writer *start(tz_gpu_planner *p, const tz_gpu_tensor *to, const tz_gpu_tensor *from) {
    tz_gpu_writer *w = tz_gpu_write(p);
    const char *bits = tz_gpu_bits(to->element_size);
    TZ_GPU_DEFINE(w, "TO %s", tz_gpu_pointer(w, tz_gpu_place_of(p, to), bits));
    if (from) TZ_GPU_DEFINE(w, "FROM %s", tz_gpu_pointer(w, tz_gpu_place_of(p, from), bits));
    return w;
}

static tz_gpu_layout layout_of(int rank, const int64_t *dims, const int64_t *strides) {
    tz_gpu_layout layout = {0};
    for (int axis = 0; axis < rank; axis++) tz_gpu_add_axis(&layout, dims[axis], strides[axis]);
    return layout;
}

/* One side has the layout, and the other is dense. */
static void copy(tz_gpu_planner *p, const tz_gpu_tensor *to, const tz_gpu_tensor *from,
                 const tz_gpu_layout *layout, bool scatters) {
    tz_gpu_writer *w = start(p, to, from);
    tz_gpu_define_offset(w, scatters ? "TO_AT" : "FROM_AT", layout, scatters ? 2 : USUAL_AXES);
    tz_gpu_launch_threads(w, tz_gpu_source_move, tz_gpu_count(layout));
}

void tz_gpu_plan_places(tz_gpu_planner *p, const tz_gpu_node *node) {
    const bool joins = tz_gpu_is(node, "Concat");
    for (size_t i = 0; i < (joins ? node->input_count : node->output_count); i++) {
        const tz_gpu_tensor *part = (joins ? node->inputs : node->outputs)[i];
        if (!part) continue;
        tz_gpu_layout layout = layout_of(part->rank, part->dims, node->places[i].strides);
        layout.base = node->places[i].offset;
        copy(p, joins ? node->outputs[0] : part, joins ? part : node->inputs[0], &layout, joins);
    }
}

void tz_gpu_plan_tile(tz_gpu_planner *p, const tz_gpu_node *node) {
    const tz_gpu_tensor *x = node->inputs[0], *y = node->outputs[0];
    int64_t strides[TZ_MAX_RANK];
    tz_gpu_layout layout = {0};
    tz_dense_strides(x->rank, x->dims, 1, strides);
    for (int axis = 0; axis < x->rank; axis++) {
        tz_gpu_add_axis(&layout, y->dims[axis] / x->dims[axis], 0);
        tz_gpu_add_axis(&layout, x->dims[axis], strides[axis]);
    }
    copy(p, y, x, &layout, false);
}

void tz_gpu_plan_fill(tz_gpu_planner *p, const tz_gpu_node *node) {
    const tz_gpu_tensor *y = node->outputs[0];
    const tazza_backend_attribute *value = tazza_backend_find(node, "value");
    const tazza_dtype bits = y->element_size == 1   ? TAZZA_UINT8
                             : y->element_size == 2 ? TAZZA_UINT16
                             : y->element_size == 4 ? TAZZA_UINT32
                                                    : TAZZA_UINT64;
    tz_gpu_writer *w = start(p, y, NULL);
    TZ_GPU_DEFINE(w, "FILLING %s",
                  tz_gpu_element(w, bits, value ? value->tensor->known : &(uint64_t){0}));
    tz_gpu_launch_threads(w, tz_gpu_source_move, y->count);
}

/* ---- Gathering ---- */

/* For each element of the result: where it lies in the data if its indices are 0, and where the
 * first of those lies. They stand for `count` axes from `axis` on. */
typedef struct gathering {
    tz_gpu_layout data, indices;
    int axis, count;
} gathering;

static void add_axis(gathering *g, int64_t size, int64_t data_stride, int64_t indices_stride) {
    tz_gpu_add_axis(&g->data, size, data_stride);
    tz_gpu_add_axis(&g->indices, size, indices_stride);
}

static gathering gathering_of(const tz_gpu_node *node, const int64_t *strides) {
    const tz_gpu_tensor *x = node->inputs[0], *indices = node->inputs[1];
    gathering g = {.axis = tz_gpu_axis(node), .count = 1};
    int64_t steps[TZ_MAX_RANK];
    tz_dense_strides(indices->rank, indices->dims, 1, steps);
    if (tz_gpu_is(node, "GatherElements")) {
        for (int i = 0; i < x->rank; i++)
            add_axis(&g, indices->dims[i], i == g.axis ? 0 : strides[i], steps[i]);
        return g;
    }
    if (tz_gpu_is(node, "Gather")) {
        for (int i = 0; i < g.axis; i++) add_axis(&g, x->dims[i], strides[i], 0);
        add_axis(&g, indices->count, 0, 1);
    } else {
        g.axis = (int)tz_gpu_int(node, "batch_dims");
        g.count = (int)indices->dims[indices->rank - 1];
        for (int i = 0; i < indices->rank - 1; i++)
            add_axis(&g, indices->dims[i], i < g.axis ? strides[i] : 0, steps[i]);
    }
    for (int i = g.axis + g.count; i < x->rank; i++) add_axis(&g, x->dims[i], strides[i], 0);
    return g;
}

void tz_gpu_plan_gather(tz_gpu_planner *p, const tz_gpu_node *node) {
    const tz_gpu_tensor *x = node->inputs[0], *y = node->outputs[0];
    int64_t strides[TZ_MAX_RANK];
    tz_dense_strides(x->rank, x->dims, 1, strides);
    const gathering g = gathering_of(node, strides);
    tz_gpu_writer *w = start(p, y, x);
    tz_gpu_check(w, node);
    tz_gpu_define_load(w, "INDEX", node->inputs[1]);
    tz_gpu_define_offset(w, "FROM_AT", &g.data, 2);
    tz_gpu_define_offset(w, "INDEX_AT", &g.indices, 1);
    tz_text picks = {.arena = w->arena};
    for (int i = 0; i < g.count; i++) {
        const char *size = tz_gpu_word(w, x->dims[g.axis + i]);
        tz_text_add(&picks, " PICK_CHECKED(INDEX(INDEX_AT(i) + %d), %s, %s)", i, size,
                    tz_gpu_word(w, strides[g.axis + i]));
    }
    TZ_GPU_DEFINE(w, "PICKS(i)%s\n#define OUTSIDE 0", g.count ? picks.data : "");
    tz_gpu_launch_threads(w, tz_gpu_source_move, y->count);
}

/* ---- Pad and Resize ---- */

/* Puts numbers into the plan's table, and gives a pointer to them. */
static const char *tabulate(tz_gpu_writer *w, const int64_t *integers, const double *reals,
                            int64_t count, const char *type) {
    uint32_t *words = TZ_NEW(w->arena, uint32_t, count);
    for (int64_t i = 0; i < count; i++) {
        if (integers) words[i] = (uint32_t)integers[i];
        if (reals) tz_store_f64(TAZZA_FLOAT32, words, i, reals[i]);
    }
    const int64_t first = tz_gpu_tabulate(w->planner, words, (size_t)count);
    const char *table = tz_gpu_pointer(w, (tz_gpu_place){TZ_GPU_TABLE, 0}, type);
    return TZ_GPU_TEXT(w, "(%s + %s)", table, tz_gpu_word(w, first));
}

static void pick(tz_gpu_planner *p, const tz_gpu_node *node) {
    const tz_gpu_tensor *x = node->inputs[0], *y = node->outputs[0];
    const tz_gpu_tensor *outside = tz_gpu_is(node, "Pad") ? tz_gpu_input(node, 2) : NULL;
    int64_t strides[TZ_MAX_RANK];
    tz_dense_strides(x->rank, x->dims, 1, strides);
    tz_gpu_writer *w = start(p, y, x);
    tz_text picks = {.arena = w->arena};
    for (size_t i = 0; i < node->filter_count; i++) {
        const tazza_backend_filter *filter = &node->filters[i];
        int64_t only[TZ_MAX_RANK] = {0};
        only[filter->axis] = 1;
        const tz_gpu_layout along = layout_of(y->rank, y->dims, only);
        const char *sources = tabulate(w, filter->sources, NULL, y->dims[filter->axis], "i32");
        const char *at = tz_gpu_offset(w, &along, "i", 1);
        tz_text_add(&picks, " PICK(%s[%s], %s)", sources, at,
                    tz_gpu_word(w, strides[filter->axis]));
        strides[filter->axis] = 0;
    }
    const tz_gpu_layout others = layout_of(y->rank, y->dims, strides);
    tz_gpu_define_offset(w, "FROM_AT", &others, 2);
    TZ_GPU_DEFINE(w, "PICKS(i)%s", node->filter_count ? picks.data : "");
    if (outside && outside->count)
        TZ_GPU_DEFINE(w, "OUTSIDE %s[0]",
                      tz_gpu_pointer(w, tz_gpu_place_of(p, outside), tz_gpu_bits(y->element_size)));
    else
        TZ_GPU_DEFINE(w, "OUTSIDE 0");
    tz_gpu_launch_threads(w, tz_gpu_source_move, y->count);
}

static void apply_filter(tz_gpu_planner *p, const tazza_backend_filter *filter,
                         const tz_gpu_tensor *from, const tz_gpu_tensor *to) {
    const int64_t length = to->dims[filter->axis], taps = filter->first[length];
    tz_gpu_writer *w = tz_gpu_write(p);
    tz_gpu_define_load(w, "X", from);
    tz_gpu_define_store(w, to, to);
    TZ_GPU_DEFINE(w, "FIRST %s", tabulate(w, filter->first, NULL, length + 1, "u32"));
    TZ_GPU_DEFINE(w, "SOURCES %s", tabulate(w, filter->sources, NULL, taps, "u32"));
    TZ_GPU_DEFINE(w, "WEIGHTS %s", tabulate(w, NULL, filter->weights, taps, "float"));
    tz_gpu_divisor(w, "inner", tz_dims_product(to->dims, filter->axis + 1, to->rank));
    tz_gpu_divisor(w, "new_extent", length);
    tz_gpu_size(w, "old_extent", from->dims[filter->axis]);
    tz_gpu_launch_threads(w, tz_gpu_source_filter, to->count);
}

void tz_gpu_plan_resample(tz_gpu_planner *p, const tz_gpu_node *node) {
    const tz_gpu_tensor *from = node->inputs[0], *y = node->outputs[0];
    if (!node->filter_count || !node->filters[0].weights) {
        pick(p, node);
        return;
    }
    int64_t dims[TZ_MAX_RANK];
    memcpy(dims, from->dims, (size_t)from->rank * sizeof *dims);
    for (size_t i = 0; i < node->filter_count; i++) {
        const tazza_backend_filter *filter = &node->filters[i];
        dims[filter->axis] = y->dims[filter->axis];
        const tz_gpu_tensor *to =
            i + 1 < node->filter_count
                ? tz_gpu_house(p, tz_gpu_new_tensor(p, TAZZA_FLOAT32, y->rank, dims))
                : y;
        apply_filter(p, filter, from, to);
        from = to;
    }
}
