/* From the portable operators to those that have a workload. A bias or a scale becomes a plain
 * elementwise node, which the fuser then makes the head of the epilogue. */
#include <string.h>

#include "backends/cpu/doubles.h"
#include "backends/cpu/integer.h"
#include "backends/cpu/kept.h"
#include "backends/cpu/recurrent.h"
#include "backends/cpu/training/training.h"
#include "backends/cpu/transposed.h"

enum { LARGE_TABLE = 4 << 20 };

static tz_value *product(tz_lowering *l, tz_value *a, tz_value *b, bool transposed) {
    tz_order order;
    tz_value *source = tz_transposed_from(b, &order);
    if (source && order.rank >= 2) {
        const tz_order swap = tz_order_moving(order.rank, order.rank - 1, order.rank - 2);
        if (!memcmp(&order, &swap, sizeof swap)) b = source, transposed = !transposed;
    }
    const tz_attr attr = {.name = "transB", .type = TZ_ATTR_INT, .i = transposed};
    tz_node *node = tz_emit_like(l, &tz_cpu_matmul, NULL, TZ_IN(a, b), 1, &attr);
    if (b->constant && tz_table_get(&l->gathered, &b->constant->data, sizeof(void *)))
        tz_attr_set(l->b->arena, node, (tz_attr){.name = "gathered", .type = TZ_ATTR_INT, .i = 1});
    return node->outputs[0];
}

static tz_value *scaled(tz_builder *b, tz_value *value, double factor) {
    return factor == 1 ? value
                       : tz_emit(b, TZ_IN(value, tz_emit_scalar(b, TAZZA_FLOAT32, factor)), "Mul");
}

static tz_value *lower_gemm(tz_lowering *l, const tz_node *node) {
    tz_value *a = node->inputs[0], *c = tz_input(node, 2);
    const int rank = a->fact->rank;
    if (tz_attr_int(node, "transA") && rank >= 2)
        a = tz_permute(l, a, tz_order_moving(rank, rank - 1, rank - 2));
    tz_value *y = scaled(l->b, product(l, a, node->inputs[1], tz_attr_int(node, "transB") != 0),
                         tz_attr_float(node, "alpha"));
    const double beta = tz_attr_float(node, "beta");
    return c && beta != 0 ? tz_emit(l->b, TZ_IN(y, scaled(l->b, c, beta)), "Add") : y;
}

static tz_value *lower_window(tz_lowering *l, const tz_node *node, const tz_op *op) {
    const int rank = node->inputs[op == &tz_cpu_conv]->fact->rank;
    tz_value *inputs[] = {tz_permute(l, node->inputs[0], tz_order_moving(rank, 1, rank - 1)),
                          tz_input(node, 1)};
    tz_value *y =
        tz_emit_like(l, op, node, (tz_inputs){inputs, inputs[1] ? 2 : 1}, 1, NULL)->outputs[0];
    if (tz_input(node, 2)) y = tz_emit(l->b, TZ_IN(y, node->inputs[2]), "Add");
    return tz_permute(l, y, tz_order_moving(rank, rank - 1, 1));
}

static tz_value *lower_integer_conv(tz_lowering *l, const tz_node *node) {
    const int rank = node->inputs[0]->fact->rank;
    tz_value *image = tz_permute(l, node->inputs[0], tz_order_moving(rank, 1, rank - 1));
    return tz_permute(l, tz_lower_integer(l, node, image), tz_order_moving(rank, rank - 1, 1));
}

static tz_value *lower_roi_align(tz_lowering *l, const tz_node *node) {
    tz_inputs inputs = TZ_IN(tz_permute(l, node->inputs[0], tz_order_moving(4, 1, 3)),
                             node->inputs[1], node->inputs[2]);
    tz_value *y = tz_emit_like(l, &tz_cpu_roi_align, node, inputs, 1, NULL)->outputs[0];
    return tz_permute(l, y, tz_order_moving(4, 3, 1));
}

static tz_value *lower_global_pool(tz_lowering *l, const tz_node *node) {
    int64_t axes[TZ_MAX_RANK];
    const int spatial = node->inputs[0]->fact->rank - 2;
    for (int axis = 0; axis < spatial; axis++) axes[axis] = axis + 2;
    tz_value *y = tz_emit(l->b, TZ_IN(node->inputs[0], tz_emit_ints(l->b, axes, spatial)), "%s",
                          node->op == &tz_op_global_max_pool ? "ReduceMax" : "ReduceMean");
    if (y->producer) tz_sink_transposes(l, y->producer);
    return y;
}

static tz_value *lower_softmax(tz_lowering *l, const tz_node *node) {
    const int rank = node->inputs[0]->fact->rank;
    const int64_t axis = tz_attr_int(node, "axis");
    if (axis == -1 || axis == rank - 1) return NULL;
    const tz_order order = tz_order_moving(rank, (int)((axis + rank) % rank), rank - 1);
    tz_value *y =
        tz_emit(l->b, TZ_IN(tz_permute(l, node->inputs[0], order)), "%s axis=-1", node->op->name);
    return tz_permute(l, y, tz_order_inverse(order));
}

/* ArgMax and ArgMin search along the last axis. */
static tz_value *lower_search(tz_lowering *l, const tz_node *node) {
    const int rank = node->inputs[0]->fact->rank;
    const int64_t axis = tz_attr_int(node, "axis");
    if (axis == -1 || axis == rank - 1) return NULL;
    const tz_order order = tz_order_moving(rank, (int)((axis + rank) % rank), rank - 1);
    const tz_attr last = {.name = "axis", .type = TZ_ATTR_INT, .i = -1};
    tz_value *x = tz_permute(l, node->inputs[0], order);
    tz_value *y = tz_emit_like(l, node->op, node, TZ_IN(x), 1, &last)->outputs[0];
    return tz_attr_int(node, "keepdims") ? tz_permute(l, y, tz_order_inverse(order)) : y;
}

/* The kernel reads the rows of Q, and writes those of the result, as contiguous. */
static tz_value *lower_attention(tz_lowering *l, const tz_node *node) {
    const int rank = node->inputs[0]->fact->rank;
    const tz_order q = tz_order_of(node, "q_perm", rank), y = tz_order_of(node, "y_perm", rank);
    if (q.axes[rank - 1] == rank - 1 && y.axes[rank - 1] == rank - 1) return NULL;
    tz_node plain = {0};
    for (size_t i = 0; i < node->attrs.count; i++)
        tz_attr_set(l->b->arena, &plain, node->attrs.items[i]);
    tz_attr_remove(&plain, "q_perm");
    tz_attr_remove(&plain, "y_perm");
    tz_inputs inputs = TZ_IN(tz_permute(l, node->inputs[0], q), node->inputs[1], node->inputs[2],
                             tz_input(node, 3), tz_input(node, 4));
    return tz_permute(l, tz_emit_like(l, node->op, &plain, inputs, 1, NULL)->outputs[0], y);
}

static tz_value *lower_transpose(tz_lowering *l, const tz_node *node) {
    tz_order order;
    if (!tz_transposed_from(node->inputs[0], &order)) return NULL;
    return tz_permute(l, node->inputs[0], tz_order_of(node, "perm", order.rank));
}

/* NULL if the node stays. */
static tz_value *lowered(tz_lowering *l, const tz_node *node) {
    const tz_op *op = node->op;
    const tz_data *table = op == &tz_op_gather ? node->inputs[0]->constant : NULL;
    if (table && tz_bytes(table) > LARGE_TABLE)
        tz_table_put(&l->gathered, &table->data, sizeof(void *), l);
    if (op == &tz_op_matmul && !tz_is_double_product(node))
        return product(l, node->inputs[0], node->inputs[1], false);
    if (op == &tz_op_gemm) return lower_gemm(l, node);
    if (op == &tz_op_conv) return lower_window(l, node, &tz_cpu_conv);
    if (op == &tz_op_quantize_linear || op == &tz_op_dequantize_linear)
        return tz_lower_quantization(l, node);
    if (TZ_KEEPS_PHASES && op == &tz_op_conv_transpose) return tz_lower_transposed(l, node);
    if (op == &tz_op_conv_integer) return lower_integer_conv(l, node);
    if (op == &tz_op_matmul_integer) return tz_lower_integer(l, node, node->inputs[0]);
    if (op == &tz_op_max_pool) return lower_window(l, node, &tz_cpu_max_pool);
    if (op == &tz_op_average_pool) return lower_window(l, node, &tz_cpu_average_pool);
    if (op == &tz_op_global_average_pool || op == &tz_op_global_max_pool)
        return lower_global_pool(l, node);
    if (op == &tz_op_softmax || op == &tz_op_log_softmax) return lower_softmax(l, node);
    if (op == &tz_op_roi_align) return lower_roi_align(l, node);
    if (TZ_KEEPS_STATISTICS && (op == &tz_op_instance_normalization ||
                                op == &tz_op_group_normalization || op == &tz_op_lrn))
        return tz_lower_statistics(l, node);
    if (TZ_KEEPS_EXTREMES && (op == &tz_op_arg_max || op == &tz_op_arg_min))
        return lower_search(l, node);
    if (TZ_KEEPS_LENGTHS && (op == &tz_op_lp_normalization || op == &tz_op_reduce_l1 ||
                             op == &tz_op_reduce_l2 || op == &tz_op_reduce_sum_square))
        return tz_lower_lengths(l, node);
    if (op == &tz_op_attend) return lower_attention(l, node);
    return op == &tz_op_transpose ? lower_transpose(l, node) : NULL;
}

static bool lower_node(tz_builder *b, tz_node *node, void *lowering) {
    (void)b;
    /* A Split or an odd elementwise operator on the fallback need not break the layout either. */
    if (node->backend != &tz_backend_cpu && node->backend != tz_backend_cpu.fallback) return false;
    if (TZ_KEEPS_TRAINING && node->backend == &tz_backend_cpu && tz_lower_training(lowering, node))
        return true;
    if (node->backend == &tz_backend_cpu && node->op == &tz_op_dynamic_quantize_linear) {
        tz_lower_dynamic_quantization(lowering, node);
        return true;
    }
    if (TZ_KEEPS_CELLS && node->backend == &tz_backend_cpu &&
        (node->op == &tz_op_rnn || node->op == &tz_op_gru || node->op == &tz_op_lstm)) {
        tz_lower_recurrence(lowering, node);
        return true;
    }
    tz_value *result = node->backend == &tz_backend_cpu ? lowered(lowering, node) : NULL;
    if (result) tz_replace(node->outputs[0], result);
    return result || tz_sink_transposes(lowering, node);
}

tazza_status tz_cpu_lower_nodes(tz_builder *b) {
    tz_lowering l = {b, {.arena = b->arena}, {.arena = b->arena}};
    TZ_TRY(tz_rewrite(b, lower_node, &l, NULL));
    if (TZ_KEEPS_TRAINING) TZ_TRY(tz_rewrite(b, tz_repeat_gate, &l, NULL));
    if (TZ_KEEPS_GATES) TZ_TRY(tz_rewrite(b, tz_absorb_gates, &l, NULL));
    TZ_TRY(tz_rewrite(b, tz_absorb_requantization, &l, NULL));
    return TZ_WITH(rescale) ? tz_rewrite(b, tz_absorb_rescaling, &l, NULL) : TAZZA_OK;
}
