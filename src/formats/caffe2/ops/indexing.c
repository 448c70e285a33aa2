/* Picking and placing elements by their positions. */
#include "formats/caffe2/context.h"

/* ---- Slice ---- */

static tz_value *slice_limits(tz_c2_context *c, int input, const char *name) {
    int64_t count = 0;
    const int64_t *limits = tz_c2_ints(c, name, &count);
    if (!c->in[input]) return tz_emit_ints(c->b, limits, count);
    tz_c2_expect_rank(c, input, 1, 1);
    return tz_c2_cast(c, c->in[input], TAZZA_INT64);
}

/* A negative limit counts from the size plus one. ONNX's count from the size. */
static tz_value *onnx_limits(tz_c2_context *c, tz_value *limits) {
    tz_builder *b = c->b;
    tz_value *negative = tz_emit(b, TZ_IN(limits, TZ_INTS(b, 0)), "Less");
    tz_value *moved = tz_emit(b, TZ_IN(limits, tz_c2_cast(c, negative, TAZZA_INT64)), "Add");
    tz_value *at_end = tz_emit(b, TZ_IN(limits, TZ_INTS(b, -1)), "Equal");
    return tz_emit(b, TZ_IN(at_end, TZ_INTS(b, INT64_MAX), moved), "Where");
}

static tz_value *place_limits(tz_c2_context *c, tz_value *limits, tz_value *sizes) {
    tz_builder *b = c->b;
    tz_value *back =
        tz_emit(b, TZ_IN(tz_emit(b, TZ_IN(limits, sizes), "Add"), TZ_INTS(b, 1)), "Add");
    tz_value *negative = tz_emit(b, TZ_IN(limits, TZ_INTS(b, 0)), "Less");
    return tz_emit(b, TZ_IN(tz_emit(b, TZ_IN(negative, back, limits), "Where"), sizes), "Min");
}

static void check_slice(tz_c2_context *c, tz_value *starts, tz_value *ends) {
    tz_builder *b = c->b;
    tz_value *zero = TZ_INTS(b, 0), *count = tz_emit(b, TZ_IN(starts), "Shape");
    tz_c2_expect_equal(c, tz_emit(b, TZ_IN(ends), "Shape"), count, "the number of ends");
    tz_c2_expect_sizes(c, tz_emit(b, TZ_IN(count, TZ_INTS(b, tz_c2_rank(c->in[0]))), "LessOrEqual"),
                       "it has more starts than the input has axes");
    tz_value *sizes = tz_emit(b, TZ_IN(tz_emit(b, TZ_IN(c->in[0]), "Shape"), zero, count), "Slice");
    starts = place_limits(c, starts, sizes);
    tz_value *widths = tz_emit(b, TZ_IN(place_limits(c, ends, sizes), starts), "Sub");
    tz_value *ordered =
        tz_emit(b, TZ_IN(tz_emit(b, TZ_IN(starts, widths), "Min"), zero), "GreaterOrEqual");
    tz_c2_expect_sizes(c, tz_emit(b, TZ_IN(ordered, tz_emit(b, TZ_IN(sizes, zero), "Equal")), "Or"),
                       "a start lies before the axis, or after its end");
    tz_value *cuts = tz_c2_cast(c, tz_emit(b, TZ_IN(widths, sizes), "Less"), TAZZA_INT64);
    tz_value *single =
        tz_emit(b, TZ_IN(tz_emit(b, TZ_IN(cuts), "ReduceSum"), TZ_INTS(b, 2)), "Less");
    tz_value *empty = tz_emit(b, TZ_IN(tz_emit(b, TZ_IN(c->in[0]), "Size"), zero), "Equal");
    tz_c2_expect_sizes(c, tz_emit(b, TZ_IN(single, empty), "Or"), "only one axis may be cut");
}

static void slice(tz_c2_context *c) {
    tz_c2_expect(c, c->in_count != 2, "it has starts as an input, but not ends");
    if (c->in_count == 1 && tz_c2_needs(c, "starts")) tz_c2_needs(c, "ends");
    tz_value *starts = slice_limits(c, 1, "starts"), *ends = slice_limits(c, 2, "ends");
    check_slice(c, starts, ends);
    c->out[0] =
        tz_emit(c->b, TZ_IN(c->in[0], onnx_limits(c, starts), onnx_limits(c, ends)), "Slice");
}

/* ---- By lists of positions ---- */

/* ONNX would count them from the end. */
static void refuse_negative(tz_c2_context *c, tz_value *indices) {
    tz_c2_expect_true(c,
                      tz_emit(c->b, TZ_IN(indices, tz_c2_scalar(c, indices, 0)), "GreaterOrEqual"),
                      "an index is negative");
}

static void gather_along(tz_c2_context *c, int64_t given_axis, bool wraps) {
    tz_builder *b = c->b;
    tz_value *x = c->in[0], *indices = c->in[1];
    int axis = tz_c2_axis(c, given_axis, tz_c2_rank(x));
    if (!wraps) refuse_negative(c, indices);
    if (!tz_c2_bool(c, "match_outer", false)) {
        c->out[0] = tz_emit(b, TZ_IN(x, indices), "Gather axis=%d", axis);
        return;
    }
    tz_c2_expect(c, axis > 0, "match_outer needs an axis of 1 or more");
    tz_c2_expect_equal(c, tz_c2_sizes(c, indices, 0, axis), tz_c2_sizes(c, x, 0, axis),
                       "the outer shape of the indices");
    indices = tz_emit(b, TZ_IN(tz_c2_cast(c, indices, TAZZA_INT64), TZ_INTS(b, -1)), "Unsqueeze");
    c->out[0] = tz_emit(b, TZ_IN(x, indices), "GatherND batch_dims=%d", axis);
}

static void gather(tz_c2_context *c) {
    int64_t axis = tz_c2_int(c, "axis", 0);
    gather_along(c, axis, tz_c2_bool(c, "wrap_indices", axis == 0));
}

static void batch_gather(tz_c2_context *c) { gather_along(c, 1, false); }

static void scatter_assign(tz_c2_context *c) {
    tz_builder *b = c->b;
    if (!tz_c2_expect_rank(c, 0, 1, TZ_MAX_RANK)) return;
    refuse_negative(c, c->in[1]);
    tz_value *x = c->in[0], *rows = tz_c2_cast(c, tz_c2_vector(c, c->in[1]), TAZZA_INT64);
    tz_value *shape =
        tz_emit(b, TZ_IN(tz_emit(b, TZ_IN(rows), "Shape"), tz_c2_sizes(c, x, 1, tz_c2_rank(x))),
                "Concat axis=0");
    c->out[0] = tz_emit(b, TZ_IN(x, tz_c2_pad_rank(c, rows, 2), tz_c2_reshape(c, c->in[2], shape)),
                        "ScatterND");
}

static void boolean_mask(tz_c2_context *c) {
    tz_c2_expect_rank(c, 0, 1, TZ_MAX_RANK);
    if (!tz_c2_expect_rank(c, 1, 1, 1) || !tz_c2_expect_same_size(c, 1, 0, 0, 0)) return;
    c->out[1] = tz_c2_vector(c, tz_emit(c->b, TZ_IN(c->in[1]), "NonZero"));
    c->out[0] = tz_emit(c->b, TZ_IN(c->in[0], c->out[1]), "Gather");
}

static void one_hot(tz_c2_context *c) {
    tz_builder *b = c->b;
    tz_c2_expect_rank(c, 0, 1, 1);
    tz_value *width = tz_c2_only_element(c, 1);
    refuse_negative(c, c->in[0]);
    tz_c2_expect_true(c, tz_emit(b, TZ_IN(c->in[0], width), "Less"),
                      "an index is not below the width");
    tz_value *marks = tz_c2_cast(c, TZ_INTS(b, 0, 1), TAZZA_FLOAT32);
    c->out[0] = tz_emit(b, TZ_IN(c->in[0], width, marks), "OneHot");
}

#define MATRIX "X = int32([[1, 2, 3], [4, 5, 6]])\n"
#define GATHER "(X: T, indices: index) -> (Y: T); T: any"
#define MATCH_OUTER                                                                                \
    "match_outer: bool = 0: indices starts with the axes of X before that one, and each position " \
    "there has its own\n"

static const tz_c2_schema schemas[] = {
    {
        .name = "Slice",
        .signature = "(X: T, starts?: I, ends?: I) -> (Y: T); T: any; I: index",
        .doc = "A run of one axis. A negative limit counts from the size plus one, so an end of -1 "
               "is the end, and -2 drops one element. The other axes must stay whole.",
        .operands = "starts: with ends, in place of the arguments\n",
        .arguments = "starts: ints: for each of the first axes, the first position to keep\n"
                     "ends: ints: the first position to drop\n",
        .example = MATRIX "Y = Slice(X, starts=[0, 1], ends=[-1, -2])\nY == int32([[2], [5]])\n",
        .translate = slice,
    },
    {
        .name = "Gather",
        .signature = GATHER,
        .doc = "The slices at some positions along an axis, which the axes of indices replace.",
        .arguments = "axis: int = 0\n"
                     "wrap_indices: bool: a negative index counts from the end; by default only if "
                     "axis is 0\n" MATCH_OUTER,
        .example = MATRIX "indices = int32([1, 1])\nY = Gather(X, indices)\n"
                          "Y == int32([[4, 5, 6], [4, 5, 6]])\n",
        .translate = gather,
    },
    {
        .name = "BatchGather",
        .signature = GATHER,
        .doc = "Gather along axis 1.",
        .arguments = MATCH_OUTER,
        .example = MATRIX "indices = int32([2, 0])\nY = BatchGather(X, indices)\n"
                          "Y == int32([[3, 1], [6, 4]])\n",
        .translate = batch_gather,
    },
    {
        .name = "ScatterAssign",
        .signature =
            "(X: T, indices: index, rows: T) -> (X: T); T: float16|float32|float64|index|uint8",
        .in_place = "0=0",
        .doc = "Overwrites some rows of X.",
        .operands = "rows: a new row for each index\n",
        .example =
            MATRIX "indices = int32([1])\nrows = int32([[7, 8, 9]])\n"
                   "X = ScatterAssign(X, indices, rows)\nX == int32([[1, 2, 3], [7, 8, 9]])\n",
        .translate = scatter_assign,
    },
    {
        .name = "BooleanMask",
        .signature = "(X: T, mask: bool) -> (Y: T, indices?: int64); T: any",
        .doc = "The rows of X for which mask is true.",
        .operands = "mask: a vector, with an element for each row\nindices: the rows' positions\n",
        .example = MATRIX "mask = array([False, True])\nY, indices = BooleanMask(X, mask)\n"
                          "Y == int32([[4, 5, 6]])\nindices == int64([1])\n",
        .translate = boolean_mask,
    },
    {
        .name = "OneHot",
        .signature = "(indices: int64, width: int64) -> (Y: float32)",
        .doc = "For each index, a row of zeros with a one at that position.",
        .operands = "indices: a vector\nwidth: one element, the size of a row\n",
        .example = "indices = int64([2, 0])\nwidth = int64(3)\nY = OneHot(indices, width)\n"
                   "Y == float32([[0, 0, 1], [1, 0, 0]])\n",
        .translate = one_hot,
    },
};

TZ_C2_FAMILY(indexing, "Shape and indexing", schemas);
