/* Which layers have weights to quantise, and their codes. */
#include <math.h>
#include <string.h>

#include "passes/quantizer/parts.h"

/* Constants may lie unaligned in their file. */
static float float_at(const tz_data *floats, int64_t i) {
    float x;
    memcpy(&x, (const char *)floats->data + i * (int64_t)sizeof x, sizeof x);
    return x;
}

bool tz_all_finite(const tz_data *floats) {
    for (int64_t i = 0; i < floats->count; i++)
        if (!isfinite(float_at(floats, i))) return false;
    return true;
}

const char *tz_read_layer(const tz_node *node, tz_quantization mode, tz_layer *out) {
    const bool is_conv = node->op == &tz_op_conv;
    bool transposed = false;
    const tz_value *weights = tz_match_product(node, &transposed);
    const tz_data *w = tz_constant_of(weights);
    if (!weights) return "transA, alpha or beta is set, or the input's rank is unknown";
    if (tz_made_by(weights, &tz_op_dequantize_linear)) return "already quantised";
    if (!w) return "no constant weights";
    if (w->dtype != TAZZA_FLOAT32) return "not float32";
    if (is_conv && mode == TZ_QUANTIZE_DYNAMIC) return "only int8 quantises convolutions";
    if (is_conv && w->rank > 4) return "over two spatial axes";
    if (!w->count || (!is_conv && w->rank != 2)) return "the weights are not a matrix";
    if (!tz_all_finite(w)) return "the weights hold NaN or infinity";
    const int axis = !is_conv && !transposed;
    *out = (tz_layer){weights, axis, w->dims[axis]};
    return NULL;
}

tz_value *tz_name_after(tz_arena *arena, tz_value *value, const tz_value *source,
                        const char *suffix) {
    if (source->name) value->name = tz_format(arena, "%s_%s", source->name, suffix);
    return value;
}

static const tz_data *find_scales(tz_arena *arena, const tz_layer *layer, const double *floors) {
    const tz_data *w = layer->weights->constant;
    const int64_t inner = tz_dims_product(w->dims, layer->axis + 1, w->rank);
    const tz_data *scales = tz_tensor_create(arena, TAZZA_FLOAT32, 1, &layer->channels);
    float *most = scales->data;
    for (int64_t at = 0; at < w->count;)
        for (int64_t c = 0; c < layer->channels; c++)
            for (int64_t i = 0; i < inner; i++, at++)
                if (fabsf(float_at(w, at)) > most[c]) most[c] = fabsf(float_at(w, at));
    for (int64_t c = 0; c < layer->channels; c++)
        most[c] = (float)fmax(fmax(most[c] / INT8_MAX, TZ_LEAST_SCALE), floors ? floors[c] : 0);
    return scales;
}

static const tz_data *find_codes(tz_arena *arena, const tz_layer *layer, const float *scales,
                                 bool transpose) {
    const tz_data *w = layer->weights->constant;
    const int64_t inner = tz_dims_product(w->dims, layer->axis + 1, w->rank);
    const int64_t swapped[] = {inner, layer->channels};
    const tz_data *codes =
        tz_tensor_create(arena, TAZZA_INT8, w->rank, transpose ? swapped : w->dims);
    for (int64_t at = 0; at < w->count;)
        for (int64_t c = 0; c < layer->channels; c++)
            for (int64_t i = 0; i < inner; i++, at++)
                ((int8_t *)codes->data)[transpose ? i * layer->channels + c : at] =
                    (int8_t)lrintf(float_at(w, at) / scales[c]);
    tz_storage_evict(w->storage, w->data, tz_bytes(w));
    return codes;
}

static bool meets_floors(const tz_coded_weights *coded, const double *floors) {
    for (int64_t c = 0; coded && floors && c < coded->scales->constant->count; c++)
        if (float_at(coded->scales->constant, c) < (float)floors[c]) return false;
    return coded != NULL;
}

tz_coded_weights tz_code_weights(tz_quantizer *q, const tz_layer *layer, const double *floors,
                                 bool by_columns) {
    tz_builder *b = &q->b;
    const tz_value *w = layer->weights;
    const bool transpose = by_columns && layer->axis == 0;
    int key[] = {w->id, layer->axis, false};
    tz_coded_weights *coded = tz_table_get(&q->weights, key, sizeof key);
    if (transpose && meets_floors(coded, floors)) /* a table that is the last layer too */
        return (tz_coded_weights){tz_emit(b, TZ_IN(coded->codes), "Transpose perm=[1,0]"),
                                  coded->scales, coded->zeros};
    key[2] = transpose;
    coded = tz_table_get(&q->weights, key, sizeof key);
    if (meets_floors(coded, floors)) return *coded;

    const tz_data *scales = find_scales(b->arena, layer, floors);
    const tz_data *codes = find_codes(b->arena, layer, scales->data, transpose);
    const tz_data *zeros = tz_tensor_create(b->arena, TAZZA_INT8, 1, &layer->channels);
    coded = TZ_NEW(b->arena, tz_coded_weights, 1);
    coded->codes = tz_name_after(b->arena, tz_emit_constant(b, codes), w, "quantized");
    coded->scales = tz_name_after(b->arena, tz_emit_constant(b, scales), w, "scale");
    coded->zeros = tz_name_after(b->arena, tz_emit_constant(b, zeros), w, "zero_point");
    tz_table_put(&q->weights, key, sizeof key, coded);
    return *coded;
}
