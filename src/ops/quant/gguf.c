/* DequantizePacked: the block formats of GGUF files. */
#include <math.h>

#include "ops/math/elementwise.h"
#include "ops/quant/gguf_codebooks.h"

/* Each format has a function that gives element i of a block, in float32 arithmetic. */
typedef struct block {
    const uint8_t *bytes;
    float scale, offset; /* two float16 fields, where the format has them */
} block;

static float half_at(const uint8_t *bytes) { return (float)tz_load_f64(TAZZA_FLOAT16, bytes, 0); }

/* `width` bits from bit `first` on, lowest first. */
static int bits_at(const uint8_t *bytes, int first, int width) {
    int window = bytes[first / 8];
    if (first % 8 + width > 8) window |= bytes[first / 8 + 1] << 8;
    return window >> first % 8 & ((1 << width) - 1);
}

/* Code i, where each run of `run` bytes holds `run` codes in its lowest bits, then as many in its
 * next bits, and so on. */
static int plane(const uint8_t *bytes, int width, int run, int i) {
    int planes = 8 / width;
    return bytes[i / (planes * run) * run + i % run] >> (i / run % planes * width) &
           ((1 << width) - 1);
}

static int signed_byte(uint8_t byte) { return (byte ^ 128) - 128; }
static float times(float scale, int code) { return scale * (float)code; }

/* ---- One scale for each block ---- */

static int five_bits(const uint8_t *bytes, int i) {
    return plane(bytes + 4, 4, 16, i) | bits_at(bytes, i, 1) << 4;
}

static float q1_0(const block *b, int i) {
    return bits_at(b->bytes + 2, i, 1) ? b->scale : -b->scale;
}
static float q2_0(const block *b, int i) {
    return times(b->scale, plane(b->bytes + 2, 2, 1, i) - 1);
}
static float q4_0(const block *b, int i) {
    return times(b->scale, plane(b->bytes + 2, 4, 16, i) - 8);
}
static float q4_1(const block *b, int i) {
    return times(b->scale, plane(b->bytes + 4, 4, 16, i)) + b->offset;
}
static float q5_0(const block *b, int i) {
    return times(b->scale, five_bits(b->bytes + 2, i) - 16);
}
static float q5_1(const block *b, int i) {
    return times(b->scale, five_bits(b->bytes + 4, i)) + b->offset;
}
static float q8_0(const block *b, int i) { return times(b->scale, signed_byte(b->bytes[2 + i])); }
static float q8_1(const block *b, int i) { return times(b->scale, signed_byte(b->bytes[4 + i])); }
static float q8_k(const block *b, int i) {
    return times((float)tz_load_f64(TAZZA_FLOAT32, b->bytes, 0), signed_byte(b->bytes[4 + i]));
}
static float tq2_0(const block *b, int i) { return times(b->scale, plane(b->bytes, 2, 32, i) - 1); }

/* A byte is a fraction of 256, whose first digits in base 3 are the codes. */
static float tq1_0(const block *b, int i) {
    static const struct {
        int element, byte, run;
    } parts[] = {{0, 0, 32}, {160, 32, 16}, {240, 48, 4}};
    static const int powers[] = {1, 3, 9, 27, 81};
    int part = (i >= parts[1].element) + (i >= parts[2].element);
    int at = i - parts[part].element, run = parts[part].run;
    int fraction = b->bytes[parts[part].byte + at % run] * powers[at / run] % 256;
    return times(b->scale, fraction * 3 / 256 - 1);
}

/* ---- A second scale for each 16 or 32 elements ---- */

static float q2_k(const block *b, int i) {
    int factors = b->bytes[i / 16];
    return times(times(b->scale, factors & 15), plane(b->bytes + 16, 2, 32, i)) -
           times(b->offset, factors >> 4);
}

static float q3_k(const block *b, int i) {
    int factor = plane(b->bytes + 96, 4, 8, i / 16) | plane(b->bytes + 104, 2, 4, i / 16) << 4;
    int code = plane(b->bytes + 32, 2, 32, i) | plane(b->bytes, 1, 32, i) << 2;
    return times(times(b->scale, factor - 32), code - 4);
}

/* Eight pairs of 6-bit factors lie in the 12 bytes from byte 4 on. */
static float with_factors(const block *b, int i, int code) {
    const uint8_t *at = b->bytes + 4 + i / 32 % 4;
    int scale = i < 128 ? at[0] & 63 : (at[8] & 15) | at[0] >> 6 << 4;
    int offset = i < 128 ? at[4] & 63 : at[8] >> 4 | at[4] >> 6 << 4;
    return times(times(b->scale, scale), code) - times(b->offset, offset);
}

static float q4_k(const block *b, int i) {
    return with_factors(b, i, plane(b->bytes + 16, 4, 32, i));
}
static float q5_k(const block *b, int i) {
    return with_factors(b, i, plane(b->bytes + 48, 4, 32, i) | plane(b->bytes + 16, 1, 32, i) << 4);
}

static float q6_k(const block *b, int i) {
    int code = plane(b->bytes, 4, 64, i) | plane(b->bytes + 128, 2, 32, i) << 4;
    return times(times(b->scale, signed_byte(b->bytes[192 + i / 16])), code - 32);
}

/* ---- Four bits that choose a level ---- */

static const int uneven_levels[] = {-127, -104, -83, -65, -49, -35, -22, -10,
                                    1,    13,   25,  38,  53,  69,  89,  113};
static const int doubled_e2m1[] = {0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, -12};

static float iq4_nl(const block *b, int i) {
    return times(b->scale, uneven_levels[plane(b->bytes + 2, 4, 16, i)]);
}

static float iq4_xs(const block *b, int i) {
    int factor = plane(b->bytes + 4, 4, 1, i / 32) | plane(b->bytes + 2, 2, 1, i / 32) << 4;
    return times(times(b->scale, factor - 32), uneven_levels[plane(b->bytes + 8, 4, 16, i)]);
}

static float mxfp4(const block *b, int i) {
    return times(ldexpf(1, b->bytes[0] - 128), doubled_e2m1[plane(b->bytes + 1, 4, 16, i)]);
}

static float nvfp4(const block *b, int i) {
    int byte = b->bytes[i / 16], exponent = byte >> 3 & 15, fraction = byte & 7;
    float scale = exponent ? ldexpf((float)(8 + fraction), exponent - 11) : (float)fraction / 1024;
    return times(byte == 127 ? 0 : scale, doubled_e2m1[plane(b->bytes + 4, 4, 8, i)]);
}

/* ---- Indices into codebooks of 4 or 8 elements ---- */

static float with_sign(float magnitude, int signs, int i) {
    return signs >> i % 8 & 1 ? -magnitude : magnitude;
}

/* Seven signs, and an eighth that makes the number of negatives even. */
static int even_signs(int seven) { return seven | __builtin_parity((unsigned)seven) << 7; }

static float two_bit_element(const block *b, int i, int entry, int factor, int signs) {
    static const int levels[] = {8, 25, 43, 0};
    float scale = b->scale * (0.5F + (float)factor) * 0.25F;
    return with_sign(times(scale, levels[entry >> i % 8 * 2 & 3]), signs, i);
}

static float iq2_xxs(const block *b, int i) {
    const uint8_t *group = b->bytes + 2 + i / 32 * 8;
    int eighth = i / 8 % 4;
    return two_bit_element(b, i, tz_iq2_xxs_codebook[group[eighth]], group[7] >> 4,
                           even_signs(bits_at(group + 4, 7 * eighth, 7)));
}

static float iq2_xs(const block *b, int i) {
    const uint8_t *word = b->bytes + 2 + i / 8 * 2;
    return two_bit_element(b, i, tz_iq2_xs_codebook[bits_at(word, 0, 9)],
                           plane(b->bytes + 66, 4, 1, i / 16), even_signs(word[1] >> 1));
}

static float iq2_s(const block *b, int i) {
    int index = b->bytes[2 + i / 8] | plane(b->bytes + 66, 2, 1, i / 8) << 8;
    return two_bit_element(b, i, tz_iq2_s_codebook[index], plane(b->bytes + 74, 4, 1, i / 16),
                           b->bytes[34 + i / 8]);
}

static float iq3_xxs(const block *b, int i) {
    static const int levels[] = {4, 12, 20, 28, 36, 44, 52, 62};
    const uint8_t *group = b->bytes + 66 + i / 32 * 4;
    int level = levels[tz_iq3_xxs_codebook[b->bytes[2 + i / 4]] >> i % 4 * 4 & 7];
    float scale = b->scale * (0.5F + (float)(group[3] >> 4)) * 0.5F;
    return with_sign(times(scale, level), even_signs(bits_at(group, i / 8 % 4 * 7, 7)), i);
}

static float iq3_s(const block *b, int i) {
    int index = b->bytes[2 + i / 4] | bits_at(b->bytes + 66, i / 4, 1) << 8;
    int level = 1 + 2 * (tz_iq3_s_codebook[index] >> i % 4 * 4 & 7);
    float scale = times(b->scale, 1 + 2 * plane(b->bytes + 106, 4, 1, i / 32));
    return with_sign(times(scale, level), b->bytes[74 + i / 8], i);
}

static float ternary_element(float scale, int i, int index, int factor, bool lowered) {
    static const float levels[] = {0, 1, -1, 0};
    float level = levels[tz_iq1_codebook[index] >> i % 8 * 2 & 3];
    return times(scale, 2 * factor + 1) * (level + (lowered ? -0.125F : 0.125F));
}

static float iq1_s(const block *b, int i) {
    const uint8_t *word = b->bytes + 34 + i / 32 * 2;
    int index = b->bytes[2 + i / 8] | bits_at(word, i / 8 % 4 * 3, 3) << 8;
    return ternary_element(b->scale, i, index, bits_at(word, 12, 3), word[1] >> 7);
}

/* The block's scale is spread over the top four bits of the four words of factors. */
static float iq1_m(const block *b, int i) {
    const uint8_t *words = b->bytes + 48;
    const uint8_t scale[] = {(uint8_t)(words[1] >> 4 | (words[3] & 240)),
                             (uint8_t)(words[5] >> 4 | (words[7] & 240))};
    int high = plane(b->bytes + 32, 4, 1, i / 8);
    return ternary_element(half_at(scale), i, b->bytes[i / 8] | (high & 7) << 8,
                           bits_at(words, i / 64 * 16 + i / 16 % 4 * 3, 3), high >> 3);
}

/* ---- The operator ---- */

typedef struct format {
    const char *name;
    float (*element)(const block *b, int i);
    int elements, bytes, scale_at, offset_at;
} format;

#define FORMAT(id, ...) \
    { "gguf:" #id, id, __VA_ARGS__ }

static const format formats[] = {
    FORMAT(q1_0, 128, 18, 0, 0),    FORMAT(q2_0, 64, 18, 0, 0),     FORMAT(q4_0, 32, 18, 0, 0),
    FORMAT(q4_1, 32, 20, 0, 2),     FORMAT(q5_0, 32, 22, 0, 0),     FORMAT(q5_1, 32, 24, 0, 2),
    FORMAT(q8_0, 32, 34, 0, 0),     FORMAT(q8_1, 32, 36, 0, 0),     FORMAT(q2_k, 256, 84, 80, 82),
    FORMAT(q3_k, 256, 110, 108, 0), FORMAT(q4_k, 256, 144, 0, 2),   FORMAT(q5_k, 256, 176, 0, 2),
    FORMAT(q6_k, 256, 210, 208, 0), FORMAT(q8_k, 256, 292, 0, 0),   FORMAT(iq1_s, 256, 50, 0, 0),
    FORMAT(iq1_m, 256, 56, 0, 0),   FORMAT(iq2_xxs, 256, 66, 0, 0), FORMAT(iq2_xs, 256, 74, 0, 0),
    FORMAT(iq2_s, 256, 82, 0, 0),   FORMAT(iq3_xxs, 256, 98, 0, 0), FORMAT(iq3_s, 256, 110, 0, 0),
    FORMAT(iq4_nl, 32, 18, 0, 0),   FORMAT(iq4_xs, 256, 136, 0, 0), FORMAT(tq1_0, 256, 54, 52, 0),
    FORMAT(tq2_0, 256, 66, 64, 0),  FORMAT(mxfp4, 32, 17, 0, 0),    FORMAT(nvfp4, 64, 36, 0, 0),
};

static const format *format_of(const tz_node *node) {
    for (size_t i = 0; i < TZ_COUNT(formats); i++)
        if (tz_attr_is(node, "format", formats[i].name)) return &formats[i];
    return NULL;
}

static tazza_status packed_infer(tz_infer *cx) {
    const format *f = format_of(cx->node);
    if (!f)
        return tz_infer_fail(cx, TAZZA_UNSUPPORTED, "the format \"%.80s\" is not known",
                             tz_attr_string(cx->node, "format"));
    TZ_TRY(tz_infer_rank(cx, 0, 1, 1));
    TZ_TRY(tz_infer_listed(cx, (tazza_dtype)tz_attr_int(cx->node, "output_dtype")));
    const tz_fact *y = cx->out[0];
    if (!y->rank || tz_dim_at(y, -1).value % f->elements)
        return tz_infer_fail(cx, TAZZA_BAD_SHAPE, "the last axis of %s is not whole blocks of %d",
                             tz_show(y).text, f->elements);
    tz_dim size = tz_dim_of(tz_fact_count(y) / f->elements * f->bytes);
    if (tz_unify(cx, &size, cx->in[0]->dims[0])) return TAZZA_OK;
    return tz_infer_fail(cx, TAZZA_BAD_SHAPE, "%s takes %s bytes in %s, but x is %s",
                         tz_show(y).text, tz_show_dim(size).text, f->name, tz_show(cx->in[0]).text);
}

static tazza_status packed_reference(const tz_call *call) {
    const format *f = format_of(call->node);
    const uint8_t *bytes = call->in[0]->data;
    for (int64_t at = 0; at < call->out[0]->count; at += f->elements, bytes += f->bytes) {
        block b = {bytes, half_at(bytes + f->scale_at), half_at(bytes + f->offset_at)};
        double values[256];
        for (int i = 0; i < f->elements; i++) values[i] = f->element(&b, i);
        tz_store_reals(call->out[0], at, f->elements, values);
    }
    return TAZZA_OK;
}

const tz_op tz_op_dequantize_packed = {
    .name = "DequantizePacked",
    .schema = "(x: uint8) -> (y: T); T: float",
    .attributes = "format: string, shape: ints, output_dtype: int = 1 (1|10|11|16)",
    .doc =
        "Decodes the bytes of a quantised GGUF tensor into the given shape. The format is "
        "\"gguf:\" and one of q1_0, q2_0, q4_0, q4_1, q5_0, q5_1, q8_0, q8_1, q2_k, q3_k, q4_k, "
        "q5_k, q6_k, q8_k, iq1_s, iq1_m, iq2_xxs, iq2_xs, iq2_s, iq3_xxs, iq3_s, iq4_nl, iq4_xs, "
        "tq1_0, tq2_0, mxfp4 and nvfp4.",
    .infer = packed_infer,
    .reference = packed_reference,
};
