/* The old forms of normalisation, Dropout and Resize. */
#include <string.h>

#include "formats/onnx/upgrade.h"

static tz_value *reshape_like(tz_builder *b, tz_value *x, tz_value *like) {
    return tz_emit(b, TZ_IN(x, tz_emit(b, TZ_IN(like), "Shape")), "Reshape allowzero=1");
}

/* With spatial=0, each element of a sample is a channel of its own. */
static void flatten_samples(tz_upgrading *u) {
    tz_builder *b = u->b;
    tz_node *node = u->node;
    tz_value *x = tz_up_input(u, 0), *scale = tz_up_input(u, 1);
    /* MXNet wrote spatial=0 for ordinary, per-channel parameters. */
    if (b->status || (scale->constant && scale->constant->rank == 1)) return;
    for (int i = 0; i < node->output_count; i++) {
        if (!node->outputs[i]) continue;
        tz_value *wanted = tz_up_detach(u, i);
        tz_deliver(b, reshape_like(b, node->outputs[i], i ? scale : x), wanted);
    }
    node->inputs[0] = tz_emit(b, TZ_IN(x), "Flatten axis=1");
    for (int i = 1; i < node->input_count; i++)
        node->inputs[i] = tz_emit(b, TZ_IN(tz_up_input(u, i), TZ_INTS(b, -1)), "Reshape");
}

/* The outputs that were asked for chose the mode. */
void tz_upgrade_batch_norm(tz_upgrading *u) {
    tz_node *node = u->node;
    tz_up_take_int(u, "is_test", 0);
    while (node->output_count > 1 && !node->outputs[node->output_count - 1]) node->output_count--;
    if (!tz_up_take_int(u, "spatial", 1)) flatten_samples(u);
    if (node->output_count > 1) tz_up_set(u, "training_mode=1");
    if (node->output_count != 4 && node->output_count != 5) return;
    /* With no momentum, the running statistics are those of this batch. */
    tz_value **batch = tz_emit_many(u->b, 3, (tz_inputs){node->inputs, node->input_count},
                                    "BatchNormalization training_mode=1 momentum=0");
    for (int i = 3; i < node->output_count; i++) tz_deliver(u->b, batch[i - 2], node->outputs[i]);
    node->output_count = 3;
}

void tz_upgrade_dropout(tz_upgrading *u) {
    tz_builder *b = u->b;
    double ratio = tz_up_take_float(u, "ratio", 0.5);
    /* Exporters left is_test out of models meant for inference, so only a stated 0 trains. */
    if (!tz_up_take_int(u, "is_test", 1)) {
        tz_up_set_input(u, 1, tz_emit_scalar(b, TAZZA_FLOAT32, ratio));
        tz_up_set_input(u, 2, tz_emit_scalar(b, TAZZA_BOOL, 1));
    } else if (ratio != 0.5 && ratio >= 0 && ratio < 1) {
        tz_up_set_input(u, 1, tz_emit_scalar(b, TAZZA_FLOAT32, ratio));
    }
    if (u->opset >= 10 || !tz_output(u->node, 1)) return;
    tz_value *mask = tz_up_detach(u, 1);
    tz_deliver(b, tz_emit(b, TZ_IN(u->node->outputs[1], tz_up_input(u, 0)), "CastLike"), mask);
}

/* Scale and bias had one element for each group, and now have one for each channel. */
void tz_upgrade_group_norm(tz_upgrading *u) {
    tz_builder *b = u->b;
    tz_value *channels = tz_emit(b, TZ_IN(tz_up_input(u, 0)), "Shape start=1 end=2");
    for (int i = 1; i <= 2; i++) {
        tz_value *given = tz_up_input(u, i);
        tz_value *repeats = tz_emit(b, TZ_IN(channels, tz_emit(b, TZ_IN(given), "Shape")), "Div");
        tz_value *column = tz_emit(b, TZ_IN(given, TZ_INTS(b, -1, 1)), "Reshape");
        tz_value *rows = tz_emit(b, TZ_IN(column, repeats), "Expand");
        tz_up_set_input(u, i, tz_emit(b, TZ_IN(rows, channels), "Reshape"));
    }
}

/* The scales were attributes. */
void tz_upgrade_upsample(tz_upgrading *u) {
    tz_attr scales;
    if (tz_up_take(u, "scales", TZ_ATTR_FLOATS, &scales)) {
        tz_up_set_input(u, 1, tz_up_floats(u, scales.floats, scales.count));
    } else if (tz_attr_find(u->node, "height_scale")) {
        float height = (float)tz_up_take_float(u, "height_scale", 1);
        float width = (float)tz_up_take_float(u, "width_scale", 1);
        tz_up_set_input(u, 1, tz_up_floats(u, (const float[]){1, 1, height, width}, 4));
    }
}

static bool may_shrink(const tz_data *scales) {
    if (!scales || scales->dtype != TAZZA_FLOAT32) return true;
    for (int64_t i = 0; i < scales->count; i++)
        if (tz_get_f64(scales, i) < 1) return true;
    return false;
}

/* "nearest" rounded down along the axes that grow, and up along those that shrink. A row with a
 * text is for Upsample, whose scales are at least 1. */
void tz_upgrade_resize_10(tz_upgrading *u) {
    tz_builder *b = u->b;
    tz_value *scales = tz_up_input(u, 1);
    if (!u->row->text && !tz_attr_is(u->node, "mode", "linear") && may_shrink(scales->constant)) {
        tz_value *one = tz_emit_scalar(b, TAZZA_FLOAT32, 1);
        tz_value *shrink = tz_emit(b, TZ_IN(scales, one), "Min");
        tz_up_set_input(
            u, 0,
            tz_emit(b, TZ_IN(tz_up_input(u, 0), NULL, shrink),
                    "Resize coordinate_transformation_mode=asymmetric nearest_mode=ceil"));
        scales = tz_emit(b, TZ_IN(scales, one), "Max");
    }
    tz_up_set_input(u, 1, NULL);
    tz_up_set_input(u, 2, scales);
    tz_up_set(u, "coordinate_transformation_mode=asymmetric nearest_mode=floor");
}

void tz_upgrade_resize_11(tz_upgrading *u) {
    tz_node *node = u->node;
    const char *transformation = "coordinate_transformation_mode";
    /* roi and scales were required, and were given empty, or with anything, where unused. */
    if (tz_input(node, 1) && !tz_attr_is(node, transformation, "tf_crop_and_resize"))
        node->inputs[1] = NULL;
    const tz_value *scales = tz_input(node, 2), *sizes = tz_input(node, 3);
    if (sizes && sizes->constant && !sizes->constant->count)
        node->inputs[3] = NULL;
    else if (scales && sizes && (scales->constant ? !scales->constant->count : !!sizes->constant))
        node->inputs[2] = NULL;

    /* This mode is half_pixel moved on by half an element, so rounding down is rounding that. */
    const char *mode = tz_attr_string(node, "mode");
    if (tz_attr_is(node, transformation, "tf_half_pixel_for_nn") &&
        (!*mode || !strcmp(mode, "nearest")) && tz_attr_is(node, "nearest_mode", "floor"))
        tz_up_set(u, "coordinate_transformation_mode=half_pixel nearest_mode=round_prefer_ceil");
}
