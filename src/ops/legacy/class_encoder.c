/* The first LabelEncoder, whose direction is set by the type of its input. */
#include "ops/support.h"

static void class_encoder_expand(tz_builder *b, const tz_node *node) {
    bool encodes = node->inputs[0]->fact->dtype == TAZZA_STRING;
    tz_attr classes = *tz_attr_find(node, "classes_strings");
    int64_t *places = TZ_NEW(b->arena, int64_t, classes.count);
    for (int64_t i = 0; i < classes.count; i++) places[i] = i;
    classes.name = encodes ? "keys_strings" : "values_strings";

    tz_node *encoder = tz_node_create(b->arena, b->graph, &tz_op_label_encoder, node->inputs, 1, 1);
    tz_attr_set(b->arena, encoder, classes);
    tz_attr_set(b->arena, encoder,
                (tz_attr){.name = encodes ? "values_int64s" : "keys_int64s",
                          .type = TZ_ATTR_INTS,
                          .count = classes.count,
                          .ints = places});
    tz_attr_set(b->arena, encoder,
                *tz_attr_find(node, encodes ? "default_int64" : "default_string"));
    tz_emit_node(b, encoder);
    tz_replace(node->outputs[0], encoder->outputs[0]);
}

const tz_op tz_op_class_encoder = {
    .name = "tazza.ClassEncoder",
    .schema = "(X: string|int64) -> (Y: string|int64)",
    .attributes =
        "classes_strings: strings, default_int64: int = -1, default_string: string = _Unused",
    .doc = "Turns each string into its place in `classes_strings`, or each place into its string: "
           "LabelEncoder as it was in opset 1 of ai.onnx.ml.",
    .flags = TZ_OP_ANY_RANK,
    .expand = class_encoder_expand,
};
