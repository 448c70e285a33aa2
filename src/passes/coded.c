/* Float products with quantised weights. Left to folding, the weights would become floats, which
 * take up to eight times as long to read. */
#include "passes/rules.h"

enum { LEAST_WEIGHTS = 1 << 14 };

/* The inputs and attributes of tazza.MatMulCoded. */
typedef struct coded {
    const tz_data *codes;
    tz_data *scales, *zeros;
    int64_t depth, columns, bits, block;
} coded;

static void create_parameters(tz_arena *arena, coded *c) {
    const int64_t dims[] = {c->columns, tz_ceil_div(c->depth, c->block)};
    c->scales = tz_tensor_create(arena, TAZZA_FLOAT32, 2, dims);
    c->zeros = tz_tensor_create(arena, TAZZA_FLOAT32, 2, dims);
}

static bool has_constant_inputs(const tz_node *node) {
    for (int i = 0; i < node->input_count; i++)
        if (node->inputs[i] && !tz_constant_of(node->inputs[i])) return false;
    return node->outputs[0]->fact->dtype == TAZZA_FLOAT32;
}

/* Its codes lie as they should already. */
static bool read_blocks(tz_arena *arena, const tz_node *node, coded *c) {
    if (!node || !has_constant_inputs(node) || tz_input(node, 3)) return false;
    const tz_data *codes = node->inputs[0]->constant, *zeros = tz_constant_of(tz_input(node, 2));
    *c = (coded){.depth = tz_attr_int(node, "K"),
                 .columns = tz_attr_int(node, "N"),
                 .bits = tz_attr_int(node, "bits"),
                 .block = tz_attr_int(node, "block_size")};
    if (c->bits < 4 || codes->count * 8 / c->bits < LEAST_WEIGHTS) return false;
    tz_data *matrix = tz_arena_copy(arena, codes, 1, sizeof *codes);
    matrix->rank = 2, matrix->dims[0] = c->columns, matrix->dims[1] = codes->count / c->columns;
    c->codes = matrix;
    create_parameters(arena, c);
    const int64_t blocks = c->scales->dims[1], zero_bytes = tz_ceil_div(blocks * c->bits, 8);
    for (int64_t i = 0; i < c->scales->count; i++) {
        double zero = 1 << (c->bits - 1);
        if (zeros && zeros->dtype == TAZZA_UINT8) {
            const int64_t bit = i % blocks * c->bits;
            zero = (double)(tz_get_i64(zeros, i / blocks * zero_bytes + bit / 8) >> bit % 8 &
                            ((1 << c->bits) - 1));
        } else if (zeros) {
            zero = tz_get_f64(zeros, i);
        }
        ((float *)c->scales->data)[i] = (float)tz_get_f64(node->inputs[1]->constant, i);
        ((float *)c->zeros->data)[i] = (float)zero;
    }
    return true;
}

/* `flip` makes signed codes unsigned. Columns go in strips, so that both sides stay in cache. */
static const tz_data *pack_codes(tz_arena *arena, const coded *c, const uint8_t *from,
                                 bool transposed, int flip) {
    const int64_t dims[] = {c->columns, c->scales->dims[1] * c->block * c->bits / 8};
    const tz_data *packed = tz_tensor_create(arena, TAZZA_UINT8, 2, dims);
    const int64_t strip = transposed ? 1 : 64, down = transposed ? 1 : c->columns,
                  across = transposed ? c->depth : 1;
    const int mask = (1 << c->bits) - 1;
    for (int64_t first = 0; first < c->columns; first += strip) {
        for (int64_t k = 0, bit = 0; k < c->depth; k++, bit += c->bits) {
            uint8_t *to = (uint8_t *)packed->data + (bit >> 3);
            for (int64_t j = first; j < tz_min(first + strip, c->columns); j++)
                to[j * dims[1]] |=
                    (uint8_t)(((from[k * down + j * across] ^ flip) & mask) << (bit & 7));
        }
    }
    return packed;
}

/* `transposed` weights have a row for each column of the result. */
static bool read_linear(tz_arena *arena, const tz_node *node, bool transposed, coded *c) {
    if (!node || !has_constant_inputs(node)) return false;
    const tz_data *codes = node->inputs[0]->constant, *scales = node->inputs[1]->constant;
    const tz_data *zeros = tz_constant_of(tz_input(node, 2));
    const int64_t block = scales->count == 1 ? 0 : tz_attr_int(node, "block_size");
    if (codes->rank != 2 || codes->count < LEAST_WEIGHTS || !tz_is_integer(codes->dtype) ||
        block % 8 || block > INT32_MAX || (zeros && zeros->count != scales->count))
        return false;
    *c = (coded){.depth = codes->dims[transposed],
                 .columns = codes->dims[!transposed],
                 .bits = tz_dtype(codes->dtype)->bits};
    const bool along_depth = (tz_attr_int(node, "axis") & 1) == transposed;
    if ((c->bits != 4 && c->bits != 8) || (scales->count > 1 && along_depth != (block > 0)))
        return false;
    c->block = block && block < c->depth ? block : tz_round_up(c->depth, 8);
    create_parameters(arena, c);
    const int flip = (int)-tz_dtype_lowest(codes->dtype);
    for (int64_t i = 0, blocks = c->scales->dims[1]; i < c->scales->count; i++) {
        const int64_t at = scales->count == 1 ? 0
                           : transposed       ? i
                                              : i % blocks * c->columns + i / blocks;
        ((float *)c->scales->data)[i] = (float)tz_get_f64(scales, at);
        ((float *)c->zeros->data)[i] = (float)((zeros ? tz_get_f64(zeros, at) : 0) + flip);
    }
    c->codes = pack_codes(arena, c, codes->data, transposed, flip);
    tz_storage_evict(codes->storage, codes->data, tz_bytes(codes));
    return true;
}

bool tz_recognise_coded_product(tz_builder *b, tz_node *node, void *argument) {
    (void)argument;
    bool transposed = false;
    const tz_value *weights = tz_match_product(node, &transposed);
    coded c;
    if (!weights || node->op == &tz_op_conv || tz_rank_of(node->inputs[0]) < 1 ||
        !(read_linear(b->arena, tz_made_by(weights, &tz_op_dequantize_linear), transposed, &c) ||
          (!transposed &&
           read_blocks(b->arena, tz_made_by(weights, &tz_op_dequantize_n_bits), &c))))
        return false;
    tz_inputs inputs = TZ_IN(node->inputs[0], tz_emit_constant(b, c.codes),
                             tz_emit_constant(b, c.scales), tz_emit_constant(b, c.zeros));
    tz_value *y = tz_emit(b, inputs, "tazza.MatMulCoded K=%lld bits=%d block_size=%lld",
                          (long long)c.depth, (int)c.bits, (long long)c.block);
    return tz_become(node, tz_input(node, 2) ? tz_emit(b, TZ_IN(y, node->inputs[2]), "Add") : y);
}
