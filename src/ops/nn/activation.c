#include "ops/nn/activation.h"

#include <math.h>
#include <strings.h>

#include "ops/math/elementwise.h"

enum {
    SIGMOID,
    TANH,
    RELU,
    SOFTSIGN,
    SOFTPLUS,
    LEAKY_RELU,
    THRESHOLDED_RELU,
    ELU,
    AFFINE,
    SCALED_TANH,
    HARD_SIGMOID,
    KIND_COUNT,
};

static const struct {
    char name[16];
    int parameter_count;
    float alpha, beta;
} kinds[KIND_COUNT] = {
    [SIGMOID] = {"sigmoid", 0, 0, 0},
    [TANH] = {"tanh", 0, 0, 0},
    [RELU] = {"relu", 0, 0, 0},
    [SOFTSIGN] = {"softsign", 0, 0, 0},
    [SOFTPLUS] = {"softplus", 0, 0, 0},
    [LEAKY_RELU] = {"leakyrelu", 1, 0.01F, 0},
    [THRESHOLDED_RELU] = {"thresholdedrelu", 1, 1, 0},
    [ELU] = {"elu", 1, 1, 0},
    [AFFINE] = {"affine", 2, 1, 0},
    [SCALED_TANH] = {"scaledtanh", 2, 1, 1},
    [HARD_SIGMOID] = {"hardsigmoid", 2, 0.2F, 0.5F},
};

static double next_parameter(const tz_attr *list, int64_t *used, double fallback) {
    return list && *used < list->count ? list->floats[(*used)++] : fallback;
}

const char *tz_gate_activations(const tz_node *node, int count, tz_gate_activation *out) {
    const tz_attr *alphas = tz_attr_find(node, "activation_alpha");
    const tz_attr *betas = tz_attr_find(node, "activation_beta");
    int64_t alphas_used = 0, betas_used = 0;
    for (int i = 0; i < count; i++) {
        const char *name = tz_attr_find(node, "activations")->strings[i].data;
        int kind = 0;
        while (kind < KIND_COUNT && strcasecmp(name, kinds[kind].name) != 0) kind++;
        if (kind == KIND_COUNT) return name;
        out[i] = (tz_gate_activation){.kind = kind};
        if (kinds[kind].parameter_count > 0)
            out[i].alpha = next_parameter(alphas, &alphas_used, kinds[kind].alpha);
        if (kinds[kind].parameter_count > 1)
            out[i].beta = next_parameter(betas, &betas_used, kinds[kind].beta);
    }
    return NULL;
}

tz_gate_activation tz_gate_default(bool sigmoid) {
    return (tz_gate_activation){.kind = sigmoid ? SIGMOID : TANH};
}

static double clamp_to_unit(double x) {
    if (x < 0) return 0;
    return x > 1 ? 1 : x;
}

double tz_gate_apply(const tz_gate_activation *f, double x) {
    switch (f->kind) {
    case SIGMOID: return 1 / (1 + exp(-x));
    case TANH: return tanh(x);
    case RELU: return x < 0 ? 0 : x;
    case SOFTSIGN: return x / (1 + fabs(x));
    case SOFTPLUS: return fmax(x, 0) + log1p(exp(-fabs(x)));
    case LEAKY_RELU: return x < 0 ? f->alpha * x : x;
    case THRESHOLDED_RELU: return x > f->alpha ? x : 0;
    case ELU: return x < 0 ? f->alpha * expm1(x) : x;
    case AFFINE: return f->alpha * x + f->beta;
    case SCALED_TANH: return f->alpha * tanh(f->beta * x);
    default: return clamp_to_unit(f->alpha * x + f->beta);
    }
}

tz_value *tz_gate_emit(tz_builder *b, const tz_gate_activation *f, tz_value *x) {
    switch (f->kind) {
    case SIGMOID: return tz_emit(b, TZ_IN(x), "Sigmoid");
    case TANH: return tz_emit(b, TZ_IN(x), "Tanh");
    case RELU: return tz_emit(b, TZ_IN(x), "Relu");
    case SOFTSIGN: return tz_emit(b, TZ_IN(x), "Softsign");
    case SOFTPLUS: return tz_emit(b, TZ_IN(x), "Softplus");
    case LEAKY_RELU: return tz_emit(b, TZ_IN(x), "LeakyRelu alpha=%a", f->alpha);
    case THRESHOLDED_RELU: return tz_emit(b, TZ_IN(x), "ThresholdedRelu alpha=%a", f->alpha);
    case ELU: return tz_emit(b, TZ_IN(x), "Elu alpha=%a", f->alpha);
    case AFFINE:
        x = tz_emit_scaled(b, x, f->alpha);
        return tz_emit(b, TZ_IN(x, tz_emit_scalar(b, x->fact->dtype, f->beta)), "Add");
    case SCALED_TANH:
        return tz_emit_scaled(b, tz_emit(b, TZ_IN(tz_emit_scaled(b, x, f->beta)), "Tanh"),
                              f->alpha);
    default: return tz_emit(b, TZ_IN(x), "HardSigmoid alpha=%a beta=%a", f->alpha, f->beta);
    }
}
