#include "formats/caffe2/context.h"

static void leaky_relu(tz_c2_context *c) {
    c->out[0] =
        tz_emit(c->b, TZ_IN(c->in[0]), "LeakyRelu alpha=%a", tz_c2_float(c, "alpha", 0.01F));
}

static const tz_c2_schema schemas[] = {
    {
        .name = "LeakyRelu",
        .signature = "(X: float32) -> (Y: float32)",
        .in_place = "0>0",
        .doc = "x where it is positive, else alpha * x.",
        .arguments = "alpha: float = 0.01: the slope below zero\n",
        .example = "X = float32([1, -2])\n"
                   "Y = LeakyRelu(X, alpha=0.5)\n"
                   "Y == float32([1, -1])\n",
        .translate = leaky_relu,
        .any_rank = true,
    },
};

TZ_C2_FAMILY(activations, "Activations", schemas);
