/* Assignment: down through a target's views to its tensors. */
#include <string.h>

#include "expr/elementwise.h"
#include "expr/overlap.h"
#include "expr/store.h"
#include "expr/trace.h"
#include "expr/views.h"

/* NumPy's "same_kind": no step down from float to signed to unsigned to bool. */
static int kind_of(tazza_dtype dtype) {
    return tz_is_float(dtype) ? 3 : tz_is_signed(dtype) ? 2 : tz_is_unsigned(dtype);
}

/* What `target` is to become. */
static tazza_expr *outcome(const tazza_expr *target, tazza_binary op, const tazza_expr *source) {
    tazza_expr *x = tz_keep(source);
    if (op != TAZZA_SET) x = tazza_expr_binary(op, tz_keep(target), x);
    if (x->status) return x;
    if (op != TAZZA_SET && kind_of(x->dtype) > kind_of(target->dtype))
        return TZ_CONSUMING(tz_lazy_fail(TAZZA_BAD_TYPE,
                                         "cannot update %s in place with a result of %s",
                                         tz_lazy_show(target).text, tazza_dtype_name(x->dtype)),
                            x);
    return tazza_expr_broadcast(TZ_CONSUMING(tz_lazy_as(x, target->dtype), x), target->rank,
                                target->dims);
}

/* ---- Through views ---- */

static tazza_status distribute(tz_arena *arena, const tazza_expr *target, tazza_binary op,
                               const tazza_expr *source, tazza_error *err);

/* A scalar is the same under every view, and stays as it is, weak or not. */
static tazza_expr *part_of(const tazza_expr *source, int axis, int64_t begin, int64_t size) {
    return source->rank ? tazza_expr_slice(tz_keep(source), axis, begin, begin + size, 1)
                        : tz_keep(source);
}

static tazza_status into_parts(tz_arena *arena, const tazza_expr *target, tazza_binary op,
                               const tazza_expr *source, tazza_error *err) {
    int axis = (int)target->numbers[0];
    int64_t begin = 0;
    for (int i = 0; i < target->input_count; begin += target->inputs[i++]->dims[axis]) {
        TZ_HOLD(part, part_of(source, axis, begin, target->inputs[i]->dims[axis]));
        tz_arena *own = tz_arena_child(arena);
        TZ_TRY(distribute(own, target->inputs[i], op, part, err));
        tz_arena_release(own);
    }
    return TAZZA_OK;
}

/* A slice that has no strides, of a reshape say, is written into a copy of what it is part of. */
static tazza_status into_slice(tz_arena *arena, const tazza_expr *target, tazza_binary op,
                               const tazza_expr *source, tazza_error *err) {
    const tazza_expr *whole = target->inputs[0];
    TZ_TRY(tz_lazy_snapshot(arena, &whole, err));
    TZ_HOLD(part, tz_lazy_slice_like(whole, target));
    TZ_TRY(distribute(arena, part, op, source, err));
    return distribute(arena, target->inputs[0], TAZZA_SET, whole, err);
}

/* `source` as the input of a transposition or reshape sees it. */
static tazza_expr *undo(const tazza_expr *view, const tazza_expr *source) {
    const tazza_expr *inner = view->inputs[0];
    if (!source->rank) return tz_keep(source);
    if (view->kind == TZ_LAZY_RESHAPE)
        return tazza_expr_reshape(tz_keep(source), inner->rank, inner->dims);
    int inverse[TZ_MAX_RANK];
    for (int axis = 0; axis < view->rank; axis++) inverse[view->numbers[axis]] = axis;
    return tazza_expr_transpose(tz_keep(source), view->rank, inverse);
}

/* Unless `target` is a tensor, `source` has its shape or is a scalar. */
static tazza_status distribute(tz_arena *arena, const tazza_expr *target, tazza_binary op,
                               const tazza_expr *source, tazza_error *err) {
    if (target->kind == TZ_LAZY_TENSOR) {
        if (op == TAZZA_SET && source->dtype == target->dtype &&
            tz_lazy_has_shape(source, target->rank, target->dims))
            return tz_lazy_store(arena, target, source, err);
        TZ_HOLD(result, outcome(target, op, source));
        return tz_lazy_store(arena, target, result, err);
    }
    if (target->kind == TZ_LAZY_CONCAT) return into_parts(arena, target, op, source, err);
    if (target->kind == TZ_LAZY_SLICE) return into_slice(arena, target, op, source, err);
    TZ_HOLD(inner, undo(target, source));
    return distribute(arena, target->inputs[0], op, inner, err);
}

typedef TZ_LIST(const tazza_expr *) tensor_list;

static tazza_status list_tensors(tz_arena *arena, const tazza_expr *target, tensor_list *list,
                                 tazza_error *err) {
    if (target->kind != TZ_LAZY_TENSOR) {
        for (int i = 0; i < (target->kind == TZ_LAZY_CONCAT ? target->input_count : 1); i++)
            TZ_TRY(list_tensors(arena, target->inputs[i], list, err));
        return TAZZA_OK;
    }
    bool repeats = tz_lazy_overlaps_itself(target);
    for (size_t i = 0; !repeats && i < list->count; i++)
        repeats = tz_lazy_overlap(list->items[i], target);
    TZ_PUSH(arena, *list, target);
    return repeats ? tz_fail(err, TAZZA_BAD_ARGUMENT,
                             "cannot assign to %s, since elements of the target share memory",
                             tz_lazy_show(target).text)
                   : TAZZA_OK;
}

/* Several tensors are written in turn, so the source is computed first if one of them would change
 * it, or if each would have to compute the whole of it. */
static bool needs_snapshot(tz_arena *arena, const tensor_list *tensors, const tazza_expr *source) {
    if (tensors->count == 1) return false;
    const tz_trace *trace = tz_trace_make(arena, source);
    if (trace->kinds & ~(1U << TZ_LAZY_TENSOR | 1U << TZ_LAZY_ELEMENTWISE)) return true;
    for (size_t n = 0; n < trace->steps.count; n++)
        for (size_t i = 0; trace->steps.items[n].node->shared && i < tensors->count; i++)
            if (tz_lazy_overlap(trace->steps.items[n].node, tensors->items[i])) return true;
    return false;
}

/* Python ends `x[key] += y` by assigning the view to its twin. */
static bool is_same_view(const tazza_expr *a, const tazza_expr *b) {
    if (a->kind != b->kind || a->dtype != b->dtype || a->input_count != b->input_count ||
        !tz_lazy_has_shape(a, b->rank, b->dims))
        return false;
    if (a->kind == TZ_LAZY_TENSOR) return tz_lazy_same_places(a, b);
    bool same = !memcmp(a->numbers, b->numbers, a->number_count * sizeof(int64_t));
    for (int i = 0; same && i < a->input_count; i++)
        same = is_same_view(a->inputs[i], b->inputs[i]);
    return same;
}

static tazza_status into_view(tz_arena *arena, const tazza_expr *target, const tensor_list *tensors,
                              tazza_binary op, const tazza_expr *source, tazza_error *err) {
    if (op == TAZZA_SET && is_same_view(target, source)) return TAZZA_OK;
    TZ_HOLD(checked, outcome(target, op, source)); /* so that a refusal comes before any write */
    if (needs_snapshot(arena, tensors, source)) TZ_TRY(tz_lazy_snapshot(arena, &source, err));
    TZ_HOLD(full, source->rank ? tazza_expr_broadcast(tz_keep(source), target->rank, target->dims)
                               : tz_keep(source));
    return distribute(arena, target, op, full, err);
}

/* ---- The whole ---- */

typedef struct assignment {
    tz_arena arena;
    const tazza_expr *target, *source;
    void *data; /* instead of a target */
    tazza_binary op;
    tazza_error *err;
} assignment;

static tazza_status refuse_target(const tazza_expr *target, tazza_error *err) {
    const char *reason = target->shared ? "is read-only, or a broadcast"
                         : target->nesting == TZ_LAZY_MAX_NESTING
                             ? "is computed, or nests over 64 concatenations and reshapes"
                             : "is computed, or has a part that is read-only";
    return tz_fail(err, TAZZA_BAD_ARGUMENT, "cannot assign to %s, which %s",
                   tz_lazy_show(target).text, reason);
}

static tazza_status perform(void *argument) {
    assignment *a = argument;
    tz_arena *arena = &a->arena;
    tazza_error *err = a->err;
    const tazza_expr *target = a->target, *source = a->source;
    TZ_TRY(tazza_expr_check(target, err));
    TZ_TRY(tazza_expr_check(source, err));
    if (!target->assignable) return refuse_target(target, err);
    tensor_list tensors = {0};
    if (target->kind != TZ_LAZY_TENSOR || tz_lazy_overlaps_itself(target))
        TZ_TRY(list_tensors(arena, target, &tensors, err));
    int extra = source->rank - target->rank; /* as in NumPy, leading axes of size 1 may go */
    if (a->op == TAZZA_SET && extra > 0 && tz_dims_product(source->dims, 0, extra) == 1) {
        TZ_HOLD(trimmed, tazza_expr_reshape(tz_keep(source), target->rank, source->dims + extra));
        source = trimmed;
    }
    return target->kind == TZ_LAZY_TENSOR ? distribute(arena, target, a->op, source, err)
                                          : into_view(arena, target, &tensors, a->op, source, err);
}

static tazza_status write_out(void *argument) {
    assignment *a = argument;
    TZ_TRY(tazza_expr_check(a->source, a->err));
    if (a->source->count && (!a->data || (uintptr_t)a->data & (a->source->size - 1U)))
        return tz_fail(a->err, TAZZA_BAD_ARGUMENT, "the memory for %s is NULL or not aligned",
                       tz_lazy_show(a->source).text);
    return tz_lazy_write(&a->arena, a->source, a->data, a->err);
}

static tazza_status guarded(tazza_status (*body)(void *), assignment *a) {
    _Alignas(TZ_ALIGNMENT) char room[3072]; /* a small assignment allocates nothing */
    tazza_error ignored;
    if (!a->err) a->err = &ignored;
    a->arena = tz_arena_over(room, sizeof room);
    const tazza_status status = tz_guard(body, a, a->err);
    tz_arena_release(&a->arena);
    a->err = NULL;
    return status;
}

tazza_status tazza_expr_assign(tazza_expr *target, tazza_binary op, tazza_expr *source,
                               tazza_error *err) {
    const tazza_status status =
        guarded(perform, &(assignment){.target = target, .source = source, .op = op, .err = err});
    tazza_expr_free(target);
    tazza_expr_free(source);
    return status;
}

tazza_status tazza_expr_evaluate(const tazza_expr *x, void *data, tazza_error *err) {
    return guarded(write_out, &(assignment){.source = x, .data = data, .err = err});
}
