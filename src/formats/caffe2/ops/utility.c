/* Questions about a tensor, copies and conversions. */
#include <string.h>

#include "formats/caffe2/context.h"

static tz_value *compare_size(tz_c2_context *c, tz_value *x, const char *how) {
    tz_value *size = tz_emit(c->b, TZ_IN(x), "Size");
    return tz_emit(c->b, TZ_IN(size, tz_emit_scalar(c->b, TAZZA_INT64, 0)), "%s", how);
}

static void is_empty(tz_c2_context *c) { c->out[0] = compare_size(c, c->in[0], "Equal"); }

static void has_elements(tz_c2_context *c) {
    c->out[0] = compare_size(c, c->in[0], "Greater");
    for (int i = 1; i < c->in_count; i++)
        c->out[0] = tz_emit(c->b, TZ_IN(c->out[0], compare_size(c, c->in[i], "Greater")), "Or");
}

static void shape(tz_c2_context *c) {
    int64_t count = 0;
    const int64_t *axes = tz_c2_nonnegative_ints(c, "axes", &count);
    c->out[0] = tz_emit(c->b, TZ_IN(c->in[0]), "Shape");
    if (count)
        c->out[0] = tz_emit(c->b, TZ_IN(c->out[0], tz_emit_ints(c->b, axes, count)), "Gather");
}

static void copy(tz_c2_context *c) {
    const bool stops = TZ_WITH(training) && !strcmp(c->schema->name, "StopGradient");
    c->out[0] = tz_emit(c->b, TZ_IN(c->in[0]), stops ? "tazza.StopGradient" : "Identity");
    c->out_int8[0] = c->in_int8[0];
}

static void alias(tz_c2_context *c) {
    copy(c);
    c->aliases = true;
}

static void free_blobs(tz_c2_context *c) {
    if (!tz_c2_expect(c, c->in_count == c->out_count, "it needs an output for each input")) return;
    for (int i = 0; i < c->in_count; i++) {
        c->out[i] = tz_c2_nothing_like(c->b, c->in[i]->fact);
        c->out_int8[i] = c->in_int8[i];
    }
    c->frees = true;
}

static void cast(tz_c2_context *c) {
    tazza_dtype to = tz_c2_named_type(c, "to");
    tz_value *x = c->in[0];
    tz_c2_expect(c, to != TAZZA_FLOAT16, "it cannot make float16; FloatToHalf does");
    if (to == TAZZA_STRING && tz_is_float(tz_c2_type(x)))
        tz_builder_fail(c->b, TAZZA_UNSUPPORTED, "only integers can become strings");
    /* A float outside a narrow type's range wraps round, as it does on its way through int32. */
    bool narrow = tz_is_integer(to) && tazza_dtype_size(to) < 4;
    if ((narrow && tz_is_float(tz_c2_type(x))) ||
        (to == TAZZA_STRING && tz_c2_type(x) == TAZZA_BOOL))
        x = tz_c2_cast(c, x, TAZZA_INT32);
    c->out[0] = tz_emit(c->b, TZ_IN(x), "Cast to=%d", to);
}

static void float_to_half(tz_c2_context *c) {
    tz_value *x = c->in[0];
    double most = tz_dtype_highest(TAZZA_FLOAT16);
    if (tz_c2_bool(c, "clip", false))
        x = tz_emit(c->b, TZ_IN(x, tz_c2_scalar(c, x, -most), tz_c2_scalar(c, x, most)), "Clip");
    c->out[0] = tz_c2_cast(c, x, TAZZA_FLOAT16);
}

static void half_to_float(tz_c2_context *c) { c->out[0] = tz_c2_cast(c, c->in[0], TAZZA_FLOAT32); }

static void assert_all(tz_c2_context *c) {
    const char *message = tz_c2_string(c, "error_msg", "");
    tz_c2_expect_true(c, tz_c2_cast(c, c->in[0], TAZZA_BOOL),
                      tz_format(c->b->arena, "Assert failed%s%s", *message ? ": " : "", message));
}

static void dropout(tz_c2_context *c) {
    tz_builder *b = c->b;
    float ratio = tz_c2_float(c, "ratio", 0.5F);
    tz_c2_needs(c, "is_test");
    tz_c2_expect(c, ratio >= 0 && ratio < 1, "ratio is %g; expected 0 up to but not 1", ratio);
    if (tz_c2_int(c, "is_test", 0)) {
        copy(c);
        c->out[1] = tz_c2_fill(c, tz_emit(b, TZ_IN(c->in[0]), "Shape"), TAZZA_BOOL, 1);
        return;
    }
    tz_c2_expect(c, c->out_count == 2, "in training it needs the mask as a second output");
    tz_value **results = tz_emit_many(
        b, 2, TZ_IN(c->in[0], tz_c2_scalar(c, c->in[0], ratio), tz_emit_scalar(b, TAZZA_BOOL, 1)),
        "Dropout%s", tz_c2_seed(c));
    c->out[0] = results[0];
    c->out[1] = results[1];
}

#define COPY(op, pairs, text)                                                                      \
    {                                                                                              \
        .name = (op), .signature = "(X: T) -> (Y: T); T: any", .in_place = (pairs), .doc = (text), \
        .example = "X = int32([1, 2])\nY = " op "(X)\nY == X\n", .translate = copy,                \
        .any_rank = true,                                                                          \
    }

static const tz_c2_schema schemas[] = {
    {
        .name = "IsEmpty",
        .signature = "(X: any) -> (empty: bool)",
        .doc = "Whether a tensor has no elements. A scalar has one.",
        .operands = "X: a tensor of any type and shape\n"
                    "empty: a scalar, true exactly when some axis of X has size 0\n",
        .example = "X = zeros((2, 0), float32)\n"
                   "empty = IsEmpty(X)\n"
                   "empty == array(True)\n"
                   "X = float32([1, 2])\n"
                   "empty = IsEmpty(X)\n"
                   "empty == array(False)\n",
        .translate = is_empty,
        .any_rank = true,
    },
    {
        .name = "HasElements",
        .signature = "(X...: any) -> (Y: bool)",
        .doc = "Whether any of the inputs has an element.",
        .operands = "Y: a scalar\n",
        .example = "X = float32([0])\nY = HasElements(X)\nY == array(True)\n",
        .translate = has_elements,
        .any_rank = true,
    },
    {
        .name = "Shape",
        .signature = "(X: any) -> (shape: int64)",
        .doc = "The sizes of a tensor's axes.",
        .arguments = "axes: ints: which sizes to give, and in what order; by default all\n",
        .example = "X = zeros((2, 3, 4), float32)\nY = Shape(X, axes=[2, 0])\nY == int64([4, 2])\n",
        .translate = shape,
        .any_rank = true,
    },
    {
        .name = "Size",
        .signature = "(X: any) -> (size: int64)",
        .doc = "The number of a tensor's elements, as a scalar.",
        .example = "X = zeros((2, 3), float32)\nY = Size(X)\nY == int64(6)\n",
        .translate = tz_c2_plain,
        .any_rank = true,
    },
    {
        .name = "Alias",
        .signature = "(X: T) -> (Y: T); T: any",
        .doc = "A second name for a tensor's memory: a later write in place shows through both.",
        .example = "X = float32([1, 2])\nY = Alias(X)\nY == float32([1, 2])\n",
        .translate = alias,
        .any_rank = true,
    },
    {
        .name = "Free",
        .signature = "(blobs...: value) -> (blobs...: value)",
        .in_place = "n=n",
        .doc = "Empties blobs and lets go of their memory. Nothing may read one until it is "
               "written again.",
        .example = "X = float32([1, 2])\nY = Alias(X)\nX = Free(X)\nY == float32([1, 2])\n",
        .translate = free_blobs,
        .any_rank = true,
    },
    COPY("Copy", NULL, "A copy of a tensor."),
    COPY("StopGradient", "0>0", "A copy of a tensor, through which no gradient flows."),
    COPY("EnsureCPUOutput", NULL, "A copy of a tensor in the CPU's memory."),
    {
        .name = "Cast",
        .signature = "(X: float32|float64|signed|uint8|uint16|bool) -> (Y: any)",
        .doc = "Converts each element to another type. Floats become integers by dropping their "
               "fraction. Only integers and bools can become strings.",
        .arguments = "to: int or string = FLOAT: a TensorProto.DataType other than FLOAT16, by "
                     "number or name\n",
        .example = "X = float32([1.9, -1.9])\nY = Cast(X, to='int32')\nY == int32([1, -1])\n",
        .translate = cast,
        .any_rank = true,
    },
    {
        .name = "FloatToHalf",
        .signature = "(X: float32) -> (Y: float16)",
        .doc = "Rounds each element to float16.",
        .arguments = "clip: bool = 0: keep large numbers finite\n",
        .example = "X = float32([0.5, 1e6])\nY = FloatToHalf(X)\nY == float16([0.5, inf])\n",
        .translate = float_to_half,
        .any_rank = true,
    },
    {
        .name = "HalfToFloat",
        .signature = "(X: float16) -> (Y: float32)",
        .doc = "Widens each element to float32.",
        .example = "X = float16([0.5])\nY = HalfToFloat(X)\nY == float32([0.5])\n",
        .translate = half_to_float,
        .any_rank = true,
    },
    {
        .name = "Assert",
        .signature = "(condition: bool|index) -> ()",
        .doc = "Fails unless every element is true, or not zero.",
        .arguments = "error_msg: string: words for the error\n",
        .example = "X = array([True, True])\n[] = Assert(X, error_msg='not all are set')\n",
        .translate = assert_all,
        .any_rank = true,
    },
    {
        .name = "Dropout",
        .signature = "(X: float32) -> (Y: float32, mask?: bool)",
        .in_place = "0>0",
        .doc = "In training, zeroes each element with probability ratio and divides the others by "
               "1 - ratio. In a test it passes X on.",
        .operands = "mask: true where an element is kept; required in training\n",
        .arguments = "is_test: int: required\nratio: float = 0.5: from 0 up to but not 1\n",
        .example = "X = ones(100, float32)\n"
                   "Y, mask = Dropout(X, is_test=0, ratio=0.75)\n"
                   "Y == float32(mask * 4)\n",
        .translate = dropout,
        .any_rank = true,
    },
};

TZ_C2_FAMILY(utility, "Utility", schemas);
