/* This back end's own operators. Each borrows the inference of the one that it stands for. */
#include "backends/cpu/workloads.h"
#include "graph/census.h"
#include "ops/linalg/product.h"
#include "ops/nn/conv.h"
#include "ops/support.h"

static const tz_fact *move_axis(tz_arena *arena, const tz_fact *fact, int from, int to) {
    if (fact->rank < 2) return fact;
    tz_dim dims[TZ_MAX_RANK];
    from = (from + fact->rank) % fact->rank;
    to = (to + fact->rank) % fact->rank;
    for (int axis = 0, source = 0; axis < fact->rank; axis++) {
        source += source == from;
        dims[axis] = fact->dims[axis == to ? from : source++];
    }
    return tz_fact_tensor(arena, fact->dtype, fact->rank, dims);
}

static tazza_status infer_as(tz_infer *cx, const tz_op *op, const tz_fact *first,
                             const tz_fact *second) {
    const tz_fact *in[TZ_MIN_SLOTS] = {first, second, cx->in[2]};
    if (cx->node->op == &tz_cpu_conv) in[2] = NULL; /* gates, and not a bias */
    tz_node node = *cx->node;
    node.op = op;
    tz_census_note(op);
    tz_infer inner = *cx;
    inner.node = &node;
    inner.in = in;
    return op->infer(&inner);
}

static tazza_status matmul_infer(tz_infer *cx) {
    const tz_fact *b =
        tz_attr_int(cx->node, "transB") ? move_axis(cx->arena, cx->in[1], -1, -2) : cx->in[1];
    return infer_as(cx, &tz_op_matmul, cx->in[0], b);
}

static tazza_status window_infer(tz_infer *cx) {
    const tz_op *op = cx->node->op == &tz_cpu_conv        ? &tz_op_conv
                      : cx->node->op == &tz_cpu_max_pool  ? &tz_op_max_pool
                      : cx->node->op == &tz_cpu_roi_align ? &tz_op_roi_align
                                                          : &tz_op_average_pool;
    TZ_TRY(infer_as(cx, op, move_axis(cx->arena, cx->in[0], -1, 1), cx->in[1]));
    cx->out[0] = move_axis(cx->arena, cx->out[0], 1, -1);
    return TAZZA_OK;
}

static tazza_status integer_infer(tz_infer *cx) {
    const bool is_conv = cx->node->op == &tz_cpu_integer_conv;
    TZ_TRY(infer_as(cx, is_conv ? &tz_op_conv_integer : &tz_op_matmul_integer,
                    is_conv ? move_axis(cx->arena, cx->in[0], -1, 1) : cx->in[0], cx->in[1]));
    const tz_fact *sums = is_conv ? move_axis(cx->arena, cx->out[0], 1, -1) : cx->out[0];
    cx->out[0] =
        tz_fact_tensor(cx->arena, (tazza_dtype)tz_attr_int(cx->node, "to"), sums->rank, sums->dims);
    return TAZZA_OK;
}

static tazza_status quantize_infer(tz_infer *cx) {
    return tz_infer_broadcast(cx, (tazza_dtype)tz_attr_int(cx->node, "to"));
}

static tazza_status choose_scale_infer(tz_infer *cx) {
    cx->out[0] = cx->out[1] = tz_fact_tensor(cx->arena, TAZZA_FLOAT32, 0, NULL);
    return TAZZA_OK;
}

static const char integer[] = "(x: any, w: any, parameters...: any) -> (y: any)";
static const char binary[] = "(x: T, w: T) -> (y: T); T: float32";
static const char unary[] = "(x: T) -> (y: T); T: float32|int8|uint8";

const tz_op tz_cpu_matmul = {.name = "cpu.MatMul",
                             .schema = binary,
                             .infer = matmul_infer,
                             .multiply_adds = tz_product_multiply_adds};
const tz_op tz_cpu_conv = {.name = "cpu.Conv",
                           .schema = binary,
                           .infer = window_infer,
                           .multiply_adds = tz_conv_multiply_adds};
const tz_op tz_cpu_max_pool = {.name = "cpu.MaxPool", .schema = unary, .infer = window_infer};
const tz_op tz_cpu_average_pool = {
    .name = "cpu.AveragePool", .schema = unary, .infer = window_infer};
const tz_op tz_cpu_integer_conv = {.name = "cpu.IntegerConv",
                                   .schema = integer,
                                   .multiply_adds = tz_conv_multiply_adds,
                                   .infer = integer_infer};
const tz_op tz_cpu_integer_matmul = {.name = "cpu.IntegerMatMul",
                                     .schema = integer,
                                     .multiply_adds = tz_product_multiply_adds,
                                     .infer = integer_infer};
const tz_op tz_cpu_quantize = {.name = "cpu.Quantize",
                               .schema = integer,
                               .flags = TZ_OP_ELEMENTWISE | TZ_OP_ANY_RANK,
                               .infer = quantize_infer};
const tz_op tz_cpu_dequantize = {.name = "cpu.Dequantize",
                                 .schema = integer,
                                 .flags = TZ_OP_ELEMENTWISE | TZ_OP_ANY_RANK,
                                 .infer = quantize_infer};
const tz_op tz_cpu_choose_scale = {.name = "cpu.ChooseScale",
                                   .schema = "(x: float32) -> (scale: float32, zero: float32)",
                                   .flags = TZ_OP_ANY_RANK,
                                   .infer = choose_scale_infer};
const tz_op tz_cpu_rescale = {.name = "cpu.Rescale",
                              .schema = "(x: any) -> (y: any)",
                              .flags = TZ_OP_ELEMENTWISE | TZ_OP_ANY_RANK,
                              .infer = quantize_infer};
const tz_op tz_cpu_roi_align = {.name = "cpu.RoiAlign",
                                .schema = "(x: T, rois: T, images: int64) -> (y: T); T: float32",
                                .infer = window_infer};
