/* Weights of a few bits each, with a scale and a zero point for each block. */
#include "ops/nn/compose.h"
#include "ops/nn/expect.h"

#include <limits.h>

/* Fields are packed from the low bits of each byte up; `bits` divides a byte. */
static int read_field(const uint8_t *bytes, int64_t index, int64_t bits) {
    uint64_t bit = (uint64_t)(index * bits);
    return bytes[bit / CHAR_BIT] >> bit % CHAR_BIT & ((1 << bits) - 1);
}

enum { IN_PACKED, IN_SCALES, IN_ZEROS, IN_GROUPS };

typedef struct matrix {
    int64_t depth, columns, bits, block_size;
    int64_t blocks, row_bytes, zero_bytes; /* of one column */
} matrix;

static matrix read_matrix(const tz_node *node) {
    matrix m = {tz_attr_int(node, "K"), tz_attr_int(node, "N"), tz_attr_int(node, "bits"),
                .block_size = tz_attr_int(node, "block_size")};
    m.blocks = tz_ceil_div(m.depth, m.block_size);
    m.row_bytes = m.blocks * m.block_size * m.bits / CHAR_BIT;
    m.zero_bytes = tz_ceil_div(m.blocks * m.bits, CHAR_BIT);
    return m;
}

/* Exporters disagree on the ranks of these inputs, so only their sizes count. */
static tazza_status expect_elements(tz_infer *cx, int input, const char *name, int64_t rows,
                                    int64_t each) {
    int64_t count = cx->in[input] ? tz_fact_count(cx->in[input]) : TZ_UNKNOWN;
    if (count == TZ_UNKNOWN || (rows ? count % rows == 0 && count / rows == each : !count))
        return TAZZA_OK;
    return tz_infer_fail(cx, TAZZA_BAD_SHAPE, "%s is %s, expected %lld by %lld elements", name,
                         tz_show(cx->in[input]).text, (long long)rows, (long long)each);
}

static tazza_status unpack_infer(tz_infer *cx) {
    int64_t size = 0;
    TZ_TRY(tz_expect_count(cx, "K", 0, &size));
    TZ_TRY(tz_expect_count(cx, "N", 0, &size));
    TZ_TRY(tz_expect_count(cx, "block_size", CHAR_BIT, &size));
    if (size % CHAR_BIT)
        return tz_infer_fail(cx, TAZZA_BAD_MODEL, "block_size is %lld, expected a multiple of 8",
                             (long long)size);
    matrix m = read_matrix(cx->node);
    if (tz_fact_count(cx->in[IN_PACKED]) > 0) {
        const tz_fact *zeros = cx->in[IN_ZEROS], *groups = cx->in[IN_GROUPS];
        bool packed = zeros && zeros->dtype == TAZZA_UINT8;
        bool padded = groups && tz_fact_count(groups) > m.depth;
        TZ_TRY(expect_elements(cx, IN_PACKED, "B", m.columns, m.row_bytes));
        TZ_TRY(expect_elements(cx, IN_SCALES, "scales", m.columns, m.blocks));
        TZ_TRY(expect_elements(cx, IN_ZEROS, "zero_points", m.columns,
                               packed ? m.zero_bytes : m.blocks));
        TZ_TRY(
            expect_elements(cx, IN_GROUPS, "g_idx", 1, padded ? m.blocks * m.block_size : m.depth));
    }
    return tz_infer_tensor(cx, 0, cx->in[IN_SCALES]->dtype, 2,
                           (tz_dim[]){tz_dim_of(m.depth), tz_dim_of(m.columns)});
}

static double find_zero(const tz_data *zeros, const matrix *m, int64_t column, int64_t block) {
    if (!zeros) return 1 << (m->bits - 1);
    if (zeros->dtype != TAZZA_UINT8) return tz_get_f64(zeros, column * m->blocks + block);
    return read_field((const uint8_t *)zeros->data + column * m->zero_bytes, block, m->bits);
}

/* Writes rows `begin` to `end`, which share their block. */
static void unpack_rows(const tz_call *call, const matrix *m, int64_t block, int64_t begin,
                        int64_t end) {
    const tz_data *y = call->out[0];
    float *floats = y->dtype == TAZZA_FLOAT32 ? y->data : NULL;
    for (int64_t n = 0; n < m->columns; n++) {
        const uint8_t *bytes = (const uint8_t *)call->in[IN_PACKED]->data + n * m->row_bytes;
        double scale = tz_get_f64(call->in[IN_SCALES], n * m->blocks + block);
        double zero = find_zero(call->in[IN_ZEROS], m, n, block);
        for (int64_t k = begin; k < end; k++) {
            double weight = (read_field(bytes, k, m->bits) - zero) * scale;
            if (floats)
                floats[k * m->columns + n] = (float)weight;
            else
                tz_set_f64(y, k * m->columns + n, weight);
        }
    }
}

static tazza_status unpack_reference(const tz_call *call) {
    const tz_data *groups = call->in[IN_GROUPS];
    matrix m = read_matrix(call->node);
    if (!call->in[IN_PACKED]->count) {
        for (int64_t i = 0; i < call->out[0]->count; i++) tz_set_f64(call->out[0], i, 0);
        return TAZZA_OK;
    }
    int64_t step = groups ? 1 : m.block_size;
    for (int64_t k = 0; k < m.depth; k += step) {
        int64_t block = groups ? tz_get_i64(groups, k) : k / step;
        if (block < 0 || block >= m.blocks)
            return tz_call_fail(call, TAZZA_BAD_DATA, "g_idx holds %lld, but there are %lld blocks",
                                (long long)block, (long long)m.blocks);
        unpack_rows(call, &m, block, k, tz_min(k + step, m.depth));
    }
    return TAZZA_OK;
}

#define MATRIX_ATTRIBUTES "K: int, N: int, block_size: int, bits: int = 4 (2|4|8)"

const tz_op tz_op_dequantize_n_bits = {
    .name = "tazza.DequantizeNBits",
    .schema = "(B: uint8, scales: T, zero_points?: uint8|float, g_idx?: int32) -> (Y: T); T: float",
    .attributes = MATRIX_ATTRIBUTES,
    .doc = "The [K, N] matrix that the weights of com.microsoft.MatMulNBits stand for.",
    .flags = TZ_OP_ANY_RANK,
    .infer = unpack_infer,
    .reference = unpack_reference,
};

static void mat_mul_n_bits_expand(tz_builder *b, const tz_node *node) {
    tz_value *const *in = node->inputs;
    tz_value *weights = tz_emit_with(b, &tz_op_dequantize_n_bits,
                                     TZ_IN(in[1], in[2], tz_input(node, 3), tz_input(node, 4)),
                                     node, "K N bits block_size");
    tz_value *product = tz_emit(b, TZ_IN(in[0], weights), "MatMul");
    tz_replace(node->outputs[0], tz_emit_sum(b, product, tz_input(node, 5)));
}

const tz_op tz_op_mat_mul_n_bits = {
    .name = "com.microsoft.MatMulNBits",
    .schema = "(A: T, B: uint8, scales: T, zero_points?: uint8|float, g_idx?: int32, bias?: T) -> "
              "(Y: T); T: float",
    .attributes = MATRIX_ATTRIBUTES ", accuracy_level: int = 0, weight_prepacked: int = 0 (0)",
    .doc = "A times a [K, N] matrix, plus the bias. B packs each column in blocks of block_size "
           "weights, and each block has a scale and a zero point: packed likewise, a float, or "
           "else 2 ^ (bits - 1). g_idx gives each row's block, and an empty B means zeros. The "
           "weights are expanded to the type of A, whatever accuracy_level allows.",
    .flags = TZ_OP_ANY_RANK,
    .expand = mat_mul_n_bits_expand,
};

enum { TABLE, INDICES, TABLE_SCALES, TABLE_ZEROS };

static int64_t fields_per_element(const tz_node *node, tazza_dtype dtype) {
    return dtype == TAZZA_UINT8 ? CHAR_BIT / tz_attr_int(node, "bits") : 1;
}

/* `dims` are those of the unpacked table, and are overwritten. */
static tazza_status check_parameters(tz_infer *cx, int axis, tz_dim *dims) {
    const tz_fact *data = cx->in[TABLE], *scales = cx->in[TABLE_SCALES];
    int64_t block_size = 0;
    TZ_TRY(tz_expect_count(cx, "block_size", 0, &block_size));
    dims[axis] =
        block_size ? tz_dim_ceil_div(cx->arena, dims[axis], tz_dim_of(block_size)) : tz_dim_of(1);
    for (int i = 0; scales->rank == data->rank && i < data->rank; i++) /* they may broadcast */
        if (i != axis && !tz_dim_conflicts(cx->arena, scales->dims[i], tz_dim_of(1)))
            dims[i] = scales->dims[i];
    TZ_TRY(tz_expect_shape(cx, scales, "scales", data->rank, dims));
    tz_dim *last = &dims[data->rank - 1];
    *last = tz_dim_ceil_div(cx->arena, *last, tz_dim_of(fields_per_element(cx->node, data->dtype)));
    return tz_expect_shape(cx, cx->in[TABLE_ZEROS], "zero_points", data->rank, dims);
}

static tazza_status gather_infer(tz_infer *cx) {
    const tz_fact *data = cx->in[TABLE], *indices = cx->in[INDICES];
    int axis = 0, block_axis = 0, rank = 0;
    TZ_TRY(tz_infer_axis(cx, tz_attr_int(cx->node, "gather_axis"), data->rank, &axis));
    TZ_TRY(tz_infer_axis(cx, tz_attr_int(cx->node, "quantize_axis"), data->rank, &block_axis));
    tz_dim unpacked[TZ_MAX_RANK], dims[2 * TZ_MAX_RANK];
    for (int i = 0; i < data->rank; i++) {
        int64_t fields = i == data->rank - 1 ? fields_per_element(cx->node, data->dtype) : 1;
        unpacked[i] = tz_dim_mul(cx->arena, data->dims[i], tz_dim_of(fields));
        if (i != axis) dims[rank++] = unpacked[i];
        for (int j = 0; i == axis && j < indices->rank; j++) dims[rank++] = indices->dims[j];
    }
    TZ_TRY(check_parameters(cx, block_axis, unpacked));
    return tz_infer_tensor(cx, 0, cx->in[TABLE_SCALES]->dtype, rank, dims);
}

/* The element at `index`, which counts unpacked elements. */
static double read_element(const tz_data *t, const int64_t *index, int64_t fields) {
    int64_t row = 0, last = t->dims[t->rank - 1], column = index[t->rank - 1];
    for (int i = 0; i < t->rank - 1; i++) row = row * t->dims[i] + index[i];
    if (fields == 1) return tz_get_f64(t, row * last + column);
    return read_field((const uint8_t *)t->data + row * last, column, CHAR_BIT / fields);
}

typedef struct table {
    const tz_data *data, *scales, *zeros;
    int64_t fields, block_size;
    int block_axis;
} table;

static double read_weight(const table *t, const int64_t *index) {
    int64_t block[TZ_MAX_RANK] = {0};
    for (int i = 0; i < t->data->rank; i++)
        if (t->scales->dims[i] > 1)
            block[i] = i == t->block_axis ? index[i] / t->block_size : index[i];
    double zero = t->data->dtype == TAZZA_UINT8 ? 1 << (CHAR_BIT / t->fields - 1) : 0;
    if (t->zeros) zero = read_element(t->zeros, block, t->fields);
    return (read_element(t->data, index, t->fields) - zero) * read_element(t->scales, block, 1);
}

static tazza_status gather_reference(const tz_call *call) {
    const tz_data *data = call->in[TABLE], *indices = call->in[INDICES], *y = call->out[0];
    table t = {
        .data = data,
        .scales = call->in[TABLE_SCALES],
        .zeros = call->in[TABLE_ZEROS],
        .fields = fields_per_element(call->node, data->dtype),
        .block_size = tz_attr_int(call->node, "block_size"),
        .block_axis = tz_axis(tz_attr_int(call->node, "quantize_axis"), data->rank),
    };
    int axis = tz_axis(tz_attr_int(call->node, "gather_axis"), data->rank);
    int64_t dims[TZ_MAX_RANK] = {0}, index[TZ_MAX_RANK] = {0};
    for (int i = 0; i < data->rank; i++)
        dims[i] = data->dims[i] * (i == data->rank - 1 ? t.fields : 1);
    int64_t size = dims[axis];
    dims[axis] = indices->count;
    for (int64_t i = 0; i < y->count; i++, tz_next_index(data->rank, dims, index)) {
        int64_t place = index[axis], wanted = tz_get_i64(indices, place);
        index[axis] = wanted < 0 ? wanted + size : wanted;
        tz_set_f64(y, i, index[axis] >= 0 && index[axis] < size ? read_weight(&t, index) : 0);
        index[axis] = place;
    }
    return TAZZA_OK;
}

const tz_op tz_op_gather_block_quantized = {
    .name = "com.microsoft.GatherBlockQuantized",
    .schema = "(data: T1, indices: index, scales: T2, zero_points?: T1) -> (output: T2); "
              "T1: uint8|narrow; T2: float",
    .attributes = "gather_axis: int = 0, quantize_axis: int = 1, block_size: int = 128, "
                  "bits: int = 4 (2|4|8)",
    .doc = "Gather from a table that is quantised in blocks along quantize_axis (one block if "
           "block_size is 0). uint8 data packs fields of `bits` along its last axis, and its zero "
           "point defaults to 2 ^ (bits - 1). An index out of range gives zeros.",
    .infer = gather_infer,
    .reference = gather_reference,
};
