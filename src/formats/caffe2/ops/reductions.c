/* Sums, means and extremes over axes, and rankings. */
#include <string.h>

#include "formats/caffe2/context.h"

/* Of no elements, Caffe2's mean is 0. */
static tz_value *average(tz_c2_context *c, tz_value *x, tz_value *axes, bool keep) {
    tz_builder *b = c->b;
    tz_value *sizes = tz_emit(b, TZ_IN(tz_emit(b, TZ_IN(x), "Shape"), axes), "Gather");
    tz_value *count = tz_emit(b, TZ_IN(sizes), "ReduceProd keepdims=0");
    const tz_data *known = count->fact->value;
    if (known && tz_get_i64(known, 0) && tz_is_float(tz_c2_type(x)))
        return tz_emit(b, TZ_IN(x, axes), "ReduceMean keepdims=%d", keep);
    count = tz_emit(b, TZ_IN(count, tz_emit_scalar(b, TAZZA_INT64, 1)), "Max");
    tz_value *sum = tz_emit(b, TZ_IN(x, axes), "ReduceSum keepdims=%d", keep);
    return tz_emit(b, TZ_IN(sum, tz_c2_cast(c, count, tz_c2_type(x))), "Div");
}

static tz_value *reduce(tz_c2_context *c, const char *op, tz_value *x, tz_value *axes, bool keep) {
    if (tz_c2_failed(c)) return x;
    if (!strcmp(op, "ReduceMean") && axes->constant->count) return average(c, x, axes, keep);
    const bool picks = !strcmp(op, "ReduceMax") || !strcmp(op, "ReduceMin");
    return tz_emit(c->b, TZ_IN(x, axes), "%s keepdims=%d%s", op, keep, picks ? TZ_ALL_TIES : "");
}

static void reduce_axes(tz_c2_context *c) {
    int rank = tz_c2_rank(c->in[0]);
    int64_t given = 0, axes[TZ_MAX_RANK], count = 0;
    const int64_t *list = tz_c2_ints(c, "axes", &given);
    unsigned chosen = given ? 0 : ~0U;
    for (int64_t i = 0; i < given; i++) chosen |= 1U << tz_c2_axis(c, list[i], rank);
    for (int axis = 0; axis < rank; axis++)
        if (chosen >> axis & 1) axes[count++] = axis;
    c->out[0] = reduce(c, c->schema->name, c->in[0], tz_emit_ints(c->b, axes, count),
                       tz_c2_bool(c, "keepdims", true));
}

/* Over the first lengths[i] elements of each line along the first or the last axis. */
static tz_value *reduce_lengths(tz_c2_context *c, int axis, bool front) {
    tz_builder *b = c->b;
    tz_value *x = c->in[0];
    int rank = tz_c2_rank(x);
    tz_value *shape = tz_c2_sizes(c, x, front, rank - !front);
    tz_value *lengths = tz_c2_reshape(c, c->in[1], shape);
    tz_value *places = tz_c2_count_up(c, tz_emit(b, TZ_IN(tz_c2_size(c, x, axis)), "Squeeze"));
    if (front) places = tz_c2_pad_rank(c, places, rank);
    tz_value *limits =
        tz_emit(b, TZ_IN(tz_c2_cast(c, lengths, TAZZA_INT64), TZ_INTS(b, axis)), "Unsqueeze");
    tz_value *within = tz_emit(b, TZ_IN(places, limits), "Less");
    x = tz_emit(b, TZ_IN(within, x, tz_c2_scalar(c, x, 0)), "Where");
    tz_value *sum = tz_emit(b, TZ_IN(x, TZ_INTS(b, axis)), "ReduceSum keepdims=0");
    if (!strcmp(c->schema->detail, "ReduceSum")) return sum;
    return tz_emit(b, TZ_IN(sum, tz_c2_cast(c, lengths, tz_c2_type(c->in[0]))), "Div");
}

static void reduce_end(tz_c2_context *c, bool front) {
    int rank = tz_c2_rank(c->in[0]), count = (int)tz_c2_int(c, "num_reduce_dim", 1);
    if (count < 0 || count > rank)
        tz_builder_fail(c->b, TAZZA_BAD_SHAPE, "num_reduce_dim is %d; expected 0 to %d", count,
                        rank);
    if (!tz_c2_expect(c, !c->in[1] || count == 1, "with lengths, num_reduce_dim must be 1")) return;
    int first = front ? 0 : rank - count;
    if (c->in[1])
        c->out[0] = reduce_lengths(c, first, front);
    else if (count)
        c->out[0] =
            reduce(c, c->schema->detail, c->in[0], tz_c2_axes(c, first, first + count), false);
    else
        c->out[0] = tz_emit(c->b, TZ_IN(c->in[0]), "Identity");
}

static void reduce_front(tz_c2_context *c) { reduce_end(c, true); }
static void reduce_back(tz_c2_context *c) { reduce_end(c, false); }

static void sum_elements(tz_c2_context *c) {
    tz_value *x = c->in[0], *axes = tz_c2_axes(c, 0, tz_c2_rank(x));
    if (c->schema->detail) x = tz_emit(c->b, TZ_IN(x, x), "Mul");
    c->out[0] =
        reduce(c, tz_c2_bool(c, "average", false) ? "ReduceMean" : "ReduceSum", x, axes, false);
}

static void position(tz_c2_context *c) {
    int axis = tz_c2_axis(c, tz_c2_int(c, "axis", -1), tz_c2_rank(c->in[0]));
    c->out[0] = tz_emit(c->b, TZ_IN(c->in[0]), "%s axis=%d keepdims=%d", c->schema->name, axis,
                        tz_c2_bool(c, "keepdims", true));
}

/* Turns positions along an axis into positions in all of `x`. */
static tz_value *flat_positions(tz_c2_context *c, tz_value *x, tz_value *positions, int axis) {
    tz_builder *b = c->b;
    tz_value *all = tz_c2_count_up(c, tz_emit(b, TZ_IN(x), "Size"));
    all = tz_c2_reshape(c, all, tz_emit(b, TZ_IN(x), "Shape"));
    return tz_emit(b, TZ_IN(all, positions), "GatherElements axis=%d", axis);
}

static void top_k(tz_c2_context *c) {
    tz_builder *b = c->b;
    tz_value *x = c->in[0], *k = TZ_INTS(b, tz_c2_int(c, "k", 0));
    int rank = tz_c2_rank(x), axis = tz_c2_axis(c, tz_c2_int(c, "axis", -1), rank);
    if (c->in[1]) k = tz_c2_pad_rank(c, tz_c2_only_element(c, 1), 1);
    if (!tz_c2_expect_sizes(c, tz_emit(b, TZ_IN(k, TZ_INTS(b, 0)), "Greater"),
                            "k must be 1 or more"))
        return;
    tz_value *found = tz_emit(b, TZ_IN(k, tz_c2_size(c, x, axis)), "Min");
    tz_value **top = tz_emit_many(b, 2, TZ_IN(x, found), "TopK axis=%d", axis);
    tz_value *results[] = {top[0], top[1], flat_positions(c, x, top[1], axis)};
    tz_value *missing = tz_emit(b, TZ_IN(k, found), "Sub");
    tz_value *pads = tz_emit(b,
                             TZ_IN(tz_c2_fill(c, TZ_INTS(b, rank + axis), TAZZA_INT64, 0), missing,
                                   tz_c2_fill(c, TZ_INTS(b, rank - axis - 1), TAZZA_INT64, 0)),
                             "Concat axis=0");
    bool complete = tz_dim_is(tz_fact_element(missing->fact, 0), 0);
    for (int i = 0; i < 3; i++) {
        tz_value *filler = tz_emit_scalar(b, i ? TAZZA_INT64 : TAZZA_FLOAT32, i ? -1 : 0);
        c->out[i] = complete ? results[i] : tz_emit(b, TZ_IN(results[i], pads, filler), "Pad");
    }
    c->out[2] = tz_c2_vector(c, c->out[2]);
}

#define NUMBERS "float32|float64|index"
#define MATRIX "X = float32([[3, 4], [6, 8]])\n"

#define REDUCE(op, types, text, result)                                                           \
    {                                                                                             \
        .name = (op), .signature = "(X: T) -> (Y: T); T: " types, .doc = text " over some axes.", \
        .arguments = "axes: ints: by default all\nkeepdims: bool = 1: leave them, with size 1\n", \
        .example = MATRIX "Y = " op "(X, axes=[1])\nY == float32(" result ")\n",                  \
        .translate = reduce_axes,                                                                 \
    }

#define REDUCE_END(op, function, onnx, text, result)                                            \
    {                                                                                           \
        .name = (op), .signature = "(X: T, lengths?: int32) -> (Y: T); T: " NUMBERS,            \
        .doc = (text),                                                                          \
        .operands = "lengths: for each element of Y, how many of its line to take\n",           \
        .arguments = "num_reduce_dim: int = 1: how many axes; with lengths it must be 1\n",     \
        .example = MATRIX "Y = " op "(X)\nY == float32(" result ")\n", .translate = (function), \
        .detail = (onnx),                                                                       \
    }

#define POSITION(op, text, result)                                                        \
    {                                                                                     \
        .name = (op), .signature = "(X: " NUMBERS ") -> (Y: int64)",                      \
        .doc = "The position of the first " text " element along an axis.",               \
        .arguments = "axis: int = -1\nkeepdims: bool = 1: leave the axis, with size 1\n", \
        .example = "X = int32([[5, 9, 9, 5]])\nY = " op "(X)\nY == int64(" result ")\n",  \
        .translate = position,                                                            \
    }

static const tz_c2_schema schemas[] = {
    REDUCE("ReduceSum", NUMBERS, "The sum", "[[7], [14]]"),
    REDUCE("ReduceMean", "float32", "The mean", "[[3.5], [7]]"),
    REDUCE("ReduceMax", NUMBERS, "The greatest element", "[[4], [8]]"),
    REDUCE("ReduceMin", NUMBERS, "The least element", "[[3], [6]]"),
    REDUCE("ReduceL1", "float32", "The sum of magnitudes", "[[7], [14]]"),
    REDUCE("ReduceL2", "float32", "The root of the sum of squares", "[[5], [10]]"),
    REDUCE_END("ReduceFrontSum", reduce_front, "ReduceSum", "The sum over the first axes.",
               "[9, 12]"),
    REDUCE_END("ReduceFrontMean", reduce_front, "ReduceMean", "The mean over the first axes.",
               "[4.5, 6]"),
    REDUCE_END("ReduceBackSum", reduce_back, "ReduceSum", "The sum over the last axes.", "[7, 14]"),
    REDUCE_END("ReduceBackMean", reduce_back, "ReduceMean", "The mean over the last axes.",
               "[3.5, 7]"),
    {
        .name = "SumElements",
        .signature = "(X: float32) -> (Y: float32)",
        .doc = "The sum of all elements, as a scalar.",
        .arguments = "average: bool = 0: give their mean\n",
        .example = MATRIX "Y = SumElements(X)\nY == float32(21)\n",
        .translate = sum_elements,
    },
    {
        .name = "SumSqrElements",
        .signature = "(X: T) -> (Y: T); T: float32|float64",
        .doc = "The sum of the squares of all elements, as a scalar.",
        .arguments = "average: bool = 0: give their mean\n",
        .example = MATRIX "Y = SumSqrElements(X)\nY == float32(125)\n",
        .translate = sum_elements,
        .detail = "squares",
    },
    POSITION("ArgMax", "greatest", "[[1]]"),
    POSITION("ArgMin", "least", "[[0]]"),
    {
        .name = "TopK",
        .signature = "(X: float32, k?: int64) -> (values: float32, indices: int64, flat?: int64)",
        .doc = "The k greatest elements along an axis, from the greatest down; of equal ones, the "
               "first. If there are fewer, values ends in zeros and the positions in -1.",
        .operands = "k: one element, in place of the argument\n"
                    "indices: their positions along the axis\n"
                    "flat: a vector of their positions in all of X\n",
        .arguments = "k: int: 1 or more\naxis: int = -1\n",
        .example = "X = float32([[1, 7, 4]])\nvalues, indices = TopK(X, k=2)\n"
                   "values == float32([[7, 4]])\nindices == int64([[1, 2]])\n",
        .translate = top_k,
    },
};

TZ_C2_FAMILY(reductions, "Reductions", schemas);
