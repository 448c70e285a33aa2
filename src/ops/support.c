#include "ops/support.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "graph/schema.h"

/* ---- Inference ---- */

enum { MAX_ORIGINS = 6 };

typedef struct origin_list {
    int count;
    const char *items[MAX_ORIGINS];
} origin_list;

static void add_origin(origin_list *list, const char *origin) {
    for (int i = 0; origin && i < list->count; i++)
        if (!strcmp(list->items[i], origin)) return;
    if (origin && list->count < MAX_ORIGINS) list->items[list->count++] = origin;
}

/* Where no one pair of dimensions is to blame, all that the node was given may be. */
static void add_input_origins(origin_list *list, const tz_infer *cx) {
    for (int i = 0; i < cx->in_count; i++) {
        const tz_fact *fact = cx->in[i];
        for (int axis = 0; fact && axis < fact->rank; axis++)
            add_origin(list, fact->dims[axis].origin);
        for (int64_t e = 0; fact && fact->elements && e < tz_fact_count(fact); e++)
            add_origin(list, fact->elements[e].origin);
    }
}

tazza_status tz_infer_fail(tz_infer *cx, tazza_status status, const char *format, ...) {
    char reason[sizeof cx->err->message];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(reason, sizeof reason, format, arguments);
    va_end(arguments);
    tz_node_fail(cx->err, status, cx->node, "%s", reason);
    if (status != TAZZA_BAD_SHAPE) return status;

    origin_list origins = {0};
    add_origin(&origins, cx->clash[0]);
    add_origin(&origins, cx->clash[1]);
    const char *opening =
        origins.count > 1 ? "the sizes that clash come" : "the size that clashes comes";
    if (!origins.count) {
        add_input_origins(&origins, cx);
        opening = "its sizes come";
    }
    if (origins.count) tz_explain(cx->err, "; %s from %s", opening, origins.items[0]);
    for (int i = 1; i < origins.count; i++)
        tz_explain(cx->err, "%s%s", i + 1 < origins.count ? ", " : " and ", origins.items[i]);
    return status;
}

static void set_output(tz_infer *cx, int output, const tz_fact *fact) {
    if (output < cx->out_count || output < TZ_MIN_SLOTS) cx->out[output] = fact;
}

tazza_status tz_infer_tensor(tz_infer *cx, int output, tazza_dtype dtype, int rank,
                             const tz_dim *dims) {
    if (rank > TZ_MAX_RANK)
        return tz_infer_fail(cx, TAZZA_UNSUPPORTED, "its result has %d axes, and the limit is %d",
                             rank, TZ_MAX_RANK);
    const tz_fact *fact = tz_fact_tensor(cx->arena, dtype, rank, dims);
    for (int axis = 0; dims && axis < rank; axis++) {
        if (dims[axis].expr || dims[axis].value >= 0) continue;
        cx->clash[0] = dims[axis].origin;
        return tz_infer_fail(cx, TAZZA_BAD_SHAPE, "%s would give %s, which has a negative size",
                             tz_show(cx->in[0]).text, tz_show(fact).text);
    }
    set_output(cx, output, fact);
    return TAZZA_OK;
}

tazza_status tz_infer_like(tz_infer *cx, int output, const tz_fact *like) {
    if (like->kind == TZ_FACT_TENSOR && !like->value && !like->elements)
        set_output(cx, output, like);
    else
        set_output(cx, output, tz_fact_tensor(cx->arena, like->dtype, like->rank, like->dims));
    return TAZZA_OK;
}

tazza_status tz_infer_same(tz_infer *cx) { return tz_infer_like(cx, 0, cx->in[0]); }

static bool clash(tz_infer *cx, tz_dim a, tz_dim b) {
    cx->clash[0] = a.origin;
    cx->clash[1] = b.origin;
    return false;
}

bool tz_unify(tz_infer *cx, tz_dim *a, tz_dim b) {
    if (tz_dim_equal(*a, b)) {
        if (!a->origin) a->origin = b.origin;
        return true;
    }
    if (tz_dim_conflicts(cx->arena, *a, b)) return clash(cx, *a, b);
    if (cx->learn) cx->learn(cx, *a, b);
    *a = tz_dim_simpler(*a, b);
    return true;
}

static bool broadcast_dim(tz_infer *cx, tz_dim *a, tz_dim b) {
    /* Neither is stretched if each can only be 1 together with the other. */
    if (!tz_dim_is(*a, 1) && !tz_dim_is(b, 1) &&
        ((!a->expr && !b.expr) ||
         (tz_dim_one_implies(cx->arena, *a, b) && tz_dim_one_implies(cx->arena, b, *a))))
        return tz_unify(cx, a, b);
    *a = tz_dim_broadcast(cx->arena, *a, b);
    return true;
}

bool tz_broadcast(tz_infer *cx, int *rank, tz_dim *dims, int other_rank, const tz_dim *other) {
    if (*rank == TZ_UNKNOWN || other_rank == TZ_UNKNOWN) {
        *rank = TZ_UNKNOWN;
        return true;
    }
    if (other_rank > *rank) {
        int added = other_rank - *rank;
        memmove(dims + added, dims, (size_t)*rank * sizeof *dims);
        for (int axis = 0; axis < added; axis++) dims[axis] = tz_dim_of(1);
        *rank = other_rank;
    }
    for (int axis = 0; axis < other_rank; axis++)
        if (!broadcast_dim(cx, &dims[*rank - other_rank + axis], other[axis])) return false;
    return true;
}

bool tz_broadcasts_to(tz_infer *cx, const tz_fact *from, int rank, const tz_dim *dims) {
    if (from->rank == TZ_UNKNOWN || rank == TZ_UNKNOWN) return true;
    if (from->rank > rank) return false;
    for (int axis = 0; axis < from->rank; axis++) {
        tz_dim own = from->dims[axis], target = dims[rank - from->rank + axis];
        if (tz_dim_one_implies(cx->arena, own, target) && !tz_unify(cx, &own, target)) return false;
    }
    return true;
}

tazza_status tz_infer_broadcast(tz_infer *cx, tazza_dtype dtype) {
    tz_dim dims[TZ_MAX_RANK], before[TZ_MAX_RANK];
    int rank = 0, count = 0;
    const tz_fact *first = NULL;
    for (int i = 0; i < cx->in_count; i++) {
        const tz_fact *next = cx->in[i];
        if (!next) continue;
        int rank_before = rank;
        if (count > 1 && rank > 0) memcpy(before, dims, (size_t)rank * sizeof *dims);
        if (!tz_broadcast(cx, &rank, dims, next->rank, next->dims)) {
            if (count > 1) first = tz_fact_tensor(cx->arena, next->dtype, rank_before, before);
            return tz_infer_fail(cx, TAZZA_BAD_SHAPE, "cannot broadcast %s with %s",
                                 tz_show(first).text, tz_show(next).text);
        }
        if (!count++) first = next;
    }
    return tz_infer_tensor(cx, 0, dtype, rank, dims);
}

tazza_status tz_infer_axis(tz_infer *cx, int64_t axis, int rank, int *out) {
    if (axis < -rank || axis >= rank)
        return tz_infer_fail(cx, TAZZA_BAD_SHAPE,
                             "axis %" PRId64 " is out of range for rank %d (the input is %s)", axis,
                             rank, tz_show(cx->in[0]).text);
    *out = tz_axis(axis, rank);
    return TAZZA_OK;
}

static const tz_fact *input_at(const tz_infer *cx, int input) {
    return input < cx->in_count ? cx->in[input] : NULL;
}

tazza_status tz_infer_rank(tz_infer *cx, int input, int least, int most) {
    const tz_fact *fact = input_at(cx, input);
    if (!fact || fact->rank == TZ_UNKNOWN || (fact->rank >= least && fact->rank <= most))
        return TAZZA_OK;
    tz_label wanted = {""};
    tz_label_add(&wanted, "%d", least);
    if (most > least && most < TZ_MAX_RANK) tz_label_add(&wanted, " to %d", most);
    if (most > least && most >= TZ_MAX_RANK) tz_label_add(&wanted, " or more");
    return tz_infer_fail(cx, TAZZA_BAD_SHAPE, "input %d is %s, but must have rank %s", input,
                         tz_show(fact).text, wanted.text);
}

tazza_status tz_infer_single(tz_infer *cx, int input) {
    const tz_fact *fact = input_at(cx, input);
    for (int axis = 0; fact && axis < fact->rank; axis++) {
        tz_dim size = fact->dims[axis];
        if (!tz_unify(cx, &size, tz_dim_of(1)))
            return tz_infer_fail(cx, TAZZA_BAD_SHAPE, "input %d is %s, but must have one element",
                                 input, tz_show(fact).text);
    }
    return TAZZA_OK;
}

/* ---- Kernels ---- */

tazza_status tz_call_fail(const tz_call *call, tazza_status status, const char *format, ...) {
    char reason[sizeof call->err->message];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(reason, sizeof reason, format, arguments);
    va_end(arguments);
    return tz_node_fail(call->err, status, call->node, "%s", reason);
}

tz_data *tz_call_output(const tz_call *call, int output, tazza_dtype dtype, int rank,
                        const int64_t *dims) {
    bool wanted = output < call->out_count && call->out[output];
    tz_data *tensor = wanted ? call->out[output] : TZ_NEW(call->scratch, tz_data, 1);
    *tensor = tz_tensor_view(dtype, rank, dims, NULL);
    tensor->data = tz_arena_zeros(wanted ? call->results : call->scratch, tz_bytes(tensor), 1);
    return tensor;
}

tazza_status tz_call_check(const tz_call *call) {
    const tz_fact **in = TZ_NEW(call->scratch, const tz_fact *, call->in_count + TZ_MIN_SLOTS);
    for (int i = 0; i < call->in_count; i++)
        if (call->in[i]) in[i] = tz_fact_of(call->scratch, call->in[i], false);
    tazza_dtype *dtypes = TZ_NEW(call->scratch, tazza_dtype, call->out_count);
    TZ_TRY(tz_node_check_types(call->node, in, dtypes, call->err));
    tz_infer cx = {.arena = call->scratch,
                   .node = call->node,
                   .in_count = call->in_count,
                   .out_count = call->out_count,
                   .in = in,
                   .out = TZ_NEW(call->scratch, const tz_fact *, call->out_count + TZ_MIN_SLOTS),
                   .err = call->err};
    return call->node->op->infer(&cx);
}

tazza_status tz_reference_copy(const tz_call *call) {
    memcpy(call->out[0]->data, call->in[0]->data, tz_bytes(call->out[0]));
    return TAZZA_OK;
}

tazza_status tz_reference_places(const tz_call *call) {
    const bool joins = call->node->op->flags & TZ_OP_JOINS;
    const int count = joins ? call->in_count : call->out_count;
    tz_place *places = TZ_NEW(call->scratch, tz_place, count);
    call->node->op->places(call, places);
    for (int i = 0; i < count; i++) {
        const tz_data *part = joins ? call->in[i] : call->out[i];
        if (!part || !part->count) continue;
        const size_t size = tazza_dtype_size(part->dtype);
        char *within = (char *)(joins ? call->out[0] : call->in[0])->data + places[i].offset;
        if (joins)
            tz_copy_strided(part->rank, part->dims, size, within, places[i].strides, part->data,
                            NULL);
        else
            tz_copy_strided(part->rank, part->dims, size, part->data, NULL, within,
                            places[i].strides);
    }
    return TAZZA_OK;
}
