/* Reshaping, joining, splitting and repeating. */
#include "formats/mindir/call.h"

enum { MAX_PARTS = 1 << 16 };

/* ---- Shapes ---- */

static tz_value *shape_of(tz_mir_call *c) { return OP(c, "Shape", tz_mir_tensor(c, "x")); }

/* The argument "shape", or that of the tensor "like". */
static tz_value *target(tz_mir_call *c) {
    return tz_mir_find(c, "like") ? OP(c, "Shape", tz_mir_tensor(c, "like"))
                                  : tz_mir_vector(c, "shape");
}

static tz_value *reshape(tz_mir_call *c) {
    return tz_mir_reshape(c, tz_mir_tensor(c, "x"), target(c));
}

static tz_value *flatten(tz_mir_call *c) {
    tz_value *x = tz_mir_tensor(c, "x");
    const int rank = tz_mir_rank(c, x, 0);
    if (!rank) return tz_mir_reshape(c, x, INTS(c, 1));
    const int first = tz_mir_axis(c, "first", rank), last = tz_mir_axis(c, "last", rank);
    tz_value *size = tz_mir_int64(c, 1);
    for (int axis = first; axis <= last; axis++) size = OP(c, "Mul", size, tz_mir_size(c, x, axis));
    return tz_mir_reshape(
        c, x, JOIN(c, tz_mir_shape(c, x, 0, first), size, tz_mir_shape(c, x, last + 1, rank)));
}

/* The spelling is an operator on x alone. */
static tz_value *unary(tz_mir_call *c) { return OP(c, c->rule->spelling, tz_mir_tensor(c, "x")); }

static tz_value *unsqueeze(tz_mir_call *c) {
    return OP(c, "Unsqueeze", tz_mir_tensor(c, "x"), tz_mir_vector(c, "axis"));
}

/* An axis of another fixed size stays. */
static tz_value *squeeze(tz_mir_call *c) {
    tz_value *x = tz_mir_tensor(c, "x");
    const tz_mir_ints given = tz_mir_list(c, "axis");
    tz_mir_ints axes = {0};
    if (!given.count) return OP(c, "Squeeze", x);
    for (int i = 0; i < given.count && x->fact->rank; i++) {
        const tz_dim size = tz_known_size(x, (int)given.at[i]);
        if (!tz_dim_is_const(size) || size.value == 1) axes.at[axes.count++] = given.at[i];
    }
    return axes.count ? OP(c, "Squeeze", x, tz_mir_emit_ints(c, axes)) : x;
}

static tz_value *transpose(tz_mir_call *c) {
    tz_mir_ints order = tz_mir_list(c, "order");
    for (int i = 0; i < order.count; i++)
        order.at[i] = tz_mir_wrap_axis(c, order.at[i], order.count);
    return tz_mir_transpose(c, tz_mir_tensor(c, "x"), order);
}

static tz_value *swap_axes(tz_mir_call *c) {
    tz_value *x = tz_mir_tensor(c, "x");
    tz_mir_ints order = {.count = tz_mir_rank(c, x, 1)};
    const int a = tz_mir_axis(c, "first", order.count), b = tz_mir_axis(c, "second", order.count);
    for (int i = 0; i < order.count; i++) order.at[i] = i == a ? b : i == b ? a : i;
    return tz_mir_transpose(c, x, order);
}

/* ---- Joining and splitting ---- */

static tz_value *concatenate(tz_mir_call *c) {
    const bool stacks = c->rule->spelling != NULL;
    tz_mir_term *list = tz_mir_require(c, "parts");
    if (list->kind == TZ_MIR_SEQUENCE)
        return tz_emit(c->b, TZ_IN(tz_mir_value(c->r, list)),
                       "ConcatFromSequence axis=%d new_axis=%d", tz_mir_int(c, "axis"), stacks);
    const tz_inputs given = tz_mir_tensors(c, "parts");
    const int axis = tz_mir_int(c, "axis");
    tz_value **parts = TZ_NEW(c->r->scratch, tz_value *, given.count);
    for (int i = 0; i < given.count; i++)
        parts[i] = stacks ? OP(c, "Unsqueeze", given.items[i], INTS(c, axis)) : given.items[i];
    return tz_emit(c->b, (tz_inputs){parts, given.count}, "Concat axis=%d", axis);
}

/* 1, with an error, for a number of parts that cannot be. */
static int part_count(tz_mir_call *c, int64_t count) {
    if (count < 1 || count > MAX_PARTS)
        tz_builder_fail(c->b, TAZZA_UNSUPPORTED,
                        "it must give a fixed number of parts, from 1 to %d", MAX_PARTS);
    return !c->b->status && tz_mir_spend(c->r, 16 * count) ? (int)count : 1;
}

/* Into parts of the given sizes, or if that is NULL of equal ones but for the last. */
static tz_value **cut(tz_mir_call *c, tz_value *x, tz_value *sizes, int count) {
    const int axis = tz_mir_int(c, "axis");
    if (sizes) return tz_emit_many(c->b, count, TZ_IN(x, sizes), "Split axis=%d", axis);
    return tz_emit_many(c->b, count, TZ_IN(x), "Split axis=%d num_outputs=%d", axis, count);
}

static tz_value *give_parts(tz_mir_call *c, tz_value *x, tz_value *sizes, int64_t wanted) {
    const int count = part_count(c, wanted);
    return tz_mir_return(c, TZ_MIR_TENSOR, (tz_inputs){cut(c, x, sizes, count), count});
}

static tz_value *split_evenly(tz_mir_call *c) {
    return give_parts(c, tz_mir_tensor(c, "x"), NULL, tz_mir_int(c, "count"));
}

/* A size of -1 is what the others leave. */
static tz_value *split_listed(tz_mir_call *c) {
    tz_value *x = tz_mir_tensor(c, "x"), *sizes = tz_mir_vector(c, "sizes");
    bool has_rest = false;
    for (int64_t i = 0; sizes->constant && i < sizes->constant->count; i++)
        has_rest |= tz_get_i64(sizes->constant, i) < 0;
    if (has_rest)
        sizes = FORMULA(c, "Where(Less($0, 0), Sub($1, Add(ReduceSum($0), 1)), $0)", sizes,
                        tz_mir_size(c, x, tz_mir_int(c, "axis")));
    return give_parts(c, x, sizes, tz_fact_count(sizes->fact));
}

static tz_value *split_by_size(tz_mir_call *c) {
    tz_value *x = tz_mir_tensor(c, "x");
    const int axis = tz_mir_int(c, "axis");
    tz_value *whole = tz_mir_size(c, x, axis);
    tz_value *size = tz_mir_find(c, "size")
                         ? tz_mir_index(c, "size")
                         : FORMULA(c, "Div(Add($0, Sub(count, 1)), count)", whole);
    const tz_data *known = FORMULA(c, "Div(Add($0, Sub($1, 1)), $1)", whole, size)->constant;
    if (!known && c->declared->length < 1) {
        c->result = tz_mir_leaf(c->r, TZ_MIR_SEQUENCE,
                                tz_emit(c->b, TZ_IN(x, size), "SplitToSequence axis=%d", axis));
        return NULL;
    }
    const int count = part_count(c, known ? tz_get_i64(known, 0) : c->declared->length);
    tz_value *rest = FORMULA(c, "Sub($0, Mul($1, $2))", whole, size, tz_mir_int64(c, count - 1));
    return give_parts(c, x, JOIN(c, tz_mir_fill(c, INTS(c, count - 1), size), rest), count);
}

static tz_value *unstack(tz_mir_call *c) {
    tz_value *x = tz_mir_tensor(c, "x");
    const int axis = tz_mir_int(c, "axis");
    const tz_dim size = tz_known_size(x, axis);
    if (!tz_dim_is_const(size) && c->declared->length < 1) {
        c->result =
            tz_mir_leaf(c->r, TZ_MIR_SEQUENCE,
                        tz_emit(c->b, TZ_IN(x), "SplitToSequence keepdims=0 axis=%d", axis));
        return NULL;
    }
    const int count = part_count(c, tz_dim_is_const(size) ? size.value : c->declared->length);
    tz_value **whole = cut(c, x, NULL, count), **parts = TZ_NEW(c->r->scratch, tz_value *, count);
    for (int i = 0; i < count; i++) parts[i] = OP(c, "Squeeze", whole[i], INTS(c, axis));
    return tz_mir_return(c, TZ_MIR_TENSOR, (tz_inputs){parts, count});
}

/* ---- Repeating ---- */

/* A size of -1 stays as it is, which is what ONNX means by 1. */
static tz_value *broadcast(tz_mir_call *c) {
    tz_value *shape = target(c);
    bool is_plain = true;
    for (int64_t i = 0; i < tz_min(tz_fact_count(shape->fact), TZ_MAX_RANK); i++)
        is_plain &= tz_dim_at_most(c->b->arena, tz_dim_of(0), tz_fact_element(shape->fact, i));
    return OP(c, "Expand", tz_mir_tensor(c, "x"), is_plain ? shape : OP(c, "Abs", shape));
}

static tz_value *tile(tz_mir_call *c) {
    tz_value *x = tz_mir_tensor(c, "x"), *times = tz_mir_vector(c, "times");
    const int64_t extra = tz_mir_fixed_size(c, times, 0) - tz_mir_rank(c, x, 0);
    if (extra > TZ_MAX_RANK) return REFUSE(c, TAZZA_BAD_SHAPE, "its result has too many axes");
    if (extra > 0) x = OP(c, "Unsqueeze", x, tz_mir_count_to(c, tz_mir_int64(c, extra)));
    if (extra < 0) times = JOIN(c, tz_mir_fill(c, INTS(c, -extra), tz_mir_int64(c, 1)), times);
    return x->fact->rank ? OP(c, "Tile", x, times) : x;
}

/* Each place of the result counts the ends of runs that it has passed. */
static tz_value *repeat_each(tz_mir_call *c) {
    tz_value *x = tz_mir_tensor(c, "x"), *times = tz_mir_vector(c, "times");
    const int axis = tz_mir_find(c, "axis") ? tz_mir_int(c, "axis") : 0;
    if (!tz_mir_find(c, "axis")) x = tz_mir_reshape(c, x, INTS(c, -1));
    tz_value *sources = NULL;
    if (tz_fact_count(times->fact) == 1) {
        times = tz_mir_index(c, "times");
        sources =
            OP(c, "Div", tz_mir_count_to(c, OP(c, "Mul", tz_mir_size(c, x, axis), times)), times);
    } else {
        tz_value *places = tz_mir_count_to(c, OP(c, "ReduceSum keepdims=0", times));
        sources = FORMULA(
            c, "ReduceSum[keepdims=0](number(LessOrEqual(CumSum($0, 0), Unsqueeze($1, $2))), $2)",
            times, places, INTS(c, 1));
    }
    return tz_emit(c->b, TZ_IN(x, sources), "Gather axis=%d", axis);
}

static tz_value *meshgrid(tz_mir_call *c) {
    const tz_inputs vectors = tz_mir_tensors(c, "parts");
    const bool swaps = tz_mir_choice(c, "indexing", "ij xy") && vectors.count > 1;
    if (vectors.count > TZ_MAX_RANK) return REFUSE(c, TAZZA_BAD_SHAPE, "it has too many axes");
    tz_value *sizes[TZ_MAX_RANK], *grids[TZ_MAX_RANK];
    for (int i = 0; i < vectors.count; i++) {
        const int axis = swaps && i < 2 ? 1 - i : i;
        tz_value *vector = tz_mir_reshape(c, vectors.items[i], INTS(c, -1));
        sizes[axis] = OP(c, "Shape", vector);
        grids[i] = tz_mir_along(c, vector, axis, vectors.count);
    }
    tz_value *shape = tz_mir_join(c, (tz_inputs){sizes, vectors.count});
    for (int i = 0; i < vectors.count; i++) grids[i] = OP(c, "Expand", grids[i], shape);
    return tz_mir_return(c, TZ_MIR_TENSOR, (tz_inputs){grids, vectors.count});
}

/* ---- Reordering ---- */

static tz_value *reverse(tz_mir_call *c) {
    tz_value *x = tz_mir_tensor(c, "x");
    const tz_mir_ints axes = tz_mir_list(c, "axis");
    for (int i = 0; i < axes.count; i++)
        x = OP(c, "Slice", x, INTS(c, -1), INTS(c, INT64_MIN), INTS(c, axes.at[i]), INTS(c, -1));
    return x;
}

static tz_value *roll(tz_mir_call *c) {
    tz_value *given = tz_mir_tensor(c, "x");
    const tz_mir_ints shifts = tz_mir_list(c, "shift"), axes = tz_mir_list(c, "axis");
    tz_value *x = axes.count ? given : tz_mir_reshape(c, given, INTS(c, -1));
    for (int i = 0; i < shifts.count; i++) {
        const int axis = (int)axes.at[i];
        tz_value *size = OP(c, "Max", tz_mir_size(c, x, axis), tz_mir_int64(c, 1));
        tz_value *at = JOIN(c, OP(c, "Mod", tz_mir_int64(c, -shifts.at[i]), size));
        x = tz_emit(c->b,
                    TZ_IN(tz_emit_slice(c->b, x, axis, at, INTS(c, INT64_MAX)),
                          tz_emit_slice(c->b, x, axis, INTS(c, 0), at)),
                    "Concat axis=%d", axis);
    }
    return axes.count ? x : tz_mir_reshape(c, x, OP(c, "Shape", given));
}

static tz_value *reverse_sequence(tz_mir_call *c) {
    tz_value *x = tz_mir_tensor(c, "x");
    const int rank = tz_mir_rank(c, x, 2), time = tz_mir_axis(c, "seq_dim", rank);
    int batch = tz_mir_axis(c, "batch_dim", rank);
    batch += batch < time;
    x = tz_mir_move_axis(c, tz_mir_move_axis(c, x, time, 0), batch, 1);
    x = OP(c, "ReverseSequence time_axis=0 batch_axis=1", x, tz_mir_vector(c, "lengths"));
    return tz_mir_move_axis(c, tz_mir_move_axis(c, x, 1, batch), 0, time);
}

static tz_value *blocks(tz_mir_call *c) {
    return tz_emit(c->b, TZ_IN(tz_mir_tensor(c, "x")), "%s blocksize=%d", c->rule->spelling,
                   tz_mir_int(c, "block_size"));
}

static tz_value *shuffle_channels(tz_mir_call *c) {
    tz_value *x = tz_mir_tensor(c, "x"), *groups = tz_mir_index(c, "group");
    tz_value *shape =
        JOIN(c, tz_mir_size(c, x, 0), groups, OP(c, "Div", tz_mir_size(c, x, 1), groups),
             tz_mir_shape(c, x, 2, tz_mir_rank(c, x, 2)));
    return tz_mir_reshape(c, tz_mir_move_axis(c, tz_mir_reshape(c, x, shape), 2, 1),
                          OP(c, "Shape", x));
}

const tz_mir_rule tz_mir_shapes[] = {
    {"TensorShape DynamicShape", "x", shape_of, NULL},
    {"Reshape View", "x shape", reshape, NULL},
    {"ViewAs", "x like", reshape, NULL},
    {"Flatten", "x", unary, "Flatten axis=1"},
    {"FlattenExt", "x first=0 last=-1", flatten, NULL},
    {"ExpandDims ExpandDimsView Unsqueeze", "x axis", unsqueeze, NULL},
    {"Squeeze", "x axis", squeeze, NULL},
    {"Transpose TransposeView", "x order|perm", transpose, NULL},
    {"TransposeExt TransposeExtView", "x first second", swap_axes, NULL},
    {"TExt", "x", unary, "Transpose"},
    {"Concat SequenceConcat", "parts axis=0", concatenate, NULL},
    {"Stack Pack StackExt SequenceStack", "parts axis=0", concatenate, "new axis"},
    {"Split", "x axis=0 count|output_num", split_evenly, NULL},
    {"SplitV SplitWithSize SplitWithSizeView", "x sizes|size_splits axis|split_dim=0", split_listed,
     NULL},
    {"SplitTensor SplitTensorView", "x size axis=0", split_by_size, NULL},
    {"Chunk ChunkView", "x count axis=0", split_by_size, NULL},
    {"Unstack Unpack UnstackExt UnstackExtView SequenceUnstack", "x axis=0", unstack, NULL},
    {"BroadcastTo BroadcastToView DynamicBroadcastTo Expand", "x shape", broadcast, NULL},
    {"ExpandAs", "x like", broadcast, NULL},
    {"Tile Repeat", "x times|multiples", tile, NULL},
    {"RepeatInterleaveInt RepeatInterleaveTensor", "x times axis", repeat_each, NULL},
    {"Meshgrid", "parts indexing=xy", meshgrid, NULL},
    {"ReverseV2", "x axis", reverse, NULL},
    {"Roll", "x shift axis", roll, NULL},
    {"ReverseSequence", "x lengths seq_dim batch_dim=0", reverse_sequence, NULL},
    {"DepthToSpace", "x block_size", blocks, "DepthToSpace"},
    {"PixelShuffle", "x block_size", blocks, "DepthToSpace mode=CRD"},
    {"SpaceToDepth", "x block_size", blocks, "SpaceToDepth"},
    {"ChannelShuffle", "x group", shuffle_channels, NULL},
    {0},
};
