#include "ops/derivatives.h"

static void stop_gradient_expand(tz_builder *b, const tz_node *node) {
    tz_replace(node->outputs[0], tz_emit(b, TZ_IN(node->inputs[0]), "Identity"));
}

const tz_op tz_op_stop_gradient = {
    .name = "tazza.StopGradient",
    .schema = "(input: value) -> (output: value)",
    .doc = "Its input, which gets no gradient this way. An ONNX file has an Identity instead.",
    .flags = TZ_OP_ANY_RANK,
    .expand = stop_gradient_expand,
    .gradient = TZ_GRADIENT(tz_zero_gradient),
};
