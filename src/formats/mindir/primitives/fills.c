/* Tensors made from a shape and a few numbers; and diagonals. */
#include "formats/mindir/call.h"

static tz_value *fill(tz_mir_call *c) {
    const tz_mir_term *like = tz_mir_find(c, "like");
    tz_value *value = tz_mir_tensor(c, "value");
    tz_value *shape = tz_mir_find(c, "shape") ? tz_mir_vector(c, "shape")
                                              : OP(c, "Shape", tz_mir_tensor(c, "like"));
    const tazza_dtype dtype = tz_mir_result_type(c, like ? like->fact->dtype : tz_mir_type(value));
    return tz_mir_fill(c, shape, tz_mir_cast(c, value, dtype));
}

static tz_value *range(tz_mir_call *c) {
    const tazza_dtype dtype = tz_mir_promote(c->in, (int)tz_min(c->count, 3));
    return tz_mir_formula(c, tz_is_float(dtype) ? TAZZA_FLOAT64 : TAZZA_INT64,
                          "Range(start, end, step)", (tz_inputs){0});
}

static tz_value *space_evenly(tz_mir_call *c) {
    tz_value *places = tz_mir_count_to(c, tz_mir_index(c, "count"));
    return FORMULA(c, "lerp(start, end, Div($0, Max(Sub(count, 1), 1)))",
                   tz_mir_cast(c, places, TAZZA_FLOAT64));
}

/* True where the column is the row plus `offset`. */
static tz_value *on_diagonal(tz_mir_call *c, tz_value *rows, tz_value *columns, int offset) {
    return FORMULA(c, "Equal(Unsqueeze(Add($0, $2), $3), $1)", tz_mir_count_to(c, rows),
                   tz_mir_count_to(c, columns), tz_mir_int64(c, offset), INTS(c, 1));
}

static tz_value *eye(tz_mir_call *c) {
    return tz_mir_cast(c, on_diagonal(c, tz_mir_index(c, "rows"), tz_mir_index(c, "columns"), 0),
                       tz_mir_result_type(c, TAZZA_FLOAT32));
}

/* An index out of range marks nothing, even a negative one. */
static tz_value *one_hot(tz_mir_call *c) {
    tz_value *indices = tz_mir_cast(c, tz_mir_tensor(c, "indices"), TAZZA_INT64);
    const int rank = tz_mir_rank(c, indices, 0) + 1, axis = tz_mir_axis(c, "axis", rank);
    tz_value *depth = FORMULA(c, "Where(Less($0, 0), Add(ReduceMax[keepdims=0]($1), 1), $0)",
                              tz_mir_index(c, "depth"), indices);
    const tz_dim given = tz_fact_element(tz_mir_index(c, "depth")->fact, 0);
    if (!tz_dim_is(given, -1)) depth = tz_mir_index(c, "depth");
    tz_value *marked = OP(c, "Equal", OP(c, "Unsqueeze", indices, INTS(c, axis)),
                          tz_mir_along(c, tz_mir_count_to(c, depth), axis, rank));
    const tazza_dtype dtype = tz_mir_result_type(c, tz_mir_require(c, "on")->fact->dtype);
    return tz_mir_formula(c, dtype == TAZZA_BOOL ? TAZZA_INT32 : dtype, "Where($0, on, off)",
                          TZ_IN(marked));
}

static tz_value *sequence_mask(tz_mir_call *c) {
    return tz_mir_formula(c, TAZZA_INT64, "Less($0, Unsqueeze(lengths, $1))",
                          TZ_IN(tz_mir_count_to(c, tz_mir_index(c, "most")), INTS(c, -1)));
}

static tz_value *triangle(tz_mir_call *c) {
    return OP(c, c->rule->spelling, tz_mir_tensor(c, "x"), tz_mir_index(c, "diagonal"));
}

/* A negative count keeps all of that side. */
static tz_value *band(tz_mir_call *c) {
    tz_value *x = tz_mir_tensor(c, "x");
    const int below = tz_mir_int(c, "lower"), above = tz_mir_int(c, "upper");
    if (below >= 0) x = OP(c, "Trilu upper=1", x, tz_mir_int64(c, -below));
    return above < 0 ? x : OP(c, "Trilu upper=0", x, tz_mir_int64(c, above));
}

/* The numbers are Tazza's own, from the same distribution. */
static tz_value *draw(tz_mir_call *c) {
    return OP(c, c->rule->spelling,
              tz_mir_fill(c, tz_mir_vector(c, "shape"), tz_emit_scalar(c->b, TAZZA_FLOAT32, 0)));
}

/* ---- Diagonals ---- */

static tz_value *take_diagonal(tz_mir_call *c) {
    tz_value *x = tz_mir_tensor(c, "x");
    const int rank = tz_mir_rank(c, x, 2), offset = tz_mir_int(c, "offset");
    const int first = tz_mir_axis(c, "first", rank), second = tz_mir_axis(c, "second", rank);
    if (first == second) return REFUSE(c, TAZZA_BAD_SHAPE, "its two axes are the same");
    tz_value *rows = tz_mir_size(c, x, first), *columns = tz_mir_size(c, x, second);
    x = tz_mir_move_axis(c, tz_mir_move_axis(c, x, first, rank - 1), second - (second > first),
                         rank - 1);
    x = tz_mir_reshape(c, x, JOIN(c, tz_mir_shape(c, x, 0, rank - 2), OP(c, "Mul", rows, columns)));
    tz_value *down = tz_mir_int64(c, tz_max(-offset, 0)),
             *across = tz_mir_int64(c, tz_max(offset, 0));
    tz_value *steps = tz_mir_count_to(
        c, FORMULA(c, "Min(Sub($0, $2), Sub($1, $3))", rows, columns, down, across));
    return OP(c, "Gather axis=-1", x,
              FORMULA(c, "Add(Mul(Add($0, $1), $3), Add($0, $2))", steps, down, across, columns));
}

static tz_value *trace(tz_mir_call *c) {
    tz_value *x = take_diagonal(c);
    x = tz_mir_cast(c, x, tz_mir_result_type(c, tz_mir_type(x)));
    return OP(c, "ReduceSum keepdims=0", x, INTS(c, -1));
}

static tz_value *make_diagonal(tz_mir_call *c) {
    tz_value *x = tz_mir_tensor(c, "x"), *shape = OP(c, "Shape", x);
    const int offset = tz_mir_int(c, "offset");
    tz_value *flat = OP(c, "Pad", tz_mir_reshape(c, x, INTS(c, -1)),
                        INTS(c, tz_max(offset, 0), tz_max(-offset, 0)));
    tz_value *size = tz_mir_size(c, flat, 0);
    tz_value *matrix = FORMULA(c, "Where($1, $0, 0)", flat, on_diagonal(c, size, size, offset));
    return offset ? matrix : tz_mir_reshape(c, matrix, JOIN(c, shape, shape));
}

static tz_value *set_diagonal(tz_mir_call *c) {
    tz_value *x = tz_mir_tensor(c, "x"), *values = tz_mir_tensor(c, "values");
    tz_value *rows = tz_mir_size(c, x, -2), *columns = tz_mir_size(c, x, -1);
    const int offset = tz_mir_int(c, "offset");
    tz_value *picks =
        FORMULA(c, "Max(Min(Sub($0, $1), Sub($2, 1)), 0)", tz_mir_count_to(c, columns),
                tz_mir_int64(c, tz_max(offset, 0)), tz_mir_size(c, values, -1));
    values = OP(c, "Unsqueeze", OP(c, "Gather axis=-1", values, picks), INTS(c, -2));
    return OP(c, "Where", on_diagonal(c, rows, columns, offset), values, x);
}

static tz_value *diag(tz_mir_call *c) {
    return tz_mir_tensor(c, "x")->fact->rank == 1 ? make_diagonal(c) : take_diagonal(c);
}

const tz_mir_rule tz_mir_fills[] = {
    {"Zeros Empty", "shape dtype; value=0", fill, NULL},
    {"Ones", "shape dtype; value=1", fill, NULL},
    {"ZerosLike ZerosLikeExt EmptyLike", "like dtype; value=0", fill, NULL},
    {"OnesLike OnesLikeExt", "like dtype; value=1", fill, NULL},
    {"NewZeros NewEmpty", "like shape dtype; value=0", fill, NULL},
    {"NewOnes", "like shape dtype; value=1", fill, NULL},
    {"NewFull", "like shape value dtype", fill, NULL},
    {"Fill", "dtype shape value", fill, NULL},
    {"FillV2 FillScalar FillTensor", "shape value dtype", fill, NULL},
    {"Fills FullLike", "like value dtype", fill, NULL},
    {"Range RangeV2 Arange", "start end step", range, NULL},
    {"LinSpace LinSpaceExt", "start end count", space_evenly, NULL},
    {"Eye", "rows columns dtype", eye, NULL},
    {"OneHot OneHotExt", "indices depth on off axis=-1", one_hot, NULL},
    {"SequenceMask", "lengths most", sequence_mask, NULL},
    {"Tril TrilExt", "x diagonal=0", triangle, "Trilu upper=0"},
    {"Triu", "x diagonal=0", triangle, "Trilu upper=1"},
    {"MatrixBandPart", "x lower upper", band, NULL},
    {"StandardNormal", "shape", draw, "RandomNormalLike"},
    {"UniformReal", "shape", draw, "RandomUniformLike"},
    {"Diag", "x; offset=0", make_diagonal, NULL},
    {"MatrixSetDiagV3", "x values offset", set_diagonal, NULL},
    {"DiagExt", "x offset=0; first=0 second=1", diag, NULL},
    {"Diagonal DiagonalView", "x offset=0 first|dim1=0 second|dim2=1", take_diagonal, NULL},
    {"Trace TraceExt TraceV2", "x offset=0 first=0 second=1 dtype", trace, NULL},
    {0},
};
