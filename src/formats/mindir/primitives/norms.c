/* Normalisations. Of the results that only a gradient needs, those that cost anything are None. */
#include "formats/mindir/call.h"

static tz_value *with_nones(tz_mir_call *c, tz_value *y) {
    tz_value *results[] = {y, NULL, NULL, NULL, NULL};
    const int64_t count = c->declared->kind == TZ_FACT_TUPLE ? c->declared->length : 3;
    if (c->declared->kind == TZ_FACT_TENSOR) return y;
    return tz_mir_return(c, TZ_MIR_TENSOR, (tz_inputs){results, (int)tz_max(tz_min(count, 5), 1)});
}

/* One that is absent has that number in each element. */
static tz_value *weights(tz_mir_call *c, const char *name, const tz_value *x, tz_value *shape,
                         double number) {
    tz_value *given = tz_mir_optional(c, name, tz_mir_type(x));
    return given ? given : tz_mir_fill(c, shape, tz_emit_scalar(c->b, tz_mir_type(x), number));
}

static tz_value *batch_norm(tz_mir_call *c) {
    tz_value *x = tz_emit_widened(c->b, tz_mir_tensor(c, "x"));
    const int last = tz_mir_rank(c, x, 2) - 1, channel = tz_mir_channels_last(c) ? last : 1;
    x = tz_mir_move_axis(c, x, channel, 1);
    tz_value *shape = tz_mir_shape(c, x, 1, 2);
    tz_value *mean = weights(c, "mean", x, shape, 0),
             *variance = weights(c, "variance", x, shape, 1);
    if (tz_mir_int(c, "is_training")) {
        tz_value *others =
            JOIN(c, INTS(c, 0), FORMULA(c, "Range(2, $0, 1)", tz_mir_int64(c, last + 1)));
        mean = OP(c, "ReduceMean keepdims=0", x, others);
        variance = FORMULA(c, "ReduceMean[keepdims=0](square(Sub($0, $1)), $2)", x,
                           tz_mir_along(c, mean, 1, last + 1), others);
    }
    x = tz_emit(
        c->b,
        TZ_IN(x, weights(c, "scale", x, shape, 1), weights(c, "bias", x, shape, 0), mean, variance),
        "BatchNormalization epsilon=%.9g", tz_mir_real(c, "epsilon"));
    return with_nones(c, tz_mir_move_axis(c, x, 1, channel));
}

static tz_value *layer_norm(tz_mir_call *c) {
    tz_value *x = tz_mir_tensor(c, "x");
    const int rank = tz_mir_rank(c, x, 1);
    const int axis =
        tz_mir_find(c, "shape")
            ? tz_mir_wrap_axis(c, -tz_mir_fixed_size(c, tz_mir_vector(c, "shape"), 0), rank)
            : tz_mir_axis(c, "axis", rank);
    tz_value *shape = tz_mir_shape(c, x, axis, rank);
    tz_value *scale = weights(c, "scale", x, shape, 1),
             *bias = tz_mir_optional(c, "bias", tz_mir_type(x));
    const char *spelling = tz_format(c->r->scratch, "LayerNormalization axis=%d", axis - rank);
    const double epsilon = tz_mir_real(c, "epsilon");
    tz_value *y = NULL;
    if (scale->fact->rank == rank - axis) {
        y = tz_emit(c->b, TZ_IN(x, scale, bias), "%s epsilon=%.9g", spelling, epsilon);
    } else { /* its weights cover other axes than its statistics do */
        y = tz_emit(c->b, TZ_IN(x, FORMULA(c, "Expand(1, $1)", x, shape)), "%s epsilon=%.9g",
                    spelling, epsilon);
        y = tz_emit_sum(c->b, OP(c, "Mul", y, scale), bias);
    }
    tz_value *axes = FORMULA(c, "Range($0, 0, 1)", tz_mir_int64(c, axis - rank));
    tz_value *mean = OP(c, "ReduceMean", x, axes);
    tz_value *variance = FORMULA(c, "ReduceMean(square(Sub($0, $1)), $2)", x, mean, axes);
    return TUPLE(c, y, mean, FORMULA(c, c->rule->spelling, variance));
}

static tz_value *rms_norm(tz_mir_call *c) {
    tz_value *x = tz_emit_widened(c->b, tz_mir_tensor(c, "x"));
    tz_value *scale = tz_mir_cast(c, tz_mir_tensor(c, "scale"), tz_mir_type(x));
    const int axis = -tz_mir_rank(c, scale, 1);
    tz_value *axes = FORMULA(c, "Range($0, 0, 1)", tz_mir_int64(c, axis));
    return TUPLE(c,
                 tz_emit(c->b, TZ_IN(x, scale), "RMSNormalization axis=%d epsilon=%.9g", axis,
                         tz_mir_real(c, "epsilon")),
                 FORMULA(c, "Reciprocal(Sqrt(Add(ReduceMean(square($0), $1), epsilon)))", x, axes));
}

static tz_value *group_norm(tz_mir_call *c) {
    tz_value *x = tz_mir_tensor(c, "x"), *shape = tz_mir_shape(c, x, 1, 2);
    const char *op =
        tz_mir_find(c, "groups")
            ? tz_format(c->r->scratch, "GroupNormalization num_groups=%d", tz_mir_int(c, "groups"))
            : "InstanceNormalization";
    return with_nones(
        c,
        tz_emit(c->b, TZ_IN(x, weights(c, "scale", x, shape, 1), weights(c, "bias", x, shape, 0)),
                "%s epsilon=%.9g", op, tz_mir_real(c, "epsilon")));
}

/* ONNX divides alpha by the size. */
static tz_value *local_response(tz_mir_call *c) {
    const double size = 2.0 * tz_mir_int(c, "depth_radius") + 1;
    return tz_emit(c->b, TZ_IN(tz_mir_tensor(c, "x")),
                   "LRN size=%.0f alpha=%.9g beta=%.9g bias=%.9g", size,
                   tz_mir_real(c, "alpha") * size, tz_mir_real(c, "beta"), tz_mir_real(c, "bias"));
}

#define STATISTICS "x scale bias mean variance "
#define BY_AXIS "x scale bias axis|begin_norm_axis=1 begin_params_axis epsilon=1e-7"

const tz_mir_rule tz_mir_norms[] = {
    {"BatchNorm", STATISTICS "is_training=0 epsilon=1e-5 momentum format|data_format", batch_norm,
     NULL},
    {"BatchNormExt", STATISTICS "is_training=0 momentum epsilon=1e-5", batch_norm, NULL},
    {"LayerNorm", BY_AXIS, layer_norm, "$0"},
    {"LayerNormV3", BY_AXIS, layer_norm, "Reciprocal(Sqrt(Add($0, epsilon)))"},
    {"LayerNormExt", "x shape scale bias epsilon=1e-5", layer_norm,
     "Reciprocal(Sqrt(Add($0, epsilon)))"},
    {"RmsNorm", "x scale epsilon=1e-6", rms_norm, NULL},
    {"GroupNorm", "x groups scale bias epsilon=1e-5", group_norm, NULL},
    {"InstanceNorm", "x scale bias; epsilon=1e-5", group_norm, NULL},
    {"LRN", "x; depth_radius=5 bias=1 alpha=1 beta=0.5", local_response, NULL},
    {0},
};
