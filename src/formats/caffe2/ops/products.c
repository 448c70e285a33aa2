/* Products of matrices and vectors, and the LSTM cell. */
#include "formats/caffe2/context.h"

/* As a matrix whose columns start at the axis that an argument names. */
static tz_value *as_matrix(tz_c2_context *c, int input, const char *argument) {
    tz_value *x = c->in[input];
    int axis = tz_c2_axis(c, tz_c2_int(c, argument, 1), tz_c2_rank(x));
    return tz_c2_rank(x) == 2 && axis == 1 ? x : tz_emit(c->b, TZ_IN(x), "Flatten axis=%d", axis);
}

static void fully_connected(tz_c2_context *c) {
    tz_builder *b = c->b;
    bool rows = !c->schema->detail; /* the weights have a row for each output */
    tz_value *x = c->in[0], *w = as_matrix(c, 1, "axis_w"), *bias = c->in[2];
    int rank = tz_c2_rank(x), axis = tz_c2_axis(c, tz_c2_int(c, "axis", 1), rank);
    if (!tz_c2_expect_rank(c, 2, 1, 1)) return;
    tz_value *width = tz_c2_size(c, w, !rows);
    tz_c2_expect_equal(c, tz_c2_size(c, bias, 0), width, "the size of the bias");
    if (rank > 2 && axis == rank - 1) {
        if (rows) w = tz_emit(b, TZ_IN(w), "Transpose");
        c->out[0] = tz_emit(b, TZ_IN(tz_emit(b, TZ_IN(x, w), "MatMul"), bias), "Add");
        return;
    }
    tz_value *y = tz_emit(b, TZ_IN(as_matrix(c, 0, "axis"), w, bias), "Gemm transB=%d", rows);
    if (axis != 1)
        y = tz_c2_reshape(c, y,
                          tz_emit(b, TZ_IN(tz_c2_sizes(c, x, 0, axis), width), "Concat axis=0"));
    c->out[0] = y;
}

static void matmul(tz_c2_context *c) {
    tz_value *y = tz_emit(c->b, TZ_IN(as_matrix(c, 0, "axis_a"), as_matrix(c, 1, "axis_b")),
                          "Gemm transA=%d transB=%d", tz_c2_int(c, "trans_a", 0) != 0,
                          tz_c2_int(c, "trans_b", 0) != 0);
    c->out[0] = c->in[2] ? tz_c2_reshape(c, y, tz_emit(c->b, TZ_IN(c->in[2]), "Shape")) : y;
}

static tz_value *swap_last_axes(tz_c2_context *c, tz_value *x, const char *argument) {
    int rank = tz_c2_rank(x);
    int64_t perm[TZ_MAX_RANK];
    for (int i = 0; i < rank; i++) perm[i] = i + (i == rank - 2) - (i == rank - 1);
    return tz_c2_bool(c, argument, false) ? tz_c2_transpose(c, x, perm) : x;
}

/* The sizes of all but the last two axes, after enough ones to make `count`. */
static tz_value *batch_sizes(tz_c2_context *c, tz_value *x, int count) {
    tz_value *ones = tz_c2_fill(c, TZ_INTS(c->b, count + 2 - tz_c2_rank(x)), TAZZA_INT64, 1);
    return tz_emit(c->b, TZ_IN(ones, tz_c2_sizes(c, x, 0, tz_c2_rank(x) - 2)), "Concat axis=0");
}

static void batch_matmul(tz_c2_context *c) {
    tz_value *a = c->in[0], *b = c->in[1];
    int least = (int)tz_min(tz_c2_rank(a), tz_c2_rank(b)),
        most = (int)tz_max(tz_c2_rank(a), tz_c2_rank(b));
    if (!tz_c2_bool(c, "broadcast", false) && least >= 2)
        tz_c2_expect_equal(c, batch_sizes(c, b, most - 2), batch_sizes(c, a, most - 2),
                           "without broadcast=1, the batch of B");
    tz_value *y = tz_emit(
        c->b, TZ_IN(swap_last_axes(c, a, "trans_a"), swap_last_axes(c, b, "trans_b")), "MatMul");
    c->out[0] = most == 1 ? tz_c2_pad_rank(c, y, 1) : y;
}

/* Of each row of one input with that row of another. */
static tz_value *dot_rows(tz_c2_context *c, int first, int second) {
    tz_value *product = tz_emit(c->b, TZ_IN(c->in[first], c->in[second]), "Mul");
    if (tz_c2_rank(c->in[0]) < 2) return tz_c2_pad_rank(c, product, 1);
    return tz_emit(c->b, TZ_IN(product, tz_c2_axes(c, 1, tz_c2_rank(c->in[0]))),
                   "ReduceSum keepdims=0");
}

static void dot_product(tz_c2_context *c) {
    if (tz_c2_expect_same_shape(c, 1, 0)) c->out[0] = dot_rows(c, 0, 1);
}

static void cosine_similarity(tz_c2_context *c) {
    tz_builder *b = c->b;
    if (!tz_c2_expect_same_shape(c, 1, 0)) return;
    tz_value *least = tz_c2_scalar(c, c->in[0], 1e-12), *squares[2];
    for (int i = 0; i < 2; i++) squares[i] = tz_emit(b, TZ_IN(dot_rows(c, i, i), least), "Max");
    tz_value *lengths = tz_emit(b, TZ_IN(tz_emit(b, (tz_inputs){squares, 2}, "Mul")), "Sqrt");
    c->out[0] = tz_emit(b, TZ_IN(dot_rows(c, 0, 1), lengths), "Div");
}

enum { HIDDEN, CELL, GATES, LENGTHS };

/* A sequence that has ended keeps its state, or drops it. */
static void stop_ended(tz_c2_context *c) {
    tz_builder *b = c->b;
    tz_value *lengths = tz_c2_vector(c, c->in[LENGTHS]);
    tz_c2_expect_equal(c, tz_emit(b, TZ_IN(lengths), "Shape"), tz_c2_size(c, c->in[CELL], 1),
                       "the number of lengths");
    tz_value *going = tz_emit(
        b, TZ_IN(tz_c2_only_element(c, LENGTHS + 1), tz_c2_pad_rank(c, lengths, 2)), "Less");
    tz_value *zero = tz_c2_bool(c, "drop_states", false) ? tz_c2_scalar(c, c->in[CELL], 0) : NULL;
    for (int i = HIDDEN; i <= CELL; i++)
        c->out[i] = tz_emit(b, TZ_IN(going, c->out[i], zero ? zero : c->in[i]), "Where");
}

static void lstm_unit(tz_c2_context *c) {
    tz_builder *b = c->b;
    bool limited = tz_c2_bool(c, "sequence_lengths", true);
    tz_c2_expect(c, c->in_count == 4 + limited, "with sequence_lengths=%d it takes %d inputs",
                 limited, 4 + limited);
    for (int i = HIDDEN; i <= GATES; i++) tz_c2_expect_rank(c, i, 3, 3);
    if (!tz_c2_expect_same_shape(c, HIDDEN, CELL)) return;
    tz_value *shape = tz_emit(b, TZ_IN(c->in[CELL]), "Shape");
    tz_c2_expect_equal(c, tz_emit(b, TZ_IN(c->in[GATES]), "Shape"),
                       tz_emit(b, TZ_IN(shape, TZ_INTS(b, 1, 1, 4)), "Mul"),
                       "the shape of the gates");
    tz_value **gates = tz_emit_many(b, 4, TZ_IN(c->in[GATES]), "Split axis=2 num_outputs=4");
    tz_value *bias = tz_c2_scalar(c, c->in[CELL], tz_c2_float(c, "forget_bias", 0));
    tz_value *forget = tz_emit(b, TZ_IN(tz_emit(b, TZ_IN(gates[1], bias), "Add")), "Sigmoid");
    tz_value *news = tz_emit(
        b, TZ_IN(tz_emit(b, TZ_IN(gates[0]), "Sigmoid"), tz_emit(b, TZ_IN(gates[3]), "Tanh")),
        "Mul");
    c->out[CELL] = tz_emit(b, TZ_IN(tz_emit(b, TZ_IN(forget, c->in[CELL]), "Mul"), news), "Add");
    c->out[HIDDEN] = tz_emit(
        b, TZ_IN(tz_emit(b, TZ_IN(gates[2]), "Sigmoid"), tz_emit(b, TZ_IN(c->out[CELL]), "Tanh")),
        "Mul");
    if (limited) stop_ended(c);
}

#define LAYER "(X: T, W: T, b: T) -> (Y: T); T: float32"
#define LAYER_ARGUMENTS                                                                  \
    "axis: int = 1: the axes of X from here on are its K features; Y keeps the others\n" \
    "axis_w: int = 1: where the columns of W start\n"
#define PAIR "(A: float32, B: float32) -> (Y: float32)"
#define TRANSPOSES "trans_a: bool = 0: transpose A first\ntrans_b: bool = 0: transpose B first\n"

static const tz_c2_schema schemas[] = {
    {
        .name = "FC",
        .signature = LAYER,
        .doc = "A fully connected layer: X times the transpose of W, plus b.",
        .operands = "W: N x K weights\nb: N biases\n",
        .arguments = LAYER_ARGUMENTS,
        .example = "X = float32([[1, 2]])\nW = float32([[1, 10], [0, 1]])\nb = float32([100, 0])\n"
                   "Y = FC(X, W, b)\nY == float32([[121, 2]])\n",
        .translate = fully_connected,
    },
    {
        .name = "FCTransposed",
        .signature = LAYER,
        .doc = "FC with its weights already transposed: X times W, plus b.",
        .operands = "W: K x N weights\nb: N biases\n",
        .arguments = LAYER_ARGUMENTS,
        .example = "X = float32([[1, 2]])\nW = float32([[1], [10]])\nb = float32([100])\n"
                   "Y = FCTransposed(X, W, b)\nY == float32([[121]])\n",
        .translate = fully_connected,
        .detail = "columns",
    },
    {
        .name = "MatMul",
        .signature = "(A: float32, B: float32, like?: any) -> (Y: float32)",
        .doc = "The product of two matrices.",
        .operands = "like: lends Y its shape\n",
        .arguments = TRANSPOSES "axis_a: int = 1: where the columns of A start\n"
                                "axis_b: int = 1: where those of B start\n",
        .example = "A = float32([[1, 2]])\nB = float32([[3, 4]])\nY = MatMul(A, B, trans_b=1)\n"
                   "Y == float32([[11]])\n",
        .translate = matmul,
    },
    {
        .name = "BatchMatMul",
        .signature = PAIR,
        .doc = "The products of the matrices in the last two axes of A and of B.",
        .arguments = TRANSPOSES "broadcast: bool = 0: let the other axes broadcast\n",
        .example = "A = float32([[[1, 2]], [[3, 4]]])\nB = float32([[1], [10]])\n"
                   "Y = BatchMatMul(A, B, broadcast=1)\nY == float32([[[21]], [[43]]])\n",
        .translate = batch_matmul,
    },
    {
        .name = "DotProduct",
        .signature = PAIR,
        .doc = "The dot product of each row of A with that row of B, which has the same shape.",
        .example = "A = float32([[1, 2], [3, 4]])\nY = DotProduct(A, A)\nY == float32([5, 25])\n",
        .translate = dot_product,
    },
    {
        .name = "CosineSimilarity",
        .signature = PAIR,
        .doc = "The cosine of the angle between each row of A and that row of B.",
        .example = "A = float32([[3, 4]])\nB = float32([[1, 0]])\nY = CosineSimilarity(A, B)\n"
                   "Y == float32([0.6])\n",
        .translate = cosine_similarity,
    },
    {
        .name = "LSTMUnit",
        .signature = "(hidden: T, cell: T, gates: T, lengths: int32, step?: int32) -> "
                     "(new_hidden: T, new_cell: T); T: float32",
        .doc = "One step of an LSTM, from gates that are already computed.",
        .operands = "hidden: 1 x N x D, like cell\n"
                    "gates: 1 x N x 4D: input, forget, output and candidate\n"
                    "lengths: of the N sequences; left out if sequence_lengths is 0\n"
                    "step: one element; a sequence that is no longer than this has ended\n",
        .arguments =
            "forget_bias: float = 0: added to the forget gate\n"
            "sequence_lengths: bool = 1: whether lengths is given\n"
            "drop_states: bool = 0: an ended sequence gives zeros, and not its old state\n",
        .example = "state = ones((1, 2, 1), float32)\ngates = zeros((1, 2, 4), float32)\n"
                   "lengths = int32([5, 1])\nstep = int32([1])\n"
                   "hidden, cell = LSTMUnit(state, state, gates, lengths, step)\n"
                   "cell == float32([[[0.5], [1]]])\n",
        .translate = lstm_unit,
    },
};

TZ_C2_FAMILY(products, "Matrix products and recurrent cells", schemas);
