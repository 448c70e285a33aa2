/* The same elements in another shape or order, joined, cut or repeated. */
#include "formats/caffe2/context.h"

/* ---- Reshaping ---- */

/* In Reshape, 0 copies the input's size and -1 is what is left, but both are 0 if the input is
 * empty. Spelling each size out, where the shape is a constant, keeps them known to inference. */
static tz_value *spell_out_shape(tz_c2_context *c, const tz_data *shape) {
    tz_builder *b = c->b;
    tz_value *x = c->in[0], *one = TZ_INTS(b, 1), *others = one, *sizes[TZ_MAX_RANK];
    tz_value *count = tz_c2_pad_rank(c, tz_emit(b, TZ_IN(x), "Size"), 1);
    tz_value *any = tz_emit(b, TZ_IN(count, one), "Min");
    int rest = -1;
    for (int i = 0; i < shape->count; i++) {
        int64_t size = tz_get_i64(shape, i);
        sizes[i] = TZ_INTS(b, size);
        if (!size && i < tz_c2_rank(x)) sizes[i] = tz_c2_size(c, x, i);
        if (size == -1) {
            tz_c2_expect(c, rest < 0, "the shape has more than one -1");
            rest = i;
            continue;
        }
        others = tz_emit(b, TZ_IN(others, sizes[i]), "Mul");
        if (!size) sizes[i] = tz_emit(b, TZ_IN(sizes[i], any), "Mul");
    }
    if (rest >= 0)
        sizes[rest] = tz_emit(b, TZ_IN(count, tz_emit(b, TZ_IN(others, one), "Max")), "Div");
    return tz_emit(b, (tz_inputs){sizes, (int)shape->count}, "Concat axis=0");
}

static tz_value *resolve_shape(tz_c2_context *c, tz_value *shape) {
    tz_builder *b = c->b;
    const tz_data *known = shape->fact->value;
    if (known && known->count <= TZ_MAX_RANK) {
        for (int64_t i = 0; i < known->count; i++)
            if (!tz_get_i64(known, i)) return spell_out_shape(c, known);
        return shape;
    }
    tz_value *zero = TZ_INTS(b, 0), *length = tz_emit(b, TZ_IN(shape), "Shape");
    tz_value *old = tz_emit(b, TZ_IN(tz_emit(b, TZ_IN(c->in[0]), "Shape"), shape), "Concat axis=0");
    old = tz_emit(b, TZ_IN(old, zero, length), "Slice");
    tz_value *copied =
        tz_emit(b, TZ_IN(tz_emit(b, TZ_IN(shape, zero), "Equal"), old, shape), "Where");
    tz_value *empty = tz_emit(b, TZ_IN(tz_emit(b, TZ_IN(c->in[0]), "Size"), zero), "Equal");
    return tz_emit(b, TZ_IN(empty, tz_emit(b, TZ_IN(shape, zero), "Max"), copied), "Where");
}

static void reshape(tz_c2_context *c) {
    int64_t rank = 0;
    const int64_t *dims = tz_c2_ints(c, "shape", &rank);
    tz_c2_expect(c, tz_c2_has(c, "shape") != (c->in[1] != NULL),
                 "it needs a shape, either as an argument or as an input");
    if (!tz_c2_expect_rank(c, 1, 1, 1)) return;
    tz_value *shape =
        c->in[1] ? tz_c2_cast(c, c->in[1], TAZZA_INT64) : tz_emit_ints(c->b, dims, rank);
    c->out[0] = tz_c2_reshape(c, c->in[0], resolve_shape(c, shape));
    c->out[1] = tz_c2_cast(c, tz_emit(c->b, TZ_IN(c->in[0]), "Shape"),
                           c->in[1] ? tz_c2_type(c->in[1]) : TAZZA_INT64);
}

static void flatten(tz_c2_context *c) {
    int64_t axis = tz_c2_int(c, "axis", 1);
    tz_c2_expect(c, axis >= 0, "axis is %lld; expected 0 or more", (long long)axis);
    c->out[0] = tz_emit(c->b, TZ_IN(c->in[0]), "Flatten axis=%lld", (long long)axis);
}

static void flatten_to_vector(tz_c2_context *c) {
    if (tz_c2_expect_rank(c, 0, 1, TZ_MAX_RANK))
        c->out[0] = tz_c2_reshape(c, c->in[0], TZ_INTS(c->b, -1));
}

static void change_rank(tz_c2_context *c) {
    int64_t given = 0, axes[TZ_MAX_RANK], count = 0;
    const int64_t *dims = tz_c2_nonnegative_ints(c, "dims", &given);
    tz_c2_expect(c, given, "it needs a list of axes as the argument \"dims\"");
    unsigned chosen = 0;
    for (int64_t i = 0; i < given; i++) chosen |= 1U << tz_c2_axis(c, dims[i], TZ_MAX_RANK);
    for (int axis = 0; axis < TZ_MAX_RANK; axis++)
        if (chosen >> axis & 1) axes[count++] = axis;
    c->out[0] =
        tz_emit(c->b, TZ_IN(c->in[0], tz_emit_ints(c->b, axes, count)), "%s", c->schema->detail);
}

static void resize_like(tz_c2_context *c) {
    c->out[0] = tz_c2_reshape(c, c->in[0], tz_emit(c->b, TZ_IN(c->in[1]), "Shape"));
}

static void transpose(tz_c2_context *c) {
    int64_t count = 0;
    const int64_t *axes = tz_c2_nonnegative_ints(c, "axes", &count);
    c->out[0] = tz_emit(c->b, TZ_IN(c->in[0]), "Transpose%s%s", count ? " perm=" : "",
                        count ? tz_c2_list(c, axes, count) : "");
}

/* ---- Joining and cutting ---- */

static bool adds_axis(tz_c2_context *c) {
    return tz_c2_has(c, "axis") && tz_c2_int(c, "add_axis", 0);
}

static int channel_axis(tz_c2_context *c, int rank) {
    tz_c2_expect(c, !tz_c2_has(c, "axis") || !tz_c2_has(c, "order"), "it has both axis and order");
    return tz_c2_axis(c, tz_c2_int(c, "axis", tz_c2_is_nhwc(c) ? 3 : 1), rank);
}

static void concat(tz_c2_context *c) {
    tz_builder *b = c->b;
    bool stack = adds_axis(c);
    int axis = channel_axis(c, tz_c2_rank(c->in[0]) + stack);
    tz_value **parts = TZ_NEW(b->arena, tz_value *, c->in_count);
    tz_value **widths = TZ_NEW(b->arena, tz_value *, c->in_count);
    for (int i = 0; i < c->in_count; i++) {
        parts[i] = stack ? tz_emit(b, TZ_IN(c->in[i], TZ_INTS(b, axis)), "Unsqueeze") : c->in[i];
        widths[i] = tz_c2_sizes(c, parts[i], axis, axis + 1);
    }
    c->out[0] = tz_emit(b, (tz_inputs){parts, c->in_count}, "Concat axis=%d", axis);
    c->out[1] =
        tz_c2_cast(c, tz_emit(b, (tz_inputs){widths, c->in_count}, "Concat axis=0"), TAZZA_INT32);
}

static tz_value *split_widths(tz_c2_context *c, int axis) {
    tz_builder *b = c->b;
    int64_t count = 0;
    const int64_t *widths = tz_c2_ints(c, "split", &count);
    tz_c2_expect(c, !count || !c->in[1], "it has split both as an argument and as an input");
    if (adds_axis(c)) return tz_c2_fill(c, TZ_INTS(b, c->out_count), TAZZA_INT64, 1);
    if (c->in[1]) return tz_c2_cast(c, tz_c2_vector(c, c->in[1]), TAZZA_INT64);
    if (count) return tz_emit_ints(b, widths, count);
    tz_value *each = tz_c2_divide_size(c, c->in[0], axis, c->out_count,
                                       "the axis does not divide evenly among the outputs");
    return tz_emit(b, TZ_IN(each, TZ_INTS(b, c->out_count)), "Expand");
}

static void split(tz_c2_context *c) {
    tz_builder *b = c->b;
    int axis = channel_axis(c, tz_c2_rank(c->in[0]));
    tz_value **parts = tz_emit_many(b, c->out_count, TZ_IN(c->in[0], split_widths(c, axis)),
                                    "Split axis=%d", axis);
    for (int i = 0; i < c->out_count; i++)
        c->out[i] =
            adds_axis(c) ? tz_emit(b, TZ_IN(parts[i], TZ_INTS(b, axis)), "Squeeze") : parts[i];
}

/* ---- Repeating ---- */

static tz_value *tile_number(tz_c2_context *c, int input, const char *name) {
    if (c->in[input]) return tz_c2_cast(c, tz_c2_only_element(c, input), TAZZA_INT64);
    tz_c2_needs(c, name);
    return tz_emit_scalar(c->b, TAZZA_INT64, (double)tz_c2_int(c, name, 0));
}

static void tile(tz_c2_context *c) {
    tz_builder *b = c->b;
    tz_value *tiles = tz_c2_pad_rank(c, tile_number(c, 1, "tiles"), 1);
    tz_value *axis = tz_c2_pad_rank(c, tile_number(c, 2, "axis"), 1);
    if (c->in_count == 2 && tz_c2_type(c->in[1]) == TAZZA_INT64) axis = TZ_INTS(b, 0);
    if (!tz_c2_failed(c) && axis->fact->value)
        tz_c2_axis(c, tz_get_i64(axis->fact->value, 0), tz_c2_rank(c->in[0]));
    tz_value *ones = tz_c2_fill(c, TZ_INTS(b, tz_c2_rank(c->in[0])), TAZZA_INT64, 1);
    tz_value *repeats = tz_emit(b, TZ_IN(ones, axis, tiles), "ScatterElements");
    c->out[0] = tz_emit(b, TZ_IN(c->in[0], repeats), "Tile");
}

static void expand(tz_c2_context *c) {
    tz_value *shape = tz_emit(c->b, TZ_IN(tz_c2_vector(c, c->in[1]), TZ_INTS(c->b, 1)), "Max");
    c->out[0] = tz_emit(c->b, TZ_IN(c->in[0], shape), "Expand");
}

#define ANY "(X: T) -> (Y: T); T: any"
#define MATRIX "X = int32([[1, 2, 3], [4, 5, 6]])\n"
#define AXIS_OR_ORDER "axis: int = 1\norder: string: in place of axis: NCHW is 1, and NHWC is 3\n"

static const tz_c2_schema schemas[] = {
    {
        .name = "Reshape",
        .signature = "(X: T, shape?: index) -> (Y: T, old_shape: index); T: any",
        .in_place = "0>0",
        .doc = "The same elements in another shape. A size of 0 copies that of X, and one of -1 "
               "takes what is left; if X is empty, both give 0.",
        .operands = "shape: a vector, in place of the argument\n"
                    "old_shape: that of X; int64, or of the type of shape\n",
        .arguments = "shape: ints\n",
        .example = MATRIX "Y, old = Reshape(X, shape=[0, 1, -1])\n"
                          "Y == int32([[[1, 2, 3]], [[4, 5, 6]]])\nold == int64([2, 3])\n",
        .translate = reshape,
    },
    {
        .name = "Flatten",
        .signature = ANY,
        .doc = "A matrix whose columns are the axes from `axis` on.",
        .arguments = "axis: int = 1: from 0 to the rank\n",
        .example = MATRIX "Y = Flatten(X, axis=0)\nY == int32([[1, 2, 3, 4, 5, 6]])\n",
        .translate = flatten,
        .any_rank = true,
    },
    {
        .name = "FlattenToVec",
        .signature = ANY,
        .doc = "All the elements as a vector.",
        .example = MATRIX "Y = FlattenToVec(X)\nY == int32([1, 2, 3, 4, 5, 6])\n",
        .translate = flatten_to_vector,
    },
    {
        .name = "Squeeze",
        .signature = ANY,
        .in_place = "0>0",
        .doc = "Removes axes of size 1.",
        .arguments = "dims: ints: which; required, and not negative\n",
        .example = "X = int32([[1], [2]])\nY = Squeeze(X, dims=[1])\nY == int32([1, 2])\n",
        .translate = change_rank,
        .detail = "Squeeze",
        .any_rank = true,
    },
    {
        .name = "ExpandDims",
        .signature = ANY,
        .in_place = "0>0",
        .doc = "Adds axes of size 1.",
        .arguments = "dims: ints: where they are in the output; required, and not negative\n",
        .example = "X = int32([1, 2])\nY = ExpandDims(X, dims=[1])\nY == int32([[1], [2]])\n",
        .translate = change_rank,
        .detail = "Unsqueeze",
        .any_rank = true,
    },
    {
        .name = "ResizeLike",
        .signature = "(X: T, like: any) -> (Y: T); T: any",
        .doc = "The elements of X in the shape of another tensor, which has as many.",
        .example = MATRIX "like = zeros(6, float32)\nY = ResizeLike(X, like)\n"
                          "Y == int32([1, 2, 3, 4, 5, 6])\n",
        .translate = resize_like,
        .any_rank = true,
    },
    {
        .name = "Transpose",
        .signature = "(X: T) -> (Y: T); T: float32|float64|index",
        .doc = "Reorders the axes.",
        .arguments = "axes: ints: for each axis of Y, that of X; by default they are reversed\n",
        .example = MATRIX "Y = Transpose(X)\nY == int32([[1, 4], [2, 5], [3, 6]])\n",
        .translate = transpose,
        .any_rank = true,
    },
    {
        .name = "Concat",
        .signature = "(X...: T) -> (Y: T, widths: int32); T: any",
        .doc = "Joins tensors along an axis.",
        .operands = "widths: each input's size along that axis\n",
        .arguments = AXIS_OR_ORDER "add_axis: bool = 0: stack them along a new axis at `axis`\n",
        .example = "A = int32([[1]])\nB = int32([[2, 3]])\nY, widths = Concat(A, B)\n"
                   "Y == int32([[1, 2, 3]])\nwidths == int32([1, 2])\n",
        .translate = concat,
    },
    {
        .name = "Split",
        .signature = "(X: T, split?: int32) -> (parts...: T); T: any",
        .doc = "Cuts a tensor along an axis, by default into equal parts.",
        .operands = "split: in place of the argument\n",
        .arguments = AXIS_OR_ORDER "split: ints: the size of each part\n"
                                   "add_axis: bool = 0: each part is one slice, without the axis\n",
        .example = MATRIX "A, B = Split(X, split=[1, 2])\nA == int32([[1], [4]])\n"
                          "B == int32([[2, 3], [5, 6]])\n",
        .translate = split,
    },
    {
        .name = "Tile",
        .signature = "(X: T, tiles?: index, axis?: index) -> (Y: T); T: any",
        .doc = "Repeats a tensor along an axis.",
        .operands = "tiles: one element, in place of the argument; if it is int64 and the last "
                    "input, the axis is 0\naxis: one element, in place of the argument\n",
        .arguments = "tiles: int: how many times; required\naxis: int: required\n",
        .example =
            "X = int32([[1, 2]])\nY = Tile(X, tiles=2, axis=1)\nY == int32([[1, 2, 1, 2]])\n",
        .translate = tile,
    },
    {
        .name = "Expand",
        .signature = "(X: T, shape: int64) -> (Y: T); T: float32|float64|index",
        .doc = "Broadcasts a tensor with a shape, in which a size below 1 counts as 1.",
        .example = "X = int32([1, 2])\nshape = int64([2, -1])\nY = Expand(X, shape)\n"
                   "Y == int32([[1, 2], [1, 2]])\n",
        .translate = expand,
        .any_rank = true,
    },
};

TZ_C2_FAMILY(shapes, "Shape and indexing", schemas);
