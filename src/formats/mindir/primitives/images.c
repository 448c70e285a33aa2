/* Padding, resizing and sampling. */
#include "formats/mindir/call.h"

/* ---- Padding ---- */

/* ONNX cannot mirror with the edge, so that gathers: place -1 reads 0, and place n reads n - 1. */
static tz_value *mirror_with_edge(tz_mir_call *c, tz_value *x, tz_value *pads) {
    const int rank = tz_mir_rank(c, x, 0);
    for (int axis = 0; axis < rank; axis++) {
        tz_value *before = OP(c, "Gather", pads, tz_mir_int64(c, axis));
        tz_value *after = OP(c, "Gather", pads, tz_mir_int64(c, rank + axis)),
                 *size = tz_mir_size(c, x, axis);
        tz_value *places = FORMULA(c, "Range(Neg($0), Add($1, $2), 1)", before, size, after);
        places = FORMULA(c, "Min(Max($0, Sub(-1, $0)), Sub(Sub(Mul($1, 2), 1), $0))", places, size);
        if (!before->constant || !after->constant || tz_get_i64(before->constant, 0) ||
            tz_get_i64(after->constant, 0))
            x = tz_emit(c->b, TZ_IN(x, places), "Gather axis=%d", axis);
    }
    return x;
}

/* The paddings are a pair for each axis, from the first if there is a spelling, else from the last.
 */
static tz_value *pad(tz_mir_call *c) {
    enum { SYMMETRIC = 2 };
    static const char *const modes[] = {"constant", "reflect", NULL, "edge", "wrap"};
    tz_value *x = tz_mir_tensor(c, "x"), *given = tz_mir_vector(c, "paddings");
    const int rank = tz_mir_rank(c, x, 0),
              mode = tz_mir_choice(c, "mode", "constant reflect symmetric edge circular");
    const int64_t axes = tz_mir_fixed_size(c, given, 0) / 2;
    const bool paired =
        !tz_mir_find(c, "paddings_contiguous") || tz_mir_int(c, "paddings_contiguous");
    tz_mir_ints picks = {.count = 2 * rank};
    for (int i = 0; i < 2 * rank; i++) {
        const int64_t axis = c->rule->spelling ? i % rank : rank - 1 - i % rank, end = i / rank;
        picks.at[i] = axis >= axes ? -1 : paired ? 2 * axis + end : end * axes + axis;
    }
    tz_value *pads = OP(c, "Gather", JOIN(c, given, INTS(c, 0)), tz_mir_emit_ints(c, picks));
    if (mode == SYMMETRIC) return mirror_with_edge(c, x, pads);
    tz_value *value = mode ? NULL : tz_mir_optional(c, "value", tz_mir_type(x));
    return tz_emit(c->b, TZ_IN(x, pads, value), "Pad mode=%s", modes[mode]);
}

static tz_value *space_to_batch(tz_mir_call *c) {
    tz_value *x = tz_mir_tensor(c, "x");
    const tz_mir_ints block = tz_mir_list(c, "block_shape"), p = tz_mir_list(c, "paddings");
    if (block.count != 2 || p.count != 4)
        return REFUSE(c, TAZZA_UNSUPPORTED, "it must have 2 spatial axes");
    x = OP(c, "Pad", x, INTS(c, 0, 0, p.at[0], p.at[2], 0, 0, p.at[1], p.at[3]));
    tz_value *rows = OP(c, "Div", tz_mir_size(c, x, 2), tz_mir_int64(c, block.at[0]));
    tz_value *columns = OP(c, "Div", tz_mir_size(c, x, 3), tz_mir_int64(c, block.at[1]));
    tz_value *shape = JOIN(c, tz_mir_shape(c, x, 0, 2), rows, INTS(c, block.at[0]), columns,
                           INTS(c, block.at[1]));
    return tz_mir_reshape(c, OP(c, "Transpose perm=[3,5,0,1,2,4]", tz_mir_reshape(c, x, shape)),
                          JOIN(c, INTS(c, -1), tz_mir_size(c, x, 1), rows, columns));
}

static tz_value *batch_to_space(tz_mir_call *c) {
    tz_value *x = tz_mir_tensor(c, "x");
    const tz_mir_ints block = tz_mir_list(c, "block_shape"), p = tz_mir_list(c, "crops");
    if (block.count != 2 || p.count != 4)
        return REFUSE(c, TAZZA_UNSUPPORTED, "it must have 2 spatial axes");
    tz_value *sizes = OP(c, "Mul", tz_mir_shape(c, x, 1, 4), INTS(c, 1, block.at[0], block.at[1]));
    x = tz_mir_reshape(c, x,
                       JOIN(c, INTS(c, block.at[0], block.at[1], -1), tz_mir_shape(c, x, 1, 4)));
    x = tz_mir_reshape(c, OP(c, "Transpose perm=[2,3,4,0,5,1]", x), JOIN(c, INTS(c, -1), sizes));
    return OP(c, "Pad", x, INTS(c, 0, 0, -p.at[0], -p.at[2], 0, 0, -p.at[1], -p.at[3]));
}

/* ---- Resizing. The spelling is ONNX's mode. ---- */

static tz_value *resize(tz_mir_call *c) {
    static const char *const transforms[] = {"asymmetric", "align_corners", "half_pixel"};
    tz_value *x = tz_mir_tensor(c, "x"), *sizes = NULL, *scales = NULL;
    const int transform = tz_mir_find(c, "transform")
                              ? tz_mir_choice(c, "transform", "asymmetric align_corners half_pixel")
                          : tz_mir_int(c, "align_corners")
                              ? 1
                              : 2 * !!tz_mir_int(c, "half_pixel_centers");
    if (tz_mir_find(c, "size"))
        sizes = JOIN(c, tz_mir_shape(c, x, 0, 2), tz_mir_vector(c, "size"));
    else
        scales = tz_mir_formula(c, TAZZA_FLOAT32, "Concat[axis=0](number($0), scales)",
                                TZ_IN(INTS(c, 1, 1)));
    /* ONNX would align the corners of a result whose size is not yet rounded. */
    if (scales && transform == 1) {
        sizes = tz_mir_cast(c, FORMULA(c, "Mul($0, number(Shape($1)))", scales, x), TAZZA_INT64);
        scales = NULL;
    }
    return tz_emit(c->b, TZ_IN(x, NULL, scales, sizes),
                   "Resize mode=%s coordinate_transformation_mode=%s nearest_mode=%s",
                   c->rule->spelling, transforms[transform],
                   transform ? "round_prefer_ceil" : "floor");
}

/* Along the last axis. MindSpore reads the weights from a table, so rounds each place to 1/1024.
 * With centred pixels it has another kernel, and leaves out what lies outside. */
static tz_value *cubic_rows(tz_mir_call *c, tz_value *x, tz_value *size) {
    const bool centred = tz_mir_int(c, "half_pixel_centers");
    tz_value *in = tz_mir_cast(c, tz_mir_size(c, x, -1), TAZZA_FLOAT32),
             *out = tz_mir_cast(c, size, TAZZA_FLOAT32);
    tz_value *step = FORMULA(
        c, tz_mir_int(c, "align_corners") ? "Div(Sub($0, 1), Max(Sub($1, 1), 1))" : "Div($0, $1)",
        in, out);
    tz_value *places =
        FORMULA(c, centred ? "Sub(Mul(Add(number($1), 0.5), $0), 0.5)" : "Mul(number($1), $0)",
                step, tz_mir_along(c, tz_mir_count_to(c, size), 0, 2));
    tz_value *taps = FORMULA(c, "Add(Floor($0), Range(-1, 3, 1))", places);
    tz_value *gaps = FORMULA(c, "Div(Round(Mul(Abs(Sub($0, $1)), 1024)), 1024)", places, taps);
    tz_value *weights =
        FORMULA(c,
                "Where(Less($0, 1), Add(Mul(Sub(Mul(Add($1, 2), $0), Add($1, 3)), square($0)), 1), "
                "Mul(Mul($1, Sub($0, 1)), square(Sub($0, 2))))",
                gaps, tz_emit_scalar(c->b, TAZZA_FLOAT32, centred ? -0.5 : -0.75));
    tz_value *inside = FORMULA(c, "Max(Min($0, Sub($1, 1)), 0)", taps, in), *last = INTS(c, -1);
    if (centred) weights = FORMULA(c, "Where(Equal($1, $2), $0, 0)", weights, taps, inside);
    return FORMULA(c,
                   "ReduceSum[keepdims=0](Mul(Gather[axis=-1]($0, $1), number(Div($2, "
                   "ReduceSum($2, $3)))), $3)",
                   x, tz_mir_cast(c, inside, TAZZA_INT64), weights, last);
}

static tz_value *bicubic(tz_mir_call *c) {
    tz_value *x = tz_emit_widened(c->b, tz_mir_tensor(c, "x")), *sizes = tz_mir_vector(c, "size");
    for (int i = 1; i >= 0; i--)
        x = OP(c, "Transpose perm=[0,1,3,2]",
               cubic_rows(c, x, OP(c, "Gather", sizes, tz_mir_int64(c, i))));
    return x;
}

static tz_value *sample(tz_mir_call *c) {
    static const char *const paddings[] = {"zeros", "border", "reflection"};
    return tz_emit(c->b, TZ_IN(tz_mir_tensor(c, "x"), tz_mir_tensor(c, "grid")),
                   "GridSample mode=%s padding_mode=%s align_corners=%d",
                   tz_mir_choice(c, "interpolation_mode", "bilinear nearest") ? "nearest"
                                                                              : "linear",
                   paddings[tz_mir_choice(c, "padding_mode", "zeros border reflection")],
                   tz_mir_int(c, "align_corners"));
}

/* Each box is the number of its image, and then its corners. */
static tz_value *align_regions(tz_mir_call *c) {
    tz_value *boxes = tz_mir_tensor(c, "boxes");
    tz_value *images =
        tz_mir_cast(c, OP(c, "Gather axis=1", boxes, tz_mir_int64(c, 0)), TAZZA_INT64);
    boxes = FORMULA(c, "Add($0, Mul(number($1), roi_end_mode))",
                    tz_emit_slice(c->b, boxes, 1, INTS(c, 1), INTS(c, 5)), INTS(c, 0, 0, 1, 1));
    return tz_emit(c->b, TZ_IN(tz_mir_tensor(c, "x"), boxes, images),
                   "RoiAlign coordinate_transformation_mode=output_half_pixel output_height=%d "
                   "output_width=%d sampling_ratio=%d spatial_scale=%.9g",
                   tz_mir_int(c, "pooled_height"), tz_mir_int(c, "pooled_width"),
                   (int)tz_max(tz_mir_int(c, "sample_num"), 0), tz_mir_real(c, "spatial_scale"));
}

static tz_value *affine_grid(tz_mir_call *c) {
    return tz_emit(c->b, TZ_IN(tz_mir_tensor(c, "theta"), tz_mir_vector(c, "size")),
                   "AffineGrid align_corners=%d", tz_mir_int(c, "align_corners"));
}

#define SIZED "x size align_corners=0 half_pixel_centers=0"
#define SCALED "x size scales align_corners=0; half_pixel_centers=1"

const tz_mir_rule tz_mir_images[] = {
    {"Pad", "x paddings; mode=constant", pad, "from the first"},
    {"MirrorPad", "x paddings; mode=reflect", pad, "from the first"},
    {"PadV3 ConstantPadND", "x paddings value; mode=constant paddings_contiguous", pad, NULL},
    {"ReflectionPad1D ReflectionPad2D ReflectionPad3D", "x paddings; mode=reflect", pad, NULL},
    {"ReplicationPad1D ReplicationPad2D ReplicationPad3D", "x paddings; mode=edge", pad, NULL},
    {"SpaceToBatchND", "x block_shape paddings", space_to_batch, NULL},
    {"BatchToSpaceND BatchToSpaceNDV2", "x block_shape crops", batch_to_space, NULL},
    {"ResizeNearestNeighbor ResizeNearestNeighborV2", SIZED, resize, "nearest"},
    {"ResizeBilinear ResizeBilinearV2", SIZED, resize, "linear"},
    {"ResizeBicubic", SIZED, bicubic, NULL},
    {"ResizeLinear1D", "x size transform|coordinate_transformation_mode", resize, "linear"},
    {"UpsampleNearest1D UpsampleNearest2D UpsampleNearest3D",
     "x size|output_size scales; transform=asymmetric", resize, "nearest"},
    {"UpsampleLinear1D UpsampleBilinear2D UpsampleTrilinear3D", SCALED, resize, "linear"},
    {"UpsampleBicubic2D", SCALED, resize, "cubic"},
    {"GridSampler2D GridSampler3D", "x grid interpolation_mode padding_mode align_corners", sample,
     NULL},
    {"ROIAlign", "x boxes; pooled_height pooled_width spatial_scale sample_num=2 roi_end_mode=1",
     align_regions, NULL},
    {"AffineGrid", "theta size align_corners=0", affine_grid, NULL},
    {0},
};
