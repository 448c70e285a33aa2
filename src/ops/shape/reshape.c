#include "ops/derivatives.h"
#include "ops/shape/common.h"

static bool divides(tz_arena *arena, tz_dim factor, tz_dim whole) {
    return tz_dim_equal(tz_dim_mul(arena, tz_dim_floor_div(arena, whole, factor), factor), whole);
}

/* True if `size` is a factor of the input's count, so that it is 0 only for an empty input. */
static bool is_factor(tz_arena *arena, const tz_fact *x, tz_dim size) {
    for (int i = 0; i < x->rank; i++)
        if (tz_dim_equal(x->dims[i], size)) return true;
    for (int i = 0; i < x->rank; i++)
        if (divides(arena, size, x->dims[i])) return true;
    return x->rank > 1 && divides(arena, size, tz_dim_product(arena, x->dims, x->rank));
}

/* True for the `n // k` of an axis that is split into [n // k, k]. With no -1 to take up the
 * difference, a copied size in its place would give too many elements. */
static bool is_split(tz_arena *arena, const tz_fact *x, const tz_sizes *target, int axis) {
    if (axis + 1 == target->count) return false;
    tz_dim k = target->at[axis + 1];
    if (!tz_dim_is_const(k) || k.value < 2) return false;
    for (int i = 0; i < x->rank; i++)
        if (tz_dim_equal(tz_dim_floor_div(arena, x->dims[i], k), target->at[axis])) return true;
    return false;
}

/* True if it makes no difference whether a `size` of 0 is taken as written or copies the axis. */
static bool copies_itself(tz_arena *arena, const tz_fact *x, tz_dim size, int axis) {
    if (axis >= x->rank) return false;
    const tz_dim own = x->dims[axis], times = tz_dim_floor_div(arena, size, own);
    if (tz_dim_equal(size, own)) return true;
    if (divides(arena, size, own)) return tz_dim_at_most(arena, tz_dim_of(0), size);
    return tz_dim_is_const(times) && times.value > 0 && divides(arena, own, size);
}

/* What a symbolic entry gives, seeing that it may turn out to be 0 or -1. */
static tz_dim symbolic_size(tz_infer *cx, const tz_sizes *target, int axis, bool has_open,
                            bool as_written) {
    tz_arena *arena = cx->arena;
    const tz_fact *x = cx->in[0];
    const tz_dim size = target->at[axis], zero = tz_dim_of(0), one = tz_dim_of(1);
    if (tz_dim_is_unknown(size) || copies_itself(arena, x, size, axis) ||
        tz_dim_at_most(arena, one, size))
        return size;
    if (as_written &&
        (is_factor(arena, x, size) || (!has_open && is_split(arena, x, target, axis))))
        return size;
    if (!has_open && !tz_dim_at_most(arena, zero, size)) return tz_dim_unknown();
    if (tz_attr_int(cx->node, "allowzero")) return size;
    if (x->rank == TZ_UNKNOWN) return tz_dim_unknown();
    if (axis >= x->rank) return size;
    tz_dim is_zero = tz_dim_sub(arena, one, tz_dim_min(arena, size, one));
    return tz_dim_add(arena, size, tz_dim_mul(arena, is_zero, x->dims[axis]));
}

/* The size that `axis` needs for the counts to match. Equal sizes cancel first, so that sums are
 * not multiplied out, and an empty batch that both shapes have does not hide the answer. */
static tz_dim remaining_size(tz_arena *arena, const tz_fact *x, const tz_dim *dims, int rank,
                             int axis) {
    tz_dim left[TZ_MAX_RANK], divisor = tz_dim_of(1);
    tz_copy_dims(left, x);
    for (int i = 0; i < rank; i++) {
        if (i == axis) continue;
        int match = 0;
        while (match < x->rank && !tz_dim_equal(left[match], dims[i])) match++;
        if (match < x->rank)
            left[match] = tz_dim_of(1);
        else
            divisor = tz_dim_mul(arena, divisor, dims[i]);
    }
    return tz_dim_floor_div(arena, tz_dim_product(arena, left, x->rank), divisor);
}

/* The same, but simpler where a size in doubt is a factor of the input's count: either that is as
 * written, or it is 0 and nothing remains. */
static tz_dim open_size(tz_arena *arena, const tz_fact *x, const tz_sizes *target,
                        const tz_dim *dims, int axis) {
    tz_dim written[TZ_MAX_RANK], filled = tz_dim_of(1);
    for (int i = 0; i < target->count; i++) {
        const tz_dim size = target->at[i];
        written[i] = dims[i];
        if (i == axis || tz_dim_is_const(size) || tz_dim_equal(size, dims[i]) ||
            !is_factor(arena, x, size) || !tz_dim_at_most(arena, tz_dim_of(0), size))
            continue;
        written[i] = size;
        filled = tz_dim_mul(arena, filled, tz_dim_min(arena, size, tz_dim_of(1)));
    }
    return tz_dim_mul(arena, remaining_size(arena, x, written, target->count, axis), filled);
}

static tazza_status refuse(tz_infer *cx, const tz_sizes *target, const char *reason) {
    tz_label shape = {""};
    for (int i = 0; i < target->count; i++)
        tz_label_add(&shape, "%s%s", i ? "," : "", tz_show_dim(target->at[i]).text);
    return tz_infer_fail(cx, TAZZA_BAD_SHAPE, "cannot reshape %s to [%s]: %s",
                         tz_show(cx->in[0]).text, shape.text, reason);
}

/* Settles the constant entries, and finds the axis of the -1. */
static tazza_status read_constants(tz_infer *cx, const tz_sizes *target, tz_dim *dims, int *open) {
    const tz_fact *x = cx->in[0];
    bool copies = !tz_attr_int(cx->node, "allowzero");
    *open = TZ_UNKNOWN;
    for (int i = 0; i < target->count; i++) {
        dims[i] = target->at[i];
        if (!tz_dim_is_const(dims[i])) continue;
        if (dims[i].value < -1) return refuse(cx, target, "a size is below -1");
        if (dims[i].value == -1) {
            if (*open != TZ_UNKNOWN) return refuse(cx, target, "more than one size is -1");
            *open = i;
            dims[i] = tz_dim_unknown();
        } else if (dims[i].value == 0 && copies) {
            if (x->rank != TZ_UNKNOWN && i >= x->rank)
                return refuse(cx, target, "a 0 has no axis to copy");
            dims[i] = i < x->rank ? x->dims[i] : tz_dim_unknown();
        }
    }
    return TAZZA_OK;
}

static tazza_status infer(tz_infer *cx, bool as_written) {
    const tz_fact *x = cx->in[0];
    tz_sizes target;
    TZ_TRY(tz_infer_sizes(cx, 1, TZ_MAX_RANK, &target));
    const int rank = target.count;
    if (rank == TZ_UNKNOWN) return tz_infer_open(cx, TZ_UNKNOWN);

    tz_dim dims[TZ_MAX_RANK];
    int open;
    TZ_TRY(read_constants(cx, &target, dims, &open));
    int doubtful = 0, last_doubtful = 0, symbolic = 0;
    for (int i = 0; i < rank; i++) {
        if (!tz_dim_is_const(target.at[i])) {
            dims[i] = symbolic_size(cx, &target, i, open != TZ_UNKNOWN, as_written);
            if (!tz_dim_equal(dims[i], target.at[i])) doubtful++, last_doubtful = i;
        }
        symbolic += !tz_dim_is_const(dims[i]) || dims[i].value == 0;
    }
    if (x->rank == TZ_UNKNOWN) return tz_infer_tensor(cx, 0, x->dtype, rank, dims);

    /* Among positive constants, one size in doubt has no more freedom than a -1. */
    if (open == TZ_UNKNOWN && doubtful == 1 && symbolic == 1) open = last_doubtful;
    if (open != TZ_UNKNOWN) dims[open] = open_size(cx->arena, x, &target, dims, open);
    if (open != TZ_UNKNOWN && tz_dim_is_unknown(dims[open]))
        for (int i = 0; i < rank; i++)
            if (tz_dim_is(dims[i], 0)) return refuse(cx, &target, "beside a 0, -1 is ambiguous");

    tz_dim before = tz_dim_product(cx->arena, x->dims, x->rank);
    if (!tz_unify(cx, &before, tz_dim_product(cx->arena, dims, rank)))
        return refuse(cx, &target, "the numbers of elements differ");
    return tz_infer_tensor(cx, 0, x->dtype, rank, dims);
}

static tazza_status reshape_infer(tz_infer *cx) { return infer(cx, false); }

tazza_status tz_infer_reshape_as_written(tz_infer *cx) { return infer(cx, true); }

const tz_op tz_op_reshape = {
    .name = "Reshape",
    .schema = "(data: T, shape: int64) -> (reshaped: T); T: any",
    .attributes = "allowzero: int = 0",
    .doc = "The same elements in another shape. One size may be -1, for whatever remains. A 0 "
           "copies the size of that axis of the input, unless allowzero is set.",
    .flags = TZ_OP_VIEW | TZ_OP_ANY_RANK,
    .shape_inputs = TZ_INPUT(1),
    .moved_inputs = TZ_INPUT(0),
    .infer = reshape_infer,
    .reference = tz_reference_copy,
    .gradient = TZ_GRADIENT(tz_gradient_of_view),
};
