/* From one element type to another. */
#include <math.h>

#include "formats/tflite/translations.h"

tz_value *tz_tfl_dequantize(tz_builder *b, tz_tfl_node *n) { return tz_tfl_real(b, n->in[0]); }

tz_value *tz_tfl_requantize(tz_builder *b, tz_tfl_node *n) {
    const tz_tfl_tensor *x = n->in[0], *y = n->out[0];
    if (!y->scale) return REFUSE(b, TAZZA_BAD_MODEL, "its result has no scale");
    if (!x->scale || x->scales.count > 1) return tz_tfl_quantize(b, tz_tfl_real(b, x), y);
    tz_value *centred = tz_tfl_centred(b, x);
    if (x->scale != y->scale) centred = tz_tfl_rescale(b, centred, (double)x->scale / y->scale);
    return tz_tfl_encode(b, centred, y, (tz_tfl_bounds){-INFINITY, INFINITY});
}

/* Rounds to a grid between two bounds, which are moved so that zero lies on it. */
tz_value *tz_tfl_fake_quant(tz_builder *b, tz_tfl_node *n) {
    enum { LOW, HIGH, BITS, NARROW };
    const int bits = tz_tfl_int(n, BITS, 0);
    const float low = tz_flat_float(n->options, LOW), high = tz_flat_float(n->options, HIGH);
    if (bits < 2 || bits > 16 || !(low < high))
        return REFUSE(b, TAZZA_BAD_MODEL, "it has %d bits for the range from %g to %g", bits, low,
                      high);
    const float first = tz_tfl_byte(n, NARROW) != 0, last = (float)((1 << bits) - 1);
    const float step = (high - low) / (last - first);
    const float zero = roundf(fminf(fmaxf(first - low / step, first), last));
    const float bottom = (first - zero) * step;
    tz_value *y = tz_tfl_clip(b, n->in[0]->value, bottom, (last - zero) * step);
    y = tz_tfl_with(b, "Mul", tz_tfl_with(b, "Sub", y, bottom), 1 / step);
    y = APPLY(b, "Floor", tz_tfl_nudge(b, y));
    return tz_tfl_with(b, "Add", tz_tfl_with(b, "Mul", y, step), bottom);
}

/* ---- Bits ---- */

static tz_value *bits_as(tz_builder *b, tz_value *x, tazza_dtype dtype) {
    return x->fact->dtype == dtype ? x : tz_emit(b, TZ_IN(x), "BitCast to=%d", dtype);
}

static tazza_dtype unsigned_like(tazza_dtype dtype) {
    const size_t size = tazza_dtype_size(dtype);
    return size == 1   ? TAZZA_UINT8
           : size == 2 ? TAZZA_UINT16
           : size == 4 ? TAZZA_UINT32
                       : TAZZA_UINT64;
}

/* Part `index` of each element, as a narrower type. */
static tz_value *part_of(tz_builder *b, tz_value *x, int index, tazza_dtype dtype) {
    x = bits_as(b, x, unsigned_like(x->fact->dtype));
    if (index) x = tz_tfl_with(b, "BitShift direction=RIGHT", x, index * tz_dtype(dtype)->bits);
    return bits_as(b, tz_emit_as(b, x, unsigned_like(dtype)), dtype);
}

/* The last axis of `x` holds the parts of one element of a wider type. */
static tz_value *join_parts(tz_builder *b, tz_value *x, int count, tazza_dtype dtype) {
    const int bits = tz_dtype(x->fact->dtype)->bits;
    x = tz_emit_as(b, bits_as(b, x, unsigned_like(x->fact->dtype)), unsigned_like(dtype));
    tz_value *y = NULL;
    for (int i = 0; i < count; i++) {
        tz_value *part = APPLY(b, "Gather axis=-1", x, tz_emit_scalar(b, TAZZA_INT64, i));
        y = i ? APPLY(b, "BitwiseOr", y, tz_tfl_with(b, "BitShift direction=LEFT", part, i * bits))
              : part;
    }
    return bits_as(b, y ? y : x, dtype);
}

tz_value *tz_tfl_bitcast(tz_builder *b, tz_tfl_node *n) {
    tz_value *x = n->in[0]->value, *parts[8];
    const tazza_dtype to = n->out[0]->dtype;
    const int from_size = (int)tazza_dtype_size(n->in[0]->dtype),
              to_size = (int)tazza_dtype_size(to);
    if (from_size > 8 || to_size > 8 || !to_size)
        return REFUSE(b, TAZZA_UNSUPPORTED, "its types must have 1 to 8 bytes");
    if (from_size == to_size) return bits_as(b, x, to);
    if (from_size < to_size && tz_tfl_size(x, -1) != to_size / from_size)
        return REFUSE(b, TAZZA_BAD_SHAPE, "the last axis of %s does not make one %s",
                      tz_show(x->fact).text, tz_dtype(to)->name);
    if (from_size < to_size) return join_parts(b, x, to_size / from_size, to);
    for (int i = 0; i < from_size / to_size; i++)
        parts[i] = APPLY(b, "Unsqueeze", part_of(b, x, i, to), TZ_INTS(b, -1));
    return tz_emit(b, (tz_inputs){parts, from_size / to_size}, "Concat axis=-1");
}

/* ---- Complex numbers, which are pairs of floats joined by their bits ---- */

static tz_value *component(tz_builder *b, const tz_tfl_node *n, int index) {
    if (n->in[0]->dtype == TAZZA_COMPLEX64)
        return part_of(b, n->in[0]->value, index, TAZZA_FLOAT32);
    return REFUSE(b, TAZZA_UNSUPPORTED, "its input must be complex64");
}

tz_value *tz_tfl_real_part(tz_builder *b, tz_tfl_node *n) { return component(b, n, 0); }
tz_value *tz_tfl_imaginary_part(tz_builder *b, tz_tfl_node *n) { return component(b, n, 1); }

tz_value *tz_tfl_complex_abs(tz_builder *b, tz_tfl_node *n) {
    tz_value *x = component(b, n, 0), *y = component(b, n, 1);
    return APPLY(b, "Sqrt", APPLY(b, "Add", APPLY(b, "Mul", x, x), APPLY(b, "Mul", y, y)));
}

tz_value *tz_tfl_rfft_2d(tz_builder *b, tz_tfl_node *n) {
    int64_t lengths[2];
    if (!tz_tfl_has_rank(b, n, 0, 2, TZ_MAX_RANK) || !tz_tfl_has_ints(b, n, 1, lengths, 2, NULL))
        return NULL;
    tz_value *y =
        APPLY(b, "Unsqueeze", tz_emit_as(b, n->in[0]->value, TAZZA_FLOAT32), TZ_INTS(b, -1));
    y = APPLY(b, "DFT onesided=1", y, tz_emit_scalar(b, TAZZA_INT64, (double)lengths[1]));
    if (lengths[0] != 1 || tz_tfl_size(y, -3) != 1)
        y = APPLY(b, "DFT", y, tz_emit_scalar(b, TAZZA_INT64, (double)lengths[0]),
                  tz_emit_scalar(b, TAZZA_INT64, -3));
    return join_parts(b, y, 2, TAZZA_COMPLEX64);
}

tz_value *tz_tfl_cast(tz_builder *b, tz_tfl_node *n) {
    tz_value *x = n->in[0]->value;
    const tazza_dtype from = n->in[0]->dtype, to = n->out[0]->dtype;
    if (from == to) return x;
    if (to != TAZZA_COMPLEX64)
        return tz_emit_as(b, from == TAZZA_COMPLEX64 ? component(b, n, 0) : x, to);
    x = bits_as(b, tz_emit_as(b, x, TAZZA_FLOAT32), TAZZA_UINT32);
    return bits_as(b, tz_emit_as(b, x, TAZZA_UINT64), to);
}
