/* Gradients with respect to a tensor's memory. An expression has a leaf of its own for each view
 * of that, so each gets a gradient, which is then put where the view lies. */
#include "expr/elementwise.h"
#include "expr/overlap.h"
#include "expr/trace.h"

static int64_t bytes_between(const tazza_expr *from, const tazza_expr *to) {
    return (int64_t)((uintptr_t)to->data - (uintptr_t)from->data);
}

/* ---- A view that is a block of the tensor, with its axes in any order ---- */

typedef struct block {
    int64_t starts[TZ_MAX_RANK], dims[TZ_MAX_RANK]; /* for each axis of the tensor */
    int sources[TZ_MAX_RANK];                       /* one more than the view's axis, or 0 */
} block;

static bool match_axes(const tazza_expr *view, const tazza_expr *x, block *b) {
    for (int axis = 0; axis < x->rank; axis++) b->dims[axis] = 1;
    for (int own = 0; own < view->rank; own++) {
        if (view->dims[own] == 1 || !view->numbers[own]) continue;
        int axis = 0;
        while (axis < x->rank && (x->dims[axis] == 1 || x->numbers[axis] != view->numbers[own]))
            axis++;
        if (axis == x->rank || b->sources[axis]) return false;
        b->sources[axis] = own + 1;
        b->dims[axis] = view->dims[own];
    }
    return true;
}

static bool find_block(const tazza_expr *view, const tazza_expr *x, block *b) {
    if (!match_axes(view, x, b)) return false;
    for (int64_t rest = bytes_between(x, view); rest;) {
        int widest = -1;
        for (int axis = 0; axis < x->rank; axis++)
            if (x->dims[axis] > 1 && x->numbers[axis] > 0 && x->numbers[axis] <= rest &&
                (widest < 0 || x->numbers[axis] > x->numbers[widest]))
                widest = axis;
        if (widest < 0) return false;
        b->starts[widest] = rest / x->numbers[widest];
        rest %= x->numbers[widest];
    }
    for (int axis = 0; axis < x->rank; axis++)
        if (b->starts[axis] + b->dims[axis] > x->dims[axis]) return false;
    return true;
}

static tazza_expr *place_block(tazza_expr *d, const tazza_expr *view, const tazza_expr *x,
                               const block *b) {
    int order[TZ_MAX_RANK], kept = 0, others = 0;
    for (int axis = 0; axis < x->rank; axis++)
        if (b->sources[axis]) order[kept++] = b->sources[axis] - 1;
    for (int own = 0; own < view->rank; own++)
        if (view->dims[own] == 1 || !view->numbers[own]) order[kept + others++] = own;
    if (d->count > tz_dims_product(b->dims, 0, x->rank))
        d = tazza_expr_reduce(TAZZA_SUM, d, others, order + kept, true);
    d = tazza_expr_reshape(tazza_expr_transpose(d, view->rank, order), x->rank, b->dims);
    for (int axis = 0; axis < x->rank; axis++)
        if (b->dims[axis] < x->dims[axis])
            d = tazza_expr_pad(d, axis, b->starts[axis],
                               x->dims[axis] - b->starts[axis] - b->dims[axis],
                               tazza_expr_integer(0));
    return d;
}

/* ---- Any other view ---- */

/* Widens a range of elements to cover a tensor whose first element is at `first`. */
static void cover(const tazza_expr *x, int64_t first, int64_t *low, int64_t *high) {
    int64_t least = first, most = first;
    for (int axis = 0; axis < x->rank; axis++) {
        const int64_t reach = (x->dims[axis] - 1) * (x->numbers[axis] / x->size);
        *(reach < 0 ? &least : &most) += reach;
    }
    *low = tz_min(*low, least);
    *high = tz_max(*high, most);
}

static tazza_expr *positions(const tazza_expr *x, int64_t first) {
    tazza_expr *sum = tazza_expr_integer(first);
    for (int axis = 0; axis < x->rank; axis++) {
        int64_t dims[TZ_MAX_RANK];
        for (int i = 0; i < x->rank; i++) dims[i] = i == axis ? x->dims[i] : 1;
        tazza_expr *steps = tazza_expr_binary(TAZZA_MULTIPLY, tazza_expr_range(x->dims[axis]),
                                              tazza_expr_integer(x->numbers[axis] / x->size));
        sum = tazza_expr_binary(TAZZA_ADD, sum, tazza_expr_reshape(steps, x->rank, dims));
    }
    return sum;
}

/* Sums into a flat copy of the memory that the two span. */
static tazza_expr *place_anywhere(tazza_expr *d, const tazza_expr *view, const tazza_expr *x) {
    const int64_t first = bytes_between(x, view) / x->size;
    int64_t low = 0, high = 0;
    cover(x, 0, &low, &high);
    cover(view, first, &low, &high);
    tazza_expr *sums =
        tazza_expr_scatter(tz_lazy_full(x->dtype, 0, 1, (int64_t[]){high - low + 1}),
                           tazza_expr_reshape(positions(view, first - low), 2, (int64_t[]){-1, 1}),
                           tazza_expr_reshape(d, 1, &view->count), true);
    if (x->strided) return tazza_expr_take(sums, positions(x, -low), 0);
    return tazza_expr_reshape(tazza_expr_slice(sums, 0, -low, x->count - low, 1), x->rank, x->dims);
}

/* ---- The whole ---- */

static bool has_whole_elements(const tazza_expr *view, const tazza_expr *x) {
    int64_t bits = bytes_between(x, view);
    for (int axis = 0; axis < view->rank; axis++) bits |= view->numbers[axis];
    for (int axis = 0; axis < x->rank; axis++) bits |= x->numbers[axis];
    return view->dtype == x->dtype && !(bits & (x->size - 1));
}

static tazza_expr *through_view(const tazza_expr *y, const tazza_expr *view, const tazza_expr *x) {
    block b = {0};
    const bool is_block = view->dtype == x->dtype && find_block(view, x, &b);
    if (!is_block && !has_whole_elements(view, x))
        return tz_lazy_fail(
            TAZZA_BAD_TYPE,
            "cannot differentiate with respect to %s, since %s reads its bytes as other elements",
            tz_lazy_show(x).text, tz_lazy_show(view).text);
    tazza_expr *d = tz_lazy_node((tz_lazy_operator){TZ_LAZY_GRADIENT, "", .dtype = x->dtype},
                                 view->rank, view->dims, TZ_OPERANDS(tz_keep(y), tz_keep(view)));
    if (is_block) return place_block(d, view, x, &b);
    if (view->data == x->data && view->count == x->count && !view->strided && !x->strided)
        return tazza_expr_reshape(d, x->rank, x->dims);
    return place_anywhere(d, view, x);
}

typedef struct search {
    tz_arena arena;
    const tazza_expr *y, *x;
    tazza_expr *sum;
} search;

static tazza_status sum_over_views(void *argument) {
    search *s = argument;
    const tz_trace *trace = tz_trace_make(&s->arena, s->y);
    for (size_t n = 0; n < trace->steps.count; n++) {
        const tazza_expr *leaf = trace->steps.items[n].node;
        if (leaf->kind != TZ_LAZY_TENSOR || !tz_is_float(leaf->dtype) || !leaf->count ||
            !tz_lazy_overlap(leaf, s->x))
            continue;
        tazza_expr *part = through_view(s->y, leaf, s->x);
        s->sum = s->sum ? tazza_expr_binary(TAZZA_ADD, s->sum, part) : part;
    }
    return TAZZA_OK;
}

static tazza_expr *grad(const tazza_expr *y, const tazza_expr *x) {
    if (!tz_is_float(y->dtype) || !tz_is_float(x->dtype))
        return tz_lazy_fail(TAZZA_BAD_TYPE,
                            "cannot differentiate %s with respect to %s; expected floats",
                            tz_lazy_show(y).text, tz_lazy_show(x).text);
    if (x->count && (!x->shared || tz_lazy_overlaps_itself(x)))
        return tz_lazy_fail(TAZZA_BAD_ARGUMENT, "cannot differentiate with respect to %s, which %s",
                            tz_lazy_show(x).text,
                            x->shared ? "repeats elements" : "is not a tensor in memory");
    search s = {tz_arena_make(NULL), y, x, NULL};
    tazza_error err;
    const tazza_status status = x->count ? tz_guard(sum_over_views, &s, &err) : TAZZA_OK;
    tz_arena_release(&s.arena);
    if (!status) return s.sum ? s.sum : tz_lazy_full(x->dtype, 0, x->rank, x->dims);
    tazza_expr_free(s.sum);
    return tz_lazy_fail(status, "%s", err.message);
}

tazza_expr *tazza_expr_grad(tazza_expr *y, tazza_expr *x) { return TZ_CONSUMING(grad(y, x), y, x); }
