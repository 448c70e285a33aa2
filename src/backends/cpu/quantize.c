/* Quantising with one scale, or one for each index of an axis, as an elementwise step like others.
 */
#include <math.h>

#include "backends/cpu/integer.h"
#include "ops/quant/requantize.h"

static int axis_of(const tz_node *node) {
    const int rank = node->inputs[0]->fact->rank;
    return rank == 1 ? 0 : tz_axis(tz_attr_int(node, "axis"), rank);
}

/* Of a scale or a zero point. */
static bool broadcasts(const tz_node *node, const tz_value *parameter) {
    if (!parameter || (parameter->fact->rank <= 1 && tz_fact_count(parameter->fact) == 1))
        return true;
    const tz_fact *x = node->inputs[0]->fact;
    return parameter->constant && parameter->constant->rank == 1 && x->rank >= 1 &&
           !tz_attr_int(node, "block_size") &&
           tz_dim_is(x->dims[axis_of(node)], parameter->constant->count);
}

bool tz_is_simple_quantization(const tz_node *node) {
    const bool decodes = node->op == &tz_op_dequantize_linear;
    const tz_fact *codes = (decodes ? node->inputs : node->outputs)[0]->fact;
    const tz_fact *reals = (decodes ? node->outputs : node->inputs)[0]->fact;
    const tz_value *scale = node->inputs[1], *zero = tz_input(node, 2);
    return (codes->dtype == TAZZA_INT8 || codes->dtype == TAZZA_UINT8) &&
           reals->dtype == TAZZA_FLOAT32 && scale->fact->dtype == TAZZA_FLOAT32 &&
           tz_attr_int(node, "precision") <= TAZZA_FLOAT32 && broadcasts(node, scale) &&
           broadcasts(node, zero);
}

/* In float32, and in a shape that broadcasts to input 0. */
static tz_value *as_operand(tz_builder *b, const tz_node *node, tz_value *x) {
    if (!x) return tz_emit_scalar(b, TAZZA_FLOAT32, 0);
    if (!x->constant) return tz_emit_as(b, tz_emit_parameter(b, x, 0), TAZZA_FLOAT32);
    const int rank = x->constant->count == 1 ? 0 : node->inputs[0]->fact->rank - axis_of(node);
    int64_t dims[TZ_MAX_RANK];
    for (int axis = 0; axis < rank; axis++) dims[axis] = axis ? 1 : x->constant->count;
    const tz_data *floats = tz_tensor_create(b->arena, TAZZA_FLOAT32, rank, dims);
    for (int64_t i = 0; i < floats->count; i++) tz_set_f64(floats, i, tz_get_f64(x->constant, i));
    return tz_emit_constant(b, floats);
}

static tz_value *emit(tz_lowering *l, const tz_op *op, tz_inputs inputs, tazza_dtype result) {
    const tz_attr to = {.name = "to", .type = TZ_ATTR_INT, .i = result};
    return tz_emit_like(l, op, NULL, inputs, 1, &to)->outputs[0];
}

tz_value *tz_lower_quantization(tz_lowering *l, const tz_node *node) {
    tz_builder *b = l->b;
    const bool decodes = node->op == &tz_op_dequantize_linear;
    tz_value *zero = as_operand(b, node, tz_input(node, 2));
    tz_value *y = emit(l, decodes ? &tz_cpu_dequantize : &tz_cpu_quantize,
                       TZ_IN(node->inputs[0], as_operand(b, node, node->inputs[1]), zero),
                       node->outputs[0]->fact->dtype);
    tz_sink_transposes(l, y->producer);
    return y;
}

/* ---- DynamicQuantizeLinear ---- */

void tz_lower_dynamic_quantization(tz_lowering *l, const tz_node *node) {
    tz_order order;
    tz_value *x = node->inputs[0], *source = tz_transposed_from(x, &order);
    tz_value **found =
        tz_emit_like(l, &tz_cpu_choose_scale, NULL, TZ_IN(source ? source : x), 2, NULL)->outputs;
    tz_value *y = emit(l, &tz_cpu_quantize, TZ_IN(x, found[0], found[1]), TAZZA_UINT8);
    tz_sink_transposes(l, y->producer);
    tz_replace(node->outputs[0], y);
    tz_replace(tz_output(node, 1), found[0]);
    tz_replace(tz_output(node, 2), tz_emit_as(l->b, found[1], TAZZA_UINT8));
}

enum { RANGE_STEP = TZ_ALIGNMENT / sizeof(float) }; /* each thread's has a cache line */

static void plan(tz_step *step, tz_arena *arena) {
    (void)arena;
    tz_reserve_floats(step, RANGE_STEP, tz_pool_size(step->host->pool));
}

static void widen_range(const void *argument, int64_t begin, int64_t end, int thread) {
    const tz_step *step = argument;
    const tz_data *x = step->call.in[0];
    tz_kernels_of(step)->widen_range(tz_min(end * TZ_BLOCK, x->count) - begin * TZ_BLOCK,
                                     (const float *)x->data + begin * TZ_BLOCK,
                                     (float *)step->scratch + (int64_t)thread * RANGE_STEP);
}

static tazza_status run(const tz_step *step) {
    float *ranges = step->scratch, low = 0, high = 0;
    const int64_t end = (int64_t)tz_pool_size(step->host->pool) * RANGE_STEP;
    for (int64_t i = 0; i < end; i += RANGE_STEP) ranges[i] = ranges[i + 1] = 0;
    tz_split(step->host, tz_ceil_div(step->call.in[0]->count, TZ_BLOCK), TZ_BLOCK / 8, widen_range,
             step);
    for (int64_t i = 0; i < end; i += RANGE_STEP)
        low = fminf(low, ranges[i]), high = fmaxf(high, ranges[i + 1]);
    const float scale = high == low ? 1 : (high - low) / UINT8_MAX;
    tz_set_f64(step->call.out[0], 0, scale);
    tz_set_f64(step->call.out[1], 0, rintf(fminf(fmaxf(-low / scale, 0), UINT8_MAX)));
    return TAZZA_OK;
}

tz_workload tz_prepare_choose_scale(tz_arena *arena, const tz_host *host, const tz_node *node) {
    (void)arena, (void)host, (void)node;
    static const tz_kernel kernel = {"range", plan, run};
    return (tz_workload){.kernel = &kernel};
}
