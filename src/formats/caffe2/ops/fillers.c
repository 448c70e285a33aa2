/* Operators that make a tensor from their arguments. */
#include <string.h>

#include "formats/caffe2/context.h"

/* ---- The shape, which all fillers find alike ---- */

static tz_value *shape_from_input(tz_c2_context *c) {
    if (!tz_c2_bool(c, "input_as_shape", false)) return tz_emit(c->b, TZ_IN(c->in[0]), "Shape");
    tz_value *shape = c->in[0];
    if (tz_c2_type(shape) != TAZZA_INT64)
        tz_builder_fail(c->b, TAZZA_BAD_TYPE, "input_as_shape needs int64 sizes, not %s",
                        tz_show(shape->fact).text);
    if (!tz_c2_expect_rank(c, 0, 1, 1)) return shape;
    tz_c2_expect_sizes(c,
                       tz_emit(c->b, TZ_IN(tz_c2_size(c, shape, 0), TZ_INTS(c->b, 0)), "Greater"),
                       "input_as_shape needs at least one size");
    return shape;
}

static tz_value *output_shape(tz_c2_context *c) {
    int64_t rank = 0, extra_rank = 0, count = 0;
    const int64_t *dims = tz_c2_ints(c, "shape", &rank);
    const int64_t *extra = tz_c2_ints(c, "extra_shape", &extra_rank);
    if (c->in_count) {
        tz_c2_expect(c, !rank, "it has both an input and the argument \"shape\"");
        tz_value *shape = shape_from_input(c);
        if (!extra_rank) return shape;
        return tz_emit(c->b, TZ_IN(shape, tz_emit_ints(c->b, extra, extra_rank)), "Concat axis=0");
    }
    const tz_c2_arg *shape = tz_c2_find_arg(&c->op->args, "shape");
    tz_c2_expect(c, rank || !shape || !shape->has_i, "shape is one int; expected a list");
    tz_c2_expect(c, !extra_rank, "extra_shape needs an input");
    tz_c2_expect(c, !tz_c2_bool(c, "input_as_shape", false), "input_as_shape needs an input");
    if (tz_c2_expect(c, rank <= TZ_MAX_RANK, "shape has over %d axes", TZ_MAX_RANK))
        tz_c2_expect(c, tz_count_elements((int)rank, dims, &count),
                     "shape %s has a negative size, or is too large", tz_c2_list(c, dims, rank));
    return tz_emit_ints(c->b, dims, rank);
}

/* ---- Given values ---- */

static bool fits(tz_c2_context *c, tazza_dtype dtype, int64_t value) {
    bool within =
        dtype == TAZZA_INT64 || dtype == TAZZA_BOOL ||
        ((double)value >= tz_dtype_lowest(dtype) && (double)value <= tz_dtype_highest(dtype));
    return tz_c2_expect(c, within, "the value %lld does not fit in %s", (long long)value,
                        tazza_dtype_name(dtype));
}

static tazza_dtype constant_type(tz_c2_context *c) {
    const tz_c2_arg *value = tz_c2_find_arg(&c->op->args, "value");
    if (value && !tz_c2_has(c, "dtype")) {
        tz_c2_expect(c, value->has_f || value->has_i, "a value that is no number needs a dtype");
        return value->has_f ? TAZZA_FLOAT32 : TAZZA_INT64;
    }
    int64_t number = tz_c2_int(c, "dtype", tz_c2_dtype_number(TAZZA_FLOAT32));
    tazza_dtype dtype = tz_c2_dtype(number);
    bool known = tz_c2_expect(c, dtype && dtype != TAZZA_FLOAT16, "it cannot make dtype %lld",
                              (long long)number);
    return known ? dtype : TAZZA_FLOAT32;
}

static tz_value *constant_value(tz_c2_context *c, tazza_dtype dtype) {
    tz_data *value = tz_tensor_create(c->b->arena, dtype, 0, NULL);
    if (dtype == TAZZA_STRING) {
        const tz_c2_arg *arg = tz_c2_find_arg(&c->op->args, "value");
        const char *text = tz_c2_string(c, "value", "");
        *tz_strings(value) = (tazza_string){text, arg ? arg->s.size : 0};
    } else if (tz_is_float(dtype)) {
        tz_set_f64(value, 0, tz_c2_float(c, "value", 0));
    } else if (fits(c, dtype, tz_c2_long(c, "value", 0))) {
        tz_set_i64(value, 0, tz_c2_long(c, "value", 0));
    }
    return tz_emit_constant(c->b, value);
}

static void constant_fill(tz_c2_context *c) {
    tazza_dtype dtype = constant_type(c);
    tz_value *shape = output_shape(c), *value = constant_value(c, dtype);
    if (c->in[1]) {
        tz_c2_expect(c, dtype != TAZZA_STRING, "a string cannot come from an input");
        if (tz_c2_type(c->in[1]) != dtype)
            tz_builder_fail(c->b, TAZZA_BAD_TYPE, "the value is %s, but dtype says %s",
                            tz_show(c->in[1]->fact).text, tazza_dtype_name(dtype));
        value = tz_c2_only_element(c, 1);
    }
    c->out[0] = tz_emit(c->b, TZ_IN(value, shape), "Expand");
}

/* The list `values`, as a vector of `dtype`. */
static const tz_data *given_values(tz_c2_context *c, tazza_dtype dtype) {
    const tz_c2_arg *arg = tz_c2_find_arg(&c->op->args, "values");
    const tz_data *list = NULL;
    if (arg)
        list = dtype == TAZZA_STRING ? arg->strings : tz_is_float(dtype) ? arg->floats : arg->ints;
    if (list && list->dtype == dtype) return list;
    int64_t count = list ? list->count : 0;
    const tz_data *values = tz_tensor_create(c->b->arena, dtype, 1, &count);
    for (int64_t i = 0; i < count && !tz_c2_failed(c); i++)
        if (tz_is_float(dtype))
            tz_set_f64(values, i, tz_get_f64(list, i));
        else if (fits(c, dtype, tz_get_i64(list, i)))
            tz_set_i64(values, i, tz_get_i64(list, i));
    return values;
}

static void fill_with(tz_c2_context *c, const tz_data *values) {
    tz_value *shape = output_shape(c);
    if (tz_c2_failed(c)) return;
    if (c->in_count) {
        tz_value *count = tz_emit(c->b, TZ_IN(shape), "ReduceProd");
        tz_c2_expect_equal(c, TZ_INTS(c->b, values->count), count, "the number of values");
        c->out[0] = tz_c2_reshape(c, tz_emit_constant(c->b, values), shape);
        return;
    }
    const tz_data *dims = shape->constant;
    tz_data view = tz_tensor_view(values->dtype, (int)dims->count, dims->data, values->data);
    view.storage = values->storage;
    if (tz_c2_expect(c, view.count == values->count, "it has %lld values, but %s needs %lld",
                     (long long)values->count, tz_show_data(&view).text, (long long)view.count))
        c->out[0] = tz_emit_constant(c->b, tz_arena_copy(c->b->arena, &view, 1, sizeof view));
}

static void given_fill(tz_c2_context *c) {
    const char *name = c->schema->detail;
    tazza_dtype dtype = name ? tz_dtype_named(name, strlen(name)) : tz_c2_named_type(c, "dtype");
    bool allowed = dtype != TAZZA_FLOAT16 && dtype != TAZZA_INT8 && !tz_is_unsigned(dtype);
    if (tz_c2_expect(c, allowed, "it cannot make %s", tazza_dtype_name(dtype)))
        fill_with(c, given_values(c, dtype));
}

static void byte_string_fill(tz_c2_context *c) {
    const tz_data *strings = given_values(c, TAZZA_STRING);
    if (!tz_c2_expect(c, strings->count == 1, "values must be a list of one string")) return;
    int64_t count = (int64_t)tz_strings(strings)->size;
    const tz_data *bytes = tz_tensor_create(c->b->arena, TAZZA_UINT8, 1, &count);
    memcpy(bytes->data, tz_strings(strings)->data, (size_t)count);
    fill_with(c, bytes);
}

/* ---- Random values ---- */

/* `kind` is Uniform, for [0, 1), or Normal, for the standard normal distribution. */
static tz_value *draw(tz_c2_context *c, const char *kind, tz_value *shape, tazza_dtype dtype) {
    const tz_data *dims = shape->constant;
    if (dims && dims->count && !tz_c2_failed(c))
        return tz_emit(c->b, (tz_inputs){0}, "Random%s dtype=%d shape=%s%s", kind, dtype,
                       tz_c2_list(c, tz_widen_i64(c->b->arena, dims), dims->count), tz_c2_seed(c));
    return tz_emit(c->b, TZ_IN(tz_c2_fill(c, shape, TAZZA_UINT8, 0)), "Random%sLike dtype=%d%s",
                   kind, dtype, tz_c2_seed(c));
}

static tz_value *stretch(tz_c2_context *c, tz_value *x, tz_value *scale, tz_value *offset) {
    return tz_emit(c->b, TZ_IN(tz_emit(c->b, TZ_IN(x, scale), "Mul"), offset), "Add");
}

/* Limits that come as inputs and are the wrong way round leave the first axis empty. */
static tz_value *empty_unless_ordered(tz_c2_context *c, tz_value *shape, tz_value *const *limits) {
    tz_builder *b = c->b;
    tz_value *ordered = tz_emit(b, TZ_IN(limits[0], limits[1]), "LessOrEqual");
    tz_value *first = tz_c2_slice(c, shape, 0, 0, 1),
             *rest = tz_c2_slice(c, shape, 0, 1, INT64_MAX);
    first = tz_emit(b, TZ_IN(first, tz_c2_cast(c, ordered, TAZZA_INT64)), "Mul");
    return tz_emit(b, TZ_IN(first, rest), "Concat axis=0");
}

static void uniform_fill(tz_c2_context *c) {
    tz_builder *b = c->b;
    bool whole = c->schema->detail;
    tazza_dtype wide = whole ? TAZZA_FLOAT64 : TAZZA_FLOAT32;
    double least = whole ? (double)tz_c2_int(c, "min", 0) : tz_c2_float(c, "min", 0);
    double most = whole ? (double)tz_c2_int(c, "max", 1) : tz_c2_float(c, "max", 1);
    tz_value *shape = output_shape(c);
    tz_value *limits[] = {tz_emit_scalar(b, wide, least), tz_emit_scalar(b, wide, most)};
    tz_c2_expect(c, c->in_count != 2, "it has min as an input, but not max");
    tz_c2_expect(c, least < most, "min is %g; expected less than max, which is %g", least, most);
    if (c->in_count == 3) {
        tz_c2_expect(c, !tz_c2_has(c, "min") && !tz_c2_has(c, "max"),
                     "it has min and max both as inputs and as arguments");
        for (int i = 0; i < 2; i++) limits[i] = tz_c2_cast(c, tz_c2_only_element(c, 1 + i), wide);
        shape = empty_unless_ordered(c, shape, limits);
    }
    tz_value *span = tz_emit(b, TZ_IN(limits[1], limits[0]), "Sub");
    if (whole) span = tz_emit(b, TZ_IN(span, tz_emit_scalar(b, wide, 1)), "Add");
    tz_value *y = stretch(c, draw(c, "Uniform", shape, wide), span, limits[0]);
    /* Rounding may carry the sum past the limit. */
    y = tz_emit(b, TZ_IN(whole ? tz_emit(b, TZ_IN(y), "Floor") : y, limits[1]), "Min");
    c->out[0] = whole ? tz_c2_cast(c, y, TAZZA_INT32) : y;
}

static void gaussian_fill(tz_c2_context *c) {
    float mean = tz_c2_float(c, "mean", 0), deviation = tz_c2_float(c, "std", 1);
    tz_c2_expect(c, deviation >= 0, "std is %g; expected 0 or more", deviation);
    tz_value *x = draw(c, "Normal", output_shape(c), TAZZA_FLOAT32);
    c->out[0] = stretch(c, x, tz_emit_scalar(c->b, TAZZA_FLOAT32, deviation),
                        tz_emit_scalar(c->b, TAZZA_FLOAT32, mean));
}

/* sqrt(gain / fan), where fan is the product of all sizes but that of `axis`. */
static tz_value *fan_scale(tz_c2_context *c, tz_value *shape, int axis, double gain) {
    tz_builder *b = c->b;
    tz_value *rank = tz_emit(b, TZ_IN(shape), "Shape");
    tz_c2_expect_sizes(c, tz_emit(b, TZ_IN(rank, TZ_INTS(b, axis)), "Greater"),
                       axis ? "the shape needs two axes or more" : "the shape needs an axis");
    tz_value *others = tz_emit(
        b, TZ_IN(tz_c2_slice(c, shape, 0, 0, axis), tz_c2_slice(c, shape, 0, axis + 1, INT64_MAX)),
        "Concat axis=0");
    tz_value *fan =
        tz_c2_cast(c, tz_emit(b, TZ_IN(others), "ReduceProd keepdims=0"), TAZZA_FLOAT32);
    return tz_emit(b, TZ_IN(tz_emit(b, TZ_IN(tz_emit_scalar(b, TAZZA_FLOAT32, gain), fan), "Div")),
                   "Sqrt");
}

static void xavier_fill(tz_c2_context *c) {
    tz_value *shape = output_shape(c), *limit = fan_scale(c, shape, 0, 3);
    c->out[0] =
        stretch(c, draw(c, "Uniform", shape, TAZZA_FLOAT32),
                tz_emit(c->b, TZ_IN(limit, limit), "Add"), tz_emit(c->b, TZ_IN(limit), "Neg"));
}

static void msra_fill(tz_c2_context *c) {
    tz_value *shape = output_shape(c), *deviation = fan_scale(c, shape, 1, 2);
    c->out[0] = tz_emit(c->b, TZ_IN(draw(c, "Normal", shape, TAZZA_FLOAT32), deviation), "Mul");
}

/* ---- Ranges ---- */

/* Caffe2 counts whole steps, and adds one only if they end below `stop`, even going down. */
static tz_value *integer_stop(tz_c2_context *c, tz_value *start, tz_value *stop, tz_value *step) {
    tz_builder *b = c->b;
    tz_value *span = tz_emit(b, TZ_IN(stop, start), "Sub");
    tz_value *covered = tz_emit(b, TZ_IN(tz_emit(b, TZ_IN(span, step), "Div"), step), "Mul");
    tz_value *end = tz_emit(b, TZ_IN(start, covered), "Add");
    tz_value *rising = tz_emit(b, TZ_IN(step, tz_c2_scalar(c, step, 0)), "Greater");
    return tz_emit(b, TZ_IN(rising, stop, end), "Where");
}

static void range(tz_c2_context *c) {
    tz_value *start = c->in[1] ? tz_c2_only_element(c, 0) : tz_c2_scalar(c, c->in[0], 0);
    tz_value *stop = tz_c2_only_element(c, c->in[1] ? 1 : 0), *step = tz_c2_scalar(c, c->in[0], 1);
    if (c->in[2]) step = tz_c2_only_element(c, 2);
    if (c->in[2] && !tz_is_float(tz_c2_type(c->in[0]))) stop = integer_stop(c, start, stop, step);
    c->out[0] = tz_emit(c->b, TZ_IN(start, stop, step), "Range");
}

static void range_fill(tz_c2_context *c) {
    tz_value *shape = output_shape(c);
    tz_value *numbers = tz_c2_count_up(c, tz_emit(c->b, TZ_IN(shape), "ReduceProd keepdims=0"));
    c->out[0] = tz_c2_reshape(c, tz_c2_cast(c, numbers, TAZZA_FLOAT32), shape);
}

#define LIKE "like: lends its shape, or with input_as_shape holds it, as a non-empty int64 vector\n"
#define SHAPE                                                                           \
    "shape: ints = []: the output's shape, where there is no input; none is a scalar\n" \
    "extra_shape: ints = []: sizes to add after those that the input gives\n"           \
    "input_as_shape: bool = 0: take the input's elements, and not its shape\n"
#define SEEDED " The device option's random_seed makes the results repeatable."
#define LIMITS                                                                         \
    "min: one element, given with max in place of the arguments; if it is above max, " \
    "the output's first axis is empty\n"

#define GIVEN(op, type, kind, values, result)                                          \
    {                                                                                  \
        .name = (op), .signature = "(like?: any) -> (Y: " type ")", .in_place = "0>0", \
        .doc = "A tensor of " type " with the given elements.", .operands = LIKE,      \
        .arguments = "values: " kind ": every element, in row-major order\n" SHAPE,    \
        .example = "Y = " op "(shape=[1, 2], values=" values ")\nY == " result "\n",   \
        .translate = given_fill, .detail = (type), .any_rank = true,                   \
    }

static const tz_c2_schema schemas[] = {
    {
        .name = "ConstantFill",
        .signature = "(like?: any, value?: any) -> (Y: any)",
        .in_place = "0>0",
        .doc = "A tensor whose elements are all one value. Without dtype, a float value gives "
               "float32, an int or bool gives int64, and no value gives float32 zeros; the first "
               "input's type is ignored.",
        .operands = LIKE "value: one element of the output's type, in place of the argument\n",
        .arguments = "value: float, int or string = 0: of the kind that dtype needs, and within "
                     "its range\n"
                     "dtype: int: FLOAT 1, INT32 2, STRING 4, BOOL 5, UINT8 6, INT8 7, UINT16 8, "
                     "INT16 9, INT64 10 or DOUBLE 13\n" SHAPE,
        .example = "A = ConstantFill(shape=[2, 3], value=1.5)\n"
                   "A == full((2, 3), 1.5, float32)\n"
                   "B = ConstantFill(A, extra_shape=[4], value=7, dtype=2)\n"
                   "B == full((2, 3, 4), 7, int32)\n"
                   "sizes = int64([2])\n"
                   "C = ConstantFill(sizes, input_as_shape=1, value='tea', dtype=4)\n"
                   "C == array([b'tea', b'tea'], object)\n",
        .translate = constant_fill,
        .any_rank = true,
    },
    {
        .name = "GivenTensorFill",
        .signature = "(like?: any) -> (Y: any)",
        .in_place = "0>0",
        .doc = "A tensor with the given elements, which is how an init net holds weights.",
        .operands = LIKE,
        .arguments = "values: floats, ints or strings: every element, in row-major order\n"
                     "dtype: int or string = FLOAT: or DOUBLE, BOOL, INT16, INT32, INT64 or "
                     "STRING\n" SHAPE,
        .example = "Y = GivenTensorFill(shape=[2, 1], values=[0.5, 2.0])\n"
                   "Y == float32([[0.5], [2]])\n",
        .translate = given_fill,
        .any_rank = true,
    },
    GIVEN("GivenTensorDoubleFill", "float64", "floats", "[0.5, 2.0]", "float64([[0.5, 2]])"),
    GIVEN("GivenTensorInt16Fill", "int16", "ints", "[3, -4]", "int16([[3, -4]])"),
    GIVEN("GivenTensorIntFill", "int32", "ints", "[3, -4]", "int32([[3, -4]])"),
    GIVEN("GivenTensorInt64Fill", "int64", "ints", "[3, 2**40]", "int64([[3, 2**40]])"),
    GIVEN("GivenTensorBoolFill", "bool", "ints", "[1, 0]", "array([[True, False]])"),
    GIVEN("GivenTensorStringFill", "string", "strings", "['a', 'bc']",
          "array([[b'a', b'bc']], object)"),
    {
        .name = "GivenTensorByteStringToUInt8Fill",
        .signature = "(like?: any) -> (Y: uint8)",
        .in_place = "0>0",
        .doc = "A tensor of the bytes of a string.",
        .operands = LIKE,
        .arguments = "values: strings: one string, with a byte for each element\n" SHAPE,
        .example = "Y = GivenTensorByteStringToUInt8Fill(shape=[2], values=[b'AB'])\n"
                   "Y == uint8([65, 66])\n",
        .translate = byte_string_fill,
        .any_rank = true,
    },
    {
        .name = "XavierFill",
        .signature = "(like?: any) -> (Y: float32)",
        .in_place = "0>0",
        .doc = "Uniform random numbers within sqrt(3 / n) of zero, where n is the product of all "
               "sizes but the first." SEEDED,
        .operands = LIKE,
        .arguments = SHAPE,
        .example = "W = XavierFill(shape=[500, 12])\n"
                   "0.49 < abs(W).max() <= 0.5\n",
        .translate = xavier_fill,
        .any_rank = true,
    },
    {
        .name = "MSRAFill",
        .signature = "(like?: any) -> (Y: float32)",
        .in_place = "0>0",
        .doc = "Normal random numbers with a mean of 0 and a variance of 2 / n, where n is the "
               "product of all sizes but the second." SEEDED,
        .operands = LIKE,
        .arguments = SHAPE,
        .example = "W = MSRAFill(shape=[8, 2000])\n"
                   "0.47 < W.std() < 0.53\n",
        .translate = msra_fill,
        .any_rank = true,
    },
    {
        .name = "UniformFill",
        .signature = "(like?: any, min?: float32, max?: float32) -> (Y: float32)",
        .in_place = "0>0",
        .doc = "Random numbers, spread evenly from min to max." SEEDED,
        .operands = LIKE LIMITS,
        .arguments = "min: float = 0\nmax: float = 1: above min\n" SHAPE,
        .example = "Y = UniformFill(shape=[1000], min=2.0, max=3.0)\n"
                   "2 <= Y.min() < 2.1 and 2.9 < Y.max() <= 3\n",
        .translate = uniform_fill,
        .any_rank = true,
    },
    {
        .name = "UniformIntFill",
        .signature = "(like?: any, min?: int32, max?: int32) -> (Y: int32)",
        .in_place = "0>0",
        .doc = "Random integers from min to max, both included." SEEDED,
        .operands = LIKE LIMITS,
        .arguments = "min: int = 0\nmax: int = 1: above min\n" SHAPE,
        .example = "Y = UniformIntFill(shape=[1000], min=-1, max=1)\n"
                   "unique(Y) == int32([-1, 0, 1])\n",
        .translate = uniform_fill,
        .detail = "whole",
        .any_rank = true,
    },
    {
        .name = "GaussianFill",
        .signature = "(like?: any) -> (Y: float32)",
        .in_place = "0>0",
        .doc = "Normal random numbers." SEEDED,
        .operands = LIKE,
        .arguments = "mean: float = 0\nstd: float = 1: the standard deviation\n" SHAPE,
        .example = "Y = GaussianFill(shape=[10000], mean=5.0, std=2.0)\n"
                   "4.8 < Y.mean() < 5.2 and 1.8 < Y.std() < 2.2\n",
        .translate = gaussian_fill,
        .any_rank = true,
    },
    {
        .name = "Range",
        .signature = "(start: T, stop?: T, step?: T) -> (Y: T); T: float32|float64|index",
        .doc = "The numbers from start up to but not including stop. One input alone is stop, "
               "and the range starts at 0. Integers that go down end after the last whole step, "
               "so 5, 0, -2 gives 5 and 3.",
        .operands = "start: one element, as are the others\nstep: not zero; 1 if absent\n",
        .example = "start = int32(2)\nstop = int32(7)\nstep = int32(2)\n"
                   "Y = Range(start, stop, step)\n"
                   "Y == int32([2, 4, 6])\n",
        .translate = range,
        .any_rank = true,
    },
    {
        .name = "RangeFill",
        .signature = "(like?: any) -> (Y: float32)",
        .in_place = "0>0",
        .doc = "A tensor that counts 0, 1, 2 and so on, in row-major order.",
        .operands = LIKE,
        .arguments = SHAPE,
        .example = "Y = RangeFill(shape=[2, 2])\n"
                   "Y == float32([[0, 1], [2, 3]])\n",
        .translate = range_fill,
        .any_rank = true,
    },
};

TZ_C2_FAMILY(fillers, "Fillers", schemas);
