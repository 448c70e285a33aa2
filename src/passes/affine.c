/* A scale and a shift for each channel, folded into the weights of the layer before. */
#include <math.h>
#include <string.h>

#include "passes/rules.h"

enum { MAX_SHARED_BYTES = 1 << 20 }; /* of weights that others read too, and so must stay */

/* x * scale + shift along axis 1. */
typedef struct affine {
    tz_value *x;
    int64_t channels;
    double *scale, *shift;
} affine;

/* Starts as the identity. It is paid for with the constants that it will become. */
static bool start_affine(const tz_pass *pass, tz_value *x, int64_t channels, affine *a) {
    if (!tz_spend(pass, channels * 2 * (int64_t)(sizeof(double) + sizeof(float)))) return false;
    *a = (affine){x, channels, TZ_NEW(pass->scratch, double, channels),
                  TZ_NEW(pass->scratch, double, channels)};
    for (int64_t c = 0; c < channels; c++) a->scale[c] = 1;
    return true;
}

static bool is_finite(const affine *a) {
    for (int64_t c = 0; c < a->channels; c++)
        if (!isfinite((float)a->scale[c]) || !isfinite((float)a->shift[c])) return false;
    return true;
}

static bool is_affine(const tz_node *norm) {
    return !tz_attr_int(norm, "training_mode") && !tz_uses_later_outputs(norm) &&
           tz_rank_of(norm->inputs[0]) >= 2 && norm->inputs[0]->fact->dtype == TAZZA_FLOAT32;
}

static bool match_batch_norm(const tz_pass *pass, const tz_node *node, affine *a) {
    const tz_data *p[4]; /* scale, shift, mean, variance */
    for (int i = 0; i < 4; i++) {
        p[i] = tz_constant_of(node->inputs[1 + i]);
        if (!p[i] || p[i]->rank != 1 || p[i]->count != p[0]->count) return false;
    }
    if (!start_affine(pass, node->inputs[0], p[0]->count, a)) return false;
    double epsilon = tz_attr_float(node, "epsilon");
    for (int64_t c = 0; c < a->channels; c++) {
        a->scale[c] = tz_get_f64(p[0], c) / sqrt(tz_get_f64(p[3], c) + epsilon);
        a->shift[c] = tz_get_f64(p[1], c) - tz_get_f64(p[2], c) * a->scale[c];
    }
    return is_finite(a);
}

/* True if broadcasting `data` to `rank` axes varies it along axis 1 at most. */
static bool is_per_channel(const tz_data *data, int rank, int64_t channels) {
    if (!data || data->rank > rank) return false;
    int axis = data->rank - rank + 1;
    return data->count == 1 ||
           (data->count == channels && axis >= 0 && data->dims[axis] == channels);
}

static double at_channel(const tz_data *data, int64_t channel) {
    return tz_get_f64(data, data->count == 1 ? 0 : channel);
}

/* A layer's weights as [outer, channels / groups, inner], where `outer` is split among the groups.
 */
typedef struct layer {
    tz_node *node;
    const tz_data *weights, *bias;
    int64_t channels, groups, outer;
} layer;

static bool match_layer(tz_value *x, layer *l) {
    tz_node *node = x->uses == 1 ? x->producer : NULL;
    if (!node ||
        (node->op != &tz_op_conv && node->op != &tz_op_conv_transpose && node->op != &tz_op_gemm))
        return false;
    const tz_data *w = tz_constant_of(node->inputs[1]), *bias = tz_constant_of(tz_input(node, 2));
    if (!w || w->dtype != TAZZA_FLOAT32 || w->rank < 2 || !w->count || (tz_input(node, 2) && !bias))
        return false;
    *l = (layer){node, w, bias, .channels = w->dims[0], .groups = 1, .outer = 1};
    if (node->op == &tz_op_conv_transpose) l->groups = tz_attr_int(node, "group");
    if (l->groups < 1 || w->dims[0] % l->groups) return false;
    if (node->op != &tz_op_conv && !tz_attr_int(node, "transB")) {
        l->outer = w->dims[0];
        l->channels = w->dims[1] * l->groups;
    }
    if (node->op == &tz_op_gemm && w->rank != 2) return false;
    return !bias || (node->op == &tz_op_gemm ? is_per_channel(bias, 2, l->channels)
                                             : bias->rank == 1 && bias->count == l->channels);
}

static bool match_arithmetic(const tz_pass *pass, const tz_node *node, layer *l, affine *a) {
    const tz_op *op = node->op;
    if (op != &tz_op_mul && op != &tz_op_add && op != &tz_op_sub && op != &tz_op_div) return false;
    int side = node->inputs[0]->constant && (op == &tz_op_mul || op == &tz_op_add);
    const tz_data *operand = tz_constant_of(node->inputs[!side]);
    if (!operand || !match_layer(node->inputs[side], l) ||
        !is_per_channel(operand, l->weights->rank, l->channels))
        return false;
    if (!start_affine(pass, node->inputs[side], l->channels, a)) return false;
    for (int64_t c = 0; c < l->channels; c++) {
        double v = at_channel(operand, c);
        if (op == &tz_op_mul || op == &tz_op_div)
            a->scale[c] = op == &tz_op_mul ? v : 1 / v;
        else
            a->shift[c] = op == &tz_op_add ? v : -v;
    }
    return is_finite(a);
}

/* `from` may be unaligned. The blocks have a fixed size so that they become vector code. */
static void scale_run(float *to, const char *from, int64_t count, float scale) {
    enum { BLOCK = 8 };
    float block[BLOCK];
    int64_t i = 0;
    for (; i + BLOCK <= count; i += BLOCK) {
        memcpy(block, from + i * (int64_t)sizeof *to, sizeof block);
        for (int j = 0; j < BLOCK; j++) block[j] *= scale;
        memcpy(to + i, block, sizeof block);
    }
    for (; i < count; i++) {
        memcpy(block, from + i * (int64_t)sizeof *to, sizeof *to);
        to[i] = block[0] * scale;
    }
}

static const tz_data *scale_weights(tz_arena *arena, const layer *l, const double *scale) {
    const tz_data *w = l->weights;
    tz_data *scaled = tz_tensor_create(arena, w->dtype, w->rank, w->dims);
    int64_t width = l->channels / l->groups, inner = w->count / l->outer / width, at = 0;
    for (int64_t row = 0; row < l->outer; row++) {
        const double *own = scale + row / (l->outer / l->groups) * width;
        for (int64_t c = 0; c < width; c++, at += inner)
            scale_run((float *)scaled->data + at,
                      (const char *)w->data + at * (int64_t)sizeof(float), inner, (float)own[c]);
    }
    tz_storage_evict(w->storage, w->data, tz_bytes(w));
    return scaled;
}

static bool fold_into(tz_builder *b, const tz_pass *pass, const layer *l, const affine *a) {
    bool scales = false;
    for (int64_t c = 0; c < l->channels; c++) scales |= a->scale[c] != 1;
    int64_t bytes = (int64_t)tz_bytes(l->weights);
    if (scales) {
        if ((l->node->inputs[1]->uses > 1 && bytes > MAX_SHARED_BYTES) || !tz_spend(pass, bytes))
            return false;
        tz_set_input(b->arena, l->node, 1,
                     tz_emit_constant(b, scale_weights(b->arena, l, a->scale)));
    }
    bool is_gemm = l->node->op == &tz_op_gemm;
    double beta = is_gemm ? tz_attr_float(l->node, "beta") : 1;
    tz_data *bias = tz_tensor_create(b->arena, TAZZA_FLOAT32, 1, &l->channels);
    for (int64_t c = 0; c < l->channels; c++) {
        double old = l->bias && beta != 0 ? beta * at_channel(l->bias, c) : 0;
        ((float *)bias->data)[c] = (float)(old * a->scale[c] + a->shift[c]);
    }
    tz_set_input(b->arena, l->node, 2, tz_emit_constant(b, bias));
    if (is_gemm) tz_attr_set(b->arena, l->node, (tz_attr){"beta", TZ_ATTR_FLOAT, 0, {.f = 1}});
    return true;
}

static tz_value *emit_channels(tz_builder *b, const affine *a, const double *values) {
    int rank = tz_rank_of(a->x) - 1;
    int64_t dims[TZ_MAX_RANK] = {a->channels};
    for (int axis = 1; axis < rank; axis++) dims[axis] = 1;
    tz_data *data = tz_tensor_create(b->arena, TAZZA_FLOAT32, rank, dims);
    tz_narrow_f64(data, values);
    return tz_emit_constant(b, data);
}

/* Parameters that only a run knows cannot be folded, but the arithmetic can still be fused. */
static bool spell_out_batch_norm(tz_builder *b, tz_node *node) {
    tz_value *x = node->inputs[0], *p[4]; /* scale, shift, mean, variance */
    const tz_dim channels = x->fact->dims[1];
    bool varies = false;
    for (int i = 0; i < 4; i++) {
        p[i] = node->inputs[1 + i];
        varies |= !tz_constant_of(p[i]);
        if (p[i]->fact->dtype != TAZZA_FLOAT32 || tz_rank_of(p[i]) != 1 ||
            !tz_dim_is_const(channels) || !tz_dim_is(p[i]->fact->dims[0], channels.value))
            return false;
    }
    if (!varies) return false;
    tz_value *epsilon = tz_emit_scalar(b, TAZZA_FLOAT32, tz_attr_float(node, "epsilon"));
    tz_value *deviation = tz_emit(b, TZ_IN(tz_emit(b, TZ_IN(p[3], epsilon), "Add")), "Sqrt");
    tz_value *factor = tz_emit(b, TZ_IN(p[0], deviation), "Div");
    int64_t dims[TZ_MAX_RANK] = {channels.value};
    for (int axis = 1; axis < tz_rank_of(x) - 1; axis++) dims[axis] = 1;
    tz_value *shape = tz_emit_ints(b, dims, tz_rank_of(x) - 1);
    x = tz_emit(b, TZ_IN(x, tz_emit(b, TZ_IN(p[2], shape), "Reshape")), "Sub");
    x = tz_emit(b, TZ_IN(x, tz_emit(b, TZ_IN(factor, shape), "Reshape")), "Mul");
    return tz_become(node, tz_emit(b, TZ_IN(x, tz_emit(b, TZ_IN(p[1], shape), "Reshape")), "Add"));
}

bool tz_fold_affine(tz_builder *b, tz_node *node, void *argument) {
    const tz_pass *pass = argument;
    layer l;
    affine a;
    if (node->op != &tz_op_batch_normalization)
        return match_arithmetic(pass, node, &l, &a) && fold_into(b, pass, &l, &a) &&
               tz_absorb(l.node, node);
    if (!is_affine(node)) return false;
    if (!match_batch_norm(pass, node, &a)) return spell_out_batch_norm(b, node);
    if (match_layer(a.x, &l) && l.channels == a.channels && fold_into(b, pass, &l, &a))
        return tz_absorb(l.node, node);
    /* Broadcasting would accept a single channel, which the normalisation refuses. */
    if (!tz_dim_is(a.x->fact->dims[1], a.channels)) return false;
    tz_value *scaled = tz_emit(b, TZ_IN(a.x, emit_channels(b, &a, a.scale)), "Mul");
    return tz_become(node, tz_emit(b, TZ_IN(scaled, emit_channels(b, &a, a.shift)), "Add"));
}
