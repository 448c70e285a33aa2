/* Small codes as streams of bits. A group of codes is one number, with the first as its lowest
 * digit, and groups follow each other from the lowest bit of the first word. */
#include <string.h>

#include "ops/reduce/lines.h"

typedef struct packing {
    uint64_t radix, limit; /* a group's number is below `limit` */
    int64_t group_size;
    int width; /* bits for each group; 0 if the attributes are wrong */
} packing;

static packing packing_of(const tz_node *node) {
    int64_t radix = tz_attr_int(node, "radix"), size = tz_attr_int(node, "group_size");
    if (tz_attr_find(node, "bits")) {
        int64_t bits = tz_attr_int(node, "bits");
        if (bits < 1 || bits > 8 || tz_attr_find(node, "radix") || tz_attr_find(node, "group_size"))
            return (packing){0};
        radix = 1 << bits;
        size = 1;
    }
    if (radix < 2 || radix > 256 || size < 1) return (packing){0};
    int64_t limit = 1;
    for (int64_t i = 0; i < size; i++)
        if (__builtin_mul_overflow(limit, radix, &limit)) return (packing){0};
    return (packing){(uint64_t)radix, (uint64_t)limit, size,
                     64 - __builtin_clzll((uint64_t)limit - 1)};
}

/* Checks the attributes, and gives the words that `count` codes take. */
static tazza_status infer_words(tz_infer *cx, tz_dim count, tazza_dtype word, tz_dim *words) {
    packing p = packing_of(cx->node);
    if (!p.width)
        return tz_infer_fail(cx, TAZZA_BAD_MODEL,
                             "it needs either bits from 1 to 8, or a radix from 2 to 256 and a "
                             "positive group_size whose power fits in int64");
    tz_dim groups = tz_dim_ceil_div(cx->arena, count, tz_dim_of(p.group_size));
    tz_dim bits = tz_dim_mul(cx->arena, groups, tz_dim_of(p.width));
    *words = tz_dim_ceil_div(cx->arena, bits, tz_dim_of(tz_dtype(word)->bits));
    return TAZZA_OK;
}

static tazza_status infer_resized(tz_infer *cx, tazza_dtype dtype, int axis, tz_dim size) {
    tz_dim dims[TZ_MAX_RANK];
    for (int i = 0; i < cx->in[0]->rank; i++) dims[i] = i == axis ? size : cx->in[0]->dims[i];
    return tz_infer_tensor(cx, 0, dtype, cx->in[0]->rank, dims);
}

/* One line of words, as a stream of bits. */
typedef struct stream {
    uint8_t *first;
    int64_t word_size, step, bit;
} stream;

static stream stream_of(const tz_data *words, tz_lines lines, int64_t line) {
    int64_t size = (int64_t)tazza_dtype_size(words->dtype);
    return (stream){tz_element(words, tz_line_start(lines, line)), size, lines.step * size, 0};
}

static uint8_t *current_byte(const stream *s) {
    int64_t byte = s->bit / 8;
    return s->first + byte / s->word_size * s->step + byte % s->word_size;
}

static int axis_of(const tz_call *call) {
    return tz_axis(tz_attr_int(call->node, "axis"), call->in[0]->rank);
}

/* ---- Pack ---- */

static tazza_status pack_infer(tz_infer *cx) {
    tazza_dtype word = (tazza_dtype)tz_attr_int(cx->node, "output_type");
    tz_dim words = {0};
    int axis;
    TZ_TRY(tz_infer_axis(cx, tz_attr_int(cx->node, "axis"), cx->in[0]->rank, &axis));
    TZ_TRY(infer_words(cx, cx->in[0]->dims[axis], word, &words));
    return infer_resized(cx, word, axis, words);
}

static tazza_status pack_reference(const tz_call *call) {
    const tz_data *x = call->in[0], *y = call->out[0];
    packing p = packing_of(call->node);
    tz_lines from = tz_lines_of(x, axis_of(call)), to = tz_lines_of(y, axis_of(call));
    memset(y->data, 0, tz_bytes(y));
    for (int64_t line = 0; line < from.count; line++) {
        const uint8_t *codes = tz_element(x, tz_line_start(from, line));
        stream s = stream_of(y, to, line);
        for (int64_t start = 0; start < from.length; start += p.group_size) {
            uint64_t number = 0;
            for (int64_t i = tz_min(start + p.group_size, from.length) - 1; i >= start; i--) {
                if (codes[i * from.step] >= p.radix)
                    return tz_call_fail(call, TAZZA_BAD_DATA, "the code %d is not below %d",
                                        codes[i * from.step], (int)p.radix);
                number = number * p.radix + codes[i * from.step];
            }
            for (int k = 0; k < p.width; k++, s.bit++)
                *current_byte(&s) |= (uint8_t)((number >> k & 1) << s.bit % 8);
        }
    }
    return TAZZA_OK;
}

#define PACKING_ATTRIBUTES "axis: int = -1, bits?: int, radix?: int, group_size?: int"

const tz_op tz_op_pack = {
    .name = "Pack",
    .schema = "(X: uint8) -> (Y: TStorage); TStorage: uint8|uint32",
    .attributes = PACKING_ATTRIBUTES ", output_type: int = 2 (2|12)",
    .doc = "Packs the codes along an axis into words, lowest bit first. A code takes `bits` bits; "
           "or each group_size codes are the digits of a number in base radix, which takes as few "
           "bits as it can.",
    .infer = pack_infer,
    .reference = pack_reference,
};

/* ---- Unpack ---- */

static tazza_status unpack_infer(tz_infer *cx) {
    const tz_fact *x = cx->in[0];
    tz_dim words = {0};
    int axis;
    TZ_TRY(tz_infer_single(cx, 1));
    TZ_TRY(tz_infer_axis(cx, tz_attr_int(cx->node, "axis"), x->rank, &axis));
    tz_dim count = tz_fact_element(cx->in[1], 0);
    TZ_TRY(infer_words(cx, count, x->dtype, &words));
    if (!tz_unify(cx, &words, x->dims[axis]))
        return tz_infer_fail(cx, TAZZA_BAD_SHAPE, "%s codes take %s words, unlike axis %d of %s",
                             tz_show_dim(count).text, tz_show_dim(words).text, axis,
                             tz_show(x).text);
    return infer_resized(cx, TAZZA_UINT8, axis, count);
}

static tazza_status unpack_reference(const tz_call *call) {
    const tz_data *x = call->in[0], *y = call->out[0];
    packing p = packing_of(call->node);
    tz_lines from = tz_lines_of(x, axis_of(call)), to = tz_lines_of(y, axis_of(call));
    for (int64_t line = 0; line < to.count; line++) {
        uint8_t *codes = tz_element(y, tz_line_start(to, line));
        stream s = stream_of(x, from, line);
        for (int64_t start = 0; start < to.length; start += p.group_size) {
            uint64_t number = 0;
            for (int k = 0; k < p.width; k++, s.bit++)
                number |= (uint64_t)(*current_byte(&s) >> s.bit % 8 & 1) << k;
            if (number >= p.limit)
                return tz_call_fail(call, TAZZA_BAD_DATA, "the group %llu is not below %llu",
                                    (unsigned long long)number, (unsigned long long)p.limit);
            for (int64_t i = start; i < tz_min(start + p.group_size, to.length); i++) {
                codes[i * to.step] = (uint8_t)(number % p.radix);
                number /= p.radix;
            }
        }
    }
    return TAZZA_OK;
}

const tz_op tz_op_unpack = {
    .name = "Unpack",
    .schema = "(X: uint8|uint32, count: int64) -> (Y: uint8)",
    .attributes = PACKING_ATTRIBUTES,
    .doc = "The reverse of Pack, giving `count` codes along the axis.",
    .shape_inputs = TZ_INPUT(1),
    .infer = unpack_infer,
    .reference = unpack_reference,
};
