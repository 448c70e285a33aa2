/* Static quantisation: QuantizeLinear and DequantizeLinear around the float operators, placed so
 * that a runtime can keep bytes from one product to the next. */
#include <math.h>

#include "passes/quantizer/parts.h"

/* A bias in units of the sums stays below this, which leaves int32 room for the sums themselves. */
#define MOST_BIAS 0x1p29

typedef enum role {
    NONE,
    PRODUCT,
    BIAS,     /* the Add after a MatMul */
    CLAMP,    /* a Relu or Clip that alone reads what one of the others gives */
    COMPUTES, /* on bytes, and has a range of its own */
    MOVES,    /* bytes, so its inputs and its output share one range */
} role;

typedef struct tz_activation activation;
struct tz_activation {
    tz_value *value;
    role role;        /* of its producer; NONE if that is to give floats */
    bool stays_float; /* for an output of the graph, or for a BIAS or CLAMP that does */
    bool is_wanted;   /* as bytes */
    bool is_passed;   /* to a BIAS or CLAMP, whose result is wanted as bytes */
    bool is_probed;
    tz_layer layer;   /* of a PRODUCT */
    tz_node *biased;  /* the node that adds the constant bias of a PRODUCT, or NULL */
    int bias_input;   /* of that node */
    activation *peer; /* leads to the one that holds the range; NULL in that one */
    float low, high;
    tz_value *scale, *zero, *decoded;
};

static activation *about(tz_quantizer *q, tz_value *value) {
    activation *a = tz_table_get(&q->activations, &value->id, sizeof value->id);
    if (a) return a;
    a = TZ_NEW(q->b.arena, activation, 1);
    *a = (activation){.value = value, .low = INFINITY, .high = -INFINITY};
    tz_table_put(&q->activations, &value->id, sizeof value->id, a);
    return a;
}

static activation *range_of(activation *a) {
    for (; a->peer; a = a->peer)
        if (a->peer->peer) a->peer = a->peer->peer;
    return a;
}

/* ---- Choosing the activations ---- */

/* How many of the first inputs would be bytes. */
static int byte_inputs(const tz_node *node) {
    return node->op == &tz_op_add || node->op == &tz_op_concat ? node->input_count : 1;
}

static bool read_bounds(const tz_node *node, double *bounds) {
    bounds[0] = node->op == &tz_op_relu ? 0 : -INFINITY, bounds[1] = INFINITY;
    for (int i = 0; node->op == &tz_op_clip && i < 2; i++)
        if (tz_input(node, i + 1) && !tz_match_scalar(node->inputs[i + 1], &bounds[i]))
            return false;
    return node->op == &tz_op_relu || node->op == &tz_op_clip;
}

static bool take_bias(activation *product, tz_node *node, int input) {
    const tz_data *bias = tz_constant_of(tz_input(node, input));
    if (!bias || !bias->rank || bias->count != product->layer.channels ||
        bias->dims[bias->rank - 1] != bias->count || !tz_all_finite(bias) ||
        (node->op == &tz_op_add && bias->rank > 1))
        return false;
    product->biased = node, product->bias_input = input;
    return true;
}

static role find_role(tz_quantizer *q, tz_node *node) {
    const tz_op *op = node->op;
    activation *y = about(q, node->outputs[0]);
    if (op == &tz_op_conv || op == &tz_op_gemm || op == &tz_op_matmul) {
        if (tz_read_layer(node, q->mode, &y->layer)) return NONE;
        take_bias(y, node, 2);
        about(q, node->inputs[0])->is_wanted = true;
        return PRODUCT;
    }
    for (int side = 0; op == &tz_op_add && side < 2; side++) {
        activation *x = about(q, node->inputs[side]);
        if (x->role == PRODUCT && tz_solely_made_by(x->value, &tz_op_matmul) &&
            take_bias(x, node, !side))
            return BIAS;
    }
    double bounds[2];
    if (read_bounds(node, bounds)) {
        const activation *x = about(q, node->inputs[0]);
        if (x->role && x->role != MOVES && x->value->uses == 1) return CLAMP;
    }
    const bool computes = op == &tz_op_add || op == &tz_op_average_pool ||
                          op == &tz_op_global_average_pool || op == &tz_op_relu;
    const bool moves = op == &tz_op_max_pool || op == &tz_op_concat || op == &tz_op_reshape ||
                       op == &tz_op_flatten || op == &tz_op_transpose || op == &tz_op_squeeze ||
                       op == &tz_op_unsqueeze;
    if ((!computes && !moves) || tz_uses_later_outputs(node)) return NONE;
    for (int i = 0; i < byte_inputs(node); i++) {
        const activation *x = about(q, node->inputs[i]);
        if (!x->role && !x->is_wanted) return NONE;
    }
    return moves ? MOVES : COMPUTES;
}

/* What a BIAS or a CLAMP works on. */
static activation *source_of(tz_quantizer *q, const activation *a) {
    const tz_node *node = a->value->producer;
    return about(q, node->inputs[a->role == BIAS && node->inputs[0]->constant]);
}

static bool gives_bytes(const activation *a) {
    return a->role && !a->stays_float && (a->is_wanted || a->is_passed);
}

/* Runtimes fuse a convolution only if its result is quantised. Other results stay floats, and so
 * more precise, unless they lead to a product. */
static void pass_demand_back(tz_quantizer *q, const tz_node *node) {
    activation *y = about(q, node->outputs[0]), *first = y;
    while (first->role == CLAMP) first = source_of(q, first);
    if (first->role == PRODUCT && first->value->producer->op == &tz_op_conv && !y->is_passed &&
        !y->stays_float)
        y->is_wanted = true;
    if (y->role == BIAS || y->role == CLAMP) {
        source_of(q, y)->is_passed = gives_bytes(y);
        source_of(q, y)->stays_float = !gives_bytes(y);
    }
    if (!gives_bytes(y) || (y->role != COMPUTES && y->role != MOVES)) return;
    for (int i = 0; i < byte_inputs(node); i++) {
        activation *x = about(q, node->inputs[i]);
        x->is_wanted = true;
        if (y->role == MOVES && range_of(x) != range_of(y)) range_of(x)->peer = range_of(y);
    }
}

static void probe(tz_quantizer *q, tz_graph *graph, tz_value *value) {
    activation *a = value ? about(q, value) : NULL;
    if (!a || !a->is_wanted || a->is_probed) return;
    a->is_probed = true;
    TZ_PUSH(q->b.arena, q->probed, a);
    const char *name = tz_format(q->b.arena, "range %d", value->id);
    TZ_PUSH(q->b.arena, graph->outputs, (tz_port){.name = name, .value = value});
}

void tz_plan_static(tz_quantizer *q) {
    const tz_graph *graph = q->b.graph;
    for (size_t i = 0; i < graph->outputs.count; i++)
        about(q, graph->outputs.items[i].value)->stays_float = true;
    for (size_t n = 0; n < graph->nodes.count; n++) {
        tz_node *node = graph->nodes.items[n];
        if (tz_output(node, 0)) about(q, node->outputs[0])->role = find_role(q, node);
    }
    for (size_t n = graph->nodes.count; n-- > 0;)
        if (tz_output(graph->nodes.items[n], 0)) pass_demand_back(q, graph->nodes.items[n]);

    tz_graph *probing = tz_arena_copy(q->b.arena, graph, 1, sizeof *graph);
    probing->outputs.items = NULL, probing->outputs.count = probing->outputs.capacity = 0;
    for (size_t n = 0; n < graph->nodes.count; n++)
        for (int i = 0; i < graph->nodes.items[n]->input_count; i++)
            probe(q, probing, graph->nodes.items[n]->inputs[i]);
    for (size_t i = tz_plain_outputs(graph); i < graph->outputs.count; i++)
        TZ_PUSH(q->b.arena, probing->outputs, graph->outputs.items[i]);
    if (q->probed.count) q->probe = probing;
}

/* ---- Their ranges ---- */

void tz_quantizer_observe(tz_quantizer *q, tz_data *const *outputs) {
    for (size_t i = 0; i < q->probed.count; i++) {
        activation *range = range_of(q->probed.items[i]);
        const float *x = outputs[i]->data;
        float low = range->low, high = range->high;
        for (int64_t k = 0; k < outputs[i]->count; k++) {
            if (!isfinite(x[k])) {
                q->skipped_values++;
                continue;
            }
            low = x[k] < low ? x[k] : low;
            high = x[k] > high ? x[k] : high;
        }
        range->low = low, range->high = high;
    }
}

/* Zero gets a code of its own, since padding needs one. */
static void settle_range(tz_quantizer *q, activation *range) {
    tz_builder *b = &q->b;
    const double low = fminf(range->low, 0), width = fmaxf(range->high, 0) - low;
    q->empty_ranges += width == 0;
    const float scale = (float)fmax((width == 0 ? 1 : width) / UINT8_MAX, TZ_LEAST_SCALE);
    range->scale = tz_emit_scalar(b, TAZZA_FLOAT32, scale);
    range->zero = tz_emit_scalar(b, TAZZA_UINT8, rint(-low / scale));
    tz_name_after(b->arena, range->scale, range->value, "scale");
    tz_name_after(b->arena, range->zero, range->value, "zero_point");
}

static double scale_of(activation *a) { return tz_get_f64(range_of(a)->scale->constant, 0); }

/* ---- Rewriting ---- */

/* Whether quantising does the work of the clamp that gives `a`. */
static bool clamps_anyway(activation *a) {
    double bounds[2];
    if (a->role != CLAMP || a->stays_float || !read_bounds(a->value->producer, bounds))
        return false;
    const double zero = tz_get_f64(range_of(a)->zero->constant, 0);
    return rint(bounds[0] / scale_of(a)) + zero <= 0 &&
           rint(bounds[1] / scale_of(a)) + zero >= UINT8_MAX;
}

static tz_value *decoded(tz_builder *b, activation *a) {
    if (a->decoded) return a->decoded;
    const activation *range = range_of(a);
    tz_value *x = clamps_anyway(a) ? a->value->producer->inputs[0] : a->value;
    x = tz_emit(b, TZ_IN(x, range->scale, range->zero), "QuantizeLinear");
    tz_name_after(b->arena, x, a->value, "quantized");
    x = tz_emit(b, TZ_IN(x, range->scale, range->zero), "DequantizeLinear");
    return a->decoded = tz_name_after(b->arena, x, a->value, "dequantized");
}

static tz_value *emit_bias(tz_builder *b, const tz_value *bias, double x_scale,
                           const tz_data *scales) {
    const tz_data *sums = tz_tensor_create(b->arena, TAZZA_INT32, 1, &scales->count);
    const tz_data *units = tz_tensor_create(b->arena, TAZZA_FLOAT32, 1, &scales->count);
    for (int64_t c = 0; c < scales->count; c++) {
        tz_set_f64(units, c, x_scale * tz_get_f64(scales, c));
        tz_set_f64(sums, c, rint(tz_get_f64(bias->constant, c) / tz_get_f64(units, c)));
    }
    tz_inputs inputs = TZ_IN(tz_name_after(b->arena, tz_emit_constant(b, sums), bias, "quantized"),
                             tz_name_after(b->arena, tz_emit_constant(b, units), bias, "scale"));
    return tz_emit(b, inputs, "DequantizeLinear axis=0");
}

static void quantize_weights(tz_quantizer *q, tz_node *node, const activation *y) {
    tz_builder *b = &q->b;
    const double x_scale = scale_of(about(q, node->inputs[0]));
    tz_value **bias = y->biased ? &y->biased->inputs[y->bias_input] : NULL;
    /* The bias of a channel with tiny weights would not fit in int32 at their own scale. */
    double *floors = TZ_NEW(b->arena, double, y->layer.channels);
    for (int64_t c = 0; bias && c < y->layer.channels; c++)
        floors[c] = fabs(tz_get_f64((*bias)->constant, c)) / x_scale / MOST_BIAS;
    const bool by_columns = node->op == &tz_op_matmul;
    const int axis = by_columns ? 1 : y->layer.axis;
    const tz_coded_weights w = tz_code_weights(q, &y->layer, floors, by_columns);
    node->inputs[1] =
        tz_emit(b, TZ_IN(w.codes, w.scales, w.zeros), "DequantizeLinear axis=%d", axis);
    if (node->op == &tz_op_gemm)
        tz_attr_set(b->arena, node, (tz_attr){.name = "transB", .type = TZ_ATTR_INT, .i = !axis});
    if (bias) *bias = emit_bias(b, *bias, x_scale, w.scales->constant);
}

static bool quantize_node(tz_builder *b, tz_node *node, void *quantizer) {
    tz_quantizer *q = quantizer;
    const activation *y = tz_output(node, 0) ? about(q, node->outputs[0]) : NULL;
    const bool is_product = y && y->role == PRODUCT;
    const bool reads_bytes = is_product || (y && gives_bytes(y));
    b->origin.name = NULL; /* the node keeps its own */
    if (is_product) quantize_weights(q, node, y);
    for (int i = 0; i < node->input_count; i++) {
        activation *x = node->inputs[i] ? about(q, node->inputs[i]) : NULL;
        /* Where there are floats anyway, a float operator reads those. */
        if (x && x->is_wanted && (gives_bytes(x) || (reads_bytes && i < byte_inputs(node))))
            node->inputs[i] = decoded(b, x);
    }
    return false;
}

tazza_status tz_apply_static(tz_quantizer *q) {
    for (size_t i = 0; i < q->probed.count; i++) {
        activation *range = range_of(q->probed.items[i]);
        const tz_value *value = q->probed.items[i]->value;
        if (range->low > range->high)
            return tz_fail(q->b.err, TAZZA_BAD_DATA,
                           "the calibration data gives \"%s\" no finite value, so it has no range",
                           value->name ? value->name : "a tensor");
        if (!range->scale) settle_range(q, range);
    }
    return tz_rewrite(&q->b, quantize_node, q, NULL);
}
