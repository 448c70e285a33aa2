/* The operators that training has kernels for, and how nodes are lowered to them. */
#include "backends/cpu/conv.h"
#include "backends/cpu/recurrent.h"
#include "backends/cpu/training/training.h"
#include "backends/cpu/transposed.h"
#include "infer/infer.h"
#include "ops/support.h"

/* A portable operator whose images have their channels last. */
typedef struct turned {
    tz_op op; /* first, so that a node's operator leads here */
    const tz_op *portable;
    uint32_t images; /* among its inputs */
    bool gives_image, is_anchor;
    int most_axes;
    tz_preparer *prepare;
} turned;

static const tz_fact *permuted(tz_arena *arena, const tz_fact *fact, int from, int to) {
    if (!fact || fact->rank < 3) return fact;
    const tz_order order =
        tz_order_moving(fact->rank, tz_axis(from, fact->rank), tz_axis(to, fact->rank));
    tz_dim dims[TZ_MAX_RANK];
    for (int axis = 0; axis < fact->rank; axis++) dims[axis] = fact->dims[order.axes[axis]];
    return tz_fact_tensor(arena, fact->dtype, fact->rank, dims);
}

static tazza_status turned_infer(tz_infer *cx) {
    const turned *t = (const turned *)cx->node->op;
    const tz_fact *in[TZ_MIN_SLOTS] = {0};
    for (int i = 0; i < cx->in_count; i++)
        in[i] = tz_mask_has(t->images, i) ? permuted(cx->arena, cx->in[i], -1, 1) : cx->in[i];
    tz_node node = *cx->node;
    node.op = t->portable;
    tz_infer inner = *cx;
    inner.node = &node;
    inner.in = in;
    TZ_TRY(t->portable->infer(&inner));
    if (t->gives_image) cx->out[0] = permuted(cx->arena, cx->out[0], 1, -1);
    return TAZZA_OK;
}

/* The portable count takes the product of all of dY's axes, in whatever order. */
static tz_dim turned_multiply_adds(tz_arena *arena, const tz_node *node) {
    const tz_op *op = tz_portable_op(node);
    return op->multiply_adds ? op->multiply_adds(arena, node) : tz_dim_of(0);
}

#define TURNED(title, shapes)                                                                  \
    {                                                                                          \
        .name = "cpu." title, .schema = "(inputs?...: any) -> (outputs?...: float32)",         \
        .shape_inputs = (shapes), .infer = turned_infer, .multiply_adds = turned_multiply_adds \
    }

// clang-format off
static const turned operators[] = {
    {TURNED("ConvTranspose", 0), &tz_op_conv_transpose,
     TZ_INPUT(0), true, true, TZ_MAX_RANK, tz_prepare_input_gradient},
    {TURNED("ConvGradInput", TZ_INPUT(2)), &tz_op_conv_grad_input,
     TZ_INPUT(0), true, true, TZ_MAX_RANK, tz_prepare_input_gradient},
    {TURNED("ConvGradWeight", TZ_INPUT(2)), &tz_op_conv_grad_weight,
     TZ_INPUT(0) | TZ_INPUT(1), false, false, TZ_MAX_RANK, tz_prepare_weight_gradient},
    {TURNED("MaxPoolGrad", 0), &tz_op_max_pool_grad,
     TZ_ALL_INPUTS, true, true, 4, tz_prepare_input_gradient},
    {TURNED("AveragePoolGrad", TZ_INPUT(1)), &tz_op_average_pool_grad,
     TZ_INPUT(0), true, true, 4, tz_prepare_input_gradient},
    {TURNED("BatchNormalization", 0), &tz_op_batch_normalization,
     TZ_INPUT(0), true, true, TZ_MAX_RANK, tz_prepare_batch_norm},
    {TURNED("BatchNormGrad", 0), &tz_op_batch_norm_grad,
     TZ_INPUT(0) | TZ_INPUT(1), true, false, TZ_MAX_RANK, tz_prepare_batch_norm_gradient},
};
// clang-format on

static const turned *turned_of(const tz_op *op) {
    return op->infer == turned_infer ? (const turned *)op : NULL;
}

const tz_op *tz_portable_op(const tz_node *node) { return turned_of(node->op)->portable; }

static bool has_floats_of_known_rank(const tz_node *node) {
    for (int i = 0; i < node->input_count; i++) {
        const tz_fact *fact = node->inputs[i] ? node->inputs[i]->fact : NULL;
        if (fact && (fact->rank == TZ_UNKNOWN || fact->kind != TZ_FACT_TENSOR ||
                     (fact->dtype != TAZZA_FLOAT32 && !tz_mask_has(node->op->shape_inputs, i))))
            return false;
    }
    return true;
}

/* What a portable node becomes, or NULL. */
static const turned *turned_for(const tz_node *node) {
    for (const turned *t = operators; t < operators + TZ_COUNT(operators); t++) {
        if (t->portable != node->op) continue;
        const int rank = node->inputs[0]->fact->rank;
        if (!has_floats_of_known_rank(node) || rank < 2 || rank > t->most_axes) return NULL;
        return node->op == &tz_op_conv_transpose && tz_has_phases(node) ? NULL : t;
    }
    return NULL;
}

static bool takes_floats(const tz_node *node) {
    return node->inputs[0]->fact->dtype == TAZZA_FLOAT32;
}

/* The operators that do not mind the layout. Each has a workload or is lowered. */
typedef struct plain {
    const tz_op *op;
    bool (*supports)(const tz_node *node);
    tz_preparer *prepare;
    void (*lower)(tz_lowering *l, const tz_node *node);
} plain;

static const plain others[] = {
    {&tz_cpu_moments, takes_floats, tz_prepare_moments, NULL},
    {&tz_op_layer_norm_grad, takes_floats, tz_prepare_layer_norm_gradient, NULL},
    {&tz_op_attend_grad, takes_floats, tz_prepare_attention_gradient, NULL},
    {&tz_op_scatter_nd, tz_is_summing_scatter, tz_prepare_summing_scatter, NULL},
    {&tz_op_training_dropout, tz_is_fixed_dropout, NULL, tz_lower_dropout},
    {&tz_op_recall_gates, takes_floats, NULL, tz_lower_recalled_gates},
    {&tz_cpu_dropout_mask, takes_floats, tz_prepare_dropout_mask, NULL},
};

static const plain *plain_for(const tz_node *node) {
    for (const plain *p = others; p < others + TZ_COUNT(others); p++)
        if (p->op == node->op && p->supports(node)) return p;
    return NULL;
}

bool tz_training_supports(const tz_node *node) {
    return plain_for(node) || turned_of(node->op) || turned_for(node);
}

bool tz_is_training_anchor(const tz_node *node) {
    return turned_of(node->op) && turned_of(node->op)->is_anchor;
}

tz_preparer *tz_training_preparer(const tz_host *host, const tz_node *node) {
    const bool is_fused = node->op == &tz_op_fused;
    if (is_fused && tz_is_changing_conv(host, node)) return tz_prepare_changing_conv;
    if (plain_for(node)) return plain_for(node)->prepare;
    const turned *t = turned_of((is_fused ? tz_anchor(node) : node)->op);
    return t ? t->prepare : NULL;
}

tz_data tz_anchor_shape(const tz_step *step, tz_arena *arena) {
    const tz_node *anchor = tz_anchor(step->call.node);
    const tz_fact *in[TZ_MIN_SLOTS] = {0}, *out[TZ_MIN_SLOTS] = {0};
    for (int i = 0; i < anchor->input_count; i++) in[i] = step->facts[i];
    int64_t dims[TZ_MAX_RANK];
    tz_infer_static(arena, anchor, in, out, step->call.err); /* the plan has accepted it already */
    tz_fact_is_static(out[0], dims);
    return tz_tensor_view(TAZZA_FLOAT32, out[0]->rank, dims, NULL);
}

/* ---- Lowering ---- */

/* Such filters, transposed, are the weights of a plain product, as they lie. */
static bool is_pointwise(const tz_node *node) {
    const tz_fact *w = node->inputs[1]->fact;
    for (int axis = 2; axis < w->rank; axis++)
        if (!tz_dim_is(w->dims[axis], 1)) return false;
    int64_t count = 0;
    const int64_t *pads = tz_attr_ints(node, "pads", &count);
    while (count > 0 && !pads[count - 1]) count--;
    return !count && tz_is_all_ones(node, "strides") && tz_attr_int(node, "group") == 1;
}

static void lower_turned(tz_lowering *l, const tz_node *node, const turned *t) {
    tz_builder *b = l->b;
    const int rank = node->inputs[0]->fact->rank;
    tz_value *in[TZ_MIN_SLOTS] = {0}, *bias = NULL;
    int count = node->input_count, output_count = node->output_count;
    for (int i = 0; i < count; i++)
        in[i] = tz_mask_has(t->images, i)
                    ? tz_permute(l, node->inputs[i], tz_order_moving(rank, 1, rank - 1))
                    : node->inputs[i];
    if (node->op == &tz_op_conv_transpose) bias = in[2], count = 2;
    if (node->op == &tz_op_batch_normalization || node->op == &tz_op_batch_norm_grad)
        tz_take_batch_moments(l, node, in);
    if (t->is_anchor) output_count = 1;
    tz_value *const *out =
        node->op == &tz_op_conv_grad_input && is_pointwise(node)
            ? tz_emit_like(l, &tz_cpu_matmul, NULL,
                           TZ_IN(in[0], tz_emit(b, TZ_IN(in[1]), "Flatten axis=1")), 1, NULL)
                  ->outputs
            : tz_emit_like(l, &t->op, node, (tz_inputs){in, count}, output_count, NULL)->outputs;
    tz_value *y = bias ? tz_emit(b, TZ_IN(out[0], bias), "Add") : out[0];
    tz_replace(node->outputs[0],
               t->gives_image ? tz_permute(l, y, tz_order_moving(rank, rank - 1, 1)) : y);
    for (int i = 1; i < output_count; i++) tz_replace(node->outputs[i], out[i]);
}

bool tz_lower_training(tz_lowering *l, const tz_node *node) {
    const turned *t = turned_for(node);
    const plain *p = plain_for(node);
    if (t) lower_turned(l, node, t);
    if (p && p->lower) p->lower(l, node);
    return t || (p && p->lower);
}
