#include <math.h>

#include "formats/caffe2/formula.h"
#include "ops/segment/check.h"

/* ---- Lengths ---- */

static void reduce_segments(tz_c2_context *c, tz_value *indices, tz_value *weights) {
    c->out[0] = tz_emit(c->b, TZ_IN(c->in[0], c->in[c->in_count - 1], indices, weights),
                        "tazza.ReduceSegments reduction=%s", c->schema->detail);
}

static void lengths_reduce(tz_c2_context *c) {
    reduce_segments(c, NULL, c->in_count == 3 ? c->in[1] : NULL);
}

static void sparse_lengths_reduce(tz_c2_context *c) {
    reduce_segments(c, c->in[c->in_count - 2], c->in_count == 4 ? c->in[1] : NULL);
}

/* Input 0, as int64. */
static tz_value *checked_lengths(tz_c2_context *c) {
    tz_c2_expect_rank(c, 0, 1, 1);
    return tz_emit_checked(c->b, tz_c2_cast(c, c->in[0], TAZZA_INT64), TZ_INTS(c->b, 0), NULL,
                           "a length");
}

static tz_value *column(tz_c2_context *c, tz_value *vector) {
    return tz_c2_binary(c, "Unsqueeze", vector, TZ_INTS(c->b, 1));
}

static tz_value *starts_of(tz_c2_context *c, tz_value *lengths) {
    return tz_c2_binary(c, "CumSum exclusive=1", lengths, tz_emit_scalar(c->b, TAZZA_INT64, 0));
}

/* 0 if there are none, or if all are negative. */
static tz_value *greatest(tz_c2_context *c, tz_value *numbers) {
    return tz_c2_unary(c, "ReduceMax", tz_c2_join(c, TZ_IN(numbers, TZ_INTS(c->b, 0))));
}

static void lengths_to_ranges(tz_c2_context *c) {
    tz_value *lengths = checked_lengths(c);
    tz_value *starts = column(c, starts_of(c, lengths));
    c->out[0] =
        tz_c2_cast(c, tz_c2_binary(c, "Concat axis=1", starts, column(c, lengths)), TAZZA_INT32);
}

static tz_value **ids_and_positions(tz_c2_context *c, tz_value *lengths) {
    return tz_emit_many(c->b, 2, TZ_IN(lengths), "tazza.SegmentIds");
}

static void lengths_to_segment_ids(tz_c2_context *c) {
    c->out[0] = tz_c2_cast(c, ids_and_positions(c, c->in[0])[0], TAZZA_INT32);
}

static void lengths_range_fill(tz_c2_context *c) {
    c->out[0] = tz_c2_cast(c, ids_and_positions(c, c->in[0])[1], TAZZA_INT32);
}

/* ---- Ids ---- */

/* Adds each row of one input to the row of the output that another names. `count` may be NULL. */
static void add_by_id(tz_c2_context *c, int data, int ids, tz_value *count) {
    tz_c2_expect_rank(c, data, 1, TZ_MAX_RANK);
    tz_c2_expect_rank(c, ids, 1, 1);
    if (tz_c2_failed(c) || !tz_c2_expect_same_size(c, ids, 0, data, 0)) return;
    tz_value *rows = c->in[data], *places = tz_c2_cast(c, c->in[ids], TAZZA_INT64);
    if (!count) count = greatest(c, tz_c2_with(c, "Add", places, 1));
    places = column(c, tz_c2_indices(c, places, count, "an id"));
    tz_value *shape = tz_c2_join(c, TZ_IN(count, tz_c2_sizes(c, rows, 1, tz_c2_rank(rows))));
    c->out[0] = tz_emit(c->b, TZ_IN(tz_c2_fill(c, shape, tz_c2_type(rows), 0), places, rows),
                        "ScatterND reduction=add");
}

static void sorted_segment_sum(tz_c2_context *c) {
    if (!tz_c2_expect_rank(c, 1, 1, 1)) return;
    tz_builder *b = c->b;
    tz_value *ids = tz_c2_cast(c, c->in[1], TAZZA_INT64), *zero = TZ_INTS(b, 0),
             *one = TZ_INTS(b, 1);
    tz_value *before = tz_c2_slice(c, tz_c2_join(c, TZ_IN(zero, ids)), 0, 0, -1);
    tz_value *first = tz_emit_checked(b, tz_c2_slice(c, ids, 0, 0, 1), zero, zero, "the first id");
    tz_value *steps =
        tz_emit_checked(b, tz_c2_binary(c, "Sub", ids, before), zero, one,
                        "the ids must be sorted and have no gaps, but a step between them");
    /* The last id is the sum of the steps; so counted, it depends on both checks. */
    tz_value *last = tz_c2_unary(c, "ReduceSum", tz_c2_join(c, TZ_IN(first, steps)));
    add_by_id(c, 0, 1, tz_c2_binary(c, "Add", last, tz_c2_size(c, first, 0)));
}

static void unsorted_segment_sum(tz_c2_context *c) {
    const long long count = tz_c2_int(c, "num_segments", -1);
    tz_c2_expect(c, count >= -1, "num_segments is %lld; expected 0 or more", count);
    add_by_id(c, 0, 1, count < 0 ? NULL : TZ_INTS(c->b, count));
}

static void sparse_to_dense(tz_c2_context *c) {
    const int64_t count = tz_c2_int(c, "output_first_dim", 0);
    tz_c2_expect(c, count <= 0 || !c->in[2],
                 "output_first_dim and a third input exclude each other");
    if (!tz_c2_expect_rank(c, 2, 1, TZ_MAX_RANK)) return;
    add_by_id(c, 1, 0,
              c->in[2]    ? tz_c2_size(c, c->in[2], 0)
              : count > 0 ? TZ_INTS(c->b, count)
                          : NULL);
}

/* ---- Packing ---- */

/* NULL if it is not given. */
static tz_value *max_length(tz_c2_context *c) {
    const long long most = tz_c2_int(c, "max_length", -1);
    tz_c2_expect(c, most >= -1, "max_length is %lld; expected 0 or more", most);
    return most < 0 ? NULL : TZ_INTS(c->b, most);
}

/* The data gets one more row, of padding, which every place past a segment's end picks. */
static void pack_segments(tz_c2_context *c) {
    tz_builder *b = c->b;
    tz_value *lengths = checked_lengths(c), *data = c->in[1], *width = max_length(c);
    const bool masks = tz_c2_bool(c, "return_presence_mask", false);
    const bool minus_infinity = tz_c2_bool(c, "pad_minf", false) && tz_is_float(tz_c2_type(data));
    tz_c2_expect(c, masks == (c->out_count == 2), "a second output goes with return_presence_mask");
    if (!tz_c2_expect_rank(c, 1, 1, TZ_MAX_RANK)) return;
    tz_value *rows = tz_c2_size(c, data, 0);
    rows = tz_emit_checked(b, tz_c2_unary(c, "ReduceSum", lengths), rows, rows,
                           "the sum of the lengths");
    width = tz_c2_binary(c, "Squeeze", width ? width : greatest(c, lengths), TZ_INTS(b, 0));
    tz_value *steps = tz_c2_count_up(c, width);
    tz_value *places = tz_c2_binary(c, "Add", column(c, starts_of(c, lengths)), steps);
    int64_t pads[2 * TZ_MAX_RANK] = {0};
    pads[tz_c2_rank(data)] = 1;
    data = tz_emit(b,
                   TZ_IN(data, tz_emit_ints(b, pads, 2 * tz_c2_rank(data)),
                         minus_infinity ? tz_c2_scalar(c, data, -INFINITY) : NULL),
                   "Pad");
    c->out[1] = tz_c2_binary(c, "Less", steps, column(c, lengths));
    c->out[0] = tz_c2_binary(c, "Gather", data, tz_c2_where(c, c->out[1], places, rows));
}

static void unpack_segments(tz_c2_context *c) {
    tz_value *lengths = checked_lengths(c), *data = c->in[1], *most = max_length(c);
    if (!tz_c2_expect_rank(c, 1, 2, TZ_MAX_RANK)) return;
    tz_value *width = tz_c2_size(c, data, 1);
    tz_c2_expect_same_size(c, 0, 0, 1, 0);
    if (most) {
        tz_c2_expect_equal(c, width, most, "the size of axis 1 of the data");
        lengths = tz_c2_binary(c, "Min", lengths, most);
    }
    tz_value **places =
        ids_and_positions(c, tz_emit_checked(c->b, lengths, TZ_INTS(c->b, 0), width, "a length"));
    tz_value *pairs = tz_c2_binary(c, "Concat axis=1", column(c, places[0]), column(c, places[1]));
    c->out[0] = tz_c2_binary(c, "GatherND", data, pairs);
}

#define BY_LENGTHS "(data: float32, lengths: int32) -> (Y: float32)"
#define BY_INDICES "(table: float32|float16, indices: index, lengths: int32) -> (Y: float32)"
#define LENGTHS "lengths: how many rows each segment has; together, all of them\n"
#define INDICES                                                                                 \
    "indices: rows of the table\nlengths: how many indices each segment has; together, all of " \
    "them\n"
#define DATA_EXAMPLE "data = float32([1, 2, 6])\nlengths = int32([2, 0, 1])\n"
#define TABLE_EXAMPLE \
    "table = float32([[1, 2], [10, 20]])\nindices = int64([1, 0, 1])\nlengths = int32([2, 1])\n"

static const tz_c2_schema schemas[] = {
    {
        .name = "LengthsSum",
        .signature = BY_LENGTHS,
        .doc = "Sums consecutive segments of rows. An empty one gives zeros.",
        .operands = LENGTHS,
        .example = DATA_EXAMPLE "Y = LengthsSum(data, lengths)\n"
                                "Y == float32([3, 0, 6])\n",
        .translate = lengths_reduce,
        .detail = "sum",
    },
    {
        .name = "LengthsMean",
        .signature = BY_LENGTHS,
        .doc = "Averages consecutive segments of rows. An empty one gives zeros.",
        .operands = LENGTHS,
        .example = DATA_EXAMPLE "Y = LengthsMean(data, lengths)\n"
                                "Y == float32([1.5, 0, 6])\n",
        .translate = lengths_reduce,
        .detail = "mean",
    },
    {
        .name = "LengthsMax",
        .signature = BY_LENGTHS,
        .doc = "The maximum of consecutive segments of rows. An empty one gives zeros.",
        .operands = LENGTHS,
        .example = DATA_EXAMPLE "Y = LengthsMax(data, lengths)\n"
                                "Y == float32([2, 0, 6])\n",
        .translate = lengths_reduce,
        .detail = "max",
    },
    {
        .name = "LengthsWeightedSum",
        .signature = "(data: float32, weights: float32, lengths: int32) -> (Y: float32)",
        .doc = "LengthsSum of the rows, each times its weight.",
        .operands = "weights: one for each row\n" LENGTHS,
        .example = DATA_EXAMPLE "weights = float32([10, 1, 2])\n"
                                "Y = LengthsWeightedSum(data, weights, lengths)\n"
                                "Y == float32([12, 0, 12])\n",
        .translate = lengths_reduce,
        .detail = "sum",
    },
    {
        .name = "LengthsToRanges",
        .signature = "(lengths: int32) -> (ranges: int32)",
        .doc = "A row [start, length] for each of consecutive segments.",
        .example = "lengths = int32([2, 0, 1])\n"
                   "ranges = LengthsToRanges(lengths)\n"
                   "ranges == int32([[0, 2], [2, 0], [2, 1]])\n",
        .translate = lengths_to_ranges,
    },
    {
        .name = "LengthsToSegmentIds",
        .signature = "(lengths: int32) -> (ids: int32)",
        .doc = "The number of each segment, as many times as it is long.",
        .example = "lengths = int32([2, 0, 1])\n"
                   "ids = LengthsToSegmentIds(lengths)\n"
                   "ids == int32([0, 0, 2])\n",
        .translate = lengths_to_segment_ids,
    },
    {
        .name = "LengthsRangeFill",
        .signature = "(lengths: int32) -> (positions: int32)",
        .doc = "Counts from 0 within each segment, one after the other.",
        .example = "lengths = int32([3, 0, 2])\n"
                   "positions = LengthsRangeFill(lengths)\n"
                   "positions == int32([0, 1, 2, 0, 1])\n",
        .translate = lengths_range_fill,
    },
    {
        .name = "SparseLengthsSum",
        .signature = BY_INDICES,
        .doc = "Sums bags of embeddings: LengthsSum of the rows that the indices pick.",
        .operands = INDICES,
        .example = TABLE_EXAMPLE "Y = SparseLengthsSum(table, indices, lengths)\n"
                                 "Y == float32([[11, 22], [10, 20]])\n",
        .translate = sparse_lengths_reduce,
        .detail = "sum",
    },
    {
        .name = "SparseLengthsMean",
        .signature = BY_INDICES,
        .doc = "Averages bags of embeddings: LengthsMean of the rows that the indices pick.",
        .operands = INDICES,
        .example = TABLE_EXAMPLE "Y = SparseLengthsMean(table, indices, lengths)\n"
                                 "Y == float32([[5.5, 11], [10, 20]])\n",
        .translate = sparse_lengths_reduce,
        .detail = "mean",
    },
    {
        .name = "SparseLengthsWeightedSum",
        .signature = "(table: float32|float16, weights: float32, indices: index, lengths: int32) "
                     "-> (Y: float32)",
        .doc = "SparseLengthsSum, with each picked row times its weight.",
        .operands = "weights: one for each index\n" INDICES,
        .arguments = "grad_on_weights: bool = 0: whether the weights get a gradient\n",
        .example = TABLE_EXAMPLE "weights = float32([1, -1, 2])\n"
                                 "Y = SparseLengthsWeightedSum(table, weights, indices, lengths)\n"
                                 "Y == float32([[9, 18], [20, 40]])\n",
        .translate = sparse_lengths_reduce,
        .detail = "sum",
    },
    {
        .name = "SortedSegmentSum",
        .signature = "(data: float32, ids: int32) -> (Y: float32)",
        .doc = "Sums the rows that have the same id.",
        .operands = "ids: one for each row, rising from 0 without a gap\n",
        .example = "data = float32([1, 2, 6])\n"
                   "ids = int32([0, 0, 1])\n"
                   "Y = SortedSegmentSum(data, ids)\n"
                   "Y == float32([3, 6])\n",
        .translate = sorted_segment_sum,
    },
    {
        .name = "UnsortedSegmentSum",
        .signature = "(data: float32, ids: int32) -> (Y: float32)",
        .doc = "Sums the rows that have the same id. An id that no row has gives zeros.",
        .operands = "ids: one for each row, in any order\n",
        .arguments = "num_segments: int = the greatest id + 1: how many rows Y has\n",
        .example = "data = float32([1, 2, 6])\n"
                   "ids = int32([2, 0, 2])\n"
                   "Y = UnsortedSegmentSum(data, ids)\n"
                   "Y == float32([2, 0, 7])\n",
        .translate = unsorted_segment_sum,
    },
    {
        .name = "PackSegments",
        .signature = "(lengths: index, data: T) -> (packed: T, mask?: bool); T: any",
        .doc = "Puts consecutive segments of rows side by side, padded to one length.",
        .operands = LENGTHS "packed: segments x length x the shape of a row\n"
                            "mask: segments x length, false for padding\n",
        .arguments = "max_length: int = that of the longest: the length; longer segments are cut\n"
                     "pad_minf: bool = 0: whether to pad floats with minus infinity, not 0\n"
                     "return_presence_mask: bool = 0: whether there is a second output\n",
        .example = "lengths = int32([1, 2])\n"
                   "data = float32([5, 6, 7])\n"
                   "packed = PackSegments(lengths, data)\n"
                   "packed == float32([[5, 0], [6, 7]])\n",
        .translate = pack_segments,
    },
    {
        .name = "UnpackSegments",
        .signature = "(lengths: index, packed: T) -> (data: T); T: any",
        .doc = "Undoes PackSegments: joins the first rows of each segment, as many as its length.",
        .operands = "packed: segments x length x the shape of a row\n",
        .arguments =
            "max_length: int = none: the size of axis 1, to which longer lengths are cut\n",
        .example = "lengths = int32([1, 2])\n"
                   "packed = float32([[5, 0], [6, 7]])\n"
                   "data = UnpackSegments(lengths, packed)\n"
                   "data == float32([5, 6, 7])\n",
        .translate = unpack_segments,
    },
    {
        .name = "SparseToDense",
        .signature = "(indices: index, values: T, like?: any) -> (Y: T); T: float32|int32|int64",
        .doc =
            "Adds each row of the values to the row of Y that its index names. Y starts as zeros.",
        .operands = "like: gives Y the size of its own first axis\n",
        .arguments = "output_first_dim: int = the greatest index + 1: how many rows Y has\n",
        .example = "indices = int32([2, 0, 2])\n"
                   "values = float32([1, 2, 6])\n"
                   "Y = SparseToDense(indices, values, output_first_dim=4)\n"
                   "Y == float32([2, 0, 7, 0])\n",
        .translate = sparse_to_dense,
    },
};

TZ_C2_FAMILY(segments, "Lengths, sparse lengths and segments", schemas);
