/* Operators of the default domain that today's standard lacks, as compositions. */
#include "formats/onnx/upgrade.h"

static tz_value *times(tz_upgrading *u, tz_value *x, const char *attribute) {
    return tz_emit(u->b, TZ_IN(x, tz_up_like(u, tz_up_take_float(u, attribute, 1), x)), "Mul");
}

void tz_upgrade_scale(tz_upgrading *u) { tz_up_replace(u, times(u, tz_up_input(u, 0), "scale")); }

void tz_upgrade_affine(tz_upgrading *u) {
    tz_value *x = tz_up_input(u, 0), *beta = tz_up_like(u, tz_up_take_float(u, "beta", 0), x);
    tz_value *scaled = times(u, x, "alpha");
    tz_up_replace(u, tz_emit(u->b, TZ_IN(scaled, beta), "Add"));
}

/* alpha * f(beta * x) */
void tz_upgrade_scaled(tz_upgrading *u) {
    tz_value *inner = times(u, tz_up_input(u, 0), "beta");
    tz_up_replace(u, times(u, tz_emit(u->b, TZ_IN(inner), "%s", u->row->text), "alpha"));
}

void tz_upgrade_image_scaler(tz_upgrading *u) {
    tz_builder *b = u->b;
    tz_value *y = times(u, tz_up_input(u, 0), "scale");
    tz_attr bias;
    if (tz_up_take(u, "bias", TZ_ATTR_FLOATS, &bias) && bias.count) {
        tz_value *flat = tz_up_floats(u, bias.floats, bias.count);
        tz_value *planes = tz_emit(b, TZ_IN(flat, TZ_INTS(b, -1, 1, 1)), "Reshape");
        y = tz_emit(b, TZ_IN(y, tz_emit(b, TZ_IN(planes, y), "CastLike")), "Add");
    }
    tz_up_replace(u, y);
}

static bool are_sizes(const tz_attr *attr, int64_t count) {
    for (int64_t i = 0; i < attr->count; i++)
        if (attr->ints[i] < 0 || attr->ints[i] > TZ_MAX_BYTES) return false;
    return attr->count == count;
}

/* border is [left, top, right, bottom]; scale, if given, is the height and width to keep. */
void tz_upgrade_crop(tz_upgrading *u) {
    tz_builder *b = u->b;
    tz_attr border, size;
    tz_up_take(u, "border", TZ_ATTR_INTS, &border);
    tz_up_take(u, "scale", TZ_ATTR_INTS, &size);
    if (!are_sizes(&border, 4) || (size.count && !are_sizes(&size, 2))) {
        tz_builder_fail(b, TAZZA_BAD_MODEL, "border must be 4 sizes, and scale 2 or none");
        return;
    }
    int64_t starts[2], ends[2];
    for (int i = 0; i < 2; i++) {
        int64_t after = border.ints[3 - i];
        starts[i] = border.ints[1 - i];
        ends[i] = size.count ? starts[i] + size.ints[i] : after ? -after : INT64_MAX;
    }
    tz_up_replace(u, tz_emit(b,
                             TZ_IN(tz_up_input(u, 0), tz_emit_ints(b, starts, 2),
                                   tz_emit_ints(b, ends, 2), TZ_INTS(b, 2, 3)),
                             "Slice"));
}

void tz_upgrade_constant_fill(tz_upgrading *u) {
    tz_builder *b = u->b;
    tz_attr sizes, extra;
    tz_up_take(u, "shape", TZ_ATTR_INTS, &sizes);
    tz_up_take(u, "extra_shape", TZ_ATTR_INTS, &extra);
    bool input_as_shape = tz_up_take_int(u, "input_as_shape", 0);
    tz_value *shape = tz_input(u->node, 0);
    if (!shape)
        shape = tz_emit_ints(b, sizes.ints, sizes.count);
    else if (input_as_shape)
        shape = tz_emit(b, TZ_IN(shape), "Cast to=%d", TAZZA_INT64);
    else
        shape = tz_emit(b, TZ_IN(shape), "Shape");
    if (extra.count)
        shape = tz_emit(b, TZ_IN(shape, tz_emit_ints(b, extra.ints, extra.count)), "Concat axis=0");
    tz_value *value = tz_emit_scalar(b, TAZZA_FLOAT32, tz_up_take_float(u, "value", 0));
    long long dtype = tz_up_take_int(u, "dtype", TAZZA_FLOAT32);
    value = tz_emit(b, TZ_IN(value), "Cast to=%lld", dtype);
    tz_up_replace(u, tz_emit(b, TZ_IN(value, shape), "Expand"));
}

void tz_upgrade_mean_variance(tz_upgrading *u) {
    tz_builder *b = u->b;
    bool across_channels = tz_up_take_int(u, "across_channels", 0);
    if (tz_up_take_int(u, "normalize_variance", 1)) {
        if (across_channels) tz_up_set(u, "axes=[0,1,2,3]");
        return;
    }
    tz_value *x = tz_up_input(u, 0);
    tz_value *axes = across_channels ? TZ_INTS(b, 0, 1, 2, 3) : TZ_INTS(b, 0, 2, 3);
    tz_up_replace(u, tz_emit(b, TZ_IN(x, tz_emit(b, TZ_IN(x, axes), "ReduceMean")), "Sub"));
}

/* RMSNormalization, with the reciprocal of the root as a second output. */
void tz_upgrade_simplified_norm(tz_upgrading *u) {
    tz_builder *b = u->b;
    tz_node *node = u->node;
    node->op = b->find_op("RMSNormalization");
    if (node->output_count != 2) return;
    node->output_count = 1;
    if (!node->outputs[1]) return;
    long long axis = tz_attr_find(node, "axis") ? tz_attr_int(node, "axis") : -1;
    double epsilon = tz_attr_find(node, "epsilon") ? tz_attr_float(node, "epsilon") : 1e-5;
    tz_value *x = tz_emit(b, TZ_IN(tz_up_input(u, 0)), "Cast to=%d", TAZZA_FLOAT32);
    tz_value *count = tz_emit(b, TZ_IN(tz_emit(b, TZ_IN(x), "Shape start=%lld", axis)), "Size");
    tz_value *axes =
        tz_emit(b,
                TZ_IN(tz_emit(b, TZ_IN(count), "Neg"), tz_emit_scalar(b, TAZZA_INT64, 0),
                      tz_emit_scalar(b, TAZZA_INT64, 1)),
                "Range");
    tz_value *mean = tz_emit(b, TZ_IN(tz_emit(b, TZ_IN(x, x), "Mul"), axes), "ReduceMean");
    tz_value *sum = tz_emit(b, TZ_IN(mean, tz_emit_scalar(b, TAZZA_FLOAT32, epsilon)), "Add");
    tz_deliver(b, tz_emit(b, TZ_IN(tz_emit(b, TZ_IN(sum), "Sqrt")), "Reciprocal"),
               node->outputs[1]);
}
