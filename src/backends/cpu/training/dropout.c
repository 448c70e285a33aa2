/* Dropout in training mode, as a mask and then arithmetic that the fuser takes. The mask is that of
 * the reference kernel. */
#include <math.h>

#include "backends/cpu/training/training.h"
#include "ops/random/generator.h"
#include "ops/support.h"

static tazza_status mask_infer(tz_infer *cx) {
    return tz_infer_tensor(cx, 0, TAZZA_BOOL, cx->in[0]->rank, cx->in[0]->dims);
}

const tz_op tz_cpu_dropout_mask = {.name = "cpu.DropoutMask",
                                   .schema = "(like: float32) -> (mask: bool)",
                                   .flags = TZ_OP_RANDOM | TZ_OP_ANY_RANK,
                                   .infer = mask_infer};

static double ratio_of(const tz_node *node) {
    const tz_value *ratio = tz_input(node, 1);
    return !ratio ? 0.5 : ratio->constant ? tz_get_f64(ratio->constant, 0) : NAN;
}

bool tz_is_fixed_dropout(const tz_node *node) {
    const tz_value *is_on = tz_input(node, 2);
    return node->inputs[0]->fact->dtype == TAZZA_FLOAT32 && is_on && is_on->constant &&
           tz_get_i64(is_on->constant, 0) && ratio_of(node) >= 0 && ratio_of(node) < 1;
}

void tz_lower_dropout(tz_lowering *l, const tz_node *node) {
    tz_builder *b = l->b;
    const tz_attr ratio = {"ratio", TZ_ATTR_FLOAT, .f = ratio_of(node)};
    tz_value *x = node->inputs[0];
    tz_value *mask = tz_emit_like(l, &tz_cpu_dropout_mask, node, TZ_IN(x), 1, &ratio)->outputs[0];
    tz_value *kept =
        tz_emit(b, TZ_IN(x, tz_emit(b, TZ_IN(mask), "Cast to=%d", TAZZA_FLOAT32)), "Mul");
    tz_value *gain = tz_emit_scalar(b, TAZZA_FLOAT32, 1 / (1 - ratio.f));
    tz_replace(node->outputs[0], tz_emit(b, TZ_IN(kept, gain), "Mul"));
    tz_replace(tz_output(node, 1), mask);
}

/* A draw is a whole number over 2 to the 53. */
static tazza_status run(const tz_step *step) {
    const tz_data *mask = step->call.out[0];
    tz_training_kernels_of(step)->draw_mask(
        tz_generator_start(&step->call)->state,
        (uint64_t)ceil(tz_attr_float(step->call.node, "ratio") * 0x1p53), mask->count, mask->data);
    return TAZZA_OK;
}

tz_workload tz_prepare_dropout_mask(tz_arena *arena, const tz_host *host, const tz_node *node) {
    (void)arena, (void)host, (void)node;
    static const tz_kernel kernel = {"dropout_mask", NULL, run};
    return (tz_workload){.kernel = &kernel, .strided_inputs = TZ_ALL_INPUTS};
}
