/* A hint that lets a back end keep the gates of a recurrent layer for its gradient. */
#include "ops/support.h"

static void recall_expand(tz_builder *b, const tz_node *node) {
    tz_replace(node->outputs[0], tz_emit(b, TZ_IN(node->inputs[0]), "Identity"));
}

const tz_op tz_op_recall_gates = {
    .name = "tazza.RecallGates",
    .schema = "(gates: T, Y: T) -> (same: T); T: float",
    .attributes = "direction: int = 0 (0|1)",
    .doc =
        "Its first input, [steps, batch, gates * hidden]. That must be what the activations took "
        "in one direction of the RNN or LSTM that gave Y, so a back end may keep those from the "
        "forward pass instead of computing them again.",
    .infer = tz_infer_same,
    .reference = tz_reference_copy,
    .expand = recall_expand,
};
