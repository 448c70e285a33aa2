/* Each change that ONNX has made to an operator, other than taking more types or new attributes
 * whose default is the old behaviour. */
#include <limits.h>
#include <math.h>
#include <string.h>
#include <strings.h>

#include "formats/onnx/upgrade.h"

/* ---- Changes that a row describes ---- */

static void drop(tz_upgrading *u) { tz_attr_remove(u->node, u->row->text); }

static void rename_op(tz_upgrading *u) { u->node->op = u->b->find_op(u->row->text); }

/* The text is "name=value". */
static void old_default(tz_upgrading *u) {
    const char *text = u->row->text;
    if (!tz_attr_find(u->node, tz_strndup(u->b->arena, text, strcspn(text, "="))))
        tz_up_set(u, text);
}

/* The text is "name old new". */
static void old_spelling(tz_upgrading *u) {
    char *name = tz_strdup(u->b->arena, u->row->text);
    char *old = strchr(name, ' '), *new = strrchr(name, ' ');
    *old++ = *new ++ = 0;
    if (tz_attr_is(u->node, name, old))
        tz_attr_set(u->b->arena, u->node,
                    (tz_attr){.name = name, .type = TZ_ATTR_STRING, .s = {new, strlen(new)}});
}

static void ints_to_input(tz_upgrading *u) {
    tz_attr attr;
    if (tz_up_take(u, u->row->text, TZ_ATTR_INTS, &attr))
        tz_up_set_input(u, u->row->input, tz_emit_ints(u->b, attr.ints, attr.count));
}

/* For a list that meant the same empty as absent. */
static void some_ints_to_input(tz_upgrading *u) {
    tz_attr attr;
    if (tz_up_take(u, u->row->text, TZ_ATTR_INTS, &attr) && attr.count)
        tz_up_set_input(u, u->row->input, tz_emit_ints(u->b, attr.ints, attr.count));
}

static void float_to_input(tz_upgrading *u) {
    tz_attr attr;
    if (tz_up_take(u, u->row->text, TZ_ATTR_FLOAT, &attr))
        tz_up_set_input(u, u->row->input, tz_up_like(u, attr.f, tz_up_input(u, 0)));
}

static tz_value *align(tz_upgrading *u, int64_t axis) {
    return tz_emit(u->b, TZ_IN(tz_up_input(u, 1), tz_up_input(u, 0)), "tazza.AlignAxes axis=%lld",
                   (long long)axis);
}

static void old_broadcast(tz_upgrading *u) {
    tz_attr axis;
    bool broadcast = tz_up_take_int(u, "broadcast", 0);
    if (tz_up_take(u, "axis", TZ_ATTR_INT, &axis) && broadcast && axis.i != -1)
        tz_up_set_input(u, 1, align(u, axis.i));
}

static void flat_softmax(tz_upgrading *u) {
    if (tz_attr_int(u->node, "axis") != -1) rename_op(u);
}

/* ---- Changes to one operator ---- */

static tz_data *constant_value(tz_arena *arena, const tz_attr *attr) {
    static const struct {
        const char *name;
        tz_attr_type type;
        tazza_dtype dtype;
    } forms[] = {
        {"value_int", TZ_ATTR_INT, TAZZA_INT64},
        {"value_float", TZ_ATTR_FLOAT, TAZZA_FLOAT32},
        {"value_string", TZ_ATTR_STRING, TAZZA_STRING},
        {"value_ints", TZ_ATTR_INTS, TAZZA_INT64},
        {"value_floats", TZ_ATTR_FLOATS, TAZZA_FLOAT32},
        {"value_strings", TZ_ATTR_STRINGS, TAZZA_STRING},
    };
    for (size_t i = 0; i < TZ_COUNT(forms); i++) {
        if (attr->type != forms[i].type || strcmp(attr->name, forms[i].name) != 0) continue;
        if (attr->type == TZ_ATTR_FLOAT) return tz_tensor_scalar(arena, TAZZA_FLOAT32, attr->f);
        bool list = attr->type >= TZ_ATTR_INTS;
        tz_data *tensor = tz_tensor_create(arena, forms[i].dtype, list, &attr->count);
        memcpy(tensor->data, list ? (const void *)attr->ints : &attr->i, tz_bytes(tensor));
        return tensor;
    }
    return NULL;
}

static void constant(tz_upgrading *u) {
    const tz_node *node = u->node;
    const tz_attr *attr = node->attrs.items;
    const tz_data *data = NULL;
    u->node = NULL;
    if (node->attrs.count == 1 && !node->input_count && node->output_count == 1)
        data = attr->type == TZ_ATTR_TENSOR ? attr->tensor : constant_value(u->b->arena, attr);
    if (!data) {
        tz_builder_fail(u->b, TAZZA_BAD_MODEL,
                        "must have no input, one output, and one attribute that holds its value");
    } else if (node->outputs[0]) {
        node->outputs[0]->producer = NULL;
        node->outputs[0]->constant = data;
        if (TZ_WITH(training)) node->outputs[0]->is_literal = true;
        node->outputs[0]->fact = tz_fact_of(u->b->arena, data, true);
    }
}

static void set_int(tz_upgrading *u, const char *name, int64_t value) {
    tz_attr_set(u->b->arena, u->node, (tz_attr){.name = name, .type = TZ_ATTR_INT, .i = value});
}

static void cast_by_name(tz_upgrading *u) {
    const char *name = tz_attr_string(u->node, "to");
    for (int t = 1; t < TZ_DTYPE_COUNT; t++)
        if (!strcasecmp(name, tz_dtype((tazza_dtype)t)->onnx_name)) set_int(u, "to", t);
}

static void dft_axis(tz_upgrading *u) {
    tz_data *axis = tz_tensor_create(u->b->arena, TAZZA_INT64, 0, NULL);
    tz_set_i64(axis, 0, tz_up_take_int(u, "axis", 1));
    if (!tz_input(u->node, 2)) tz_up_set_input(u, 2, tz_emit_constant(u->b, axis));
}

static void whole_power(tz_upgrading *u) {
    double p = tz_up_take_float(u, "p", 2);
    if (p == floor(p) && fabs(p) < INT_MAX)
        set_int(u, "p", (int64_t)p);
    else
        tz_builder_fail(u->b, TAZZA_UNSUPPORTED, "attribute p must be a whole number");
}

/* A slope had one element, or one for each channel. */
static void channel_slope(tz_upgrading *u) { tz_up_set_input(u, 1, align(u, 1)); }

static tz_value *as_int64(tz_upgrading *u, int input) {
    return tz_emit(u->b, TZ_IN(tz_up_input(u, input)), "Cast to=%d", TAZZA_INT64);
}

/* The first Split and Tile took their counts in the type of the data. */
static void split_lengths(tz_upgrading *u) {
    if (tz_input(u->node, 1)) tz_up_set_input(u, 1, as_int64(u, 1));
}

static void tile_one_axis(tz_upgrading *u) {
    if (u->node->input_count != 3) return;
    tz_builder *b = u->b;
    tz_value *one = TZ_INTS(b, 1), *shape = tz_emit(b, TZ_IN(tz_up_input(u, 0)), "Shape");
    tz_value *ones = tz_emit(b, TZ_IN(one, tz_emit(b, TZ_IN(shape), "Shape")), "Expand");
    tz_value *tiles = tz_emit(b, TZ_IN(as_int64(u, 1), one), "Reshape");
    tz_value *axis = tz_emit(b, TZ_IN(as_int64(u, 2), one), "Reshape");
    u->node->inputs[1] = tz_emit(b, TZ_IN(ones, axis, tiles), "ScatterElements");
    u->node->input_count = 2;
}

static void split_evenly(tz_upgrading *u) {
    if (!tz_input(u->node, 1) && !tz_attr_find(u->node, "num_outputs"))
        set_int(u, "num_outputs", u->node->output_count);
}

static void top_k(tz_upgrading *u) {
    tz_attr k;
    if (tz_up_take(u, "k", TZ_ATTR_INT, &k)) tz_up_set_input(u, 1, TZ_INTS(u->b, k.i));
}

static void class_list(tz_upgrading *u) {
    if (tz_attr_find(u->node, "classes_strings")) rename_op(u);
}

enum { ALWAYS = INT_MAX };

/* Below these opsets the rows apply, and `text` and `input` are theirs to read. */
static const tz_upgrade upgrades[] = {
    {"Add", 7, old_broadcast, NULL, 0},
    {"And", 7, old_broadcast, NULL, 0},
    {"BatchNormalization", 14, tz_upgrade_batch_norm, NULL, 0},
    {"Cast", 6, cast_by_name, NULL, 0},
    {"Clip", 11, float_to_input, "min", 1},
    {"Clip", 11, float_to_input, "max", 2},
    {"Concat", 4, old_default, "axis=1", 0},
    {"Constant", ALWAYS, constant, NULL, 0},
    {"DFT", 20, dft_axis, NULL, 0},
    {"Div", 7, old_broadcast, NULL, 0},
    {"Dropout", 12, tz_upgrade_dropout, NULL, 0},
    {"Equal", 7, old_broadcast, NULL, 0},
    {"GRU", 3, old_spelling, "direction foward forward", 0},
    {"GRU", 7, drop, "output_sequence", 0},
    {"Gemm", 7, drop, "broadcast", 0},
    {"GlobalLpPool", 2, whole_power, NULL, 0},
    {"Greater", 7, old_broadcast, NULL, 0},
    {"GridSample", 20, old_spelling, "mode bilinear linear", 0},
    {"GridSample", 20, old_spelling, "mode bicubic cubic", 0},
    {"GroupNormalization", 21, tz_upgrade_group_norm, NULL, 0},
    {"HammingWindow", 29, old_default, "alpha=0.543478250503540039", 0}, /* 25/46 in float32 */
    {"HammingWindow", 29, old_default, "beta=0.456521749496459961", 0},
    {"Hardmax", 13, flat_softmax, "tazza.FlatHardmax", 0},
    {"LSTM", 7, drop, "output_sequence", 0},
    {"Less", 7, old_broadcast, NULL, 0},
    {"LogSoftmax", 13, flat_softmax, "tazza.FlatLogSoftmax", 0},
    {"LpPool", 2, whole_power, NULL, 0},
    {"MeanVarianceNormalization", 9, tz_upgrade_mean_variance, NULL, 0},
    {"Mul", 7, old_broadcast, NULL, 0},
    {"Or", 7, old_broadcast, NULL, 0},
    {"PRelu", 7, channel_slope, NULL, 0},
    {"Pad", 2, ints_to_input, "paddings", 1},
    {"Pad", 11, ints_to_input, "pads", 1},
    {"Pad", 11, float_to_input, "value", 2},
    {"Pow", 7, old_broadcast, NULL, 0},
    {"RNN", 7, drop, "output_sequence", 0},
    {"ReduceL1", 18, some_ints_to_input, "axes", 1},
    {"ReduceL2", 18, some_ints_to_input, "axes", 1},
    {"ReduceLogSum", 18, some_ints_to_input, "axes", 1},
    {"ReduceLogSumExp", 18, some_ints_to_input, "axes", 1},
    {"ReduceMax", 18, some_ints_to_input, "axes", 1},
    {"ReduceMean", 18, some_ints_to_input, "axes", 1},
    {"ReduceMin", 18, some_ints_to_input, "axes", 1},
    {"ReduceProd", 18, some_ints_to_input, "axes", 1},
    {"ReduceSum", 13, some_ints_to_input, "axes", 1},
    {"ReduceSumSquare", 18, some_ints_to_input, "axes", 1},
    {"Reshape", 5, ints_to_input, "shape", 1},
    {"Resize", 11, tz_upgrade_resize_10, NULL, 0},
    {"Resize", 13, tz_upgrade_resize_11, NULL, 0},
    {"RoiAlign", 16, old_default, "coordinate_transformation_mode=output_half_pixel", 0},
    {"Scan", 9, tz_upgrade_scan, NULL, 0},
    {"Scatter", ALWAYS, rename_op, "ScatterElements", 0},
    {"Selu", 6, old_default, "alpha=1.67320001125335693", 0},
    {"Selu", 6, old_default, "gamma=1.05069994926452637", 0},
    {"Slice", 10, ints_to_input, "starts", 1},
    {"Slice", 10, ints_to_input, "ends", 2},
    {"Slice", 10, some_ints_to_input, "axes", 3},
    {"Softmax", 13, flat_softmax, "tazza.FlatSoftmax", 0},
    {"Split", 2, split_lengths, NULL, 0},
    {"Split", 13, some_ints_to_input, "split", 1},
    {"Split", 18, split_evenly, NULL, 0},
    {"Squeeze", 13, some_ints_to_input, "axes", 1},
    {"Sub", 7, old_broadcast, NULL, 0},
    {"Tile", 6, tile_one_axis, NULL, 0},
    {"TopK", 10, top_k, NULL, 0},
    {"Unsqueeze", 13, ints_to_input, "axes", 1},
    {"Upsample", ALWAYS, rename_op, "Resize", 0},
    {"Upsample", 9, tz_upgrade_upsample, NULL, 0},
    {"Upsample", ALWAYS, old_spelling, "mode bilinear linear", 0},
    {"Upsample", ALWAYS, tz_upgrade_resize_10, "enlarges", 0},
    {"Xor", 7, old_broadcast, NULL, 0},
    {"ai.onnx.ml.LabelEncoder", 2, class_list, "tazza.ClassEncoder", 0},

    /* These left the standard, or were never in it, and published models still use them. */
    {"Affine", ALWAYS, tz_upgrade_affine, NULL, 0},
    {"ConstantFill", ALWAYS, tz_upgrade_constant_fill, NULL, 0},
    {"Crop", ALWAYS, tz_upgrade_crop, NULL, 0},
    {"DynamicSlice", ALWAYS, rename_op, "Slice", 0},
    {"ImageScaler", ALWAYS, tz_upgrade_image_scaler, NULL, 0},
    {"MemcpyFromHost", ALWAYS, rename_op, "Identity", 0},
    {"MemcpyToHost", ALWAYS, rename_op, "Identity", 0},
    {"ParametricSoftplus", ALWAYS, tz_upgrade_scaled, "Softplus", 0},
    {"Scale", ALWAYS, tz_upgrade_scale, NULL, 0},
    {"ScaledTanh", ALWAYS, tz_upgrade_scaled, "Tanh", 0},
    {"SimplifiedLayerNormalization", ALWAYS, tz_upgrade_simplified_norm, NULL, 0},
    {NULL, 0, NULL, NULL, 0},
};

const tz_upgrade *tz_find_upgrades(const char *name) {
    for (const tz_upgrade *row = upgrades; row->op; row++)
        if (!strcmp(row->op, name)) return row;
    return NULL;
}
