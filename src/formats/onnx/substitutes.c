#include "formats/onnx/substitutes.h"

#include <math.h>
#include <string.h>

#include "ops/math/elementwise.h"
#include "ops/quant/rescale.h"

static tz_value *apply(tz_builder *b, const char *op, tz_value *x, tz_value *y) {
    return tz_emit(b, y ? TZ_IN(x, y) : TZ_IN(x), "%s", op);
}

static tz_value *with(tz_builder *b, const char *op, tz_value *x, double number) {
    return apply(b, op, x, tz_emit_scalar(b, x->fact->dtype, number));
}

/* ---- Exactly, in int64 ---- */

/* Ties go up. Div truncates, so the remainder is taken off first. */
static tz_value *divide_up(tz_builder *b, tz_value *x, tz_value *by) {
    x = apply(b, "Add", x, with(b, "Div", by, 2));
    return apply(b, "Div", apply(b, "Sub", x, apply(b, "Mod", x, by)), by);
}

/* x * multiplier / 2^31 with ties up, and then that / divisor with ties away from zero. */
static tz_value *round_twice(tz_builder *b, tz_value *x, tz_value *multiplier, tz_value *divisor) {
    x = apply(b, "Mul", tz_emit_as(b, x, TAZZA_INT64), multiplier);
    x = divide_up(b, x, tz_emit_scalar(b, TAZZA_INT64, 0x1p31));
    x = apply(b, "Add", x, apply(b, "Mul", apply(b, "Sign", x, NULL), with(b, "Div", divisor, 2)));
    return apply(b, "Div", x, divisor);
}

/* A factor that only a run settles is applied in float64. */
static tz_fidelity rescale(tz_builder *b, const tz_node *node, tz_value **results) {
    const tz_data *factors = node->inputs[1]->constant;
    tz_value *x = node->inputs[0];
    if (!factors) {
        x = apply(b, "Round", apply(b, "Mul", tz_emit_as(b, x, TAZZA_FLOAT64), node->inputs[1]),
                  NULL);
        results[0] = tz_emit_as(b, x, TAZZA_INT32);
        return TZ_ROUNDS_DIFFERENTLY;
    }
    const bool wide = tz_attr_is(node, "rounding", "wide");
    tz_data *above = tz_tensor_create(b->arena, TAZZA_INT64, factors->rank, factors->dims);
    tz_data *below = tz_tensor_create(b->arena, TAZZA_INT64, factors->rank, factors->dims);
    for (int64_t i = 0; i < factors->count; i++) {
        const tz_fixed f = tz_fixed_of(tz_get_f64(factors, i));
        tz_set_i64(above, i,
                   wide ? tz_min(((int64_t)f.mantissa + (1 << 15)) >> 16, INT16_MAX)
                        : f.mantissa * ((int64_t)1 << tz_max(f.exponent, 0)));
        tz_set_i64(below, i,
                   (int64_t)1 << (wide ? 15 - tz_min(f.exponent, 14) : tz_max(-f.exponent, 0)));
    }
    tz_value *multiplier = tz_emit_constant(b, above), *divisor = tz_emit_constant(b, below);
    x = wide ? divide_up(b, apply(b, "Mul", tz_emit_as(b, x, TAZZA_INT64), multiplier), divisor)
             : round_twice(b, x, multiplier, divisor);
    results[0] = tz_emit_as(b, x, TAZZA_INT32);
    return TZ_EXACT;
}

static tz_value *power_of_two(tz_builder *b, tz_value *exponent, int most) {
    int64_t powers[32];
    for (int i = 0; i <= most; i++) powers[i] = (int64_t)1 << i;
    exponent = with(b, "Min", with(b, "Max", exponent, 0), most);
    return apply(b, "Gather", tz_emit_ints(b, powers, most + 1), exponent);
}

static tz_fidelity rescale_by(tz_builder *b, const tz_node *node, tz_value **results) {
    tz_value *mantissa = tz_emit_as(b, node->inputs[1], TAZZA_INT64), *exponent = node->inputs[2];
    tz_value *multiplier = apply(b, "Mul", mantissa, power_of_two(b, exponent, 30));
    tz_value *divisor = power_of_two(b, apply(b, "Neg", exponent, NULL), 31);
    results[0] = tz_emit_as(b, round_twice(b, node->inputs[0], multiplier, divisor), TAZZA_INT32);
    return TZ_EXACT;
}

/* A negative index counts from the end, which is where its unsigned value points. */
static tz_fidelity byte_table(tz_builder *b, const tz_node *node, tz_value **results) {
    tz_value *table = tz_emit_constant(b, tz_attr_tensor(node, "table"));
    if (table->fact->rank != 1) table = apply(b, "Reshape", table, TZ_INTS(b, -1));
    results[0] = apply(b, "Gather", table, tz_emit_as(b, node->inputs[0], TAZZA_INT32));
    return TZ_EXACT;
}

/* ---- Exactly, in float32 ---- */

/* ONNX Runtime has no kernels for these on 16-bit integers or on bools. A node that its author
 * spelt so stays as it is. */
static bool picks_rare_elements(const tz_node *node, int first) {
    static const char *const names[] = {"ArgMax", "ArgMin", "Clip",        "DepthToSpace",
                                        "Max",    "Min",    "Pad",         "Relu",
                                        "Where",  "Resize", "SpaceToDepth"};
    bool listed = false;
    for (size_t i = 0; i < TZ_COUNT(names); i++) listed |= !strcmp(node->op->name, names[i]);
    if (!listed || !strcmp(node->origin.op, node->op->name)) return false;
    if (!strcmp(node->op->name, "Resize") && !tz_attr_is(node, "mode", "nearest")) return false;
    const tazza_dtype dtype = node->inputs[first]->fact->dtype;
    return dtype == TAZZA_INT16 || dtype == TAZZA_UINT16 || dtype == TAZZA_BOOL;
}

static tz_fidelity pick_in_floats(tz_builder *b, const tz_node *node) {
    const int first = !strcmp(node->op->name, "Where"); /* of the inputs that have the elements */
    if (!picks_rare_elements(node, first)) return TZ_NO_SUBSTITUTE;
    const tazza_dtype dtype = node->inputs[first]->fact->dtype;
    tz_node *wide =
        tz_node_create(b->arena, b->graph, node->op, node->inputs, node->input_count, 1);
    for (size_t i = 0; i < node->attrs.count; i++)
        tz_attr_set(b->arena, wide, node->attrs.items[i]);
    for (int i = first; i < node->input_count; i++)
        if (node->inputs[i] && node->inputs[i]->fact->dtype == dtype)
            wide->inputs[i] = tz_emit_as(b, node->inputs[i], TAZZA_FLOAT32);
    tz_emit_node(b, wide);
    tz_replace(node->outputs[0], tz_emit_as(b, wide->outputs[0], node->outputs[0]->fact->dtype));
    return TZ_EXACT;
}

/* ---- Nearly, in floats ---- */

static tz_value *to_codes(tz_builder *b, tz_value *x, tazza_dtype dtype) {
    x = with(b, "Max", apply(b, "Round", x, NULL), tz_dtype_lowest(dtype));
    return tz_emit_as(b, with(b, "Min", x, tz_dtype_highest(dtype)), dtype);
}

static tz_fidelity inverse_root(tz_builder *b, const tz_node *node, tz_value **results) {
    tz_value *x = with(b, "Max", tz_emit_as(b, node->inputs[0], TAZZA_FLOAT64), 1);
    x = apply(b, "Div", tz_emit_scalar(b, TAZZA_FLOAT64, 0x1p31), apply(b, "Sqrt", x, NULL));
    results[0] = to_codes(b, x, TAZZA_INT32);
    results[1] = with(b, "Mul", node->inputs[0], 0);
    return TZ_ROUNDS_DIFFERENTLY;
}

static tz_fidelity softmax(tz_builder *b, const tz_node *node, tz_value **results) {
    const tazza_dtype from = node->inputs[0]->fact->dtype, to = node->outputs[0]->fact->dtype;
    const double lowest = from == TAZZA_INT16 ? 0 : tz_dtype_lowest(to),
                 highest = tz_dtype_highest(to);
    tz_value *x =
        with(b, "Mul", tz_emit_as(b, node->inputs[0], TAZZA_FLOAT32), tz_attr_float(node, "scale"));
    x = tz_attr_int(node, "log")
            ? with(b, "Add", with(b, "Mul", apply(b, "LogSoftmax", x, NULL), 16), highest)
            : with(b, "Add", with(b, "Mul", apply(b, "Softmax", x, NULL), highest + 1 - lowest),
                   lowest);
    results[0] = to_codes(b, x, to);
    return TZ_ROUNDS_DIFFERENTLY;
}

static tz_fidelity bilinear(tz_builder *b, const tz_node *node, tz_value **results) {
    tz_value *x = tz_emit(
        b, TZ_IN(tz_emit_as(b, node->inputs[0], TAZZA_FLOAT32), NULL, NULL, node->inputs[1]),
        "Resize mode=linear axes=[1,2] coordinate_transformation_mode=%s",
        tz_attr_int(node, "align_corners") ? "align_corners"
        : tz_attr_int(node, "half_pixel")  ? "half_pixel"
                                           : "asymmetric");
    results[0] =
        to_codes(b, apply(b, "Floor", with(b, "Add", x, 0.5), NULL), node->inputs[0]->fact->dtype);
    return TZ_ROUNDS_DIFFERENTLY;
}

tz_fidelity tz_substitute(tz_builder *b, const tz_node *node) {
    static const struct {
        const char *name;
        tz_fidelity (*emit)(tz_builder *b, const tz_node *node, tz_value **results);
    } substitutes[] = {
        {"tazza.Rescale", rescale},      {"tazza.RescaleBy", rescale_by},
        {"tazza.ByteTable", byte_table}, {"tazza.InverseRoot", inverse_root},
        {"tazza.FixedSoftmax", softmax}, {"tazza.Bilinear", bilinear},
    };
    for (size_t i = 0; i < TZ_COUNT(substitutes); i++) {
        if (strcmp(node->op->name, substitutes[i].name) != 0) continue;
        tz_value *results[2] = {0};
        const tz_fidelity fidelity = substitutes[i].emit(b, node, results);
        for (size_t k = 0; k < TZ_COUNT(results); k++)
            tz_replace(tz_output(node, (int)k), results[k]);
        return fidelity;
    }
    return pick_in_floats(b, node);
}
